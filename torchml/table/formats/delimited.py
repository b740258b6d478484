"""From delimited text to blocks of cells.

Python's csv module defines how lines are split. Arrow splits a stretch of lines in its place if
each is one full row with tidy quotes, where the two agree.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from torchml.core.errors import InputError
from torchml.table.cells import MOST_CELL_CHARACTERS, MOST_LINE_CHARACTERS, Cells
from torchml.table.formats.headers import SAMPLE_ROWS, Header, Row, filled, find_header
from torchml.table.formats.separators import SPACES, find_separator, split
from torchml.table.sources import Reading

STRETCH = 2**22  # characters read at once
_CHARACTERS_PER_COLUMN = 2000  # so that a stretch of a wide table still has many rows


def read_delimited(file: IO[str], reading: Reading) -> Iterator[Cells]:
    head = io.StringIO(_stretch(file, STRETCH, reading).removeprefix("\ufeff"), newline="")
    lines = list(islice(head, SAMPLE_ROWS))
    if lines and "\0" in lines[0].rstrip("\0\r\n"):
        raise UnicodeError
    separator, width = find_separator(lines, reading)
    splitter = _Splitter(reading, separator)
    sample = splitter.rows(lines, chain(head, lines_of(file, reading)))
    header = find_header(sample, width, reading)
    text, splitter.line = "".join(lines[header.last_line :]) + head.read(), header.last_line
    size = STRETCH * min(1 + _CHARACTERS_PER_COLUMN * width // STRETCH, 16)
    while text := text or _stretch(file, size, reading):
        cells = splitter.quickly(text, header)
        if cells is None:
            cells = splitter.carefully(text, header, lines_of(file, reading))
        yield replace(cells, separator=separator)
        text = ""


def lines_of(file: IO[str], reading: Reading) -> Iterator[str]:
    while line := file.readline(MOST_LINE_CHARACTERS + 1):
        if len(line) > MOST_LINE_CHARACTERS:
            raise InputError(
                f"{reading} has a line that is too long. The limit is {MOST_LINE_CHARACTERS:,} "
                f"characters, and {MOST_CELL_CHARACTERS:,} in a cell."
            )
        yield line


def _stretch(file: IO[str], size: int, reading: Reading) -> str:
    return file.read(size) + next(lines_of(file, reading), "")


class _QuoteError(InputError):
    pass


@dataclass
class _Splitter:
    reading: Reading
    separator: str
    line: int = 0  # how many have been split
    # Once not, quotes may be sloppy but no cell spans lines; between tabs they are plain text.
    strict: bool = True

    @property
    def quotes(self) -> bool:
        return self.strict or self.separator != "\t"

    def quickly(self, text: str, header: Header) -> Cells | None:
        if self.separator == SPACES or not self.separator.isascii() or text[0] == "\ufeff":
            return None
        if self.quotes and '"' in text and not self._has_tidy_quotes(text):
            return None
        data, names = text.encode(), list(map(str, range(len(header.names))))
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(block_size=max(len(data) // 8, 2**18), column_names=names),
                arrow_csv.ParseOptions(delimiter=self.separator, quote_char=self.quotes and '"'),
                arrow_csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        ends = data.count(b"\n") + (b"\r" in data and data.count(b"\r") - data.count(b"\r\n"))
        if len(table) != ends + (text[-1] not in "\r\n"):  # Arrow passed over blank lines
            return None
        lines = self.line + 1 + np.arange(len(table))
        self.line += len(table)
        return header.over(table.combine_chunks().columns, lines, self.reading)

    def _has_tidy_quotes(self, text: str) -> bool:
        separator = re.escape(self.separator)
        cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{separator}]*)'
        pattern = rf"^(?:{cell}[\r\n{separator}])*{cell}$"
        return bool(pc.match_substring_regex(pa.scalar(text), pattern).as_py())

    def carefully(self, text: str, header: Header, more: Iterator[str]) -> Cells:
        width, rows = len(header.names), []
        named = max((i + 1 for i, name in enumerate(header.cells) if name), default=width)
        for line, row in self.rows(list(io.StringIO(text, newline="")), more):
            if len(row) != width and filled(row) and (len(row) < named or filled(row[width:])):
                model = "the header has" if header.cells else "most lines have"
                raise InputError(
                    f"Line {line} of {self.reading} has {len(row)} cell{'s' * (len(row) > 1)}, but "
                    f"{model} {width}. Fix that line, or quote cells that hold {self.separator!r}."
                )
            if len(row) > 1 or (row and (width == 1 or filled(row))):
                rows.append((line, row))
        return header.over_rows(rows, self.reading)

    def rows(self, lines: list[str], more: Iterator[str]) -> list[Row]:
        """The rows of ``lines``, to which it adds from ``more`` while a quote is open."""
        try:
            rows = self._rows(lines, more if self.strict else iter(()))
        except _QuoteError:
            if not self.strict:
                raise
            self.strict = False
            rows = self._rows(lines, iter(()))
        self.line += len(lines)
        return rows

    def _rows(self, lines: list[str], more: Iterator[str]) -> list[Row]:
        def supply() -> Iterator[str]:
            yield from lines
            for line in more:
                lines.append(line)
                yield line
            raise csv.Error

        reader, done = split(supply(), self.separator, self.strict, self.quotes), 0
        rows: list[Row] = []
        try:
            while done < len(lines):
                row = next(reader)
                if not self.strict and reader.line_num > done + 1:
                    raise csv.Error
                done = reader.line_num
                rows.append((self.line + done, row))
        except csv.Error as error:
            raise _QuoteError(
                f"Line {self.line + done + 1} of {self.reading} has a quote that is not closed, or "
                f"a cell past the limit of {MOST_CELL_CHARACTERS:,} characters."
            ) from error
        return rows
