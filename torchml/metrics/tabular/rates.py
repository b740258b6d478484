"""Rates of each class against the rest. ``y_true`` is (rows,), and ``y_pred`` (..., rows)."""

from functools import partial
from typing import Any

import torch

from torchml.core.errors import InputError, check_choice
from torchml.metrics.formulas import confusion
from torchml.metrics.formulas.confusion import ConfusionCounts, Rate
from torchml.metrics.labels import encode_pair, indices_of, positive_index, read_labels
from torchml.metrics.validation import as_float_option, as_result, row_weights, zero_division_value


def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """``TP / (TP + FP)``: the share of predicted events that are real, from 0 to 1 (best).

    Use it when a false alarm is the costly mistake.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    labels : array-like, default=None
        The classes to score, unless ``average`` is "binary". By default, all in either input.
    pos_label : int, float, bool or str, default=1
        The positive class, if ``average`` is "binary".
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        Score ``pos_label`` alone; take the mean over the classes, plain or weighted by their rows;
        pool their counts; or return a score for each.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        What stands for 0 / 0. "warn" is 0 with a warning, and means leave out NaN.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch, and for each class if ``average`` is None.

    Examples
    --------
    >>> precision_score([0, 1, 1, 0], [1, 1, 1, 1])
    0.5
    """
    reason = "Precision is not defined for a class that is never predicted"
    options = labels, pos_label, average, sample_weight, zero_division
    return _score(confusion.precision, reason, y_true, y_pred, *options)


def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """``TP / (TP + FN)``: the share of real events that are found, from 0 to 1 (best).

    Use it when a miss is the costly mistake.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    labels : array-like, default=None
        The classes to score, unless ``average`` is "binary". By default, all in either input.
    pos_label : int, float, bool or str, default=1
        The positive class, if ``average`` is "binary".
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        Score ``pos_label`` alone; take the mean over the classes, plain or weighted by their rows;
        pool their counts; or return a score for each.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        What stands for 0 / 0. "warn" is 0 with a warning, and means leave out NaN.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch, and for each class if ``average`` is None.

    Examples
    --------
    >>> recall_score(["no", "yes", "yes"], ["no", "no", "yes"], pos_label="yes")
    0.5
    """
    reason = "Recall is not defined for a class that y_true lacks"
    options = labels, pos_label, average, sample_weight, zero_division
    return _score(confusion.recall, reason, y_true, y_pred, *options)


def specificity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """``TN / (TN + FP)``: the share of non-events that are passed over, from 0 to 1 (best).

    Use it beside recall, as for a diagnostic test: neither depends on how common the event is.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    labels : array-like, default=None
        The classes to score, unless ``average`` is "binary". By default, all in either input.
    pos_label : int, float, bool or str, default=1
        The positive class, if ``average`` is "binary".
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        Score ``pos_label`` alone; take the mean over the classes, plain or weighted by their rows;
        pool their counts; or return a score for each.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        What stands for 0 / 0. "warn" is 0 with a warning, and means leave out NaN.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch, and for each class if ``average`` is None.

    Examples
    --------
    >>> specificity_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """
    reason = "Specificity is not defined when y_true holds no other class"
    options = labels, pos_label, average, sample_weight, zero_division
    return _score(confusion.specificity, reason, y_true, y_pred, *options)


