"""Metrics of predicted classes as a whole. ``y_true`` is (rows,), and ``y_pred`` (..., rows)."""

from typing import Any

import pandas as pd
import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError, check_choice, check_integer, listing
from torchml.core.tensors import to_tensor
from torchml.metrics.formulas import confusion, pointwise
from torchml.metrics.formulas.confusion import ConfusionCounts
from torchml.metrics.labels import (
    check_same_kind,
    encode_pair,
    encode_truth,
    fractions_among,
    indices_of,
    label_array,
    read_labels,
)
from torchml.metrics.validation import (
    as_result,
    map_over_batch,
    row_weights,
    truth_vector,
    warn_undefined,
    with_rows_last,
    zero_division_value,
)

_REPORTED = {
    "precision": confusion.precision,
    "recall": confusion.recall,
    "f1-score": confusion.f_score,
}


def accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, normalize: bool = True
) -> Any:
    """The mean of ``y_true == y_pred``, from 0 to 1 (best); the sum without ``normalize``.

    Use it when classes are of similar size and all mistakes cost the same.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    normalize : bool, default=True
        False gives the weighted count of right predictions.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> accuracy_score(["a", "b", "b", "c"], ["a", "b", "c", "c"])
    0.75
    """
    device = device_of(y_pred, y_true)
    given = truth_vector(y_true)
    if isinstance(given, Tensor) and isinstance(y_pred, Tensor):
        truth, prediction = given.to(device), y_pred.to(device)
        are_labels = not (prediction.is_floating_point() and (prediction.frac() != 0).any())
        are_labels = are_labels or bool(torch.isin(prediction.double(), truth.double()).all())
    else:
        truth, classes = encode_truth(given, device)
        labels = label_array("y_pred", y_pred)
        check_same_kind(classes, labels.flat[:1].tolist())
        codes, found = pd.factorize(labels.ravel(), use_na_sentinel=False)
        prediction = indices_of(found.tolist(), classes, device)[to_tensor(codes, device)]
        prediction = prediction.reshape(labels.shape)
        are_labels = not (pd.isna(found).any() or fractions_among(found.tolist(), classes))
    warn_undefined(
        not are_labels,
        "y_pred holds fractions or missing values, which count as wrong. Turn scores into classes.",
    )
    prediction = with_rows_last("y_pred", prediction, len(truth))
    weights = row_weights(sample_weight, truth)
    if not normalize:
        return as_result(((truth == prediction) * weights).sum(-1), y_true, y_pred)
    return as_result(pointwise.accuracy(truth, prediction, weights), y_true, y_pred)


