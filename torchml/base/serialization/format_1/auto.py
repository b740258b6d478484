"""``AutoModel``, from format 1 to format 2.

Format 1 grew over time, so its oldest files lack the verdict, the threshold, the errors for
intervals, the cleaning log and the report's evidence.
"""

import math
from typing import Any

from torchml.base.serialization.format_1.states import Converters, record, with_state
from torchml.base.serialization.objects import StoredEstimator, StoredRecord
from torchml.metrics.scoring import BY_NAME

_SCORES = ("cv_score", "cv_std", "train_score", "test_score")


def _auto_model(old: StoredEstimator) -> StoredEstimator:
    kept = old.attributes
    link = record(
        "Link",
        log_shift=kept["_log_shift"],
        positive=kept.get("_positive_place", 1),
        threshold=kept.get("threshold_"),
    )
    errors = kept.get("_calibration")
    calibration = errors and record("Calibration", residuals=errors[0], weights=errors[1])
    parts = {"steps": kept["best_estimator_"].params["steps"], "link": link}
    return with_state(
        old,
        "AutoState",
        predictor=StoredEstimator("Predictor", parts | {"calibration": calibration}, {}),
        summary=_summary(kept["summary_"]),
        evidence=_evidence(kept["_evidence"]) if "_evidence" in kept else None,
    )


def _with_nan(values: dict[str, Any], *names: str) -> dict[str, Any]:
    """The entries ``names``, where the summary had None for a score that is undefined."""
    return {name: math.nan if values[name] is None else values[name] for name in names}


def _summary(old: dict[str, Any]) -> StoredRecord:
    metric, goal, verdict = old["metric"], old.get("goal"), old.get("verdict")
    lacking = {
        "metrics": [metric],
        "greater_is_better": {metric: metric not in BY_NAME or BY_NAME[metric].sign > 0},
        "select": "cv",
        "threshold": None,
        "unfinished": [],
    }
    records: dict[str, Any] = {
        **{key: record("RowCounts", **old[key]) for key in ("rows", "scored_rows") if key in old},
        "leaderboard": [_row(row, metric) for row in old["leaderboard"]],
        "goal": goal and record("Goal", **goal | _with_nan(goal, "score")),
        "verdict": verdict and _verdict(verdict),
        "cleaning": [record("LogEntry", **entry) for entry in old.get("cleaning", [])],
    }
    return record("Summary", **lacking | old | records)


def _row(old: dict[str, Any], metric: str) -> StoredRecord:
    by_metric = old.get("scores", {metric: old}).items()
    return record(
        "LeaderboardRow",
        model=old["model"],
        params={name: math.inf if own == "inf" else own for name, own in old["params"].items()},
        seconds=old["seconds"],
        scores={
            name: record("MetricScores", **_with_nan(own, *_SCORES)) for name, own in by_metric
        },
        threshold=old.get("threshold"),
    )


def _verdict(old: dict[str, Any]) -> StoredRecord:
    scores = "test_score", "test_minus_cv", "train_minus_cv"
    families = [
        record("FamilyVerdict", **{"close": None} | own | _with_nan(own, *scores))
        for own in old["families"]
    ]
    return record("Verdict", **old | {"families": families})


def _evidence(old: dict[str, Any]) -> StoredRecord:
    predictions, columns, path = map(old.get, ("predictions", "columns", "path"))
    records = {
        "tuning": {
            name: [record("CandidateScore", **own) for own in tried]
            for name, tried in old["tuning"].items()
        },
        "predictions": predictions and _predictions(predictions),
        "columns": columns and _columns(**columns),
        "path": path and record("CoefficientPath", **path),
    }
    return record("Evidence", **old | records)


def _predictions(old: dict[str, Any]) -> StoredRecord:
    if "confusion" not in old:
        return record("RegressionDiagnostics", **old)
    curves = [
        record("ClassCurves", **{"index" if k == "class" else k: v for k, v in own.items()})
        for own in old["curves"]
    ]
    return record("ClassificationDiagnostics", **old | {"curves": curves})


def _columns(falls: Any, traces: Any, **others: Any) -> StoredRecord:
    effects = traces and [record("PartialDependence", **own) for own in traces]
    return record("ColumnImportance", importances=falls, effects=effects, **others)


def _blend(old: StoredEstimator) -> StoredEstimator:
    return with_state(old, "BlendState", estimators=old.attributes["estimators_"])


CONVERTERS: Converters = {"AutoModel": _auto_model, "Blend": _blend}
