"""Encoding categorical columns for the trees.

A column with few levels, or with many rows in each, keeps a bin per level, and every node finds
its own subset. With more levels that would mostly fit noise, so they are put in one order, by
their shrunken mean target. A training row then gets its level's mean from other rows alone, as a
new row will; a level seen once tells the trees nothing. Where rows have groups, the mean
comes from other groups, and that also holds for few levels that are nested in the groups.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.groups import Groups
from torchml.base.data.rows import Rows
from torchml.core import processes
from torchml.core.random import draw
from torchml.core.tensors import (
    concatenated,
    power_of_two_above,
    stable_sum,
    to_numpy,
    to_tensor,
    weighted_mean,
    whole_weights,
)
from torchml.ops.layout import Levels
from torchml.trees.sampling import joined_groups, map_row_numbers

# With this few levels, or this many rows in each, a node's own subset is more than noise.
_FEW_LEVELS, _ROWS_PER_LEVEL = 32, 200
# Bounds on the shrinkage, as rows at the overall mean, since its estimate is itself noisy.
_LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS = 0.1, 30.0
_PARTS = 5  # of the rows, each of which is encoded by the other four


@dataclass(frozen=True)
class CategoryEncoding:
    """What a column's levels count as in training."""

    levels: Levels
    # (L + 1, parts) for levels in order: their means without each part of the rows
    held_out: Tensor | None = None
    parts: Tensor | None = None  # of the rows of all processes, where those follow groups


