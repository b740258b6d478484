"""What the stacks share: fitting the members, and handing their predictions to a final model."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, is_classifier
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.base.data.inputs import target_vector
from torchml.base.engine import (
    Candidate,
    fit_one,
)
from torchml.base.estimators.running import running_fit
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice
from torchml.core.tensors import to_numpy
from torchml.selection.arguments import read_rows, splits_to_predict
from torchml.selection.columns import plain_table, with_columns_first
from torchml.selection.meta_estimators import (
    Combination,
    EnsembleState,
    inputs_of,
    like_table,
    on_device,
    suits,
)
from torchml.selection.out_of_fold import METHODS, out_of_fold_responses, response


def _is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"


@fitted_state
class StackingState(EnsembleState):
    """The fitted members and the final estimator. Probabilities are aligned to ``classes``."""

    names: list[str]
    estimators: list[Any]
    stack_method: list[str]
    final_estimator: Any
    output_names: tuple[str, ...] = ()  # of the members' columns in what the final estimator reads

    @property
    def named_estimators(self) -> Bunch:
        return Bunch(**dict(zip(self.names, self.estimators, strict=True)))


class BaseStacking(TransformerMixin, Combination):
    """Members, and a ``_final`` estimator that is fitted on their out-of-fold predictions."""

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
        values, names = _side_by_side(list(named), methods, outputs)
        table = self._stacked(values, names, dataset.X)
        final = Candidate(on_device(self._final(), self.device))
        return StackingState(
            names=list(named),
            estimators=members,
            stack_method=methods,
            final_estimator=fit_one(replace(dataset, X=table), final),
            output_names=tuple(names),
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

    def _stacked(self, values: Tensor, names: list[str], X: Any) -> Any:
        if self.passthrough:
            return with_columns_first(values, names, plain_table(X))
        return as_output(values, X)

    def _final_inputs(self, X: Any) -> Any:
        state = state_of(self)
        outputs = _responses(state.estimators, state.stack_method, X, state.classes)
        return self._stacked(*_side_by_side(state.names, state.stack_method, outputs), X)

    def transform(self, X: Any) -> Any:
        """What the final estimator reads: the members' predictions, and ``X`` if passed through."""
        return self._final_inputs(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that ``transform`` gives.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of ``X``. By default those seen at fit.
        """
        if not (own := state_of(self).output_names):
            raise InputError("This stack was saved without its columns' names. Fit it again.")
        passed = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = [f"{type(self).__name__.lower()}_{name}" for name in own]
        return np.array([*names, *(passed if self.passthrough else ())], object)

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
        table = self._final_inputs(X)
        return like_table(self.final_estimator_.predict(table), X)


def _responses(members: list[Any], methods: list[str], X: Any, classes: Any) -> list[Tensor]:
    return [response(own, X, how, classes) for own, how in zip(members, methods, strict=True)]


def _side_by_side(
    members: list[str], methods: list[str], outputs: list[Tensor]
) -> tuple[Tensor, list[str]]:
    """The ``outputs`` of the named ``members`` as one matrix, and the names of its columns."""
    parts, names = list[Tensor](), list[str]()
    for name, method, output in zip(members, methods, outputs, strict=True):
        # Of two probabilities, one says it all.
        own = output[:, 1:] if method == "predict_proba" and output.shape[1] == 2 else output
        parts.append(own.to(outputs[0].device))
        names += [name] if own.shape[1] == 1 else [f"{name}{k}" for k in range(own.shape[1])]
    return torch.cat(parts, dim=1), names
