"""Whether a column's new cells are unlike those at fit.

Every check compares one share of the rows, then and now: of the empty cells, of the new levels, of
a level, or of the values below an edge. A change counts if Fisher's exact test finds it, which
holds for a few rows too, and if it is large enough to matter, however many rows there are.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.stats import hypergeom

from torchml.auto.diagnostics.reference import Histogram
from torchml.auto.inputs.bins import MISSING, OTHER, as_numbers
from torchml.auto.inputs.columns import InputColumn
from torchml.core.errors import listing

FALSE_ALARMS = 0.01  # a bound on the chance that anything is flagged in rows like those at fit
# Cohen's h for a small effect: from 0 to 1% of the rows, from 10% to 17%, or from 50% to 60%.
_LEAST_EFFECT = 0.2
_CHECKS = 4  # for each column, among which its chance of a false alarm is shared
_LEVELS_NAMED = 5
_ROUNDING = 1e-6  # of the range, by which a value may pass its ends


@dataclass(frozen=True)
class ColumnDrift:
    """How one column has changed."""

    column: str
    drifted: bool
    changes: list[str]  # some of "missing", "new levels", "out of range" and "shifted"
    text: str
    importance: float  # its share of the model's contributions; NaN if unknown
    distance: float  # the share of the rows that would have to change their bin to be as at fit
    missing_at_fit: float
    missing: float
    new_levels: list[str]  # the commonest few
    counts: np.ndarray = field(repr=False)  # in each slot, now
    at_fit: Histogram = field(repr=False)


def column_drift(
    at_fit: Histogram, column: InputColumn, columns: int, importance: float = np.nan,
    is_time: bool = False,
) -> ColumnDrift:  # fmt: skip
    """Compare ``column`` with its histogram, as one of so many ``columns`` that are checked."""
    check = _Check(at_fit, column, FALSE_ALARMS / columns / _CHECKS)
    found = {"missing": check.missing(), "new levels": check.new_levels()}
    # Dates move on by themselves, so only a move back in time is a sign of trouble.
    is_later = (is_time or column.kind == "date") and check.median > at_fit.median
    if not is_later:
        found["out of range"] = check.out_of_range()
        found["shifted"] = check.shifted(without_new=bool(found["new levels"]))
    texts = {change: text for change, text in found.items() if text}
    told = [
        text for change, text in texts.items() if change != "shifted" or "out of range" not in texts
    ]
    told += [check.medians()] * ("shifted" in texts)
    remark = "Later than at fit, as is to be expected." if is_later and check.shifted() else ""
    then, now = at_fit.counts[0] / at_fit.counts[0].sum(), check.counts / check.counts.sum()
    return ColumnDrift(
        column=column.name,
        drifted=bool(texts),
        changes=list(texts),
        text=" ".join(told).strip() or remark,
        importance=importance,
        distance=float(np.abs(then - now).sum() / 2),
        missing_at_fit=float(then[MISSING]),
        missing=float(now[MISSING]),
        new_levels=check.new[:_LEVELS_NAMED],
        counts=check.counts,
        at_fit=at_fit,
    )


class _Check:
    """Each method says how the column has changed in one way, or gives "" if it has not."""

    def __init__(self, at_fit: Histogram, column: InputColumn, level: float) -> None:
        self._at_fit, self._bins, self._level = at_fit, at_fit.bins, level
        self.counts, self.median = at_fit.bins.counts(column), np.nan
        self._then, self._now = at_fit.counts[:, :MISSING], self.counts[:MISSING]  # filled cells
        self._what = "lengths" if column.kind == "text" else "values"
        self._numbers, self._new_rows, self.new = np.empty(0), 0, list[str]()
        if column.kind == "category":
            rows = column.counts()
            new = sorted((i for i in column.new_levels if rows[i]), key=lambda i: -rows[i])
            self._new_rows, self.new = int(rows[new].sum()), [column.levels[i] for i in new]
        elif len(numbers := (numbers := as_numbers(column))[~np.isnan(numbers)]):
            self._numbers, self.median = numbers, float(np.quantile(numbers, 0.5, method="lower"))

    def missing(self) -> str:
        then, now = self._at_fit.counts, self.counts
        given = then[:, MISSING:], then.sum(1), now[MISSING:], now.sum()
        if not self._changes(*given).any():
            return ""
        before, after = _percent(then[0, MISSING], then[0].sum()), _percent(now[MISSING], now.sum())
        return f"{after} of its cells are empty, against {before} at fit."

    def new_levels(self) -> str:
        if not self._exceeds_unique(self._new_rows):
            return ""
        share, names = _percent(self._new_rows, self._now.sum()), listing(self.new, _LEVELS_NAMED)
        return f"{share} of its values are levels that the model never saw: {names}."

    def out_of_range(self) -> str:
        low, high = self._at_fit.low, self._at_fit.high
        margin = _ROUNDING * (high - low or abs(high))
        count = ((self._numbers < low - margin) | (self._numbers > high + margin)).sum()
        if not self._exceeds_unique(count):
            return self._between_values(margin)
        ends = f"{self._bins.text(low, 4)} to {self._bins.text(high, 4)}"
        share = _percent(count, self._now.sum())
        return f"{share} of its {self._what} are outside {ends}, the range at fit."

    def _between_values(self, margin: float) -> str:
        if not self._bins.is_discrete:
            return ""
        is_known = (np.abs(self._numbers[:, None] - self._bins.values) <= margin).any(1)
        if not self._exceeds_unique(count := int((~is_known).sum())):
            return ""
        share, known = _percent(count, self._now.sum()), map(self._bins.text, self._bins.values)
        return f"{share} of its values are none of those at fit: {', '.join(known)}."

    def shifted(self, without_new: bool = False) -> str:
        then, now = self._then, self._now.copy()
        now[OTHER + 1] -= self._new_rows * without_new
        if text := self._largest_shift(then, now, np.ones(len(now), bool)):
            return text
        # A column that is mostly zero may change in its other values alone.
        common = then[0].argmax()
        if self._bins.kind != "number" or np.isnan(self._bins.values[common]):
            return ""
        text = self._largest_shift(then, now, np.arange(len(now)) != common)
        return text and f"Leaving out {self._bins.label(common)}: {text[0].lower()}{text[1:]}"

    def medians(self) -> str:
        then, now = (self._bins.text(own, 4) for own in (self._at_fit.median, self.median))
        return f"The median went from {then} to {now}." * (then != now)

    def _largest_shift(self, then: np.ndarray, now: np.ndarray, counted: np.ndarray) -> str:
        runs = [(slot, slot) for slot in range(len(now))]
        runs += [(0, last) for last in range(1, len(self._bins.edges))]
        first, last = np.array(runs).T[..., None]
        members = (first <= np.arange(len(now))) & (np.arange(len(now)) <= last) & counted
        rows, then, now = (then @ counted, now @ counted), then @ members.T, members @ now
        sizes = self._changes(then, rows[0], now, rows[1], tests=2 * len(runs))
        if not sizes.any():
            return ""
        at = sizes.argmax()
        label = self._bins.label(*runs[at])
        label = listing([label]) if self._bins.kind == "category" else label
        before, after = _percent(then[0, at], rows[0][0]), _percent(now[at], rows[1])
        return f"{after} of its {self._what} are {label}, against {before} at fit."

    def _exceeds_unique(self, count: int) -> bool:
        """Whether ``count`` rows are more than chance gives of values that were never seen."""
        rows, unique = self._then.sum(1), np.full((len(self._then), 1), self._at_fit.unique)
        is_more = count * rows.min() > self._at_fit.unique * self._now.sum()
        given = np.minimum(unique, rows[:, None]), rows, np.array([count]), self._now.sum()
        return bool(is_more and self._changes(*given).any())

    def _changes(
        self, then: np.ndarray, rows_then: np.ndarray, now: np.ndarray, rows_now: int,
        tests: int = 1,
    ) -> np.ndarray:  # fmt: skip
        """How far each of S shares has moved, or 0 if that does not count.

        The counts ``then`` (samples, S) are of several samples, from all of which it must differ.
        """
        if not (rows_now and rows_then.all()):
            return np.zeros(len(now))
        before, after = then / rows_then[:, None], now / rows_now
        effects = 2 * (np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
        is_changed = (effects >= _LEAST_EFFECT).all(0) | (effects <= -_LEAST_EFFECT).all(0)
        if is_changed.any():
            drawn = rows_then[:, None] + rows_now, then + now, rows_now
            chances = np.minimum(hypergeom.sf(now - 1, *drawn), hypergeom.cdf(now, *drawn))
            is_changed &= (2 * tests * chances < self._level).all(0)
        return np.abs(after - before[0]) * is_changed


def _percent(count: float, whole: float) -> str:
    share = count / whole
    return f"{share:.1%}" if 0 < share < 0.02 or 0.98 < share < 1 else f"{share:.0%}"
