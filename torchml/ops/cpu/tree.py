"""Growing one tree.

A node's split is found as soon as the node is made, and it then waits its turn. Without a limit
on leaves the smallest goes first, which keeps few histograms alive and the rows in the cache.

Where processes share the rows, all waiting nodes take their turn together, as far as there are
slots for their histograms, and growth pauses for those to be summed. Every choice follows from
sums over all rows, so each process fills the same slots.
"""

import numpy as np

from torchml.ops.cpu import cuts, entries, splitting
from torchml.ops.cpu.entries import fill_from_entries
from torchml.ops.cpu.histograms import add_rows, add_wide_cells, subtract
from torchml.ops.cpu.linking import Kernel, helper, kernel
from torchml.ops.cpu.queue import pop, push
from torchml.ops.cpu.records import Words, clear
from torchml.ops.cpu.routing import move_rows, plant
from torchml.ops.cpu.splitting import draw, find_split
from torchml.ops.cpu.workspace import (
    BEST_BIN,
    BEST_FEATURE,
    BEST_SIDE,
    DEPTH,
    FIRST,
    FREE,
    HAS_MOVED,
    HIGH,
    KEY,
    LEAVES,
    LEFT_WORDS,
    LISTED,
    LOW,
    MADE,
    MARKS,
    NOTES,
    OPENS,
    PARENT,
    PRIORITY,
    SLOT,
    START,
    WAITING,
    Plan,
    Scratch,
    Workspace,
)
from torchml.ops.layout import (
    BIN,
    CATEGORICAL,
    COUNT,
    DRAWN,
    FALLING,
    FEATURE,
    FOLD,
    GRADIENT,
    HESSIAN,
    L2,
    LEFT,
    LEFT_KEY,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_GAIN,
    MIN_LEAF,
    MIN_SPLIT,
    MISSING_LEFT,
    RISING,
    SET_WORDS,
    VARIANCE,
    WIDTH,
)


def options_for(plan: Plan, criterion: int = VARIANCE) -> list[Kernel]:
    """The optional kernels that the trees of ``plan`` may reach."""
    table = plan.tables[0]
    by_entries = entries.add_entries, entries.count_zeros, entries.remove_entries, entries.peel
    needed = {
        cuts.sum_other_words: plan.size > 2,
        add_wide_cells: plan.size > 2,
        cuts.sort_levels: plan.bins.set_words,
        cuts.score_information: criterion != VARIANCE,
        splitting.keep_allowed: table.interaction_words,
        entries.split_by_entries: not table.width,
        **dict.fromkeys((*by_entries, entries.list_touched, fill_from_entries), table.has_entries),
    }
    return [own for own, is_needed in needed.items() if is_needed]


@helper
def _make_leaf(node: Words) -> None:
    node[FEATURE], node[BIN], node[MISSING_LEFT], node[LEFT] = -1, 0, 0, 0


@kernel
def start_tree(space: Workspace, key: int) -> None:
    """Make the root, from the rows' statistics and their sums by part."""
    plant(space)
    _make_leaf(space.nodes)
    notes = space.notes
    notes[START], notes[DEPTH], notes[KEY], notes[SLOT], notes[HAS_MOVED] = 0, 0, key, -1, 0
    space.marks[LOW], space.marks[HIGH] = -np.inf, np.inf
    for slot in range(space.slots):
        space.free[slot] = slot
    clear(space.counts, LISTED + 1)
    space.counts[MADE], space.counts[FREE] = 1, space.slots


