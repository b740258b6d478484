"""Whole rounds of one booster, with the arithmetic of ``trees/boosting/grower.py`` in its order."""

from typing import Any

import numpy as np

from torchml.ops.cpu.compiler import (
    add_words,
    as_bits,
    as_float,
    call_at,
    inlined,
    inner,
    peek,
    reordered,
    serial,
)
from torchml.ops.cpu.exponential import exponentiate_each
from torchml.ops.cpu.splitting import draw
from torchml.ops.layout import (
    CUT_COST,
    GRADIENT,
    HESSIAN,
    L2,
    LEVEL_COST,
    MIN_HESSIAN,
    ROW_SAMPLE,
)
from torchml.ops.rounds import GRADIENT_BITS, LEVEL_SHARE, LOGISTIC, SQUARED


@serial
def boost(
    grower: int, growth: tuple, scratch: tuple, loss: int, own_limits: np.ndarray, settings: tuple,
    rows: tuple, draws: tuple, trees: tuple, all_sizes: np.ndarray, staged: np.ndarray,
    booster: int,
) -> Any:  # fmt: skip
    """Grow a round for each of ``draws``, write its ``trees``, and count their nodes.

    ``growth`` is what the kernel at ``grower`` takes. ``boosting.py`` lays out the other tuples.
    """
    tables, arguments, space, ticket = growth
    _, limits, gradients, hessians, keys, penalties, _, _, _, nodes, sets, sizes, leaves = arguments
    slopes, curves, sampled, spare, scales, sums, steps = scratch
    rate, l2, subsample, least_hessian, cut_cost, hessian_bits, longest = settings
    (raw, target, all_weights, validation), (all_keys, sketch_sums, signs) = rows, draws
    all_nodes, all_sets, all_values, reductions = trees
    width, made = sketch_sums.shape[1], np.int64(0)
    needs_chance = sets.shape[2] > 0 or 0 < cut_cost < np.inf
    for number in range(len(all_keys)):
        weights, key = all_weights, draw(all_keys[number, 0], ROW_SAMPLE)
        if subsample < 1 and _subsample(all_weights, key, subsample, sampled):
            weights = sampled
        _differentiate(loss, raw, target, slopes, curves, spare)

        for tree in range(len(keys)):
            first, stop = tree * width, (tree + 1) * width
            slope, curve, sketch = slopes[first:stop], curves[first:stop], gradients[tree]
            scales[tree, 0] = _to_fixed_point(slope, weights, np.int64(GRADIENT_BITS), -np.inf)
            scales[tree, 1] = scale = _to_fixed_point(curve, weights, np.int64(hessian_bits), 1.0)
            mass = _sketch(slope, curve, sketch_sums[number], signs[number], sketch, hessians[tree])
            chance = _sum_of_squares(sketch) / mass if needs_chance else 0.0
            penalties[tree, L2], penalties[tree, MIN_HESSIAN] = l2 * scale, least_hessian * scale
            penalties[tree, LEVEL_COST] = LEVEL_SHARE * chance
            penalties[tree, CUT_COST] = cut_cost * chance if cut_cost < np.inf else cut_cost
            keys[tree], sizes[tree] = all_keys[number, tree], 0
            for column in range(len(own_limits)):
                limits[tree, column] = own_limits[column]
        ticket[0] = 0
        call_at(grower, (tables, arguments, space, ticket, np.int64(0)))

        for tree in range(len(keys)):
            size = all_sizes[number * len(keys) + tree] = sizes[tree]
            grown, reached, own = nodes[tree][:size], leaves[tree], penalties[tree]
            units = scales[tree, 0], scales[tree, 1], own[MIN_HESSIAN], own[L2]
            written = all_nodes[made:], all_sets[made:], reductions[made:]
            _write_nodes(grown, sets[tree], units, *written)
            for k in range(width):
                output = tree * width + k
                if width > 1:
                    _sum_leaves(slopes[output], curves[output], reached, sums[: 2 * size])
                for node in range(size):
                    gradient = sums[2 * node] if width > 1 else grown[node, GRADIENT]
                    hessian = sums[2 * node + 1] if width > 1 else grown[node, HESSIAN]
                    step = -(gradient / units[0]) / _curvature(hessian, units)
                    steps[node] = min(max(step, -longest), longest) * rate
                    all_values[made + node, k] = steps[node]
                _add_steps(steps, reached, raw[output], validation, staged[number, booster, output])
            made += size
    return made


@inner
def _subsample(weights: np.ndarray, key: int, share: float, into: np.ndarray) -> bool:
    """Keep the weights of a random ``share`` of the rows, and say whether any is above zero."""
    bound, kept = np.int64(share * 2.0**32), 0
    for row in range(len(weights)):
        weight = peek(weights, row) if draw(key, row) < bound else 0.0
        into[np.uint64(row)] = weight
        kept += weight > 0
    return kept > 0


