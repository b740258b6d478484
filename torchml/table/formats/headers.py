"""Finding the column names among the first rows of a text file or a sheet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from torchml.core.errors import InputError, listing
from torchml.table.cells import (
    PADDING,
    Cells,
    Row,
    Text,
    as_text,
    check_sizes,
    check_width,
    empty_rows,
    filled,
    rows_equal_to,
    trimmed,
)
from torchml.table.inference.dates import is_date
from torchml.table.inference.numbers import is_missing, is_number
from torchml.table.sources import Reading

SAMPLE_ROWS = 200
NO_HEADER = "If it has no header, pass --no-header (header=False in Python)."
POSITIONAL_NAME = re.compile(r"column (\d+)")

_RULE_OR_UNIT = re.compile(r"[-=_:+\u2013\u2014]*|\(.*\)|\[.*\]")
_YEAR = re.compile(r"(?:18|19|20|21)\d\d")
_ROWS_TO_JUDGE_BY = 20


@dataclass(frozen=True)
class Header:
    """The names of the columns, and where the rows start."""

    cells: list[str]  # as the file has them, or none
    names: list[str]
    unnamed: frozenset[str]
    last_line: int  # the rows start after it

    def to_cells(self, columns: Sequence[Text], lines: np.ndarray, reading: Reading) -> Cells:
        """The rows, trimmed, less empty ones and the headers of files joined end to end."""
        columns = [trimmed(column) for column in columns]
        empty = empty_rows(columns) & (len(columns) > 1 and not reading.keeps_empty_rows)
        skipped = empty | rows_equal_to(self.cells, columns) if self.cells else empty
        named = dict(zip(self.names, columns, strict=True))
        cells = Cells(named, lines, unnamed=self.unnamed)
        return check_sizes(cells.rows(~skipped), reading)

    def rows_to_cells(self, rows: Sequence[Row], reading: Reading) -> Cells:
        """Cells from lists, which are padded or cut to the header's width."""
        width = len(self.names)
        even = [row if len(row) == width else (row + [""] * width)[:width] for _, row in rows]
        columns = list(map(as_text, zip(*even, strict=True))) or [as_text([])] * width
        return self.to_cells(columns, np.array([line for line, _ in rows], dtype=int), reading)


def find_header(rows: Sequence[Row], width: int, reading: Reading) -> Header:
    """The header among the first ``rows``, past any titles. Most rows have ``width`` cells."""
    check_width(width, reading)
    sample = [(line, [cell.strip(PADDING) for cell in row]) for line, row in rows]
    sample = [(line, row) for line, row in sample if any(row)]
    if not sample:
        raise InputError(f"{reading} is empty.")
    fullest = max(min(len(row) - row.count(""), width) for _, row in sample)

    def is_title(row: list[str]) -> bool:
        if len(row) == width and row[-1]:
            return False  # a header whose first columns, the row labels, have no names
        return len(row) < width - 1 or 2 * filled(row) <= fullest

    start = next((i for i, (_, row) in enumerate(sample) if not is_title(row)), 0)
    if not reading.source.header or (
        are_positional(reading.expected)
        and not any(map(POSITIONAL_NAME.fullmatch, sample[start][1]))
    ):
        titles = [line for line, row in sample[:start] if len(row) < width and filled(row) == 1]
        if titles:
            reading.warn(f"Skipped what is above line {titles[-1] + 1} of {reading} as a title.")
        return _named([""] * width, max(titles, default=0), reading)
    if start and filled(sample[start - 1][1]) > 2 and any(map(is_number, sample[start][1])):
        start -= 1  # that was a header with too few names, and this is data
    line, cells = sample[start]
    check_width(len(cells), reading)
    below = [(n, row) for n, row in sample[start + 1 :] if len(row) >= len(cells) and row != cells]
    is_next = bool(below) and below[0] == sample[start + 1]
    if is_next and (names := _with_years(cells, [row for _, row in below], reading)):
        reading.warn(
            f"Took line {below[0][0]} of {reading}, which holds years, as part of the header."
        )
        return _named(names, below[0][0], reading)
    if _is_data(cells, [row for _, row in below]):
        reading.warn(f"Line {line} of {reading} looks like data, not column names. {NO_HEADER}")
    elif is_next and _is_units(*(row for _, row in below)):
        line = below[0][0]
        reading.warn(f"Skipped line {line} of {reading}, which holds units or dashes.")
    return _named(cells, line, reading)


