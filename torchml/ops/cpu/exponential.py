"""The exponential, with the operations of its reference in their order."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from torchml.ops.cpu.compiler import (
    array,
    as_bits,
    as_float,
    inlined,
    inner,
    peek,
    threaded,
    torch_threads,
)
from torchml.ops.plain.exponential import LARGEST, LN2_HIGH, LN2_LOW, LOG2_E, ROUNDER, TERMS

_VALUES_PER_TILE = 8192


def exponentiate(values: Tensor) -> Tensor:
    result = array(values)
    with torch_threads():
        _exponentiate_tiles(result.reshape(-1))
    return torch.from_numpy(result)


@threaded
def _exponentiate_tiles(values: np.ndarray) -> None:
    for tile in prange((len(values) + _VALUES_PER_TILE - 1) // _VALUES_PER_TILE):
        start = np.int64(tile) * _VALUES_PER_TILE
        exponentiate_each(values[start : start + _VALUES_PER_TILE])


@inner
def exponentiate_each(values: np.ndarray) -> None:
    for at in range(len(values)):
        values[np.uint64(at)] = _exponential(peek(values, at))


@inlined
def _exponential(value: float) -> float:
    value = -LARGEST if value < -LARGEST else LARGEST if value > LARGEST else value
    shifted = value * LOG2_E + ROUNDER
    power = shifted - ROUNDER
    rest = value - power * LN2_HIGH - power * LN2_LOW
    total = TERMS[0]
    for term in range(1, len(TERMS)):
        total = total * rest + TERMS[term]
    return total * as_float((as_bits(shifted) + 1023) << 52)