@inner
def _differentiate(
    loss: int, raw: np.ndarray, target: np.ndarray, gradients: np.ndarray, hessians: np.ndarray,
    spare: np.ndarray,
) -> None:  # fmt: skip
    outputs, rows = raw.shape
    gradient, hessian = gradients[0], hessians[0]
    if loss == SQUARED:
        for row in range(rows):
            gradient[row], hessian[row] = peek(raw, row) - peek(target, row), 1.0
        return
    if loss == LOGISTIC:
        for row in range(rows):
            gradient[row] = -peek(raw, row)
        exponentiate_each(gradient)
        for row in range(rows):
            chance = 1 / (peek(gradient, row) + 1)
            gradient[row], hessian[row] = chance - peek(target, row), (1 - chance) * chance
        return
    highest = hessian
    for row in range(rows):
        highest[row], spare[row] = -np.inf, 0.0
    for k in range(outputs):
        for row in range(rows):
            own, other = peek(raw, k * rows + row), peek(highest, row)
            highest[row] = own if own > other else other
    for k in range(outputs):
        odds = gradients[k]
        for row in range(rows):
            odds[row] = peek(raw, k * rows + row) - peek(highest, row)
        exponentiate_each(odds)
        for row in range(rows):
            spare[row] += peek(odds, row)
    for k in range(outputs):
        gradient, hessian = gradients[k], hessians[k]
        for row in range(rows):
            chance = peek(gradient, row) / peek(spare, row)
            gradient[row] = chance - (1.0 if peek(target, row) == k else 0.0)
            hessian[row] = (1 - chance) * chance


@inlined
def _scale(total: float, bits: int) -> float:
    """As ``fixed_point_scale``."""
    above = as_float((as_bits(max(total * 2**0.5, 1e-200)) >> 52) + 1 << 52)
    return np.float64(1 << bits) / above


@reordered
def _magnitude(values: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for k in range(len(values)):
        for row in range(len(weights)):
            total += abs(peek(values, k * len(weights) + row)) * peek(weights, row)
    return total


@inner
def _to_fixed_point(values: np.ndarray, weights: np.ndarray, bits: int, least: float) -> float:
    """Make ``values`` (K, N) times their weights whole numbers, and return their one scale."""
    scale = _scale(_magnitude(values, weights), bits)
    for k in range(len(values)):
        own = values[k]
        for row in range(len(weights)):
            weight = peek(weights, row)
            fixed = np.rint(np.rint(peek(own, row) * scale) * weight)
            own[row] = least if (fixed < least) & (weight > 0) else fixed
    return scale


@inner
def _sketch(
    slopes: np.ndarray, curves: np.ndarray, sums: np.ndarray, signs: np.ndarray,
    gradients: np.ndarray, hessians: np.ndarray,
) -> int:  # fmt: skip
    """Deal ``slopes`` (K, N) into ``gradients`` (N, S), add up ``curves``, and return all those."""
    rows, width = gradients.shape
    total: Any = 0
    for k in range(len(slopes)):
        column, sign, is_new = np.uint64(sums[k]), signs[k], True
        for earlier in range(k):
            is_new &= sums[earlier] != sums[k]
        for row in range(rows):
            slope = sign * np.int64(peek(slopes, k * rows + row))
            curve = np.int64(peek(curves, k * rows + row))
            before = 0 if is_new else peek(gradients, row * width + np.int64(column))
            gradients[row, column] = before + slope
            hessians[row] = curve + (peek(hessians, row) if k else 0)
            total += curve
    return total


@reordered
def _rough_sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for at in range(values.size):
        total += np.float64(peek(values, at)) * np.float64(peek(values, at))
    return total


@inner
def _sum_of_squares(values: np.ndarray) -> float:
    """As ``stable_sum`` adds them."""
    scale = _scale(_rough_sum_of_squares(values), np.int64(62))
    total: Any = 0
    for at in range(values.size):
        value = np.float64(peek(values, at))
        total += np.int64(np.rint(value * value * scale))
    return total / scale


@inlined
def _curvature(hessian: int, units: tuple) -> float:
    _, scale, least, l2 = units
    return (max(np.float64(hessian), least) + l2) / scale


@inner
def _write_nodes(
    grown: np.ndarray, grown_sets: np.ndarray, units: tuple, nodes: np.ndarray, sets: np.ndarray,
    loss_reduction: np.ndarray,
) -> None:  # fmt: skip
    for node in range(len(grown)):
        for column in range(nodes.shape[1]):
            nodes[node, column] = grown[node, column]
        for word in range(sets.shape[1]):
            sets[node, word] = grown_sets[node, word]
        hessian, total = _curvature(grown[node, HESSIAN], units), 0.0
        for column in range(GRADIENT, grown.shape[1]):
            gradient = grown[node, column] / units[0]
            total += gradient * (gradient / hessian)
        loss_reduction[node] = total


@inner
def _sum_leaves(
    slopes: np.ndarray, curves: np.ndarray, leaves: np.ndarray, sums: np.ndarray
) -> None:
    for word in range(len(sums)):
        sums[word] = 0
    for row in range(len(leaves)):
        pair = np.int64(peek(slopes, row)), np.int64(peek(curves, row))
        add_words(sums, 2 * np.int64(peek(leaves, row)), pair)


@inner
def _add_steps(
    steps: np.ndarray, leaves: np.ndarray, raw: np.ndarray, validation: np.ndarray,
    staged: np.ndarray,
) -> None:  # fmt: skip
    for row in range(len(leaves)):
        raw[row] += peek(steps, np.int64(peek(leaves, row)))
    for at in range(len(validation)):
        staged[at] = peek(raw, peek(validation, at))
