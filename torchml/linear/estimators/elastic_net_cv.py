"""The lasso and the elastic net with their penalty chosen by cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.engine import Candidate
from torchml.base.estimators.state import Learned, fitted_state
from torchml.core.devices import DeviceLike, slices, tile_bytes
from torchml.core.errors import InputError, check_number
from torchml.core.random import RandomState
from torchml.linear.datafits.base import Datafit
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearRegressor
from torchml.linear.estimators.cross_validated import (
    CrossValidatedModel,
    CrossValidatedPath,
    CrossValidatedState,
    is_count,
    read_metric,
    read_values,
)
from torchml.linear.estimators.path_search import PathSearch, best_of
from torchml.linear.estimators.regression import ElasticNet
from torchml.linear.solvers.gradient_descent import DescentOptions
from torchml.losses import Loss


@fitted_state
class ElasticNetCVState(CrossValidatedState):
    """The chosen lasso or elastic net, and the errors of all that were tried."""

    alpha: float
    l1_ratio: float
    alphas: np.ndarray  # (H,), or (M, H) if each mix has its own
    mse_path: np.ndarray  # (H, F), or (M, H, F) for several mixes


class ElasticNetPath(ElasticNet):
    """An elastic net on a path, whose ``tol`` is a share of the target's variance."""

    tol: float

    def _check_options(self) -> None:
        """Check nothing: the search has checked its options once for all its candidates."""

    def _solver_options(self) -> DescentOptions:
        return replace(super()._solver_options(), tol=min(self.tol, TOL))

    def _datafit(self, folds: Sequence[Rows], loss: Loss) -> Datafit:
        datafit = super()._datafit(folds, loss)
        variance = 2 * datafit.null_loss
        datafit.abs_tol = datafit.abs_tol + self.tol * variance
        return datafit


class _ElasticNetSearch(LinearRegressor, CrossValidatedModel):
    _ignored = ("copy_X", "precompute", "random_state", "selection")
    eps: float
    alphas: Any
    positive: bool
    tol: float
    state_: ElasticNetCVState
    alpha_ = Learned[float]()
    alphas_ = Learned[np.ndarray]()
    mse_path_ = Learned[np.ndarray]()

    def _check_options(self) -> None:
        super()._check_options()
        check_number("eps", self.eps, 0, 1, "(]")

    def _select(self, search: PathSearch) -> ElasticNetCVState:
        ratios = read_values("l1_ratio", getattr(self, "l1_ratio", 1), 0, 1, "[]")
        alphas = self._alpha_grid(search.rows, ratios)
        names = ("fit_intercept", "positive", "max_iter", "device")
        shared = {name: getattr(self, name) for name in names}
        model = ElasticNetPath(tol=self.tol, **shared)
        grid = [
            [Candidate(model, {"alpha": alpha, "l1_ratio": ratio}) for alpha in row]
            for ratio, row in zip(ratios, alphas.tolist(), strict=True)
        ]
        scores, paths = search.run(grid, read_metric("neg_mean_squared_error"))
        mix, best = best_of(scores)
        chosen, is_single = grid[mix][best].params, len(ratios) == 1
        return ElasticNetCVState(
            **search.refit(Candidate(ElasticNet(tol=min(self.tol, TOL), **shared), chosen)),
            **chosen,
            alphas=alphas[0] if is_single or not is_count("alphas", self.alphas) else alphas,
            mse_path=-scores[0] if is_single else -scores,
            path=CrossValidatedPath("alpha", alphas[mix], paths[mix], "mse", -scores[mix], best),
        )

    def _alpha_grid(self, rows: Rows, ratios: list[float]) -> np.ndarray:
        """The alphas (M, H) for each ratio, strongest first."""
        if not is_count("alphas", self.alphas):
            alphas = sorted(read_values("alphas", self.alphas, 0, math.inf, "[)"), reverse=True)
            return np.array([alphas] * len(ratios))
        if 0 in ratios:
            raise InputError(
                "With l1_ratio=0 no alpha keeps every feature out, so list the alphas."
            )
        products = _target_products(rows, self.fit_intercept)
        alpha_max = max(float((products if self.positive else products.abs()).max()), 0) or 1e-15
        return np.outer(alpha_max / np.array(ratios), np.geomspace(1, self.eps, self.alphas))


