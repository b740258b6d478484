"""Folds that can bear their metric, and metrics that can bear small folds."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from torchml.auto.data.splits import Splitter
from torchml.base.data.inputs import Target
from torchml.base.engine import Split
from torchml.core.devices import CPU
from torchml.core.errors import InputError
from torchml.core.tensors import to_tensor
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics.formulas import pointwise
from torchml.metrics.scoring import Metric
from torchml.metrics.user_function import UserFunction

# The loss of each metric that divides it by the same loss of the target's mean.
_RELATIVE_LOSSES = {
    pointwise.r2: pointwise.squared_error,
    pointwise.relative_squared_error: pointwise.squared_error,
    pointwise.relative_absolute_error: pointwise.absolute_error,
    pointwise.d2_poisson: pointwise.poisson_deviance,
}
_GAINS = pointwise.r2, pointwise.d2_poisson  # which are one less that ratio
# With fewer independent rows, a fold's own spread takes over 0.1 from the R² of the true mean.
_LEAST_FOR_SPREAD = 20
_LEAST_FOR_RATIO = 10  # for a correlation or an F1, which cannot be pooled by a common divisor


def scorable_folds(
    splitter: Splitter, train: np.ndarray, count: int, target: Target, metric: Metric,
    least: int = 2,
) -> list[Split]:  # fmt: skip
    """``count`` folds of the training rows, or as few as ``least`` if ``metric`` needs larger."""
    if len(train) < 2 * (count + 1):
        fewer = len(train) // 2 - 1
        advice = f"Ask for {fewer} folds or fewer, or add rows." if fewer > 1 else "Add rows."
        raise InputError(
            f"Too few rows: {len(train)} are left for training, and {count} folds need "
            f"at least {2 * (count + 1)}. {advice}"
        )
    most = len(train) // _LEAST_FOR_RATIO if _needs_large_folds(metric) else count
    if (most := max(least, min(most, splitter.most_folds(train)))) < count:
        warn(
            f"The training rows are too few for {count} folds that {metric.name} can score, so "
            f"they were cut into {most}.",
            ScoreWarning,
        )
        count = most
    usable, outcome = _usable(splitter, train, count, target, metric), ""
    if len(usable) < count:  # larger folds may all be usable, so that no row goes unscored
        fewer = max(least, len(usable))
        if len(larger := _usable(splitter, train, fewer, target, metric)) == fewer:
            usable, outcome = larger, f" The rows were cut into {fewer} folds instead."
    if target.classes is None:
        if len(usable) < least:
            raise InputError(
                f"The target varies in too few folds for {metric.name}. Add rows, or use rmse."
            )
        cause, is_lacking = "the target does not vary in the others", False
    else:
        sizes = np.bincount(target.values[train].astype(np.int64), minlength=target.class_count)
        cause = f"class {str(target.classes[sizes.argmin()])!r} has {sizes.min()} training rows"
        is_lacking = sizes.min() < count
        if len(usable) < least:
            raise InputError(
                f"Too few folds hold both classes for {metric.name} to be cross-validated: {cause}."
            )
    if len(usable) < count:
        message = f"Only {len(usable)} of the {count} folds could be scored: {cause}.{outcome}"
        warn(message, ScoreWarning)
    elif is_lacking:
        warn(f"Some folds lack a class: {cause}.", ScoreWarning)
    return usable


def _needs_large_folds(metric: Metric) -> bool:
    """Whether the mean of the scores of small folds is far from the score of all their rows."""
    if isinstance(metric.formula, UserFunction):
        return True
    if metric.reads in ("class", "rank"):
        return not metric.name.startswith(("accuracy", "roc_auc"))
    return metric.needs_spread and metric.formula not in _RELATIVE_LOSSES


def _usable(
    splitter: Splitter, train: np.ndarray, count: int, target: Target, metric: Metric
) -> list[Split]:
    """Those of ``count`` folds on which a model can be fitted and ``metric`` is defined."""

    def is_mixed(rows: np.ndarray) -> bool:
        return bool(np.ptp(target.values[rows], axis=0).all())

    splits = [Split(*rows, f"Fold {n}") for n, rows in enumerate(splitter.folds(train, count), 1)]
    if metric.power:  # a model with a log link needs something to have been counted
        splits = [split for split in splits if target.values[split.train].any(0).all()]
    if target.classes is not None:
        needs_both = metric.reads == "rank" or metric.positive is not None
        return [s for s in splits if is_mixed(s.train) and (not needs_both or is_mixed(s.test))]
    if metric.needs_spread and metric.formula in _RELATIVE_LOSSES:  # which is pooled if need be
        return splits if is_mixed(np.concatenate([split.test for split in splits])) else []
    return [split for split in splits if not metric.needs_spread or is_mixed(split.test)]


def for_folds(
    metric: Metric, splitter: Splitter, folds: list[Split], target: Target,
    weights: np.ndarray | None, exposure: np.ndarray | None = None,
) -> Metric:  # fmt: skip
    """``metric``, pooled if it divides by a spread of the target that some fold cannot show.

    Each fold's loss is then divided by the spread of all held-out rows, so that the mean over the
    folds is the score of all out-of-fold predictions.
    """
    if not metric.needs_spread or metric.formula not in _RELATIVE_LOSSES:
        return metric
    if all(
        splitter.independent_rows(fold.test) >= _LEAST_FOR_SPREAD
        and np.ptp(target.values[fold.test], axis=0).all()
        for fold in folds
    ):
        return metric
    rows, loss = np.concatenate([fold.test for fold in folds]), _RELATIVE_LOSSES[metric.formula]
    values, shares = target.values[rows], np.ones(len(rows)) if weights is None else weights[rows]
    if exposure is not None and metric.formula is pointwise.d2_poisson:  # which compares rates
        values, shares = values / exposure[rows], shares * exposure[rows]
    mean = np.broadcast_to(np.average(values, 0, shares), values.shape).copy()
    spread = loss(*(to_tensor(vector.T.copy(), CPU) for vector in (values, mean, shares)))
    spread = spread.where(spread != 0, np.nan)  # (K,) for several targets

    def formula(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
        ratio = loss(truth, prediction, weights) / spread.to(truth.device)
        return 1 - ratio if metric.formula in _GAINS else ratio

    return replace(metric, formula=formula, of_squared_error=None, needs_spread=False)
