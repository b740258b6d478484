"""Gradients and Hessians in fixed point, where sums do not depend on their order.

A value is rounded before it is weighted, so a whole-number weight acts exactly like repeated rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml import ops
from torchml.core import processes
from torchml.core.tensors import fixed_point_scale, power_of_two_above, stack_padded
from torchml.ops.rounds import GRADIENT_BITS

# Few enough for a Hessian sum to share one word with its row count, even after a bootstrap.
_PACKED_HESSIAN_BITS = 38
_MOST_PACKED_WEIGHT = 2**22  # in all, which leaves 16 of those bits for each row


@dataclass(frozen=True)
class ScaledWeights:
    """The weights of each fold, brought by a power of two to where fixed point serves them."""

    values: Tensor  # (F, N), zero for padding
    factor: Tensor  # (F,) what they were multiplied by
    hessian_bits: Tensor  # (F,)


def fold_weights(folds: Sequence[Tensor]) -> ScaledWeights:
    """Stack and scale the row weights of ``folds``."""
    weights = stack_padded(folds, least=1)
    top = power_of_two_above(processes.greatest(weights.amax(1)))
    factor = top.clamp(2, 1024) / top
    if (factor != 1).any():
        weights = weights * factor[:, None]
    mass = weights.sum(1).where((weights == weights.round()).all(1), torch.inf)
    coarse = processes.total(mass) < _MOST_PACKED_WEIGHT
    return ScaledWeights(weights, factor, torch.where(coarse, _PACKED_HESSIAN_BITS, GRADIENT_BITS))


def to_fixed_point(
    values: Tensor, weights: Tensor, bits: Tensor | int, least: int = 0, alike: bool = False
) -> tuple[Tensor, Tensor]:
    """``values`` (T, K, N) times ``weights`` (T, N) as integers, and their scale (T, K).

    With ``least`` 1, no row that has a weight rounds to zero. Outputs that are scaled ``alike``
    can be added, and have one scale (T, 1). ``values`` is overwritten.
    """
    magnitude = processes.total(ops.weighted_magnitude(values, weights))
    scale = fixed_point_scale(magnitude.sum(1, keepdim=True) if alike else magnitude, bits)
    return ops.to_fixed_point(values, weights, scale.expand_as(magnitude), least), scale