def _target_products(rows: Rows, centre: bool) -> Tensor:
    """The mean product (D,) of each feature with the target."""
    row_weights = rows.weights / rows.weights.sum()
    weighted = row_weights * (rows.target - row_weights @ rows.target * centre)
    if rows.is_sparse:
        features = rows.features()
        return features.column_sums(features.values * weighted[features.row_of_entries()])
    # Measured from one of its rows, a column far from zero keeps its digits.
    origin = rows.features(slice(0, 1)).double() * centre
    tiles = slices(len(rows), 8 * rows.width, tile_bytes(weighted.device))
    return torch.stack([weighted[tile] @ (rows.features(tile) - origin) for tile in tiles]).sum(0)


class LassoCV(_ElasticNetSearch):
    """``Lasso`` with the alpha of least cross-validated squared error.

    Parameters
    ----------
    eps : float, default=1e-3
        The weakest alpha as a share of the strongest, where ``alphas`` is a number.
    alphas : int or list of float, default=100
        The strengths to try. A number of them is spaced evenly in the logarithm, from the weakest
        that keeps every feature out down to ``eps`` times it.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-4
        The duality gap allowed along the paths, as a share of the target's variance. The chosen
        model is then solved to a share of 1e-9 of its objective.
    cv : int, splitter or list of splits, default=None
        The folds. None means five, of neighbouring rows.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    n_jobs : int, default=None
        The number of threads of a fit. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    copy_X : bool, default=True
        Ignored: ``X`` is never changed.
    precompute : bool or "auto", default="auto"
        Ignored: a Gram matrix is used whenever that is faster.
    selection : str, default="cyclic"
        Ignored: the minimum does not depend on the order of the updates.
    random_state : int or RandomState, default=None
        Ignored: the solver draws nothing at random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficient of each feature.
    intercept_ : float
        The constant term, which is 0 without ``fit_intercept``.
    alpha_ : float
        The chosen strength.
    alphas_ : ndarray of shape (n_alphas,)
        The strengths that were tried, strongest first.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The mean squared error of each strength on each fold.
    coef_path_ : ndarray of shape (n_features, n_alphas)
        The coefficients on all rows at each strength.
    n_iter_ : int
        The steps that the solver took on the chosen model.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = LassoCV().fit(*load_diabetes(return_X_y=True))
    >>> round(model.alpha_, 4), model.coef_path_.shape
    (0.0038, (10, 100))
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = 1e-4,
        cv: Any = None,
        positive: bool = False,
        device: DeviceLike = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        copy_X: bool = True,
        precompute: Any = "auto",
        selection: str = "cyclic",
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())


class ElasticNetCV(_ElasticNetSearch):
    """``ElasticNet`` with the alpha and the ``l1_ratio`` of least cross-validated squared error.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        The shares of the L1 penalty to try. With 0 among them, ``alphas`` must be a list.
    eps : float, default=1e-3
        The weakest alpha as a share of the strongest, where ``alphas`` is a number.
    alphas : int or list of float, default=100
        The strengths to try. A number of them is spaced evenly in the logarithm, from the weakest
        that keeps every feature out down to ``eps`` times it.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-4
        The duality gap allowed along the paths, as a share of the target's variance. The chosen
        model is then solved to a share of 1e-9 of its objective.
    cv : int, splitter or list of splits, default=None
        The folds. None means five, of neighbouring rows.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    n_jobs : int, default=None
        The number of threads of a fit. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    copy_X : bool, default=True
        Ignored: ``X`` is never changed.
    precompute : bool or "auto", default="auto"
        Ignored: a Gram matrix is used whenever that is faster.
    selection : str, default="cyclic"
        Ignored: the minimum does not depend on the order of the updates.
    random_state : int or RandomState, default=None
        Ignored: the solver draws nothing at random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficient of each feature.
    intercept_ : float
        The constant term, which is 0 without ``fit_intercept``.
    alpha_ : float
        The chosen strength.
    l1_ratio_ : float
        The chosen share of the L1 penalty.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
        The strengths that were tried, strongest first. Where ``alphas`` is a number, each of
        several ratios has its own.
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
        The mean squared error of each penalty on each fold.
    coef_path_ : ndarray of shape (n_features, n_alphas)
        The coefficients on all rows at each strength, with the chosen ``l1_ratio_``.
    n_iter_ : int
        The steps that the solver took on the chosen model.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> ElasticNetCV(l1_ratio=[0.1, 1]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

    l1_ratio_ = Learned[float]()

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = 1e-4,
        cv: Any = None,
        positive: bool = False,
        device: DeviceLike = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        copy_X: bool = True,
        precompute: Any = "auto",
        selection: str = "cyclic",
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())
