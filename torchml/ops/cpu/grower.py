"""Sharing a batch of trees among threads: a tree each, or all of them on one large tree."""

import numpy as np
import torch
from numba import prange

from torchml.ops.cpu.compiler import array, serial, take_ticket, threaded, torch_threads
from torchml.ops.cpu.histograms import COUNT_BITS
from torchml.ops.cpu.tree import ROWS_TO_SHARE, Workspace, grow_tree, write_tree
from torchml.ops.layout import BINS, FOLD, GRADIENT, MAX_DEPTH, MIN_LEAF, Bins, Grown, TreeJobs

_MOST_KEPT_BYTES = 256 * 2**20


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    trees, rows, outputs = jobs.gradients.shape
    limits, bin_counts = array(jobs.limits), array(bins.sizes)
    depth = int(limits[:, MAX_DEPTH].max())
    capacity = 2 * min(2 ** min(depth, 40), max(1, rows // int(limits[:, MIN_LEAF].min())))
    packed = rows < 2**COUNT_BITS and int(jobs.hessians.sum(1).max()) < 2 ** (63 - COUNT_BITS)
    size = 2 * ((outputs + (2 if packed else 3)) // 2)
    offsets = size * np.pad(bin_counts.cumsum(1), [(0, 0), (1, 0)])

    nodes = np.empty((trees, capacity, GRADIENT + outputs), np.int64)
    sizes = np.empty(trees, np.int64)
    leaves = np.empty((trees, rows if jobs.targets is None else 0), np.int64)
    targets = np.empty((len(offsets), 0)) if jobs.targets is None else array(jobs.targets)
    inputs = (array(bins.by_row), array(bins.by_column), offsets, targets, limits)
    per_tree = tuple(map(array, (jobs.gradients, jobs.hessians, jobs.keys, jobs.l2)))
    arguments = (*inputs, *per_tree, array(jobs.min_hessian), packed, nodes, sizes, leaves)

    with torch_threads() as threads:
        share_nodes = trees < 2 * threads and rows >= 8 * ROWS_TO_SHARE
        workers, sharing = (1, threads) if share_nodes else (min(threads, trees), 1)
        space = _workspaces(workers, sharing, rows, size, depth, offsets, nodes.shape[1:])
        if not packed:
            space.words[:, :, -1] = 1
        ticket = np.zeros(1, np.int64)
        if workers == 1:
            _work(arguments, ticket, tuple(space), 0)
        else:
            _work_threaded(ticket, workers, *arguments, *space)
    flat = nodes.reshape(-1, GRADIENT + outputs)
    _close_gaps(flat, sizes, leaves)
    return Grown(*map(torch.from_numpy, (flat[: sizes.sum()], sizes, leaves)))


def _workspaces(
    workers: int,
    sharing: int,
    rows: int,
    size: int,
    depth: int,
    offsets: np.ndarray,
    table: tuple[int, ...],
) -> Workspace:
    """A workspace with one more axis in front, for the workers."""
    cells = int(offsets[:, -1].max())
    kept = 1 + min(depth, rows.bit_length())
    if 8 * kept * cells > _MOST_KEPT_BYTES:
        kept = 0

    def empty(*shape: int, dtype: type = np.int64) -> np.ndarray:
        return np.empty((workers, *shape), dtype)

    # Small arrays are padded or long, so that workers seldom write to one cache line.
    return Workspace(
        words=(np.empty if size == 2 else np.zeros)((workers, rows, size), np.int64),
        order=empty(rows, dtype=np.uint32),
        spare=empty(rows, dtype=np.uint32),
        nodes=empty(*table),
        notes=empty(table[0], 3),
        kept=empty(kept, cells),
        blank=np.zeros((workers, cells), np.int64),
        partial=empty(sharing, cells),
        scratch=empty(BINS + 2 * size + offsets.shape[1] + 16),
        stack=empty(64, 2),
        lefts=empty(sharing),
    )


@serial
def _work(arguments: tuple, ticket: np.ndarray, spaces: tuple, worker: int) -> None:
    """Grow whichever tree is next, until there is none."""
    by_row, by_column, offsets, targets, limits, gradients, hessians = arguments[:7]
    keys, l2, min_hessian, packed, nodes, sizes, leaves = arguments[7:]
    space = Workspace(
        spaces[0][worker], spaces[1][worker], spaces[2][worker], spaces[3][worker],
        spaces[4][worker], spaces[5][worker], spaces[6][worker], spaces[7][worker],
        spaces[8][worker], spaces[9][worker], spaces[10][worker],
    )  # fmt: skip
    tree = take_ticket(ticket)
    while tree < len(sizes):
        fold = limits[tree, FOLD]
        sizes[tree] = grow_tree(
            by_row[fold], by_column[fold], offsets[fold], targets[fold], gradients[tree],
            hessians[tree], limits[tree], keys[tree], l2[tree], min_hessian[tree], packed, space,
        )  # fmt: skip
        write_tree(by_row[fold], hessians[tree], space, nodes[tree], leaves[tree])
        tree = take_ticket(ticket)


@threaded
def _work_threaded(ticket: np.ndarray, workers: int, *arrays: np.ndarray) -> None:
    for worker in prange(workers):
        _work(arrays[:14], ticket, arrays[14:], np.int64(worker))


@serial
def _close_gaps(nodes: np.ndarray, sizes: np.ndarray, leaves: np.ndarray) -> None:
    """Move each tree up against the one before it."""
    capacity, start = len(nodes) // len(sizes), sizes[0]
    for tree in range(1, len(sizes)):
        source, target = nodes[tree * capacity :], nodes[start:]
        for node in range(sizes[tree]):
            for column in range(nodes.shape[1]):
                target[node, column] = source[node, column]
        for row in range(leaves.shape[1]):
            leaves[tree, row] += start
        start += sizes[tree]
