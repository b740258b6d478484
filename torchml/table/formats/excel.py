"""From an Excel sheet to cells, as the sheet shows them."""

import datetime
import re
import warnings
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import IO, Any

from torchml.core.errors import InputError, listing, suggestion
from torchml.table.cells import Cells, Row, filled
from torchml.table.formats.footers import NOTE_ROWS, first_note_line
from torchml.table.formats.headers import SAMPLE_ROWS, find_header
from torchml.table.sources import Reading

# In a number format: text, an escape, padding, a fill, a colour or locale, and later sections.
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^\[\]]*\]|;.*')
# openpyxl has no error of its own for a damaged file. Those of XML are SyntaxErrors.
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError)
_ROWS_TO_CHOOSE_BY = 30


@dataclass(frozen=True)
class _Format:
    """What matters of a number format."""

    digits: str  # its first section, less literals
    is_time: bool
    is_duration: bool


class _Integer(str):
    """The text of a stored whole number."""


class _Fraction(str):
    """The text of a stored number, whose point is therefore a decimal point."""


class _Percentage(_Fraction):
    """The text of a stored number, times 100."""


class _Uncalculated(str):
    """Stands for a formula whose result the file does not hold."""


def read_workbook(file: IO[bytes], reading: Reading) -> Iterator[Cells]:
    """The table in one sheet, as a single block."""
    from openpyxl.reader.excel import ExcelReader

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions
            with closing((reader := ExcelReader(file, read_only=True, data_only=True)).archive):
                reader.read()
                sheets = [_Sheet(sheet, reader) for sheet in reader.wb.worksheets]
                rows, merged = _chosen_sheet(sheets, reading)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{reading} is not an Excel workbook that can be read.") from error
    margin = min((next(i for i, cell in enumerate(row) if cell) for _, row in rows), default=0)
    width = max((len(row) for _, row in rows), default=0) - margin
    for _, row in rows:
        row[:] = row[margin:] + [""] * (margin + width - len(row))
    header = find_header(rows[:SAMPLE_ROWS], width, reading)
    rows = [(line, row) for line, row in rows if line > header.last_line]
    if end := first_note_line(rows[-NOTE_ROWS:], width, reading):
        rows = [(line, row) for line, row in rows if line < end]
    _fill_merged(rows, merged, margin)
    stored_floats, unreadable = set(), {}
    for index, name in enumerate(header.names):
        counts = Counter(type(row[index]) for _, row in rows)
        if counts[_Percentage] and (plain := counts[_Integer] + counts[_Fraction]):
            _rescale(rows, index, as_percentages := counts[_Percentage] >= plain)
            reading.warn(
                f"Only some cells of column {name!r} are formatted as percentages. All were read "
                f"so that 25% and 0.25 are {25 if as_percentages else 0.25}."
            )
        if counts[_Percentage] or counts[_Fraction]:
            stored_floats.add(name)
        if counts[_Uncalculated]:
            line = next(line for line, row in rows if type(row[index]) is _Uncalculated)
            unreadable[name] = (
                f"Column {name!r} has a formula in row {line} that was never calculated. Open "
                f"{reading} in a spreadsheet program and save it."
            )
    if reading.keeps_empty_rows and rows:
        by_line = dict(rows)
        rows = [(n, by_line.get(n, [])) for n in range(header.last_line + 1, rows[-1][0] + 1)]
    cells = header.rows_to_cells(rows, reading)
    yield replace(cells, stored_floats=frozenset(stored_floats), unreadable=unreadable)


