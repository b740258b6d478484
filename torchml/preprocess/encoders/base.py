"""The base of the encoders: reading cells as levels, and cross-fitting on a target."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.copies import find_copies
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.exposure import exposed_weights, read_exposure
from torchml.base.data.groups import Groups, read_groups
from torchml.base.data.inputs import Target, holds_classes, read_target, target_vector
from torchml.base.estimators.table import weighed_rows
from torchml.core.devices import resolve_device
from torchml.core.errors import InputError, check_choice
from torchml.core.random import draw
from torchml.core.sparse import Matrix, Sparse, dense, stacked
from torchml.core.tensors import add_at, to_numpy, to_tensor
from torchml.preprocess.encoders.transformer import Transformer
from torchml.table.foreign import as_pandas
from torchml.table.records import NotPlainError, Records, as_frame
from torchml.table.schema import Column

TARGET_TYPES = ("auto", "continuous", "binary", "multiclass")
MOST_DENSE_COLUMNS = 256  # a wider block of indicators is mostly zeros, and so stays sparse


@dataclass(frozen=True)
class TrainingData:
    """What an encoder learns from. No row has a weight of zero."""

    cells: DeviceTable  # or a ``Sparse``, for an encoder that takes one
    weights: Tensor  # (N,)
    repeats: np.ndarray  # (N,) how many rows each is in a frequency: its weight, and one at least
    target: Target | None
    X: Any = None  # as given, whose form the fitted attributes take
    groups: Groups | None = None  # two or more, which new rows will not share
    originals: np.ndarray | None = None  # (N,) the first row that each is a copy of, or itself
    exposure: Tensor | None = None  # (N,) above zero, if the target is a total over it

    def as_rates(self) -> Self:
        """This data with its target per unit of exposure, and its rows weighted by exposure.

        A weighted mean of that target is then a total over its exposure. The total weight stays.
        """
        if self.exposure is None or self.target is None:
            return self
        weights = self.weights * self.exposure
        rates = replace(self.target, values=self.target.values / to_numpy(self.exposure))
        weights *= self.weights.sum() / weights.sum()
        return replace(self, target=rates, weights=weights, exposure=None)

    @property
    def target_count(self) -> int:
        """How many targets there are, each in units of its own. Classes count as one."""
        return 1 if self.target is None else self.target.values[0].size

    def with_copies(self) -> Self:
        """This data with its copies found, which the folds keep together if there are no groups."""
        if self.groups or self.target is None or isinstance(self.cells, Sparse):
            return self
        if (copies := find_copies(self.cells.values, self.target.values)) is None:
            return self
        return replace(self, originals=np.unique(copies.codes, return_index=True)[1][copies.codes])

    @property
    def units(self) -> np.ndarray | None:
        """A number (N,) that the rows of one group share, or copies; None if no rows do."""
        return self.groups.codes if self.groups and not self.groups.is_time else self.originals

    def target_matrix(self) -> Tensor:
        """The target (N, K): its numbers, whether it is the second class, or which of more."""
        assert self.target is not None
        values = to_tensor(self.target.values, self.weights.device).reshape(len(self.weights), -1)
        if self.target.class_count <= 2:
            return values
        return (values == torch.arange(self.target.class_count, device=values.device)).double()

    def target_suffixes(self) -> list[str]:
        """What each column of the ``target_matrix`` adds to the name of an output."""
        assert self.target is not None
        if self.target.classes is not None and self.target.class_count > 2:
            return [f"_{label}" for label in self.target.classes]
        return [f"_{name}" for name in self.target.names] if self.target_count > 1 else [""]

    def fold_ids(self, key: int, count: int) -> Tensor:
        """The fold (N,) of each row, for encoding it from the rows of the other folds."""
        device = self.weights.device
        if self.groups:
            return to_tensor(self.groups.folds(key, count), device)
        rows = np.arange(len(self.weights)) if self.originals is None else self.originals
        return draw(key, to_tensor(rows, device)) % count

    def validation_rows(self, key: int, folds: int) -> Tensor:
        """The indices of about one row in ``folds``: whole groups, and in time the latest."""
        if not self.groups:
            return (self.fold_ids(key, folds) == 0).nonzero()[:, 0]
        positions = self.groups.positions(key)
        rows = np.flatnonzero(positions >= min(1 - 1 / folds, positions.max()))
        return to_tensor(rows, self.weights.device)

    def slot_counts(self, indices: Sequence[int]) -> list[np.ndarray]:
        """For each of several categories, the ``repeats`` of the rows in each slot."""
        if not indices or self.repeats.max() == 1:
            return self.cells.slot_counts(indices)
        slots, starts = self.cells.all_slots(indices)
        repeats = self.repeats.repeat(len(indices))
        return np.split(np.bincount(to_numpy(slots).ravel(), repeats, starts[-1]), starts[1:-1])

    def is_shared(self, indices: Sequence[int], parts: Tensor) -> Tensor:
        """Whether each slot of some categories in turn is in more than one of ``parts`` (N,)."""
        slots, starts = self.cells.all_slots(indices)
        slots, parts = slots.flatten(), parts[:, None].expand_as(slots).flatten()
        least, most = (
            parts.new_zeros(starts[-1]).scatter_reduce_(0, slots, parts, end, include_self=False)
            for end in ("amin", "amax")
        )
        return least < most

    def slot_weights(self, index: int) -> Tensor:
        """The total weight of the rows in each slot of the category at ``index``."""
        slots, count = self.cells.slots(index)
        return add_at(self.weights.new_zeros(count), slots, self.weights)


class Encoder(Transformer):
    """A transformer of categories or text. A subclass defines ``_learn`` and ``_encode``."""

    _takes_text = True
    _needs_target: ClassVar[bool] = False

    def _check_options(self) -> None:
        """Refuse parameters that are out of range."""

    def _column_overrides(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        """The columns to read otherwise than by the levels that the training rows hold."""
        return {}

    @abstractmethod
    def _learn(self, data: TrainingData) -> Matrix | None:
        """Store the state. One that uses the target returns the cross-fitted rows."""

    @abstractmethod
    def _encode(self, cells: DeviceTable) -> Matrix:
        """The output, in float64."""

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None,
        exposure: Any = None,
    ) -> Self:  # fmt: skip
        """Learn from the table ``X``. Rows of weight zero are left out.

        Parameters
        ----------
        groups : array-like of shape (n_samples,), default=None
            A label for each row. An encoder that cross-fits keeps each group in one fold, and by
            default the copies of a row.
        exposure : array-like of shape (n_samples,), default=None
            Each row's time at risk. An encoder that uses ``y`` then learns it per unit of exposure.
        """
        self._fit(X, y, sample_weight, groups, exposure)
        return self

    def transform(self, X: Any) -> Any:
        """Encode the rows ``X``."""
        self._check_fitted()
        return self._transformed(
            lambda: self._dense_or_sparse(self._encode(self._read_cells(X))), X
        )

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None,
        exposure: Any = None,
    ) -> Any:  # fmt: skip
        """Learn from ``X``, and encode each row without its own target or its group's.

        Parameters
        ----------
        groups : array-like of shape (n_samples,), default=None
            A label for each row. An encoder that cross-fits keeps each group in one fold, and by
            default the copies of a row.
        exposure : array-like of shape (n_samples,), default=None
            Each row's time at risk. An encoder that uses ``y`` then learns it per unit of exposure.
        """
        cells, cross_fitted, kept = self._fit(X, y, sample_weight, groups, exposure)

        def encode() -> Matrix:
            if isinstance(kept, slice):
                return self._encode(cells) if cross_fitted is None else cross_fitted
            whole = self._encode(self._read_cells(X))
            if cross_fitted is None:
                return whole
            source = np.arange(len(whole))
            source[kept] = len(whole) + np.arange(len(kept))
            return stacked([whole, cross_fitted])[to_tensor(source, whole.device)]

        return self._transformed(lambda: self._dense_or_sparse(encode()), X)

    def _fit(
        self, X: Any, y: Any, weights: Any, groups: Any, exposure: Any
    ) -> tuple[DeviceTable, Matrix | None, Any]:
        """Fit, and return the cells, their cross-fitted encoding if any, and the rows kept."""
        self._check_options()
        given = self._table(X)
        exposure = read_exposure(exposure, len(given))
        target = self._target(y, len(given), is_total=exposure is not None)
        if target is None:
            exposure = None
        else:
            weights = exposed_weights(weights, exposure, target, y)
        table, kept, weights = weighed_rows(given, weights)
        groups = read_groups(groups, len(given))
        groups = groups[kept] if groups and groups[kept].count > 1 else None

        def fit() -> tuple[DeviceTable, Matrix | None, Any]:
            device, whole = resolve_device(self.device), table
            if not isinstance(table, Sparse):
                whole = DeviceTable.of(table, device, self._as_categories(table))
            data = TrainingData(
                whole,
                to_tensor(weights, device),
                weights.clip(min=1),
                target and target.among(kept),
                X,
                groups,
                exposure=None if exposure is None else to_tensor(exposure[kept], device),
            )
            return *self._fit_cells(data.with_copies() if self._needs_target else data), kept

        return self._fitting(fit, table)

    def _fit_cells(self, data: TrainingData) -> tuple[DeviceTable, Matrix | None]:
        """Fit on ``data``. Returns its cells by the learned levels, and any cross-fitted rows."""
        self._learn_columns(data.cells)
        if schema := self.state_.schema:
            overrides = self._column_overrides(data.cells, data.target is not None)
            self.state_ = replace(self.state_, schema=schema.with_columns(overrides))
        cells = self._read_cells(data.cells)
        data = replace(data, cells=cells)
        return cells, self._learn(data.as_rates() if self._needs_target else data)

    def _target(self, y: Any, rows: int, is_total: bool) -> Target | None:
        if not self._needs_target:
            return None
        return read_encoder_target(y, rows, self.target_type, is_total)

    def _read_cells(self, X: Any) -> DeviceTable:
        """``X`` with the learned level numbers. A text column is a category of its own cells."""
        schema = self.state_.schema
        if isinstance(X, Records) and schema:
            with suppress(NotPlainError):
                values = to_tensor(schema.read_records(X), resolve_device(self.device))
                self._check_values(values, X)
                return DeviceTable(values, schema, X.index)
        table = X if isinstance(X, DeviceTable) else self._table(as_frame(X))
        if isinstance(table, Sparse):
            return self._read_codes(table)
        if schema is None:
            return DeviceTable(self._read_codes(table))
        self._check_width(table)
        if schema.indices("date") and not isinstance(table, pd.DataFrame | DeviceTable):
            table = pd.DataFrame(to_numpy(table))
        if isinstance(table, pd.DataFrame):
            schema = schema.with_texts_of(table)
            lines = table.index if table.index.name == "line" else None
            return DeviceTable(self._read_codes(table, schema), schema, lines)
        table = DeviceTable.of(
            table, resolve_device(self.device), schema.indices("category", "text")
        )
        schema = schema.with_columns({i: table.columns[i] for i in schema.indices("text")})
        return replace(table, values=self._read_codes(table, schema), schema=schema)

    def _takes_infinity(self) -> bool:
        return True

    def _dense_or_sparse(self, result: Matrix) -> Matrix:
        """``result`` as dense or sparse as ``sparse_output`` says, where there is that option."""
        wanted = getattr(self, "sparse_output", False)
        if wanted == "auto":
            wanted = isinstance(result, Sparse) and result.width > MOST_DENSE_COLUMNS
            wanted = wanted and not self._gives_frames()
        return Sparse.of(result) if wanted else dense(result)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_target
        return tags


class LevelEncoder(Encoder):
    """Takes every column as levels, whatever it holds."""

    def _as_categories(self, table: Any) -> list[int]:
        return list(range(table.shape[1]))


def read_encoder_target(y: Any, rows: int, target_type: str, is_total: bool) -> Target:
    """``y`` as numbers or as classes, as ``target_type`` says.

    Several columns are numbers, and so is a target that ``is_total`` over an exposure.
    """
    check_choice("target_type", target_type, TARGET_TYPES)
    y = as_pandas(y)
    if is_total or (y is not None and to_numpy(y).shape[1:] > (1,)):
        if target_type not in ("auto", "continuous"):
            cause = "an exposure" if is_total else "several columns"
            raise InputError(f"target_type is {target_type!r}, but a y with {cause} is numbers.")
        return read_target(y, rows, classify=False, several=True)
    classify = target_type != "continuous"
    if target_type == "auto":
        classify = holds_classes(pd.Series(target_vector(y, rows)))
    target = read_target(y, rows, classify)
    if target_type == "binary" and target.class_count > 2:
        raise InputError(f"target_type is 'binary', but y has {target.class_count} classes.")
    return target


def level_labels(column: Column, has_missing: bool) -> np.ndarray:
    """An entry of ``categories_``: the column's levels, and then NaN if it had missing cells."""
    return np.append(column.labels(), np.nan) if has_missing else column.labels()


def check_sparse_output(value: Any) -> None:
    check_choice("sparse_output", value, ("auto", True, False))
