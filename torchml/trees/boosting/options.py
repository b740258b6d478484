"""The options of gradient boosting: checking them, and settling those that are left open."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar

from torchml import ops
from torchml.base.estimators.batch import Batch, prefix_groups
from torchml.base.estimators.drop_in import Only
from torchml.base.estimators.unused import changed_options, refuse_unused
from torchml.core.devices import is_gpu, resolve_device
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.losses import Loss
from torchml.ops.cuda.boosting import MOST_CALL_BYTES, SCORE_BYTES
from torchml.ops.layout import MIN_LEAF
from torchml.ops.rounds import SKETCH_WIDTH
from torchml.trees.boosting.defaults import Defaults, default_l2, defaults_for
from torchml.trees.boosting.early_stopping import EarlyStopping
from torchml.trees.boosting.training import MOST_ROUNDS_TO_PAUSE, TRIAL_VALIDATION_SHARE, Booster
from torchml.trees.inspection.methods import ExplainableTrees
from torchml.trees.state import BoostingState

# The most rounds to find, and the most that the default rates of all of them may add up to.
_MOST_ROUNDS, _MOST_TOTAL_RATE = 2000, 100
_PATIENCE = 40  # rounds, which at the default rates is enough to outlast the loss's noise
# Trials find the number of rounds. Too few rows tell nothing, and many need only one split; a
# row of many classes counts for more.
_ROWS_FOR_TRIALS, _ROWS_FOR_ONE_TRIAL, _MOST_TRIALS = 100, 10_000, 5
_STOPPING_RULE = "n_iter_no_change", "tol"
_MULTI_STRATEGIES = "auto", "one_output_per_tree", "multi_output_tree"
_UNSAVED_LOSS = "custom"  # what a model file holds in place of a loss function


class BoostingOptions(ExplainableTrees):
    """What the options of a boosted estimator ask for."""

    _batched = (
        *("n_estimators", "max_iter", "learning_rate", "l2_regularization", "subsample"),
        *("max_depth", "max_leaf_nodes", "min_samples_leaf", "min_samples_split", "max_features"),
        *("extra_trees", "random_strength", "min_impurity_decrease"),
    )
    _prefix = "n_estimators"
    _only: ClassVar[dict[str, Only]] = {
        "criterion": Only(
            ("squared_error", "friedman_mse", "deprecated"), "Splits always follow the loss."
        ),
        "init": Only((None,), "Fit that model first, and boost what it leaves of the target."),
        "ccp_alpha": Only((0,), "Use min_impurity_decrease or max_leaf_nodes for smaller trees."),
        "scoring": Only(("loss",), "Rounds are compared by the loss. Use a search for a score."),
    }
    state_: BoostingState

    loss: Any
    n_estimators: int | None
    max_iter: int | None
    learning_rate: float | None
    l2_regularization: float | None
    subsample: float
    early_stopping: bool | str
    validation_fraction: float
    n_iter_no_change: int | None
    tol: float
    multi_strategy: str

    @abstractmethod
    def _loss(self, classes: int, targets: int = 1) -> Loss:
        """The loss that the options name."""

    def _saved_params(self) -> dict[str, Any]:
        return super()._saved_params() | ({"loss": _UNSAVED_LOSS} if callable(self.loss) else {})

    def _length(self) -> Any:
        return self.n_estimators or self.max_iter

    def _size(self) -> int:
        return self.state_.n_iter

    def _check_options(self) -> None:
        super()._check_options()
        if self.loss == _UNSAVED_LOSS:
            raise InputError("A model file keeps no loss function. Set loss again before fitting.")
        for name in ("n_estimators", "max_iter", "n_iter_no_change"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if self.n_estimators and self.max_iter:
            raise InputError("n_estimators and max_iter are both the number of rounds. Give one.")
        if not self._length() and self._is_warm():
            raise InputError("A warm start needs n_estimators, the number of rounds to reach.")
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, 0, ends="()")
        if self.l2_regularization is not None:
            check_number("l2_regularization", self.l2_regularization, 0)
        check_number("subsample", self.subsample, 0, 1, "(]")
        if self.random_strength is not None:
            check_number("random_strength", self.random_strength, 0)
        check_choice("early_stopping", self.early_stopping, ("auto", True, False))
        if self.validation_fraction is None:
            raise InputError(
                "Boosting does not stop by the training loss, as validation_fraction=None asks. "
                "Give a share of the rows to hold out, or X_val and y_val."
            )
        check_number("validation_fraction", self.validation_fraction, 0, 1, "()")
        check_choice("multi_strategy", self.multi_strategy, _MULTI_STRATEGIES)
        check_number("tol", self.tol, 0)
        if not self.early_stopping:
            refuse_unused(self, "validation_fraction", *_STOPPING_RULE, needs="early_stopping")

    def _check_depth(self) -> None:
        if isinstance(self.max_depth, str):
            check_choice("max_depth", self.max_depth, ["auto"])
        else:
            super()._check_depth()

    def _holds_out(self) -> bool:
        """Whether rows are set aside for good, as with "auto" where an option needs them."""
        if self.early_stopping == "auto":
            has_no_trials = self._length() and self.n_iter_no_change
            return bool(has_no_trials or changed_options(self, "validation_fraction"))
        return bool(self.early_stopping)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        # The trials together seldom grow more rounds than one fit may.
        rounds = int(self._length() or 2 * self._most_rounds(rows, outputs))
        choices = [self._variant(own) for own in self._open_options(rows, outputs)]
        if not is_gpu(resolve_device(self.device)):
            return 80 * outputs * rows + rounds * choices[0]._round_bytes(rows, outputs)
        # A GPU holds only the rounds between two pauses, but those of all trials at once.
        trials = 0 if self._length() or self._holds_out() else self._trial_count(rows, outputs)
        share = TRIAL_VALIDATION_SHARE if trials else self.validation_fraction * self._holds_out()
        trees, boosters = self._trees_per_round(outputs), max(1, trials * len(choices))
        sketch, limits = min(outputs // trees, SKETCH_WIDTH), choices[0]._limits(0, rows, width)
        row_bytes = 24 * outputs + 16 + 8 * (sketch + 1) * (sketch > 1)
        growing = row_bytes * rows + trees * ops.tree_bytes(limits, rows, sketch)
        scoring = SCORE_BYTES * outputs * round(share * rows)
        each = max(scoring, choices[0]._round_bytes(rows, outputs))  # one is freed before the other
        held = min(rounds, MOST_ROUNDS_TO_PAUSE) * each
        return boosters * growing + min(boosters * held, MOST_CALL_BYTES)

    def _round_bytes(self, rows: int, outputs: int) -> int:
        return (56 * self._trees_per_round(outputs) + 16 * outputs) * self._most_nodes(rows)

    def _trial_count(self, rows: int, classes: int) -> int:
        """On how many splits to find the rounds and leaves: the fewer the rows, the more."""
        if rows < _ROWS_FOR_TRIALS or not self.early_stopping:
            return 0
        return min(_MOST_TRIALS, math.ceil(_ROWS_FOR_ONE_TRIAL / rows / max(1, classes / 2)))

    def _trees_per_round(self, outputs: int) -> int:
        if self.multi_strategy == "auto" and self._is_warm():
            return self.state_.trees_per_round
        return outputs if self.multi_strategy == "one_output_per_tree" else 1

    def _defaults(self, rows: int, outputs: int) -> list[Defaults]:
        leaf_values = outputs // self._trees_per_round(outputs)
        return defaults_for(not self._length(), rows, leaf_values)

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

    def _booster(
        self, fold: int, shape: tuple[int, int], loss: Loss, is_even: bool, **chosen: Any
    ) -> Booster:
        """The booster for a fold of that ``shape``, with ``chosen`` values for the open options.

        ``is_even`` says that all rows weigh the same.
        """
        settled: Any = self._variant(chosen)
        limits, share = settled._limits(fold, *shape), self.min_weight_fraction_leaf
        if is_even:
            limits[MIN_LEAF] = max(limits[MIN_LEAF], math.ceil(share * self.subsample * shape[0]))
        leaf_values = loss.outputs // self._trees_per_round(loss.outputs)
        return Booster(
            fold,
            limits,
            settled._cut_cost(),
            self.min_impurity_decrease,
            lengths={},
            training_set=fold,
            learning_rate=settled.learning_rate,
            l2=math.nan if self.l2_regularization is None else self.l2_regularization,
            l2_rows=default_l2(leaf_values),
            subsample=self.subsample,
            min_weight=0 if is_even else share * leaf_values,
            stopping=EarlyStopping(self.n_iter_no_change or _PATIENCE, self.tol),
            chosen=chosen,
        )

    def _found(self, rounds: int, booster: Booster) -> dict[str, Any]:
        """The parameters that give so many ``rounds`` of ``booster`` again, with no stopping."""
        found: dict[str, Any] = {"max_iter" if self.max_iter else "n_estimators": rounds}
        if self.n_iter_no_change and self.early_stopping == "auto":
            found["n_iter_no_change"] = None
        return found if self._length() else found | booster.chosen  # a length changes defaults


def plan_races(
    batch: Batch, sizes: Sequence[int], loss: Loss, done: int, is_even: bool
) -> list[list[Booster]]:
    """For each fold, of so many rows, and each group of candidates that share their rounds: the
    usual booster, and then any that trials may prefer. They have ``done`` rounds already.

    Training sets are numbered by fold, and again for any candidates that alone hold rows out.
    """
    models, groups, races = batch.candidates, prefix_groups(batch.candidates), list[list[Booster]]()
    all_hold_out = all(model._holds_out() for model in models)
    for fold, (rows, size) in enumerate(zip(batch.folds, sizes, strict=True)):
        for group in groups:
            model, shape = models[group[-1]], (size, rows.width)
            most = model._most_rounds(size, loss.outputs)
            lengths = {index: int(models[index]._length() or most) - done for index in group}
            training_set = fold + len(sizes) * (model._holds_out() and not all_hold_out)
            race = [
                model._booster(fold, shape, loss, is_even, **chosen)
                for chosen in model._open_options(size, loss.outputs)
            ]
            race = [replace(own, lengths=lengths, training_set=training_set) for own in race]
            if batch.held_out and fold:  # the folds of a candidate stop together
                race[0] = replace(race[0], stopping=races[-len(groups)][0].stopping)
            races.append(race)
    return races
