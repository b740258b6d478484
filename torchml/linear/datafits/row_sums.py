"""A loss and its derivatives, summed over the rows of every fold, in one precision."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import slices, tile_bytes, tile_device
from torchml.core.tensors import product, stack_padded, to_tensor
from torchml.linear.datafits.design import StreamedColumns
from torchml.linear.datafits.deviance import DevianceLoss
from torchml.linear.datafits.groups import Group, all_folds, concatenated, each_fold, each_problem
from torchml.linear.datafits.moments import symmetric_product
from torchml.losses import Loss

_MIN_TILE_ROWS = 128  # below which a matrix product is inefficient


class _ByFold:
    """A tensor for each fold, which a group reads as one with a first axis for its folds."""

    def __init__(self, tensors: Sequence[Any], is_stacked: bool) -> None:
        self._stack = stack_padded(tensors) if is_stacked else None
        self._tensors = () if is_stacked else tensors

    def __getitem__(self, group: Group) -> Tensor:
        if self._stack is None:
            return self._tensors[group.folds.start][None]
        return self._stack[group.folds]

    def tile(self, group: Group, rows: slice) -> Tensor:
        """A range of the last axis, which is all that can be had of ``StreamedColumns``."""
        if self._stack is None and isinstance(
            stored := self._tensors[group.folds.start], StreamedColumns
        ):
            return stored.tile(rows)[None]
        return self[group][..., rows]


class RowSums:
    """Sums in the precision of ``columns``. Results are float64, on the device of the weights."""

    def __init__(
        self,
        loss: Loss,
        columns: Sequence[Tensor | StreamedColumns],
        row_weights: Sequence[Tensor],
        targets: Sequence[Tensor],
    ) -> None:
        self._loss, self._dtype, self._storage = loss, columns[0].dtype, columns[0].device
        self._device = tile_device(self._storage)
        self._is_stacked = self._storage.type != "cpu" and isinstance(columns[0], Tensor)
        self._columns, self._row_weights, self._targets = (
            _ByFold(tensors, self._is_stacked) for tensors in (columns, row_weights, targets)
        )
        self._size, self._grams = len(columns[0]), dict[tuple[int, int], Tensor]()
        self._constants = row_weights[0].new_zeros(len(columns), device=self._device)
        if isinstance(loss, DevianceLoss):
            pairs = zip(targets, row_weights, strict=True)
            self._constants = torch.stack([loss.saturated(t) @ w for t, w in pairs]).to(
                self._device
            )
        self._folds = np.arange(len(columns))

    def groups(self, fold: np.ndarray) -> list[Group]:
        return all_folds(fold) if self._is_stacked else each_fold(fold)

    def sums(
        self, groups: list[Group], weights: Tensor, with_values: bool
    ) -> tuple[Tensor, Tensor]:
        """The values (B,), which mean nothing unless ``with_values``, and the gradients (B, P)."""
        values, gradients = [], []
        for group in groups:
            stacked = self._stacked(group, weights)
            value = self._constants[group.folds, None].repeat(1, group.depth)
            gradient = torch.zeros_like(stacked)
            for columns, row_weights, target in self._tiles(group, 16 * stacked.shape[1]):
                raw = product(stacked, columns)
                if isinstance(self._loss, DevianceLoss):
                    summed, slopes = self._loss.weighted(raw, target, row_weights)
                    value += summed
                else:
                    raw = raw.unflatten(1, (group.depth, -1))
                    slopes = self._loss.gradient(raw, target).flatten(1, 2).mul_(row_weights)
                    if with_values:
                        value += product(self._loss.value(raw, target), row_weights.mT)[..., 0]
                gradient.baddbmm_(slopes, columns.mT)
            values.append(group.gather(value))
            gradients.append(group.gather(gradient.view(*value.shape, -1)))
        value, gradient = (
            _like(concatenated(values), weights),
            _like(concatenated(gradients), weights),
        )
        return processes.total(value) if with_values else value, processes.total(gradient)

    def hessians(self, fold: np.ndarray, weights: Tensor, approximate: bool) -> Tensor:
        """The Hessians (B, P, P). An approximate one gives every row the mean curvature."""
        outputs, size = self._loss.outputs, self._size
        first, second = to_tensor(np.stack(np.triu_indices(outputs)), self._device)
        matrices = weights.new_empty(len(weights), outputs * size, outputs * size)
        for group in all_folds(fold) if self._is_stacked else each_problem(fold):
            stacked, count = self._stacked(group, weights), group.depth * len(first)
            upper = stacked.new_zeros(len(stacked), count, size, size)
            for columns, row_weights, target in self._tiles(
                group, 8 * count * (4 if approximate else size)
            ):
                raw = product(stacked, columns).unflatten(1, (group.depth, -1))
                curvature = self._loss.hessian(raw, target)[:, :, first, second].flatten(1, 2)
                curvature = curvature * row_weights
                if approximate:
                    upper += curvature.sum(2)[..., None, None] * self._gram(group)[:, None]
                else:
                    weighted = (curvature[:, :, None] * columns[:, None]).flatten(1, 2)
                    upper.flatten(1, 2).baddbmm_(weighted, columns.mT)
            upper = group.gather(upper.unflatten(1, (group.depth, -1)))
            blocks = upper.new_empty(len(upper), outputs, outputs, size, size)
            blocks[:, first, second] = blocks[:, second, first] = upper
            square = matrices[group.problems].view(-1, outputs, size, outputs, size)
            square.copy_(blocks.transpose(2, 3).to(weights.device))
        return processes.total(matrices)

    def information(self, weights: Tensor) -> Tensor:
        """The Hessian (P, P) of a lone fold at ``weights`` (1, P), if no curvature is negative.

        It takes about half the products of ``hessians``, by the matrix's symmetries.
        """
        group, outputs, size = Group(slice(0, 1), slice(0, 1), 1), self._loss.outputs, self._size
        stacked = self._stacked(group, weights)[0]
        matrix = stacked.new_zeros(outputs * size, outputs * size)
        for columns, row_weights, target in self._tiles(group, 16 * outputs * size):
            raw, rows = stacked @ columns[0], columns[0].T
            if outputs == 1:
                curvature = self._loss.hessian(raw, target[0, 0])[0] * row_weights[0]
                matrix += symmetric_product(rows * curvature.sqrt_().T)
                continue
            # Between two classes, a row's curvature is minus the product of their probabilities.
            shares = (self._loss.link(raw) * row_weights[0].sqrt()).T.contiguous()
            scaled = (shares[:, :, None] * rows[:, None]).flatten(1)
            for stop in range(size, outputs * size, size):
                own = slice(stop - size, stop)
                matrix[own, stop:] -= scaled[:, own].T @ scaled[:, stop:]
        if outputs > 1:  # the same change in every class changes nothing, so blocks add up to zero
            blocks = (matrix + matrix.T).view(outputs, size, outputs, size)
            matrix = blocks.flatten(2).flatten(0, 1) - torch.block_diag(*blocks.sum(2))
        return processes.total(_like(matrix, weights))

    def partial_hessian(self, fold: int, weights: Tensor, indices: Tensor) -> Tensor:
        """One problem's Hessian (W, W) at ``weights`` (1, P), among the sorted ``indices`` (W,)."""
        group, indices = Group(slice(fold, fold + 1), slice(0, 1), 1), indices.to(self._device)
        output, column = indices // self._size, indices % self._size
        ends = output.bincount().cumsum(0).tolist()
        stacked = self._stacked(group, weights)[0]
        upper = stacked.new_zeros(len(indices), len(indices))
        for columns, row_weights, target in self._tiles(group, 4 * len(indices)):
            curvature = self._loss.hessian(stacked @ columns[0], target[0, 0]) * row_weights[0]
            chosen = columns[0].index_select(0, column)
            for k, (first, stop) in enumerate(pairwise([0, *ends])):
                weighted = curvature[k].index_select(0, output[first:]).mul_(chosen[first:])
                upper[first:stop, first:].addmm_(chosen[first:stop], weighted.T)
        return processes.total(_like(upper.triu() + upper.triu(1).T, weights))

    @cached_property
    def grams(self) -> Tensor:
        """The weighted products (F, D, D) of each fold's columns."""
        parts = [self._gram(group) for group in self.groups(self._folds)]
        return processes.total(concatenated(parts).to(self._storage))

    def _gram(self, group: Group) -> Tensor:
        """This process's part of ``grams``, for the folds of one group."""
        if (key := (group.folds.start, group.folds.stop)) not in self._grams:
            shape = len(self._row_weights[group]), self._size, self._size
            gram = torch.zeros(shape, dtype=self._dtype, device=self._device)
            for columns, row_weights, _ in self._tiles(group, 8 * self._size):
                gram.baddbmm_(columns * row_weights, columns.mT)
            self._grams[key] = gram
        return self._grams[key]

    def _stacked(self, group: Group, weights: Tensor) -> Tensor:
        """The group's weights as (G, depth * K, D)."""
        padded = group.scatter(weights).to(self._dtype).to(self._device)
        return padded.reshape(len(padded), -1, self._size)

    def _tiles(self, group: Group, row_bytes: int) -> Iterator[tuple[Tensor, ...]]:
        """Columns (G, D, n), row weights (G, 1, n) and targets (G, 1, n) in tiles of n rows."""
        row_weights, targets = self._row_weights[group], self._targets[group]
        row_bytes *= len(row_weights)
        row_bytes += 16 * self._size * (self._device != self._storage)
        budget = max(tile_bytes(self._device), _MIN_TILE_ROWS * row_bytes)
        for t in slices(row_weights.shape[1], row_bytes, budget):
            parts = self._columns.tile(group, t), row_weights[:, None, t], targets[:, None, t]
            yield (
                parts if self._device == self._storage else tuple(p.to(self._device) for p in parts)
            )


def _like(result: Tensor, weights: Tensor) -> Tensor:
    return result.to(weights.device).double()
