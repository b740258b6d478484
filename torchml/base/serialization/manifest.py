"""Plain values as JSON and tensors, and back.

A value is JSON's own, or an object whose "is" names its kind. Instances of the package's classes
appear as ``StoredRecord`` and ``StoredEstimator``, so no class is looked up here.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

from torchml.base.serialization.objects import StoredEstimator, StoredRecord, describe
from torchml.core.devices import CPU
from torchml.core.tensors import to_numpy, to_tensor

# A list of texts, integers or floats goes into a tensor from this length on. Safetensors limits
# the JSON to 100 MB.
_LONG = 32
_TEXT_BYTES, _TEXT_LENGTHS = "texts.utf8", "texts.lengths"


def _is_distribution(value: Any) -> bool:
    return isinstance(value, stats.rv_continuous | stats.rv_discrete)


def encode(value: Any) -> tuple[Any, dict[str, Tensor]]:
    """``value`` as JSON's types, and the tensors that those refer to by name."""
    encoder = _Encoder()
    return encoder.write(value), encoder.finished_tensors()


def decode(manifest: Any, tensors: dict[str, Tensor], device: torch.device) -> Any:
    """The value that ``encode`` was given, with its tensors on ``device`` and no class built."""
    return _Decoder(tensors, device).read(manifest)


def tensor_digest(tensor: Tensor) -> tuple[str, bytes]:
    """The type and shape of a tensor as text, and its bytes."""
    return f"{tensor.dtype} {tuple(tensor.shape)}", to_numpy(tensor).tobytes()


class _Encoder:
    """Equal tensors are stored once, and so is each text, however many long lists hold it."""

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}
        self._names: dict[tuple[str, bytes], str] = {}
        self._texts: dict[str, int] = {}

    def finished_tensors(self) -> dict[str, Tensor]:
        if not self._texts:
            return self._tensors
        joined = bytearray("".join(self._texts).encode(errors="surrogatepass"))
        return self._tensors | {
            _TEXT_BYTES: torch.from_numpy(np.frombuffer(joined, np.uint8)),
            _TEXT_LENGTHS: torch.from_numpy(np.fromiter(map(len, self._texts), np.int32)),
        }

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"is": "float", "value": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, pd.Interval):
            return {"is": "interval", "parts": self._list([value.left, value.right, value.closed])}
        if isinstance(value, pd.Period):
            return {"is": "period", "ordinal": value.ordinal, "frequency": value.freqstr}
        if isinstance(value, pd.Timestamp):
            zone = value.tz and str(value.tz)
            return {"is": "timestamp", "time": value.isoformat(), "zone": zone}
        if isinstance(value, pd.Timedelta):
            return {"is": "duration", "length": value.isoformat()}
        if isinstance(value, torch.device | PurePath):
            return str(value)
        if isinstance(value, list | range):
            return self._list(value)
        if isinstance(value, tuple):
            return {"is": "tuple", "items": self._list(value)}
        if isinstance(value, set | frozenset):
            return {"is": "set", "items": self._list(sorted(value, key=repr))}
        if isinstance(value, dict) and len(value) >= _LONG:
            return {"is": "mapping", "parts": self._list([list(value), list(value.values())])}
        if isinstance(value, dict):
            return {"is": "dict", "items": self._list([list(item) for item in value.items()])}
        if isinstance(value, Tensor):
            return {"is": "tensor", "name": self._store(value)}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, pd.Index):
            return {"is": "index", "items": self._list(value.tolist())}
        if isinstance(value, pd.Series):
            return {"is": "series", "parts": self._list([value.tolist(), value.index])}
        if isinstance(value, pd.DataFrame):
            return {"is": "frame", "columns": self.write(value.to_dict("list"))}
        if isinstance(value, np.random.RandomState):
            return {"is": "generator", "state": self.write(value.get_state())}
        if _is_distribution(getattr(value, "dist", None)):
            name, given = value.dist.name, self._list([value.args, value.kwds])
            if type(value.dist) is type(getattr(stats, name, None)):
                return {"is": "distribution", "name": name, "given": given}
        return self._object(describe(value))

    def _list(self, items: Sequence[Any]) -> Any:
        kinds = set(map(type, items)) if len(items) >= _LONG else set()
        if kinds and kinds <= {str, np.str_}:
            numbers = (self._texts.setdefault(text, len(self._texts)) for text in items)
            return {"is": "texts", "name": self._store(np.fromiter(numbers, np.int32))}
        is_whole = kinds == {int} and -(2**63) <= min(items) <= max(items) < 2**63
        if is_whole or kinds == {float}:
            return {"is": "numbers", "name": self._store(np.array(items))}
        return [self.write(item) for item in items]

    def _store(self, values: Tensor | np.ndarray) -> str:
        tensor = to_tensor(values, CPU)
        form, content = tensor_digest(tensor)
        name = self._names.setdefault(
            (form, hashlib.sha256(content).digest()), str(len(self._names))
        )
        if name not in self._tensors:
            self._tensors[name] = tensor.clone(memory_format=torch.contiguous_format)
        return name

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if isinstance(array, np.ma.MaskedArray):
            return {"is": "masked", "parts": self._list([array.data, np.ma.getmaskarray(array)])}
        if array.dtype.kind in "biuf":
            return {"is": "array", "name": self._store(array)}
        kind = "text" if array.dtype.kind == "U" else "objects"
        return {"is": kind, "shape": list(array.shape), "items": self._list(array.ravel().tolist())}

    def _fields(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.write(value) for name, value in values.items()}

    def _object(self, stored: StoredRecord | StoredEstimator) -> dict[str, Any]:
        if isinstance(stored, StoredRecord):
            return {"is": "record", "class": stored.name, "fields": self._fields(stored.fields)}
        params, state = self._fields(stored.params), self._fields(stored.attributes)
        return {"is": "estimator", "class": stored.name, "params": params, "state": state}


