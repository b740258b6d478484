"""Least squares with an L1 penalty, from each strength to the next weaker one.

A thread takes a path. It solves a working set, and then looks for columns outside that want in.
Newton steps end exactly however collinear the columns are, and sweeps are cheap however many
there are, so sweeps get the time that a Newton step would take, where that is long.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchml.core.devices import CPU
from torchml.core.progress import Steps, finish
from torchml.core.sparse import Sparse
from torchml.ops.cpu.active_set import Factor, take_newton_step
from torchml.ops.cpu.columns import DENSE, GRAM, SPARSE, Columns, rebuild, slope_of
from torchml.ops.cpu.compiler import array, inner, serial
from torchml.ops.cpu.sweeps import SWEEPS, measure, take_sweeps
from torchml.ops.layout import Squares

_MOST_FACTORED = 3000
_CHEAP_SWEEPS = 40
_LEAST_ADMITTED = 16
_MOST_STALLS = 4


def follow_paths(
    folds: Sequence[Squares], l1: Tensor, l2: Tensor, paths: Sequence[Sequence[int]],
    positive: bool, tol: float, max_iter: int,
) -> Steps[tuple[Tensor, Tensor, Tensor]]:  # fmt: skip
    tables, width = list(map(_table, folds)), len(folds[0].scale)
    weights = np.zeros((*l1.shape, width))
    steps, solved = np.zeros(l1.shape, np.int64), np.zeros(l1.shape, bool)

    def follow(fold: int, path: Sequence[int]) -> None:
        table, own, capacity = tables[fold], folds[fold], min(width, _MOST_FACTORED)
        factor = Factor(
            np.empty((capacity, capacity)), np.zeros(1, np.int64), np.zeros(capacity, np.int64),
            np.zeros(width, bool), np.zeros((5, capacity)), table.residual.copy(),
        )  # fmt: skip
        _follow(
            table, factor, np.array(path), array(l1[fold]), array(l2[fold]), array(1 / own.scale),
            bool(positive), own.null, float(tol), own.floor, int(max_iter),
            np.zeros((7, width)), np.zeros((3, len(table.residual))),
            np.zeros((2 * SWEEPS + 1, max(width, SWEEPS * (SWEEPS + 1)))),
            np.zeros(width, np.int64), weights[fold], steps[fold], solved[fold],
        )  # fmt: skip

    yield from _on_threads([partial(follow, f, path) for path in paths for f in range(len(folds))])
    return torch.from_numpy(weights), torch.from_numpy(steps), torch.from_numpy(solved)


def load_paths() -> None:
    """Compile the kernel, or take it from the cache, by following one tiny path."""
    one = torch.ones(1, 1, dtype=torch.float64, device=CPU)
    fold = Squares(one, one[0], None, None, one[0], 1.0, 0.0)
    finish(follow_paths([fold], one, one, [[0]], False, 1.0, 1))


def _on_threads(jobs: Sequence[Callable[[], None]]) -> Steps[None]:
    """Run ``jobs`` on torch's number of threads. No job starts during a pause."""
    threads, started = min(torch.get_num_threads(), len(jobs)), 0
    if threads == 1:
        for done, job in enumerate(jobs, 1):
            job()
            yield done / len(jobs)
        return
    running: set[Future[None]] = set()
    with ThreadPoolExecutor(threads) as pool:
        while running or started < len(jobs):
            upcoming = jobs[started : started + threads - len(running)]
            running |= set(map(pool.submit, upcoming))
            started += len(upcoming)
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                future.result()
            yield (started - len(running)) / len(jobs)


def _table(fold: Squares) -> Columns:
    none, entries = np.zeros(0), (np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))
    if fold.shares is None:
        assert isinstance(fold.columns, Tensor)
        return Columns(GRAM, array(fold.columns), *entries, none, none, array(fold.target))
    weighted, shares = array(fold.target * fold.shares), array(fold.shares)
    residual = np.append(weighted, weighted.sum())
    if not isinstance(fold.columns, Sparse):
        return Columns(DENSE, array(fold.columns), *entries, none, shares, residual)
    assert fold.centre is not None
    starts, rows, values = map(
        array, (fold.columns.starts, fold.columns.columns, fold.columns.values)
    )
    return Columns(
        SPARSE, np.zeros((0, 0)), starts, rows, values, array(fold.centre), shares, residual
    )


