"""Binning each fold by its own training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.chunked import Chunked
from torchml.base.data.rows import Rows
from torchml.core import processes
from torchml.core.devices import slices, tile_bytes
from torchml.core.errors import InputError
from torchml.core.random import draw
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import concatenated, stack_padded, to_tensor, whole_weights
from torchml.ops.layout import BINS, CATEGORICAL, Bins, Levels, SparseBins
from torchml.trees.binning.categories import (
    CategoryEncoding,
    LevelReader,
    encode_for_training,
    learn_encodings,
)
from torchml.trees.binning.edges import Edges, find_edges
from torchml.trees.sampling import local_indices

_MOST_SORTED_ROWS = 200_000  # as in scikit-learn: enough to find 255 quantiles
_FEW_BYTES = 2**21  # of columns, which are sorted together however small the table


@dataclass(frozen=True)
class BinnedFold:
    """One fold's bins, with the edges and the encodings of categories that gave them."""

    bins: Matrix  # (N, D) uint8
    zeros: Tensor | None  # (D,) the bin of the values that a sparse table leaves out
    edges: Edges
    encodings: Sequence[CategoryEncoding] = ()
    # The numbers, among all processes, of the first rows, from which the encodings were learned.
    train_rows: range = range(0)

    @property
    def levels(self) -> tuple[Levels, ...]:
        return tuple(encoding.levels for encoding in self.encodings)

    @cached_property
    def reader(self) -> LevelReader:
        return LevelReader(self.levels)

    def as_trained(self, rows: Rows, part: slice = slice(None)) -> Matrix:
        """The features of a ``part`` of the training ``rows``, as growing trees read them."""
        features = rows.features(part)
        if isinstance(features, Sparse):
            return features
        return _encoded(features, self.encodings, self.train_rows[part])


def bin_rows(
    rows: Rows,
    categorical: Sequence[int],
    max_bins: int,
    train_count: int | None = None,
    fixed: Sequence[Levels] | None = None,
) -> BinnedFold:
    """Bin ``rows`` by the first ``train_count`` of them. ``fixed`` levels replace new ones."""
    features = rows.source if rows.is_chunked else rows.features()
    target, weights = rows.target[:train_count], rows.weights[:train_count]
    if isinstance(features, Sparse):
        if categorical:
            raise InputError("categorical_features cannot be used with sparse input.")
        if processes.count() > 1:
            raise InputError("Sparse input cannot be shared among processes. Use one process.")
        return _bin_sparse(features, whole_weights(weights), max_bins)

    def blocks() -> Iterator[Tensor]:
        return (features[part] for part in _parts(features, len(target)))

    trained = rows
    if train_count is not None and categorical:
        trained = rows.part(torch.arange(train_count, device=target.device))
    encodings = learn_encodings(categorical, blocks, trained, max_bins)
    if fixed is not None:
        encodings = [
            _with_fixed_levels(old, new) for old, new in zip(fixed, encodings, strict=True)
        ]
    first, size = processes.span(len(target))
    chosen, train_rows = _sample_for_edges(size, target.device), range(first, first + len(target))
    own = local_indices(chosen, first, len(target))
    is_weighted = any(processes.gathered(rows.is_weighted))
    if is_all := isinstance(features, Tensor) and processes.count() == 1 and len(own) == size:
        features = _encoded(features, encodings, train_rows)
    sample = concatenated(_taken(features, own, len(target)))
    sample = sample if is_all else encode_for_training(sample, encodings, chosen)
    edges = _dense_edges(sample, concatenated(weights[own]) if is_weighted else None, max_bins)
    del sample
    if sets := [encoding.levels for encoding in encodings if encoding.levels.as_set]:
        between, last = np.arange(BINS) + 0.5, np.array([[len(own.values) - 1] for own in sets])
        columns = to_tensor([own.column for own in sets], edges.device)
        edges[columns] = to_tensor(np.where(between < last, between, np.inf), edges.device)
    if isinstance(features, Tensor):
        bins = ops.bin_values(
            features if is_all else _encoded(features, encodings, train_rows), edges
        )
    else:
        bins = edges.new_empty(features.shape, dtype=torch.uint8)
        for part in _parts(features, len(features)):
            bins[part] = ops.bin_values(
                _encoded(features[part], encodings, train_rows[part]), edges
            )
    return BinnedFold(bins, None, Edges.of(edges), encodings, train_rows)


def _parts(features: Tensor | Chunked, count: int) -> list[slice]:
    """The ranges in which to take the first ``count`` rows."""
    if isinstance(features, Tensor) or not count:
        return [slice(0, count)]
    return slices(count, 8 * features.shape[1], tile_bytes(features.device))


