"""Checks for missing and constant columns, misspelt levels and imbalanced classes."""

from collections.abc import Iterator

import numpy as np

from torchml.core.errors import listing
from torchml.core.vectors import row_label
from torchml.eda.advice import cli_option, config_line, toml_key, toml_text
from torchml.eda.columns import ColumnData, ValueCounts
from torchml.eda.findings import Finding
from torchml.eda.non_numeric import find_unparsed_cell
from torchml.preprocess.formatting import count_of, share_of
from torchml.preprocess.spellings import likely_typos, spelling_groups
from torchml.table.inference.numbers import is_number

# A column is nearly constant if at most so many rows differ, and at most one in so many.
_MAX_EXCEPTIONS, _ROWS_PER_EXCEPTION = 5, 200
_MOSTLY_MISSING = 0.5
_MAX_LEVELS = 20_000  # beyond which comparing spellings takes too long
_MAX_NAMED = 3  # examples in a message
_IMBALANCE = 4  # rows of the commonest class to each of the rarest
_IMBALANCE_DEVIATIONS = 4  # by which those two must differ, so that it is not chance
_MIN_MEAN_CLASS_SIZE = 5  # with smaller classes, a target is hardly one of classes
_UNKNOWN = {"unknown", "missing", "not known", "unspecified"}


def check_missing_or_constant(
    column: ColumnData, distinct: ValueCounts, is_target: bool
) -> Iterator[Finding]:
    """Find a column that is constant or mostly missing, or a target with any missing value."""
    name, rows, drop = column.name, len(column.values), cli_option("drop", column.name)
    missing = int(np.isnan(column.values).sum())
    most_common = int(distinct.counts.max(initial=0))
    others = rows - most_common - missing * is_target  # a feature's being missing may say something
    advice = "Choose another --target." if is_target else f"Leave it out with {drop}."
    if missing == rows:
        yield Finding("missing", name, f"{name!r} has no value in any row. {advice}")
    elif most_common > 1 and others <= min(_MAX_EXCEPTIONS, rows // _ROWS_PER_EXCEPTION):
        held = column.format(distinct.values[distinct.counts.argmax()])[:60]
        held = repr(held) if column.levels is not None else held
        where = f"all but {count_of(others)}" if others else "every row"
        says = "next to nothing" if others else "nothing"
        advice = advice if others or is_target else "fit leaves it out."
        yield Finding(
            "constant", name, f"{name!r} is {held} in {where}, so it says {says}. {advice}"
        )
    elif is_target and missing:
        yield Finding(
            "missing",
            name,
            f"The target {name!r} is missing in {count_of(missing)} ({share_of(missing, rows)}), "
            "which fit leaves out. Fill them in if you can.",
        )
    elif not is_target:
        unknown = sum(
            n for text, n in level_counts(column, distinct).items() if text.lower() in _UNKNOWN
        )
        if missing + unknown >= _MOSTLY_MISSING * rows:
            yield Finding(
                "missing",
                name,
                f"{name!r} is {'unknown' if unknown > missing else 'missing'} in "
                f"{share_of(missing + unknown, rows)} of the rows. Keep it if a missing value "
                f"means something, such as none; otherwise leave it out with {drop}.",
            )


def level_counts(column: ColumnData, distinct: ValueCounts) -> dict[str, int]:
    """The rows of each level, for a category of a size that a person could have typed."""
    if column.kind != "category" or len(distinct) > _MAX_LEVELS:
        return {}
    return dict(zip(map(column.format, distinct.values), distinct.counts.tolist(), strict=True))


def check_levels(column: ColumnData, distinct: ValueCounts) -> Iterator[Finding]:
    """Find stray text among numbers or dates, levels spelt in several ways, and typos."""
    name, counts = column.name, level_counts(column, distinct)
    if column.kind == "category" and (unparsed := find_unparsed_cell(column.cells)):
        row, kind = unparsed
        cell = str(column.cells.iloc[row])
        advice = "Fix that cell, and any others like it"
        if kind == "numbers" and is_number(cell):
            advice = f"If they are amounts, put {config_line('kinds', name, toml_text('number'))}"
        yield Finding(
            "stray-text",
            name,
            f"{name!r} looks like {kind}, but {row_label(row, column.cells)} holds the text "
            f"{cell[:60]!r}, so it is taken as a category of {count_of(len(distinct), 'level')}. "
            f"{advice}.",
        )
        return
    if groups := spelling_groups(counts):
        shown = "; ".join(listing(group, 4) for group in groups[:_MAX_NAMED])
        yield Finding(
            "spelling",
            name,
            f"{name!r} spells {count_of(len(groups), 'level')} in several ways"
            f"{', such as' if groups[_MAX_NAMED:] else ':'} {shown}. "
            "fit merges them, unless you pass --no-clean.",
        )
    if typos := list(likely_typos(counts).items()):
        named = typos[:_MAX_NAMED]
        shown = ", ".join(f"{a!r} ({count_of(counts[a])}) for {b!r}" for a, b in named)
        lines = " and ".join(f"{toml_text(a)} = {toml_text(b)}" for a, b in named)
        yield Finding(
            "typo",
            name,
            f"{name!r} may have {count_of(len(typos), 'typo')}"
            f"{', such as' if typos[_MAX_NAMED:] else ':'} {shown}. If so, put {lines} under "
            f"[merge.{toml_key(name)}] in --config.",
        )


def check_imbalance(target: ColumnData, distinct: ValueCounts) -> Iterator[Finding]:
    """Find a target whose rarest class is far rarer than its commonest."""
    counts = level_counts(target, distinct)
    for first, *others in spelling_groups(counts):
        counts[first] += sum(counts.pop(other) for other in others)
    if not 2 <= len(counts) <= distinct.rows / _MIN_MEAN_CLASS_SIZE:
        return
    rare, common = (pick(counts, key=counts.__getitem__) for pick in (min, max))
    least, most = counts[rare], counts[common]
    if most >= _IMBALANCE * least and most - least > _IMBALANCE_DEVIATIONS * (most + least) ** 0.5:
        metric = "average_precision" if len(counts) == 2 else "balanced_accuracy"
        yield Finding(
            "imbalance",
            target.name,
            f"The target {target.name!r} is imbalanced: {rare[:60]!r} has {count_of(least)} "
            f"({share_of(least, distinct.rows)}). Always guessing {common[:60]!r} is right for "
            f"{share_of(most, distinct.rows)}, so do not judge by accuracy. If the rare class "
            f"matters most, pass --metric {metric}.",
        )
