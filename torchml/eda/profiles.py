"""Each column in brief: its kind, its gaps, and the counts from which it is drawn."""

from dataclasses import dataclass

import numpy as np

from torchml.eda.columns import Field, Tally
from torchml.preprocess.calendar import DAY
from torchml.preprocess.formatting import count_of, share_of

_SPARSE_ROWS = 50
_MOST_BARS, _MOST_BINS = 12, 40


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: np.ndarray  # (B + 1,)
    counts: np.ndarray  # (B,)
    left_out: str  # says which values the bins lack


@dataclass(frozen=True, eq=False)
class Bars:
    labels: list[str]
    counts: list[int]
    is_sparse: list[bool]
    left_out: str


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    kind: str
    missing: int
    distinct: int
    summary: str  # the range and the median, or the commonest value
    chance: float  # that two rows have the same cell
    shape: Histogram | Bars | None


def sparse_below(rows: int) -> int:
    """A class of fewer rows is sparse. In a small table, 50 rows are a large class."""
    return min(_SPARSE_ROWS, -(-rows // 20))


def profile_of(field: Field, tally: Tally, measured: Tally, as_classes: bool) -> Profile:
    """``measured`` is the tally less any placeholders."""
    rows, missing = len(field.values), int(np.isnan(field.values).sum())
    counts = np.append(tally.counts, rows - tally.rows).astype(float)
    chance = counts @ (counts - 1) / max(1, rows * (rows - 1))
    shape: Histogram | Bars | None = None
    if len(tally) > 1 and field.kind not in ("id", "text"):
        is_few = field.kind == "number" and len(tally) == 2
        shape = _bars(field, tally) if as_classes or is_few else _histogram(field, tally, measured)
    summary = _summary(field, tally, as_classes)
    return Profile(field.name, field.kind, missing, len(tally), summary, float(chance), shape)


def _rounded(field: Field, value: float) -> str:
    return field.shown(value) if field.kind == "date" or value % 1 == 0 else f"{value:.6g}"


def _summary(field: Field, tally: Tally, as_classes: bool) -> str:
    if not len(tally):
        return ""
    if as_classes or field.levels is not None or len(tally) == 1:
        top = int(tally.counts.argmax())
        return f"{field.shown(tally.values[top])[:60]} ({share_of(tally.counts[top], tally.rows)})"
    low, middle, high = (_rounded(field, value) for value in tally.quantiles(0, 0.5, 1))
    return f"{low} to {high}" + f", median {middle}" * (field.kind == "number")


def _bars(field: Field, tally: Tally) -> Bars:
    """The commonest classes and, where there are too many to draw, the rarest."""
    order, least = np.argsort(-tally.counts, kind="stable"), sparse_below(len(field.values))
    rest = order[_MOST_BARS - 3 : -3] if len(order) > _MOST_BARS else order[:0]
    drawn = np.concatenate([order[: _MOST_BARS - 3], order[-3:]]) if len(rest) else order
    if not len(rest) and has_order(field):
        drawn = np.sort(drawn)
    sparse = np.count_nonzero(tally.counts[rest] < least)
    left_out = f"Not drawn: {count_of(len(rest), 'class')} of middle size, {sparse:,} sparse."
    return Bars(
        [field.shown(value) for value in tally.values[drawn]],
        tally.counts[drawn].tolist(),
        (tally.counts[drawn] < least).tolist(),
        left_out if len(rest) else "",
    )


def has_order(field: Field) -> bool:
    return field.cells.dtype.kind in "biuf" or getattr(field.cells.dtype, "ordered", False)


def _histogram(field: Field, whole: Tally, tally: Tally) -> Histogram:
    """Bins for the bulk of the values, which a crowd of zeros or a long tail would squash."""
    notes = [
        f"{count_of(whole.counts[end])} of {field.shown(whole.values[end])}"
        for end in (0, -1)
        if whole.values[end] != tally.values[end]
    ]
    top = int(tally.counts.argmax())
    if len(tally) > 20 and tally.counts[top] > 0.4 * tally.rows:
        notes.append(f"{count_of(tally.counts[top])} of {_rounded(field, tally.values[top])}")
        tally = tally[np.arange(len(tally)) != top]
    least, low, high, most = tally.quantiles(0, 0.01, 0.99, 1)
    span = high - low or most - least
    is_low, is_high = tally.values < low - span, tally.values > high + span
    for is_out, word, end in ((is_low, "down", least), (is_high, "up", most)):
        if is_out.any():
            notes.append(f"{count_of(tally[is_out].rows)} {word} to {_rounded(field, end)}")
    tally = tally[~(is_low | is_high)]
    edges = _edges(tally, DAY if field.kind == "date" and span > 40 * DAY else 1)
    ends = np.searchsorted(tally.values, edges[1:-1])
    counts = np.diff(np.append(0, tally.counts.cumsum())[[0, *ends, len(tally)]])
    return Histogram(edges, counts, f"Not drawn: {'; '.join(notes)}." if notes else "")


def _edges(tally: Tally, unit: float) -> np.ndarray:
    """Values on a grid get bins of a whole number of its steps, so that none is tall by luck."""
    low, high = tally.values[[0, -1]]
    bins = int(np.clip(2 * tally.rows ** (1 / 3), 10, _MOST_BINS))
    step = unit if tally.is_whole else 0.0
    if 1 < len(tally) < 500:
        step = max(step, float(np.diff(tally.values).min()))
    step = step or (0 if high > low else max(abs(low), 1))
    if step <= (high - low) / 1000:
        return np.linspace(low, high, bins + 1)
    steps = round((high - low) / step) + 1
    each = 1 if steps <= _MOST_BINS else -(-steps // bins)
    return low - step / 2 + step * each * np.arange(-(-steps // each) + 1)
