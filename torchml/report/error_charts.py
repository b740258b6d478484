"""Charts of where a model errs: gains, actual against expected, and scores by segment."""

from typing import Any

import numpy as np

from torchml.auto.diagnostics.gains import Band
from torchml.auto.diagnostics.segments import Segment
from torchml.report.charts import FAINT, Charts, label_axes, legend_above, plain_numbers
from torchml.report.style import BETTER, WORSE, short_label

MOST_SEGMENTS_DRAWN = 12
_SMALL, _ROW = 3.4, 0.2  # inches


def draw_gains(charts: Charts, bands: list[Band], found: str) -> None:
    """Draw the share of what is to be ``found`` against the share of rows that are taken."""
    tops, gains = 100 * np.array([(0, 0), *((own.top, own.gain) for own in bands)]).T
    alt = f"The share of {found} that the rows with the highest predictions hold."
    with charts.draw("gains", "Gains", alt, 2.9) as ax:
        ax.plot([0, 100], [0, 100], "--", color=FAINT, linewidth=1)
        ax.plot(tops, gains, "o-", color=BETTER)
        label_axes(ax, "% of rows, from the highest prediction", f"% of {short_label(found, 24)}")


def draw_bands(charts: Charts, name: str, bands: list[Band], quantity: str) -> None:
    """Draw the mean of the target and of the predictions in each band."""
    alt = f"The actual and the predicted {quantity}, in bands from the lowest prediction up."
    with charts.draw(name, "Actual against expected", alt, 2.9) as ax:
        at = np.arange(len(bands), 0, -1)
        (predicted,) = ax.plot(at, [own.predicted for own in bands], color=WORSE)
        (actual,) = ax.plot(at, [own.actual for own in bands], "o", color=BETTER, markersize=5)
        ax.set(xticks=at, xlabel="band, from the lowest prediction", ylabel=short_label(quantity))
        plain_numbers(ax.yaxis, 4)
        legend_above(ax, {actual: "actual", predicted: "predicted"})


def draw_means(charts: Charts, segments: list[Segment], quantity: str) -> str:
    """Draw the actual and the predicted mean of each segment of a column. Returns its name."""
    column, segments = segments[0].column, segments[:MOST_SEGMENTS_DRAWN]
    name, alt = f"actual and expected by {column}", f"Actual and predicted {quantity} by {column}."
    with charts.draw(name, column, alt, 0.95 + _ROW * len(segments), _SMALL) as ax:
        rows = _label_rows(ax, segments, short_label(quantity))
        (actual,) = ax.plot([own.actual for own in segments], rows, "o", color=BETTER, markersize=6)
        means = [own.predicted for own in segments]
        (predicted,) = ax.plot(means, rows, "|", color=WORSE, markersize=11, markeredgewidth=2)
        legend_above(ax, {actual: "actual", predicted: "predicted"})
    return name


def draw_segment_scores(
    charts: Charts, segments: list[Segment], metric: str, overall: float
) -> str:
    """Draw each segment's score with its interval, beside that of all rows. Returns its name."""
    column, segments = segments[0].column, segments[: 2 * MOST_SEGMENTS_DRAWN]
    name, alt = f"{metric} by {column}", f"The {metric} for each part of {column}, with intervals."
    with charts.draw(name, name, alt, 0.7 + _ROW * len(segments)) as ax:
        rows = _label_rows(ax, segments, metric)
        ax.axvline(overall, linestyle="--", color=FAINT, linewidth=1)
        ax.hlines(rows, [own.low for own in segments], [own.high for own in segments], BETTER)
        ax.plot([own.scores[metric] for own in segments], rows, "o", color=BETTER)
    return name


def draw_steps(charts: Charts, segments: list[Segment], metric: str) -> None:
    """Draw a forecast's score at each number of steps ahead."""
    alt = f"The {metric} of the forecasts at each number of steps ahead."
    with charts.draw("error by step", "Error by step", alt, 2.7) as ax:
        ax.plot([own.scores[metric] for own in segments], "o-", color=BETTER)
        at = range(0, len(segments), -(-len(segments) // 8))
        ax.set_xticks(at, [segments[index].segment.split(" to ")[0] for index in at])
        ax.set(xlabel="steps ahead", ylabel=metric)
        ax.set_ylim(bottom=min(0, ax.get_ylim()[0]), top=1.05 * ax.get_ylim()[1])
        plain_numbers(ax.yaxis, 4)


def bin_label(label: str) -> str:
    """The label of a level or a range, short enough for an axis."""
    return short_label(label.replace(" to under ", " to ").replace(" to before ", " to "), 24)


def _label_rows(ax: Any, segments: list[Segment], across: str) -> np.ndarray:
    rows = -np.arange(len(segments))
    ax.set_yticks(rows, [bin_label(own.segment) for own in segments])
    ax.set(ylim=(rows[-1] - 0.6, 0.6), xlabel=across)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y")
    plain_numbers(ax.xaxis, 3)
    return rows
