"""Logistic regression."""

import math
from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from torchml.base.data.rows import Rows
from torchml.base.estimators.class_weights import class_weighted
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_number
from torchml.core.random import RandomState
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearClassifier
from torchml.linear.estimators.gradient_descent import GradientDescentModel, is_stochastic


class LogisticRegression(LinearClassifier, GradientDescentModel):
    """Binary or multinomial logistic regression.

    It minimises
    ``C * sum(log loss) + l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2``.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength. ``inf`` means no penalty.
    l1_ratio : float, default=0.0
        The share of the L1 penalty, from 0 to 1. The rest is L2.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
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
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.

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
    C: float
    l1_ratio: float
    class_weight: Any

    def __init__(
        self,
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
        check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        strength = 1 / (float(self.C) * total_weight)
        return strength * float(self.l1_ratio), strength * (1 - float(self.l1_ratio))

    def _weighted(self, rows: Rows) -> Rows:
        if self.class_weight is None:
            return rows
        return rows.changed(weights=class_weighted(self.class_weight, rows))
