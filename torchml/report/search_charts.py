"""Charts of the search: the leaderboard, each family's tuning, and the Lasso path."""

from typing import Any

import numpy as np

from torchml.auto.diagnostics.coefficient_path import CoefficientPath
from torchml.auto.diagnostics.evidence import CandidateScore
from torchml.auto.summary import Summary
from torchml.report.charts import FAINT, PALETTE, Charts, label_axes, legend_above, plain_numbers
from torchml.report.style import BETTER, WORSE, short_label
from torchml.report.wording import value_text

_MOST_NAMED, _MOST_VARIED = 7, 2


def draw_leaderboard(charts: Charts, summary: Summary, folds: dict[str, Any]) -> None:
    """Draw each model's scores. A beaten baseline would squeeze them, so it is left out."""
    metric, is_beaten = summary.metric, summary.verdict and summary.verdict.beats_baseline
    entries = [e for e in summary.leaderboard if not (e.is_baseline and is_beaten)]
    means, spreads, tests = (
        np.array([getattr(entry.deciding, key) for entry in entries])
        for key in ("cv_score", "cv_std", "test_score")
    )
    is_drawn, rows = _on_the_scale(means, summary), -np.arange(len(entries))
    alt = f"The {metric} of each model on each fold, its mean and spread, and its test score."
    with charts.draw("leaderboard", "Scores and their spread", alt, 0.95 + 0.27 * len(rows)) as ax:
        for row in rows[~is_drawn]:
            ax.text(0.02, row, "off the scale", va="center", transform=ax.get_yaxis_transform())
        scores = np.stack([folds[entry.model] for entry in entries])[is_drawn]
        at = rows[is_drawn].repeat(scores.shape[1])
        keys = {ax.plot(scores.ravel(), at, "|", color=FAINT, ms=9, mew=1.2)[0]: "a fold"}
        ax.hlines(rows[is_drawn], (means - spreads)[is_drawn], (means + spreads)[is_drawn], BETTER)
        keys[ax.plot(means[is_drawn], rows[is_drawn], "o", color=BETTER, ms=6)[0]] = "mean ± spread"
        if np.isfinite(tests).any():
            shown = is_drawn & _on_the_scale(tests, summary)
            keys[ax.plot(tests[shown], rows[shown], "D", color=WORSE, ms=4.5)[0]] = "test"
        ax.set_yticks(rows, [entry.model for entry in entries])
        ax.set_ylim(rows[-1] - 0.6, 0.6)
        ax.set_xlabel(_axis_label(summary))
        ax.grid(axis="x")
        plain_numbers(ax.xaxis, 4)
        legend_above(ax, keys)


def is_grid(tried: list[CandidateScore]) -> bool:
    """Whether the candidates differ in few enough parameters to be drawn as curves."""
    return len(_varied(tried)) <= _MOST_VARIED


def _varied(tried: list[CandidateScore]) -> dict[str, set[Any]]:
    """The values of each parameter that is not the same for all."""
    keys = dict.fromkeys(key for own in tried for key in own.params)
    values = {key: {own.params.get(key, "usual") for own in tried} for key in keys}
    return {key: own for key, own in values.items() if len(own) > 1}


def draw_tuning(charts: Charts, summary: Summary, name: str, tried: list[CandidateScore]) -> None:
    """Draw the score along the parameter with most values, a line for each value of the others."""
    varied = list(values := _varied(tried))
    numeric = [key for key in varied if all(isinstance(v, int | float) for v in values[key])]
    if not numeric or not is_grid(tried):
        return
    along = max(numeric, key=lambda key: len(values[key]))
    varied.remove(along)
    is_drawn = _on_the_scale(np.array([own.score for own in tried]), summary)
    lines: dict[str, list[tuple[float, float]]] = {}
    for own, drawn in zip(tried, is_drawn, strict=True):
        label = ", ".join(value_text(own.params.get(key, "usual")) for key in varied)
        lines.setdefault(label, []).append((own.params[along], own.score if drawn else np.nan))
    alt = f"The cross-validated {summary.metric} of {name} against {along}."
    with charts.draw(f"tuning of {name}", name, alt, 2.3, 3.4) as ax:
        keys = {ax.plot(*np.array(sorted(own)).T, ".-")[0]: label for label, own in lines.items()}
        chosen = next(own for own in tried if own.chosen)
        ax.plot(chosen.params[along], chosen.score, "o", ms=10, mfc="none", color="black")
        ax.margins(0.06, 0.1)
        if max(values[along]) >= 50 * min(values[along]) > 0:
            ax.set_xscale("log")
        label_axes(ax, along, summary.metric)
        if varied:
            legend_above(ax, keys, ", ".join(varied))


def draw_path(charts: Charts, path: CoefficientPath) -> None:
    """Draw the coefficients against the penalty, and name those that are largest all along it."""
    order = np.argsort(-np.abs(path.coefficients).sum(0), kind="stable")
    strengths, coefficients = path.strengths, path.coefficients[:, order]
    names = [path.names[index] for index in order[:_MOST_NAMED]]
    alt = "The Lasso's coefficients, which shrink to zero one by one as its penalty grows."
    height = 2.6 + 0.17 * len(names)
    with charts.draw("lasso path", "The Lasso path", alt, height) as ax:
        ax.plot(strengths, coefficients[:, _MOST_NAMED:], color=FAINT, linewidth=0.5)
        keys = {
            ax.plot(strengths, own, color=colour)[0]: short_label(name, 40)
            for name, own, colour in zip(names, coefficients.T, PALETTE, strict=False)
        }
        ax.axvline(strengths[path.best], color="black", linewidth=0.8, linestyle="--")
        ax.set_xscale("log")
        stronger = "left" if path.parameter == "C" else "right"
        label_axes(ax, f"{path.parameter} (stronger penalty to the {stronger})", "coefficient")
        legend_above(ax, keys)


def _on_the_scale(scores: np.ndarray, summary: Summary) -> np.ndarray:
    """Which scores are not so far behind the baseline's that they would flatten the rest."""
    sign = 1 if summary.greater_is_better[summary.metric] else -1
    rows = next(row for row in summary.leaderboard if row.is_baseline), summary.leaderboard[0]
    base, best = sign * np.nan_to_num([row.deciding.cv_score for row in rows], posinf=0, neginf=0)
    return np.isfinite(scores) & (sign * scores >= base - max(abs(best - base), abs(base), 0.5))


def _axis_label(summary: Summary) -> str:
    side = "right" if summary.greater_is_better[summary.metric] else "left"
    return f"{summary.metric} ({side} is better)"
