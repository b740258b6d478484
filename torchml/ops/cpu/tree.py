"""Growing one tree.

A node's split is found as soon as the node is made, and it then waits its turn. Without a limit
on leaves the smallest goes first, which keeps few histograms alive and the rows in the cache.

Where processes share the rows, all waiting nodes take their turn together, as far as there are
slots for their histograms, and growth pauses for those to be summed. Every choice follows from
sums over all rows, so each process fills the same slots.
"""

import numpy as np

from torchml.ops.cpu.compiler import inlined, inner, pasted, peek
from torchml.ops.cpu.histograms import (
    Statistics,
    add_entries,
    add_rows,
    add_rows_threaded,
    unpack,
)
from torchml.ops.cpu.queue import pop, push
from torchml.ops.cpu.routing import move_rows
from torchml.ops.cpu.splitting import draw, find_split
from torchml.ops.cpu.table import Table
from torchml.ops.cpu.workspace import (
    DEPTH,
    FIRST,
    HIGH,
    KEY,
    LOW,
    OPENS,
    PRIORITY,
    ROWS_TO_SHARE,
    SLOT,
    START,
    Workspace,
    rows_of,
)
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


@inlined
def start_tree(space: Workspace, key: int) -> None:
    notes, marks, counts = space.notes, space.marks, space.counts
    _make_leaf(space.nodes[0])
    notes[START, 0], notes[DEPTH, 0], notes[KEY, 0], notes[SLOT, 0] = 0, 0, key, -1
    marks[LOW, 0], marks[HIGH, 0] = -np.inf, np.inf
    for slot in range(len(space.kept)):
        space.free[slot] = slot
    counts[0], counts[1], counts[2], counts[3], counts[4] = 1, 0, 0, len(space.kept), 0


@inner
def grow_tree(
    table: Table,
    stats: Statistics,
    targets: np.ndarray,
    limits: np.ndarray,
    penalties: np.ndarray,
    is_shared: bool,
    space: Workspace,
) -> bool:
    """Grow a started tree to its end, and say so, or to a pause. Empty ``targets`` are none."""
    nodes, notes, marks, kept, free = space.nodes, space.notes, space.marks, space.kept, space.free
    heap, pairs, counts = space.heap, space.pairs, space.counts
    cells, most = table.offsets[limits[WIDTH]], limits[MAX_LEAVES]
    made, waiting, leaves, unused, listed = counts[0], counts[1], counts[2], counts[3], counts[4]
    while True:
        for pair in range(listed):
            small, large = pairs[pair, 0], pairs[pair, 1]
            if pairs[pair, 2]:
                _subtract(kept[notes[SLOT, small]][:cells], kept[notes[SLOT, large]])
            for child in range(min(small, large), max(small, large) + 1):
                splits = notes[OPENS, child] != 0 and _search(
                    table, stats, len(targets) > 0, limits, penalties, space, child, made
                )
                if splits:
                    push(heap, waiting, child, marks[PRIORITY], notes[START])
                    made, waiting = made + 2, waiting + 1
                # Shared rows cannot be searched without a slot, so two stay free for any pair.
                if notes[SLOT, child] >= 0 and (not splits or (is_shared and unused < 2)):
                    free[unused], notes[SLOT, child] = notes[SLOT, child], -1
                    unused += 1

        listed = 0
        while leaves == 0 or (waiting > 0 and leaves != most):
            small, large, inherited = np.int64(0), np.int64(0), -1
            if leaves:
                parent = pop(heap, waiting, marks[PRIORITY], notes[START])
                move_rows(table, space, parent)
                first, inherited, waiting = nodes[parent, LEFT], notes[SLOT, parent], waiting - 1
                small = first + (nodes[first + 1, COUNT] < nodes[first, COUNT])
                large = 2 * first + 1 - small
            leaves += 1
            for child in range(min(small, large), max(small, large) + 1):
                notes[OPENS, child] = leaves != most and _may_split(space, child, limits, targets)
            # The larger takes over its parent's histogram, less the smaller's.
            sums = 1 if inherited >= 0 or large == 0 else 2
            keeps = notes[OPENS, large] != 0 and (
                is_shared
                or (sums == 1 and unused > 0 and _pays(table, nodes[large], limits, cells))
            )
            for turn in range(sums * keeps):
                unused -= 1
                _build(table, stats, space, large if turn else small, free[unused])
            if inherited >= 0 and keeps:
                notes[SLOT, large] = inherited
            elif inherited >= 0:
                free[unused] = inherited
                unused += 1
            pairs[listed, 0], pairs[listed, 1] = small, large
            pairs[listed, 2] = inherited >= 0 and keeps
            listed += 1
            if not is_shared or most > 0 or unused < 2:
                break
        if listed == 0 or is_shared:
            break
    counts[0], counts[1], counts[2], counts[3], counts[4] = made, waiting, leaves, unused, listed
    for index in range(0 if listed else waiting):
        _make_leaf(nodes[heap[index]])
    return listed == 0


