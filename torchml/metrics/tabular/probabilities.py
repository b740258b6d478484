"""Metrics of the probabilities of classes."""

from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError, check_choice
from torchml.core.warnings import DataWarning, warn
from torchml.metrics.formulas import pointwise
from torchml.metrics.labels import check_columns, encode_truth, positive_index
from torchml.metrics.validation import (
    are_distributions,
    as_float_tensor,
    as_result,
    row_weights,
    warn_of_nan,
)


def log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    normalize: bool = True,
    y_pred: Any = None,
) -> Any:
    """The mean of ``-log(p)``, where ``p`` is the probability given to the true class.

    It runs from 0 (best) upwards. Use it when the probabilities themselves matter, and a
    confident mistake should cost much. They are kept one rounding step away from 0 and 1, so the
    result is finite.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_proba : array-like of shape (..., N, K) or (..., N)
        A probability for each class in sorted order, or that of the second of two classes.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    labels : array-like, default=None
        All the classes, when ``y_true`` lacks some.
    normalize : bool, default=True
        False gives the sum.
    y_pred : array-like, default=None
        scikit-learn's older name for ``y_proba``.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [0.5, 0.5]), 4)
    0.6931
    """
    if (y_proba is None) == (y_pred is None):
        raise InputError("log_loss needs the probabilities once, as y_proba.")
    y_proba = y_pred if y_proba is None else y_proba
    device = device_of(y_proba, y_true)
    truth, classes = encode_truth(y_true, device, labels)
    probabilities = _read(y_proba, truth, len(classes))
    check_columns("y_proba", probabilities, len(truth), len(classes))
    is_single = str(getattr(y_proba, "dtype", "")).endswith("float32")
    eps = torch.finfo(torch.float32 if is_single else torch.float64).eps
    weights = row_weights(sample_weight, truth)
    score = pointwise.log_loss(truth, probabilities, weights, eps)
    score = score if normalize else score * weights.sum()
    return as_result(warn_of_nan(score, "The log loss"), y_true, y_proba)


def brier_score_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: bool | str = "auto",
) -> Any:
    """The mean of ``sum((p - is_true_class) ** 2)`` over the classes, from 0 (best) to 2.

    Use it to judge probabilities when one confident mistake should not swamp the rest.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_proba : array-like of shape (..., N, K) or (..., N)
        A probability for each class in sorted order, or that of the second of two classes.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    pos_label : int, float, bool or str, default=None
        The class that a single probability is of; by default the second.
    labels : array-like, default=None
        All the classes, when ``y_true`` lacks some.
    scale_by_half : bool or "auto", default="auto"
        Halve the score, so that it ends at 1. "auto" does so for two classes.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    check_choice("scale_by_half", scale_by_half, ("auto", True, False))
    truth, classes = encode_truth(y_true, device_of(y_proba, y_true), labels)
    given = as_float_tensor("y_proba", y_proba, truth.device)
    probabilities = _read(given, truth, len(classes))
    if probabilities.shape != given.shape and len(classes) <= 2:
        truth = (truth == positive_index(pos_label, classes)).long()
    else:
        check_columns("y_proba", probabilities, len(truth), len(classes))
    half = None if scale_by_half == "auto" else bool(scale_by_half)
    score = pointwise.brier(truth, probabilities, row_weights(sample_weight, truth), half)
    return as_result(warn_of_nan(score, "The Brier score"), y_true, y_proba)


def _read(y_proba: Any, truth: Tensor, classes: int) -> Tensor:
    """``y_proba`` with a column for each class. Where it can have those already, it does."""
    given, rows = as_float_tensor("y_proba", y_proba, truth.device), len(truth)
    if ((given < 0) | (given > 1)).any():
        raise InputError("y_proba must hold probabilities, from 0 to 1.")
    if given.shape == (rows, 1):
        given = given[:, 0]
    elif classes > 2 or given.shape[-2:] == (rows, 2) or given.shape[-1:] != (rows,):
        if given.ndim > 1 and not are_distributions(given):
            warn("Some rows of y_proba do not add up to 1.", DataWarning)
        return given
    return torch.stack([1 - given, given], -1)
