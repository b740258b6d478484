"""Prediction intervals that are wider where the out-of-fold errors were larger.

A row's width is a scale times one conformal quantile of the errors over their scales. The scale is
the product of up to three factors: by the prediction, by the steps ahead, and by the columns.
"""

from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, Self

import numpy as np
import torch
from scipy import optimize, stats

from torchml.auto.data.experiment import Experiment
from torchml.auto.data.splits import TimeSplitter
from torchml.auto.ensemble.leaderboard import Predictions
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import Target, take
from torchml.base.engine import Candidate, Dataset, FoldSource, Job, Outputs, Run, Split
from torchml.core.devices import CPU
from torchml.core.records import storable
from torchml.core.tensors import to_numpy
from torchml.core.warnings import collecting
from torchml.metrics.scoring import BY_NAME
from torchml.preprocess.features.forecast import STEPS_AHEAD
from torchml.selection.conformal import conformal_margin
from torchml.trees.boosting import GradientBoostingRegressor

# Enough for any level up to 0.9999, and few enough to keep the model file small.
_MOST_QUANTILES = 10_000
_MOST_KNOTS, _SIGNIFICANCE = 12, 0.01
_LEAST_FACTOR = 0.05  # of the mean, so that a run of exact predictions gives no width of zero
_POWERS_OF_STEPS = 0.01, 1.0  # from next to no growth to that of a trend which was missed
# The booster that learns where the errors are large.
_LEAST_ROWS, _MOST_ROWS, _PARTS, _LEAST_D2 = 300, 20_000, 3, 0.01
_MOST_LEVELS = 100
_BOOSTER: dict[str, Any] = {
    "loss": "gamma",
    "n_estimators": 120,
    "learning_rate": 0.1,
    "max_depth": 3,
    "min_samples_leaf": 25,
}
_MOST_FACTOR = 10  # so that a few wild errors do not decide


@storable
@dataclass(frozen=True, eq=False)
class Curve:
    """A factor that is linear between knots, and flat beyond them."""

    knots: np.ndarray
    factors: np.ndarray

    @classmethod
    def learn(cls, x: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> Self | None:
        """The mean of ``sizes`` in bands of ``x``, over that of all; None if chance explains it."""
        count = min(_MOST_KNOTS, round(len(x) ** 0.5 / 3))
        edges = np.quantile(x, np.arange(1, count) / count)
        band = np.unique(edges.searchsorted(x), return_inverse=True)[1]
        bands = [sizes[band == own] for own in range(band.max() + 1)]
        if len(bands) < 2 or not np.ptp(sizes) or stats.kruskal(*bands).pvalue > _SIGNIFICANCE:
            return None
        knots, means = (
            np.bincount(band, v * weights) / np.bincount(band, weights) for v in (x, sizes)
        )
        return cls(knots, (means / np.average(sizes, weights=weights)).clip(_LEAST_FACTOR))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.knots, self.factors)


@storable
@dataclass(frozen=True, eq=False)
class Calibration:
    """The sizes of one target's out-of-fold errors over their scales, as the models learned it."""

    residuals: np.ndarray = field(repr=False)  # even quantiles, which point to no row
    weights: np.ndarray | None = field(default=None, repr=False)  # None if they count alike
    by_prediction: Curve | None = field(default=None, repr=False)
    by_step: Curve | None = field(default=None, repr=False)
    by_columns: GradientBoostingRegressor | None = field(default=None, repr=False)
    never_negative: bool = False  # whether no target at fit was
    grows_with_prediction: bool = False  # beyond the knots too, as errors of counts do

    def margins(self, table: Any, centres: np.ndarray, level: float) -> np.ndarray:
        """Half the width (N,) for the rows of the prepared ``table``, predicted at ``centres``."""
        scales = self.scales(centres, np.asarray(table[STEPS_AHEAD]) if self.by_step else None)
        if self.by_columns is not None:
            scales *= to_numpy(self.by_columns.predict(table))
        return scales * conformal_margin(self.residuals, level, self.weights)

    def scales(self, centres: np.ndarray, ahead: np.ndarray | None) -> np.ndarray:
        """The factors by the prediction and by the steps ``ahead``, multiplied."""
        scales = np.ones(len(centres))
        if (curve := self.by_prediction) is not None:
            scales *= curve(centres)
            if self.grows_with_prediction:
                scales *= np.sqrt((centres / curve.knots[-1]).clip(1))
        if self.by_step is not None and ahead is not None:
            # Past the horizon, errors are taken to grow as those of a random walk do.
            scales *= self.by_step(ahead) * np.sqrt((ahead / self.by_step.knots[-1]).clip(1))
        return scales


@dataclass(frozen=True)
class _HeldOut:
    """The winner's predictions for rows that it was not fitted on."""

    rows: np.ndarray  # (N,) of the dataset
    folds: np.ndarray  # (N,) the one that held each out
    outputs: np.ndarray  # (N, K)
    weights: np.ndarray  # (N,)

    @classmethod
    def of(cls, experiment: Experiment, predictions: Predictions) -> Self:
        """Forward in time, the test rows are one more fold, and later folds count for more."""
        splits, is_timed = list(experiment.folds), isinstance(experiment.splitter, TimeSplitter)
        outputs = [own[: len(s.test)] for own, s in zip(predictions.folds, splits, strict=True)]
        if is_timed and experiment.test and not experiment.has_test_data:
            tested = np.setdiff1d(np.arange(len(experiment.dataset)), experiment.train)
            splits.append(Split(experiment.train, tested))
            outputs.append(predictions.test)
        rows = np.concatenate([split.test for split in splits])
        folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
        weights = to_numpy(experiment.dataset.vectors(CPU)[1])[rows]
        if is_timed:  # the more rows a fold trained on, the more like the last fit it errs
            weights = weights * np.array([len(split.train) for split in splits])[folds]
        return cls(rows, folds, to_numpy(torch.cat(outputs)), weights / weights.max())


