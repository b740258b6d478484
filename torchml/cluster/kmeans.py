"""K-means clustering."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import as_table
from torchml.base.estimators.table import TableEstimator, as_output, weighed_rows
from torchml.cluster import initialisation, lloyd
from torchml.core.devices import DeviceLike, batch_bytes, slices
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.memory import within_memory
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.sparse import Matrix, Sparse, dense
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.core.vectors import read_weights
from torchml.core.warnings import warn
from torchml.metrics.tabular.clustering import silhouette_score

T = TypeVar("T")

_STARTS = {"k-means++": initialisation.spread_out, "random": initialisation.at_random}
_SILHOUETTE_ROWS = 5000


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, TableEstimator):
    """Finds the centres with the least sum of squared distances from each row to its nearest.

    No cluster is left empty. With fewer distinct rows than clusters it warns, and ``labels_``
    shares equal rows among equal centres.

    Parameters
    ----------
    init : "k-means++", "random" or centres of shape (n_clusters, features)
    n_init : int or "auto"
        How many starts to run, as one batch. "auto" is 10 for "random", and else 1.
    tol : float
        A run ends when its centres' squared moves add up to this share of the columns' mean
        variance.

    Examples
    --------
    >>> model = KMeans(2).fit([[0], [2], [10], [12]])
    >>> sorted(model.cluster_centers_.tolist()), model.inertia_
    ([[1.0], [11.0]], 4.0)
    """

    _takes_sparse = True
    cluster_centers_: Any

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    n_clusters: int
    init: Any
    n_init: Any
    max_iter: int
    tol: float
    random_state: RandomState

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``. Those of weight zero only get a label. ``y`` is ignored."""
        self._check_options()
        self._fitting(lambda: self._fit(X, sample_weight), X)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return ``labels_``."""
        return self.fit(X, y, sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """The number of each row's nearest centre."""
        return like_input(self._measuring(_nearest, X)[0], X)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre."""
        distances = self._measuring(_distances, X)
        return DeviceTable(distances) if isinstance(X, DeviceTable) else as_output(distances, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances from each row to its nearest centre."""
        near = self._measuring(_nearest, X)[1]
        return -float(
            near.square() @ to_tensor(read_weights(sample_weight, len(near)), near.device)
        )

    def plot_elbow(
        self,
        X: Any,
        n_clusters: Iterable[int] | None = None,
        *,
        sample_weight: Any = None,
        ax: Any = None,
    ) -> Any:
        """Draw the inertia and the silhouette for each of ``n_clusters``, by default 1 to 10.

        It fits copies of this model, which need not be fitted, and returns Matplotlib's axes.
        Here an ``n_init`` of "auto" is 10. The silhouette is that of at most 5,000 rows, each of
        which counts once.
        """
        from torchml.report.cluster_plots import elbow

        table, _, weights = weighed_rows(as_table(X), sample_weight)
        given = range(1, min(10, len(table)) + 1) if n_clusters is None else n_clusters
        counts = list(given) if isinstance(given, Iterable) else []
        for count in counts:
            check_integer("Each of n_clusters", count, 1)
        if len(counts := sorted(set(counts))) < 2:
            raise InputError(f"n_clusters must list two or more numbers, not {given!r}.")
        if not isinstance(self.init, str):
            raise InputError("The centres in init suit only one number of clusters. Leave it out.")
        # A single start is unlucky often enough to put false bends in the curve.
        model = clone(self).set_params(n_init=10 if self.n_init == "auto" else self.n_init)
        fits = [clone(model).set_params(n_clusters=k).fit(table, None, weights) for k in counts]
        points = fits[0]._read(table)
        silhouettes = [
            float(silhouette_score(points, fit.labels_, sample_size=_SILHOUETTE_ROWS))
            if 1 < count < len(table)
            else math.nan
            for count, fit in zip(counts, fits, strict=True)
        ]
        return elbow(counts, [fit.inertia_ for fit in fits], silhouettes, ax)

    def _check_options(self) -> None:
        check_integer("n_clusters", self.n_clusters, 1)
        if isinstance(self.init, str):
            check_choice("init", self.init, _STARTS)
        if self.n_init != "auto":
            check_integer("n_init, unless it is 'auto',", self.n_init, 1)
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0)

    def _fit(self, X: Any, sample_weight: Any) -> None:
        table = as_table(X)
        given = read_weights(sample_weight, len(table))
        self._learn_columns(table)
        everything = self._read(table)
        points, weights, kept = everything, to_tensor(given, everything.device), None
        if not given.all():
            kept = weights.nonzero()[:, 0]
            points, weights = everything[kept], weights[kept]
        if len(points) < self.n_clusters:
            raise InputError(
                f"n_clusters is {self.n_clusters}, but there are only {len(points)} rows to "
                f"cluster (n_samples={len(points)}). Ask for fewer."
            )
        points, origin = _near_zero(points)
        centres, labels, self.inertia_, self.n_iter_ = self._best_run(points, weights, origin)
        if spare := lloyd.share_out(points, centres, labels):
            message = (
                f"X has only {self.n_clusters - spare} distinct rows for {self.n_clusters} "
                "clusters, so some centres are equal. Ask for fewer."
            )
            warn(message, ConvergenceWarning)
        centres = centres + origin
        if kept is not None:
            labels = _nearest(everything, centres)[0].index_put_((kept,), labels)
        self.cluster_centers_, self.labels_ = like_input(centres, X), like_input(labels, X)

    def _best_run(
        self, points: Matrix, weights: Tensor, origin: Tensor
    ) -> tuple[Tensor, Tensor, float, int]:
        variance = lloyd.mean_variance(points, weights)
        if not math.isfinite(variance):
            raise InputError("The table holds values too large to square. Rescale it.")
        runs = 1
        if isinstance(self.init, str):
            runs = self.n_init if self.n_init != "auto" else 10 if self.init == "random" else 1
        keys = draw(resolve_seed(self.random_state), torch.arange(runs, device=weights.device))
        each = 6 * len(points) + 40 * self.n_clusters * points.shape[1]
        bests = []
        for some in slices(runs, 8 * each, batch_bytes(weights.device)):
            starts = self._starts(points, weights, keys[some], origin)
            found = lloyd.converge(points, weights, starts, self.max_iter, self.tol * variance)
            run = int(initialisation.first_least(found.inertia))
            own = found.centres[run].clone(), found.labels[run].long()
            bests.append((*own, float(found.inertia[run]), found.steps[run]))
            bests = [
                bests[int(initialisation.first_least(weights.new_tensor([b[2] for b in bests])))]
            ]
        return bests[0]

    def _starts(self, points: Matrix, weights: Tensor, keys: Tensor, origin: Tensor) -> Tensor:
        if isinstance(self.init, str):
            return _STARTS[self.init](points, weights, self.n_clusters, keys)
        given, shape = to_numpy(self.init), (int(self.n_clusters), points.shape[1])
        if given.shape != shape or given.dtype.kind not in "biuf" or not np.isfinite(given).all():
            raise InputError(
                f"init must be 'k-means++', 'random' or finite centres of shape {shape}."
            )
        return (to_tensor(given, weights.device, torch.float64) - origin)[None].contiguous()

    def _measuring(self, measure: Callable[[Matrix, Tensor], T], X: Any) -> T:
        def work() -> T:
            points = self._read_fitted(X)
            return measure(points, to_tensor(self.cluster_centers_, points.device, torch.float64))

        return within_memory(work, self.device, "This table")

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _is_sound(self) -> bool:
        shape = tuple(self.cluster_centers_.shape)
        return shape[1:] == (self.n_features_in_,) == (len(self._columns()),) and shape[0] > 0


def _near_zero(points: Matrix) -> tuple[Matrix, Tensor]:
    """``points`` less an origin (D,), and that origin.

    Sparse distances are differences of squares, which cancel where a column lies far from zero.
    Such a column has no zeros, so moving it keeps the table as sparse.
    """
    origin = torch.zeros(points.shape[1], dtype=torch.float64, device=points.device)
    if isinstance(points, Sparse):
        is_full = points.full_columns()
        if is_full.any():
            origin = dense(points[:1])[0].double() * is_full
            points = points.with_values(points.values - origin[points.columns])
    return points, origin


def _distances(points: Matrix, centres: Tensor) -> Tensor:
    points, origin = _near_zero(points)
    return ops.squared_distances(points, centres - origin).sqrt_().T


def _nearest(points: Matrix, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's nearest centre, and the distance to it."""
    points, origin = _near_zero(points)
    members = lloyd.assign(points, centres.new_ones(len(points)), (centres - origin)[None])[0]
    return members.labels[0].long(), members.near[0]
