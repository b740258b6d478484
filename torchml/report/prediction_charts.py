"""Charts of predictions against the truth, for numbers and for classes."""

from typing import Any

import numpy as np

from torchml.auto.diagnostics.predictions import (
    ClassCurves,
    ClassificationDiagnostics,
    RegressionDiagnostics,
)
from torchml.report.charts import FAINT, Charts, label_axes, legend_above
from torchml.report.style import BETTER, WORSE, short_label

MOST_CLASSES_NAMED = 12
_MOST_GROWTH = 5  # of a dot's area, past which it would cover its neighbours


def draw_numbers(charts: Charts, found: RegressionDiagnostics, target: str) -> None:
    """Draw predicted against actual values, and the residuals."""
    actual, predicted, weights = found.actual, found.predicted, found.weights
    area = 18 if len(actual) < 200 else 9
    sizes = area if weights is None else (area * weights / weights.mean()).clip(1, 12 * area)
    if found.is_binned and weights is not None:  # a lone row stays visible beside a crowded cell
        sizes = area * np.sqrt(weights / max(1, weights.max() / _MOST_GROWTH**2)).clip(0.3)
    dots = {"s": sizes, "color": BETTER, "alpha": 0.45, "linewidths": 0, "rasterized": True}
    name = short_label(target)
    alt = f"The actual {target} of each row against its prediction."
    with charts.draw("predicted against actual", "Predicted against actual", alt, 3.2) as ax:
        ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
        ax.plot(ends, ends, color="black", linewidth=0.8)
        ax.scatter(predicted, actual, **dots)
        label_axes(ax, f"predicted {name}", f"actual {name}")
    alt = "Each row's actual value minus its prediction, against the prediction."
    with charts.draw("residuals", "Residuals", alt, 3.2) as ax:
        ax.axhline(0, color="black", linewidth=0.8)
        ax.scatter(predicted, actual - predicted, **dots)
        ax.plot(*found.trend, ".-", color=WORSE)
        label_axes(ax, f"predicted {name}", "actual minus predicted")


def draw_classes(charts: Charts, found: ClassificationDiagnostics, classes: list[str]) -> None:
    """Draw the ROC and precision-recall curves, the calibration and the confusion matrix."""
    curves, shares = found.curves, found.confusion.sum(1) / found.confusion.sum()
    if curves:
        alt = "The true positive rate against the false positive rate, as the threshold falls."
        with charts.draw("roc", "ROC curve", alt, _height(curves)) as ax:
            ax.plot([0, 1], [0, 1], "--", color=FAINT, linewidth=1)
            _curves(ax, curves, classes, "roc", "auc", "AUC")
            label_axes(ax, "false positive rate", "true positive rate")
        alt = "Precision against recall, as the threshold falls."
        with charts.draw(
            "precision and recall", "Precision and recall", alt, _height(curves)
        ) as ax:
            if len(classes) == 2:
                ax.axhline(shares[curves[0].index], linestyle="--", color=FAINT, linewidth=1)
            _curves(ax, curves, classes, "precision_recall", "average_precision", "AP")
            label_axes(ax, "recall", "precision")
    alt = "How often an outcome happened, against the probability that the model gave it."
    with charts.draw("calibration", "Calibration", alt, 3.1) as ax:
        top = min(1, 1.15 * found.calibration.max()) or 1
        ax.plot([0, top], [0, top], "--", color=FAINT, linewidth=1)
        ax.plot(*found.calibration, "o-", color=BETTER)
        label_axes(ax, "predicted probability", "share that came true")
    _draw_confusion(charts, found.confusion, classes)


def _height(curves: list[ClassCurves]) -> float:
    return 2.9 + 0.1 * len(curves)


def _curves(
    ax: Any, curves: list[ClassCurves], classes: list[str], points: str, area: str, called: str
) -> None:
    keys = {}
    for own in curves:
        (line,) = ax.plot(
            *getattr(own, points), drawstyle="default" if points == "roc" else "steps-pre"
        )
        keys[line] = f"{short_label(classes[own.index], 16)}: {called} {getattr(own, area):.3f}"
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend_above(ax, keys)


def _draw_confusion(charts: Charts, cells: np.ndarray, classes: list[str]) -> None:
    count, totals = len(classes), cells.sum(1, keepdims=True)
    shares, is_named = cells / np.where(totals > 0, totals, 1), count <= MOST_CLASSES_NAMED
    alt = "How many rows of each actual class are predicted as each class."
    with charts.draw("confusion", "Confusion", alt, 3.1 if count < 6 else 3.7) as ax:
        ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, rasterized=not is_named)
        ax.invert_yaxis()
        named = np.arange(0, count, -(-count // MOST_CLASSES_NAMED))
        labels = [short_label(classes[index], 14) for index in named]
        is_crowded = max(map(len, labels)) * len(labels) > 30
        ax.set_xticks(named + 0.5, labels, rotation=90 * is_crowded)
        ax.set_yticks(named + 0.5, labels)
        ax.set(xlabel="predicted", ylabel="actual")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        for row, column in np.argwhere(cells + (count < 6)) if is_named else ():
            share, text = shares[row, column], count_text(cells[row, column], count < 6)
            ax.text(
                *(column + 0.5, row + 0.5, f"{text} ({share:.0%})" if count == 2 else text),
                ha="center",
                va="center",
                size=10 if count < 4 else 7.5,
                color="white" if share > 0.55 else "black",
                in_layout=False,
            )


def count_text(count: float, has_room: bool = True) -> str:
    """A number of rows, which weights may have made fractional."""
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if count >= (1e3 * size if has_room else size):
            return f"{count / size:,.0f}{suffix}"
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
