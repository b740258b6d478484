"""The cuts of one feature in one node: the running sums of its bins, and the score after each."""

import numpy as np

from torchml.ops.cpu.compiler import as_bits, as_float, lowest_bit
from torchml.ops.cpu.entries import seen_bits
from torchml.ops.cpu.linking import helper, optional
from torchml.ops.cpu.records import Bytes, Words, copy
from torchml.ops.cpu.vectors import largest, load, positions, store, to_floats, where
from torchml.ops.cpu.workspace import HIGH, LOW, MARKS, RUN, Scratch, Workspace
from torchml.ops.layout import (
    BINS,
    COUNT,
    ENTROPY,
    GRADIENT,
    HESSIAN,
    L2,
    LEVEL_SMOOTHING,
    MIN_HESSIAN,
    MIN_LEAF,
)
from torchml.ops.plain.exponential import LN2, LOG_TERMS, ROOT_OF_HALF_BITS


@helper
def list_cells(space: Workspace, own: Scratch, cells: Words, bins: int) -> int:
    """List the occupied bins but the missing one, with two words of their running sums."""
    occupied, running, size = own.occupied, own.running, space.size
    used = first = second = 0
    for bin_ in range(1, bins):
        word = cells[size * bin_]
        first, second = first + word, second + cells[size * bin_ + 1]
        occupied[used], running[used], running[RUN + used] = bin_, first, second
        used += word != 0
    return used


@helper
def list_seen(space: Workspace, own: Scratch, cells: Words, seen: Bytes, bins: int) -> int:
    """The same at a cost that follows the bins which are ``seen``. It clears what it reads."""
    occupied, running, size = own.occupied, own.running, space.size
    used = first = second = 0
    for origin in range(0, bins, 64):
        bits = seen_bits(seen + origin, bins - origin) & ~np.int64(origin == 0)
        while bits:
            bin_ = origin + lowest_bit(bits)
            cell = cells + size * bin_
            first, second = first + cell[0], second + cell[1]
            occupied[used], running[used], running[RUN + used] = bin_, first, second
            cell[0] = cell[1] = seen[bin_] = 0
            used, bits = used + 1, bits & (bits - 1)
    return used


@optional
def sum_other_words(space: Workspace, own: Scratch, cells: Words, used: int, keeps: int) -> None:
    """The running sums of the words past the second, which are cleared unless it ``keeps`` them."""
    for word in range(2, space.size):
        total, running = 0, own.running + word * RUN
        for i in range(used):
            cell = cells + (space.size * own.occupied[i] + word)
            running[i] = total = total + cell[0]
            cell[0] *= keeps


@helper
def score_cuts(
    space: Workspace, own: Scratch, node: int, start: int, stop: int, side: int, direction: int,
    is_monotonic: int,
) -> float:  # fmt: skip
    """Score the cuts from ``start`` to ``stop`` as squared error does, and return the best score.

    With ``side`` 1 the missing values go left. A cut that breaks a limit scores -1.
    """
    sums, extra = space.nodes + node * space.columns, own.missing + side * space.size
    running, counts = own.running, own.running + space.count_word * RUN
    l2, min_hessian, min_leaf = (
        space.penalties[L2],
        space.penalties[MIN_HESSIAN],
        space.limits[MIN_LEAF],
    )
    all_hessian, all_gradient, most_rows = sums[HESSIAN], sums[GRADIENT], sums[COUNT] - min_leaf
    first_extra, second_extra, count_extra = extra[0], extra[1], extra[space.count_word]
    best = to_floats((load(running, 4) & 0) - 1)
    for i in range(start, stop, 4):
        hessian = (load(running + i, 4) + first_extra) >> space.hessian_shift
        count = (load(counts + i, 4) + count_extra) & space.count_mask
        gradient = load(running + (RUN + i), 4) + second_extra
        # The right side is negated, since a vector must come first.
        left, right = to_floats(hessian), to_floats(hessian - all_hessian)
        a, minus_b = left + l2, right - l2
        left_sum, minus_right_sum = to_floats(gradient), to_floats(gradient - all_gradient)
        difference = left_sum * minus_b - minus_right_sum * a
        spread, k = difference * difference, 1
        while k < space.outputs:
            gradient = load(running + ((1 + k) * RUN + i), 4) + extra[1 + k]
            difference = (
                to_floats(gradient) * minus_b - to_floats(gradient - sums[GRADIENT + k]) * a
            )
            spread, k = spread + difference * difference, k + 1
        fits = (count >= min_leaf) & (count <= most_rows) & (positions(count) <= stop - 1 - i)
        fits = fits & (left >= min_hessian) & (right <= -min_hessian)
        if is_monotonic:
            one, other = left_sum / a, minus_right_sum / minus_b
            low, high = space.marks[node * MARKS + LOW], space.marks[node * MARKS + HIGH]
            fits = fits & (one >= low) & (other >= low) & (one <= high) & (other <= high)
            fits = fits & ((other - one) * direction >= 0)
        score = where(fits, spread / (a * minus_b * -1), -1)
        store(own.scores + i, score)
        best = where(score > best, score, best)
    return largest(best)


