"""The names of the columns of the plain arrays that transformers return.

A pipeline hands the next step only the array. The names are kept beside it for as long as it lives,
so that the array stays what scikit-learn gives, and a model can still name its inputs.
"""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from torchml.table.schema import Column, Schema

_namers: dict[int, Callable[[], Iterable[str]]] = {}  # by the identity of the array


def name_columns(array: np.ndarray, names: Callable[[], Iterable[str]]) -> None:
    """Note what gives the ``names`` of the columns of ``array``, should anything ask."""
    _namers[id(array)] = names
    weakref.finalize(array, _namers.pop, id(array), None)


def noted_schema(table: Any) -> Schema | None:
    """The columns of an array whose names were noted. Later tables still go by position."""
    if (names := _namers.get(id(table))) is None:
        return None
    columns = tuple(Column(name, "number") for name in names())
    return Schema(columns, named=False) if len(columns) == table.shape[1] else None
