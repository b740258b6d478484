"""The best split of one node."""

from typing import Any

import numpy as np

from torchml.core import random
from torchml.ops.cpu.compiler import inlined, inner, lowest_bit, peek
from torchml.ops.cpu.histograms import add_rows_for, unpack
from torchml.ops.layout import (
    BINS,
    COUNT,
    DRAWN,
    GRADIENT,
    HESSIAN,
    LAST_BIN,
    MIN_LEAF,
    PRIME,
    START,
    STRIDE,
    WIDTH,
)

draw = inlined(random.draw)


@inner
def find_split(
    by_row: np.ndarray,
    words: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    histogram: np.ndarray,
    is_built: bool,
    packed: bool,
    node: np.ndarray,
    key: int,
    limits: np.ndarray,
    l2: float,
    min_hessian: float,
    scratch: np.ndarray,
    left: np.ndarray,
) -> tuple[float, int, int, int]:
    """Score, feature, bin and ``missing_left``, as the plain ``find_splits`` gives them.

    The words of the left side go into ``left``. A ``histogram`` that is not built must be all
    zeros: it is filled for the features tried, and cleared again.
    """
    size, width, prime = words.shape[1], limits[WIDTH], limits[PRIME]
    occupied, running = scratch[:BINS], scratch[BINS : BINS + size]
    features = scratch[BINS + size :]
    if limits[DRAWN] < width:
        cursor, stride = draw(key, START) % prime, 1 + draw(key, STRIDE) % (prime - 1)
    else:
        cursor, stride = 0, 1
    best, best_feature, best_bin, best_side = -1.0, -1, 0, 0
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
        if not is_built:
            add_rows_for(features[:wanted], by_row, words, rows, offsets, histogram)
        for slot in range(wanted):
            feature = peek(features, slot)
            base = peek(offsets, feature)
            span = peek(offsets, feature + 1) - base
            if span > 2 * size * len(rows):
                used = _bins_of_rows(by_row, feature, rows, occupied)
            else:
                used = _bins_in_use(histogram, base, span, size, occupied)
            sides = 2 if peek(histogram, base) else 1
            for side in range(sides if used + sides > 2 else 0):
                stop = used if side < sides - 1 else used - 1
                score, at = _scan(
                    histogram, base, occupied, stop, side, packed, node,
                    limits[MIN_LEAF], l2, min_hessian, running,
                )  # fmt: skip
                if score > best or (score == best and feature < best_feature):
                    best, best_feature = score, feature
                    best_side = side if sides == 2 else -1
                    last = at == used - 1
                    best_bin = LAST_BIN if last else (occupied[at] + occupied[at + 1] - 1) // 2
                    for word in range(size):
                        total = side * peek(histogram, base + word)
                        for i in range(at + 1):
                            total += peek(histogram, base + size * peek(occupied, i) + word)
                        left[word] = total
            if not is_built:
                _clear(histogram, base, size, occupied, used)
    return best, best_feature, best_bin, best_side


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
    histogram: np.ndarray,
    base: int,
    occupied: np.ndarray,
    stop: int,
    missing_left: int,
    packed: bool,
    node: np.ndarray,
    min_leaf: int,
    l2: float,
    min_hessian: float,
    running: np.ndarray,
) -> tuple[float, int]:
    """The best score of a cut after one of the first ``stop`` occupied bins, and which one."""
    size, outputs = len(running), len(node) - GRADIENT
    rows, all_hessian, all_gradient = node[COUNT], node[HESSIAN], node[GRADIENT]
    first = missing_left * peek(histogram, base)
    gradient = missing_left * peek(histogram, base + 1)
    last = missing_left * peek(histogram, base + size - 1)
    for k in range(1, outputs):
        running[k] = missing_left * peek(histogram, base + 1 + k)
    best, best_at = -1.0, 0
    for i in range(stop):
        at = base + size * peek(occupied, i)
        first += peek(histogram, at)
        gradient += peek(histogram, at + 1)
        last += peek(histogram, at + size - 1)
        count, hessian = unpack(first, last, packed)
        a, b = hessian + l2, (all_hessian - hessian) + l2
        difference = gradient * b - (all_gradient - gradient) * a
        spread = difference * difference
        for k in range(1, outputs):
            running[k] += peek(histogram, at + 1 + k)
            difference = running[k] * b - (node[GRADIENT + k] - running[k]) * a
            spread += difference * difference
        fits = (min(count, rows - count) >= min_leaf) & (
            min(hessian, all_hessian - hessian) >= min_hessian
        )
        score = spread / (a * b) if fits else -1.0
        best_at = i if score > best else best_at
        best = max(best, score)
    return best, best_at
