"""Learning a table's columns at fit, and reading later tables by them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import scipy.sparse
import sklearn
import torch
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import as_table, shape_of, take
from torchml.base.estimators.drop_in import refuse_unsupported
from torchml.base.estimators.running import running_fit
from torchml.base.estimators.state import Estimator, State, state_of
from torchml.core.devices import DeviceLike, choosing, resolve_device
from torchml.core.errors import InputError
from torchml.core.memory import within_memory
from torchml.core.sparse import Matrix, Sparse, stored
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.core.vectors import read_weights, row_label
from torchml.table.named_arrays import noted_schema
from torchml.table.schema import UNSEEN, Column, Schema

T = TypeVar("T")

_USUAL_PASSES = 3  # to check a table, to learn from it, and to convert it


class TableEstimator(Estimator):
    """An estimator that learns a table's columns at fit, and reads later tables by them."""

    device: DeviceLike
    _takes_text: ClassVar[bool] = False
    _takes_missing: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_missing
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _is_built_in(self) -> bool:
        """False for a user's subclass, which may have changed how it reads, fits or predicts."""
        return type(self).__module__.startswith("torchml.")

    def _table(self, X: Any) -> Any:
        return as_table(X)

    def _as_categories(self, table: Any) -> list[int]:
        """The indices of the columns that it takes as categories, whatever they hold."""
        return []

    def _gives_frames(self) -> bool:
        """Whether ``set_output`` or scikit-learn's configuration asks it for data frames."""
        usual = sklearn.get_config()["transform_output"]
        return getattr(self, "_sklearn_output_config", {}).get("transform", usual) != "default"

    def _placement(self, X: Any) -> AbstractContextManager[None]:
        """The context to fit on ``X`` in. It may keep a large table off the GPU."""
        return nullcontext()

    def _fitting(self, fit: Callable[[], T], X: Any) -> T:
        """``fit()``, which leaves the estimator as it was if it fails or is interrupted."""

        def attempt() -> T:
            before = dict(vars(self))
            try:
                return fit()
            except BaseException:
                self.__dict__ = before
                raise

        refuse_unsupported(self)
        with running_fit(self), choosing_for(self, X, fits=1), self._placement(X):
            return within_memory(attempt, self.device, "This fit", lambda: self._least_bytes(X))

    def _passes(self, rows: int, width: int) -> float:
        """About how often a fit reads each value, by which "auto" chooses its device.

        The options may not have been checked yet.
        """
        return _USUAL_PASSES

    def _passes_to_apply(self) -> float:
        """The same for predicting or transforming with the fitted estimator."""
        return 1

    def _applying(self, work: Callable[[], T], X: Any, what: str) -> T:
        """``work()`` with the fitted estimator on ``X``, on the device that suits it."""
        self._check_fitted()
        with choosing_for(self, X):
            return within_memory(work, self.device, what)

    def _least_bytes(self, X: Any) -> int:
        """About how much memory one fit on ``X`` takes."""
        table = self._table(X)
        own = table.nbytes if isinstance(table, Tensor | Sparse | np.ndarray) else None
        return (own or 8 * len(table) * table.shape[1]) + self._fold_bytes(*table.shape)

    def _fold_bytes(self, rows: int, width: int) -> int:
        """About how much memory a fold takes beside its table, whatever the number of fits."""
        return 8 * rows * width

    def _learn_columns(self, table: Any) -> None:
        schema = Schema.learn(table) if isinstance(table, pd.DataFrame) else noted_schema(table)
        schema = table.own_schema() if isinstance(table, DeviceTable) else schema
        for column in schema.columns if schema and not self._takes_text else ():
            if column.kind != "number":
                held = "dates" if column.kind == "date" else "text or categories"
                raise InputError(
                    f"Column {column.name!r} holds {held}, but {type(self).__name__} takes "
                    "numbers. Put a TableEncoder before it in a pipeline."
                )
        before = vars(self).get("state_", State())  # which a warm start still needs
        self.state_ = replace(before, schema=schema, n_features_in=table.shape[1])

    def _store(self, state: State) -> None:
        """Keep ``state``, with the columns and classes that this fit has learned."""
        self.state_ = state.with_inputs_of(self.state_)

    @property
    def _schema(self) -> Schema | None:
        return state_of(self).schema

    def _columns(self) -> tuple[Column, ...]:
        return self.state_.columns

    def _read_fitted(self, X: Any) -> Any:
        self._check_fitted()
        return self._read(as_table(X))

    def _check_fitted(self) -> None:
        state_of(self)

    def _known_columns(self) -> tuple[Column, ...]:
        return self._schema.columns if self._schema else ()

    def _read(self, table: Any) -> Any:
        """The learned columns of ``table`` as floats (N, D). Unseen categories become NaN."""
        values = self._read_codes(table)
        if self._schema and self._takes_text:
            is_category = [column.kind == "category" for column in self._schema.columns]
            if any(is_category):
                unseen = (values == UNSEEN) & to_tensor(is_category, values.device)
                return values.masked_fill(unseen, torch.nan)
        return values

    def _check_width(self, table: Any) -> None:
        is_frame = isinstance(table, pd.DataFrame)
        by_name = is_frame and self._schema and self._schema.goes_by_name(table)
        if not by_name and table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _read_codes(self, table: Any, schema: Schema | None = None) -> Any:
        """The learned columns of ``table`` as floats (N, D), with UNSEEN for a new category."""
        self._check_width(table)
        values, schema = table, schema or self._schema
        if isinstance(table, Sparse):
            if not self._takes_sparse or any(c.kind != "number" for c in self._known_columns()):
                raise InputError(f"This {type(self).__name__} does not take sparse input.")
            table = table.to(resolve_device(self.device))
            self._check_values(table, table)
            return table
        if isinstance(table, DeviceTable):
            values = table.read_by(schema)
        elif isinstance(table, pd.DataFrame):
            values = (schema or Schema(self._columns(), False)).read(table)
        elif schema and any(column.kind != "number" for column in schema.columns):
            values = schema.read(pd.DataFrame(to_numpy(table)))
        device = resolve_device(self.device)
        # The very same tensor keeps what has been counted of it.
        is_there = isinstance(table, DeviceTable) and values.device == device
        features = values if is_there and not values.requires_grad else to_tensor(values, device)
        if features.dtype not in (torch.float32, torch.float64):
            features = features.float() if features.is_floating_point() else features.double()
        self._check_values(features, table)
        return features.contiguous()

    def _check_values(self, features: Matrix, table: Any) -> None:
        values = stored(features)
        if self._allows_missing() and self._takes_infinity():
            return
        if (values.nansum() if self._allows_missing() else values.sum()).isfinite():
            return
        wrong = values.isinf() if self._allows_missing() else ~values.isfinite()
        if wrong.any():
            first = int(wrong.flatten().byte().argmax())
            row, column = divmod(first, features.shape[1])
            if isinstance(features, Sparse):
                row, column = int(features.row_of_entries()[first]), int(features.columns[first])
            where = f"Column {self._columns()[column].name!r} holds"
            if values.flatten()[first].isnan():
                raise InputError(
                    f"{where} a missing value (NaN) in {row_label(row, table)}, which "
                    f"{type(self).__name__} cannot take. Put a TableEncoder before it."
                )
            raise InputError(
                f"{where} infinity in {row_label(row, table)}, which {type(self).__name__} cannot "
                "take. Replace it, or use a tree model."
            )

    def _allows_missing(self) -> bool:
        return self._takes_missing

    def _takes_infinity(self) -> bool:
        """Whether infinity is taken as a very large value."""
        return False


