"""What the searches share: scoring the candidates, refitting the best, and predicting by it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from torchml.base.engine import (
    Candidate,
    Outputs,
    Params,
    fit_one,
    run_grid,
    score_rows,
)
from torchml.base.estimators.running import current_progress, running_fit
from torchml.base.estimators.state import Estimator, Learned, State, fitted_state, state_of
from torchml.core.errors import InputError, check_integer, listing
from torchml.core.progress import portion
from torchml.core.warnings import ScoreWarning, warn
from torchml.selection.arguments import read_scored_rows, read_search
from torchml.selection.results import leaderboard, ranks, search_results
from torchml.selection.scorers import read_scoring

Refit = bool | str | Callable[[dict[str, Any]], int]


def _best_has(name: str) -> Callable[["BaseSearch"], bool]:
    return lambda search: (
        bool(search.refit) and hasattr(getattr(search, "best_estimator_", search.estimator), name)
    )


def _score(
    scoring: Any, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
) -> float:
    """The score of a fitted ``estimator`` by one value of ``read_scoring``."""
    named = {"score": scoring}
    dataset, (scorer,) = read_scored_rows(estimator, X, y, named, sample_weight, params, True)
    if len(dataset.predict_arguments(estimator, None)) < len(params):
        raise InputError(f"The best estimator's predict does not take {listing(params)}.")
    return score_rows(estimator, scorer, X, dataset)


@fitted_state
class SearchState(State):
    """Every candidate's scores, and the best candidate where one was chosen."""

    cv_results: dict[str, Any]
    n_splits: int
    best_index: int | None = None
    best_score: float | None = None
    best_params: Params | None = None
    best_estimator: Any = None
    refit_time: float | None = None


