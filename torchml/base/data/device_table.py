"""A table that has been read once, and stays on its device while a search works through it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from torchml.base.data.cache import TransformCache
from torchml.core.tensors import to_numpy, to_tensor
from torchml.table.schema import UNSEEN, Column, Schema

# A category has a slot for a missing value, one for an unseen level, and then its levels.
MISSING_SLOT, FIRST_LEVEL = 0, 2
# For the values of a table, the rows in each slot of each category. Counting waits for the device,
# so what is made of the same rows takes its counts from these.
_SLOT_COUNTS = WeakTensorKeyDictionary()


def matrix_columns(width: int) -> tuple[Column, ...]:
    """The columns of a table that has no names."""
    return tuple(Column(f"x{index}", "number") for index in range(width))


def _slots_of(codes: Tensor) -> Tensor:
    return (codes + FIRST_LEVEL).nan_to_num_(MISSING_SLOT).long()


@dataclass(frozen=True, eq=False)
class DeviceTable:
    """A table as float64 on a device, with the schema that gives the numbers their meaning.

    This package's estimators read any rows of it just as they would those rows of the table.
    Nothing is learned from other rows: the whole table's levels only number the cells.
    """

    values: Tensor  # (N, D) as ``schema`` reads them
    schema: Schema | None = None  # None for a matrix
    index: pd.Index | None = None  # each row's line, if it came from a file
    cache: TransformCache = field(
        default_factory=TransformCache
    )  # shared by all that is taken from one table
    path: tuple[Any, ...] = ()  # the steps that took this from that table

    @classmethod
    def of(
        cls, table: Any, device: torch.device, categorical: Collection[int] = ()
    ) -> "DeviceTable":
        """Read ``table``. The columns at ``categorical`` become categories, whatever they hold."""
        if isinstance(table, pd.DataFrame):
            schema = Schema.learn(table, categorical)
            lines = table.index if table.index.name == "line" else None
            return cls(to_tensor(schema.read(table), device).contiguous(), schema, lines)
        if not isinstance(table, DeviceTable):
            table = cls(to_tensor(table, device))
        elif table.values.device != device:
            table = cls(table.values.to(device), table.schema, table.index)
        return table._with_categories(sorted(set(categorical) - set(table.categories)))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> torch.Size:
        return self.values.shape

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.schema.columns if self.schema else matrix_columns(self.shape[1])

    @property
    def categories(self) -> list[int]:
        return self.schema.indices("category") if self.schema else []

    def __getitem__(self, rows: np.ndarray | slice) -> "DeviceTable":
        at = rows if isinstance(rows, slice) else to_tensor(rows, self.values.device)
        index = None if self.index is None else self.index[rows]
        return DeviceTable(self.values[at], self.schema, index, self.cache, (*self.path, rows))

    def select(self, indices: Sequence[int]) -> "DeviceTable":
        columns = self.columns
        schema = Schema(tuple(columns[index] for index in indices), named=True)
        values, counts = self._cells(indices), _SLOT_COUNTS.get(self.values, {})
        _SLOT_COUNTS[values] = {
            new: counts[old] for new, old in enumerate(indices) if old in counts
        }
        return DeviceTable(values, schema, self.index)

    def _cells(self, indices: Sequence[int]) -> Tensor:
        return self.values[:, to_tensor(np.array(indices, np.int64), self.values.device)]

    def slots(self, index: int) -> tuple[Tensor, int]:
        """The slot (N,) of each cell of a category, and how many slots it has."""
        return _slots_of(self.values[:, index]), FIRST_LEVEL + len(self.columns[index].levels)

    def all_slots(self, indices: Sequence[int]) -> tuple[Tensor, np.ndarray]:
        """The slots (N, len(indices)) of several categories in one list, and where each starts."""
        columns = self.columns
        starts = np.cumsum([0, *(FIRST_LEVEL + len(columns[p].levels) for p in indices)])
        slots = _slots_of(self._cells(indices))
        return slots.add_(to_tensor(starts[:-1], slots.device)), starts

    def slot_counts(self, indices: Sequence[int]) -> list[np.ndarray]:
        """For each of several categories, the rows in each slot."""
        known, columns = _SLOT_COUNTS.setdefault(self.values, {}), self.columns
        if any(len(known.get(p, ())) != FIRST_LEVEL + len(columns[p].levels) for p in indices):
            counted = sorted({*indices, *self.categories})
            slots, starts = self.all_slots(counted)
            counts = slots.new_zeros(starts[-1])
            counts.scatter_add_(0, slots.flatten(), slots.new_ones(1).expand(slots.numel()))
            known.update(zip(counted, np.split(to_numpy(counts), starts[1:-1]), strict=True))
        return [known[index].copy() for index in indices]

    def own_schema(self) -> Schema | None:
        """The schema with only the levels that these rows hold."""
        columns = {}
        for index, counts in zip(self.categories, self.slot_counts(self.categories), strict=True):
            column, held = self.columns[index], counts[FIRST_LEVEL:] > 0
            if not held.all():
                columns[index] = replace(column, levels=tuple(compress(column.levels, held)))
        return self.schema and self.schema.with_columns(columns)

    def read_by(self, schema: Schema | None) -> Tensor:
        """The values with the level numbers of ``schema``, which other rows may have given."""
        if schema is None:
            return self.values
        indices = [p for p in self.categories if self.columns[p] != schema.columns[p]]
        if not indices:
            return self.values
        codes = [
            np.array([np.nan, UNSEEN, *map(schema.columns[index].code, self._labels(index))])
            for index in indices
        ]
        values, counts = self.values.clone(), dict(_SLOT_COUNTS.get(self.values, {}))
        recoded = to_tensor(np.concatenate(codes), values.device)[self.all_slots(indices)[0]]
        values[:, to_tensor(indices, values.device)] = recoded
        for index, own in zip(indices, codes, strict=True):
            column, before = schema.columns[index], counts.pop(index, ())
            if column.kind == "category" and len(before) == len(own):
                counts[index] = np.zeros(FIRST_LEVEL + len(column.levels), np.int64)
                np.add.at(counts[index], _slots_of(torch.from_numpy(own)).numpy(), before)
        _SLOT_COUNTS[values] = counts
        return values

    def _labels(self, index: int) -> Sequence[Any]:
        column = self.columns[index]
        return column.labels().tolist() if column.numeric else column.levels

    def _with_categories(self, indices: list[int]) -> "DeviceTable":
        if not indices:
            return self
        values, columns = self.values.to(torch.float64, copy=True), list(self.columns)
        for index in indices:
            cells = self.values[:, index]
            cells = cells.byte() if cells.dtype == torch.bool else cells
            is_known = ~cells.isnan()
            distinct, codes = torch.unique(cells[is_known], return_inverse=True)
            values[:, index].masked_scatter_(is_known, codes.double())
            columns[index] = Column.of_levels(columns[index].name, distinct.tolist())
        schema = Schema(tuple(columns), bool(self.schema and self.schema.named))
        return DeviceTable(values, schema, self.index, self.cache, (*self.path, indices))
