"""Taking the rows of a tree from its root to its leaves. Within a node, rows always rise."""

from torchml.ops.cpu.entries import peel, split_by_entries
from torchml.ops.cpu.linking import address_of, helper, kernel
from torchml.ops.cpu.records import Bytes, Indices, Words, clear, copy, fetch
from torchml.ops.cpu.team import share_out
from torchml.ops.cpu.vectors import bits_as_bytes, store
from torchml.ops.cpu.workspace import (
    COUNTED,
    FIRST,
    FIRST_UNUSED,
    FROM,
    HAS_MOVED,
    HELD,
    MADE,
    NODE,
    NOTES,
    NUMBER,
    PARENT,
    PARTS,
    UNUSED,
    Workspace,
    parts_for,
)
from torchml.ops.layout import (
    BIN,
    CATEGORICAL,
    COUNT,
    FEATURE,
    FOLD,
    GRADIENT,
    HESSIAN,
    LEFT,
    MISSING_LEFT,
    SET_WORDS,
)

_ROWS_AHEAD = 32
_ROWS_IN_CACHE = 2**15  # whose leaves and bins stay in the second cache while all leaves write
ROW_GRAIN = 256  # a part of all rows starts at a multiple of this


@helper
def first_row(space: Workspace, part: int) -> int:
    """Where a part of all rows starts, if there is one for each thread."""
    rows = space.tables[0].rows
    return min(rows, ((rows + ROW_GRAIN - 1) // ROW_GRAIN) * part // space.threads * ROW_GRAIN)


@kernel
def _list_rows(space: Workspace, part: int) -> None:
    size, order, first = space.size, space.order, first_row(space, part)
    stop, used = first_row(space, part + 1), 0
    for earlier in range(part):
        used += space.scratch[earlier].sums[size]
    if space.scratch[part].sums[size] == stop - first:
        for row in range(first, stop):
            order[used - first + row] = row
        return
    unused = space.notes[HELD] + first - used
    for row in range(first, stop):
        is_used = space.stats[row * size] != 0
        order[used if is_used else unused] = row
        used, unused = used + is_used, unused + 1 - is_used


@kernel
def plant(space: Workspace) -> None:
    """List the rows in the root, and add up the sums that the parts of them have been given."""
    root, notes, size = space.nodes, space.notes, space.size
    clear(root, space.columns)
    for part in range(space.threads):
        sums = space.scratch[part].sums
        root[COUNT], root[HESSIAN] = root[COUNT] + sums[size], root[HESSIAN] + sums[0]
        for k in range(space.outputs):
            root[GRADIENT + k] += sums[1 + k]
    notes[FIRST], notes[HELD] = 0, root[COUNT]
    notes[FIRST_UNUSED], notes[UNUSED] = root[COUNT], space.tables[0].rows - root[COUNT]
    share_out(space.team, address_of(_list_rows), address_of(space), space.threads)


@kernel
def _note_sides(space: Workspace, parent: int, sides: Bytes) -> None:
    """Write a 1 for each bin that goes right at ``parent``, and a 0 for the others."""
    node = space.nodes + parent * space.columns
    is_set = space.tables[space.limits[FOLD]].kinds[node[FEATURE]] == CATEGORICAL
    for word in range(SET_WORDS):
        lefts = node[BIN] + 1 - 64 * word
        rights = 0 if lefts >= 64 else -1 << max(lefts, 0)
        store(
            sides + 64 * word,
            bits_as_bytes(~space.sets[parent * SET_WORDS + word] if is_set else rights),
        )
    sides[0] = 1 - node[MISSING_LEFT]


@kernel
def _split_rows(
    space: Workspace, parent: int, rows: Indices, count: int, left: Indices, right: Indices
) -> int:
    """Write ``rows`` to their sides, and count the left ones. ``left`` may be ``rows``."""
    table, sides, lefts = space.tables[space.limits[FOLD]], space.scratch[0].sides, 0
    bins = table.by_feature + space.nodes[parent * space.columns + FEATURE] * table.feature_step
    step = table.row_step
    if count * 64 < table.rows:  # the search has just read these rows, and no line is shared
        bins, step = table.by_row + space.nodes[parent * space.columns + FEATURE], table.width
    if step == 1:
        for i in range(count):
            row = left[lefts] = right[i - lefts] = rows[i]
            lefts += 1 - sides[bins[row]]
        return lefts
    for i in range(count):
        fetch(bins + rows[min(i + _ROWS_AHEAD, count - 1)] * step)
        row = left[lefts] = right[i - lefts] = rows[i]
        lefts += 1 - sides[bins[row * step]]
    return lefts


@kernel
def _split_part(space: Workspace, part: int) -> None:
    count, parts = space.step[COUNTED], space.step[PARTS]
    first, stop = count * part // parts, count * (part + 1) // parts
    rows, left = space.order + (space.step[FROM] + first), space.spare + first
    lefts = _split_rows(space, space.step[NODE], rows, stop - first, left, left + count)
    space.scratch[part].sums[0] = lefts


@kernel
def _return_part(space: Workspace, part: int) -> None:
    count, parts, before, all_lefts = space.step[COUNTED], space.step[PARTS], 0, 0
    first, stop = count * part // parts, count * (part + 1) // parts
    for other in range(parts):
        before = all_lefts if other == part else before
        all_lefts += space.scratch[other].sums[0]
    rows, lefts = space.order + space.step[FROM], space.scratch[part].sums[0]
    copy(space.spare + first, rows + before, lefts)
    copy(space.spare + (count + first), rows + (all_lefts + first - before), stop - first - lefts)


@kernel
def move_rows(space: Workspace, parent: int, note: int) -> None:
    """Share out the rows of ``parent`` between its children: those at FIRST, or FIRST_UNUSED."""
    table, node = space.tables[space.limits[FOLD]], space.nodes + parent * space.columns
    first, count = space.notes[parent * NOTES + note], space.notes[parent * NOTES + note + 1]
    feature, rows, sides = node[FEATURE], space.order + first, space.scratch[0].sides
    parts, lefts = parts_for(space, count // 2), 0
    _note_sides(space, parent, sides)
    if (
        table.has_entries
        and 16 * (table.firsts[feature + 1] - table.firsts[feature])
        < count * (4 - 3 * (table.width > 0))
        and not sides[table.zeros[feature]]
    ):
        lefts = peel(table, feature, sides, rows, count, space.spare)
    elif not table.width:
        lefts = split_by_entries(table, feature, sides, rows, count, space.spare)
    elif parts == 1:
        lefts = _split_rows(space, parent, rows, count, rows, space.spare)
        copy(space.spare, rows + lefts, count - lefts)
    else:
        step = space.step
        step[PARTS], step[NODE], step[FROM], step[COUNTED] = parts, parent, first, count
        share_out(space.team, address_of(_split_part), address_of(space), parts)
        share_out(space.team, address_of(_return_part), address_of(space), parts)
        for part in range(parts):
            lefts += space.scratch[part].sums[0]
    left = space.notes + (node[LEFT] * NOTES + note)
    left[0], left[1], left[NOTES], left[NOTES + 1] = first, lefts, first + lefts, count - lefts


@kernel
def write_tree(space: Workspace, out: Words, sets: Words) -> int:
    """Copy the tree out in breadth-first order, and count its nodes.

    The heap then says where each of them was made.
    """
    columns, words, sources = space.columns, space.set_words, space.heap
    sources[0], at, queued = 0, 0, 1
    while at < queued:
        source = sources[at]
        node, written = space.nodes + source * columns, out + at * columns
        copy(node, written, columns)
        space.notes[source * NOTES + NUMBER] = at
        for word in range(words):
            sets[at * words + word] = space.sets[source * words + word] * (node[FEATURE] >= 0)
        if node[FEATURE] >= 0:
            sources[queued], sources[queued + 1] = node[LEFT], node[LEFT] + 1
            written[LEFT], queued = queued, queued + 2
        at += 1
    space.counts[MADE] = queued
    return queued


@helper
def _rows_below(rows: Indices, count: int, bound: int) -> int:
    low = 0
    while count:
        half = count >> 1
        is_below = rows[low + half] < bound
        low, count = (low + half + 1, count - half - 1) if is_below else (low, half)
    return low


@kernel
def _mark_part(space: Workspace, part: int) -> None:
    table, sides, leaves = space.tables[space.limits[FOLD]], space.scratch[part].sides, space.spare
    last = first_row(space, part + 1)
    for low in range(first_row(space, part), last, _ROWS_IN_CACHE):
        high = min(last, low + _ROWS_IN_CACHE)
        for end in range(space.step[COUNTED]):
            source = space.pairs[end]
            node, notes = space.nodes + source * space.columns, space.notes + source * NOTES
            if node[FEATURE] >= 0:
                _note_sides(space, source, sides)
            for note in range(FIRST, UNUSED, 2):
                rows, start, stop = space.order + notes[note], 0, notes[note + 1]
                if high - low < table.rows:
                    start, stop = _rows_below(rows, stop, low), _rows_below(rows, stop, high)
                if node[FEATURE] < 0:
                    number = notes[NUMBER]
                    for i in range(start, stop):
                        leaves[rows[i]] = number
                    continue
                number = space.notes[node[LEFT] * NOTES + NUMBER]
                bins = table.by_feature + node[FEATURE] * table.feature_step
                for i in range(start, stop):
                    row = rows[i]
                    leaves[row] = number + sides[bins[row * table.row_step]]


@kernel
def find_leaves(space: Workspace) -> None:
    """Write to ``space.spare`` the leaf of the written tree that each row ends in."""
    ends = 0
    for at in range(space.counts[MADE]):
        source = space.heap[at]
        notes = space.notes + source * NOTES
        if at and not space.notes[notes[PARENT] * NOTES + HAS_MOVED]:
            continue
        if notes[HAS_MOVED]:
            move_rows(space, source, FIRST_UNUSED)
        else:
            space.pairs[ends], ends = source, ends + 1
    space.step[COUNTED] = ends
    share_out(space.team, address_of(_mark_part), address_of(space), space.threads)
