"""Prediction from the nearest training rows."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Classifier, Fits, Model, Regressor
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike, resolve_device
from torchml.core.errors import check_choice, check_integer
from torchml.core.progress import Progress
from torchml.core.tensors import like_input
from torchml.neighbors.search import Remembered


@dataclass(frozen=True)
class NeighborFits(Fits):
    folds: Sequence[Rows]
    rules: Sequence[tuple[int, str]]
    classes: int
    metric: str

    def _remembered(self, fold: int) -> Remembered:
        rows = self.folds[fold]
        target = rows.target.reshape(len(rows), -1)
        return Remembered(rows.features(), target, rows.weights, self.classes, self.metric)

    def predict(self, fold: int, features: Tensor) -> Tensor:
        return self._remembered(fold).predict(features, self.rules)

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        # Copied, since the rows may be the caller's memory.
        return {"_rows": deepcopy(self._remembered(fold)), "n_samples_fit_": len(self.folds[fold])}


class _Neighbors(Model):
    _takes_sparse = True
    _batched: ClassVar[tuple[str, ...]] = ("n_neighbors", "weights")
    _prefix = "n_neighbors"
    _rows: Remembered
    n_samples_fit_: int

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        metric: str = "minkowski",
        p: int = 2,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    n_neighbors: int
    weights: str
    metric: str
    p: int

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and positions of each row's nearest training rows, nearest first.

        With no ``X``, those of the training rows, each without itself. Positions count only the
        rows that had a weight.
        """
        self._check_fitted()
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        check_integer("n_neighbors", count, 1)
        if X is None:
            check_integer("With no X, n_neighbors", count, 1, self.n_samples_fit_ - 1)
            own = self._rows.features.to(resolve_device(self.device))
            distances, rows = self._rows.nearest(own, count + 1)
            is_itself = rows == torch.arange(len(rows), device=rows.device)[:, None]
            is_itself[:, -1] |= ~is_itself.any(1)  # it is one of many equal rows
            distances, rows = (found[~is_itself].view(-1, count) for found in (distances, rows))
        else:
            distances, rows = self._rows.nearest(self._read_fitted(X), count)
        rows = like_input(rows, X)
        return (as_output(distances, X), rows) if return_distance else rows

    def _check_options(self) -> None:
        check_integer("n_neighbors", self.n_neighbors, 1)
        check_choice("weights", self.weights, ("uniform", "distance"))
        check_choice("metric", self.metric, ("minkowski", "euclidean", "manhattan", "cosine"))
        check_choice("p", self.p, (1, 2))

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return 0

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> NeighborFits:
        metric = self.metric
        if metric == "minkowski":
            metric = "manhattan" if self.p == 1 else "euclidean"
        return NeighborFits(folds, [model._rule() for model in candidates], classes, metric)

    def _rule(self) -> tuple[int, str]:
        return int(self.n_neighbors), self.weights

    def _predict(self, features: Tensor) -> Tensor:
        self._check_options()
        return self._rows.predict(features, [self._rule()])[0]

    def _is_sound(self) -> bool:
        width = len(self._columns())
        return width == self.n_features_in_ and self._rows.is_sound(width)


class KNeighborsRegressor(Regressor, _Neighbors):
    """The mean target of the nearest training rows. Of rows equally far, the earlier is nearer.

    Parameters
    ----------
    weights : "uniform" or "distance"
        With "distance" a neighbour counts by the inverse of its distance. ``sample_weight``
        multiplies either.
    metric : "minkowski" (with ``p`` of 1 or 2), "euclidean", "manhattan" or "cosine"

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    _takes_targets = True


class KNeighborsClassifier(Classifier, _Neighbors):
    """The vote of the nearest training rows. The parameters are ``KNeighborsRegressor``'s.

    Examples
    --------
    >>> KNeighborsClassifier(1).fit([[0], [1], [9]], ["low", "low", "high"]).predict([[7]])
    array(['high'], dtype='<U4')
    """
