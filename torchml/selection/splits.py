"""Splitting rows so that tensors stay on their device."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import model_selection
from torch import Tensor

from torchml.base.data.inputs import row_count, take
from torchml.core.errors import InputError
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy, to_tensor

# These are scikit-learn's own classes.
GroupKFold = model_selection.GroupKFold
GroupShuffleSplit = model_selection.GroupShuffleSplit
LeaveOneGroupOut = model_selection.LeaveOneGroupOut
LeaveOneOut = model_selection.LeaveOneOut
RepeatedKFold = model_selection.RepeatedKFold
RepeatedStratifiedKFold = model_selection.RepeatedStratifiedKFold
ShuffleSplit = model_selection.ShuffleSplit
StratifiedGroupKFold = model_selection.StratifiedGroupKFold
StratifiedKFold = model_selection.StratifiedKFold
StratifiedShuffleSplit = model_selection.StratifiedShuffleSplit
TimeSeriesSplit = model_selection.TimeSeriesSplit


class KFold(model_selection.KFold):
    """Cuts rows into scikit-learn's folds, as index tensors on the device of a tensor ``X``.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    shuffle : bool, default=False
        Whether to shuffle the rows before cutting them.
    random_state : int, RandomState or None, default=None
        The seed of the shuffle.

    Examples
    --------
    >>> import torch
    >>> next(KFold(2).split(torch.zeros(4, 1)))
    (tensor([2, 3]), tensor([0, 1]))
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Any, Any]]:
        """The training rows and the test rows of each fold."""
        for train, test in super().split(np.arange(row_count(X))):
            if isinstance(X, Tensor):
                train, test = to_tensor(train, X.device), to_tensor(test, X.device)
            yield train, test


def train_test_split(
    *arrays: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: RandomState = None,
    shuffle: bool = True,
    stratify: Any = None,
) -> list[Any]:
    """Split each of ``arrays`` into a training part and a test part, as scikit-learn does.

    Parameters
    ----------
    *arrays : frames, arrays, tensors, sparse matrices or lists
        Each with the same number of rows.
    test_size, train_size : float or int, default=None
        A share or a count of the rows. By default a quarter is the test part, and the rest trains.
    random_state : int, RandomState or None, default=None
        The seed of the shuffle.
    shuffle : bool, default=True
        Without it, the test part is the last rows.
    stratify : array-like of shape (N,), default=None
        Labels whose shares both parts keep.

    Examples
    --------
    >>> train_test_split([1, 2, 3, 4], shuffle=False)
    [[1, 2, 3], [4]]
    """
    lengths = sorted({row_count(values) for values in arrays})
    if len(lengths) != 1:
        raise InputError(f"train_test_split needs arrays of one length, not of {lengths}.")
    parts = model_selection.train_test_split(
        np.arange(lengths[0]),
        test_size=test_size,
        train_size=train_size,
        random_state=random_state,
        shuffle=shuffle,
        stratify=None if stratify is None else to_numpy(stratify),
    )
    return [take(values, rows) for values in arrays for rows in parts]
