"""The mean of copies of one estimator, each fitted on a random sample of rows and columns."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter
from torch import Tensor

from torchml.base.batches import final_step, is_batchable
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import take, take_columns
from torchml.base.estimators.table import as_output
from torchml.base.looping import fit_rows
from torchml.base.problem import Problem
from torchml.core.devices import DeviceLike, resolve_device
from torchml.core.errors import InputError, check_choice, check_integer
from torchml.core.memory import within_memory
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.core.warnings import warn
from torchml.metrics import accuracy_score, r2_score
from torchml.selection.arguments import read_rows
from torchml.selection.bags import Bags, draw_bags, draw_columns, member_seed
from torchml.selection.columns import plain_table
from torchml.selection.held_out import response
from torchml.selection.members import fit_together
from torchml.selection.wrapping import (
    Combination,
    CombinedClassifier,
    CombinedRegressor,
    as_labels,
    named_params,
    on_device,
    suits,
)
from torchml.table.schema import Schema, locate
from torchml.trees.forest import DecisionTreeClassifier, DecisionTreeRegressor


class _Bagging(Combination):
    estimator_: Any
    estimators_: list[Any]
    estimators_features_: list[np.ndarray]
    n_features_in_: int
    _bags: Bags
    _schema: Schema | None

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

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew."""
        check_is_fitted(self)
        return [self._bags.sample(key) for key in self._bags.keys]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every member. A row's weight multiplies the number of times that it is drawn."""
        self._check_options(member := self._members()[0], sample_weight)
        member, classify = on_device(member, self.device), is_classifier(self)
        table = plain_table(X, member)
        problem = read_rows(member, table, y, sample_weight, classify)
        assert problem.target is not None
        target, seed = problem.target, resolve_seed(self.random_state)
        count, width = self.n_estimators, table.shape[1]
        bags = draw_bags(target, problem.weights, count, self.max_samples, self.bootstrap, seed)
        features = draw_columns(width, count, self.max_features, self.bootstrap_features, seed)
        fitted: dict[str, Any] = {
            "estimator_": member,
            "estimators_features_": features,
            "_bags": bags,
            "n_features_in_": width,
            "_schema": None,
        }
        if isinstance(table, pd.DataFrame):
            if all(isinstance(name, str) for name in table.columns):
                fitted["feature_names_in_"] = np.array(table.columns, dtype=object)
            placed = problem.placed(member, lasting=True)  # read once, for all members
            fitted["_schema"] = getattr(placed.X, "schema", None) if placed is not problem else None
            is_whole = all(np.array_equal(own, range(width)) for own in features)
            problem = placed if is_whole or is_batchable(member) else problem
        if classify:
            fitted |= {"classes_": target.classes, "n_classes_": target.class_count}
        fitted["estimators_"] = members = _fit_members(member, problem, bags, features, seed)
        if self.oob_score:
            fitted |= _out_of_bag(members, problem, bags, features, X)
        return self._holding(fitted)

    def _check_options(self, member: Any, sample_weight: Any) -> None:
        check_integer("n_estimators", self.n_estimators, 1)
        for name in ("bootstrap", "bootstrap_features", "oob_score"):
            check_choice(name, getattr(self, name), (True, False))
        if self.oob_score and not self.bootstrap:
            raise InputError("oob_score needs bootstrap=True.")
        if not suits(self, member):
            raise InputError(f"{type(self).__name__} cannot have {member!r} as its estimator.")
        if sample_weight is not None and not _takes_weights(member):
            raise InputError(f"sample_weight needs an estimator that takes it, unlike {member!r}.")

    def _mean(self, X: Any) -> Tensor:
        check_is_fitted(self)
        table = self._as_fitted(plain_table(X, self.estimator_))
        classes = getattr(self, "classes_", None)
        pairs = zip(self.estimators_, self.estimators_features_, strict=True)
        outputs = (_output(member, take_columns(table, own), classes) for member, own in pairs)
        return sum(outputs, next(outputs)) / len(self.estimators_)

    def _as_fitted(self, table: Any) -> Any:
        """``table`` with the columns of the fit in their places."""
        is_frame, names = isinstance(table, pd.DataFrame), getattr(self, "feature_names_in_", None)
        if is_frame and names is not None and any(isinstance(name, str) for name in table.columns):
            table = take_columns(table, np.array(locate(names.tolist(), table.columns)))
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if is_frame and self._schema and is_batchable(first := self.estimators_[0]):
            values = to_tensor(self._schema.read(table), resolve_device(first.device))
            return DeviceTable(values.contiguous(), self._schema, table.index)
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


