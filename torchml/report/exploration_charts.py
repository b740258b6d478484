"""The charts of an exploration, drawn from counts and quantiles alone."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from torchml.eda.associations import GroupSummary
from torchml.eda.profiles import Bars, Histogram
from torchml.eda.trend import Trend
from torchml.preprocess.calendar import DAY
from torchml.preprocess.formatting import share_of
from torchml.report.charts import FAINT, PALETTE, legend_above, plain_numbers
from torchml.report.style import BETTER, WORSE, short_label

_DRAWABLE_DAYS = (-719_162, 2_932_896)  # the years 1 to 9999


def _label(text: str) -> str:
    """Shorten a label to leave room for the plot. The middle goes, since the ends tell more."""
    text = " ".join(text.split())
    return short_label(text if len(text) <= 20 else f"{text[:11]}…{text[-8:]}") or "(empty)"


def _rows(ax: Any, labels: list[str]) -> range:
    """Name the rows of a horizontal plot, from the top."""
    ax.set_yticks(positions := range(len(labels)), labels)
    ax.tick_params(axis="y", length=0)
    ax.yaxis.set_label_coords(0, 0.5)  # or Matplotlib measures every name to place no label
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return positions


def _time_axis(ax: Any, seconds: np.ndarray) -> np.ndarray:
    days = np.clip(seconds / DAY, *_DRAWABLE_DAYS)
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    ax.margins(x=0)
    return days


def histogram(ax: Any, distribution: Histogram, is_date: bool) -> None:
    edges = _time_axis(ax, distribution.edges) if is_date else distribution.edges
    ax.stairs(distribution.counts, edges, fill=True, color=BETTER)
    if not is_date:
        plain_numbers(ax.xaxis, 4)
        ax.xaxis.get_major_locator().set_params(integer=edges[1] - edges[0] == 1)
    plain_numbers(ax.yaxis, 3)
    ax.yaxis.get_major_locator().set_params(integer=True)
    ax.set_ylabel("rows")
    ax.xaxis.set_label_coords(0.5, 0)


def _labelled_bars(ax: Any, names: list[str], sizes: Any, notes: list[str], colours: Any) -> None:
    positions = _rows(ax, [_label(name) for name in names])
    ax.hlines(positions, 0, sizes, colors=colours, linewidth=10)
    most = max(sizes)
    for position, size, note, colour in zip(positions, sizes, notes, colours, strict=True):
        ink = {"color": WORSE} if colour == WORSE else {}
        ax.text(size + 0.02 * most, position, note, va="center", size=8, in_layout=False, **ink)
    ax.set(xlim=(0, 1.45 * most), xticks=[])
    ax.spines["bottom"].set_visible(False)


def bars(ax: Any, distribution: Bars) -> None:
    pairs = zip(distribution.counts, distribution.is_sparse, strict=True)
    notes = [f"{count:,}{' (rare)' * is_sparse}" for count, is_sparse in pairs]
    colours = [WORSE if is_sparse else BETTER for is_sparse in distribution.is_sparse]
    _labelled_bars(ax, distribution.labels, distribution.counts, notes, colours)


def missing_values(ax: Any, missing: dict[str, int], rows: int) -> None:
    notes = [share_of(count, rows) for count in missing.values()]
    _labelled_bars(ax, list(missing), list(missing.values()), notes, [BETTER] * len(notes))


def _group_rows(ax: Any, summary: GroupSummary) -> np.ndarray:
    pairs = zip(summary.labels, summary.rows, strict=True)
    ax.grid(axis="x")
    return np.array(_rows(ax, [f"{_label(label)} ({rows:,})" for label, rows in pairs]))


def boxes(ax: Any, summary: GroupSummary) -> None:
    """Draw a box plot of numbers for each group."""
    positions, (low, first, median, third, high) = _group_rows(ax, summary), summary.values.T
    ax.hlines(positions, low, high, color=BETTER, linewidth=1)
    ax.barh(positions, third - first, 0.62, first, color="#cfe4f2", edgecolor=BETTER, zorder=2)
    ax.vlines(median, positions - 0.31, positions + 0.31, color=WORSE, linewidth=2, zorder=3)
    ax.use_sticky_edges = False
    plain_numbers(ax.xaxis, 4)
    ax.set_xlabel(short_label(summary.name))


def shares(ax: Any, summary: GroupSummary) -> None:
    """Draw a stacked bar of the levels' shares for each group."""
    positions, starts = _group_rows(ax, summary), summary.values.cumsum(1) - summary.values
    for part, start, colour in zip(summary.values.T, starts.T, PALETTE, strict=False):
        ax.hlines(positions, start, start + part, color=colour, linewidth=11)
    ax.set_xlim(0, 1 if summary.levels[1:] else None)
    _shares_axis(ax, ax.xaxis, summary.levels)


def _shares_axis(ax: Any, axis: Any, levels: list[str]) -> None:
    axis.get_major_locator().set_params(nbins=4, steps=[1, 2, 2.5, 5, 10])
    axis.set_major_formatter(PercentFormatter(1))
    axis.set_label_text("share of rows" if levels[1:] else f"share that is {_label(levels[0])}")
    if levels[1:]:
        pairs = zip(PALETTE, levels, strict=False)
        legend_above(ax, {Patch(color=colour): _label(part) for colour, part in pairs})


def over_time(ax: Any, trend: Trend, target: str) -> None:
    times = _time_axis(ax, trend.times) if trend.is_date else trend.times
    ax.plot(times, trend.means, marker="o" if len(times) <= 30 else None)
    ax.grid(axis="y")
    ax.set_xlabel(short_label(trend.time))
    if not trend.is_date:
        plain_numbers(ax.xaxis)
    if trend.levels:
        ax.set_ylim(0, None)
        _shares_axis(ax, ax.yaxis, trend.levels)
    else:
        plain_numbers(ax.yaxis)
        ax.set_ylabel(f"mean {short_label(target)}")


def heatmap(ax: Any, correlations: pd.DataFrame) -> None:
    """Draw the lower triangle of ``correlations``, since the upper one repeats it."""
    values, names = correlations.to_numpy()[1:, :-1], [_label(name) for name in correlations]
    values = np.where(np.tri(len(values), dtype=bool), values, np.nan)
    mesh = ax.pcolormesh(values, cmap="RdBu", vmin=-1, vmax=1, edgecolor="white", linewidth=0.5)
    centres = np.arange(len(values)) + 0.5
    ax.set_yticks(centres, names[1:])
    ax.set_xticks(centres, names[:-1], rotation=60, ha="right", rotation_mode="anchor")
    ax.tick_params(length=0)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    is_roomy = len(values) < 12
    for row, column in np.argwhere(np.abs(values) >= (0 if is_roomy else 0.5)):
        value = values[row, column]
        text = f"{round(value, 2) + 0:.2f}".replace("0.", ".").replace("1.00", "1")
        ink = {"color": "white"} if abs(value) >= 0.5 else {}
        style = {"size": 8 if is_roomy else 7, "in_layout": False, **ink}
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", **style)
    scale = ax.inset_axes((0.62, 0.95, 0.34, 0.03) if values[1:].size else (0.2, 1.2, 0.6, 0.05))
    bar = ax.figure.colorbar(mesh, scale, orientation="horizontal", ticks=[-1, 0, 1])
    bar.outline.set_edgecolor(FAINT)