def learn_encodings(
    columns: Sequence[int],
    blocks: Callable[[], Iterable[Tensor]],
    rows: Rows,
    max_bins: int,
) -> list[CategoryEncoding]:
    """Learn how to read the categorical ``columns`` of ``rows``, which ``blocks`` goes through."""
    if not columns:
        return []
    seen = [rows.target.new_empty(0)] * len(columns)
    for block in blocks():
        for index, column in enumerate(columns):
            values = block[:, column]
            seen[index] = torch.cat([seen[index], values[~values.isnan()].double()]).unique()
    size, encodings = rows.count, []
    given = joined_groups(rows.groups, rows.target.device)
    given = None if given is None or given.is_time else given
    for column, own in zip(columns, seen, strict=True):
        known = concatenated(own).unique()
        known = known if len(known) else known.new_zeros(1)
        numbers = torch.arange(len(known), dtype=torch.float32, device=known.device)
        levels = Levels(column, known, numbers, torch.nan, as_set=True)
        is_few = len(known) <= min(max_bins, max(_FEW_LEVELS, size // _ROWS_PER_LEVEL))
        if is_few and given is None:
            encodings.append(CategoryEncoding(levels))
            continue
        level = torch.cat([levels.find(block[:, column]).int() for block in blocks()])
        if is_few and given is not None and not _is_nested(concatenated(level), len(known), given):
            encodings.append(CategoryEncoding(levels))
        else:
            encodings.append(_target_encoding(levels, level, rows))
    return encodings


def _is_nested(level: Tensor, count: int, groups: Groups) -> bool:
    """Whether most values are of a level that one group alone has. ``count`` stands for missing."""
    codes, level = to_tensor(groups.codes, level.device), level.long()
    low, high = (
        codes.new_zeros(count + 1).scatter_reduce_(0, level, codes, end, include_self=False)
        for end in ("amin", "amax")
    )
    is_known = level < count
    return bool(2 * ((low == high)[level] & is_known).sum() > is_known.sum())


def _target_encoding(levels: Levels, level: Tensor, rows: Rows) -> CategoryEncoding:
    """Order the levels by their shrunken mean target. ``level`` (N,) is each row's."""
    target, weights, classes, device = rows.target, rows.weights, rows.class_count, level.device
    first, size = processes.span(len(rows))
    count, units, parts = len(levels.values) + 1, whole_weights(weights), None
    if groups := joined_groups(rows.inner_groups, device):
        parts = to_tensor(groups.folds(levels.column, _PARTS), device)
    signal = _signal(level, count, target, weights, classes, size)
    signal = _to_fixed_point(signal, weights, units)[0]
    cell = map_row_numbers(lambda row: _part(levels, parts, first + row).int(), len(level), device)
    cell += level * _PARTS
    sums = torch.stack([_sums(stat, cell, count * _PARTS) for stat in (signal, units)], dim=1)
    sums = sums.view(count, _PARTS, 2)
    totals = sums.sum(1, keepdim=True)
    prior = _prior_rows(signal, units, totals[:, 0].double()) * totals[..., 1].sum() / size
    means, held_out = ((s[..., 0] / (s[..., 1] + prior)).float() for s in (totals, totals - sums))
    levels = replace(levels, numbers=means[:-1, 0], other=float(means[-1, 0]), as_set=False)
    return CategoryEncoding(levels, held_out, parts)


def _part(levels: Levels, parts: Tensor | None, rows: Tensor) -> Tensor:
    """The part of each of the numbered ``rows``: its own among ``parts``, or a random one."""
    return draw(levels.column, rows) % _PARTS if parts is None else parts[rows]


def _to_fixed_point(values: Tensor, weights: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
    """``values``, centred and scaled to within 1, times whole ``units``; and that scale."""
    centred = values - weighted_mean(values, weights)
    largest = centred.abs().max() if len(centred) else centred.new_zeros(())
    scale = power_of_two_above(processes.greatest(largest))
    return centred.div_(scale).mul_(units).round_().long(), scale


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return processes.total(values.new_zeros(groups).index_add_(0, group, values))


def _prior_rows(signal: Tensor, units: Tensor, levels: Tensor) -> Tensor:
    """The variance within levels over that between them. ``levels`` (L, 2) sums the other two."""
    alone = torch.stack([stable_sum(stat.double().square_()) for stat in (signal, units)])
    with processes.together(False):
        pairs = stable_sum(levels.T.square()) - alone
    between = pairs[0] / pairs[1]
    variance = stable_sum(signal.double().square_().div_(units.clamp(min=1))) / stable_sum(units)
    rows = (variance / between - 1).where(between > 0, _MOST_PRIOR_ROWS)
    return rows.clamp(_LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS)


def _signal(
    level: Tensor, count: int, target: Tensor, weights: Tensor, classes: int, size: int
) -> Tensor:
    """One number per row to average: of several, the mix along which the levels differ most."""
    if classes <= 2 and target.ndim == 1:
        return target

    def columns() -> Iterator[Tensor]:
        return ((target == k).double() for k in range(classes)) if classes else iter(target.T)

    units = whole_weights(weights)
    fixed = (_to_fixed_point(column, weights, units) for column in columns())
    sums = [_sums(stat, level, count) * scale for stat, scale in fixed]
    sizes = _sums(units, level, count)
    sizes = sizes + sizes.sum().double() / size
    # The sums are exact, and the host mixes them in a fixed order, so that threads and devices
    # do not change the result.
    table = to_numpy(torch.stack(sums))
    mix = np.linalg.eigh(np.einsum("kl,jl->kj", table / to_numpy(sizes), table))[1][:, -1]
    mix *= np.sign(mix[np.abs(mix).argmax()])
    return reduce(torch.add, (c * share for share, c in zip(mix.tolist(), columns(), strict=True)))


def encode_for_training(
    features: Tensor, encodings: Sequence[CategoryEncoding], rows: Tensor
) -> Tensor:
    """Read the categories of training rows, of which the first have the numbers ``rows``."""
    read, trained = (
        read_levels(features, [encoding.levels for encoding in encodings]),
        slice(len(rows)),
    )
    for encoding in encodings:
        if encoding.held_out is not None:
            levels = encoding.levels
            level = levels.find(features[trained, levels.column])
            part = _part(levels, encoding.parts, rows)
            read[trained, levels.column] = encoding.held_out[level, part]
    return read


def read_levels(features: Tensor, levels: Sequence[Levels]) -> Tensor:
    """``features`` with each categorical column as the numbers that the trees read."""
    if levels:
        features = features.clone()
    for column in levels:
        features[:, column.column] = column.read(features[:, column.column])
    return features


def chance_gain(gradients: Tensor, hessians: Tensor) -> Tensor:
    """The gain (T,) that one degree of freedom brings by chance, for ``gradients`` (T, N, K)."""
    squares = gradients.double().square_().transpose(1, 2).flatten(1)
    return stable_sum(squares) / processes.total(hessians.sum(1))
