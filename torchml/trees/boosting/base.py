"""What the boosted regressor and classifier share: fitting a batch, and predicting by stages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.exposure import exposed_weights, read_exposure
from torchml.base.data.inputs import as_table, read_target
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.state import Learned
from torchml.base.estimators.table import weighed_rows
from torchml.base.estimators.unused import refuse_unused
from torchml.core import processes
from torchml.core.errors import InputError, listing
from torchml.core.progress import Steps, rescaled
from torchml.core.random import draw, resolve_seed
from torchml.core.sparse import Sparse, stacked
from torchml.core.tensors import to_tensor
from torchml.losses import Loss, target_for
from torchml.ops.layout import on_device
from torchml.ops.rounds import LOGISTIC, QUANTILE, SQUARED
from torchml.trees.batch import Ensemble, FittedTrees
from torchml.trees.binning.bins import BinnedFold
from torchml.trees.boosting.balance import balanced
from torchml.trees.boosting.options import BoostingOptions, plan_races
from torchml.trees.boosting.training import (
    TRIAL_VALIDATION_SHARE,
    Boosted,
    Booster,
    Trainer,
    TrainingSet,
    WarmStart,
)
from torchml.trees.predictor import add_trees
from torchml.trees.sampling import held_out
from torchml.trees.state import BoostingState, inverse_link

_TRIALS_PROGRESS = 0.6  # about their share of a fit's time
_VALIDATION = 2**31  # the counter of the seed for the validation rows; trees use the lower ones


class Given(NamedTuple):
    """Training or validation rows, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any
    exposure: Any = None


