"""Sharing a batch of trees among threads: a tree each, or all of them on one large tree."""

import numpy as np
import torch
from numba import prange

from torchml.ops.cpu.compiler import (
    address_of,
    array,
    call_at,
    serial,
    take_ticket,
    threaded,
    torch_threads,
)
from torchml.ops.cpu.histograms import COUNT_BITS
from torchml.ops.cpu.table import Table
from torchml.ops.cpu.tree import (
    MARKS,
    NOTES,
    ROWS_TO_SHARE,
    Workspace,
    grow_tree,
    plant,
    write_tree,
)
from torchml.ops.layout import (
    BINS,
    FOLD,
    GRADIENT,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_LEAF,
    SET_WORDS,
    WIDTH,
    Bins,
    Grown,
    TreeJobs,
)

_MOST_KEPT_BYTES = 256 * 2**20


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    trees, rows, outputs = jobs.gradients.shape
    limits = array(jobs.limits)
    most = np.minimum(2 ** limits[:, MAX_DEPTH].clip(max=40), rows // limits[:, MIN_LEAF] + 1)
    limited = limits[:, MAX_LEAVES] > 0
    most = np.minimum(most, np.where(limited, limits[:, MAX_LEAVES], most))
    capacity = 2 * int(most.max())
    slots = 2 + int(np.where(limited, most, limits[:, MAX_DEPTH].clip(max=rows.bit_length())).max())
    packed = rows < 2**COUNT_BITS and int(jobs.hessians.sum(1).max()) < 2 ** (63 - COUNT_BITS)
    size = 2 * ((outputs + (2 if packed else 3)) // 2)
    tables = _tables(bins, size, int(limits[:, MIN_LEAF].min()))

    nodes = np.empty((trees, capacity, GRADIENT + outputs), np.int64)
    sets = np.empty((trees, capacity, bins.set_words), np.int64)
    sizes = np.empty(trees, np.int64)
    leaves = np.empty((trees, rows if jobs.targets is None else 0), np.int32)
    targets = np.empty((len(bins.sizes), 0)) if jobs.targets is None else array(jobs.targets)
    per_tree = map(array, (jobs.gradients, jobs.hessians, jobs.keys, jobs.penalties))
    arguments = (targets, limits, *per_tree, packed, nodes, sets, sizes, leaves)

    with torch_threads() as threads:
        share_nodes = trees < 2 * threads and rows >= 8 * ROWS_TO_SHARE
        workers, sharing = (1, threads) if share_nodes else (min(threads, trees), 1)
        # A node that waits to split has its children already.
        shape = (capacity * (1 + int(limited.any())), GRADIENT + outputs)
        space = _workspaces(workers, sharing, rows, size, slots, tables, shape, bins.set_words)
        if not packed:
            space.words[:, :, -1] = 1
        # Alone, this call grows every tree. Otherwise it finds none, and only loads the kernel.
        ticket = np.array([trees * (workers > 1)], np.int64)
        _work(tuple(tables), arguments, tuple(space), ticket, 0)
        if workers > 1:
            _work_threaded(address_of(_work), 0 * ticket, workers, *tables, *arguments, *space)
    flat = [part.reshape(trees * capacity, part.shape[2]) for part in (nodes, sets)]
    _close_gaps(*flat, sizes, leaves)
    return Grown(*map(torch.from_numpy, (*(part[: sizes.sum()] for part in flat), sizes, leaves)))


def _tables(bins: Bins, size: int, min_leaf: int) -> Table:
    """A table with one more axis in front, for the folds; but they share the sparse entries."""
    counts = array(bins.sizes)
    starts, zeros = np.empty((len(counts), 0), np.int64), np.zeros(counts.shape, np.uint8)
    columns, values = np.empty(0, np.int32), np.empty(0, np.uint8)
    firsts, holders, held = starts, columns, values
    if sparse := bins.sparse:
        starts, columns, values, firsts, holders, held = map(array, sparse.usable(min_leaf))
        zeros = array(sparse.zeros)
        counts = counts * (np.diff(firsts) > 0)  # the search passes over an empty column
    offsets = np.zeros((len(counts), counts.shape[1] + 1), np.int64)
    np.cumsum(size * counts, 1, out=offsets[:, 1:])
    by_row, by_column, kinds = map(array, (bins.by_row, bins.by_column, bins.kinds))
    return Table(
        by_row, by_column, starts, columns, values, firsts, holders, held, zeros, offsets, kinds
    )


def _workspaces(
    workers: int,
    sharing: int,
    rows: int,
    size: int,
    slots: int,
    tables: Table,
    shape: tuple[int, int],
    set_words: int,
) -> Workspace:
    """A workspace with one more axis in front, for the workers."""
    cells, capacity = max(1, int(tables.offsets[:, -1].max())), shape[0]
    slots = min(slots, _MOST_KEPT_BYTES // (8 * cells))

    def empty(*shape: int, dtype: type = np.int64) -> np.ndarray:
        return np.empty((workers, *shape), dtype)

    # Small arrays are padded or long, so that workers seldom write to one cache line.
    return Workspace(
        words=(np.empty if size == 2 else np.zeros)((workers, rows, size), np.int64),
        order=empty(rows, dtype=np.uint32),
        spare=empty(rows, dtype=np.uint32),
        column=empty(rows, dtype=np.uint8),
        nodes=empty(*shape),
        sets=empty(capacity, set_words),
        notes=empty(NOTES, capacity),
        marks=empty(MARKS, capacity, dtype=np.float64),
        heap=empty(capacity + 16),
        kept=empty(slots, cells),
        free=empty(slots + 16),
        blank=np.zeros((workers, cells), np.int64),
        partial=empty(sharing, cells),
        lefts=empty(sharing),
        scratch=empty(2 * SET_WORDS + 4 * size + BINS + tables.offsets.shape[1] + 16),
        keys=empty(BINS, dtype=np.float64),
    )


@serial
def _work(tables: tuple, arguments: tuple, spaces: tuple, ticket: np.ndarray, me: int) -> None:
    """Grow whichever tree is next, until there is none."""
    by_row, by_column, starts, columns, values, firsts, holders, held, zeros, offsets, kinds = (
        tables
    )
    targets, limits, gradients, hessians, keys, penalties = arguments[:6]
    packed, nodes, sets, sizes, leaves = arguments[6:]
    space = Workspace(
        spaces[0][me], spaces[1][me], spaces[2][me], spaces[3][me], spaces[4][me], spaces[5][me],
        spaces[6][me], spaces[7][me], spaces[8][me], spaces[9][me], spaces[10][me], spaces[11][me],
        spaces[12][me], spaces[13][me], spaces[14][me], spaces[15][me],
    )  # fmt: skip
    tree = take_ticket(ticket)
    while tree < len(sizes):
        fold, width = limits[tree, FOLD], limits[tree, WIDTH]
        table = Table(
            by_row[fold], by_column[fold], starts[fold], columns, values, firsts[fold], holders,
            held, zeros[fold], offsets[fold][: width + 1], kinds[fold],
        )  # fmt: skip
        plant(gradients[tree], hessians[tree], packed, space.words, space.order, space.nodes[0])
        grow_tree(table, targets[fold], limits[tree], keys[tree], penalties[tree], packed, space)
        sizes[tree] = write_tree(
            table, hessians[tree], space, nodes[tree], sets[tree], leaves[tree]
        )
        tree = take_ticket(ticket)


@threaded
def _work_threaded(work: int, ticket: np.ndarray, workers: int, *arrays: np.ndarray) -> None:
    for worker in prange(workers):
        call_at(work, (arrays[:11], arrays[11:22], arrays[22:], ticket, np.int64(worker)))


@serial
def _close_gaps(nodes: np.ndarray, sets: np.ndarray, sizes: np.ndarray, leaves: np.ndarray) -> None:
    """Move each tree up against the one before it."""
    capacity, start = len(nodes) // len(sizes), sizes[0]
    for tree in range(1, len(sizes)):
        for part in (nodes, sets):
            source, target = part[tree * capacity :], part[start:]
            for node in range(sizes[tree]):
                for column in range(part.shape[1]):
                    target[node, column] = source[node, column]
        for row in range(leaves.shape[1]):
            leaves[tree, row] += start
        start += sizes[tree]
