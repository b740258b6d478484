"""The section on the reasons for a model's predictions: contributions, and any coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D
from scipy.stats import rankdata

from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.explaining.coefficients import coefficients_of
from torchml.auto.explaining.explanations import ContributionSummary, summarize_contributions
from torchml.auto.inputs.background import Background
from torchml.auto.monitoring.rows import target_names
from torchml.auto.summary import Summary
from torchml.report.charts import FAINT, Charts, legend_above, plain_numbers
from torchml.report.error_view import Table
from torchml.report.style import short_label
from torchml.report.wording import percent, rounded

_MOST_COLUMNS, _MOST_TERMS, _MOST_OUTPUTS = 12, 400, 8
_NO_ORDER = "#7f8a95"  # the colour of a level or of an empty cell


@dataclass(frozen=True)
class ReasonView:
    """What the report shows of the contributions and the coefficients."""

    quantity: str  # that the contributions are to
    shares: Table
    coefficients: Table
    linear_member: str = ""
    linear_weight: float = 1.0
    linear_scale: str = ""  # what its coefficients add to


def reason_view(
    charts: Charts, predictor: Predictor, summary: Summary, background: Background | None
) -> ReasonView:
    """Draw its chart too."""
    found, quantity = summarize_contributions(predictor, background), _quantity(summary)
    shares: Table = [], []
    if found and background and found.shares.any():
        sizes, is_one = np.abs(found.contributions[:, 0]).mean(0), not summary.targets
        rows = [
            [name, percent(share), *[rounded(size, sizes[0])] * is_one]
            for name, share, size in zip(found.names, found.shares, sizes, strict=True)
        ]
        shares = ["column", "share", *["mean size"] * is_one], rows[:_MOST_COLUMNS]
        _draw(charts, found, background, quantity)
    linear = coefficients_of(predictor, summary.winner, target_names(summary))
    if linear is None:
        return ReasonView(quantity, shares, ([], []))
    table = linear.table.iloc[:, : 1 + _MOST_OUTPUTS]
    ranks = {name: rank for rank, name in enumerate(["", *(found.names if found else ())])}
    order = np.argsort([ranks.get(name, len(ranks)) for name in table["column"]], kind="stable")
    values = table.iloc[order, 1:]
    values = values[values.any(axis=1)][:_MOST_TERMS]
    header = ["term", *(name.removeprefix("coefficient_") for name in values.columns)]
    rows = [
        [str(term), *map(rounded, own)]
        for term, own in zip(values.index, values.to_numpy(), strict=True)
    ]
    member = linear.member
    return ReasonView(quantity, shares, (header, rows), member.name, member.weight, linear.scale)


def _quantity(summary: Summary) -> str:
    if summary.task == "regression":
        target = summary.targets[0] if summary.targets else summary.target or "y"
        return f"{target} per {summary.exposure}" if summary.exposure else target
    if summary.positive is None:
        return "the predicted class's probability"
    return f"the probability of “{summary.positive}”"


def _draw(
    charts: Charts, found: ContributionSummary, background: Background, quantity: str
) -> None:
    """A dot for each background row, coloured by the rank of its cell if that is a number."""
    names, colours = found.names[:_MOST_COLUMNS], colormaps["coolwarm"]
    alt = f"The contributions of each column to {quantity}. {names[0]} has the largest."
    with charts.draw("contributions", "Contributions", alt, 0.95 + 0.25 * len(names)) as ax:
        ax.axvline(0, color=FAINT, linewidth=1)
        values = found.contributions[:, 0, : len(names)].T
        rows = np.random.default_rng(0).uniform(-0.25, 0.25, values.shape)
        shades = np.concatenate(
            [_ranks(background.cells.get(name), values.shape[1]) for name in names]
        )
        painted = colours.with_extremes(bad=_NO_ORDER)(shades)
        rows -= np.arange(len(names))[:, None]
        ax.scatter(values.ravel(), rows.ravel(), 9, painted, linewidths=0, rasterized=True)
        ax.set_yticks(-np.arange(len(names)), [short_label(name, 22) for name in names])
        ax.set(ylim=(0.4 - len(names), 0.6), xlabel="contribution")
        ax.tick_params(axis="y", length=0)
        plain_numbers(ax.xaxis, 3)
        keys: dict[str, Any] = {"low": colours(0.0), "high": colours(1.0), "no number": _NO_ORDER}
        legend_above(
            ax, {Line2D([], [], linewidth=0, marker="o", color=c): k for k, c in keys.items()}
        )


def _ranks(cells: np.ndarray | None, count: int) -> np.ndarray:
    if cells is None or cells.dtype.kind != "f":
        return np.full(count, np.nan)
    ranks = rankdata(cells, "dense", nan_policy="omit") - 1
    return ranks / max(1, np.nan_to_num(ranks).max())
