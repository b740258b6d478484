"""Encoding categorical columns for the trees.

A column with few levels, or with many rows in each, keeps a bin per level, and every node finds
its own subset. With more levels that would mostly fit noise, so they are put in one order, by
their shrunken mean target. A training row then gets its level's mean from other rows alone, as a
new row will; a level seen once tells the trees nothing. Where rows have groups, the mean
comes from other groups, and that also holds for few levels that are nested in the groups.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.groups import Groups
from torchml.base.data.rows import Rows
from torchml.core import processes
from torchml.core.devices import CPU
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
_FEW_ROWS = 64  # for which the calls cost more than the work
_PARTS = 5  # of the rows, each of which is encoded by the other four
_MOST_CODES = 2**20  # whole numbers below this are looked up, and other levels searched for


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
    seen = [torch.empty(0, dtype=torch.float64, device=CPU)] * len(columns)
    for block in blocks():
        ordered = ops.sort_columns(block[:, to_tensor(columns, block.device)])
        is_new = ~ordered.isnan()
        is_new[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
        column, at = is_new.nonzero().T
        column, values = torch.stack([column.double(), ordered[column, at].double()]).cpu()
        parts = values.split(column.long().bincount(minlength=len(columns)).tolist())
        seen = [torch.cat(pair).unique() for pair in zip(seen, parts, strict=True)]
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
        level = torch.cat([_find(levels, block[:, column]).int() for block in blocks()])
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
    means = means[:, 0].cpu()
    levels = replace(levels, numbers=means[:-1].clone(), other=float(means[-1]), as_set=False)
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
    read = LevelReader(tuple(encoding.levels for encoding in encodings)).read(features)
    for encoding in encodings:
        if encoding.held_out is not None:
            levels = encoding.levels
            level = _find(levels, features[: len(rows), levels.column])
            cell = level.mul_(_PARTS).add_(_part(levels, encoding.parts, rows))
            read[: len(rows), levels.column] = encoding.held_out.take(cell)
    return read


def _has_codes(levels: Levels) -> bool:
    values = to_numpy(levels.values)
    return bool(values[0] >= 0 and values[-1] < _MOST_CODES and (values == values.round()).all())


def _by_code(levels: Levels, numbers: np.ndarray, other: float) -> np.ndarray:
    """A table with each level's number at the level's code, that ends with ``other``."""
    codes = to_numpy(levels.values).astype(int)
    table = np.full(codes[-1] + 2, other, numbers.dtype)
    table[codes] = numbers
    return table


def _codes(values: Tensor, last: Any) -> Tensor:
    """``values`` as int64, with ``last`` for any that is no whole number from 0 to ``last``."""
    return values.where(values.floor().clamp_(min=0).clamp_(max=last) == values, last).long()


def _find(levels: Levels, values: Tensor) -> Tensor:
    """``levels.find(values)``, by a table where that serves."""
    if not _has_codes(levels):
        return levels.find(values)
    table = _by_code(levels, np.arange(len(levels.values)), len(levels.values))
    return to_tensor(table, values.device).take(_codes(values, len(table) - 1))


@dataclass(frozen=True)
class LevelReader:
    """Gives the categorical columns the numbers that the trees read, all in a few steps."""

    levels: tuple[Levels, ...]

    @cached_property
    def _tables(self) -> tuple[np.ndarray, ...] | None:
        """The columns, the first and last entry of each in one table, and that table."""
        if not all(map(_has_codes, self.levels)):
            return None
        tables = [_by_code(own, to_numpy(own.numbers), own.other) for own in self.levels]
        sizes = np.array(list(map(len, tables)))
        columns, lasts = np.array([own.column for own in self.levels]), np.float32(sizes - 1)
        return columns, sizes.cumsum() - sizes, lasts, np.concatenate(tables)  # type: ignore[return-value]

    def read(self, features: Tensor) -> Tensor:
        """``features``, or a copy with its categorical columns changed."""
        if not self.levels:
            return features
        if self._tables is None:
            features = features.clone()
            for own in self.levels:
                features[:, own.column] = own.read(features[:, own.column])
            return features
        if features.is_cpu and features.shape[0] <= _FEW_ROWS:
            return torch.from_numpy(_read_few(features.detach().numpy(), *self._tables))
        columns, firsts, lasts, table = (to_tensor(own, features.device) for own in self._tables)
        codes = _codes(features.index_select(1, columns), lasts).add_(firsts)
        return features.index_copy(1, columns, table.take(codes).to(features.dtype))


def _read_few(
    features: np.ndarray, columns: np.ndarray, firsts: np.ndarray, lasts: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """``LevelReader.read`` in NumPy, whose calls cost a quarter of torch's."""
    read, cells = features.copy(), features.take(columns, 1)
    codes = np.where(np.floor(np.fmin(abs(cells), lasts)) == cells, cells, lasts)
    read[:, columns] = table.take(codes.astype(np.int64) + firsts)
    return read


def chance_gain(gradients: Tensor, hessians: Tensor) -> Tensor:
    """The gain (T,) that one degree of freedom brings by chance, for ``gradients`` (T, N, K)."""
    squares = gradients.double().square_().transpose(1, 2).flatten(1)
    return stable_sum(squares) / processes.total(hessians.sum(1))
