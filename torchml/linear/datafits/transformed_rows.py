"""Rows whose features are computed from another table's, a tile at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from torchml.base.data.rows import Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class TransformedRows(Rows):
    """Rows whose features pass through ``transform`` whenever they are read."""

    transform: Callable[[Any], Tensor]
    output_width: int

    @classmethod
    def of(cls, rows: Rows, transform: Callable[[Any], Tensor], width: int) -> "TransformedRows":
        shared = rows.source, rows.index, rows.target, rows.weights
        return cls(*shared, transform=transform, output_width=width)

    @property
    def width(self) -> int:
        return self.output_width

    def features(self, rows: slice = slice(None)) -> Tensor:
        return self.transform(super().features(rows))
