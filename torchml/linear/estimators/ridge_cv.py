"""Ridge that chooses its penalty by cross-validation."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from torchml.base.data.rows import Rows
from torchml.base.engine import Candidate
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.state import Learned, fitted_state
from torchml.base.estimators.unused import refuse_unused
from torchml.core.devices import DeviceLike, batch_bytes, slices
from torchml.core.errors import InputError
from torchml.core.progress import Steps
from torchml.core.sparse import Sparse
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.linear.datafits.information import indicator_columns
from torchml.linear.estimators.base import LinearRegressor
from torchml.linear.estimators.cross_validated import (
    CrossValidatedModel,
    CrossValidatedPath,
    CrossValidatedState,
    read_metric,
    read_values,
)
from torchml.linear.estimators.fitted import LinearFits, linear_fields, summary_fields
from torchml.linear.estimators.path_search import PathSearch, best_of
from torchml.linear.estimators.ridge import Ridge
from torchml.linear.solvers.ridge_svd import RidgeSVD
from torchml.metrics.scoring import Metric

_MAX_DENSE_CELLS = 2**25  # of a sparse table that is made dense for its SVD: 256 MiB
_BYTES_PER_RESIDUAL = 128  # with the temporaries of scoring it, and room to spare


class _Selection(NamedTuple):
    scores: np.ndarray  # (H, F) greater is better
    path: Sparse  # (H, K * D)
    best: int
    chosen: dict[str, Any]  # fields of the state


@fitted_state
class RidgeCVState(CrossValidatedState):
    """The chosen ridge, and its score."""

    alpha: Any  # a float, or one for each target
    best_score: Any
    cv_results: Any = None  # (N, H) or (N, K, H)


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
    scoring : str or scorer, default=None
        What chooses alpha. None means R² if ``cv`` is given, and else the squared error.
    cv : int, splitter or list of splits, default=None
        The folds. None leaves each row out in turn, at the cost of one fit. Rows with groups or
        copies, and a sparse table of more than 2²⁵ cells, then get five folds.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    store_cv_results : bool, default=False
        Whether to keep ``cv_results_``, which needs each row to be left out in turn.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha, which needs each row to be left out in turn.
    gcv_mode : str, default=None
        Ignored: the decomposition is chosen by the shape of ``X``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    alpha_ : float or ndarray of shape (n_targets,)
        The chosen strength, or with ``alpha_per_target`` each target's.
    best_score_ : float or ndarray of shape (n_targets,)
        Its mean score. Greater is better, so an error is negative.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        With ``store_cv_results``, each left-out row's weighted squared error or, if ``scoring`` is
        given, its prediction.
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
    _ignored = ("gcv_mode",)
    store_cv_results: bool
    alpha_per_target: bool
    alphas: Any
    scoring: Any
    state_: RidgeCVState
    alpha_ = Learned[Any]()
    best_score_ = Learned[Any]()
    cv_results_ = Learned[Any]()

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        device: DeviceLike = "auto",
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        gcv_mode: str | None = None,
    ) -> None:
        self._keep(locals())

    def _needs_folds(self, table: Any) -> bool:
        return self.cv is not None or not _can_be_dense(table)

    def _select(self, search: PathSearch) -> RidgeCVState:
        alphas = read_values("alphas", self.alphas, 0, math.inf, "[)" if search.splits else "()")
        default = "neg_mean_squared_error" if self.cv is None else "r2"
        metric = read_metric(self.scoring or default)
        if search.splits:
            needs = "each row to be left out in turn: cv=None, and no groups or copies of rows"
            refuse_unused(self, "store_cv_results", "alpha_per_target", needs=needs)
        select = self._by_folds if search.splits else self._by_leave_one_out
        scores, path, best, chosen = select(search, alphas, metric)
        if "alpha" not in chosen:
            rows, ridge = search.rows, Ridge(alphas[best], fit_intercept=self.fit_intercept)
            coef = chosen["coef"].reshape(-1, rows.width)
            intercept = to_tensor(chosen["intercept"], coef.device, coef.dtype).reshape(-1)
            covariance = ridge._covariance(rows, coef, intercept)
            chosen |= summary_fields(covariance, coef, intercept, partial(indicator_columns, rows))
            chosen |= {"alpha": alphas[best], "best_score": float(scores[best].mean())}
        return RidgeCVState(
            **chosen, path=CrossValidatedPath.of("alpha", alphas, path, metric, scores, best)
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
        truth, parts, kept = rows.target.reshape(len(rows), -1).T, [], []
        for some in slices(
            len(alphas), _BYTES_PER_RESIDUAL * truth.numel(), batch_bytes(truth.device)
        ):
            predictions = truth - svd.leave_one_out_residuals(
                rows, strengths[some], self.fit_intercept
            )
            parts.append(metric(truth, predictions[..., None], rows.weights.expand_as(truth)))
            if self.store_cv_results:
                errors = (predictions - truth).square_() * rows.weights
                kept.append(errors if self.scoring is None else predictions)
        by_target, (coef, intercept) = to_numpy(torch.cat(parts)), svd.ridge(strengths)
        scores = by_target.mean(1, keepdims=True)
        _, best = best_of(scores[None])
        chosen = linear_fields(coef[best], intercept[best].tolist(), n_iter=1)
        if self.alpha_per_target and len(truth) > 1:
            own = [best_of(column[None, :, None])[1] for column in by_target.T]
            pairs = own, list(range(len(truth)))
            chosen = linear_fields(coef[pairs], intercept[pairs].tolist(), n_iter=1)
            chosen |= {"alpha": np.array(alphas)[own], "best_score": by_target[pairs]}
        if kept:
            results = torch.cat(kept).permute(2, 1, 0)
            chosen["cv_results"] = results.reshape(*rows.target.shape, -1)
        return _Selection(scores, Sparse.of(coef.flatten(1)), best, chosen)


def _svd_of(rows: Rows, centre: bool) -> RidgeSVD:
    return rows.remember(("svd", centre), lambda: RidgeSVD.of(rows.densified(), centre))


def _can_be_dense(table: Any) -> bool:
    return not isinstance(table, Sparse) or len(table) * table.width <= _MAX_DENSE_CELLS
