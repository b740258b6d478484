"""Sharing a batch of trees among threads: a tree each, or all of them on one large tree."""

import math
from importlib import import_module
from typing import Any, NamedTuple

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
from torchml.ops.cpu.histograms import COUNT_BITS, Statistics, words_for
from torchml.ops.cpu.routing import plant, write_tree
from torchml.ops.cpu.table import Table
from torchml.ops.cpu.tree import grow_tree, start_tree
from torchml.ops.cpu.workspace import ROWS_TO_SHARE, Workspace, workspaces
from torchml.ops.layout import (
    COUNT,
    DRAWN,
    FOLD,
    GRADIENT,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_LEAF,
    WIDTH,
    Bins,
    Grown,
    SparseBins,
    TreeJobs,
)

_MOST_KEPT_BYTES = 256 * 2**20
# Bins by column make it quicker to move rows, but are a second copy.
_MOST_COPIED_BYTES = 256 * 2**20
# A dense table whose values are nearly all their column's commonest is summed by the others. Each
# of those takes some four times the work, and finding them takes some 50 bytes for each.
_ENTRY_COST, _LEAST_SPARSE_WIDTH, _MOST_ENTRIES, _ROWS_FOR_MODES = 4, 32, 2**22, 128


class Arguments(NamedTuple):
    """What the kernel reads of each tree, as in ``TreeJobs``, and where it writes the trees."""

    targets: np.ndarray  # (F, N), or (F, 0) for none
    limits: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray
    keys: np.ndarray
    penalties: np.ndarray
    packed: bool
    size: int
    is_shared: bool
    nodes: np.ndarray  # (T, capacity, 6 + K)
    sets: np.ndarray  # (T, capacity, 4 or 0)
    sizes: np.ndarray  # (T,) zero until the tree is done
    leaves: np.ndarray  # (T, N or 0) counted from each tree's root