def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> Any:
    """The mean recall of the K classes in ``y_true``, from 0 to 1 (best). Chance is ``1 / K``.

    Use it in place of accuracy when some classes are rare.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    adjusted : bool, default=False
        Rescale the score so that chance is 0.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    truth, prediction, classes = encode_pair(y_true, y_pred)
    counts = ConfusionCounts.of(truth, prediction, row_weights(sample_weight, truth), len(classes))
    in_truth = counts.positives > 0
    warn_undefined(
        counts.occurs() & ~in_truth,
        "Recall is not defined for the classes of y_pred that y_true lacks. They are left out.",
    )
    score = confusion.averaged(confusion.recall, counts, "macro", in_truth, 0)
    if adjusted:
        count = in_truth.sum(-1)
        warn_undefined(count < 2, "Adjusted balanced accuracy is not defined for one class.")
        score = (count * score - 1) / (count - 1)
    return as_result(score, y_true, y_pred)


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
) -> Any:
    """The count (..., K, K) of rows of class ``i`` that are predicted as ``j``, from 0 upwards.

    Use it to see which classes are taken for which.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    labels : array-like, default=None
        The classes to show, in order. By default, the sorted classes of both inputs.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    normalize : {"true", "pred", "all"}, default=None
        Give shares of each row, of each column, or of the whole.

    Returns
    -------
    matrix : ndarray or Tensor of shape (..., K, K)
        A row for each true class, and a column for each predicted one.

    Examples
    --------
    >>> confusion_matrix(["a", "a", "b"], ["a", "b", "b"])
    array([[1, 1],
           [0, 1]])
    """
    axes = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}
    check_choice("normalize", normalize, [None, *axes])
    truth, prediction, classes = encode_pair(y_true, y_pred)
    shown = classes if labels is None else read_labels(labels)
    indices, size = indices_of(classes, shown, truth.device), len(shown) + 1
    if labels is not None and (indices[truth] == len(shown)).all():
        raise InputError(f"y_true holds none of the labels {listing(shown)}.")
    cells = indices[truth] * size + indices[prediction]
    counts = confusion.class_sums(cells, row_weights(sample_weight, truth), size * size)
    matrix = counts.reshape(*counts.shape[:-1], size, size)[..., :-1, :-1].contiguous()
    if normalize:
        totals = matrix.sum(axes[normalize], keepdim=True)
        warn_undefined(totals == 0, "Shares are not defined for a class without rows, and are 0.")
        matrix = matrix / totals.where(totals > 0, 1)
    return as_result(
        matrix if normalize or sample_weight is not None else matrix.long(), y_true, y_pred
    )


def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Precision, recall and F1 (from 0 to 1) and the rows of each class, with their averages.

    Use it for a first look at a classifier.

    Parameters
    ----------
    y_true : array-like of shape (N,)
        The true labels.
    y_pred : array-like of shape (..., N)
        The predicted labels. Leading axes are scored as a batch.
    labels : array-like, default=None
        The classes to show, in order. By default, the sorted classes of both inputs.
    target_names : list of str, default=None
        What to call each class.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    digits : int, default=2
        Decimal places in the text.
    output_dict : bool, default=False
        Return nested dictionaries, not text.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        What stands for 0 / 0. "warn" is 0 with a warning, and means leave out NaN.

    Returns
    -------
    report : str or dict
        The scores of each class and their averages. A batch gives a list of reports.

    Examples
    --------
    >>> report = classification_report(["a", "a", "b"], ["a", "b", "b"], output_dict=True)
    >>> report["a"]["precision"], report["a"]["recall"], report["macro avg"]["support"]
    (1.0, 0.5, 3.0)
    """
    check_integer("digits", digits, 0)
    truth, predictions, classes = encode_pair(y_true, y_pred)
    weights = row_weights(sample_weight, truth)
    shown = classes if labels is None else read_labels(labels)
    names = [str(name) for name in (shown if target_names is None else target_names)]
    if len(names) != len(shown):
        raise InputError(f"target_names has {len(names)} names for the classes {listing(shown)}.")
    indices = indices_of(shown, classes, truth.device)

    def report(prediction: Tensor) -> Any:
        counts = ConfusionCounts.of(truth, prediction, weights, len(classes) + 1).select(indices)
        each, averages = _report_rows(counts, zero_division)
        if set(classes) <= set(shown):
            averages = {"accuracy": averages.pop("micro avg"), **averages}
        rows = [*zip(names, each, strict=True)]
        if not output_dict:
            return _report_text(rows, averages, digits, whole=sample_weight is None)
        columns = [*_REPORTED, "support"]
        return {name: dict(zip(columns, row, strict=True)) for name, row in rows} | {
            name: row[0] if name == "accuracy" else dict(zip(columns, row, strict=True))
            for name, row in averages.items()
        }

    return map_over_batch(report, predictions)


def _report_rows(counts: ConfusionCounts, zero_division: Any) -> tuple[list[Any], dict[str, Any]]:
    undefined = (counts.positives == 0) | (counts.true_positives + counts.false_positives == 0)
    reason = "Precision or recall is not defined for a class that is never predicted or never true"
    fill, every = zero_division_value(zero_division, undefined, reason), torch.ones_like(undefined)

    def row(average: str | None) -> Any:
        rates = [
            confusion.averaged(rate, counts, average, every, fill) for rate in _REPORTED.values()
        ]
        return torch.stack(
            [*rates, counts.positives.sum() if average else counts.positives], -1
        ).tolist()

    return row(None), {f"{average} avg": row(average) for average in ("micro", "macro", "weighted")}


def _report_text(rows: list[Any], averages: dict[str, Any], digits: int, whole: bool) -> str:
    width = max(len(name) for name in [*averages, *dict(rows)])

    def line(name: str, cells: list[str]) -> str:
        return name.rjust(width) + " " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def scores(name: str, row: list[float], blanks: int = 0) -> str:
        rates = [""] * blanks + [f"{rate:.{digits}f}" for rate in row[blanks:3]]
        return line(name, [*rates, f"{row[3]:.{0 if whole else digits}f}"])

    each = "".join(scores(*row) for row in rows)
    means = "".join(scores(name, row, 2 * (name == "accuracy")) for name, row in averages.items())
    return "\n".join([line("", [*_REPORTED, "support"]), each, means])
