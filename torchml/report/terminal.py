"""Summaries for a terminal. Users' text is never read as markup or as escape codes."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from torchml.core.errors import listing, printable
from torchml.metrics.scoring import BY_NAME


def summary_view(summary: dict[str, Any]) -> Group:
    metric, rows, winner = summary["metric"], summary["rows"], summary["leaderboard"][0]
    better = "higher" if BY_NAME[metric].sign > 0 else "lower"
    table = _table(["model"], ["cv", "cv std", "train", "test", "seconds"])
    table.add_column(" settings", overflow="fold")
    for entry in summary["leaderboard"]:
        scores = (
            _number(entry[key], metric)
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
    for name in dict.fromkeys(own for own in summary["encoders"].values() if own != "native"):
        columns = (column for column, own in summary["encoders"].items() if own == name)
        heading += f"\nEncoded as {name}: {listing(columns)}."
    tested = (
        ""
        if winner["test_score"] is None
        else f" Test {metric}: {_number(winner['test_score'], metric)}."
    )
    verdict = (
        f"Winner by cross-validation: {winner['model']}.{tested}\n"
        f"After scoring it was refitted on all {summary['refitted_on_rows']:,} rows."
    )
    return Group(Text(printable(heading)), table, Text(verdict))


def comparison_view(summary: dict[str, Any]) -> Group:
    metric, results = summary["metric"], summary["results"]
    table = _table(["model", "encoding"], ["score", "std", "columns", "seconds"])
    table.add_column("less one-hot", justify="right")
    for entry, following in zip(results, [*results[1:], results[-1]], strict=True):
        gap = ""
        if (difference := entry["difference"]) is not None:
            margin = _number(entry["high"] - difference, metric)
            gap = f"{'+' * (difference > 0)}{_number(difference, metric)} ± {margin}"
        table.add_row(
            *(entry[key] for key in ("model", "encoding")),
            *(_number(entry[key], metric) for key in ("score", "std")),
            f"{entry['columns']:,}",
            f"{entry['seconds']:.1f}",
            Text(gap + (" *" if entry["significant"] else " \xa0")),
            end_section=entry["model"] != following["model"],
        )
    heading = (
        f"Encodings of {listing(summary['compared'])}, scored by {metric} "
        f"({'higher' if BY_NAME[metric].sign > 0 else 'lower'} is better).\n"
        f"{summary['rows']:,} rows in {summary['folds']} {summary['split']} folds. "
        "* marks a difference beyond chance."
    )
    return Group(Text(printable(heading)), table, Text(summary["verdict"]))


def _table(words: list[str], numbers: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in words + numbers:
        table.add_column(name, justify="left" if name in words else "right", no_wrap=True)
    return table


def _number(value: float | None, metric: str) -> str:
    """``value`` to about four digits, with an exponent if it is huge or tiny."""
    # Only errors in the target's units can be tiny and still matter.
    least = 1e-3 if metric in ("mae", "mse", "rmse") else 0
    if value is None:
        return "-"
    if value and not least <= abs(value) < 1e7:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{4 if abs(value) < 10 else 2}f}"
