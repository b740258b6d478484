"""Log loss for two classes and for many. Targets are class indices, as floats.

The derivatives of a ``portable`` loss, which is for float64, have the same bits on every device.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torchml import ops
from torchml.core.tensors import stable_sum
from torchml.losses.base import Loss
from torchml.ops.rounds import LOGISTIC, SOFTMAX


class LogisticLoss(Loss):
    """Log loss for two classes. ``raw`` is the log odds of class 1."""

    def __init__(self, portable: bool = False) -> None:
        self._exp = ops.exponentiate if portable else Tensor.exp_
        self.kernel = LOGISTIC if portable else None

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return _log_priors(target, weights, 2).diff()

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        return softplus_(raw[..., 0, :] * (1 - 2 * target))

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return sigmoid(raw, self._exp).sub_(target.unsqueeze(-2))

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        probability = sigmoid(raw, self._exp)
        hessian = (1 - probability).mul_(probability)
        return probability.sub_(target.unsqueeze(-2)), hessian

    def link(self, raw: Tensor) -> Tensor:
        return sigmoid(torch.cat([-raw, raw], dim=-2))


class SoftmaxLoss(Loss):
    """Log loss for many classes. ``raw`` is each class's log probability, up to a constant."""

    def __init__(self, classes: int, portable: bool = False) -> None:
        self.outputs = classes
        self._exp = ops.exponentiate if portable else Tensor.exp_
        self.kernel = SOFTMAX if portable else None

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return _log_priors(target, weights, self.outputs)

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        shifted = raw - raw.amax(-2, keepdim=True)
        true_class = shifted.gather(-2, target.long().unsqueeze(-2).expand_as(raw[..., :1, :]))
        return _sum_classes(shifted.exp_()).log_().sub_(true_class)[..., 0, :]

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self.link(raw).sub_(_one_hot(target, self.outputs))

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        probability = self.link(raw)
        hessian = (1 - probability).mul_(probability)
        return probability.sub_(_one_hot(target, self.outputs)), hessian

    def hessian(self, raw: Tensor, target: Tensor) -> Tensor:
        probability = self.link(raw)
        identity = torch.eye(self.outputs, dtype=raw.dtype, device=raw.device)[..., None]
        return probability.unsqueeze(-2) * (identity - probability.unsqueeze(-3))

    def link(self, raw: Tensor) -> Tensor:
        odds = self._exp(raw - raw.amax(-2, keepdim=True))
        return odds.div_(_sum_classes(odds))


def sigmoid(raw: Tensor, exp_: Callable[[Tensor], Tensor] = Tensor.exp_) -> Tensor:
    return exp_(raw.neg()).add_(1).reciprocal_()


def softplus_(raw: Tensor) -> Tensor:
    """``log(1 + exp(raw))`` without overflow. It overwrites ``raw``."""
    return raw.abs().neg_().exp_().log1p_().add_(raw.clamp_(min=0))


def _one_hot(target: Tensor, classes: int) -> Tensor:
    labels = torch.arange(classes, device=target.device)[:, None]
    return (target.unsqueeze(-2) == labels).to(target.dtype)


def _sum_classes(values: Tensor) -> Tensor:
    """Sum (..., K, N) over K in one fixed order."""
    total = values[..., :1, :].clone()
    for k in range(1, values.shape[-2]):
        total += values[..., k : k + 1, :]
    return total


def _log_priors(target: Tensor, weights: Tensor, classes: int) -> Tensor:
    totals = torch.stack([stable_sum(weights * (target == k)) for k in range(classes)])
    return (totals / stable_sum(weights)).clamp(min=1e-15).log()
