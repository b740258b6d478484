"""The rows that the workflow can learn from, and warnings of what is wrong with the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchml.base.data.inputs import as_table, take, target_vector
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy
from torchml.core.vectors import as_vector, read_weights, row_label
from torchml.core.warnings import DataWarning, warn
from torchml.eda.non_numeric import find_unparsed_cell
from torchml.table.foreign import as_pandas
from torchml.table.schema import with_inferred_kinds


@dataclass(frozen=True)
class LabeledTable:
    """A table whose every row has a target and a weight above zero."""

    X: Any
    y: pd.Series
    labels: np.ndarray  # y in the dtype that predictions come back in
    weights: np.ndarray | None = None
    groups: Any = None
    time: Any = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def target_name(self) -> str | None:
        return None if self.y.name is None else str(self.y.name)


def labeled_table(
    X: Any, y: Any, weights: Any = None, groups: Any = None, time: Any = None,
    *, called: str = "rows",
) -> LabeledTable:  # fmt: skip
    """Check the input, and leave out the rows that have no target or no weight, with a warning."""
    X, y = with_inferred_kinds(as_table(X)), as_pandas(y)
    if isinstance(X, Sparse):
        raise InputError("This takes a dense table, not sparse input. Single models take both.")
    labels = target_vector(y, len(X))
    y = y if isinstance(y, pd.Series) else pd.Series(y if isinstance(y, pd.Categorical) else labels)
    kept = y.notna().to_numpy()
    if not kept.any():
        raise InputError(f"None of the {len(X):,} {called} has a target.")
    if not kept.all():
        count, first = (~kept).sum(), row_label(int(kept.argmin()), y)
        warn(f"Left out {called} with no target: {count:,}, the first in {first}.", DataWarning)
    if weights is not None:
        name = getattr(weights, "name", None)
        weights = read_weights(weights, len(X), f"column {name!r}" if name else "sample_weight")
        if weightless := (kept & (weights == 0)).sum():
            warn(f"Left out {called} of weight zero: {weightless:,}.", DataWarning)
        kept = kept & (weights > 0)
    for role, values in {"groups": groups, "time": time}.items():
        if values is not None:
            as_vector(role, values, len(X))
    if kept.all():
        return LabeledTable(X, y, labels, weights, groups, time)
    rows = np.flatnonzero(kept)
    X, y, weights, groups, time = (take(part, rows) for part in (X, y, weights, groups, time))
    return LabeledTable(X, y, y.to_numpy(), weights, groups, time)


def warn_of_unparsed_cells(X: Any, categorical: list[int]) -> None:
    """Name each column of numbers or dates that a cell of text has made a category."""
    for index, (name, values) in enumerate(_columns(X) if isinstance(X, pd.DataFrame) else ()):
        if index not in categorical and (found := find_unparsed_cell(values)):
            row, kind = found
            warn(
                f"Column {name!r} looks like {kind}, but {row_label(row, values)} holds the text "
                f"{str(values.iloc[row])[:60]!r}, so it is taken as categories.",
                DataWarning,
            )


def _columns(frame: pd.DataFrame) -> Iterable[tuple[Any, pd.Series]]:
    return pd.DataFrame(frame).items()  # without ``attrs``, which pandas copies into each column


def column_with_infinity(X: Any) -> str | None:
    """The name of the first column that holds infinity."""
    if not isinstance(X, pd.DataFrame):
        wrong = to_numpy(X.isinf().any(0)) if isinstance(X, Tensor) else np.isinf(X).any(0)
        return f"x{wrong.argmax()}" if wrong.any() else None
    for name, values in _columns(X):
        may_hold = values.dtype.kind == "f" or values.dtype == object
        if may_hold and values.isin([np.inf, -np.inf]).any():
            return str(name)
    return None
