"""Cross-validating one estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from torchml.base.engine import (
    Candidate,
    Outputs,
    final_step,
    run_grid,
)
from torchml.base.estimators.drop_in import accepts
from torchml.base.estimators.model import keeps_column
from torchml.base.estimators.running import running
from torchml.base.estimators.table import as_output
from torchml.core.errors import InputError, check_choice
from torchml.core.tensors import like_input, to_numpy
from torchml.selection.arguments import read_rows, read_search, splits_to_predict
from torchml.selection.meta_estimators import as_labels
from torchml.selection.out_of_fold import METHODS, out_of_fold_responses
from torchml.selection.results import FoldScores
from torchml.selection.scorers import read_scoring


@accepts("pre_dispatch")
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Score ``estimator`` on every fold, fitting the folds as one batch where it can.

    Parameters
    ----------
    estimator : estimator or Pipeline
        The estimator to evaluate, of any library. It is copied, and not fitted itself.
    X : frame, array, tensor or sparse matrix of shape (N, D)
        The table.
    y : array-like of shape (N,) or (N, targets), default=None
        The target.
    groups : array-like of shape (N,), default=None
        The group of each row. A number of folds then keeps each group whole, and so do the
        splits within each fit, such as for target means or early stopping.
    scoring : str, function, list or dict, default=None
        A metric's name, ``f(y_true, y_pred)``, a scorer ``f(estimator, X, y)``, or several of
        those. By default the estimator's own ``score``.
    cv : int, splitter or iterable of (train, test), default=None
        The folds. By default five, stratified for a classifier.
    sample_weight : array-like of shape (N,), default=None
        Weighs each row in the fits and in the scores.
    params : dict, default=None
        Further arguments of ``fit``. Those with a value for each row are split with the rows.
        An ``exposure`` reaches the predictions too.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    pre_dispatch : int or str, default="2*n_jobs"
        Ignored: batches are sized by the memory that they take.
    return_train_score : bool, default=False
        Whether to score the training rows too.
    return_estimator : bool, default=False
        Whether to return the estimator that each fold fitted.
    return_indices : bool, default=False
        Whether to return the training rows and the test rows of each fold.
    error_score : float or "raise", default=nan
        The score of a fit that fails. A mistake in the input is always raised.

    Returns
    -------
    scores : dict of arrays of shape (folds,)
        As scikit-learn's: ``test_score`` or ``test_<name>``, ``fit_time``, ``score_time`` and, on
        request, ``train_score``, ``estimator`` and ``indices``.

    Examples
    --------
    >>> from torchml import LinearRegression
    >>> rows = [[x] for x in range(9)]
    >>> cross_validate(LinearRegression(), rows, range(9), cv=3)["test_score"].round(6)
    array([1., 1., 1.])
    """
    named = read_scoring(estimator, scoring, params)
    dataset, splits, scorers = read_search(
        estimator, X, y, named, cv, groups, sample_weight, params or {}
    )
    with running("cross-validation", n_jobs, verbose) as progress:
        scores = run_grid(
            dataset,
            [Candidate(estimator)],
            splits,
            Outputs(scorers, return_train_score),
            keep_estimators=return_estimator,
            error_score=error_score,
            progress=progress,
        )
    results = FoldScores(fit_time=scores.fit_seconds[0], score_time=scores.score_seconds[0])
    if return_indices:
        trained, tested = zip(*((split.train, split.test) for split in splits), strict=True)
        results["indices"] = {"train": trained, "test": tested}
    if return_estimator:
        results["estimator"] = [result.estimator for result in scores.results[0]]
    for index, name in enumerate(named):
        results[f"test_{name}"] = scores.test[index, 0]
        if return_train_score:
            results[f"train_{name}"] = scores.train[index, 0]
    return results


