"""What the boosted regressor and classifier share."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from torchml.base.data.inputs import as_table, read_target
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, prefix_groups
from torchml.base.estimators.state import Learned
from torchml.base.estimators.table import weighed_rows
from torchml.base.estimators.unused import changed_options, refuse_unused
from torchml.core import processes
from torchml.core.errors import InputError, check_choice, check_integer, check_number, listing
from torchml.core.progress import Steps, rescaled
from torchml.core.random import draw, resolve_seed
from torchml.core.sparse import Sparse, stacked
from torchml.core.tensors import to_tensor
from torchml.losses import Loss
from torchml.ops.layout import on_device
from torchml.trees.batch import Ensemble, FittedTrees
from torchml.trees.binning.bins import BinnedFold
from torchml.trees.boosting.defaults import Defaults, default_l2, defaults_for
from torchml.trees.boosting.early_stopping import EarlyStopping
from torchml.trees.boosting.training import (
    TRIAL_VALIDATION_SHARE,
    Booster,
    Trainer,
    TrainingSet,
    WarmStart,
)
from torchml.trees.inspection.methods import ExplainableTrees
from torchml.trees.predictor import add_trees
from torchml.trees.sampling import held_out
from torchml.trees.state import BoostingState, inverse_link

# The most rounds to find, and the most that the default rates of all of them may add up to.
_MOST_ROUNDS, _MOST_TOTAL_RATE = 2000, 100
# Trials find the number of rounds. Too few rows tell nothing, and many need only one split; a
# row of many classes counts for more.
_ROWS_FOR_TRIALS, _ROWS_FOR_ONE_TRIAL, _MOST_TRIALS = 100, 10_000, 5
_TRIALS_PROGRESS = 0.6  # about their share of a fit's time
_VALIDATION = 2**31  # the counter of the seed for the validation rows; trees use the lower ones
_STOPPING_RULE = "n_iter_no_change", "tol"
_UNSAVED_LOSS = "custom"  # what a model file holds in place of a loss function


class BoostedTrees(ExplainableTrees):
    """An estimator that adds up trees, each fitted to the gradient that the earlier ones leave."""

    _batched = (
        *("n_estimators", "learning_rate", "l2_regularization", "subsample"),
        *("max_depth", "max_leaf_nodes", "min_samples_leaf", "max_features"),
        *("extra_trees", "random_strength"),
    )
    _prefix = "n_estimators"
    state_: BoostingState
    n_iter_ = Learned[int]()

    loss: Any
    n_estimators: int | None
    learning_rate: float | None
    l2_regularization: float | None
    subsample: float
    early_stopping: bool | str
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    multi_strategy: str = "auto"

    @abstractmethod
    def _loss(self, classes: int) -> Loss:
        """The loss that the options name."""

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
        if (X_val is None) != (y_val is None):
            raise InputError("Give both X_val and y_val, or neither.")
        if X_val is None and sample_weight_val is not None:
            raise InputError("sample_weight_val needs X_val and y_val.")
        if X_val is not None and not self.early_stopping:
            raise InputError("X_val serves to stop early, but early_stopping is False.")

        if X_val is not None:
            refuse_unused(self, "validation_fraction", needs="X_val=None")

        def fit() -> None:
            rows, train_count = self._training_rows(X, y, sample_weight, groups), None
            if X_val is not None:
                train_count = len(rows)
                rows = self._with_validation(rows, X_val, y_val, sample_weight_val)
            self._fit_by(self._fit_batch(Batch([rows], [self]), train_count), rows, X)

        self._fitting(fit, X)
        return self

    def _saved_params(self) -> dict[str, Any]:
        return super()._saved_params() | ({"loss": _UNSAVED_LOSS} if callable(self.loss) else {})

    def _with_validation(self, rows: Rows, X: Any, y: Any, sample_weight: Any) -> Rows:
        """``rows``, followed by the user's validation rows."""
        table = as_table(X)
        target = read_target(y, len(table), rows.classes is not None).including(rows.classes)
        if target.classes is not None and len(target.classes) > len(rows.classes):
            raise InputError(f"y_val holds a class that is not among {listing(rows.classes)}.")
        table, kept, weights = weighed_rows(table, sample_weight)
        parts = [rows.source, self._read(table)]
        if isinstance(parts[0], Sparse) != isinstance(parts[1], Sparse):
            raise InputError("X and X_val must both be sparse, or both dense.")
        values, shares = (to_tensor(v, rows.target.device) for v in (target.values[kept], weights))
        return _followed_by(rows, Rows(parts[1], None, values, shares))

    def _check_options(self) -> None:
        super()._check_options()
        if self.loss == _UNSAVED_LOSS:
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
        if self.random_strength is not None:
            check_number("random_strength", self.random_strength, 0)
        check_choice("early_stopping", self.early_stopping, ("auto", True, False))
        check_number("validation_fraction", self.validation_fraction, 0, 1, "()")
        check_integer("n_iter_no_change", self.n_iter_no_change, 1)
        check_number("tol", self.tol, 0)
        if not self.early_stopping:
            refuse_unused(self, "validation_fraction", *_STOPPING_RULE, needs="early_stopping")

    def _check_depth(self) -> None:
        if isinstance(self.max_depth, str):
            check_choice("max_depth", self.max_depth, ["auto"])
        else:
            super()._check_depth()

    def _holds_out(self) -> bool:
        """Whether rows are set aside for good, as with "auto" if their share is given."""
        if self.early_stopping == "auto":
            return bool(changed_options(self, "validation_fraction"))
        return bool(self.early_stopping)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        # The trials together seldom grow more rounds than one fit may.
        rounds = int(self.n_estimators or 2 * self._most_rounds(rows, outputs))
        most_nodes = self._variant(self._open_options(rows, outputs)[0])._most_nodes(rows)
        node_bytes = 56 * self._trees_per_round(outputs) + 16 * outputs
        return 80 * outputs * rows + node_bytes * rounds * most_nodes

    def _trees_per_round(self, outputs: int) -> int:
        if self.multi_strategy == "auto" and self._is_warm():
            return self.state_.trees_per_round
        return outputs if self.multi_strategy == "one_output_per_tree" else 1

    def _defaults(self, rows: int, outputs: int) -> list[Defaults]:
        leaf_values = outputs // self._trees_per_round(outputs)
        return defaults_for(self.n_estimators is None, rows, leaf_values)

    def _most_rounds(self, rows: int, outputs: int) -> int:
        rate = self._defaults(rows, outputs)[0].learning_rate
        return min(_MOST_ROUNDS, round(_MOST_TOTAL_RATE / rate))

    def _open_options(self, rows: int, outputs: int) -> list[dict[str, Any]]:
        """The usual values of the options that the user left open, and any others for trials."""
        choices = list(map(asdict, self._defaults(rows, outputs)))
        names = [n for n in ("learning_rate", "random_strength") if getattr(self, n) is None]
        if self.max_depth == "auto" and self.max_leaf_nodes is None:
            return [{n: own[n] for n in (*names, "max_depth", "max_leaf_nodes")} for own in choices]
        chosen = {name: choices[0][name] for name in names}
        if self.max_depth == "auto":
            chosen |= {"max_depth": Defaults().max_depth, "max_leaf_nodes": self.max_leaf_nodes}
        return [chosen]

    def _fit_batch(self, batch: Batch, train_count: int | None = None) -> Steps[FittedTrees]:
        """Fit the batch. Rows after the first ``train_count`` are the user's validation set."""
        folds, models, classes = batch.folds, batch.candidates, batch.class_count
        counts = list(map(len, folds)) if batch.held_out else [train_count] * len(folds)
        if batch.held_out:
            folds = [
                rows.remember("with held-out rows", partial(_followed_by, rows, held))
                for rows, held in zip(folds, batch.held_out, strict=True)
            ]
        loss, seed = self._loss(classes), processes.gathered(resolve_seed(self.random_state))[0]
        self._check_loss(loss, folds)
        binned, bins = self._bin(folds, -1, counts)
        if bins.is_monotonic and loss.leaf_quantile is not None:
            raise InputError(f"monotonic_cst cannot be kept with the loss {self.loss!r}.")
        sets = [self._training_set(rows, seed, n) for rows, n in zip(folds, counts, strict=True)]
        warm = self._warm_start_on(folds[0], binned[0]) if self._is_warm() else None
        sizes = [count or rows.count for rows, count in zip(folds, counts, strict=True)]
        races = _boosters(batch, sizes, loss.outputs, warm.rounds if warm else 0)
        boosters = [own[0] for own in races]
        undecided = [
            index
            for index, own in enumerate(boosters)
            if models[min(own.lengths)].n_estimators is None and not sets[own.fold].has_validation
        ]

        hurry = batch.hurry if batch.held_out else None
        per_round = self._trees_per_round(loss.outputs)
        trainer, start = Trainer(bins, loss, per_round, seed, batch.dropped, hurry), 0.0
        if undecided:
            trial_sets = [self._trial_sets(*pair, seed) for pair in zip(folds, sets, strict=True)]
            trials = trainer.race([races[index] for index in undecided], trial_sets)
            found = yield from rescaled(trials, 0, start := _TRIALS_PROGRESS)
            for index, winner in zip(undecided, found, strict=True):
                boosters[index] = winner
        boosted = yield from rescaled(trainer.boost(sets, boosters, warm), start, 1 - start)

        ensembles, settings = [list[Ensemble]() for _ in folds], dict[int, dict[str, Any]]()
        for booster, own, baseline in zip(
            boosters, boosted.indices, boosted.baselines, strict=True
        ):
            wanted = booster.wanted(batch.dropped).items()
            lengths = {i: per_round * booster.stopping.best_round(n) for i, n in wanted}
            for index, trees in lengths.items():
                settings[index] = {"n_estimators": trees // per_round}
                if models[index].n_estimators is None:  # giving it would change the defaults
                    settings[index] |= booster.chosen
            if batch.held_out:
                rounds = partial(booster.stopping.best_round_without, booster.training_set)
                lengths = {index: per_round * rounds(most) for index, most in wanted}
            ensembles[booster.fold].append(Ensemble(own, baseline, lengths))
        return FittedTrees(
            boosted.trees,
            ensembles,
            edges=[fold.edges for fold in binned],
            levels=[fold.levels for fold in binned],
            candidate_count=len(models),
            link=lambda raw, _: inverse_link(raw, classes, loss.has_log_link),
            make_state=partial(BoostingState, log_link=loss.has_log_link),
            settings=settings,
        )

    def _check_loss(self, loss: Loss, folds: Sequence[Rows]) -> None:
        if processes.count() > 1 and not loss.is_shareable:
            name = "A loss function" if callable(self.loss) else f"The loss {self.loss!r}"
            raise InputError(
                f"{name} needs all rows in one place, so processes cannot share them. Use another "
                "loss, or one process."
            )
        for rows in folds:
            loss.check_target(rows.target)

    def _booster(
        self,
        fold: int,
        shape: tuple[int, int],
        outputs: int,
        lengths: dict[int, int],
        **chosen: Any,
    ) -> Booster:
        """The booster for a fold of that ``shape``, with ``chosen`` values for the open options."""
        settled: Any = self._variant(chosen)
        return Booster(
            fold,
            settled._limits(fold, *shape),
            settled._cut_cost(),
            lengths,
            training_set=fold,
            learning_rate=settled.learning_rate,
            l2=math.nan if self.l2_regularization is None else self.l2_regularization,
            l2_rows=default_l2(outputs // self._trees_per_round(outputs)),
            subsample=self.subsample,
            stopping=EarlyStopping(self.n_iter_no_change, self.tol),
            chosen=chosen,
        )

    def _training_set(self, rows: Rows, seed: int, train_count: int | None) -> TrainingSet:
        """The rows, and those that the model stops by: the user's, a random share, or none."""
        weights = self._weights(rows, train_count)
        if train_count or not self._holds_out():
            held = torch.arange(train_count or len(rows), len(rows), device=weights.device)
        else:
            held = held_out(rows, draw(seed, _VALIDATION), self.validation_fraction, 1)[0]
        return TrainingSet(rows.target, weights, held)

    def _trial_sets(self, rows: Rows, whole: TrainingSet, seed: int) -> list[TrainingSet]:
        """Splits on which to find the rounds and leaves: the fewer the rows, the more splits."""
        if rows.count < _ROWS_FOR_TRIALS or not self.early_stopping:
            return []
        worth = max(1, rows.class_count / 2)
        count = min(_MOST_TRIALS, math.ceil(_ROWS_FOR_ONE_TRIAL / rows.count / worth))
        splits = held_out(rows, draw(seed, _VALIDATION), TRIAL_VALIDATION_SHARE, count)
        return [replace(whole, validation=held) for held in splits]

    def _size(self) -> int:
        return self.state_.n_iter

    def _check_warm_start(self, rows: Rows) -> None:
        if self.state_.log_link != self._loss(rows.class_count).has_log_link:
            raise InputError("A warm start cannot change between a loss on logarithms and another.")
        super()._check_warm_start(rows)
        if self._trees_per_round(len(self.state_.baseline)) != self.state_.trees_per_round:
            raise InputError("A warm start cannot change multi_strategy. Leave it at 'auto'.")

    def _warm_start_on(self, rows: Rows, binned: BinnedFold) -> WarmStart:
        """The fitted model's raw scores of ``rows``, read as in training."""
        forest = on_device(self.state_.forest, rows.target.device)
        baseline = rows.target.new_tensor(self.state_.baseline)
        raw = baseline.repeat(len(rows), 1)
        add_trees(binned.as_trained(rows.features()), forest, range(len(forest)), raw)
        return WarmStart(self.state_.n_iter, baseline, raw.T.contiguous())

    def _staged_raw(self, X: Any) -> Iterator[Tensor]:
        """The raw prediction (N, K) after each round."""
        features = self._read_fitted(X)
        features, forest = self.state_.prepared(features)
        totals = forest.value.new_tensor(self.state_.baseline).repeat(len(features), 1)
        per_round = self.state_.trees_per_round
        for first in range(0, len(forest), per_round):
            add_trees(features, forest, range(first, first + per_round), totals)
            yield totals.clone()


def _boosters(batch: Batch, sizes: Sequence[int], outputs: int, done: int) -> list[list[Booster]]:
    """For each fold, of so many rows, and each group of candidates that share their rounds: the
    usual booster, and then any that trials may prefer."""
    models, groups, races = batch.candidates, prefix_groups(batch.candidates), list[list[Booster]]()
    for fold, (rows, size) in enumerate(zip(batch.folds, sizes, strict=True)):
        for group in groups:
            model = models[group[-1]]
            most = model._most_rounds(size, outputs)
            lengths = {index: int(models[index].n_estimators or most) - done for index in group}
            race = [
                model._booster(fold, (size, rows.width), outputs, lengths, **chosen)
                for chosen in model._open_options(size, outputs)
            ]
            if batch.held_out and fold:  # the folds of a candidate stop together
                race[0] = replace(race[0], stopping=races[-len(groups)][0].stopping)
            races.append(race)
    return races


def _followed_by(rows: Rows, validation: Rows) -> Rows:
    """The training ``rows``, and after them the ``validation`` rows."""
    return rows.changed(
        source=stacked([rows.features(), validation.features()]),
        index=None,
        target=torch.cat([rows.target, validation.target]),
        weights=torch.cat([rows.weights, validation.weights]),
    )
