"""Deviances, the errors of counts and amounts, and the share of them that a model explains."""

from typing import Any

from torchml.core.errors import InputError
from torchml.metrics.formulas import pointwise
from torchml.metrics.targets import Targets
from torchml.metrics.validation import as_tweedie_power, warn_of_nan, warn_undefined


def mean_tweedie_deviance(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    power: float = 0,
    multioutput: Any = "uniform_average",
) -> Any:
    """The mean deviance of a Tweedie distribution, from 0 (best) upwards.

    Use it with a ``power`` between 1 and 2 for amounts that are often zero, such as the claims of
    a policy. Predictions must be positive, unless the power is 0. Targets may not be negative from
    a power of 1, and must be positive from a power of 2.

    Parameters
    ----------
    y_true : array-like of shape (N,) or (N, K)
        The true values of one target, or of several.
    y_pred : array-like of shape (..., N) or (..., N, K)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    power : float, default=0
        The variance grows as the mean to this power: 0 is normal, 1 Poisson, 2 gamma, and between
        1 and 2 are amounts that are often zero. No distribution has a power between 0 and 1.
    multioutput : {"uniform_average", "raw_values", "variance_weighted"} or array-like of shape (K,)
        The mean over the targets (the default), each target's score, or a weighted mean.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(mean_tweedie_deviance([0, 4], [1, 4], power=1.5), 4)
    2.0
    """
    power = as_tweedie_power(power)
    targets = _read(y_true, y_pred, sample_weight, power)
    scores = targets.score(pointwise.tweedie_deviance, power=power)
    return targets.result(warn_of_nan(scores, "The deviance"), multioutput)


def mean_gamma_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of ``2 * (log(y_pred / y_true) + y_true / y_pred - 1)``, from 0 (best) upwards.

    Use it for positive amounts whose spread is in proportion to their size, such as the cost of a
    claim. It has no units. Targets and predictions must be positive.

    Parameters
    ----------
    y_true : array-like of shape (N,) or (N, K)
        The true values of one target, or of several.
    y_pred : array-like of shape (..., N) or (..., N, K)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    multioutput : {"uniform_average", "raw_values", "variance_weighted"} or array-like of shape (K,)
        The mean over the targets (the default), each target's score, or a weighted mean.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(mean_gamma_deviance([1, 4], [2, 2]), 4)
    0.5
    """
    return mean_tweedie_deviance(
        y_true, y_pred, sample_weight=sample_weight, power=2, multioutput=multioutput
    )


def mean_poisson_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of ``2 * (y_true * log(y_true / y_pred) - y_true + y_pred)``.

    It runs from 0 (best) upwards. Use it for counts and rates, whose spread grows with their
    size. Targets may not be negative, and predictions must be positive.

    Parameters
    ----------
    y_true : array-like of shape (N,) or (N, K)
        The true values of one target, or of several.
    y_pred : array-like of shape (..., N) or (..., N, K)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    multioutput : {"uniform_average", "raw_values", "variance_weighted"} or array-like of shape (K,)
        The mean over the targets (the default), each target's score, or a weighted mean.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> mean_poisson_deviance([0, 3], [0.5, 3])
    0.5
    """
    return mean_tweedie_deviance(
        y_true, y_pred, sample_weight=sample_weight, power=1, multioutput=multioutput
    )


def d2_poisson_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """One minus the Poisson deviance over that of predicting the mean: R² for counts.

    1 is best, the mean scores 0, and worse predictions score below it. Use it to compare models
    of counts across tables. For a constant target it is NaN, with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,) or (N, K)
        The true values of one target, or of several.
    y_pred : array-like of shape (..., N) or (..., N, K)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    multioutput : {"uniform_average", "raw_values", "variance_weighted"} or array-like of shape (K,)
        The mean over the targets (the default), each target's score, or a weighted mean.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> d2_poisson_score([1, 3], [[1, 3], [2, 2]])
    array([1., 0.])
    """
    return d2_tweedie_score(
        y_true, y_pred, sample_weight=sample_weight, power=1, multioutput=multioutput
    )


def d2_tweedie_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    power: float = 0,
    multioutput: Any = "uniform_average",
) -> Any:
    """One minus the Tweedie deviance over that of predicting the mean: R² for amounts.

    1 is best, the mean scores 0, and worse predictions score below it. For a constant target it is
    NaN, with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,) or (N, K)
        The true values of one target, or of several.
    y_pred : array-like of shape (..., N) or (..., N, K)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    power : float, default=0
        The variance grows as the mean to this power: 0 is normal, 1 Poisson, 2 gamma, and between
        1 and 2 are amounts that are often zero. No distribution has a power between 0 and 1.
    multioutput : {"uniform_average", "raw_values", "variance_weighted"} or array-like of shape (K,)
        The mean over the targets (the default), each target's score, or a weighted mean.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(d2_tweedie_score([1, 3], [1.5, 2.5], power=2), 4)
    0.6878
    """
    power = as_tweedie_power(power)
    targets = _read(y_true, y_pred, sample_weight, power)
    scores = targets.score(pointwise.d2_tweedie, power=power)
    warn_undefined(scores.isnan(), "D² is not defined: y_true is constant, or an input holds NaN.")
    return targets.result(scores, multioutput)


def _read(y_true: Any, y_pred: Any, sample_weight: Any, power: float) -> Targets:
    """The arguments, if they lie where the deviance is defined."""
    targets = Targets.read(y_true, y_pred, sample_weight)
    values = targets.truth, targets.prediction
    needs = "targets above 0" if power >= 2 else "targets of 0 or more", "predictions above 0"
    outside = pointwise.tweedie_domain(*values, power)
    for name, own, need, wrong in zip(("y_true", "y_pred"), values, needs, outside, strict=True):
        if len(indices := (wrong & (targets.weights > 0)).nonzero()):
            index = indices[0].tolist()
            family = {1.0: "Poisson", 2.0: "gamma"}.get(power, "Tweedie")
            raise InputError(
                f"The {family} deviance needs {need}, but {name} holds "
                f"{float(own[tuple(index)]):g} in row {index[-1]}."
            )
    return targets
