"""Binning each fold by its own training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchml import ops
from torchml.base.rows import Rows
from torchml.core.devices import slices, tile_bytes
from torchml.core.errors import InputError
from torchml.core.random import draw
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import stack_padded, whole_weights
from torchml.ops.layout import BINS, CATEGORICAL, Bins, Levels, SparseBins
from torchml.trees.categories import learn_levels, read_levels
from torchml.trees.edges import Edges, find_edges

_MOST_SORTED_ROWS = 200_000


@dataclass(frozen=True)
class Binned:
    """One fold."""

    bins: Matrix  # (N, D) uint8
    zeros: Tensor | None  # (D,) the bin of the values that a sparse table leaves out
    edges: Edges
    levels: tuple[Levels, ...]
    coded: Tensor | None = None  # (N, len(levels)) what the training rows' categories count as

    def as_trained(self, features: Matrix) -> Matrix:
        """The training ``features`` as the trees read them while they grow."""
        if isinstance(features, Sparse) or self.coded is None:
            return features
        features = features.clone()
        features[:, [level.column for level in self.levels]] = self.coded.to(features.dtype)
        return features


def bin_rows(
    rows: Rows,
    categorical: Sequence[int],
    max_bins: int,
    learned: int | None = None,
    fixed: Sequence[Levels] | None = None,
) -> Binned:
    """Bin ``rows`` by the first ``learned`` of them. ``fixed`` levels replace new ones."""
    features, first = rows.features(), slice(learned)
    weights = rows.weights[first]
    if isinstance(features, Sparse):
        if categorical:
            raise InputError("categorical_features cannot be used with sparse input.")
        return _bin_sparse(features, whole_weights(weights), max_bins)
    pairs = [
        learn_levels(
            column, features[first, column], rows.target[first], weights, rows.class_count, max_bins
        )
        for column in categorical
    ]
    levels, coded = tuple(level for level, _ in pairs), None
    if fixed is not None:
        pairs = [
            pair for pair, old in zip(pairs, fixed, strict=True) if _is_unchanged(old, pair[0])
        ]
        levels = tuple(fixed)
    if levels:
        features = read_levels(features, levels)
        for level, numbers in pairs:
            features[first, level.column] = numbers
        coded = features[:, list(categorical)].float()
    edges = _dense_edges(features[first], weights if rows.is_weighted else None, max_bins)
    between = torch.arange(BINS, device=edges.device) + 0.5
    for level in levels:
        if level.as_set:
            edges[level.column] = between.where(between < len(level.values) - 1, torch.inf)
    return Binned(ops.bin_values(features, edges), None, Edges.of(edges), levels, coded)


def _is_unchanged(old: Levels, new: Levels) -> bool:
    if torch.equal(old.values, new.values) and torch.equal(old.numbers, new.numbers):
        return True
    if not old.as_set:  # rows seen before would read their own targets in the old order
        raise InputError(
            f"Column {old.column} has so many levels that they were ordered by the target, so a "
            "warm start needs the same rows and weights as before."
        )
    return False


def _dense_edges(features: Tensor, weights: Tensor | None, max_bins: int) -> Tensor:
    chosen: Tensor | slice = slice(None)
    if len(features) > _MOST_SORTED_ROWS:
        turn = torch.arange(_MOST_SORTED_ROWS + 1, device=features.device)
        stretch = turn * len(features) // _MOST_SORTED_ROWS
        chosen = stretch[:-1] + draw(0, turn[:-1]) % stretch.diff()
    units = None if weights is None else whole_weights(weights[chosen])
    rows = min(len(features), _MOST_SORTED_ROWS)
    tiles = slices(features.shape[1], 8 * max(rows, BINS), 2 * tile_bytes(features.device))
    return torch.cat([find_edges(features[chosen, tile], units, max_bins) for tile in tiles])


def _bin_sparse(features: Sparse, units: Tensor, max_bins: int) -> Binned:
    """Columns of like length are binned together, their zeros standing as one heavy row."""
    device, columns = features.device, features.columns.long()
    row_units = torch.nn.functional.pad(units, (0, len(features) - len(units)))
    entry_units = row_units[features.row_of_entries()]
    lengths, by_column = columns.bincount(minlength=features.width), columns.argsort(stable=True)
    firsts, size_class = lengths.cumsum(0) - lengths, torch.frexp(lengths.double()).exponent
    bins = torch.empty_like(columns, dtype=torch.uint8)
    zeros = bins.new_empty(features.width)
    parts, order = [], []
    for power in size_class.unique().tolist():
        alike, slot = (size_class == power).nonzero()[:, 0], torch.arange(2**power, device=device)
        for tile in slices(len(alike), 8 * max(len(slot), BINS), tile_bytes(device)):
            some = alike[tile]
            is_entry = slot < lengths[some, None]
            entries = by_column[(firsts[some, None] + slot)[is_entry]]
            values = features.values.new_zeros(is_entry.shape).masked_scatter_(
                is_entry, features.values[entries]
            )
            weights = units.new_zeros(is_entry.shape).masked_scatter_(
                is_entry, entry_units[entries]
            )
            weights[:, -1] = units.sum() - weights.sum(1)
            edges = find_edges(values.masked_fill(weights == 0, torch.nan).T, weights, max_bins)
            binned = ops.bin_values(values.T, edges).T
            bins[entries], zeros[some] = binned[is_entry], binned[:, -1]
            parts.append(Edges.of(edges))
            order.append(some)
    return Binned(replace(features, values=bins), zeros, Edges.joined(parts, torch.cat(order)), ())


def stack_bins(folds: Sequence[Binned], monotonic: Sequence[Sequence[int]]) -> Bins:
    """All folds in one shape. ``monotonic`` gives each fold's directions, if it has any."""
    sizes = stack_padded([fold.edges.counts + 1 for fold in folds], 2)
    kinds = torch.zeros_like(sizes)
    for own, fold, directions in zip(kinds, folds, monotonic, strict=True):
        own[: len(directions)] = own.new_tensor(directions)
        own[[level.column for level in fold.levels if level.as_set]] = CATEGORICAL
    tables = [fold.bins for fold in folds if isinstance(fold.bins, Sparse)]
    if not tables:
        return Bins(
            stack_padded([f.bins for f in folds if isinstance(f.bins, Tensor)]), sizes, kinds
        )
    lengths = stack_padded([table.starts.diff() for table in tables])
    ends = lengths.flatten().cumsum(0).view_as(lengths)
    entries = SparseBins(
        torch.cat([ends[:, :1] - lengths[:, :1], ends], dim=1),
        torch.cat([table.columns for table in tables]),
        torch.cat([table.values for table in tables]),
        stack_padded([fold.zeros for fold in folds if fold.zeros is not None], 1),
    )
    return Bins(entries.values.new_empty(*lengths.shape, 0), sizes, kinds, entries)