class Plan:
    """The layout of the bins, and the room, for trees with any of these ``limits``."""

    def __init__(
        self, bins: Bins, limits: np.ndarray, all_rows: int, outputs: int, packed: bool,
        sharing: int = 1,
    ) -> None:  # fmt: skip
        self._bins, self._outputs, self._packed, self._sharing = bins, outputs, packed, sharing
        self._rows, self._is_shared = bins.by_row.shape[1], processes.count() > 1
        depth, limited = limits[:, MAX_DEPTH], limits[:, MAX_LEAVES] > 0
        most = np.minimum(2 ** depth.clip(max=40), all_rows // limits[:, MIN_LEAF] + 1)
        most = np.minimum(most, np.where(limited, limits[:, MAX_LEAVES], most))
        self.capacity, self._size = 2 * int(most.max()), words_for(outputs, packed)
        # A node that waits to split has its children already.
        self._nodes_made = self.capacity * (1 + int(limited.any()))
        # Dense rows are summed for all features in large nodes, and for those tried in small ones.
        summed = math.sqrt(int(limits[:, DRAWN].min()) * bins.sizes.shape[1])
        most_entries = summed / (_ENTRY_COST * sharing)
        entries = bins.sparse or (None if self._is_shared else _thinned(bins, most_entries))
        key = "tables", self._size, entries and int(limits[:, MIN_LEAF].min())
        if key not in bins.memo:
            bins.memo[key] = _tables(bins, entries, *key[1:])
        self.tables: Table = bins.memo[key]
        self._cells = max(1, int(self.tables.offsets[:, -1].max()))
        room = _MOST_KEPT_BYTES // (8 * self._cells)
        if self._is_shared:
            self._slots = min(2 + int(most.max()), max(2, room // len(limits)))
        else:
            deepest = depth.clip(max=self._rows.bit_length())
            self._slots = min(2 + int(np.where(limited, most, deepest).max()), room)

    def arguments(self, jobs: TreeJobs) -> Arguments:
        """The arrays of ``jobs``, and room for their trees."""
        trees, folds = len(jobs.keys), len(self._bins.sizes)
        return Arguments(
            targets=np.empty((folds, 0)) if jobs.targets is None else array(jobs.targets),
            limits=array(jobs.limits),
            gradients=array(jobs.gradients),
            hessians=array(jobs.hessians),
            keys=array(jobs.keys),
            penalties=array(jobs.penalties),
            packed=self._packed,
            size=self._size,
            is_shared=self._is_shared,
            nodes=np.empty((trees, self.capacity, GRADIENT + self._outputs), np.int64),
            sets=np.empty((trees, self.capacity, self._bins.set_words), np.int64),
            sizes=np.zeros(trees, np.int64),
            leaves=np.empty((trees, self._rows if jobs.targets is None else 0), np.uint32),
        )

    def workspaces(self, count: int) -> Workspace:
        pool, shape = (self._slots, self._cells), (self._nodes_made, GRADIENT + self._outputs)
        width, words = self.tables.offsets.shape[1], self._bins.set_words
        return workspaces(count, self._sharing, self._rows, self._size, pool, width, shape, words)

    def grower(self, arguments: Arguments, space: Workspace) -> int:
        """Load the kernel that grows trees, and return its address."""
        _work(tuple(self.tables), tuple(arguments), tuple(space), np.array([2**62]), 0)
        return address_of(_work)


def is_packable(rows: int, hessian: int) -> bool:
    """Whether a count of up to so many ``rows`` and their ``hessian`` sum fit in one word."""
    return rows < 2**COUNT_BITS and hessian < 2 ** (63 - COUNT_BITS)


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    if jobs.criterion or bins.interactions is not None or jobs.penalties[:, -1].any():
        return import_module("torchml.ops.plain").grow_trees(bins, jobs)
    (trees, rows, outputs), own = jobs.gradients.shape, jobs.hessians.sum(1)
    all_rows, *hessians = processes.total(torch.cat([own.new_tensor([rows]), own])).tolist()
    with torch_threads() as threads:
        share_nodes = trees < 2 * threads and rows >= 8 * ROWS_TO_SHARE
        workers, sharing = (1, threads) if share_nodes else (min(threads, trees), 1)
        packed = is_packable(all_rows, max(hessians))
        plan = Plan(bins, array(jobs.limits), all_rows, outputs, packed, sharing)
        tables, arguments = plan.tables, plan.arguments(jobs)
        nodes, sets, sizes, leaves = arguments[-4:]
        space = plan.workspaces(trees if arguments.is_shared else workers)

        def work() -> None:
            ticket = np.zeros(1, np.int64)
            if workers == 1:
                _work(tuple(tables), tuple(arguments), tuple(space), ticket, 0)
            else:
                grower = plan.grower(arguments, space)
                _work_threaded(grower, ticket, workers, *tables, *arguments, *space)

        work()
        if arguments.is_shared:
            _sum_across(space.nodes, np.s_[:, 0, COUNT:])
        while not sizes.all():
            work()
            if space.fresh.any():
                _sum_across(space.kept, space.fresh.nonzero())
                space.fresh[:] = False
    flat = [part.reshape(trees * plan.capacity, part.shape[2]) for part in (nodes, sets)]
    _compact(*flat, sizes, leaves)
    parts = *(part[: sizes.sum()] for part in flat), sizes, leaves.view(np.int32)
    return Grown(*map(torch.from_numpy, parts))


def _sum_across(values: np.ndarray, chosen: Any) -> None:
    values[chosen] = processes.total(torch.from_numpy(values[chosen])).numpy()


def _thinned(bins: Bins, most_entries: float) -> SparseBins | None:
    """The values that are not their column's commonest, if a row has at most so many of them."""
    folds, rows, width = bins.by_row.shape
    if width < _LEAST_SPARSE_WIDTH or bins.by_row.nbytes > _MOST_COPIED_BYTES:
        return None
    if "modes" not in bins.memo:
        sample = bins.by_row[:, :: -(-rows // _ROWS_FOR_MODES)]
        modes = sample.median(1).values  # which is the mode, if that holds most rows
        bins.memo["modes"] = modes, width * float((sample != modes[:, None]).float().mean())
    modes, entries = bins.memo["modes"]
    if entries > min(most_entries, _MOST_ENTRIES / (folds * rows)):
        return None
    if "entries" not in bins.memo:
        by_row = array(bins.by_row)
        at = np.flatnonzero(by_row != array(modes)[:, None])
        firsts = (np.arange(folds)[:, None] * rows + np.arange(rows + 1)) * width
        parts = np.searchsorted(at, firsts), (at % width).astype(np.int32), by_row.take(at)
        starts, columns, values = map(torch.from_numpy, parts)
        bins.memo["entries"] = SparseBins(starts, columns, values, modes)
    return bins.memo["entries"]


def _tables(bins: Bins, sparse: SparseBins | None, size: int, min_leaf: Any) -> Table:
    """A table with one more axis in front, for the folds; but they share the sparse entries."""
    counts = array(bins.sizes)
    starts, zeros = np.empty((len(counts), 0), np.int64), np.zeros(counts.shape, np.uint8)
    columns, values = np.empty(0, np.int32), np.empty(0, np.uint8)
    firsts, holders, held = starts, columns, values
    if sparse:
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