def choosing_for(estimator: Any, X: Any, fits: int = 0) -> AbstractContextManager[Any]:
    """Give "auto" one meaning for so many ``fits`` of any estimator on ``X``, or for predicting."""
    if not isinstance(estimator, TableEstimator):
        return nullcontext()
    passes = fits * estimator._passes(*shape_of(X)) if fits else estimator._passes_to_apply()
    return choosing(estimator.device, X, passes)


def table_for(estimator: Any, X: Any) -> Any:
    """``X`` as the table that ``estimator`` would take it for."""
    return estimator._table(X) if isinstance(estimator, TableEstimator) else as_table(X)


def device_table_for(fitted: TableEstimator, X: Any) -> DeviceTable:
    """The columns that ``fitted`` has learned, read from ``X`` once for many predictions."""
    return DeviceTable(fitted._read_codes(fitted._table(X)), fitted.state_.schema)


def count_or(option: Any, usual: float) -> float:
    """An option's value if it is a number, and else ``usual``. It is for estimates of work."""
    return float(option) if isinstance(option, Real) else usual


def weighed_rows(table: Any, sample_weight: Any) -> tuple[Any, np.ndarray | slice, np.ndarray]:
    """``table`` without its rows of weight zero, the indices of the rest, and their weights."""
    weights = read_weights(sample_weight, len(table))
    if weights.all():
        return table, slice(None), weights
    kept = np.flatnonzero(weights)
    return take(table, kept), kept, weights[kept]


def as_output(result: Matrix, X: Any) -> Any:
    """``result`` in NumPy or SciPy, or with the device and precision of a tensor ``X``."""
    if isinstance(result, Sparse):
        values = as_output(result.values, X)
        if isinstance(X, Tensor):
            at = torch.stack([result.row_of_entries(), result.columns.long()]).to(X.device)
            return torch.sparse_coo_tensor(
                at, values, result.shape, is_coalesced=True, check_invariants=False
            )
        parts = values, to_numpy(result.columns), to_numpy(result.starts)
        return scipy.sparse.csr_matrix(parts, result.shape)
    if isinstance(X, Tensor) and X.is_floating_point() and X.dtype != torch.float64:
        result = result.float()
    return like_input(result, X)
