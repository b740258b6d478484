"""One fold's bins, dense or sparse or both, as the kernels see them."""

from functools import partial
from typing import Any

import numpy as np
import torch

from torchml.ops.cpu.compiler import array
from torchml.ops.cpu.linking import kernel
from torchml.ops.cpu.records import Bytes, Indices, Record, Words
from torchml.ops.cpu.team import in_stretches
from torchml.ops.layout import Bins, SparseBins

# Bins by column make it quicker to move rows, but are a second copy.
_MOST_COPIED_BYTES = 256 * 2**20
# A dense table whose values are nearly all their column's commonest is summed by the others. Each
# of those takes some four times the work, and finding them takes some 50 bytes for each.
_ENTRY_COST, _LEAST_SPARSE_WIDTH, _MOST_ENTRIES, _ROWS_FOR_MODES = 4, 32, 2**22, 128
_ROWS_PER_TILE = 256


class Table(Record):
    rows: int
    width: int  # of ``by_row``; 0 if there are only entries
    by_row: Bytes  # (N, D)
    # A bin is ``by_feature[feature * feature_step + row * row_step]``, which is quick by column.
    by_feature: Bytes
    feature_step: int
    row_step: int
    has_entries: int  # which histograms then take in place of ``by_row``
    starts: Words  # (N + 1,) with the next two, as in ``SparseBins``
    columns: Indices
    values: Bytes
    cells: Indices  # of those entries, in a histogram
    firsts: Words  # (D + 1,) with the next two, as in ``SparseBins.usable``
    holders: Indices
    held: Bytes
    zeros: Bytes  # (D,)
    entry_width: int  # no entry lies in this column or a later one
    offsets: Words  # (D + 1,) the first cell of each feature in a histogram
    kinds: Words  # (D,)
    is_monotonic: int
    interactions: Words  # (D, W)
    interaction_words: int


def tables_of(bins: Bins, min_leaf: int, summed: float) -> list[Table]:
    """The table of each fold. Dense rows take as long to sum as ``summed`` of their bins do."""
    entries = bins.sparse or _thinned(bins, summed / _ENTRY_COST)
    key = "tables", entries and min_leaf
    if key not in bins.memo:
        bins.memo[key] = _tables(bins, entries, min_leaf)
    return bins.memo[key]


def _thinned(bins: Bins, most_entries: float) -> SparseBins | None:
    """The values that are not their column's commonest, if a row has at most so many of them."""
    folds, rows, width = bins.by_row.shape
    if width < _LEAST_SPARSE_WIDTH or bins.by_row.nbytes > _MOST_COPIED_BYTES or not most_entries:
        return None
    if "modes" not in bins.memo:
        sample = bins.by_row[:, :: -(-rows // _ROWS_FOR_MODES)]
        modes = sample.median(1).values  # which is the mode, if that holds most rows
        bins.memo["modes"] = modes, width * float((sample != modes[:, None]).float().mean())
    modes, entries = bins.memo["modes"]
    if entries > min(most_entries, _MOST_ENTRIES / (folds * rows)):
        return None
    if "entries" not in bins.memo:
        by_row = array(bins.by_row)
        at = np.flatnonzero(by_row != array(modes)[:, None])
        firsts = (np.arange(folds)[:, None] * rows + np.arange(rows + 1)) * width
        parts = np.searchsorted(at, firsts), (at % width).astype(np.int32), by_row.take(at)
        starts, columns, values = map(torch.from_numpy, parts)
        bins.memo["entries"] = SparseBins(starts, columns, values, modes)
    return bins.memo["entries"]


def _tables(bins: Bins, sparse: SparseBins | None, min_leaf: int) -> list[Table]:
    counts, (folds, rows, width) = array(bins.sizes), bins.by_row.shape
    absent: Any = [None] * folds
    starts = firsts = zeros = absent
    columns = values = cells = holders = held = absent[0]
    if sparse:
        starts, columns, values, firsts, holders, held = map(array, sparse.usable(min_leaf))
        zeros = array(sparse.zeros)
        counts = counts * (np.diff(firsts) > 0)  # the search passes over an empty column
    offsets = np.zeros((folds, counts.shape[1] + 1), np.int64)
    np.cumsum(counts, 1, out=offsets[:, 1:])
    if sparse:
        by_fold = np.split(columns, starts[1:, 0])
        cells = np.concatenate(list(map(np.take, offsets.astype(np.int32), by_fold))) + values
    by_row, kinds, is_copied = (
        array(bins.by_row),
        array(bins.kinds),
        bins.by_row.nbytes <= _MOST_COPIED_BYTES,
    )
    by_feature = _by_column(by_row) if is_copied else by_row
    interactions = (
        np.empty((folds, 0, 0), int) if bins.interactions is None else array(bins.interactions)
    )
    return [
        Table(
            rows=rows, width=width, by_row=by_row[fold], by_feature=by_feature[fold],
            feature_step=rows if is_copied else 1, row_step=1 if is_copied else width,
            has_entries=bool(sparse), starts=starts[fold], columns=columns, values=values,
            cells=cells,
            firsts=firsts[fold], holders=holders, held=held, zeros=zeros[fold],
            entry_width=int(np.flatnonzero(counts[fold]).max(initial=-1)) + 1,
            offsets=offsets[fold], kinds=kinds[fold], is_monotonic=bins.is_monotonic,
            interactions=interactions[fold], interaction_words=interactions.shape[2],
        )
        for fold in range(folds)
    ]  # fmt: skip


def _by_column(by_row: np.ndarray) -> np.ndarray:
    folds, rows, width = by_row.shape
    columns = np.empty((folds, width, rows), np.uint8)
    for source, target in zip(by_row, columns, strict=True):
        in_stretches(partial(_transpose, source, target, rows, width), rows, cost=width / 2)
    return columns


@kernel
def _transpose(source: Bytes, target: Bytes, rows: int, width: int, first: int, stop: int) -> None:
    for start in range(first, stop, _ROWS_PER_TILE):
        for feature in range(width):
            for row in range(start, min(stop, start + _ROWS_PER_TILE)):
                target[feature * rows + row] = source[row * width + feature]
