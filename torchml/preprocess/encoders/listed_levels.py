"""The base of the encoders that take the levels of their columns as an option."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from torchml.base.data.device_table import DeviceTable
from torchml.core.errors import InputError, check_choice, listing
from torchml.preprocess.encoders.base import LevelEncoder
from torchml.table.column_names import column_indices
from torchml.table.schema import UNSEEN, Column

Categories = str | Sequence[Sequence[Any]] | Mapping[Any, Sequence[Any]]


class ListedLevelsEncoder(LevelEncoder):
    """An encoder whose levels the user may list."""

    categories: Categories

    def _listed_levels(self, table: DeviceTable) -> dict[int, Sequence[Any]]:
        if isinstance(self.categories, str):
            check_choice("categories", self.categories, ("auto",))
            return {}
        if isinstance(self.categories, Mapping):
            indices = column_indices("categories", list(self.categories), table)
            return dict(zip(indices, self.categories.values(), strict=True))
        if len(self.categories) != table.shape[1] or any(map(np.isscalar, self.categories)):
            raise InputError(
                f"categories must be a list of levels for each of the {table.shape[1]} columns, "
                "or a dict of such lists by column."
            )
        return dict(enumerate(self.categories))

    def _column_overrides(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        columns = {}
        for index, levels in self._listed_levels(table).items():
            seen = self.state_.columns[index]
            column = Column.of_levels(seen.name, [level for level in levels if not pd.isna(level)])
            if len(set(column.levels)) < len(column.levels):
                raise InputError(f"The categories of column {seen.name!r} repeat a level.")
            absent = [label for label in seen.labels().tolist() if column.code(label) == UNSEEN]
            if absent and self._needs_every_level():
                raise InputError(
                    f"Column {seen.name!r} holds {listing(absent)}, which its categories lack."
                )
            columns[index] = column
        return columns

    def _needs_every_level(self) -> bool:
        """Whether it refuses training rows that hold a level which is not listed."""
        return False
