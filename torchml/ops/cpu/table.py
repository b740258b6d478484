"""One fold's bins, dense or sparse or both, as the kernels see them."""

from typing import Any, NamedTuple

import numpy as np

from torchml.ops.cpu.compiler import inlined, inner, peek


class Table(NamedTuple):
    by_row: np.ndarray  # (N, D), or (N, 0) if there are only entries
    by_column: np.ndarray  # its transpose, or empty
    starts: np.ndarray  # (N + 1,) as in ``SparseBins``, or empty; histograms prefer entries
    columns: np.ndarray
    values: np.ndarray
    firsts: np.ndarray  # (D + 1,) with the next two, as in ``SparseBins.usable``
    holders: np.ndarray
    held: np.ndarray
    zeros: np.ndarray  # (D,)
    offsets: np.ndarray  # (D + 1,) the first word of each feature in a histogram
    kinds: np.ndarray  # (D,)


@inner
def sparse_bin(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, row: int, feature: int, zero: Any
) -> Any:
    low, high = peek(starts, row), peek(starts, row + 1)
    while low < high:
        middle = (low + high) >> 1
        if peek(columns, middle) == feature:
            return np.int64(peek(values, middle))
        if peek(columns, middle) < feature:
            low = middle + 1
        else:
            high = middle
    return zero


@inlined
def bin_at(table: Table, row: int, feature: int) -> Any:
    if table.by_row.shape[1] == 0:
        zero = np.int64(peek(table.zeros, feature))
        return sparse_bin(table.starts, table.columns, table.values, row, feature, zero)
    return np.int64(peek(table.by_row, row * table.by_row.shape[1] + feature))
