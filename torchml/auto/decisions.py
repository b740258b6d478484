"""Choosing a threshold by what errors cost, or by a least precision or recall."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from torch import Tensor

from torchml.core.errors import InputError, check_number
from torchml.core.records import storable
from torchml.core.tensors import to_numpy
from torchml.core.warnings import ScoreWarning, warn

# Even in log odds, so that rare events are served too. At 0 every row is positive.
THRESHOLDS = np.r_[0, (1 / (1 + np.exp(np.linspace(9, -9, 361)))).round(6)]
# A threshold is judged with its neighbours: a narrow peak moves with each refit.
WINDOW = 7


@storable
@dataclass(frozen=True, eq=False)
class ThresholdCounts:
    """The weight of the rows of each class whose probability reaches each of ``THRESHOLDS``."""

    hits: np.ndarray  # (T,) of the positive class; the first is all of it
    false_alarms: np.ndarray  # (T,) of the other
    rows: float  # how many rows of equal weight would be as sure

    @classmethod
    def of(cls, truth: Tensor, outputs: Tensor, weights: Tensor, positive: int) -> Self:
        """The counts for the probabilities ``outputs`` (..., 2)."""
        is_event, shares = to_numpy(truth == positive).ravel(), to_numpy(weights).ravel()
        passed = THRESHOLDS.searchsorted(to_numpy(outputs[..., positive]).ravel(), "right") - 1
        hits, false_alarms = (
            np.bincount(passed, shares * own, len(THRESHOLDS))[::-1].cumsum()[::-1]
            for own in (is_event, ~is_event)
        )
        return cls(hits, false_alarms, float(shares.sum() ** 2 / np.square(shares).sum()))

    @property
    def total(self) -> float:
        return float(self.hits[0] + self.false_alarms[0])

    def frame(self) -> pd.DataFrame:
        """The share of rows flagged, the precision and the recall at each threshold."""
        flagged = self.hits + self.false_alarms
        with np.errstate(invalid="ignore"):
            rates = {"precision": self.hits / flagged, "recall": self.hits / self.hits[0]}
        return pd.DataFrame({"threshold": THRESHOLDS, "flagged": flagged / self.total, **rates})

    def lower_bound(self, trials: np.ndarray | float) -> np.ndarray:
        """The share of ``trials`` that are hits, less one standard error by Wilson's method."""
        hits, count = (own * (self.rows / self.total) for own in (self.hits, trials))
        spread = np.sqrt(hits * np.maximum(count - hits, 0) / np.maximum(count, 1e-12) + 1 / 4)
        return (hits + 1 / 2 - spread) / (count + 1)


@storable
@dataclass(frozen=True)
class Decision:
    """A threshold, and what it does out of fold."""

    threshold: float
    rule: str  # what it was chosen for, in words
    flagged: float  # the share of rows that are predicted to be positive
    precision: float
    recall: float
    cost: float | None  # the mean for a row, if the rule has costs
    met: bool  # whether any threshold gave the least precision or recall

    def describe(self, positive: object) -> str:
        """In words, for the ``positive`` class."""
        cost = "" if self.cost is None else f", at a cost of {self.cost:,.4g} a row"
        right = f", and {self.precision:.0%} of its flags are right" * (self.flagged > 0)
        return (
            f"It predicts {str(positive)!r} from a probability of {self.threshold:.3g}, chosen for "
            f"{self.rule}. Out of fold, that flags {self.flagged:.0%} of the rows{cost}. It finds "
            f"{self.recall:.0%} of the {str(positive)!r} rows{right}."
        )


@dataclass(frozen=True)
class DecisionRule:
    """What a threshold is to achieve. One of the three is set."""

    costs: tuple[float, float] | None  # of a miss and of a false alarm
    min_precision: float | None
    min_recall: float | None

    @classmethod
    def of(
        cls, costs: object, min_precision: float | None, min_recall: float | None
    ) -> Self | None:
        """The rule of these options, once they are checked; None if none is set."""
        given = {"costs": costs, "min_precision": min_precision, "min_recall": min_recall}
        names = [name for name, value in given.items() if value is not None]
        if len(names) > 1:
            raise InputError(f"A threshold follows one rule. Give {' or '.join(names)}, not both.")
        if costs is None:
            for name in names:
                check_number(name, given[name], 0, 1, "(]")
            return cls(None, min_precision, min_recall) if names else None
        if not isinstance(costs, tuple | list | np.ndarray) or np.shape(costs) != (2,):
            raise InputError(f"costs takes those of a miss and of a false alarm, not {costs!r}.")
        check_number("The cost of a miss", costs[0], 0, ends="()")
        check_number("The cost of a false alarm", costs[1], 0, ends="()")
        return cls((float(costs[0]), float(costs[1])), None, None)

    def __str__(self) -> str:
        if self.costs:
            return "the least cost, at {:,.10g} a miss and {:,.10g} a false alarm".format(
                *self.costs
            )
        name = "precision" if self.min_precision else "recall"
        return f"a {name} of at least {self.min_precision or self.min_recall:g}"

    def decide(self, counts: ThresholdCounts) -> Decision:
        """The best threshold for ``counts``. A least rate is cleared by one standard error."""
        cost, is_met = None, True
        if self.costs:
            miss, false_alarm = self.costs
            totals = miss * (counts.hits[0] - counts.hits) + false_alarm * counts.false_alarms
            # A tie goes to the threshold that would be best for exact probabilities.
            order = np.abs(THRESHOLDS - false_alarm / (miss + false_alarm)).argsort(kind="stable")
            smooth = uniform_filter1d(
                totals / counts.total / max(self.costs), WINDOW, mode="nearest"
            )
            index = order[smooth[order].round(12).argmin()]
            cost = float(totals[index] / counts.total)
        elif self.min_precision:
            bounds = counts.lower_bound(counts.hits + counts.false_alarms)
            index = np.minimum(bounds, self.min_precision).argmax()
            is_met = counts.frame()["precision"][index] >= self.min_precision
        else:
            bounds = counts.lower_bound(counts.hits[0])
            index = len(bounds) - 1 - np.minimum(bounds, self.min_recall or 0)[::-1].argmax()
        rates = counts.frame().iloc[index].to_dict()
        return Decision(rule=str(self), cost=cost, met=bool(is_met), **rates)

    def decide_or_warn(self, counts: ThresholdCounts) -> Decision:
        """``decide``, with a warning if no threshold does what was asked."""
        if not (decision := self.decide(counts)).met:
            warn(
                f"No threshold gives {self} out of fold. The surest one was taken, whose "
                f"precision is {decision.precision:.3g}.",
                ScoreWarning,
            )
        return decision

    def choose(
        self, truth: Tensor, output: Tensor, weights: Tensor, fold_sets: np.ndarray, positive: int
    ) -> np.ndarray:
        """The threshold for ``output`` (F, N, 2) on each of ``fold_sets`` (C, F); 0.5 on none."""
        thresholds = np.full(len(fold_sets), 0.5)
        for index in np.flatnonzero(fold_sets.any(1)):
            at = np.flatnonzero(fold_sets[index]).tolist()
            counts = ThresholdCounts.of(truth[at], output[at], weights[at], positive)
            thresholds[index] = self.decide(counts).threshold
        return thresholds
