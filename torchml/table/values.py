"""What the values in a column of a frame are, whatever its type: numbers, dates or levels."""

import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from torchml.table.cells import Text, as_text, trimmed
from torchml.table.records import check_plain_level, is_null

ITEM = "\u241f"  # a cell that is a list becomes a level with this before each item
NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
DURATION_KINDS = {"timedelta", "timedelta64"}
_LISTS = (list, tuple, set, frozenset, np.ndarray)


def loose_level(level: str) -> str:
    return unicodedata.normalize("NFKC", level).strip().casefold()


def boxed_kind(values: pd.Series) -> str:
    """What a column of Python objects holds, in the words of ``infer_dtype``."""
    return types.infer_dtype(values.dropna()) if values.dtype == object else ""


def holds_numbers(values: pd.Series) -> bool:
    if values.dtype == object:
        return boxed_kind(values) in NUMERIC_KINDS | DURATION_KINDS
    return values.dtype.kind in "biufm" or types.is_numeric_dtype(values.dtype)


def holds_dates(values: pd.Series) -> bool:
    if values.dtype == object:
        return boxed_kind(values) in ("date", "datetime", "datetime64", "period")
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype)


def distinct_values(name: str, values: pd.Series) -> tuple[np.ndarray, Any]:
    try:
        codes, distinct = values.array.factorize()
    except (TypeError, NotImplementedError) as error:
        cells = [level_text(cell) if isinstance(cell, _LISTS) else cell for cell in values.tolist()]
        if not all(isinstance(cell, Hashable) for cell in cells):
            raise TypeError(
                f"Column {name!r} holds a dict or the like: each argument must be a string or a "
                "number, or a list of them."
            ) from error
        codes, distinct = pd.factorize(np.array(cells, dtype=object))
    return codes, distinct


def exact_number(level: str) -> Decimal | None:
    """The exact value of a numeral, so that long IDs stay apart."""
    digits = level.strip().removeprefix("-").replace(".", "", 1)
    return Decimal(level) if digits.isdecimal() else None


def plain_level(cell: Any) -> str | None:
    """The level that a cell of ``Records`` is, or None if it is missing."""
    if type(cell) is str:
        return cell
    if is_null(cell):
        return None
    check_plain_level(cell)
    return level_text(cell)


def level_text(value: Any) -> str:
    """One text for a value in any dtype: 3, 3.0 and "3" are the same level."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, _LISTS):
        return ITEM + ITEM.join(sorted(map(level_text, value)))
    return str(value)


def column_text(values: pd.Series) -> Text:
    cells = values.astype(object).where(values.notna(), "")
    return trimmed(as_text(map(str, cells)))


def epoch_seconds(times: np.ndarray) -> np.ndarray:
    return (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
