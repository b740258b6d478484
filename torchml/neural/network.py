"""M networks of one shape, whose inputs are embedded levels and numbers.

The gradients are written out, since autograd's bookkeeping would take longer than the arithmetic.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import slices, tile_bytes
from torchml.core.random import centred_uniform, draw
from torchml.core.records import storable
from torchml.core.tensors import product

_aten = torch.ops.aten
# Each activation in place, and the gradient before it from the gradient and the values after it.
ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    "relu": (torch.relu_, lambda gradient, values: _aten.threshold_backward(gradient, values, 0)),
    "tanh": (torch.tanh_, _aten.tanh_backward),
    "logistic": (torch.sigmoid_, _aten.sigmoid_backward),
    "identity": (lambda values: values, lambda gradient, values: gradient),
}


@dataclass(frozen=True)
class Inputs:
    """N rows as a network reads them: indices into its embedding tables, and numbers."""

    slots: list[Tensor]  # for each table, the rows (N, C) of it that its C columns look up
    numbers: Tensor  # (N, D) float32

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Tensor | slice) -> "Inputs":
        return Inputs([own[rows] for own in self.slots], self.numbers[rows])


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
        """All weights, in the order that ``with_parts`` takes them."""
        return [*self.tables, *self.layers, *self.biases]

    def with_parts(self, parts: Sequence[Tensor]) -> "Network":
        first, second = len(self.tables), len(self.tables) + len(self.layers)
        tables, layers, biases = parts[:first], parts[first:second], parts[second:]
        return Network(list(tables), list(layers), list(biases), self.activation)

    def activations(self, inputs: Inputs) -> list[Tensor]:
        """What goes into each layer (M, N, ·), and then what comes out of the last."""
        members, rows = len(self.layers[0]), len(inputs)
        first = inputs.numbers.new_empty(members, rows, self.layers[0].shape[1])
        *spans, rest = self._spans(first, inputs)
        for span, table, slots in zip(spans, self.tables, inputs.slots, strict=True):
            span.copy_(table.index_select(0, slots.flatten()).view(span.shape))
        rest.copy_(inputs.numbers)
        return self.forward(first)

    def forward(self, first: Tensor) -> list[Tensor]:
        """The activations, given what goes into each member's first layer (M, N, ·)."""
        found, activate = [first], ACTIVATIONS[self.activation][0]
        for layer, bias in zip(self.layers, self.biases, strict=True):
            found.append(torch.baddbmm(bias, found[-1], layer))
            if len(found) <= len(self.layers):
                activate(found[-1])
        return found

    def outputs(self, inputs: Inputs) -> Tensor:
        """The raw predictions (M, N, K)."""
        members, widest = len(self.layers[0]), max(max(own.shape[1:]) for own in self.layers)
        tiles = slices(len(inputs), 4 * members * widest, tile_bytes(inputs.numbers.device))
        return torch.cat([self.activations(inputs[rows])[-1] for rows in tiles], dim=1)

    def add_gradients(
        self,
        inputs: Inputs,
        activations: list[Tensor],
        gradient: Tensor,
        totals: Sequence[Tensor | None],
    ) -> None:
        """Add to ``totals``, one for each part or None, the gradients, given that at the output."""
        gradient = product(self.backward(activations, gradient, totals), self.layers[0].mT)
        for span, total, slots in zip(
            self._spans(gradient, inputs), totals, inputs.slots, strict=False
        ):
            if total is not None:
                ops.add_rows(total.flatten(1), slots.flatten(), span.reshape(slots.numel(), -1))

    def backward(
        self, activations: list[Tensor], gradient: Tensor, totals: Sequence[Tensor | None]
    ) -> Tensor:
        """Add the layers' gradients to ``totals``, and return that at the first one's output."""
        tables, depths, before = len(self.tables), len(self.layers), ACTIVATIONS[self.activation][1]
        for depth in reversed(range(depths)):
            layer, bias = totals[tables + depth], totals[tables + depths + depth]
            if layer is not None and bias is not None:
                layer.baddbmm_(activations[depth].mT, gradient)
                bias += gradient.sum(1, keepdim=True)
            if depth:
                gradient = before(product(gradient, self.layers[depth].mT), activations[depth])
        return gradient

    def _spans(self, first: Tensor, inputs: Inputs) -> list[Tensor]:
        """The first layer's input as a view (N, C, M, width) for each table, and the numbers."""
        shapes = [(s.shape[1], t.shape[2]) for s, t in zip(inputs.slots, self.tables, strict=True)]
        *spans, rest = first.split([*(c * w for c, w in shapes), inputs.numbers.shape[1]], dim=2)
        pairs = zip(spans, shapes, strict=True)
        return [*(span.unflatten(2, shape).permute(1, 2, 0, 3) for span, shape in pairs), rest]
