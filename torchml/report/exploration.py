"""An exploration as a page, and as text for a terminal."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
from rich.console import Group
from rich.text import Text

from torchml.core.errors import listing, printable
from torchml.eda.analysis import TableAnalysis
from torchml.eda.findings import GRAVE, KINDS, Finding
from torchml.eda.profiles import Bars, Histogram, Profile, sparse_below
from torchml.preprocess.formatting import count_of, share_of
from torchml.report import exploration_charts as draw
from torchml.report.charts import Charts
from torchml.report.pages import Page, render
from torchml.report.style import short_label

_MOST_PLOTS, _MOST_GAPS, _MOST_LISTED = 45, 20, 200
_SMALL, _ROW = 3.4, 0.2  # inches
_KIND_NAMES = {"number": "Numbers", "category": "Categories", "date": "Dates"}
_KIND_NAMES |= {"text": "Free text", "id": "IDs"}

_QUOTED = r'"(?:[^"\\]|\\.)*"'
# What a user would type: an option with any value, a line of the configuration, or its heading.
_TYPED = re.compile(
    r"((?<= )--(?:config|no-clean|drop-duplicates|target"
    rf"|[a-z-]+ (?:'[^']*'|{_QUOTED}|\S*[^\s.,;]))"
    rf"|(?:{_QUOTED}|(?<= )[\w-]+) = (?:\[(?:{_QUOTED}|[^]\"])*\]|{_QUOTED})|(?<=under )\[.*?\])"
)

Shown = list[tuple[str, str]]  # the names of charts, each with a caption


@dataclass(frozen=True)
class Folded:
    """The findings of one kind: the first in full, and the rest in brief."""

    heading: str
    is_grave: bool
    first: list[str]
    rest: list[str]
    also: str


def fold(findings: list[Finding]) -> list[Folded]:
    folded = []
    for kind, own in groupby(findings, lambda finding: finding.kind):
        columns = {finding.message: finding.column for finding in own}
        messages = list(columns)
        shown = (3 if len(messages) <= 3 else 2) if kind in GRAVE else 1
        also = f"Also {listing(dict.fromkeys(map(columns.get, messages[shown:])), 8)}"
        folded.append(Folded(KINDS[kind], kind in GRAVE, messages[:shown], messages[shown:], also))
    return folded


def _size(found: TableAnalysis) -> str:
    target = f" The target is {found.target!r}." if found.target is not None else ""
    return f"{count_of(found.rows)} and {count_of(len(found.profiles), 'column')}.{target}"


def _facts(found: TableAnalysis) -> list[tuple[str, str]]:
    kinds, cells = Counter(p.kind for p in found.profiles), found.rows * len(found.profiles)
    return [
        *((name, f"{kinds[kind]:,}") for kind, name in _KIND_NAMES.items() if kinds[kind]),
        ("Missing cells", share_of(sum(p.missing for p in found.profiles), cells)),
    ]


def exploration_view(found: TableAnalysis) -> Group:
    facts = " ".join(f"{name}: {value}." for name, value in _facts(found))
    parts = [Text(printable(f"{_size(found)}\n{facts}"))]
    for folded in fold(found.findings):
        lines = folded.first + [f"{folded.also}."] * bool(folded.rest)
        parts.append(Text(f"\n{folded.heading}", "bold yellow" if folded.is_grave else "bold"))
        parts += [Text(printable(line)) for line in lines]
    return Group(*parts, *[Text("\nNo findings: nothing looks wrong.")] * (not found.findings))


def exploration_page(found: TableAnalysis, origin: str) -> Page:
    charts, profiles = Charts(), {profile.name: profile for profile in found.profiles}
    ordered = [profiles[name] for name in found.order]
    has_target = bool(found.target is not None and ordered[0].shape)
    features = ordered[has_target:]
    numbers = [p for p in features if isinstance(p.shape, Histogram)]
    classes = [p for p in features if isinstance(p.shape, Bars)]
    listed, examples = found.profiles[:_MOST_LISTED], found.examples.iloc[:, :_MOST_LISTED]
    return render(
        "exploration.html",
        f"Exploring {origin}",
        _size(found),
        charts,
        found=found,
        typed_parts=_TYPED.split,
        most_listed=_MOST_LISTED,
        findings=fold(found.findings),
        sizes=[("Rows", f"{found.rows:,}"), ("Columns", f"{len(profiles):,}"), *_facts(found)],
        columns=[_described(profile, found.rows) for profile in listed],
        example_header=[name[:60] for name in examples.columns],
        example_rows=[list(map(_cell, row)) for row in examples.astype(object).to_numpy()],
        target=_shapes(charts, ordered[:has_target]) + _trend(charts, found),
        by_class=_by_class(charts, found),
        numbers=_shapes(charts, numbers[:_MOST_PLOTS]),
        classes=_shapes(charts, classes[:_MOST_PLOTS]),
        totals={"numbers": len(numbers), "classes": len(classes)},
        unplotted=listing(p.name for p in found.profiles if p.shape is None),
        sparse_below=sparse_below(found.rows),
        correlations=_correlations(charts, found),
        gaps=_gaps(charts, found),
    )


def _described(profile: Profile, rows: int) -> list[str]:
    missing = share_of(profile.missing, rows) if profile.missing else ""
    return [profile.name[:60], profile.kind, missing, f"{profile.distinct:,}", profile.summary]


def _cell(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    text = f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
    return text if len(text) <= 80 else f"{text[:79]}…"


def _height(rows: int) -> float:
    return 0.25 + _ROW * rows


def _shapes(charts: Charts, profiles: list[Profile]) -> Shown:
    shown = []
    for profile in profiles:
        shape, title = profile.shape, profile.name[:80]
        if isinstance(shape, Histogram):
            alt = f"Histogram of {title}: {profile.summary}"
            with charts.draw(name := f"histogram of {profile.name}", title, alt, 1.9, _SMALL) as ax:
                draw.histogram(ax, shape, profile.kind == "date")
            shown.append((name, shape.left_out))
        elif shape:
            alt, height = f"Rows in each class of {title}", _height(len(shape.labels))
            with charts.draw(
                name := f"classes of {profile.name}", title, alt, height, _SMALL
            ) as ax:
                draw.bars(ax, shape)
            shown.append((name, shape.left_out))
    return shown


def _trend(charts: Charts, found: TableAnalysis) -> Shown:
    if not (trend := found.trend) or found.target is None:
        return []
    title = f"{short_label(found.target)} over {short_label(trend.time)}"
    with charts.draw("target over time", title, f"Line plot of {title}", 2.4) as ax:
        draw.over_time(ax, trend, found.target)
    return [("target over time", f"One point for each {trend.period}.")]


def _by_class(charts: Charts, found: TableAnalysis) -> Shown:
    shown = []
    for pair in found.by_class:
        name, title = f"{pair.name} by {pair.by}", f"{pair.name[:40]} by {pair.by[:40]}"
        alt = f"{'Shares' if pair.parts else 'Box plots'} of {title}"
        height = 0.55 + 1.1 * _height(len(pair.labels)) + 0.1 * len(pair.parts[1:])
        with charts.draw(name, title, alt, height) as ax:
            (draw.shares if pair.parts else draw.boxes)(ax, pair)
        some = f"The {len(pair.labels)} commonest of {pair.classes:,} classes."
        shown.append((name, some if pair.classes > len(pair.labels) else ""))
    return shown


def _correlations(charts: Charts, found: TableAnalysis) -> list[list[str]]:
    """Draws the heatmap, and returns the closest pairs."""
    table, width = found.correlations, len(found.correlations)
    sizes = np.triu(np.nan_to_num(table.abs().to_numpy(float), nan=-1) + 1, 1)
    if not sizes.any():
        return []
    side, alt = float(np.clip(1.7 + 0.3 * width, 4, 5.2)), f"Heatmap of {width} columns"
    with charts.draw(
        "correlations", "Rank correlation", alt, min(side, 2 + 0.3 * width), side
    ) as ax:
        draw.heatmap(ax, table)
    closest = np.argsort(-sizes, axis=None)[: min(5, np.count_nonzero(sizes))]
    return [
        [f"{table.iat[one, other]:.2f}", f"{table.index[one][:60]} and {table.index[other][:60]}"]
        for one, other in zip(*np.unravel_index(closest, sizes.shape), strict=True)
    ]


def _gaps(charts: Charts, found: TableAnalysis) -> Shown:
    missing = Counter({p.name: p.missing for p in found.profiles if p.missing})
    if not missing:
        return []
    drawn, title = dict(missing.most_common(_MOST_GAPS)), "Share of rows with no value"
    with charts.draw("missing values", title, f"{title}, by column", _height(len(drawn))) as ax:
        draw.gaps(ax, drawn, found.rows)
    some = f"The {len(drawn)} emptiest of {len(missing):,} columns with gaps."
    return [("missing values", some if len(missing) > len(drawn) else "")]
