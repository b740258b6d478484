"""From the arguments of a search to a problem and its scorers."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable
from torch import Tensor

from torchml.base.batches import final_step, is_batchable
from torchml.base.estimator import TableEstimator
from torchml.base.inputs import read_target, row_count
from torchml.base.looping import Scorer
from torchml.base.problem import Problem, Split
from torchml.core.errors import InputError, check_choice
from torchml.core.tensors import to_numpy
from torchml.core.vectors import read_weights
from torchml.metrics.scoring import BY_NAME, BY_SCORER, Metric
from torchml.table.schema import first_step, with_settled_kinds


def read_scorers(estimator: Any, scoring: Any) -> dict[str, Scorer]:
    """The scorers by the names of their results: "score", unless several are asked for."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if scoring is None and is_batchable(final_step(estimator)):
        scoring = "accuracy" if is_classifier(estimator) else "r2"
    named = scoring if isinstance(scoring, dict) else {"score": scoring}
    if not named:
        raise InputError("scoring is empty.")
    return {name: _scorer(value) for name, value in named.items()}


def _scorer(scoring: Any) -> Scorer:
    if scoring is None or callable(scoring):
        return scoring
    if scoring in BY_NAME and scoring not in BY_SCORER:
        raise InputError(f"A search maximises its score: use {BY_NAME[scoring].scorer!r}.")
    check_choice("scoring", scoring, BY_SCORER)
    return BY_SCORER[scoring]


def read_problem(
    estimator: Any,
    X: Any,
    y: Any,
    scorers: dict[str, Scorer],
    cv: Any,
    groups: Any,
    sample_weight: Any,
    fit_params: dict[str, Any],
) -> Problem:
    X, y = (values if isinstance(values, Tensor) else indexable(values)[0] for values in (X, y))
    rows, classify = row_count(X), is_classifier(estimator)
    metrics = [scorer for scorer in scorers.values() if isinstance(scorer, Metric)]
    if not is_regressor(estimator):  # as for an AutoModel that has yet to see its target
        classify |= any(metric.reads != "value" for metric in metrics)
    several = not classify and get_tags(final_step(estimator)).target_tags.multi_output
    if isinstance(first_step(estimator), TableEstimator):
        X = with_settled_kinds(X)
    target = read_target(y, rows, classify, several) if metrics else None
    if target:
        target.check_learnable()
        for metric in metrics:
            metric.check_suits(target.class_count)
    weights = None if sample_weight is None else read_weights(sample_weight, rows)

    labels = target.values if target else None if y is None else to_numpy(y)
    stand_in = np.empty((rows, 0)) if isinstance(X, Tensor) else X
    groups = None if groups is None else to_numpy(groups)
    splits: list[Split] = []
    for split in check_cv(cv, labels, classifier=classify).split(stand_in, labels, groups):
        train, test = (_positions(part, rows) for part in split)
        if weights is not None:
            train, test = train[weights[train] > 0], test[weights[test] > 0]
        if not len(train) or not len(test):
            raise InputError(f"Fold {len(splits) + 1} has no training rows or no test rows.")
        splits.append((train, test))
    if not splits:
        raise InputError("cv gave no splits. A generator can be used only once.")
    return Problem(X, y, target, weights, splits, fit_params)


def _positions(part: Any, rows: int) -> np.ndarray:
    """Row numbers from zero, whether ``part`` is those, negative ones or a mask."""
    index = to_numpy(part)
    if index.dtype == bool:
        return np.flatnonzero(index)
    if index.size and not -rows <= index.min() <= index.max() < rows:
        raise InputError(f"cv names rows past the {rows} that X has.")
    return (index % rows if index.size and index.min() < 0 else index).astype(np.int64, copy=False)
