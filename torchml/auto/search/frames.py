"""Giving a table, as the workflow has read it, to an estimator of another library."""

from typing import Any

import numpy as np
import pandas as pd

from torchml.base.data.device_table import DeviceTable
from torchml.core.devices import DeviceLike
from torchml.core.records import storable
from torchml.core.sparse import Matrix
from torchml.core.tensors import to_numpy
from torchml.preprocess.encoders.base import Encoder, TrainingData
from torchml.table.schema import Column


@storable
class FrameReader(Encoder):
    """Reads columns as they were at fit, and gives them as a data frame; a matrix, as an array.

    Parameters
    ----------
    categorical : list of int, default=None
        Columns of numbers that are categories.
    device : str or torch.device, default="auto"
        Where the table is read.
    """

    def __init__(self, categorical: list[int] | None = None, device: DeviceLike = "auto") -> None:
        self._keep(locals())

    categorical: list[int] | None

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Any:
        """Learn the columns of ``X``, and give its rows."""
        return self.fit(X).transform(X)

    def transform(self, X: Any) -> Any:
        """Give the rows ``X``. Categories keep their own values, unseen ones too."""
        self._check_fitted()
        cells = self._read_cells(X)
        values = np.array(to_numpy(cells.values))  # a copy, which the next step may change
        if cells.schema is None:
            return values
        pairs = zip(cells.columns, values.T, strict=True)
        frame = pd.DataFrame({column.name: _decoded(column, own) for column, own in pairs})
        return frame if cells.schema.named else frame.set_axis(range(frame.shape[1]), axis=1)

    def _check_options(self) -> None:
        """It has none that could be out of range."""

    def _as_categories(self, table: Any) -> list[int]:
        return self.categorical or []

    def _column_overrides(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        return {index: Column(table.columns[index].name, "text") for index in table.categories}

    def _learn(self, data: TrainingData) -> None:
        """The columns are all that there is to learn."""

    def _encode(self, cells: DeviceTable) -> Matrix:
        return cells.values

    def _output_names(self, names: list[str]) -> list[str]:
        return names


def _decoded(column: Column, values: np.ndarray) -> Any:
    if column.kind == "date":
        return pd.to_datetime(values, unit="s")
    if column.kind != "category":
        return values
    return pd.Series(column.labels()).reindex(np.nan_to_num(values, nan=-1).astype(int)).to_numpy()
