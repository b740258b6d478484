"""Losses for numeric targets, and the registry that gives each its name.

To add one, write its class and give it a line in ``REGRESSION_LOSSES``. Boosting then takes the
name as ``loss=``, and ``tests/losses`` checks the derivatives and the baseline.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.errors import InputError, check_choice, check_number
from torchml.core.tensors import weighted_mean, weighted_quantile
from torchml.losses.base import Loss
from torchml.ops.rounds import SQUARED


class SquaredLoss(Loss):
    """Half the squared error."""

    kernel = SQUARED

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return weighted_mean(target, weights)[None]

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        return (raw[..., 0, :] - target).square_().mul_(0.5)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return raw - target.unsqueeze(-2)


class QuantileLoss(Loss):
    """The pinball loss. At level 0.5 it is half the absolute error."""

    is_shareable = False

    def __init__(self, level: float) -> None:
        self.leaf_quantile = self._level = level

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
    lowers it. With no ``delta``, each round takes twice the median absolute residual, and
    rounds are compared by their absolute error.
    """

    is_shareable = False

    def __init__(self, delta: float | Tensor | None) -> None:
        self._delta, self.has_units = delta, delta is not None

    def for_round(self, raw: Tensor, target: Tensor, weights: Tensor) -> Loss:
        if self._delta is not None:
            return self
        sizes = (raw[:, 0] - target).abs()
        median = weighted_quantile(sizes, weights, 0.5)
        delta = torch.where(median > 0, 2 * median, weighted_mean(sizes, weights))
        return HuberLoss(delta.clamp(min=1e-200)[:, None, None])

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
        curvature = (self._delta / excess.abs()).clamp_(max=1)
        return excess.mul_(curvature), curvature


class TweedieLoss(Loss):
    """Half the Tweedie deviance, less a constant: Poisson at ``power`` 1, and gamma at 2.

    ``raw`` is the logarithm of the mean.
    """

    longest_step = 3.0
    has_log_link = True
    has_bounded_curvature = False
    has_units = True

    def __init__(self, power: float) -> None:
        self._power = power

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
        up = (raw * (2 - self._power)).exp_()
        down = (raw * (1 - self._power)).exp_().mul_(target.unsqueeze(-2))
        return up - down, (2 - self._power) * up + (self._power - 1) * down


class PoissonLoss(TweedieLoss):
    """Half the Poisson deviance itself, which is never negative, with one ``exp`` a row."""

    def __init__(self) -> None:
        super().__init__(1)

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        raw = raw[..., 0, :]
        excess = raw - target.clamp(min=1e-300).log_()
        return raw.exp().sub_(target).addcmul_(excess, target, value=-1)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return raw.exp().sub_(target.unsqueeze(-2))

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        mean = raw.exp()
        return mean - target.unsqueeze(-2), mean


@dataclass(frozen=True)
class LossOptions:
    """The parameters of an estimator that shape its loss. Each loss checks those that it reads."""

    quantile: float | None
    power: float
    huber_delta: float | None


def _huber(options: LossOptions) -> Loss:
    if options.huber_delta is not None:
        check_number("huber_delta", options.huber_delta, 0, ends="()")
    return HuberLoss(options.huber_delta)


def _quantile(options: LossOptions) -> Loss:
    check_number("quantile", options.quantile, 0, 1, "()")
    return QuantileLoss(float(options.quantile or 0))


def _tweedie(options: LossOptions) -> Loss:
    check_number("power", options.power, 1, 2, "[]")
    return TweedieLoss(options.power)


REGRESSION_LOSSES: dict[str, Callable[[LossOptions], Loss]] = {
    "squared_error": lambda options: SquaredLoss(),
    "absolute_error": lambda options: QuantileLoss(0.5),
    "huber": _huber,
    "quantile": _quantile,
    "poisson": lambda options: TweedieLoss(1),
    "gamma": lambda options: TweedieLoss(2),
    "tweedie": _tweedie,
}


def regression_loss(name: str, options: LossOptions) -> Loss:
    """The loss that ``REGRESSION_LOSSES`` holds under ``name``."""
    check_choice("loss", name, REGRESSION_LOSSES)
    return REGRESSION_LOSSES[name](options)