@serial
def _follow(
    table: Columns, factor: Factor, path: np.ndarray, l1s: np.ndarray, l2s: np.ndarray,
    per_unit: np.ndarray, positive: bool, null: float, tol: float, floor: float, most: int,
    by_column: np.ndarray, by_row: np.ndarray, history: np.ndarray, listed: np.ndarray,
    found: np.ndarray, steps: np.ndarray, solved: np.ndarray,
) -> None:  # fmt: skip
    weights, slopes, cross, bounds = by_column[0], by_column[1], by_column[2], by_column[3]
    l1, l2, pulls = by_column[4], by_column[5], by_column[6]
    residual, spare, direction, working = by_row[0], by_row[1], by_row[2], listed[:0]
    for column in range(len(weights)):
        cross[column], bounds[column] = slope_of(table, table.residual, column), 1
    for candidate in path:
        for column in range(len(weights)):
            l1[column] = l1s[candidate] * per_unit[column]
            l2[column] = min(l2s[candidate] * per_unit[column] ** 2, 1e250)
            factor.holds[column] &= not l2s[candidate]
        factor.size[0] *= not l2s[candidate]
        spent, stalls, before, is_stale = 0.0, 0, np.inf, True
        while True:
            rebuild(table, residual, working, weights)
            count = _scan(table, residual, direction, weights, slopes, bounds, l1, positive, listed)
            objective, gap = measure(listed[:count], weights, slopes, cross, null, l1, l2, positive)
            allowance = tol * objective + floor
            # Rounding can keep the gap open at the minimum, where no step gains anything.
            is_stuck = stalls > _MOST_STALLS and before - objective <= 1e-15 * null
            solved[candidate] = gap <= allowance or is_stuck
            working = listed[: _narrow(listed[:count], weights, slopes, l1, pulls)]
            if solved[candidate] or steps[candidate] >= most:
                break
            goal, before = max(allowance / 2, gap / 10), objective
            stalls, lowest, narrowest = 0, objective, gap
            while steps[candidate] < most and stalls <= _MOST_STALLS:
                newton, sweep = _costs(table, factor, working, weights, slopes, l1)
                if newton > _CHEAP_SWEEPS * sweep and newton > spent:
                    take_sweeps(
                        table, residual, working, weights, cross, l1, l2, positive, history, spare
                    )
                    spent += (SWEEPS + 2) * sweep
                else:
                    admits = not (is_stale and factor.size[0])
                    take_newton_step(
                        table, factor, working, weights, slopes, l1, l2, positive, admits
                    )
                    rebuild(table, residual, working, weights)
                for column in working:
                    slopes[column] = slope_of(table, residual, column)
                objective, gap = measure(working, weights, slopes, cross, null, l1, l2, positive)
                stalls = 0 if objective < lowest or gap < 0.99 * narrowest else stalls + 1
                lowest, narrowest, is_stale = min(lowest, objective), min(narrowest, gap), False
                steps[candidate] += 1
                if gap <= goal:  # only after a step, so that a gap that overflowed ends too
                    break
        for column in working:
            found[candidate, column] = weights[column]


@inner
def _scan(
    table: Columns, residual: np.ndarray, direction: np.ndarray, weights: np.ndarray,
    slopes: np.ndarray, bounds: np.ndarray, l1: np.ndarray, positive: bool, listed: np.ndarray,
) -> int:  # fmt: skip
    """List the columns that are not zero or want to leave it, with their slopes, and count them.

    ``bounds`` are on each column's cosine with the residual, which changes by no more than the
    residual's ``direction`` does. Most dense columns need not be read.
    """
    length, turn, count = np.inf, 1.0, 0
    if table.kind == DENSE:
        length, turn = 1e-300, 0.0
        for row, share in enumerate(table.shares):
            length += residual[row] ** 2 / share if share else 0.0
        length = np.sqrt(length)
        for row, share in enumerate(table.shares):
            new = residual[row] / (np.sqrt(share) * length) if share else 0.0
            turn, direction[row] = turn + (new - direction[row]) ** 2, new
    turn = np.sqrt(turn) + 1e-14
    for column in range(len(weights)):
        bounds[column] += turn
        if weights[column] != 0 or bounds[column] * length > l1[column]:
            slopes[column] = slope = slope_of(table, residual, column)
            bounds[column] = abs(slope) / length
            if weights[column] != 0 or (slope if positive else abs(slope)) > l1[column]:
                listed[count] = column
                count += 1
    return count


@inner
def _narrow(
    listed: np.ndarray, weights: np.ndarray, slopes: np.ndarray, l1: np.ndarray, pulls: np.ndarray
) -> int:
    """Keep the columns that are not zero and about as many of the keenest others. Count them."""
    held, low, high = 0, 0.0, 0.0
    for index, column in enumerate(listed):
        pulls[index] = np.inf if weights[column] else abs(slopes[column]) - l1[column]
        held, high = held + (weights[column] != 0), max(high, abs(slopes[column]) - l1[column])
    wanted, count = held + max(_LEAST_ADMITTED, held), len(listed)
    for _ in range(30):
        if count <= 1.2 * wanted:
            break
        middle, above = (low + high) / 2, 0
        for pull in pulls[: len(listed)]:
            above += pull >= middle
        low, high, count = (middle, high, above) if above >= wanted else (low, middle, count)
    count = 0
    for index, column in enumerate(listed):
        if pulls[index] >= low:
            listed[count] = column
            count += 1
    return count


@inner
def _costs(
    table: Columns, factor: Factor, working: np.ndarray, weights: np.ndarray, slopes: np.ndarray,
    l1: np.ndarray,
) -> tuple[float, float]:  # fmt: skip
    """Rough operations of the Newton steps that would solve ``working``, and of one sweep."""
    wanted, absent, entries = 0, 0, 0.0
    for column in working:
        if weights[column] != 0 or abs(slopes[column]) > l1[column]:
            wanted, absent = wanted + 1, absent + (not factor.holds[column])
        if table.kind == SPARSE:
            entries += 4 * (table.starts[column + 1] - table.starts[column]) + 40
        else:
            entries += table.matrix.shape[1] / (2 if table.kind == GRAM else 1)
    newton = absent * (entries / 2 + wanted**2 / 2) + 3 * wanted**2
    return newton if wanted <= len(factor.columns) else np.inf, 2 * entries
