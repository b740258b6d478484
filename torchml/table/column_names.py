"""Finding columns by their names, which may differ in case, spaces and underscores."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from torchml.core.errors import InputError, check_integer, listing, suggestion
from torchml.table.values import loose_level

_MOST_HINTS = 3


def candidates(wanted: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """Where each wanted name is: exactly or, failing that, but for case, spaces and underscores."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    taken = set(wanted)
    for index, name in enumerate(names):
        exact.setdefault(name, []).append(index)
        if name not in taken:
            loose.setdefault(_loose_name(name), []).append(index)
    return [exact.get(name) or loose.get(_loose_name(name), []) for name in wanted]


def locate(wanted: Sequence[str], present: Iterable[Any], are_features: bool = False) -> list[int]:
    """The one position of each wanted name: those that a user gave, or a model's features."""
    names, taken = list(map(str, present)), set(wanted)
    found = candidates(wanted, names)
    absent = [name for name, indices in zip(wanted, found, strict=True) if not indices]
    if absent:
        spare = [name for name in names if name not in taken]
        hints = [suggestion(name, spare) for name in absent[:_MOST_HINTS]] if spare else []
        if are_features or len(absent) > 1:  # no choice is the user's, so only a near name helps
            hints = [hint for hint in dict.fromkeys(hints) if hint.endswith("?")]
        problem = f"The table has no column{'s' * (len(absent) > 1)} {listing(absent)}."
        raise InputError(" ".join([problem, *hints]))
    for name, indices in zip(wanted, found, strict=True):
        if len(indices) > 1:
            raise InputError(f"More than one column could be {name!r}. Rename the others.")
    return [indices[0] for indices in found]


def column_indices(option: str, wanted: Any, table: Any) -> list[int]:
    """Where the columns are that the value of ``option`` gives, by name or by position."""
    if wanted is None:
        return []
    schema, width = getattr(table, "schema", None), table.shape[1]
    names = table.columns if isinstance(table, pd.DataFrame) else schema.names if schema else None
    names = [f"x{index}" for index in range(width)] if names is None else list(map(str, names))
    counts, indices = Counter(names), []
    exact = {name: index for index, name in enumerate(names) if counts[name] == 1}
    for column in [wanted] if isinstance(wanted, str | int) else wanted:
        if isinstance(column, int | np.integer) and not isinstance(column, bool):
            check_integer(f"A position in {option}", column, -width, width - 1)
            indices.append(int(column) % width)
            continue
        try:
            indices += (
                [exact[str(column)]] if str(column) in exact else locate([str(column)], names)
            )
        except InputError as error:
            raise InputError(f"{option}: {error}") from None
    return indices


def _loose_name(name: str) -> str:
    return "".join(loose_level(name).replace("_", " ").split())
