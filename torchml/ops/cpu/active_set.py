"""Newton steps on the coefficients that are not zero, by a Cholesky factor that follows them."""

from typing import NamedTuple

import numpy as np

from torchml.ops.cpu.columns import Columns, dot, move, slope_of
from torchml.ops.cpu.compiler import inner, reordered

# Added to a unit diagonal, so that dependent columns can be factorised. A step along their
# dependence is then so long that a coefficient reaches zero and leaves.
_DAMPING = 1e-10


class Factor(NamedTuple):
    lower: np.ndarray  # (most, most)
    size: np.ndarray  # (1,)
    columns: np.ndarray  # (most,)
    holds: np.ndarray  # (D,) whether each column is among them
    vectors: np.ndarray  # (5, most) scratch
    probe: np.ndarray  # scratch, like a residual


@reordered
def _forward(lower: np.ndarray, vector: np.ndarray, size: int) -> None:
    for row in range(size):
        vector[row] = (vector[row] - dot(lower[row], vector, row)) / lower[row, row]


@inner
def _backward(lower: np.ndarray, vector: np.ndarray, size: int) -> None:
    for row in range(size - 1, -1, -1):
        own = lower[row]
        vector[row] = value = vector[row] / own[row]
        for at in range(row):
            vector[at] -= value * own[at]


@inner
def _append(table: Columns, factor: Factor, column: int, l2: float) -> None:
    size, probe = factor.size[0], factor.probe
    for at in range(len(probe)):
        probe[at] = 0
    move(table, probe, column, -1.0)
    row = factor.lower[size]
    for at in range(size):
        row[at] = slope_of(table, probe, factor.columns[at])
    _forward(factor.lower, row, size)
    diagonal = slope_of(table, probe, column) + l2
    row[size] = np.sqrt(max(diagonal - dot(row, row, size), 0.0) + _DAMPING * diagonal)
    factor.columns[size], factor.holds[column], factor.size[0] = column, True, size + 1


@inner
def _remove(factor: Factor, index: int) -> None:
    """Later rows move up, and Givens rotations make them triangular again."""
    cosines, sines = factor.vectors[3], factor.vectors[4]
    factor.holds[factor.columns[index]] = False
    factor.size[0] -= 1
    for row in range(index, factor.size[0]):
        old, new = factor.lower[row + 1], factor.lower[row]
        factor.columns[row] = factor.columns[row + 1]
        for at in range(index):
            new[at] = old[at]
        carried = old[index]
        for at in range(index, row):
            new[at] = cosines[at] * carried + sines[at] * old[at + 1]
            carried = cosines[at] * old[at + 1] - sines[at] * carried
        new[row] = np.sqrt(carried**2 + old[row + 1] ** 2)
        cosines[row], sines[row] = carried / new[row], old[row + 1] / new[row]


@inner
def take_newton_step(
    table: Columns, factor: Factor, working: np.ndarray, weights: np.ndarray, slopes: np.ndarray,
    l1: np.ndarray, l2: np.ndarray, positive: bool, admits: bool,
) -> None:  # fmt: skip
    """Go to the minimum with the present signs, holding at zero what gets there on the way.

    With ``admits``, the ``working`` columns that want to leave zero take part.
    """
    for index in range(factor.size[0] - 1, -1, -1):
        if not weights[factor.columns[index]]:
            _remove(factor, index)
    for column in working:
        pull = slopes[column] if positive else abs(slopes[column])
        if not factor.holds[column] and (weights[column] != 0 or (admits and pull > l1[column])):
            _append(table, factor, column, l2[column])
    descent, signs, step = factor.vectors[0], factor.vectors[1], factor.vectors[2]
    for index in range(factor.size[0]):
        column = factor.columns[index]
        signs[index] = np.sign(weights[column] if weights[column] else slopes[column])
        descent[index] = slopes[column] - l2[column] * weights[column] - l1[column] * signs[index]
    while True:
        size, length = factor.size[0], 1.0
        for index in range(size):
            step[index] = descent[index]
        _forward(factor.lower, step, size)
        _backward(factor.lower, step, size)
        for index in range(size):
            if step[index] * signs[index] < 0:
                length = min(length, -weights[factor.columns[index]] / step[index])
        for index in range(size - 1, -1, -1):
            column = factor.columns[index]
            if step[index] * signs[index] < 0 and -weights[column] / step[index] <= length:
                weights[column] = 0
                _remove(factor, index)
                for at in range(index, factor.size[0]):
                    descent[at], signs[at] = descent[at + 1], signs[at + 1]
            else:
                weights[column] += length * step[index]
                descent[index] *= 1 - length
        if factor.size[0] == size:
            return
