"""The network for raw tables: embeddings of numbers and of levels, and then dense layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core.devices import CPU, slices, tile_bytes
from torchml.core.records import storable
from torchml.core.tensors import to_tensor
from torchml.neural.network import ACTIVATIONS, Inputs, Network
from torchml.neural.tabular_layout import BINS, TabularLayout


def first_inputs(
    network: Network, curves: Tensor, slopes: Tensor, offsets: Tensor, inputs: Inputs
) -> Tensor:
    """What goes into the first layer (M, N, ·): the levels' vectors, the numbers, their vectors.

    The vector of each of the first D numbers is a piecewise-linear function of it: the sum of
    ramps, given by ``slopes`` and ``offsets`` (..., D, BINS), weighted by ``curves``
    (M, D, width, BINS).
    """
    blocks = network.embedded(inputs)
    if curves.numel():
        numbers = inputs.numbers[..., : curves.shape[1]].mT.contiguous().unsqueeze(-2)
        ramps = (slopes[..., None] * numbers).add_(offsets[..., None]).clamp_(-0.5, 0.5)
        blocks.append(_curve_values(curves, ramps).flatten(1, 2).mT)
    return torch.cat(blocks, 2)


def _curve_values(curves: Tensor, ramps: Tensor) -> Tensor:
    if ramps.shape[-1] == 1:  # the gradient would be an outer product
        return (curves * ramps.mT).sum(-1, keepdim=True)
    return curves @ ramps


@storable
@dataclass(frozen=True)
class TabularNetwork:
    """A fitted ensemble of M members, whose raw predictions are averaged."""

    layout: TabularLayout
    curves: Tensor  # (M, numbers that are embedded, width, BINS)
    dense: Network
    target_centre: Any  # a float, or an array (K,) for several targets; 0 and 1 for classes
    target_scale: Any

    @property
    def parts(self) -> list[Tensor]:
        return [self.curves, *self.dense.parts]

    def with_parts(self, parts: Sequence[Tensor]) -> "TabularNetwork":
        return replace(self, curves=parts[0], dense=self.dense.with_parts(parts[1:]))

    def ramps(self) -> list[Tensor]:
        """The slopes and the offsets of the numbers that are embedded."""
        return [own[: self.curves.shape[1]] for own in self.layout.ramps()]

    def forward(self, features: Tensor) -> Tensor:
        """The values or logits (N, K) of the rows ``features``, in the precision of the weights."""
        inputs = self.layout.inputs(features, self.curves.dtype)
        slopes, offsets = (own.to(self.curves) for own in self.ramps())
        first = first_inputs(self.dense, self.curves, slopes, offsets, inputs)
        raw = self.dense.through_layers(first).mean(0)
        scale, centre = to_tensor([self.target_scale, self.target_centre], raw.device, raw.dtype)
        return raw * scale + centre

    def outputs(self, features: Iterator[Tensor], device: torch.device) -> Tensor:
        """``forward`` of all the rows of ``features``, in float64 and a few at a time."""
        network = self._on_cpu if device == CPU else self._in_float64(device)
        row_bytes = 8 * len(self.curves) * max(self.dense.widest, self.curves.shape[1] * BINS)
        tiles = (
            own[rows]
            for own in features
            for rows in slices(len(own), row_bytes, 2 * tile_bytes(device))
        )
        return torch.cat([network.forward(tile) for tile in tiles])

    def _in_float64(self, device: torch.device) -> "TabularNetwork":
        return self.with_parts([part.to(device).double().contiguous() for part in self.parts])

    @cached_property
    def _on_cpu(self) -> "TabularNetwork":
        """Kept, since to convert the weights takes longer than to predict a few rows."""
        return self._in_float64(CPU)

    def is_sound(self, width: int, classes: int) -> bool:
        """Whether all parts fit each other, a table of ``width`` columns, and its ``classes``."""
        layout, dense, (members, curved, size, bins) = self.layout, self.dense, self.curves.shape
        columns = [*layout.scaled.tolist(), *layout.flagged.tolist(), *layout.one_hot.tolist()]
        inputs = layout.number_count + curved * size
        inputs += sum(len(layout.embedded) * table.shape[2] for table in dense.tables)
        sizes = [inputs, *(bias.shape[2] for bias in dense.biases)]
        slots = [(1 + sum(layout.slot_counts), members)] if layout.embedded else []
        return (
            all(0 <= column < width for column in columns + layout.embedded)
            and len(layout.embedded) == len(layout.levels)
            and [table.shape[:2] for table in dense.tables] == slots
            and [own.shape for own in dense.layers] == [(members, *n) for n in pairwise(sizes)]
            and (bins, sizes[-1]) == (BINS, classes if classes > 2 else np.size(self.target_centre))
            and np.shape(self.target_scale) == np.shape(self.target_centre)
            and dense.activation in ACTIVATIONS
        )