def _taken(features: Tensor | Chunked, indices: Tensor, count: int) -> Tensor:
    """The rows at rising ``indices`` among the first ``count``."""
    if len(indices) == count:
        return features[:count]
    if isinstance(features, Tensor):
        return features.index_select(0, indices)
    taken = indices.new_empty((len(indices), features.shape[1]), dtype=features.dtype)
    for part in _parts(features, count):
        start, stop = torch.searchsorted(indices, indices.new_tensor([part.start, part.stop]))
        taken[start:stop] = features[part][indices[start:stop] - part.start]
    return taken


def _encoded(features: Tensor, encodings: Sequence[CategoryEncoding], train_rows: range) -> Tensor:
    if not encodings:
        return features
    rows = torch.arange(train_rows.start, train_rows.stop, device=features.device)
    return encode_for_training(features, encodings, rows)


def _with_fixed_levels(old: Levels, encoding: CategoryEncoding) -> CategoryEncoding:
    """The encoding for a warm start, whose trees read the ``old`` levels."""
    new = encoding.levels
    if torch.equal(old.values, new.values) and torch.equal(old.numbers, new.numbers):
        return replace(encoding, levels=old)
    if not old.as_set:  # rows seen before would read their own targets in the old order
        raise InputError(
            f"Column {old.column} has so many levels that they were ordered by the target, so a "
            "warm start needs the same rows and weights as before."
        )
    if not torch.isin(new.values, old.values).all():
        raise new_levels_error(old.column)
    return CategoryEncoding(old)


def new_levels_error(column: str | int) -> InputError:
    return InputError(
        f"Column {column!r} has levels that the first fit did not see, which a warm start cannot "
        "learn. Fit again with warm_start=False."
    )


def _sample_for_edges(count: int, device: torch.device) -> Tensor:
    """The rows to find edges from: all of a few, or one from each of many even stretches."""
    if count <= _MOST_SORTED_ROWS:
        return torch.arange(count, device=device)
    turn = torch.arange(_MOST_SORTED_ROWS + 1, device=device)
    stretch = turn * count // _MOST_SORTED_ROWS
    return stretch[:-1] + draw(0, turn[:-1]) % stretch.diff()


def _dense_edges(sample: Tensor, weights: Tensor | None, max_bins: int) -> Tensor:
    """The edges (D, 256) of ``sample``. Each process has all of it, and takes some columns."""
    with processes.together(False):
        units = None if weights is None else whole_weights(weights)
    own = sample.tensor_split(processes.count(), 1)[processes.rank()]
    edges = own.new_empty(own.shape[1], BINS, dtype=torch.float64)
    # Sorting takes four times its input, which should not outweigh all the rest of a fit.
    most = min(2 * tile_bytes(own.device), max(_FEW_BYTES, 2 * own.numel()))
    for tile in slices(len(edges), 8 * max(len(own), BINS), most):
        edges[tile] = find_edges(own[:, tile], units, max_bins)
    return concatenated(edges)


def _bin_sparse(features: Sparse, units: Tensor, max_bins: int) -> BinnedFold:
    """Bin columns of like length together, with each one's zeros as one heavy row."""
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
    return BinnedFold(
        replace(features, values=bins), zeros, Edges.joined(parts, torch.cat(order).cpu())
    )


def stack_bins(
    folds: Sequence[BinnedFold], monotonic: Sequence[Sequence[int]], interactions: Tensor | None
) -> Bins:
    """Stack the folds in one shape. ``monotonic`` gives each fold's directions, if it has any.

    An empty share gets one row of padding, here and in the weights, so that no kernel meets none.
    """
    sizes = stack_padded([fold.edges.counts + 1 for fold in folds], 2)
    kinds = torch.zeros_like(sizes)
    for own, fold, directions in zip(kinds, folds, monotonic, strict=True):
        own[: len(directions)] = own.new_tensor(directions)
        own[[level.column for level in fold.levels if level.as_set]] = CATEGORICAL
    sizes, kinds = (to_tensor(own, folds[0].bins.device) for own in (sizes, kinds))
    tables = [fold.bins for fold in folds if isinstance(fold.bins, Sparse)]
    if not tables:
        dense = [fold.bins for fold in folds if isinstance(fold.bins, Tensor)]
        return Bins(stack_padded(dense, least=1), sizes, kinds, None, interactions)
    lengths = stack_padded([table.starts.diff() for table in tables])
    ends = lengths.flatten().cumsum(0).view_as(lengths)
    entries = SparseBins(
        torch.cat([ends[:, :1] - lengths[:, :1], ends], dim=1),
        torch.cat([table.columns for table in tables]),
        torch.cat([table.values for table in tables]),
        stack_padded([fold.zeros for fold in folds if fold.zeros is not None], 1),
    )
    return Bins(entries.values.new_empty(*lengths.shape, 0), sizes, kinds, entries, interactions)
