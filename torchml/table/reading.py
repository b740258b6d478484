"""Reading a table: whole, or in chunks by a schema."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from torchml.core.errors import InputError, listing
from torchml.table.cells import Cells, is_blank, join
from torchml.table.column_names import locate
from torchml.table.formats.footers import is_empty, without_footer
from torchml.table.formats.opening import read_cells
from torchml.table.inference.notation import Notation
from torchml.table.matching import match_columns
from torchml.table.parsing import parse_cells
from torchml.table.schema import Column, Schema, columns_of, fitted_schema
from torchml.table.sources import BLOCK_SIZE, Reading, Source

KEPT = "keep"  # a column that is passed through has the label (KEPT, name)


def read_table(
    path: str | PathLike[str],
    *,
    like: Any = None,
    sheet: str | int | None = None,
    header: bool = True,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read delimited text, Excel, Parquet or JSON Lines, which may be compressed.

    The separator and the header are found from the file. Each column becomes numbers, booleans,
    dates or text. Codes with leading zeros stay text, and so does the word ``None``.

    Parameters
    ----------
    path : str or path-like
        A file, ``"-"`` for standard input, a pattern such as ``"parts/*.parquet"``, or a folder of
        such parts. Parts are joined in the order of their names, and a folder like ``year=2024``
        gives its rows a column.
    like : fitted estimator, default=None
        For rows to predict. Its columns are read as they were at fit, not guessed from a few rows.
    sheet : str or int, default=None
        An Excel sheet by name, or by number from 1. By default, the first that holds a table.
    header : bool, default=True
        Whether the file has a row of names. Without one, the columns are named ``column 1``,
        ``column 2`` and so on.
    encoding : str, default=None
        The encoding of a text file that is not UTF-8, such as ``"cp1252"``.

    Returns
    -------
    frame : pandas.DataFrame
        The rows in the order of the file, indexed from 0. Its ``attrs`` hold how numbers and dates
        were spelt, so that a model fitted on it reads later files in the same way.

    Raises
    ------
    InputError
        If the file cannot be read, or a cell such as ``01/02/2024`` has two readings and no other
        cell decides between them. The message names the line and the cause.

    Warns
    -----
    DataWarning
        If rows such as totals are skipped, names are changed, or a reading is assumed.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "sales.csv"
    >>> _ = path.write_text("Sales in May\\n\\npostcode;price\\n01234;1.250,50\\n99501;980\\n")
    >>> read_table(path)
      postcode   price
    0    01234  1250.5
    1    99501   980.0
    """
    source = Source(Path(path), None if sheet is None else str(sheet), bool(header), encoding)
    schema = fitted_schema(like)
    if schema and schema.named:
        reading = Reading(source, set(schema.names), keeps_empty_rows=True)
        cells = read_all_cells(reading)
        names = match_columns(cells, schema)
        if cells.is_headless:
            cells, names = cells.renamed(names, schema.names), {}
        known = {names.get(column.name, column.name): column for column in schema.columns}
        cells = cells.readable(but=known).only([*cells.columns, *known])
        frame = _parse_whole(cells, known, reading)
    else:
        frame = read_whole(source)
    frame.index = pd.RangeIndex(len(frame))
    return frame


def read_whole(source: Source) -> pd.DataFrame:
    """A frame indexed by line, with the kind of each column inferred."""
    reading = Reading(source)
    return _parse_whole(read_all_cells(reading), {}, reading)


def read_all_cells(reading: Reading) -> Cells:
    """All the rows of a source. The lines of several files are counted on from one to the next."""
    files: list[Cells] = []
    for file in _each_file(reading):
        if not (blocks := list(filter(len, read_cells(file)))):
            continue
        cells = without_footer(join(blocks), {}, file)
        if files:
            if not cells.from_records and (odd := _named(cells) ^ _named(files[0])):
                raise InputError(
                    f"{file} and the files before it differ in their columns: "
                    f"{listing(sorted(odd))}. Use a pattern that matches one kind of file."
                )
            cells = replace(cells, lines=cells.lines + files[-1].lines[-1])
        files.append(cells)
    if not files:
        raise InputError(f"{reading} has no rows.")
    return join(files)


