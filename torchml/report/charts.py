"""The charts of a page: Matplotlib figures in one style, each with a copy for the browser."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import FuncFormatter, NullLocator

from torchml.core.errors import printable
from torchml.preprocess.formatting import number_text
from torchml.report.style import BETTER, WORSE

# Colours that people with any common colour blindness can tell apart.
PALETTE = (BETTER, WORSE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#666666")
FAINT, _INK = "#b4bcc4", "#39434d"
# In inches. At this width the text is still legible on a phone.
WIDTH = 4.0
_STYLE = {
    "text.parse_math": False,
    # The browser sets the text, so it shows every script that the reader has a font for.
    "svg.fonttype": "none",
    "svg.hashsalt": "torchml",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # or every drawing would search for the title's position
    "axes.edgecolor": FAINT,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    **dict.fromkeys(("xtick.color", "ytick.color"), FAINT),
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), _INK
    ),
}


class _ShownFigure(Figure):
    """Shows in a notebook whether or not pyplot has been imported."""

    def _repr_svg_(self) -> str:
        with _styled():
            return _svg(self).decode()


@dataclass(frozen=True)
class Chart:
    """A figure, and what the ``figure`` macro needs to show it."""

    figure: Figure
    title: str
    alt: str
    address: str


class Charts(dict[str, Chart]):
    """Charts by name, in the order in which they were drawn."""

    @contextmanager
    def draw(
        self, name: str, title: str, alt: str, height: float = 2.8, width: float = WIDTH
    ) -> Iterator[Any]:
        """Axes to draw on. ``alt`` says what the chart shows to a reader who cannot see it.

        Text is never read as a formula here, so a logarithmic axis needs :func:`plain_numbers`.
        """
        with _styled():
            figure = _ShownFigure((width, height))
            FigureCanvasSVG(figure)
            yield figure.add_subplot()
            _lay_out(figure)
            address = f"data:image/svg+xml;base64,{base64.b64encode(_svg(figure)).decode()}"
            # A page has the title as text, which wraps. The figure on its own needs it too.
            figure.suptitle(printable(title), fontsize=10)
            figure.set_layout_engine("tight")
        self[name] = Chart(figure, title, alt, address)


def plain_numbers(axis: Any, ticks: int = 5) -> None:
    """Label a linear or logarithmic ``axis`` with about ``ticks`` numbers such as 250k or 0.01."""
    axis.set_minor_locator(NullLocator())
    axis.get_major_locator().set_params(
        **{"numticks": ticks + 1}
        if axis.get_scale() == "log"
        else {"nbins": ticks + 1, "steps": [1, 2, 5, 10]}
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value, axis)))


def label_axes(ax: Any, across: str, up: str) -> None:
    """Name two numeric axes, and give each a few plain numbers."""
    ax.set(xlabel=across, ylabel=up)
    plain_numbers(ax.xaxis, 4)
    plain_numbers(ax.yaxis, 4)


def legend_above(ax: Any, labels: dict[Any, str], title: str | None = None) -> None:
    """A key to some artists, where it hides no data, in as many columns as fit."""
    room = 14 * ax.figure.get_figwidth() - 8  # in characters
    ax.legend(
        labels,
        # A legend would leave out a name that starts with an underscore.
        [" " * label.startswith("_") + label for label in labels.values()],
        title=title,
        ncols=max(1, int(room // (max(map(len, labels.values())) + 5))),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        columnspacing=1,
        handlelength=1.2,
        handletextpad=0.5,
        labelspacing=0.3,
    )


def _tick(value: float, axis: Any) -> str:
    low, high = sorted(axis.get_view_interval())
    logarithmic = axis.get_scale() == "log"
    if not logarithmic and abs(value) < 1e-9 * (high - low):
        return "0"
    reach = value if logarithmic else high - low
    for size, suffix in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if 5 * size <= reach < 5e3 * size:
            return f"{value / size:,.10g}{suffix}"
    return number_text(value)


@contextmanager
def _styled() -> Iterator[None]:
    """The style of every page, whatever the user's own Matplotlib settings are."""
    defaults = dict.items(matplotlib.rcParamsDefault)
    style: Any = {key: value for key, value in defaults if not key.startswith("backend")} | _STYLE
    with warnings.catch_warnings(), matplotlib.rc_context(style):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _lay_out(figure: Figure) -> None:
    """Make room for the labels. A layout engine measures them several times, which is slow."""
    if len(figure.axes) > 1:
        TightLayoutEngine(pad=0.4).execute(figure)
        return
    figure.subplots_adjust(0.2, 0.2, 0.95, 0.95)
    inner, outer = figure.axes[0].bbox, figure.axes[0].get_tightbbox(for_layout_only=True)
    assert outer is not None
    margins = np.abs(np.subtract(outer.extents, inner.extents))
    margins += np.array([4, 3, 8, 4]) * figure.dpi / 72
    left, bottom, right, top = (margins / np.tile(figure.bbox.size, 2)).clip(
        max=[0.6, 0.6, 0.35, 0.35]
    )
    figure.subplots_adjust(left, bottom, 1 - right, 1 - top)


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    # The resolution is that of artists drawn with ``rasterized=True``.
    figure.savefig(file, format="svg", dpi=200, metadata=unsigned)
    return file.getvalue()
