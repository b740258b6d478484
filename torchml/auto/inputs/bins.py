"""Cutting a column into a few ranges or levels that a reader can name."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from torchml.auto.inputs.columns import InputColumn
from torchml.core.records import storable
from torchml.preprocess.calendar import DAY
from torchml.preprocess.formatting import number_text

OTHER, MISSING = -2, -1  # the last two slots: levels without a bin of their own, and empty cells

_RANGES, _MOST_VALUES, _MOST_LEVELS = 10, 12, 50
_SLACK = 0.015  # the share of rows by which an edge may miss its quantile, to be a round number
_COMMON = 0.2  # a value in this share of rows gets a bin to itself
_FLOAT32 = 2e-7  # a fraction stays in its bin though it was stored with this relative error


@storable
@dataclass(frozen=True)
class Bins:
    """The bins of one column. Its slots are those, and then ``OTHER`` and ``MISSING``."""

    name: str
    kind: str  # for "text", the numbers are its length
    edges: np.ndarray  # each is the least value of the bin after it
    values: np.ndarray  # for each bin, its value if it held only one, and else NaN
    levels: list[str]  # of a category, which has no edges: the commonest first

    @classmethod
    def learn(
        cls, column: InputColumn, most_values: int = _MOST_VALUES, most_levels: int = _MOST_LEVELS
    ) -> Self:
        """With up to ``most_values`` numbers, each has its own bin. So do the commonest levels."""
        if column.kind == "category":
            counts = column.counts()
            order = np.argsort(-counts, kind="stable")[: min(most_levels, (counts > 0).sum())]
            levels = [column.levels[index] for index in order]
            return cls(column.name, column.kind, np.empty(0), np.empty(0), levels)
        numbers = as_numbers(column)
        ordered = np.sort(numbers[np.isfinite(numbers)])
        edges = _edges(ordered, DAY if column.kind == "date" else 1, most_values)
        values = np.full(len(edges) + 1, np.nan)
        if len(ordered):
            starts = np.r_[0, ordered.searchsorted(edges)]
            first, last = ordered[starts], ordered[np.r_[starts[1:], len(ordered)] - 1]
            values = np.where(first == last, first, np.nan)
        return cls(column.name, column.kind, edges, values, [])

    @property
    def size(self) -> int:
        """The number of slots."""
        return 2 + (len(self.levels) if self.kind == "category" else len(self.values))

    @property
    def is_discrete(self) -> bool:
        """Whether it is a column of numbers that had only a few values, each with its own bin."""
        return self.kind == "number" and not np.isnan(self.values).any()

    def slots(self, column: InputColumn) -> np.ndarray:
        """The slot (N,) of each cell."""
        if self.kind == "category":
            known = pd.Index(self.levels, dtype=object).get_indexer(list(column.levels))
            return column.per_row(np.where(known < 0, OTHER, known), MISSING) % self.size
        numbers = as_numbers(column)
        edges = self.edges - _FLOAT32 * np.abs(self.edges) * (self.edges % 1 > 0)
        return np.where(
            np.isnan(numbers), self.size + MISSING, edges.searchsorted(numbers, "right")
        )

    def counts(self, column: InputColumn) -> np.ndarray:
        """The number of rows in each slot."""
        return np.bincount(self.slots(column), minlength=self.size)

    def label(self, first: int, last: int | None = None) -> str:
        """What the cells in the slots from ``first`` to ``last`` are, such as "under 20"."""
        last, count = first if last is None else last, self.size - 2
        if first >= count:
            return "(other)" if first == count else "(missing)"
        if self.kind == "category":
            return self.levels[first]
        if first == last and not np.isnan(self.values[first]):
            return self.text(self.values[first])
        below, above = ("before", "or later") if self.kind == "date" else ("under", "or more")
        if last == count - 1:
            return f"{self.text(self.edges[first - 1])} {above}" if first else "(any value)"
        upper = f"{below} {self.text(self.edges[last])}"
        return f"{self.text(self.edges[first - 1])} to {upper}" if first else upper

    def text(self, value: float, digits: int = 7) -> str:
        """A value of this column, for a reader. A fraction gets so many ``digits``."""
        if self.kind != "date" or not np.isfinite(value):
            return number_text(float(f"{value:.{digits}g}") if value % 1 else value)
        time = np.datetime64(int(value), "s")
        return str(time.astype("M8[m]" if value % DAY else "M8[D]")).replace("T", " ")


def as_numbers(column: InputColumn) -> np.ndarray:
    """The cells of a column of numbers or dates, or the length of each text."""
    if column.kind != "text":
        return column.values
    return column.per_row([len(level) or np.nan for level in column.levels], np.nan)


def _edges(ordered: np.ndarray, unit: float, most_values: int) -> np.ndarray:
    """Round numbers that cut the sorted values into about even parts, none of them empty."""
    distinct, counts = np.unique(ordered, return_counts=True)
    if len(distinct) <= most_values:
        return distinct[1:]
    common, beside = counts.argmax(), []
    if counts[common] >= _COMMON * len(ordered):
        beside = distinct[max(common, 1) : common + 2].tolist()
        ordered = ordered[ordered != distinct[common]]
    shares = np.arange(1, _RANGES) / _RANGES
    at, start = (
        (len(ordered) * own).astype(np.int64) for own in (shares + _SLACK, shares - _SLACK)
    )
    previous = distinct[(distinct.searchsorted(ordered[at]) - 1).clip(0)]
    pairs = (np.c_[np.minimum(ordered[start], previous), ordered[at]] / unit).tolist()
    edges = np.unique([*beside, *(unit * _roundest(*pair) for pair in pairs)])
    above, first = np.unique(distinct.searchsorted(edges), return_index=True)
    return edges[first[(above > 0) & (above < len(distinct))]]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above ``low``, and at most ``high``."""
    if not 0 < high - low < math.inf:
        return high
    coarsest, middle = math.ceil(math.log10(high - low)), (low + high) / 2
    found = (round(own, -k) for k in range(coarsest, coarsest - 3, -1) for own in (high, middle))
    return next((own for own in found if low < own <= high), high)
