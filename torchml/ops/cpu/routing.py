"""Taking the rows of a tree from its root to its leaves."""

import numpy as np

from torchml.ops.cpu.compiler import inlined, inner, pasted, peek
from torchml.ops.cpu.partition import goes_right, mark_outside, partition, partition_threaded, peel
from torchml.ops.cpu.table import Table, bin_at
from torchml.ops.cpu.workspace import (
    FIRST,
    FIRST_UNUSED,
    HELD,
    ROWS_TO_SHARE,
    UNUSED,
    Workspace,
    rows_of,
)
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


@pasted
def move_rows(table: Table, space: Workspace, parent: int) -> None:
    """Share out the rows of ``parent`` between its children."""
    notes, left = space.notes, space.nodes[parent, LEFT]
    first, known = notes[FIRST, parent], space.nodes[left, COUNT]
    lefts = _sort_out(table, space, parent, rows_of(space, parent), known)
    notes[FIRST, left], notes[HELD, left] = first, lefts
    notes[FIRST, left + 1], notes[HELD, left + 1] = first + lefts, notes[HELD, parent] - lefts


# Numba compiles a function again with each that calls it, so the callers of large ones are pasted.
@inlined
def _sort_out(table: Table, space: Workspace, parent: int, rows: np.ndarray, lefts: int) -> int:
    """Put the ``rows`` that go left at ``parent`` first, and count them. ``lefts`` may be -1."""
    node = space.nodes[parent]
    feature, cut, missing_left = node[FEATURE], node[BIN], node[MISSING_LEFT]
    if len(table.starts) and table.kinds[feature] != CATEGORICAL and lefts >= 0:
        first, stop = table.firsts[feature], table.firsts[feature + 1]
        zero = np.int64(table.zeros[feature])
        if 4 * (stop - first) < len(rows) and not goes_right(zero, cut, missing_left):
            holders, held = table.holders[first:stop], table.held[first:stop]
            peel(holders, held, cut, missing_left, lefts, rows, space.spare)
            return lefts
    bins, origin, stride = table.by_row, feature, table.by_row.shape[1]
    if table.by_column.size:
        bins, origin, stride = table.by_column, feature * len(table.by_row), 1
    if stride == 0 or table.kinds[feature] == CATEGORICAL:
        marks, levels = space.column[0], space.sets[parent]
        if stride:
            mark_outside(bins, origin, stride, levels, rows, marks)
        else:
            for i in range(len(rows)):
                row = np.int64(peek(rows, i))
                marks[row] = _goes_right(table, node, levels, bin_at(table, row, feature))
        bins, origin, stride, cut, missing_left = space.column, 0, 1, np.int64(0), np.int64(1)
    spare, counts = space.spare, space.lefts
    if len(counts) > 1 and len(rows) >= ROWS_TO_SHARE:
        return partition_threaded(bins, origin, stride, cut, missing_left, rows, spare, counts)
    return partition(bins, origin, stride, cut, missing_left, rows, spare)


@pasted
def _move_unused_rows(table: Table, hessians: np.ndarray, space: Workspace) -> None:
    """Take the rows that the grown tree did not learn from to its leaves, a node at a time."""
    nodes, notes, order = space.nodes, space.notes, space.order
    listed = notes[FIRST_UNUSED, 0] = notes[HELD, 0]
    notes[UNUSED, 0], row = len(hessians) - listed, 0
    while listed < len(hessians):
        order[np.uint64(listed)] = row
        listed += peek(hessians, row) == 0
        row += 1
    for parent in range(space.counts[0]):
        if nodes[parent, FEATURE] >= 0:
            first, count = notes[FIRST_UNUSED, parent], notes[UNUSED, parent]
            rows, left = order[first : first + count], nodes[parent, LEFT]
            lefts = _sort_out(table, space, parent, rows, np.int64(-1)) if count else 0
            notes[FIRST_UNUSED, left], notes[UNUSED, left] = first, lefts
            notes[FIRST_UNUSED, left + 1], notes[UNUSED, left + 1] = first + lefts, count - lefts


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
    nodes, notes = space.nodes, space.notes
    if len(leaves):
        _move_unused_rows(table, hessians, space)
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
            for note in (FIRST, FIRST_UNUSED):  # each is followed by the number of rows
                for i in range(notes[note, source], notes[note, source] + notes[note + 1, source]):
                    leaves[peek(space.order, i)] = at
        at += 1
    return queued
