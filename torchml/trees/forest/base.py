"""What single trees and forests share. A single tree is a forest of one, with no bootstrap."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from torchml.base.data.inputs import as_table
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, prefix_groups
from torchml.base.estimators.class_weights import class_weighted
from torchml.base.estimators.model import Classifier
from torchml.base.estimators.state import state_of
from torchml.core import processes
from torchml.core.devices import batch_bytes, is_gpu, resolve_device
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import Steps
from torchml.core.random import resolve_seed
from torchml.core.sparse import Matrix
from torchml.core.tensors import like_input, to_tensor
from torchml.core.vectors import read_weights
from torchml.losses import TweedieLoss
from torchml.ops.layout import ENTROPY, POISSON, VARIANCE
from torchml.trees import options
from torchml.trees.batch import Ensemble, FittedTrees
from torchml.trees.forest.bootstrap import RowWeights, Sample, redraw_samples, score_out_of_bag
from torchml.trees.forest.grower import ForestGrower, ForestJob, Sampling, gpu_tree_bytes
from torchml.trees.inspection.methods import ExplainableTrees
from torchml.trees.state import ForestState, TreeState, average

_CLASS_CRITERIA = {"gini": VARIANCE, "entropy": ENTROPY, "log_loss": ENTROPY}
# Friedman's score ranks splits as the squared error does.
_NUMBER_CRITERIA = {"squared_error": VARIANCE, "friedman_mse": VARIANCE, "poisson": POISSON}


class AveragedTrees(ExplainableTrees):
    """An estimator that predicts the mean of independent trees."""

    _batched: ClassVar[tuple[str, ...]] = (
        *("max_depth", "max_leaf_nodes", "max_features"),
        *("min_samples_split", "min_samples_leaf", "min_impurity_decrease", "ccp_alpha"),
    )
    _batches_targets = True
    criterion: str
    ccp_alpha: float

    @property
    def n_outputs_(self) -> int:
        """The number of targets."""
        state = state_of(self)
        return 1 if state.class_count else len(state.baseline)

    def _criterion(self) -> int:
        known = _CLASS_CRITERIA if isinstance(self, Classifier) else _NUMBER_CRITERIA
        if self.criterion == "absolute_error" and known is _NUMBER_CRITERIA:
            raise InputError(
                f"{type(self).__name__} does not offer criterion='absolute_error'. For medians, "
                "use QuantileForestRegressor, or GradientBoostingRegressor(loss='absolute_error')."
            )
        check_choice("criterion", self.criterion, known)
        return known[self.criterion]

    def _sample_size(self, rows: int) -> int | None:
        """The size of each tree's bootstrap sample; None for every row once."""
        return None

    def _row_weights(self, rows: Rows) -> RowWeights:
        weights, is_drawn = self._weights(rows), self._sample_size(len(rows))
        return RowWeights.for_bootstrap(weights, rows) if is_drawn else RowWeights(weights)

    def _seed(self) -> int:
        return resolve_seed(self.random_state)

    def _state_maker(self, seed: int) -> Callable[..., TreeState]:
        return TreeState

    def _check_options(self) -> None:
        super()._check_options()
        self._criterion()
        check_number("ccp_alpha", self.ccp_alpha, 0)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        node_bytes = 52 + 8 * outputs  # held twice while the chunks of trees are joined
        kept = self.n_estimators * self._most_nodes(rows) * 2 * node_bytes
        if not is_gpu(device := resolve_device(self.device)):
            return kept
        growing = self.n_estimators * gpu_tree_bytes(self._limits(0, rows, width), rows, outputs)
        return kept // 2 + min(growing, batch_bytes(device))

    def _fit_batch(self, batch: Batch) -> Steps[FittedTrees]:
        if processes.count() > 1:
            raise InputError(
                f"{type(self).__name__} cannot share its rows among processes. Use boosting, or "
                "one process."
            )
        folds, models, seed = batch.folds, batch.candidates, self._seed()
        for rows in folds if self._criterion() == POISSON else ():
            for target in rows.target.reshape(len(rows), -1).T:
                TweedieLoss(1).check_target(target)
        binned, bins = self._bin(folds, sign=1)
        done, groups, jobs = self._size() if self._is_warm() else 0, prefix_groups(models), []
        for fold, rows in enumerate(folds):
            for group in groups:
                model = models[group[-1]]
                limits = model._limits(fold, len(rows), rows.width)
                lengths = {index: int(models[index].n_estimators) - done for index in group}
                costs = model._cut_cost(), model.min_impurity_decrease
                jobs.append(ForestJob(fold, limits, *costs, lengths, model.ccp_alpha))
        sizes = [size for rows in folds if (size := self._sample_size(len(rows)))]
        weights = [self._row_weights(rows) for rows in folds]
        sampling = Sampling(weights, sizes or None, self.min_weight_fraction_leaf)
        grower = ForestGrower(batch, bins, sampling, self._criterion())
        trees, indices = yield from grower.grow(jobs, seed, done)
        zeros = trees.value.new_zeros(trees.value.shape[1])
        ensembles: list[list[Ensemble]] = [[] for _ in folds]
        for job, own in zip(jobs, indices, strict=True):
            ensembles[job.fold].append(Ensemble(own, zeros, job.wanted(batch.dropped)))
        edges, readers = [fold.edges for fold in binned], [fold.reader for fold in binned]
        link, make_state = partial(average, classes=batch.class_count), self._state_maker(seed)
        return FittedTrees(trees, ensembles, edges, readers, len(models), link, make_state)


