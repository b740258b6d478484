"""The trees of a batch, where shorter candidates are the first trees of a longer one."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from torchml.base.estimators.batch import FittedBatch
from torchml.core.sparse import Matrix, Sparse
from torchml.ops.layout import on_device
from torchml.trees.binning.categories import LevelReader
from torchml.trees.binning.edges import Edges
from torchml.trees.nodes import Trees
from torchml.trees.predictor import add_trees
from torchml.trees.state import TreeState


@dataclass(frozen=True)
class EnsembleJob:
    """The trees to grow on one fold, for candidates that differ only in ``n_estimators``."""

    fold: int
    limits: list[int]  # a row of ``TreeJobs.limits``
    cut_cost: float  # of the cuts that were not drawn, in units of the gain that chance brings
    min_gain: float  # of a split, for each unit of the tree's weight
    lengths: dict[int, int]  # the trees or rounds of each candidate, shortest first

    def wanted(self, dropped: Collection[tuple[int, int]]) -> dict[int, int]:
        """``lengths`` without the (fold, candidate) pairs that were ``dropped``."""
        return {index: n for index, n in self.lengths.items() if (self.fold, index) not in dropped}

    def length(self, dropped: Collection[tuple[int, int]] = ()) -> int:
        """The most that a candidate still asks for; 0 once all are dropped."""
        return max(self.wanted(dropped).values(), default=0)


@dataclass(frozen=True)
class Ensemble:
    """The trees that were grown for one ``EnsembleJob``."""

    indices: Tensor  # among the trees of the batch, in order
    baseline: Tensor  # (K,) what the leaves are added to
    lengths: dict[int, int]  # the trees of each candidate that was not dropped, shortest first
    balanced: dict[int, Tensor] = field(default_factory=dict)  # a candidate's own baseline, if any


@dataclass(frozen=True)
class FittedTrees(FittedBatch):
    """The decision trees, forests or boosted models of a batch."""

    trees: Trees
    ensembles: Sequence[Sequence[Ensemble]]  # by fold
    edges: Sequence[Edges]  # by fold
    readers: Sequence[LevelReader]  # by fold
    candidate_count: int
    link: Callable[[Tensor, int], Tensor]  # predictions from the totals (N, K) of so many trees
    make_state: Callable[..., TreeState]  # takes ``forest``, ``baseline`` and ``levels``
    settings: dict[int, dict[str, Any]] = field(default_factory=dict)  # what ``found`` gives

    def predict(self, fold: int, features: Matrix) -> Tensor:
        outputs = {}
        if not isinstance(features, Sparse):
            features = self.readers[fold].read(features)
        for ensemble in (own for own in self.ensembles[fold] if own.lengths):
            indices = ensemble.indices[: max(ensemble.lengths.values())]
            forest = self.trees.forest(indices, self.edges[fold], explained=False)
            forest = on_device(forest, features.device)
            totals, added = ensemble.baseline.repeat(len(features), 1), 0
            for candidate, length in ensemble.lengths.items():
                if candidate in ensemble.balanced:
                    totals, added = ensemble.balanced[candidate].repeat(len(features), 1), 0
                add_trees(features, forest, range(added, length), totals)
                outputs[candidate], added = self.link(totals.clone(), length), length
        filler = next(iter(outputs.values()))  # for the dropped candidates, which nobody reads
        return torch.stack([outputs.get(index, filler) for index in range(self.candidate_count)])

    def found(self, candidate: int) -> dict[str, Any]:
        return self.settings.get(candidate, {})

    def state(self, fold: int, candidate: int) -> TreeState:
        ensemble = next(own for own in self.ensembles[fold] if candidate in own.lengths)
        indices = ensemble.indices[: ensemble.lengths[candidate]]
        own = {"start": ensemble.baseline.tolist()} if ensemble.balanced else {}
        return self.make_state(
            forest=on_device(
                self.trees.forest(indices, self.edges[fold]), ensemble.baseline.device
            ),
            baseline=ensemble.balanced.get(candidate, ensemble.baseline).tolist(),
            levels=self.readers[fold].levels,
            **own,
        )
