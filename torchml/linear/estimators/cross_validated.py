"""What the estimators that choose their penalty by cross-validation share."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from torchml.base.data.groups import Groups, read_groups
from torchml.base.data.inputs import as_table, read_target
from torchml.base.data.rows import Rows
from torchml.base.engine import Dataset, Split, read_splits
from torchml.base.estimators.model import Classifier
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.records import storable
from torchml.core.sparse import Sparse, dense
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.core.vectors import read_weights
from torchml.linear.estimators.base import SummarisedModel
from torchml.linear.estimators.fitted import LinearState
from torchml.linear.estimators.path_search import PathSearch
from torchml.metrics.scoring import BY_NAME, BY_SCORER, Metric, metric_of

_MAX_STRENGTHS = 10_000  # a greater count is surely a mistake for a list
_DEFAULT_FOLDS = 5
# Copies among so small a share of the rows cannot sway the penalty, so the usual folds stay.
_HARMLESS_COPIES = 0.02


@storable
@dataclass(frozen=True, eq=False)
class CrossValidatedPath:
    """The regularisation path at the chosen mix of penalties, with its scores."""

    parameter: str  # "alpha" or "C"
    strengths: np.ndarray  # (H,) its values
    coef: Sparse  # (H, K * D) on all rows
    metric: str
    scores: np.ndarray  # (H, F) as the metric gives them, so that an error is positive
    best: int

    @classmethod
    def of(
        cls, parameter: str, strengths: Any, coef: Sparse, metric: Metric, scores: np.ndarray,
        best: int,
    ) -> Self:  # fmt: skip
        """From signed ``scores``. Those of a user's function stay so, under its scorer's name."""
        name, sign = (metric.name, metric.sign) if metric.name in BY_NAME else (metric.scorer, 1)
        return cls(parameter, np.array(strengths), coef, name, sign * scores, best)


@fitted_state
class CrossValidatedState(LinearState):
    """The chosen model, and the path that it was chosen from."""

    path: CrossValidatedPath

    @property
    def coef_path(self) -> Any:
        """The coefficients on all rows at each strength, which is the last axis."""
        return like_input(dense(self.path.coef).T.reshape(*self.coef.shape, -1), self.coef)

    def is_sound(self) -> bool:
        return self.path.coef.is_sound()


class CrossValidatedModel(SummarisedModel):
    """A linear model that chooses its penalty. A subclass says how, in ``_select``."""

    cv: Any
    state_: CrossValidatedState
    coef_path_ = Learned[Any]()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty by cross-validation, and fit all rows with it.

        Parameters
        ----------
        groups : array-like of shape (n_samples,), default=None
            Each row's group, which the folds keep whole, or which a splitter in ``cv`` reads.
            Without it, the copies of a row stay in one fold.
        """

        def select() -> None:
            search = self._search(X, y, sample_weight, groups)
            self._adopt(self._select(search), search.rows, X)

        self._fitting(select, X)
        return self

    def plot_path(self, ax: Any = None) -> Any:
        """Draw each coefficient against the penalty, and return the axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        """
        from torchml.report.linear_plots import coefficient_paths

        state = state_of(self)
        path, coef = state.path, to_numpy(dense(state.path.coef))
        return coefficient_paths(
            path.strengths, coef, state.coef_names, path.best, path.parameter, ax
        )

    def plot_scores(self, ax: Any = None) -> Any:
        """Draw the cross-validated score against the penalty, and return the axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        """
        from torchml.report.linear_plots import tuning_curve

        path = state_of(self).path
        return tuning_curve(path.strengths, path.scores, path.best, path.parameter, path.metric, ax)

    def _can_batch(self) -> bool:
        return False

    @abstractmethod
    def _select(self, search: PathSearch) -> CrossValidatedState:
        """Score the penalties, and fit the best on all rows."""

    def _needs_folds(self, table: Any) -> bool:
        return True

    def _search(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> PathSearch:
        """Check the options and the input, learn its columns, and split its rows."""
        self._check_options()
        table, classify = as_table(X), isinstance(self, Classifier)
        target = read_target(y, len(table), classify, self._takes_targets)
        weights = read_weights(sample_weight, len(table))
        kept, splits = np.flatnonzero(weights), []
        (weighted := target.among(kept)).check_learnable()
        self._learn_columns(table)
        # The table is read here, so that an error about a cell names this model.
        rows, all_rows = self._rows_of(table, weighted, weights[kept]), Split()
        if len(kept) < len(table):
            rows, all_rows = rows.changed(index=to_tensor(kept, rows.target.device)), Split(kept)
        cv = self.cv
        if cv is None or isinstance(cv, Integral):
            cv, groups = _folds_of_groups(cv, groups, rows, kept, len(table))
        if groups is not None or self._needs_folds(table):
            splits = read_splits(cv, table, target.values, classify, groups, weights)
        return PathSearch(Dataset(rows.source, y, target, weights), splits, all_rows, rows)


def _folds_of_groups(
    cv: Any, given: Any, rows: Rows, kept: np.ndarray, total: int
) -> tuple[Any, Groups | None]:
    """The number of folds, and what they keep whole: the ``given`` groups, or else any copies.

    ``rows`` are those ``kept`` of the ``total``. Few groups give fewer folds, and one is ignored.
    """
    groups = read_groups(given, total)
    found = rows.inner_groups if groups is None else groups[kept]
    if found is None or found.count < 2:
        return cv, None
    if groups is None and found.count > (1 - _HARMLESS_COPIES) * len(found):
        return cv, None
    if cv is not None:
        check_integer("cv", cv, 2)
    codes = np.full(total, found.codes[0])  # rows of weight zero are in no fold anyway
    codes[kept] = found.codes
    return min(cv or _DEFAULT_FOLDS, found.count), Groups(codes, found.is_time)


def read_metric(scoring: Any, classes: np.ndarray | None = None) -> Metric:
    """The metric of a scorer or of its name, if it suits a target with these ``classes``."""
    if isinstance(scoring, str) and scoring in BY_SCORER:
        metric = BY_SCORER[scoring]
    else:
        from sklearn.metrics import get_scorer, get_scorer_names  # slow to import

        if not callable(scoring):
            check_choice("scoring", scoring, [*BY_SCORER, *get_scorer_names()])
        metric = metric_of(get_scorer(scoring), classes)
    metric.check_suits(0 if classes is None else len(classes))
    return metric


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
    check_integer(f"{name}, if not a list,", given, 1, _MAX_STRENGTHS)
    return True
