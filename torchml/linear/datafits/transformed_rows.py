"""Rows whose features are made from another table's, a tile at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from torchml.base.data.rows import Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived(Rows):
    derive: Callable[[Any], Tensor]
    derived_width: int

    @classmethod
    def of(cls, rows: Rows, derive: Callable[[Any], Tensor], width: int) -> "Derived":
        given = rows.source, rows.index, rows.target, rows.weights
        return cls(*given, derive=derive, derived_width=width)

    @property
    def width(self) -> int:
        return self.derived_width

    def features(self, rows: slice = slice(None)) -> Tensor:
        return self.derive(super().features(rows))
