"""Metrics for numeric targets."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from torchml.core.devices import device_of
from torchml.metrics import formulas
from torchml.metrics.arguments import (
    along_rows,
    numbers,
    result,
    truth_vector,
    weights_for,
)


def mean_absolute_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The mean of ``|y_true - y_pred|``. Zero is best.

    Examples
    --------
    >>> mean_absolute_error([1, 2], [[1, 3], [3, 4]])
    array([0.5, 2. ])
    """
    return _score(formulas.absolute_error, y_true, y_pred, sample_weight)


def mean_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The mean of ``(y_true - y_pred) ** 2``. Zero is best.

    Examples
    --------
    >>> mean_squared_error([1, 2], [1, 4])
    2.0
    """
    return _score(formulas.squared_error, y_true, y_pred, sample_weight)


def root_mean_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The root of the mean squared error, in the target's units. Zero is best.

    Examples
    --------
    >>> root_mean_squared_error([1, 2], [4, 5])
    3.0
    """
    return _score(formulas.root_squared_error, y_true, y_pred, sample_weight)


def r2_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """One minus the squared error over the variance. 1 is best, and the mean scores 0.

    A constant target scores 1 if it is predicted exactly, and 0 otherwise. One row scores NaN.

    Examples
    --------
    >>> r2_score([0, 1, 2, 3], [0.5, 1.5, 2.5, 3.5])
    0.8
    """
    return _score(formulas.r2, y_true, y_pred, sample_weight)


def _score(formula: Callable[..., Tensor], y_true: Any, y_pred: Any, sample_weight: Any) -> Any:
    device = device_of(y_pred, y_true)
    truth = numbers("y_true", truth_vector(y_true), device)
    prediction = along_rows("y_pred", numbers("y_pred", y_pred, device), len(truth))
    return result(formula(truth, prediction, weights_for(sample_weight, truth)), y_true, y_pred)