@kernel
def _make_children(space: Workspace, parent: int, found: Scratch) -> None:
    """Give ``parent`` the split that the search has ``found``."""
    first, best, words = space.counts[MADE], found.best, found.best + LEFT_WORDS
    space.counts[MADE] = first + 2
    node, left = space.nodes + parent * space.columns, space.nodes + first * space.columns
    right, above = left + space.columns, space.notes + parent * NOTES
    left[COUNT], left[HESSIAN] = (
        words[space.count_word] & space.count_mask,
        words[0] >> space.hessian_shift,
    )
    column = COUNT
    while column < space.columns:
        left[column] = words[1 + column - GRADIENT] if column >= GRADIENT else left[column]
        right[column], column = node[column] - left[column], column + 1
    size = HESSIAN if space.has_targets else COUNT
    node[FEATURE], node[BIN], node[LEFT] = best[BEST_FEATURE], best[BEST_BIN], first
    node[MISSING_LEFT] = (
        best[BEST_SIDE] if best[BEST_SIDE] >= 0 else np.int64(left[size] >= right[size])
    )
    kind = space.tables[space.limits[FOLD]].kinds[node[FEATURE]]
    for word in range(SET_WORDS if space.set_words else 0):
        going = found.best_sets[word] | ~found.best_sets[SET_WORDS + word] * node[MISSING_LEFT]
        space.sets[parent * SET_WORDS + word] = going * (kind == CATEGORICAL)
    bounds = space.marks + parent * MARKS
    for side in range(2):
        notes, marks = space.notes + (first + side) * NOTES, space.marks + (first + side) * MARKS
        _make_leaf(left + side * space.columns)
        notes[START], notes[DEPTH] = above[START] + side * left[COUNT], above[DEPTH] + 1
        notes[KEY], notes[PARENT] = draw(above[KEY], LEFT_KEY + side), parent
        notes[SLOT], notes[HAS_MOVED], marks[LOW], marks[HIGH] = -1, 0, bounds[LOW], bounds[HIGH]
    if kind == RISING or kind == FALLING:  # noqa: SIM109 (a tuple would take longer to compile)
        l2 = space.penalties[L2]
        middle = (
            left[GRADIENT] / (left[HESSIAN] + l2) + right[GRADIENT] / (right[HESSIAN] + l2)
        ) / 2
        space.marks[(first + (kind == FALLING)) * MARKS + HIGH] = middle
        space.marks[(first + (kind == RISING)) * MARKS + LOW] = middle


@kernel
def _search(space: Workspace, at: int) -> int:
    """If the node ``at`` is worth splitting, give it children and queue it, and say so."""
    found, node = space.scratch[find_split(space, at)], space.nodes + at * space.columns
    l2, total, column = space.penalties[L2], 0.0, GRADIENT
    while l2 and column < space.columns:
        total, column = total + np.float64(node[column]) * np.float64(node[column]), column + 1
    surplus = found.best_score[0] - total * l2 / (node[HESSIAN] + l2)
    gain = surplus / (node[HESSIAN] + 2 * l2)
    if (
        not (surplus > 0 or (surplus == 0 and space.has_targets))
        or gain < space.penalties[MIN_GAIN]
    ):
        return 0
    _make_children(space, at, found)
    space.marks[at * MARKS + PRIORITY] = gain if space.limits[MAX_LEAVES] else -node[COUNT]
    push(space, at)
    return 1


@helper
def _has_room(space: Workspace, node: int) -> int:
    """Whether the limits let ``node`` split."""
    limits, count = space.limits, space.nodes[node * space.columns + COUNT]
    is_large = count >= max(limits[MIN_SPLIT], 2 * limits[MIN_LEAF])
    is_shallow = space.notes[node * NOTES + DEPTH] < limits[MAX_DEPTH]
    return is_large & is_shallow & (space.counts[LEAVES] != limits[MAX_LEAVES])


@kernel
def _open(space: Workspace, node: int) -> None:
    """Note whether ``node`` may split."""
    notes = space.notes + node * NOTES
    notes[OPENS] = _has_room(space, node)
    if notes[OPENS] and space.has_targets:
        targets = space.targets + space.limits[FOLD] * space.tables[0].rows
        rows, count, at = space.order + notes[FIRST], space.nodes[node * space.columns + COUNT], 1
        while at < count and targets[rows[at]] == targets[rows[0]]:
            at += 1
        notes[OPENS] = at < count


