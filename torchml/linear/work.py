"""The problems that a solver is working on, and what it has found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from torchml.linear.groups import Group
from torchml.linear.penalties import ElasticNetPenalty
from torchml.linear.terms import Term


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
        return self.penalty.gap(weights, loss, gradient) <= self.allowance(weights, loss)
