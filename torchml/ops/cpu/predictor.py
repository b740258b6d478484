"""Sending rows down fitted trees.

A tile of rows goes down a tree one step at a time. Their steps do not depend on each other and
take no branch, so the processor overlaps them.
"""

import numpy as np
from numba import prange
from torch import Tensor

from torchml.ops.cpu.compiler import array, inlined, inner, peek, threaded, torch_threads
from torchml.ops.layout import LAST_BIN, SET_WORDS, Forest

_ROWS_PER_TILE = 256
_NODES_IN_CACHE = 2**15


def add_leaves(features: Tensor, forest: Forest, trees: range, totals: Tensor) -> None:
    nodes = (forest.feature, forest.threshold, forest.missing_left, forest.left, forest.set_number)
    # A large tree is worth more of the cache than the rows are.
    tile = _ROWS_PER_TILE * (1 if len(forest.feature) < _NODES_IN_CACHE * 16 else 16)
    with torch_threads() as threads:
        workers = min(threads, 1 + len(features) * len(trees) // 4096, len(features))
        _add_leaves(
            array(features),
            *map(array, (*nodes, forest.sets, forest.value, forest.starts)),
            trees.start,
            trees.stop,
            np.empty((workers, 2, tile), np.int64),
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
    (rows, width), values, reached, live = features.shape, value.shape[1], scratch[0], scratch[1]
    has_sets = len(sets) > 0
    for tree in range(first_tree, stop_tree):
        root = starts[tree]
        for row in range(rows):
            reached[row], live[row] = root, row
        count = rows if peek(feature, root) >= 0 else 0
        while count:
            going = 0
            for i in range(count):
                row = peek(live, i)
                node = peek(reached, row)
                x = peek(features, row * width + peek(feature, node))
                right = np.int64(x > peek(threshold, node))
                if x != x:
                    right = np.int64(not missing_left[np.uint64(node)])
                elif has_sets:
                    number = np.int64(peek(set_number, node))
                    outside = _is_outside(sets, max(number, 0), x)
                    right = outside if number >= 0 else right
                node = root + peek(left, node) + right
                reached[np.uint64(row)], live[np.uint64(going)] = node, row
                going += peek(feature, node) >= 0
            count = going
        output = tree * values % totals.shape[1]
        for k in range(values):
            for row in range(rows):
                totals[row, np.uint64(output + k)] += peek(value, peek(reached, row) * values + k)


@inlined
def _is_outside(sets: np.ndarray, number: int, level: float) -> int:
    bin_ = (np.int64(min(max(level, -1.0), 256.0)) + 1) & LAST_BIN
    return 1 - ((peek(sets, number * SET_WORDS + (bin_ >> 6)) >> (bin_ & 63)) & 1)
