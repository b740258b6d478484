"""Coordinate descent on a working set, with Anderson's extrapolation, and its duality gap."""

import numpy as np

from torchml.ops.cpu.columns import Columns, dot, move, rebuild, slope_of
from torchml.ops.cpu.compiler import inner

SWEEPS = 6  # between extrapolations


@inner
def measure(
    working: np.ndarray, weights: np.ndarray, slopes: np.ndarray, cross: np.ndarray, null: float,
    l1: np.ndarray, l2: np.ndarray, positive: bool,
) -> tuple[float, float]:  # fmt: skip
    """The objective and the duality gap, if no column outside ``working`` wants to leave zero."""
    loss, lasso, ridge, inner_product, beyond, shrink = null, 0.0, 0.0, 0.0, 0.0, 1.0
    for column in working:
        weight, slope = weights[column], slopes[column]
        loss -= weight * (cross[column] + slope) / 2
        lasso += l1[column] * abs(weight)
        ridge += l2[column] * weight**2 / 2
        inner_product += weight * slope
        pull = slope if positive else abs(slope)
        if pull > l1[column]:
            beyond += (pull - l1[column]) ** 2 / (2 * l2[column])
        slope -= l2[column] * weight
        pull = slope if positive else abs(slope)
        if pull > l1[column]:
            shrink = min(shrink, l1[column] / pull)
    smooth = max(loss, 0.0) + ridge
    shrunk = lasso - shrink * (inner_product - 2 * ridge) + (1 - shrink) ** 2 * smooth
    whole = lasso + ridge - inner_product + beyond
    return smooth + lasso, whole if whole < shrunk else shrunk


@inner
def _objective(
    table: Columns, residual: np.ndarray, working: np.ndarray, weights: np.ndarray,
    cross: np.ndarray, l1: np.ndarray, l2: np.ndarray,
) -> float:  # fmt: skip
    total = 0.0
    for column in working:
        weight = weights[column]
        if weight:
            smooth = l2[column] * weight - cross[column] - slope_of(table, residual, column)
            total += weight * smooth / 2 + l1[column] * abs(weight)
    return total


@inner
def take_sweeps(
    table: Columns, residual: np.ndarray, working: np.ndarray, weights: np.ndarray,
    cross: np.ndarray, l1: np.ndarray, l2: np.ndarray, positive: bool, history: np.ndarray,
    spare: np.ndarray,
) -> None:  # fmt: skip
    """``history`` (2 * SWEEPS + 1, D) and ``spare``, like a residual, are scratch."""
    count, moves, visited = len(working), history[:SWEEPS], history[SWEEPS : 2 * SWEEPS]
    for sweep in range(SWEEPS):
        for index in range(count):
            column = working[index]
            old = weights[column]
            pull = old + slope_of(table, residual, column)
            kept = pull - max(min(pull, l1[column]), -np.inf if positive else -l1[column])
            weights[column] = visited[sweep, index] = new = kept / (1 + l2[column])
            moves[sweep, index] = new - old
            if new != old:
                move(table, residual, column, new - old)
    before, mix = _objective(table, residual, working, weights, cross, l1, l2), history[-1]
    _least_mix(moves, count, mix)
    for index in range(count):
        last, mixed = visited[-1, index], 0.0
        for sweep in range(SWEEPS):
            mixed += mix[sweep] * visited[sweep, index]
        weights[working[index]] = mixed if mixed * last > 0 else 0.0
    rebuild(table, spare, working, weights)
    if _objective(table, spare, working, weights, cross, l1, l2) < before:
        for at in range(len(residual)):
            residual[at] = spare[at]
    else:
        for index in range(count):
            weights[working[index]] = visited[-1, index]


@inner
def _least_mix(moves: np.ndarray, count: int, mix: np.ndarray) -> None:
    """The weights, with a sum of 1, whose mix of the ``moves`` is shortest."""
    for row in range(SWEEPS):
        for other in range(row + 1):
            mix[SWEEPS * (row + 1) + other] = product = dot(moves[row], moves[other], count)
            mix[SWEEPS * (other + 1) + row] = product * (1 + 1e-12 * (row == other))
        mix[row] = 1
    for pivot in range(SWEEPS):  # Gauss-Jordan, on the products that follow the weights
        own = mix[SWEEPS * (pivot + 1) :]
        for row in range(SWEEPS):
            if row != pivot:
                line = mix[SWEEPS * (row + 1) :]
                ratio = line[pivot] / own[pivot]
                for at in range(SWEEPS):
                    line[at] -= ratio * own[at]
                mix[row] -= ratio * mix[pivot]
    total = 0.0
    for row in range(SWEEPS):
        mix[row] /= mix[SWEEPS * (row + 1) + row]
        total += mix[row]
    for row in range(SWEEPS):
        mix[row] /= total
