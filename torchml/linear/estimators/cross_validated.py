"""What the estimators that choose their own penalty share: all folds and strengths as one batch."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from torchml.base.batch_scores import score_batch
from torchml.base.data.inputs import as_table, read_target
from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Classifier
from torchml.base.folds import Fold, SharedTable
from torchml.base.problem import Problem
from torchml.base.splits import read_splits
from torchml.core.devices import batch_bytes, slices
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import silent
from torchml.core.sparse import Sparse, dense
from torchml.core.tensors import like_input, to_numpy
from torchml.core.vectors import read_weights
from torchml.core.warnings import warn
from torchml.linear.estimators.base import LinearModel
from torchml.metrics.scoring import BY_SCORER, Metric


class TunedModel(LinearModel):
    cv: Any
    # At the chosen mix of penalties: the strengths (H,), their coefficients (H, K * D) on all
    # rows, their scores (H, F), and names for the plots.
    _strengths_tried: np.ndarray
    _path: Sparse
    _scores: np.ndarray
    _labels_of_axes: list[str]
    _best: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty by cross-validation, and fit all rows with it."""
        self._fitting(lambda: self._tune(X, y, sample_weight, groups), X)
        return self

    @property
    def coef_path_(self) -> Any:
        """The coefficients on all rows at each strength, which is the last axis."""
        self._check_fitted()
        path = dense(self._path).T.reshape(*self.coef_.shape, -1)
        return like_input(path, self.coef_)

    def plot_path(self, ax: Any = None) -> Any:
        """Draw each coefficient against the penalty. Returns the Matplotlib axes."""
        from torchml.report.linear_plots import coefficient_paths

        self._check_fitted()
        names = [column.name for column in self._columns()]
        if self.coef_.ndim > 1 and len(self.coef_) > 1:
            outputs = getattr(self, "classes_", range(len(self.coef_)))
            names = [f"{name} ({output})" for output in outputs for name in names]
        path = to_numpy(dense(self._path))
        return coefficient_paths(
            self._strengths_tried, path, names, self._best, self._labels_of_axes[0], ax
        )

    def plot_scores(self, ax: Any = None) -> Any:
        """Draw the cross-validated score against the penalty. Returns the Matplotlib axes."""
        from torchml.report.linear_plots import tuning_curve

        self._check_fitted()
        parameter, metric = self._labels_of_axes
        return tuning_curve(self._strengths_tried, self._scores, self._best, parameter, metric, ax)

    def _can_batch(self) -> bool:
        return False

    @abstractmethod
    def _choose(self, whole: Rows, folds: list[Fold], X: Any) -> None:
        """Score the candidates on ``folds``, and become the best one, fitted to ``whole``."""

    def _needs_folds(self, table: Any) -> bool:
        return True

    def _tune(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self._check_options()
        table, classify = as_table(X), isinstance(self, Classifier)
        target = read_target(y, len(table), classify, self._takes_targets)
        weights = read_weights(sample_weight, len(table))
        kept, splits = np.flatnonzero(weights), []
        target.among(kept).check_learnable()
        if self._needs_folds(table):
            splits = read_splits(self.cv, table, target.values, classify, groups, weights)
        elif groups is not None:
            warn(
                "groups is ignored when each row is left out in turn. Pass cv=GroupKFold().",
            )
        self._learn_columns(table)
        problem = Problem(table, y, target, weights, [*splits, (kept, kept)])
        *folds, whole = SharedTable(problem, table, self).folds(range(len(problem.splits)))
        self._choose(whole.train, folds, X)

    def _score_grid(
        self, grid: Sequence[Sequence[LinearModel]], whole: Rows, folds: list[Fold], metric: Metric
    ) -> tuple[np.ndarray, list[Sparse]]:
        """For a ``grid`` of mixes by strengths, signed scores (M, H, F) and each mix's path."""
        models = [model for mix in grid for model in mix]
        scores, paths = np.empty((len(models), len(folds))), []
        everything = Fold(len(folds), whole, whole, None, 0)
        outputs = max(1, *(f.test.class_count for f in folds))
        budget = 2 * batch_bytes(whole.target.device)
        own_bytes = models[0]._fit_bytes(len(whole), whole.width, outputs)
        own_bytes += 32 * outputs * max(len(fold.test) for fold in folds)
        fold_bytes = models[0]._fold_bytes(len(whole), whole.stored_width)
        for some in slices(len(models), own_bytes, budget):
            size = fold_bytes + own_bytes * len(models[some])
            for classes in dict.fromkeys(fold.train.class_count for fold in [*folds, everything]):
                alike = [fold for fold in [*folds, everything] if fold.train.class_count == classes]
                for part in (alike[run] for run in slices(len(alike), size, budget)):
                    fits = models[0]._fit_batch(
                        [f.train for f in part], models[some], classes, silent
                    )
                    if part[-1] is everything:
                        paths.append(Sparse.of(fits.coef[-1].flatten(1)))
                        part.pop()
                    if part:
                        found = score_batch(fits, part, [metric], len(models[some]), outputs, True)
                        scores[some, [fold.number for fold in part]] = found[0]
        path, count = Sparse.stacked(paths), len(grid[0])
        by_mix = [path[first : first + count] for first in range(0, len(models), count)]
        return scores.reshape(len(grid), count, -1), by_mix

    def _become(self, model: LinearModel, whole: Rows, X: Any) -> None:
        self._adopt(model._fit_batch([whole], [model], whole.class_count, silent), whole, X)

    def _keep_path(
        self, strengths: Any, path: Sparse, scores: np.ndarray, best: int, *labels: str
    ) -> None:
        self._strengths_tried, self._path, self._scores = np.array(strengths), path, scores
        self._best, self._labels_of_axes = best, list(labels)

    def _is_sound(self) -> bool:
        return self._path.is_sound()


def best_of(scores: np.ndarray) -> tuple[int, int]:
    """The first mix and strength with the greatest mean of ``scores`` (M, H, F)."""
    means = scores.mean(2)
    if np.isnan(means).all():
        raise InputError(
            "Every candidate scored NaN on some fold. Use fewer folds, or another scoring."
        )
    return divmod(int(np.nanargmax(means)), means.shape[1])


def read_scoring(scoring: str, classes: int) -> Metric:
    check_choice("scoring", scoring, BY_SCORER)
    BY_SCORER[scoring].check_suits(classes)
    return BY_SCORER[scoring]


def read_values(name: str, given: Any, low: float, high: float, ends: str) -> list[float]:
    """The numbers of an option that is one or several."""
    values = to_numpy(given).ravel().tolist()
    if not values:
        raise InputError(f"{name} is empty.")
    for value in values:
        check_number(f"Each of {name}", value, low, high, ends)
    return list(map(float, values))


def is_count(name: str, given: Any) -> bool:
    """Whether an option says how many values to try, and not which."""
    if np.ndim(to_numpy(given)):
        return False
    check_integer(f"{name}, if not a list,", given, 1, 10_000)
    return True
