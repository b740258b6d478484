"""The levels that a table's shares hold, and that its sample lacks."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from torchml.core import processes
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.table.schema import UNSEEN, Schema


class LevelCollector:
    """Reads rows by the sample's schema, and numbers the new levels of the columns ``indices``."""

    def __init__(self, schema: Schema, indices: Iterable[int]) -> None:
        self._schema = schema
        self._new: dict[int, dict[str, int]] = {index: {} for index in indices}

    def read(self, X: pd.DataFrame) -> np.ndarray:
        """The cells (N, D) of ``X``. A new level's code holds in this process alone."""
        cells = self._schema.read(X)
        for index, new in self._new.items():
            column, is_new = self._schema.columns[index], cells[:, index] == UNSEEN
            if is_new.any():
                values = X[column.name][is_new]
                found = column.learn(column.name, values, kind="category")
                codes = np.array([new.setdefault(level, len(new)) for level in found.levels])
                cells[is_new, index] = len(column.levels) + codes[found.read(values).astype(int)]
        return cells

    def agree(self) -> tuple[Schema, dict[int, np.ndarray]]:
        """The schema with all processes' levels, and by column its code for each of this one's."""
        columns, codes = {}, {}
        for index, new in self._new.items():
            column = self._schema.columns[index]
            with processes.together():
                added = sorted(set(chain(*processes.gathered(list(new)))))
            columns[index] = replace(column, levels=(*column.levels, *added))
            ranks, count = pd.Index(added).get_indexer(list(new)), len(column.levels)
            codes[index] = np.concatenate([np.arange(count), count + ranks])
        return self._schema.with_columns(columns), codes


def add_levels(cleaner: TableCleaner, sample: Schema, whole: Schema) -> None:
    """Have a ``cleaner`` that was fitted on the sample know the other levels of the table."""
    state = cleaner.state_
    maps, columns = dict(state.category_maps), {}
    for before, column in zip(sample.columns, whole.columns, strict=True):
        added, own = column.levels[len(before.levels) :], maps.get(column.name)
        if added and own and not own.is_ordered and column.name in state.schema.names:
            levels = tuple(dict.fromkeys([*own.levels, *added]))
            index = state.schema.names.index(column.name)
            maps[column.name] = replace(own, levels=levels)
            columns[index] = replace(state.schema.columns[index], levels=levels)
    cleaner.state_ = replace(state, category_maps=maps, schema=state.schema.with_columns(columns))
