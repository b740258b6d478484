"""Summaries for a terminal. Users' text is never read as markup or as escape codes."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from torchml.auto.search.families import BASELINE
from torchml.core.errors import listing, printable
from torchml.metrics.scoring import BY_NAME
from torchml.report.wording import (
    agreement_text,
    gap_text,
    goal_text,
    score_text,
    settings_text,
    signed_text,
    splits_text,
    threshold_text,
)

_METRICS_IN_A_TABLE, _CHANGES_SHOWN = 3, 12


def summary_view(summary: dict[str, Any]) -> Group:
    metric, winner = summary["metric"], summary["leaderboard"][0]
    table = _table(["model"], ["cv", "cv std", "train", "test", "seconds"])
    table.add_column(" settings", overflow="fold")
    for entry in summary["leaderboard"]:
        scores = (
            score_text(entry[key], metric)
            for key in ("cv_score", "cv_std", "train_score", "test_score")
        )
        settings = "\n".join(f" {own}" for own in settings_text(entry["params"]))
        cells = (entry["model"], *scores, f"{entry['seconds']:.1f}", settings)
        table.add_row(*map(Text, cells), style="bold" if entry is winner else None)
    heading = (
        f"{summary['task'].capitalize()} of {summary['target']!r}, {_scored_by(metric)}.\n"
        f"{splits_text(summary)}"
    )
    for name in dict.fromkeys(own for own in summary["encoders"].values() if own != "native"):
        columns = (column for column, own in summary["encoders"].items() if own == name)
        heading += f"\nEncoded as {name}: {listing(columns)}."
    heading += "".join(f"\n{line}" for line in _cleaning(summary["cleaning"]))
    parts = [Text(printable(heading)), table, *_other_metrics(summary), *_verdict_table(summary)]
    return Group(*parts, Text(printable("\n".join(_conclusions(summary)))))


def _cleaning(log: list[dict[str, Any]]) -> list[str]:
    """The changes, and the columns with outliers. Doubts and typos are among the warnings."""
    changes = [own["message"] for own in log if own["step"] not in ("typo", "doubt", "outliers")]
    lines = changes[:_CHANGES_SHOWN]
    if len(changes) > len(lines):
        lines.append(f"The report lists {len(changes) - len(lines):,} more changes.")
    if outlying := [own["column"] for own in log if own["step"] == "outliers"]:
        lines.append(f"Outliers were kept in {listing(outlying, 5)}.")
    return lines


def _other_metrics(summary: dict[str, Any]) -> list[Table]:
    """A few to a table, so that long names fit a narrow terminal."""
    tables, others = [], summary["metrics"][1:]
    for start in range(0, len(others), _METRICS_IN_A_TABLE):
        names = others[start : start + _METRICS_IN_A_TABLE]
        table = _table(["model"], [])
        for name in names:
            table.add_column(f"{name}\ncv{'test':>10}", justify="right", width=19, overflow="fold")
        for entry in summary["leaderboard"]:
            cells = (
                " ".join(
                    f"{score_text(entry['scores'][name][key], name):>9}"
                    for key in ("cv_score", "test_score")
                )
                for name in names
            )
            table.add_row(entry["model"], *cells)
        tables.append(table)
    return tables


def _verdict_table(summary: dict[str, Any]) -> list[Text | Table]:
    metric, families = summary["metric"], summary["verdict"]["families"]
    table = _table(["model"], [])
    table.add_column("ranks")
    for name in ("beats baseline", "test - cv", "train - cv"):
        table.add_column(f" {name}", no_wrap=True)
    gaps = [
        [signed_text(own[key], metric) for own in families]
        for key in ("test_minus_cv", "train_minus_cv")
    ]
    aligned = ([gap.rjust(max(map(len, column))) for gap in column] for column in gaps)
    for own, test_gap, train_gap in zip(families, *aligned, strict=True):
        table.add_row(
            own["model"],
            " ".join(str(rank or "-") for rank in own["ranks"].values()),
            " yes" if own["beats_baseline"] else "" if own["model"] == BASELINE else " no",
            f" {test_gap} {agreement_text(own)}",
            f" {train_gap}{' overfits' * own['overfits']}",
        )
    return [
        Text(f"Verdict. The ranks are by cross-validated {', '.join(families[0]['ranks'])}."),
        table,
    ]


def _conclusions(summary: dict[str, Any]) -> list[str]:
    metric, winner, goal = summary["metric"], summary["leaderboard"][0], summary["goal"]
    score = winner["test_score"]
    by = "test score" if summary["select"] == "test" and score is not None else "cross-validation"
    tested = "" if score is None else f" Test {metric}: {score_text(score, metric)}."
    lines = [f"Winner by {by}: {winner['model']}.{tested}", summary["verdict"]["text"]]
    if summary["threshold"] is not None:
        lines.append(threshold_text(summary))
    if summary.get("saved_as_tested"):
        lines.append("It was saved as tested: a table this long gains little from the test rows.")
    else:
        lines.append(f"After scoring it was refitted on all {summary['refitted_on_rows']:,} rows.")
    if goal:
        lines.append(goal_text(summary))
    return lines


def comparison_view(summary: dict[str, Any]) -> Group:
    metric, results = summary["metric"], summary["results"]
    table = _table(["model", "encoding"], ["score", "std", "columns", "seconds"])
    table.add_column("less one-hot", justify="right")
    for entry, following in zip(results, [*results[1:], results[-1]], strict=True):
        table.add_row(
            *(entry[key] for key in ("model", "encoding")),
            *(score_text(entry[key], metric) for key in ("score", "std")),
            f"{entry['columns']:,}",
            f"{entry['seconds']:.1f}",
            Text(gap_text(entry, metric) + (" *" if entry["significant"] else " \xa0")),
            end_section=entry["model"] != following["model"],
        )
    heading = (
        f"Encodings of {listing(summary['compared'])}, {_scored_by(metric)}.\n"
        f"{summary['rows']:,} rows in {summary['folds']} {summary['split']} folds. "
        "* marks a difference beyond chance."
    )
    return Group(Text(printable(heading)), table, Text(summary["verdict"]))


def _scored_by(metric: str) -> str:
    return f"scored by {metric} ({'higher' if BY_NAME[metric].sign > 0 else 'lower'} is better)"


def _table(words: list[str], numbers: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in words + numbers:
        table.add_column(name, justify="left" if name in words else "right", no_wrap=True)
    return table
