"""One pass over a table's columns, and then over how they relate."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch

from torchml.base.data.inputs import holds_classes
from torchml.core.errors import InputError, listing
from torchml.eda.advice import option
from torchml.eda.associations import (
    MOST_ZIGZAG_VALUES,
    ByClass,
    Sampled,
    by_class,
    correlations,
    strength,
    zigzags,
)
from torchml.eda.column_checks import code_finding, disguise, emptiness, imbalance, misspellings
from torchml.eda.columns import Field, Tally
from torchml.eda.duplicates import duplicate_columns, duplicate_rows
from torchml.eda.findings import Finding, ranked
from torchml.eda.leaks import leaking_columns, sample_for_leak_search
from torchml.eda.numeric_checks import odd_numbers
from torchml.eda.profiles import Profile, profile_of
from torchml.eda.trend import Trend, trend_of
from torchml.table.schema import SPELLINGS

_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS = 110_000, 5_500_000
_MOST_CLASSES, _FEW_VALUES = 100, 12
_WITH_TARGET, _AMONG_OTHERS, _OTHERS_TRIED = 6, 3, 15
_SHOWN_ROWS = 5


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
    by_class: list[ByClass]
    correlations: pd.DataFrame
    trend: Trend | None


def analyze_table(frame: pd.DataFrame, target: str | None, time: str | None) -> TableAnalysis:
    """``frame`` has distinct names of text."""
    most = int(np.clip(_MOST_SAMPLED_CELLS // frame.shape[1], 1000, _MOST_SAMPLED_ROWS))
    rows = np.sort(np.random.RandomState(0).permutation(len(frame))[:most])
    examine = partial(_examine, frame.attrs.get(SPELLINGS, {}), rows, target, time)
    # NumPy sorts long columns without the interpreter's lock. Short ones would only fight for it.
    with ThreadPoolExecutor(torch.get_num_threads() if len(frame) > most else 1) as pool:
        examined = list(pool.map(examine, [cells for _, cells in pd.DataFrame(frame).items()]))
    fields, profiles = [own.field for own, _, _ in examined], [p for _, p, _ in examined]
    findings = [finding for _, _, found in examined for finding in found]
    sample = {profile.name: own for own, profile, _ in examined if profile.shape}
    findings += [*duplicate_rows(fields, profiles), *duplicate_columns(fields, profiles)]

    outcome, trend = None if target is None else sample.pop(target, None), None
    others = list(sample.values())
    few = {p.name for p in profiles if p.kind == "number" and p.distinct <= _FEW_VALUES}
    if outcome:
        others.sort(key=lambda column: -strength(column, outcome))
        timed = [f for f in fields if f.name == time] or [
            column.field for column in others if column.field.kind == "date"
        ]
        trend = trend_of(outcome.field, timed[0]) if timed else None
        findings += _leaks(outcome, [c.field for c in sample.values()], timed[0] if time else None)
        findings += _unnamed_codes(others, outcome, profiles, {time, *(f.column for f in findings)})
    unplotted = [profile.name for profile in profiles if not profile.shape]
    order = [*unplotted, *(column.field.name for column in others)]
    order = order if target is None else list(dict.fromkeys([target, *order]))
    numbers = [c for c in (outcome, *others) if c and c.field.kind == "number" and not c.is_classes]
    return TableAnalysis(
        len(frame),
        target,
        ranked(findings, order),
        profiles,
        order,
        frame.iloc[np.unique(np.linspace(0, len(frame) - 1, _SHOWN_ROWS).astype(int))].copy(),
        len(rows),
        _by_class(outcome, others, few),
        correlations(numbers, outcome is not None),
        trend,
    )


def _examine(
    spellings: dict[str, str], rows: np.ndarray, target: str | None, time: str | None,
    cells: pd.Series,
) -> tuple[Sampled, Profile, list[Finding]]:  # fmt: skip
    """All that can be told from one column alone."""
    name = str(cells.name)
    is_target, is_time = name == target, name == time
    field = Field.read(cells, spellings.get(name, ""), may_be_id=not (is_target or is_time))
    if is_target and field.kind == "number" and holds_classes(pd.Series(field.values)):
        field = field.as_classes()
    if is_time and field.levels is not None:
        raise InputError(f"The time column {name!r} must hold dates or numbers, not text.")
    tally = measured = Tally.of(field.values)
    findings = [*emptiness(field, tally, is_target), *misspellings(field, tally)]
    is_constant = any(finding.kind == "constant" for finding in findings)
    role = None if is_target or is_time or is_constant else disguise(field, tally)
    is_classes = field.levels is not None or (role is not None and role.kind in ("code", "group"))
    if not is_classes and field.kind != "id":
        odd, measured = odd_numbers(field, tally, is_target)
        findings += odd
    if is_target and field.kind == "category" and len(tally) <= _MOST_CLASSES:
        findings += imbalance(field, tally)
    profile = profile_of(field, tally, measured, is_classes)
    sampled = Sampled.of(field, rows, measured, is_classes)
    return sampled, profile, findings + ([role] if role else [])


def _leaks(outcome: Sampled, features: list[Field], time: Field | None) -> Iterator[Finding]:
    target = outcome.field
    classes = 0 if target.levels is None else len(target.levels)
    if not features or classes > _MOST_CLASSES:
        return
    low, high = np.nanmin(outcome.values), np.nanmax(outcome.values)
    known = np.flatnonzero((target.values >= low) & (target.values <= high))
    rows = sample_for_leak_search(known, len(features))
    values = np.column_stack([field.values[rows] for field in features])
    times = time.values[rows] if time else None
    for places in leaking_columns(values, target.values[rows], classes, times=times):
        names = [features[place].name for place in places]
        # A class that only picks the rule is harmless without the number.
        dropped = [features[p].name for p in places if features[p].levels is None] or names
        gives, them = ("together give", "they are") if names[1:] else ("gives", "it is")
        message = (
            f"{listing(names)} {gives} the target {target.name!r} away. Unless {them} known before "
            f"the target is, every score would mean nothing: pass "
            f"{' '.join(option('drop', name) for name in dropped)}."
        )
        yield from (Finding("leak", name, message) for name in dropped)


def _unnamed_codes(
    columns: list[Sampled], outcome: Sampled, profiles: list[Profile], settled: set[str | None]
) -> Iterator[Finding]:
    distinct = {profile.name: profile.distinct for profile in profiles}
    for column in columns[:50]:
        name, values = column.field.name, column.values
        is_few = column.field.kind == "number" and distinct[name] <= MOST_ZIGZAG_VALUES
        if (
            is_few
            and name not in settled
            and not np.nansum(values % 1)
            and zigzags(column, outcome)
        ):
            evidence = "moves the target up and down from one value to the next"
            yield code_finding(name, distinct[name], evidence)


def _by_class(outcome: Sampled | None, others: list[Sampled], few: set[str]) -> list[ByClass]:
    """The target with the columns that say most about it, and then the closest other pairs."""
    classes = [c for c in others if c.is_classes or c.field.name in few]
    numbers = [c for c in others if c.field.kind == "number" and not c.is_classes]
    numbers = [c for c in numbers if c.field.name not in few] or numbers
    pairs = []
    if outcome and outcome.is_classes:
        pairs += [(number, outcome) for number in numbers[:_WITH_TARGET]]
    if outcome and outcome.field.kind != "date":
        pairs += [(outcome, by) for by in classes[:_WITH_TARGET]]
    tried = [
        (n, by) for n in numbers[:_OTHERS_TRIED] for by in classes[:_OTHERS_TRIED] if n is not by
    ]
    tried.sort(key=lambda pair: -strength(pair[1], pair[0]))
    best: dict[str, tuple[Sampled, Sampled]] = {}
    for number, by in tried:
        best.setdefault(number.field.name, (number, by))
    pairs += list(best.values())[: _AMONG_OTHERS if outcome else _WITH_TARGET]
    return [found for pair in pairs if (found := by_class(*pair))]
