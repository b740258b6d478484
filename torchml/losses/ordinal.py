"""Log loss for ordered classes. Targets are ranks from zero, as floats."""

import torch
from torch import Tensor

from torchml.losses.base import Loss
from torchml.losses.classification import sigmoid, softplus_

_CERTAIN = 80  # log odds that act as infinite, and whose ``exp`` is finite even in float32


class CumulativeLogitLoss(Loss):
    """The negative log likelihood of the proportional odds model.

    ``raw`` is the log odds of being at most the row's class, and of being below it. The first is
    not read for the highest class, nor the second for the lowest. Where they are in the wrong
    order, the value is not finite.
    """

    outputs = 2
    has_bounded_curvature = False

    def __init__(self, classes: int) -> None:
        self._highest = classes - 1

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return target.new_zeros(2)

    def _bounds(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        upper, lower = raw.unbind(-2)
        return upper.where(target < self._highest, _CERTAIN), lower.where(target > 0, -_CERTAIN)

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        upper, lower = self._bounds(raw, target)
        tails = softplus_(torch.stack([-upper, lower])).sum(0)
        return tails.sub_(self._between(upper, lower, target).log_())

    def _between(self, upper: Tensor, lower: Tensor, target: Tensor) -> Tensor:
        """``1 - exp(lower - upper)``, which is 1 for a class at either end."""
        is_inner = (target > 0) & (target < self._highest)
        return (lower - upper).where(is_inner, -_CERTAIN).expm1_().neg_()

    def _parts(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities (..., 2, N) of a higher and a lower class, and the bounds' coupling."""
        upper, lower = self._bounds(raw, target)
        coupling = self._between(upper, lower, target).reciprocal_().sub_(1)
        return sigmoid(torch.stack([-upper, lower], dim=-2)), coupling.unsqueeze(-2)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        tails, coupling = self._parts(raw, target)
        tails += coupling
        tails[..., 0, :].neg_()
        return tails

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        diagonal = self.hessian(raw, target).diagonal(dim1=-3, dim2=-2).mT
        return self.gradient(raw, target), diagonal.contiguous()

    def hessian(self, raw: Tensor, target: Tensor) -> Tensor:
        tails, coupling = self._parts(raw, target)
        identity = torch.eye(2, dtype=raw.dtype, device=raw.device)[..., None]
        shared = (coupling * (1 + coupling)).unsqueeze(-2) * (2 * identity - 1)
        return shared.addcmul_((tails * (1 - tails)).unsqueeze(-2), identity)
