"""A final model that learns to combine other models from their out-of-fold predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from torchml.base.estimators.state import Learned
from torchml.core.devices import DeviceLike
from torchml.linear.estimators.logistic import LogisticRegression
from torchml.linear.estimators.ridge_cv import RidgeCV
from torchml.selection.base_stacking import BaseStacking
from torchml.selection.meta_estimators import (
    CombinedClassifier,
    CombinedRegressor,
    like_table,
)


def _final_has(name: str) -> Callable[[BaseStacking], bool]:
    return lambda stack: hasattr(getattr(stack, "final_estimator_", stack._final()), name)


class StackingRegressor(CombinedRegressor, BaseStacking):
    """Combines regressors by a final one, which is fitted on their out-of-fold predictions.

    The arguments and fitted attributes are scikit-learn's. The folds of this package's models are
    fitted as one batch.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members, of any library. "drop" in place of one leaves it out.
    final_estimator : estimator, default=None
        What combines the members. By default ``RidgeCV()``.
    cv : int, splitter, list of splits or "prefit", default=None
        Folds that hold out every row once; by default five. With "prefit" the members are used as
        they are, so ``fit`` needs rows that are new to them.
    passthrough : bool, default=False
        Whether the final estimator also gets the columns of ``X``.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    device : str or torch.device, default="auto"
        Where the members compute, unless they name a device themselves.

    Attributes
    ----------
    estimators_ : list
        The members, fitted on all rows.
    named_estimators_ : Bunch
        The same by name.
    final_estimator_ : estimator
        The fitted final estimator.
    stack_method_ : list of str
        The method of each member whose result is handed on.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (D,)
        Their names, if the table had any.

    Examples
    --------
    >>> from torchml import DecisionTreeRegressor, Lasso
    >>> stack = StackingRegressor([("line", Lasso()), ("tree", DecisionTreeRegressor())])
    >>> stack.fit([[x] for x in range(100)], range(100)).predict([[200]]).round()
    array([200.])
    """

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        passthrough: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _final(self) -> Any:
        return RidgeCV() if self.final_estimator is None else self.final_estimator


class StackingClassifier(CombinedClassifier, BaseStacking):
    """Combines classifiers by a final one, which is fitted on their out-of-fold predictions.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members, of any library. "drop" in place of one leaves it out.
    final_estimator : estimator, default=None
        What combines the members. By default ``LogisticRegression()``.
    cv : int, splitter, list of splits or "prefit", default=None
        Folds that hold out every row once; by default five. With "prefit" the members are used as
        they are, so ``fit`` needs rows that are new to them.
    stack_method : "auto", "predict_proba", "decision_function" or "predict", default="auto"
        What each member hands on; "auto" is the first of those that it has.
    passthrough : bool, default=False
        Whether the final estimator also gets the columns of ``X``.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    device : str or torch.device, default="auto"
        Where the members compute, unless they name a device themselves.

    Attributes
    ----------
    estimators_ : list
        The members, fitted on all rows.
    named_estimators_ : Bunch
        The same by name.
    final_estimator_ : estimator
        The fitted final estimator.
    stack_method_ : list of str
        The method of each member whose result is handed on.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (D,)
        Their names, if the table had any.
    classes_ : ndarray of shape (classes,)
        The labels, in sorted order.

    Examples
    --------
    >>> from torchml import DecisionTreeClassifier, KNeighborsClassifier
    >>> members = [("near", KNeighborsClassifier()), ("tree", DecisionTreeClassifier())]
    >>> rows = [[x] for x in range(100)]
    >>> StackingClassifier(members).fit(rows, [x > 50 for x in range(100)]).predict([[80]])
    array([ True])
    """

    classes_ = Learned[np.ndarray]()

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        stack_method: str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _final(self) -> Any:
        return LogisticRegression() if self.final_estimator is None else self.final_estimator

    @available_if(_final_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        table = self._final_inputs(X)
        return like_table(self.final_estimator_.predict_proba(table), X)

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The final estimator's raw scores."""
        table = self._final_inputs(X)
        return like_table(self.final_estimator_.decision_function(table), X)
