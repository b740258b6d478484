"""Charts of permutation importance and partial dependence."""

from typing import Any

import numpy as np

from torchml.auto.diagnostics.importance import ColumnImportance, PartialDependence
from torchml.preprocess.calendar import DAY
from torchml.report.charts import PALETTE, Charts, label_axes, legend_above, plain_numbers
from torchml.report.style import BETTER, short_label


def draw_importance(charts: Charts, importance: ColumnImportance, metric: str) -> None:
    """Draw each column's mean importance as a bar, and its range over the repeats as a line."""
    importances, names = importance.importances, importance.names
    rows = -np.arange(len(names))
    alt = f"How much worse {metric} gets when each column is shuffled. {names[0]} is first."
    with charts.draw("importance", "Which columns matter", alt, 0.7 + 0.21 * len(rows)) as ax:
        ax.hlines(rows, 0, importances.mean(1), BETTER, linewidth=10, alpha=0.75)
        ax.hlines(rows, importances.min(1), importances.max(1), "black", linewidth=0.8)
        ax.set_yticks(rows, [short_label(name, 22) for name in names])
        ax.set_ylim(rows[-1] - 0.7, 0.7)
        ax.tick_params(axis="y", length=0)
        ax.set_xlabel(f"{metric} worsens by")
        ax.grid(axis="x")
        plain_numbers(ax.xaxis, 3)


def draw_effects(
    charts: Charts, effects: list[PartialDependence], target: str, classes: list[str] | None
) -> None:
    """Draw each partial dependence, all on one scale, so that a steeper line is a larger effect."""
    every = np.concatenate([effect.means.ravel() for effect in effects])
    low, high = every[np.isfinite(every)].min(), every[np.isfinite(every)].max()
    margin = 0.06 * (high - low) or 0.5
    for effect in effects:
        name, is_category = effect.name, effect.kind == "category"
        quantity = f"predicted {short_label(target, 18)}" if classes is None else "probability"
        if classes and len(classes) == 2:
            quantity += f" of {short_label(classes[effect.outputs[0]], 14)}"
        alt = f"The mean {quantity} at each value of {name}."
        with charts.draw(f"effect of {name}", name, alt, 2.3, 3.4) as ax:
            lines = (_draw_levels if is_category else _draw_numbers)(ax, effect, quantity)
            (ax.set_xlim if is_category else ax.set_ylim)(low - margin, high + margin)
            if classes and len(classes) > 2:
                for line, output in zip(lines, effect.outputs, strict=True):
                    line.set(color=PALETTE[output % len(PALETTE)], marker=_marker(output))
                labels = (short_label(classes[output], 12) for output in effect.outputs)
                legend_above(ax, dict(zip(lines, labels, strict=True)))


def _marker(output: int) -> str:
    """The marker that, with its colour, tells a class from the others in every chart."""
    return "osD^v<>pPXh*d"[output // len(PALETTE)]


def _draw_levels(ax: Any, effect: PartialDependence, quantity: str) -> list[Any]:
    order = np.argsort(effect.means[0])
    lines = ax.plot(effect.means.T[order], np.arange(len(order)), "o", markersize=5)
    ax.set_yticks(range(len(order)), [short_label(effect.values[p], 16) for p in order])
    ax.set(ylim=(-0.6, len(order) - 0.4), xlabel=quantity)
    ax.grid(axis="y")
    plain_numbers(ax.xaxis, 3)
    return lines


def _draw_numbers(ax: Any, effect: PartialDependence, quantity: str) -> list[Any]:
    values = effect.values
    lines = ax.plot(values, effect.means.T, "o-", markersize=3)
    label_axes(ax, short_label(effect.name), quantity)
    if effect.kind == "date":
        ticks = np.linspace(values[0], values[-1], 3)
        unit: Any = "D" if values[-1] - values[0] > 3 * DAY else "m"
        dates = np.datetime_as_string(ticks.astype(np.int64).astype("M8[s]"), unit)
        ax.set_xticks(ticks, [date[-11:].replace("T", " ") for date in dates])
    elif len(values) <= 3:
        ax.set_xticks(values)
    return lines
