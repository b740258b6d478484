"""From an Excel sheet to cells, as the sheet shows them."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

from torchml.core.errors import InputError, listing, suggestion
from torchml.table.cells import Cells, Row, filled
from torchml.table.formats.headers import SAMPLE_ROWS, find_header
from torchml.table.sources import Reading

_LITERALS = re.compile(r'"[^"]*"|\\.')
# openpyxl has no error of its own for a damaged file. Those of XML are SyntaxErrors.
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError)


class _Fraction(str):
    """The text of a stored number, whose point is therefore a decimal point."""


def read_workbook(file: IO[bytes], reading: Reading) -> Iterator[Cells]:
    """The table in one sheet, as a single block."""
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                rows = _chosen_rows(book.worksheets, reading)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{reading} is not an Excel workbook that can be read.") from error
    margin = min((next(i for i, cell in enumerate(row) if cell) for _, row in rows), default=0)
    width = max((len(row) for _, row in rows), default=0) - margin
    rows = [(line, row[margin:]) for line, row in rows]
    sample = [(line, row + [""] * (width - len(row))) for line, row in rows[:SAMPLE_ROWS]]
    header = find_header(sample, width, reading)
    rows = [(line, row) for line, row in rows if line > header.last_line]
    if reading.keeps_empty_rows and rows:
        by_line = dict(rows)
        rows = [(n, by_line.get(n, [])) for n in range(header.last_line + 1, rows[-1][0] + 1)]
    stored_floats = {p for _, row in rows for p, cell in enumerate(row) if type(cell) is _Fraction}
    cells = header.rows_to_cells(rows, reading)
    yield replace(cells, stored_floats=frozenset(header.names[index] for index in stored_floats))


def _chosen_rows(sheets: list[Any], reading: Reading) -> list[Row]:
    """The rows of the sheet that was asked for, else of the first that holds a table."""
    titles, wanted = [sheet.title for sheet in sheets], reading.source.sheet
    if wanted is not None:
        numbers = [str(number) for number in range(1, len(titles) + 1)]
        loose = [title.strip().casefold() for title in titles]
        for keys, key in ((titles, wanted), (loose, wanted.strip().casefold()), (numbers, wanted)):
            if key in keys:
                return list(_rows(sheets[keys.index(key)]))
        raise InputError(f"{reading} has no sheet {wanted!r}. {suggestion(wanted, titles)}")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    opened = [(sheet.title, rows := _rows(sheet), list(islice(rows, 30))) for sheet in visible]
    used = [entry for entry in opened if entry[2]]
    tables = [entry for entry in used if sum(filled(row) > 1 for _, row in entry[2]) > 1]
    if not used:
        return []
    title, rest, first = (tables or used)[0]
    if len(used) > 1:
        others = listing(entry[0] for entry in used if entry[0] != title)
        reading.warn(f"Read the sheet {title!r} of {reading}. Use --sheet for {others}.")
    return list(chain(first, rest))


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size
    for line, cells in enumerate(sheet.iter_rows(), 1):
        row = ["" if cell.value is None else _shown(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            yield line, row


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return _Fraction(value.total_seconds())
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    style = _LITERALS.sub("", cell.number_format or "")
    if "%" in style:
        return _Fraction(f"{Decimal(repr(value)).scaleb(2):f}%")
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53):
        return _Fraction(value)
    # A code that is stored as a number gets its leading zeros from a format such as 00000.
    return str(int(value)).zfill(len(style) if set(style) == {"0"} else 0)
