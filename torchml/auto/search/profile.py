"""A sample of the training rows, by which families are judged and their grids are scaled."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from torchml import ops
from torchml.auto.search.encoders import settled
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import Target, take
from torchml.base.problem import Problem
from torchml.core.devices import DeviceLike, resolve_device
from torchml.core.random import resolve_seed
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_tensor
from torchml.preprocess.compose.table_encoder import TableEncoder

_MOST_ROWS, _ROWS_A_SECOND = 20_000, 70


@dataclass(frozen=True)
class Extent:
    """The rows of a shared table, of which the workflow itself sees only the pilot sample."""

    train: int
    held_out: int
    tuned: int  # of the training rows, those that the folds are cut from
    infinite: str | None  # a column that holds infinity


@dataclass(frozen=True)
class Sketch:
    """Some of the training rows, from which the grids take their ranges."""

    X: Any
    target: Target
    weights: np.ndarray
    rows: int  # that the folds are cut from
    total_weight: float  # likewise
    least_rows: int  # that any fold is trained on
    seed: int
    one_hot: TableEncoder  # for linear models
    ordinal: TableEncoder  # for trees
    extent: Extent | None

    @property
    def device(self) -> DeviceLike:
        return self.one_hot.device

    def _encoded(self, encoder: TableEncoder) -> Matrix:
        rows = clone(encoder).fit_transform(self.X, self.target.values, self.weights)
        return rows.values if isinstance(rows, DeviceTable) else rows

    @cached_property
    def for_trees(self) -> Matrix:
        return self._encoded(self.ordinal)

    @cached_property
    def _for_the_rest(self) -> Matrix:
        return self._encoded(self.one_hot)

    @property
    def width(self) -> int:
        """The number of columns after one-hot encoding."""
        return self._for_the_rest.shape[1]

    @cached_property
    def dense(self) -> TableEncoder:
        """``one_hot``, for models that take no sparse rows."""
        is_sparse = self.one_hot.sparse_output
        return clone(self.one_hot).set_params(sparse_output=False) if is_sparse else self.one_hot

    @cached_property
    def order(self) -> list[Any] | None:
        """The classes from lowest to highest, if they have an order."""
        labels = [] if self.target.classes is None else self.target.classes.tolist()
        if self.target.order is not None:
            return self.target.order
        try:
            return sorted(labels, key=float)
        except ValueError:
            return None

    @cached_property
    def strongest(self) -> float:
        """The least L1 strength, beside the mean loss, that keeps every encoded feature out."""
        encoded = self._for_the_rest
        encoded = encoded.transposed() if isinstance(encoded, Sparse) else encoded.double().T
        shares, values = self.weights / self.weights.sum(), self.target.values
        columns = [values == k for k in range(self.target.class_count)] or [values]
        centred = to_tensor([(y - shares @ y) * shares for y in columns], encoded.device)
        return float(ops.multiply(encoded, centred.T).abs().max()) or 1.0


def sketch_of(
    problem: Problem, train: np.ndarray, encoder: TableEncoder, time_limit: float = math.inf,
    extent: Extent | None = None,
) -> Sketch:  # fmt: skip
    assert problem.target is not None
    weights = np.ones(len(train)) if problem.weights is None else problem.weights[train]
    # A trial fit on the sketch cannot be cut short, so a short time limit gets a small one.
    most = np.clip(_ROWS_A_SECOND * time_limit, _MOST_ROWS // 10, _MOST_ROWS)
    some = np.arange(0, len(train), math.ceil(len(train) / most))
    if problem.target.classes is not None:  # however rare, each class is in the sketch
        some = np.union1d(some, np.unique(problem.target.values[train], return_index=True)[1])
    X, target = take(problem.X, train[some]), problem.target.among(train[some])
    X, seed = DeviceTable.of(X, resolve_device(encoder.device)), resolve_seed(encoder.random_state)
    one_hot, ordinal = (settled(encoder, own, problem, train) for own in ("one-hot", "ordinal"))
    least = min((len(split[0]) for split in problem.splits), default=len(train))
    rows = extent.tuned if extent else len(train)
    sizes = rows, float(weights.sum()) * (rows / len(train)), least
    return Sketch(X, target, weights[some], *sizes, seed, one_hot, ordinal, extent)
