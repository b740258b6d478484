"""How predictions for unseen rows compare with the truth, in arrays of bounded size."""

from dataclasses import dataclass

import numpy as np

from torchml import metrics
from torchml.core.records import storable

_CURVE_POINTS, _MOST_CURVES = 150, 6
_GRID_STEPS = 40  # at most, along the predictions and along the residuals
_LEAST_IN_TREND = 3  # rows in a bin, so that its means are no row's values
_MOST_BINS, _ROWS_A_BIN = 12, 30


@storable
@dataclass(frozen=True)
class RegressionDiagnostics:
    """The errors of predicted numbers, as counts on a grid. No row's target is kept."""

    rows: int
    actual: np.ndarray  # at the centre of each cell that holds rows
    predicted: np.ndarray
    weights: np.ndarray | None  # of the rows in each; None if all are equal
    trend: np.ndarray  # (2, bins) the mean residual along the predictions
    bias: float  # the mean residual
    half_within: float  # the size that half of the residuals stay within
    most_within: float  # and nine in ten
    is_binned: bool = False  # False in a model that was saved with a sample of its rows


@storable
@dataclass(frozen=True)
class ClassCurves:
    """One class against the rest, as the threshold falls."""

    index: int
    roc: np.ndarray  # (2, points)
    precision_recall: np.ndarray  # (2, points)
    auc: float
    average_precision: float


@storable
@dataclass(frozen=True)
class ClassificationDiagnostics:
    """The errors of predicted classes and probabilities."""

    rows: int
    confusion: np.ndarray  # (actual, predicted)
    curves: list[ClassCurves]
    calibration: np.ndarray  # (2, bins) the stated probability, and the share that came true


def diagnose_regression(
    truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> RegressionDiagnostics:
    """The rows in cells of prediction and residual, and the mean residual along the predictions."""
    finite = np.isfinite(predicted)
    truth, predicted, weights = truth[finite], predicted[finite], weights[finite]
    residuals = truth - predicted
    sizes = np.quantile(np.abs(residuals), [0.5, 0.9], weights=weights, method="inverted_cdf")
    cells, cell_of = np.unique(_on_grid(predicted) + 1j * _on_grid(residuals), return_inverse=True)
    return RegressionDiagnostics(
        rows=len(finite),
        actual=cells.real + cells.imag,
        predicted=cells.real.copy(),
        weights=np.bincount(cell_of, weights / weights.mean()),
        trend=_binned(predicted, residuals, weights, _LEAST_IN_TREND),
        bias=float(np.average(residuals, weights=weights)),
        half_within=float(sizes[0]),
        most_within=float(sizes[1]),
        is_binned=True,
    )


def _on_grid(values: np.ndarray) -> np.ndarray:
    """The centre of the cell that holds each value. The width of a cell is a power of √2."""
    span = np.ptp(values) or abs(values[0]) or 1
    step = 2 ** (np.ceil(2 * np.log2(span / _GRID_STEPS)) / 2)
    return (np.floor(values / step) + 0.5) * step


def diagnose_classification(
    truth: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray, weights: np.ndarray,
    positive: int,
) -> ClassificationDiagnostics:  # fmt: skip
    """The confusion matrix, curves and calibration. ``truth`` and ``predicted`` hold class indices.

    Of two classes, the curves and the calibration are the ``positive`` one's. Of more, each of the
    commonest has curves against the rest, and the calibration is that of the predicted class.
    """
    count = probabilities.shape[1]
    cells = np.bincount(truth * count + predicted, weights, count**2).reshape(count, count)
    if count == 2:
        drawn, stated, happened = [positive], probabilities[:, positive], truth == positive
    else:
        drawn = np.argsort(-cells.sum(1), kind="stable")[:_MOST_CURVES].tolist()
        stated, happened = probabilities.max(1), truth == predicted
    curves = [
        _curves(index, truth == index, probabilities[:, index], weights)
        for index in drawn
        if 0 < (truth == index).sum() < len(truth)
    ]
    return ClassificationDiagnostics(len(truth), cells, curves, _binned(stated, happened, weights))


def _curves(index: int, events: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> ClassCurves:
    false_positive_rates, true_positive_rates, _ = metrics.roc_curve(
        events, scores, sample_weight=weights
    )
    precision, recall, _ = metrics.precision_recall_curve(events, scores, sample_weight=weights)
    return ClassCurves(
        index,
        _thinned(false_positive_rates, true_positive_rates),
        _thinned(recall[::-1], precision[::-1]),
        float(metrics.roc_auc_score(events, scores, sample_weight=weights)),
        float(metrics.average_precision_score(events, scores, sample_weight=weights)),
    )


def _thinned(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Points (2, ·) of a curve, at even distances along it, so that no corner is cut."""
    points = np.stack([x, y])
    if len(x) <= _CURVE_POINTS:
        return points
    along = np.r_[0, np.abs(np.diff(points)).sum(0).cumsum()]
    return points[:, np.unique(along.searchsorted(np.linspace(0, along[-1], _CURVE_POINTS)))]


def _binned(x: np.ndarray, y: np.ndarray, weights: np.ndarray, least: int = 1) -> np.ndarray:
    """The weighted means (2, ·) of ``x`` and ``y``, in even bins of ``x`` with ``least`` rows."""
    count = int(np.clip(len(x) // _ROWS_A_BIN, 3, _MOST_BINS))
    edges = np.quantile(x, np.arange(1, count) / count, method="lower")
    bins = np.unique(edges.searchsorted(x), return_inverse=True)[1]
    means = np.stack([np.bincount(bins, weights * v) / np.bincount(bins, weights) for v in (x, y)])
    return means[:, np.bincount(bins) >= least]
