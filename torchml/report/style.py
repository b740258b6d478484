"""What all plots share. Users' text is drawn as it is, and never read as a formula.

A ``plots`` module draws on a user's own axes, and a ``charts`` module draws for a page.
"""

from typing import Any

from torchml.core.errors import printable

_LONGEST_LABEL = 28
BETTER, WORSE = "#0072b2", "#d55e00"


def plain_axes(ax: Any, size: tuple[float, float]) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short_label(value: Any, most: int = _LONGEST_LABEL) -> str:
    text = printable(" ".join(str(value).split()))
    return text if len(text) <= most else text[: most - 1] + "…"
