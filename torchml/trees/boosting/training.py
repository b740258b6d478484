"""Boosting many models in step: each round grows one batch of trees for all that still run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from statistics import fmean

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.progress import Progress
from torchml.core.random import draw
from torchml.core.tensors import stable_sum, stack_padded
from torchml.losses import Loss
from torchml.ops.layout import Bins
from torchml.trees.boosting.grower import State, take_step
from torchml.trees.fixed_point import fold_weights
from torchml.trees.nodes import Trees

# A leaf needs this share of a typical row's curvature, or its step could be huge.
_LEAST_HESSIAN = 1e-3
_UNTRIED_ROUNDS = 200


@dataclass(frozen=True)
class Task:
    """What the boosters of one fold learn from."""

    target: Tensor  # (N,)
    weights: Tensor  # (N,)
    validation: Tensor  # the rows set aside to stop early; perhaps none

    @cached_property
    def is_watched(self) -> bool:
        """Whether any process has validation rows."""
        return any(processes.gathered(len(self.validation)))


@dataclass(frozen=True)
class Resumed:
    """Where a warm start takes up."""

    rounds: int
    baseline: Tensor  # (K,)
    raw: Tensor  # (K, N)


class Booster:
    """One model on one fold, and how it has fared."""

    def __init__(self, fold: int, limits: list[int], rounds: int, rates: list[float]) -> None:
        self.fold, self.limits, self.rounds = fold, limits, rounds
        # The learning rate, the L2 strength (NaN for one row's worth) and the share of rows.
        self.rates = rates
        self._least, self._best = math.inf, list[int]()

    def note(self, loss: float, tol: float) -> None:
        """Record the validation loss after one more round."""
        if loss < self._least - tol or not self._best:
            self._least = loss
            self._best.append(len(self._best) + 1)
        else:
            self._best.append(self._best[-1])

    def best_round(self, rounds: int) -> int:
        """How many of its first ``rounds`` to keep."""
        return self._best[min(rounds, len(self._best)) - 1] if self._best else rounds


def boost(
    tasks: Sequence[Task],
    bins: Bins,
    boosters: Sequence[Booster],
    loss: Loss,
    stopping: tuple[int, float],
    seed: int,
    resumed: Resumed | None,
    progress: Progress,
) -> tuple[Trees, Tensor, Tensor]:
    """All trees, the booster that owns each (T,), and the boosters' baselines (A, K).

    A booster stops once its validation loss has not fallen by a tolerance for some rounds:
    ``stopping`` is (those rounds, that tolerance).
    """
    (patience, tol), (state, baselines) = stopping, _start(tasks, boosters, loss, resumed)
    running, samples = list(boosters), bool((state.subsample < 1).any())
    outputs = torch.arange(loss.outputs, device=baselines.device)
    outputs += loss.outputs * resumed.rounds if resumed else 0
    parts, owners, watches = [], [], any(task.is_watched for task in tasks)
    done, grown, planned = 0, 0, sum(booster.rounds for booster in boosters)
    while running:
        parts.append(
            take_step(state, bins, loss, draw(seed, done * loss.outputs + outputs), samples)
        )
        owners.append(state.number.repeat_interleave(loss.outputs))
        done, grown = done + 1, grown + len(running)
        if watches:
            for booster, value in zip(running, _validation_losses(state, loss), strict=True):
                if tasks[booster.fold].is_watched:
                    booster.note(value, tol)
        kept = [
            place
            for place, booster in enumerate(running)
            if done < min(booster.rounds, booster.best_round(done) + patience)
        ]
        if len(kept) < len(running):
            state, running = state[kept], [running[place] for place in kept]
        progress(grown / planned)
    return Trees.joined(parts), torch.cat(owners), baselines


def choose_rounds(
    boosters: Sequence[Booster],
    trials: Sequence[Sequence[Task]],
    bins: Bins,
    loss: Loss,
    stopping: tuple[int, float],
    seed: int,
    progress: Progress,
) -> None:
    """Set each booster's rounds from where it stops on the ``trials`` of its fold."""
    tasks = [task for own in trials for task in own]
    firsts = [0, *accumulate(map(len, trials))]
    probes = [
        [Booster(task, b.limits, b.rounds, b.rates) for task in range(*firsts[b.fold : b.fold + 2])]
        for b in boosters
    ]
    if any(probes):
        boost(tasks, bins, [p for own in probes for p in own], loss, stopping, seed, None, progress)
    for booster, own in zip(boosters, probes, strict=True):
        found = [probe.best_round(probe.rounds) for probe in own]
        # All the rows bear more rounds than the four fifths that a trial had.
        booster.rounds = min(booster.rounds, round(1.25 * fmean(found))) if own else _UNTRIED_ROUNDS


