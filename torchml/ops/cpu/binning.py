"""From values to bins."""

import numpy as np
import torch
from torch import Tensor

from torchml.ops.cpu.linking import helper, kernel
from torchml.ops.cpu.records import Bytes, Floats, Record, Singles, room
from torchml.ops.cpu.team import in_stretches
from torchml.ops.layout import BINS, MISSING_BIN

_ROWS_PER_TILE = 256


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
    bins, table, edges = np.empty(features.shape, np.uint8), values_of(features), edges.contiguous()

    def work(first: int, stop: int) -> None:
        _bin(table, edges, first, stop, room(_ROWS_PER_TILE, float), bins)

    in_stretches(work, len(features), cost=4 * features.shape[1])
    return torch.from_numpy(bins)


@kernel
def _bin(table: Values, edges: Floats, first: int, stop: int, tile: Floats, bins: Bytes) -> None:
    width = table.width
    for start in range(first, stop, _ROWS_PER_TILE):
        count = min(_ROWS_PER_TILE, stop - start)
        for feature in range(width):
            own, out = edges + feature * BINS, bins + (start * width + feature)
            for i in range(count):
                tile[i] = value_at(table, (start + i) * width + feature)
            for i in range(count):
                value, at = tile[i], 0
                for halving in range(8):
                    step = (BINS // 2) >> halving
                    at += step * (own[at + step - 1] < value)
                out[i * width] = at + 1 if value == value else MISSING_BIN
