"""From the ``cv`` argument to the rows of each split."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, PredefinedSplit, StratifiedGroupKFold, check_cv
from torch import Tensor

from torchml.base.data.groups import Groups, read_groups
from torchml.base.data.inputs import row_count
from torchml.base.engine.jobs import Split
from torchml.core.errors import InputError, check_integer
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy


def read_splits(
    cv: Any, X: Any, labels: Any, classify: bool, groups: Any, weights: np.ndarray | None
) -> list[Split]:
    """The splits that ``cv`` gives, with rows of weight zero on neither side.

    Given ``groups``, a number of folds keeps each group whole.
    """
    rows, splits = row_count(X), list[Split]()
    stand_in = np.empty((rows, 0)) if isinstance(X, Tensor | Sparse) else X
    if groups is not None and (cv is None or isinstance(cv, Integral)):
        cv = _group_folds(5 if cv is None else cv, labels, classify, read_groups(groups, rows))
    cv = check_cv(cv, labels, classifier=classify)
    # An outer run offers its groups to every step, and scikit-learn warns of those that go unused.
    is_unwanted = isinstance(groups, Groups) and "Group" not in type(cv).__name__
    for split in cv.split(
        stand_in, labels, None if groups is None or is_unwanted else to_numpy(groups)
    ):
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


def _group_folds(count: Any, labels: Any, classify: bool, groups: Any) -> Any:
    check_integer("cv", count, 2)
    if groups.count < count:
        raise InputError(f"There are {groups.count} groups, too few for {count} folds.")
    if groups.is_time:
        return PredefinedSplit(groups.folds(0, count))
    is_stratified = classify and np.ndim(labels) == 1
    splitter = (StratifiedGroupKFold if is_stratified else GroupKFold)(count)
    return list(splitter.split(groups.codes, labels if is_stratified else None, groups.codes))


def followed_groups(splits: Sequence[Split], groups: Any, rows: int) -> Groups | None:
    """What ``splits`` keep whole, for the splits within each fit to follow.

    That is ``groups`` if no split parts one, and else the order of the rows if all go forward.
    """
    given = read_groups(groups, rows)
    if given and not any(np.isin(given[own.test], given[own.train]).any() for own in splits):
        return given
    is_forward = len(splits) > 1 and all(own.train.max() < own.test.min() for own in splits)
    return Groups(np.arange(rows), is_time=True) if is_forward else None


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
