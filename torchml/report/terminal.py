"""The summary of a fit, for a terminal. Users' text is never read as markup or as escape codes."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from torchml.core.errors import printable
from torchml.metrics.scoring import BY_NAME


def summary_view(summary: dict[str, Any]) -> Group:
    metric, rows, winner = summary["metric"], summary["rows"], summary["leaderboard"][0]
    better = "higher" if BY_NAME[metric].sign > 0 else "lower"
    # Only errors in the target's units can be tiny and still matter.
    least = 1e-3 if metric in ("mae", "mse", "rmse") else 0
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("model", no_wrap=True)
    for name in ("cv", "cv std", "train", "test", "seconds"):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column(" settings", overflow="fold")
    for entry in summary["leaderboard"]:
        scores = (
            _number(entry[key], least)
            for key in ("cv_score", "cv_std", "train_score", "test_score")
        )
        settings = "\n".join(
            f" {name}={value:.6g}" if isinstance(value, float) else f" {name}={value}"
            for name, value in entry["params"].items()
        )
        cells = (entry["model"], *scores, f"{entry['seconds']:.1f}", settings)
        table.add_row(*map(Text, cells), style="bold" if entry is winner else None)
    heading = (
        f"{summary['task'].capitalize()} of {summary['target']!r}, scored by {metric} "
        f"({better} is better).\n{rows['train']:,} training rows in {summary['folds']} "
        f"{summary['split']} folds, and {rows['test']:,} test rows."
    )
    tested = (
        ""
        if winner["test_score"] is None
        else f" Test {metric}: {_number(winner['test_score'], least)}."
    )
    verdict = (
        f"Winner by cross-validation: {winner['model']}.{tested}\n"
        f"After scoring it was refitted on all {summary['refitted_on_rows']:,} rows."
    )
    return Group(Text(printable(heading)), table, Text(verdict))


def _number(value: float | None, least: float) -> str:
    """``value`` to about four digits, with an exponent if it is huge or under ``least``."""
    if value is None:
        return "-"
    if value and not least <= abs(value) < 1e7:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{4 if abs(value) < 10 else 2}f}"
