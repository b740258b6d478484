"""What the families need to know of a table, to judge whether they suit it and to scale grids."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from torchml import ops
from torchml.auto.data.experiment import Shares
from torchml.auto.data.metrics import log_link_power, needs_positive
from torchml.auto.data.task import Task
from torchml.auto.effort import STANDARD
from torchml.auto.search.encoders import (
    cheapest_encoder,
    dense_encoder,
    fix_choices,
    native_columns,
    with_encoders,
)
from torchml.auto.search.naive import SeasonalNaive
from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.base.data.groups import Groups
from torchml.base.data.inputs import Target, take
from torchml.base.engine import Dataset, Split
from torchml.core.devices import resolve_device
from torchml.core.random import resolve_seed
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_tensor
from torchml.linear.estimators.polynomial import term_count
from torchml.metrics.scoring import Metric
from torchml.preprocess.compose.encoder_choice import forced_categories
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.table.column_names import column_indices
from torchml.table.schema import Column
from torchml.trees.boosting.defaults import Defaults, defaults_for

_MOST_ROWS, _LEAST_ROWS = 20_000, 2000
# Encoding the sample is not cut short, so a short time limit gets a small one.
_ROWS_A_SECOND = 500
# A vector can be learned for a level with so many rows, and such levels must fill half a column.
_LEAST_ROWS_FOR_VECTOR = 10
_MOST_GENERATED = 16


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
    is_frugal: bool = False  # whether the families are the usual ones, at less than the best effort
    level: int = STANDARD  # how far the search goes
    last_season: str | None = None  # in a forecast, the column with the target of a season before
    # Families that share an encoder share its variants too, and so their folds.
    _variants: dict[tuple[TableEncoder, str], TableEncoder] = field(default_factory=dict)

    @property
    def default_booster(self) -> Defaults:
        """The settings that a booster with one output would take by itself."""
        return defaults_for(True, min(self.rows, _MOST_ROWS), 1)[0]

    @property
    def can_stop_early(self) -> bool:
        """Whether each process can find the same rounds alone: with all the rows, and no clock."""
        shares = self.shares
        return not shares or (shares.train_rows == len(self.train) and self.time_limit == math.inf)

    @property
    def is_on_gpu(self) -> bool:
        return resolve_device(self.encoder.device).type != "cpu"

    @property
    def columns(self) -> tuple[Column, ...]:
        return self._sample.table.columns

    @property
    def forced_categories(self) -> list[int]:
        """The indices of the columns that the user has made categories."""
        return forced_categories(self.encoder, self.dataset.X)

    @property
    def column_count(self) -> int:
        """The number of columns before encoding."""
        return self.dataset.X.shape[1]

    @property
    def class_count(self) -> int:
        return self.task.target.class_count

    @property
    def needs_positive(self) -> bool:
        """Whether a model must output values above zero, for the metric to score them."""
        return self.has_exposure or (needs_positive(self.metric) and self.task.link.log_shift != 0)

    @property
    def has_exposure(self) -> bool:
        return self.dataset.exposure is not None

    @property
    def power(self) -> float | None:
        """That of the Tweedie deviance which the models are to fit, if they need a log link."""
        return log_link_power(self.task, self.metric)

    @property
    def boosting_loss(self) -> dict[str, Any]:
        """The options of a booster that fits the metric's deviance."""
        if not self.needs_positive:
            return {}
        if 1 < (power := self.power or 1) < 2:
            return {"loss": "tweedie", "power": power}
        return {"loss": "poisson" if power == 1 else "gamma"}

    def seasonal_naive(self) -> SeasonalNaive:
        """The model, behind the ``cheapest`` encoder, that repeats the last season."""
        names = self._fit_on_sample(self.cheapest)[0].get_feature_names_out().tolist()
        return SeasonalNaive(names.index(self.last_season), self.power is not None)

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
        return float(np.average(self._sample.target.values, 0, self._sample.weights).mean())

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
        return self._without_embeddings("one-hot")

    @cached_property
    def dense_one_hot(self) -> TableEncoder:
        """``one_hot``, for models that take no sparse rows."""
        return dense_encoder(self.one_hot)

    @cached_property
    def ordinal(self) -> TableEncoder:
        """The encoder for trees."""
        return self._without_embeddings("ordinal")

    def with_embeddings(self, encoder: TableEncoder) -> TableEncoder | None:
        """One of the encoders above, with learned vectors for IDs; None if no ID recurs enough."""
        if not self._has_recurring_ids:
            return None
        embedding = with_encoders(encoder, dict.fromkeys(self._ids, "ids"))
        return self._variants.setdefault((encoder, "embeddings"), embedding)

    def with_generated(self, encoder: TableEncoder) -> TableEncoder:
        """One of the encoders above, set to generate features."""
        generating = clone(encoder).set_params(generate=_MOST_GENERATED)
        return self._variants.setdefault((encoder, "generated"), generating)

    @cached_property
    def dense_ordinal(self) -> TableEncoder:
        """``ordinal``, for models that take no sparse rows."""
        return dense_encoder(self.ordinal)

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
        classes = [target.values == k for k in range(target.class_count)]
        columns = classes or list(target.values.reshape(len(shares), -1).T)
        centred = to_tensor([(y - shares @ y) * shares for y in columns], encoded.device)
        return float(ops.multiply(encoded, centred.T).abs().max()) or 1.0

    @cached_property
    def ordinal_names(self) -> list[str]:
        """The names of the columns that ``ordinal`` gives."""
        return self._fit_on_sample(self.ordinal)[0].get_feature_names_out().tolist()

    @cached_property
    def _chosen(self) -> TableEncoder:
        return fix_choices(self.encoder, "one-hot", self.dataset, self.train)

    @cached_property
    def _ids(self) -> dict[Any, int]:
        """The keys and indices of the columns that would be embedded without the user's asking."""
        chosen, asked = dict[Any, Any](self._chosen.get_params()["encoders"]), self.encoder.encoders
        if isinstance(asked, str) or not (keys := [k for k, own in chosen.items() if own == "ids"]):
            return {}
        named = column_indices("encoders", list(asked or ()), self.dataset.X)
        indices = column_indices("encoders", keys, self.dataset.X)
        return {key: index for key, index in zip(keys, indices, strict=True) if index not in named}

    @cached_property
    def _has_recurring_ids(self) -> bool:
        indices = list(self._ids.values())
        slots = take(self.dataset.X, self.train).slot_counts(indices) if indices else ()
        levels = (counts[FIRST_LEVEL:] for counts in slots)
        return any(2 * own[own >= _LEAST_ROWS_FOR_VECTOR].sum() >= self.rows for own in levels)

    def _without_embeddings(self, encoding: str) -> TableEncoder:
        """The fixed encoder, with the cheap encoding of IDs: their target means.

        Trees work those out themselves, unless their rows are sparse.
        """
        fixed = self._chosen
        if encoding != fixed.encoding:
            fixed = fix_choices(self.encoder, encoding, self.dataset, self.train)
        cheap = "native" if encoding == "ordinal" and not fixed.sparse_output else "target"
        return with_encoders(fixed, dict.fromkeys(self._ids, cheap))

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
        rows = self._fit_on_sample(self.one_hot)[1]
        return rows.values if isinstance(rows, DeviceTable) else rows

    def _fit_on_sample(self, encoder: TableEncoder) -> tuple[TableEncoder, Any]:
        """A copy of ``encoder`` that is fitted on the sample, and its output."""
        sample, fitted = self._sample, clone(encoder)
        given = sample.table, sample.target.values, sample.weights
        return fitted, fitted.fit_transform(*given, groups=sample.groups)
