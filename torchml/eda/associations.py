"""How columns go with the target and with each other, judged on a sample of the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from torchml.eda.columns import Field, Tally
from torchml.eda.profiles import has_order
from torchml.preprocess.cleaning.outliers import HUGE

_MOST_CORRELATED, _MOST_COMPARED = 15, 300
_BINS, _MOST_BOXES, MOST_ZIGZAG_VALUES = 10, 12, 30


@dataclass(frozen=True, eq=False)
class Sampled:
    """Some rows of a field. Infinities and placeholders are gaps."""

    field: Field
    values: np.ndarray
    is_classes: bool

    @classmethod
    def of(cls, field: Field, rows: np.ndarray, measured: Tally, is_classes: bool) -> "Sampled":
        values = field.values[rows]
        low, high = measured.values[[0, -1]] if len(measured) else (HUGE, HUGE)
        return cls(field, np.where((values >= low) & (values <= high), values, np.nan), is_classes)

    @cached_property
    def ranks(self) -> np.ndarray:
        """From 0 to 1, with ties at their mean."""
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
        """The number of each row's class, or of its tenth of the values. Gaps are 0."""
        if self.is_classes:
            return pd.factorize(self.values)[0] + 1
        return np.nan_to_num(np.ceil(self.ranks * _BINS)).astype(np.int64)


def strength(column: Sampled, target: Sampled) -> float:
    """The share of the target's variation that the column's bins explain, beyond chance."""
    bins = column.bins[target.known]
    sizes = np.bincount(bins)
    rows, filled = len(bins), np.count_nonzero(sizes)
    if rows <= filled:
        return 0.0
    if target.is_classes:
        classes = target.bins[target.known]
        width = int(classes.max()) + 1
        cells, keys = pd.factorize(bins * width + classes)
        within = rows - np.sum(np.bincount(cells) ** 2 / sizes[keys // width])
        total = rows - np.sum(np.bincount(classes) ** 2) / rows
    else:
        total = np.square(target.centred).sum()
        within = total - np.sum(np.bincount(bins, target.centred) ** 2 / sizes.clip(1))
    return float(1 - within / (rows - filled) / (total / (rows - 1))) if total > 1e-9 else 0.0


def zigzags(column: Sampled, target: Sampled) -> bool:
    """Whether the target jumps up and down, beyond chance, over the column's few values."""
    outcome = target.ranks if not target.is_classes else (target.bins == 1).astype(float)
    known = target.known
    groups = pd.Series(outcome[known]).groupby(column.values[known]).agg(["mean", "size"])
    if not 4 <= len(groups) <= MOST_ZIGZAG_VALUES:
        return False
    steps, spreads = np.diff(groups["mean"]), outcome[known].var() / groups["size"].to_numpy()
    is_clear = np.abs(steps) > np.maximum(4 * np.sqrt(spreads[1:] + spreads[:-1]), 0.1)
    turns = np.count_nonzero(np.diff(np.sign(steps[is_clear])))
    return bool(turns >= max(2, len(groups) / 4))


def correlations(numbers: list[Sampled], has_target_order: bool) -> pd.DataFrame:
    """Rank correlations among the first of ``numbers`` or, with no target, the most correlated."""
    numbers = numbers[: _MOST_CORRELATED if has_target_order else _MOST_COMPARED]
    if len(numbers) > _MOST_CORRELATED:
        ranks = np.array([np.nan_to_num(n.ranks - np.nanmean(n.ranks)) for n in numbers])
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True).clip(1e-12)
        closest = np.abs(ranks @ ranks.T - np.eye(len(ranks))).max(1)
        numbers = [numbers[p] for p in np.sort(np.argsort(-closest)[:_MOST_CORRELATED])]
    return pd.DataFrame({number.field.name: number.ranks for number in numbers}).corr(min_periods=3)


@dataclass(frozen=True, eq=False)
class ByClass:
    """A column within each of the commonest classes of another."""

    name: str
    by: str
    labels: list[str]
    rows: list[int]
    # (C, 5) the 5th, 25th, 50th, 75th and 95th percentiles, or (C, K) the share of each part
    values: np.ndarray
    parts: list[str]  # the column's own classes; empty for numbers
    classes: int  # of which ``labels`` are drawn


def by_class(column: Sampled, by: Sampled) -> ByClass | None:
    known = ~(np.isnan(column.values) | np.isnan(by.values))
    values, keys = column.values[known], by.values[known]
    classes = Tally.of(keys)
    if len(classes) < 2:
        return None
    drawn = commonest(classes, _MOST_BOXES)
    groups, parts = [values[keys == key] for key in drawn.values], list[str]()
    if column.is_classes:
        parts, marks = class_marks(column.field, values)
        table = np.array([marks[keys == key].mean(0) for key in drawn.values])
    else:
        table = np.array([np.percentile(group, [5, 25, 50, 75, 95]) for group in groups])
    order = np.argsort(-table[:, 0 if parts else 2], kind="stable")
    order = np.sort(order) if has_order(by.field) else order
    labels, rows = [by.field.shown(key) for key in drawn.values[order]], drawn.counts[order]
    names = column.field.name, by.field.name
    return ByClass(*names, labels, rows.tolist(), table[order], parts, len(classes))


def commonest(tally: Tally, most: int) -> Tally:
    return tally[np.sort(np.argsort(-tally.counts, kind="stable")[:most])]


def class_marks(field: Field, values: np.ndarray, most: int = 6) -> tuple[list[str], np.ndarray]:
    """The commonest classes, and whether each row is in each (N, K). Of two, the rarer alone."""
    classes = Tally.of(values)
    chosen = commonest(classes, most).values
    if len(classes) == 2:
        chosen = chosen[[int(classes.counts[1] <= classes.counts[0])]]
    return [field.shown(value) for value in chosen], values[:, None] == chosen
