"""K-means clustering."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import as_table
from torchml.base.estimators.running import current_progress
from torchml.base.estimators.state import Learned, State, fitted_state
from torchml.base.estimators.table import TableEstimator, as_output, count_or, weighed_rows
from torchml.cluster import initialisation, lloyd
from torchml.core.devices import DeviceLike, batch_bytes, slices
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.sparse import Matrix, Sparse, dense
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.core.vectors import read_weights
from torchml.core.warnings import warn
from torchml.metrics.tabular.clustering import silhouette_score

T = TypeVar("T")

_INITS = {"k-means++": initialisation.kmeans_plusplus, "random": initialisation.random_rows}
_SILHOUETTE_ROWS = 5000  # its time grows with their square
_USUAL_STEPS = 10  # of a run, counting only those in which most rows are compared
_RANDOM_STARTS = 10  # scikit-learn's number, where one start is often unlucky


@fitted_state
class KMeansState(State):
    """The best run's centres, and how it assigned the training rows."""

    cluster_centers: Any  # (K, D) float64
    labels: Any  # (N,)
    inertia: float
    n_iter: int

    def is_sound(self) -> bool:
        shape = tuple(self.cluster_centers.shape)
        return shape[1:] == (self.n_features_in,) == (len(self.columns),) and shape[0] > 0


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, TableEstimator):
    """K-means: the centres with the least sum of squared distances from each row to its nearest.

    No cluster is left empty. With fewer distinct rows than clusters it warns, and ``labels_``
    shares equal rows among equal centres.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres.
    init : "k-means++", "random" or array of shape (n_clusters, n_features), default="k-means++"
        How the first centres are chosen, or those centres themselves.
    n_init : int or "auto", default="auto"
        How many starts to run, as one batch. "auto" is 10 for "random", and else 1.
    max_iter : int, default=300
        The most steps of one run.
    tol : float, default=0.0001
        A run ends when its centres' squared moves add up to this share of the columns' mean
        variance.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    copy_x, algorithm : bool and str, default=True and "lloyd"
        Ignored: the table is never changed, and "elkan" would find the same centres.
    random_state : int, RandomState or None, default=0
        Seeds the choice of the first centres.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features_in_)
        The centres, in float64.
    labels_ : ndarray of shape (n_rows,)
        The cluster of each training row.
    inertia_ : float
        The weighted sum of squared distances from the training rows to their centres.
    n_iter_ : int
        The steps that the best run took.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> model = KMeans(2).fit([[0], [2], [10], [12]])
    >>> sorted(model.cluster_centers_.tolist()), model.inertia_
    ([[1.0], [11.0]], 4.0)
    """

    _takes_sparse = True
    _ignored = ("copy_x", "algorithm")
    state_: KMeansState
    cluster_centers_ = Learned[Any]()
    labels_ = Learned[Any]()
    inertia_ = Learned[float]()
    n_iter_ = Learned[int]()

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: RandomState = 0,
        copy_x: bool = True,
        algorithm: str = "lloyd",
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
        return like_input(self._apply(_nearest, X)[0], X)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre."""
        distances = self._apply(_distances, X)
        return DeviceTable(distances) if isinstance(X, DeviceTable) else as_output(distances, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances from each row to its nearest centre."""
        near = self._apply(_nearest, X)[1]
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

        Parameters
        ----------
        n_clusters : iterable of int, default=None
            Two or more numbers of clusters to compare.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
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
        model = clone(self).set_params(
            n_init=_RANDOM_STARTS if self.n_init == "auto" else self.n_init
        )
        fits = [clone(model).set_params(n_clusters=k).fit(table, None, weights) for k in counts]
        silhouettes = [fit._silhouette(table) for fit in fits]
        return elbow(counts, [fit.inertia_ for fit in fits], silhouettes, ax)

    def _silhouette(self, table: Any) -> float:
        """The silhouette of the training ``table``, or NaN where it is undefined."""
        if not 1 < self.n_clusters < len(table):
            return math.nan
        return float(
            silhouette_score(self._read(table), self.labels_, sample_size=_SILHOUETTE_ROWS)
        )

    def _check_options(self) -> None:
        check_integer("n_clusters", self.n_clusters, 1)
        if isinstance(self.init, str):
            check_choice("init", self.init, _INITS)
        if self.n_init != "auto":
            check_integer("n_init, unless it is 'auto',", self.n_init, 1)
            if self.n_init > 1 and not isinstance(self.init, str):
                raise InputError("Given centres in init are one start, so n_init cannot be more.")
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0)

    def _passes(self, rows: int, width: int) -> float:
        return count_or(self.n_init, 1) * count_or(self.n_clusters, 1) * _USUAL_STEPS

    def _passes_to_apply(self) -> float:
        return len(self.cluster_centers_)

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
        points, origin = _centred(points)
        best = self._best_run(points, weights, origin)
        centres, labels = best.cluster_centers, best.labels
        if spare := lloyd.fill_empty_clusters(points, centres, labels):
            message = (
                f"X has only {self.n_clusters - spare} distinct rows for {self.n_clusters} "
                "clusters, so some centres are equal. Ask for fewer."
            )
            warn(message, ConvergenceWarning)
        centres = centres + origin
        if kept is not None:
            labels = _nearest(everything, centres)[0].index_put_((kept,), labels)
        self._store(
            replace(best, cluster_centers=like_input(centres, X), labels=like_input(labels, X))
        )

    def _best_run(self, points: Matrix, weights: Tensor, origin: Tensor) -> KMeansState:
        """Run all starts, as many at once as memory allows, and keep the least inertia."""
        variance = lloyd.mean_variance(points, weights)
        if not math.isfinite(variance):
            raise InputError("The table holds values too large to square. Rescale it.")
        runs = 1
        if isinstance(self.init, str):
            usual = _RANDOM_STARTS if self.init == "random" else 1
            runs = usual if self.n_init == "auto" else self.n_init
        keys = draw(resolve_seed(self.random_state), torch.arange(runs, device=weights.device))
        run_bytes = 8 * (6 * len(points) + 40 * self.n_clusters * points.shape[1])
        kept: list[KMeansState] = []
        for some in slices(runs, run_bytes, batch_bytes(weights.device)):
            starts = self._starts(points, weights, keys[some], origin)
            found = lloyd.run_lloyd(points, weights, starts, self.max_iter, self.tol * variance)
            run = int(initialisation.stable_argmin(found.inertia))
            kept.append(
                KMeansState(
                    cluster_centers=found.centres[run].clone(),
                    labels=found.labels[run].to(torch.int64, copy=True),
                    inertia=float(found.inertia[run]),
                    n_iter=found.steps[run],
                )
            )
            inertias = weights.new_tensor([own.inertia for own in kept])
            kept = [kept[int(initialisation.stable_argmin(inertias))]]
            current_progress()(some.stop / runs)
        return kept[0]

    def _starts(self, points: Matrix, weights: Tensor, keys: Tensor, origin: Tensor) -> Tensor:
        if isinstance(self.init, str):
            return _INITS[self.init](points, weights, self.n_clusters, keys)
        given, shape = to_numpy(self.init), (int(self.n_clusters), points.shape[1])
        if given.shape != shape or given.dtype.kind not in "biuf" or not np.isfinite(given).all():
            raise InputError(
                f"init must be 'k-means++', 'random' or finite centres of shape {shape}."
            )
        return (to_tensor(given, weights.device, torch.float64) - origin)[None].contiguous()

    def _apply(self, measure: Callable[[Matrix, Tensor], T], X: Any) -> T:
        def work() -> T:
            points = self._read_fitted(X)
            return measure(points, to_tensor(self.cluster_centers_, points.device, torch.float64))

        return self._applying(work, X, "This table")

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)


def _centred(points: Matrix) -> tuple[Matrix, Tensor]:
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
    points, origin = _centred(points)
    return ops.squared_distances(points, centres - origin).sqrt_().T


def _nearest(points: Matrix, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's nearest centre, and the distance to it."""
    points, origin = _centred(points)
    members = lloyd.assign(points, centres.new_ones(len(points)), (centres - origin)[None])[0]
    return members.labels[0].long(), members.near[0]
