"""A loss and its derivatives, summed over the rows of every fold, in one precision."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import slices, tile_bytes, tile_device
from torchml.core.tensors import product, stack_padded
from torchml.linear.datafits.design import Streamed
from torchml.linear.datafits.groups import Group, all_folds, each_fold, each_problem, joined
from torchml.losses import Loss


class _ByFold:
    """A tensor for each fold, which a group reads as one with a first axis for its folds."""

    def __init__(self, tensors: Sequence[Any], together: bool) -> None:
        self._whole = stack_padded(tensors) if together else None
        self._tensors = () if together else tensors

    def __getitem__(self, group: Group) -> Tensor:
        if self._whole is None:
            return self._tensors[group.folds.start][None]
        return self._whole[group.folds]

    def tile(self, group: Group, rows: slice) -> Tensor:
        """A range of the last axis, which is all that can be had of ``Streamed`` columns."""
        if self._whole is None and isinstance(own := self._tensors[group.folds.start], Streamed):
            return own.tile(rows)[None]
        return self[group][..., rows]


class RowSums:
    """Weights come, and results go back, as float64 wherever the caller keeps them."""

    def __init__(
        self,
        loss: Loss,
        columns: Sequence[Tensor | Streamed],
        shares: Sequence[Tensor],
        targets: Sequence[Tensor],
    ) -> None:
        self._loss, self._dtype, self._home = loss, columns[0].dtype, columns[0].device
        self._device = tile_device(self._home)
        self._together = self._home.type != "cpu" and isinstance(columns[0], Tensor)
        self._columns, self._shares, self._targets = (
            _ByFold(tensors, self._together) for tensors in (columns, shares, targets)
        )
        self._size = len(columns[0])
        self._folds = torch.arange(len(columns), device="cpu")

    def groups(self, fold: Tensor) -> list[Group]:
        return all_folds(fold) if self._together else each_fold(fold)

    def sums(self, groups: list[Group], weights: Tensor, valued: bool) -> tuple[Tensor, Tensor]:
        """The values (B,), or zeros unless ``valued``, and the gradients (B, P)."""
        values, gradients = [], []
        for group in groups:
            stacked = self._stacked(group, weights)
            value = stacked.new_zeros(len(stacked), group.depth)
            gradient = torch.zeros_like(stacked)
            for columns, shares, target in self._tiles(group, 16 * stacked.shape[1]):
                raw = product(stacked, columns).unflatten(1, (group.depth, -1))
                slopes = self._loss.gradient(raw, target).mul_(shares[:, None])
                gradient.baddbmm_(slopes.flatten(1, 2), columns.mT)
                if valued:
                    value += product(self._loss.value(raw, target), shares.mT)[..., 0]
            values.append(group.collect(value))
            gradients.append(group.collect(gradient.view(*value.shape, -1)))
        value, gradient = _like(joined(values), weights), _like(joined(gradients), weights)
        return processes.total(value) if valued else value, processes.total(gradient)

    def hessians(self, fold: Tensor, weights: Tensor, rough: bool) -> Tensor:
        """(B, P, P). A rough one gives every row the mean curvature, and costs next to nothing."""
        outputs, size = self._loss.outputs, self._size
        first, second = torch.triu_indices(outputs, outputs, device="cpu").to(self._device)
        matrices = weights.new_empty(len(weights), outputs * size, outputs * size)
        grams = self.grams.to(self._device) if rough else matrices[:0]
        for group in all_folds(fold) if self._together else each_problem(fold):
            stacked, count = self._stacked(group, weights), group.depth * len(first)
            upper = stacked.new_zeros(len(stacked), count, size, size)
            for columns, shares, target in self._tiles(group, 8 * count * (4 if rough else size)):
                raw = product(stacked, columns).unflatten(1, (group.depth, -1))
                curvature = self._loss.hessian(raw, target)[:, :, first, second].flatten(1, 2)
                curvature = curvature * shares
                if rough:
                    upper += curvature.sum(2)[..., None, None] * grams[group.folds, None]
                else:
                    weighted = (curvature[:, :, None] * columns[:, None]).flatten(1, 2)
                    upper.flatten(1, 2).baddbmm_(weighted, columns.mT)
            upper = group.collect(upper.unflatten(1, (group.depth, -1)))
            blocks = upper.new_empty(len(upper), outputs, outputs, size, size)
            blocks[:, first, second] = blocks[:, second, first] = upper
            square = matrices[group.problems].view(-1, outputs, size, outputs, size)
            square.copy_(blocks.transpose(2, 3).to(weights.device))
        return processes.total(matrices)

    def hessian_among(self, fold: int, weights: Tensor, places: Tensor) -> Tensor:
        """One problem's Hessian (W, W) at ``weights`` (1, P), among the sorted ``places`` (W,)."""
        group, places = Group(slice(fold, fold + 1), slice(0, 1), 1), places.to(self._device)
        output, column = places // self._size, places % self._size
        ends = output.bincount().cumsum(0).tolist()
        stacked = self._stacked(group, weights)[0]
        upper = stacked.new_zeros(len(places), len(places))
        for columns, shares, target in self._tiles(group, 4 * len(places)):
            curvature = self._loss.hessian(stacked @ columns[0], target[0, 0]) * shares[0]
            chosen = columns[0].index_select(0, column)
            for own, (first, stop) in enumerate(pairwise([0, *ends])):
                weighted = curvature[own].index_select(0, output[first:]).mul_(chosen[first:])
                upper[first:stop, first:].addmm_(chosen[first:stop], weighted.T)
        return processes.total(_like(upper.triu() + upper.triu(1).T, weights))

    @cached_property
    def grams(self) -> Tensor:
        """The weighted products (F, D, D) of each fold's columns."""
        parts = []
        for group in self.groups(self._folds):
            shape = len(self._shares[group]), self._size, self._size
            parts.append(gram := torch.zeros(shape, dtype=self._dtype, device=self._device))
            for columns, shares, _ in self._tiles(group, 8 * self._size):
                gram += product(columns * shares, columns.mT)
        return processes.total(joined(parts).to(self._home))

    def _stacked(self, group: Group, weights: Tensor) -> Tensor:
        """The group's weights as (G, depth * K, D)."""
        spread = group.spread(weights).to(self._dtype).to(self._device)
        return spread.reshape(len(spread), -1, self._size)

    def _tiles(self, group: Group, row_bytes: int) -> Iterator[tuple[Tensor, ...]]:
        """Columns (G, D, n), shares (G, 1, n) and targets (G, 1, n) of a few rows at a time."""
        shares, targets = self._shares[group], self._targets[group]
        row_bytes *= len(shares)
        row_bytes += 16 * self._size * (self._device != self._home)
        for t in slices(shares.shape[1], row_bytes, max(tile_bytes(self._device), 128 * row_bytes)):
            parts = self._columns.tile(group, t), shares[:, None, t], targets[:, None, t]
            yield parts if self._device == self._home else tuple(p.to(self._device) for p in parts)


def _like(result: Tensor, weights: Tensor) -> Tensor:
    return result.to(weights.device).double()
