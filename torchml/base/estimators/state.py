"""What an estimator has learned: one frozen dataclass, which is all that a model file stores."""

import inspect
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform, overload

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr

from torchml.base.data.device_table import matrix_columns
from torchml.base.estimators.display import fitted_tables, html_tables
from torchml.base.estimators.drop_in import Only
from torchml.core.records import storable
from torchml.core.tensors import on_cpu
from torchml.table.schema import Column, Schema

T = TypeVar("T")


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def fitted_state(kind: type[T]) -> type[T]:
    """Declare a frozen dataclass, with keyword arguments, that model files may hold."""
    return storable(dataclass(frozen=True, kw_only=True, eq=False)(kind))


@fitted_state
class State:
    """The table and the classes that an estimator was fitted on. Subclasses add what it learned."""

    schema: Schema | None = None  # None for a matrix
    n_features_in: int = 0
    classes: np.ndarray | None = None
    target_names: tuple[str, ...] = ()  # of the columns of y, if that was a table
    has_exposure: bool = False  # whether it was fitted with one, and so predicts rates

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that were read. Those of a matrix are numbers, named x0, x1 and so on."""
        return self.schema.columns if self.schema else matrix_columns(self.n_features_in)

    @property
    def feature_names_in(self) -> np.ndarray | None:
        is_named = self.schema and self.schema.named
        return np.array([column.name for column in self.columns], object) if is_named else None

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    def with_inputs_of(self, other: "State") -> Self:
        """This state, with the columns, the classes and the targets of ``other``."""
        return replace(self, **{own.name: getattr(other, own.name) for own in fields(State)})

    def is_sound(self) -> bool:
        """Whether the values, which a model file gave, are safe to predict with."""
        return True


class Learned(Generic[T]):
    """A fitted attribute: ``coef_`` stands for the field or the property ``coef`` of the state.

    ``field`` names another. The estimator lacks the attribute before a fit and, unless it is
    ``nullable``, while it is None.
    """

    def __init__(self, field: str = "", *, nullable: bool = False) -> None:
        self._field, self._nullable = field, nullable
        self.__doc__ = None  # ``help`` would repeat this class's under every attribute

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._field = name, self._field or name.removesuffix("_")

    @overload
    def __get__(self, estimator: None, owner: type) -> Self: ...
    @overload
    def __get__(self, estimator: "Estimator", owner: type) -> T: ...
    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        value = getattr(state_of(estimator), self._field)
        if value is None and not self._nullable:
            raise AttributeError(f"This fit gave {owner.__name__} no {self._name}.")
        return value

    def __set__(self, estimator: "Estimator", value: T) -> None:
        estimator.state_ = replace(state_of(estimator), **{self._field: value})


class Estimator(BaseEstimator):
    """An estimator that holds its parameters and, once fitted, ``state_``, and nothing else.

    A subclass declares the type of ``state_``, and a ``Learned`` for each fitted attribute.
    """

    # Parameters of scikit-learn's that only choose how to compute there, and change nothing here.
    _ignored: ClassVar[tuple[str, ...]] = ()
    # Those of which some values would give another model. ``refuse_unsupported`` checks them.
    _only: ClassVar[dict[str, Only]] = {}

    state_: State
    n_features_in_ = Learned[int]()
    feature_names_in_ = Learned[np.ndarray]()

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the ``locals()`` of a constructor as the parameters."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _saved_params(self) -> dict[str, Any]:
        """The parameters as a model file keeps them, which cannot hold functions."""
        return self.get_params(deep=False)

    def _tables(self) -> dict[str, pd.DataFrame]:
        """What a notebook shows of the fitted estimator, by title."""
        learned = inspect.getmembers_static(type(self), lambda own: isinstance(own, Learned))
        names = [name for name, _ in learned] + ["feature_importances_"]
        found = {name: own for name in names if (own := getattr(self, name, None)) is not None}
        return fitted_tables(found, [column.name for column in self.state_.columns])

    def _repr_html_(self) -> str | None:  # type: ignore[override]
        if get_config()["display"] != "diagram":
            return None
        tables = self._tables() if self.__sklearn_is_fitted__() else {}
        return estimator_html_repr(self) + html_tables(tables)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})

    def __getstate__(self) -> dict[str, Any]:
        return on_cpu(super().__getstate__())  # so that a pickle opens where there is no GPU

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))  # which, unlike a pickle, stays on its device
        twin.__dict__ = dict(vars(self))
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "state_" in vars(self)


def state_of(estimator: Any) -> Any:
    """The ``state_`` of a fitted estimator. An unfitted one raises ``NotFittedError``."""
    if "state_" not in vars(estimator):
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' first."
        )
    return estimator.state_
