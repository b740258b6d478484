"""How columns go with the target and with each other, judged on a sample of the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from torchml.eda.columns import ColumnData, ValueCounts
from torchml.eda.profiles import is_ordered
from torchml.preprocess.cleaning.outliers import HUGE

_MAX_CORRELATED, _MAX_BOXES = 15, 12  # that a heatmap and a box plot can show
_MAX_COMPARED = 300  # columns among which the most correlated are sought, at quadratic cost
_BINS = 10  # of equal size, into which numbers are cut to measure an association
MAX_ZIGZAG_VALUES = 30  # with more, each value has too few rows to show a jump
# A jump counts if it is so many standard errors, and so large a part of the target's ranks.
_JUMP_DEVIATIONS, _MIN_JUMP = 4, 0.1


@dataclass(frozen=True, eq=False)
class SampledColumn:
    """A sample of a column's rows, with NaN for infinities and placeholders."""

    source: ColumnData
    values: np.ndarray
    is_categorical: bool

    @classmethod
    def of(
        cls, source: ColumnData, rows: np.ndarray, valid: ValueCounts, is_categorical: bool
    ) -> "SampledColumn":
        values = source.values[rows]
        low, high = valid.values[[0, -1]] if len(valid) else (HUGE, HUGE)
        return cls(
            source, np.where((values >= low) & (values <= high), values, np.nan), is_categorical
        )

    @property
    def is_numeric(self) -> bool:
        return self.source.kind == "number" and not self.is_categorical

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each row's rank from 0 to 1, with ties at their mean."""
        return pd.Series(self.values).rank(pct=True).to_numpy()

    @cached_property
    def known(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    @cached_property
    def centred(self) -> np.ndarray:
        """The ranks of the ``known`` rows, less their mean."""
        return self.ranks[self.known] - self.ranks[self.known].mean()

    @cached_property
    def bins(self) -> np.ndarray:
        """The index of each row's level or decile, from 1. A missing value is 0."""
        if self.is_categorical:
            return pd.factorize(self.values)[0] + 1
        return np.nan_to_num(np.ceil(self.ranks * _BINS)).astype(np.int64)


def association(column: SampledColumn, target: SampledColumn) -> float:
    """The share of the target's variation that the column's bins explain, beyond chance."""
    bins = column.bins[target.known]
    sizes = np.bincount(bins)
    rows, filled = len(bins), np.count_nonzero(sizes)
    if rows <= filled:
        return 0.0
    if target.is_categorical:
        classes = target.bins[target.known]
        width = int(classes.max()) + 1
        cells, keys = pd.factorize(bins * width + classes)
        within = rows - np.sum(np.bincount(cells) ** 2 / sizes[keys // width])
        total = rows - np.sum(np.bincount(classes) ** 2) / rows
    else:
        total = np.square(target.centred).sum()
        within = total - np.sum(np.bincount(bins, target.centred) ** 2 / sizes.clip(1))
    return float(1 - within / (rows - filled) / (total / (rows - 1))) if total > 1e-9 else 0.0


def is_zigzag(column: SampledColumn, target: SampledColumn) -> bool:
    """Whether the target jumps up and down, beyond chance, over the column's few values."""
    outcome = target.ranks if not target.is_categorical else (target.bins == 1).astype(float)
    known = target.known
    groups = pd.Series(outcome[known]).groupby(column.values[known]).agg(["mean", "size"])
    if not 4 <= len(groups) <= MAX_ZIGZAG_VALUES:
        return False
    steps, spreads = np.diff(groups["mean"]), outcome[known].var() / groups["size"].to_numpy()
    errors = np.sqrt(spreads[1:] + spreads[:-1])
    is_clear = np.abs(steps) > np.maximum(_JUMP_DEVIATIONS * errors, _MIN_JUMP)
    turns = np.count_nonzero(np.diff(np.sign(steps[is_clear])))
    return bool(turns >= max(2, len(groups) / 4))


def correlations(numbers: list[SampledColumn], has_target_order: bool) -> pd.DataFrame:
    """Rank correlations among the first of ``numbers`` or, with no target, the most correlated."""
    numbers = numbers[: _MAX_CORRELATED if has_target_order else _MAX_COMPARED]
    if len(numbers) > _MAX_CORRELATED:
        ranks = np.array([np.nan_to_num(n.ranks - np.nanmean(n.ranks)) for n in numbers])
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True).clip(1e-12)
        closest = np.abs(ranks @ ranks.T - np.eye(len(ranks))).max(1)
        numbers = [numbers[p] for p in np.sort(np.argsort(-closest)[:_MAX_CORRELATED])]
    return pd.DataFrame({number.source.name: number.ranks for number in numbers}).corr(
        min_periods=3
    )


@dataclass(frozen=True, eq=False)
class GroupSummary:
    """A column within each of the commonest levels of another."""

    name: str
    by: str
    labels: list[str]
    rows: list[int]
    # (C, 5) the 5th, 25th, 50th, 75th and 95th percentiles, or (C, K) the share of each level
    values: np.ndarray
    levels: list[str]  # the column's own levels; empty for numbers
    group_count: int  # of which ``labels`` are drawn


def group_summary(column: SampledColumn, by: SampledColumn) -> GroupSummary | None:
    """Summarise ``column`` within the levels of ``by``, if that has two or more."""
    known = ~(np.isnan(column.values) | np.isnan(by.values))
    values, keys = column.values[known], by.values[known]
    distinct = ValueCounts.of(keys)
    if len(distinct) < 2:
        return None
    drawn = most_common(distinct, _MAX_BOXES)
    groups, levels = [values[keys == key] for key in drawn.values], list[str]()
    if column.is_categorical:
        levels, indicators = level_indicators(column.source, values)
        table = np.array([indicators[keys == key].mean(0) for key in drawn.values])
    else:
        table = np.array([np.percentile(group, [5, 25, 50, 75, 95]) for group in groups])
    order = np.argsort(-table[:, 0 if levels else 2], kind="stable")
    order = np.sort(order) if is_ordered(by.source) else order
    labels, rows = [by.source.format(key) for key in drawn.values[order]], drawn.counts[order]
    names = column.source.name, by.source.name
    return GroupSummary(*names, labels, rows.tolist(), table[order], levels, len(distinct))


def most_common(distinct: ValueCounts, most: int) -> ValueCounts:
    """The ``most`` values with the most rows, still in ascending order."""
    return distinct[np.sort(np.argsort(-distinct.counts, kind="stable")[:most])]


def level_indicators(
    source: ColumnData, values: np.ndarray, most: int = 6
) -> tuple[list[str], np.ndarray]:
    """The commonest levels, and whether each row is in each (N, K). Of two, the rarer alone."""
    distinct = ValueCounts.of(values)
    chosen = most_common(distinct, most).values
    if len(distinct) == 2:
        chosen = chosen[[int(distinct.counts[1] <= distinct.counts[0])]]
    return [source.format(value) for value in chosen], values[:, None] == chosen
