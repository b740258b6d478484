"""The base of the encoders that read the text in each cell."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from torchml.base.data.device_table import DeviceTable
from torchml.core.errors import InputError
from torchml.preprocess.encoders.base import LevelEncoder
from torchml.table.schema import Column


class TextEncoder(LevelEncoder):
    """An encoder of the cells' text, which stores no cell. It also takes one column as a list."""

    def _table(self, X: Any) -> Any:
        if isinstance(X, str):
            raise InputError(f"{type(self).__name__} takes a list of texts, not a single one.")
        if isinstance(X, pd.Series):
            X = X.to_frame() if isinstance(X.name, str) else X.to_frame(0)
        elif (
            isinstance(X, list | tuple)
            and X
            and not isinstance(X[0], Mapping)
            and self._is_column(X)
        ):
            X = pd.Series(X, dtype=object).to_frame()
        elif isinstance(X, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
            X = pd.Series(X).to_frame(0) if X.ndim == 1 and X.dtype.kind in "OUT" else X
        return super()._table(X)

    def _is_column(self, cells: Any) -> bool:
        return np.ndim(cells[0]) == 0

    def _column_overrides(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        return {index: Column(column.name, "text") for index, column in enumerate(table.columns)}
