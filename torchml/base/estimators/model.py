"""The contract of a model: it fits folds x candidates in one call. ``fit`` is a batch of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from torch import Tensor

from torchml.base.data.exposure import exposed_weights, read_exposure
from torchml.base.data.groups import read_groups
from torchml.base.data.inputs import Target, as_table, read_target, targets_in_order
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.drop_in import refuse_unsupported
from torchml.base.estimators.running import finish_shown
from torchml.base.estimators.state import Learned, State
from torchml.base.estimators.table import TableEstimator, as_output, weighed_rows
from torchml.core.devices import shrinkage, slices
from torchml.core.errors import InputError
from torchml.core.progress import Steps
from torchml.core.sparse import Sparse
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.metrics import accuracy_score, r2_score

_BYTES_READ_AT_ONCE = 2**26


class Model(TableEstimator, ABC):
    """A regressor or classifier that the engine can fit on many folds and candidates at once."""

    # Parameters that may differ within a batch.
    _batched: ClassVar[tuple[str, ...]] = ()
    # The one among them whose smaller values come free with the largest.
    _prefix: ClassVar[str | None] = None
    _takes_targets: ClassVar[bool] = False  # more than one
    _batches_targets: ClassVar[bool] = False  # several, also with many folds and candidates
    _keeps_column: ClassVar[bool] = False  # whether a y of (N, 1) gives predictions of (N, 1)
    _batches_exposure: ClassVar[bool] = False
    _scoring: str  # the name of the metric that ``score`` gives

    @abstractmethod
    def _check_options(self) -> None:
        """Refuse parameters that are out of range."""

    @abstractmethod
    def _fit_batch(self, batch: Batch) -> Steps[FittedBatch]:
        """Fit the batch, whose candidates differ from this model only in batched parameters."""

    @abstractmethod
    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        """About how much more this candidate takes on one fold."""

    @abstractmethod
    def _predict(self, features: Tensor) -> Tensor:
        """Values (N, targets) or probabilities (N, classes)."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the table ``X`` and the target ``y``. Rows of weight zero are left out."""
        self._fitting(lambda: self._fit_rows(self._training_rows(X, y, sample_weight), X), X)
        return self

    def _check_exposure(self) -> None:
        """Refuse an exposure if the parameters give it no meaning, as a loss with no log link."""

    def _training_rows(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, exposure: Any = None
    ) -> Rows:
        """Check the options and the input, and learn its columns."""
        self._check_options()
        table = as_table(X)
        target = read_target(y, len(table), isinstance(self, Classifier), self._takes_targets)
        groups, exposure = read_groups(groups, len(table)), read_exposure(exposure, len(table))
        if exposure is not None:
            self._check_exposure()
        sample_weight = exposed_weights(sample_weight, exposure, target, y)
        table, kept, weights = weighed_rows(table, sample_weight)
        if not isinstance(kept, slice):
            target = target.among(kept)
        target.check_learnable()
        self._learn_columns(table)
        rows = self._rows_of(table, target, weights)
        exposure = None if exposure is None else to_tensor(exposure[kept], rows.target.device)
        rows = replace(rows, groups=groups and groups[kept], exposure=exposure)
        return rows.known_as_unweighted() if sample_weight is None else rows

    def _rows_of(self, table: Any, target: Target, weights: np.ndarray) -> Rows:
        features = self._read(table)
        values, shares = (to_tensor(v, features.device) for v in (target.values, weights))
        columns, labels = self._known_columns(), (target.classes, target.order)
        return Rows(features, None, values, shares, columns, *labels, target_names=target.names)

    def _fit_rows(self, rows: Rows, X: Any) -> None:
        self._adopt(finish_shown(self._fit_batch(Batch([rows], [self]))).state(0, 0), rows, X)

    def _adopt(self, state: State, rows: Rows, X: Any) -> None:
        """Become the model that a batch has fitted on ``rows``, after ``fit`` or in the engine.

        The tensors among the fields of ``state`` become arrays, unless ``X`` is a tensor too.
        """
        arrays = {k: like_input(v, X) for k, v in vars(state).items() if isinstance(v, Tensor)}
        inputs = State(
            schema=self.state_.schema,
            n_features_in=self.state_.n_features_in,
            classes=rows.classes,
            target_names=rows.target_names,
            has_exposure=rows.exposure is not None,
        )
        self.state_ = replace(state, **vars(inputs), **arrays)

    def _name_inputs(self, head: Any) -> None:
        """Take the names of its columns from ``head``, the fitted steps before it, if they help."""

    def _apply(self, function: Callable[[Any], Tensor], X: Any) -> Tensor:
        """``function`` of the rows of ``X``. Only a part of a long table is converted at a time."""
        self._check_fitted()
        table = as_table(X)
        return self._applying(lambda: self._in_parts(function, table), table, "Predicting")

    def _in_parts(self, function: Callable[[Any], Tensor], table: Any) -> Tensor:
        most = _BYTES_READ_AT_ONCE // shrinkage.get()
        if isinstance(table, Sparse) or 8 * len(table) * table.shape[1] <= most:
            return function(self._read(table))
        by_position = table.iloc if isinstance(table, pd.DataFrame) else table
        result = None
        for rows in slices(len(table), 8 * table.shape[1], most):
            try:
                part = function(self._read(by_position[rows]))
            except InputError:
                self._read(by_position[: rows.stop])  # fails alike, but counts rows from the top
                raise
            result = part.new_empty(len(table), *part.shape[1:]) if result is None else result
            result[rows] = part
        assert result is not None
        return result

    def _can_batch(self) -> bool:
        """Whether ``_fit_batch`` alone gives this model's predictions."""
        return self._is_built_in()

    def _variant(self, params: dict[str, Any]) -> Self:
        """A shallow copy with other ``params``, much quicker than ``clone``."""
        variant = object.__new__(type(self))
        variant.__dict__.update(vars(self), **params)
        return variant

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_targets
        return tags