@helper
def _pays(space: Workspace, node: int) -> int:
    """Whether a whole histogram, to subtract from, costs less than summing the features tried."""
    table, limits = space.tables[space.limits[FOLD]], space.limits
    rows, words = (
        space.nodes[node * space.columns + COUNT],
        space.size * table.offsets[limits[WIDTH]],
    )
    if table.has_entries:
        return 2 * rows * (table.starts[table.rows] - table.starts[0]) >= words * table.rows
    return 4 * limits[DRAWN] >= limits[WIDTH] and 2 * rows * limits[DRAWN] >= words


@kernel
def _take_turn(space: Workspace) -> None:
    """List the root, or the children of the next node, to be searched, with their histograms."""
    counts, notes, table = space.counts, space.notes, space.tables[space.limits[FOLD]]
    small, large, inherited = 0, 0, -1
    counts[LEAVES] += 1
    if counts[LEAVES] > 1:
        parent = pop(space)
        first, inherited = space.nodes[parent * space.columns + LEFT], notes[parent * NOTES + SLOT]
        sizes = space.nodes + (first * space.columns + COUNT)
        small = first + (sizes[space.columns] < sizes[0])
        large = 2 * first + 1 - small
        if space.sorts_leaves or _has_room(space, large):
            move_rows(space, parent, FIRST)
            notes[parent * NOTES + HAS_MOVED] = 1
        _open(space, small)
    _open(space, large)
    # The larger takes over its parent's histogram, less the smaller's.
    sums = 1 if inherited >= 0 or large == 0 else 2
    keeps = notes[large * NOTES + OPENS] != 0 and (
        space.is_shared != 0 or (sums == 1 and counts[FREE] > 0 and _pays(space, large) != 0)
    )
    is_deferred = space.is_shared or table.has_entries
    for turn in range(sums * keeps):
        counts[FREE] -= 1
        node, slot = large if turn else small, space.free[counts[FREE]]
        notes[node * NOTES + SLOT], space.fresh[slot] = slot, 1
        if table.has_entries:
            fill_from_entries(space, node)
        else:
            add_rows(space, node, -1 if is_deferred else inherited)
    if inherited >= 0 and keeps:
        notes[large * NOTES + SLOT] = inherited
    elif inherited >= 0:
        space.free[counts[FREE]] = inherited
        counts[FREE] += 1
    pair = space.pairs + 3 * counts[LISTED]
    pair[0], pair[1], pair[2] = small, large, (inherited >= 0) * keeps * is_deferred
    counts[LISTED] += 1


@kernel
def grow_tree(space: Workspace) -> int:
    """Grow a started tree to its end, and say so, or to a pause."""
    counts, notes, most = space.counts, space.notes, space.limits[MAX_LEAVES]
    words = space.size * space.tables[space.limits[FOLD]].offsets[space.limits[WIDTH]]
    while True:
        for index in range(counts[LISTED]):
            small, large = space.pairs[3 * index], space.pairs[3 * index + 1]
            if space.pairs[3 * index + 2]:
                part, whole = notes[small * NOTES + SLOT], notes[large * NOTES + SLOT]
                subtract(
                    space.kept + part * space.slot_words,
                    space.kept + whole * space.slot_words,
                    words,
                )
            for child in range(min(small, large), max(small, large) + 1):
                own = notes + child * NOTES
                splits = _search(space, child) if own[OPENS] else 0
                # Shared rows cannot be searched without a slot, so two stay free for any pair.
                if own[SLOT] >= 0 and (not splits or (space.is_shared and counts[FREE] < 2)):
                    space.free[counts[FREE]], own[SLOT] = own[SLOT], -1
                    counts[FREE] += 1
        counts[LISTED] = 0
        while counts[LEAVES] == 0 or (counts[WAITING] > 0 and counts[LEAVES] != most):
            _take_turn(space)
            if not space.is_shared or most > 0 or counts[FREE] < 2:
                break
        if counts[LISTED] == 0:
            break
        if space.is_shared:
            return 0
    for index in range(counts[WAITING]):
        _make_leaf(space.nodes + space.heap[index] * space.columns)
    return 1
