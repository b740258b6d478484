"""The one trainer of networks: all members, of all folds and candidates, take each step together.

A step is the same few ops for any number of members, and nothing in an epoch waits for the device.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.progress import Steps
from torchml.core.random import draw
from torchml.core.tensors import to_tensor
from torchml.losses import default_loss
from torchml.neural.adam import Adam, Update
from torchml.neural.member_rows import MemberRows

# Rows times weights between two pauses, for each byte of a tile: a third of a second on a CPU.
_WORK_PER_TILE_BYTE = 1024
# Adam's nine vectors, the first weights, the best and the gradient, and more while members leave.
_COPIES_OF_WEIGHTS = 14
_COPIES_OF_UNITS = 3  # a value, its gradient, and a temporary
_BYTES_PER_ROW = 96  # its number and its share as given, shuffled and dealt, and its loss


def member_bytes(weights: int, units: int, rows: int, batch: int, item_size: int) -> int:
    """About how much memory a member takes that computes so many ``units`` for each row."""
    numbers = _COPIES_OF_WEIGHTS * weights + _COPIES_OF_UNITS * batch * units
    return item_size * numbers + _BYTES_PER_ROW * rows


class Architecture(ABC):
    """How a kind of network reads rows, and what it computes from them."""

    widest: int  # the most numbers that one member holds for one row at a time

    @abstractmethod
    def read(self, rows: Tensor, members: list[int]) -> Iterator[Any]:
        """The inputs of each batch of ``rows`` (·, M, B), for the ``members`` that still train."""

    @abstractmethod
    def forward(self, parts: Sequence[Tensor], inputs: Any, step: int | None) -> Tensor:
        """The raw predictions (M, B, K). ``step`` counts the training steps, and is else None."""


@dataclass(frozen=True)
class TrainingPlan:
    """What the members learn from, and what they share in how they learn."""

    target: Tensor  # (N, K) standardised numbers, or (N, 1) class numbers
    classes: int
    training: MemberRows
    validation: MemberRows | None
    steps: int  # in an epoch
    key: int
    # Predictions come from the weights' mean over this share of the steps. That removes the noise
    # of small batches as a falling rate would, without knowing in advance when training will end.
    averaged: float = 0.0
    cosine_epochs: int | None = None  # over which the rates fall to zero; None keeps them constant
    # The rates are divided by the rows seen in earlier epochs to this power.
    decay_power: float = 0.0
    optimiser: Callable[[Sequence[Tensor], Sequence[Update | None]], Adam] = Adam
    shuffles: bool = True  # the rows, before each epoch
    pooled: int = 1  # so many members in a row share their validation rows, and predict their mean


@contextmanager
def differentiating() -> Iterator[None]:
    """Have autograd work, even within the caller's ``no_grad`` or ``inference_mode``."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


