"""The fitted trees of a batch, where shorter candidates are the first trees of a longer one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.base.estimators.model import Fits
from torchml.core.sparse import Matrix, Sparse, dense_tiles
from torchml.ops.layout import Forest, Levels
from torchml.trees.binning.categories import read_levels
from torchml.trees.binning.edges import Edges
from torchml.trees.nodes import Trees


@dataclass(frozen=True)
class Ensemble:
    """The trees of one run of candidates on one fold."""

    trees: Trees
    chosen: Tensor  # which of ``trees`` are its own, in order
    baseline: Tensor  # (K,) what the leaves are added to
    lengths: dict[int, int]  # the number of trees of each candidate, shortest first


@dataclass(frozen=True)
class TreeFits(Fits):
    ensembles: Sequence[Sequence[Ensemble]]  # by fold, then by run
    edges: Sequence[Edges]
    levels: Sequence[tuple[Levels, ...]]
    # Predictions from the sum (N, K) of the baseline and a number of trees.
    finish: Callable[[Tensor, int], Tensor]

    def predict(self, fold: int, features: Matrix) -> Tensor:
        outputs = {}
        if not isinstance(features, Sparse):
            features = read_levels(features, self.levels[fold])
        for ensemble in self.ensembles[fold]:
            forest = ensemble.trees.forest(ensemble.chosen, self.edges[fold], explained=False)
            totals, added = ensemble.baseline.repeat(len(features), 1), 0
            for candidate, length in ensemble.lengths.items():
                add_trees(features, forest, range(added, length), totals)
                outputs[candidate], added = self.finish(totals.clone(), length), length
        return torch.stack([outputs[candidate] for candidate in sorted(outputs)])

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        ensemble = next(e for e in self.ensembles[fold] if candidate in e.lengths)
        chosen = ensemble.chosen[: ensemble.lengths[candidate]]
        return {
            "_forest": ensemble.trees.forest(chosen, self.edges[fold]),
            "_baseline": ensemble.baseline.tolist(),
            "_levels": self.levels[fold],
        }


def add_trees(features: Matrix, forest: Forest, trees: range, totals: Tensor) -> None:
    if isinstance(features, Sparse) and trees:
        features, forest = _narrowed(features, forest, trees)
    for rows, tile in dense_tiles(features):
        ops.add_leaves(tile, forest, trees, totals[rows])


def _narrowed(features: Sparse, forest: Forest, trees: range) -> tuple[Sparse, Forest]:
    """Both with only the columns that ``trees`` split on, since tiles of rows are made dense."""
    nodes = slice(int(forest.starts[trees.start]), int(forest.starts[trees.stop]))
    own, feature = forest.feature[nodes], forest.feature.clone()
    used, place = own.clamp(min=0).unique(return_inverse=True)
    feature[nodes] = place.where(own >= 0, -1)
    column = torch.searchsorted(used, features.columns).clamp_(max=len(used) - 1)
    kept = used[column] == features.columns
    starts = torch.nn.functional.pad(kept.cumsum(0), (1, 0))[features.starts]
    narrow = Sparse(starts, column[kept].int(), features.values[kept], len(used))
    return narrow, replace(forest, feature=feature)
