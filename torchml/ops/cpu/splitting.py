"""The best split of one node, as the plain ``find_splits`` gives it."""

import numpy as np

from torchml.core import random
from torchml.ops.cpu.compiler import lowest_bit
from torchml.ops.cpu.cuts import (
    list_cells,
    list_seen,
    score_cuts,
    score_information,
    sort_levels,
    sum_other_words,
)
from torchml.ops.cpu.entries import (
    add_entries,
    count_zeros,
    list_touched,
    remove_entries,
    seen_bits,
)
from torchml.ops.cpu.histograms import add_rows_for
from torchml.ops.cpu.linking import address_of, helper, kernel, optional
from torchml.ops.cpu.records import clear, copy
from torchml.ops.cpu.team import share_out
from torchml.ops.cpu.workspace import (
    BEST_BIN,
    BEST_FEATURE,
    BEST_SIDE,
    CODE,
    COUNTED,
    FIRST,
    FROM,
    KEY,
    LEFT_WORDS,
    NODE,
    NOTES,
    PARENT,
    PARTS,
    PASS_FEATURES,
    RUN,
    SLOT,
    Scratch,
    Workspace,
    parts_for,
)
from torchml.ops.layout import (
    BINS,
    CATEGORICAL,
    COUNT,
    CUT_COST,
    CUTS,
    DRAWN,
    FEATURE,
    FOLD,
    GRADIENT,
    HESSIAN,
    L2,
    LAST_BIN,
    LEAST_KEPT,
    LEVEL_COST,
    MIN_LEAF,
    PRIME,
    SET_WORDS,
    START,
    STRIDE,
    VARIANCE,
    WIDTH,
)

draw = helper(random.draw, annotations=(int, int, int))

# Far more than rounding can move a score by, so a cut below this share of the best cannot win.
_NEARLY = 1 - 1e-9


@kernel
def _note_cut(
    space: Workspace, own: Scratch, feature: int, at: int, used: int, side: int, is_set: int
) -> None:
    """Make the cut after the listed bin ``at`` the best so far."""
    best, occupied, extra = own.best, own.occupied, own.missing + side * space.size
    best[CODE], best[BEST_FEATURE] = (2 * feature + side) * BINS + at, feature
    best[BEST_SIDE] = side if own.missing[space.size] else -1
    best[BEST_BIN] = LAST_BIN if at == used - 1 else (occupied[at] + occupied[at + 1] - 1) // 2
    word = 0
    while word < space.size:
        best[LEFT_WORDS + word], word = own.running[word * RUN + at] + extra[word], word + 1
    if is_set:
        best[BEST_BIN] = at + 1
        clear(own.best_sets, 2 * SET_WORDS)
        for i in range(used):
            word, bit = occupied[i] >> 6, 1 << (occupied[i] & 63)
            own.best_sets[word] |= bit * (i <= at)
            own.best_sets[SET_WORDS + word] |= bit


@kernel
def _try_cuts(space: Workspace, own: Scratch, node: int, feature: int, used: int) -> None:
    """Try the cuts of the bins that are listed against the best so far."""
    table, penalties = space.tables[space.limits[FOLD]], space.penalties
    weight = space.nodes[node * space.columns + HESSIAN] + 2 * penalties[L2]
    direction, sides = table.kinds[feature], 2 if own.missing[space.size] else 1
    is_set, forfeit, cut_cost = direction == CATEGORICAL, 0.0, penalties[CUT_COST]
    if is_set:
        sort_levels(space, own, node, used)
        forfeit, direction = penalties[LEVEL_COST] * max(0, used - 2) * weight, 0
    drawn = 0
    if cut_cost:
        drawn = (
            draw(draw(space.notes[node * NOTES + KEY], CUTS), feature) * (used + sides - 2) >> 32
        )
    for side in range(sides):
        start, stop = 0, used - (side == sides - 1)
        if cut_cost == np.inf:
            start, stop = drawn, min(stop, drawn + 1)
        top = score_cuts(space, own, node, start, stop, side, direction, table.is_monotonic)
        if space.criterion != VARIANCE:
            top = score_information(space, own, node, start, stop, side)
        if top < 0 or top < own.best_score[0]:
            continue
        cost = forfeit if cut_cost == np.inf else forfeit + cut_cost * weight
        at, score = start, max(top - cost, top * LEAST_KEPT)
        while at + 1 < stop and max(own.scores[at] - cost, own.scores[at] * LEAST_KEPT) < score:
            at += 1
        if cut_cost and drawn < stop and own.scores[drawn] >= 0:
            free = max(own.scores[drawn] - forfeit, own.scores[drawn] * LEAST_KEPT)
            if free > score or (free == score and drawn < at):
                at, score = drawn, free
        is_earlier = (2 * feature + side) * BINS + at < own.best[CODE]
        if score > own.best_score[0] or (score == own.best_score[0] and is_earlier):
            own.best_score[0] = score
            _note_cut(space, own, feature, at, used, side, is_set)


