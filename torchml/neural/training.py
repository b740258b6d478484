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
_MIN_STEPS, _MAX_STEPS = 25, 100  # in an epoch: enough on small tables, and quick on large


@dataclass(frozen=True)
class TrainingPlan:
    """What the members learn from. They see the same batches, each with its own weights."""

    inputs: Inputs
    target: Tensor  # (N,) float32
    loss: Loss
    penalties: list[Tensor]  # for each table, the L2 strength (slots, 1, 1) beside the mean loss
    learning_rate: float
    key: int


def train(
    network: Network,
    plan: TrainingPlan,
    weights: Tensor,
    epochs: int,
    validation: Tensor | None = None,
    only_tables: Collection[int] | None = None,
) -> tuple[Network, Tensor]:
    """Train a network. Returns it, and each member's loss (epochs, M) on the rows ``validation``.

    ``weights`` are (M, N). The ``validation`` rows are not trained on, and each member keeps
    the epoch that was best on them. With ``only_tables``, all other parts stay as they are.
    """
    trainable = range(len(network.parts)) if only_tables is None else only_tables
    adam = Adam(network.parts, trainable, plan.penalties)
    best, network = network, network.with_parts(adam.parts)
    shares, rows, losses = weights.clone(), weights.shape[1], []
    if validation is not None:
        shares[:, validation] = 0
    steps = min(rows, _MAX_STEPS, max(_MIN_STEPS, rows // _BATCH_ROWS))
    shares = (shares * steps / shares.sum(1, keepdim=True)).nan_to_num_(0).float()
    for epoch in range(epochs):
        order = shuffled(draw(plan.key, epoch), rows, weights.device)
        inputs, target = plan.inputs[order], plan.target[order]
        shuffled_shares = shares[:, None, order]
        for step in range(steps):
            batch = slice(rows * step // steps, rows * (step + 1) // steps)
            activations = network.activations(batch_inputs := inputs[batch])
            gradient = plan.loss.gradient(activations[-1].mT, target[batch])
            gradient.mul_(shuffled_shares[..., batch])
            network.add_gradients(batch_inputs, activations, gradient.mT, adam.gradients)
            done = (epoch + step / steps) / epochs
            adam.step(plan.learning_rate * (1 + math.cos(math.pi * done)) / 2)
        if validation is not None:
            losses.append(_mean_loss(network, plan, weights, validation))
            best = _select_members(network, best, losses[-1] <= torch.stack(losses).amin(0))
    return (best, torch.stack(losses)) if losses else (network, weights.new_zeros(0, len(weights)))


def _mean_loss(network: Network, plan: TrainingPlan, weights: Tensor, rows: Tensor) -> Tensor:
    values = plan.loss.value(network.outputs(plan.inputs[rows]).mT, plan.target[rows])
    row_weights = weights[:, rows]
    return (values * row_weights).sum(1) / row_weights.sum(1).clamp(min=1e-300)


def _select_members(one: Network, other: Network, chosen: Tensor) -> Network:
    """The members ``chosen`` (M,) of ``one``, and the rest of ``other``."""
    masks = [chosen[:, None]] * len(one.tables) + [chosen[:, None, None]] * 2 * len(one.layers)
    return one.with_parts(list(map(torch.where, masks, one.parts, other.parts)))
