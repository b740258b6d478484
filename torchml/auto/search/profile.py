"""What the families need to know of a table, to judge whether they suit it and to scale grids."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from torchml import ops
from torchml.auto.data.experiment import Shares
from torchml.auto.data.metrics import needs_positive
from torchml.auto.data.task import Task
from torchml.auto.search.encoders import cheapest_encoder, fix_choices, native_columns
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.groups import Groups
from torchml.base.data.inputs import Target, take
from torchml.base.engine import Candidate, Dataset, Split, fit_one
from torchml.core.devices import resolve_device
from torchml.core.random import resolve_seed
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_tensor
from torchml.linear.estimators.polynomial import term_count
from torchml.metrics.scoring import Metric
from torchml.preprocess.compose.table_encoder import TableEncoder

_MOST_ROWS, _LEAST_ROWS = 20_000, 2000
# A trial fit on the sample is not cut short, so a short time limit gets a small sample.
_ROWS_A_SECOND = 70


@dataclass(frozen=True)
class _Sample:
    table: DeviceTable  # shares the dataset's cache, so that an embedding of it may serve again
    target: Target
    weights: np.ndarray
    groups: Groups | None


@dataclass(frozen=True)
class TableProfile:
    """Facts about the training rows. Those that need encoded rows come from a sample, on demand."""

    task: Task
    dataset: Dataset
    train: np.ndarray
    folds: list[Split]
    encoder: TableEncoder
    metric: Metric  # the one that decides
    time_limit: float = math.inf
    shares: Shares | None = None

    @property
    def class_count(self) -> int:
        return self.task.target.class_count

    @property
    def needs_positive(self) -> bool:
        """Whether a model must output values above zero, for the metric to score them."""
        return needs_positive(self.metric) and self.task.link.log_shift != 0

    @property
    def seed(self) -> int:
        return resolve_seed(self.encoder.random_state)

    @property
    def rows(self) -> int:
        """How many rows the folds are cut from."""
        return self.shares.tuning_rows if self.shares else len(self.train)

    @property
    def least_rows(self) -> int:
        """The fewest rows that any fold trains on."""
        return min(len(fold.train) for fold in self.folds)

    @property
    def total_weight(self) -> float:
        """The weight of the rows that the folds are cut from."""
        return float(self._weights.sum()) * (self.rows / len(self.train))

    @property
    def mean_weight(self) -> float:
        return float(self._weights.mean())

    @property
    def mean_target(self) -> float:
        return float(np.average(self._sample.target.values, weights=self._sample.weights))

    @cached_property
    def class_order(self) -> list[Any] | None:
        """The classes from lowest to highest, if they have an order."""
        target = self._sample.target
        if target.order is not None:
            return target.order
        try:
            return sorted([] if target.classes is None else target.classes.tolist(), key=float)
        except ValueError:
            return None

    @cached_property
    def one_hot(self) -> TableEncoder:
        """The encoder for models that take numbers alone."""
        return fix_choices(self.encoder, "one-hot", self.dataset, self.train)

    @cached_property
    def dense_one_hot(self) -> TableEncoder:
        """``one_hot``, for models that take no sparse rows."""
        is_sparse = self.one_hot.sparse_output
        return clone(self.one_hot).set_params(sparse_output=False) if is_sparse else self.one_hot

    @cached_property
    def ordinal(self) -> TableEncoder:
        """The encoder for trees."""
        return fix_choices(self.encoder, "ordinal", self.dataset, self.train)

    @property
    def cheapest(self) -> TableEncoder:
        """An encoder that only reads the columns."""
        return cheapest_encoder(self.ordinal)

    @property
    def native_columns(self) -> list[int]:
        """The columns of category codes in what ``ordinal`` gives."""
        return native_columns(self.ordinal)

    @property
    def width(self) -> int:
        """The number of columns after one-hot encoding."""
        return self._one_hot_sample.shape[1]

    def polynomial_terms(self, degree: int) -> int:
        """How many products of the one-hot columns there are, up to ``degree``."""
        return term_count(self.width, degree)

    @cached_property
    def max_alpha(self) -> float:
        """The least L1 strength, beside the mean loss, that keeps every encoded feature out."""
        encoded, target, weights = self._one_hot_sample, self._sample.target, self._sample.weights
        encoded = encoded.transposed() if isinstance(encoded, Sparse) else encoded.double().T
        shares = weights / weights.sum()
        columns = [target.values == k for k in range(target.class_count)] or [target.values]
        centred = to_tensor([(y - shares @ y) * shares for y in columns], encoded.device)
        return float(ops.multiply(encoded, centred.T).abs().max()) or 1.0

    def fit_trees(self, model: Any, **params: Any) -> Any:
        """A trial fit of a tree ``model``, with other ``params``, on the sample."""
        target, weights = self._sample.target, self._sample.weights
        rows = self._encode_sample(self.ordinal)
        encoded = Dataset(rows, target.values, target, weights, groups=self._sample.groups)
        return fit_one(encoded, Candidate(model, params | {"device": self.encoder.device}))

    @property
    def sample_rows(self) -> int:
        return len(self._sample.table)

    @cached_property
    def _sample(self) -> _Sample:
        """Evenly spaced training rows."""
        whole, train = self.dataset.target, self.train
        assert whole is not None
        most = np.clip(_ROWS_A_SECOND * self.time_limit, _LEAST_ROWS, _MOST_ROWS)
        some = np.arange(0, len(train), math.ceil(len(train) / most))
        if self.class_count:  # however rare, each class is in the sample
            some = np.union1d(some, np.unique(whole.values[train], return_index=True)[1])
        rows, device = train[some], resolve_device(self.encoder.device)
        table = DeviceTable.of(take(self.dataset.X, rows), device)
        return _Sample(
            table, whole.among(rows), self._weights[some], take(self.dataset.groups, rows)
        )

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = self.dataset.weights
        return np.ones(len(self.train)) if weights is None else weights[self.train]

    @cached_property
    def _one_hot_sample(self) -> Matrix:
        return self._encode_sample(self.one_hot)

    def _encode_sample(self, encoder: TableEncoder) -> Matrix:
        sample = self._sample
        rows = clone(encoder).fit_transform(
            sample.table, sample.target.values, sample.weights, groups=sample.groups
        )
        return rows.values if isinstance(rows, DeviceTable) else rows
