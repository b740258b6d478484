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
from torchml.table.schema import Column
from torchml.table.values import ITEM

_SAMPLED_CELLS = 5000  # from the top of a column, to guess its type
_MAX_LEVELS_SORTED = _SAMPLED_CELLS // 2  # with more among those, sorting all levels is slow
_MIN_WORDS = 3  # in the mean cell of free text
_MIN_TEXTS, _ALWAYS_TEXTS = 20, 10_000  # distinct cells: too few to tell, and too many for levels
_LETTERS_PER_WORD = 20  # so that scripts without spaces count too


@dataclass(frozen=True, eq=False)
class ColumnData:
    """A column's cells, and their values as numbers. ``kind`` says what they are."""

    name: str
    kind: str  # "number", "date", "category", "text" or "id"
    cells: pd.Series  # as the table has them
    values: np.ndarray  # (N,) float64: numbers, seconds since 1970 or indices into ``levels``
    levels: np.ndarray | None = None

    @classmethod
    def read(cls, cells: pd.Series, spelling: str = "", may_be_id: bool = True) -> Self:
        """Infer the kind of ``cells``, and encode them. ``spelling`` is that of their file."""
        name, kind = str(cells.name), "category"
        levels: np.ndarray | None
        if _has_many_levels(cells):
            codes, uniques = pd.factorize(cells)
            values, levels = np.where(codes < 0, np.nan, codes), np.asarray(uniques, object)
        else:
            is_boolean = pd.api.types.infer_dtype(cells.iloc[:_SAMPLED_CELLS]) == "boolean"
            is_long = cells.dtype.kind in "iu" and (cells.abs() >= 2**53).any()
            try:
                learned = Column.learn(name, cells, spelling, kind if is_boolean or is_long else "")
            except TypeError as error:
                raise InputError(str(error)) from error
            kind, values = learned.kind, learned.read_local(cells)
            levels = _level_labels(learned) if kind == "category" else None
        if may_be_id and kind != "date" and is_identifier(cells):
            kind = "id"
        elif levels is not None and _is_free_text(levels, values):
            kind = "text"
        return cls(name, kind, cells, values, levels)

    def as_categories(self) -> Self:
        """The column with each of its distinct numbers as a level."""
        if self.levels is not None:
            return replace(self, kind="category")
        learned = Column.learn(self.name, numbers := pd.Series(self.values), kind="category")
        return replace(
            self, kind="category", values=learned.read(numbers), levels=_level_labels(learned)
        )

    @cached_property
    def words(self) -> list[str]:
        """The words of the name, in lower case and without digits."""
        return re.findall(r"[^\s\d]+", name_words(self.name.replace("%", " percent ")))

    def format(self, value: float) -> str:
        """One of ``values`` as text: its level, its date or its number."""
        if self.levels is not None:
            return str(self.levels[int(value)])
        if self.kind == "date":
            return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00").replace("T", " ")
        return str(float(value)).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """The distinct finite values of a column in ascending order, and the rows of each."""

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
        indices = np.searchsorted(self.counts.cumsum(), np.multiply(shares, self.rows))
        return self.values[indices].tolist()


def _has_many_levels(cells: pd.Series) -> bool:
    """Whether the cells are text with too many levels to sort in good time."""
    top = cells.iloc[:_SAMPLED_CELLS].dropna()
    if len(top) <= _MAX_LEVELS_SORTED or pd.api.types.infer_dtype(top) != "string":
        return False
    is_plain = top.nunique() > _MAX_LEVELS_SORTED and not is_date(top.iloc[0])
    return is_plain and pd.api.types.infer_dtype(cells) == "string"


def _level_labels(learned: Column) -> np.ndarray:
    """The levels as text, with commas between the items of a list."""
    return np.array([level.lstrip(ITEM).replace(ITEM, ", ") for level in learned.levels], object)


def _is_free_text(levels: np.ndarray, values: np.ndarray) -> bool:
    """Whether the cells are phrases that seldom repeat."""
    if len(levels) < max(_MIN_TEXTS, min(np.count_nonzero(values == values) / 2, _ALWAYS_TEXTS)):
        return False
    sample = levels[:: len(levels) // _MIN_TEXTS]
    sizes = [max(len(level.split()), len(level) / _LETTERS_PER_WORD) for level in sample]
    return bool(np.mean(sizes) >= _MIN_WORDS)
