"""What the estimators that are built from other estimators share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import get_tags
from torch import Tensor

from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.estimators.state import Estimator, State, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.tensors import to_numpy, to_tensor
from torchml.table.schema import first_step, fitted_schema


@fitted_state
class EnsembleState(State):
    """The state of an estimator whose members, perhaps another library's, read the table."""

    column_names: np.ndarray | None = None

    @property
    def feature_names_in(self) -> np.ndarray | None:
        return self.column_names


class Combination(MetaEstimatorMixin, Estimator, ABC):
    """An estimator that hands the table to other estimators."""

    @abstractmethod
    def _members(self) -> list[Any]:
        """The unfitted estimators that read the table."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = [
            get_tags(first_step(member)).input_tags
            for member in self._members()
            if suits(self, member)
        ]
        for name in ("allow_nan", "sparse"):
            setattr(tags.input_tags, name, all(getattr(own, name) for own in inputs))
        return tags


class CombinedRegressor(RegressorMixin):
    score: Any = Regressor.score
    _r2: Any = Regressor._r2


class CombinedClassifier(ClassifierMixin):
    score: Any = Classifier.score


def suits(ensemble: Any, member: Any) -> bool:
    """Whether ``member`` is an estimator, and not one for the other task."""
    other = "regressor" if isinstance(ensemble, CombinedClassifier) else "classifier"
    is_estimator = hasattr(member, "fit") and not isinstance(member, type)
    return is_estimator and get_tags(member).estimator_type != other


def inputs_of(fitted: Any) -> dict[str, Any]:
    """The fields of an ``EnsembleState`` that describe the table which ``fitted`` has read."""
    first = first_step(fitted)
    return {
        "schema": fitted_schema(first),
        "n_features_in": getattr(first, "n_features_in_", 0),
        "column_names": getattr(first, "feature_names_in_", None),
    }


def as_labels(indices: Tensor, classes: np.ndarray, X: Any) -> Any:
    """The ``classes`` at ``indices``. Text labels come in an array, even for a tensor ``X``."""
    return like_table(classes[to_numpy(indices)], X)


def like_table(result: Any, X: Any) -> Any:
    """Any library's ``result``, as a tensor if it holds numbers and ``X`` is one."""
    is_numbers = isinstance(result, np.ndarray) and result.dtype.kind in "biuf"
    return to_tensor(result, X.device) if is_numbers and isinstance(X, Tensor) else result


def named_params(estimator: Any, name: str) -> dict[str, Any]:
    """The parameters called ``name``, at any depth."""
    return {k: v for k, v in estimator.get_params().items() if k.rpartition("__")[2] == name}


def on_device(estimator: Any, device: DeviceLike) -> Any:
    """``estimator``, or a copy with ``device`` wherever it says "auto"."""
    if device == "auto":
        return estimator
    left = [name for name, own in named_params(estimator, "device").items() if own == "auto"]
    return clone(estimator).set_params(**dict.fromkeys(left, device))
