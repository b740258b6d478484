"""Plots of encodings: a map of vectors, and how each encoding compares with one-hot."""

import io
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Bbox

from torchml.report.charts import PALETTE, plain_numbers
from torchml.report.style import BETTER, WORSE, plain_axes, short_label

_LABEL_OFFSETS = [
    (side, rise) for rise in (-3, 4, -10, 13, -19, 22, -28, 31, -37) for side in (5, -5)
]
_LEADER = {"arrowstyle": "-", "linewidth": 0.4, "color": "#999999", "shrinkA": 0}
_NEITHER = "#666666"
_MARKERS, _KIND_MARKERS = "os^D", "ovs^Dx+"
_LABEL_END = 15  # characters, enough for a size such as n_components=8)


def map_of_vectors(vectors: pd.DataFrame, ax: Any) -> Any:
    """A labelled point for each row, on the two axes along which the rows differ most."""
    ax, centred = plain_axes(ax, (9, 7)), (vectors - vectors.mean()).to_numpy()
    left, sizes, _ = np.linalg.svd(np.pad(centred, (0, 2)), full_matrices=False)
    points, shares = (left * sizes)[: len(vectors), :2], sizes**2 / max(sizes @ sizes, 1e-300)
    ax.scatter(*points.T, s=14, color=BETTER)
    ax.margins(0.12)
    ax.set_title(f"Vectors of {short_label(vectors.index.name)}", parse_math=False)
    ax.set_xlabel(f"first axis ({shares[0]:.0%} of the variance)")
    ax.set_ylabel(f"second axis ({shares[1]:.0%})")
    ax.figure.draw_without_rendering()
    taken = [Bbox([at - 3, at + 3]) for at in ax.transData.transform(points)]
    for name, point in zip(vectors.index, points, strict=True):
        text = ax.annotate(
            short_label(name),
            point,
            (0, 0),
            textcoords="offset points",
            fontsize=8,
            parse_math=False,
        )
        text.set_in_layout(False)
        for side, rise in _LABEL_OFFSETS:
            text.set(position=(side, rise), horizontalalignment="left" if side > 0 else "right")
            box = text.get_window_extent()
            if ax.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                taken.append(box)
                if abs(rise) > 12:
                    at = (side, rise + 3)
                    ax.annotate("", point, at, textcoords="offset points", arrowprops=_LEADER)
                break
        else:  # the earlier points have the room
            text.remove()
    return ax


def differences(results: pd.DataFrame, metric: str, sign: int, ax: Any) -> Any:
    """Each encoding's difference from one-hot with its interval, model by model."""
    ax = plain_axes(ax, _size(results))
    digits = max(0, 3 - int(np.floor(np.log10(results["score"].abs().median() or 1))))
    labels = [
        f"{e.model}, {encoding_label(e.encoding)}: {e.score:,.{digits}f}"
        for e in results.itertuples()
    ]
    ax.set_yticks(difference_marks(ax, results, sign), labels, parse_math=False)
    ax.set_xlabel(f"change in {metric} from one-hot ({'right' if sign > 0 else 'left'} is better)")
    ax.set_title(
        "Encodings against one-hot, with 95% intervals\nA filled point differs beyond chance"
    )
    return ax


def encoding_label(encoding: str) -> str:
    """A short name. A long one loses its middle, since those of objects differ at the end."""
    text = short_label(encoding, len(encoding))
    is_short = len(text) <= 2 * _LABEL_END + 1
    return text if is_short else f"{text[:_LABEL_END]}…{text[-_LABEL_END:]}"


def difference_marks(ax: Any, results: pd.DataFrame, sign: int) -> np.ndarray:
    """Draw a row for each result, with a gap between models, and return the rows' heights."""
    rows = -np.arange(len(results)) - 0.7 * pd.factorize(results["model"])[0]
    for entry, row in zip(results.itertuples(), rows, strict=True):
        better = entry.difference * sign > 0
        colour = _NEITHER if not entry.significant else BETTER if better else WORSE
        ax.plot([entry.low, entry.high], [row, row], color=colour, linewidth=2)
        if entry.encoding == "one-hot":
            ax.plot(0, row, "s", color="black", markersize=4)
        fill = "full" if entry.significant else "none"
        ax.plot(entry.difference, row, "o", color=colour, fillstyle=fill, markersize=6)
    ax.axvline(0, color="black", linewidth=0.8, zorder=0)
    return rows


def scores_by_size(results: pd.DataFrame, metric: str, ax: Any) -> Any:
    """Each score against the width of the model's input: a colour by encoding, a shape by model."""
    ax, colours = plain_axes(ax, (8, 5)), kind_colours(results)
    markers = dict(zip(results["model"].unique(), cycle(_MARKERS)))
    for model, own in results.groupby("model", sort=False):
        size_marks(ax, own, colours, markers[model])
    keys: list[Any] = [Patch(color=own, label=short_label(kind)) for kind, own in colours.items()]
    keys += [Line2D([], [], color=_NEITHER, marker=m, ls="", label=k) for k, m in markers.items()]
    legend = ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set(xlabel="columns that the model reads", ylabel=metric, title="Score against size")
    return ax


def kind_colours(results: pd.DataFrame) -> dict[str, str]:
    """A colour for each kind of encoding, which its sizes share. One-hot is black."""
    others = [kind for kind in _kinds(results).unique() if kind != "one-hot"]
    return {"one-hot": "black"} | dict(zip(others, cycle(PALETTE)))


def size_marks(ax: Any, results: pd.DataFrame, colours: dict[str, str], marker: str = "") -> None:
    """Draw one model's scores, with a line through the sizes of each kind of encoding.

    Without one ``marker``, each kind gets its own, so that points which coincide still show.
    """
    markers = dict(zip(colours, cycle(marker or _KIND_MARKERS)))
    for kind, own in results.groupby(_kinds(results), sort=False):
        points = own.sort_values("columns")
        style = {"marker": markers[kind], "markersize": 5, "linewidth": 1, "color": colours[kind]}
        if kind == "one-hot":  # a ring, which shows around any point of the same size and score
            style |= {"markersize": 9, "fillstyle": "none"}
        ax.plot(points["columns"], points["score"], label=kind, **style)
    for side in (-1, 1):  # so that a difference far below the folds' spread looks small
        ax.update_datalim(np.c_[results["columns"], results["score"] + side * results["std"]])
    ax.set_xscale("log")
    ax.margins(0.08)
    plain_numbers(ax.xaxis)
    if results["columns"].max() < 30 * results["columns"].min():  # too narrow for powers of ten
        ax.xaxis.set_major_locator(LogLocator(2))


def _kinds(results: pd.DataFrame) -> pd.Series:
    """The name of each encoding, without its size or an object's parameters."""
    return results["encoding"].str.replace(r"(?<=\w)(:\d+|\(.*\))$", "", regex=True)


def _size(results: pd.DataFrame) -> tuple[float, float]:
    return 8, 1.6 + 0.28 * len(results)


def differences_png(results: pd.DataFrame, metric: str, sign: int) -> bytes:
    figure, file = Figure(_size(results), 120, layout="constrained"), io.BytesIO()
    differences(results, metric, sign, figure.subplots())
    figure.savefig(file, format="png")
    return file.getvalue()
