"""What the boosted regressor and classifier share."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from torchml.base.data.inputs import as_table, read_target
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import prefix_groups
from torchml.base.estimators.model import Fits
from torchml.base.estimators.table import weighed_rows
from torchml.core import processes
from torchml.core.errors import InputError, check_choice, check_integer, check_number, listing
from torchml.core.progress import Progress, portion, silent
from torchml.core.random import draw, resolve_seed
from torchml.core.sparse import Sparse, stacked
from torchml.core.tensors import to_tensor
from torchml.losses import Loss
from torchml.trees.binning.bins import Binned
from torchml.trees.boosting.training import Booster, Resumed, Task, boost, choose_rounds
from torchml.trees.inspection.methods import ExplainedTrees
from torchml.trees.nodes import on_device
from torchml.trees.predictor import Ensemble, add_trees
from torchml.trees.sampling import held_out

_MOST_ROUNDS = 1000
_ROWS_FOR_TRIALS = 100
_ROWS_FOR_ONE_TRIAL = 10_000
_ROWS_TO_HURRY = 100_000
_VALIDATION = 2**31  # the counter of the seed for the validation rows; trees use the lower ones


class BoostedTrees(ExplainedTrees):
    _batched = (
        *("n_estimators", "learning_rate", "l2_regularization", "subsample"),
        *("max_depth", "max_leaf_nodes", "min_samples_leaf", "max_features"),
    )
    _prefix = "n_estimators"
    loss: Any
    n_estimators: int | None
    learning_rate: float | None
    l2_regularization: float | None
    subsample: float
    early_stopping: bool | str
    validation_fraction: float
    n_iter_no_change: int
    tol: float

    @abstractmethod
    def _loss(self, classes: int) -> Loss:
        """The loss that the options name."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit to ``X`` and ``y``. With ``X_val`` and ``y_val``, those rows decide when to stop."""
        if (X_val is None) != (y_val is None):
            raise InputError("Give both X_val and y_val, or neither.")
        if X_val is None and sample_weight_val is not None:
            raise InputError("sample_weight_val needs X_val and y_val.")
        if X_val is not None and not self.early_stopping:
            raise InputError("X_val serves to stop early, but early_stopping is False.")

        def fit() -> None:
            rows = self._training_rows(X, y, sample_weight)
            if X_val is None:
                self._fit_rows(rows, X)
            else:
                self._fit_rows(
                    self._followed_by(rows, X_val, y_val, sample_weight_val), X, len(rows)
                )

        self._fitting(fit, X)
        return self

    @property
    def n_iter_(self) -> int:
        """The number of rounds that the model keeps."""
        self._check_fitted()
        return len(self._forest) // len(self._baseline)

    def _followed_by(self, rows: Rows, X: Any, y: Any, sample_weight: Any) -> Rows:
        table = as_table(X)
        target = read_target(y, len(table), rows.classes is not None).including(rows.classes)
        if target.classes is not None and len(target.classes) > len(rows.classes):
            raise InputError(f"y_val holds a class that is not among {listing(rows.classes)}.")
        table, kept, weights = weighed_rows(table, sample_weight)
        parts = [rows.source, self._read(table)]
        if isinstance(parts[0], Sparse) != isinstance(parts[1], Sparse):
            raise InputError("X and X_val must both be sparse, or both dense.")
        values, shares = (to_tensor(v, rows.target.device) for v in (target.values[kept], weights))
        return replace(
            rows,
            source=stacked(parts),
            target=torch.cat([rows.target, values]),
            weights=torch.cat([rows.weights, shares]),
        )

    def _check_options(self) -> None:
        super()._check_options()
        if self.loss == "custom":
            raise InputError("A model file keeps no loss function. Set loss again before fitting.")
        if self.n_estimators is not None:
            check_integer("n_estimators", self.n_estimators, 1)
        elif self._is_warm():
            raise InputError("A warm start needs n_estimators, the number of rounds to reach.")
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, 0, ends="()")
        if self.l2_regularization is not None:
            check_number("l2_regularization", self.l2_regularization, 0)
        check_number("subsample", self.subsample, 0, 1, "(]")
        check_choice("early_stopping", self.early_stopping, ("auto", True, False))
        check_number("validation_fraction", self.validation_fraction, 0, 1, "()")
        check_integer("n_iter_no_change", self.n_iter_no_change, 1)
        check_number("tol", self.tol, 0)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return outputs * (
            80 * rows + 72 * int(self.n_estimators or 3 * _MOST_ROUNDS) * self._most_nodes(rows)
        )

    def _fit_rows(self, rows: Rows, X: Any, learned: int | None = None) -> None:
        if not self._is_warm() or self._still_to_grow(self.n_estimators or 0, self.n_iter_, rows):
            self._adopt(self._fit_batch([rows], [self], rows.class_count, silent, learned), rows, X)

    def _fit_batch(
        self,
        folds: Sequence[Rows],
        candidates: Sequence[Any],
        classes: int,
        progress: Progress,
        learned: int | None = None,
    ) -> Fits:
        """Rows after the first ``learned`` are the user's validation set."""
        loss, runs = self._loss(classes), prefix_groups(candidates)
        seed = processes.gathered(resolve_seed(self.random_state))[0]
        if processes.count() > 1 and not loss.is_shareable:
            name = "A loss function" if callable(self.loss) else f"The loss {self.loss!r}"
            raise InputError(
                f"{name} needs all rows in one place, so processes cannot share them. Use another "
                "loss, or one process."
            )
        for rows in folds:
            loss.check_target(rows.target)
        binned, bins = self._bin(folds, -1, learned)
        if bins.is_monotonic and loss.leaf_quantile is not None:
            raise InputError(f"monotonic_cst cannot be kept with the loss {self.loss!r}.")
        tasks = [
            Task(rows.target, self._weights(rows, learned), self._validation(rows, seed, learned))
            for rows in folds
        ]
        resumed = self._resumed(folds[0], binned[0]) if self._is_warm() else None
        done, stopping = resumed.rounds if resumed else 0, (self.n_iter_no_change, self.tol)
        boosters, undecided = [], []
        for fold, rows in enumerate(folds):
            for model in (candidates[run[-1]] for run in runs):
                boosters.append(model._booster(fold, learned or rows.count, rows.width, done))
                if model.n_estimators is None and not tasks[fold].is_watched:
                    undecided.append(boosters[-1])
        if undecided:
            trials = [
                self._trials(rows, task, seed) for rows, task in zip(folds, tasks, strict=True)
            ]
            choose_rounds(undecided, trials, bins, loss, stopping, seed, portion(progress, 0, 0.6))
            progress = portion(progress, 0.6, 0.4)
        trees, owner, baselines = boost(
            tasks, bins, boosters, loss, stopping, seed, resumed, progress
        )
        own = owner.argsort(stable=True).split(owner.bincount().tolist())
        ensembles: list[list[Ensemble]] = [[] for _ in folds]
        for number, booster in enumerate(boosters):
            run = runs[number % len(runs)]
            wanted = {
                place: (candidates[place].n_estimators or booster.rounds) - done for place in run
            }
            lengths = {place: loss.outputs * booster.best_round(n) for place, n in wanted.items()}
            ensembles[booster.fold].append(Ensemble(trees, own[number], baselines[number], lengths))
        return self._fits(ensembles, binned, classes)

    def _resumed(self, rows: Rows, binned: Binned) -> Resumed:
        forest = on_device(self._forest, rows.target.device)
        baseline = rows.target.new_tensor(self._baseline)
        raw = baseline.repeat(len(rows), 1)
        add_trees(binned.as_trained(rows.features()), forest, range(len(forest)), raw)
        return Resumed(self.n_iter_, baseline, raw.T.contiguous())

    def _booster(self, fold: int, rows: int, width: int, done: int) -> Booster:
        l2 = math.nan if self.l2_regularization is None else self.l2_regularization
        slowly = self.n_estimators is None and rows < _ROWS_TO_HURRY
        rate = self.learning_rate or (0.05 if slowly else 0.1)
        rounds = int(self.n_estimators or _MOST_ROUNDS) - done
        rates = [rate, l2, self.subsample]
        return Booster(fold, self._limits(fold, rows, width), rounds, rates)

    def _validation(self, rows: Rows, seed: int, learned: int | None) -> Tensor:
        """The rows that the model itself stops by: the user's, a random share, or none."""
        if learned or self.early_stopping in ("auto", False):
            return torch.arange(learned or len(rows), len(rows), device=rows.target.device)
        return held_out(rows, draw(seed, _VALIDATION), self.validation_fraction, 1)[0]

    def _trials(self, rows: Rows, task: Task, seed: int) -> list[Task]:
        """Splits on which to find the number of rounds: the fewer the rows, the more splits."""
        if rows.count < _ROWS_FOR_TRIALS or not self.early_stopping:
            return []
        count = min(5, math.ceil(_ROWS_FOR_ONE_TRIAL / rows.count))
        sets = held_out(rows, draw(seed, _VALIDATION), 0.2, count)
        return [replace(task, validation=held) for held in sets]

    def _tree_share(self) -> float:
        return 1.0

    def _stages(self, X: Any) -> Iterator[Tensor]:
        """The raw prediction (N, K) after each round."""
        features, forest = self._for_trees(self._read_fitted(X))
        totals = forest.value.new_tensor(self._baseline).repeat(len(features), 1)
        outputs = len(self._baseline)
        for first in range(0, len(forest), outputs):
            add_trees(features, forest, range(first, first + outputs), totals)
            yield totals.clone()
