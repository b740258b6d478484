"""Ridge that chooses its penalty by cross-validation."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from torchml.base.data.rows import Rows
from torchml.base.engine import Candidate
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.state import Learned, fitted_state
from torchml.core.devices import DeviceLike, batch_bytes, slices
from torchml.core.errors import InputError
from torchml.core.progress import Steps
from torchml.core.sparse import Sparse
from torchml.core.tensors import stack_padded, to_numpy
from torchml.linear.estimators.base import LinearRegressor
from torchml.linear.estimators.cross_validated import (
    CrossValidatedModel,
    CrossValidatedPath,
    CrossValidatedState,
    read_scoring,
    read_values,
)
from torchml.linear.estimators.fitted import LinearFits, linear_fields
from torchml.linear.estimators.path_search import PathSearch, best_of
from torchml.linear.estimators.regression import Ridge
from torchml.linear.solvers.ridge_svd import RidgeSVD
from torchml.metrics.scoring import Metric

_MAX_DENSE_CELLS = 2**25  # of a sparse table that is made dense for its SVD: 256 MiB
_BYTES_PER_RESIDUAL = 128  # with the temporaries of scoring it, and room to spare


class _Selection(NamedTuple):
    scores: np.ndarray  # (H, F) greater is better
    path: Sparse  # (H, K * D)
    best: int
    chosen: dict[str, Any]  # the fields of its ``LinearState``


@fitted_state
class RidgeCVState(CrossValidatedState):
    """The chosen ridge, and its score."""

    alpha: float
    best_score: float


class RidgePath(Ridge):
    """A ridge from its fold's SVD, which is exact at any scale and serves every alpha."""

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        alphas = batch.folds[0].weights.new_tensor([model.alpha for model in batch.candidates])
        ridges = []
        for rows in batch.folds:
            ridges.append(_svd_of(rows, self.fit_intercept).ridge(alphas))
            yield len(ridges) / len(batch.folds)
        coef, intercept = map(stack_padded, zip(*ridges, strict=True))
        return LinearFits(coef, intercept, torch.ones_like(intercept[..., 0]).long(), batch.folds)


class RidgeCV(LinearRegressor, CrossValidatedModel):
    """``Ridge`` with the alpha that scores best in cross-validation.

    All alphas come from one decomposition, so many cost little more than one.

    Parameters
    ----------
    alphas : list of float, default=(0.1, 1.0, 10.0)
        The strengths to try. They must be above zero unless there are folds.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    scoring : str, default=None
        The name of a scorer. None means R² if ``cv`` is given, and else the squared error.
    cv : int, splitter or list of splits, default=None
        The folds. None leaves each row out in turn, at the cost of one fit. Rows with groups or
        copies, and a sparse table of more than 2²⁵ cells, then get five folds.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    alpha_ : float
        The chosen strength.
    best_score_ : float
        Its mean score. Greater is better, so an error is negative.
    coef_path_ : ndarray of shape (*coef_.shape, n_alphas)
        The coefficients on all rows at each of ``alphas``.
    n_iter_ : int
        The steps that the solver took on the chosen model.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> RidgeCV().fit([[1], [2], [3], [4]], [3, 5, 7, 9]).alpha_
    0.1
    """

    _takes_targets = True
    alphas: Any
    scoring: str | None
    state_: RidgeCVState
    alpha_ = Learned[float]()
    best_score_ = Learned[float]()

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | None = None,
        cv: Any = None,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _needs_folds(self, table: Any) -> bool:
        return self.cv is not None or not _can_be_dense(table)

    def _select(self, search: PathSearch) -> RidgeCVState:
        alphas = read_values("alphas", self.alphas, 0, math.inf, "[)" if search.splits else "()")
        default = "neg_mean_squared_error" if self.cv is None else "r2"
        metric = read_scoring(self.scoring or default, 0)
        select = self._by_folds if search.splits else self._by_leave_one_out
        scores, path, best, chosen = select(search, alphas, metric)
        return RidgeCVState(
            **chosen,
            alpha=alphas[best],
            best_score=float(scores[best].mean()),
            path=CrossValidatedPath(
                "alpha", np.array(alphas), path, metric.name, metric.sign * scores, best
            ),
        )

    def _by_folds(self, search: PathSearch, alphas: list[float], metric: Metric) -> _Selection:
        kind = RidgePath if _can_be_dense(search.rows.source) else Ridge
        model = kind(fit_intercept=self.fit_intercept, device=self.device)
        candidates = [Candidate(model, {"alpha": alpha}) for alpha in alphas]
        scores, (path,) = search.run([candidates], metric)
        _, best = best_of(scores)
        return _Selection(scores[0], path, best, search.refit(candidates[best]))

    def _by_leave_one_out(
        self, search: PathSearch, alphas: list[float], metric: Metric
    ) -> _Selection:
        rows = search.rows.densified()
        if len(rows) < 2:
            raise InputError("Leaving one row out needs at least two, but n_samples=1.")
        svd, strengths = RidgeSVD.of(rows, self.fit_intercept), rows.weights.new_tensor(alphas)
        truth, parts = rows.target.reshape(len(rows), -1).T, []
        for some in slices(
            len(alphas), _BYTES_PER_RESIDUAL * truth.numel(), batch_bytes(truth.device)
        ):
            predictions = truth - svd.leave_one_out_residuals(
                rows, strengths[some], self.fit_intercept
            )
            parts.append(
                metric(truth, predictions[..., None], rows.weights.expand_as(truth)).mean(1)
            )
        scores, (coef, intercept) = to_numpy(torch.cat(parts))[:, None], svd.ridge(strengths)
        _, best = best_of(scores[None])
        chosen = linear_fields(coef[best], intercept[best].tolist(), n_iter=1)
        return _Selection(scores, Sparse.of(coef.flatten(1)), best, chosen)


def _svd_of(rows: Rows, centre: bool) -> RidgeSVD:
    return rows.remember(("svd", centre), lambda: RidgeSVD.of(rows.densified(), centre))


def _can_be_dense(table: Any) -> bool:
    return not isinstance(table, Sparse) or len(table) * table.width <= _MAX_DENSE_CELLS
