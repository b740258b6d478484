"""Lasso and Elastic-Net that choose their penalty by cross-validation."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Regressor
from torchml.base.folds import Fold
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_number
from torchml.core.sparse import Sparse
from torchml.linear.datafits.moments import has_gram, moments_of
from torchml.linear.estimators.base import MAX_ITER, TOL
from torchml.linear.estimators.cross_validated import (
    TunedModel,
    best_of,
    is_count,
    read_scoring,
    read_values,
)
from torchml.linear.estimators.regression import ElasticNet

_SQUARED_ERROR = "neg_mean_squared_error"


class _ElasticNetPath(Regressor, TunedModel):
    eps: float
    alphas: Any
    positive: bool
    tol: float

    def _check_options(self) -> None:
        super()._check_options()
        check_number("eps", self.eps, 0, 1, "(]")

    def _choose(self, whole: Rows, folds: list[Fold], X: Any) -> None:
        ratios = read_values("l1_ratio", getattr(self, "l1_ratio", 1), 0, 1, "[]")
        alphas = self._grid(whole, ratios)
        shared = ("fit_intercept", "positive", "max_iter", "device")
        first = ElasticNet(tol=min(self.tol, TOL), **{name: getattr(self, name) for name in shared})
        # The loss at the start is half the target's variance.
        loose = first._variant({"_slack": 2 * self.tol})
        grid = [
            [loose._variant({"alpha": alpha, "l1_ratio": ratio}) for alpha in own]
            for ratio, own in zip(ratios, alphas.tolist(), strict=True)
        ]
        scores, paths = self._score_grid(grid, whole, folds, read_scoring(_SQUARED_ERROR, 0))
        mix, best = best_of(scores)
        self.alpha_ = float(alphas[mix, best])
        self._become(first.set_params(alpha=self.alpha_, l1_ratio=ratios[mix]), whole, X)
        is_shared = len(ratios) == 1 or not is_count("alphas", self.alphas)
        self.alphas_ = alphas[0] if is_shared else alphas
        self.mse_path_ = -scores[0] if len(ratios) == 1 else -scores
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[mix]
        self._keep_path(alphas[mix], paths[mix], -scores[mix], best, "alpha", "mse")

    def _grid(self, rows: Rows, ratios: list[float]) -> np.ndarray:
        """The alphas (M, H) for each ratio, strongest first."""
        if not is_count("alphas", self.alphas):
            alphas = sorted(read_values("alphas", self.alphas, 0, math.inf, "[)"), reverse=True)
            return np.array([alphas] * len(ratios))
        if 0 in ratios:
            raise InputError(
                "With l1_ratio=0 no alpha keeps every feature out, so list the alphas."
            )
        pulls = _pulls(rows, self.fit_intercept)
        top = max(float((pulls if self.positive else pulls.abs()).max()), 0) or 1e-15
        return np.outer(top / np.array(ratios), np.geomspace(1, self.eps, self.alphas))


def _pulls(rows: Rows, centre: bool) -> Tensor:
    """The mean product (D,) of each feature with the target."""
    if not rows.is_sparse and has_gram(len(rows), rows.width):
        _, scale, products = moments_of(rows).standardised(rows.width, centre)
        return products[-1, :-1] * scale
    shares, features = rows.weights / rows.weights.sum(), rows.features()
    weighted = shares * (rows.target - shares @ rows.target * centre)
    if isinstance(features, Sparse):
        return features.column_sums(features.values * weighted[features.row_of_entries()])
    return weighted @ features.double()


class LassoCV(_ElasticNetPath):
    """``Lasso`` with the alpha of least cross-validated squared error.

    Parameters
    ----------
    alphas : int or list
        A number of them runs from the least that keeps every feature out, down to ``eps`` times it.
    tol : float
        The duality gap along the paths, as a share of the target's variance. The chosen model is
        then solved as closely as ``Lasso`` would.

    Attributes
    ----------
    alpha_, alphas_, mse_path_, coef_path_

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
    ) -> None:
        self._keep(locals())


class ElasticNetCV(_ElasticNetPath):
    """``ElasticNet`` with the best alpha, and the best of one or several ``l1_ratio``.

    The other parameters are ``LassoCV``'s. ``coef_path_`` is at the chosen ``l1_ratio_``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> ElasticNetCV(l1_ratio=[0.1, 1]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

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
    ) -> None:
        self._keep(locals())
