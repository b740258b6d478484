"""Whole rounds of one booster, with the arithmetic of ``trees/boosting/grower.py`` in its order."""

import numpy as np

from torchml.ops.cpu.booster import (
    BOUND,
    CURVE_SCALE,
    ROUND,
    SIZE,
    SLOPE_SCALE,
    SQUARE_SCALE,
    TILE,
    TREE,
    WRITTEN,
    Booster,
    differentiate,
    load_weights,
)
from torchml.ops.cpu.fixed_point import rounded, scale_for
from torchml.ops.cpu.linking import address_of, helper, kernel, optional, rough_kernel
from torchml.ops.cpu.quantiles import find_deltas, refit_leaves
from torchml.ops.cpu.records import Floats, clear, copy
from torchml.ops.cpu.routing import find_leaves, first_row, write_tree
from torchml.ops.cpu.splitting import draw
from torchml.ops.cpu.team import share_out
from torchml.ops.cpu.tree import grow_tree, start_tree
from torchml.ops.cpu.workspace import Workspace
from torchml.ops.layout import (
    CUT_COST,
    GRADIENT,
    HESSIAN,
    L2,
    LEVEL_COST,
    MAX_LEAVES,
    MIN_GAIN,
    MIN_HESSIAN,
    ROW_SAMPLE,
)
from torchml.ops.rounds import GRADIENT_BITS, HUBER, LEVEL_SHARE, QUANTILE


@helper
def _by_parts(booster: Booster, function: int) -> None:
    space = booster.memory.space
    share_out(space.team, function, address_of(booster), space.threads)


@kernel
def _draw_rows(booster: Booster, part: int) -> None:
    memory, drawn = booster.memory, 0
    key, bound = (
        draw(booster.keys[memory.step[ROUND] * booster.trees], ROW_SAMPLE),
        memory.step[BOUND],
    )
    for row in range(first_row(memory.space, part), first_row(memory.space, part + 1)):
        is_drawn = memory.is_drawn[row] = booster.has_weight[row] & (draw(key, row) < bound)
        drawn += is_drawn
    memory.tiles[part].total[0] = drawn


@kernel
def _sample(booster: Booster) -> None:
    """Draw a random share of the rows; all, if that share would be empty."""
    memory, drawn = booster.memory, 0
    if booster.subsample < 1:
        memory.step[BOUND] = int(booster.subsample * 2.0**32)
        _by_parts(booster, address_of(_draw_rows))
        for part in range(memory.space.threads):
            drawn += memory.tiles[part].total[0]
    if not drawn:
        copy(booster.has_weight, memory.is_drawn, booster.rows)


@kernel
def _add_rounded(
    values: Floats,
    weights: Floats,
    count: int,
    scale: float,
    least: float,
    sign: float,
    into: Floats,
) -> None:
    """Put ``values`` in fixed point, and add them with a ``sign`` to those of ``into``."""
    for i in range(count):
        fixed = values[i] = rounded(values[i], weights[i], scale, least)
        into[i] += sign * fixed


