"""One booster, as the kernels of a round see it, and the derivatives of its loss.

Rows are taken in tiles. For each tile, ``derivatives`` has the gradients of an output, then its
Hessians, and then those of the next output.
"""

import numpy as np

from torchml.ops.cpu.exponential import exponentiate_each
from torchml.ops.cpu.fixed_point import magnitude
from torchml.ops.cpu.linking import helper, kernel, optional
from torchml.ops.cpu.records import Bytes, Floats, Indices, Record, Words, clear
from torchml.ops.cpu.routing import ROW_GRAIN, first_row
from torchml.ops.cpu.workspace import Workspace
from torchml.ops.rounds import LOGISTIC, QUANTILE, SOFTMAX, SQUARED, TWEEDIE

TILE = ROW_GRAIN
# What the parts of a step share: the round and the tree within it, the nodes that earlier trees
# have, the nodes of this one, and the bound under which a row's draw must be.
ROUND, TREE, WRITTEN, SIZE, BOUND = range(5)
# The scales of the gradients, the Hessians and the squares of the sketch.
SLOPE_SCALE, CURVE_SCALE, SQUARE_SCALE = range(3)


class Tiles(Record):
    """The memory of one part of a step."""

    weights: Floats  # (TILE,)
    sketch: Floats  # (1 + S, TILE) the Hessians and the sketch
    magnitudes: Floats  # (K, 2)
    squares: Floats  # the rough sum of the squares of the sketch
    total: Words  # rows drawn, or the exact sum of those squares
    leaf_sums: Floats  # (K, capacity, 2) whole numbers, so their sums are exact


class Memory(Record):
    """What one team works in, which is kept from one call to the next."""

    space: Workspace
    tiles: list[Tiles]
    step: Words
    scales: Floats
    derivatives: Floats  # (tiles, K, 2, TILE); with one output, they make way for the statistics
    is_drawn: Bytes  # (N,)
    deltas: Floats  # (K,) the parameters of this round
    residuals: Floats  # (N,) for quantiles
    units: Words  # (N,) and their weights
    grown: Words  # (capacity, 6 + S)


class Booster(Record):
    """One of ``ActiveBoosters``, the ``RoundDraws`` of a call, and where its trees go."""

    memory: Memory
    rows: int
    outputs: int
    trees: int
    width: int  # the outputs of one tree
    targets: int
    kind: int
    parameters: Floats
    longest_step: float
    raw: Floats
    target: Floats
    has_weights: int  # other than 0 and 1
    weights: Floats
    has_weight: Bytes
    validation: Words
    validation_count: int
    limits: Words
    hessian_bits: int
    learning_rate: float
    l2: float
    subsample: float
    least_hessian: float
    cut_cost: float
    min_gain: float
    rounds: int
    keys: Words
    sums: Words
    signs: Words
    nodes: Indices
    sets: Words
    value: Floats
    loss_reduction: Floats
    sizes: Words
    staged: Floats  # (R, ., K, V)
    staged_step: int  # from one round to the next


@helper
def weight_of(booster: Booster, row: int) -> float:
    """The weight of a row in this round."""
    weight = booster.weights[row] if booster.has_weights else 1.0
    return weight * booster.memory.is_drawn[row]


@kernel
def load_weights(booster: Booster, first: int, count: int, into: Floats) -> None:
    for i in range(count):
        into[i] = weight_of(booster, first + i)


@optional
def softmax_derivatives(booster: Booster, first: int, count: int, totals: Floats) -> None:
    tile, target = booster.memory.derivatives + 2 * first * booster.outputs, booster.target + first
    highest = tile + TILE
    for k in range(booster.outputs):
        raw = booster.raw + (k * booster.rows + first)
        for i in range(count):
            highest[i] = raw[i] if (k == 0) | (raw[i] > highest[i]) else highest[i]
    clear(totals, count)
    for k in range(booster.outputs):
        raw, odds = booster.raw + (k * booster.rows + first), tile + 2 * k * TILE
        for i in range(count):
            odds[i] = raw[i] - highest[i]
        exponentiate_each(odds, count)
        for i in range(count):
            totals[i] += odds[i]
    for k in range(booster.outputs):
        own = tile + 2 * k * TILE
        for i in range(count):
            chance = own[i] / totals[i]
            own[i], own[TILE + i] = chance - (1.0 if target[i] == k else 0.0), (1 - chance) * chance


@optional
def logistic_derivatives(raw: Floats, target: Floats, count: int, into: Floats) -> None:
    for i in range(count):
        into[i] = -raw[i]
    exponentiate_each(into, count)
    for i in range(count):
        chance = 1 / (into[i] + 1)
        into[i], into[TILE + i] = chance - target[i], (1 - chance) * chance


@optional
def tweedie_derivatives(
    raw: Floats, target: Floats, count: int, into: Floats, power: float
) -> None:
    for i in range(count):
        into[i], into[TILE + i] = raw[i] * (2 - power), raw[i] * (1 - power)
    exponentiate_each(into, count)
    exponentiate_each(into + TILE, count)
    for i in range(count):
        up, down = into[i], into[TILE + i] * target[i]
        into[i], into[TILE + i] = up - down, (2 - power) * up + (power - 1) * down


@optional
def quantile_derivatives(
    raw: Floats, target: Floats, count: int, into: Floats, level: float
) -> None:
    for i in range(count):
        excess = raw[i] - target[i]
        into[i], into[TILE + i] = 0.0 if excess == 0 else np.float64(excess > 0) - level, 1.0


@optional
def huber_derivatives(raw: Floats, target: Floats, count: int, into: Floats, delta: float) -> None:
    for i in range(count):
        excess = raw[i] - target[i]
        curvature = min(delta / abs(excess), 1.0)
        into[i], into[TILE + i] = excess * curvature, curvature


@kernel
def differentiate(booster: Booster, part: int) -> None:
    """Find the derivatives of a share of the rows, and their weighted magnitudes."""
    memory, kind, outputs = booster.memory, booster.kind, booster.outputs
    own, stop = memory.tiles[part], first_row(memory.space, part + 1)
    clear(own.magnitudes, 2 * outputs)
    for first in range(first_row(memory.space, part), stop, TILE):
        count = min(TILE, stop - first)
        load_weights(booster, first, count, own.weights)
        if kind == SOFTMAX:
            softmax_derivatives(booster, first, count, own.sketch)
        for k in range(outputs):
            raw, into = (
                booster.raw + (k * booster.rows + first),
                memory.derivatives + 2 * (first * outputs + k * TILE),
            )
            target = booster.target + (k % booster.targets * booster.rows + first)
            if kind == SQUARED:
                for i in range(count):
                    into[i], into[TILE + i] = raw[i] - target[i], 1.0
            elif kind == LOGISTIC:
                logistic_derivatives(raw, target, count, into)
            elif kind == TWEEDIE:
                tweedie_derivatives(raw, target, count, into, booster.parameters[k])
            elif kind == QUANTILE:
                quantile_derivatives(raw, target, count, into, booster.parameters[k])
            elif kind != SOFTMAX:
                huber_derivatives(raw, target, count, into, memory.deltas[k])
            own.magnitudes[2 * k] += magnitude(into, own.weights, count)
            own.magnitudes[2 * k + 1] += magnitude(into + TILE, own.weights, count)
