"""Sending rows, dense or sparse, down fitted trees."""

from dataclasses import replace

import torch
from torch import Tensor

from torchml import ops
from torchml.core.sparse import Matrix, Sparse, dense_tiles
from torchml.ops.layout import Forest


def add_trees(features: Matrix, forest: Forest, trees: range, totals: Tensor) -> None:
    """Add to ``totals`` (N, K) the leaf that each row reaches in each of ``trees``."""
    if isinstance(features, Sparse) and trees:
        features, forest = _narrowed(features, forest, trees)
    for rows, tile in dense_tiles(features):
        ops.add_leaves(tile, forest, trees, totals[rows])


def with_leaf_numbers(forest: Forest) -> Forest:
    """The same trees, with each leaf's index among all leaves as its value."""
    return replace(forest, value=((forest.feature < 0).cumsum(0) - 1).double()[:, None])


def _narrowed(features: Sparse, forest: Forest, trees: range) -> tuple[Sparse, Forest]:
    """Keep only the columns that ``trees`` split on, since tiles of rows are made dense."""
    nodes = slice(int(forest.starts[trees.start]), int(forest.starts[trees.stop]))
    own, feature = forest.feature[nodes], forest.feature.clone()
    used, index = own.clamp(min=0).unique(return_inverse=True)
    feature[nodes] = index.where(own >= 0, -1)
    column = torch.searchsorted(used, features.columns).clamp_(max=len(used) - 1)
    kept = used[column] == features.columns
    starts = torch.nn.functional.pad(kept.cumsum(0), (1, 0))[features.starts]
    narrow = Sparse(starts, column[kept].int(), features.values[kept], len(used))
    return narrow, replace(forest, feature=feature)
