"""Metrics for numeric targets. ``y_true`` is (rows,), and ``y_pred`` (..., rows)."""

from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError
from torchml.metrics.formulas import pointwise, rank_based
from torchml.metrics.formulas.pointwise import Formula
from torchml.metrics.validation import (
    as_float_option,
    as_float_tensor,
    as_result,
    row_weights,
    truth_vector,
    warn_of_nan,
    warn_undefined,
    with_rows_last,
)

_Inputs = tuple[Tensor, Tensor, Tensor]  # truth, prediction and weights


def mean_absolute_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The mean of ``|y_true - y_pred|``, in the target's units, from 0 (best) upwards.

    Use it when an error costs in proportion to its size, or outliers should not dominate.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> mean_absolute_error([1, 2], [[1, 3], [3, 4]])
    array([0.5, 2. ])
    """
    score = pointwise.absolute_error(*_read(y_true, y_pred, sample_weight))
    return as_result(warn_of_nan(score, "MAE"), y_true, y_pred)


def mean_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The mean of ``(y_true - y_pred) ** 2``, from 0 (best) upwards.

    Use it when one large error is worse than several small ones. The mean minimises it.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> mean_squared_error([1, 2], [1, 4])
    2.0
    """
    score = pointwise.squared_error(*_read(y_true, y_pred, sample_weight))
    return as_result(warn_of_nan(score, "MSE"), y_true, y_pred)


def root_mean_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """``sqrt(mean((y_true - y_pred) ** 2))``, from 0 (best) upwards.

    Use it to report the squared error in the target's units.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> root_mean_squared_error([1, 2], [4, 5])
    3.0
    """
    score = pointwise.root_squared_error(*_read(y_true, y_pred, sample_weight))
    return as_result(warn_of_nan(score, "RMSE"), y_true, y_pred)


def r2_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """``1 - sum((y_true - y_pred) ** 2) / sum((y_true - mean(y_true)) ** 2)``.

    1 is best, the mean scores 0, and there is no lower limit. Use it for a squared error that
    has no units. With a warning, a constant target scores 1 if it is predicted exactly and 0
    otherwise, and one row scores NaN.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> r2_score([0, 1, 2, 3], [0.5, 1.5, 2.5, 3.5])
    0.8
    """
    score = _relative("R²", pointwise.r2, _read(y_true, y_pred, sample_weight), exact=1)
    return as_result(score, y_true, y_pred)


def relative_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """``sum((y_true - y_pred) ** 2) / sum((y_true - mean(y_true)) ** 2)``, or one minus R².

    It runs from 0 (best) upwards, and the mean scores 1. Use it to compare squared errors
    between targets. With a warning, a constant target scores 0 if exact and 1 otherwise.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> relative_squared_error([0, 1, 2, 3], [0.5, 1.5, 2.5, 3.5])
    0.2
    """
    inputs = _read(y_true, y_pred, sample_weight)
    return as_result(_relative("RSE", pointwise.relative_squared_error, inputs), y_true, y_pred)


def relative_absolute_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """``sum(|y_true - y_pred|) / sum(|y_true - mean(y_true)|)``.

    It runs from 0 (best) upwards, and the mean scores 1. Use it to compare absolute errors
    between targets. With a warning, a constant target scores 0 if exact and 1 otherwise.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> relative_absolute_error([0, 1, 2, 3], [0.5, 1.5, 2.5, 3.5])
    0.5
    """
    inputs = _read(y_true, y_pred, sample_weight)
    return as_result(_relative("RAE", pointwise.relative_absolute_error, inputs), y_true, y_pred)


def mean_absolute_percentage_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The mean of ``|y_true - y_pred| / |y_true|``, from 0 (best) upwards. 0.1 means 10%.

    Use it when errors matter relative to the target, and the target stays well away from zero.
    A zero is divided by as 2.2e-16, with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> mean_absolute_percentage_error([100, 200], [125, 150])
    0.25
    """
    truth, _, weights = inputs = _read(y_true, y_pred, sample_weight)
    warn_undefined(
        (truth == 0) & (weights > 0),
        "MAPE is not defined where y_true is 0: any error there makes it huge.",
    )
    return as_result(warn_of_nan(pointwise.percentage_error(*inputs), "MAPE"), y_true, y_pred)


def mean_pinball_loss(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, alpha: float = 0.5
) -> Any:
    """The mean of ``max(alpha * e, (alpha - 1) * e)``, where ``e = y_true - y_pred``.

    It runs from 0 (best) upwards. Use it for predictions of the quantile ``alpha``.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    alpha : float, default=0.5
        The quantile that is predicted, from 0 to 1.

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
    score = pointwise.pinball(*_read(y_true, y_pred, sample_weight), alpha)
    return as_result(warn_of_nan(score, "The pinball loss"), y_true, y_pred)


