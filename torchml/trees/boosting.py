"""Gradient boosting."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchml.base.batches import shared_runs
from torchml.base.estimator import as_output
from torchml.base.model import Classifier, Fits, Regressor
from torchml.base.rows import Rows
from torchml.core.devices import DeviceLike
from torchml.core.errors import check_choice, check_integer, check_number
from torchml.core.progress import Progress
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.losses import default_loss
from torchml.trees.binning import bin_folds
from torchml.trees.fits import Ensemble
from torchml.trees.model import TreeModel
from torchml.trees.rounds import Booster, Stopping, boost

_ROWS_TO_STOP_EARLY = 10_000
_VALIDATION = 2**31  # the counter of the seed for the validation rows; trees use the lower ones


class _Boosting(TreeModel):
    _batched = (
        *("n_estimators", "learning_rate", "max_depth"),
        *("min_samples_leaf", "l2_regularization", "max_features"),
    )
    _prefix = "n_estimators"

    def __init__(
        self,
        *,
        n_estimators: int = 200,
        learning_rate: float = 0.1,
        max_depth: int | None = 6,
        min_samples_leaf: float = 20,
        l2_regularization: float = 0.0,
        max_features: float | str | None = 1.0,
        max_bins: int = 255,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 0.0,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.random_state = random_state
        self.device = device

    @property
    def n_iter_(self) -> int:
        """The number of rounds that the model keeps."""
        return len(self._forest) // len(self._baseline)

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("n_estimators", self.n_estimators, 1)
        check_number("learning_rate", self.learning_rate, 0, ends="()")
        check_number("l2_regularization", self.l2_regularization, 0)
        check_choice("early_stopping", self.early_stopping, ("auto", True, False))
        check_number("validation_fraction", self.validation_fraction, 0, 1, "()")
        check_integer("n_iter_no_change", self.n_iter_no_change, 1)
        check_number("tol", self.tol, 0)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return outputs * (80 * rows + 72 * int(self.n_estimators) * self._most_nodes(rows))

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> Fits:
        binned, loss = bin_folds(folds, self.max_bins), default_loss(classes)
        seed, runs = resolve_seed(self.random_state), shared_runs(candidates)
        aside = [self._validation_rows(rows, classes, draw(seed, _VALIDATION)) for rows in folds]
        stopping = Stopping(aside, self.n_iter_no_change, self.tol)
        boosters = [
            Booster(
                fold,
                model._limits(fold, len(rows), rows.width),
                int(model.n_estimators),
                model.learning_rate,
                model.l2_regularization,
            )
            for fold, rows in enumerate(folds)
            for model in (candidates[run[-1]] for run in runs)
        ]
        trees, owner, baselines = boost(
            folds, binned.bins, boosters, loss, stopping, seed, progress
        )
        own = owner.argsort(stable=True).split(owner.bincount().tolist())
        ensembles: list[list[Ensemble]] = [[] for _ in folds]
        for number, booster in enumerate(boosters):
            lengths = {
                place: loss.outputs * booster.best_round(candidates[place].n_estimators, stopping)
                for place in runs[number % len(runs)]
            }
            edges = binned.edges[booster.fold]
            ensembles[booster.fold].append(
                Ensemble(trees, own[number], edges, baselines[number], lengths)
            )
        return self._fits(ensembles, folds, classes)

    def _validation_rows(self, rows: Rows, classes: int, key: int) -> Tensor:
        """A random share of the training rows, drawn evenly from the classes."""
        turn = torch.arange(len(rows), device=rows.target.device)
        auto = self.early_stopping == "auto"
        if not (len(rows) > _ROWS_TO_STOP_EARLY if auto else self.early_stopping):
            return turn[:0]
        group = rows.target.long() if classes else torch.zeros_like(turn)
        keys, order = ((group << 32) + draw(key, turn)).sort(stable=True)
        passed = (turn.double() * self.validation_fraction).floor()
        # The first row of each class stays, so that the trees see every class.
        chosen = (passed.diff() > 0) & ((keys >> 32).diff() == 0)
        return order[1:][chosen].sort().values

    def _finish(self, totals: Tensor, trees: int, classes: int) -> Tensor:
        return default_loss(classes).link(totals.T).T


class GradientBoostingRegressor(Regressor, _Boosting):
    """Histogram gradient boosting of the squared error.

    With ``early_stopping`` (by default, past 10,000 rows) ``validation_fraction`` of the training
    rows is set aside. Boosting ends once their loss has not fallen by ``tol`` for
    ``n_iter_no_change`` rounds, and the model keeps the ``n_iter_`` rounds up to the best.

    Examples
    --------
    >>> rows = [[x] for x in range(100)]
    >>> GradientBoostingRegressor().fit(rows, [0] * 50 + [10] * 50).predict([[70]]).round(3)
    array([10.])
    """


class GradientBoostingClassifier(Classifier, _Boosting):
    """Histogram gradient boosting of the log loss. It stops early as the regressor does.

    Examples
    --------
    >>> rows = [[x] for x in range(90)]
    >>> GradientBoostingClassifier().fit(rows, [2] * 30 + [7] * 30 + [40] * 30).predict([[45]])
    array([7])
    """

    def decision_function(self, X: Any) -> Any:
        """The log odds of the second class (N,), or a score for each of many (N, classes)."""
        return as_output(self._totals(self._read_fitted(X)).squeeze(1), X)
