"""The k-nearest-neighbours estimators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.drop_in import Only, refuse_unsupported
from torchml.base.estimators.model import Classifier, Model, Regressor
from torchml.base.estimators.running import threads
from torchml.base.estimators.state import Learned, State, fitted_state
from torchml.base.estimators.table import as_output
from torchml.base.estimators.unused import refuse_unused
from torchml.core.devices import DeviceLike, resolve_device
from torchml.core.errors import check_choice, check_integer
from torchml.core.progress import Steps
from torchml.core.tensors import like_input, to_numpy
from torchml.neighbors.search import NeighborIndex
from torchml.ops.layout import on_device

T = TypeVar("T")

# The distance that each of scikit-learn's names stands for. "minkowski" goes by ``p``.
_METRICS = {"euclidean": "euclidean", "l2": "euclidean", "cosine": "cosine"}
_METRICS |= dict.fromkeys(("manhattan", "cityblock", "l1"), "manhattan")
_WEIGHTS = "uniform", "distance", None


@fitted_state
class NeighborsState(State):
    """A copy of the training rows."""

    index: NeighborIndex

    @property
    def n_samples_fit(self) -> int:
        return len(self.index.target)

    @property
    def effective_metric(self) -> str:
        return self.index.metric

    def is_sound(self) -> bool:
        width = len(self.columns)
        return width == self.n_features_in and self.index.is_sound(width)


@dataclass(frozen=True)
class FittedNeighbors(FittedBatch):
    """The models of a batch. One search of a fold serves all its candidates."""

    folds: Sequence[Rows]
    rules: Sequence[tuple[int, str]]  # each candidate's ``n_neighbors`` and ``weights``
    metric: str

    def _index(self, fold: int) -> NeighborIndex:
        rows = self.folds[fold]
        target = rows.target.reshape(len(rows), -1)
        return NeighborIndex(rows.features(), target, rows.weights, rows.class_count, self.metric)

    def predict(self, fold: int, features: Tensor) -> Tensor:
        return self._index(fold).predict(features, self.rules)

    def state(self, fold: int, candidate: int) -> NeighborsState:
        # The rows may be the caller's memory, or a view of a table that all folds share.
        index = self._index(fold)
        return NeighborsState(index=on_device(index, index.target.device, copy=True))


class _Neighbors(Model):
    _takes_sparse = True
    _batched: ClassVar[tuple[str, ...]] = ("n_neighbors", "weights")
    _prefix = "n_neighbors"
    _ignored = ("algorithm", "leaf_size")
    _only: ClassVar[dict[str, Only]] = {
        "weights": Only(_WEIGHTS, "Weigh what kneighbors finds yourself."),
        "p": Only((1, 2), "Use p=1 or p=2."),
        "metric": Only(("minkowski", *_METRICS), "Use 'euclidean', 'manhattan' or 'cosine'."),
        "metric_params": Only((None,), "Scale the columns before the model instead."),
    }
    state_: NeighborsState
    effective_metric_ = Learned[str]()
    n_samples_fit_ = Learned[int]()

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: int = 2,
        metric: str = "minkowski",
        metric_params: None = None,
        n_jobs: int | None = None,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    n_neighbors: int
    weights: str
    metric: str
    p: int
    n_jobs: int | None

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each row's nearest training rows, nearest first.

        With no ``X``, those of the training rows, each without itself. Indices count only the
        rows that had a weight.

        Parameters
        ----------
        n_neighbors : int, default=None
            How many to find. None takes the model's own number.
        return_distance : bool, default=True
            Whether to return the distances and the indices, or the indices alone.
        """
        self._check_fitted()
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        check_integer("n_neighbors", count, 1)
        if X is None:
            check_integer("With no X, n_neighbors", count, 1, self.n_samples_fit_ - 1)
        queries = self.state_.index.features if X is None else X
        distances, rows = self._applying(lambda: self._nearest(X, count), queries, "This search")
        rows = like_input(rows, X)
        return (as_output(distances, X), rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> scipy.sparse.csr_matrix:
        """What ``kneighbors`` finds, as a sparse matrix with a column for each training row.

        Parameters
        ----------
        n_neighbors : int, default=None
            How many to find. None takes the model's own number.
        mode : "connectivity" or "distance", default="connectivity"
            Whether a neighbour's entry is 1 or its distance.
        """
        check_choice("mode", mode, ("connectivity", "distance"))
        distances, rows = map(to_numpy, self.kneighbors(X, n_neighbors))
        entries = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        shape = len(rows), self.n_samples_fit_
        return scipy.sparse.csr_matrix((entries, rows.ravel(), starts), shape)

    def _nearest(self, X: Any, count: int) -> tuple[Tensor, Tensor]:
        index = self.state_.index
        if X is not None:
            return index.nearest(self._read_fitted(X), count)
        distances, rows = index.nearest(index.features.to(resolve_device(self.device)), count + 1)
        is_itself = rows == torch.arange(len(rows), device=rows.device)[:, None]
        is_itself[:, -1] |= ~is_itself.any(1)  # it is one of many equal rows
        return distances[~is_itself].view(-1, count), rows[~is_itself].view(-1, count)

    def _check_options(self) -> None:
        refuse_unsupported(self)  # also at predict, which reads ``weights`` anew
        check_integer("n_neighbors", self.n_neighbors, 1)
        if _METRICS.get(self.metric, "manhattan") != "manhattan":
            refuse_unused(self, "p", needs="metric='minkowski'")

    def _passes(self, rows: int, width: int) -> float:
        return rows  # in the predictions that follow

    def _passes_to_apply(self) -> float:
        return self.n_samples_fit_

    def _applying(self, work: Callable[[], T], X: Any, what: str) -> T:
        with threads(self.n_jobs):  # since all the work lies in the search
            return super()._applying(work, X, what)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return 0

    def _fit_batch(self, batch: Batch) -> Steps[FittedNeighbors]:
        metric = _METRICS.get(self.metric, "manhattan" if self.p == 1 else "euclidean")
        yield 1.0
        return FittedNeighbors(batch.folds, [model._rule() for model in batch.candidates], metric)

    def _rule(self) -> tuple[int, str]:
        return int(self.n_neighbors), self.weights or "uniform"

    def _predict(self, features: Tensor) -> Tensor:
        self._check_options()
        return self.state_.index.predict(features, [self._rule()])[0]


class KNeighborsRegressor(Regressor, _Neighbors):
    """The mean target of the nearest training rows. Of rows equally far, the earlier is nearer.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many training rows decide each prediction.
    weights : "uniform" or "distance", default="uniform"
        With "distance" a neighbour counts by the inverse of its distance. ``sample_weight``
        multiplies either.
    metric : "minkowski", "euclidean", "manhattan" or "cosine", default="minkowski"
        How distance is measured. "l2", "l1" and "cityblock" are other names of those.
    p : 1 or 2, default=2
        The power of the "minkowski" metric: 1 is Manhattan, and 2 Euclidean.
    metric_params : None, default=None
        No metric here has parameters, so other values are refused.
    algorithm, leaf_size : str and int, default="auto" and 30
        Ignored: the search compares all pairs of rows, and finds the same neighbours.
    n_jobs : int, default=None
        The number of threads of a search. None and -1 mean all that torch uses.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    effective_metric_ : str
        "euclidean", "manhattan" or "cosine".
    n_samples_fit_ : int
        The number of training rows that had a weight.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    _takes_targets = _batches_targets = _keeps_column = True


class KNeighborsClassifier(Classifier, _Neighbors):
    """The vote of the nearest training rows. Of rows equally far, the earlier is nearer.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many training rows decide each prediction.
    weights : "uniform" or "distance", default="uniform"
        With "distance" a neighbour counts by the inverse of its distance. ``sample_weight``
        multiplies either.
    metric : "minkowski", "euclidean", "manhattan" or "cosine", default="minkowski"
        How distance is measured. "l2", "l1" and "cityblock" are other names of those.
    p : 1 or 2, default=2
        The power of the "minkowski" metric: 1 is Manhattan, and 2 Euclidean.
    metric_params : None, default=None
        No metric here has parameters, so other values are refused.
    algorithm, leaf_size : str and int, default="auto" and 30
        Ignored: the search compares all pairs of rows, and finds the same neighbours.
    n_jobs : int, default=None
        The number of threads of a search. None and -1 mean all that torch uses.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    effective_metric_ : str
        "euclidean", "manhattan" or "cosine".
    n_samples_fit_ : int
        The number of training rows that had a weight.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> KNeighborsClassifier(1).fit([[0], [1], [9]], ["low", "low", "high"]).predict([[7]])
    array(['high'], dtype='<U4')
    """
