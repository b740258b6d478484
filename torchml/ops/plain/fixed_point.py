"""Rounding weighted floats to fixed point."""

import torch
from torch import Tensor


def weighted_magnitude(values: Tensor, weights: Tensor) -> Tensor:
    return (values.abs() * weights[:, None]).sum(2)


def to_fixed_point(values: Tensor, weights: Tensor, scale: Tensor, least: int) -> Tensor:
    weights = weights[:, None]
    fixed = values.mul_(scale[..., None]).round_().mul_(weights).round_().long()
    return torch.maximum(fixed, weights > 0, out=fixed) if least else fixed
