"""An evaluation as a page, and as text for a terminal."""

from itertools import groupby

import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table as RichTable
from rich.text import Text

from torchml.auto.diagnostics.segments import Segment
from torchml.auto.monitoring.drift import ColumnDrift
from torchml.auto.monitoring.evaluation import Findings
from torchml.core.errors import listing, printable
from torchml.preprocess.formatting import count_of
from torchml.report.charts import FAINT, Charts, legend_above, plain_numbers
from torchml.report.error_charts import bin_label, draw_segment_scores
from torchml.report.error_view import Table, error_view, interval_text, segments_table
from torchml.report.pages import Page, render
from torchml.report.style import BETTER, WORSE
from torchml.report.wording import goal_text, percent, score_text

_MOST_DRAWN, _MOST_BARS, _MOST_TOLD, _MOST_LISTED = 9, 12, 10, 300
_MOST_PRINTED_SEGMENTS = 60


def evaluation_page(found: Findings, source: str | None = None) -> Page:
    """The page of the rows from ``source``."""
    charts, fit, metric = Charts(), found.fit, found.fit.metric
    drifted = [own for own in found.drift if own.drifted]
    drawn = [*found.prediction_drift[:1], *(drifted or found.drift[:2])][:_MOST_DRAWN]
    segments = []
    for own in _by_column(found.segments):
        scores = [segment.scores.get(metric, np.nan) for segment in own]
        chart = None
        if np.isfinite(scores).any():
            chart = charts[draw_segment_scores(charts, own, metric, found.scores[metric].score)]
        segments.append((own[0].column, chart, segments_table(own, fit)))
    target = ", ".join(fit.targets or [fit.target or "y"])
    rows = f"{count_of(found.rows)}{f' of {source}' if source else ''}"
    seen = (
        "each predicted by a fit that never saw it"
        if found.is_out_of_fold
        else "beside the rows at fit"
    )
    return render(
        "evaluation.html",
        f"Checking the model of {target}",
        f"{rows}, {seen}.",
        charts,
        found=found,
        headline=_headline(found),
        conclusions=" ".join(_conclusions(found)),
        goal=found.goal and goal_text(found.goal, metric),
        scores=_scores_table(found),
        segments=segments,
        errors=found.errors and error_view(charts, found.errors, fit, found.largest_errors),
        drifted=[own for own in [*found.prediction_drift, *drifted] if own.drifted][:_MOST_TOLD],
        drift=_drift_table(found.drift[:_MOST_LISTED]),
        drifted_rows=[index for index, own in enumerate(found.drift) if own.drifted],
        histograms=[charts[_draw_drift(charts, own)] for own in drawn],
    )


def evaluation_view(found: Findings) -> Group:
    """The scores, the segments and the drift, for a terminal."""
    parts: list[Text | RichTable] = []
    tables = [_scores_table(found)] * bool(found.scores)
    tables += [segments_table(own, found.fit) for own in _by_column(found.segments)]
    for header, rows in tables:
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index, name in enumerate(header):
            heading = Text(" " * bool(index) + printable(name))
            table.add_column(heading, justify="right" if index else "left", overflow="fold")
        for row in rows[:_MOST_PRINTED_SEGMENTS]:
            table.add_row(*(Text(printable(cell)) for cell in row))
        parts.append(table)
        if more := len(rows[_MOST_PRINTED_SEGMENTS:]):
            parts.append(Text(f"The page has {more:,} more."))
    drifted = [own for own in [*found.prediction_drift, *found.drift] if own.drifted]
    for own in drifted[:_MOST_TOLD]:
        share = f" (importance {percent(own.importance)})" * bool(np.isfinite(own.importance))
        parts.append(
            Text.assemble((printable(f"{own.column}{share}: "), "bold"), printable(own.text))
        )
    lines = [
        *_conclusions(found),
        *([goal_text(found.goal, found.fit.metric)] if found.goal else []),
    ]
    return Group(*parts, *[""] * bool(drifted), Text(printable("\n".join(lines))))


def _by_column(segments: list[Segment]) -> list[list[Segment]]:
    return [list(own) for _, own in groupby(segments, lambda own: own.column)]


