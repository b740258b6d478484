"""Cross-validating one estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from torchml.base.batches import Search
from torchml.base.estimators.table import as_output
from torchml.base.runner import Runner
from torchml.core.errors import InputError, check_choice
from torchml.core.tensors import like_input, to_numpy
from torchml.selection.arguments import read_problem, read_rows, with_folds
from torchml.selection.held_out import METHODS, HeldOut
from torchml.selection.scorers import read_scoring
from torchml.selection.wrapping import as_labels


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
    return_train_score: bool = False,
    return_estimator: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Score ``estimator`` on every fold, fitting the folds as one batch where it can.

    The arguments and the result are scikit-learn's. ``sample_weight`` weighs both the fits and the
    scores, while ``params`` go to ``fit`` alone.

    Examples
    --------
    >>> from torchml import LinearRegression
    >>> rows = [[x] for x in range(9)]
    >>> cross_validate(LinearRegression(), rows, range(9), cv=3)["test_score"].round(6)
    array([1., 1., 1.])
    """
    named = read_scoring(estimator, scoring)
    problem, scorers = read_problem(estimator, X, y, named, cv, groups, sample_weight, params or {})
    runner = Runner(
        problem,
        scorers,
        train_scores=return_train_score,
        keep_estimators=return_estimator,
        error_score=error_score,
    )
    scores = runner.run([Search(estimator, [{}])])
    results: dict[str, Any] = {
        "fit_time": scores.fit_seconds[0],
        "score_time": scores.score_seconds[0],
    }
    if return_estimator:
        results["estimator"] = list(scores.estimators[0])
    for place, name in enumerate(named):
        results[f"test_{name}"] = scores.test[place, 0]
        if return_train_score:
            results[f"train_{name}"] = scores.train[place, 0]
    return results


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    params: dict[str, Any] | None = None,
    method: str = "predict",
) -> Any:
    """Each row's prediction by the fit that held it out, with the folds fitted as one batch.

    The arguments and the result are scikit-learn's. ``cv`` must hold out every row once.
    Probabilities have a column for every class of ``y``, in sorted order.

    Examples
    --------
    >>> from torchml import LinearRegression
    >>> cross_val_predict(LinearRegression(), [[0], [1], [2], [3]], [1, 3, 5, 9], cv=2).round(6)
    array([-3.,  1.,  5.,  7.])
    """
    check_choice("method", method, (*METHODS, "predict_log_proba"))
    asked = method.replace("_log", "")
    problem = read_rows(estimator, X, y, sample_weight, _classifies(estimator, y, asked))
    problem = with_folds(problem, cv, groups, is_classifier(estimator))
    held_out = HeldOut(replace(problem, fit_params=params or {}))
    if not hasattr(estimator, asked):
        raise InputError(f"method is {method!r}, which {type(estimator).__name__} lacks.")
    (output,) = held_out.by_row([estimator], [asked])
    if method == "predict" and problem.target and problem.target.classes is not None:
        return as_labels(output[:, 0].long(), problem.target.classes, X)
    if method == "predict" and not problem.target and bool((output == output.round()).all()):
        return like_input(output.long().squeeze(1), X)  # clusters, or labels of several targets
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
