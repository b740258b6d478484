"""The loss of a generalised linear model with a log link."""

import math
from typing import Any

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.errors import InputError
from torchml.core.tensors import product, weighted_mean
from torchml.losses import Loss


class DevianceLoss(Loss):
    """Half the Tweedie deviance itself, which is never negative. ``raw`` is the log of the mean.

    Its curvature is the ``expected`` one (Fisher's) if asked for, and at a ``power`` outside 1 to
    2, where the true one can be negative.
    """

    has_log_link = True
    has_bounded_curvature = False

    def __init__(self, power: float, expected: bool = False) -> None:
        self.power, self._is_expected = power, expected or not 1 <= power <= 2

    def check_target(self, target: Tensor) -> None:
        bounds = torch.stack([-target.min(), target.max()]) if len(target) else None
        bounds = target.new_full((2,), -math.inf) if bounds is None else bounds
        below, greatest = processes.greatest(bounds).tolist()
        if self.is_outside(-below):
            raise InputError(f"This model needs targets {self.domain}, but one is {-below:g}.")
        if greatest <= 0:
            raise InputError("This model needs at least one target above zero.")

    @property
    def domain(self) -> str:
        return "above zero" if self.power >= 2 else "of zero or more"

    def is_outside(self, target: Any) -> Any:
        """Where the distribution cannot give ``target``, an array or a number."""
        return target <= 0 if self.power >= 2 else (target < 0) & (self.power >= 1)

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return weighted_mean(target, weights).clamp(min=1e-100).log()[None]

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        raw, power = raw[..., 0, :], self.power
        up, down = self._powers(raw)
        first = raw if power == 2 else up / (2 - power)
        second = raw if power == 1 else down / (1 - power)
        return (first + self.saturated(target)).addcmul_(second, target, value=-1)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        up, down = self._powers(raw)
        return torch.addcmul(up, down, target.unsqueeze(-2), value=-1)

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        up, down = self._powers(raw)
        down = down * target.unsqueeze(-2)
        gradient = up - down
        if self._is_expected:
            return gradient, up.expand_as(gradient).contiguous()
        return gradient, (2 - self.power) * up + (self.power - 1) * down

    def weighted(self, raw: Tensor, target: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted sum of ``value`` (G, H), and ``gradient`` (G, H, n) times the weights.

        ``raw`` is (G, H, n), and the others (G, 1, n). The sum leaves out the ``saturated`` term.
        This takes half the passes over the rows that those two methods would.
        """
        power, amounts = self.power, target * weights
        up, down = self._powers(raw)
        first = product(raw if power == 2 else up, weights.mT) / (2 - power or 1)
        second = product(raw if power == 1 else down, amounts.mT) / (1 - power or 1)
        value = first - second
        if power == 2:
            return value[..., 0], torch.addcmul(weights, down, amounts, value=-1, out=down)
        return value[..., 0], up.mul_(weights).addcmul_(down, amounts, value=-1)

    def _powers(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """The mean to the powers ``2 - power`` and ``1 - power``. A power of 0 gives one 1."""
        up, down = (
            (raw * exponent).exp_() if exponent else raw.new_ones(())
            for exponent in (2 - self.power, 1 - self.power)
        )
        return up, down

    def saturated(self, target: Tensor) -> Tensor:
        """The term in the target alone, which makes the loss of an exact prediction zero."""
        power = self.power
        if power == 1:
            return target.xlogy(target) - target
        if power == 2:
            return -target.log() - 1
        if power == 0:
            return target.square() / 2
        size = target.where(target > 0, 1).log_().mul_(2 - power).exp_() * (target > 0)
        return size / ((1 - power) * (2 - power))
