"""Rows and columns that repeat others."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from torchml.core.vectors import place_of
from torchml.eda.advice import option
from torchml.eda.columns import Field
from torchml.eda.findings import Finding
from torchml.eda.profiles import Profile
from torchml.preprocess.cleaning.duplicates import repeated_rows, row_keys
from torchml.preprocess.formatting import count_of, share_of

_TELLING_COLUMNS = 3
_SURELY_NOT_CHANCE = 1e-6


def duplicate_rows(fields: list[Field], profiles: list[Profile]) -> Iterator[Finding]:
    """Rows that are equal but for any IDs, if there are more of them than chance would make."""
    pairs = [pair for pair in zip(fields, profiles, strict=True) if pair[0].kind != "id"]
    ids = [field for field in fields if field.kind == "id"]
    rows, compared = len(fields[0].values), [f for f, _ in sorted(pairs, key=lambda p: p[1].chance)]
    # Two people do not write the same sentence by chance.
    chance = np.prod([0.0 if f.kind == "text" else profile.chance for f, profile in pairs])
    expected = chance * rows * (rows - 1) / 2
    repeats = _repeats(compared) if compared and expected < rows else np.empty(0, int)
    apart = ", apart from their IDs" * bool(ids)
    if len(repeats) <= 5 * expected + 10 * expected**0.5:
        repeats, apart = _repeats(ids + compared) if ids else repeats[:0], ""
    if len(repeats):
        dropped = "".join(f" {option('drop', field.name)}" for field in ids if apart)
        yield Finding(
            "duplicates",
            None,
            f"{count_of(len(repeats))} ({share_of(len(repeats), rows)}) "
            f"repeat{'s' * (len(repeats) == 1)} an earlier row{apart}, first in "
            f"{place_of(int(repeats[0]), fields[0].cells)}. Unless they are separate cases, pass "
            f"--drop-duplicates{dropped}.",
        )


def _repeats(fields: list[Field]) -> np.ndarray:
    """The rows that repeat an earlier one. The first fields rule most rows out."""

    def table(chosen: list[Field], rows: np.ndarray | slice) -> pd.DataFrame:
        return pd.DataFrame({field.name: field.values[rows] for field in chosen}, copy=False)

    keys = pd.Series(row_keys(table(fields[:_TELLING_COLUMNS], slice(None))))
    suspects = np.flatnonzero(keys.duplicated(keep=False))
    return suspects[repeated_rows(table(fields, suspects))] if len(suspects) else suspects


def duplicate_columns(fields: list[Field], profiles: list[Profile]) -> Iterator[Finding]:
    """Columns equal to an earlier one in every row, and too varied for that to be chance."""
    firsts: dict[tuple[object, ...], Field] = {}
    for field, profile in zip(fields, profiles, strict=True):
        if profile.chance ** len(field.values) * len(fields) ** 2 > _SURELY_NOT_CHANCE:
            continue
        key = (profile.summary, profile.chance, field.values[:1000].tobytes())
        first = firsts.setdefault(key, field)
        if first is not field and field.cells.equals(first.cells):
            yield Finding(
                "duplicates",
                field.name,
                f"{field.name!r} is a copy of {first.name!r}. Leave it out with "
                f"{option('drop', field.name)}.",
            )
