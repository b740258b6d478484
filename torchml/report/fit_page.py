"""The report of a run of the workflow."""

import math
from typing import Any

import numpy as np
import pandas as pd

from torchml.auto.decisions import ThresholdCounts
from torchml.auto.diagnostics.evidence import Evidence
from torchml.auto.diagnostics.predictions import ClassificationDiagnostics
from torchml.auto.summary import Summary, Verdict
from torchml.base.estimators.state import state_of
from torchml.core.errors import InputError
from torchml.report.charts import Charts
from torchml.report.column_charts import draw_effects, draw_importance
from torchml.report.error_view import error_view
from torchml.report.pages import Page, render
from torchml.report.prediction_charts import (
    MOST_CLASSES_NAMED,
    count_text,
    draw_classes,
    draw_numbers,
)
from torchml.report.reason_view import reason_view
from torchml.report.search_charts import draw_leaderboard, draw_path, draw_tuning, is_grid
from torchml.report.wording import (
    agreement_text,
    baseline_text,
    goal_text,
    percent,
    rounded,
    score_text,
    settings_text,
    signed_text,
    splits_text,
    threshold_text,
    totals_text,
)

_MOST_MISTAKES = 10
_FLAGGED = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)  # shares of the rows, for the table of thresholds
# The steps of cleaning that change nothing.
_REMARKS = ("outliers", "duplicates", "typo", "doubt")


def fit_page(
    model: Any, source: str | None, command: str | None, largest: pd.DataFrame | None = None
) -> Page:
    """The report of a fitted ``AutoModel``. ``largest`` has the rows with the largest errors."""
    summary, evidence = state_of(model).summary, state_of(model).evidence
    if evidence is None:
        raise InputError(
            "This model was saved by an older torchml, without what a report is drawn from. Fit "
            "it again, or read its summary_."
        )
    target, classes, columns, path = (
        summary.target or "y",
        evidence.classes,
        evidence.columns,
        evidence.path,
    )
    charts, found = _draw(summary, evidence, target), evidence.predictions
    confusion = found.confusion if isinstance(found, ClassificationDiagnostics) else None
    job = "Forecast" if summary.horizon else summary.task.capitalize()
    origin = f" of {source}" if source else ""
    return render(
        "fit.html",
        f"Predicting {', '.join(summary.targets or [target])}",
        f"{job}{origin}: {splits_text(summary)}",
        charts,
        summary=summary,
        evidence=evidence,
        command=command or _python_call(model, evidence),
        headline=_headline(summary),
        baseline=baseline_text(summary),
        errors=evidence.errors and error_view(charts, evidence.errors, summary, largest),
        thresholds=_thresholds(model.state_.thresholds, summary.threshold),
        reasons=reason_view(charts, model.state_.predictor, summary, evidence.background),
        leaderboard=_leaderboard(summary),
        scores=_other_scores(summary),
        by_class=[] if confusion is None else _by_class(confusion, classes),
        mistakes=[] if confusion is None else _mistakes(confusion, classes),
        effects=[chart for name, chart in charts.items() if name.startswith("effect of ")],
        tuned=[chart for name, chart in charts.items() if name.startswith("tuning of ")],
        members=_members(summary),
        candidates=_candidates(summary, evidence),
        checks=_checks(summary, summary.verdict),
        importances=_pairs(columns.names, columns.importances.mean(1)) if columns else [],
        coefficients=_pairs(path.names, path.coefficients[path.best])[:12] if path else [],
        changes=[own.message for own in summary.cleaning if own.step not in _REMARKS],
        remarks=[own.message for own in summary.cleaning if own.step in _REMARKS],
        rounded=rounded,
        goal_text=goal_text,
        threshold_text=threshold_text,
        totals_text=totals_text,
    )


def _draw(summary: Summary, evidence: Evidence, target: str) -> Charts:
    charts, found, columns = Charts(), evidence.predictions, evidence.columns
    draw_leaderboard(charts, summary, evidence.folds)
    if isinstance(found, ClassificationDiagnostics):
        draw_classes(charts, found, evidence.classes or [])
    elif found:
        draw_numbers(charts, found, target)
    if columns:
        draw_importance(charts, columns, summary.metric)
    if columns and columns.effects:
        draw_effects(charts, columns.effects, target, evidence.classes)
    for name, tried in evidence.tuning.items():
        draw_tuning(charts, summary, name, tried)
    if evidence.path and evidence.path.names:
        draw_path(charts, evidence.path)
    return charts


def _python_call(model: Any, evidence: Evidence) -> str:
    usual = type(model)().get_params()
    options = "".join(
        f"    {name}={getattr(value, '__name__', None) or repr(value)},\n"
        for name, value in model.get_params(deep=False).items()
        if repr(value) != repr(usual[name]) or name == "random_state"
    )
    roles = "".join(f", {role}={role}" for role in evidence.roles)
    return f"torchml.AutoModel(\n{options}).fit(X, y{roles})"