class BaseSearch(MetaEstimatorMixin, Estimator, ABC):
    """A search among the ``_candidates`` that a subclass lists."""

    _ignored = ("pre_dispatch",)
    estimator: Any
    scoring: Any
    refit: Refit
    cv: Any
    error_score: float | str
    return_train_score: bool
    state_: SearchState
    cv_results_ = Learned[dict[str, Any]]()
    n_splits_ = Learned[int]()
    best_index_ = Learned[int]()
    best_score_ = Learned[float]()
    best_params_ = Learned[Params]()
    best_estimator_ = Learned[Any]()
    refit_time_ = Learned[float]()

    @abstractmethod
    def _candidates(self) -> list[Params]:
        """The parameters to try."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        exposure: Any = None,
        **params: Any,
    ) -> Self:
        """Run the search. ``sample_weight`` weighs both the fits and the scores.

        Parameters
        ----------
        groups : array-like of shape (N,), default=None
            The group of each row. A number of folds then keeps each group whole, and so do the
            splits within each fit, such as for target means or early stopping.
        exposure : float or array-like of shape (N,), default=None
            The time or size over which each row is counted, for the fits and the scores.
        **params : dict
            Further arguments of the estimator's ``fit``. Those with a value for each row are split.
        """
        params |= {} if exposure is None else {"exposure": exposure}
        with running_fit(self):
            self.state_ = self._search(X, y, sample_weight, groups, params)
        return self

    def _search(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, params: Params
    ) -> SearchState:
        tried = self._candidates()
        named = read_scoring(self.estimator, self.scoring, params, tried)
        deciding = self._deciding(list(named))
        dataset, splits, scorers = read_search(
            self.estimator, X, y, named, self.cv, groups, sample_weight, params
        )
        candidates = [Candidate(self.estimator, own) for own in tried]
        outputs = Outputs(scorers, self.return_train_score)
        # The refit counts as one more fit.
        progress = portion(
            current_progress(), 0, 1 - bool(self.refit) / (1 + len(splits) * len(tried))
        )
        scores = run_grid(
            dataset, candidates, splits, outputs, error_score=self.error_score, progress=progress
        )
        results = search_results(tried, list(named), scores, self.return_train_score)
        state = SearchState(cv_results=results, n_splits=len(splits))
        index, score = self._choose(results, deciding)
        if index is not None:
            state = replace(state, best_index=index, best_score=score, best_params=tried[index])
        if index is not None and self.refit:
            dataset.cache.folds.clear()  # to make room
            start = time.perf_counter()
            best = fit_one(dataset, candidates[index])
            state = replace(state, best_estimator=best, refit_time=time.perf_counter() - start)
        return state

    def _choose(
        self, results: dict[str, Any], deciding: str | None
    ) -> tuple[int | None, float | None]:
        """The index of the best candidate and its mean score, where those are defined."""
        if callable(self.refit):
            index = self.refit(results)
            check_integer("The index that refit returns", index, 0, len(results["params"]) - 1)
            return index, None
        if deciding is None:
            return None, None
        means = results[f"mean_test_{deciding}"]
        if np.isnan(means).all():
            warn(
                "Every candidate scored NaN on some fold, so the first is kept. ROC AUC needs "
                "both classes in every fold, and R² two rows.",
                ScoreWarning,
            )
        index = int(ranks(means).argmin())
        return index, float(means[index])

    def _deciding(self, names: list[str]) -> str | None:
        """The name of the score that picks the best candidate."""
        if len(names) == 1:
            return names[0]
        if self.refit and not callable(self.refit) and self.refit not in names:
            raise InputError(
                f"With several scores, refit must be False or one of {listing(names)}."
            )
        return self.refit if isinstance(self.refit, str) else None

    def _best(self) -> Any:
        if state_of(self).best_estimator is None:
            raise NotFittedError("This search holds no best estimator. Fit it with refit=True.")
        return self.best_estimator_

    @available_if(_best_has("predict"))
    def predict(self, X: Any, exposure: Any = None, **params: Any) -> Any:
        """The best estimator's predictions.

        Parameters
        ----------
        exposure : float or array-like of shape (N,), default=None
            The time or size over which each row is counted.
        **params : dict
            Further arguments of its ``predict``.
        """
        params |= {} if exposure is None else {"exposure": exposure}
        return self._best().predict(X, **params)

    @available_if(_best_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """The best estimator's probabilities."""
        return self._best().predict_proba(X)

    @available_if(_best_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithms of the best estimator's probabilities."""
        return self._best().predict_log_proba(X)

    @available_if(_best_has("score_samples"))
    def score_samples(self, X: Any) -> Any:
        """The best estimator's score of each row, such as a density's logarithm."""
        return self._best().score_samples(X)

    @available_if(_best_has("inverse_transform"))
    def inverse_transform(self, X: Any) -> Any:
        """The rows that the best estimator would transform into ``X``."""
        return self._best().inverse_transform(X)

    @available_if(_best_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The best estimator's raw scores."""
        return self._best().decision_function(X)

    @available_if(_best_has("transform"))
    def transform(self, X: Any) -> Any:
        """``X`` as the best estimator transforms it."""
        return self._best().transform(X)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, exposure: Any = None, **params: Any
    ) -> float:
        """The best estimator's score on ``X``, by the scorer that chose it.

        Parameters
        ----------
        exposure : float or array-like of shape (N,), default=None
            The time or size over which each row is counted.
        **params : dict
            Those other arguments of ``fit`` that predicting takes too.
        """
        params |= {} if exposure is None else {"exposure": exposure}
        best = self._best()
        named = read_scoring(best, self.scoring, params)
        name = self._deciding(list(named)) or next(iter(named))
        return _score(named[name], best, X, y, sample_weight, **params)

    @property
    def scorer_(self) -> Any:
        named = read_scoring(None, self.scoring)  # by default each estimator's own score
        scorers = {name: partial(_score, scoring) for name, scoring in named.items()}
        return scorers if self.multimetric_ else scorers["score"]

    @property
    def multimetric_(self) -> bool:
        state_of(self)
        return isinstance(self.scoring, list | tuple | set | dict)

    @property
    def classes_(self) -> Any:
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> Any:  # type: ignore[override]
        return self._best().feature_names_in_

    def _tables(self) -> dict[str, pd.DataFrame]:
        title = f"Candidates, by their mean score on {self.n_splits_} folds"
        return {title: leaderboard(self.cv_results_, self.state_.best_index)}

    def __sklearn_tags__(self) -> Any:
        inner = get_tags(self.estimator)
        copied = ("estimator_type", "classifier_tags", "regressor_tags", "transformer_tags")
        copies = {name: getattr(inner, name) for name in (*copied, "input_tags", "target_tags")}
        return replace(super().__sklearn_tags__(), **copies)
