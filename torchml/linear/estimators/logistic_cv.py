"""Logistic regression that chooses its penalty by cross-validation."""

import math
from typing import Any

import numpy as np

from torchml.base.engine import Candidate
from torchml.base.estimators.state import Learned, fitted_state
from torchml.core.devices import DeviceLike
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearClassifier
from torchml.linear.estimators.cross_validated import (
    CrossValidatedModel,
    CrossValidatedPath,
    CrossValidatedState,
    is_count,
    read_scoring,
    read_values,
)
from torchml.linear.estimators.logistic import LogisticRegression
from torchml.linear.estimators.path_search import PathSearch, best_of


@fitted_state
class LogisticCVState(CrossValidatedState):
    """The chosen logistic regression, and the scores of all that were tried."""

    C: float
    l1_ratio: float
    Cs: np.ndarray  # (H,)
    l1_ratios: np.ndarray  # (M,)
    scores: np.ndarray  # (F, M, H)


class LogisticRegressionCV(LinearClassifier, CrossValidatedModel):
    """``LogisticRegression`` with the penalty that scores best in cross-validation.

    Parameters
    ----------
    Cs : int or list of float, default=10
        The inverse strengths to try. A number of them is spaced evenly in the logarithm, from 1e-4
        to 1e4.
    l1_ratios : float or list of float, default=(0.0,)
        The shares of the L1 penalty to try.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    cv : int, splitter or list of splits, default=None
        The folds. None means five, stratified by class.
    scoring : str, default=None
        The name of a scorer. None means accuracy; "neg_log_loss" chooses more steadily.
    tol : float, default=1e-6
        How far each objective along the paths may end above its minimum, as a share of it. The
        chosen model is then solved as closely as ``LogisticRegression`` would.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients of the log odds of the second class, or of the score of each of many.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant terms, which are 0 without ``fit_intercept``.
    C_ : float
        The chosen inverse strength.
    l1_ratio_ : float
        The chosen share of the L1 penalty.
    Cs_ : ndarray of shape (n_Cs,)
        The inverse strengths that were tried.
    l1_ratios_ : ndarray of shape (n_l1_ratios,)
        The shares that were tried.
    scores_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        The score of each penalty on each fold. Greater is better.
    coef_path_ : ndarray of shape (*coef_.shape, n_Cs)
        The coefficients on all rows at each of ``Cs_``, with the chosen ``l1_ratio_``.
    n_iter_ : ndarray of shape (1,)
        The steps that the solver took on the chosen model.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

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
    state_: LogisticCVState
    C_ = Learned[float]()
    l1_ratio_ = Learned[float]()
    Cs_ = Learned[np.ndarray]()
    l1_ratios_ = Learned[np.ndarray]()
    scores_ = Learned[np.ndarray]()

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

    def _select(self, search: PathSearch) -> LogisticCVState:
        given = np.logspace(-4, 4, self.Cs) if is_count("Cs", self.Cs) else self.Cs
        Cs = read_values("Cs", given, 0, math.inf, "(]")
        ratios = read_values("l1_ratios", self.l1_ratios, 0, 1, "[]")
        metric = read_scoring(self.scoring or "accuracy", search.rows.class_count)
        shared = ("fit_intercept", "tol", "max_iter", "class_weight", "device")
        model = LogisticRegression(**{name: getattr(self, name) for name in shared})
        grid = [[Candidate(model, {"C": C, "l1_ratio": ratio}) for C in Cs] for ratio in ratios]
        scores, paths = search.run(grid, metric)
        mix, best = best_of(scores)
        chosen = grid[mix][best].params
        return LogisticCVState(
            **search.refit(Candidate(model, chosen | {"tol": min(self.tol, TOL)})),
            **chosen,
            Cs=np.array(Cs),
            l1_ratios=np.array(ratios),
            scores=scores.transpose(2, 0, 1),
            path=CrossValidatedPath(
                "C", np.array(Cs), paths[mix], metric.name, metric.sign * scores[mix], best
            ),
        )
