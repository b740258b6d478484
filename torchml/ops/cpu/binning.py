"""From values to bins."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchml.ops.cpu.compiler import lowest_bit
from torchml.ops.cpu.linking import helper, kernel
from torchml.ops.cpu.records import Bytes, Floats, Record, Singles
from torchml.ops.cpu.team import in_stretches
from torchml.ops.cpu.vectors import as_mask, load
from torchml.ops.layout import BINS, MISSING_BIN

_ROWS_PER_TILE = 256
_FAN = 16  # the square root of the bins


class Values(Record):
    """A table of either precision, so that one compiled kernel serves both."""

    width: int
    is_double: int
    doubles: Floats
    singles: Singles


def values_of(features: Tensor) -> Values:
    is_double = features.dtype != torch.float32
    features = (features.double() if is_double else features).contiguous()
    doubles, singles = (features, None) if is_double else (None, features)
    return Values(width=features.shape[1], is_double=is_double, doubles=doubles, singles=singles)


@helper
def value_at(table: Values, at: int) -> float:
    return table.doubles[at] if table.is_double else table.singles[at]


def sort_columns(features: Tensor) -> Tensor:
    source = features.numpy()
    columns = np.empty(source.shape[::-1], source.dtype)

    def work(first: int, stop: int) -> None:
        for start in range(0, len(source), 16 * _ROWS_PER_TILE):
            rows = slice(start, start + 16 * _ROWS_PER_TILE)
            columns[first:stop, rows] = source[rows, first:stop].T
        columns[first:stop].sort()  # vectorised, unlike torch's sort on a CPU

    in_stretches(work, len(columns), cost=8 * len(source))
    return torch.from_numpy(columns)


def bin_values(features: Tensor, edges: Tensor) -> Tensor:
    bins, table = np.empty(features.shape, np.uint8), values_of(features)
    edges, coarse = edges.contiguous(), edges[:, _FAN - 1 :: _FAN].contiguous()
    in_stretches(partial(_bin, table, edges, coarse, bins), len(features), 3 * features.shape[1])
    return torch.from_numpy(bins)


@helper
def _edges_below(edges: Floats, value: float) -> int:
    """How many of the next few ``edges``, the last aside, are below ``value``."""
    return lowest_bit(as_mask(load(edges, _FAN) >= value) | 1 << (_FAN - 1))


@kernel
def _bin(table: Values, edges: Floats, coarse: Floats, bins: Bytes, first: int, stop: int) -> None:
    """Search in two wide steps, since each of eight halvings would wait for the one before."""
    width = table.width
    for start in range(first, stop, _ROWS_PER_TILE):
        for feature in range(width):
            own, lasts = edges + feature * BINS, coarse + feature * _FAN
            for row in range(start, min(stop, start + _ROWS_PER_TILE)):
                value = value_at(table, row * width + feature)
                at = _FAN * _edges_below(lasts, value)
                at += _edges_below(own + at, value)
                bins[row * width + feature] = at + 1 if value == value else MISSING_BIN
