"""Sharing a batch of trees among threads: a tree each, or all of them on one large tree."""

from typing import Any

import numpy as np
import torch
from numba import prange

from torchml.core import processes
from torchml.ops.cpu.compiler import (
    address_of,
    array,
    call_at,
    serial,
    take_ticket,
    threaded,
    torch_threads,
)
from torchml.ops.cpu.histograms import COUNT_BITS, Statistics
from torchml.ops.cpu.routing import plant, write_tree
from torchml.ops.cpu.table import Table
from torchml.ops.cpu.tree import grow_tree, start_tree
from torchml.ops.cpu.workspace import ROWS_TO_SHARE, Workspace, workspaces
from torchml.ops.layout import (
    COUNT,
    FOLD,
    GRADIENT,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_LEAF,
    WIDTH,
    Bins,
    Grown,
    TreeJobs,
)

_MOST_KEPT_BYTES = 256 * 2**20
# Bins by column make it quicker to move rows, but are a second copy.
_MOST_COPIED_BYTES = 256 * 2**20


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    (trees, rows, outputs), is_shared = jobs.gradients.shape, processes.count() > 1
    limits, own = array(jobs.limits), jobs.hessians.sum(1)
    all_rows, *hessians = processes.total(torch.cat([own.new_tensor([rows]), own])).tolist()
    most = np.minimum(2 ** limits[:, MAX_DEPTH].clip(max=40), all_rows // limits[:, MIN_LEAF] + 1)
    limited = limits[:, MAX_LEAVES] > 0
    most = np.minimum(most, np.where(limited, limits[:, MAX_LEAVES], most))
    capacity = 2 * int(most.max())
    packed = all_rows < 2**COUNT_BITS and max(hessians) < 2 ** (63 - COUNT_BITS)
    size = 2 * ((outputs + (2 if packed else 3)) // 2)
    tables = _tables(bins, size, int(limits[:, MIN_LEAF].min()))
    cells = max(1, int(tables.offsets[:, -1].max()))
    room = _MOST_KEPT_BYTES // (8 * cells)
    if is_shared:
        slots = min(2 + int(most.max()), max(2, room // trees))
    else:
        deepest = limits[:, MAX_DEPTH].clip(max=rows.bit_length())
        slots = min(2 + int(np.where(limited, most, deepest).max()), room)

    nodes = np.empty((trees, capacity, GRADIENT + outputs), np.int64)
    sets = np.empty((trees, capacity, bins.set_words), np.int64)
    sizes = np.zeros(trees, np.int64)
    leaves = np.empty((trees, rows if jobs.targets is None else 0), np.uint32)
    targets = np.empty((len(bins.sizes), 0)) if jobs.targets is None else array(jobs.targets)
    per_tree = map(array, (jobs.gradients, jobs.hessians, jobs.keys, jobs.penalties))
    arguments = (targets, limits, *per_tree, packed, size, is_shared, nodes, sets, sizes, leaves)

    with torch_threads() as threads:
        share_nodes = trees < 2 * threads and rows >= 8 * ROWS_TO_SHARE
        workers, sharing = (1, threads) if share_nodes else (min(threads, trees), 1)
        # A node that waits to split has its children already.
        shape = (capacity * (1 + int(limited.any())), GRADIENT + outputs)
        count, width = trees if is_shared else workers, tables.offsets.shape[1]
        space = workspaces(count, sharing, rows, size, (slots, cells), width, shape, bins.set_words)

        def work() -> None:
            # With one worker this call does it all. Otherwise it only loads the kernel.
            ticket = np.array([trees * (workers > 1)], np.int64)
            _work(tuple(tables), arguments, tuple(space), ticket, 0)
            if workers > 1:
                _work_threaded(address_of(_work), 0 * ticket, workers, *tables, *arguments, *space)

        work()
        if is_shared:
            _sum_across(space.nodes, np.s_[:, 0, COUNT:])
        while not sizes.all():
            work()
            if space.fresh.any():
                _sum_across(space.kept, space.fresh.nonzero())
                space.fresh[:] = False
    flat = [part.reshape(trees * capacity, part.shape[2]) for part in (nodes, sets)]
    _compact(*flat, sizes, leaves)
    parts = *(part[: sizes.sum()] for part in flat), sizes, leaves.view(np.int32)
    return Grown(*map(torch.from_numpy, parts))


def _sum_across(values: np.ndarray, chosen: Any) -> None:
    values[chosen] = processes.total(torch.from_numpy(values[chosen])).numpy()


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
    copy = bins.by_column if bins.by_row.nbytes <= _MOST_COPIED_BYTES else bins.by_row[:, :0]
    by_row, by_column, kinds = map(array, (bins.by_row, copy, bins.kinds))
    return Table(
        by_row, by_column, starts, columns, values, firsts, holders, held, zeros, offsets, kinds
    )


@serial
def _work(tables: tuple, arguments: tuple, spaces: tuple, ticket: np.ndarray, me: int) -> None:
    """Grow whichever tree is next, until there is none; with shared rows, only to its next pause.

    The first such pause is for the sums of the root.
    """
    by_row, by_column, starts, columns, values, firsts, holders, held, zeros, offsets, kinds = (
        tables
    )
    targets, limits, gradients, hessians, keys, penalties = arguments[:6]
    packed, size, is_shared, nodes, sets, sizes, leaves = arguments[6:]
    for _ in range(len(sizes)):
        tree = take_ticket(ticket)
        if tree >= len(sizes):
            break
        if sizes[tree]:
            continue
        at, fold, width = tree if is_shared else me, limits[tree, FOLD], limits[tree, WIDTH]
        # The leaves of the rows are written last, so until then their memory is spare.
        spare = leaves[tree] if leaves.shape[1] else spaces[1][at]
        space = Workspace(
            spaces[0][at], spare, spaces[2][at], spaces[3][at], spaces[4][at],
            spaces[5][at], spaces[6][at], spaces[7][at], spaces[8][at], spaces[9][at],
            spaces[10][at], spaces[11][at], spaces[12][at], spaces[13][at], spaces[14][at],
            spaces[15][at], spaces[16][at], spaces[17][at],
        )  # fmt: skip
        table = Table(
            by_row[fold], by_column[fold], starts[fold], columns, values, firsts[fold], holders,
            held, zeros[fold], offsets[fold][: width + 1], kinds[fold],
        )  # fmt: skip
        stats = Statistics(gradients[tree], hessians[tree], packed, size)
        if not is_shared or space.counts[0] == 0:
            plant(gradients[tree], hessians[tree], space)
            start_tree(space, keys[tree])
            if is_shared:
                continue
        if grow_tree(table, stats, targets[fold], limits[tree], penalties[tree], is_shared, space):
            sizes[tree] = write_tree(
                table, hessians[tree], space, nodes[tree], sets[tree], leaves[tree]
            )


@threaded
def _work_threaded(work: int, ticket: np.ndarray, workers: int, *arrays: np.ndarray) -> None:
    for worker in prange(workers):
        call_at(work, (arrays[:11], arrays[11:24], arrays[24:], ticket, np.int64(worker)))


@serial
def _compact(nodes: np.ndarray, sets: np.ndarray, sizes: np.ndarray, leaves: np.ndarray) -> None:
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
