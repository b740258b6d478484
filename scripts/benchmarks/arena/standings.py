"""The arena's results as ratios to a peer's, and as a plot of error against time."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.arena.entrants import OURS
from benchmarks.arena.tables import DEVELOPMENT, HELD_OUT

_PAIRS = [
    ("standard", "AutoGluon"),
    ("standard", "booster"),
    ("quick", "CatBoost"),
    ("booster", "CatBoost"),
    ("booster", "LightGBM"),
    ("net", "RealMLP"),
    ("best", "best peer"),
]
_MANY_CLASSES = 9
_PLOTTED = ["booster", "quick", "standard", "LightGBM", "CatBoost", "AutoGluon"]


def print_standings(results: pd.DataFrame) -> None:
    errors, seconds = _by_entrant(results)
    cells = errors.map("{:.4g}".format) + seconds.map(" ({:.1f})".format)
    print("\nTest error (and CPU seconds)\n", cells.where(errors.notna(), "").to_string())
    peers = errors.columns.difference([*OURS, "LightGBM"])
    errors["best peer"], seconds["best peer"] = (
        errors[peers].min(axis=1),
        seconds[peers].sum(axis=1),
    )
    groups = {
        "development": list(DEVELOPMENT),
        "held out": list(HELD_OUT),
        "many classes": results.loc[results["classes"] >= _MANY_CLASSES, "table"].unique(),
    }
    print("\nGeometric means of the ratios (and the greatest)")
    for ours, peer in (pair for pair in _PAIRS if set(pair) <= set(errors)):
        for group, tables in groups.items():
            error, time = (
                (own[ours] / own[peer]).reindex(tables).dropna() for own in (errors, seconds)
            )
            if len(error):
                print(
                    f"{ours + ' / ' + peer:22} {group:13} error {_mean(error):.3f} "
                    f"({error.max():.3f}), less on {(error < 1).sum():2} of {len(error):2}; "
                    f"time {_mean(time):.3f} ({time.max():.2f})"
                )


def plot(results: pd.DataFrame, path: Path) -> None:
    """Draw each entrant's mean error against its mean time, on the tables that all have run on."""
    errors, seconds = (own[_PLOTTED].dropna() for own in _by_entrant(results))
    figure = Figure((6.4, 3.6), layout="constrained")
    ax = figure.subplots()
    for name in _PLOTTED:
        at = _mean(seconds[name]), _mean(errors[name] / errors["AutoGluon"])
        colour, label = ("#0072b2", f"torchml {name}") if name in OURS else ("#555555", name)
        ax.plot(*at, "o", color=colour)
        ax.annotate(label, at, (0, 6), textcoords="offset points", ha="center", color=colour)
    ax.set(
        xscale="log", xlabel="CPU seconds on one core", ylabel="test error, with AutoGluon's as 1"
    )
    ax.set_title(f"Geometric means over {len(errors)} tables; down and left is better", size=10)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.12)
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _by_entrant(results: pd.DataFrame) -> list[pd.DataFrame]:
    """The errors and the seconds, each with a row for a table and a column for an entrant."""
    return [results.pivot(index="table", columns="entrant", values=v) for v in ("error", "seconds")]


def _mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
