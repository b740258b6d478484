"""Losses for numeric targets."""

import torch
from torch import Tensor

from torchml.core.tensors import stable_sum
from torchml.losses.contract import Loss


class SquaredLoss(Loss):
    """Half the squared error."""

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        origin = target[weights.argmax()]  # so that a constant target comes back exactly
        return (origin + stable_sum((target - origin) * weights) / stable_sum(weights))[None]

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        return (raw[..., 0, :] - target).square_().mul_(0.5)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return raw - target.unsqueeze(-2)

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return self.gradient(raw, target), torch.ones_like(raw)

    def link(self, raw: Tensor) -> Tensor:
        return raw
