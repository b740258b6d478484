"""The rows that the workflow can learn from, and warnings of what is wrong with the rest."""

from dataclasses import dataclass, replace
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
from torchml.table.schema import columns_of, with_inferred_kinds


@dataclass(frozen=True)
class LabeledTable:
    """A table whose every row has a target and a weight above zero."""

    X: Any
    y: pd.Series
    labels: np.ndarray  # y in the dtype that predictions come back in
    weights: np.ndarray | None = None
    groups: Any = None
    time: Any = None
    exposure: pd.Series | None = None  # above zero
    positions: Any = None  # (N,) of the rows in the table that the user gave
    more_targets: pd.DataFrame | None = None  # beside ``y``, which is then the first

    def __len__(self) -> int:
        return len(self.y)

    @property
    def target_name(self) -> str | None:
        return None if self.y.name is None else str(self.y.name)

    @property
    def targets(self) -> pd.Series | pd.DataFrame:
        """``y``, with any further targets beside it."""
        if self.more_targets is None:
            return self.y
        return pd.concat([self.y, self.more_targets], axis=1)

    def take(self, rows: np.ndarray) -> "LabeledTable":
        return LabeledTable(*(take(part, rows) for part in vars(self).values()))

    @property
    def row_terms(self) -> tuple[Any, ...]:
        """What ``labeled_table`` takes after the table and the target."""
        return self.weights, self.groups, self.time, self.exposure, self.positions


def labeled_table(
    X: Any, y: Any, weights: Any = None, groups: Any = None, time: Any = None,
    exposure: Any = None, positions: np.ndarray | None = None, *, called: str = "rows",
) -> LabeledTable:  # fmt: skip
    """Check the input, and leave out the rows that have no target or no weight, with a warning."""
    X, y = with_inferred_kinds(as_table(X)), as_pandas(y)
    if isinstance(X, Sparse):
        raise InputError("This takes a dense table, not sparse input. Single models take both.")
    y, more = _first_and_more(y, len(X))
    labels = target_vector(y, len(X))
    y = y if isinstance(y, pd.Series) else pd.Series(y if isinstance(y, pd.Categorical) else labels)
    kept = y.notna().to_numpy() & (more is None or more.notna().all(axis=1).to_numpy())
    if not kept.any():
        raise InputError(f"None of the {len(X):,} {called} has a target.")
    if not kept.all():
        count, first = (~kept).sum(), row_label(int(kept.argmin()), y)
        lack = "with no target" if more is None else "that lack a target"
        warn(f"Left out {called} {lack}: {count:,}, the first in {first}.", DataWarning)
    if weights is not None:
        name = getattr(weights, "name", None)
        weights = read_weights(weights, len(X), f"column {name!r}" if name else "sample_weight")
        if weightless := (kept & (weights == 0)).sum():
            warn(f"Left out {called} of weight zero: {weightless:,}.", DataWarning)
        kept = kept & (weights > 0)
    if exposure is not None:
        exposure = _read_exposure(exposure, y, kept)
        if unexposed := (kept & (exposure == 0)).sum():
            warn(f"Left out {called} with an exposure of zero: {unexposed:,}.", DataWarning)
        if not (kept := kept & (exposure > 0).to_numpy()).any():
            raise InputError(f"None of the {called} has any exposure.")
    for role, values in {"groups": groups, "time": time}.items():
        if values is not None:
            as_vector(role, values, len(X))
    positions = np.arange(len(X)) if positions is None else positions
    table = LabeledTable(X, y, labels, weights, groups, time, exposure, positions, more)
    if kept.all():
        return table
    table = table.take(np.flatnonzero(kept))
    return replace(table, labels=table.y.to_numpy())


def _first_and_more(y: Any, rows: int) -> tuple[Any, pd.DataFrame | None]:
    """The first target, and any others. Each of several has a name."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return y.iloc[:, 0], None
    if y is None or isinstance(y, pd.Series | pd.Categorical):
        return y, None
    if len(shape := getattr(y, "shape", None) or to_numpy(y).shape) != 2 or shape[1] < 2:
        return y, None
    frame = y if isinstance(y, pd.DataFrame) else pd.DataFrame(to_numpy(y)).add_prefix("y")
    frame = frame.rename(columns=str)
    if len(frame) != rows:
        raise InputError(f"X has {rows:,} rows, but y has {len(frame):,}.")
    for name in frame.columns[frame.columns.duplicated()]:
        raise InputError(f"The target {name!r} is given twice.")
    return frame.iloc[:, 0], frame.iloc[:, 1:]


def _read_exposure(given: Any, y: pd.Series, kept: np.ndarray) -> pd.Series:
    """The exposure under its name. Rows that are not ``kept`` need none."""
    name = str(getattr(given, "name", None) or "exposure")
    values = pd.Series(to_numpy(as_vector("exposure", given, len(y))), y.index, name=name)
    numbers = pd.to_numeric(values.where(kept, 1), errors="coerce").astype(float)
    called = f"The exposure {name!r}" if name != "exposure" else "The exposure"
    if (wrong := ~np.isfinite(numbers) | (numbers < 0)).any():
        raise InputError(
            f"{called} must be a number of zero or more, but is {str(values[wrong].iloc[0])!r} in "
            f"{row_label(int(wrong.argmax()), y)}."
        )
    values = numbers
    if (wrong := kept & (values == 0) & (y != 0)).any():
        raise InputError(
            f"{called} is zero in {row_label(int(wrong.argmax()), y)}, but the target there is "
            f"{y[wrong].iloc[0]}. Fix one of them, or leave that row out."
        )
    return values


def warn_of_unparsed_cells(X: Any, categorical: list[int]) -> None:
    """Name each column of numbers or dates that a cell of text has made a category."""
    for index, values in enumerate(columns_of(X) if isinstance(X, pd.DataFrame) else ()):
        if index not in categorical and (found := find_unparsed_cell(values)):
            row, kind = found
            warn(
                f"Column {values.name!r} looks like {kind}, but {row_label(row, values)} holds the "
                f"text {str(values.iloc[row])[:60]!r}, so it is taken as categories.",
                DataWarning,
            )


def column_with_infinity(X: Any) -> str | None:
    """The name of the first column that holds infinity."""
    if not isinstance(X, pd.DataFrame):
        wrong = to_numpy(X.isinf().any(0)) if isinstance(X, Tensor) else np.isinf(X).any(0)
        return f"x{wrong.argmax()}" if wrong.any() else None
    for values in columns_of(X):
        may_hold = values.dtype.kind == "f" or values.dtype == object
        if may_hold and values.isin([np.inf, -np.inf]).any():
            return str(values.name)
    return None
