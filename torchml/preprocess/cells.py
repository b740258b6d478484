"""A table as a dict of typed columns, which is what cleaning and features work on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from torchml.table.clocks import offsets_of, with_offsets
from torchml.table.column_names import locate
from torchml.table.inference.numbers import MISSING_MARKERS
from torchml.table.schema import Column, columns_of

Cells = dict[str, pd.Series]  # a table's columns by name, with one index


def read_cells(frame: pd.DataFrame, columns: Iterable[Column]) -> Cells:
    """The ``columns`` of ``frame``, found by name, each in a dtype that shows its kind."""
    columns = list(columns)
    indices = locate([column.name for column in columns], frame.columns)
    series, pairs = columns_of(frame), zip(columns, indices, strict=True)
    return {column.name: _typed(column, series[index]) for column, index in pairs}


def _typed(column: Column, values: pd.Series) -> pd.Series:
    if column.kind == "number" and values.dtype.kind not in "biufm":
        return pd.Series(column.read(values), values.index, name=values.name)
    if column.kind == "date" and values.dtype.kind != "M":
        seconds = column.read(values)
        times = np.nan_to_num(seconds * 1e6).round().astype(np.int64).astype("M8[us]")
        times[np.isnan(seconds)] = np.datetime64("NaT")
        if column.clock and column.clock.zone:
            zoned = pd.DatetimeIndex(times, tz="UTC").tz_convert(column.clock.zone)
            return pd.Series(zoned, values.index, name=values.name)
        cells = with_offsets(times, offsets_of(values)) if column.has_own_offsets else times
        return pd.Series(cells, values.index, name=values.name)
    if column.clock and values.notna().any():
        column.clock.check(column.name, values)
    if column.kind in ("category", "text") and values.dtype.kind in "biufmM":
        return values.astype("category")
    return values


def levels_of(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's index (N,) among the levels that ``values`` holds, or -1; and those levels."""
    column = Column.learn(str(values.name), values, kind="category")
    return np.nan_to_num(column.read(values), nan=-1).astype(np.int64), list(column.levels)


def level_counts(codes: np.ndarray, levels: list[str]) -> dict[str, int]:
    """The number of rows of each level, given what ``levels_of`` returns."""
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
    return dict(zip(levels, counts.tolist(), strict=True))


def without_levels(column: Column) -> Column:
    """``column`` for a step that passes its cells on, with only the levels that look missing."""
    if column.kind != "category":
        return column
    markers = (level for level in column.levels if level in MISSING_MARKERS or level == "None")
    return replace(column, kind="text", levels=tuple(markers))
