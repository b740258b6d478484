"""Scores for parts of a table: by the values of a column, and where the errors are largest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

from torchml.auto.diagnostics.outcomes import Outcomes
from torchml.auto.inputs.bins import Bins
from torchml.auto.inputs.columns import InputColumn
from torchml.core.records import storable
from torchml.metrics.scoring import Metric

_MOST_VALUES, _MOST_LEVELS = 48, 1000  # that each get a segment, in a column that was asked for
_LEAST_ROWS_A_VALUE = 5  # a column of many numbers, of which any is rarer, is cut into ranges
_MOST_WEAK = 5
_LEAST_ROWS, _LARGEST_SHARE = 20, 0.6  # of a weak segment
_LEAST_RATIO = 1.3  # of its error to that of the other rows: less is not worth a reader's time
_FALSE_ALARMS = 0.05  # a bound on the chance of any finding where no segment is weak
_CUT_AT = 0.995  # the quantile at which errors are cut, so that no single row makes a segment


@storable
@dataclass(frozen=True)
class Segment:
    """The rows whose ``column`` is as ``segment`` says, and how they were predicted."""

    column: str
    segment: str  # such as "rented" or "under 20"
    rows: int
    scores: dict[str, float]
    # The means of the one target or of the positive class; NaN for several.
    actual: float
    predicted: float
    error_ratio: float = np.nan  # its mean error over that of the other rows
    # The interval of the first score, for the segments of a chosen column.
    low: float = np.nan
    high: float = np.nan
    within: str | None = None  # a further condition, on another column

    @property
    def condition(self) -> str:
        return f"{self.column} is {self.segment}" + (f" and {self.within}" if self.within else "")


def segments_frame(segments: Sequence[Segment]) -> pd.DataFrame:
    """A row for each, with a column for each metric."""
    metrics = list(segments[0].scores) if segments else []
    names = ["column", "segment", "rows", *metrics, "low", "high", "actual", "predicted"]
    rows = (own.scores | vars(own) | {"condition": own.condition} for own in segments)
    return pd.DataFrame(rows, columns=[*dict.fromkeys(names), "error_ratio", "condition"])


def segments_by(
    column: InputColumn, outcomes: Outcomes, metrics: Sequence[Metric], bins: Bins | None = None
) -> list[Segment]:
    """A segment for each level or range of ``column``, in order. Unknown targets are not scored."""
    column = replace(column, kind="category") if column.has_levels else column
    bins = bins or _readable_bins(column)
    slots, segments = bins.slots(column), []
    for slot in np.unique(slots).tolist():
        own = _segment(bins.name, bins.label(slot), slots == slot, outcomes, metrics)
        if metrics:
            low, high = outcomes.take(slots == slot).interval(metrics[0])
            if low < high:  # a few rows without a mistake give one score however they are resampled
                own = replace(own, low=low, high=high)
        segments.append(own)
    return segments


def _readable_bins(column: InputColumn) -> Bins:
    """A bin for each hour of the day, say, but ranges of ages."""
    counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)[1]
    if (counts < _LEAST_ROWS_A_VALUE).any():
        return Bins.learn(column, most_levels=_MOST_LEVELS)
    return Bins.learn(column, _MOST_VALUES, _MOST_LEVELS)


def _segment(
    column: str, label: str, inside: np.ndarray, outcomes: Outcomes, metrics: Sequence[Metric]
) -> Segment:
    own, means, ratio = outcomes.take(inside), [np.nan, np.nan], np.nan
    (_, *values), *others = own.quantities()
    if not others and own.sizes.any():
        means = [float(np.average(each, weights=own.sizes)) for each in values]
    if metrics and not inside.all():
        errors, weights = outcomes.errors, outcomes.weights
        here, there = (np.average(errors[at], weights=weights[at]) for at in (inside, ~inside))
        ratio = float(here / there) if there else np.nan
    return Segment(column, label, len(own), own.scores(metrics), means[0], means[1], ratio)


@dataclass(frozen=True)
class _Condition:
    """That a column is in one of a run of slots."""

    bins: Bins
    label: str
    holds: np.ndarray  # (N,) bool


def weak_segments(
    columns: Sequence[tuple[Bins, np.ndarray]], outcomes: Outcomes, metrics: Sequence[Metric]
) -> list[Segment]:
    """The segments whose errors are larger than elsewhere by more than chance, the clearest first.

    ``columns`` has each one's slots (N,). Each segment is found among the rows that those before it
    left, and is narrowed by a second column if all of its weakness lies there.
    """
    errors = outcomes.errors
    errors, left = errors.clip(max=np.quantile(errors, _CUT_AT)), np.ones(len(errors), bool)
    found: list[Segment] = []
    for _ in range(_MOST_WEAK):
        if not (first := _weakest(columns, errors, left, outcomes.units)):
            break
        inside, within = first.holds, None
        others = [own for own in columns if own[0] is not first.bins]
        if second := _weakest(others, errors, left & inside, outcomes.units):
            rest = errors[left & inside & ~second.holds].mean()
            if rest < _LEAST_RATIO * errors[left & ~inside].mean():
                inside, within = inside & second.holds, f"{second.bins.name} is {second.label}"
        segment = _segment(first.bins.name, first.label, inside, outcomes, metrics)
        if not segment.error_ratio < _LEAST_RATIO:
            found.append(replace(segment, within=within))
        left &= ~inside
    return found


def _weakest(
    columns: Sequence[tuple[Bins, np.ndarray]], errors: np.ndarray, among: np.ndarray,
    units: np.ndarray | None,
) -> _Condition | None:  # fmt: skip
    """The condition on the rows ``among`` whose errors chance explains least, if it cannot."""
    errors, total = errors[among], among.sum()
    if total < 2 * _LEAST_ROWS or not (spread := errors.std()) > 1e-9 * errors.mean():
        return None
    # Chernoff's bound on the mean of so many random rows holds however skewed the errors are.
    slopes = np.geomspace(0.01, 10, 30) / spread
    cumulants = logsumexp(slopes[:, None] * errors, axis=1) - np.log(total)
    best, surprise, tried = None, 0.0, 0
    for bins, slots in columns:
        runs, members = _runs(bins.size, bins.kind == "category")
        rows, sums = (members @ np.bincount(slots[among], w, bins.size) for w in (None, errors))
        is_sized = (rows >= _LEAST_ROWS) & (rows <= _LARGEST_SHARE * total)
        is_weak = is_sized & (sums * (total - rows) >= _LEAST_RATIO * (errors.sum() - sums) * rows)
        own = (sums[:, None] * slopes - rows[:, None] * cumulants).max(1) * is_weak
        tried += is_sized.sum()
        if own.max() > surprise:
            best, surprise = (bins, slots, runs[own.argmax()]), own.max()
    level = _FALSE_ALARMS / max(tried, 1)
    if best is None or surprise < -np.log(level):
        return None
    bins, slots, (first, last) = best
    holds = (slots >= first) & (slots <= last)
    if units is not None and _chance_by_units(errors, holds[among], units[among]) > level:
        return None
    return _Condition(bins, bins.label(first, last), holds)


@cache
def _runs(size: int, is_category: bool) -> tuple[list[tuple[int, int]], np.ndarray]:
    """The first and last slot of each candidate, and which slots (candidates, size) it holds."""
    count = 0 if is_category else size - 2
    runs = [(own, own) for own in range(size)]
    runs += [(first, last) for last in range(count) for first in range(last)]
    first, last = np.array(runs).T[..., None]
    return runs, ((first <= np.arange(size)) & (np.arange(size) <= last)).astype(float)


def _chance_by_units(errors: np.ndarray, inside: np.ndarray, units: np.ndarray) -> float:
    """The p-value of the larger errors ``inside``, where the rows of a unit count as one."""
    if (count := len(np.unique(units[inside]))) < 2:
        return 1.0
    here, there = errors[inside].mean(), errors[~inside].mean()
    shares = np.where(inside, (errors - here) / inside.sum(), (there - errors) / (~inside).sum())
    sums = np.bincount(np.unique(units, return_inverse=True)[1], shares)
    error = np.sqrt(np.square(sums).sum() * count / (count - 1))
    return float(stats.t.sf((here - there) / max(error, 1e-300), count - 1))
