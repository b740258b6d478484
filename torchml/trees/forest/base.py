"""What single trees and forests share. A single tree is a forest of one, with no bootstrap."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from torchml.base.data.inputs import as_table
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import prefix_groups
from torchml.base.estimators.model import Fits
from torchml.core import processes
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import Progress
from torchml.core.random import draw, resolve_seed
from torchml.core.sparse import Matrix
from torchml.core.tensors import like_input, to_tensor
from torchml.core.vectors import read_weights
from torchml.core.warnings import warn
from torchml.metrics.formulas import pointwise
from torchml.trees import options
from torchml.trees.forest.grower import Sampling, bootstrap, grow_independent_trees
from torchml.trees.inspection.methods import ExplainedTrees
from torchml.trees.predictor import Ensemble, add_trees

_OUT_OF_BAG = ("oob_prediction_", "oob_decision_function_")


class AveragedTrees(ExplainedTrees):
    _batched: ClassVar[tuple[str, ...]] = (
        *("max_depth", "max_leaf_nodes", "max_features"),
        *("min_samples_split", "min_samples_leaf"),
    )
    min_samples_split: float
    min_weight_fraction_leaf: float

    def _tree_numbers(self) -> range:
        """The trees that the next fit grows."""
        return range(1)

    def _draws(self, rows: int) -> int | None:
        """The size of each tree's bootstrap sample."""
        return None

    def _seed(self) -> int:
        return resolve_seed(self.random_state)

    def _check_options(self) -> None:
        super()._check_options()
        options.check_count_or_share("min_samples_split", self.min_samples_split, 2)
        check_number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0, 0.5, "[]")

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return len(self._tree_numbers()) * self._most_nodes(rows) * 2 * (52 + 8 * outputs)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> Fits:
        if processes.count() > 1:
            raise InputError(
                f"{type(self).__name__} cannot share its rows among processes. Use boosting, or "
                "one process."
            )
        (binned, bins), device = self._bin(folds, sign=1), folds[0].source.device
        runs = prefix_groups(candidates)
        longest = [candidates[run[-1]] for run in runs]
        limits = [
            model._limits(fold, len(rows), rows.width, model.min_samples_split)
            for fold, rows in enumerate(folds)
            for model in longest
        ]
        spans = [model._tree_numbers() for model in longest] * len(folds)
        counts = list(map(len, spans))
        repeats = torch.tensor(counts, device=device)
        each_tree = torch.tensor(limits, device=device).repeat_interleave(repeats, dim=0)
        numbers = torch.cat([torch.arange(span.start, span.stop, device=device) for span in spans])
        draws = [count for rows in folds if (count := self._draws(len(rows)))]
        weights = [self._weights(rows) for rows in folds]
        sampling = Sampling(weights, draws or None, self.min_weight_fraction_leaf)
        keys = draw(self._seed(), numbers)
        trees = grow_independent_trees(folds, bins, each_tree, keys, classes, sampling, progress)
        own = iter(torch.arange(len(keys), device=device).split(counts))
        zeros = trees.value.new_zeros(trees.value.shape[1])
        lengths = [{p: len(candidates[p]._tree_numbers()) for p in run} for run in runs]
        ensembles = [[Ensemble(trees, next(own), zeros, run) for run in lengths] for _ in folds]
        return self._fits(ensembles, binned, classes)

    def _finish(self, totals: Tensor, trees: Any, classes: int) -> Tensor:
        mean = totals / trees
        return torch.cat([1 - mean, mean], dim=1) if classes == 2 else mean

    def _tree_share(self) -> float:
        return 1 / len(self._forest)


class BaggedTrees(AveragedTrees):
    _batched = (*AveragedTrees._batched, "n_estimators")
    _prefix = "n_estimators"
    n_estimators: int
    max_samples: float | None
    bootstrap: bool = True
    oob_score: bool = False
    _key: int

    def _tree_numbers(self) -> range:
        return range(len(self._forest) if self._is_warm() else 0, self.n_estimators)

    def _draws(self, rows: int) -> int | None:
        return options.as_count(self.max_samples or 1.0, rows) if self.bootstrap else None

    def _seed(self) -> int:
        return self._key if hasattr(self, "_key") else super()._seed()

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("n_estimators", self.n_estimators, 1)
        for name in ("bootstrap", "oob_score"):
            check_choice(name, getattr(self, name), (True, False))
        if self.max_samples is not None:
            options.check_count_or_share("max_samples", self.max_samples, 1)
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise InputError("oob_score and max_samples need bootstrap=True.")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to ``X`` and ``y``. Rows of weight zero are left out, and are NaN out of bag."""
        super().fit(X, y, sample_weight)
        for name in _OUT_OF_BAG if sample_weight is not None else ():
            if hasattr(self, name):
                known = torch.as_tensor(getattr(self, name))
                kept = to_tensor(read_weights(sample_weight, len(as_table(X))) > 0, known.device)
                every = known.new_full((len(kept), *known.shape[1:]), torch.nan)
                every[kept] = known
                setattr(self, name, like_input(every, X))
        return self

    def _fit_rows(self, rows: Rows, X: Any) -> None:
        # Kept, so that the samples can be drawn again whatever ``random_state`` is.
        if not self._is_warm():
            self._key = resolve_seed(self.random_state)
        if not self._is_warm() or self._still_to_grow(self.n_estimators, len(self._forest), rows):
            super()._fit_rows(rows, X)
        for name in ("oob_score_", *_OUT_OF_BAG):
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(rows, X)

    def _as_trained(self, rows: Rows) -> Matrix:
        """The training rows as the trees read them, with no row's category telling its target."""
        return self._bin([rows], sign=1)[0][0].as_trained(rows.features())

    def _samples(self, rows: Rows) -> Iterator[Tensor]:
        """How often (N,) each tree drew each row."""
        size, draws = rows.target.new_tensor([[len(rows)], [self._draws(len(rows))]]).long()
        for tree in range(len(self._forest)):
            yield bootstrap(size.new_tensor([draw(self._key, tree)]), size, draws, len(rows))[0]

    def _score_out_of_bag(self, rows: Rows, X: Any) -> None:
        features, classes = self._as_trained(rows), self._class_count()
        totals = rows.weights.new_zeros(len(rows), len(self._baseline))
        votes = torch.zeros_like(totals[:, :1])
        for tree, counts in enumerate(self._samples(rows)):
            unseen = (counts == 0).nonzero()[:, 0]
            if len(unseen):
                values = torch.zeros_like(totals[unseen])
                add_trees(features[unseen], self._forest, range(tree, tree + 1), values)
                totals[unseen] += values
                votes[unseen] += 1
        output, known = self._finish(totals, votes, classes), votes[:, 0] > 0
        if not known.all():
            message = f"{int((~known).sum())} rows were in every tree's sample, so their out-of-bag"
            warn(f"{message} prediction is NaN. Use more trees.")
        truth, weights = rows.target[known], rows.weights[known]
        if not len(truth):
            self.oob_score_ = torch.nan
        elif classes:
            self.oob_score_ = float(pointwise.accuracy(truth, output[known].argmax(1), weights))
        else:
            truth = truth.reshape(len(truth), -1).T
            self.oob_score_ = float(
                pointwise.r2(truth, output[known].T, weights.expand_as(truth)).mean()
            )
        name = "oob_decision_function_" if classes else "oob_prediction_"
        setattr(self, name, like_input(output.squeeze(1), X))
