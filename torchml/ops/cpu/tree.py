"""Growing one tree, depth first."""

from typing import NamedTuple

import numpy as np

from torchml.ops.cpu.compiler import inlined, inner, peek
from torchml.ops.cpu.histograms import COUNT_BITS, add_rows, add_rows_threaded, unpack
from torchml.ops.cpu.partition import goes_right, partition, partition_threaded
from torchml.ops.cpu.splitting import draw, find_split
from torchml.ops.layout import (
    BIN,
    COUNT,
    DRAWN,
    FEATURE,
    GRADIENT,
    HESSIAN,
    LEFT,
    LEFT_KEY,
    MAX_DEPTH,
    MIN_LEAF,
    MIN_SPLIT,
    MISSING_LEFT,
    WIDTH,
)

# Columns of a node's bookkeeping: where its rows start, its depth and its random key.
_START, _DEPTH, _KEY = range(3)
# A node with fewer rows is not worth waking other threads for.
ROWS_TO_SHARE = 4096


class Workspace(NamedTuple):
    """The memory of one thread, reused from tree to tree."""

    words: np.ndarray  # (N, W) each row's statistics
    order: np.ndarray  # (N,) rows, grouped by node
    spare: np.ndarray  # (N,)
    nodes: np.ndarray  # (capacity, 6 + K) in the order of their making
    notes: np.ndarray  # (capacity, 3)
    kept: np.ndarray  # (depth, words) histograms that waiting nodes hold
    blank: np.ndarray  # (words,) all zeros between searches
    partial: np.ndarray  # (threads that share a node, words)
    scratch: np.ndarray  # the words of a left side, then room for the split search
    stack: np.ndarray  # (64, 2) waiting nodes, and whether each holds a histogram
    lefts: np.ndarray  # (threads that share a node,)


@inner
def grow_tree(
    by_row: np.ndarray,
    by_column: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    limits: np.ndarray,
    key: int,
    l2: float,
    min_hessian: float,
    packed: bool,
    space: Workspace,
) -> int:
    """Fill ``space.nodes`` and return how many there are. Empty ``targets`` stand for none."""
    words, order, spare, nodes, notes, kept, blank, _, scratch, stack, lefts = space
    left, scratch = scratch[: words.shape[1]], scratch[words.shape[1] :]
    offsets = offsets[: limits[WIDTH] + 1]
    cells = offsets[limits[WIDTH]]
    _plant(gradients, hessians, packed, words, order, nodes[0])
    notes[0, _START], notes[0, _DEPTH], notes[0, _KEY] = 0, 0, key
    made, top = 1, -1
    if _may_split(nodes, notes, 0, limits, order, targets):
        top = 0
        stack[0, 0] = 0
        stack[0, 1] = len(kept) > 0 and _pays_to_keep(nodes[0, COUNT], limits, cells)
        if stack[0, 1]:
            _build(by_row, order[: nodes[0, COUNT]], offsets, kept[0], space)

    while top >= 0:
        parent, holds = stack[top, 0], stack[top, 1] != 0
        node, start = nodes[parent], notes[parent, _START]
        rows = order[start : start + node[COUNT]]
        score, feature, cut, missing_left = find_split(
            by_row, words, rows, offsets, kept[top] if holds else blank, holds, packed,
            node, notes[parent, _KEY], limits, l2, min_hessian, scratch, left,
        )  # fmt: skip
        if score < 0 or (len(targets) == 0 and not score > _break_even(node, l2)):
            top -= 1
            continue

        _make_children(nodes, notes, parent, made, left, packed)
        if missing_left < 0:
            size = HESSIAN if len(targets) else COUNT
            missing_left = np.int64(nodes[made, size] >= nodes[made + 1, size])
        node[FEATURE], node[BIN], node[MISSING_LEFT], node[LEFT] = feature, cut, missing_left, made
        if len(lefts) > 1 and len(rows) >= ROWS_TO_SHARE:
            partition_threaded(by_column[feature], cut, missing_left, rows, spare, lefts)
        else:
            partition(by_column[feature], cut, missing_left, rows, spare)

        # The larger child takes its parent's place and histogram, and the smaller goes on top.
        # Each step up the stack so halves the rows, which bounds its height.
        small = made + (nodes[made + 1, COUNT] < nodes[made, COUNT])
        large = 2 * made + 1 - small
        made += 2
        small_opens = _may_split(nodes, notes, small, limits, order, targets)
        large_opens = _may_split(nodes, notes, large, limits, order, targets)
        holds = holds and large_opens and _pays_to_keep(nodes[large, COUNT], limits, cells)
        if holds:
            start = notes[small, _START]
            _build(
                by_row, order[start : start + nodes[small, COUNT]], offsets, kept[top + 1], space
            )
            _subtract(kept[top + 1][:cells], kept[top])
        top -= 1
        for child, opens in ((large, large_opens), (small, small_opens)):
            if opens:
                top += 1
                stack[top, 0], stack[top, 1] = child, holds
    return made


