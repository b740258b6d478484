"""From class labels of any type to their indices among the sorted classes."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError, listing
from torchml.core.tensors import to_numpy, to_tensor
from torchml.core.warnings import DataWarning, warn
from torchml.metrics.validation import truth_vector, with_rows_last


def encode_truth(y_true: Any, device: torch.device, labels: Any = None) -> tuple[Tensor, list[Any]]:
    """Each row's index among the sorted classes, and those classes."""
    codes, found = _factorize("y_true", truth_vector(y_true), device)
    given = found if labels is None else read_labels(labels, repeats=True)
    classes = _sorted(given)
    if unlisted := set(found) - set(classes):
        raise InputError(f"labels lacks {listing(_sorted(unlisted))}.")
    if labels is not None and classes != list(dict.fromkeys(given)):
        message = "labels is not sorted, but the columns of scores are taken to be in sorted order."
        warn(message, DataWarning)
    return _renumbered(codes, found, classes), classes


def encode_pair(y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor, list[Any]]:
    """The indices of the truth (N,) and the predictions (..., N) among the classes of both."""
    device = device_of(y_pred, y_true)
    truth, true_labels = _factorize("y_true", truth_vector(y_true), device)
    prediction, predicted = _factorize("y_pred", y_pred, device)
    prediction = with_rows_last("y_pred", prediction, len(truth))
    check_same_kind(true_labels, predicted)
    if scores := fractions_among(predicted, true_labels):
        raise InputError(
            f"y_pred holds {scores[0]:g}, which is no class. Turn scores into classes first."
        )
    classes = _sorted([*true_labels, *predicted])
    return (
        _renumbered(truth, true_labels, classes),
        _renumbered(prediction, predicted, classes),
        classes,
    )


def check_same_kind(true_labels: list[Any], predicted: list[Any]) -> None:
    """Refuse labels that are text on one side and numbers on the other."""
    if predicted and isinstance(true_labels[0], str) != isinstance(predicted[0], str):
        raise InputError("One of y_true and y_pred holds text, and the other numbers.")


def fractions_among(predicted: list[Any], classes: list[Any]) -> list[float]:
    """The fractions that are no class, and so are likely to be probabilities."""
    return [v for v in set(predicted) - set(classes) if isinstance(v, float) and not v.is_integer()]


def label_array(name: str, values: Any) -> np.ndarray:
    """Labels as a NumPy array, refusing a batch of uneven lengths."""
    try:
        return to_numpy(values)
    except ValueError as error:
        raise InputError(f"The predictions in the batch {name} differ in length.") from error


def indices_of(labels: list[Any], classes: list[Any], device: torch.device) -> Tensor:
    """The index of each label in ``classes``, or one past their end."""
    known = {label: index for index, label in enumerate(classes)}
    return to_tensor(np.array([known.get(v, len(classes)) for v in labels], np.int64), device)


def read_labels(labels: Any, repeats: bool = False) -> list[Any]:
    """The option ``labels`` as a checked list."""
    given = to_numpy(labels)
    if given.ndim != 1 or not given.size or not (repeats or len(set(given.tolist())) == len(given)):
        raise InputError(f"labels must list one or more classes, each once, not {labels!r}.")
    return given.tolist()


def positive_index(pos_label: Any, classes: list[Any]) -> int:
    """The index of the positive class, which is past the end if the one class is another."""
    if pos_label is None:
        if len(classes) > 2 or (len(classes) == 1 and isinstance(classes[0], str)):
            raise InputError(f"y_true holds {listing(classes)}. Name the event with pos_label.")
        return int(len(classes) == 2 or classes[0] in (0, -1))
    if pos_label in classes:
        return classes.index(pos_label)
    if len(classes) > 1:
        raise InputError(f"pos_label is {pos_label!r}. Set it to one of {listing(classes)}.")
    return 1


def check_columns(name: str, scores: Tensor, rows: int, classes: int) -> None:
    """Refuse ``scores`` that are not (..., N, K), with a column for each class."""
    if scores.shape[-2:] != (rows, classes):
        raise InputError(
            f"{name} has shape {tuple(scores.shape)}, but there are {rows} rows and {classes} "
            "classes. If y_true lacks some classes, list them all in labels."
        )


def _factorize(name: str, values: Any, device: torch.device) -> tuple[Tensor, list[Any]]:
    """The distinct values, and each value's index among them."""
    if isinstance(values, Tensor) and values.device.type != "cpu" and not values.isnan().any():
        found, numbered = values.detach().to(device).unique(return_inverse=True)
        return numbered, found.tolist()
    array = label_array(name, values)
    if array.size and array.dtype.kind in "biu" and array.min() == 0 and array.max() == 1:
        return to_tensor(array, device, torch.int64), np.array([0, 1], array.dtype).tolist()
    codes, distinct = pd.factorize(array.ravel())
    if array.ndim and codes.size and codes.min() < 0:
        row = codes.argmin() % (len(array) if array.size == len(array) else array.shape[-1])
        raise InputError(f"{name} has no value in row {row}.")
    return to_tensor(codes.reshape(array.shape), device), distinct.tolist()


def _sorted(labels: Any) -> list[Any]:
    try:
        return sorted(set(labels))
    except TypeError as error:
        raise InputError(f"The classes {listing(set(labels))} mix text and numbers.") from error


def _renumbered(codes: Tensor, found: list[Any], classes: list[Any]) -> Tensor:
    return codes if found == classes else indices_of(found, classes, codes.device)[codes]
