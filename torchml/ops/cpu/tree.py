"""Growing one tree.

A node's split is found as soon as the node is made, and it then waits its turn. Without a limit
on leaves the smallest goes first, which keeps few histograms alive and the rows in the cache.
"""

from typing import NamedTuple

import numpy as np

from torchml.ops.cpu.compiler import inlined, inner, pasted, peek
from torchml.ops.cpu.histograms import (
    COUNT_BITS,
    add_entries,
    add_rows,
    add_rows_threaded,
    unpack,
)
from torchml.ops.cpu.partition import goes_right, partition, partition_threaded, peel
from torchml.ops.cpu.queue import pop, push
from torchml.ops.cpu.splitting import draw, find_split
from torchml.ops.cpu.table import Table, bin_at
from torchml.ops.layout import (
    BIN,
    CATEGORICAL,
    COUNT,
    DRAWN,
    FALLING,
    FEATURE,
    GRADIENT,
    HESSIAN,
    L2,
    LEFT,
    LEFT_KEY,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_LEAF,
    MIN_SPLIT,
    MISSING_LEFT,
    RISING,
    SET_WORDS,
    WIDTH,
)

# A node's notes: where its rows start, its depth, its random key, the histogram it holds or -1,
# and whether it may split.
_START, _DEPTH, _KEY, _SLOT, _OPENS = range(NOTES := 5)
# Its marks: its merit in the queue, and the bounds on its children's values.
_MERIT, _LOW, _HIGH = range(MARKS := 3)
# A node with fewer rows is not worth waking other threads for.
ROWS_TO_SHARE = 4096


class Workspace(NamedTuple):
    """The memory of one thread, reused from tree to tree."""

    words: np.ndarray  # (N, W) each row's statistics
    order: np.ndarray  # (N,) rows, grouped by node
    spare: np.ndarray  # (N,)
    column: np.ndarray  # (N,) which way each row goes, where no column of bins says so directly
    nodes: np.ndarray  # (capacity, 6 + K) in the order of their making
    sets: np.ndarray  # (capacity, 4 or 0)
    notes: np.ndarray  # (NOTES, capacity)
    marks: np.ndarray  # (MARKS, capacity)
    heap: np.ndarray  # (capacity,)
    kept: np.ndarray  # (slots, words) histograms that waiting nodes hold
    free: np.ndarray  # those slots that no node holds
    blank: np.ndarray  # (words,) all zeros between searches
    partial: np.ndarray  # (threads that share a node, words)
    lefts: np.ndarray  # (threads that share a node,)
    scratch: np.ndarray  # room for the split search
    keys: np.ndarray  # (256,)


@inner
def grow_tree(
    table: Table,
    targets: np.ndarray,
    limits: np.ndarray,
    key: int,
    penalties: np.ndarray,
    packed: bool,
    space: Workspace,
) -> None:
    """Grow ``space.nodes`` from a planted root. Empty ``targets`` stand for none."""
    nodes, notes, marks, kept, free = space.nodes, space.notes, space.marks, space.kept, space.free
    order, heap, l2 = space.order, space.heap, penalties[L2]
    cells = table.offsets[limits[WIDTH]]
    notes[_START, 0], notes[_DEPTH, 0], notes[_KEY, 0], notes[_SLOT, 0] = 0, 0, key, -1
    marks[_LOW, 0], marks[_HIGH, 0] = -np.inf, np.inf
    unused = len(kept)
    for slot in range(unused):
        free[slot] = slot
    # The nodes just made. The larger takes over its parent's histogram, less the smaller's.
    small, large, inherited = np.int64(0), np.int64(0), -1
    made, waiting, leaves = np.int64(1), np.int64(0), 1
    while True:
        for child in range(min(small, large), max(small, large) + 1):
            has_room = leaves != limits[MAX_LEAVES]
            notes[_OPENS, child] = has_room and _may_split(
                nodes, notes, child, limits, order, targets
            )
        keeps = notes[_OPENS, large] and _pays_to_keep(table, nodes[large, COUNT], limits, cells)
        if keeps and unused > 0 and (inherited >= 0 or large == 0):
            unused -= 1
            notes[_SLOT, small] = free[unused]
            _build(table, _rows_of(space, small), kept[free[unused]], space)
            if large > 0:
                notes[_SLOT, large], inherited = inherited, -1
                _subtract(kept[free[unused]][:cells], kept[notes[_SLOT, large]])
        if inherited >= 0:
            free[unused] = inherited
            unused += 1

        for child in range(min(small, large), max(small, large) + 1):
            node, slot, surplus = nodes[child], notes[_SLOT, child], -1.0
            if notes[_OPENS, child]:
                score, feature, cut, missing_left = find_split(
                    table, space.words, _rows_of(space, child),
                    kept[slot] if slot >= 0 else space.blank, slot >= 0, packed, node,
                    notes[_KEY, child], marks[_LOW, child], marks[_HIGH, child], limits, penalties,
                    space.scratch, space.keys,
                )  # fmt: skip
                surplus = score - _break_even(node, l2)
            if surplus > 0 or (surplus == 0 and len(targets)):
                node[FEATURE], node[BIN], node[MISSING_LEFT], node[LEFT] = (
                    feature,
                    cut,
                    missing_left,
                    made,
                )
                _make_children(space, child, table.kinds[feature], l2, packed, len(targets) > 0)
                made += 2
                gain = surplus / (node[HESSIAN] + 2 * l2)
                marks[_MERIT, child] = gain if limits[MAX_LEAVES] else -node[COUNT]
                push(heap, waiting, child, marks[_MERIT], notes[_START])
                waiting += 1
            elif slot >= 0:
                free[unused] = slot
                unused += 1

        if waiting == 0 or leaves == limits[MAX_LEAVES]:
            break
        parent = pop(heap, waiting, marks[_MERIT], notes[_START])
        waiting, leaves, inherited = waiting - 1, leaves + 1, notes[_SLOT, parent]
        _move_rows(table, space, parent)
        first = nodes[parent, LEFT]
        small = first + (nodes[first + 1, COUNT] < nodes[first, COUNT])
        large = 2 * first + 1 - small
    for place in range(waiting):
        _make_leaf(nodes[heap[place]])


