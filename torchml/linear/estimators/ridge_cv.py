"""Ridge that chooses its penalty by cross-validation."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Regressor
from torchml.base.folds import Fold
from torchml.core.devices import DeviceLike, batch_bytes, slices
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy
from torchml.linear.estimators.cross_validated import (
    TunedModel,
    best_of,
    read_scoring,
    read_values,
)
from torchml.linear.estimators.fitted import LinearFits, raw_scores
from torchml.linear.estimators.regression import Ridge
from torchml.linear.solvers.ridge_svd import Spectrum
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
