"""Reading the rows that a model is checked on: their targets, and the columns to score by."""

from typing import Any

import numpy as np
import pandas as pd

from torchml.auto.diagnostics.reference import Reference
from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.inputs.columns import InputColumn, Inputs, cleaned_as_levels
from torchml.auto.summary import Summary
from torchml.core.errors import InputError, listing
from torchml.core.tensors import to_numpy
from torchml.core.vectors import as_vector, row_label
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.cleaning.row_filters import rows_meeting
from torchml.table.column_names import candidates, column_indices
from torchml.table.foreign import as_pandas
from torchml.table.inference.numbers import BOOLEAN
from torchml.table.schema import UNSEEN, Column


def target_names(summary: Summary) -> list[str]:
    return summary.targets or [summary.target or "y"]


def read_truth(
    predictor: Predictor, summary: Summary, reference: Reference | None, y: Any, index: pd.Index
) -> np.ndarray:
    """``y``, which may be None, cleaned as at fit: (N,) or (N, K), as in ``Outcomes``."""
    names, classes = target_names(summary), getattr(predictor, "classes_", None)
    truth = np.full((len(index), len(names)), np.nan)
    if y is not None:
        targets = _columns_of(y, names, index)
        if reference and reference.cleaner:
            cells = dict(zip(reference.targets, targets, strict=True))
            targets = list(cleaned_as_levels(reference.cleaner, cells).values())
        truth = np.stack([_values(*own, classes) for own in zip(targets, names, strict=True)], 1)
    return truth if len(names) > 1 else truth[:, 0]


def relevant_rows(
    summary: Summary, reference: Reference | None, X: pd.DataFrame, y: Any
) -> np.ndarray:
    """The rows that meet the conditions by which the rows at fit were kept."""
    if not (reference and reference.cleaner and (conditions := reference.cleaner.keep_rows)):
        return np.arange(len(X))
    try:
        cells = reference.cleaner.read_columns(X)
        if y is not None:
            targets = _columns_of(y, target_names(summary), X.index)
            cells |= dict(zip(reference.targets, targets, strict=True))
        cleaned = pd.DataFrame(reference.cleaner.state_.apply(cells), X.index)
        kept = rows_meeting(cleaned, conditions, allow_none=True)
    except InputError:
        warn(f"The model is for rows that meet {conditions!r}, which these may not.", DataWarning)
        return np.arange(len(X))
    if not kept.any():
        raise InputError(f"The model is for rows that meet {conditions!r}, and none of these does.")
    if not kept.all():
        warn(f"Left out rows that do not meet {conditions!r}: {(~kept).sum():,}.", DataWarning)
    return np.flatnonzero(kept)


def _columns_of(y: Any, names: list[str], index: pd.Index) -> list[pd.Series]:
    if np.isscalar(y) and len(index) > 1:
        raise InputError(f"y is {y!r}, but it must hold the targets of all {len(index):,} rows.")
    y = [y] if np.isscalar(y) else as_pandas(y)
    if isinstance(y, pd.DataFrame) and set(names) <= set(y.columns):
        y = y[names]
    frame = pd.DataFrame(y if isinstance(y, pd.DataFrame | pd.Series | list) else to_numpy(y))
    if frame.shape != (len(index), len(names)):
        raise InputError(
            f"y has {len(frame):,} rows and {frame.shape[1]} columns, but X has {len(index):,} "
            f"rows and the model predicts {listing(names)}."
        )
    return [own.set_axis(index) for _, own in frame.items()]


def _values(cells: pd.Series, name: str, classes: np.ndarray | None) -> np.ndarray:
    """Numbers, or the indices of classes; NaN for a cell that is empty or no known class."""
    if classes is None:
        return Column(name, "number").read(cells)
    if classes.dtype.kind == "b":
        return Column(name, "number", spelling=BOOLEAN).read(cells)
    codes = Column.of_levels(name, classes.tolist()).read(cells)
    if (is_new := codes == UNSEEN).any():
        new = f"{listing(cells[is_new].unique(), 5)}, but the model knows {listing(classes)}"
        if is_new.sum() == cells.notna().sum():
            raise InputError(f"The target {name!r} holds {new}.")
        where = f"{is_new.sum():,} rows, the first in {row_label(int(is_new.argmax()), cells)}"
        warn(f"The target {name!r} holds {new}. The scores leave out those {where}.", DataWarning)
    return np.where(is_new, np.nan, codes)


def columns_by(by: Any, X: pd.DataFrame, inputs: Inputs, more: Inputs) -> list[InputColumn]:
    """The columns that ``by`` names or is. The model's own ``inputs`` come cleaned."""
    if by is None:
        return []
    is_list = isinstance(by, list | tuple)
    names = list(by) if is_list else [by] if np.isscalar(by) else None
    if names is None or (is_list and len(names) == len(X) and not set(names) <= {*X, *more}):
        cells = by if isinstance(by, pd.Series) else pd.Series(to_numpy(as_pandas(by)).ravel())
        as_vector("by", cells, len(X))
        return [InputColumn.of(cells.rename(str(cells.name or "by")))]
    found, known = [], more | inputs
    for name in names:
        if isinstance(name, str) and len(at := candidates([name], list(known))[0]) == 1:
            found.append(list(known.values())[at[0]])
        else:
            cells = X.iloc[:, column_indices("by", [name], X)[0]]
            found.append(inputs.get(str(cells.name)) or InputColumn.of(cells))
    return found
