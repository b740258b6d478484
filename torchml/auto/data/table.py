"""The rows that the workflow can learn from, and what the user should know about the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchml.base.data.inputs import as_table, take, target_vector
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy
from torchml.core.vectors import as_vector, place_of, read_weights
from torchml.eda.non_numeric import find_unparsed_cell
from torchml.table.schema import with_inferred_kinds


@dataclass(frozen=True)
class Sample:
    X: Any
    y: pd.Series
    labels: np.ndarray  # y in the dtype that predictions come back in
    weights: np.ndarray | None = None
    groups: Any = None
    time: Any = None


def read_sample(
    notes: list[str], X: Any, y: Any, weights: Any = None, groups: Any = None, time: Any = None,
    *, called: str = "rows",
) -> Sample:  # fmt: skip
    """Leave out the rows that have no target or no weight, with a note."""
    X = with_inferred_kinds(as_table(X))
    if isinstance(X, Sparse):
        raise InputError("This takes a dense table, not sparse input. Single models take both.")
    labels = target_vector(y, len(X))
    y = y if isinstance(y, pd.Series) else pd.Series(y if isinstance(y, pd.Categorical) else labels)
    kept = y.notna().to_numpy()
    if not kept.any():
        raise InputError(f"None of the {len(X):,} {called} has a target.")
    if not kept.all():
        first = place_of(int(kept.argmin()), y)
        notes.append(f"Left out {called} with no target: {(~kept).sum():,}, the first in {first}.")
    if weights is not None:
        name = getattr(weights, "name", None)
        weights = read_weights(weights, len(X), f"column {name!r}" if name else "sample_weight")
        if weightless := (kept & (weights == 0)).sum():
            notes.append(f"Left out {called} of weight zero: {weightless:,}.")
        kept = kept & (weights > 0)
    for role, values in {"groups": groups, "time": time}.items():
        if values is not None:
            as_vector(role, values, len(X))
    if kept.all():
        return Sample(X, y, labels, weights, groups, time)
    rows = np.flatnonzero(kept)
    X, y, weights, groups, time = (take(part, rows) for part in (X, y, weights, groups, time))
    return Sample(X, y, y.to_numpy(), weights, groups, time)


def note_stray_text(X: Any, notes: list[str], categorical: list[int]) -> None:
    for place, (name, values) in enumerate(X.items() if isinstance(X, pd.DataFrame) else ()):
        if place not in categorical and (stray := find_unparsed_cell(values)):
            row, kind = stray
            notes.append(
                f"Column {name!r} looks like {kind}, but {place_of(row, values)} holds the text "
                f"{str(values.iloc[row])[:60]!r}, so it is taken as categories."
            )


def column_with_infinity(X: Any) -> str | None:
    if not isinstance(X, pd.DataFrame):
        wrong = to_numpy(X.isinf().any(0)) if isinstance(X, Tensor) else np.isinf(X).any(0)
        return f"x{wrong.argmax()}" if wrong.any() else None
    for name, values in X.items():
        may_hold = values.dtype.kind == "f" or values.dtype == object
        if may_hold and values.isin([np.inf, -np.inf]).any():
            return str(name)
    return None