def _headline(found: Findings) -> list[tuple[str, str]]:
    facts, metric = [("Rows", f"{found.rows:,}")], found.fit.metric
    if own := found.scores.get(metric):
        facts.append((metric, score_text(own.score, metric)))
        facts.append((f"Cross-validated {metric}", score_text(own.cv_score, metric)))
    if found.drift:
        count = sum(own.drifted for own in found.drift)
        facts.append(("Columns that drifted", f"{count:,} of {len(found.drift):,}"))
    return facts


def _conclusions(found: Findings) -> list[str]:
    if found.is_out_of_fold:
        weak = found.errors.weak_segments if found.errors else []
        if not weak:
            return ["No part of the table is predicted worse than the rest by more than chance."]
        return [f"The clearest weakness is where {weak[0].condition}."]
    return [_on_scores(found), *_on_drift(found)]


def _on_scores(found: Findings) -> str:
    metric = found.fit.metric
    if not found.scored_rows:
        return "No target was given for these rows, so nothing is scored."
    if (own := found.scores.get(metric)) is None or not np.isfinite(own.score):
        return f"These rows cannot be scored by {metric}."
    at_fit = f"{score_text(own.cv_score, metric)} in cross-validation"
    scores = f"{metric} is {score_text(own.score, metric)} on these rows, and was {at_fit}."
    if own.worse:
        return f"The model does worse than at fit, by more than chance: {scores}"
    if not np.isfinite(own.low):
        return f"The rows are too few to tell whether the model still holds: {scores}"
    if others := " and ".join(name for name, other in found.scores.items() if other.worse):
        return f"The model does worse by {others}, though not clearly by {metric}: {scores}"
    return f"There is no sign that the model has got worse: {scores}"


def _on_drift(found: Findings) -> list[str]:
    if not found.drift:
        return []
    names = [own.column for own in found.drift if own.drifted]
    verb = "has" if len(names) == 1 else "have"
    columns = f"{len(names):,} of {count_of(len(found.drift), 'column')} {verb} drifted"
    sentences = [f"{columns}: {listing(names, 8)}." if names else "No column has drifted."]
    if any(own.drifted for own in found.prediction_drift):
        sentences.append("The predictions have shifted.")
    elif found.prediction_drift:
        sentences.append("The predictions are spread as they were at fit.")
    return sentences


def _scores_table(found: Findings) -> Table:
    header = ["metric", "score", "95% interval", "cv at fit", "test at fit", ""]
    return header, [
        [
            name,
            score_text(own.score, name),
            interval_text(own.low, own.high, name),
            *(score_text(score, name) for score in (own.cv_score, own.test_score)),
            "worse" * own.worse,
        ]
        for name, own in found.scores.items()
    ]


def _drift_table(drift: list[ColumnDrift]) -> Table:
    header = ["column", "importance", "distance", "empty at fit", "empty now", "change"]
    return header, [
        [
            own.column,
            *map(percent, (own.importance, own.distance, own.missing_at_fit, own.missing)),
            ", ".join(own.changes) or own.text,
        ]
        for own in drift
    ]


def _draw_drift(charts: Charts, drift: ColumnDrift) -> str:
    """Draw the share of the rows in each bin, at fit and now. Returns the chart's name."""
    then, now = (100 * own / own.sum() for own in (drift.at_fit.counts[0], drift.counts))
    larger, bins = np.maximum(then, now), drift.at_fit.bins
    most = _MOST_BARS if bins.kind == "category" else len(larger)
    slots = np.sort(np.argsort(-larger, kind="stable")[: min(most, np.count_nonzero(larger))])
    name, rows = f"drift of {drift.column}", -np.arange(len(slots))
    title = f"{drift.column}{', by length' * (bins.kind == 'text')}"
    alt = f"The share of rows in each part of {drift.column}, at fit and now."
    with charts.draw(name, title, alt, 0.95 + 0.22 * len(slots), 3.4) as ax:
        before = ax.barh(rows + 0.2, then[slots], 0.38, color=FAINT)
        after = ax.barh(rows - 0.2, now[slots], 0.38, color=WORSE if drift.drifted else BETTER)
        ax.set_yticks(rows, [bin_label(bins.label(slot)) for slot in slots.tolist()])
        ax.set(ylim=(rows[-1] - 0.6, 0.6), xlabel="% of rows")
        ax.tick_params(axis="y", length=0)
        plain_numbers(ax.xaxis, 3)
        legend_above(ax, {before[0]: "at fit", after[0]: "now"})
    return name
