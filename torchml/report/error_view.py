"""The section on where a model is weak, which the pages of a fit and of an evaluation share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from torchml.auto.diagnostics.errors import ErrorAnalysis
from torchml.auto.diagnostics.gains import Band
from torchml.auto.diagnostics.segments import Segment
from torchml.auto.summary import Summary
from torchml.report.charts import Chart, Charts
from torchml.report.error_charts import draw_bands, draw_gains, draw_means, draw_steps
from torchml.report.wording import percent, rounded, score_text

Table = tuple[list[str], list[list[str]]]  # a header and rows

_MOST_TARGETS_DRAWN = 6


@dataclass
class ErrorView:
    """What the macros in ``errors.html`` show."""

    found: ErrorAnalysis
    weak: Table
    largest: Table
    by_target: Table
    exposure: str | None
    gains: dict[str, Table] = field(default_factory=dict)  # by target or class
    bands: list[Chart] = field(default_factory=list)
    by_column: list[Chart] = field(default_factory=list)
    step_metric: str = ""


def error_view(
    charts: Charts, found: ErrorAnalysis, summary: Summary, largest: pd.DataFrame | None
) -> ErrorView:
    """Draw its charts too. ``largest`` has the rows with the largest errors."""
    metrics = list(summary.greater_is_better)
    by_target = [
        [name, *(score_text(own.get(metric), metric) for metric in metrics)]
        for name, own in found.by_target.items()
    ]
    view = ErrorView(
        found,
        weak=segments_table(found.weak_segments, summary, is_weak=True),
        largest=([], []) if largest is None else _rows_table(largest),
        by_target=(["target", *metrics], by_target),
        exposure=summary.exposure,
    )
    by_name = {name: list(own) for name, own in groupby(found.gains, lambda own: own.of)}
    view.gains = {name: _gains_table(own, summary) for name, own in by_name.items()}
    if summary.task == "regression" or len(by_name) == 1:
        for name, bands in list(by_name.items())[:_MOST_TARGETS_DRAWN]:
            key = "actual against expected" + f" of {name}" * (len(by_name) > 1)
            draw_bands(charts, key, bands, _quantity(summary, name))
            view.bands.append(charts[key])
    if len(by_name) == 1:
        ((name, bands),) = by_name.items()
        if np.isfinite(bands[0].gain):
            is_total = summary.task == "regression"
            draw_gains(charts, bands, f"the total {name}" if is_total else f"the “{name}” rows")
        for own in found.by_column.values():
            view.by_column.append(charts[draw_means(charts, own, _quantity(summary, name))])
    if len(found.by_step) > 1:
        view.step_metric = "mae" if "mae" in found.by_step[0].scores else summary.metric
        if view.step_metric in found.by_step[0].scores:
            draw_steps(charts, found.by_step, view.step_metric)
    return view


def segments_table(segments: list[Segment], summary: Summary, is_weak: bool = False) -> Table:
    """Weak segments by their whole condition, or those of one column with their intervals."""
    if not segments:
        return [], []
    metric, mean = summary.metric, _mean_text(summary, [own.predicted for own in segments])
    columns: dict[str, Callable[[Segment], str]] = {
        "where": lambda own: own.condition if is_weak else own.segment,
        "rows": lambda own: f"{own.rows:,}",
        "error against the rest": lambda own: f"{own.error_ratio:.1f} times" if is_weak else "-",
        metric: lambda own: score_text(own.scores.get(metric), metric),
        "95% interval": lambda own: interval_text(own.low, own.high, metric),
        "actual": lambda own: mean(own.actual),
        "predicted": lambda own: mean(own.predicted),
    }
    cells = {name: list(map(text, segments)) for name, text in columns.items()}
    cells = {name: own for name, own in cells.items() if name == "where" or set(own) != {"-"}}
    header = ["where" if is_weak else segments[0].column, *list(cells)[1:]]
    return header, list(map(list, zip(*cells.values(), strict=True)))


def interval_text(low: float, high: float, metric: str) -> str:
    return f"{score_text(low, metric)} to {score_text(high, metric)}" if np.isfinite(low) else "-"


def _quantity(summary: Summary, name: str) -> str:
    if summary.task != "regression":
        return f"share of “{name}”"
    return f"{name} per {summary.exposure}" if summary.exposure else f"mean {name}"


def _mean_text(summary: Summary, like: list[float]) -> Callable[[float], str]:
    """How to write the means of a target that are about as large as those ``like``."""
    size = float(np.median(np.abs(like)))
    if summary.task != "regression":
        return percent
    return lambda value: rounded(value, size) if np.isfinite(value) else "-"


def _gains_table(bands: list[Band], summary: Summary) -> Table:
    mean = _mean_text(summary, [own.predicted for own in bands])
    header = ["top", "predicted", "actual", "lift", "gain", "lift so far"]
    rows = [
        [
            *(f"{own.top:.0%}", mean(own.predicted), mean(own.actual)),
            *(f"{own.lift:.2f}", percent(own.gain), f"{own.cumulative_lift:.2f}"),
        ]
        for own in bands
    ]
    width = len(header) if np.isfinite(bands[0].gain) else 3
    return header[:width], [row[:width] for row in rows]


def _rows_table(rows: pd.DataFrame) -> Table:
    """Some input rows, by their label, without the columns that only say where they were."""
    rows = rows.drop(columns=["row", "fold", "test"], errors="ignore")
    if sum(name.startswith("probability_") for name in rows.columns) > 2:
        likeliest = rows.filter(like="probability_").max(axis=1)
        rows = rows.drop(columns=rows.filter(like="probability_").columns)
        rows.insert(list(rows.columns).index("prediction") + 1, "its probability", likeliest)

    def texts(values: pd.Series) -> list[Any]:
        if values.dtype.kind != "f":
            return list(map(str, values))
        return [rounded(own, values.abs().median()) for own in values]

    header = [str(rows.index.name or "row"), *(own.replace("_", " ") for own in rows.columns)]
    cells = [list(map(str, rows.index)), *(texts(own) for _, own in rows.items())]
    return header, list(map(list, zip(*cells, strict=True)))
