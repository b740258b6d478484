"""How the columns and the target are presented to the network of a ``NeuralEmbedder``."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.base.estimators.state import State
from torchml.core.records import storable
from torchml.neural.network import Inputs, Network
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.encoders.numeric import indices_of, numeric_features

CLIP = 5.0  # the furthest that the network sees a number from its mean, in standard deviations
# With few levels and many rows in each, a vector says next to nothing about any one row's target.
_FEW_LEVELS, _MANY_ROWS = 100, 100


@dataclass(frozen=True)
class ColumnGroup:
    """Categories that share one table of vectors, so that one look-up serves them all."""

    indices: list[int]
    width: int
    is_sparse: bool  # whether the levels are so many or so rare that they need cross-fitting


def group_columns(
    state: State, rows: int, n_components: int | None, widest: int
) -> list[ColumnGroup]:
    """Group the categories by the width of their vectors and their need for cross-fitting.

    Without ``n_components`` the width goes by the levels, up to ``widest``.
    """
    groups: dict[tuple[int, bool], list[int]] = {}
    for index in indices_of(state, "category"):
        levels = max(1, len(state.columns[index].levels))
        width = n_components or min(widest, max(2, 2 ** (levels.bit_length() - 1)))
        is_sparse = levels > min(_FEW_LEVELS, rows / _MANY_ROWS)
        groups.setdefault((int(width), is_sparse), []).append(index)
    return [ColumnGroup(indices, *key) for key, indices in groups.items()]


def slot_counts(state: State, indices: list[int]) -> list[int]:
    """The number of slots of each of the categories at ``indices``."""
    return [FIRST_LEVEL + len(state.columns[index].levels) for index in indices]


@storable
@dataclass(frozen=True)
class NetworkLayout:
    """The categories behind each of the network's tables, and the units of its numbers."""

    groups: list[list[int]]
    mean: Tensor  # of the numbers and date parts
    scale: Tensor
    target_mean: float | Tensor  # 0 and 1 for classes, and (K,) for several targets
    target_scale: float | Tensor

    @classmethod
    def learn(cls, state: State, groups: list[list[int]], data: TrainingData) -> Self:
        assert data.target is not None
        data.target.check_learnable()
        mean, variance = mean_and_variance(_finite_numbers(state, data.cells), data.weights)
        if data.target.class_count:
            return cls(groups, mean, scale_of(variance), 0.0, 1.0)
        centre, spread = mean_and_variance(data.target_matrix(), data.weights)
        if data.target_count > 1:
            return cls(groups, mean, scale_of(variance), centre, scale_of(spread))
        return cls(groups, mean, scale_of(variance), float(centre), float(scale_of(spread)))

    def inputs(self, state: State, cells: DeviceTable) -> Inputs:
        numbers = _finite_numbers(state, cells)
        numbers = (numbers - self.mean.to(numbers.device)) / self.scale.to(numbers.device)
        slots = [cells.all_slots(group)[0] for group in self.groups]
        return Inputs(slots, numbers.nan_to_num_(0).clamp_(-CLIP, CLIP).float())

    def tables_by_column(self, state: State, network: Network) -> dict[int, Tensor]:
        """The vectors (slots, M, width) of each category, in the order that the network reads."""
        tables: dict[int, Tensor] = {}
        for group, table in zip(self.groups, network.tables, strict=True):
            tables.update(zip(group, table.split(slot_counts(state, group)), strict=True))
        return tables

    def in_target_units(self, raw: Tensor) -> Tensor:
        mean, scale = (
            own.to(raw.device) if isinstance(own, Tensor) else own
            for own in (self.target_mean, self.target_scale)
        )
        return raw.double() * scale + mean


def _finite_numbers(state: State, cells: DeviceTable) -> Tensor:
    return numeric_features(state, cells).nan_to_num(torch.nan, torch.nan, torch.nan)
