"""The mean of copies of one estimator, each fitted on a random sample of rows and columns."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.groups import read_groups
from torchml.base.data.inputs import take_columns
from torchml.base.engine import final_step
from torchml.base.estimators.model import Classifier
from torchml.base.estimators.running import running_fit
from torchml.base.estimators.state import Learned
from torchml.base.estimators.table import as_output, choosing_for
from torchml.core.devices import DeviceLike, resolve_device
from torchml.core.errors import InputError, check_choice, check_integer
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import to_tensor
from torchml.selection.arguments import read_rows
from torchml.selection.bag_members import (
    BaggingState,
    fit_members,
    is_our_model,
    scored_out_of_bag,
    takes_weights,
)
from torchml.selection.bootstrap import draw_bags, draw_columns
from torchml.selection.columns import plain_table
from torchml.selection.meta_estimators import (
    Combination,
    CombinedClassifier,
    CombinedRegressor,
    as_labels,
    on_device,
    suits,
)
from torchml.selection.out_of_fold import response
from torchml.table.column_names import locate
from torchml.trees.forest import DecisionTreeClassifier, DecisionTreeRegressor


class _Bagging(Combination):
    state_: BaggingState
    estimator_ = Learned[Any]()
    estimators_ = Learned[list[Any]]()
    estimators_features_ = Learned[list[np.ndarray]]()
    estimators_samples_ = Learned[list[np.ndarray]]()
    oob_score_ = Learned[float]()

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    estimator: Any
    n_estimators: int
    max_samples: float | None
    max_features: float
    bootstrap: bool
    bootstrap_features: bool
    oob_score: bool
    warm_start: bool
    random_state: RandomState
    device: DeviceLike

    def _members(self) -> list[Any]:
        tree = (
            DecisionTreeClassifier
            if isinstance(self, CombinedClassifier)
            else DecisionTreeRegressor
        )
        return [tree() if self.estimator is None else self.estimator]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit every member. With ``bootstrap``, rows are drawn in proportion to their weight.

        Parameters
        ----------
        groups : array-like of shape (N,), default=None
            The group of each row, which the splits within each member keep whole.
        """
        self._check_options(member := self._members()[0], sample_weight)
        member = on_device(member, self.device)
        with running_fit(self), choosing_for(final_step(member), X, self.n_estimators):
            self.state_ = self._fitted(member, X, y, sample_weight, groups)
        return self

    def _fitted(self, member: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> BaggingState:
        table, classify = plain_table(X, member), is_classifier(self)
        dataset = read_rows(member, table, y, sample_weight, classify)
        dataset = replace(dataset, groups=read_groups(groups, len(dataset)))
        assert dataset.target is not None
        target, seed = dataset.target, resolve_seed(self.random_state)
        count, width = self.n_estimators, table.shape[1]
        bags = draw_bags(target, dataset.weights, count, self.max_samples, self.bootstrap, seed)
        features = draw_columns(width, count, self.max_features, self.bootstrap_features, seed)
        kept, names, schema = [], None, None
        if self.warm_start and (earlier := vars(self).get("state_")):
            self._check_warm_start(earlier, width, target.classes)
            kept, done = earlier.estimators, len(earlier.estimators)
            bags = replace(bags, keys=earlier.bags.keys + bags.keys[done:])
            features[:done] = earlier.estimators_features
        if isinstance(table, pd.DataFrame):
            if all(isinstance(name, str) for name in table.columns):
                names = np.array(table.columns, dtype=object)
            read = dataset.table(member)  # once, for all members
            schema = read.schema if isinstance(read, DeviceTable) else None
            dataset = replace(dataset, X=read) if is_our_model(member) else dataset
        state = BaggingState(
            estimator=member,
            estimators=kept + fit_members(member, dataset, bags, features, seed, len(kept)),
            estimators_features=features,
            bags=bags,
            schema=schema,
            n_features_in=width,
            column_names=names,
            classes=target.classes,
            target_names=target.names,
        )
        return scored_out_of_bag(state, dataset, X) if self.oob_score else state

    def _check_warm_start(self, earlier: BaggingState, width: int, classes: Any) -> None:
        if self.n_estimators < (done := len(earlier.estimators)):
            raise InputError(
                f"A warm start cannot go from {done} down to n_estimators={self.n_estimators}."
            )
        if width != earlier.n_features_in or not np.array_equal(classes, earlier.classes):  # type: ignore[arg-type]
            raise InputError("A warm start needs the columns and the classes that it had.")
        if self.oob_score:
            raise InputError("oob_score needs warm_start=False, since the rows may have changed.")

    def _check_options(self, member: Any, sample_weight: Any) -> None:
        check_integer("n_estimators", self.n_estimators, 1)
        for name in ("bootstrap", "bootstrap_features", "oob_score", "warm_start"):
            check_choice(name, getattr(self, name), (True, False))
        if self.oob_score and not self.bootstrap:
            raise InputError("oob_score needs bootstrap=True.")
        if not suits(self, member):
            raise InputError(f"{type(self).__name__} cannot have {member!r} as its estimator.")
        if sample_weight is not None and not self.bootstrap and not takes_weights(member):
            raise InputError(
                f"sample_weight needs bootstrap=True, since {member!r} takes no weights."
            )

    def _mean(self, X: Any, method: str) -> Tensor:
        check_is_fitted(self)
        table, classes = plain_table(X, self.estimator_), self.state_.classes
        pairs = zip(self.estimators_, self.estimators_features_, strict=True)
        with choosing_for(final_step(self.estimators_[0]), table):
            table = self._as_fitted(table)
            outputs = (response(own, take_columns(table, at), method, classes) for own, at in pairs)
            return sum(outputs, next(outputs)) / len(self.estimators_)

    def _as_fitted(self, table: Any) -> Any:
        """``table`` with the columns of the fit in their order."""
        is_frame, names = isinstance(table, pd.DataFrame), getattr(self, "feature_names_in_", None)
        if is_frame and names is not None and any(isinstance(name, str) for name in table.columns):
            table = take_columns(table, np.array(locate(names.tolist(), table.columns)))
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if (
            is_frame
            and (schema := self.state_.schema)
            and is_our_model(first := self.estimators_[0])
        ):
            values = to_tensor(schema.read(table), resolve_device(first.device))
            return DeviceTable(values.contiguous(), schema, table.index)
        return table

    def __sklearn_tags__(self) -> Any:
        tags, member = super().__sklearn_tags__(), final_step(self._members()[0])
        if isinstance(self, CombinedRegressor) and suits(self, member):
            tags.target_tags.multi_output = get_tags(member).target_tags.multi_output
        return tags


class BaggingRegressor(CombinedRegressor, _Bagging):
    """Averages copies of any regressor, each fitted on a random sample of the rows.

    The arguments and fitted attributes are scikit-learn's. This package's models, alone or at the
    end of a pipeline, are fitted as one batch.

    Parameters
    ----------
    estimator : estimator, default=None
        The model to copy, of any library. By default a decision tree.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=None
        The count or the share of the rows that each member draws. By default as many as there are.
    max_features : int or float, default=1.0
        The count or the share of the columns that each member draws.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether columns are drawn with replacement. One that is drawn twice is given once.
    oob_score : bool, default=False
        Whether to score each row by the members that did not draw it.
    warm_start : bool, default=False
        Whether a fit keeps the members that are there, and adds those up to ``n_estimators``.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    random_state : int, RandomState or None, default=0
        The seed of the samples and of the members.
    device : str or torch.device, default="auto"
        Where the members compute, unless they name a device themselves.

    Attributes
    ----------
    estimator_ : estimator
        The model that was copied.
    estimators_ : list
        The fitted members.
    estimators_samples_ : list of ndarray
        The rows that each member drew.
    estimators_features_ : list of ndarray
        The columns that each member reads.
    oob_score_ : float
        R² out of bag, with ``oob_score``.
    oob_prediction_ : ndarray or tensor of shape (N,)
        The predictions behind that score; NaN for a row that every member drew.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (D,)
        Their names, if the table had any.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> round(BaggingRegressor(n_estimators=30, oob_score=True).fit(rows, range(100)).oob_score_, 2)
    1.0
    """

    oob_prediction_ = Learned[Any]("oob_output")

    def predict(self, X: Any) -> Any:
        """The mean of the members' predictions."""
        return as_output(self._mean(X, "predict").squeeze(1), X)


class BaggingClassifier(CombinedClassifier, _Bagging):
    """Averages the probabilities, or the votes, of copies of any classifier on random samples.

    Parameters
    ----------
    estimator : estimator, default=None
        The model to copy, of any library. By default a decision tree.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=None
        The count or the share of the rows that each member draws. By default as many as there are.
    max_features : int or float, default=1.0
        The count or the share of the columns that each member draws.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether columns are drawn with replacement. One that is drawn twice is given once.
    oob_score : bool, default=False
        Whether to score each row by the members that did not draw it.
    warm_start : bool, default=False
        Whether a fit keeps the members that are there, and adds those up to ``n_estimators``.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    random_state : int, RandomState or None, default=0
        The seed of the samples and of the members.
    device : str or torch.device, default="auto"
        Where the members compute, unless they name a device themselves.

    Attributes
    ----------
    estimator_ : estimator
        The model that was copied.
    estimators_ : list
        The fitted members.
    estimators_samples_ : list of ndarray
        The rows that each member drew.
    estimators_features_ : list of ndarray
        The columns that each member reads.
    oob_score_ : float
        Accuracy out of bag, with ``oob_score``.
    oob_decision_function_ : ndarray or tensor of shape (N, classes)
        The probabilities behind that score; NaN for a row that every member drew.
    classes_ : ndarray of shape (classes,)
        The labels, in sorted order.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (D,)
        Their names, if the table had any.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> BaggingClassifier().fit(rows, [x > 50 for x in range(100)]).predict([[80]])
    array([ True])
    """

    classes_ = Learned[np.ndarray]()
    n_classes_ = Learned[int]("class_count")
    oob_decision_function_ = Learned[Any]("oob_output")

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        return as_output(self._mean(X, "predict_proba"), X)

    predict_log_proba: Any = Classifier.predict_log_proba

    @available_if(lambda bag: hasattr(bag._members()[0], "decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The mean of the members' raw scores."""
        return as_output(self._mean(X, "decision_function").squeeze(1), X)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        return as_labels(self._mean(X, "predict_proba").argmax(1), self.classes_, X)
