"""Cross-validating one estimator."""

from typing import Any

import numpy as np

from torchml.base.batches import Search
from torchml.base.runner import Runner
from torchml.selection.arguments import read_problem, read_scorers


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
    scorers = read_scorers(estimator, scoring)
    problem = read_problem(estimator, X, y, scorers, cv, groups, sample_weight, params or {})
    runner = Runner(
        problem,
        list(scorers.values()),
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
    for place, name in enumerate(scorers):
        results[f"test_{name}"] = scores.test[place, 0]
        if return_train_score:
            results[f"train_{name}"] = scores.train[place, 0]
    return results
