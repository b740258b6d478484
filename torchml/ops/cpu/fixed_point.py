"""From floats to fixed point, in one pass each and in place."""

import numpy as np
import torch
from torch import Tensor

from torchml.ops.cpu.compiler import array, as_bits, as_float
from torchml.ops.cpu.linking import helper, kernel, rough_kernel
from torchml.ops.cpu.records import Floats, Words
from torchml.ops.cpu.team import in_stretches


def weighted_magnitude(values: Tensor, weights: Tensor) -> Tensor:
    lines, shares, parts = array(values), array(weights.double()), []

    def work(first: int, stop: int) -> None:
        sums = np.empty(lines.shape[:2])
        for tree, k in np.ndindex(sums.shape):
            sums[tree, k] = magnitude(lines[tree, k, first:], shares[tree, first:], stop - first)
        parts.append(sums)

    in_stretches(work, lines.shape[2], cost=values.shape[:2].numel() / 2)
    return torch.from_numpy(np.sum(parts, 0))


def to_fixed_point(values: Tensor, weights: Tensor, scale: Tensor, least: int) -> Tensor:
    fixed, shares, scales = array(values).view(np.int64), array(weights.double()), array(scale)

    def work(first: int, stop: int) -> None:
        for tree, k in np.ndindex(fixed.shape[:2]):
            own = fixed[tree, k, first:], shares[tree, first:], stop - first
            _round(*own, scales[tree, k], 1 if least else -np.inf)

    in_stretches(work, fixed.shape[2], cost=values.shape[:2].numel())
    return torch.from_numpy(fixed)


@rough_kernel
def magnitude(values: Floats, weights: Floats, count: int) -> float:
    total = 0.0
    for row in range(count):
        total += abs(values[row]) * weights[row]
    return total


@helper
def scale_for(total: float, bits: int) -> float:
    """As ``fixed_point_scale``."""
    above = as_float((as_bits(max(total * 2**0.5, 1e-200)) >> 52) + 1 << 52)
    return np.float64(1 << bits) / above


@helper
def rounded(value: float, weight: float, scale: float, least: float) -> float:
    """One value in fixed point, which is at least ``least`` if it has a weight."""
    fixed = np.rint(np.rint(value * scale) * weight)
    return least if (fixed < least) & (weight > 0) else fixed


@kernel
def _round(bits: Words, weights: Floats, count: int, scale: float, least: float) -> None:
    """Replace each float, given by its ``bits``, with its fixed-point value."""
    for row in range(count):
        bits[row] = np.int64(rounded(as_float(bits[row]), weights[row], scale, least))
