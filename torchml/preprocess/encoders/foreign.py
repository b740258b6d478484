"""Another library's transformer as the encoder of some categories."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import as_table
from torchml.base.estimators.state import State, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.encoders.base import LevelEncoder, TrainingData

_UNSEEN_LEVEL = "(unseen level)"


@fitted_state
class ForeignEncoderState(State):
    """The fitted transformer, which no model file can hold."""

    transformer: Any
    width: int


class ForeignEncoder(LevelEncoder):
    """Hands ``transformer`` a frame of the levels as text, and classes as their numbers.

    Cross-fitting is left to its ``fit_transform``.
    """

    state_: ForeignEncoderState

    def __init__(self, transformer: Any, *, device: DeviceLike = "auto") -> None:
        self._keep(locals())

    transformer: Any

    def _learn(self, data: TrainingData) -> Matrix:
        fitted, y = clone(self.transformer), None
        if data.target is not None:
            y = data.target.values.astype(np.int64 if data.target.class_count else np.float64)
        is_weighted = has_fit_parameter(fitted, "sample_weight")
        weights = {"sample_weight": to_numpy(data.weights)} if is_weighted else {}
        rows = self._numbers(fitted.fit_transform(_levels(data.cells), y, **weights), data.cells)
        self._store(ForeignEncoderState(transformer=fitted, width=rows.shape[1]))
        return rows

    def _encode(self, cells: DeviceTable) -> Matrix:
        return self._numbers(self.state_.transformer.transform(_levels(cells)), cells)

    def _numbers(self, output: Any, cells: DeviceTable) -> Matrix:
        device = cells.values.device
        if scipy.sparse.issparse(output):
            return Sparse.of(as_table(output)).to(device).double()
        try:
            numbers = np.array(output, np.float64).reshape(len(cells), -1)
        except (TypeError, ValueError):
            raise InputError(
                f"The encoder {self.transformer!r} must give a row of numbers for each row of "
                f"column {cells.columns[0].name!r}."
            ) from None
        return to_tensor(numbers, device, torch.float64)

    def _output_names(self, names: list[str]) -> list[str]:
        return [f"{'_'.join(names)}_{output}" for output in range(self.state_.width)]


def _levels(cells: DeviceTable) -> pd.DataFrame:
    labels = (np.array([np.nan, _UNSEEN_LEVEL, *own.levels], object) for own in cells.columns)
    columns = {
        column.name: own[to_numpy(cells.slots(index)[0])]
        for index, (column, own) in enumerate(zip(cells.columns, labels, strict=True))
    }
    return pd.DataFrame(columns, dtype=object)
