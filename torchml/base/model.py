"""The contract of a model: it fits folds x candidates in one call. ``fit`` is a batch of one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from torch import Tensor

from torchml.base.estimator import TableEstimator, as_output, weighed_rows
from torchml.base.inputs import as_table, read_target
from torchml.base.rows import Rows
from torchml.core.progress import Progress, silent
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.metrics import accuracy_score, r2_score


class Fits(ABC):
    """The fitted models of a batch: H candidates on each fold."""

    @abstractmethod
    def predict(self, fold: int, features: Tensor) -> Tensor:
        """Values (H, N, 1) or probabilities (H, N, classes)."""

    @abstractmethod
    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        """The attributes that make an estimator this fitted model."""

    def squared_error(self, fold: int, rows: Rows) -> Tensor | None:
        """Each candidate's mean squared error (H,), if it is known without predicting."""
        return None


class Model(TableEstimator, ABC):
    # Parameters that may differ within a batch.
    _batched: ClassVar[tuple[str, ...]] = ()
    # The one among them whose smaller values come free with the largest.
    _prefix: ClassVar[str | None] = None

    @abstractmethod
    def _check_options(self) -> None:
        """Refuse parameters that are out of range."""

    @abstractmethod
    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> Fits:
        """Fit ``candidates``, which differ from this model only in batched parameters.

        Every fold holds all ``classes``, and no row of weight zero. Their widths may differ.
        """

    @abstractmethod
    def _fold_bytes(self, rows: int, width: int) -> int:
        """About how much memory a fold takes, whatever the number of candidates."""

    @abstractmethod
    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        """About how much more this candidate takes on one fold."""

    @abstractmethod
    def _predict(self, features: Tensor) -> Tensor:
        """Values (N, 1) or probabilities (N, classes)."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the table ``X`` and the target ``y``. Rows of weight zero are left out."""
        self._check_options()
        table = as_table(X)
        target = read_target(y, len(table), isinstance(self, Classifier))
        table, kept, weights = weighed_rows(table, sample_weight)
        target = target.among(kept)
        target.check_learnable()
        with self._all_or_nothing():
            self._learn_columns(table)
            features = self._read(table)
            values, shares = (to_tensor(v, features.device) for v in (target.values, weights))
            self._fit_rows(Rows(features, None, values, shares), target.classes, X)
        return self

    def _fit_rows(self, rows: Rows, classes: np.ndarray | None, X: Any) -> None:
        fits = self._fit_batch([rows], [self], 0 if classes is None else len(classes), silent)
        for name, value in fits.attributes(0, 0).items():
            setattr(self, name, like_input(value, X) if isinstance(value, Tensor) else value)
        if classes is not None:
            self.classes_ = classes

    def _variant(self, params: dict[str, Any]) -> Self:
        """A shallow copy with other ``params``, much quicker than ``clone``."""
        variant = object.__new__(type(self))
        variant.__dict__.update(vars(self), **params)
        return variant

    def _class_count(self) -> int:
        return len(getattr(self, "classes_", ()))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")


class Regressor(RegressorMixin, Model):
    def predict(self, X: Any) -> Any:
        """The predicted value of each row."""
        return as_output(self._predict(self._read_fitted(X))[:, 0], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions for ``X``."""
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))


class Classifier(ClassifierMixin, Model):
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        return as_output(self._predict(self._read_fitted(X)).contiguous(), X)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row. Text labels come in an array, even for a tensor."""
        best = self._predict(self._read_fitted(X)).argmax(1)
        if isinstance(X, Tensor) and self.classes_.dtype.kind in "biuf":
            return to_tensor(self.classes_, X.device)[best.to(X.device)]
        return self.classes_[to_numpy(best)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy of the predictions for ``X``."""
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))
