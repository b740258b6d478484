"""Losses for numeric targets, and the registry that gives each its name.

To add one, write its class and give it a line in ``REGRESSION_LOSSES``. Boosting then takes the
name as ``loss=``, and ``tests/losses`` checks the derivatives and the baseline.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.core import processes
from torchml.core.errors import InputError, check_choice, check_number
from torchml.core.tensors import group_quantiles, weighted_mean, weighted_quantile, whole_weights
from torchml.losses.base import Loss
from torchml.losses.stacked import StackedLoss
from torchml.ops.rounds import HUBER, HUBER_AT_QUANTILE, QUANTILE, SQUARED, TWEEDIE


def _standard_deviation(target: Tensor, weights: Tensor) -> Tensor:
    return weighted_mean((target - weighted_mean(target, weights)).square_(), weights).sqrt()


def _absolute_deviation(target: Tensor, weights: Tensor) -> Tensor:
    return weighted_mean((target - weighted_quantile(target, weights, 0.5)).abs_(), weights)


class SquaredLoss(Loss):
    """Half the squared error."""

    kernel = SQUARED

    def unit(self, target: Tensor, weights: Tensor) -> Tensor:
        return _standard_deviation(target, weights)

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return weighted_mean(target, weights)[None]

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        return (raw[..., 0, :] - target).square_().mul_(0.5)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return raw - target.unsqueeze(-2)


class QuantileLoss(Loss):
    """The pinball loss. At level 0.5 it is half the absolute error."""

    is_shareable = False
    kernel = QUANTILE

    def __init__(self, level: float) -> None:
        self._level, self.leaf_quantiles = level, (level,)

    @property
    def parameters(self) -> tuple[float, ...]:
        return self.leaf_quantiles

    def unit(self, target: Tensor, weights: Tensor) -> Tensor:
        return _absolute_deviation(target, weights)

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return weighted_quantile(target, weights, self._level)[None]

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        excess = raw[..., 0, :] - target
        return torch.maximum((1 - self._level) * excess, -self._level * excess)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        # A row that is met exactly pulls neither way, so that ties cannot hide a split.
        excess = raw - target.unsqueeze(-2)
        return ((excess > 0).double() - self._level).masked_fill_(excess == 0, 0)


class HuberLoss(Loss):
    """Squared error up to ``delta``, and linear beyond.

    Its curvature is that of the parabola that touches it from above, so a Newton step always
    lowers it. With no ``delta``, each round takes the quantile ``level`` of the residuals that
    are not zero, or else twice their median, and rounds are compared by their absolute error.
    """

    is_shareable = False

    def __init__(self, delta: float | Tensor | None, level: float | None = None) -> None:
        self._delta, self._level, self.has_units = delta, level, delta is not None
        self.kernel = HUBER_AT_QUANTILE if delta is None and level else HUBER

    @property
    def parameters(self) -> tuple[float, ...]:
        return (float(self._delta or self._level or 0),)

    def unit(self, target: Tensor, weights: Tensor) -> Tensor:
        if self._delta is not None:  # which is in the units of all targets
            return super().unit(target, weights)
        return _absolute_deviation(target, weights)

    def for_round(self, raw: Tensor, target: Tensor, weights: Tensor) -> Loss:
        if self._delta is not None:
            return self
        sizes = (raw[:, 0] - target).abs()
        units = whole_weights(weights.double()) * (sizes > 0)
        found = group_quantiles(sizes, units.double(), 0 * units, 1, self._level or 0.5)
        return HuberLoss((found if self._level else 2 * found).clamp(min=1e-200)[..., None])

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return weighted_quantile(target, weights, 0.5)[None]

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        size = (raw - target.unsqueeze(-2)).abs_()
        if self._delta is None:
            return size[..., 0, :]
        inner = size.clamp(max=self._delta)  # type: ignore[arg-type]
        return (inner * (size - inner / 2))[..., 0, :]

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self.derivatives(raw, target)[0]

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        assert self._delta is not None
        excess = raw - target.unsqueeze(-2)
        delta = raw.new_ones(()) * self._delta  # torch divides a number by way of a reciprocal
        curvature = (delta / excess.abs()).clamp_(max=1)
        return excess.mul_(curvature), curvature


class TweedieLoss(Loss):
    """Half the Tweedie deviance, less a constant: Poisson at ``power`` 1, and gamma at 2.

    ``raw`` is the logarithm of the mean. The derivatives of a ``portable`` loss, which is for
    float64, have the same bits on every device.
    """

    longest_step = 3.0
    has_log_link = True
    has_bounded_curvature = False
    has_units = True

    def __init__(self, power: float, portable: bool = False) -> None:
        self._power, self._exp = power, ops.exponentiate if portable else Tensor.exp_
        self.kernel = TWEEDIE if portable else None

    @property
    def parameters(self) -> tuple[float, ...]:
        return (float(self._power),)

    def unit(self, target: Tensor, weights: Tensor) -> Tensor:
        return _standard_deviation(target, weights)

    def check_target(self, target: Tensor) -> None:
        first, _ = processes.span(len(target))
        local = (
            (float(target.min()), first + int(target.argmin())) if len(target) else (math.inf, 0)
        )
        minimum, row = min(processes.gathered(local))
        if minimum < 0 or (minimum == 0 and self._power == 2):
            need = "above zero" if self._power == 2 else "of zero or more"
            raise InputError(f"This loss needs targets {need}, but row {row} holds {minimum:g}.")
        if not any(processes.gathered(bool(target.any()))):
            raise InputError("This loss needs at least one target above zero.")

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return weighted_mean(target, weights).clamp(min=1e-100).log()[None]

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        first, second = (
            (raw[..., 0, :] * rate).exp_().div_(rate) if rate else raw[..., 0, :]
            for rate in (2 - self._power, 1 - self._power)
        )
        return first - target * second

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self.derivatives(raw, target)[0]

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        up = self._exp(raw * (2 - self._power))
        down = self._exp(raw * (1 - self._power)).mul_(target.unsqueeze(-2))
        return up - down, (2 - self._power) * up + (self._power - 1) * down


@dataclass(frozen=True)
class LossOptions:
    """The parameters of an estimator that shape its loss. Each loss checks those that it reads."""

    quantile: Any  # a level, or several
    power: float
    huber_delta: float | None
    huber_level: float | None = None


def _huber(options: LossOptions) -> Loss:
    if options.huber_delta is not None:
        check_number("huber_delta", options.huber_delta, 0, ends="()")
    return HuberLoss(options.huber_delta, options.huber_level)


def _quantile(options: LossOptions) -> Loss:
    levels = np.ravel(options.quantile).tolist()
    for level in levels:
        check_number("quantile", level, 0, 1, "()")
    if not levels or any(low >= high for low, high in pairwise(levels)):
        raise InputError(f"quantile must be a level, or levels that rise, not {levels}.")
    losses = list(map(QuantileLoss, levels))
    return StackedLoss(losses) if len(losses) > 1 else losses[0]


def _tweedie(options: LossOptions) -> Loss:
    check_number("power", options.power, 1, 2, "[]")
    return TweedieLoss(options.power, portable=True)


REGRESSION_LOSSES: dict[str, Callable[[LossOptions], Loss]] = {
    "squared_error": lambda options: SquaredLoss(),
    "absolute_error": lambda options: QuantileLoss(0.5),
    "huber": _huber,
    "quantile": _quantile,
    "poisson": lambda options: TweedieLoss(1, portable=True),
    "gamma": lambda options: TweedieLoss(2, portable=True),
    "tweedie": _tweedie,
}


def regression_loss(name: str, options: LossOptions) -> Loss:
    """The loss that ``REGRESSION_LOSSES`` holds under ``name``."""
    check_choice("loss", name, REGRESSION_LOSSES)
    return REGRESSION_LOSSES[name](options)