class Trainer:
    """Trains M members by Adam. Each of ``parts`` is (M, ...); one with no update stays as it is.

    Steps amplify rounding, which depends on the size of the batch, so only in float64 does a member
    come out exactly as it would alone.
    """

    @differentiating()
    def __init__(
        self,
        architecture: Architecture,
        parts: Sequence[Tensor],
        updates: Sequence[Update | None],
        plan: TrainingPlan,
    ) -> None:
        self._architecture, self._plan, self._loss = architecture, plan, default_loss(plan.classes)
        parts = [part.clone() if part.is_inference() else part for part in parts]
        self._adam = plan.optimiser(parts, updates)
        self._penalties = {
            index: update.penalty
            for index, update in enumerate(updates)
            if update is not None and update.penalty is not None
        }
        self._training, self._validation = plan.training, plan.validation
        self.members = list(range(len(parts[0])))  # those that still train
        self._tile_bytes = tile_bytes(plan.target.device)

    @property
    def validates(self) -> bool:
        return self._validation is not None

    @property
    def parts(self) -> list[Tensor]:
        """The members as they would predict now. Training goes on to overwrite them."""
        return self._adam.averages if self._plan.averaged else self._adam.parts

    @differentiating()
    def keep(self, indices: list[int]) -> None:
        """Go on with only the members at ``indices`` among ``members``."""
        at = to_tensor(indices, self._plan.target.device)
        self._adam, self.members = self._adam.select(at), [self.members[n] for n in indices]
        self._penalties = {index: own[at] for index, own in self._penalties.items()}
        self._training = self._training.select(indices)
        self._validation = self._validation and self._validation.select(indices)

    @differentiating()
    def slow_down(self, indices: list[int], divisor: float) -> None:
        """Divide the rates of the members at ``indices`` among ``members``."""
        self._adam.slow_down(to_tensor(indices, self._plan.target.device), divisor)

    def train_epoch(self, epoch: int, losses: Tensor) -> Steps[None]:
        """Go through the rows once, and add each member's penalised loss to ``losses`` (M,).

        The caller may leave off at any pause.
        """
        steps = self._plan.steps
        key = draw(self._plan.key, epoch)
        ordered = self._training.shuffled(key) if self._plan.shuffles else self._training
        rows, shares = ordered.dealt(steps)
        work = rows.shape[2] * sum(self._adam.parts[index].numel() for index in self._adam.free)
        for some in slices(steps, work, _WORK_PER_TILE_BYTE * self._tile_bytes):
            if some.start:
                yield some.start / steps
            losses += self._take_steps(epoch * steps + some.start, rows[some], shares[some])
        for index, penalty in self._penalties.items():
            losses += (penalty * self._adam.parts[index].double().square()).flatten(1).sum(1) / 2

    @differentiating()
    def _take_steps(self, first: int, rows: Tensor, shares: Tensor) -> Tensor:
        """Take a step for each batch of ``rows`` (·, M, B). Returns their part of the loss (M,)."""
        adam, plan, outputs = self._adam, self._plan, []
        parts = [part.detach().requires_grad_(n in adam.free) for n, part in enumerate(adam.parts)]
        free, targets = [parts[index] for index in adam.free], self._targets(rows)
        inputs = self._architecture.read(rows, self.members)
        batches = zip(inputs, targets, shares[:, :, None] * plan.steps, strict=True)
        for step, (own, target, share) in enumerate(batches, first):
            output = self._architecture.forward(parts, own, step)
            outputs.append(raw := output.detach().mT.contiguous())
            gradient = self._gradient(raw, target).mul_(share)
            adam.step(torch.autograd.grad(output, free, gradient.mT), self._rate_at(step))
            if plan.averaged:
                adam.average(plan.averaged)
        return (self._row_losses(torch.stack(outputs), targets).double() * shares).sum((0, 2))

    def _rate_at(self, step: int) -> float:
        if (epochs := self._plan.cosine_epochs) is None:
            seen = step // self._plan.steps * max(self._plan.training.counts)
            return (seen + 1) ** -self._plan.decay_power
        return (1 + math.cos(math.pi * step / (epochs * self._plan.steps))) / 2

    def validate(self) -> tuple[Tensor, Tensor]:
        """Each member's loss (M,) on its validation rows, and its R² or accuracy."""
        assert self._validation is not None
        plan, length = self._plan, self._validation.rows.shape[1]
        row_bytes = 4 * len(plan.training.rows) * self._architecture.widest
        rows, shares = self._validation.dealt(len(slices(length, row_bytes, self._tile_bytes)))
        sums: Any = 0
        inputs = self._architecture.read(rows, self.members)
        for own, target, share in zip(inputs, self._targets(rows), shares, strict=True):
            raw = self._architecture.forward(self.parts, own, None).mT
            if plan.pooled > 1:
                raw = raw.unflatten(0, (-1, plan.pooled)).mean(1)
                target, share = target[:: plan.pooled], share[:: plan.pooled]
            terms = [self._row_losses(raw, target)[:, None], *self._score_terms(raw, target)]
            sums = sums + (torch.cat(terms, 1).double() * share[:, None]).sum(2)
        sums = sums[:, None].expand(-1, plan.pooled, -1).flatten(0, 1)
        if plan.classes:
            return sums[:, 0], sums[:, 1]
        error, mean, square = sums[:, 1:].chunk(3, 1)
        spread = square - mean.square()
        return sums[:, 0], (1 - error / spread).masked_fill_(spread <= 1e-7 * square, 0).mean(1)

    def _score_terms(self, raw: Tensor, target: Tensor) -> list[Tensor]:
        """The values (M, ·, B) whose means give the accuracy or R²."""
        if not self._plan.classes:
            return [(raw - target).square(), target, target.square()]
        best = raw > 0 if self._plan.classes == 2 else raw.max(1, keepdim=True).indices
        return [(best == target).to(raw.dtype)]

    def _targets(self, rows: Tensor) -> Tensor:
        """The targets (·, M, K, B) of ``rows`` (·, M, B)."""
        return self._plan.target.index_select(0, rows.flatten()).unflatten(0, rows.shape).mT

    def _gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self._loss.gradient(raw, target[..., 0, :]) if self._plan.classes else raw - target

    def _row_losses(self, raw: Tensor, target: Tensor) -> Tensor:
        """The loss of each row (..., B)."""
        if self._plan.classes:
            return self._loss.value(raw, target[..., 0, :])
        return (raw - target).square_().sum(-2) / 2
