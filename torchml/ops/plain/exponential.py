"""``exp`` and ``log`` from plain arithmetic, whose bits every device and compiler agree on."""

import math

import torch
from torch import Tensor

LARGEST = 700.0  # a little further, and the power of two would leave float64
LOG2_E = 1.4426950408889634
# The logarithm of two, as a part whose products with whole numbers are exact, and the rest.
LN2_HIGH, LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which the lowest bits then hold
DEGREE = 11  # of Taylor's series, which leaves a relative error under 1e-14
TERMS = tuple(1 / math.factorial(power) for power in range(DEGREE, -1, -1))
LN2, ROOT_OF_HALF_BITS = 0.6931471805599453, 0x3FE6A09E667F3BCD
LOG_TERMS = tuple(2 / power for power in range(21, 0, -2))  # of twice the inverse of tanh


def exponentiate(values: Tensor) -> Tensor:
    shifted = values.clamp_(-LARGEST, LARGEST) * LOG2_E + ROUNDER
    power = shifted - ROUNDER
    rest = values.sub_(power * LN2_HIGH).sub_(power.mul_(LN2_LOW))
    total = power.fill_(TERMS[0])
    for term in TERMS[1:]:
        total.mul_(rest).add_(term)
    return total.mul_(((shifted.view(torch.int64) + 1023) << 52).view(torch.float64))


def logarithm(values: Tensor) -> Tensor:
    """``log`` of positive, finite float64 ``values``."""
    bits = values.view(torch.int64)
    power = (bits - ROOT_OF_HALF_BITS) >> 52
    near_one = (bits - (power << 52)).view(torch.float64)
    ratio = (near_one - 1) / (near_one + 1)
    square, total = ratio * ratio, torch.zeros_like(ratio)
    for term in LOG_TERMS:
        total.mul_(square).add_(term)
    return total * ratio + power.double() * LN2
