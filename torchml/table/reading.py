"""From a file to a data frame with a kind for each column."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.table.cells import Cells, read_cells
from torchml.table.dates import read_dates
from torchml.table.numbers import has_codes, is_gap, read_numbers, read_truths
from torchml.table.schema import (
    SPELLINGS,
    Column,
    Schema,
    choose_reading,
    first_step,
    locate,
    unreadable,
)
from torchml.table.sources import Source

KEPT = "keep"  # a column that is passed through has the label (KEPT, name)


def read_table(path: str | PathLike[str], *, like: Any = None) -> pd.DataFrame:
    """Read a CSV or TSV file, which may be compressed (.gz, .bz2, .xz, .zip).

    The separator and the header are found from the file. Each column becomes numbers, booleans,
    dates or text. Codes with leading zeros stay text, and so does the word ``None``.

    For rows to predict, pass the fitted model as ``like``. Its columns are then read as they were
    at fit, not guessed anew from a few rows.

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
    cells, schema = read_cells(Path(path)), getattr(first_step(like), "_schema", None)
    known = match_columns(cells, schema) if schema and schema.named else None
    return parse_cells(cells, known).reset_index(drop=True)


def read_whole(
    source: Source, known: dict[str, Column] | None = None, skip: Collection[str] = ()
) -> pd.DataFrame:
    """A frame indexed by line. ``known`` columns keep their kind; the rest are inferred."""
    return parse_cells(read_cells(source.path), known, skip)


def read_parts(
    source: Source,
    schema: Schema | None,
    keep: Collection[str] = (),
    notes: list[str] | None = None,
) -> Iterator[pd.DataFrame]:
    """The columns of ``schema``, under its names and with its kinds, some rows at a time."""
    cells = read_cells(source.path)
    if cells.empty_lines and notes is not None:
        first = f"{len(cells.empty_lines):,}, the first in line {cells.empty_lines[0]}"
        notes.append(f"Skipped rows in which every cell is empty: {first}.")
    try:
        if schema is None or not schema.named:
            frame = parse_cells(cells)
        else:
            known = match_columns(cells, schema)
            frame = parse_cells(cells, known, skip=cells.columns.keys() - known.keys())
            frame = frame[list(known)].set_axis(schema.names, axis=1)
        names = list(cells.columns)
        for name, place in zip(keep, locate(list(keep), names), strict=True):
            frame[KEPT, name] = cells.columns[names[place]][: len(frame)].astype(object)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    yield frame


def match_columns(cells: Cells, schema: Schema) -> dict[str, Column]:
    """The columns of ``schema``, by the names that they have in the file."""
    names = list(cells.columns)
    places = locate(schema.names, names)
    return {names[place]: column for place, column in zip(places, schema.columns, strict=True)}


def parse_cells(
    cells: Cells, known: dict[str, Column] | None = None, skip: Collection[str] = ()
) -> pd.DataFrame:
    """A frame indexed by line. ``known`` columns keep their kind; the rest are inferred."""
    known, cells = known or {}, _without_totals(cells)
    index = pd.Index(cells.lines, name="line")
    found = {
        name: _readings(text, known.get(name))
        for name, text in cells.columns.items()
        if name not in skip
    }
    marks = {mark for readings in found.values() if len(readings) == 1 for mark in readings}
    columns, spellings = {}, {}
    for name, readings in found.items():
        text = cells.columns[name]
        if not readings:
            raise unreadable(known[name], text, index)
        preferred = [known[name].spelling] if name in known else []
        if readings.keys() == {".", ","}:
            preferred = _likely_marks(marks, preferred, text, cells.separator)
        else:
            preferred += list(marks) if len(marks & readings.keys()) == 1 else []
        spellings[name] = choose_reading(name, readings, preferred, text, index)
        columns[name] = readings[spellings[name]]
    if not columns:
        raise InputError("No columns are left to read.")
    frame = pd.DataFrame(columns).set_axis(index)
    frame.attrs[SPELLINGS] = {name: spelling for name, spelling in spellings.items() if spelling}
    return frame


def _without_totals(cells: Cells) -> Cells:
    """Drop a last row that is labelled as a total and holds the sum of a column."""
    label = next((text[-1] for text in cells.columns.values() if text[-1]), "")
    if len(cells.lines) < 3 or label.lower().rstrip(":s") not in ("total", "grand total", "sum"):
        return cells
    for text in cells.columns.values():
        for values in read_numbers(text).values():
            if values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3):
                columns = {name: column[:-1] for name, column in cells.columns.items()}
                return replace(cells, columns=columns, lines=cells.lines[:-1])
    return cells


def _readings(text: np.ndarray, known: Column | None) -> dict[str, np.ndarray]:
    """The column's values under each spelling that fits it."""
    kind = known.kind if known else None
    if kind in (None, "number"):
        truths = read_truths(text)
        if truths is not None:
            return {"": truths}
        numbers = {} if kind is None and has_codes(text) else read_numbers(text)
        if kind or (numbers and not _only_words(numbers, text)):
            return numbers
    if kind in (None, "date"):
        dates = read_dates(text)
        if dates:
            return dates
        if kind:
            empty = all(is_gap(cell, True) for cell in text)
            return {"": np.full(len(text), "NaT", "M8[us]")} if empty else {}
    codes, distinct = pd.factorize(text.astype(object))
    return {"": np.array([None if is_gap(cell) else cell for cell in distinct], object)[codes]}


def _only_words(numbers: dict[str, np.ndarray], text: np.ndarray) -> bool:
    """Whether a column has no number at all, only words like ``None`` that can stand for one."""
    return bool(np.isnan(next(iter(numbers.values()))).all()) and not all(map(is_gap, text))


def _likely_marks(
    in_file: set[str], saved: list[str], text: np.ndarray, separator: str
) -> list[str]:
    """How to take a column such as 1,234 or 1.234: as the rest of the file, else as at fit."""
    certain = list(in_file & {".", ","})
    has_commas = (np.strings.find(text, ",") >= 0).any()
    if separator == "," and certain != ["."]:
        # Between commas, a decimal comma in one column is weak evidence about another.
        return [*saved, *(certain if has_commas and len(certain) == 1 else ["."])]
    return certain if len(certain) == 1 else saved if has_commas else [*saved, "."]
