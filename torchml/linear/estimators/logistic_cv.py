"""Logistic regression that chooses its penalty by cross-validation."""

import math
from typing import Any, ClassVar

import numpy as np

from torchml.base.data.inputs import read_target
from torchml.base.engine import Candidate
from torchml.base.estimators.drop_in import Only
from torchml.base.estimators.state import Learned, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, listing
from torchml.core.random import RandomState
from torchml.core.tensors import to_tensor
from torchml.core.vectors import read_weights
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearClassifier
from torchml.linear.estimators.cross_validated import (
    CrossValidatedModel,
    CrossValidatedPath,
    CrossValidatedState,
    is_count,
    read_metric,
    read_values,
)
from torchml.linear.estimators.logistic import EXACT_SOLVERS, L1_RATIOS, LogisticRegression
from torchml.linear.estimators.path_search import PathSearch, best_of
from torchml.metrics.scoring import Metric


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
    scoring : str or scorer, default=None
        What chooses the penalty, and what ``score`` gives. None means accuracy; "neg_log_loss"
        chooses more steadily.
    tol : float, default=1e-6
        How far each objective along the paths may end above its minimum, as a share of it. The
        chosen model is then solved as closely as ``LogisticRegression`` would.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    penalty : {"l1", "l2", "elasticnet"}, default="deprecated"
        scikit-learn's older way to choose the penalty. Unless it is left out or "elasticnet", it
        overrides the share of the L1 penalty.
    solver : str, default="auto"
        "auto" or any of scikit-learn's names, as in ``LogisticRegression``.
    n_jobs : int, default=None
        The number of threads of a fit. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    intercept_scaling : float, default=1.0
        With ``solver="liblinear"``, the intercept is this times a penalised coefficient.
    refit : bool, default=True
        Only True: the chosen penalty is fitted on all rows.
    use_legacy_attributes : bool, default=False
        Only False: ``C_`` is a number, and ``scores_`` an array.
    dual : bool, default=False
        Ignored: the dual problem has the same answer.
    random_state : int or RandomState, default=None
        Ignored: the solver draws nothing at random.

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

    _ignored = ("dual", "random_state")
    _only: ClassVar = {
        "refit": Only((True,), "The chosen penalty is always fitted on all rows. Leave refit out."),
        "use_legacy_attributes": Only(
            (False, "warn"), "Leave it out: C_ is a number, and scores_ is (folds, l1_ratios, Cs)."
        ),
    }
    penalty: str
    solver: str
    Cs: Any
    l1_ratios: Any
    scoring: Any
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
        scoring: Any = None,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        device: DeviceLike = "auto",
        penalty: str = "deprecated",
        solver: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        intercept_scaling: float = 1.0,
        refit: bool = True,
        use_legacy_attributes: Any = False,
        dual: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score that ``scoring`` names, of the predictions for ``X``. Greater is better."""
        if (metric := self._metric(self.classes_)).name == "accuracy":
            return super().score(X, y, sample_weight)
        probabilities = self._apply(self._predict, X)
        target = read_target(y, len(probabilities), True).including(self.classes_)
        if target.class_count > len(self.classes_):
            raise InputError(f"y holds other classes than those at fit, {listing(self.classes_)}.")
        truth, weights = (
            to_tensor(values, probabilities.device)
            for values in (target.values, read_weights(sample_weight, len(probabilities)))
        )
        return float(metric(truth, probabilities, weights))

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("penalty", self.penalty, ("deprecated", *L1_RATIOS, "elasticnet"))
        check_choice("solver", self.solver, EXACT_SOLVERS)

    def _metric(self, classes: np.ndarray) -> Metric:
        return read_metric("accuracy" if _is_unset(self.scoring) else self.scoring, classes)

    def _select(self, search: PathSearch) -> LogisticCVState:
        given = np.logspace(-4, 4, self.Cs) if is_count("Cs", self.Cs) else self.Cs
        Cs = read_values("Cs", given, 0, math.inf, "(]")
        mixes = L1_RATIOS.get(self.penalty, 0 if _is_unset(self.l1_ratios) else self.l1_ratios)
        ratios, metric = (
            read_values("l1_ratios", mixes, 0, 1, "[]"),
            self._metric(search.rows.classes),
        )
        shared = ["fit_intercept", "tol", "max_iter", "class_weight", "device", "solver"]
        shared += ["intercept_scaling"]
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
            path=CrossValidatedPath.of("C", Cs, paths[mix], metric, scores[mix], best),
        )


def _is_unset(option: Any) -> bool:
    """Whether it is None, or what scikit-learn has in its place while a default is changing."""
    return option is None or (isinstance(option, str) and option == "warn")
