"""The fitted trees of a batch, where shorter candidates are the first trees of a longer one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.base.model import Fits
from torchml.ops.layout import Forest
from torchml.trees.assembly import Trees, importances


@dataclass(frozen=True)
class Ensemble:
    """The trees of one run of candidates on one fold."""

    trees: Trees
    chosen: Tensor  # which of ``trees`` are its own, in order
    edges: Tensor  # (D, 256)
    baseline: Tensor  # (K,) what the leaves are added to
    lengths: dict[int, int]  # the number of trees of each candidate, shortest first


@dataclass(frozen=True)
class TreeFits(Fits):
    ensembles: Sequence[Sequence[Ensemble]]  # by fold, then by run
    widths: Sequence[int]
    # Predictions from the sum (N, K) of the baseline and a number of trees.
    finish: Callable[[Tensor, int], Tensor]

    def predict(self, fold: int, features: Tensor) -> Tensor:
        outputs = {}
        for ensemble in self.ensembles[fold]:
            forest = ensemble.trees.forest(ensemble.chosen, ensemble.edges)
            totals, added = ensemble.baseline.repeat(len(features), 1), 0
            for candidate, length in ensemble.lengths.items():
                ops.add_leaves(features, forest, range(added, length), totals)
                outputs[candidate], added = self.finish(totals.clone(), length), length
        return torch.stack([outputs[candidate] for candidate in sorted(outputs)])

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        ensemble = next(e for e in self.ensembles[fold] if candidate in e.lengths)
        forest = ensemble.trees.forest(
            ensemble.chosen[: ensemble.lengths[candidate]], ensemble.edges
        )
        return {
            "_forest": forest,
            "_baseline": ensemble.baseline.tolist(),
            "feature_importances_": importances(forest, self.widths[fold]),
        }


def sum_of_trees(features: Tensor, forest: Forest, baseline: Sequence[float]) -> Tensor:
    totals = forest.value.new_tensor(baseline).repeat(len(features), 1)
    ops.add_leaves(features, forest, range(len(forest)), totals)
    return totals
