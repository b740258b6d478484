"""Instances as a class name and plain values, and back. Only listed classes are ever built."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.pipeline import Pipeline

import torchml
from torchml.base.estimators.state import Estimator
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError
from torchml.core.records import STORABLE

_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "PredefinedSplit"),
    *("RepeatedKFold", "RepeatedStratifiedKFold", "LeaveOneOut", "LeaveOneGroupOut"),
)
_BORROWED = {f"sklearn.{name}": getattr(model_selection, name) for name in _SPLITTERS}
_BORROWED["sklearn.Pipeline"] = Pipeline
# All that an estimator holds beside its parameters. ``set_output`` writes the second.
_ATTRIBUTES = ("state_", "_sklearn_output_config")


@dataclass(frozen=True)
class StoredRecord:
    """An instance of a dataclass."""

    name: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class StoredEstimator:
    """An estimator, a pipeline or a splitter. ``params`` go to its constructor."""

    name: str
    params: dict[str, Any]
    attributes: dict[str, Any]


def _allowed(name: str) -> Any:
    """The class that a file may call ``name``, or None."""
    if name not in torchml.__all__:
        return STORABLE.get(name) or _BORROWED.get(name)
    found = getattr(torchml, name)
    return found if isinstance(found, type) and not issubclass(found, Exception) else None


def describe(value: Any) -> StoredRecord | StoredEstimator:
    """What a model file keeps of ``value``. What it holds is left as it is."""
    if dataclasses.is_dataclass(value) and hasattr(value, "for_file"):
        value = value.for_file()  # the record without what a file should not hold
    kind = type(value)
    names = [n for n in (f"sklearn.{kind.__name__}", kind.__name__) if _allowed(n) is kind]
    if not names:
        raise InputError(
            f"A model file cannot hold {kind.__module__}.{kind.__name__}: only torchml's "
            "estimators, pipelines of them and plain values. Of a search, you can save "
            "best_estimator_ alone."
        )
    if dataclasses.is_dataclass(kind):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
        return StoredRecord(names[0], fields)
    if isinstance(value, Estimator):
        attributes = {name: vars(value)[name] for name in _ATTRIBUTES if name in vars(value)}
        return StoredEstimator(names[0], value._saved_params(), attributes)
    if kind is Pipeline:  # whose other parameters do not bear on predictions
        return StoredEstimator(names[0], {"steps": value.steps}, {})
    given = vars(value) | getattr(value, "cvargs", {})
    return StoredEstimator(names[0], {n: given[n] for n in inspect.signature(kind).parameters}, {})


def build(value: Any, device: DeviceLike) -> Any:
    """``value`` with its stored records and estimators made real, to compute on ``device``."""
    if not isinstance(value, StoredRecord | StoredEstimator):
        return map_items(lambda item: build(item, device), value)
    kind = _allowed(value.name)  # first, so that the records that its module imports are known
    if kind is None or dataclasses.is_dataclass(kind) != isinstance(value, StoredRecord):
        raise ValueError(f"it names the class {value.name!r}, which torchml does not have")
    if isinstance(value, StoredRecord):
        return kind(**build(value.fields, device))
    params, attributes = build(value.params, device), build(value.attributes, device)
    if "device" in params:
        params["device"] = device
    if kind is Pipeline:
        params = {"steps": params["steps"]}  # ``memory`` would name a cache of pickles
    estimator = kind(**params)
    if set(attributes) - set(_ATTRIBUTES if isinstance(estimator, Estimator) else ()):
        raise ValueError(f"it sets attributes that {value.name} does not have")
    if "state_" in attributes:
        state = attributes["state_"]
        if not isinstance(state, _declared_state(kind)) or not state.is_sound():
            raise ValueError(f"the parts of its {value.name} do not fit together")
    vars(estimator).update(attributes)
    return estimator


def _declared_state(kind: type) -> Any:
    declared = (inspect.get_annotations(own).get("state_") for own in kind.__mro__)
    return next(filter(None, declared))


def map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """A container with ``function`` applied to its items. Any other value is returned as it is."""
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        is_plain = set(map(type, value)) <= {str, int, float}
        return value if is_plain else type(value)(map(function, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        result = value.copy()
        items = map_items(function, np.asarray(value).ravel().tolist())
        np.asarray(result)[...] = np.fromiter(items, object).reshape(value.shape)
        return result
    return value
