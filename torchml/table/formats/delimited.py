"""From delimited text to blocks of cells."""

import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa

from torchml.core.errors import InputError
from torchml.table.cells import (
    MOST_CELL_CHARACTERS,
    MOST_LINE_CHARACTERS,
    Cells,
    blank,
    check_width,
    empty_rows,
    trimmed,
)
from torchml.table.formats.footers import NOTE_ROWS, first_note_line
from torchml.table.formats.headers import SAMPLE_ROWS, Header, find_header
from torchml.table.formats.separators import find_separator
from torchml.table.formats.tokenizer import Rows, Tokenizer, as_lists
from torchml.table.sources import Reading

# A block of a wide table grows, up to a point, so that it still has many rows.
_CHARACTERS_PER_COLUMN, _MOST_GROWTH = 2000, 16
_LOOK_AHEAD = 64  # the share of a block that is read past it, as one in so many


def read_delimited(file: IO[str], reading: Reading) -> Iterator[Cells]:
    """The rows under the header, in blocks of about ``reading.block_size`` characters."""
    size = reading.block_size
    head = io.StringIO(_read_block(file, size, reading).removeprefix("\ufeff"), newline="")
    lines = list(islice(head, SAMPLE_ROWS))
    if lines and "\0" in lines[0].rstrip("\0\r\n"):
        raise UnicodeError
    separator, width = find_separator(lines, reading)
    check_width(width, reading)
    tokenizer = Tokenizer(reading, separator)
    sample = tokenizer.with_quote_closed("".join(lines), chain(head, lines_of(file, reading)))
    header = find_header(as_lists(tokenizer.split(sample, width, iter(()))), width, reading)
    tokenizer.line = header.last_line
    text = "".join(islice(io.StringIO(sample, newline=""), header.last_line, None)) + head.read()
    del head
    size *= min(1 + _CHARACTERS_PER_COLUMN * width // size, _MOST_GROWTH)
    width, margin = len(header.names), size // _LOOK_AHEAD
    text = text or _read_block(file, size, reading)
    while text:
        # A short remainder joins this block, so that any notes are whole in the last one.
        if is_last := len(following := _read_block(file, margin, reading)) <= margin:
            text, following = text + following, ""
        ahead = io.StringIO(following, newline="")
        groups = tokenizer.split(text, width, chain(ahead, lines_of(file, reading)))
        if is_last:
            groups = _without_notes(groups, width, reading)
        yield replace(_cells(groups, header, separator, reading), separator=separator)
        text = ahead.read() + _read_block(file, size, reading)


def lines_of(file: IO[str], reading: Reading) -> Iterator[str]:
    """The remaining lines, of which none may be endless."""
    while line := file.readline(MOST_LINE_CHARACTERS + 1):
        if len(line) > MOST_LINE_CHARACTERS:
            raise InputError(
                f"{reading} has a line that is too long. The limit is {MOST_LINE_CHARACTERS:,} "
                f"characters, and {MOST_CELL_CHARACTERS:,} in a cell."
            )
        yield line


def _read_block(file: IO[str], size: int, reading: Reading) -> str:
    return file.read(size) + next(lines_of(file, reading), "")


def _without_notes(groups: list[Rows], width: int, reading: Reading) -> list[Rows]:
    lines = np.sort(np.concatenate([rows.lines for rows in groups]))[-NOTE_ROWS:]
    if not len(lines):
        return groups
    last = as_lists(rows.where(rows.lines >= lines[0]) for rows in groups)
    end = first_note_line(last, width, reading)
    return [rows.where(rows.lines < end) for rows in groups] if end else groups


def _cells(groups: list[Rows], header: Header, separator: str, reading: Reading) -> Cells:
    """The rows at the header's width. They may lack unnamed columns, or have more empty ones."""
    (full, *ragged), width = groups, len(header.names)
    named = max((index + 1 for index, name in enumerate(header.cells) if name), default=width)
    tables, lines, faults = [full.table], [full.lines], []
    for rows in ragged:
        count = rows.table.num_columns
        rows = rows.where(_is_filled(rows.table.columns)) if count == 1 else rows
        columns = rows.table.columns
        if unexpected := columns if count < named else columns[width:]:
            faults += [(line, count) for line in rows.lines[_is_filled(unexpected)][:1]]
        padded = (columns + [blank(len(rows.lines))] * width)[:width]
        tables.append(pa.table(padded, full.table.column_names))
        lines.append(rows.lines)
    if faults:
        (line, count), model = min(faults), "the header has" if header.cells else "most lines have"
        raise InputError(
            f"Line {line} of {reading} has {count} cell{'s' * (count > 1)}, but {model} {width}. "
            f"Fix that line, or quote cells that hold {separator!r}."
        )
    numbers = np.concatenate(lines)
    table = pa.concat_tables(tables).take(numbers.argsort()) if ragged else full.table
    return header.to_cells(table.columns, np.sort(numbers), reading)


def _is_filled(columns: list[pa.ChunkedArray]) -> np.ndarray:
    return ~empty_rows(list(map(trimmed, columns)))
