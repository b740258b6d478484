"""Scores and settings as text, the same in a terminal and on a page."""

import math
from typing import Any

from torchml.auto.summary import FamilyVerdict, Goal, Summary, Totals
from torchml.metrics.scoring import BY_NAME


def score_text(value: float | None, metric: str) -> str:
    """``value`` to about four digits, with an exponent if it is huge or tiny."""
    # Only errors in the target's units can be tiny and still matter, as a user's metric may be.
    least = 1e-3 if metric not in BY_NAME or BY_NAME[metric].has_units else 0
    if value is None or not math.isfinite(value):
        return "-"
    if value and not least <= abs(value) < 1e7:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.{4 if abs(value) < 10 else 2}f}"


def signed_text(value: float | None, metric: str) -> str:
    return "+" * (value is not None and 0 < value < math.inf) + score_text(value, metric)


def rounded(value: float, like: float = 0) -> str:
    """``value`` to the decimals that show three digits of ``like``, or else of itself."""
    size = like or abs(value)
    if not 1e-4 <= size < 1e12:
        return f"{value:.3g}"
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(size)))}f}"


def agreement_text(family: FamilyVerdict) -> str:
    """How a family's test score stands to its cross-validated one."""
    return {True: "within chance", False: "beyond chance", None: ""}[family.consistent]


def percent(share: float) -> str:
    return f"{share:z.1%}" if math.isfinite(share) else "-"


def value_text(value: Any) -> str:
    """The value of a setting."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def settings_text(params: dict[str, Any]) -> list[str]:
    return [f"{name}={value_text(value)}" for name, value in params.items()]


def splits_text(summary: Summary) -> str:
    rows, folds = summary.rows, f"{summary.folds} {summary.split} folds"
    return f"{rows.train:,} training rows in {folds}, and {rows.test:,} test rows."


def comparison_folds_text(summary: dict[str, Any]) -> str:
    repeated = f", shuffled {summary['repeats']} times" * (summary["repeats"] > 1)
    return f"{summary['folds']} {summary['split']} folds{repeated}"


def threshold_text(summary: Summary) -> str:
    return (
        f"It predicts {str(summary.positive)!r} from a probability of "
        f"{summary.threshold:.3g}, tuned out of fold for {summary.metric}."
    )


def baseline_text(summary: Summary) -> str:
    if not summary.horizon:
        return "The baseline ignores every column."
    back = f"the value {summary.season:,} steps before" if summary.season != 1 else "the last value"
    return f"The baseline repeats {back}. All other columns are taken to be known in advance."


def totals_text(totals: Totals) -> str:
    return (
        f"Out of fold, its predictions add up to {totals.predicted / totals.actual:.1%} of the "
        f"actual total, {rounded(totals.actual)}."
    )


def goal_text(goal: Goal, metric: str) -> str:
    return (
        f"The goal, {metric} {goal.value:,.10g} or better, is {'not ' * (not goal.met)}met: "
        f"the {goal.judged_by} score is {score_text(goal.score, metric)}."
    )


def difference_text(entry: dict[str, Any], metric: str) -> str:
    """An encoding's difference from one-hot, with its margin."""
    if (difference := entry["difference"]) is None:
        return ""
    return f"{signed_text(difference, metric)} ± {score_text(entry['high'] - difference, metric)}"
