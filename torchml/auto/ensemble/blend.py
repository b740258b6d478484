"""The ensemble: a weighted mean of the families' predictions."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.folds import weight_arguments
from torchml.core.devices import device_of
from torchml.core.records import storable
from torchml.core.tensors import to_numpy, to_tensor
from torchml.selection.wrapping import as_labels, columns_of

ENSEMBLE = "ensemble"
_LEAST_SHARE = 0.03  # a smaller one is not worth a model's size and time


def error_products(outputs: Sequence[Tensor], truth: Tensor, weights: Tensor) -> np.ndarray:
    """The weighted products (M, M) of the errors of M ``outputs``, each (N, K)."""
    classes = outputs[0].shape[1]
    wanted = truth[:, None]
    if classes > 1:
        wanted = (wanted == torch.arange(classes, device=truth.device)).double()
    errors = torch.stack(list(outputs)).sub_(wanted).mul_(weights.sqrt()[:, None]).flatten(1)
    return to_numpy(errors @ errors.T)


def best_shares(products: np.ndarray) -> np.ndarray:
    """The shares (M,), in hundredths that add up to 1, whose blend has the least squared error."""
    shares = _on_simplex(products)
    kept = shares >= min(_LEAST_SHARE, shares.max())
    shares[~kept], shares[kept] = 0, _on_simplex(products[np.ix_(kept, kept)])
    hundredths = (100 * shares).round()
    hundredths[hundredths.argmax()] += 100 - hundredths.sum()
    return hundredths / 100


def _on_simplex(products: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(products.diagonal())
    if sizes.min() == 0:
        return np.eye(len(sizes))[sizes.argmin()]
    # Each error is scaled to one, or a wild member would drown the differences among the rest.
    values, vectors = np.linalg.eigh(products / sizes / sizes[:, None])
    # The error is homogeneous in the shares, so a penalty on their sum only shrinks the answer.
    rows = np.vstack([np.sqrt(values.clip(0))[:, None] * vectors.T, sizes.min() / sizes])
    shares = nnls(rows, np.eye(len(rows))[-1], maxiter=100 * len(rows))[0] / sizes
    return shares / shares.sum()


@storable
class Blend(BaseEstimator):
    """The mean, by ``weights``, of the values or probabilities of named ``estimators``."""

    estimators_: list[Any]
    classes_: np.ndarray

    def __init__(self, estimators: list[tuple[str, Any]], weights: list[float]) -> None:
        self.estimators = estimators
        self.weights = weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        members = [clone(member) for _, member in self.estimators]
        return self._holding([m.fit(X, y, **weight_arguments(m, sample_weight)) for m in members])

    def _holding(self, fitted: list[Any]) -> Self:
        self.estimators_ = fitted
        self.__dict__.update(columns_of(fitted[0]))
        if hasattr(fitted[0], "classes_"):
            self.classes_ = fitted[0].classes_
        return self

    def _mean(self, method: str, X: Any) -> Any:
        pairs = zip(self.weights, self.estimators_, strict=True)
        return sum(weight * getattr(member, method)(X) for weight, member in pairs)

    def predict(self, X: Any) -> Any:
        if not hasattr(self, "classes_"):
            return self._mean("predict", X)
        chances = self.predict_proba(X)
        return as_labels(to_tensor(chances, device_of(chances)).argmax(1), self.classes_, X)

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> Any:
        return self._mean("predict_proba", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return (Classifier if is_classifier(self) else Regressor).score(self, X, y, sample_weight)  # type: ignore[arg-type]

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimators[0][1])
