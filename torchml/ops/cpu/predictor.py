"""Sending rows down fitted trees.

Many rows go down a tree together. Their steps do not depend on each other and take no branch,
so the processor overlaps them.
"""

import numpy as np
from numba import prange
from torch import Tensor

from torchml.ops.cpu.compiler import (
    array,
    as_bits,
    as_float,
    inlined,
    inner,
    peek,
    threaded,
    torch_threads,
)
from torchml.ops.layout import LAST_BIN, SET_WORDS, Forest

_ROWS_PER_TILE = 1024
_ROWS_IN_STEP = 8
_SMALL_TREE = 512


def add_leaves(features: Tensor, forest: Forest, trees: range, totals: Tensor) -> None:
    nodes = (forest.feature, forest.threshold, forest.missing_left, forest.left, forest.set_number)
    # A large tree is worth more of the cache than the rows are.
    tile = _ROWS_PER_TILE * (1 if len(forest.feature) < _SMALL_TREE * len(forest) else 4)
    with torch_threads() as threads:
        workers = min(threads, 1 + len(features) * len(trees) // 4096, len(features))
        _add_leaves(
            array(features),
            *map(array, (*nodes, forest.sets, forest.value, forest.starts)),
            trees.start,
            trees.stop,
            np.empty((workers, 4, tile), np.int64),
            totals.numpy(),
        )


@threaded
def _add_leaves(
    features: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    set_number: np.ndarray,
    sets: np.ndarray,
    value: np.ndarray,
    starts: np.ndarray,
    first_tree: int,
    stop_tree: int,
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    rows, (workers, _, tile) = len(features), scratch.shape
    for turn in prange(workers):
        worker = np.int64(turn)
        stop = rows * (worker + 1) // workers
        for start in range(rows * worker // workers, stop, tile):
            end = min(stop, start + tile)
            _add_to_tile(
                features[start:end], feature, threshold, missing_left, left, set_number, sets,
                value, starts, first_tree, stop_tree, scratch[worker], totals[start:end],
            )  # fmt: skip


@inner
def _add_to_tile(
    features: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    set_number: np.ndarray,
    sets: np.ndarray,
    value: np.ndarray,
    starts: np.ndarray,
    first_tree: int,
    stop_tree: int,
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    rows, values, reached = len(features), value.shape[1], scratch[0]
    is_plain = rows >= _ROWS_IN_STEP
    for at in range(features.size):
        is_plain &= peek(features, at) == peek(features, at)
    for tree in range(first_tree, stop_tree):
        root, size = starts[tree], starts[tree + 1] - starts[tree]
        done = np.int64(0)
        if is_plain and size <= min(rows, _SMALL_TREE):
            done = _in_step(features, feature, threshold, left, set_number, root, size, scratch)
        _one_by_one(
            features, feature, threshold, missing_left, left, set_number, sets, root, done, scratch
        )
        output = tree * values % totals.shape[1]
        for k in range(values):
            for row in range(rows):
                totals[row, np.uint64(output + k)] += peek(value, peek(reached, row) * values + k)


@inner
def _in_step(
    features: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    set_number: np.ndarray,
    root: int,
    size: int,
    scratch: np.ndarray,
) -> int:
    """Take rows with no NaN down a small tree with no sets, and return how many were taken.

    In a copy of the tree each leaf leads to itself, so every row takes the same number of steps.
    """
    reached, column, onward, bound = scratch[0], scratch[1], scratch[2], scratch[3]
    depth, level_end, last_child = 0, 0, 0
    for node in range(size):
        is_inner = peek(feature, root + node) >= 0
        if len(set_number) and peek(set_number, root + node) >= 0:
            return 0
        column[node] = max(peek(feature, root + node), 0)
        onward[node] = peek(left, root + node) if is_inner else node
        bound[node] = as_bits(peek(threshold, root + node) if is_inner else np.inf)
        last_child = max(last_child, peek(left, root + node) + 1) if is_inner else last_child
        if node == level_end and last_child > node:
            depth, level_end = depth + 1, last_child
    rows, width = features.shape
    for block in range(rows // _ROWS_IN_STEP):
        row = block * _ROWS_IN_STEP
        at, a, b, c, d, e, f, g, h = row * width, 0, 0, 0, 0, 0, 0, 0, 0
        for _ in range(depth):
            a = _step(features, at, column, onward, bound, a)
            b = _step(features, at + width, column, onward, bound, b)
            c = _step(features, at + 2 * width, column, onward, bound, c)
            d = _step(features, at + 3 * width, column, onward, bound, d)
            e = _step(features, at + 4 * width, column, onward, bound, e)
            f = _step(features, at + 5 * width, column, onward, bound, f)
            g = _step(features, at + 6 * width, column, onward, bound, g)
            h = _step(features, at + 7 * width, column, onward, bound, h)
        for lane, node in enumerate((a, b, c, d, e, f, g, h)):
            reached[np.uint64(row + lane)] = root + node
    return rows // _ROWS_IN_STEP * _ROWS_IN_STEP


@inlined
def _step(
    features: np.ndarray,
    at: int,
    column: np.ndarray,
    onward: np.ndarray,
    bound: np.ndarray,
    node: int,
) -> int:
    return peek(onward, node) + (
        peek(features, at + peek(column, node)) > as_float(peek(bound, node))
    )


@inner
def _one_by_one(
    features: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    set_number: np.ndarray,
    sets: np.ndarray,
    root: int,
    first_row: int,
    scratch: np.ndarray,
) -> None:
    """Take the rows from ``first_row`` on down any tree, dropping each as it reaches a leaf."""
    (rows, width), reached, live = features.shape, scratch[0], scratch[1]
    for row in range(first_row, rows):
        reached[row], live[row - first_row] = root, row
    count = rows - first_row if peek(feature, root) >= 0 else 0
    while count:
        going = 0
        for i in range(count):
            row = peek(live, i)
            node = peek(reached, row)
            x = peek(features, row * width + peek(feature, node))
            right = np.int64(x > peek(threshold, node))
            if len(sets):
                number = np.int64(peek(set_number, node))
                right ^= (right ^ _is_outside(sets, max(number, 0), x)) & (number >= 0)
            if x != x:
                right = np.int64(not missing_left[np.uint64(node)])
            node = root + peek(left, node) + right
            reached[np.uint64(row)], live[np.uint64(going)] = node, row
            going += peek(feature, node) >= 0
        count = going


@inlined
def _is_outside(sets: np.ndarray, number: int, level: float) -> int:
    bin_ = (np.int64(min(level, 256.0) if level > 0 else 0.0) + 1) & LAST_BIN
    return 1 - ((peek(sets, number * SET_WORDS + (bin_ >> 6)) >> (bin_ & 63)) & 1)
