"""Categorical columns as trees read them.

A column with few levels, or with many rows in each, keeps a bin per level, and every node finds
its own subset. With more levels that would mostly fit noise, so they are put in one order, by
their shrunken mean target. A training row then gets its level's mean from other rows alone, as a
new row will; a level seen once tells the trees nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from torchml.core.random import draw
from torchml.core.tensors import (
    power_of_two_above,
    stable_sum,
    to_numpy,
    weighted_mean,
    whole_weights,
)
from torchml.ops.layout import Levels

_FEW_LEVELS = 32
_ROWS_PER_LEVEL = 200
_MOST_PRIOR_ROWS = 30.0
_PARTS = 5


def learn_levels(
    column: int, values: Tensor, target: Tensor, weights: Tensor, classes: int, max_bins: int
) -> tuple[Levels, Tensor]:
    """The levels of one column, and the numbers (N,) to train on."""
    known = torch.unique(values[~values.isnan()].double())
    known = known if len(known) else known.new_zeros(1)
    count = len(known)
    numbers = torch.arange(count, dtype=torch.float32, device=values.device)
    levels = Levels(column, known, numbers, torch.nan, as_set=True)
    if count <= min(max_bins, max(_FEW_LEVELS, len(values) // _ROWS_PER_LEVEL)):
        return levels, levels.read(values)
    level, units = levels.find(values), whole_weights(weights)
    signal = _signal(level, count + 1, target, weights, classes)
    signal = signal - weighted_mean(signal, weights)
    signal = signal / power_of_two_above(signal.abs().max())
    part = draw(column, torch.arange(len(level), device=level.device)) % _PARTS
    stats = torch.stack([(signal * units).round().long(), units], dim=1)
    sums = stats.new_zeros((count + 1) * _PARTS, 2).index_add_(0, level * _PARTS + part, stats)
    sums = sums.view(count + 1, _PARTS, 2)
    totals = sums.sum(1, keepdim=True)
    prior = _prior_rows(stats.double(), totals[:, 0].double()) * units.sum() / len(units)
    means, held_out = ((s[..., 0] / (s[..., 1] + prior)).float() for s in (totals, totals - sums))
    levels = replace(levels, numbers=means[:-1, 0], other=float(means[-1, 0]), as_set=False)
    return levels, held_out[level, part]


def _prior_rows(rows: Tensor, levels: Tensor) -> Tensor:
    """The variance within levels over that between them, from (weighted signal, weight) pairs."""
    pairs = stable_sum(levels.T.square()) - stable_sum(rows.T.square())
    between = pairs[0] / pairs[1]
    variance = stable_sum(rows[:, 0].square() / rows[:, 1].clamp(min=1)) / stable_sum(rows[:, 1])
    return (
        (variance / between - 1).where(between > 0, _MOST_PRIOR_ROWS).clamp(0.1, _MOST_PRIOR_ROWS)
    )


def _signal(level: Tensor, count: int, target: Tensor, weights: Tensor, classes: int) -> Tensor:
    """One number per row to average: of several, the mix along which the levels differ most."""
    if classes <= 2 and target.ndim == 1:
        return target
    columns = [(target == k).double() for k in range(classes)] if classes else list(target.T)
    units, sums = whole_weights(weights), []
    for column in columns:
        centred = column - weighted_mean(column, weights)
        scale = power_of_two_above(centred.abs().max())
        stat = (centred / scale * units).round_().long()
        sums.append(units.new_zeros(count).index_add_(0, level, stat) * scale)
    sizes = units.new_zeros(count).index_add_(0, level, units) + units.sum().double() / len(units)
    # The sums are exact, and the host mixes them in a fixed order, so that threads and devices
    # do not change the result.
    table = to_numpy(torch.stack(sums))
    mix = np.linalg.eigh(np.einsum("kl,jl->kj", table / to_numpy(sizes), table))[1][:, -1]
    mix *= np.sign(mix[np.abs(mix).argmax()])
    return reduce(torch.add, (c * share for share, c in zip(mix.tolist(), columns, strict=True)))


def read_levels(features: Tensor, levels: Sequence[Levels]) -> Tensor:
    """``features`` with each categorical column as the numbers that the trees read."""
    if levels:
        features = features.clone()
    for column in levels:
        features[:, column.column] = column.read(features[:, column.column])
    return features


def level_cost(gradients: Tensor, hessians: Tensor) -> Tensor:
    """The gain (T,) that one degree of freedom brings by chance, for ``gradients`` (T, N, K)."""
    squares = gradients.double().square_().transpose(1, 2).flatten(1)
    return stable_sum(squares) / hessians.sum(1)
