"""A table that has been read once, and stays on its device while a search works through it."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.core.tensors import to_numpy, to_tensor
from torchml.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Resident:
    """This package's estimators read any rows of it just as they would those rows of the table.

    Nothing is learned from other rows: the whole table's levels only number the cells.
    """

    values: Tensor  # (N, D) as ``schema`` reads them
    schema: Schema | None = None  # None for a matrix
    index: pd.Index | None = None  # each row's line, if it came from a file

    @classmethod
    def of(cls, table: Any, device: torch.device) -> "Resident":
        if isinstance(table, Resident):
            return replace(table, values=table.values.to(device))
        if not isinstance(table, pd.DataFrame):
            return cls(to_tensor(table, device))
        schema, lines = Schema.learn(table), table.index if table.index.name == "line" else None
        return cls(to_tensor(schema.read(table), device).contiguous(), schema, lines)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> torch.Size:
        return self.values.shape

    def __getitem__(self, rows: np.ndarray | slice) -> "Resident":
        at = rows if isinstance(rows, slice) else to_tensor(rows, self.values.device)
        return Resident(
            self.values[at], self.schema, None if self.index is None else self.index[rows]
        )

    @property
    def categories(self) -> list[int]:
        columns = self.schema.columns if self.schema else ()
        return [place for place, column in enumerate(columns) if column.kind == "category"]

    def own_schema(self) -> Schema | None:
        """The schema with only the levels that these rows hold."""
        if self.schema is None or not self.categories:
            return self.schema
        slots, starts = self._slots()
        held = slots.new_zeros(starts[-1], dtype=torch.bool).index_fill_(0, slots.flatten(), True)
        columns = list(self.schema.columns)
        for place, own in zip(self.categories, np.split(to_numpy(held), starts[1:-1]), strict=True):
            levels = tuple(compress(columns[place].levels, own[1:]))
            columns[place] = replace(columns[place], levels=levels)
        return replace(self.schema, columns=tuple(columns))

    def read_by(self, schema: Schema | None) -> Tensor:
        """The values with the level numbers of ``schema``, which some of its rows gave."""
        if schema is None or self.schema is None or not self.categories:
            return self.values
        codes = [
            code
            for place in self.categories
            for code in (
                np.nan,
                *map(schema.columns[place].code, self.schema.columns[place].levels),
            )
        ]
        values = self.values.clone()
        values[:, self.categories] = to_tensor(codes, values.device)[self._slots()[0]]
        return values

    def _slots(self) -> tuple[Tensor, np.ndarray]:
        """The cells of all categories as places in one list, and where each column's start.

        A column has a place for a missing value, and then one for each level.
        """
        assert self.schema is not None
        starts = np.cumsum([0, *(1 + len(self.schema.columns[p].levels) for p in self.categories)])
        codes = self.values[:, self.categories].nan_to_num_(-1).long()
        return codes.add_(to_tensor(starts[:-1] + 1, codes.device)), starts
