"""The quantiles of residuals that the absolute, quantile and Huber losses need in each round."""

import numpy as np

from torchml.ops.cpu.booster import CURVE_SCALE, SIZE, TREE, WRITTEN, Booster, weight_of
from torchml.ops.cpu.fixed_point import rounded, scale_for
from torchml.ops.cpu.linking import kernel, optional
from torchml.ops.cpu.records import Floats, Words
from torchml.ops.cpu.splitting import draw
from torchml.ops.cpu.workspace import FIRST, HELD, NOTES
from torchml.ops.layout import FEATURE
from torchml.ops.rounds import GRADIENT_BITS, HUBER


@kernel
def _quantile(values: Floats, units: Words, count: int, level: float) -> float:
    """As ``group_quantiles`` for one group, by selection. The arrays are overwritten."""
    total = 0
    for i in range(count):
        total += units[i]
    wanted, pivot = max(1, int(np.ceil(total * level))), 0.0
    while count and total:
        pivot, below, through, kept = values[draw(count, 0) * count >> 32], 0, 0, 0
        for i in range(count):
            below += units[i] if values[i] < pivot else 0
            through += units[i] if values[i] <= pivot else 0
        if below < wanted <= through:
            break
        sign, wanted = (-1.0, wanted) if wanted <= below else (1.0, wanted - through)
        for i in range(count):
            value = values[kept] = values[i]
            units[kept] = units[i]
            kept += sign * value > sign * pivot
        count = kept
    return pivot


@optional
def find_deltas(booster: Booster) -> None:
    """Note where the Huber loss of each output turns linear in this round."""
    memory, total = booster.memory, 0.0
    for row in range(booster.rows):
        total += weight_of(booster, row)
    scale = scale_for(total, GRADIENT_BITS)
    for k in range(booster.outputs):
        raw, target = (
            booster.raw + k * booster.rows,
            booster.target + k % booster.targets * booster.rows,
        )
        delta, count = booster.parameters[k], 0
        if booster.kind != HUBER or delta == 0:
            for row in range(booster.rows):
                size = memory.residuals[count] = abs(raw[row] - target[row])
                units = memory.units[count] = np.int64(np.rint(weight_of(booster, row) * scale))
                count += (size > 0) & (units > 0)
            found = _quantile(memory.residuals, memory.units, count, delta if delta else 0.5)
            delta = max(found if delta else 2 * found, 1e-200)
        memory.deltas[k] = delta


@optional
def refit_leaves(booster: Booster, part: int) -> None:
    """Give a share of the leaves the quantile of their residuals as their value."""
    memory, space = booster.memory, booster.memory.space
    for node in range(part, memory.step[SIZE], space.threads):
        notes = space.notes + space.heap[node] * NOTES
        is_leaf = memory.grown[node * space.columns + FEATURE] < 0
        first, count = (notes[FIRST], notes[HELD]) if is_leaf else (0, 0)
        residuals, units = memory.residuals + first, memory.units + first
        for k in range(booster.width):
            output = memory.step[TREE] * booster.width + k
            raw, target = (
                booster.raw + output * booster.rows,
                booster.target + output % booster.targets * booster.rows,
            )
            for i in range(count):
                row = space.order[first + i]
                residuals[i] = target[row] - raw[row]
                units[i] = np.int64(
                    rounded(1.0, weight_of(booster, row), memory.scales[CURVE_SCALE], 1.0)
                )
            found = _quantile(residuals, units, count, booster.parameters[output])
            booster.value[(memory.step[WRITTEN] + node) * booster.width + k] = found