def mean_poisson_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The mean of ``2 * (y_true * log(y_true / y_pred) - y_true + y_pred)``.

    It runs from 0 (best) upwards. Use it for counts and rates, whose spread grows with their
    size. Targets may not be negative, and predictions must be positive.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> mean_poisson_deviance([0, 3], [0.5, 3])
    0.5
    """
    score = pointwise.poisson_deviance(*_read_counts(y_true, y_pred, sample_weight))
    return as_result(warn_of_nan(score, "The Poisson deviance"), y_true, y_pred)


def d2_poisson_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """One minus the Poisson deviance over that of predicting the mean: R² for counts.

    1 is best, the mean scores 0, and worse predictions score below it. Use it to compare models
    of counts across tables. For a constant target it is NaN, with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> d2_poisson_score([1, 3], [[1, 3], [2, 2]])
    array([1., 0.])
    """
    score = pointwise.d2_poisson(*_read_counts(y_true, y_pred, sample_weight))
    warn_undefined(score.isnan(), "D² is not defined: y_true is constant, or an input holds NaN.")
    return as_result(score, y_true, y_pred)


def pearson_correlation(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """``cov(y_true, y_pred) / (std(y_true) * std(y_pred))``, from -1 to 1 (best).

    Use it when predictions need only follow the target along a straight line, whatever their
    offset and scale. If either is constant, it is NaN with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(pearson_correlation([1, 2, 3], [10, 30, 20]), 4)
    0.5
    """
    score = pointwise.pearson(*_read(y_true, y_pred, sample_weight), if_constant=torch.nan)
    return as_result(_correlation(score), y_true, y_pred)


def spearman_correlation(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The Pearson correlation of the ranks, from -1 to 1 (best). Ties share their mean rank.

    Use it when only the order matters. Weights act as repeated rows. If either input is
    constant, it is NaN with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true values.
    y_pred : array-like of shape (..., N)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(spearman_correlation([1, 2, 3], [1, 10, 1000]), 4)
    1.0
    """
    score = rank_based.spearman(*_read(y_true, y_pred, sample_weight), if_constant=torch.nan)
    return as_result(_correlation(score), y_true, y_pred)


def _read(y_true: Any, y_pred: Any, sample_weight: Any) -> _Inputs:
    device = device_of(y_pred, y_true)
    truth = as_float_tensor("y_true", truth_vector(y_true), device)
    prediction = with_rows_last("y_pred", as_float_tensor("y_pred", y_pred, device), len(truth))
    return truth, prediction, row_weights(sample_weight, truth)


def _read_counts(y_true: Any, y_pred: Any, sample_weight: Any) -> _Inputs:
    truth, prediction, weights = _read(y_true, y_pred, sample_weight)
    for name, values, wrong in (
        ("y_true", truth, truth < 0),
        ("y_pred", prediction, prediction <= 0),
    ):
        if len(indices := (wrong & (weights > 0)).nonzero()):
            index = indices[0].tolist()
            raise InputError(
                "The Poisson deviance needs targets of 0 or more and predictions above 0, but "
                f"{name} holds {float(values[tuple(index)]):g} in row {index[-1]}."
            )
    return truth, prediction, weights


def _relative(name: str, formula: Formula, inputs: _Inputs, exact: int = 0) -> Tensor:
    truth, _, weights = inputs
    if (weights > 0).sum() < 2:
        warn_undefined(True, f"{name} is not defined for one row.")
        return formula(*inputs)
    warn_undefined(
        ~pointwise.centred(truth, weights).mul_(weights).any(),
        f"{name} is not defined when y_true is constant. It is set to {exact} for exact "
        f"predictions, and to {1 - exact} for others.",
    )
    return warn_of_nan(formula(*inputs), name)


def _correlation(score: Tensor) -> Tensor:
    warn_undefined(
        score.isnan(), "The correlation is not defined: an input is constant, or holds NaN."
    )
    return score
