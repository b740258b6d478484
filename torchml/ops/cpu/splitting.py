"""The best split of one node."""

from typing import Any

import numpy as np

from torchml.core import random
from torchml.ops.cpu.compiler import inlined, inner, lowest_bit, peek
from torchml.ops.cpu.histograms import (
    COUNT_BITS,
    Statistics,
    add_entries,
    add_rows_for,
    count_zeros,
    unpack,
)
from torchml.ops.cpu.table import Table
from torchml.ops.layout import (
    BINS,
    CATEGORICAL,
    COUNT,
    CUT_COST,
    CUTS,
    DRAWN,
    GRADIENT,
    HESSIAN,
    L2,
    LAST_BIN,
    LEAST_KEPT,
    LEVEL_COST,
    LEVEL_SMOOTHING,
    MIN_HESSIAN,
    MIN_LEAF,
    PRIME,
    SET_WORDS,
    START,
    STRIDE,
    WIDTH,
)

draw = inlined(random.draw)

# Far more than rounding can move a score by, so a cut below this share of the best cannot win.
_NEARLY = 1 - 1e-9


@inner
def find_split(
    table: Table,
    stats: Statistics,
    rows: np.ndarray,
    histogram: np.ndarray,
    is_built: bool,
    node: np.ndarray,
    key: int,
    low: float,
    high: float,
    limits: np.ndarray,
    penalties: np.ndarray,
    scratch: np.ndarray,
    keys: np.ndarray,
) -> tuple[float, int, int, int]:
    """Score, feature, bin and ``missing_left``, as the plain ``find_splits`` gives them.

    ``scratch`` starts with more of the result: the levels that go left, all the node's levels,
    and the words of the left side. A ``histogram`` that is not built must be all zeros: it is
    filled for the features tried, and cleared again. ``rows`` are those that this process holds.
    """
    size, width, prime, offsets = stats.size, limits[WIDTH], limits[PRIME], table.offsets
    sets, rest = scratch[: 2 * SET_WORDS], scratch[2 * SET_WORDS :]
    left, running, totals = rest[:size], rest[size : 2 * size], rest[2 * size : 3 * size]
    stored, rest = rest[3 * size : 4 * size], rest[4 * size :]
    occupied, features = rest[:BINS], rest[BINS:]
    is_sparse, least, packed = len(table.starts) > 0, limits[MIN_LEAF], stats.packed
    if is_sparse:
        _pack(node, packed, totals)
        if not is_built:
            add_entries(table, stats, rows, np.int64(1), histogram)
    if limits[DRAWN] < width:
        cursor, stride = draw(key, START) % prime, 1 + draw(key, STRIDE) % (prime - 1)
    else:
        cursor, stride = 0, 1
    best, best_code, best_feature, best_bin, best_side = -1.0, 0, -1, 0, 0
    weight, cut_key = node[HESSIAN] + 2 * penalties[L2], draw(key, CUTS)
    # Each side for the missing values has two turns: for all cuts, and for the drawn one.
    first_turn = np.int64(penalties[CUT_COST] == np.inf)
    turn_step = 2 if first_turn or penalties[CUT_COST] == 0 else 1
    tried = 0
    while tried < width and best < 0:
        wanted = limits[DRAWN] if tried == 0 else 1
        tried += wanted
        slot = 0
        while slot < wanted:
            features[slot] = cursor
            slot += cursor < width
            cursor += stride
            cursor -= prime * (cursor >= prime)
        if not is_built and not is_sparse:
            add_rows_for(features[:wanted], table.by_row, stats, rows, offsets, histogram)
        for slot in range(wanted):
            feature = peek(features, slot)
            if peek(offsets, feature + 1) == peek(offsets, feature):  # too sparse to split
                continue
            base, kind = peek(offsets, feature), peek(table.kinds, feature)
            span = peek(offsets, feature + 1) - base
            zero = np.int64(peek(table.zeros, feature))
            if is_sparse:
                if _rows_not_zero(histogram, base, span, size, zero, packed) < least:
                    continue
                for word in range(size):
                    stored[word] = peek(histogram, base + size * zero + word)
                count_zeros(histogram, base, span, zero, totals)
            if span > 2 * size * len(rows) and len(rows) == node[COUNT] and not is_sparse:
                used = _bins_of_rows(table.by_row, feature, rows, occupied)
            else:
                used = _bins_in_use(histogram, base, span, size, occupied)
            forfeit, direction = 0.0, kind
            if kind == CATEGORICAL and used < 2:
                direction = 0
            elif kind == CATEGORICAL:
                _sort_levels(histogram, base, size, packed, node, occupied[:used], keys)
                forfeit, direction = penalties[LEVEL_COST] * max(0, used - 2) * weight, 0
            sides = 2 if peek(histogram, base) else 1
            turn: Any = first_turn
            while turn < 2 * sides and used + sides > 2:
                side, is_drawn, turn = turn >> 1, turn & 1, turn + turn_step
                start: Any = np.int64(0)
                stop, cost = used - (side == sides - 1), forfeit
                if is_drawn:
                    start = draw(cut_key, feature) * (used + sides - 2) >> 32
                    stop = min(stop, start + 1)
                else:
                    cost += penalties[CUT_COST] * weight
                code = (2 * feature + side) * BINS
                terms = cost, direction, low, high, least, best, best_code - code
                if size == 2:  # each call is compiled for its constant
                    best, at = _scan(
                        histogram, base, occupied, start, stop, side, np.bool_(True), packed,
                        node, penalties, terms, running, left,
                    )  # fmt: skip
                else:
                    best, at = _scan(
                        histogram, base, occupied, start, stop, side, np.bool_(False), packed,
                        node, penalties, terms, running, left,
                    )  # fmt: skip
                if at >= 0:
                    best_code, best_feature = code + at, feature
                    best_side = side if sides == 2 else -1
                    last = at == used - 1
                    best_bin = LAST_BIN if last else (occupied[at] + occupied[at + 1] - 1) // 2
                    if kind == CATEGORICAL:
                        best_bin = at + 1
                        _note_levels(occupied[:used], best_bin, sets)
            if is_sparse:
                for word in range(size):
                    histogram[base + size * zero + word] = stored[word]
            elif not is_built:
                _clear(histogram, base, size, occupied, used)
    if is_sparse and not is_built:
        add_entries(table, stats, rows, np.int64(-1), histogram)
    return best, best_feature, best_bin, best_side