@pasted
def _rows_of(space: Workspace, node: int) -> np.ndarray:
    start = space.notes[_START, node]
    return space.order[start : start + space.nodes[node, COUNT]]


@inlined
def _make_leaf(node: np.ndarray) -> None:
    node[FEATURE], node[BIN], node[MISSING_LEFT], node[LEFT] = -1, 0, 0, 0


@inner
def plant(
    gradients: np.ndarray,
    hessians: np.ndarray,
    packed: bool,
    words: np.ndarray,
    order: np.ndarray,
    root: np.ndarray,
) -> None:
    """List the rows of the tree, pack their statistics, and sum them into the root."""
    count = total = first = 0
    outputs = gradients.shape[1]
    for row in range(len(hessians)):
        hessian, gradient = peek(hessians, row), peek(gradients, row * outputs)
        order[np.uint64(count)] = row
        count += hessian > 0
        total += hessian
        first += gradient * (hessian > 0)
        words[np.uint64(row), 0] = (hessian << COUNT_BITS) + 1 if packed else hessian
        words[np.uint64(row), 1] = gradient
    _make_leaf(root)
    root[COUNT], root[HESSIAN], root[GRADIENT] = count, total, first
    for k in range(1, outputs):
        total = 0
        for row in range(len(hessians)):
            words[row, 1 + k] = gradients[row, k]
            total += gradients[row, k] * (hessians[row] > 0)
        root[GRADIENT + k] = total


@inner
def _make_children(
    space: Workspace, parent: int, kind: int, l2: float, packed: bool, by_weight: bool
) -> None:
    """Complete the split that the search has left in the parent and in the scratch space."""
    nodes, notes, marks, found = space.nodes, space.notes, space.marks, space.scratch
    node, words = nodes[parent], found[2 * SET_WORDS :]
    first = node[LEFT]
    left, right = nodes[first], nodes[first + 1]
    left[COUNT], left[HESSIAN] = unpack(words[0], words[space.words.shape[1] - 1], packed)
    for column in range(GRADIENT, len(node)):
        left[column] = words[1 + column - GRADIENT]
    for column in range(COUNT, len(node)):
        right[column] = node[column] - left[column]
    if node[MISSING_LEFT] < 0:
        size = HESSIAN if by_weight else COUNT
        node[MISSING_LEFT] = left[size] >= right[size]
    for word in range(space.sets.shape[1]):
        going = found[word] | ~found[SET_WORDS + word] * node[MISSING_LEFT]
        space.sets[parent, word] = going * (kind == CATEGORICAL)
    for side in range(2):
        child = first + side
        _make_leaf(nodes[child])
        notes[_START, child] = notes[_START, parent] + side * left[COUNT]
        notes[_DEPTH, child], notes[_SLOT, child] = notes[_DEPTH, parent] + 1, -1
        notes[_KEY, child] = draw(notes[_KEY, parent], LEFT_KEY + side)
        marks[_LOW, child], marks[_HIGH, child] = marks[_LOW, parent], marks[_HIGH, parent]
    if kind in (RISING, FALLING):
        middle = (
            left[GRADIENT] / (left[HESSIAN] + l2) + right[GRADIENT] / (right[HESSIAN] + l2)
        ) / 2
        marks[_HIGH, first + (kind == FALLING)] = marks[_LOW, first + (kind == RISING)] = middle


