"""The ROC and precision-recall curves, and their areas. Scores need not be probabilities."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.core.devices import device_of
from torchml.core.errors import InputError, check_choice, check_number
from torchml.core.tensors import running_sum, sorted_with_order
from torchml.metrics.formulas import pointwise, rank_based
from torchml.metrics.formulas.confusion import class_sums
from torchml.metrics.formulas.pointwise import Formula
from torchml.metrics.labels import check_columns, encode_truth, positive_index
from torchml.metrics.validation import (
    as_float_tensor,
    as_result,
    map_over_batch,
    row_weights,
    warn_of_nan,
    warn_undefined,
    with_rows_last,
)

_AVERAGES = ("macro", "weighted", "micro", None)
MIN_ROWS_FOR_VALUE_SORT = 10_000  # rows from which a quicker sort repays scoring a batch one by one


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "macro",
    max_fpr: float | None = None,
    multi_class: str = "ovr",
    labels: Any = None,
) -> Any:
    """The area under the ROC curve: the chance that an event outscores a non-event.

    It runs from 0 to 1 (best), chance is 0.5, and ties count a half. Use it to judge the order
    of the scores before a threshold is chosen. With one class it is NaN, with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_score : array-like of shape (..., N) or (..., N, K)
        The score of the greater of two classes, or a column for each class in sorted order.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    average : {"macro", "weighted", "micro"} or None, default="macro"
        For more than two classes: take the mean over the classes, plain or weighted by their rows;
        pool their scores; or return a value for each.
    max_fpr : float, default=None
        For two classes: the area up to this false positive rate, rescaled so that chance is 0.5.
    multi_class : {"ovr", "ovo", "raise"}, default="ovr"
        Score each class against the rest, or each pair of classes, or refuse more than two. "ovo"
        needs ``average`` to be "macro" or "weighted".
    labels : array-like, default=None
        All the classes, when ``y_true`` lacks some.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch, and for each class if ``average`` is None.

    Examples
    --------
    >>> roc_auc_score([0, 1, 0, 1], [30, 50, 40, 60])
    1.0
    """
    check_choice("average", average, _AVERAGES)
    check_choice("multi_class", multi_class, ("ovr", "ovo", "raise"))
    truth, classes = encode_truth(y_true, device_of(y_score, y_true), labels)
    if len(classes) > 2 and (multi_class == "raise" or max_fpr not in (None, 1)):
        option = "multi_class='raise'" if multi_class == "raise" else "max_fpr"
        raise InputError(f"With {option}, ROC AUC needs two classes, not {len(classes)}.")
    scores, weights = _read(y_score, truth, len(classes)), row_weights(sample_weight, truth)
    formula: Formula = rank_based.roc_auc
    if max_fpr is not None:
        check_number("max_fpr", max_fpr, 0, 1, "(]")
        formula = partial(rank_based.partial_auc, limit=max_fpr)
    elif sample_weight is None and len(truth) >= MIN_ROWS_FOR_VALUE_SORT:
        formula = rank_based.unweighted_auc

    if len(classes) <= 2:
        score = formula(truth, scores, weights)
    elif multi_class == "ovo":
        check_choice("average for 'ovo'", average, _AVERAGES[:2])
        score = rank_based.one_vs_one_auc(truth, scores, weights, average == "weighted")
    else:
        score = _one_vs_rest(formula, truth, scores, weights, average)
    warn_undefined(
        score.isnan(),
        "ROC AUC is not defined when y_true has one class or lacks one, or a score is NaN.",
    )
    return as_result(score, y_true, y_score)


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> Any:
    """``sum(precision * gain in recall)`` over the thresholds, from 0 to 1 (best).

    Chance is the share of events. Use it in place of ROC AUC when events are rare and the top of
    the list matters. Without events it is 0, with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_score : array-like of shape (..., N) or (..., N, K)
        The score of ``pos_label`` among two classes, or a column for each class in sorted order.
    average : {"macro", "weighted", "micro"} or None, default="macro"
        For more than two classes: take the mean over the classes, plain or weighted by their rows;
        pool their scores; or return a value for each.
    pos_label : int, float, bool or str, default=1
        The positive class, of two.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch, and for each class if ``average`` is None.

    Examples
    --------
    >>> average_precision_score([0, 1, 0, 1], [1, 2, 3, 4]) == (1 + 2 / 3) / 2
    True
    """
    check_choice("average", average, _AVERAGES)
    truth, classes = encode_truth(y_true, device_of(y_score, y_true))
    scores, weights = _read(y_score, truth, len(classes)), row_weights(sample_weight, truth)

    def formula(events: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
        none = ~(events * weights).any()
        warn_undefined(none, "Average precision is not defined without events, and is set to 0.")
        return rank_based.average_precision(events, scores, weights).masked_fill(none, 0)

    if len(classes) <= 2:
        score = formula((truth == positive_index(pos_label, classes)).double(), scores, weights)
    elif pos_label != 1:
        raise InputError(f"pos_label needs two classes, but y_true has {len(classes)}.")
    else:
        score = _one_vs_rest(formula, truth, scores, weights, average)
    return as_result(warn_of_nan(score, "Average precision"), y_true, y_score)


def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
) -> Any:
    """``FP / (FP + TN)`` and ``TP / (TP + FN)``, from 0 to 1, when ``y_score >= threshold``.

    Use it to choose a threshold that trades false alarms for misses.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_score : array-like of shape (..., N)
        The score of the positive class. Leading axes are a batch.
    pos_label : int, float, bool or str, default=None
        The positive class; by default the second of two.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    drop_intermediate : bool, default=True
        Leave out points that lie midway between their neighbours.

    Returns
    -------
    fpr, tpr, thresholds : ndarray or Tensor
        The thresholds fall from infinity. A batch gives a list of these triples.

    Examples
    --------
    >>> roc_curve([0, 1, 0, 1], [1, 2, 3, 3])
    (array([0. , 0.5, 0.5, 1. ]), array([0. , 0.5, 1. , 1. ]), array([inf,  3.,  2.,  1.]))
    """
    events, batch, weights = _read_curve(y_true, y_score, pos_label, sample_weight)

    def curve(scores: Tensor) -> tuple[Any, ...]:
        points = _running_counts(events, scores, weights)
        if drop_intermediate and points.shape[1] > 2:
            points = points[:, pad(points[:2].diff(n=2).any(0), (1, 1), value=True)]
        counts, thresholds = pad(points[:2], (1, 0)), pad(points[2], (1, 0), value=torch.inf)
        warn_undefined(counts[:, -1] == 0, "The ROC curve is not defined for one class.")
        return tuple(
            as_result(v, y_true, y_score) for v in (*(counts / counts[:, -1:]), thresholds)
        )

    return map_over_batch(curve, batch)


def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
) -> Any:
    """``TP / (TP + FP)`` and ``TP / (TP + FN)``, from 0 to 1, when ``y_score >= threshold``.

    Use it to choose a threshold for a rare event.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_score : array-like of shape (..., N)
        The score of the positive class. Leading axes are a batch.
    pos_label : int, float, bool or str, default=None
        The positive class; by default the second of two.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    drop_intermediate : bool, default=False
        Keep only the ends of each run of equal recall.

    Returns
    -------
    precision, recall, thresholds : ndarray or Tensor
        The thresholds rise. The last point, of precision 1 and recall 0, has none. A batch gives a
        list of these triples.

    Examples
    --------
    >>> precision_recall_curve([0, 1], [1, 2])
    (array([0.5, 1. , 1. ]), array([1., 1., 0.]), array([1., 2.]))
    """
    events, batch, weights = _read_curve(y_true, y_score, pos_label, sample_weight)

    def curve(scores: Tensor) -> tuple[Any, ...]:
        points = _running_counts(events, scores, weights)
        if drop_intermediate and points.shape[1] > 2:
            points = points[:, pad(points[1, 2:] != points[1, :-2], (1, 1), value=True)]
        false, true, thresholds = points.flip(1)
        warn_undefined(true[0] == 0, "Recall is not defined without events, and is set to 1.")
        precision = pad(true / (true + false), (0, 1), value=1)
        recall = pad((true / true[0]).nan_to_num(1), (0, 1))
        return tuple(as_result(v, y_true, y_score) for v in (precision, recall, thresholds))

    return map_over_batch(curve, batch)


def _read(y_score: Any, truth: Tensor, classes: int) -> Tensor:
    scores, rows = as_float_tensor("y_score", y_score, truth.device), len(truth)
    if classes > 2 and scores.shape == (rows,):
        raise InputError(
            f"One score for each row needs two classes, but y_true has {classes}. Pass a column "
            "for each class."
        )
    if classes > 2 or (scores.ndim == 2 and len(scores) == rows and 2 < scores.shape[1] != rows):
        check_columns("y_score", scores, rows, classes)
        return scores
    if rows != 2 and scores.shape == (rows, 2):
        raise InputError(f"Two classes take one score for each of {rows} rows: y_score[:, 1].")
    return with_rows_last("y_score", scores, rows)


def _one_vs_rest(
    formula: Formula, truth: Tensor, scores: Tensor, weights: Tensor, average: str | None
) -> Tensor:
    classes = scores.shape[-1]
    if average == "micro":
        events = truth[:, None] == torch.arange(classes, device=truth.device)
        shares = weights[:, None].expand_as(events)
        return formula(events.flatten().double(), scores.flatten(-2), shares.flatten())
    each = rank_based.score_each_class(formula, truth, scores, weights)
    if average == "weighted":
        return pointwise.masked_mean(each, class_sums(truth, weights, classes))
    return each.mean(-1) if average else each


def _read_curve(
    y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """Which rows are events, their scores and their weights, without rows of weight zero."""
    truth, classes = encode_truth(y_true, device_of(y_score, y_true))
    events = truth == positive_index(pos_label, classes)
    scores, weights = _read(y_score, truth, 2), row_weights(sample_weight, truth)
    if len(unknown := scores.isnan().nonzero()):
        raise InputError(f"y_score has no value in row {int(unknown[0, -1])}.")
    kept = weights.nonzero()[:, 0]
    return events[kept], scores[..., kept], weights[kept]


def _running_counts(events: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """The false positives, true positives and threshold (3, T) at each distinct score, falling."""
    ranked, order = sorted_with_order(-scores)
    counts = running_sum(torch.stack([~events[order], events[order]]) * weights[order])
    ends = pad(ranked[1:] != ranked[:-1], (0, 1), value=True)
    return torch.cat([counts, -ranked[None]])[:, ends]