@inlined
def _pack(node: np.ndarray, packed: bool, into: np.ndarray) -> None:
    """A node's sums as the words of a histogram."""
    for word in range(len(into)):
        into[word] = 0
    into[len(into) - 1] = 0 if packed else node[COUNT]
    into[0] = (node[HESSIAN] << COUNT_BITS) + node[COUNT] if packed else node[HESSIAN]
    for k in range(len(node) - GRADIENT):
        into[1 + k] = node[GRADIENT + k]


@inlined
def _rows_not_zero(
    histogram: np.ndarray, base: int, span: int, size: int, zero: int, packed: bool
) -> int:
    """The zeros stay together, so one side of any split has no more rows than this."""
    first = base + (0 if packed else size - 1)
    total, at = -peek(histogram, first + size * zero), 0
    while at < span:
        total += peek(histogram, first + at)
        at += size
    return unpack(total, total, packed)[0]


@inner
def _sort_levels(
    histogram: np.ndarray,
    base: int,
    size: int,
    packed: bool,
    node: np.ndarray,
    levels: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Put ``levels`` in the order of their smoothed mean gradient, by Shell's method."""
    output = 0
    for k in range(1, len(node) - GRADIENT):
        output = k if abs(node[GRADIENT + k]) > abs(node[GRADIENT + output]) else output
    mean = node[GRADIENT + output] / node[HESSIAN]
    prior = LEVEL_SMOOTHING * node[HESSIAN] / node[COUNT]
    for i in range(len(levels)):
        at = base + size * peek(levels, i)
        hessian = unpack(peek(histogram, at), 0, packed)[1]
        key = (peek(histogram, at + 1 + output) - hessian * mean) / (hessian + prior)
        keys[np.uint64(peek(levels, i))] = key
    gap = 40 if len(levels) > 40 else 4 if len(levels) > 12 else 1
    while gap:
        for i in range(gap, len(levels)):
            level, index = peek(levels, i), i
            while index >= gap:
                other = peek(levels, index - gap)
                ours, theirs = peek(keys, level), peek(keys, other)
                if theirs < ours or (theirs == ours and other < level):
                    break
                levels[np.uint64(index)] = other
                index -= gap
            levels[np.uint64(index)] = level
        gap //= 3


@inlined
def _note_levels(levels: np.ndarray, going_left: int, sets: np.ndarray) -> None:
    for word in range(2 * SET_WORDS):
        sets[word] = 0
    for i in range(len(levels)):
        word, bit = peek(levels, i) >> 6, 1 << (peek(levels, i) & 63)
        sets[word] |= bit * (i < going_left)
        sets[SET_WORDS + word] |= bit


@inlined
def _bins_in_use(histogram: np.ndarray, base: int, span: int, size: int, into: np.ndarray) -> int:
    used, bin_, at = 0, 1, size
    while at < span:
        into[np.uint64(used)] = bin_
        used += peek(histogram, base + at) != 0
        bin_ += 1
        at += size
    return used


@inlined
def _bins_of_rows(by_row: np.ndarray, feature: int, rows: np.ndarray, into: np.ndarray) -> int:
    """The same list as ``_bins_in_use``, at a cost that follows the rows instead of the bins."""
    first = second = third = fourth = 0
    for i in range(len(rows)):
        bin_ = np.int64(peek(by_row, np.int64(peek(rows, i)) * by_row.shape[1] + feature))
        bit, quarter = 1 << (bin_ & 63), bin_ >> 6
        first |= bit * (quarter == 0)
        second |= bit * (quarter == 1)
        third |= bit * (quarter == 2)
        fourth |= bit * (quarter == 3)
    used = _list_bits(first & ~1, 0, into, 0)
    used = _list_bits(second, 64, into, used)
    used = _list_bits(third, 128, into, used)
    return _list_bits(fourth, 192, into, used)


@inlined
def _list_bits(bits: Any, origin: int, into: np.ndarray, used: int) -> int:
    while bits:
        into[np.uint64(used)] = origin + lowest_bit(bits)
        used += 1
        bits &= bits - 1
    return used


@inlined
def _clear(histogram: np.ndarray, base: int, size: int, occupied: np.ndarray, used: int) -> None:
    for word in range(0, size, 2):
        histogram[np.uint64(base + word)] = histogram[np.uint64(base + word + 1)] = 0
        for i in range(used):
            at = base + size * peek(occupied, i) + word
            histogram[np.uint64(at)] = histogram[np.uint64(at + 1)] = 0


@inlined
def _scan(
    histogram: np.ndarray, base: int, occupied: np.ndarray, start: int, stop: int,
    missing_left: int, is_pair: bool, packed: bool, node: np.ndarray, penalties: np.ndarray,
    terms: tuple, running: np.ndarray, left: np.ndarray,
) -> tuple[float, int]:  # fmt: skip
    """Try the cuts after the occupied bins from ``start`` to ``stop`` against the best so far.

    Returns the best score and, if it is one of these cuts, its index, with its words in ``left``;
    else -1. A cut wins a tie if its index is below the last of ``terms``.
    """
    forfeit, direction, low, high, min_leaf, best, tie_below = terms
    size, outputs = (2, 1) if is_pair else (len(running), len(node) - GRADIENT)
    rows, all_hessian, all_gradient = node[COUNT], node[HESSIAN], node[GRADIENT]
    l2, min_hessian, packed = penalties[L2], penalties[MIN_HESSIAN], packed | is_pair
    first = missing_left * peek(histogram, base)
    gradient = missing_left * peek(histogram, base + 1)
    last = missing_left * peek(histogram, base + size - 1)
    for k in range(1, outputs):
        running[k] = missing_left * peek(histogram, base + 1 + k)
    for i in range(start):
        at = base + size * peek(occupied, i)
        first += peek(histogram, at)
        gradient += peek(histogram, at + 1)
        last += peek(histogram, at + size - 1)
        for k in range(1, outputs):
            running[k] += peek(histogram, at + 1 + k)
    best_at, needed = -1, _score_needed(best, forfeit)
    for i in range(start, stop):
        at = base + size * peek(occupied, i)
        first += peek(histogram, at)
        gradient += peek(histogram, at + 1)
        last += peek(histogram, at + size - 1)
        count, hessian = unpack(first, last, packed)
        a, b = hessian + l2, (all_hessian - hessian) + l2
        difference = gradient * b - (all_gradient - gradient) * a
        spread = difference * difference
        for k in range(1, outputs):
            own = running[k] = peek(running, k) + peek(histogram, at + 1 + k)
            difference = own * b - (peek(node, GRADIENT + k) - own) * a
            spread += difference * difference
        if spread < needed * (a * b):  # as nearly all do, with no division and no other test
            continue
        if min(count, rows - count) < min_leaf or min(hessian, all_hessian - hessian) < min_hessian:
            continue
        if direction != 0 or low > -np.inf or high < np.inf:
            one, other = gradient / a, (all_gradient - gradient) / b
            if min(one, other) < low or max(one, other) > high or direction * (other - one) < 0:
                continue
        score = spread / (a * b)
        score = max(score - forfeit, score * LEAST_KEPT)
        if score > best or (score == best and i < tie_below):
            best, best_at, tie_below, needed = score, i, 0, _score_needed(score, forfeit)
            left[size - 1], left[0], left[1] = last, first, gradient
            for k in range(1, outputs):
                left[1 + k] = peek(running, k)
    return best, best_at


@inlined
def _score_needed(best: float, forfeit: float) -> float:
    """A little less than the score that is as good as ``best`` after its ``forfeit``."""
    return min(best + forfeit, best * (1 / LEAST_KEPT)) * _NEARLY
