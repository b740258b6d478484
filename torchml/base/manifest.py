"""Estimators as JSON and tensors, and back.

A value is JSON's own, or an object whose "is" names its kind. Only the classes listed here and
in the package's two maps are ever built.
"""

import dataclasses
import inspect
import math
from importlib import import_module
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from sklearn import model_selection
from sklearn.pipeline import Pipeline
from torch import Tensor

import torchml
from torchml.base.estimator import TableEstimator
from torchml.core.devices import CPU, DeviceLike, resolve_device
from torchml.core.errors import InputError
from torchml.core.tensors import to_tensor

_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "PredefinedSplit"),
    *("RepeatedKFold", "RepeatedStratifiedKFold", "LeaveOneOut", "LeaveOneGroupOut"),
)
_BORROWED = {f"sklearn.{name}": getattr(model_selection, name) for name in _SPLITTERS}
_BORROWED["sklearn.Pipeline"] = Pipeline


def _allowed(name: str) -> Any:
    """The class that a file may call ``name``, or None."""
    home = torchml._HOMES.get(name) or torchml._PARTS.get(name)
    found = getattr(import_module(home), name) if home else _BORROWED.get(name)
    return found if isinstance(found, type) else None


def _is_state(name: str, kind: type) -> bool:
    return (name.startswith("_") or name.endswith("_")) and not hasattr(kind, name)


def _is_distribution(value: Any) -> bool:
    return isinstance(value, stats.rv_continuous | stats.rv_discrete)


def _by_name(metric: Any) -> Any:
    if isinstance(metric, list | tuple):
        return list(map(_by_name, metric))
    return getattr(metric, "__name__", "custom") if callable(metric) else metric


class Writer:
    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"is": "float", "value": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, torch.device | PurePath):
            return str(value)
        if isinstance(value, list | range):
            return [self.write(item) for item in value]
        if isinstance(value, tuple):
            return {"is": "tuple", "items": self.write(list(value))}
        if isinstance(value, set | frozenset):
            return {"is": "set", "items": self.write(sorted(value, key=repr))}
        if isinstance(value, dict):
            return {"is": "dict", "items": self.write([list(item) for item in value.items()])}
        if isinstance(value, Tensor):
            return {"is": "tensor", "name": self._store(value)}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, pd.Index):
            return {"is": "index", "items": self.write(value.tolist())}
        if isinstance(value, pd.Series):
            return {"is": "series", "parts": self.write([value.tolist(), value.index])}
        if isinstance(value, pd.DataFrame):
            return {"is": "frame", "columns": self.write(value.to_dict("list"))}
        if isinstance(value, np.random.RandomState):
            return {"is": "generator", "state": self.write(value.get_state())}
        if _is_distribution(getattr(value, "dist", None)):
            name, given = value.dist.name, self.write([value.args, value.kwds])
            if type(value.dist) is type(getattr(stats, name, None)):
                return {"is": "distribution", "name": name, "given": given}
        return self._object(value)

    def _store(self, tensor: Tensor) -> str:
        name = str(len(self.tensors))
        self.tensors[name] = tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        return name

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if isinstance(array, np.ma.MaskedArray):
            parts = [array.data, np.ma.getmaskarray(array)]
            return {"is": "masked", "parts": self.write(parts)}
        if array.dtype.kind in "biuf":
            return {"is": "array", "name": self._store(to_tensor(array, CPU))}
        items = self.write(array.ravel().tolist())
        kind = "text" if array.dtype.kind == "U" else "objects"
        return {"is": kind, "shape": list(array.shape), "items": items}

    def _object(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        if dataclasses.is_dataclass(kind) and _allowed(kind.__name__) is kind:
            fields = {f.name: self.write(getattr(value, f.name)) for f in dataclasses.fields(value)}
            return {"is": "record", "class": kind.__name__, "fields": fields}
        names = [n for n in (kind.__name__, f"sklearn.{kind.__name__}") if _allowed(n) is kind]
        if not names:
            raise InputError(
                f"A model file cannot hold {kind.__module__}.{kind.__name__}: only torchml's "
                "estimators, pipelines of them and plain values. Of a search, you can save "
                "best_estimator_ alone."
            )
        given = vars(value) | getattr(value, "cvargs", {})
        params = {name: given[name] for name in inspect.signature(kind).parameters}
        if kind is Pipeline:
            params = {"steps": value.steps}
        if callable(params.get("loss")):  # predictions do not need it
            params["loss"] = "custom"
        if kind.__name__ == "AutoModel":
            params["metric"] = _by_name(params["metric"])
        own = names[0] not in _BORROWED
        state = {name: v for name, v in vars(value).items() if own and _is_state(name, kind)}
        return {
            "is": "estimator",
            "class": names[0],
            "params": {name: self.write(item) for name, item in params.items()},
            "state": {name: self.write(item) for name, item in state.items()},
        }


class Reader:
    def __init__(self, tensors: dict[str, Tensor], device: DeviceLike) -> None:
        self._tensors, self._device = tensors, device

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["is"]:
            case "float":
                return float(node["value"])
            case "tuple":
                return tuple(self.read(node["items"]))
            case "set":
                return set(self.read(node["items"]))
            case "dict":
                return dict(self.read(node["items"]))
            case "tensor":
                return self._tensors[node["name"]].to(resolve_device(self._device))
            case "array":
                return self._tensors[node["name"]].numpy()
            case "masked":
                return np.ma.MaskedArray(*self.read(node["parts"]))
            case "text":
                return np.array(node["items"], dtype=str).reshape(node["shape"])
            case "objects":
                return np.fromiter(self.read(node["items"]), object).reshape(node["shape"])
            case "index":
                return pd.Index(self.read(node["items"]))
            case "series":
                return pd.Series(*self.read(node["parts"]))
            case "frame":
                return pd.DataFrame(self.read(node["columns"]))
            case "generator":
                generator = np.random.RandomState()
                generator.set_state(self.read(node["state"]))
                return generator
            case "distribution" if _is_distribution(family := getattr(stats, node["name"])):
                arguments, options = self.read(node["given"])
                return family(*arguments, **options)
            case "record":
                return self._record(node)
            case "estimator":
                return self._estimator(node)
        raise ValueError(f"it holds an unknown kind of value, {node['is']!r}")

    def _fields(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.read(node) for name, node in nodes.items()}

    def _kind(self, node: dict[str, Any]) -> Any:
        kind = _allowed(node["class"])
        if kind is None or dataclasses.is_dataclass(kind) != (node["is"] == "record"):
            raise ValueError(f"it names the class {node['class']!r}, which torchml does not have")
        return kind

    def _record(self, node: dict[str, Any]) -> Any:
        return self._kind(node)(**self._fields(node["fields"]))

    def _estimator(self, node: dict[str, Any]) -> Any:
        kind = self._kind(node)
        params = self._fields(node["params"])
        if "device" in params:
            params["device"] = self._device
        if kind is Pipeline:
            params = {"steps": params["steps"]}  # ``memory`` would name a cache of pickles
        estimator = kind(**params)
        if not all(_is_state(name, kind) for name in node["state"]):
            raise ValueError(f"it sets attributes that {node['class']} does not have")
        vars(estimator).update(self._fields(node["state"]))
        if isinstance(estimator, TableEstimator) and node["state"] and not estimator._is_sound():
            raise ValueError(f"the parts of its {node['class']} do not fit together")
        return estimator
