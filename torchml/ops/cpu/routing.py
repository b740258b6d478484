"""Taking the rows of a tree from its root to its leaves."""

import numpy as np

from torchml.ops.cpu.compiler import inlined, inner, peek
from torchml.ops.cpu.partition import goes_right, partition, partition_threaded, peel
from torchml.ops.cpu.table import Table, bin_at
from torchml.ops.cpu.workspace import FIRST, HELD, ROWS_TO_SHARE, Workspace, rows_of
from torchml.ops.layout import (
    BIN,
    CATEGORICAL,
    COUNT,
    FEATURE,
    GRADIENT,
    HESSIAN,
    LEFT,
    MISSING_LEFT,
)


@inner
def plant(gradients: np.ndarray, hessians: np.ndarray, space: Workspace) -> None:
    """List the rows of the tree, and sum them into the root."""
    count = total = first = 0
    outputs, order, root = gradients.shape[1], space.order, space.nodes[0]
    for row in range(len(hessians)):
        hessian = peek(hessians, row)
        order[np.uint64(count)] = row
        count += hessian > 0
        total += hessian
        first += peek(gradients, row * outputs) * (hessian > 0)
    root[COUNT], root[HESSIAN], root[GRADIENT] = count, total, first
    space.notes[FIRST, 0], space.notes[HELD, 0] = 0, count
    for k in range(1, outputs):
        total = 0
        for row in range(len(hessians)):
            total += gradients[row, k] * (hessians[row] > 0)
        root[GRADIENT + k] = total


@inlined
def _goes_right(table: Table, node: np.ndarray, sets: np.ndarray, bin_: int) -> bool:
    if table.kinds[node[FEATURE]] == CATEGORICAL:
        return (sets[bin_ >> 6] >> (bin_ & 63)) & 1 == 0
    return goes_right(bin_, node[BIN], node[MISSING_LEFT])


@inlined
def move_rows(table: Table, space: Workspace, parent: int) -> None:
    """Share out the rows of ``parent`` between its children."""
    notes, left = space.notes, space.nodes[parent, LEFT]
    lefts, first = _sort_out(table, space, parent), notes[FIRST, parent]
    notes[FIRST, left], notes[HELD, left] = first, lefts
    notes[FIRST, left + 1], notes[HELD, left + 1] = first + lefts, notes[HELD, parent] - lefts


@inlined
def _sort_out(table: Table, space: Workspace, parent: int) -> int:
    node, rows = space.nodes[parent], rows_of(space, parent)
    feature, cut, missing_left = node[FEATURE], node[BIN], node[MISSING_LEFT]
    if len(table.starts) and table.kinds[feature] != CATEGORICAL:
        first, stop = table.firsts[feature], table.firsts[feature + 1]
        zero = np.int64(table.zeros[feature])
        if 4 * (stop - first) < len(rows) and not goes_right(zero, cut, missing_left):
            lefts, entries = space.nodes[node[LEFT], COUNT], slice(first, stop)
            holders, held = table.holders[entries], table.held[entries]
            peel(holders, held, cut, missing_left, lefts, rows, space.spare)
            return lefts
    bins, origin, stride = table.by_row, feature, table.by_row.shape[1]
    if len(table.starts) or table.kinds[feature] == CATEGORICAL:
        bins, origin, stride, cut, missing_left = space.column, 0, 1, np.int64(0), np.int64(1)
        for i in range(len(rows)):
            row = np.int64(peek(rows, i))
            bins[0, row] = _goes_right(table, node, space.sets[parent], bin_at(table, row, feature))
    elif table.by_column.size:
        bins, origin, stride = table.by_column, feature * len(table.by_row), 1
    spare, counts = space.spare, space.lefts
    if len(counts) > 1 and len(rows) >= ROWS_TO_SHARE:
        return partition_threaded(bins, origin, stride, cut, missing_left, rows, spare, counts)
    return partition(bins, origin, stride, cut, missing_left, rows, spare)


@inner
def write_tree(
    table: Table,
    hessians: np.ndarray,
    space: Workspace,
    out: np.ndarray,
    sets: np.ndarray,
    leaves: np.ndarray,
) -> int:
    """Copy the tree out in breadth-first order, note each row's leaf if asked, and count nodes."""
    nodes = space.nodes
    out[0, LEFT] = 0  # until a node is written, its LEFT says where it was made
    at, queued = 0, 1
    while at < queued:
        source = out[at, LEFT]
        for column in range(nodes.shape[1]):
            out[at, column] = nodes[source, column]
        for word in range(sets.shape[1]):
            sets[at, word] = space.sets[source, word] * (nodes[source, FEATURE] >= 0)
        if nodes[source, FEATURE] >= 0:
            out[queued, LEFT], out[queued + 1, LEFT] = nodes[source, LEFT], nodes[source, LEFT] + 1
            out[at, LEFT] = queued
            queued += 2
        elif len(leaves):
            rows = rows_of(space, source)
            for i in range(len(rows)):
                leaves[peek(rows, i)] = at
        at += 1
    for row in range(len(leaves) if space.notes[HELD, 0] < len(leaves) else 0):
        if hessians[row] == 0:
            at = 0
            while out[at, FEATURE] >= 0:
                bin_ = bin_at(table, row, out[at, FEATURE])
                at = out[at, LEFT] + _goes_right(table, out[at], sets[at], bin_)
            leaves[row] = at
    return queued
