"""M networks of one shape, whose inputs are embedded levels and numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import slices, tile_bytes
from torchml.core.errors import check_integer
from torchml.core.random import centred_uniform, draw
from torchml.core.records import storable
from torchml.core.tensors import product
from torchml.neural.training import Architecture

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "silu": torch.nn.functional.silu,
    "tanh": torch.tanh_,
    "logistic": torch.sigmoid_,
    "identity": lambda values: values,
}
_PRODUCTS_PER_PASS = 4  # that a CPU does within a matrix product, in the time of one plain op


def hidden_sizes(option: Any) -> tuple[int, ...]:
    """The widths that the option ``hidden_layer_sizes`` gives."""
    sizes = list(option) if isinstance(option, list | tuple | range | np.ndarray) else [option]
    for size in sizes:
        check_integer("Each of hidden_layer_sizes", size, 1)
    return tuple(map(int, sizes))


def passes_of(hidden_layer_sizes: Any) -> float:
    """As how many plain passes over a table one pass of such a network counts."""
    return 1 + sum(hidden_sizes(hidden_layer_sizes)) / _PRODUCTS_PER_PASS


@dataclass(frozen=True)
class Inputs:
    """Rows as a network reads them: indices into its embedding tables, and numbers.

    They are (N, ·) if all members read the same rows, and else (M, N, ·).
    """

    slots: list[Tensor]  # for each table, the rows (N, C) of it that its C columns look up
    numbers: Tensor  # (N, D)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Tensor | slice) -> "Inputs":
        if isinstance(rows, slice):
            return Inputs([own[rows] for own in self.slots], self.numbers[rows])
        numbers, *slots = (
            own.index_select(0, rows.flatten()).unflatten(0, rows.shape)
            for own in (self.numbers, *self.slots)
        )
        return Inputs(slots, numbers)


class _LookUp(torch.autograd.Function):
    """Rows of a table. torch's own gradient is slow on a CPU, and on a GPU differs between runs."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.rows, context.shape = rows, table.shape
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        total = gradient.new_zeros(context.shape)
        ops.add_rows(total, context.rows, gradient.contiguous())
        return total, None


def dense_layer(values: Tensor, layer: Tensor, bias: Tensor) -> Tensor:
    """``values`` (M, N, inputs) through a ``layer`` (M, inputs, outputs) and its ``bias``."""
    if values.shape[1] == 1 and values.is_cpu and not (layer.requires_grad or values.requires_grad):
        # torch would wake its threads for this one row, and wait for them on a busy machine.
        return torch.from_numpy(np.einsum("mni,mio->mno", values.numpy(), layer.numpy())) + bias
    if 1 in (*values.shape[1:], layer.shape[2]):  # it or its gradient would be an outer product
        return _NarrowProduct.apply(values, layer) + bias
    return torch.baddbmm(bias, values, layer)


class _NarrowProduct(torch.autograd.Function):
    """A batch of matrix products that takes outer products, here or in its gradient, by element."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        return _product(left, right)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (needs_left, needs_right) = context.saved_tensors, context.needs_input_grad
        return (
            _product(gradient, right.mT) if needs_left else None,
            _product(left.mT, gradient) if needs_right else None,
        )


def _product(left: Tensor, right: Tensor) -> Tensor:
    if right.shape[2] > 1:
        return product(left, right)
    # On a CPU, a row times a matrix is several times as quick as a matrix times a column.
    return product(right.reshape(len(right), 1, -1), left.mT).reshape(len(right), -1, 1)


@storable
@dataclass(frozen=True)
class Network:
    """The weights of M networks: embedding tables, and then dense layers."""

    tables: list[Tensor]  # each (slots, M, width)
    layers: list[Tensor]  # each (M, inputs, outputs), with the activation between them
    biases: list[Tensor]  # each (M, 1, outputs)
    activation: str = "relu"

    @classmethod
    def started(
        cls, tables: list[Tensor], sizes: Sequence[int], bias: Tensor, key: int
    ) -> "Network":
        """Random layers between ``sizes``, that at first predict about ``bias`` (K,)."""
        members, device = tables[0].shape[1], bias.device
        layers = [
            centred_uniform(draw(key, depth), (members, *shape), device) / (3 * shape[0]) ** 0.5
            for depth, shape in enumerate(pairwise(sizes))
        ]
        biases = [bias.new_zeros(members, 1, size) for size in sizes[1:]]
        biases[-1] += bias
        return cls(tables, layers, biases)

    @property
    def parts(self) -> list[Tensor]:
        """All weights, with the members as their first axis, as ``with_parts`` takes them."""
        return [*(table.transpose(0, 1) for table in self.tables), *self.layers, *self.biases]

    def with_parts(self, parts: Sequence[Tensor]) -> "Network":
        first, second = len(self.tables), len(self.tables) + len(self.layers)
        tables = [table.transpose(0, 1) for table in parts[:first]]
        return Network(tables, list(parts[first:second]), list(parts[second:]), self.activation)

    @property
    def widest(self) -> int:
        return max(max(layer.shape[1:]) for layer in self.layers)

    def embedded(self, inputs: Inputs) -> list[Tensor]:
        """The vectors (M, N, ·) that each table gives, and then the numbers."""
        members, blocks = len(self.layers[0]), []
        for table, slots in zip(self.tables, inputs.slots, strict=True):
            starts = torch.arange(0, members * len(table), len(table), device=table.device)
            rows = slots + starts[:, None, None]
            vectors = _LookUp.apply(table.transpose(0, 1).flatten(0, 1), rows.flatten())
            blocks.append(vectors.view(*rows.shape[:2], rows.shape[2] * table.shape[2]))
        return [*blocks, inputs.numbers.expand(members, -1, -1)]

    def forward(self, inputs: Inputs) -> Tensor:
        """The raw predictions (M, N, K)."""
        blocks = self.embedded(inputs)
        return self.through_layers(torch.cat(blocks, 2) if self.tables else blocks[0])

    def through_layers(self, values: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        """The raw predictions from the first layer's input. ``masks`` scale the hidden units."""
        activate = ACTIVATIONS[self.activation]
        for depth, (layer, bias) in enumerate(zip(self.layers, self.biases, strict=True)):
            if depth:
                values = activate(values) * masks[depth - 1] if masks else activate(values)
            values = dense_layer(values, layer, bias)
        return values

    def outputs(self, inputs: Inputs) -> Tensor:
        """``forward`` for any number of rows (N, ·), a few at a time."""
        row_bytes = 4 * len(self.layers[0]) * self.widest
        tiles = slices(len(inputs), row_bytes, tile_bytes(inputs.numbers.device))
        network = self.with_parts([part.contiguous() for part in self.parts])
        return torch.cat([network.forward(inputs[rows]) for rows in tiles], dim=1)


class PlainArchitecture(Architecture):
    """Networks like ``template``, on rows of ``inputs``."""

    def __init__(self, template: Network, inputs: Inputs) -> None:
        self._template, self._inputs, self.widest = template, inputs, template.widest

    def read(self, rows: Tensor, members: list[int]) -> Iterator[Inputs]:
        return (self._inputs[batch] for batch in rows)

    def forward(self, parts: Sequence[Tensor], inputs: Inputs, step: int | None) -> Tensor:
        return self._template.with_parts(parts).forward(inputs)
