"""A final model that learns to combine other models from their out-of-fold predictions."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.utils import Bunch, TransformerTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.base.data.inputs import target_vector
from torchml.base.engine import (
    Candidate,
    fit_one,
)
from torchml.base.estimators.running import running_fit
from torchml.base.estimators.state import Learned, fitted_state
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice
from torchml.core.tensors import to_numpy
from torchml.linear.estimators.logistic import LogisticRegression
from torchml.linear.estimators.ridge_cv import RidgeCV
from torchml.selection.arguments import read_rows, splits_to_predict
from torchml.selection.columns import plain_table, with_columns_first
from torchml.selection.meta_estimators import (
    Combination,
    CombinedClassifier,
    CombinedRegressor,
    EnsembleState,
    inputs_of,
    like_table,
    on_device,
    suits,
)
from torchml.selection.out_of_fold import METHODS, out_of_fold_responses, response


def _is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"


def _final_has(name: str) -> Callable[["_Stacking"], bool]:
    return lambda stack: hasattr(getattr(stack, "final_estimator_", stack._final()), name)


@fitted_state
class StackingState(EnsembleState):
    """The fitted members and the final estimator. Probabilities are aligned to ``classes``."""

    names: list[str]
    estimators: list[Any]
    stack_method: list[str]
    final_estimator: Any

    @property
    def named_estimators(self) -> Bunch:
        return Bunch(**dict(zip(self.names, self.estimators, strict=True)))


class _Stacking(Combination):
    estimators: Any
    final_estimator: Any
    cv: Any
    passthrough: bool
    device: DeviceLike
    state_: StackingState
    estimators_ = Learned[list[Any]]()
    named_estimators_ = Learned[Bunch]()
    final_estimator_ = Learned[Any]()
    stack_method_ = Learned[list[str]]()

    @abstractmethod
    def _final(self) -> Any:
        """The unfitted final estimator."""

    def _named(self) -> dict[str, Any]:
        """The members by name; none if ``estimators`` is malformed, which only ``fit`` reports."""
        try:
            return dict(list(self.estimators))
        except (TypeError, ValueError):
            return {}

    def _members(self) -> list[Any]:
        return [member for member in self._named().values() if hasattr(member, "fit")]

    @property
    def named_estimators(self) -> Bunch:
        """The unfitted members, by name."""
        return Bunch(**self._named())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with each member and its own under its name.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the members.
        """
        params = super().get_params(deep)
        for name, member in self._named().items() if deep else ():
            inner = member.get_params() if hasattr(member, "get_params") else {}
            params |= {name: member} | {f"{name}__{key}": value for key, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A member's name replaces that member, and "drop" leaves it out.

        Parameters
        ----------
        **params : dict
            The new values, by the names that ``get_params`` gives.
        """
        self.estimators = params.pop("estimators", self.estimators)
        if self._named().keys() & params.keys():
            self.estimators = [(name, params.pop(name, own)) for name, own in self.estimators]
        return super().set_params(**params)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the final estimator on held-out predictions, and the members on all rows.

        Parameters
        ----------
        groups : array-like of shape (N,), default=None
            Rows of one group stay in one fold.
        """
        with running_fit(self):
            self.state_ = self._fitted(X, y, sample_weight, groups)
        return self

    def _fitted(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> StackingState:
        named, classify = self._checked_members(), is_classifier(self)
        members, methods = list(named.values()), [self._method(*pair) for pair in named.items()]
        if (labels := to_numpy(y)).ndim > 1:  # a member might take several targets
            y = target_vector(y, len(labels))
        dataset = read_rows(members[0], X, y, sample_weight, classify)
        assert dataset.target is not None
        dataset.target.check_learnable()
        classes = dataset.target.classes
        if isinstance(self.cv, str) and self.cv == "prefit":
            for member in members:
                check_is_fitted(member)
            outputs = _responses(members, methods, dataset.X, classes)
        else:
            members = [on_device(member, self.device) for member in members]
            dataset, splits = splits_to_predict(dataset, self.cv, groups, classify)
            outputs = out_of_fold_responses(dataset, splits, members, methods)
            members = [fit_one(dataset, Candidate(member)) for member in members]
        table = self._stacked(dict(zip(named, outputs, strict=True)), methods, dataset.X)
        final = Candidate(on_device(self._final(), self.device))
        return StackingState(
            names=list(named),
            estimators=members,
            stack_method=methods,
            final_estimator=fit_one(replace(dataset, X=table), final),
            classes=classes,
            **inputs_of(members[0]),
        )

    def _checked_members(self) -> dict[str, Any]:
        check_choice("passthrough", self.passthrough, (True, False))
        named = {name: own for name, own in self._named().items() if not _is_dropped(own)}
        taken = self.get_params(deep=False)
        if not named or len(self._named()) != len(self.estimators):
            raise InputError("estimators must list (name, estimator) pairs with distinct names.")
        for name, member in [*named.items(), ("final_estimator", self._final())]:
            if name in named and (not isinstance(name, str) or "__" in name or name in taken):
                raise InputError(f"{name!r} cannot name a member: it would clash with a parameter.")
            if not suits(self, member):
                raise InputError(f"{type(self).__name__} cannot have {member!r} as {name!r}.")
        return named

    def _method(self, name: str, member: Any) -> str:
        wanted = getattr(self, "stack_method", "predict")
        check_choice("stack_method", wanted, ("auto", *METHODS))
        for method in METHODS if wanted == "auto" else [wanted]:
            if hasattr(member, method):
                return method
        raise InputError(f"The member {name!r} has no method {method}.")

    def _stacked(self, outputs: dict[str, Tensor], methods: list[str], X: Any) -> Any:
        """The table that the final estimator reads."""
        parts, names = list[Tensor](), list[str]()
        for (name, output), method in zip(outputs.items(), methods, strict=True):
            # Of two probabilities, one says it all.
            own = output[:, 1:] if method == "predict_proba" and output.shape[1] == 2 else output
            parts.append(own.to(parts[0].device) if parts else own)
            names += [name] if own.shape[1] == 1 else [f"{name}{k}" for k in range(own.shape[1])]
        values = torch.cat(parts, dim=1)
        if self.passthrough:
            return with_columns_first(values, names, plain_table(X))
        return as_output(values, X)

    def transform(self, X: Any) -> Any:
        """What the final estimator reads: the members' predictions, and ``X`` if passed through."""
        check_is_fitted(self)
        outputs = _responses(self.estimators_, self.stack_method_, X, self.state_.classes)
        return self._stacked(
            dict(zip(self.state_.names, outputs, strict=True)), self.stack_method_, X
        )

    def fit_transform(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Any:
        """Fit, and then transform the same rows, which the members have now seen.

        Parameters
        ----------
        groups : array-like of shape (N,), default=None
            Rows of one group stay in one fold.
        """
        return self.fit(X, y, sample_weight, groups).transform(X)

    def predict(self, X: Any) -> Any:
        """The final estimator's predictions."""
        table = self.transform(X)
        return like_table(self.final_estimator_.predict(table), X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags


def _responses(members: list[Any], methods: list[str], X: Any, classes: Any) -> list[Tensor]:
    return [response(own, X, how, classes) for own, how in zip(members, methods, strict=True)]


class StackingRegressor(CombinedRegressor, _Stacking):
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


class StackingClassifier(CombinedClassifier, _Stacking):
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
        table = self.transform(X)
        return like_table(self.final_estimator_.predict_proba(table), X)

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The final estimator's raw scores."""
        table = self.transform(X)
        return like_table(self.final_estimator_.decision_function(table), X)