def calibrate(
    experiment: Experiment, predictions: Predictions, deadline: float
) -> list[Calibration]:
    """The calibration of each target, for the model that gave ``predictions``."""
    held_out = _HeldOut.of(experiment, predictions)
    rows, outputs, weights = held_out.rows, held_out.outputs, held_out.weights
    truth = to_numpy(experiment.dataset.vectors(CPU)[0])[rows]
    errors = np.abs(truth.reshape(outputs.shape) - outputs)
    least = experiment.task.target.values.reshape(-1, outputs.shape[1]).min(0)
    horizon, found = experiment.options.horizon, []
    ahead = experiment.table.X[STEPS_AHEAD].to_numpy()[rows] if horizon else None
    for sizes, centres, lowest in zip(errors.T, outputs.T, least, strict=True):
        own = Calibration(sizes, never_negative=bool(lowest >= 0))
        if np.isfinite(sizes).all() and sizes.any():
            curve = Curve.learn(centres, sizes, weights)
            is_amount = own.never_negative and experiment.task.link.log_shift is None
            grows = curve and is_amount and curve.knots[-1] > 0 and curve.factors[-1] > 1
            own = replace(own, by_prediction=curve, grows_with_prediction=bool(grows))
            if horizon and ahead is not None:
                relative = sizes / own.scales(centres, None)
                own = replace(own, by_step=_by_step(ahead, relative, weights, horizon))
            sizes = sizes / own.scales(centres, ahead)
            if len(rows) >= _LEAST_ROWS and monotonic() < deadline:
                model, factors = _by_columns(experiment, held_out, sizes)
                own, sizes = replace(own, by_columns=model), sizes / factors
        found.append(replace(own, residuals=_even_quantiles(sizes, weights)))
    return found


def _by_step(ahead: np.ndarray, sizes: np.ndarray, weights: np.ndarray, horizon: int) -> Curve:
    """The power of the steps ``ahead`` that follows the mean of ``sizes``, up to the horizon."""
    logs, shares = np.log(ahead.clip(max=horizon)), weights / weights.sum()

    def excess(power: float) -> float:
        """Zero where the errors over their factors no longer trend with the steps."""
        return float(shares @ ((logs - shares @ logs) * sizes * np.exp(-power * logs)))

    least, most = _POWERS_OF_STEPS
    if excess(least) > 0 > excess(most):
        power = optimize.brentq(excess, least, most)
    else:
        power = most if excess(most) > 0 else least
    knots = np.unique(np.geomspace(1, horizon, _MOST_KNOTS).round())
    return Curve(knots, knots**power / (shares @ np.exp(power * logs)))


def _by_columns(
    experiment: Experiment, held_out: _HeldOut, sizes: np.ndarray
) -> tuple[GradientBoostingRegressor | None, np.ndarray]:
    """A booster of ``sizes`` and its factors out of fold, if it foretells them."""
    rows, weights = held_out.rows, held_out.weights
    relative = (sizes / np.average(sizes, weights=weights)).clip(_LEAST_FACTOR, _MOST_FACTOR)
    factors, X = np.ones(len(rows)), take(experiment.dataset.X, rows)
    if isinstance(X, DeviceTable):  # free text and IDs would go into the model file, cell by cell
        plain = [i for i, column in enumerate(X.columns) if len(column.levels) <= _MOST_LEVELS]
        if len(plain) < len(X.columns):
            if not (plain and X.schema and X.schema.named):
                return None, factors
            X = X.select(plain)
    dataset = Dataset(
        X, relative, Target(relative), weights, groups=take(experiment.dataset.groups, rows)
    )
    model = GradientBoostingRegressor(
        **_BOOSTER, random_state=experiment.options.seed, device=experiment.encoder.device
    )
    candidate = Candidate(model, stops_early=True)
    # Whole folds make up each part, so that groups and copies stay together.
    part = held_out.folds % _PARTS
    is_used = np.arange(len(rows)) % (1 + len(rows) // _MOST_ROWS) == 0
    jobs = [
        Job(Split(np.flatnonzero(is_used & (part != own)), np.flatnonzero(part == own)), candidate)
        for own in np.unique(part)
    ]
    with collecting():
        outputs = Outputs([BY_NAME["d2_tweedie:2"]], predictions=True)
        results = Run(dataset, jobs, outputs, source=FoldSource()).finish()
        if not np.mean([own.test_scores for own in results.values()]) > _LEAST_D2:
            return None, factors
        for job, result in results.items():
            factors[job.split.test] = to_numpy(result.predictions)[:, 0]
        found = results[jobs[0]].found or {}
        last = Job(Split(np.flatnonzero(is_used)), Candidate(candidate.estimator, found), True)
        return Run(dataset, [last], source=FoldSource()).finish()[last].estimator, factors


def _even_quantiles(sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As many quantiles of ``sizes`` as there are rows, allowing for their weights."""
    count = min(_MOST_QUANTILES, int(weights.sum() ** 2 / np.square(weights).sum()))
    order = sizes.argsort()
    below = weights[order].cumsum()
    wanted = np.arange(1, count + 1) * (below[-1] / count)
    return sizes[order[below.searchsorted(wanted).clip(max=len(sizes) - 1)]]
