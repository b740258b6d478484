"""What the tree estimators learn, and how that turns features into predictions."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from torchml.base.estimators.state import State, fitted_state
from torchml.core.errors import InputError
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_tensor
from torchml.losses import default_loss
from torchml.ops.layout import Forest, Levels, on_device
from torchml.trees.binning.categories import LevelReader
from torchml.trees.predictor import add_trees

# Kept apart from the states, whose attributes are all that files and pickles hold.
_readers = WeakKeyDictionary["TreeState", LevelReader]()


def average(totals: Tensor, trees: int | Tensor, classes: int) -> Tensor:
    """A forest's predictions from the sum (N, K) of so many ``trees``."""
    # CUDA would multiply by the reciprocal of a plain number, which can change the last bit.
    mean = totals / (trees if totals.is_cpu else to_tensor(trees, totals.device))
    return torch.cat([1 - mean, mean], dim=1) if classes == 2 else mean


def inverse_link(raw: Tensor, classes: int, log_link: bool, has_quantiles: bool) -> Tensor:
    """Boosting's predictions from its raw scores (N, K)."""
    if has_quantiles:  # sorting never raises their loss (Chernozhukov et al., 2010)
        return raw.sort(1).values
    if classes:
        return default_loss(classes).link(raw.T).T
    return raw.exp() if log_link else raw


@fitted_state
class TreeState(State):
    """Trees whose mean is the prediction. A decision tree is a forest of one."""

    forest: Forest
    baseline: list[float]  # (K,) what the leaves are added to
    levels: tuple[Levels, ...]  # of the categorical columns
    # The constraint on each column that all trees keep, if any; None if they keep unknown ones.
    monotonic: tuple[int, ...] | None = ()

    @property
    def tree_weight(self) -> float:
        """What each tree counts for in the raw prediction."""
        return 1 / len(self.forest)

    def prepared(self, features: Matrix) -> tuple[Matrix, Forest]:
        """``features`` as the trees read them, and the trees on the same device."""
        if not isinstance(features, Sparse):
            if self not in _readers:
                _readers[self] = LevelReader(self.levels)
            features = _readers[self].read(features)
        elif self.levels:
            raise InputError("A model with categorical columns does not take sparse input.")
        is_there = self.forest.value.device == features.device
        return features, self.forest if is_there else on_device(self.forest, features.device)

    def totals(self, features: Matrix) -> Tensor:
        """The baseline plus the leaves (N, K) that each row ends in."""
        features, forest = self.prepared(features)
        totals = to_tensor(np.array([self.baseline], np.float64), features.device)
        totals = totals if features.shape[0] == 1 else totals.repeat(features.shape[0], 1)
        add_trees(features, forest, range(len(forest)), totals)
        return totals

    def predictions(self, totals: Tensor) -> Tensor:
        """The values or the probabilities that ``totals`` (N, K) stand for."""
        return average(totals, len(self.forest), self.class_count)

    def is_sound(self) -> bool:
        width = len(self.columns)
        return width == self.n_features_in and self.forest.is_sound(width, len(self.baseline))


@fitted_state
class ForestState(TreeState):
    """Trees that were each grown on a bootstrap sample."""

    seed: int  # kept, so that the samples can be drawn again whatever ``random_state`` is
    oob_score: float | None = None
    oob_output: Any = None  # out-of-bag values (N,) or (N, K), or probabilities (N, classes)

    @property
    def oob_prediction(self) -> Any:
        return self.oob_output

    @property
    def oob_decision_function(self) -> Any:
        return self.oob_output


@fitted_state
class QuantileForestState(ForestState):
    """A forest whose leaves each keep a few of their targets."""

    targets: np.ndarray  # (N,) sorted
    leaf_ranks: np.ndarray  # (leaves, kept) indices into ``targets``
    calibration: np.ndarray  # the level to ask for, at even steps of the true level from 0 to 1

    def positions(self, quantiles: Any) -> np.ndarray:
        """The fractional index (Q,) of each quantile among the targets that a row's leaves keep."""
        size = len(self.forest) * self.leaf_ranks.shape[1]
        steps = np.linspace(0, 1, len(self.calibration))
        levels = np.interp(quantiles, steps, self.calibration)
        return np.clip(levels * size - 0.5, 0, size - 1)


@fitted_state
class BoostingState(TreeState):
    """Trees that add up to a raw score. A round has a tree for each output, or one for all."""

    log_link: bool  # whether the raw score is the logarithm of the prediction
    # With a log link, the baseline that the rounds began from, before it was set to the total.
    start: list[float] | None = None
    quantiles: tuple[float, ...] = ()  # the levels, if they were given as a list
    train_score: np.ndarray | None = None
    validation_score: np.ndarray | None = None

    @property
    def tree_weight(self) -> float:
        return 1.0

    @property
    def trees_per_round(self) -> int:
        return len(self.baseline) // self.forest.value.shape[1]

    @property
    def n_iter(self) -> int:
        return len(self.forest) // self.trees_per_round

    def predictions(self, totals: Tensor) -> Tensor:
        return inverse_link(totals, self.class_count, self.log_link, bool(self.quantiles))
