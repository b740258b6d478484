"""Ridge, Lasso and Elastic-Net that choose their penalty by cross-validation."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Regressor
from torchml.base.folds import Fold
from torchml.core.devices import DeviceLike, batch_bytes, slices
from torchml.core.errors import InputError, check_number
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy
from torchml.linear.fits import LinearFits, raw_scores
from torchml.linear.model import MAX_ITER, TOL
from torchml.linear.moments import has_gram, moments_of
from torchml.linear.regression import ElasticNet, Ridge
from torchml.linear.spectrum import Spectrum
from torchml.linear.tuned import TunedModel, best_of, is_count, read_scoring, read_values
from torchml.metrics.scoring import Metric

_MOST_DENSE_CELLS = 2**25
_SQUARED_ERROR = "neg_mean_squared_error"


class RidgeCV(Regressor, TunedModel):
    """``Ridge`` with the best of ``alphas``, all of which come from one decomposition.

    With no ``cv``, each row is left out in turn, at the cost of one fit, and ``scoring`` is by
    default the squared error; a sparse table of more than 2²⁵ cells gets five folds. With folds,
    ``scoring`` is by default R².

    Examples
    --------
    >>> RidgeCV().fit([[1], [2], [3], [4]], [3, 5, 7, 9]).alpha_
    0.1
    """

    _takes_targets = True
    alphas: Any
    scoring: str | None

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

    def _choose(self, whole: Rows, folds: list[Fold], X: Any) -> None:
        alphas = read_values("alphas", self.alphas, 0, math.inf, "[)" if folds else "()")
        default = _SQUARED_ERROR if self.cv is None else "r2"
        metric = read_scoring(self.scoring or default, 0)
        if _can_be_dense(whole.source):
            scores, path, fits = self._by_spectra(
                whole, folds, whole.weights.new_tensor(alphas), metric
            )
            best = best_of(scores[None])[1]
            coef, intercept = (part[None, best, None].clone() for part in fits)
            self._adopt(
                LinearFits(coef, intercept, whole.weights.new_ones(1, 1), [whole.width]), whole, X
            )
        elif whole.target.ndim > 1:
            raise InputError("On a sparse table this large, RidgeCV takes one target at a time.")
        else:
            models = [
                Ridge(a, fit_intercept=self.fit_intercept, device=self.device) for a in alphas
            ]
            (scores,), (path,) = self._score_grid([models], whole, folds, metric)
            best = best_of(scores[None])[1]
            self._become(models[best], whole, X)
        self.alpha_, self.best_score_ = alphas[best], float(scores[best].mean())
        self._keep_path(alphas, path, metric.sign * scores, best, "alpha", metric.name)

    def _by_spectra(
        self, whole: Rows, folds: list[Fold], alphas: Tensor, metric: Metric
    ) -> tuple[np.ndarray, Sparse, tuple[Tensor, Tensor]]:
        """Signed scores (H, F), the path, and its coefficients and intercepts."""
        whole = whole.densified()
        spectrum, scores = Spectrum.of(whole, self.fit_intercept), []
        runs = slices(len(alphas), 32 * whole.target.numel(), batch_bytes(alphas.device) // 4)
        for fold in folds:
            own, test = Spectrum.of(fold.train.densified(), self.fit_intercept), fold.test
            outputs = (raw_scores(test.features(), *own.ridge(alphas[run])) for run in runs)
            scores.append(torch.cat([_score(metric, test, output) for output in outputs]))
        if not folds:
            if len(whole) < 2:
                raise InputError("Leaving one row out needs at least two, but n_samples=1.")
            truth = whole.target.reshape(len(whole), -1).T
            left = (
                spectrum.left_out_residuals(whole, alphas[run], self.fit_intercept) for run in runs
            )
            scores.append(torch.cat([_score(metric, whole, truth - own) for own in left]))
        coef, intercept = spectrum.ridge(alphas)
        return to_numpy(torch.stack(scores, 1)), Sparse.of(coef.flatten(1)), (coef, intercept)


def _can_be_dense(table: Any) -> bool:
    return not isinstance(table, Sparse) or len(table) * table.width <= _MOST_DENSE_CELLS


def _score(metric: Metric, rows: Rows, output: Tensor) -> Tensor:
    """The mean over the targets of the signed scores of ``output`` (H, K, N)."""
    truth = rows.target.reshape(len(rows), -1).T
    return metric(truth, output[..., None], rows.weights.expand_as(truth)).mean(1)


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
