"""One fold of a least-squares problem, as columns that move a residual and take slopes from it.

For a Gram matrix the "residual" is the slopes themselves. For rows it is each row's residual
times its share, and then their sum, by which sparse columns are centred.
"""

from typing import NamedTuple

import numpy as np

from torchml.ops.cpu.compiler import inlined, peek, reordered

GRAM, DENSE, SPARSE = range(3)


class Columns(NamedTuple):
    kind: int
    matrix: np.ndarray  # (D, D) or (D, N)
    starts: np.ndarray  # the sparse columns
    rows: np.ndarray
    values: np.ndarray
    centre: np.ndarray  # (D,)
    shares: np.ndarray  # (N,)
    residual: np.ndarray  # (D,) or (N + 1,), of the model with no coefficient


@reordered
def dot(one: np.ndarray, other: np.ndarray, count: int) -> float:
    total = 0.0
    for at in range(count):
        total += peek(one, at) * peek(other, at)
    return total


@inlined
def slope_of(table: Columns, residual: np.ndarray, column: int) -> float:
    """How fast the loss falls as the column's coefficient rises."""
    if table.kind == GRAM:
        return residual[column]
    rows = len(table.shares)
    if table.kind == DENSE:
        return dot(table.matrix[column], residual, rows)
    total = -peek(table.centre, column) * peek(residual, rows)
    for entry in range(peek(table.starts, column), peek(table.starts, column + 1)):
        total += peek(table.values, entry) * peek(residual, np.int64(peek(table.rows, entry)))
    return total


@inlined
def move(table: Columns, residual: np.ndarray, column: int, change: float) -> None:
    """Update ``residual`` for a ``change`` of the column's coefficient."""
    if table.kind == SPARSE:
        for entry in range(peek(table.starts, column), peek(table.starts, column + 1)):
            row = np.uint64(peek(table.rows, entry))
            residual[row] -= change * table.shares[row] * peek(table.values, entry)
        residual[len(table.shares)] -= change * peek(table.centre, column)
        return
    values = table.matrix[column]
    if table.kind == GRAM:
        for at in range(len(values)):
            residual[at] -= change * values[at]
    else:
        for at in range(len(values)):
            residual[at] -= change * table.shares[at] * values[at]


@reordered
def rebuild(table: Columns, residual: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> None:
    """The residual of ``weights`` (D,), which are zero outside ``columns``."""
    for at in range(len(residual)):
        residual[at] = table.residual[at]
    for column in columns:
        if weights[column]:
            move(table, residual, column, weights[column])
