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
from torchml.eda.findings import HEADINGS, SERIOUS_KINDS, Finding
from torchml.eda.profiles import Bars, Histogram, Profile, sparse_below
from torchml.preprocess.formatting import count_of, share_of
from torchml.report import exploration_charts as draw
from torchml.report.charts import Charts
from torchml.report.pages import Page, render
from torchml.report.style import short_label

# Limits that keep the page of a wide table quick to draw and to read.
_MAX_PLOTS, _MAX_MISSING_BARS, _MAX_LISTED = 45, 20, 200
_SMALL, _ROW = 3.4, 0.2  # inches
_KIND_NAMES = {"number": "Numbers", "category": "Categories", "date": "Dates"}
_KIND_NAMES |= {"text": "Free text", "id": "IDs"}

_QUOTED = r'"(?:[^"\\]|\\.)*"'
# What a user would type: an option with any value, a line of the configuration, or its heading.
_CODE = re.compile(
    r"((?<= )--(?:config|no-clean|drop-duplicates|target"
    rf"|[a-z-]+ (?:'[^']*'|{_QUOTED}|\S*[^\s.,;]))"
    rf"|(?:{_QUOTED}|(?<= )[\w-]+) = (?:\[(?:{_QUOTED}|[^]\"])*\]|{_QUOTED})|(?<=under )\[.*?\])"
)

Captioned = list[tuple[str, str]]  # the names of charts, each with a caption


@dataclass(frozen=True)
class FindingGroup:
    """The findings of one kind: the first in full, and the rest in brief."""

    heading: str
    is_serious: bool
    first: list[str]
    rest: list[str]
    also: str


def group_findings(findings: list[Finding]) -> list[FindingGroup]:
    """Group sorted findings by kind, showing more of a serious kind in full."""
    groups = []
    for kind, of_kind in groupby(findings, lambda finding: finding.kind):
        columns = {finding.message: finding.column for finding in of_kind}
        messages = list(columns)
        shown = (3 if len(messages) <= 3 else 2) if kind in SERIOUS_KINDS else 1
        also = f"Also {listing(dict.fromkeys(map(columns.get, messages[shown:])), 8)}"
        groups.append(
            FindingGroup(
                HEADINGS[kind], kind in SERIOUS_KINDS, messages[:shown], messages[shown:], also
            )
        )
    return groups


def _size(analysis: TableAnalysis) -> str:
    target = f" The target is {analysis.target!r}." if analysis.target is not None else ""
    return f"{count_of(analysis.rows)} and {count_of(len(analysis.profiles), 'column')}.{target}"


def _facts(analysis: TableAnalysis) -> list[tuple[str, str]]:
    kinds, cells = (
        Counter(p.kind for p in analysis.profiles),
        analysis.rows * len(analysis.profiles),
    )
    return [
        *((name, f"{kinds[kind]:,}") for kind, name in _KIND_NAMES.items() if kinds[kind]),
        ("Missing cells", share_of(sum(p.missing for p in analysis.profiles), cells)),
    ]


def exploration_view(analysis: TableAnalysis) -> Group:
    """The size of the table and its findings, for a terminal."""
    facts = " ".join(f"{name}: {value}." for name, value in _facts(analysis))
    parts = [Text(printable(f"{_size(analysis)}\n{facts}"))]
    for group in group_findings(analysis.findings):
        lines = group.first + [f"{group.also}."] * bool(group.rest)
        parts.append(Text(f"\n{group.heading}", "bold yellow" if group.is_serious else "bold"))
        parts += [Text(printable(line)) for line in lines]
    return Group(*parts, *[Text("\nNo findings: nothing looks wrong.")] * (not analysis.findings))