@pasted
def _search(
    table: Table, stats: Statistics, has_targets: bool, limits: np.ndarray, penalties: np.ndarray,
    space: Workspace, at: int, made: int,
) -> bool:  # fmt: skip
    """If the node ``at`` is worth splitting, give it children from the index ``made`` on."""
    node, slot, marks, l2 = space.nodes[at], space.notes[SLOT, at], space.marks, penalties[L2]
    score, feature, cut, missing_left = find_split(
        table, stats, rows_of(space, at), space.kept[slot] if slot >= 0 else space.blank, slot >= 0,
        node, space.notes[KEY, at], marks[LOW, at], marks[HIGH, at], limits, penalties,
        space.scratch, space.keys,
    )  # fmt: skip
    surplus = score - _break_even(node, l2)
    if not (surplus > 0 or (surplus == 0 and has_targets)):
        return False
    node[FEATURE], node[BIN], node[MISSING_LEFT], node[LEFT] = feature, cut, missing_left, made
    _make_children(space, at, table.kinds[feature], l2, stats, has_targets)
    marks[PRIORITY, at] = surplus / (node[HESSIAN] + 2 * l2) if limits[MAX_LEAVES] else -node[COUNT]
    return True


@inlined
def _make_leaf(node: np.ndarray) -> None:
    node[FEATURE], node[BIN], node[MISSING_LEFT], node[LEFT] = -1, 0, 0, 0


@inner
def _make_children(
    space: Workspace, parent: int, kind: int, l2: float, stats: Statistics, by_weight: bool
) -> None:
    """Complete the split that the search has left in the parent and in the scratch space."""
    nodes, notes, marks, found = space.nodes, space.notes, space.marks, space.scratch
    node, words = nodes[parent], found[2 * SET_WORDS :]
    first = node[LEFT]
    left, right = nodes[first], nodes[first + 1]
    left[COUNT], left[HESSIAN] = unpack(words[0], words[stats.size - 1], stats.packed)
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
        notes[START, child] = notes[START, parent] + side * left[COUNT]
        notes[DEPTH, child], notes[SLOT, child] = notes[DEPTH, parent] + 1, -1
        notes[KEY, child] = draw(notes[KEY, parent], LEFT_KEY + side)
        marks[LOW, child], marks[HIGH, child] = marks[LOW, parent], marks[HIGH, parent]
    if kind in (RISING, FALLING):
        middle = (
            left[GRADIENT] / (left[HESSIAN] + l2) + right[GRADIENT] / (right[HESSIAN] + l2)
        ) / 2
        marks[HIGH, first + (kind == FALLING)] = marks[LOW, first + (kind == RISING)] = middle


@inlined
def _may_split(space: Workspace, node: int, limits: np.ndarray, targets: np.ndarray) -> bool:
    count, start, order = space.nodes[node, COUNT], space.notes[FIRST, node], space.order
    if count < max(limits[MIN_SPLIT], 2 * limits[MIN_LEAF]):
        return False
    if space.notes[DEPTH, node] >= limits[MAX_DEPTH]:
        return False
    if len(targets) == 0:
        return True
    first = peek(targets, peek(order, start))
    at = start + 1
    while at < start + count and peek(targets, peek(order, at)) == first:
        at += 1
    return at < start + count


@inlined
def _pays(table: Table, node: np.ndarray, limits: np.ndarray, cells: int) -> bool:
    """Whether a whole histogram, to subtract from, costs less than summing the features tried."""
    rows = node[COUNT]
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


@pasted
def _build(table: Table, stats: Statistics, space: Workspace, node: int, slot: int) -> None:
    """Give ``node`` the histogram of its rows, in a free ``slot``."""
    rows, into, offsets = rows_of(space, node), space.kept[slot], table.offsets
    space.notes[SLOT, node], space.fresh[slot] = slot, True
    if len(table.starts):
        for word in range(offsets[len(offsets) - 1]):
            into[word] = 0
        add_entries(table, stats, rows, np.int64(1), into)
    elif len(space.partial) > 1 and len(rows) >= ROWS_TO_SHARE:
        add_rows_threaded(
            table.by_row, stats.gradients, stats.hessians, stats.packed, stats.size, rows, offsets,
            into, space.partial,
        )  # fmt: skip
    else:
        add_rows(table.by_row, stats, rows, offsets, into)


@inlined
def _subtract(part: np.ndarray, whole: np.ndarray) -> None:
    for word in range(len(part)):
        whole[word] -= part[word]
