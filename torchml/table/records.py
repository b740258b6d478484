"""A few rows as plain Python values, which are read far sooner than pandas can take a frame apart.

Only cells that have one meaning are read here. For any other, ``NotPlainError`` sends the rows
through pandas, which reads them or says what is wrong.
"""

import datetime
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from torchml.table.inference.numbers import is_missing

FEW_ROWS = 64  # at about twice as many, pandas catches up
NUMBER_TYPES = frozenset({float, int, np.float64, np.int64})  # the usual ones, quick to test for

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_COLUMNS = (list, tuple, np.ndarray, pd.Series)
_NUMERAL = re.compile(r"-?\d{1,15}(\.\d+)?", re.A)
_ISO_TIME = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?", re.A
)
_PLAIN_YEARS = range(1900, 2100)  # well within what every reader of dates takes


class NotPlainError(Exception):
    """A cell or a name needs more than a look at it alone."""


@dataclass(frozen=True, eq=False)
class Records:
    """Rows of Python values, under the names of their columns."""

    names: list[Any]
    rows: Sequence[Sequence[Any]]
    index: pd.Index | None = None
    source: pd.DataFrame | None = None  # the frame that they were taken from

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.names)

    def frame(self) -> pd.DataFrame:
        if self.source is not None:
            return self.source
        cells = np.empty(self.shape, object)
        for own, row in zip(cells, self.rows, strict=True):
            own[:] = np.fromiter(row, object, len(own))  # a cell may be a list
        return pd.DataFrame(cells, self.index, pd.Index(self.names, dtype=object), dtype=object)


def as_frame(X: Any) -> Any:
    """A dict, a list of dicts, a row of a frame or ``Records`` as a frame; else ``X`` as it is.

    A dict whose values are all lists or arrays of one length holds columns, and any other one row.
    """
    if _is_dict(X) and _holds_columns(X):
        return pd.DataFrame(dict(X))
    records = X if isinstance(X, Records) else _given_records(X)
    return X if records is None else records.frame()


def few_records(X: Any) -> Any:
    """``X`` as ``Records`` if it is a few rows with named columns, and else ``as_frame(X)``."""
    if isinstance(X, Records):
        return X
    if isinstance(X, pd.DataFrame):
        records = _taken_apart(X) if 0 < len(X) <= FEW_ROWS else None
    elif (records := _given_records(X)) is None:
        return as_frame(X)
    if records is None:
        return X
    is_named = records.names and all(isinstance(name, str) for name in records.names)
    return records if is_named and len(records) <= FEW_ROWS else records.frame()


def _is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not hasattr(X, "nnz")  # as one of SciPy's matrices has


def _holds_columns(X: Mapping[Any, Any]) -> bool:
    are_lists = all(isinstance(own, _COLUMNS) and getattr(own, "ndim", 1) for own in X.values())
    return are_lists and len(set(map(len, X.values()))) == 1


def _given_records(X: Any) -> Records | None:
    if _is_dict(X):
        return None if _holds_columns(X) else Records(list(X), [list(X.values())])
    if isinstance(X, pd.Series):  # one with other labels than names is a column
        names = X.index.tolist()
        is_row = names and all(isinstance(name, str) for name in names)
        index = None if X.name is None else pd.Index([X.name])
        return Records(names, [X.tolist()], index) if is_row else None
    if isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X):
        names = list(dict.fromkeys(name for row in X for name in row))
        return Records(names, [list(map(row.get, names)) for row in X])
    return None


def _taken_apart(frame: pd.DataFrame) -> Records:
    # Taking one row is the quicker way, but among numbers alone it makes floats of all.
    if len(frame) == 1 and (row := frame.iloc[0]).dtype.kind == "O":
        rows = [row.tolist()]
    else:
        rows = frame.to_numpy(object).tolist()
    return Records(frame.columns.tolist(), rows, frame.index, frame)


def is_null(cell: Any) -> bool:
    """Whether a cell is one of the values that pandas takes for missing."""
    return (
        cell is None
        or cell is pd.NA
        or cell is pd.NaT
        or (isinstance(cell, _NUMBERS) and cell != cell)
    )


def plain_number(cell: Any, reads_text: bool) -> float:
    """A cell as a number, or NaN. With ``reads_text`` it may be a numeral with a decimal point."""
    is_usual = type(cell) in NUMBER_TYPES
    if is_usual or (isinstance(cell, _NUMBERS) and not isinstance(cell, np.timedelta64)):
        try:
            return float(cell)
        except OverflowError:
            raise NotPlainError from None
    if isinstance(cell, str) and reads_text and _NUMERAL.fullmatch(cell):
        return float(cell)
    return _missing(cell)


def plain_seconds(cell: Any, reads_text: bool, has_zone: bool) -> float:
    """A time as seconds since 1970, or NaN. With ``reads_text`` it may be in ISO 8601."""
    if isinstance(cell, str) and reads_text and _ISO_TIME.fullmatch(cell):
        try:
            cell = datetime.datetime.fromisoformat(cell)
        except ValueError:
            raise NotPlainError from None
    if not isinstance(cell, datetime.date) or cell is pd.NaT:
        return _missing(cell)
    if cell.year not in _PLAIN_YEARS or (getattr(cell, "tzinfo", None) is not None) != has_zone:
        raise NotPlainError
    if isinstance(cell, pd.Timestamp):
        cell = cell.to_pydatetime(warn=False)
    elif not isinstance(cell, datetime.datetime):
        cell = datetime.datetime(cell.year, cell.month, cell.day)
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC if has_zone else None)
    return (cell - epoch).total_seconds()


def check_plain_level(cell: Any) -> None:
    """Refuse a filled cell of a category whose text depends on the type of its column."""
    is_fraction = isinstance(cell, float | np.floating) and not float(cell).is_integer()
    if is_fraction or not isinstance(cell, (str, list, *_NUMBERS)):
        raise NotPlainError


def _missing(cell: Any) -> float:
    if is_null(cell) or (isinstance(cell, str) and is_missing(cell, among_numbers=True)):
        return math.nan
    raise NotPlainError
