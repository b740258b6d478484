"""Boosting many models in step: each round grows one batch of trees for all that still run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torchml import ops
from torchml.base.rows import Rows
from torchml.core.progress import Progress
from torchml.core.random import draw
from torchml.core.tensors import stable_sum, stack_padded
from torchml.losses import Loss
from torchml.ops.layout import GRADIENT, HESSIAN, Bins, TreeJobs
from torchml.trees.assembly import Trees
from torchml.trees.quantising import GRADIENT_BITS, fold_weights, quantise

# A leaf needs this much curvature, in units of the mean weight, or its step could be huge.
_LEAST_HESSIAN = 1e-3


@dataclass
class Booster:
    """One model on one fold, and how it has fared."""

    fold: int
    limits: list[int]
    rounds: int
    learning_rate: float
    l2: float
    losses: list[float] = field(default_factory=list)  # on the validation rows, after each round

    def best_round(self, rounds: int, stopping: "Stopping") -> int:
        """How many of its first ``rounds`` to keep."""
        best, least = 0, math.inf
        for done, loss in enumerate(self.losses[:rounds], 1):
            if loss < least - stopping.tol:
                best, least = done, loss
        return best or rounds


@dataclass(frozen=True)
class Stopping:
    validation: Sequence[Tensor]  # for each fold, the training rows set aside; perhaps none
    patience: int
    tol: float


@dataclass(frozen=True)
class _State:
    """The A boosters that still run."""

    number: Tensor  # (A,)
    raw: Tensor  # (A, K, N)
    target: Tensor  # (A, N)
    weights: Tensor  # (A, N) zero for validation rows and padding
    watched: Tensor  # (A, V) the validation rows
    watched_weights: Tensor  # (A, V) summing to 1
    limits: Tensor  # (A, 7)
    hessian_bits: Tensor  # (A, 1)
    learning_rate: Tensor  # (A, 1)
    l2: Tensor  # (A, 1)
    least_hessian: Tensor  # (A, 1)

    def __getitem__(self, kept: list[int]) -> "_State":
        return _State(**{name: values[kept] for name, values in vars(self).items()})


def boost(
    folds: Sequence[Rows],
    bins: Bins,
    boosters: Sequence[Booster],
    loss: Loss,
    stopping: Stopping,
    seed: int,
    progress: Progress,
) -> tuple[Trees, Tensor, Tensor]:
    """All trees, the booster that owns each (T,), and the boosters' baselines (A, K)."""
    state = _start(folds, boosters, loss, stopping)
    baselines, running = state.raw[..., 0].clone(), list(boosters)
    outputs = torch.arange(loss.outputs, device=baselines.device)
    parts, owners = [], []
    done, grown, planned = 0, 0, sum(booster.rounds for booster in boosters)
    while running:
        keys = draw(seed, done * loss.outputs + outputs).repeat(len(running))
        parts.append(_one_round(state, bins, loss, keys))
        owners.append(state.number.repeat_interleave(loss.outputs))
        done, grown = done + 1, grown + len(running)
        if state.watched.shape[1]:
            for booster, value in zip(running, _validation_losses(state, loss), strict=True):
                if len(stopping.validation[booster.fold]):
                    booster.losses.append(value)
        kept = [
            place
            for place, booster in enumerate(running)
            if done < min(booster.rounds, booster.best_round(done, stopping) + stopping.patience)
        ]
        if len(kept) < len(running):
            state, running = state[kept], [running[place] for place in kept]
        progress(grown / planned)
    return Trees.joined(parts), torch.cat(owners), baselines


def _start(
    folds: Sequence[Rows], boosters: Sequence[Booster], loss: Loss, stopping: Stopping
) -> _State:
    scaled, target = fold_weights(folds), stack_padded([rows.target for rows in folds])
    weights = scaled.values.clone()
    watched_weights, baselines = [], []
    for fold, (rows, aside) in enumerate(zip(folds, stopping.validation, strict=True)):
        own = weights[fold, aside]
        watched_weights.append(own / stable_sum(own))
        weights[fold, aside] = 0
        baselines.append(loss.baseline(rows.target, weights[fold, : len(rows)]))
    mean_weight = stable_sum(weights) / (weights > 0).sum(1)
    fold_of = torch.tensor([booster.fold for booster in boosters], device=target.device)
    rate, l2 = target.new_tensor([[b.learning_rate, b.l2] for b in boosters]).split(1, dim=1)
    return _State(
        number=torch.arange(len(boosters), device=target.device),
        raw=torch.stack(baselines)[fold_of, :, None].repeat(1, 1, target.shape[1]),
        target=target[fold_of],
        weights=weights[fold_of],
        watched=stack_padded(stopping.validation)[fold_of],
        watched_weights=stack_padded(watched_weights)[fold_of],
        limits=fold_of.new_tensor([booster.limits for booster in boosters]),
        hessian_bits=scaled.hessian_bits[fold_of, None],
        learning_rate=rate,
        l2=l2 * scaled.factor[fold_of, None],
        least_hessian=_LEAST_HESSIAN * mean_weight[fold_of, None],
    )


def _one_round(state: _State, bins: Bins, loss: Loss, keys: Tensor) -> Trees:
    gradients, hessians = loss.derivatives(state.raw, state.target)
    gradients, gradient_scale = quantise(gradients, state.weights, GRADIENT_BITS)
    hessians, hessian_scale = quantise(
        hessians.clamp_(min=1e-16), state.weights, state.hessian_bits
    )
    # A Hessian of zero would leave the row out.
    hessians = torch.maximum(hessians, state.weights[:, None] > 0, out=hessians)
    l2, least = ((bound * hessian_scale).flatten() for bound in (state.l2, state.least_hessian))
    limits = state.limits.repeat_interleave(loss.outputs, dim=0)
    jobs = TreeJobs(
        gradients.flatten(0, 1)[..., None], hessians.flatten(0, 1), limits, keys, l2, least
    )
    grown = ops.grow_trees(bins, jobs)

    tree = torch.repeat_interleave(grown.sizes)
    step = (-state.learning_rate * hessian_scale / gradient_scale).flatten()[tree]
    hessian = grown.nodes[:, HESSIAN].double()
    value = grown.nodes[:, GRADIENT] / (torch.maximum(hessian, least[tree]) + l2[tree]) * step
    state.raw.add_(value.take(grown.leaves).view_as(state.raw))
    return Trees.of(grown, value[:, None], hessian / hessian_scale.flatten()[tree])


def _validation_losses(state: _State, loss: Loss) -> list[float]:
    raw = state.raw.gather(2, state.watched[:, None].expand(-1, loss.outputs, -1))
    values = loss.value(raw, state.target.gather(1, state.watched))
    return stable_sum(values * state.watched_weights).tolist()