@accepts("pre_dispatch")
def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | str = np.nan,
) -> np.ndarray:
    """The score of ``estimator`` on each fold: ``test_score`` of ``cross_validate``.

    Parameters
    ----------
    estimator : estimator or Pipeline
        The estimator to evaluate, of any library. It is copied, and not fitted itself.
    X : frame, array, tensor or sparse matrix of shape (N, D)
        The table.
    y : array-like of shape (N,) or (N, targets), default=None
        The target.
    groups : array-like of shape (N,), default=None
        The group of each row. A number of folds then keeps each group whole, and so do the
        splits within each fit, such as for target means or early stopping.
    scoring : str or function, default=None
        One metric or scorer. By default the estimator's own ``score``.
    cv : int, splitter or iterable of (train, test), default=None
        The folds. By default five, stratified for a classifier.
    sample_weight : array-like of shape (N,), default=None
        Weighs each row in the fits and in the scores.
    params : dict, default=None
        Further arguments of ``fit``. Those with a value for each row are split with the rows.
        An ``exposure`` reaches the predictions too.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    pre_dispatch : int or str, default="2*n_jobs"
        Ignored: batches are sized by the memory that they take.
    error_score : float or "raise", default=nan
        The score of a fit that fails. A mistake in the input is always raised.

    Examples
    --------
    >>> from torchml import LinearRegression
    >>> cross_val_score(LinearRegression(), [[x] for x in range(9)], range(9), cv=3).round(6)
    array([1., 1., 1.])
    """
    if isinstance(scoring, list | tuple | set | dict):
        raise InputError("cross_val_score takes one scoring. For several, use cross_validate.")
    return cross_validate(
        estimator, X, y, groups=groups, scoring=scoring, cv=cv, sample_weight=sample_weight,
        params=params, n_jobs=n_jobs, verbose=verbose, error_score=error_score,
    )["test_score"]  # fmt: skip


@accepts("pre_dispatch")
def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Each row's prediction by the fit that held it out, with the folds fitted as one batch.

    Parameters
    ----------
    estimator : estimator or Pipeline
        The estimator to evaluate, of any library. It is copied, and not fitted itself.
    X : frame, array, tensor or sparse matrix of shape (N, D)
        The table.
    y : array-like of shape (N,) or (N, targets), default=None
        The target.
    groups : array-like of shape (N,), default=None
        The group of each row. A number of folds then keeps each group whole, and so do the
        splits within each fit, such as for target means or early stopping.
    cv : int, splitter or iterable of (train, test), default=None
        Folds that hold out every row once. By default five, stratified for a classifier.
    sample_weight : array-like of shape (N,), default=None
        Weighs each row in the fits. A row of weight zero is still predicted.
    params : dict, default=None
        Further arguments of ``fit``. Those with a value for each row are split with the rows.
        An ``exposure`` reaches the predictions too.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    pre_dispatch : int or str, default="2*n_jobs"
        Ignored: batches are sized by the memory that they take.
    method : str, default="predict"
        Or "predict_proba", "predict_log_proba" or "decision_function". Probabilities have a column
        for every class of ``y``, in sorted order.

    Examples
    --------
    >>> from torchml import LinearRegression
    >>> cross_val_predict(LinearRegression(), [[0], [1], [2], [3]], [1, 3, 5, 9], cv=2).round(6)
    array([-3.,  1.,  5.,  7.])
    """
    check_choice("method", method, (*METHODS, "predict_log_proba"))
    asked = method.replace("_log", "")
    dataset = read_rows(estimator, X, y, sample_weight, _classifies(estimator, y, asked), params)
    dataset, splits = splits_to_predict(dataset, cv, groups, is_classifier(estimator))
    if not hasattr(estimator, asked):
        raise InputError(f"method is {method!r}, which {type(estimator).__name__} lacks.")
    with running("cross_val_predict", n_jobs, verbose):
        (output,) = out_of_fold_responses(dataset, splits, [estimator], [asked])
    if method == "predict" and dataset.target and dataset.target.classes is not None:
        return as_labels(output[:, 0].long(), dataset.target.classes, X)
    if method == "predict" and not dataset.target and bool((output == output.round()).all()):
        return like_input(output.long().squeeze(1), X)  # clusters, or labels of several targets
    if dataset.target and dataset.target.names and keeps_column(final_step(estimator)):
        return as_output(output, X)
    return as_output(output.squeeze(1) if method == asked else output.log(), X)


def _classifies(estimator: Any, y: Any, method: str) -> bool | None:
    """Whether ``y`` holds classes; None if only the estimator can make sense of it."""
    if y is None:
        return None
    if is_regressor(estimator):
        return False
    values = to_numpy(y)
    if values.size > len(values):
        return None
    is_text = not pd.api.types.is_numeric_dtype(pd.Series(values.ravel()).infer_objects())
    return True if is_classifier(estimator) or is_text or method == "predict_proba" else None
