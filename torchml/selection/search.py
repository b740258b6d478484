"""Searching parameters, on a grid or at random."""

from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from torchml.base.engine import Params
from torchml.core.errors import InputError, check_integer
from torchml.core.random import RandomState
from torchml.selection.base_search import BaseSearch, Refit


class GridSearchCV(BaseSearch):
    """Cross-validates every candidate of a grid, and refits the best on all rows.

    The arguments and fitted attributes are scikit-learn's. This package's models, alone or at the
    end of a pipeline, are fitted in batches of folds and candidates. Any other estimator goes
    one fit at a time.

    Parameters
    ----------
    estimator : estimator or Pipeline
        The estimator to tune, of any library.
    param_grid : dict or list of dicts
        The values to try for each parameter. Every combination within a dict is a candidate.
    scoring : str, function, list or dict, default=None
        A metric's name, ``f(y_true, y_pred)``, a scorer ``f(estimator, X, y)``, or several of
        those. By default the estimator's own ``score``.
    refit : bool, str or function, default=True
        Whether to fit the best candidate on all rows. With several scores, the name of the one that
        decides. A function gets ``cv_results_`` and returns the index of the best candidate.
    cv : int, splitter or iterable of (train, test), default=None
        The folds. By default five, stratified for a classifier.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    pre_dispatch : int or str, default="2*n_jobs"
        Ignored: batches are sized by the memory that they take.
    error_score : float or "raise", default=nan
        The score of a fit that fails. A mistake in the input is always raised.
    return_train_score : bool, default=False
        Whether to score the training rows too.

    Attributes
    ----------
    cv_results_ : dict of arrays
        Each candidate's parameters, scores by fold, their mean and rank, and its times.
    n_splits_ : int
        The number of folds.
    scorer_ : function or dict of functions
        The scorer ``f(estimator, X, y)``, or with several scores each by its name.
    multimetric_ : bool
        Whether ``scoring`` is a list or a dict.
    best_index_ : int
        The best candidate's row in ``cv_results_``. With several scores it needs ``refit``.
    best_score_ : float
        Its mean score over the folds, unless ``refit`` is a function.
    best_params_ : dict
        Its parameters.
    best_estimator_ : estimator
        That candidate fitted on all rows, unless ``refit`` is False.
    refit_time_ : float
        The seconds that this fit took.
    classes_ : ndarray of shape (classes,)
        The labels, if the best estimator is a classifier.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (D,)
        Their names, if the table had any.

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
        n_jobs: int | None = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self._keep(locals())

    param_grid: Any

    def _candidates(self) -> list[Params]:
        candidates = list(ParameterGrid(self.param_grid))
        if not candidates:
            raise InputError("param_grid has no candidates.")
        return candidates


class RandomizedSearchCV(BaseSearch):
    """Cross-validates candidates that are drawn at random, and refits the best on all rows.

    It works as ``GridSearchCV`` does. For the same ``random_state`` the candidates are those of
    scikit-learn's search.

    Parameters
    ----------
    estimator : estimator or Pipeline
        The estimator to tune, of any library.
    param_distributions : dict or list of dicts
        For each parameter, a list of values or a SciPy distribution.
    n_iter : int, default=10
        The number of candidates.
    scoring : str, function, list or dict, default=None
        A metric's name, ``f(y_true, y_pred)``, a scorer ``f(estimator, X, y)``, or several of
        those. By default the estimator's own ``score``.
    refit : bool, str or function, default=True
        Whether to fit the best candidate on all rows. With several scores, the name of the one that
        decides. A function gets ``cv_results_`` and returns the index of the best candidate.
    cv : int, splitter or iterable of (train, test), default=None
        The folds. By default five, stratified for a classifier.
    random_state : int, RandomState or None, default=0
        The seed of the draws.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    pre_dispatch : int or str, default="2*n_jobs"
        Ignored: batches are sized by the memory that they take.
    error_score : float or "raise", default=nan
        The score of a fit that fails. A mistake in the input is always raised.
    return_train_score : bool, default=False
        Whether to score the training rows too.

    Attributes
    ----------
    cv_results_ : dict of arrays
        Each candidate's parameters, scores by fold, their mean and rank, and its times.
    n_splits_ : int
        The number of folds.
    scorer_ : function or dict of functions
        The scorer ``f(estimator, X, y)``, or with several scores each by its name.
    multimetric_ : bool
        Whether ``scoring`` is a list or a dict.
    best_index_ : int
        The best candidate's row in ``cv_results_``. With several scores it needs ``refit``.
    best_score_ : float
        Its mean score over the folds, unless ``refit`` is a function.
    best_params_ : dict
        Its parameters.
    best_estimator_ : estimator
        That candidate fitted on all rows, unless ``refit`` is False.
    refit_time_ : float
        The seconds that this fit took.
    classes_ : ndarray of shape (classes,)
        The labels, if the best estimator is a classifier.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (D,)
        Their names, if the table had any.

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
        n_jobs: int | None = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self._keep(locals())

    param_distributions: Any
    n_iter: int
    random_state: RandomState

    def _candidates(self) -> list[Params]:
        check_integer("n_iter", self.n_iter, 1)
        space, seed = self.param_distributions, self.random_state
        candidates = list(ParameterSampler(space, self.n_iter, random_state=seed))
        if not candidates:
            raise InputError("param_distributions has no candidates.")
        return candidates
