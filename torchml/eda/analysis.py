"""The analysis of a table: each column alone, and then how the columns relate."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch

from torchml.base.data.inputs import holds_classes
from torchml.core.errors import InputError, listing
from torchml.eda.advice import cli_option
from torchml.eda.associations import (
    MAX_ZIGZAG_VALUES,
    GroupSummary,
    SampledColumn,
    association,
    correlations,
    group_summary,
    is_zigzag,
)
from torchml.eda.column_checks import check_imbalance, check_levels, check_missing_or_constant
from torchml.eda.columns import ColumnData, ValueCounts
from torchml.eda.duplicates import duplicate_columns, duplicate_rows
from torchml.eda.findings import Finding, by_severity
from torchml.eda.leaks import leaking_columns, sample_for_leak_search
from torchml.eda.numeric_checks import check_numbers
from torchml.eda.profiles import Profile, profile_column
from torchml.eda.role_checks import check_role, code_finding
from torchml.eda.skew import log_target_advice
from torchml.eda.trend import Trend, target_trend
from torchml.table.schema import SPELLINGS, columns_of

# Associations come from a sample, which bounds their cost whatever the table's size.
_MIN_SAMPLED_ROWS, _MAX_SAMPLED_ROWS, _MAX_SAMPLED_CELLS = 1000, 110_000, 5_500_000
_MAX_CLASSES = 100  # as many as ``AutoModel`` takes
_FEW_VALUES = 12  # numbers with no more are also plotted as groups
_PLOTS_WITH_TARGET, _PLOTS_OF_FEATURES = 6, 3
_MAX_PAIRED, _MAX_ZIGZAG_COLUMNS = 15, 50  # of the features that say most about the target
_EXAMPLE_ROWS = 5


@dataclass(frozen=True, eq=False)
class TableAnalysis:
    """All that is said or drawn of a table. It holds only a few of the rows."""

    rows: int
    target: str | None
    findings: list[Finding]
    profiles: list[Profile]  # in the table's order
    order: list[str]  # the target, and then the columns that say most about it
    examples: pd.DataFrame
    sampled_rows: int
    group_summaries: list[GroupSummary]
    correlations: pd.DataFrame
    trend: Trend | None


@dataclass(frozen=True, eq=False)
class _ColumnAnalysis:
    """What can be told from one column alone."""

    sample: SampledColumn
    profile: Profile
    findings: list[Finding]


def analyze_table(
    frame: pd.DataFrame, target: str | None, time: str | None, max_sample: int = _MAX_SAMPLED_ROWS
) -> TableAnalysis:
    """Profile and check a frame whose names are distinct text.

    Associations between columns are measured on at most ``max_sample`` rows.
    """
    size = min(max(_MAX_SAMPLED_CELLS // frame.shape[1], _MIN_SAMPLED_ROWS), max_sample)
    rows = np.sort(np.random.RandomState(0).permutation(len(frame))[:size])
    analyze = partial(_analyze_column, frame.attrs.get(SPELLINGS, {}), rows, target, time)
    # NumPy sorts long columns without the interpreter's lock. Short ones would only fight for it.
    with ThreadPoolExecutor(torch.get_num_threads() if len(frame) > size else 1) as pool:
        each = list(pool.map(analyze, columns_of(frame)))
    columns, profiles = [one.sample.source for one in each], [one.profile for one in each]
    findings = [finding for one in each for finding in one.findings]
    findings += [*duplicate_rows(columns, profiles), *duplicate_columns(columns, profiles)]

    samples = {one.profile.name: one.sample for one in each if one.profile.distribution}
    outcome, trend = None if target is None else samples.pop(target, None), None
    features = list(samples.values())
    if outcome:
        features.sort(key=lambda feature: -association(feature, outcome))
        named_time = next((column for column in columns if column.name == time), None)
        dates = (feature.source for feature in features if feature.source.kind == "date")
        if time_column := named_time or next(dates, None):
            trend = target_trend(outcome.source, time_column)
        findings += _leaks(outcome, [sample.source for sample in samples.values()], named_time)
        findings += _zigzag_codes(
            features, outcome, profiles, {time, *(f.column for f in findings)}
        )

    unplotted = [profile.name for profile in profiles if not profile.distribution]
    order = [*unplotted, *(feature.source.name for feature in features)]
    order = order if target is None else list(dict.fromkeys([target, *order]))
    examples = np.unique(np.linspace(0, len(frame) - 1, _EXAMPLE_ROWS).astype(int))
    numbers = [sample for sample in (outcome, *features) if sample and sample.is_numeric]
    return TableAnalysis(
        rows=len(frame),
        target=target,
        findings=by_severity(findings, order),
        profiles=profiles,
        order=order,
        examples=frame.iloc[examples].copy(),
        sampled_rows=len(rows),
        group_summaries=_group_summaries(outcome, features, profiles),
        correlations=correlations(numbers, outcome is not None),
        trend=trend,
    )


def _analyze_column(
    spellings: dict[str, str],
    rows: np.ndarray,
    target: str | None,
    time: str | None,
    cells: pd.Series,
) -> _ColumnAnalysis:
    name = str(cells.name)
    is_target, is_time = name == target, name == time
    column = ColumnData.read(cells, spellings.get(name, ""), may_be_id=not (is_target or is_time))
    if is_target and column.kind == "number" and holds_classes(pd.Series(column.values)):
        column = column.as_categories()
    if is_time and column.levels is not None:
        raise InputError(f"The time column {name!r} must hold dates or numbers, not text.")
    distinct = valid = ValueCounts.of(column.values)
    findings = [*check_missing_or_constant(column, distinct, is_target)]
    findings += check_levels(column, distinct)
    is_constant = any(finding.kind == "constant" for finding in findings)
    role = None if is_target or is_time or is_constant else check_role(column, distinct)
    is_categorical = column.levels is not None or bool(role and role.kind in ("code", "group"))
    if not is_categorical and column.kind != "id":
        numeric_findings, valid = check_numbers(column, distinct, is_target)
        findings += numeric_findings
    if is_target and column.kind == "number" and len(valid):
        is_valid = (column.values >= valid.values[0]) & (column.values <= valid.values[-1])
        if advice := log_target_advice(column.values[is_valid], name):
            findings.append(Finding("skew", name, advice))
    if is_target and column.kind == "category" and len(distinct) <= _MAX_CLASSES:
        findings += check_imbalance(column, distinct)
    return _ColumnAnalysis(
        SampledColumn.of(column, rows, valid, is_categorical),
        profile_column(column, distinct, valid, is_categorical),
        findings + ([role] if role else []),
    )


def _leaks(
    outcome: SampledColumn, features: list[ColumnData], time: ColumnData | None
) -> Iterator[Finding]:
    """Find the features that give the target away."""
    target = outcome.source
    classes = 0 if target.levels is None else len(target.levels)
    if not features or classes > _MAX_CLASSES:
        return
    low, high = np.nanmin(outcome.values), np.nanmax(outcome.values)
    known = np.flatnonzero((target.values >= low) & (target.values <= high))
    rows = sample_for_leak_search(known, len(features))
    values = np.column_stack([feature.values[rows] for feature in features])
    times = time.values[rows] if time else None
    for indices in leaking_columns(values, target.values[rows], classes, times=times):
        names = [features[index].name for index in indices]
        # A category that only picks the rule is harmless without the number.
        dropped = [features[p].name for p in indices if features[p].levels is None] or names
        gives, them = ("together give", "they are") if names[1:] else ("gives", "it is")
        message = (
            f"{listing(names)} {gives} the target {target.name!r} away. Unless {them} known before "
            f"the target is, every score would mean nothing: pass "
            f"{' '.join(cli_option('drop', name) for name in dropped)}."
        )
        yield from (Finding("leak", name, message) for name in dropped)


def _zigzag_codes(
    features: list[SampledColumn],
    outcome: SampledColumn,
    profiles: list[Profile],
    skipped: set[str | None],
) -> Iterator[Finding]:
    """Find whole numbers that the target shows to be codes, though their names do not."""
    distinct = {profile.name: profile.distinct for profile in profiles}
    for feature in features[:_MAX_ZIGZAG_COLUMNS]:
        name = feature.source.name
        if name in skipped or feature.source.kind != "number" or distinct[name] > MAX_ZIGZAG_VALUES:
            continue
        if not np.nansum(feature.values % 1) and is_zigzag(feature, outcome):
            evidence = "moves the target up and down from one value to the next"
            yield code_finding(name, distinct[name], evidence)


def _group_summaries(
    outcome: SampledColumn | None, features: list[SampledColumn], profiles: list[Profile]
) -> list[GroupSummary]:
    """Pair the target with the features that say most about it, and then the closest features."""
    few = {p.name for p in profiles if p.kind == "number" and p.distinct <= _FEW_VALUES}
    groupings = [f for f in features if f.is_categorical or f.source.name in few]
    numbers = [feature for feature in features if feature.is_numeric]
    numbers = [number for number in numbers if number.source.name not in few] or numbers
    pairs = []
    if outcome and outcome.is_categorical:
        pairs += [(number, outcome) for number in numbers[:_PLOTS_WITH_TARGET]]
    if outcome and outcome.source.kind != "date":
        pairs += [(outcome, by) for by in groupings[:_PLOTS_WITH_TARGET]]
    tried = [
        (n, by) for n in numbers[:_MAX_PAIRED] for by in groupings[:_MAX_PAIRED] if n is not by
    ]
    tried.sort(key=lambda pair: -association(pair[1], pair[0]))
    best: dict[str, tuple[SampledColumn, SampledColumn]] = {}
    for number, by in tried:
        best.setdefault(number.source.name, (number, by))
    pairs += list(best.values())[: _PLOTS_OF_FEATURES if outcome else _PLOTS_WITH_TARGET]
    return [summary for pair in pairs if (summary := group_summary(*pair))]