def _fit_members(
    member: Any, problem: Problem, bags: Bags, features: list[np.ndarray], seed: int
) -> list[Any]:
    assert problem.target is not None
    model, seeded = final_step(member), named_params(member, "random_state")
    # A batch has one seed, with which all its trees would be offered the same features.
    offered = getattr(model, "max_features", None)
    draws_features = offered is not None and (offered, type(offered)) != (1.0, float)
    is_batch = is_batchable(model) and problem.target.values.ndim == 1 and not draws_features

    def samples(members: list[Any]) -> Iterator[tuple[Any, Problem]]:
        for number, (key, columns) in enumerate(zip(bags.keys, features, strict=True)):
            own = clone(member).set_params(**dict.fromkeys(seeded, member_seed(seed, number)))
            if is_batch and hasattr(model, "random_state"):
                final_step(own).set_params(random_state=member_seed(seed, 0))
            rows, weights = bags.sample(key), None
            # As weights, repeats cannot fall on both sides of a split that the member makes.
            if _takes_weights(member):
                rows, counts = np.unique(rows, return_counts=True)
                weights = counts * (1.0 if problem.weights is None else problem.weights[rows])
            members.append(own)
            X = take_columns(take(problem.X, rows), columns)
            yield own, Problem(X, take(problem.y, rows), None, weights, [])

    def batch() -> list[Any]:
        members: list[Any] = []
        fit_together(samples(members))
        return members

    if is_batch:
        with model._placement(problem.X):
            return within_memory(batch, model.device, "One member of this ensemble")
    return [fit_rows(*sample) for sample in samples([])]


def _output(member: Any, X: Any, classes: np.ndarray | None) -> Tensor:
    return response(member, X, "predict" if classes is None else "predict_proba", classes)


def _out_of_bag(
    members: list[Any], problem: Problem, bags: Bags, features: list[np.ndarray], X: Any
) -> dict[str, Any]:
    assert problem.target is not None
    truth, classes = problem.target.values, problem.target.classes
    width = truth[0].size if classes is None else len(classes)
    totals, votes = np.zeros((bags.rows, width)), np.zeros(bags.rows)
    for member, key, columns in zip(members, bags.keys, features, strict=True):
        unseen = np.delete(np.arange(bags.rows), bags.sample(key))
        if len(unseen):
            table = take_columns(take(problem.X, unseen), columns)
            totals[unseen] += to_numpy(_output(member, table, classes))
            votes[unseen] += 1
    known = votes > 0
    if not known.all():
        message = f"{(~known).sum()} rows were in every member's sample, so their out-of-bag"
        warn(f"{message} prediction is NaN. Raise n_estimators.")
    output = totals / np.where(known, votes, np.nan)[:, None]
    weights = None if problem.weights is None else problem.weights[known]
    if not known.any():
        score = np.nan
    elif classes is None:
        pairs = zip(truth.reshape(output.shape)[known].T, output[known].T, strict=True)
        score = np.mean([r2_score(*pair, sample_weight=weights) for pair in pairs])
    else:
        score = accuracy_score(truth[known], output[known].argmax(1), sample_weight=weights)
    name = "oob_prediction_" if classes is None else "oob_decision_function_"
    return {"oob_score_": float(score), name: like_input(torch.from_numpy(output).squeeze(1), X)}


class BaggingRegressor(CombinedRegressor, _Bagging):
    """The mean of copies of any regressor, each fitted on a random sample of the rows.

    The arguments and fitted attributes are scikit-learn's. This package's models, alone or at the
    end of a pipeline, are fitted as one batch.

    Parameters
    ----------
    estimator : a decision tree by default
    max_samples, max_features : int or float
        The count or the share of the rows, and of the columns, that each member gets.
    oob_score : bool
        Score each row by the members that did not draw it, as ``oob_score_``.
    device : where the members compute, unless they name a device themselves

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> round(BaggingRegressor(n_estimators=30, oob_score=True).fit(rows, range(100)).oob_score_, 2)
    1.0
    """

    def predict(self, X: Any) -> Any:
        """The mean of the members' predictions."""
        return as_output(self._mean(X).squeeze(1), X)


class BaggingClassifier(CombinedClassifier, _Bagging):
    """``BaggingRegressor`` for classes: the mean of the members' probabilities, or their vote.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> BaggingClassifier().fit(rows, [x > 50 for x in range(100)]).predict([[80]])
    array([ True])
    """

    classes_: np.ndarray

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        return as_output(self._mean(X), X)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        return as_labels(self._mean(X).argmax(1), self.classes_, X)
