"""Adam with a cosine decay, for all members of a network at once."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core.random import draw, shuffled
from torchml.losses import Loss
from torchml.neural.adam import Adam
from torchml.neural.network import Inputs, Network

_BATCH_ROWS = 1024
_LEAST_STEPS, _MOST_STEPS = 25, 100  # in an epoch


@dataclass(frozen=True)
class Course:
    """What the members learn from. They see the same batches, each with its own weights."""

    inputs: Inputs
    target: Tensor  # (N,) float32
    loss: Loss
    penalties: list[Tensor]  # for each table, the L2 strength (slots, 1, 1) beside the mean loss
    learning_rate: float
    key: int


def train(
    network: Network,
    course: Course,
    weights: Tensor,
    epochs: int,
    checking: Tensor | None = None,
    only_tables: Collection[int] | None = None,
) -> tuple[Network, Tensor]:
    """The trained network, and each member's loss (epochs, M) on the rows ``checking`` (n,).

    ``weights`` are (M, N). The ``checking`` rows are not trained on, and each member keeps the
    epoch that was best on them. With ``only_tables``, all other parts stay as they are.
    """
    free = range(len(network.parts)) if only_tables is None else only_tables
    adam = Adam(network.parts, free, course.penalties)
    best, network = network, network.with_parts(adam.parts)
    shares, rows, losses = weights.clone(), weights.shape[1], []
    if checking is not None:
        shares[:, checking] = 0
    steps = min(rows, _MOST_STEPS, max(_LEAST_STEPS, rows // _BATCH_ROWS))
    shares = (shares * steps / shares.sum(1, keepdim=True)).nan_to_num_(0).float()
    for epoch in range(epochs):
        order = shuffled(draw(course.key, epoch), rows, weights.device)
        inputs, target, own = course.inputs[order], course.target[order], shares[:, None, order]
        for step in range(steps):
            batch = slice(rows * step // steps, rows * (step + 1) // steps)
            activations = network.activations(some := inputs[batch])
            slope = course.loss.gradient(activations[-1].mT, target[batch]).mul_(own[..., batch])
            network.add_gradients(some, activations, slope.mT, adam.gradients)
            done = (epoch + step / steps) / epochs
            adam.step(course.learning_rate * (1 + math.cos(math.pi * done)) / 2)
        if checking is not None:
            losses.append(_mean_loss(network, course, weights, checking))
            best = _mixed(network, best, losses[-1] <= torch.stack(losses).amin(0))
    return (best, torch.stack(losses)) if losses else (network, weights.new_zeros(0, len(weights)))


def _mean_loss(network: Network, course: Course, weights: Tensor, rows: Tensor) -> Tensor:
    values = course.loss.value(network.outputs(course.inputs[rows]).mT, course.target[rows])
    own = weights[:, rows]
    return (values * own).sum(1) / own.sum(1).clamp(min=1e-300)


def _mixed(one: Network, other: Network, chosen: Tensor) -> Network:
    """The members ``chosen`` (M,) of ``one``, and the rest of ``other``."""
    masks = [chosen[:, None]] * len(one.tables) + [chosen[:, None, None]] * 2 * len(one.layers)
    return one.with_parts(list(map(torch.where, masks, one.parts, other.parts)))
