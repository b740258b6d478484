"""Errors of numeric targets."""

from typing import Any

from torch import Tensor

from torchml.metrics.formulas import pointwise
from torchml.metrics.formulas.pointwise import Formula
from torchml.metrics.targets import Targets
from torchml.metrics.validation import as_float_option, warn_of_nan, warn_undefined


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of ``|y_true - y_pred|``, in the target's units, from 0 (best) upwards.

    Use it when an error costs in proportion to its size, or outliers should not dominate.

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
    >>> mean_absolute_error([1, 2], [[1, 3], [3, 4]])
    array([0.5, 2. ])
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    scores = targets.score(pointwise.absolute_error)
    return targets.result(warn_of_nan(scores, "MAE"), multioutput)


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of ``(y_true - y_pred) ** 2``, from 0 (best) upwards.

    Use it when one large error is worse than several small ones. The mean minimises it.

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
    >>> mean_squared_error([1, 2], [1, 4])
    2.0
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    scores = targets.score(pointwise.squared_error)
    return targets.result(warn_of_nan(scores, "MSE"), multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """``sqrt(mean((y_true - y_pred) ** 2))``, from 0 (best) upwards.

    Use it to report the squared error in the target's units.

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
    >>> root_mean_squared_error([1, 2], [4, 5])
    3.0
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    scores = targets.score(pointwise.root_squared_error)
    return targets.result(warn_of_nan(scores, "RMSE"), multioutput)


def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """``1 - sum((y_true - y_pred) ** 2) / sum((y_true - mean(y_true)) ** 2)``.

    1 is best, the mean scores 0, and there is no lower limit. Use it for a squared error that
    has no units. With a warning, a constant target scores 1 if it is predicted exactly and 0
    otherwise, and one row scores NaN.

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
    force_finite : bool, default=True
        If false, a constant target scores NaN if it is predicted exactly, and otherwise -inf.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> r2_score([0, 1, 2, 3], [0.5, 1.5, 2.5, 3.5])
    0.8
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    if force_finite:
        return targets.result(_relative("R²", pointwise.r2, targets, exact=1), multioutput)
    variance = pointwise.variance(targets.truth, targets.weights)
    return targets.result(1 - targets.score(pointwise.squared_error) / variance, multioutput)


def relative_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """``sum((y_true - y_pred) ** 2) / sum((y_true - mean(y_true)) ** 2)``, or one minus R².

    It runs from 0 (best) upwards, and the mean scores 1. Use it to compare squared errors
    between targets. With a warning, a constant target scores 0 if exact and 1 otherwise.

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
    >>> relative_squared_error([0, 1, 2, 3], [0.5, 1.5, 2.5, 3.5])
    0.2
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    return targets.result(_relative("RSE", pointwise.relative_squared_error, targets), multioutput)


def relative_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """``sum(|y_true - y_pred|) / sum(|y_true - mean(y_true)|)``.

    It runs from 0 (best) upwards, and the mean scores 1. Use it to compare absolute errors
    between targets. With a warning, a constant target scores 0 if exact and 1 otherwise.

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
    >>> relative_absolute_error([0, 1, 2, 3], [0.5, 1.5, 2.5, 3.5])
    0.5
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    return targets.result(_relative("RAE", pointwise.relative_absolute_error, targets), multioutput)


def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of ``|y_true - y_pred| / |y_true|``, from 0 (best) upwards. 0.1 means 10%.

    Use it when errors matter relative to the target, and the target stays well away from zero.
    A zero is divided by as 2.2e-16, with a warning.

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
    >>> mean_absolute_percentage_error([100, 200], [125, 150])
    0.25
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    warn_undefined(
        (targets.truth == 0) & (targets.weights > 0),
        "MAPE is not defined where y_true is 0: any error there makes it huge.",
    )
    scores = targets.score(pointwise.percentage_error)
    return targets.result(warn_of_nan(scores, "MAPE"), multioutput)


def mean_pinball_loss(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.5,
    multioutput: Any = "uniform_average",
) -> Any:
    """The mean of ``max(alpha * e, (alpha - 1) * e)``, where ``e = y_true - y_pred``.

    It runs from 0 (best) upwards. Use it for predictions of the quantile ``alpha``.

    Parameters
    ----------
    y_true : array-like of shape (N,) or (N, K)
        The true values of one target, or of several.
    y_pred : array-like of shape (..., N) or (..., N, K)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    alpha : float, default=0.5
        The quantile that is predicted, from 0 to 1.
    multioutput : {"uniform_average", "raw_values", "variance_weighted"} or array-like of shape (K,)
        The mean over the targets (the default), each target's score, or a weighted mean.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> mean_pinball_loss([4, 4], [[2, 2], [6, 6]], alpha=0.75)
    array([1.5, 0.5])
    """
    alpha = as_float_option("alpha", alpha, 0, 1, "[]")
    targets = Targets.read(y_true, y_pred, sample_weight)
    scores = targets.score(pointwise.pinball, alpha=alpha)
    return targets.result(warn_of_nan(scores, "The pinball loss"), multioutput)


def _relative(name: str, formula: Formula, targets: Targets, exact: int = 0) -> Tensor:
    truth, weights = targets.truth, targets.weights
    if (weights > 0).sum() < 2:
        warn_undefined(True, f"{name} is not defined for one row.")
        return targets.score(formula)
    warn_undefined(
        ~pointwise.centred(truth, weights).mul_(weights).any(-1),
        f"{name} is not defined when y_true is constant. It is set to {exact} for exact "
        f"predictions, and to {1 - exact} for others.",
    )
    return warn_of_nan(targets.score(formula), name)