@inner
def _plant(
    gradients: np.ndarray,
    hessians: np.ndarray,
    packed: bool,
    words: np.ndarray,
    order: np.ndarray,
    root: np.ndarray,
) -> None:
    """List the rows of the tree, pack their statistics, and sum them into the root."""
    count = total = 0
    for row in range(len(hessians)):
        hessian = hessians[row]
        order[np.uint64(count)] = row
        count += hessian > 0
        total += hessian
        words[row, 0] = (hessian << COUNT_BITS) + 1 if packed else hessian
    root[FEATURE], root[BIN], root[MISSING_LEFT], root[LEFT] = -1, 0, 0, 0
    root[COUNT], root[HESSIAN] = count, total
    for k in range(gradients.shape[1]):
        total = 0
        for row in range(len(hessians)):
            words[row, 1 + k] = gradients[row, k]
            total += gradients[row, k] * (hessians[row] > 0)
        root[GRADIENT + k] = total


@inlined
def _make_children(
    nodes: np.ndarray, notes: np.ndarray, parent: int, first: int, left: np.ndarray, packed: bool
) -> None:
    nodes[first, COUNT], nodes[first, HESSIAN] = unpack(left[0], left[len(left) - 1], packed)
    for column in range(GRADIENT, nodes.shape[1]):
        nodes[first, column] = left[1 + column - GRADIENT]
    for column in range(COUNT, nodes.shape[1]):
        nodes[first + 1, column] = nodes[parent, column] - nodes[first, column]
    for side in range(2):
        child = nodes[first + side]
        child[FEATURE], child[BIN], child[MISSING_LEFT], child[LEFT] = -1, 0, 0, 0
        notes[first + side, _START] = notes[parent, _START] + side * nodes[first, COUNT]
        notes[first + side, _DEPTH] = notes[parent, _DEPTH] + 1
        notes[first + side, _KEY] = draw(notes[parent, _KEY], LEFT_KEY + side)


@inlined
def _may_split(
    nodes: np.ndarray,
    notes: np.ndarray,
    node: int,
    limits: np.ndarray,
    order: np.ndarray,
    targets: np.ndarray,
) -> bool:
    count, start = nodes[node, COUNT], notes[node, _START]
    if count < max(limits[MIN_SPLIT], 2 * limits[MIN_LEAF]):
        return False
    if notes[node, _DEPTH] >= limits[MAX_DEPTH]:
        return False
    if len(targets) == 0:
        return True
    first = peek(targets, peek(order, start))
    at = start + 1
    while at < start + count and peek(targets, peek(order, at)) == first:
        at += 1
    return at < start + count


@inlined
def _pays_to_keep(rows: int, limits: np.ndarray, cells: int) -> bool:
    """Whether a whole histogram, to subtract from, costs less than summing the features tried."""
    return 4 * limits[DRAWN] >= limits[WIDTH] and 2 * rows * limits[DRAWN] >= cells


@inlined
def _break_even(node: np.ndarray, l2: float) -> float:
    total = 0.0
    for column in range(GRADIENT, len(node)):
        total += np.float64(node[column]) * np.float64(node[column])
    return total * l2 / (node[HESSIAN] + l2)


@inlined
def _build(
    by_row: np.ndarray, rows: np.ndarray, offsets: np.ndarray, into: np.ndarray, space: Workspace
) -> None:
    if len(space.partial) > 1 and len(rows) >= ROWS_TO_SHARE:
        add_rows_threaded(by_row, space.words, rows, offsets, into, space.partial)
    else:
        add_rows(by_row, space.words, rows, offsets, into)


@inlined
def _subtract(part: np.ndarray, whole: np.ndarray) -> None:
    for word in range(len(part)):
        whole[word] -= part[word]


@inner
def write_tree(
    by_row: np.ndarray, hessians: np.ndarray, space: Workspace, out: np.ndarray, leaves: np.ndarray
) -> None:
    """Copy the grown tree to ``out`` in breadth-first order, and note each row's leaf if asked."""
    nodes, notes, order = space.nodes, space.notes, space.order
    out[0, LEFT] = 0  # until a node is written, its LEFT says where it was made
    at, queued = 0, 1
    while at < queued:
        source = out[at, LEFT]
        for column in range(nodes.shape[1]):
            out[at, column] = nodes[source, column]
        if nodes[source, FEATURE] >= 0:
            out[queued, LEFT], out[queued + 1, LEFT] = nodes[source, LEFT], nodes[source, LEFT] + 1
            out[at, LEFT] = queued
            queued += 2
        elif len(leaves):
            for i in range(notes[source, _START], notes[source, _START] + nodes[source, COUNT]):
                leaves[peek(order, i)] = at
        at += 1
    if out[0, COUNT] == len(leaves):
        return
    for row in range(len(leaves)):
        if hessians[row] == 0:
            at = 0
            while out[at, FEATURE] >= 0:
                bin_ = np.int64(by_row[row, out[at, FEATURE]])
                at = out[at, LEFT] + goes_right(bin_, out[at, BIN], out[at, MISSING_LEFT])
            leaves[row] = at
