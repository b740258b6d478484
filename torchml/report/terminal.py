"""Summaries for a terminal. Users' text is never read as markup or as escape codes."""

import math
from dataclasses import astuple
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from torchml.auto.summary import Summary, Verdict
from torchml.core.errors import listing, printable
from torchml.metrics.scoring import BY_NAME
from torchml.preprocess.log import LogEntry
from torchml.report.wording import (
    agreement_text,
    baseline_text,
    comparison_folds_text,
    difference_text,
    goal_text,
    score_text,
    settings_text,
    signed_text,
    splits_text,
    threshold_text,
    totals_text,
)

_METRICS_IN_A_TABLE, _CHANGES_SHOWN = 3, 12


def summary_view(summary: Summary) -> Group:
    """The leaderboard and the verdict of a run that has just ended."""
    assert summary.verdict is not None
    metric, winner = summary.metric, summary.leaderboard[0]
    table = _table(["model"], ["cv", "cv std", "train", "test", "seconds"])
    table.add_column(" settings", overflow="fold")
    for entry in summary.leaderboard:
        scores = (score_text(score, metric) for score in astuple(entry.deciding))
        settings = "\n".join(f" {own}" for own in settings_text(entry.params))
        cells = (entry.model, *scores, f"{entry.seconds:.1f}", settings)
        table.add_row(*map(Text, cells), style="bold" if entry is winner else None)
    heading = f"{_job(summary)}, {_scored_by(metric)}.\n{splits_text(summary)}"
    for name in dict.fromkeys(own for own in summary.encoders.values() if own != "native"):
        columns = (column for column, own in summary.encoders.items() if own == name)
        heading += f"\nEncoded as {name}: {listing(columns)}."
    heading += "".join(f"\n{line}" for line in _cleaning(summary.cleaning))
    parts = [
        Text(printable(heading)),
        table,
        *_other_metrics(summary),
        *_verdict_table(summary.verdict, summary),
    ]
    return Group(*parts, Text(printable("\n".join(_conclusions(summary, summary.verdict)))))


def _job(summary: Summary) -> str:
    if summary.targets:
        return f"Regression of {listing(summary.targets)}, on average"
    if summary.horizon:
        steps = "1 step" if summary.horizon == 1 else f"1 to {summary.horizon:,} steps"
        return f"Forecast of {summary.target!r}, {steps} of {summary.step} ahead"
    exposure = f" with the exposure {summary.exposure!r}" if summary.exposure else ""
    return f"{summary.task.capitalize()} of {summary.target!r}{exposure}"


def _cleaning(log: list[LogEntry]) -> list[str]:
    """The changes, and the columns with outliers. Doubts and typos are among the warnings."""
    changes = [own.message for own in log if own.step not in ("typo", "doubt", "outliers")]
    lines = changes[:_CHANGES_SHOWN]
    if len(changes) > len(lines):
        lines.append(f"The report lists {len(changes) - len(lines):,} more changes.")
    if outlying := [own.column for own in log if own.step == "outliers"]:
        lines.append(f"Outliers were kept in {listing(outlying, 5)}.")
    return lines


def _other_metrics(summary: Summary) -> list[Table]:
    """A few to a table, so that long names fit a narrow terminal."""
    tables, others = [], summary.metrics[1:]
    for start in range(0, len(others), _METRICS_IN_A_TABLE):
        names = others[start : start + _METRICS_IN_A_TABLE]
        table = _table(["model"], [])
        for name in names:
            table.add_column(f"{name}\ncv{'test':>10}", justify="right", width=19, overflow="fold")
        for entry in summary.leaderboard:
            cells = (
                " ".join(
                    f"{score_text(getattr(entry.scores[name], key), name):>9}"
                    for key in ("cv_score", "test_score")
                )
                for name in names
            )
            table.add_row(entry.model, *cells)
        tables.append(table)
    return tables


def _verdict_table(verdict: Verdict, summary: Summary) -> list[Text | Table]:
    metric, families = summary.metric, verdict.families
    table = _table(["model"], [])
    for name in ("beats baseline", "test minus cv", "train minus cv"):
        table.add_column(f" {name}", no_wrap=True)
    gaps = [
        [signed_text(getattr(own, key), metric) for own in families]
        for key in ("test_minus_cv", "train_minus_cv")
    ]
    aligned = ([gap.rjust(max(map(len, column))) for gap in column] for column in gaps)
    for own, row, test_gap, train_gap in zip(families, summary.leaderboard, *aligned, strict=True):
        table.add_row(
            own.model,
            " yes" if own.beats_baseline else "" if row.is_baseline else " no",
            f" {test_gap} {agreement_text(own)}",
            f" {train_gap}{' overfits' * own.overfits}",
        )
    return [
        Text("How far the scores can be trusted (cv is cross-validation):"),
        table,
    ]


def _conclusions(summary: Summary, verdict: Verdict) -> list[str]:
    metric, winner, goal = summary.metric, summary.leaderboard[0], summary.goal
    score = winner.deciding.test_score
    by = "test score" if summary.select == "test" and math.isfinite(score) else "cross-validation"
    tested = "" if not math.isfinite(score) else f" Test {metric}: {score_text(score, metric)}."
    start = "Chosen by you" if summary.select == winner.model else f"Winner by {by}"
    lines = [f"{start}: {winner.model}.{tested}", verdict.text]
    if summary.horizon:
        lines.append(baseline_text(summary))
    if summary.totals and summary.totals.actual:
        lines.append(totals_text(summary.totals))
    if summary.generated:
        lines.append(f"It uses the generated features {listing(summary.generated, 6)}.")
    if summary.decision:
        lines.append(summary.decision.describe(summary.positive))
    elif summary.threshold is not None:
        lines.append(threshold_text(summary))
    if summary.saved_as_tested:
        lines.append("It was saved as tested: a table this long gains little from the test rows.")
    else:
        lines.append(f"After scoring it was refitted on all {summary.refitted_on_rows:,} rows.")
    lines.append(f"It ran on {summary.device}. {summary.device_reason}")
    if goal:
        lines.append(goal_text(goal, metric))
    return lines


def comparison_view(summary: dict[str, Any]) -> Group:
    """The results and the verdict of a comparison of encodings."""
    metric, results = summary["metric"], summary["results"]
    table = _table(["model", "encoding"], ["score", "std", "columns", "seconds"])
    table.add_column("change from one-hot", justify="right")
    for entry, following in zip(results, [*results[1:], results[-1]], strict=True):
        table.add_row(
            *(entry[key] for key in ("model", "encoding")),
            *(score_text(entry[key], metric) for key in ("score", "std")),
            f"{entry['columns']:,}",
            f"{entry['seconds']:.1f}",
            Text(difference_text(entry, metric) + (" *" if entry["significant"] else " \xa0")),
            end_section=entry["model"] != following["model"],
        )
    heading = (
        f"Encodings of {listing(summary['compared'])}, {_scored_by(metric)}.\n"
        f"{summary['rows']:,} rows in {comparison_folds_text(summary)}. "
        "* marks a change that chance cannot explain."
    )
    return Group(Text(printable(heading)), table, Text(summary["verdict"]))


def _scored_by(metric: str) -> str:
    return f"scored by {metric} ({'higher' if BY_NAME[metric].sign > 0 else 'lower'} is better)"


def _table(words: list[str], numbers: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in words + numbers:
        table.add_column(name, justify="left" if name in words else "right", no_wrap=True)
    return table
