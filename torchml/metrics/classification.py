"""Metrics for classes."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError, listing
from torchml.core.tensors import to_numpy, to_tensor
from torchml.metrics import formulas, orderings
from torchml.metrics.arguments import (
    along_rows,
    numbers,
    result,
    truth_vector,
    weights_for,
)


def accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """The share of rows whose class is predicted, from 0 to 1.

    Examples
    --------
    >>> accuracy_score(["a", "b", "b", "c"], ["a", "b", "c", "c"])
    0.75
    """
    device = device_of(y_pred, y_true)
    given = truth_vector(y_true)
    if isinstance(given, Tensor) and isinstance(y_pred, Tensor):
        truth, prediction = given.to(device), y_pred.to(device)
    else:
        truth, classes = _class_numbers(given, device)
        labels = to_numpy(y_pred)
        if labels.size and isinstance(labels.flat[0], str) != isinstance(classes[0], str):
            raise InputError("One of y_true and y_pred holds text, and the other numbers.")
        prediction = to_tensor(_places(labels, classes), device)
    prediction = along_rows("y_pred", prediction, len(truth))
    score = formulas.accuracy(truth, prediction, weights_for(sample_weight, truth))
    return result(score, y_true, y_pred)


def log_loss(y_true: Any, y_proba: Any, *, sample_weight: Any = None, labels: Any = None) -> Any:
    """The mean of minus the log of the probability given to the true class. Zero is best.

    ``y_proba`` is (..., rows, classes) with the classes in sorted order, or (rows,) for the
    second of two classes. ``labels`` lists the classes when ``y_true`` lacks some. Probabilities
    are kept one rounding step away from 0 and 1, so the result is finite.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [0.5, 0.5]), 4)
    0.6931
    """
    device = device_of(y_proba, y_true)
    truth, classes = _class_numbers(truth_vector(y_true), device, labels)
    probabilities = numbers("y_proba", y_proba, device)
    if probabilities.shape in [(len(truth),), (len(truth), 1)]:
        probabilities = torch.stack([1 - probabilities.flatten(), probabilities.flatten()], -1)
    if probabilities.shape[-2:] != (len(truth), len(classes)):
        raise InputError(
            f"y_proba has shape {tuple(probabilities.shape)}, but there are {len(truth)} rows and "
            f"{len(classes)} classes. If y_true lacks some classes, list them all in labels."
        )
    if ((probabilities < 0) | (probabilities > 1)).any():
        raise InputError("y_proba must hold probabilities, from 0 to 1.")
    single = str(getattr(y_proba, "dtype", "")).endswith("float32")
    weights = weights_for(sample_weight, truth)
    score = formulas.log_loss(truth, probabilities, weights, 2**-23 if single else 2**-52)
    return result(score, y_true, y_proba)


def roc_auc_score(y_true: Any, y_score: Any, *, sample_weight: Any = None) -> Any:
    """The chance that a row of the greater of two classes outscores a row of the other.

    1 is best and 0.5 is chance. Ties count a half, and scores need not be probabilities.

    Examples
    --------
    >>> roc_auc_score([0, 1, 0, 1], [30, 50, 40, 60])
    1.0
    """
    device = device_of(y_score, y_true)
    truth, classes = _class_numbers(truth_vector(y_true), device)
    if len(classes) > 2:
        raise InputError(f"ROC AUC needs two classes, but y_true has {len(classes)}.")
    if len(classes) < 2:
        warnings.warn("ROC AUC is not defined when y_true has one class.", stacklevel=2)
    scores = along_rows("y_score", numbers("y_score", y_score, device), len(truth))
    score = orderings.roc_auc(truth, scores, weights_for(sample_weight, truth))
    return result(score, y_true, y_score)


def _class_numbers(y_true: Any, device: torch.device, labels: Any = None) -> tuple[Tensor, Any]:
    """Each row's place among the sorted classes, and those classes."""
    if isinstance(y_true, Tensor) and labels is None and not y_true.isnan().any():
        distinct, numbered = y_true.detach().to(device).unique(return_inverse=True)
        return numbered, to_numpy(distinct)
    values = to_numpy(y_true)
    if pd.isna(values).any():
        raise InputError(f"y_true has no value in row {pd.isna(values).argmax()}.")
    classes = np.sort(pd.unique(values if labels is None else to_numpy(labels)))
    places = _places(values, classes)
    if (places < 0).any():
        raise InputError(f"labels lacks {listing(pd.unique(values[places < 0]))}.")
    return to_tensor(places, device), classes


def _places(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The place of each value in ``classes``, or -1."""
    codes, distinct = pd.factorize(values.ravel())
    known = {label: place for place, label in enumerate(classes.tolist())}
    places = np.array([*(known.get(label, -1) for label in distinct.tolist()), -1])
    return places[codes].reshape(values.shape)
