"""Plots of a linear model along its penalty, or along the steps of its descent."""

from typing import Any

import numpy as np

from torchml.metrics.scoring import BY_NAME
from torchml.report.style import BETTER, plain_axes, short_label

_MAX_NAMED, _MAX_DRAWN = 10, 300  # as many as there are colours, and as the eye can tell apart
_MAX_LINEAR_STEPS = 200  # past which the first steps, where most happens, would be a sliver


def coefficient_paths(
    strengths: np.ndarray, path: np.ndarray, names: list[str], best: int, parameter: str, ax: Any
) -> Any:
    """Draw a line for each column of ``path`` (H, ·). Those largest at ``best`` are named."""
    ax, order = plain_axes(ax, (8, 5)), np.argsort(strengths)
    shown = _draw_coefficients(ax, strengths[order], path[order], path[best], names)
    kept = f"{np.count_nonzero(path[best]):,} of {path.shape[1]:,} are not zero"
    return _label(ax, strengths, best, parameter, "Coefficients", f", {kept}{shown}")


def descent_paths(
    curves: np.ndarray, names: list[str], losses: list[float], step: str, ax: Any
) -> Any:
    """Draw a line for each column of ``curves`` (S, ·), the coefficients after each ``step``."""
    ax, count = plain_axes(ax, (8, 5)), len(curves)
    shown = _draw_coefficients(ax, np.arange(1, count + 1), curves, curves[-1], names)
    ax.set_xlabel(step)
    if count > _MAX_LINEAR_STEPS:
        ax.set_xscale("log")
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)
    first = f"the first {count:,} of " if count < len(losses) else ""
    ax.set_title(
        f"Coefficients over {first}{len(losses):,} {step}{'s' * (len(losses) > 1)}\n"
        f"The objective went from {losses[0]:.4g} to {losses[-1]:.4g}{shown}",
        fontsize=11,
    )
    return ax


def _draw_coefficients(
    ax: Any, positions: np.ndarray, curves: np.ndarray, chosen: np.ndarray, names: list[str]
) -> str:
    """Draw ``curves``, and name those largest in ``chosen``. Returns a remark on any left out."""
    peaks = np.abs(curves).max(0)
    ranked = np.lexsort((-peaks, -np.abs(chosen)))
    ranked = ranked[peaks[ranked] > 0]
    drawn, marker = curves[:, ranked[:_MAX_DRAWN]], "o" if len(positions) < 5 else None
    if len(ranked) > _MAX_NAMED:
        ax.plot(positions, drawn[:, _MAX_NAMED:], color="#c8c8c8", linewidth=0.6)
    if len(ranked):
        lines = ax.plot(positions, drawn[:, :_MAX_NAMED], marker=marker)
        # A legend would leave out a name that starts with an underscore.
        labels = [f" {short_label(names[index])}" for index in ranked[:_MAX_NAMED]]
        legend = ax.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    ax.set_ylabel("coefficient")
    return f"; the {_MAX_DRAWN} largest are drawn" if len(ranked) > _MAX_DRAWN else ""


def tuning_curve(
    strengths: np.ndarray, scores: np.ndarray, best: int, parameter: str, metric: str, ax: Any
) -> Any:
    """Draw the mean of ``scores`` (H, F) over the folds, in a band of one standard error.

    Better is up for an error too, so that the curves of any two models can be read alike.
    """
    ax, order, folds = plain_axes(ax, (8, 5)), np.argsort(strengths), scores.shape[1]
    means, band = scores.mean(1)[order], ""
    ax.plot(strengths[order], means, color=BETTER, marker="o", markersize=3)
    if folds > 1:
        errors = scores.std(1, ddof=1)[order] / folds**0.5
        ax.fill_between(strengths[order], means - errors, means + errors, color=BETTER, alpha=0.15)
        band = f", ± one standard error over {folds} folds"
    ax.yaxis.set_inverted(metric in BY_NAME and BY_NAME[metric].sign < 0)
    ax.set_ylabel(f"{metric} (better is up)")
    # An offset would show close scores as small or negative numbers.
    ax.ticklabel_format(axis="y", useOffset=False)
    score = f", {metric} is {scores[best].mean():.4g}"
    return _label(ax, strengths, best, parameter, f"Cross-validated score{band}", score)


def _label(ax: Any, strengths: np.ndarray, best: int, parameter: str, title: str, more: str) -> Any:
    """Mark the chosen strength, and label the axis of strengths and the plot."""
    ax.axvline(strengths[best], color="black", linewidth=0.8, linestyle="--")
    if strengths.min() > 0:
        ax.set_xscale("log")
    stronger = "left" if parameter == "C" else "right"
    ax.set_xlabel(f"{parameter} (a stronger penalty is to the {stronger})")
    ax.set_title(f"{title}\nAt the chosen {parameter} of {strengths[best]:.3g}{more}", fontsize=11)
    return ax