@rough_kernel
def _rough_sum_of_squares(values: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += values[i] * values[i]
    return total


@kernel
def _pack(space: Workspace, part: int, first: int, count: int, sketch: Floats) -> None:
    """Write the statistics of a tile of rows from their Hessians and sketch, and sum them."""
    size, sums, stats = space.size, space.scratch[part].sums, space.stats + first * space.size
    if size > 2:
        clear(stats, count * size)
    used = total = gradients = 0
    shift, count_word, one = space.hessian_shift, space.count_word, int(space.count_word == 0)
    for i in range(count):
        hessian, gradient = int(sketch[i]), int(sketch[TILE + i])
        is_used = int(hessian > 0)
        stats[i * size + count_word] = is_used
        stats[i * size], stats[i * size + 1] = (
            ((hessian << shift) + one) * is_used,
            gradient * is_used,
        )
        used, total, gradients = used + is_used, total + hessian, gradients + gradient
    sums[0], sums[1], sums[size] = sums[0] + total, sums[1] + gradients, sums[size] + used
    for word in range(2, 1 + space.outputs):
        total = 0
        for i in range(count):
            gradient = stats[i * size + word] = int(sketch[word * TILE + i])
            total += gradient
        sums[word] += total


@kernel
def _quantise(booster: Booster, part: int) -> None:
    """Put the derivatives of a share of the rows in fixed point, and deal them into the sketch."""
    memory, space, width = booster.memory, booster.memory.space, booster.width
    own, stop, dealt = memory.tiles[part], first_row(space, part + 1), memory.step[ROUND] * width
    clear(space.scratch[part].sums, space.size + 1)
    own.squares[0] = 0
    for first in range(first_row(space, part), stop, TILE):
        count = min(TILE, stop - first)
        load_weights(booster, first, count, own.weights)
        clear(own.sketch, (1 + space.outputs) * TILE)
        for k in range(width):
            slopes = memory.derivatives + 2 * (
                first * booster.outputs + (memory.step[TREE] * width + k) * TILE
            )
            into, sign = own.sketch + (1 + booster.sums[dealt + k]) * TILE, booster.signs[dealt + k]
            _add_rounded(
                slopes, own.weights, count, memory.scales[SLOPE_SCALE], -np.inf, sign, into
            )
            _add_rounded(
                slopes + TILE, own.weights, count, memory.scales[CURVE_SCALE], 1, 1, own.sketch
            )
        own.squares[0] += _rough_sum_of_squares(own.sketch + TILE, space.outputs * TILE)
        _pack(space, part, first, count, own.sketch)


@kernel
def _sum_squares(booster: Booster, part: int) -> None:
    """Of the sketch of a share of the rows, as ``stable_sum`` adds them."""
    space, scale, total = booster.memory.space, booster.memory.scales[SQUARE_SCALE], 0
    for word in range(1, 1 + space.outputs):
        for row in range(first_row(space, part), first_row(space, part + 1)):
            value = np.float64(space.stats[row * space.size + word])
            total += int(np.rint(value * value * scale))
    booster.memory.tiles[part].total[0] = total


@kernel
def _start(booster: Booster) -> None:
    """Give the tree its statistics, its root and its penalties."""
    memory, space, tree = booster.memory, booster.memory.space, booster.memory.step[TREE]
    slopes = curves = squares = chance = 0.0
    for part in range(space.threads):
        for k in range(tree * booster.width, (tree + 1) * booster.width):
            magnitudes = memory.tiles[part].magnitudes + 2 * k
            slopes, curves = slopes + magnitudes[0], curves + magnitudes[1]
    slope_scale = memory.scales[SLOPE_SCALE] = scale_for(slopes, GRADIENT_BITS)
    curve_scale = memory.scales[CURVE_SCALE] = scale_for(curves, booster.hessian_bits)
    _by_parts(booster, address_of(_quantise))
    start_tree(space, booster.keys[memory.step[ROUND] * booster.trees + tree])
    if space.set_words or 0 < booster.cut_cost < np.inf:
        total = 0
        for part in range(space.threads):
            squares += memory.tiles[part].squares[0]
        memory.scales[SQUARE_SCALE] = scale_for(squares, 62)
        _by_parts(booster, address_of(_sum_squares))
        for part in range(space.threads):
            total += memory.tiles[part].total[0]
        chance = total / memory.scales[SQUARE_SCALE] / space.nodes[HESSIAN]
    penalties = space.penalties
    penalties[L2], penalties[MIN_HESSIAN] = (
        booster.l2 * curve_scale,
        booster.least_hessian * curve_scale,
    )
    penalties[LEVEL_COST] = LEVEL_SHARE * chance
    penalties[CUT_COST] = booster.cut_cost * chance if booster.cut_cost < np.inf else np.inf
    penalties[MIN_GAIN] = booster.min_gain * slope_scale / curve_scale * slope_scale


@helper
def _curvature(booster: Booster, hessian: float) -> float:
    penalties = booster.memory.space.penalties
    return (max(hessian, penalties[MIN_HESSIAN]) + penalties[L2]) / booster.memory.scales[
        CURVE_SCALE
    ]


@optional
def sum_leaves(booster: Booster, part: int) -> None:
    """Sum each output's derivatives over a share of the rows, by leaf."""
    memory, space = booster.memory, booster.memory.space
    sums, size, stop = memory.tiles[part].leaf_sums, memory.step[SIZE], first_row(space, part + 1)
    clear(sums, 2 * size * booster.width)
    for first in range(first_row(space, part), stop, TILE):
        leaves = space.spare + first
        for k in range(booster.width):
            own, slopes = (
                sums + 2 * k * size,
                memory.derivatives + 2 * (first * booster.width + k * TILE),
            )
            for i in range(min(TILE, stop - first)):
                leaf, slope, curve = own + 2 * leaves[i], slopes[i], slopes[TILE + i]
                leaf[0], leaf[1] = leaf[0] + slope, leaf[1] + curve


@kernel
def _write_nodes(booster: Booster) -> None:
    """Write the grown tree's nodes, with their values and the loss that each removes."""
    memory, space, width = booster.memory, booster.memory.space, booster.width
    size, scale = memory.step[SIZE], memory.scales[SLOPE_SCALE]
    for node in range(size):
        at, grown, total = memory.step[WRITTEN] + node, memory.grown + node * space.columns, 0.0
        for column in range(HESSIAN):
            booster.nodes[at * HESSIAN + column] = grown[column]
        curvature, column = _curvature(booster, grown[HESSIAN]), GRADIENT
        while column < space.columns:
            gradient, column = grown[column] / scale, column + 1
            total += gradient * (gradient / curvature)
        booster.loss_reduction[at] = total
        for k in range(width):
            gradient, hessian = (
                np.float64(grown[GRADIENT] * (width == 1)),
                np.float64(grown[HESSIAN] * (width == 1)),
            )
            value = booster.value[at * width + k]
            if booster.kind != QUANTILE:
                for part in range(space.threads * (width > 1)):
                    sums = memory.tiles[part].leaf_sums + 2 * (k * size + node)
                    gradient, hessian = gradient + sums[0], hessian + sums[1]
                value = -(gradient / scale) / _curvature(booster, hessian)
            value = min(max(value, -booster.longest_step), booster.longest_step)
            booster.value[at * width + k] = value * booster.learning_rate


@kernel
def _add_values(booster: Booster, part: int) -> None:
    memory, space, width = booster.memory, booster.memory.space, booster.width
    first, stop, leaves = first_row(space, part), first_row(space, part + 1), space.spare
    for k in range(width):
        raw = booster.raw + (memory.step[TREE] * width + k) * booster.rows
        values = booster.value + (memory.step[WRITTEN] * width + k)
        for row in range(first, stop):
            raw[row] += values[leaves[row] * width]


@kernel
def boost(booster: Booster) -> int:
    """Grow the rounds, write their trees, and count the nodes of those."""
    memory, space, step = booster.memory, booster.memory.space, booster.memory.step
    copy(booster.limits, space.limits, MAX_LEAVES + 1)
    step[WRITTEN] = 0
    for number in range(booster.rounds):
        step[ROUND] = number
        if number == 0 or booster.subsample < 1:
            _sample(booster)
        if booster.kind >= HUBER:
            find_deltas(booster)
        _by_parts(booster, address_of(differentiate))
        for tree in range(booster.trees):
            step[TREE] = tree
            _start(booster)
            grow_tree(space)
            size = write_tree(space, memory.grown, booster.sets + step[WRITTEN] * space.set_words)
            step[SIZE] = booster.sizes[number * booster.trees + tree] = size
            find_leaves(space)
            if booster.kind == QUANTILE:
                _by_parts(booster, address_of(refit_leaves))
            elif booster.width > 1:
                _by_parts(booster, address_of(sum_leaves))
            _write_nodes(booster)
            _by_parts(booster, address_of(_add_values))
            step[WRITTEN] += size
        for k in range(booster.outputs):
            staged = booster.staged + (number * booster.staged_step + k * booster.validation_count)
            for at in range(booster.validation_count):
                staged[at] = booster.raw[k * booster.rows + booster.validation[at]]
    return step[WRITTEN]
