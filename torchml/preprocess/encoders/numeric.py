"""The numbers and dates of a fitted table, which encoders pass on beside their own output."""

import torch
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.estimators.state import State
from torchml.preprocess.calendar import PARTS, date_parts
from torchml.table.clocks import zone_changes
from torchml.table.schema import Column


def indices_of(state: State, *kinds: str) -> list[int]:
    """The indices of the fitted columns of each of ``kinds`` in turn. A matrix has only numbers."""
    if state.schema is None:
        return list(range(state.n_features_in)) if "number" in kinds else []
    return [index for kind in kinds for index in state.schema.indices(kind)]


def numeric_features(state: State, cells: DeviceTable) -> Tensor:
    """A float64 copy (N, ·) of the numbers, and then the parts of the dates."""
    indices, dates = indices_of(state, "number"), indices_of(state, "date")
    is_all = len(indices) == cells.shape[1]  # and then a plain copy is much quicker
    numbers = (cells.values.clone() if is_all else cells.values[:, indices]).double()
    if not dates:
        return numbers
    local = [_local(state.columns[index], cells.values[:, index]) for index in dates]
    return torch.cat([numbers, date_parts(cells.values[:, dates], torch.stack(local, 1))], dim=1)


def _local(column: Column, seconds: Tensor) -> Tensor:
    if not (column.clock and column.clock.zone):
        return seconds
    changes, offsets = map(seconds.new_tensor, zone_changes(column.clock.zone))
    return seconds + offsets[torch.searchsorted(changes, seconds.contiguous(), right=True)]


def numeric_names(state: State, names: list[str]) -> list[str]:
    """The names of the ``numeric_features``, given the ``names`` of all input columns."""
    parts = [f"{names[index]} {part}" for index in indices_of(state, "date") for part in PARTS]
    return [names[index] for index in indices_of(state, "number")] + parts
