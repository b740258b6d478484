"""From cells to a data frame with a kind for each column."""

import unicodedata
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torchml.core.errors import InputError
from torchml.table.cells import Cells, Text, blank, map_cells
from torchml.table.clocks import with_offsets, written_offsets
from torchml.table.inference.dates import is_date
from torchml.table.inference.kinds import Parsed, infer_kind, parse_as
from torchml.table.inference.notation import Notation, Readings, mixture, unreadable
from torchml.table.inference.numbers import (
    EXACT_FLOATS,
    POINT,
    is_number,
    leading_cells,
    missing_mask,
    nullable_integers,
)
from torchml.table.schema import SPELLINGS, UNSEEN, Column
from torchml.table.sources import Reading

_FEWEST_ROWS_FOR_THREADS = 50_000
_SALES_REGIONS = {"EMEA", "APAC", "LATAM"}


def parse_cells(
    cells: Cells, known: Mapping[str, Column], notation: Notation, reading: Reading
) -> pd.DataFrame:
    """A frame indexed by line. ``known`` columns keep their kind; the rest are inferred.

    It takes the columns out of ``cells``, so that their memory is free for the frame.
    """
    index, names = pd.Index(cells.lines, name="line"), list(cells.columns)
    found, styles = dict[str, Readings](), dict[str, str]()
    offsets: dict[str, np.ndarray] = {}
    notation.separator = cells.separator
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        each: Any = map if len(cells) < _FEWEST_ROWS_FOR_THREADS else pool.map
        for name, parsed in zip(names, each(partial(_parse, cells, known), names), strict=True):
            if not parsed.readings and name in known and known[name].kind in ("number", "date"):
                raise unreadable(name, known[name].kind, parsed.text, index, parsed.style)
            found[name] = parsed.readings or {
                "": _text_column(name, cells, known.get(name), reading)
            }
            styles[name] = parsed.style
            if parsed.text.type == pa.string() and _are_times(parsed.readings):
                offsets[name] = written_offsets(parsed.text)
            if parsed.assumption:
                reading.warn(f"Column {name!r} {parsed.assumption}")
            if "" not in found[name]:
                notation.observe(name, parsed.readings, parsed.text, index)
            del cells.columns[name], parsed
    if not found:
        raise InputError("No columns are left to read.")
    notation.check_earlier_rows()
    choices = {name: notation.choose(name, readings) for name, readings in found.items()}
    pa.default_memory_pool().release_unused()
    columns = {name: found[name][choice] for name, choice in choices.items()}
    for name, own in offsets.items():
        if (np.isnan(own) == np.isnat(columns[name])).all():  # else those with no zone are in UTC
            columns[name] = with_offsets(columns[name], own)
    frame = pd.DataFrame(columns)
    frame.index = index
    spellings = {name: notation.spelling(name, own, styles[name]) for name, own in choices.items()}
    frame.attrs[SPELLINGS] = {name: own for name, own in spellings.items() if own}
    return frame


def _are_times(readings: Readings) -> bool:
    return any(values.dtype.kind == "M" for values in readings.values())


def _stored(values: pa.ChunkedArray, known: Column | None) -> pd.Series | np.ndarray | None:
    """The values of a column that has a type in its file, if that suits the known kind."""
    kind, types = known.kind if known else None, pa.types
    if kind in (None, "date") and (types.is_timestamp(values.type) or types.is_date(values.type)):
        zone = getattr(values.type, "tz", None)
        times = values.cast(pa.timestamp("us", zone), safe=False)
        return times.to_pandas() if zone else np.asarray(times)
    is_open = known is None or (kind == "category" and not known.levels)
    if is_open and types.is_dictionary(values.type) and values.type.ordered:
        return values.to_pandas()
    if kind not in (None, "number"):
        return None
    if types.is_boolean(values.type):
        return values.to_pandas().astype("boolean" if values.null_count else bool)
    if types.is_duration(values.type):
        return values.to_pandas().dt.total_seconds()
    if types.is_integer(values.type) or types.is_floating(values.type):
        numbers = np.asarray(values)
        is_rounded = values.null_count and (np.abs(numbers) >= EXACT_FLOATS).any()
        return (
            nullable_integers(values) if is_rounded and types.is_integer(values.type) else numbers
        )
    return np.asarray(values.cast(pa.float64())) if types.is_decimal(values.type) else None


def _parse(cells: Cells, known: Mapping[str, Column], name: str) -> Parsed:
    column, values = known.get(name), cells.columns[name]
    if (stored := _stored(values, column)) is not None:
        return Parsed(values, {"": stored})
    if column:
        parsed = parse_as(column.kind, cells.text(name), column.spelling)
    elif pa.types.is_dictionary(values.type):
        return Parsed(values, {})
    else:
        parsed = infer_kind(cells.text(name))
    if column and column.is_empty and not parsed.readings:
        parsed = parse_as(column.kind, blank(len(cells)), "")  # nothing was learned from it
    if name in cells.stored_floats and POINT in parsed.readings:
        return replace(parsed, readings={"": parsed.readings[POINT]})
    return parsed


def _text_column(name: str, cells: Cells, known: Column | None, reading: Reading) -> pd.Series:
    text, index = cells.text(name), pd.Index(cells.lines, name="line")
    leading = [] if known else leading_cells(text)
    for kind, fits in {"number": is_number, "date": is_date}.items():
        if leading and all(map(fits, leading)) and (mixed := mixture(name, kind, text, index)):
            reading.warn(f"{mixed} It was read as text.")
    text = map_cells(text, pc.invert(pc.string_is_ascii(text)), _composed)
    missing = missing_mask(text)
    if known and known.levels and (known.code_width or not cells.separator):
        numerals = pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$")
        text = map_cells(text, numerals, partial(_level_of, known, not cells.separator))
    levels = known.levels if known else ("NA",) if _has_na_code(text, missing) else ()
    if levels:
        markers = text.filter(missing).unique().to_pylist()
        absent = [cell for cell in markers if not cell or cell not in levels]
        missing = pc.is_in(text, pa.array(absent, pa.string()))
    return pc.if_else(missing, pa.scalar(None, pa.string()), text).to_pandas()


def _has_na_code(text: Text, missing: pa.ChunkedArray) -> bool:
    """Whether NA stands among codes of its own shape, as North America and Namibia do."""
    if not pc.any(pc.equal(text, "NA")).as_py():
        return False
    others = text.filter(pc.invert(missing)).unique()
    if len(others) < 2 or not pc.all(pc.match_substring_regex(others, "^[A-Z]{2,5}$")).as_py():
        return False
    codes = set(others.to_pylist())
    are_alike = 2 * sum(len(code) == 2 for code in codes) >= len(codes) and "YES" not in codes
    return are_alike or not codes.isdisjoint(_SALES_REGIONS)


def _composed(cell: str) -> str:
    """One text for cells that look the same."""
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ")


def _level_of(column: Column, is_stored: bool, numeral: str) -> str:
    """The level that a numeral stands for: 1040 may be 01040."""
    codes = (column.code(value) for value in (numeral, Decimal(numeral))[: 1 + is_stored])
    return next((column.levels[int(code)] for code in codes if code != UNSEEN), numeral)
