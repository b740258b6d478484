"""Plots of clusterings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from torchml.report.style import BETTER, WORSE, plain_axes

_INERTIA, _SILHOUETTE = BETTER, WORSE


def elbow(
    counts: Sequence[int], inertias: Sequence[float], silhouettes: Sequence[float], ax: Any
) -> Any:
    """Draw the inertia against the number of clusters, and the silhouette on a second scale."""
    ax = plain_axes(ax, (7, 4.5))
    ax.plot(counts, inertias, "o-", color=_INERTIA)
    ax.set_ylim(bottom=0)
    ax.set_xlabel("number of clusters")
    ax.set_ylabel("inertia (solid; look for the bend)", color=_INERTIA)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.set_title("Choosing the number of clusters")
    if not np.isnan(silhouettes).all():
        second = ax.twinx()
        second.spines["top"].set_visible(False)
        second.plot(counts, silhouettes, "s--", color=_SILHOUETTE, markersize=4)
        second.set_ylabel("silhouette (dashed; higher is better)", color=_SILHOUETTE)
        best = counts[int(np.nanargmax(silhouettes))]
        ax.axvline(best, color="#999999", linewidth=0.8, zorder=0)
        ax.set_title(f"The silhouette is highest at {best} clusters")
    return ax
