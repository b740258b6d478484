"""Logistic regression that chooses its penalty by cross-validation."""

import math
from typing import Any

import numpy as np

from torchml.base.data.rows import Rows
from torchml.base.folds import Fold
from torchml.core.devices import DeviceLike
from torchml.linear.estimators.base import MAX_ITER, TOL
from torchml.linear.estimators.cross_validated import (
    TunedModel,
    best_of,
    is_count,
    read_scoring,
    read_values,
)
from torchml.linear.estimators.logistic import LinearClassifier, LogisticRegression


class LogisticRegressionCV(LinearClassifier, TunedModel):
    """``LogisticRegression`` with the best of ``Cs`` and ``l1_ratios``.

    Parameters
    ----------
    Cs : int or list
        A number of them runs from 1e-4 to 1e4.
    scoring : str, optional
        By default accuracy. "neg_log_loss" chooses more steadily.
    tol : float
        For the fits along the paths. The chosen model is solved as ``LogisticRegression`` would.

    Attributes
    ----------
    C_, l1_ratio_, Cs_, l1_ratios_, coef_path_
    scores_ : array (folds, l1_ratios, Cs)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = LogisticRegressionCV(Cs=[0.001, 10]).fit(*load_iris(return_X_y=True))
    >>> model.C_, model.scores_.shape
    (10.0, (5, 1, 2))
    """

    Cs: Any
    l1_ratios: Any
    scoring: str | None
    tol: float

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        scoring: str | None = None,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _choose(self, whole: Rows, folds: list[Fold], X: Any) -> None:
        given = np.logspace(-4, 4, self.Cs) if is_count("Cs", self.Cs) else self.Cs
        strengths = read_values("Cs", given, 0, math.inf, "(]")
        ratios = read_values("l1_ratios", self.l1_ratios, 0, 1, "[]")
        metric = read_scoring(self.scoring or "accuracy", len(whole.classes))
        shared = ("fit_intercept", "tol", "max_iter", "class_weight", "device")
        first = LogisticRegression(**{name: getattr(self, name) for name in shared})
        grid = [[first._variant({"C": C, "l1_ratio": own}) for C in strengths] for own in ratios]
        scores, paths = self._score_grid(grid, whole, folds, metric)
        mix, best = best_of(scores)
        self._become(grid[mix][best]._variant({"tol": min(self.tol, TOL)}), whole, X)
        self.C_, self.l1_ratio_ = strengths[best], ratios[mix]
        self.Cs_, self.l1_ratios_ = np.array(strengths), np.array(ratios)
        self.scores_ = scores.transpose(2, 0, 1)
        self._keep_path(strengths, paths[mix], metric.sign * scores[mix], best, "C", metric.name)
