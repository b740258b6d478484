"""The ensemble as an estimator: a weighted mean of its members' predictions."""

from collections.abc import Iterable
from functools import cached_property, reduce
from operator import add
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from torchml.auto.serving import Sharing, find_sharing, member_outputs, steps_of
from torchml.base.data.exposure import read_exposure
from torchml.base.data.groups import read_groups
from torchml.base.data.inputs import as_table
from torchml.base.engine import Candidate, Dataset, fit_one
from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.estimators.state import Estimator, Learned, State, fitted_state, state_of
from torchml.base.estimators.table import as_output
from torchml.core.records import storable
from torchml.core.tensors import to_float64
from torchml.core.vectors import read_weights
from torchml.selection.meta_estimators import as_labels
from torchml.table.schema import first_step


def weighted_sum(weights: Iterable[Any], outputs: Iterable[Any]) -> Any:
    """The blend of the members' ``outputs``, whose ``weights`` add up to 1."""
    return reduce(add, (output * weight for weight, output in zip(weights, outputs, strict=True)))


def tempered(probabilities: Tensor, temperature: float) -> Tensor:
    """``probabilities`` (..., K) with their logarithms divided by ``temperature``."""
    if temperature == 1:
        return probabilities
    powers = probabilities.pow(1 / temperature)
    return powers / powers.sum(-1, keepdim=True).clamp(min=1e-300)  # padding stays zero


@fitted_state
class BlendState(State):
    estimators: list[Any]

    @property
    def members(self) -> list[list[Any]]:
        return list(map(steps_of, self.estimators))

    @cached_property
    def sharing(self) -> Sharing:
        return find_sharing(self.members)


@storable
class Blend(Estimator):
    """The weighted mean of the values or the probabilities of several estimators.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members, by name.
    weights : list of float
        One for each member. They add up to 1.
    temperature : float, default=1.0
        What the logarithms of the mean probabilities are divided by. Above 1, it is less sure.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    classes_ : ndarray
        The labels, if the members are classifiers.
    """

    state_: BlendState
    estimators_ = Learned[list[Any]]()
    classes_ = Learned[np.ndarray]()

    def __init__(
        self, estimators: list[tuple[str, Any]], weights: list[float], temperature: float = 1.0
    ) -> None:
        self._keep(locals())

    estimators: list[tuple[str, Any]]
    weights: list[float]
    temperature: float

    @classmethod
    def of(cls, fitted: dict[str, Any], weights: list[float], temperature: float) -> Self:
        """The blend of estimators that are fitted already."""
        blend = cls([(name, clone(own)) for name, own in fitted.items()], weights, temperature)
        return blend._with_members(list(fitted.values()))

    def combine(self, outputs: Iterable[Any]) -> Tensor:
        """The blend of what each member outputs."""
        first, *rest = map(to_float64, outputs)
        alike = [first, *(own.to(first.device) for own in rest)]
        return tempered(weighted_sum(self.weights, alike), self.temperature)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Fit every member on all rows. Their own splits keep ``groups`` whole."""
        table = as_table(X)
        weights = None if sample_weight is None else read_weights(sample_weight, len(table))
        groups, exposure = read_groups(groups, len(table)), read_exposure(exposure, len(table))
        dataset = Dataset(table, y, weights=weights, groups=groups, exposure=exposure)
        return self._with_members([fit_one(dataset, Candidate(own)) for _, own in self.estimators])

    def outputs(self, X: Any) -> Tensor:
        """The mean values or probabilities (N, K)."""
        state = state_of(self)
        return self.combine(member_outputs(state.members, state.sharing, X, state.classes))

    def predict(self, X: Any) -> Any:
        """The mean value, per unit of any exposure, or the class that is likeliest on average."""
        if (classes := state_of(self).classes) is None:
            return as_output(self.outputs(X).squeeze(1), X)
        return as_labels(self.outputs(X).argmax(1), classes, X)

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> Any:
        """The mean probability of each of ``classes_``."""
        return as_output(self.outputs(X), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R²."""
        kind: Any = Classifier if is_classifier(self) else Regressor
        return kind.score(self, X, y, sample_weight)

    def _with_members(self, fitted: list[Any]) -> Self:
        read = first_step(fitted[0]).state_
        self.state_ = BlendState(
            schema=read.schema,
            n_features_in=read.n_features_in,
            classes=getattr(fitted[0], "classes_", None),
            estimators=fitted,
        )
        return self

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimators[0][1])
