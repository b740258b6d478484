"""The numbers and dates of a fitted table, which encoders pass on beside their own output."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.estimators.state import State
from torchml.core.tensors import to_tensor
from torchml.preprocess.calendar import PARTS, date_parts
from torchml.table.clocks import zone_changes
from torchml.table.schema import Column


def indices_of(state: State, *kinds: str) -> list[int]:
    """The indices of the fitted columns of each of ``kinds`` in turn. A matrix has only numbers."""
    if state.schema is None:
        return list(range(state.n_features_in)) if "number" in kinds else []
    return [index for kind in kinds for index in state.schema.indices(kind)]


def columns_at(values: Tensor, indices: Sequence[int] | np.ndarray) -> Tensor:
    """A copy of some columns. To index by a list would wait for a GPU."""
    at = to_tensor(np.asarray(indices, np.int64), values.device)
    return values.gather(1, at.expand(values.shape[0], -1))


def numeric_features(state: State, cells: DeviceTable) -> Tensor:
    """A float64 copy (N, ·) of the numbers, and then the parts of the dates."""
    indices, dates = indices_of(state, "number"), indices_of(state, "date")
    is_all = len(indices) == cells.shape[1]  # and then a plain copy is much quicker
    numbers = (cells.values.clone() if is_all else columns_at(cells.values, indices)).double()
    if not dates:
        return numbers
    seconds = local = columns_at(cells.values, dates)
    if any(clock and clock.zone for clock in (state.columns[index].clock for index in dates)):
        local = torch.stack([_local(state.columns[i], cells.values[:, i]) for i in dates], 1)
    return torch.cat([numbers, date_parts(seconds, local)], dim=1)


def _local(column: Column, seconds: Tensor) -> Tensor:
    if not (column.clock and column.clock.zone):
        return seconds
    changes, offsets = (to_tensor(own, seconds.device) for own in zone_changes(column.clock.zone))
    return seconds + offsets[torch.searchsorted(changes, seconds.contiguous(), right=True)]


def numeric_names(state: State, names: list[str]) -> list[str]:
    """The names of the ``numeric_features``, given the ``names`` of all input columns."""
    parts = [f"{names[index]} {part}" for index in indices_of(state, "date") for part in PARTS]
    return [names[index] for index in indices_of(state, "number")] + parts