class _Sheet:
    """A worksheet, read by the parser under openpyxl's ``iter_rows``.

    That method hides merged ranges and formulas, and pads each row out to its last styled cell.
    """

    def __init__(self, sheet: Any, reader: Any) -> None:
        self.title, self.is_visible = sheet.title, sheet.sheet_state == "visible"
        self.merged: list[Any] = []  # known once the rows have been read
        self._sheet, self._reader, self._formats = sheet, reader, dict[int, _Format]()

    def rows(self) -> Iterator[Row]:
        """The rows that hold anything, each as far as its last value."""
        from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

        class Parser(WorkSheetParser):
            def parse_cell(self, element: Any) -> dict[str, Any]:
                cell = super().parse_cell(element)
                # A formula that gave empty text has the type "str".
                is_absent = cell["value"] is None and cell["data_type"] == "n"
                if is_absent and element.find(FORMULA_TAG) is not None:
                    cell["value"] = _Uncalculated("#N/A")
                return cell

        paths = {sheet.name: link.target for sheet, link in self._reader.parser.find_sheets()}
        with self._reader.archive.open(paths[self.title]) as source:
            parser = Parser(source, self._reader.shared_strings, data_only=True)
            for line, cells in parser.parse():
                shown = {c["column"]: self._shown(c) for c in cells if c["value"] not in (None, "")}
                if any(map(str.strip, shown.values())):
                    last = max(column for column, text in shown.items() if text.strip())
                    yield line, [shown.get(column, "") for column in range(1, last + 1)]
        self.merged = parser.merged_cells.mergeCell if parser.merged_cells else []

    def _format(self, cell: dict[str, Any]) -> _Format:
        if cell["style_id"] not in self._formats:
            from openpyxl.cell.read_only import ReadOnlyCell
            from openpyxl.styles.numbers import is_date_format, is_timedelta_format

            code = ReadOnlyCell(self._sheet, **cell).number_format or ""
            own = _Format(_LITERALS.sub("", code), is_date_format(code), is_timedelta_format(code))
            self._formats[cell["style_id"]] = own
        return self._formats[cell["style_id"]]

    def _shown(self, cell: dict[str, Any]) -> str:
        value = cell["value"]
        if cell["data_type"] == "n" and not isinstance(value, str) and self._format(cell).is_time:
            from openpyxl.utils.datetime import from_excel

            try:
                value = from_excel(value, self._reader.wb.epoch, self._format(cell).is_duration)
            except (OverflowError, ValueError):
                return "#VALUE!"
        if isinstance(value, datetime.datetime):
            return value.isoformat(" ").removesuffix(" 00:00:00")
        if isinstance(value, datetime.timedelta):
            return _Fraction(value.total_seconds())
        if isinstance(value, bool) or not isinstance(value, int | float):
            return value if isinstance(value, str) else str(value)
        style = self._format(cell).digits
        if "%" in style:
            return _Percentage(f"{Decimal(repr(value)).scaleb(2):f}%")
        if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53):
            return _Fraction(value)
        # A code that is stored as a number gets its leading zeros from a format such as 00000.
        return _Integer(str(int(value)).zfill(len(style) if set(style) == {"0"} else 0))


def _chosen_sheet(sheets: list[_Sheet], reading: Reading) -> tuple[list[Row], list[Any]]:
    """The rows and merged ranges of the sheet asked for, else of the first that holds a table."""
    titles, wanted = [sheet.title for sheet in sheets], reading.source.sheet
    if wanted is not None:
        numbers = [str(number) for number in range(1, len(titles) + 1)]
        loose = [title.strip().casefold() for title in titles]
        for keys, key in ((titles, wanted), (loose, wanted.strip().casefold()), (numbers, wanted)):
            if key in keys:
                sheet = sheets[keys.index(key)]
                return list(sheet.rows()), sheet.merged
        raise InputError(f"{reading} has no sheet {wanted!r}. {suggestion(wanted, titles)}")
    rests = {sheet: sheet.rows() for sheet in sheets if sheet.is_visible}
    tops = {sheet: list(islice(rest, _ROWS_TO_CHOOSE_BY)) for sheet, rest in rests.items()}
    if not (used := [sheet for sheet, top in tops.items() if top]):
        return [], []
    sheet = next((own for own in used if sum(filled(row) > 1 for _, row in tops[own]) > 1), used[0])
    if len(used) > 1:
        others = listing(own.title for own in used if own is not sheet)
        reading.warn(f"Read the sheet {sheet.title!r} of {reading}. Use --sheet for {others}.")
    return [*tops[sheet], *rests[sheet]], sheet.merged


def _fill_merged(rows: list[Row], merged: list[Any], margin: int) -> None:
    """Copy the value of each merged range into its other cells. A lone heading is not spread."""
    lines = [line for line, _ in rows]
    for area in merged:
        covered = rows[bisect_left(lines, area.min_row) : bisect_right(lines, area.max_row)]
        left, right = area.min_col - 1 - margin, area.max_col - margin
        if covered and covered[0][0] == area.min_row and 0 <= left < len(top := covered[0][1]):
            right = min(right, len(top)) if filled(top) > 1 else left + 1
            for _, row in covered:
                row[left:right] = [top[left]] * (right - left)


def _rescale(rows: list[Row], index: int, as_percentages: bool) -> None:
    """Put the stored numbers of a column on one scale."""
    for _, row in rows:
        if type(cell := row[index]) in (
            (_Integer, _Fraction) if as_percentages else (_Percentage,)
        ):
            row[index] = f"{Decimal(cell.rstrip('%')).scaleb(2 if as_percentages else -2):f}"