@dataclass
class _Decoder:
    tensors: dict[str, Tensor]
    device: torch.device

    @cached_property
    def _texts(self) -> np.ndarray:
        joined = self.tensors[_TEXT_BYTES].numpy().tobytes().decode(errors="surrogatepass")
        bounds = pairwise(accumulate(self.tensors[_TEXT_LENGTHS].tolist(), initial=0))
        return np.fromiter((joined[start:stop] for start, stop in bounds), object)

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["is"]:
            case "float":
                return float(node["value"])
            case "texts":
                return self._texts[self.tensors[node["name"]].numpy()].tolist()
            case "numbers":
                return self.tensors[node["name"]].tolist()
            case "tuple":
                return tuple(self.read(node["items"]))
            case "set":
                return set(self.read(node["items"]))
            case "dict":
                return dict(self.read(node["items"]))
            case "mapping":
                return dict(zip(*self.read(node["parts"]), strict=True))
            case "interval":
                return pd.Interval(*self.read(node["parts"]))
            case "period":
                return pd.Period(ordinal=node["ordinal"], freq=node["frequency"])
            case "timestamp":
                time = pd.Timestamp(node["time"])
                return time.tz_convert(node["zone"]) if node["zone"] else time
            case "duration":
                return pd.Timedelta(node["length"])
            # Copies, so that the model shares no memory with the file or within itself.
            case "tensor":
                return self.tensors[node["name"]].to(self.device, copy=True)
            case "array":
                return self.tensors[node["name"]].numpy().copy()
            case "masked":
                return np.ma.MaskedArray(*self.read(node["parts"]))
            case "text":
                return np.array(self.read(node["items"]), dtype=str).reshape(node["shape"])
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
                return StoredRecord(node["class"], self._fields(node["fields"]))
            case "estimator":
                params, attributes = self._fields(node["params"]), self._fields(node["state"])
                return StoredEstimator(node["class"], params, attributes)
        raise ValueError(f"it holds an unknown kind of value, {node['is']!r}")

    def _fields(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.read(node) for name, node in nodes.items()}
