"""A table's columns as numbers that are quick to count and compare."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.preprocess.cleaning.identifiers import is_identifier, name_words
from torchml.preprocess.cleaning.outliers import HUGE
from torchml.table.inference.dates import is_date
from torchml.table.schema import ITEM, Column

_CELLS_LOOKED_AT, _MOST_LEVELS_SORTED = 5000, 2500
_LEAST_WORDS = 3


@dataclass(frozen=True, eq=False)
class Field:
    """One column. Its ``kind`` is "number", "date", "category", "text" or "id"."""

    name: str
    kind: str
    cells: pd.Series  # as the table has them
    values: np.ndarray  # (N,) float64: numbers, seconds since 1970 or places in ``levels``
    levels: np.ndarray | None = None

    @classmethod
    def read(cls, cells: pd.Series, spelling: str = "", may_be_id: bool = True) -> Self:
        name, kind = str(cells.name), "category"
        levels: np.ndarray | None
        if _has_many_levels(cells):
            codes, distinct = pd.factorize(cells)
            values, levels = np.where(codes < 0, np.nan, codes), np.asarray(distinct, object)
        else:
            is_truth = pd.api.types.infer_dtype(cells.iloc[:_CELLS_LOOKED_AT]) == "boolean"
            is_long = cells.dtype.kind in "iu" and (cells.abs() >= 2**53).any()
            try:
                column = Column.learn(name, cells, spelling, kind if is_truth or is_long else "")
            except TypeError as error:
                raise InputError(str(error)) from error
            kind, values = column.kind, column.read(cells)
            levels = _spelt_out(column) if kind == "category" else None
        if may_be_id and kind != "date" and is_identifier(cells):
            kind = "id"
        elif levels is not None and _is_prose(levels, values):
            kind = "text"
        return cls(name, kind, cells, values, levels)

    def as_classes(self) -> Self:
        """The field with each of its numbers as a class."""
        if self.levels is not None:
            return replace(self, kind="category")
        column = Column.learn(self.name, numbers := pd.Series(self.values), kind="category")
        return replace(
            self, kind="category", values=column.read(numbers), levels=_spelt_out(column)
        )

    @cached_property
    def words(self) -> list[str]:
        """The words of the name, in lower case and without digits."""
        return re.findall(r"[^\s\d]+", name_words(self.name.replace("%", " percent ")))

    def shown(self, value: float) -> str:
        """One of ``values`` as a reader knows it."""
        if self.levels is not None:
            return str(self.levels[int(value)])
        if self.kind == "date":
            return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00").replace("T", " ")
        return str(float(value)).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Tally:
    """The finite values of a field in order, and the rows of each."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(*np.unique(values[np.abs(values) < HUGE], return_counts=True))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(self.values[chosen], self.counts[chosen])

    @cached_property
    def rows(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def is_whole(self) -> bool:
        return all((part == part.round()).all() for part in (self.values[:9], self.values))

    def quantiles(self, *shares: float) -> list[float]:
        """The least value that each share of the rows does not exceed."""
        places = np.searchsorted(self.counts.cumsum(), np.multiply(shares, self.rows))
        return self.values[places].tolist()


def _has_many_levels(cells: pd.Series) -> bool:
    """Whether the cells are text with too many levels to sort in good time."""
    top = cells.iloc[:_CELLS_LOOKED_AT].dropna()
    if len(top) <= _MOST_LEVELS_SORTED or pd.api.types.infer_dtype(top) != "string":
        return False
    is_plain = top.nunique() > _MOST_LEVELS_SORTED and not is_date(top.iloc[0])
    return is_plain and pd.api.types.infer_dtype(cells) == "string"


def _spelt_out(column: Column) -> np.ndarray:
    return np.array([level.lstrip(ITEM).replace(ITEM, ", ") for level in column.levels], object)


def _is_prose(levels: np.ndarray, values: np.ndarray) -> bool:
    """Whether the cells are phrases that seldom repeat."""
    if len(levels) < max(20, min(np.count_nonzero(values == values) / 2, 10_000)):
        return False
    sizes = [max(len(level.split()), len(level) / 20) for level in levels[:: len(levels) // 20]]
    return bool(np.mean(sizes) >= _LEAST_WORDS)
