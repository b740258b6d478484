"""The mean of copies of one estimator, each fitted on a random sample of rows and columns."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.groups import read_groups
from torchml.base.data.inputs import take, take_columns
from torchml.base.engine import Candidate, Dataset, Job, Run, Split, final_step, is_batchable
from torchml.base.estimators.state import Learned, fitted_state
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike, resolve_device, slices
from torchml.core.errors import InputError, check_choice, check_integer
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics import accuracy_score, r2_score
from torchml.selection.arguments import read_rows
from torchml.selection.bootstrap import Bags, draw_bags, draw_columns, member_seed
from torchml.selection.columns import plain_table
from torchml.selection.meta_estimators import (
    Combination,
    CombinedClassifier,
    CombinedRegressor,
    EnsembleState,
    as_labels,
    named_params,
    on_device,
    suits,
)
from torchml.selection.out_of_fold import response
from torchml.table.schema import locate
from torchml.trees.forest import DecisionTreeClassifier, DecisionTreeRegressor

_BYTES_PER_DRAW = 16  # a row's index and its weight
_MOST_DRAWN_BYTES = 256 * 2**20  # of the samples that are drawn ahead of their fits


@fitted_state
class BaggingState(EnsembleState):
    """The members and their samples. ``schema`` is set if they read one table on the device."""

    estimator: Any
    estimators: list[Any]
    estimators_features: list[np.ndarray]
    bags: Bags
    oob_score: float | None = None
    oob_output: Any = None  # (N,) or (N, K): each row's mean over the members that did not draw it

    @property
    def estimators_samples(self) -> list[np.ndarray]:
        return [self.bags.sample(key) for key in self.bags.keys]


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
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.random_state = random_state
        self.device = device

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
        member, classify = on_device(member, self.device), is_classifier(self)
        table = plain_table(X, member)
        dataset = read_rows(member, table, y, sample_weight, classify)
        dataset = replace(dataset, groups=read_groups(groups, len(dataset)))
        assert dataset.target is not None
        target, seed = dataset.target, resolve_seed(self.random_state)
        count, width = self.n_estimators, table.shape[1]
        bags = draw_bags(target, dataset.weights, count, self.max_samples, self.bootstrap, seed)
        features = draw_columns(width, count, self.max_features, self.bootstrap_features, seed)
        names, schema = None, None
        if isinstance(table, pd.DataFrame):
            if all(isinstance(name, str) for name in table.columns):
                names = np.array(table.columns, dtype=object)
            read = dataset.table(member)  # once, for all members
            schema = read.schema if isinstance(read, DeviceTable) else None
            dataset = replace(dataset, X=read) if _is_our_model(member) else dataset
        state = BaggingState(
            estimator=member,
            estimators=_fit_members(member, dataset, bags, features, seed),
            estimators_features=features,
            bags=bags,
            schema=schema,
            n_features_in=width,
            column_names=names,
            classes=target.classes,
        )
        self.state_ = _scored_out_of_bag(state, dataset, X) if self.oob_score else state
        return self

    def _check_options(self, member: Any, sample_weight: Any) -> None:
        check_integer("n_estimators", self.n_estimators, 1)
        for name in ("bootstrap", "bootstrap_features", "oob_score"):
            check_choice(name, getattr(self, name), (True, False))
        if self.oob_score and not self.bootstrap:
            raise InputError("oob_score needs bootstrap=True.")
        if not suits(self, member):
            raise InputError(f"{type(self).__name__} cannot have {member!r} as its estimator.")
        if sample_weight is not None and not self.bootstrap and not _takes_weights(member):
            raise InputError(
                f"sample_weight needs bootstrap=True, since {member!r} takes no weights."
            )

    def _mean(self, X: Any) -> Tensor:
        check_is_fitted(self)
        table = self._as_fitted(plain_table(X, self.estimator_))
        classes = getattr(self, "classes_", None)
        pairs = zip(self.estimators_, self.estimators_features_, strict=True)
        outputs = (_output(member, take_columns(table, own), classes) for member, own in pairs)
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
            and _is_our_model(first := self.estimators_[0])
        ):
            values = to_tensor(schema.read(table), resolve_device(first.device))
            return DeviceTable(values.contiguous(), schema, table.index)
        return table

    def __sklearn_tags__(self) -> Any:
        tags, member = super().__sklearn_tags__(), final_step(self._members()[0])
        if isinstance(self, CombinedRegressor) and suits(self, member):
            tags.target_tags.multi_output = get_tags(member).target_tags.multi_output
        return tags


def _takes_weights(estimator: Any) -> bool:
    model = final_step(estimator)
    inner = getattr(model, "estimator", None)
    return has_fit_parameter(model, "sample_weight") and (inner is None or _takes_weights(inner))


def _is_our_model(member: Any) -> bool:
    """Whether it is a model with no earlier steps, which can read any columns of a DeviceTable."""
    return member is final_step(member) and is_batchable(member)


def _fit_members(
    member: Any, dataset: Dataset, bags: Bags, features: list[np.ndarray], seed: int
) -> list[Any]:
    """Fit a copy of ``member`` on each bag. To the engine, a bag is a split with no test rows."""
    model, seeded = final_step(member), named_params(member, "random_state")
    # A batch has one seed, with which all its trees would be offered the same features.
    offered = getattr(model, "max_features", None)
    draws_features = offered is not None and (offered, type(offered)) != (1.0, float)
    has_one_target = dataset.target is not None and dataset.target.values.ndim == 1
    shared_seed = {}
    if is_batchable(member) and has_one_target and not draws_features:
        own = "" if member is model else f"{member.steps[-1][0]}__"
        shared_seed = dict.fromkeys({f"{own}random_state"} & seeded.keys(), member_seed(seed, 0))

    # A bootstrap has drawn by weight already. The mean keeps a penalty's strength beside the loss.
    given = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    mean_weight, dataset = given[given > 0].mean(), replace(dataset, weights=None)

    def job(number: int) -> Job:
        rows, weights, columns = bags.sample(bags.keys[number]), None, features[number]
        # As weights, repeats cannot fall on both sides of a split that the member makes.
        if _takes_weights(member):
            rows, counts = np.unique(rows, return_counts=True)
            weights = counts * (mean_weight if bags.bootstrap else given[rows])
        is_whole = len(columns) == dataset.X.shape[1]
        split = Split(rows, columns=None if is_whole else columns, weights=weights)
        seeds = dict.fromkeys(seeded, member_seed(seed, number)) | shared_seed
        return Job(split, Candidate(member, seeds), keep_estimator=True)

    members = []
    for numbers in slices(len(features), _BYTES_PER_DRAW * bags.size, _MOST_DRAWN_BYTES):
        jobs = list(map(job, range(len(features))[numbers]))
        results = Run(dataset, jobs).finish()
        members += [results[own].estimator for own in jobs]
    return members


def _output(member: Any, X: Any, classes: np.ndarray | None) -> Tensor:
    return response(member, X, "predict" if classes is None else "predict_proba", classes)


def _scored_out_of_bag(state: BaggingState, dataset: Dataset, X: Any) -> BaggingState:
    members, bags, features = state.estimators, state.bags, state.estimators_features
    assert dataset.target is not None
    truth, classes = dataset.target.values, dataset.target.classes
    width = truth[0].size if classes is None else len(classes)
    totals, votes = np.zeros((bags.rows, width)), np.zeros(bags.rows)
    for member, key, columns in zip(members, bags.keys, features, strict=True):
        unseen = np.delete(np.arange(bags.rows), bags.sample(key))
        if len(unseen):
            table = take_columns(take(dataset.X, unseen), columns)
            totals[unseen] += to_numpy(_output(member, table, classes))
            votes[unseen] += 1
    known = votes > 0
    if not known.all():
        message = f"{(~known).sum()} rows were in every member's sample, so their out-of-bag"
        warn(f"{message} prediction is NaN. Raise n_estimators.", ScoreWarning)
    output = totals / np.where(known, votes, np.nan)[:, None]
    weights = None if dataset.weights is None else dataset.weights[known]
    if not known.any():
        score = np.nan
    elif classes is None:
        pairs = zip(truth.reshape(output.shape)[known].T, output[known].T, strict=True)
        score = np.mean([r2_score(*pair, sample_weight=weights) for pair in pairs])
    else:
        score = accuracy_score(truth[known], output[known].argmax(1), sample_weight=weights)
    by_row = like_input(torch.from_numpy(output).squeeze(1), X)
    return replace(state, oob_score=float(score), oob_output=by_row)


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
        return as_output(self._mean(X).squeeze(1), X)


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
        return as_output(self._mean(X), X)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        return as_labels(self._mean(X).argmax(1), self.classes_, X)
