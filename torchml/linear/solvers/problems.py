"""The problems that a solver is working on, and what it has found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from torchml.linear.datafits.dense import Term
from torchml.linear.datafits.groups import Group
from torchml.linear.penalties import ElasticNetPenalty


@dataclass(frozen=True)
class Solution:
    """Updated in place as the solvers go."""

    weights: Tensor  # (B, P)
    steps: Tensor  # (B,)
    converged: Tensor  # (B,)


@dataclass(frozen=True)
class Work:
    """The problems that are still open, sorted by fold. Those that converge are dropped."""

    term: Term
    place: Tensor  # (B,) in the solution
    fold: Tensor  # (B,)
    penalty: ElasticNetPenalty
    tol: float

    @classmethod
    def of(
        cls, term: Term, place: Tensor, l1: Tensor, l2: Tensor, positive: bool, tol: float
    ) -> "Work":
        """``l1`` and ``l2`` (F, H) are in the input's units, and ``place`` counts through them."""
        fold, per_unit = place // l1.shape[1], torch.zeros_like(term.start)
        per_unit[..., : term.scale.shape[1]] = 1 / term.scale[:, None]
        per_unit = per_unit.flatten(1)[fold]
        l1, l2 = (strength.flatten()[place, None] * per_unit for strength in (l1, l2))
        penalty = ElasticNetPenalty(l1, l2.mul_(per_unit).clamp_(max=1e250), positive)
        return cls(term, place, fold, penalty, tol)

    def __len__(self) -> int:
        return len(self.place)

    def __getitem__(self, kept: Any) -> "Work":
        return Work(self.term, self.place[kept], self.fold[kept], self.penalty[kept], self.tol)

    @cached_property
    def _exact_groups(self) -> list[Group]:
        return self.term.groups(self.fold, True)

    @cached_property
    def _twin_groups(self) -> list[Group]:
        return self.term.groups(self.fold, False) if self.term.has_twin else self._exact_groups

    def gradient(self, weights: Tensor, exact: bool) -> Tensor:
        return self.term.gradient(
            self._exact_groups if exact else self._twin_groups, weights, exact
        )

    def evaluate(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self.term.evaluate(self._exact_groups, weights)

    def allowance(self, weights: Tensor, loss: Tensor) -> Tensor:
        """How far above its least value each objective may end."""
        return self.tol * (loss + self.penalty.value(weights)) + self.term.floor[self.fold]

    def is_solved(self, weights: Tensor, loss: Tensor, gradient: Tensor) -> Tensor:
        # Coefficients of squared error are in the target's units, and the others are logarithms.
        reach = (2 * self.term.null[self.fold]).sqrt() if self.term.is_quadratic else 1.0
        return self.penalty.gap(weights, loss, gradient, reach) <= self.allowance(weights, loss)