@helper
def _part_of_information(part: int, hessian: int) -> float:
    """``part * log(part / hessian)``, with the operations of the plain ``logarithm``."""
    bits = as_bits(max(part, 1) / hessian)
    power = (bits - ROOT_OF_HALF_BITS) >> 52
    near_one = as_float(bits - (power << 52))
    ratio = (near_one - 1) / (near_one + 1)
    total = 0.0
    for term in LOG_TERMS:
        total = total * (ratio * ratio) + term
    return part * (total * ratio + power * LN2)


@optional
def score_information(
    space: Workspace, own: Scratch, node: int, start: int, stop: int, side: int
) -> float:
    """Score the cuts that keep the limits again, by entropy or Poisson deviance."""
    sums, extra = space.nodes + node * space.columns, own.missing + side * space.size
    classes, whole, best = space.outputs + (space.criterion == ENTROPY), 0.0, -1.0
    all_rest = sums[HESSIAN]
    for k in range(classes):
        total = sums[GRADIENT + k] if k < space.outputs else all_rest
        whole, all_rest = whole + _part_of_information(total, sums[HESSIAN]), all_rest - total
    for i in range(start, stop):
        hessian = (own.running[i] + extra[0]) >> space.hessian_shift
        rest, all_rest, left, right, fits = hessian, sums[HESSIAN], 0.0, 0.0, own.scores[i] >= 0
        for k in range(classes * fits):
            part, total = rest, all_rest
            if k < space.outputs:
                part, total = own.running[(1 + k) * RUN + i] + extra[1 + k], sums[GRADIENT + k]
            left += _part_of_information(part, hessian)
            right += _part_of_information(total - part, sums[HESSIAN] - hessian)
            rest, all_rest = rest - part, all_rest - total
            fits &= space.criterion == ENTROPY or 0 < part < total
        score = max(left + right - whole, 0.0) * (sums[HESSIAN] + 2 * space.penalties[L2])
        own.scores[i] = score if fits else -1.0
        best = max(best, own.scores[i])
    return best


@optional
def sort_levels(space: Workspace, own: Scratch, node: int, used: int) -> None:
    """Put the listed levels in the order of their smoothed mean gradient."""
    sums, output = space.nodes + node * space.columns, 0
    for k in range(1, space.outputs):
        output = k if abs(sums[GRADIENT + k]) > abs(sums[GRADIENT + output]) else output
    mean, prior = (
        sums[GRADIENT + output] / sums[HESSIAN],
        LEVEL_SMOOTHING * sums[HESSIAN] / sums[COUNT],
    )
    keys, order, before, gradients = (
        own.keys,
        own.ranks,
        own.ranks + BINS,
        own.running + (1 + output) * RUN,
    )
    for i in range(used):
        hessian = (own.running[i] - (own.running[i - 1] if i else 0)) >> space.hessian_shift
        gradient = gradients[i] - (gradients[i - 1] if i else 0)
        keys[i], order[i] = (gradient - hessian * mean) / (hessian + prior), i
    gap = 40 if used > 40 else 4 if used > 12 else 1
    while gap:  # Shell's method
        for i in range(gap, used):
            level, at = order[i], i
            while at >= gap:
                other = order[at - gap]
                if keys[other] < keys[level] or (keys[other] == keys[level] and other < level):
                    break
                order[at], at = other, at - gap
            order[at] = level
        gap //= 3
    copy(own.occupied, before, used)
    for i in range(used):
        own.occupied[i] = before[order[i]]
    for word in range(space.size):
        running, total = own.running + word * RUN, 0
        copy(running, before, used)
        for i in range(used):
            at = order[i]
            running[i] = total = total + before[at] - (before[at - 1] if at else 0)
