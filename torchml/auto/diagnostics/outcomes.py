"""Predictions for some rows beside what really happened, and their scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.special import kl_div

from torchml.auto.inputs.columns import InputColumn
from torchml.auto.link import Link
from torchml.base.data.groups import Groups
from torchml.base.engine import score_batch
from torchml.core.devices import CPU
from torchml.core.tensors import to_numpy, to_tensor
from torchml.metrics.scoring import Metric

LEVEL = 0.95  # of every interval
_RESAMPLES, _MOST_RESAMPLED, _LEAST_UNITS = 200, 10_000, 10
_PERIODS = 40  # rows in time are resampled in so many blocks, since neighbours err alike
_SMALLEST_PROBABILITY = 1e-4  # so that one sure mistake does not outweigh a thousand rows
_BY_ROW = ("outputs", "truth", "weights", "exposure", "units")


class Quantity(NamedTuple):
    """One thing that is predicted: a target, or whether a row is of a class."""

    name: str
    actual: np.ndarray  # (N,)
    predicted: np.ndarray  # (N,)


@dataclass(frozen=True)
class Outcomes:
    """Values are on the target's own scale, and hold any exposure."""

    link: Link
    names: list[str]  # of the K outputs: the classes, or the targets
    is_classes: bool
    outputs: np.ndarray  # (N, K)
    truth: np.ndarray  # (N,) values or the indices of classes, or (N, K); NaN if unknown
    weights: np.ndarray  # (N,)
    exposure: np.ndarray | None = None  # (N,)
    units: np.ndarray | None = None  # (N,) equal in rows whose errors may go together

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        known = [name for name in _BY_ROW if all(getattr(own, name) is not None for own in parts)]
        rows = {name: np.concatenate([getattr(own, name) for own in parts]) for name in known}
        return replace(parts[0], **dict.fromkeys(_BY_ROW) | rows)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, rows: np.ndarray) -> Self:
        known = {name: getattr(self, name) for name in _BY_ROW}
        return replace(self, **{name: own[rows] for name, own in known.items() if own is not None})

    def target(self, index: int) -> Self:
        """One of several targets alone."""
        outputs, truth = self.outputs[:, [index]], self.truth[:, index]
        return replace(self, names=[self.names[index]], outputs=outputs, truth=truth)

    @property
    def decided(self) -> np.ndarray:
        """The index (N,) of each row's predicted class."""
        return to_numpy(self.link.decide(to_tensor(self.outputs, CPU))).argmax(1)

    @property
    def sizes(self) -> np.ndarray:
        """What each row's rate counts for: its weight, times any exposure."""
        return self.weights if self.exposure is None else self.weights * self.exposure

    def quantities(self) -> list[Quantity]:
        """Each target, the positive class, or each of many classes; per unit of any exposure."""
        if self.is_classes:
            shown = [self.link.positive] if len(self.names) == 2 else range(len(self.names))
            actual = np.where(np.isnan(self.truth), np.nan, self.truth == np.c_[list(shown)])
            return [
                Quantity(self.names[k], own, self.outputs[:, k])
                for k, own in zip(shown, actual, strict=True)
            ]
        divisor = 1 if self.exposure is None else np.where(self.exposure > 0, self.exposure, np.inf)
        columns = self.truth.reshape(len(self), -1).T / divisor, self.outputs.T / divisor
        return [Quantity(*own) for own in zip(self.names, *columns, strict=True)]

    def prediction_columns(self) -> list[InputColumn]:
        """The predictions as columns whose distribution can be watched."""
        if self.is_classes and len(self.names) > 2:
            classes = self.decided.astype(float)
            return [InputColumn("predicted class", "category", classes, tuple(self.names))]
        start = "probability of" if self.is_classes else "predicted"
        return [InputColumn(f"{start} {q.name}", "number", q.predicted) for q in self.quantities()]

    @property
    def error_name(self) -> str:
        """What ``errors`` are."""
        if self.is_classes:
            return "log loss"
        return "absolute error" if self.exposure is None else "deviance"

    @cached_property
    def errors(self) -> np.ndarray:
        """How wrong each row (N,) is. Each of several targets counts relative to its mean error."""
        if self.is_classes:
            stated = self.outputs[np.arange(len(self)), self.truth.astype(np.int64)]
            return -np.log(stated.clip(_SMALLEST_PROBABILITY))
        if self.exposure is not None:  # or the rows of the most exposure would seem the worst
            return 2 * kl_div(self.truth, self.outputs[:, 0].clip(1e-12))
        sizes = np.abs(self.truth.reshape(len(self), -1) - self.outputs)
        return (sizes / sizes.mean(0).clip(1e-300)).mean(1) if len(self.names) > 1 else sizes[:, 0]

    def scores(self, metrics: Iterable[Metric]) -> dict[str, float]:
        """By each metric, in its own sign; NaN where it is undefined."""
        return {own.name: float(self._scores(own, self.weights[None])[0]) for own in metrics}

    def interval(self, metric: Metric) -> tuple[float, float]:
        """The bootstrap's interval for a score, in which each of the ``units`` stays whole."""
        random = np.random.default_rng(0)
        units = np.arange(len(self)) if self.units is None else self.units
        distinct, units = np.unique(units, return_inverse=True)
        if len(distinct) < _LEAST_UNITS:
            return np.nan, np.nan
        # Of many rows only some are resampled, and their spread is scaled down.
        count = int(np.clip(len(distinct) * _MOST_RESAMPLED / len(self), _PERIODS, len(distinct)))
        units = random.permutation(len(distinct))[units]
        some = self.take(units < count)
        repeats = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        weights = np.r_[np.ones((1, count)), repeats][:, units[units < count]] * some.weights
        centre, *scores = some._scores(metric, weights)
        if np.isfinite(scores).mean() < 0.5:
            return np.nan, np.nan
        ends = np.quantile(
            np.array(scores)[np.isfinite(scores)], [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
        )
        score = self.scores([metric])[metric.name]
        low, high = score + (ends - centre) * np.sqrt(count / len(distinct))
        return float(min(low, score)), float(max(high, score))

    def _scores(self, metric: Metric, weights: np.ndarray) -> np.ndarray:
        """The score (R,) under each of ``weights`` (R, N)."""

        def repeated(values: np.ndarray) -> torch.Tensor:
            return to_tensor(values, CPU, torch.float64).expand(len(weights), *values.shape)

        outputs = repeated(self.outputs)
        outputs = self.link.decide(outputs) if metric.reads == "class" else outputs
        exposure = None if self.exposure is None else repeated(self.exposure)
        try:
            given = repeated(self.truth), outputs, to_tensor(weights, CPU), exposure
            scores = metric.sign * to_numpy(score_batch(metric, *given))
        except Exception:  # a user's function may refuse a few rows, such as those of one class
            return np.full(len(weights), np.nan)
        # R² and its like compare with the spread of the targets.
        is_void = metric.needs_spread and not np.ptp(self.truth, axis=0).all()
        return np.full(len(weights), np.nan) if is_void else scores


def units_of(groups: Groups | None) -> np.ndarray | None:
    """The ``units`` of rows that are in ``groups``: those, or else periods of time."""
    if groups is None:
        return None
    return groups.folds(0, _PERIODS) if groups.is_time else groups.codes
