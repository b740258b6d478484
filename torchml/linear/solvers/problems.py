"""What the iterative solvers share: their options, their open problems and their solution."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from torchml.core.tensors import to_tensor
from torchml.linear.datafits.base import Datafit
from torchml.linear.datafits.groups import Group
from torchml.linear.penalties import ElasticNetPenalty

_MAX_L2 = 1e250  # which keeps the penalty of a tiny column finite


@dataclass(frozen=True)
class SolverOptions:
    """When to stop, and whether coefficients must not be negative."""

    tol: float  # how far above its minimum an objective may end, as a share of it
    max_iter: int
    positive: bool


@dataclass(frozen=True)
class Problems:
    """B problems, sorted by fold: each is the datafit on one fold plus one candidate's penalty."""

    datafit: Datafit
    index: Tensor  # (B,) among all F * H problems
    fold: Tensor  # (B,)
    penalty: ElasticNetPenalty
    tol: float

    @classmethod
    def of(
        cls, datafit: Datafit, index: Tensor, l1: Tensor, l2: Tensor, options: SolverOptions
    ) -> "Problems":
        """The problems at ``index`` among the strengths ``l1`` and ``l2`` (F, H) in input units."""
        fold, inverse_scale = index // l1.shape[1], torch.zeros_like(datafit.start)
        inverse_scale[..., : datafit.scale.shape[1]] = 1 / datafit.scale[:, None]
        inverse_scale = inverse_scale.flatten(1)[fold]
        l1, l2 = (strength.flatten()[index, None] * inverse_scale for strength in (l1, l2))
        penalty = ElasticNetPenalty(
            l1, l2.mul_(inverse_scale).clamp_(max=_MAX_L2), options.positive
        )
        return cls(datafit, index, fold, penalty, options.tol)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, kept: Any) -> "Problems":
        return replace(
            self, index=self.index[kept], fold=self.fold[kept], penalty=self.penalty[kept]
        )

    @cached_property
    def _exact_groups(self) -> list[Group]:
        return self.datafit.groups(self.fold, True)

    @cached_property
    def _fast_groups(self) -> list[Group]:
        if self.datafit.has_float32:
            return self.datafit.groups(self.fold, False)
        return self._exact_groups

    def gradient(self, weights: Tensor, exact: bool) -> Tensor:
        """The datafit's gradient (B, P), which may come from float32 unless it is ``exact``."""
        groups = self._exact_groups if exact else self._fast_groups
        return self.datafit.gradient(groups, weights, exact)

    def evaluate(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The datafit's exact value (B,) and gradient (B, P)."""
        return self.datafit.evaluate(self._exact_groups, weights)

    def tolerance(self, weights: Tensor, loss: Tensor) -> Tensor:
        """How far above its minimum each objective may end."""
        return self.tol * (loss + self.penalty.value(weights)) + self.datafit.abs_tol[self.fold]

    def is_solved(self, weights: Tensor, loss: Tensor, gradient: Tensor) -> Tensor:
        """Whether each duality gap is within the tolerance."""
        # Coefficients of squared error are in the target's units, and the others are logarithms.
        datafit = self.datafit
        radius = (2 * datafit.null_loss[self.fold]).sqrt() if datafit.is_quadratic else 1.0
        gap = self.penalty.duality_gap(weights, loss, gradient, radius)
        return gap <= self.tolerance(weights, loss)


@dataclass(frozen=True)
class Solution:
    """The answers to all F * H problems, which the solvers update in place."""

    weights: Tensor  # (F * H, P)
    n_iter: Tensor  # (F * H,)
    converged: Tensor  # (F * H,)
    candidates: int
    # The (fold, candidate) pairs that nobody waits for any more. They count as converged.
    dropped: Collection[tuple[int, int]]

    def record(self, problems: Problems, weights: Tensor, solved: Tensor, steps: int) -> Tensor:
        """Keep the result of more ``steps``. Returns the positions of the problems still open."""
        self.weights[problems.index], self.converged[problems.index] = weights, solved
        self.n_iter[problems.index] += steps
        if self.dropped:
            dropped = [fold * self.candidates + candidate for fold, candidate in self.dropped]
            self.converged[to_tensor(dropped, solved.device)] = True
            solved = self.converged[problems.index]
        return (~solved).nonzero()[:, 0]

    def start_from(self, problems: Problems, guess: Tensor) -> None:
        """Take the weights ``guess`` (B, P) for the ``problems`` whose objective they lower."""
        guess = guess.clamp(min=0) if problems.penalty.positive else guess
        usual = self.weights[problems.index]
        at_guess, at_usual = (
            problems.evaluate(weights)[0] + problems.penalty.value(weights)
            for weights in (guess, usual)
        )
        self.weights[problems.index] = guess.where((at_guess < at_usual)[:, None], usual)

    def open_among(self, problems: Problems) -> Problems:
        """Those of ``problems`` that have not converged."""
        return problems[~self.converged[problems.index]]
