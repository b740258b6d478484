"""What a generated feature is: how it is computed, learned and named."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.core.records import storable
from torchml.core.tensors import group_quantiles
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.encoders.target import USUAL_FOLDS, cross_fitted_means

# Each works on tensors, and on the values of an ONNX graph.
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "plus": operator.add,
    "minus": operator.sub,
    "times": operator.mul,
    "divided by": operator.truediv,
}
CROSS = "crossed with"
# For a linear model, values are cut at this many times the span of all but these tails beyond it.
_TAIL, _SPANS_BEYOND = 0.01, 2


@storable
@dataclass(frozen=True, eq=False)
class Key:
    """A column that sorts rows into groups: a category, or a number with a few whole values."""

    index: int  # of a category among the columns, or of a number among the ``numeric_features``
    size: int  # how many slots it has
    levels: Tensor | None = None  # a number's values, in order

    def slots(self, numbers: Tensor, cells: DeviceTable) -> Tensor:
        """The slot (N,) of each row. Missing and unseen values have one each."""
        if self.levels is None:
            return cells.slots(self.index)[0]
        values = numbers[:, self.index]
        found = _position(self.levels, values, absent=-1) + FIRST_LEVEL
        return found.masked_fill_(values.isnan(), MISSING_SLOT)

    def name(self, numbers: Sequence[str], columns: Sequence[str]) -> str:
        return (columns if self.levels is None else numbers)[self.index]


@storable
@dataclass(frozen=True, eq=False)
class GeneratedFeature:
    """Arithmetic on two numbers or on a number and its group's mean, or a cross of two keys."""

    operation: str  # one of ``ARITHMETIC``, or ``CROSS``
    numbers: tuple[int, ...] = ()  # among the ``numeric_features``
    keys: tuple[Key, ...] = ()
    # What is learned for the keys: the groups that had rows, and their means of the number or
    # of the target. One more mean, the last, is for any other group.
    groups: Tensor | None = None
    means: Tensor | None = None

    def name(self, numbers: Sequence[str], columns: Sequence[str]) -> str:
        """Its name, given those of the ``numeric_features`` and of the table's columns."""
        names = [numbers[index] for index in self.numbers]
        names += [key.name(numbers, columns) for key in self.keys]
        if self.numbers and self.keys:
            relation = "relative to" if self.operation == "divided by" else self.operation
            return f"{names[0]} {relation} the mean of its {names[1]}"
        return f"{names[0]} {self.operation} {names[1]}"

    def learned(self, numbers: Tensor, data: TrainingData, fold: Tensor) -> tuple[Self, Tensor]:
        """The feature with its means, and its values (N,) by the means of the other folds."""
        if not self.keys:
            return self, self._combined(numbers, None)
        groups, group = torch.unique(self._groups(numbers, data.cells), return_inverse=True)
        if self.numbers:
            averaged = numbers[:, self.numbers[0]]
        else:
            averaged = _target_column(data, group, len(groups))
        weights = data.weights * averaged.isfinite()
        averaged = averaged.nan_to_num(0, 0, 0)[:, None]
        means, own = cross_fitted_means(
            averaged, weights, group, len(groups) + 1, fold, USUAL_FOLDS, data.units
        )
        return replace(self, groups=groups, means=means[:, 0]), self._combined(numbers, own[:, 0])

    def values(self, numbers: Tensor, cells: DeviceTable) -> Tensor:
        """Its value (N,) in new rows."""
        if self.groups is None or self.means is None:
            return self._combined(numbers, None)
        group = _position(self.groups, self._groups(numbers, cells), absent=len(self.groups))
        return self._combined(numbers, self.means.to(numbers.device)[group])

    def _groups(self, numbers: Tensor, cells: DeviceTable) -> Tensor:
        first, *others = self.keys
        groups = first.slots(numbers, cells)
        for key in others:
            groups = groups * key.size + key.slots(numbers, cells)
        return groups

    def _combined(self, numbers: Tensor, means: Tensor | None) -> Tensor:
        operands = [numbers[:, index] for index in self.numbers]
        operands += [] if means is None else [means]
        if self.operation == CROSS:
            return operands[0]
        return finite(ARITHMETIC[self.operation](*operands))


@storable
@dataclass(frozen=True, eq=False)
class ClippedScaling:
    """Standardises generated features. A division by nearly zero is cut short first."""

    low: Tensor  # each (features,)
    high: Tensor
    mean: Tensor
    scale: Tensor

    @classmethod
    def learned(cls, values: Tensor, weights: Tensor) -> Self:
        """The scaling of ``values`` (N, features)."""
        known = ~values.isnan()
        rows, columns = known.nonzero().unbind(1)
        low, high = (
            group_quantiles(values[known], weights[rows], columns, values.shape[1], level)
            for level in (_TAIL, 1 - _TAIL)
        )
        margin = (_SPANS_BEYOND * (high - low)).where(high > low, torch.inf)
        low, high = low - margin, high + margin
        mean, variance = mean_and_variance(values.clamp(low, high), weights)
        return cls(low, high, mean, scale_of(variance))

    def scaled(self, values: Tensor) -> Tensor:
        """``values`` standardised, with 0 for a missing one."""
        low, high, mean, scale = (own.to(values.device) for own in vars(self).values())
        return values.clamp(low, high).sub_(mean).div_(scale).nan_to_num_(0)


def finite(values: Tensor) -> Tensor:
    """``values``, changed in place so that what has no finite value is missing."""
    return values.nan_to_num_(torch.nan, torch.nan, torch.nan)


def _position(ordered: Tensor, values: Tensor, absent: int) -> Tensor:
    ordered = ordered.to(values.device)
    at = torch.searchsorted(ordered, values.contiguous()).clamp_(max=len(ordered) - 1)
    return at.where(ordered[at] == values, absent)


def _target_column(data: TrainingData, group: Tensor, count: int) -> Tensor:
    """The target as one number (N,). Of many classes, the mix in which groups differ most."""
    targets, weights = data.target_matrix(), data.weights[:, None]
    if targets.shape[1] == 1:
        return targets[:, 0]
    centred = targets - (targets * weights).sum(0) / weights.sum()
    sums = targets.new_zeros(count, targets.shape[1] + 1)
    ops.add_rows(sums, group, torch.cat([centred * weights, weights], 1))
    return targets @ main_directions(sums[:, :-1] / sums[:, -1:].sqrt(), 1)[:, 0]


def main_directions(rows: Tensor, count: int) -> Tensor:
    """The ``count`` directions (K, count) in which ``rows`` (N, K) are largest."""
    directions = torch.linalg.eigh(rows.T @ rows)[1][:, -count:]
    return directions * directions.gather(0, directions.abs().argmax(0, keepdim=True)).sign()
