"""From values to bins."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from torchml.ops.cpu.compiler import array, peek, threaded, torch_threads
from torchml.ops.layout import BINS, MISSING_BIN

_ROWS_PER_TILE = 256


def sort_columns(features: Tensor) -> Tensor:
    columns = features.T.clone(memory_format=torch.contiguous_format)
    columns.numpy().sort()  # vectorised, unlike torch's sort on a CPU
    return columns


def bin_values(features: Tensor, edges: Tensor) -> Tensor:
    bins = np.empty(features.shape, np.uint8)
    with torch_threads():
        _bin(array(features), array(edges), bins)
    return torch.from_numpy(bins)


@threaded
def _bin(features: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    rows, width = features.shape
    for tile in prange((rows + _ROWS_PER_TILE - 1) // _ROWS_PER_TILE):
        start = np.int64(tile) * _ROWS_PER_TILE
        for feature in range(width):
            for row in range(start, min(rows, start + _ROWS_PER_TILE)):
                value = peek(features, row * width + feature)
                at = feature * BINS
                for halving in range(8):
                    step = (BINS // 2) >> halving
                    at += step * (peek(edges, at + step - 1) < value)
                bins[row, feature] = at - feature * BINS + 1 if value == value else MISSING_BIN
