"""Checking arguments that hold one value per row."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy


def as_vector(name: str, values: Any, rows: int | None = None) -> Any:
    """``values`` as a one-dimensional tensor or array. A single column counts as one."""
    if not isinstance(values, Tensor):
        values = to_numpy(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} should be a 1d array, not of shape {tuple(values.shape)}.")
    if rows is not None and len(values) != rows:
        raise InputError(
            f"Found inconsistent numbers of samples: {name} has {len(values)} rows, not {rows}."
        )
    return values


def read_weights(sample_weight: Any, rows: int, name: str = "sample_weight") -> np.ndarray:
    """Row weights as float64, all ones by default."""
    if sample_weight is None:
        return np.ones(rows)
    if np.isscalar(sample_weight) or getattr(sample_weight, "ndim", None) == 0:
        sample_weight = np.full(rows, to_numpy(sample_weight))
    given = to_numpy(as_vector(name, sample_weight, rows))
    weights = np.asarray(pd.to_numeric(given, errors="coerce"), dtype=np.float64)
    wrong = ~np.isfinite(weights) | (weights < 0)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"Weights must be finite numbers and not negative, but {name} holds "
            f"{str(given[row])!r} in {row_label(row, sample_weight)}."
        )
    if not weights.any():
        raise InputError(f"Every weight in {name} is zero. At least one must be non-zero.")
    return weights


def row_label(row: int, values: Any) -> str:
    """Name position ``row`` of ``values`` for a message: by its line, if read from a file."""
    index = values if isinstance(values, pd.Index) else getattr(values, "index", None)
    unit = getattr(index, "name", None)
    return f"{unit} {index[row]}" if unit in ("line", "row") else f"row {row}"  # type: ignore[index]