def blank_columns(cells: Cells) -> set[str]:
    """The columns with no name and no value, which trailing separators make."""
    return {name for name in cells.unnamed if is_blank(cells.columns[name])}


def read_chunks(
    source: Source,
    schema: Schema | None,
    keep: Sequence[str] = (),
    optional: Sequence[Column] = (),
    rows: range | None = None,
    quiet: bool = False,
    block_size: int = BLOCK_SIZE,
    keeps_empty_rows: bool = True,
) -> Iterator[pd.DataFrame]:
    """The columns of ``schema``, under its names and with its kinds, some rows at a time.

    ``optional`` columns are there too if the file has them, and those to ``keep`` as text.
    Without a schema each chunk is inferred alone, and a column that cannot be read is empty.
    ``rows`` picks rows of each file by position.
    With a schema, a row of empty cells is kept by default, so that predictions line up with rows.
    """
    expected = set(schema.names if schema else ())
    reading = Reading(source, expected, rows, quiet, block_size, bool(schema) and keeps_empty_rows)
    known = {column.name: column for column in [*(schema.columns if schema else ()), *optional]}
    needs_rows = source.part_of is None and rows is None
    for file in _each_file(reading):
        names, sums, empty = dict[str, str](), dict[str, float](), list[int]()
        notation = Notation({name: column.spelling for name, column in known.items()})
        for cells in _blocks(file, sums):
            try:
                if schema and (cells.from_records or not names):
                    names = match_columns(cells, schema, keep, [c.name for c in optional])
                    wanted = [*schema.names, *(c.name for c in optional if c.name in names)]
                elif not names:
                    wanted, spare = list(cells.columns), blank_columns(cells)
                    names = dict(zip(keep, (wanted[p] for p in locate(keep, wanted)), strict=True))
                    wanted = [name for name in wanted if name not in spare]
                    names |= {name: name for name in wanted}
                kept = cells.renamed(names, keep)
                cells = cells if schema else cells.readable()
                frame = parse_cells(cells.renamed(names, wanted), known, notation, file)
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            for values in columns_of(frame.select_dtypes("number")):
                if (name := values.name) in names:
                    sums[names[name]] = sums.get(names[name], 0) + values.sum()
            for name in keep:
                frame[KEPT, name] = kept.text(name).to_pandas().array
            if file.keeps_empty_rows and len(cells.columns) > 1:
                empty += cells.lines[is_empty(cells)].tolist()
            needs_rows = False
            yield frame
        if empty:
            count = f"{len(empty):,}, the first in line {empty[0]}"
            file.warn(f"Kept rows in which every cell is empty: {count}.")
        if names and (absent := [name for name in [*wanted, *keep] if name not in names]):
            file.warn(f"No line of {file} has {listing(absent)}, which counts as missing.")
    if needs_rows:
        raise InputError(f"{source} has no rows.")


def _each_file(reading: Reading) -> list[Reading]:
    return [replace(reading, source=file) for file in reading.source.one_by_one()]


def _named(cells: Cells) -> set[str]:
    return cells.columns.keys() - blank_columns(cells)


def _parse_whole(cells: Cells, known: dict[str, Column], reading: Reading) -> pd.DataFrame:
    for name in blank_columns(cells) - known.keys():
        del cells.columns[name]
    saved = {name: column.spelling for name, column in known.items()}
    return parse_cells(cells, known, Notation(saved), reading)


def _blocks(reading: Reading, sums: dict[str, float]) -> Iterator[Cells]:
    """The blocks that have rows, less a footer. The caller keeps the running ``sums``."""
    held: list[Cells] = []  # the last block that holds anything, and those after it
    for cells in filter(len, read_cells(reading)):
        if not is_empty(cells).all():
            yield from held
            held = []
        held.append(cells)
    if held and (last := without_footer(join(held), sums, reading)):
        yield last
