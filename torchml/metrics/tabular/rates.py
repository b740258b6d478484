"""Rates of each class against the rest. ``y_true`` is (rows,), and ``y_pred`` (..., rows)."""

from functools import partial
from typing import Any

import torch

from torchml.core.errors import InputError, check_choice
from torchml.metrics.formulas import confusion
from torchml.metrics.formulas.confusion import Rate, Tally
from torchml.metrics.labels import class_pair, event_place, places_of, read_labels
from torchml.metrics.validation import fill_for, number, result, weights_for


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
    labels : list, optional
        The classes to score, in order, unless ``average`` is "binary". By default, the sorted
        classes of both inputs.
    pos_label
        Which of two classes is the event, if ``average`` is "binary".
    average : "binary", "macro", "weighted", "micro" or None
        Score ``pos_label`` alone; take the mean over the classes, plain or weighted by their
        rows; pool their counts; or return a score for each.
    zero_division : "warn", 0, 1 or NaN
        What stands for 0 / 0. "warn" is 0 with a warning, and means leave out NaN.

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

    Use it when a miss is the costly mistake. The options are those of `precision_score`.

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
    The options are those of `precision_score`.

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

    Use it when false alarms have a budget. The options are those of `precision_score`.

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

    Use it for a rare event, when misses and false alarms both matter. The options are those of
    `precision_score`.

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

    Use it when recall matters ``beta`` times as much as precision: 0 gives precision, and
    infinity recall. The other options are those of `precision_score`.

    Examples
    --------
    >>> round(fbeta_score([0, 1, 1, 0], [1, 1, 1, 1], beta=2), 4)
    0.8333
    """
    beta = number("beta", beta, 0, ends="[]")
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
    truth, prediction, classes = class_pair(y_true, y_pred)
    weights, binary = weights_for(sample_weight, truth), average == "binary"
    if binary and len(classes) > 2:
        raise InputError(
            f"There are {len(classes)} classes. Set average to 'macro', 'weighted' or 'micro'."
        )
    if binary:
        place = event_place(pos_label, classes)
        places = torch.arange(place, place + 1, device=truth.device)
    else:
        places = places_of(
            classes if labels is None else read_labels(labels), classes, truth.device
        )
    # The place past the last class stands for any label that neither input holds.
    tally = Tally.of(truth, prediction, weights, len(classes) + 1).only(places)
    counted = torch.ones_like(tally.hits, dtype=torch.bool)
    if labels is None and prediction.ndim > 1 and average not in ("binary", None):
        # Each prediction of a batch is averaged over the classes that it would have alone.
        counted = Tally.of(truth, prediction, torch.ones_like(weights), len(classes)).occurs()
    below = rate(tally)[1]
    undefined = (below * counted).sum(-1) == 0 if average == "micro" else (below == 0) & counted
    fill = fill_for(zero_division, undefined, reason)
    score = confusion.averaged(rate, tally, "micro" if binary else average, counted, fill)
    return result(score, y_true, y_pred)
