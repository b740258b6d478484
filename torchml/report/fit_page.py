"""The report of a run of the workflow."""

from typing import Any

import numpy as np

from torchml.auto.search.families import BASELINE
from torchml.core.errors import InputError
from torchml.report.charts import Charts
from torchml.report.column_charts import draw_importance, draw_traces
from torchml.report.pages import Page, render
from torchml.report.prediction_charts import (
    MOST_CLASSES_NAMED,
    count_text,
    draw_classes,
    draw_numbers,
)
from torchml.report.search_charts import draw_leaderboard, draw_path, draw_tuning
from torchml.report.wording import (
    agreement_text,
    goal_text,
    rounded,
    score_text,
    settings_text,
    signed_text,
    splits_text,
    threshold_text,
)

_MOST_MISTAKES = 10
# The steps of cleaning that change nothing.
_REMARKS = ("outliers", "duplicates", "typo", "doubt")


def model_page(model: Any) -> Page:
    """The report of a fitted ``AutoModel``."""
    if (evidence := getattr(model, "_evidence", None)) is None:
        raise InputError(
            "This model was saved by an older torchml, without what a report is drawn from. Fit "
            "it again, or read its summary_."
        )
    usual = type(model)().get_params()
    options = "".join(
        f"    {name}={getattr(value, '__name__', None) or repr(value)},\n"
        for name, value in model.get_params(deep=False).items()
        if repr(value) != repr(usual[name]) or name == "random_state"
    )
    roles = "".join(f", {role}={role}" for role in evidence["roles"])
    return fit_page(model.summary_, evidence, f"torchml.AutoModel(\n{options}).fit(X, y{roles})")


def fit_page(summary: dict[str, Any], evidence: dict[str, Any], command: str | None = None) -> Page:
    """``command`` is what to run for the same result."""
    charts, target, classes = Charts(), summary["target"] or "y", evidence["classes"]
    predictions, columns, path = map(evidence.get, ("predictions", "columns", "path"))
    draw_leaderboard(charts, summary, evidence["folds"])
    if predictions and classes:
        draw_classes(charts, predictions, classes)
    elif predictions:
        draw_numbers(charts, predictions, target)
    if columns:
        draw_importance(charts, columns, summary["metric"])
    if columns and columns["traces"]:
        draw_traces(charts, columns["traces"], target, classes)
    for name, tried in evidence["tuning"].items():
        draw_tuning(charts, summary, name, tried)
    if path and path["names"]:
        draw_path(charts, path)
    source = f" of {summary['source']}" if summary.get("source") else ""
    return render(
        "fit.html",
        f"Predicting {target}",
        f"{summary['task'].capitalize()}{source}: {splits_text(summary)}",
        charts,
        summary=summary,
        evidence=evidence,
        command=command,
        headline=_headline(summary),
        leaderboard=_leaderboard(summary),
        scores=_other_scores(summary),
        by_class=_by_class(predictions["confusion"], classes) if predictions and classes else [],
        mistakes=_mistakes(predictions["confusion"], classes) if predictions and classes else [],
        traced=[chart for name, chart in charts.items() if name.startswith("effect of ")],
        tuned=[chart for name, chart in charts.items() if name.startswith("tuning of ")],
        checks=_checks(summary),
        importances=_pairs(columns["names"], columns["falls"].mean(1)) if columns else [],
        coefficients=_pairs(path["names"], path["coefficients"][path["best"]])[:12] if path else [],
        changes=[own["message"] for own in summary["cleaning"] if own["step"] not in _REMARKS],
        remarks=[own["message"] for own in summary["cleaning"] if own["step"] in _REMARKS],
        rounded=rounded,
        goal_text=goal_text,
        threshold_text=threshold_text,
    )


def _headline(summary: dict[str, Any]) -> list[tuple[str, str]]:
    metric, winner = summary["metric"], summary["leaderboard"][0]
    baseline = next(entry for entry in summary["leaderboard"] if entry["model"] == BASELINE)
    side = "cv_score" if winner["test_score"] is None else "test_score"
    scores = {
        f"Test {metric}": winner["test_score"],
        f"Cross-validated {metric}": winner["cv_score"],
        f"Baseline's {'test ' * (side == 'test_score')}{metric}": baseline[side],
    }
    known = [(label, score_text(own, metric)) for label, own in scores.items() if own is not None]
    return [("Winner", winner["model"]), *known]


def _leaderboard(summary: dict[str, Any]) -> list[list[str]]:
    keys = ("cv_score", "cv_std", "test_score", "train_score")
    return [
        [
            entry["model"],
            *(score_text(entry[key], summary["metric"]) for key in keys),
            f"{entry['seconds']:.1f}",
            ", ".join(settings_text(entry["params"])),
        ]
        for entry in summary["leaderboard"]
    ]


def _checks(summary: dict[str, Any]) -> list[list[str]]:
    metric = summary["metric"]
    return [
        [
            own["model"],
            "yes" if own["beats_baseline"] else "no",
            f"{signed_text(own['test_minus_cv'], metric)} {agreement_text(own)}",
            signed_text(own["train_minus_cv"], metric) + " overfits" * own["overfits"],
        ]
        for own in summary["verdict"]["families"]
        if own["model"] != BASELINE or summary["winner"] == BASELINE
    ]


def _pairs(names: list[str], values: np.ndarray) -> list[list[str]]:
    """Those that are not zero, all to the digits that suit the largest."""
    largest = np.abs(values).max(initial=0)
    return [[name, rounded(v, largest)] for name, v in zip(names, values, strict=True) if v]


def _other_scores(summary: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a table of every metric."""
    sides = ["cv", "test"] if summary["rows"]["test"] else ["cv"]
    pairs = [(name, side) for name in summary["greater_is_better"] for side in sides]
    rows = [
        [entry["model"], *(score_text(entry["scores"][n][f"{s}_score"], n) for n, s in pairs)]
        for entry in summary["leaderboard"]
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
    places = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_MISTAKES]
    return [
        [classes[actual], classes[predicted], count_text(wrong[actual, predicted])]
        for actual, predicted in zip(*np.divmod(places, len(classes)), strict=True)
        if wrong[actual, predicted] and len(classes) > MOST_CLASSES_NAMED
    ]