class BaggedTrees(AveragedTrees):
    """A forest whose trees each draw a bootstrap sample."""

    _batched = (*AveragedTrees._batched, "n_estimators", "extra_trees")
    _prefix = "n_estimators"
    state_: ForestState
    max_samples: float | None
    bootstrap: bool = True
    oob_score: Any = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to ``X`` and ``y``. Rows of weight zero are left out, and are NaN out of bag.

        Parameters
        ----------
        groups : array-like of shape (n_samples,), default=None
            Each row's group, which any split within the fit keeps whole. Without it, the copies
            of a row stay together.
        """
        super().fit(X, y, sample_weight, groups)
        if sample_weight is not None and self.state_.oob_output is not None:
            known = torch.as_tensor(self.state_.oob_output)
            kept = to_tensor(read_weights(sample_weight, len(as_table(X))) > 0, known.device)
            every = known.new_full((len(kept), *known.shape[1:]), torch.nan)
            every[kept] = known
            self.state_ = replace(self.state_, oob_output=like_input(every, X))
        return self

    def _sample_size(self, rows: int) -> int | None:
        return options.as_count(self.max_samples or 1.0, rows) if self.bootstrap else None

    def _weights(self, rows: Rows, train_count: int | None = None) -> Tensor:
        # Rows are drawn in proportion to their weights, so every sample is balanced as well.
        is_by_sample = self.class_weight == "balanced_subsample"
        return class_weighted("balanced" if is_by_sample else self.class_weight, rows, train_count)

    def _saved_params(self) -> dict[str, Any]:
        return super()._saved_params() | ({"oob_score": True} if callable(self.oob_score) else {})

    def _seed(self) -> int:
        return self.state_.seed if self._is_warm() else super()._seed()

    def _state_maker(self, seed: int) -> Callable[..., TreeState]:
        return partial(ForestState, seed=seed)

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("n_estimators", self.n_estimators, 1)
        check_choice("bootstrap", self.bootstrap, (True, False))
        if not callable(self.oob_score):
            check_choice("oob_score", self.oob_score, (True, False))
        if self.max_samples is not None:
            options.check_count_or_share("max_samples", self.max_samples, 1)
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise InputError("oob_score and max_samples need bootstrap=True.")

    def _adopt(self, state: Any, rows: Rows, X: Any) -> None:
        score = output = None
        if self.oob_score:
            features, samples = self._as_trained(rows), self._samples(state, rows)
            score, output = score_out_of_bag(state, rows, features, samples, self.oob_score)
        super()._adopt(replace(state, oob_score=score, oob_output=output), rows, X)

    def _as_trained(self, rows: Rows) -> Matrix:
        """The training rows as the trees read them, with no row's category telling its target."""
        return self._bin([rows], sign=1)[0][0].as_trained(rows)

    def _samples(self, state: ForestState, rows: Rows) -> Iterator[Sample]:
        size = self._sample_size(len(rows)) or len(rows)
        return redraw_samples(state, rows, self._row_weights(rows), size)
