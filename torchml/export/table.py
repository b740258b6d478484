"""The table that one step of a model hands to the next."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT
from torchml.base.estimators.state import state_of
from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy
from torchml.export.graph import Value, side_by_side, total
from torchml.export.sources import Dense, Input, OneHot, Rule, Source
from torchml.table.clocks import zone_changes
from torchml.table.schema import Column


@dataclass(frozen=True)
class Field:
    """One column of a table: the column at ``index`` of its ``source``."""

    source: Source
    index: int = 0
    name: str | None = None

    def numbers(self) -> Value:
        return self.source.numbers([self.index])

    def as_read(self) -> Value:
        """The cells (N, 1) as ``Column.read`` gives them, with times in UTC."""
        if isinstance(self.source, Input) and self.source.kind == "local date":
            raise InputError(
                f"Cannot export a formula or a missing value of column {self.name!r}: each of its "
                "times has an offset from UTC, which a graph is not given. Fit on times in a named "
                "zone, or on local times with none."
            )
        return self.numbers()

    def local_time(self, column: Column) -> Value:
        """The cells (N, 1) as ``column.read_local`` gives them."""
        seconds = self.numbers()
        if not (column.clock and column.clock.zone):
            return seconds
        changes, offsets = zone_changes(column.clock.zone)
        passed = seconds.then("GreaterOrEqual", np.r_[-np.inf, changes]).double()
        return seconds + passed.times(np.diff(offsets, prepend=0)[:, None])

    def look_up(self, known: Sequence[str], rule: Rule) -> Value:
        return self.source.look_up(self.index, known, rule)

    def by_slot(self, column: Column, table: Any) -> Value:
        """For each cell, the row of ``table`` at its slot in the category ``column``."""

        def slots(cells: Any) -> np.ndarray:
            return np.nan_to_num(column.read(cells) + FIRST_LEVEL, nan=MISSING_SLOT)

        return self.look_up(column.levels, slots).rows_of(table)


@dataclass(frozen=True)
class Table:
    """Columns of a graph, which become one matrix only when a step needs that."""

    fields: tuple[Field, ...] = ()

    @classmethod
    def of(cls, source: Dense | OneHot) -> Self:
        return cls(tuple(Field(source, index) for index in range(source.width)))

    @classmethod
    def dense(cls, values: Value, width: int) -> Self:
        return cls.of(Dense(values, width))

    @classmethod
    def joined(cls, tables: Iterable["Table"]) -> Self:
        return cls(tuple(field for table in tables for field in table.fields))

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, index: int) -> Field:
        return self.fields[index]

    def select(self, indices: Iterable[int]) -> "Table":
        return Table(tuple(self.fields[index] for index in indices))

    def has(self, names: Iterable[str]) -> bool:
        return {field.name for field in self.fields} >= set(names)

    def matched(self, names: Sequence[str], by_name: bool = True) -> "Table":
        """The columns ``names``: by name if it has them all, and else by position."""
        if by_name and self.has(names):
            named = {field.name: field for field in self.fields}
            return Table(tuple(named[name] for name in names))
        if len(names) != len(self):
            raise InputError(
                f"Cannot export this model: a step takes {len(names)} columns but gets {len(self)}."
            )
        return Table(tuple(replace(f, name=n) for f, n in zip(self.fields, names, strict=True)))

    def read_by(self, estimator: Any) -> "Table":
        """The columns that a fitted ``TableEstimator`` reads, in its order."""
        state = state_of(estimator)
        columns, schema = state.columns, state.schema
        table = self.matched([column.name for column in columns], bool(schema and schema.named))
        for field, column in zip(table.fields, columns, strict=True):
            field.source.expect(column, is_needed=True)
        return table

    def _runs(self) -> Iterator[tuple[Source, list[int]]]:
        """Each stretch of columns that share a source, as that source and their indices in it."""
        for source, fields in groupby(self.fields, lambda field: field.source):
            yield source, [field.index for field in fields]

    def numbers(self) -> Value:
        """The matrix (N, D)."""
        return side_by_side([source.numbers(indices) for source, indices in self._runs()])

    def times(self, weights: Any) -> Value:
        """The matrix times ``weights`` (D, K), with a look-up for each one-hot block."""
        weights = to_numpy(weights).astype(np.float64)
        is_hot = np.array([isinstance(field.source, OneHot) for field in self.fields])
        parts, hot, start = [], weights[is_hot], 0
        if not is_hot.all():
            parts.append(self.select(np.flatnonzero(~is_hot)).numbers().times(weights[~is_hot]))
        for source, indices in self.select(np.flatnonzero(is_hot))._runs():
            assert isinstance(source, OneHot)
            parts.append(source.times(indices, hot[start : (start := start + len(indices))]))
        return total(parts)
