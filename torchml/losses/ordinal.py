"""Log loss for ordered classes. Targets are ranks from zero, as floats."""

import torch
from torch import Tensor

from torchml.losses.base import Loss
from torchml.losses.classification import sigmoid, softplus_


class CumulativeLogitLoss(Loss):
    """``raw`` is the log odds of being at most the row's class, and of being below it.

    The first is not read for the highest class, nor the second for the lowest. Where they are in
    the wrong order, the value is not finite.
    """

    outputs = 2
    has_bounded_curvature = False

    def __init__(self, classes: int) -> None:
        self._highest = classes - 1

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return target.new_zeros(2)

    def _bounds(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        upper, lower = raw.unbind(-2)
        return upper.where(target < self._highest, 80), lower.where(target > 0, -80)

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        upper, lower = self._bounds(raw, target)
        tails = softplus_(torch.stack([-upper, lower])).sum(0)
        return tails.sub_(self._between(upper, lower, target).log_())

    def _between(self, upper: Tensor, lower: Tensor, target: Tensor) -> Tensor:
        """``1 - exp(lower - upper)``, which is 1 for a class at either end."""
        is_inner = (target > 0) & (target < self._highest)
        return (lower - upper).where(is_inner, -80).expm1_().neg_()

    def _parts(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The chances (..., 2, N) of a class above and of one below, and the push between them."""
        upper, lower = self._bounds(raw, target)
        push = self._between(upper, lower, target).reciprocal_().sub_(1)
        return sigmoid(torch.stack([-upper, lower], dim=-2)), push.unsqueeze(-2)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        tails, push = self._parts(raw, target)
        tails += push
        tails[..., 0, :].neg_()
        return tails

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        diagonal = self.hessian(raw, target).diagonal(dim1=-3, dim2=-2).mT
        return self.gradient(raw, target), diagonal.contiguous()

    def hessian(self, raw: Tensor, target: Tensor) -> Tensor:
        tails, push = self._parts(raw, target)
        identity = torch.eye(2, dtype=raw.dtype, device=raw.device)[..., None]
        shared = (push * (1 + push)).unsqueeze(-2) * (2 * identity - 1)
        return shared.addcmul_((tails * (1 - tails)).unsqueeze(-2), identity)
