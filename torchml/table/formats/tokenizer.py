"""Splitting delimited text into rows of cells, with Arrow's CSV reader."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from torchml.core.errors import InputError
from torchml.table.cells import (
    MOST_CELL_CHARACTERS,
    MOST_LINE_CHARACTERS,
    Row,
    check_width,
    empty_rows,
    filled,
)

SPACES = " "  # as a separator, any run of spaces and tabs
WORD = re.compile(r'(?:"[^"]*")+\S*|\S+', re.ASCII)  # a cell between spaces

# Arrow reads any quotes, so these say whether they are sound. {ends} are what ends a cell.
_OPEN_CELL = r' *"(?:[^"]|"")*'
_CELL = _OPEN_CELL + r'"| *(?:[^" {ends}][^{ends}]*)?'
_TIDY_CELL = r'"(?:[^"\r\n]|"")*"|[^"{ends}]*'
_LINE_END = r"\r\n?|\n"
_UNIT_SEPARATOR = "\x1f"  # stands in for a separator that is not ASCII, which Arrow refuses
_THREADED_BLOCKS, _LEAST_BLOCK_BYTES = 8, 2**18


@dataclass(frozen=True)
class Rows:
    """The rows of some text that have the same number of cells."""

    table: pa.Table
    first_lines: np.ndarray  # (N,)
    lines: np.ndarray  # (N,) where each ends

    def where(self, kept: np.ndarray) -> "Rows":
        """The rows where the mask ``kept`` is true."""
        if kept.all():
            return self
        return Rows(self.table.filter(kept), self.first_lines[kept], self.lines[kept])


def as_lists(groups: Iterable[Rows]) -> list[Row]:
    """Each row with its line, in the order of the file."""
    return sorted(
        (int(line), list(cells))
        for rows in groups
        for line, *cells in zip(rows.lines, *map(np.asarray, rows.table.columns), strict=True)
    )


@dataclass
class Tokenizer:
    """Splits the consecutive blocks of one file, and counts its lines."""

    source: object  # the file, for messages
    separator: str
    line: int = 0  # how many have been split
    # After a malformed quote no cell may span lines, and between tabs quotes are plain text.
    strict: bool = True

    def split(self, text: str, width: int, more: Iterator[str]) -> list[Rows]:
        """The rows of ``text``, grouped by their width, those of ``width`` first.

        It takes lines from ``more`` while a quote is open.
        """
        if self.separator == SPACES:
            text = "\n".join(" ".join(WORD.findall(line)) for line in re.split(_LINE_END, text))
        is_tidy = '"' not in text or self._matches(text, _TIDY_CELL)
        if self.strict and not is_tidy:
            text = self.with_quote_closed(text, more)
            runaway = (
                rf'"(?<![^\r\n{re.escape(self.separator)}]")[^"]{{{MOST_CELL_CHARACTERS + 1}}}'
            )
            self.strict = self._matches(text) and not re.search(runaway, text)
        quoted = self.strict or self.separator != "\t"
        groups = self._grouped_rows(text, width, quoted, is_tidy or not quoted)
        opened = [
            line for rows in groups for line in rows.first_lines[rows.first_lines < rows.lines]
        ]
        if opened and not self.strict:
            raise InputError(
                f"Line {min(opened)} of {self.source} has a quote that is not closed, or a cell "
                f"past the limit of {MOST_CELL_CHARACTERS:,} characters."
            )
        return groups

    def with_quote_closed(self, text: str, more: Iterator[str]) -> str:
        """``text`` and as many of ``more`` lines as complete its last row."""
        lines, size, is_open = [text], 0, self._matches(text, last=_OPEN_CELL)
        while is_open and size < MOST_LINE_CHARACTERS and (line := next(more, "")):
            lines.append(line)
            size += len(line)
            is_open = '"' not in line or self._matches(f'"{line}', last=_OPEN_CELL)
        return "".join(lines)

    def count_cells(self, text: str) -> list[tuple[int, int]]:
        """For each row that holds anything, its numbers of cells and of filled cells."""
        ragged: list[csv.InvalidRow] = []
        table = self._read(self._prepared(text, False), 1, True, False, ragged)
        counts = [(1, filled([cell])) for cell in table.column(0).to_pylist()]
        for row in ragged:
            unquoted = re.sub(r'"[^"]*"', lambda cell: "x" * filled([cell[0][1:-1]]), row.text)
            counts.insert(
                row.number - 1, (row.actual_columns, filled(unquoted.split(self._delimiter)))
            )
        return [own for own in counts if own[1]]

    @property
    def _delimiter(self) -> str:
        return self.separator if self.separator.isascii() else _UNIT_SEPARATOR

    def _prepared(self, text: str, is_tidy: bool) -> str:
        """``text`` with a last line end, and no space to hide a cell's opening quote from Arrow."""
        if not is_tidy and ' "' in text:
            quoted_cell = rf'(?<![^\r\n{re.escape(self.separator)}]) *("[^"]*(?:""[^"]*)*"?)'
            text = re.sub(quoted_cell, r"\1", text)
        return text if text.endswith(("\r", "\n")) else f"{text}\n"

    def _grouped_rows(self, text: str, width: int, quoted: bool, is_tidy: bool) -> list[Rows]:
        """The rows less blank lines, by width. In tidy text each row is one well-quoted line."""
        text = self._prepared(text, is_tidy)
        ragged: list[csv.InvalidRow] = []
        table = self._read(text, width, quoted, is_tidy, ragged)
        by_width = defaultdict(list)
        for row in ragged:
            by_width[row.actual_columns].append(row)
        heights = np.ones(len(table) + len(ragged), int)
        tables = [(table, np.delete(np.arange(len(heights)), [row.number - 1 for row in ragged]))]
        for other, rows in by_width.items():
            check_width(other, self.source)
            own = self._read("".join(f"{row.text}\n" for row in rows), other, quoted, is_tidy, [])
            tables.append((own, np.array([row.number - 1 for row in rows])))
        for own, indices in () if is_tidy else tables:
            for column in own.columns:
                heights[indices] += np.asarray(pc.count_substring_regex(column, _LINE_END))
        if self._delimiter != self.separator:
            tables = [(self._restored(own), indices) for own, indices in tables]
        starts, count = heights.cumsum() - heights, int(heights.sum())
        is_blank = _blank_lines(text) if empty_rows(table.columns).any() else np.zeros(count, bool)
        first, self.line = self.line + 1 + starts, self.line + count
        last = first + heights - 1
        return [Rows(t, first[at], last[at]).where(~is_blank[starts[at]]) for t, at in tables]

    def _read(
        self, text: str, width: int, quoted: bool, is_tidy: bool, ragged: list[csv.InvalidRow]
    ) -> pa.Table:
        """The rows of ``width`` cells, with one for each blank line. The rest go to ``ragged``."""
        delimiter = self._delimiter
        data = text.replace(self.separator, delimiter).encode("utf-8-sig")  # Arrow drops one mark
        names = list(map(str, range(width)))
        reading = csv.ReadOptions(column_names=names)
        reading.block_size = max(len(data) // _THREADED_BLOCKS, _LEAST_BLOCK_BYTES)
        parsing = csv.ParseOptions(
            delimiter=delimiter, quote_char=quoted and '"', ignore_empty_lines=False
        )
        types = csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string()))
        if is_tidy:
            with suppress(pa.ArrowInvalid):  # a ragged row, which threads cannot number
                return csv.read_csv(pa.BufferReader(data), reading, parsing, types).combine_chunks()

        def set_aside(row: csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        reading.use_threads, reading.block_size = False, len(data) + 1
        parsing.newlines_in_values, parsing.invalid_row_handler = True, set_aside
        return csv.read_csv(pa.BufferReader(data), reading, parsing, types)

    def _restored(self, table: pa.Table) -> pa.Table:
        columns = [pc.replace_substring(c, self._delimiter, self.separator) for c in table.columns]
        return pa.table(columns, table.column_names)

    def _matches(self, text: str, cell: str = _CELL, last: str = "") -> bool:
        """Whether ``text`` is a run of cells of the pattern ``cell``, up to one of ``last``."""
        ends = rf"\r\n\x{{{ord(self.separator):x}}}"
        cell = cell.format(ends=ends)
        pattern = f"^(?:(?:{cell})[{ends}])*(?:{last or cell})$"
        return bool(pc.match_substring_regex(pa.scalar(text), pattern).as_py())


def _blank_lines(text: str) -> np.ndarray:
    """For each line of ``text``, whether it has no characters."""
    codes = np.frombuffer(text.encode(), np.uint8)
    is_end = codes == ord("\n")
    if "\r" in text:
        is_end |= (codes == ord("\r")) & ~np.append(is_end[1:], False)
    return np.isin(codes[np.append(0, is_end.nonzero()[0][:-1] + 1)], list(b"\r\n"))
