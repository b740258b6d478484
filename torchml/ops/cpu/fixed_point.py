"""From floats to fixed point, in one pass each and in place."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from torchml.ops.cpu.compiler import (
    array,
    as_float,
    inner,
    peek,
    reordered,
    threaded,
    torch_threads,
)

_ROWS_PER_TILE = 8192


def weighted_magnitude(values: Tensor, weights: Tensor) -> Tensor:
    sums = np.empty((*values.shape[:2], -(-values.shape[2] // _ROWS_PER_TILE)))
    with torch_threads():
        _sum_tiles(array(values), array(weights), sums)
    return torch.from_numpy(sums.sum(2))


def to_fixed_point(values: Tensor, weights: Tensor, scale: Tensor, least: int) -> Tensor:
    fixed = array(values).view(np.int64)
    with torch_threads():
        _round_tiles(fixed, array(weights), array(scale), least)
    return torch.from_numpy(fixed)


@threaded
def _sum_tiles(values: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    trees, outputs, tiles = sums.shape
    for turn in prange(trees * outputs * tiles):
        line, tile = divmod(np.int64(turn), tiles)
        tree, k, start = line // outputs, line % outputs, tile * _ROWS_PER_TILE
        stop = start + _ROWS_PER_TILE
        sums[tree, k, tile] = _magnitude(values[tree, k][start:stop], weights[tree][start:stop])


@reordered
def _magnitude(values: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for row in range(len(values)):
        total += abs(peek(values, row)) * peek(weights, row)
    return total


@threaded
def _round_tiles(fixed: np.ndarray, weights: np.ndarray, scale: np.ndarray, least: int) -> None:
    trees, outputs, rows = fixed.shape
    tiles = (rows + _ROWS_PER_TILE - 1) // _ROWS_PER_TILE
    for turn in prange(trees * outputs * tiles):
        line, tile = divmod(np.int64(turn), tiles)
        tree, k, start = line // outputs, line % outputs, tile * _ROWS_PER_TILE
        stop = start + _ROWS_PER_TILE
        _round(fixed[tree, k][start:stop], weights[tree][start:stop], scale[tree, k], least)


@inner
def _round(bits: np.ndarray, weights: np.ndarray, scale: float, least: int) -> None:
    """Replace each float, given by its ``bits``, with its fixed-point value."""
    for row in range(len(bits)):
        weight = peek(weights, row)
        fixed = np.int64(np.rint(np.rint(as_float(peek(bits, row)) * scale) * weight))
        bits[np.uint64(row)] = max(fixed, np.int64(weight > 0)) if least else fixed
