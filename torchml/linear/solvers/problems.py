"""What the iterative solvers share: their options, their open problems and their solution."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchml.core.tensors import to_numpy, to_tensor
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
    # These three are on the host, so that choosing among problems never waits for a GPU.
    numbers: np.ndarray  # (B,) among all F * H problems
    folds: np.ndarray  # (B,)
    has_l1: np.ndarray  # (B,)
    penalty: ElasticNetPenalty
    tol: float

    @classmethod
    def of(
        cls, datafit: Datafit, numbers: np.ndarray, strengths: np.ndarray, options: SolverOptions
    ) -> "Problems":
        """The problems with these ``numbers``, given L1 and L2 ``strengths`` (F, H, 2)."""
        folds, device = numbers // strengths.shape[1], datafit.start.device
        inverse_scale, chosen = torch.zeros_like(datafit.start), strengths.reshape(-1, 2)[numbers]
        inverse_scale[..., : datafit.scale.shape[1]] = 1 / datafit.scale[:, None]
        inverse_scale = inverse_scale.flatten(1)[to_tensor(folds, device)]
        l1, l2 = to_tensor(chosen, device).T[..., None] * inverse_scale
        l2 = (l2 * inverse_scale).clamp_(max=_MAX_L2)
        penalty = ElasticNetPenalty(l1.contiguous(), l2, options.positive)
        return cls(datafit, numbers, folds, chosen[:, 0] > 0, penalty, options.tol)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, kept: slice | np.ndarray) -> "Problems":
        """Those in a slice, at some positions, or where a mask is true."""
        if isinstance(kept, np.ndarray) and kept.dtype == bool:
            kept = np.flatnonzero(kept)
        at = kept if isinstance(kept, slice) else to_tensor(kept, self.penalty.l1.device)
        on_host = self.numbers[kept], self.folds[kept], self.has_l1[kept]
        return Problems(self.datafit, *on_host, self.penalty[at], self.tol)

    @cached_property
    def index(self) -> Tensor:
        """``numbers``, on the device."""
        return to_tensor(self.numbers, self.penalty.l1.device)

    @cached_property
    def fold(self) -> Tensor:
        """``folds``, on the device."""
        return to_tensor(self.folds, self.penalty.l1.device)

    @cached_property
    def _exact_groups(self) -> list[Group]:
        return self.datafit.groups(self.folds, True)

    @cached_property
    def _fast_groups(self) -> list[Group]:
        if self.datafit.has_float32:
            return self.datafit.groups(self.folds, False)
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
    n_iter: np.ndarray  # (F * H,)
    converged: np.ndarray  # (F * H,)
    candidates: int
    # The (fold, candidate) pairs that nobody waits for any more. They count as converged.
    dropped: Collection[tuple[int, int]]

    def record(self, problems: Problems, weights: Tensor, solved: Tensor, steps: int) -> np.ndarray:
        """Keep the result of more ``steps``. Returns the positions of the problems still open."""
        self.weights[problems.index], self.converged[problems.numbers] = weights, to_numpy(solved)
        self.n_iter[problems.numbers] += steps
        self.converged[[f * self.candidates + h for f, h in self.dropped]] = True
        return np.flatnonzero(~self.converged[problems.numbers])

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
        return problems[~self.converged[problems.numbers]]


def rows_at(positions: np.ndarray, *states: Tensor) -> list[Tensor]:
    """The rows of each of a solver's ``states`` (B, ...) that belong to some of the problems."""
    at = to_tensor(positions, states[0].device)
    return [state[at] for state in states]
