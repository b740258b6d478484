"""From the ``cv`` argument to the rows of each split."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from torch import Tensor

from torchml.base.data.inputs import row_count
from torchml.base.engine.jobs import Split
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy


def read_splits(
    cv: Any, X: Any, labels: Any, classify: bool, groups: Any, weights: np.ndarray | None
) -> list[Split]:
    """The splits that ``cv`` gives, with rows of weight zero on neither side."""
    rows, splits = row_count(X), list[Split]()
    stand_in = np.empty((rows, 0)) if isinstance(X, Tensor | Sparse) else X
    groups = None if groups is None else to_numpy(groups)
    for split in check_cv(cv, labels, classifier=classify).split(stand_in, labels, groups):
        train, test = (_positions(part, rows) for part in split)
        name = f"Fold {len(splits) + 1}"
        if weights is not None:
            train, test = train[weights[train] > 0], test[weights[test] > 0]
        if not len(train) or not len(test):
            raise InputError(f"{name} has no training rows or no test rows.")
        splits.append(Split(train, test, name))
    if not splits:
        raise InputError("cv gave no splits. A generator can be used only once.")
    return splits


def _positions(part: Any, rows: int) -> np.ndarray:
    """Row numbers from zero, whether ``part`` is those, negative ones or a mask."""
    index = to_numpy(part)
    if index.dtype == bool:
        if len(index) != rows:
            raise InputError(f"cv gave a mask of {len(index)} rows, but X has {rows}.")
        return np.flatnonzero(index)
    if index.dtype.kind == "f" and (index != index.round()).any():
        raise InputError("cv gave row numbers that are not whole.")
    if index.size and not -rows <= index.min() <= index.max() < rows:
        raise InputError(f"cv names rows past the {rows} that X has.")
    return (index % rows if index.size and index.min() < 0 else index).astype(np.int64, copy=False)
