"""Rows that take some of the user's columns from one row, and the others from another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.inputs.columns import with_own_levels
from torchml.auto.inputs.prepared import PreparedRows
from torchml.auto.inputs.sources import builder_state, column_sources
from torchml.base.data.device_table import DeviceTable
from torchml.table.schema import Schema


class Hybrids:
    """The N rows to explain and then the B rows of the background, as one prepared table.

    Attributes
    ----------
    players : list of str
        The P columns of the user's among which a prediction is shared.
    sources : list of list of int
        For each prepared column, the players that it is made from.
    """

    def __init__(
        self, predictor: Predictor, reader: Any, rows: PreparedRows, background: PreparedRows
    ) -> None:
        """``reader`` is the first step of a member."""
        known, self._builder = reader.state_, builder_state(predictor)
        schema = known.schema or Schema(known.columns, named=False)
        table = _stacked([with_own_levels(own.frame, schema) for own in (rows, background)])
        self.table = DeviceTable(table.values, known.schema and table.schema)
        self.background = torch.arange(len(rows.frame), len(table))
        by_name = column_sources(self._builder)
        made_from = [by_name.get(name, [name]) for name in schema.names]
        self.players = list(dict.fromkeys(name for own in made_from for name in own))
        place = {name: index for index, name in enumerate(self.players)}
        self.sources = [[place[name] for name in own] for own in made_from]
        self._owners = torch.tensor([own[0] if own else 0 for own in self.sources])
        self._mixed = {schema.names[i]: i for i, own in enumerate(self.sources) if len(own) > 1}
        self._cells = {
            name: (pd.concat([own, background.cells[name]], ignore_index=True), place[source])
            for name, own in rows.cells.items()
            if self._mixed and (source := by_name.get(name, [name])[0]) in place
        }

    def rows(self, indices: Tensor) -> DeviceTable:
        return DeviceTable(self.table.values[indices], self.table.schema)

    def differ(self, rows: Tensor, others: Tensor) -> Tensor:
        """Whether each player (n, m, P) may differ between each of ``rows`` and of ``others``."""
        here, there = self.table.values[rows, None], self.table.values[others]
        unequal = ((here != there) & ~(here.isnan() & there.isnan())).double()
        counts = unequal.new_zeros(*unequal.shape[:2], len(self.players))
        counts[..., [own for index in self._mixed.values() for own in self.sources[index]]] = 1
        return counts.index_add_(2, self._owners, unequal) > 0

    def mix(self, rows: Tensor, others: Tensor, kept: Tensor) -> DeviceTable:
        """M hybrids, with the players that are ``kept`` (M, P) from ``rows`` (M,)."""
        values = self.table.values
        mixed = values[rows].where(kept[:, self._owners], values[others])
        if self._mixed and self._builder:
            donors = rows[:, None].where(kept, others[:, None]).numpy()
            cells = {
                name: own.take(donors[:, player]).reset_index(drop=True)
                for name, (own, player) in self._cells.items()
            }
            formulas = replace(self._builder, lags=None, pools={}, kept=(), added=(*self._mixed,))
            for name, built in formulas.apply(cells).items():
                mixed[:, self._mixed[name]] = torch.from_numpy(np.array(built, float))
        return DeviceTable(mixed, self.table.schema)


def _stacked(tables: Sequence[DeviceTable]) -> DeviceTable:
    """The rows of tables that differ only in their levels."""
    first, columns = tables[0], {}
    assert first.schema is not None
    for index in first.categories:
        each = [own.columns[index] for own in tables]
        levels = tuple(dict.fromkeys(level for own in each for level in own.levels))
        is_numeric = bool(levels) and all(own.numeric for own in each if own.levels)
        columns[index] = replace(each[0], levels=levels, numeric=is_numeric)
    schema = first.schema.with_columns(columns)
    return DeviceTable(torch.cat([own.read_by(schema) for own in tables]), schema)
