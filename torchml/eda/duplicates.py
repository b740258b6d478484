"""Rows and columns that repeat others."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from torchml.core.vectors import row_label
from torchml.eda.advice import cli_option
from torchml.eda.columns import ColumnData
from torchml.eda.findings import Finding
from torchml.eda.profiles import Profile
from torchml.preprocess.cleaning.duplicates import repeated_rows, row_keys
from torchml.preprocess.formatting import count_of, share_of

_PREFILTER_COLUMNS = 3  # the most varied ones, on which few rows agree
_MAX_FALSE_ALARM = 1e-6  # the probability that any two columns are equal by chance
# Repeats count past this multiple of those expected, plus this many standard deviations.
_EXCESS_FACTOR, _EXCESS_DEVIATIONS = 5, 10


def duplicate_rows(columns: list[ColumnData], profiles: list[Profile]) -> Iterator[Finding]:
    """Rows that are equal but for any IDs, if there are more of them than chance would make."""
    pairs = [pair for pair in zip(columns, profiles, strict=True) if pair[0].kind != "id"]
    ids = [column for column in columns if column.kind == "id"]
    compared = [column for column, _ in sorted(pairs, key=lambda pair: pair[1].collision_rate)]
    # Two people do not write the same sentence by chance.
    collision_rate = np.prod([p.collision_rate * (p.kind != "text") for _, p in pairs])
    rows = len(columns[0].values)
    expected = collision_rate * rows * (rows - 1) / 2
    repeats = _repeats(compared) if compared and expected < rows else np.empty(0, int)
    but_for_ids = ", apart from their IDs" * bool(ids)
    if len(repeats) <= _EXCESS_FACTOR * expected + _EXCESS_DEVIATIONS * expected**0.5:
        repeats, but_for_ids = _repeats(ids + compared) if ids else repeats[:0], ""
    if len(repeats):
        dropped = "".join(f" {cli_option('drop', column.name)}" for column in ids if but_for_ids)
        yield Finding(
            "duplicates",
            None,
            f"{count_of(len(repeats))} ({share_of(len(repeats), rows)}) "
            f"repeat{'s' * (len(repeats) == 1)} an earlier row{but_for_ids}, first in "
            f"{row_label(int(repeats[0]), columns[0].cells)}. Unless they are separate cases, pass "
            f"--drop-duplicates{dropped}.",
        )


def _repeats(columns: list[ColumnData]) -> np.ndarray:
    """The rows that repeat an earlier one. The first columns rule most rows out."""

    def table(chosen: list[ColumnData], rows: np.ndarray | slice) -> pd.DataFrame:
        return pd.DataFrame({column.name: column.values[rows] for column in chosen}, copy=False)

    keys = pd.Series(row_keys(table(columns[:_PREFILTER_COLUMNS], slice(None))))
    candidates = np.flatnonzero(keys.duplicated(keep=False))
    return candidates[repeated_rows(table(columns, candidates))] if len(candidates) else candidates


def duplicate_columns(columns: list[ColumnData], profiles: list[Profile]) -> Iterator[Finding]:
    """Columns equal to an earlier one in every row, and too varied for that to be chance."""
    firsts: dict[tuple[object, ...], ColumnData] = {}
    for column, profile in zip(columns, profiles, strict=True):
        if profile.collision_rate ** len(column.values) * len(columns) ** 2 > _MAX_FALSE_ALARM:
            continue
        key = (profile.summary, profile.collision_rate, column.values[:1000].tobytes())
        first = firsts.setdefault(key, column)
        if first is not column and column.cells.equals(first.cells):
            yield Finding(
                "duplicates",
                column.name,
                f"{column.name!r} is a copy of {first.name!r}. Leave it out with "
                f"{cli_option('drop', column.name)}.",
            )