class BoostedTrees(BoostingOptions):
    """An estimator that adds up trees, each fitted to the gradient that the earlier ones leave."""

    n_iter_ = Learned[int]()
    n_estimators_ = Learned[int]("n_iter")
    train_score_ = Learned[np.ndarray]()
    validation_score_ = Learned[np.ndarray]()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit to ``X`` and ``y``. With ``X_val`` and ``y_val``, those rows decide when to stop.

        Parameters
        ----------
        groups : array-like of shape (n_samples,), default=None
            Each row's group, which any split within the fit keeps whole. Without it, the copies
            of a row stay together.
        X_val : table, default=None
            Validation rows, with the columns of ``X``. The trees learn nothing from them.
        y_val : array-like of shape (n_validation_rows,), default=None
            Their target.
        sample_weight_val : array-like of shape (n_validation_rows,), default=None
            Their weights in the validation loss.
        """
        validation = Given(X_val, y_val, sample_weight_val)
        return self._fit_given(Given(X, y, sample_weight), groups, validation)

    def _fit_given(self, train: Given, groups: Any, validation: Given) -> Self:
        if (validation.X is None) != (validation.y is None):
            raise InputError("Give both X_val and y_val, or neither.")
        if validation.X is None and any(own is not None for own in validation):
            name = "exposure_val" if validation.sample_weight is None else "sample_weight_val"
            raise InputError(f"{name} needs X_val and y_val.")
        if validation.X is not None:
            if not self.early_stopping:
                raise InputError("X_val serves to stop early, but early_stopping is False.")
            if (train.exposure is None) != (validation.exposure is None):
                raise InputError("With X_val, give both exposure and exposure_val, or neither.")
            refuse_unused(self, "validation_fraction", needs="X_val=None")

        def fit() -> None:
            rows, train_count = self._training_rows(*train[:3], groups, train.exposure), None
            rows = rows.as_rates()
            if validation.X is not None:
                train_count = len(rows)
                rows = _followed_by(rows, self._validation_rows(rows, validation))
            steps = self._fit_batch(Batch([rows], [self]), train_count, processes.count() == 1)
            self._fit_by(steps, rows, train.X)
            self.state_ = replace(self.state_, has_exposure=train.exposure is not None)

        self._fitting(fit, train.X)
        return self

    def _validation_rows(self, rows: Rows, given: Given) -> Rows:
        """The user's validation rows, read as the training ``rows`` were."""
        table, has_classes = as_table(given.X), rows.classes is not None
        target = read_target(given.y, len(table), has_classes, self._takes_targets)
        target = target.including(rows.classes)
        if target.classes is not None and len(target.classes) > len(rows.classes):
            raise InputError(f"y_val holds a class that is not among {listing(rows.classes)}.")
        if target.values.shape[1:] != rows.target.shape[1:]:
            raise InputError("y_val needs as many targets as y.")
        exposure = read_exposure(given.exposure, len(table))
        weights = exposed_weights(given.sample_weight, exposure, target, given.y)
        table, kept, weights = weighed_rows(table, weights)
        features, device = self._read(table), rows.target.device
        if rows.is_sparse != isinstance(features, Sparse):
            raise InputError("X and X_val must both be sparse, or both dense.")
        values, shares = to_tensor(target.values[kept], device), to_tensor(weights, device)
        exposed = None if exposure is None else to_tensor(exposure[kept], device)
        return Rows(features, None, values, shares, exposure=exposed).as_rates()

    def _fit_batch(
        self, batch: Batch, train_count: int | None = None, keeps_scores: bool = False
    ) -> Steps[FittedTrees]:
        """Fit the batch. Rows after the first ``train_count`` are the user's validation set."""
        batch = batch.as_rates()
        folds, models, classes = batch.folds, batch.candidates, batch.class_count
        counts = list(map(len, folds)) if batch.held_out else [train_count] * len(folds)
        if batch.held_out:
            folds = [
                rows.remember("with held-out rows", partial(_followed_by, rows, held))
                for rows, held in zip(folds, batch.held_out, strict=True)
            ]
        loss = self._loss(classes, folds[0].target.shape[1:].numel())
        seed = processes.gathered(resolve_seed(self.random_state))[0]
        self._check_loss(loss, folds)
        binned, bins = self._bin(folds, -1, counts)
        if loss.leaf_quantiles and bins.is_monotonic:
            raise InputError(f"monotonic_cst cannot be kept with the loss {self.loss!r}.")
        sets = [
            self._training_set(rows, count, holds_out, loss, seed)
            for holds_out in sorted({model._holds_out() for model in models})
            for rows, count in zip(folds, counts, strict=True)
        ]
        warm = self._warm_start_on(folds[0], binned[0]) if self._is_warm() else None
        sizes = [count or rows.count for rows, count in zip(folds, counts, strict=True)]
        done = warm.rounds if warm else 0
        races = plan_races(batch, sizes, loss, done, self._counts_rows(loss, folds))
        boosters = [own[0] for own in races]
        undecided = [
            index
            for index, own in enumerate(boosters)
            if not models[min(own.lengths)]._length() and not sets[own.training_set].has_validation
        ]

        hurry = batch.hurry if batch.held_out else None
        per_round = self._trees_per_round(loss.outputs)
        trainer, start = Trainer(bins, loss, per_round, seed, batch.dropped, hurry), 0.0
        if undecided:
            trial_sets = [self._trial_sets(*pair, seed) for pair in zip(folds, sets, strict=False)]
            trials = trainer.race([races[index] for index in undecided], trial_sets)
            found = yield from rescaled(trials, 0, start := _TRIALS_PROGRESS)
            for index, winner in zip(undecided, found, strict=True):
                boosters[index] = winner
        steps = trainer.boost(sets, boosters, warm, keeps_scores)
        boosted = yield from rescaled(steps, start, 1 - start)

        ensembles, settings = [list[Ensemble]() for _ in folds], dict[int, dict[str, Any]]()
        for index, booster in enumerate(boosters):
            fold, baseline = booster.fold, warm.baseline if warm else boosted.baselines[index]
            wanted, best = booster.wanted(batch.dropped).items(), booster.stopping.best_round
            settings |= {own: models[own]._found(best(most), booster) for own, most in wanted}
            if batch.held_out:
                best = partial(booster.stopping.best_round_without, booster.training_set)
            lengths = {own: per_round * best(most) for own, most in wanted}
            ensemble = Ensemble(boosted.indices[index], baseline, lengths)
            if loss.has_log_link and lengths:
                raw = warm.raw.T.contiguous() if warm else baseline.repeat(len(folds[fold]), 1)
                trained = binned[fold], folds[fold], sets[booster.training_set]
                ensemble = balanced(ensemble, boosted.trees, *trained, raw)
            ensembles[fold].append(ensemble)
        levels = self._quantiles()
        scores = self._scores(loss, boosters[0], boosted) if keeps_scores else {}
        return FittedTrees(
            boosted.trees,
            ensembles,
            edges=[fold.edges for fold in binned],
            readers=[fold.reader for fold in binned],
            candidate_count=len(models),
            link=lambda raw, _: inverse_link(raw, classes, loss.has_log_link, bool(levels)),
            make_state=partial(
                BoostingState, log_link=loss.has_log_link, quantiles=levels, **scores
            ),
            settings=settings,
        )

    def _quantiles(self) -> tuple[float, ...]:
        """The levels to predict, if they were given as a list."""
        return ()

    def _scores(self, loss: Loss, booster: Booster, boosted: Boosted) -> dict[str, Any]:
        """A lone booster's losses by round, with scikit-learn's factors and signs."""
        is_halved = loss.kernel in (SQUARED, LOGISTIC) or self.loss == "absolute_error"
        kept = boosted.train_losses[: booster.stopping.best_round(booster.length())]
        train = np.array(kept) * (2 if is_halved else 1)
        if self._is_warm():
            before = self.state_.train_score
            train = np.r_[np.full(self._size(), np.nan) if before is None else before, train]
        validation = [-loss for own in booster.stopping.losses for loss in own.values()]
        return {"train_score": train, "validation_score": np.array(validation)}

    def _check_loss(self, loss: Loss, folds: Sequence[Rows]) -> None:
        if processes.count() > 1 and not loss.is_shareable:
            name = "A loss function" if callable(self.loss) else f"The loss {self.loss!r}"
            raise InputError(
                f"{name} needs all rows in one place, so processes cannot share them. Use another "
                "loss, or one process."
            )
        for rows in folds:
            loss.check_target(target_for(loss, _targets(rows)))

    def _counts_rows(self, loss: Loss, folds: Sequence[Rows]) -> bool:
        """Whether a share of the weight is one of the rows. If not, Hessians must be weights."""
        if not self.min_weight_fraction_leaf:
            return True
        is_weighted = self.class_weight is not None or any(rows.is_weighted for rows in folds)
        if not any(processes.gathered(is_weighted)):
            return True
        if loss.kernel not in (SQUARED, QUANTILE):
            raise InputError(
                f"With weights and the loss {self.loss!r}, min_weight_fraction_leaf cannot be "
                "kept. Use min_samples_leaf."
            )
        return False

    def _training_set(
        self, rows: Rows, train_count: int | None, holds_out: bool, loss: Loss, seed: int
    ) -> TrainingSet:
        """The rows, and those that the model stops by: the user's, a random share, or none."""
        weights, target = self._weights(rows, train_count), _targets(rows)
        if train_count or not holds_out:
            held = torch.arange(train_count or len(rows), len(rows), device=weights.device)
        else:
            held = held_out(rows, draw(seed, _VALIDATION), self.validation_fraction, 1)[0]
        if len(target) == 1:
            return TrainingSet(target, weights, held)
        units = loss.unit(target[:, :train_count], weights[:train_count])
        units = units.where(units > 0, 1)
        return TrainingSet(target / units[:, None], weights, held, units)

    def _trial_sets(self, rows: Rows, whole: TrainingSet, seed: int) -> list[TrainingSet]:
        """Splits on which to find the rounds and leaves."""
        if not (count := self._trial_count(rows.count, rows.class_count)):
            return []
        splits = held_out(rows, draw(seed, _VALIDATION), TRIAL_VALIDATION_SHARE, count)
        return [replace(whole, validation=held) for held in splits]

    def _check_warm_start(self, rows: Rows) -> None:
        if self.state_.log_link != self._loss(rows.class_count).has_log_link:
            raise InputError("A warm start cannot change between a loss on logarithms and another.")
        super()._check_warm_start(rows)
        if self._trees_per_round(len(self.state_.baseline)) != self.state_.trees_per_round:
            raise InputError("A warm start cannot change multi_strategy. Leave it at 'auto'.")

    def _warm_start_on(self, rows: Rows, binned: BinnedFold) -> WarmStart:
        """The fitted model's raw scores of ``rows``, read as in training."""
        forest = on_device(self.state_.forest, rows.target.device)
        baseline = rows.target.new_tensor(self.state_.start or self.state_.baseline)
        raw = baseline.repeat(len(rows), 1)
        add_trees(binned.as_trained(rows), forest, range(len(forest)), raw)
        return WarmStart(self.state_.n_iter, baseline, raw.T)

    def _staged_raw(self, X: Any) -> Iterator[Tensor]:
        """The raw prediction (N, K) after each round."""
        features = self._read_fitted(X)
        features, forest = self.state_.prepared(features)
        totals = forest.value.new_tensor(self.state_.baseline).repeat(len(features), 1)
        per_round = self.state_.trees_per_round
        for first in range(0, len(forest), per_round):
            add_trees(features, forest, range(first, first + per_round), totals)
            yield totals.clone()


def _targets(rows: Rows) -> Tensor:
    """The targets as (Y, N)."""
    return rows.target.T if rows.target.ndim > 1 else rows.target[None]


def _followed_by(rows: Rows, validation: Rows) -> Rows:
    """The training ``rows``, and after them the ``validation`` rows."""
    return rows.changed(
        source=stacked([rows.features(), validation.features()]),
        index=None,
        target=torch.cat([rows.target, validation.target]),
        weights=torch.cat([rows.weights, validation.weights]),
    )