@helper
def _is_hopeless(space: Workspace, node: int, first: int, gradient: int, best: float) -> int:
    """Whether parting rows with these two words from the rest of a node scores below ``best``."""
    sums, hessian = space.nodes + node * space.columns, first >> space.hessian_shift
    a, b = hessian + space.penalties[L2], (sums[HESSIAN] - hessian) + space.penalties[L2]
    difference = gradient * b - (sums[GRADIENT] - gradient) * a
    return (difference * difference < best * _NEARLY * (a * b)) | (hessian == sums[HESSIAN])


@kernel
def _search_part(space: Workspace, part: int) -> None:
    """Search a share of the features that the node tries."""
    table, size, own = space.tables[space.limits[FOLD]], space.size, space.scratch[part]
    node, parts, features = space.step[NODE], space.step[PARTS], space.features + space.step[FROM]
    first, stop = 0, space.step[COUNTED]
    if parts > 1:
        first, stop = stop * part // parts, stop * (part + 1) // parts
    slot, rows = space.notes[node * NOTES + SLOT], space.nodes[node * space.columns + COUNT]
    is_simple = size == 2 and space.criterion == VARIANCE
    own.best_score[0] = -1.0
    for index in range(first, stop):
        feature, turn = features[index], (index - first) % PASS_FEATURES
        base = table.offsets[feature]
        bins, cells, seen = (
            table.offsets[feature + 1] - base,
            own.cells + turn * RUN * size,
            own.seen + turn * RUN,
        )
        if slot >= 0:
            cells = space.kept + (slot * space.slot_words + base * size)
            if table.has_entries:  # the zeros stay together, so the rest must fill a leaf
                zeros = cells[size * table.zeros[feature] + space.count_word] if bins else rows
                if rows - (zeros & space.count_mask) < space.limits[MIN_LEAF]:
                    continue
            used = list_cells(space, own, cells, bins)
        else:
            if table.has_entries:
                cells, seen = space.blank + base * size, space.seen + base
                bits = seen_bits(seen, bins)
                if is_simple and bins <= 64 and bits & (bits - 1) == 0:  # it has one cut at most
                    cell = cells + 2 * lowest_bit(bits)
                    if _is_hopeless(space, node, cell[0], cell[1], own.best_score[0]):
                        cell[0] = cell[1] = seen[lowest_bit(bits)] = 0
                        continue
                count_zeros(space, cells, seen, bins, table.zeros[feature])
            elif turn == 0:
                add_rows_for(space, own, node, features + index, min(PASS_FEATURES, stop - index))
            used = list_seen(space, own, cells, seen, bins)
        if size > 2:
            sum_other_words(space, own, cells, used, slot >= 0)
        own.missing[size] = cells[0]
        if cells[0]:
            copy(cells, own.missing + size, size)
            if slot < 0:
                clear(cells, size)
                seen[0] = 0
        cuts, best = used - (own.missing[size] == 0), own.best_score[0]
        if cuts == 1 and is_simple and not own.missing[size]:
            cuts = 1 - _is_hopeless(space, node, own.running[0], own.running[RUN], best)
        if cuts > 0:
            _try_cuts(space, own, node, feature, used)