def false_positive_rate(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """``FP / (FP + TN)``, or one minus specificity, from 0 (best) to 1.

    Use it when false alarms have a budget.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    labels : array-like, default=None
        The classes to score, unless ``average`` is "binary". By default, all in either input.
    pos_label : int, float, bool or str, default=1
        The positive class, if ``average`` is "binary".
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        Score ``pos_label`` alone; take the mean over the classes, plain or weighted by their rows;
        pool their counts; or return a score for each.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        What stands for 0 / 0. "warn" is 0 with a warning, and means leave out NaN.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch, and for each class if ``average`` is None.

    Examples
    --------
    >>> false_positive_rate([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.25
    """
    reason = "The false positive rate is not defined when y_true holds no other class"
    options = labels, pos_label, average, sample_weight, zero_division
    return _score(confusion.false_positive_rate, reason, y_true, y_pred, *options)


def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """``2 TP / (2 TP + FP + FN)``, the harmonic mean of precision and recall, from 0 to 1 (best).

    Use it for a rare event, when misses and false alarms both matter.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    labels : array-like, default=None
        The classes to score, unless ``average`` is "binary". By default, all in either input.
    pos_label : int, float, bool or str, default=1
        The positive class, if ``average`` is "binary".
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        Score ``pos_label`` alone; take the mean over the classes, plain or weighted by their rows;
        pool their counts; or return a score for each.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        What stands for 0 / 0. "warn" is 0 with a warning, and means leave out NaN.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch, and for each class if ``average`` is None.

    Examples
    --------
    >>> f1_score(list("aabc"), list("abbc"), average=None).round(2)
    array([0.67, 0.67, 1.  ])
    """
    reason = "F1 is not defined for a class that is neither true nor predicted"
    options = labels, pos_label, average, sample_weight, zero_division
    return _score(confusion.f_score, reason, y_true, y_pred, *options)


def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """``(1 + beta²) TP / ((1 + beta²) TP + FP + beta² FN)``, from 0 to 1 (best).

    Use it when recall matters ``beta`` times as much as precision: 0 gives precision, and infinity
    recall.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    beta : float
        How many times as much recall matters as precision.
    labels : array-like, default=None
        The classes to score, unless ``average`` is "binary". By default, all in either input.
    pos_label : int, float, bool or str, default=1
        The positive class, if ``average`` is "binary".
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        Score ``pos_label`` alone; take the mean over the classes, plain or weighted by their rows;
        pool their counts; or return a score for each.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        What stands for 0 / 0. "warn" is 0 with a warning, and means leave out NaN.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch, and for each class if ``average`` is None.

    Examples
    --------
    >>> round(fbeta_score([0, 1, 1, 0], [1, 1, 1, 1], beta=2), 4)
    0.8333
    """
    beta = as_float_option("beta", beta, 0, ends="[]")
    reason = "F-beta is not defined for a class that is neither true nor predicted"
    options = labels, pos_label, average, sample_weight, zero_division
    return _score(partial(confusion.f_score, beta=beta), reason, y_true, y_pred, *options)


def _score(
    rate: Rate,
    reason: str,
    y_true: Any,
    y_pred: Any,
    labels: Any,
    pos_label: Any,
    average: str | None,
    sample_weight: Any,
    zero_division: Any,
) -> Any:
    check_choice("average", average, ("binary", "macro", "weighted", "micro", None))
    truth, prediction, classes = encode_pair(y_true, y_pred)
    weights, binary = row_weights(sample_weight, truth), average == "binary"
    if binary and len(classes) > 2:
        raise InputError(
            f"There are {len(classes)} classes. Set average to 'macro', 'weighted' or 'micro'."
        )
    if binary:
        index = positive_index(pos_label, classes)
        indices = torch.arange(index, index + 1, device=truth.device)
    else:
        indices = indices_of(
            classes if labels is None else read_labels(labels), classes, truth.device
        )
    # The index past the last class stands for any label that neither input holds.
    counts = ConfusionCounts.of(truth, prediction, weights, len(classes) + 1).select(indices)
    counted = torch.ones_like(counts.true_positives, dtype=torch.bool)
    if labels is None and prediction.ndim > 1 and average not in ("binary", None):
        # Each prediction of a batch is averaged over the classes that it would have alone.
        counted = ConfusionCounts.of(
            truth, prediction, torch.ones_like(weights), len(classes)
        ).occurs()
    denominator = rate(counts)[1]
    undefined = (
        (denominator * counted).sum(-1) == 0 if average == "micro" else (denominator == 0) & counted
    )
    fill = zero_division_value(zero_division, undefined, reason)
    score = confusion.averaged(rate, counts, "micro" if binary else average, counted, fill)
    return as_result(score, y_true, y_pred)