def _start(
    tasks: Sequence[Task], boosters: Sequence[Booster], loss: Loss, resumed: Resumed | None
) -> tuple[State, Tensor]:
    scaled = fold_weights([task.weights for task in tasks])
    weights = (
        scaled.values.clone() if any(len(task.validation) for task in tasks) else scaled.values
    )
    target = stack_padded([task.target for task in tasks], least=1)
    watched_weights, baselines, worths = [], [], []
    for own, padded, task in zip(weights, target, tasks, strict=True):
        rows = len(task.target)
        watched_weights.append(
            own[task.validation] / stable_sum(own[task.validation]).clamp(min=1e-200)
        )
        if len(task.validation):
            own[task.validation] = 0
        if rows < len(padded):
            padded[rows:] = padded[0]  # a value for which any loss is defined
        baselines.append(resumed.baseline if resumed else loss.baseline(task.target, own[:rows]))
        worths.append(_row_worth(loss, baselines[-1], task.target, own[:rows]))
    if ((weights == 0) | (weights == 1)).all():
        weights = weights.byte()
    firsts = [processes.span(len(task.target))[0] for task in tasks]
    fold_of = torch.tensor([booster.fold for booster in boosters], device=target.device)
    rate, l2, subsample = target.new_tensor([b.rates for b in boosters]).split(1, dim=1)
    baseline, alone = torch.stack(baselines)[fold_of], len(boosters) == 1
    weight, curvature = torch.stack(worths)[fold_of].split(1, dim=1)
    factor = scaled.factor[fold_of, None]
    state = State(
        number=torch.arange(len(boosters), device=target.device),
        first=fold_of.new_tensor(firsts)[fold_of, None],
        raw=resumed.raw[None] if resumed else baseline[..., None].repeat(1, 1, target.shape[1]),
        target=target if alone else target[fold_of],
        weights=weights if alone else weights[fold_of],
        watched=stack_padded([task.validation for task in tasks])[fold_of],
        watched_weights=stack_padded(watched_weights)[fold_of],
        limits=fold_of.new_tensor([booster.limits for booster in boosters]),
        hessian_bits=scaled.hessian_bits[fold_of, None],
        learning_rate=rate,
        l2=(l2 * factor).where(~l2.isnan(), torch.minimum(weight, factor) * curvature),
        subsample=subsample,
        least_hessian=_LEAST_HESSIAN * weight * curvature,
    )
    return state, baseline


def _row_worth(loss: Loss, baseline: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """A row's mean weight, and its Hessian where the target's units make that tiny, else 1."""
    total = stable_sum(weights)
    curvature = torch.ones_like(total)
    if loss.has_units:
        hessian = loss.derivatives(baseline[:, None].expand(-1, len(target)), target)[1][0]
        mean = stable_sum(weights * hessian.abs().clamp(max=1)) / total
        curvature = mean.where((mean > 0) & (mean < 0.1), 1)
    return torch.stack([total / processes.total(weights.count_nonzero()), curvature])


def _validation_losses(state: State, loss: Loss) -> list[float]:
    raw = state.raw.gather(2, state.watched[:, None].expand(-1, loss.outputs, -1))
    values = loss.value(raw, state.target.gather(1, state.watched))
    return stable_sum(values * state.watched_weights).tolist()