def exploration_page(analysis: TableAnalysis, origin: str, max_plots: int = _MAX_PLOTS) -> Page:
    """The page about the table from ``origin``, with at most ``max_plots`` of each kind."""
    charts, profiles = Charts(), {profile.name: profile for profile in analysis.profiles}
    ordered = [profiles[name] for name in analysis.order]
    has_target = bool(analysis.target is not None and ordered[0].distribution)
    features = ordered[has_target:]
    numbers = [p for p in features if isinstance(p.distribution, Histogram)]
    categories = [p for p in features if isinstance(p.distribution, Bars)]
    listed, examples = analysis.profiles[:_MAX_LISTED], analysis.examples.iloc[:, :_MAX_LISTED]
    return render(
        "exploration.html",
        f"Exploring {origin}",
        _size(analysis),
        charts,
        analysis=analysis,
        split_code=_CODE.split,
        max_listed=_MAX_LISTED,
        findings=group_findings(analysis.findings),
        sizes=[
            ("Rows", f"{analysis.rows:,}"),
            ("Columns", f"{len(profiles):,}"),
            *_facts(analysis),
        ],
        columns=[_column_row(profile, analysis.rows) for profile in listed],
        example_header=[name[:60] for name in examples.columns],
        example_rows=[list(map(_cell, row)) for row in examples.astype(object).to_numpy()],
        target=_distributions(charts, ordered[:has_target]) + _trend(charts, analysis),
        by_category=_by_category(charts, analysis),
        numbers=_distributions(charts, numbers[:max_plots]),
        categories=_distributions(charts, categories[:max_plots]),
        totals={"numbers": len(numbers), "categories": len(categories)},
        unplotted=listing(p.name for p in analysis.profiles if p.distribution is None),
        sparse_below=sparse_below(analysis.rows),
        correlations=_correlations(charts, analysis),
        missing_values=_missing_values(charts, analysis),
    )


def _column_row(profile: Profile, rows: int) -> list[str]:
    missing = share_of(profile.missing, rows) if profile.missing else ""
    return [profile.name[:60], profile.kind, missing, f"{profile.distinct:,}", profile.summary]


def _cell(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    text = f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
    return text if len(text) <= 80 else f"{text[:79]}…"


def _height(rows: int) -> float:
    return 0.25 + _ROW * rows


def _distributions(charts: Charts, profiles: list[Profile]) -> Captioned:
    shown = []
    for profile in profiles:
        distribution, title = profile.distribution, profile.name[:80]
        if isinstance(distribution, Histogram):
            alt = f"Histogram of {title}: {profile.summary}"
            with charts.draw(name := f"histogram of {profile.name}", title, alt, 1.9, _SMALL) as ax:
                draw.histogram(ax, distribution, profile.kind == "date")
            shown.append((name, distribution.omitted))
        elif distribution:
            alt, height = f"Rows in each level of {title}", _height(len(distribution.labels))
            with charts.draw(name := f"levels of {profile.name}", title, alt, height, _SMALL) as ax:
                draw.bars(ax, distribution)
            shown.append((name, distribution.omitted))
    return shown


def _trend(charts: Charts, analysis: TableAnalysis) -> Captioned:
    if not (trend := analysis.trend) or analysis.target is None:
        return []
    title = f"{short_label(analysis.target)} over {short_label(trend.time)}"
    with charts.draw("target over time", title, f"Line plot of {title}", 2.4) as ax:
        draw.over_time(ax, trend, analysis.target)
    return [("target over time", f"One point for each {trend.period}.")]


def _by_category(charts: Charts, analysis: TableAnalysis) -> Captioned:
    shown = []
    for pair in analysis.group_summaries:
        name, title = f"{pair.name} by {pair.by}", f"{pair.name[:40]} by {pair.by[:40]}"
        alt = f"{'Shares' if pair.levels else 'Box plots'} of {title}"
        height = 0.55 + 1.1 * _height(len(pair.labels)) + 0.1 * len(pair.levels[1:])
        with charts.draw(name, title, alt, height) as ax:
            (draw.shares if pair.levels else draw.boxes)(ax, pair)
        some = f"The {len(pair.labels)} commonest of {pair.group_count:,} levels."
        shown.append((name, some if pair.group_count > len(pair.labels) else ""))
    return shown


def _correlations(charts: Charts, analysis: TableAnalysis) -> list[list[str]]:
    """Draw the heatmap, and return the closest pairs."""
    table, width = analysis.correlations, len(analysis.correlations)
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


def _missing_values(charts: Charts, analysis: TableAnalysis) -> Captioned:
    missing = Counter({p.name: p.missing for p in analysis.profiles if p.missing})
    if not missing:
        return []
    drawn, title = dict(missing.most_common(_MAX_MISSING_BARS)), "Share of rows with no value"
    with charts.draw("missing values", title, f"{title}, by column", _height(len(drawn))) as ax:
        draw.missing_values(ax, drawn, analysis.rows)
    some = f"The {len(drawn)} emptiest of {len(missing):,} columns with missing values."
    return [("missing values", some if len(missing) > len(drawn) else "")]