def start_batch(batch: Batch) -> Steps[FittedBatch]:
    """The work of fitting ``batch``, of which nothing is done yet."""
    return batch.candidates[0]._fit_batch(batch)


def predict_encoded(model: Model, features: Tensor) -> Tensor | None:
    """A model's values or probabilities (N, K) for a few rows from the encoder before it.

    This spares them what ``predict`` does to find a table's columns and its device. None if the
    model is a user's own or does not run on the CPU.
    """
    if not (model._is_built_in() and features.is_cpu and model.device in ("auto", "cpu")):
        return None
    model._check_values(features, features)
    return model._predict(features)


def check_options(model: Model, has_exposure: bool = False) -> None:
    """Refuse those of the model's parameters that are out of range."""
    refuse_unsupported(model)
    model._check_options()
    if has_exposure:
        model._check_exposure()


def default_scoring(model: Any, params: dict[str, Any]) -> str | None:
    """The metric that ``score`` gives with these ``params``, by name. None if it is not known."""
    variant = model._variant(params) if isinstance(model, Model) else None
    return variant._scoring if variant is not None and variant._can_batch() else None


class Regressor(RegressorMixin, Model):
    """A model that predicts numbers."""

    _scoring = "r2"

    def predict(self, X: Any) -> Any:
        """The predicted value of each row."""
        values = self._apply(self._predict, X)
        is_column = self._keeps_column and self.state_.target_names
        return as_output(values if is_column else values.squeeze(1), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions for ``X``; its mean, over several targets."""
        return self._r2(y, self.predict(X), sample_weight)

    def _r2(self, y: Any, prediction: Any, sample_weight: Any) -> float:
        return r2_of(targets_in_order(y, target_names(self)), prediction, sample_weight)


def target_names(fitted: Any) -> tuple[str, ...]:
    """The names of the columns of the y that any estimator was fitted on, as far as it knows."""
    return getattr(getattr(fitted, "state_", None), "target_names", ())


def keeps_column(estimator: Any) -> bool:
    """Whether a y of (N, 1) is known to give it predictions of (N, 1)."""
    return isinstance(estimator, Model) and estimator._keeps_column


def r2_of(y: Any, prediction: Any, sample_weight: Any) -> float:
    """R² of one model's predictions; its mean, over several targets."""
    if prediction.shape[1:] == (1,):
        prediction = prediction[:, 0]
    elif prediction.ndim > 1 and (shape := tuple(np.shape(y)))[1:] != prediction.shape[1:]:
        raise InputError(
            f"The model predicts {prediction.shape[1]} targets, but the shape of y is {shape}."
        )
    return float(r2_score(y, prediction, sample_weight=sample_weight))


class Classifier(ClassifierMixin, Model):
    """A model that predicts classes."""

    _scoring = "accuracy"
    classes_ = Learned[np.ndarray]()

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        return as_output(self._apply(self._predict, X).contiguous(), X)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of ``predict_proba``."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return shares.log() if isinstance(shares, Tensor) else np.log(shares)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row. Text labels come in an array, even for a tensor."""
        return self._labels(self._apply(lambda rows: self._predict(rows).argmax(1), X), X)

    def _labels(self, best: Tensor, X: Any) -> Any:
        if isinstance(X, Tensor) and self.classes_.dtype.kind in "biuf":
            return to_tensor(self.classes_, X.device)[best.to(X.device)]
        return self.classes_[to_numpy(best)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy of the predictions for ``X``."""
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))
