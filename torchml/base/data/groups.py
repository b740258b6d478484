"""Rows that a split must not part: those of one group, of one time, or copies of one row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.core.random import draw
from torchml.core.tensors import to_numpy
from torchml.core.vectors import as_vector, row_label
from torchml.table.foreign import as_pandas


@dataclass(frozen=True, eq=False)
class Groups:
    """The group of each row. Every split that an estimator makes for itself keeps them whole."""

    codes: np.ndarray  # (N,) int64
    is_time: bool = False  # whether the codes rise with time, so that splits are periods

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.codes[rows], self.is_time)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.codes, dtype, copy=copy)

    @property
    def count(self) -> int:
        return len(pd.unique(self.codes))

    def positions(self, key: int) -> np.ndarray:
        """A number in (0, 1) for each row, equal within a group and even over the rows.

        The groups stand in time order, or else in a random order that ``key`` gives. A range of
        positions is then a share of the rows that holds whole groups, and the last is the latest.
        """
        codes, group, sizes = np.unique(self.codes, return_inverse=True, return_counts=True)
        order = np.argsort(codes if self.is_time else draw(key, codes), kind="stable")
        middles = np.empty(len(codes))
        middles[order] = (sizes[order].cumsum() - sizes[order] / 2) / len(self)
        return middles[group]

    def folds(self, key: int, count: int) -> np.ndarray:
        """Each row's fold, below ``count``. With few or uneven groups, some folds are empty."""
        return (self.positions(key) * count).astype(np.int64)


def read_groups(groups: Any, rows: int) -> Groups | None:
    """The ``groups`` argument, which has a label of any type for each row."""
    if groups is None or isinstance(groups, Groups):
        return groups
    labels = to_numpy(as_vector("groups", to_numpy(as_pandas(groups)), rows))
    if (missing := pd.isna(labels)).any():
        raise InputError(f"groups has no value in {row_label(int(missing.argmax()), groups)}.")
    return Groups(pd.factorize(labels, sort=True)[0].astype(np.int64))
