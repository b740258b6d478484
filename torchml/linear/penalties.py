"""Penalties on the coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class ElasticNetPenalty:
    """``l1 * |w| + l2 / 2 * w**2``, with strengths for each coefficient of each problem."""

    l1: Tensor  # (B, P)
    l2: Tensor  # (B, P)
    positive: bool = False  # whether a coefficient below zero costs infinitely much

    def __getitem__(self, problems: Any) -> "ElasticNetPenalty":
        return ElasticNetPenalty(self.l1[problems], self.l2[problems], self.positive)

    def value(self, weights: Tensor) -> Tensor:
        """The penalty (B,) of ``weights`` (B, P)."""
        size = weights.abs()
        return (torch.addcmul(self.l1, self.l2, size, value=0.5).mul_(size)).sum(1)

    def change(self, old: Tensor, new: Tensor) -> Tensor:
        """``value(new) - value(old)`` without its cancellation."""
        return (self.l1 * (new.abs() - old.abs()) + self.l2 / 2 * (new - old) * (new + old)).sum(1)

    @cached_property
    def _lower_bound(self) -> Tensor:
        """The lowest subgradient at zero. The highest is ``l1``."""
        return torch.full_like(self.l1, -torch.inf) if self.positive else -self.l1

    def orthant(self, weights: Tensor, subgradient: Tensor) -> Tensor:
        """The sign that each coefficient has or is about to take; 0 where the penalty is smooth."""
        sign = torch.where(weights != 0, weights, -subgradient).sign_()
        return sign if self.positive else sign.mul_(self.l1 > 0)

    def prox(self, weights: Tensor, gradient: Tensor, curvature: Tensor) -> Tensor:
        """Take a ``gradient`` step of length 1 / ``curvature`` (B, 1), and shrink the result."""
        moved = (weights * curvature).sub_(gradient)
        return moved.sub_(moved.clamp(self._lower_bound, self.l1)).div_(self.l2 + curvature)

    def subgradient(self, weights: Tensor, gradient: Tensor) -> Tensor:
        """The objective's smallest subgradient, given the datafit's ``gradient``."""
        smooth = gradient + self.l2 * weights
        at_zero = smooth + smooth.neg().clamp(self._lower_bound, self.l1)
        return torch.where(weights == 0, at_zero, smooth + self.l1 * weights.sign())

    def duality_gap(
        self, weights: Tensor, loss: Tensor, gradient: Tensor, radius: Tensor | float
    ) -> Tensor:
        """A bound (B,) on how far the objective is above its minimum.

        This is the duality gap of any convex loss that is never negative, at the better of two
        dual points: the loss's gradient, and that gradient shrunk into the L1 box. A coefficient
        with no penalty is taken to be within ``radius`` (B,) of its best value.
        """
        free = (self.l1 == 0) & (self.l2 == 0)
        penalised = gradient.masked_fill(free, 0)
        size, inner = -penalised if self.positive else penalised.abs(), (penalised * weights).sum(1)
        if self.positive:
            gradient = gradient.masked_fill(free & (weights == 0) & (gradient > 0), 0)
        excess = size - self.l1
        shrink = (self.l1 / size).where(excess > 0, 1).amin(1)
        shrunk = (1 - shrink) * loss + shrink * inner
        unshrunk = inner + (excess.square() / (2 * self.l2)).where(excess > 0, 0).sum(1)
        slack = (gradient - penalised).abs().sum(1) * radius
        return self.value(weights) + torch.minimum(torch.minimum(shrunk, unshrunk) + slack, loss)