def _headline(summary: Summary) -> list[tuple[str, str]]:
    metric, winner = summary.metric, summary.leaderboard[0].deciding
    baseline = next(row for row in summary.leaderboard if row.is_baseline).deciding
    scores = {f"Test {metric}": winner.test_score, f"Cross-validated {metric}": winner.cv_score}
    if math.isfinite(winner.test_score):
        scores[f"Baseline's test {metric}"] = baseline.test_score
    else:
        scores[f"Baseline's {metric}"] = baseline.cv_score
    known = [(name, score_text(own, metric)) for name, own in scores.items() if math.isfinite(own)]
    return [("Winner", summary.winner), *known]


def _leaderboard(summary: Summary) -> list[list[str]]:
    keys = ("cv_score", "cv_std", "test_score", "train_score")
    return [
        [
            entry.model,
            *(score_text(getattr(entry.deciding, key), summary.metric) for key in keys),
            f"{entry.seconds:.1f}",
            ", ".join(settings_text(entry.params)),
        ]
        for entry in summary.leaderboard
    ]


def _members(summary: Summary) -> list[list[str]]:
    members = next(filter(None, (row.members for row in summary.leaderboard)), [])
    return [
        [own.model, f"{own.weight:.0%}", ", ".join(settings_text(own.params))] for own in members
    ]


def _candidates(summary: Summary, evidence: Evidence) -> dict[str, list[list[str]]]:
    """For each family whose candidates are too varied to draw, their rows from the best down."""
    is_greater = summary.greater_is_better[summary.metric]
    return {
        name: [
            [
                score_text(own.score, summary.metric) + " (chosen)" * own.chosen,
                ", ".join(settings_text(own.params)),
            ]
            for own in sorted(tried, key=lambda own: own.score, reverse=is_greater)
        ]
        for name, tried in evidence.tuning.items()
        if not is_grid(tried)
    }


def _checks(summary: Summary, verdict: Verdict) -> list[list[str]]:
    metric = summary.metric
    return [
        [
            own.model,
            "yes" if own.beats_baseline else "no",
            f"{signed_text(own.test_minus_cv, metric)} {agreement_text(own)}",
            signed_text(own.train_minus_cv, metric) + " overfits" * own.overfits,
        ]
        for own, row in zip(verdict.families, summary.leaderboard, strict=True)
        if not row.is_baseline or row is summary.leaderboard[0]
    ]


def _thresholds(
    counts: ThresholdCounts | None, chosen: float | None
) -> tuple[list[str], list[list[str]], list[int]]:
    """The header, the rows and the marked row of a table of a few thresholds."""
    if counts is None:
        return [], [], []
    table = counts.frame()
    own = int((table["threshold"] - (0.5 if chosen is None else chosen)).abs().argmin())
    table = table[(table["flagged"] > 0) | (table.index == own)]
    shown = sorted({own, *((table["flagged"] - share).abs().idxmin() for share in _FLAGGED)})[::-1]
    rows = [[f"{first:.3g}", *map(percent, rest)] for first, *rest in table.loc[shown].to_numpy()]
    return list(table.columns), rows, [shown.index(own)]


def _pairs(names: list[str], values: np.ndarray) -> list[list[str]]:
    """Those that are not zero, all to the digits that suit the largest."""
    largest = np.abs(values).max(initial=0)
    return [[name, rounded(v, largest)] for name, v in zip(names, values, strict=True) if v]


def _other_scores(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a table of every metric."""
    sides = ["cv", "test"] if summary.rows.test else ["cv"]
    pairs = [(name, side) for name in summary.greater_is_better for side in sides]
    rows = [
        [entry.model, *(score_text(getattr(entry.scores[n], f"{s}_score"), n) for n, s in pairs)]
        for entry in summary.leaderboard
    ]
    return ["model", *(f"{side} {name}" for name, side in pairs)], rows


def _by_class(cells: np.ndarray, classes: list[str]) -> list[list[str]]:
    def share(part: float, whole: float) -> str:
        return f"{part / whole:.1%}" if whole else "-"

    return [
        [name, count_text(actual), share(right, predicted), share(right, actual)]
        for name, right, actual, predicted in zip(
            classes, cells.diagonal(), cells.sum(1), cells.sum(0), strict=True
        )
    ]


def _mistakes(cells: np.ndarray, classes: list[str]) -> list[list[str]]:
    """The commonest, where there are too many classes for the chart to name them."""
    wrong = cells - np.diag(cells.diagonal())
    indices = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_MISTAKES]
    return [
        [classes[actual], classes[predicted], count_text(wrong[actual, predicted])]
        for actual, predicted in zip(*np.divmod(indices, len(classes)), strict=True)
        if wrong[actual, predicted] and len(classes) > MOST_CLASSES_NAMED
    ]
