"""A summary of each column: its kind, its missing values and its distribution."""

from dataclasses import dataclass

import numpy as np

from torchml.eda.columns import ColumnData, ValueCounts
from torchml.preprocess.calendar import DAY
from torchml.preprocess.formatting import count_of, share_of

_SPARSE_ROWS = 50  # as ``FeatureBuilder`` pools levels by default
_MAX_BARS, _MAX_BINS = 12, 40  # that a small plot can show
_RAREST_BARS = 3
# One of many values that holds this share of the rows would flatten the rest of a histogram.
_MANY_VALUES, _DOMINANT_SHARE = 20, 0.4


@dataclass(frozen=True, eq=False)
class Histogram:
    """The distribution of numbers or dates."""

    edges: np.ndarray  # (B + 1,)
    counts: np.ndarray  # (B,)
    omitted: str  # says which values the bins lack


@dataclass(frozen=True, eq=False)
class Bars:
    """The rows of the levels that are drawn."""

    labels: list[str]
    counts: list[int]
    is_sparse: list[bool]
    omitted: str


@dataclass(frozen=True, eq=False)
class Profile:
    """What the page says of one column."""

    name: str
    kind: str
    missing: int
    distinct: int
    summary: str  # the range and the median, or the commonest value
    collision_rate: float  # the probability that two rows have the same cell
    distribution: Histogram | Bars | None


def sparse_below(rows: int) -> int:
    """The rows below which a level is sparse: fewer in a small table, where 50 are many."""
    return min(_SPARSE_ROWS, -(-rows // 20))


def profile_column(
    column: ColumnData, distinct: ValueCounts, valid: ValueCounts, as_categories: bool
) -> Profile:
    """Summarise a column. ``valid`` is ``distinct`` less any placeholders."""
    rows, missing = len(column.values), int(np.isnan(column.values).sum())
    counts = np.append(distinct.counts, rows - distinct.rows).astype(float)
    collision_rate = counts @ (counts - 1) / max(1, rows * (rows - 1))
    distribution: Histogram | Bars | None = None
    if len(distinct) > 1 and column.kind not in ("id", "text"):
        is_few = column.kind == "number" and len(distinct) == 2
        distribution = (
            _bars(column, distinct)
            if as_categories or is_few
            else _histogram(column, distinct, valid)
        )
    summary = _summary(column, distinct, as_categories)
    return Profile(
        column.name,
        column.kind,
        missing,
        len(distinct),
        summary,
        float(collision_rate),
        distribution,
    )


def _rounded(column: ColumnData, value: float) -> str:
    return column.format(value) if column.kind == "date" or value % 1 == 0 else f"{value:.6g}"


def _summary(column: ColumnData, distinct: ValueCounts, as_categories: bool) -> str:
    if not len(distinct):
        return ""
    if as_categories or column.levels is not None or len(distinct) == 1:
        top = int(distinct.counts.argmax())
        share = share_of(distinct.counts[top], distinct.rows)
        return f"{column.format(distinct.values[top])[:60]} ({share})"
    low, middle, high = (_rounded(column, value) for value in distinct.quantiles(0, 0.5, 1))
    return f"{low} to {high}" + f", median {middle}" * (column.kind == "number")


def _bars(column: ColumnData, distinct: ValueCounts) -> Bars:
    """The commonest levels and, where there are too many to draw, the rarest."""
    order, least = np.argsort(-distinct.counts, kind="stable"), sparse_below(len(column.values))
    common = _MAX_BARS - _RAREST_BARS
    rest = order[common:-_RAREST_BARS] if len(order) > _MAX_BARS else order[:0]
    drawn = np.concatenate([order[:common], order[-_RAREST_BARS:]]) if len(rest) else order
    if not len(rest) and is_ordered(column):
        drawn = np.sort(drawn)
    sparse = np.count_nonzero(distinct.counts[rest] < least)
    omitted = f"Not drawn: {count_of(len(rest), 'level')} of middle size, {sparse:,} rare."
    return Bars(
        [column.format(value) for value in distinct.values[drawn]],
        distinct.counts[drawn].tolist(),
        (distinct.counts[drawn] < least).tolist(),
        omitted if len(rest) else "",
    )


def is_ordered(column: ColumnData) -> bool:
    """Whether the column's values have an order of their own."""
    return column.cells.dtype.kind in "biuf" or getattr(column.cells.dtype, "ordered", False)


def _histogram(column: ColumnData, whole: ValueCounts, distinct: ValueCounts) -> Histogram:
    """Bins for the bulk of the values, which a crowd of zeros or a long tail would squash."""
    notes = [
        f"{count_of(whole.counts[end])} of {column.format(whole.values[end])}"
        for end in (0, -1)
        if whole.values[end] != distinct.values[end]
    ]
    top = int(distinct.counts.argmax())
    if len(distinct) > _MANY_VALUES and distinct.counts[top] > _DOMINANT_SHARE * distinct.rows:
        notes.append(
            f"{count_of(distinct.counts[top])} of {_rounded(column, distinct.values[top])}"
        )
        distinct = distinct[np.arange(len(distinct)) != top]
    least, low, high, most = distinct.quantiles(0, 0.01, 0.99, 1)
    span = high - low or most - least
    is_low, is_high = distinct.values < low - span, distinct.values > high + span
    for is_out, word, end in ((is_low, "down", least), (is_high, "up", most)):
        if is_out.any():
            notes.append(f"{count_of(distinct[is_out].rows)} {word} to {_rounded(column, end)}")
    distinct = distinct[~(is_low | is_high)]
    edges = _edges(distinct, DAY if column.kind == "date" and span > _MAX_BINS * DAY else 1)
    ends = np.searchsorted(distinct.values, edges[1:-1])
    counts = np.diff(np.append(0, distinct.counts.cumsum())[[0, *ends, len(distinct)]])
    return Histogram(edges, counts, f"Not drawn: {'; '.join(notes)}." if notes else "")


def _edges(distinct: ValueCounts, unit: float) -> np.ndarray:
    """Bin edges. On a grid they span whole steps, so that no bin is tall by luck."""
    low, high = distinct.values[[0, -1]]
    bins = int(np.clip(2 * distinct.rows ** (1 / 3), 10, _MAX_BINS))
    step = unit if distinct.is_whole else 0.0
    if 1 < len(distinct) < 500:
        step = max(step, float(np.diff(distinct.values).min()))
    step = step or (0 if high > low else max(abs(low), 1))
    if step <= (high - low) / 1000:
        return np.linspace(low, high, bins + 1)
    steps = round((high - low) / step) + 1
    each = 1 if steps <= _MAX_BINS else -(-steps // bins)
    return low - step / 2 + step * each * np.arange(-(-steps // each) + 1)