@inlined
def _goes_right(table: Table, node: np.ndarray, sets: np.ndarray, bin_: int) -> bool:
    if table.kinds[node[FEATURE]] == CATEGORICAL:
        return (sets[bin_ >> 6] >> (bin_ & 63)) & 1 == 0
    return goes_right(bin_, node[BIN], node[MISSING_LEFT])


@inlined
def _move_rows(table: Table, space: Workspace, parent: int) -> None:
    node, rows = space.nodes[parent], _rows_of(space, parent)
    feature, cut, missing_left = node[FEATURE], node[BIN], node[MISSING_LEFT]
    if len(table.starts) and table.kinds[feature] != CATEGORICAL:
        first, stop = table.firsts[feature], table.firsts[feature + 1]
        zero = np.int64(table.zeros[feature])
        if 4 * (stop - first) < len(rows) and not goes_right(zero, cut, missing_left):
            lefts, entries = space.nodes[node[LEFT], COUNT], slice(first, stop)
            holders, held = table.holders[entries], table.held[entries]
            peel(holders, held, cut, missing_left, lefts, rows, space.spare)
            return
    if len(table.starts) or table.kinds[feature] == CATEGORICAL:
        column, cut, missing_left = space.column, np.int64(0), np.int64(1)
        for i in range(len(rows)):
            row = np.int64(peek(rows, i))
            column[row] = _goes_right(table, node, space.sets[parent], bin_at(table, row, feature))
    else:
        column = table.by_column[feature]
    if len(space.lefts) > 1 and len(rows) >= ROWS_TO_SHARE:
        partition_threaded(column, cut, missing_left, rows, space.spare, space.lefts)
    else:
        partition(column, cut, missing_left, rows, space.spare)


@inlined
def _may_split(
    nodes: np.ndarray,
    notes: np.ndarray,
    node: int,
    limits: np.ndarray,
    order: np.ndarray,
    targets: np.ndarray,
) -> bool:
    count, start = nodes[node, COUNT], notes[_START, node]
    if count < max(limits[MIN_SPLIT], 2 * limits[MIN_LEAF]):
        return False
    if notes[_DEPTH, node] >= limits[MAX_DEPTH]:
        return False
    if len(targets) == 0:
        return True
    first = peek(targets, peek(order, start))
    at = start + 1
    while at < start + count and peek(targets, peek(order, at)) == first:
        at += 1
    return at < start + count


@inlined
def _pays_to_keep(table: Table, rows: int, limits: np.ndarray, cells: int) -> bool:
    """Whether a whole histogram, to subtract from, costs less than summing the features tried."""
    if len(table.starts):
        entries = table.starts[len(table.starts) - 1] - table.starts[0]
        return 4 * rows * entries >= cells * len(table.starts)
    return 4 * limits[DRAWN] >= limits[WIDTH] and 2 * rows * limits[DRAWN] >= cells


@inlined
def _break_even(node: np.ndarray, l2: float) -> float:
    total = 0.0
    for column in range(GRADIENT, len(node)):
        total += np.float64(node[column]) * np.float64(node[column])
    return total * l2 / (node[HESSIAN] + l2)


@inlined
def _build(table: Table, rows: np.ndarray, into: np.ndarray, space: Workspace) -> None:
    if len(table.starts):
        for word in range(table.offsets[len(table.offsets) - 1]):
            into[word] = 0
        add_entries(table, space.words, rows, np.int64(1), into)
    elif len(space.partial) > 1 and len(rows) >= ROWS_TO_SHARE:
        add_rows_threaded(table.by_row, space.words, rows, table.offsets, into, space.partial)
    else:
        add_rows(table.by_row, space.words, rows, table.offsets, into)


@inlined
def _subtract(part: np.ndarray, whole: np.ndarray) -> None:
    for word in range(len(part)):
        whole[word] -= part[word]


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
            rows = _rows_of(space, source)
            for i in range(len(rows)):
                leaves[peek(rows, i)] = at
        at += 1
    for row in range(len(leaves) if out[0, COUNT] < len(leaves) else 0):
        if hessians[row] == 0:
            at = 0
            while out[at, FEATURE] >= 0:
                bin_ = bin_at(table, row, out[at, FEATURE])
                at = out[at, LEFT] + _goes_right(table, out[at], sets[at], bin_)
            leaves[row] = at
    return queued
