"""Products with a sparse matrix, and sums into the rows of a table."""

import numpy as np
from numba import prange
from torch import Tensor

from torchml.core.sparse import Sparse
from torchml.ops.cpu.compiler import array, peek, prefetch, serial, threaded, torch_threads

_ENTRIES_AHEAD = 8


def multiply_sparse(matrix: Sparse, factor: Tensor) -> Tensor:
    product, starts = factor.new_empty(len(matrix), factor.shape[1]), array(matrix.starts)
    entries = starts, array(matrix.columns), array(matrix.values)
    with torch_threads() as threads:
        firsts = np.searchsorted(starts, np.arange(threads + 1) * starts[-1] // threads)
        firsts[-1] = len(matrix)
        _multiply(*entries, array(factor), firsts, product.numpy())
    return product


@threaded
def _multiply(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    factor: np.ndarray,
    firsts: np.ndarray,
    product: np.ndarray,
) -> None:
    width, last = factor.shape[1], len(columns) - 1
    for part in prange(len(firsts) - 1):
        for row in range(firsts[part], firsts[part + 1]):
            total = product[row]
            for k in range(width):
                total[k] = 0
            for entry in range(starts[row], starts[row + 1]):
                prefetch(factor, peek(columns, min(entry + _ENTRIES_AHEAD, last)) * width)
                value, first = peek(values, entry), peek(columns, entry) * width
                for k in range(width):
                    total[k] += value * peek(factor, first + k)


def add_rows(table: Tensor, index: Tensor, rows: Tensor) -> None:
    _add_rows(table.numpy(), array(index), array(rows))


@serial
def _add_rows(table: np.ndarray, index: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(index)):
        at = np.uint64(index[row])
        for k in range(rows.shape[1]):
            table[at, k] += rows[row, k]
