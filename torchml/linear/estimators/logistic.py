"""Logistic regression."""

import math
from copy import copy
from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.class_weights import class_weighted
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_number
from torchml.core.progress import Steps
from torchml.core.random import RandomState
from torchml.core.sparse import side_by_side, stored
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearClassifier
from torchml.linear.estimators.fitted import LinearFits
from torchml.linear.estimators.gradient_descent import GradientDescentModel, is_stochastic

EXACT_SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
L1_RATIOS = {"l1": 1.0, "l2": 0.0}  # by the name of the penalty


class LogisticRegression(LinearClassifier, GradientDescentModel):
    """Binary or multinomial logistic regression.

    It minimises
    ``C * sum(log loss) + l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2``.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, default="deprecated"
        scikit-learn's older way to choose the penalty. Unless it is left out or "elasticnet", it
        overrides the share of the L1 penalty. None overrides ``C``.
    C : float, default=1.0
        The inverse of the penalty's strength. ``inf`` means no penalty.
    l1_ratio : float, default=0.0
        The share of the L1 penalty, from 0 to 1. The rest is L2.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which only "liblinear" penalises.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" chooses an exact method. "gd" is gradient descent on all rows. "sgd" steps on mini-
        batches, counts epochs in ``max_iter``, and allows ``partial_fit``.
        scikit-learn's names, such as "lbfgs" and "saga", mean "auto". So does "liblinear", but as
        there, it penalises the intercept and takes two classes only.
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.
    warm_start : bool, default=False
        Whether a fit starts from the coefficients of the one before.
    n_jobs : int, default=None
        The number of threads of a fit. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    intercept_scaling : float, default=1.0
        With ``solver="liblinear"``, the intercept is this times a penalised coefficient.
    dual : bool, default=False
        Ignored: the dual problem has the same answer.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients of the log odds of the second class, or of the score of each of many.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant terms, which are 0 without ``fit_intercept``.
    n_iter_ : ndarray of shape (1,)
        The steps that the solver took.
    loss_curve_ : list of float
        The objective after each step of "gd" or each epoch of "sgd". Only those solvers give it.
    coef_curve_ : ndarray of shape (n_steps, *coef_.shape)
        The coefficients after each of those steps, for as many as 2¹⁹ numbers can hold.
    intercept_curve_ : ndarray of shape (n_steps, *intercept_.shape)
        The intercept after each of those steps.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> LogisticRegression().fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"]).predict([[3]])
    array(['yes'], dtype='<U3')
    """

    _batched = ("C", "l1_ratio")
    _exact_solvers = EXACT_SOLVERS
    _ignored = ("dual",)
    penalty: str | None
    C: float
    l1_ratio: float | None
    intercept_scaling: float
    class_weight: Any

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
        class_weight: Any = None,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        intercept_scaling: float = 1.0,
        dual: bool = False,
    ) -> None:
        self._keep(locals())

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """With ``solver="sgd"``, go on learning from one epoch on more rows.

        Parameters
        ----------
        classes : array-like, default=None
            All the labels that any call will hold. The first call needs them.
        """
        if self.class_weight == "balanced":
            raise InputError("partial_fit cannot balance classes. Give class_weight as a dict.")
        self._fitting(lambda: self._partial_fit(X, y, sample_weight, classes), X)
        return self

    def _check_options(self) -> None:
        super()._check_options()
        check_number("C", self.C, 0, math.inf, "(]")
        check_choice("penalty", self.penalty, ("deprecated", *L1_RATIOS, "elasticnet", None))
        check_number("intercept_scaling", self.intercept_scaling, 0, ends="()")
        if self.l1_ratio is not None or self.penalty == "elasticnet":
            check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        if self.penalty is None:
            return 0.0, 0.0
        strength = 1 / (float(self.C) * total_weight)
        ratio = L1_RATIOS.get(self.penalty, float(self.l1_ratio or 0))
        return strength * ratio, strength * (1 - ratio)

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        if self.solver == "liblinear" and batch.class_count > 2:
            raise InputError(
                f"solver='liblinear' takes two classes, but there are {batch.class_count}. "
                "Leave solver out."
            )
        if self.solver != "liblinear" or not self.fit_intercept:
            return (yield from super()._fit_batch(batch))
        scaling, options = self.intercept_scaling, {"fit_intercept": False, "warm_start": False}
        folds = [_with_constant(rows, scaling) for rows in batch.folds]
        models = [copy(model).set_params(**options) for model in batch.candidates]
        found = yield from models[0]._fit_batch(Batch(folds, models, batch.dropped))
        coef, intercept = found.coef[..., 1:], found.coef[..., 0] * scaling
        weighted = list(map(self._weighted, batch.folds))
        fits = LinearFits(coef, intercept, found.n_iter, weighted, found.loss)
        return self._with_covariances(fits, batch)

    def _weighted(self, rows: Rows) -> Rows:
        if self.class_weight is None:
            return rows
        return rows.changed(weights=class_weighted(self.class_weight, rows))


def _with_constant(rows: Rows, value: float) -> Rows:
    """``rows`` with a first column that holds ``value``."""
    features = rows.features()
    constant = stored(features).new_full((len(rows), 1), value)
    return rows.changed(source=side_by_side([constant, features], rows.is_sparse), index=None)