@optional
def keep_allowed(space: Workspace, node: int, count: int) -> int:
    """Keep those of the ``count`` features listed that may meet all above ``node``; count them."""
    table = space.tables[space.limits[FOLD]]
    words, allowed, kept = table.interaction_words, space.allowed, 0
    for word in range(words):
        allowed[word] = -1
    while node:
        node = space.notes[node * NOTES + PARENT]
        for word in range(words):
            allowed[word] &= table.interactions[
                space.nodes[node * space.columns + FEATURE] * words + word
            ]
    for index in range(count):
        feature, shared = space.features[index], 0
        for word in range(words):
            shared |= allowed[word] & table.interactions[feature * words + word]
        space.features[kept] = feature
        kept += shared != 0
    return kept


@kernel
def _keep_one_that_parts(space: Workspace, node: int, count: int, takes_lowest: int) -> int:
    """Keep the first or the lowest listed feature in which a node's two rows differ, if any.

    All such features give the same score, and of equals the lowest wins.
    """
    table, rows = space.tables[space.limits[FOLD]], space.order + space.notes[node * NOTES + FIRST]
    one, other = table.by_row + rows[0] * table.width, table.by_row + rows[1] * table.width
    best = table.width
    for index in range(count):
        feature = space.features[index]
        if (
            (one[feature] != other[feature])
            & (feature < best)
            & (takes_lowest | (best == table.width))
        ):
            best = feature
    space.features[0] = best
    return best < table.width


@kernel
def find_split(space: Workspace, node: int) -> int:
    """Search the node, and return the index of the scratch space that holds its best split."""
    table, notes, limits = (
        space.tables[space.limits[FOLD]],
        space.notes + node * NOTES,
        space.limits,
    )
    width, prime, features, step = limits[WIDTH], limits[PRIME], space.features, space.step
    is_blank = table.has_entries and notes[SLOT] < 0
    is_pair = space.nodes[node * space.columns + COUNT] == 2 and notes[SLOT] < 0
    is_pair = is_pair and table.width > 0 and not table.is_monotonic
    # If every feature that the entries touch is searched, that leaves the histogram blank.
    takes_all = is_blank and limits[DRAWN] == width and table.entry_width <= width
    takes_all = takes_all and not (is_pair or table.interaction_words)
    if is_blank:
        add_entries(space, node, space.blank, 1)
    cursor, stride, tried, winner = 0, 1, 0, 0
    if limits[DRAWN] < width:
        cursor, stride = draw(notes[KEY], START) % prime, 1 + draw(notes[KEY], STRIDE) % (prime - 1)
    space.scratch[0].best_score[0], step[NODE] = -1.0, node
    while tried < width and space.scratch[winner].best_score[0] < 0:
        wanted, taken, count = min(limits[DRAWN], width - tried), 0, 0
        if takes_all:
            taken, count = wanted, list_touched(space)
        while taken < wanted:
            features[count] = cursor
            if cursor < width:
                taken, count = taken + 1, count + (space.touched[cursor] if is_blank else 1)
            cursor += stride - prime * (cursor + stride >= prime)
        if table.interaction_words:
            count = keep_allowed(space, node, count)
        if is_pair:
            count = _keep_one_that_parts(space, node, count, tried == 0)
        # Past its share of features a node goes on only until one of them can split it.
        step[FROM], step[COUNTED] = 0, 1 if tried else count
        rows = BINS // 2 if notes[SLOT] >= 0 else space.nodes[node * space.columns + COUNT]
        while step[FROM] < count and space.scratch[winner].best_score[0] < 0:
            parts = (
                1 if is_blank else min(step[COUNTED], parts_for(space, rows * step[COUNTED] * 2))
            )
            step[PARTS], winner = parts, 0
            share_out(space.team, address_of(_search_part), address_of(space), parts)
            for part in range(1, parts):
                one, other = space.scratch[part], space.scratch[winner]
                is_equal = (
                    one.best_score[0] == other.best_score[0] and one.best[CODE] < other.best[CODE]
                )
                winner = part if is_equal or one.best_score[0] > other.best_score[0] else winner
            step[FROM] += step[COUNTED]
        tried += wanted
    if is_blank and not takes_all:
        remove_entries(space, node)
    return winner
