"""Searching parameters, on a grid or at random."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from torchml.base.batches import Params, Search, with_params
from torchml.base.looping import score_rows
from torchml.base.runner import Runner, Scores
from torchml.core.errors import InputError, check_integer, listing
from torchml.core.random import RandomState
from torchml.core.warnings import warn
from torchml.selection.arguments import read_problem, read_scored_rows
from torchml.selection.scorers import read_scoring
from torchml.selection.wrapping import Wrapper

Refit = bool | str | Callable[[dict[str, Any]], int]


def ranks(means: np.ndarray) -> np.ndarray:
    """1 for the greatest. Ties share the better rank, and NaN comes last."""
    losses = np.where(np.isnan(means), np.nan, -means)
    return (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)


def _best_has(name: str) -> Callable[["_Search"], bool]:
    return lambda search: (
        bool(search.refit) and hasattr(getattr(search, "best_estimator_", search.estimator), name)
    )


class _Search(Wrapper, ABC):
    estimator: Any
    scoring: Any
    refit: Refit
    cv: Any
    error_score: float | str
    return_train_score: bool
    best_estimator_: Any

    @abstractmethod
    def _candidates(self) -> list[Params]:
        """The parameters to try."""

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Run the search. ``sample_weight`` weighs both the fits and the scores."""
        named = read_scoring(self.estimator, self.scoring)
        deciding = self._deciding(list(named))
        candidates = self._candidates()
        problem, scorers = read_problem(
            self.estimator, X, y, named, self.cv, groups, sample_weight, params
        )
        runner = Runner(
            problem,
            scorers,
            train_scores=self.return_train_score,
            error_score=self.error_score,
        )
        scores = runner.run([Search(self.estimator, candidates)])
        results = _results(candidates, list(named), scores, self.return_train_score)
        fitted: dict[str, Any] = {"cv_results_": results, "n_splits_": len(problem.splits)}
        if callable(self.refit):
            fitted["best_index_"] = index = self.refit(results)
            check_integer("The index that refit returns", index, 0, len(candidates) - 1)
        elif deciding:
            means = results[f"mean_test_{deciding}"]
            if np.isnan(means).all():
                warn(
                    "Every candidate scored NaN on some fold, so the first is kept. ROC AUC needs "
                    "both classes in every fold, and R² two rows.",
                )
            fitted["best_index_"] = int(ranks(means).argmin())
            fitted["best_score_"] = float(means[fitted["best_index_"]])
        if "best_index_" in fitted:
            fitted["best_params_"] = candidates[fitted["best_index_"]]
        if self.refit:
            start = time.perf_counter()
            best = runner.refit(with_params(self.estimator, fitted["best_params_"]))
            fitted |= {"best_estimator_": best, "refit_time_": time.perf_counter() - start}
        return self._holding(fitted)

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
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @available_if(_best_has("predict"))
    def predict(self, X: Any) -> Any:
        """The best estimator's predictions."""
        return self._best().predict(X)

    @available_if(_best_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """The best estimator's probabilities."""
        return self._best().predict_proba(X)

    @available_if(_best_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The best estimator's raw scores."""
        return self._best().decision_function(X)

    @available_if(_best_has("transform"))
    def transform(self, X: Any) -> Any:
        """``X`` as the best estimator transforms it."""
        return self._best().transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The best estimator's score on ``X``, by the scorer that chose it."""
        best, named = self._best(), read_scoring(self.estimator, self.scoring)
        name = self._deciding(list(named)) or next(iter(named))
        scoring = {name: named[name]}
        problem, (scorer,) = read_scored_rows(best, X, y, scoring, sample_weight, fitted=True)
        return score_rows(best, scorer, replace(problem, X=X), None)

    @property
    def classes_(self) -> Any:
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._best().feature_names_in_

    def __sklearn_tags__(self) -> Any:
        inner = get_tags(self.estimator)
        copied = ("estimator_type", "classifier_tags", "regressor_tags", "transformer_tags")
        copies = {name: getattr(inner, name) for name in (*copied, "input_tags", "target_tags")}
        return replace(super().__sklearn_tags__(), **copies)


class GridSearchCV(_Search):
    """Cross-validates every candidate of a grid, and refits the best on all rows.

    The arguments and fitted attributes are scikit-learn's. This package's models, alone or at the
    end of a pipeline, are fitted in batches of folds and candidates. Any other estimator, and
    a ``scoring`` that takes the estimator, goes one fit at a time.

    Examples
    --------
    >>> from torchml import Lasso
    >>> rows = [[x] for x in range(12)]
    >>> GridSearchCV(Lasso(), {"alpha": [10, 1, 0.1]}, cv=3).fit(rows, range(12)).best_params_
    {'alpha': 0.1}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        refit: Refit = True,
        cv: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.error_score = error_score
        self.return_train_score = return_train_score

    def _candidates(self) -> list[Params]:
        candidates = list(ParameterGrid(self.param_grid))
        if not candidates:
            raise InputError("param_grid has no candidates.")
        return candidates


class RandomizedSearchCV(_Search):
    """``GridSearchCV`` on ``n_iter`` candidates that are drawn at random.

    Each value of ``param_distributions`` is a list or a SciPy distribution. For the same
    ``random_state`` the candidates are those of scikit-learn's search.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from torchml import Lasso
    >>> search = RandomizedSearchCV(Lasso(), {"alpha": loguniform(0.01, 10)}, n_iter=30, cv=3)
    >>> round(float(search.fit([[x] for x in range(12)], range(12)).best_params_["alpha"]), 2)
    0.01
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        refit: Refit = True,
        cv: Any = None,
        random_state: RandomState = 0,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.random_state = random_state
        self.error_score = error_score
        self.return_train_score = return_train_score

    def _candidates(self) -> list[Params]:
        check_integer("n_iter", self.n_iter, 1)
        space, seed = self.param_distributions, self.random_state
        candidates = list(ParameterSampler(space, self.n_iter, random_state=seed))
        if not candidates:
            raise InputError("param_distributions has no candidates.")
        return candidates


def _results(
    candidates: Sequence[Params], names: list[str], scores: Scores, with_train: bool
) -> dict[str, Any]:
    results: dict[str, Any] = {}

    def summarise(name: str, values: np.ndarray) -> None:
        with np.errstate(invalid="ignore"):
            results[f"mean_{name}"], results[f"std_{name}"] = values.mean(1), values.std(1)

    summarise("fit_time", scores.fit_seconds)
    summarise("score_time", scores.score_seconds)
    for name in dict.fromkeys(name for params in candidates for name in params):
        values = np.fromiter((params.get(name) for params in candidates), object)
        if all(isinstance(value, int | float | np.number) for value in values):
            values = np.array(values.tolist())
        absent = [name not in params for params in candidates]
        results[f"param_{name}"] = np.ma.MaskedArray(values, absent)
    results["params"] = list(candidates)
    for place, name in enumerate(names):
        for side, values in [("test", scores.test), ("train", scores.train)][: 1 + with_train]:
            for fold, column in enumerate(values[place].T):
                results[f"split{fold}_{side}_{name}"] = column
            summarise(f"{side}_{name}", values[place])
            results.setdefault(f"rank_test_{name}", ranks(values[place].mean(1)))
    return results
