"""Sending rows down fitted trees."""

import numpy as np
from numba import prange
from torch import Tensor

from torchml.ops.cpu.compiler import array, peek, threaded, torch_threads
from torchml.ops.layout import Forest

_ROWS_PER_TILE = 512


def add_leaves(features: Tensor, forest: Forest, trees: range, totals: Tensor) -> None:
    nodes = (forest.feature, forest.threshold, forest.missing_left, forest.left, forest.value)
    with torch_threads() as threads:
        rounds = -(-len(features) // (_ROWS_PER_TILE * threads))
        _add_leaves(
            array(features),
            *map(array, nodes),
            array(forest.starts),
            trees.start,
            trees.stop,
            rounds * threads,
            totals.numpy(),
        )


@threaded
def _add_leaves(
    features: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    value: np.ndarray,
    starts: np.ndarray,
    first_tree: int,
    stop_tree: int,
    tiles: int,
    totals: np.ndarray,
) -> None:
    rows, width = features.shape
    for turn in prange(tiles):
        tile = np.int64(turn)
        for tree in range(first_tree, stop_tree):
            root = starts[tree]
            output = tree * value.shape[1] % totals.shape[1]
            for row in range(rows * tile // tiles, rows * (tile + 1) // tiles):
                node = root
                while peek(feature, node) >= 0:
                    x = peek(features, row * width + peek(feature, node))
                    right = x > peek(threshold, node) if x == x else not missing_left[node]
                    node = root + peek(left, node) + right
                for k in range(value.shape[1]):
                    totals[row, output + k] += value[node, k]
