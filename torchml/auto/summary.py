"""A finished run as plain data."""

import math
from typing import Any

import pandas as pd

from torchml.auto.data.experiment import Setting
from torchml.auto.diagnostics.leaks import leak_notes
from torchml.auto.diagnostics.verdict import Verdict
from torchml.auto.ensemble.leaderboard import Standing
from torchml.auto.ensemble.selection import Outcome
from torchml.auto.notes import as_json
from torchml.core.devices import device_name


def summarise(
    options: Any, setting: Setting, outcome: Outcome, leaks: list[list[str]], notes: list[str]
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The summary and the leaderboard. ``options`` is an ``AutoModel``."""
    posed, winner, test = setting.posed, outcome.standings[0], setting.test
    rows = [_row(own, setting) for own in outcome.standings]
    verdict = Verdict(outcome.standings, setting)
    labels = [] if posed.target.classes is None else posed.target.classes.tolist()
    summary: dict[str, Any] = {
        "task": posed.task,
        "metric": posed.metric.name,
        "winner": winner.model,
        "rows": {"train": len(setting.train), "test": len(test.y) if test else 0},
        "leaderboard": as_json(rows),
        "warnings": [*dict.fromkeys(notes), *leak_notes(leaks), *verdict.warnings()],
        "target": None if posed.sample.y.name is None else str(posed.sample.y.name),
        "split": setting.rule.name,
        "folds": len(setting.placed.splits),
        "refitted_on_rows": setting.rows,
        "log_target": bool(options.log_target),
        "positive": labels[setting.positive] if len(labels) == 2 else None,
        "encoders": outcome.encoders,
        "device": device_name(options.device),
        "metrics": [metric.name for metric in setting.asked],
        "greater_is_better": {metric.name: metric.sign > 0 for metric in setting.metrics},
        "select": options.select,
        "threshold": winner.threshold,
        "goal": None if options.goal is None else as_json(_goal(options.goal, winner, setting)),
        "verdict": as_json(verdict.as_data() | {"leaks": leaks}),
    }
    if extent := setting.extent:
        whole = {"train": extent.train, "test": extent.held_out or summary["rows"]["test"]}
        summary |= {"rows": whole, "scored_rows": summary["rows"]}
        summary["refitted_on_rows"] = extent.train + extent.held_out * setting.is_refitted
        summary["saved_as_tested"] = bool(extent.held_out) and not setting.is_refitted
    return summary, pd.DataFrame(map(_flat, rows))


def _row(own: Standing, setting: Setting) -> dict[str, Any]:
    """Scores are in each metric's own sign."""
    scores = {
        metric.name: {
            "cv_score": metric.sign * float(own.cv[place]),
            "cv_std": float(own.cv_std[place]),
            "train_score": metric.sign * float(own.train[place]),
            "test_score": metric.sign * float(own.test[place]),
        }
        for place, metric in enumerate(setting.metrics)
    }
    first = scores[setting.metrics[0].name]
    row = {"model": own.model, "params": own.params, **first, "seconds": own.seconds}
    return row | {"scores": scores, "threshold": own.threshold}


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """The scores by the other metrics become columns, such as cv_mae and test_mae."""
    flat = {key: value for key, value in row.items() if key not in ("scores", "threshold")}
    for name, scores in list(row["scores"].items())[1:]:
        name += "_" * (f"cv_{name}" in flat)  # a user's function may be called score
        flat |= {f"{side}_{name}": scores[f"{side}_score"] for side in ("cv", "test")}
    return flat


def _goal(value: float, winner: Standing, setting: Setting) -> dict[str, Any]:
    sign, is_tested = setting.posed.metric.sign, not math.isnan(winner.test[0])
    score = float(winner.test[0] if is_tested else winner.cv[0])
    return {
        "value": float(value),
        "score": sign * score,
        "judged_by": "test" if is_tested else "cv",
        "met": bool(score >= sign * value),
    }