def are_positional(names: Collection[str]) -> bool:
    """Whether these are the names that a file with no header gets."""
    return bool(names) and all(map(POSITIONAL_NAME.fullmatch, names))


def column_names(given: Sequence[str], reading: Reading) -> list[str]:
    """Names without padding or repeats. A column that has none is named by its position."""
    names = [
        " ".join(unicodedata.normalize("NFC", name).strip(PADDING).splitlines())
        or f"column {index}"
        for index, name in enumerate(given, 1)
    ]
    taken, counts, renamed = set(names), Counter[str](), []
    for index, name in enumerate(names):
        counts[name] += 1
        if counts[name] > 1:
            while (new := f"{name} ({counts[name]})") in taken:
                counts[name] += 1
            names[index] = new
            renamed.append(new)
    if renamed:
        reading.warn(f"{reading} repeats column names. The repeats are {listing(renamed)}.")
    return names


def _named(cells: list[str], last_line: int, reading: Reading) -> Header:
    names = column_names(cells, reading)
    unnamed = frozenset(name for name, cell in zip(names, cells, strict=True) if not cell)
    header = Header(cells, names, unnamed, last_line)
    return header if any(cells) else replace(header, cells=[])


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _value_columns(width: int, rows: Sequence[list[str]]) -> list[int]:
    """Which of the first columns hold numbers or dates."""
    indices = []
    for index in range(min(width, SAMPLE_ROWS)):
        cells = [row[index] for row in rows[:_ROWS_TO_JUDGE_BY] if not is_missing(row[index], True)]
        if cells and all(map(_is_value, cells)):
            indices.append(index)
    return indices


def _is_data(first: list[str], rows: list[list[str]]) -> bool:
    """Whether a row is like those below it. Names may be years or other rising numbers."""
    indices = _value_columns(len(first), rows)
    values = [first[index] for index in indices if not is_missing(first[index], True)]
    if not all(map(_is_value, values)):
        return False
    words = [(p, cell) for p, cell in enumerate(first[:SAMPLE_ROWS]) if cell and p not in indices]
    if any(row[index] == cell for row in rows for index, cell in words):
        return True
    keys = [(len(value), value) for value in values]
    return (len(keys) > 1 and not all(a < b for a, b in pairwise(keys))) or any(
        re.fullmatch(r"-?\d+\.\d+", value) for value in values[:1]
    )


def _with_years(top: list[str], rows: list[list[str]], reading: Reading) -> list[str]:
    """One row of names, if the first of ``rows`` holds years that belong to ``top``; else none."""
    second, *body = (row[: len(top)] for row in rows[: _ROWS_TO_JUDGE_BY + 1])
    years = {index for index, cell in enumerate(second) if _YEAR.fullmatch(cell)}
    labels = [(top[index], cell) for index, cell in enumerate(second) if index not in years]
    below = [bool(_YEAR.fullmatch(row[index])) for row in body for index in years]
    if len(years) < 2 or not below or any(_is_value(cell) for pair in labels for cell in pair):
        return []
    # A name that spans several columns is written once, or in each.
    spanning = list(accumulate(top, _or_left))
    counts, merged = (
        Counter(spanning),
        [name or cell for name, cell in zip(top, second, strict=True)],
    )
    shared = [index for index in years if counts[spanning[index]] > 1]
    for index in shared:
        merged[index] = f"{spanning[index]} {second[index]}".strip()
    if any(name in reading.expected for name in set(merged) - set(top)):
        return merged
    is_unlabelled = labels and all(
        cell.lower() in ("", name.lower(), "year") for name, cell in labels
    )
    if 2 * sum(below) > len(below) or not (shared or is_unlabelled):
        return []
    return top if reading.expected else merged


def _is_units(first: list[str], *rows: list[str]) -> bool:
    """Whether the row under the header has only rules, or words where numbers belong."""
    if len(first) < 2 or not rows or any(map(_is_value, first)) or all(map(is_missing, first)):
        return False
    indices = _value_columns(min(map(len, [first, *rows])), rows)
    words = [index for index in indices if not is_missing(first[index], True)]
    others = [cell for index, cell in enumerate(first) if index not in indices]
    return len(words) > 1 or all(map(_RULE_OR_UNIT.fullmatch, others))


def _or_left(left: str, name: str) -> str:
    return name or left
