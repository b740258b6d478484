"""Finding what separates the cells of a text file."""

import re
from collections import Counter

from torchml.table.formats.tokenizer import SPACES, WORD, Tokenizer
from torchml.table.inference.numbers import is_missing, is_number
from torchml.table.sources import Reading

_SEPARATORS = "\t;,|"
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[\s;,]*', re.IGNORECASE)


def find_separator(lines: list[str], reading: Reading) -> tuple[str, int]:
    """The separator and the usual number of cells. It blanks the ``lines`` that are no table."""
    if lines and (declared := _DECLARATION.fullmatch(lines[0])):
        lines[0] = "\n"
        return declared[1], _agreement(lines, declared[1], reading)[1]
    found = {separator: _agreement(lines, separator, reading) for separator in _SEPARATORS}
    # A line of decimal commas splits evenly too, but its header does not.
    separator = max(found, key=lambda separator: found[separator][0])
    agreeing, width = found[separator]
    written = [line.strip() for line in lines if line.strip()]
    if 2 * agreeing < len(written) and (spaced := _spaced_width(lines, reading)):
        return SPACES, spaced
    if not agreeing:
        return ",", 1
    if separator == "," and "," not in written[0] and _is_one_column(written, width, reading):
        return "\t", 1
    return separator, width


def _agreement(lines: list[str], separator: str, reading: Reading) -> tuple[int, int]:
    """How many lines have the commonest width above 1, and that width."""
    if not any(separator in line for line in lines):
        return 0, 1
    counts = Tokenizer(reading, separator).count_cells("".join(lines))
    full = {width for width, filled in counts if filled > 1}
    widths = Counter(width for width, _ in counts if width in full)
    if not widths or (widths.total() == 1 and counts[0][0] == 1 and len(counts) > 2):
        return 0, 1
    width, agreeing = widths.most_common(1)[0]
    return agreeing, width


def _is_one_column(lines: list[str], width: int, reading: Reading) -> bool:
    """Whether the commas under a first line that has none belong to numbers or to prose."""
    if reading.source.header and all(is_number(line) or is_missing(line) for line in lines[1:]):
        return True
    widths = [own for own, _ in Tokenizer(reading, ",").count_cells("\n".join(lines))]
    below = widths[widths.index(width) :]
    return 3 * below.count(width) < 2 * len(below)


def _spaced_width(lines: list[str], reading: Reading) -> int:
    """The width of the table of numbers between spaces that the ``lines`` end in, or 0."""
    rows = [(n, [cell.strip('"') for cell in WORD.findall(line)]) for n, line in enumerate(lines)]
    rows = [(number, row) for number, row in rows if row]
    width, start = len(rows[-1][1]) if rows else 0, len(rows)
    while start and len(rows[start - 1][1]) == width:
        start -= 1
    table = [row for _, row in rows[start:]]
    body = zip(*(table[1:] or table), strict=True)
    numeric = [all(is_number(cell) or is_missing(cell) for cell in column) for column in body]
    if width < 2 or not any(numeric) or (start and not all(numeric)):
        return 0
    if start and reading.source.header and all(map(is_number, table[0])):
        start -= 1
        number, (label, *names) = rows[start]
        if len(names) != width or not label.endswith((":", "#")):
            return 0
        lines[number] = lines[number].replace(label, "", 1)
    lines[: rows[start][0]] = ["\n"] * rows[start][0]
    return width
