"""Fitting and scoring any estimator, one fold at a time. It is the batched runner's oracle."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.inputs import Target, row_count, take
from torchml.base.folds import weight_arguments
from torchml.base.problem import Problem
from torchml.core.errors import InputError
from torchml.core.tensors import to_float64, to_numpy, to_tensor
from torchml.metrics.scoring import Metric

# One of our metrics, a function of (estimator, X, y), or None for the estimator's own score.
Scorer = Metric | Callable[..., float] | None


def fit_rows(estimator: Any, problem: Problem, rows: np.ndarray | None = None) -> Any:
    """Fit ``estimator`` on ``rows`` of the problem, or on all."""
    count = row_count(problem.X)

    def part(values: Any) -> Any:
        by_row = isinstance(values, list) or len(getattr(values, "shape", ())) > 0
        return take(values, rows) if by_row and row_count(values) == count else values

    params = {name: part(values) for name, values in problem.fit_params.items()}
    params |= weight_arguments(estimator, part(problem.weights))
    return estimator.fit(part(problem.X), part(problem.y), **params)


def score_rows(estimator: Any, scorer: Scorer, problem: Problem, rows: np.ndarray | None) -> float:
    """The signed score of a fitted ``estimator`` on ``rows`` of the problem."""
    X, weights = take(problem.X, rows), take(problem.weights, rows)
    if not isinstance(scorer, Metric):
        extra = {} if weights is None else {"sample_weight": weights}
        y = take(problem.y, rows)
        return float(scorer(estimator, X, y, **extra) if scorer else estimator.score(X, y, **extra))
    assert problem.target is not None
    output = _output(estimator, X, scorer, problem.target)
    truth = to_tensor(take(problem.target.values, rows), output.device)
    weights = output.new_ones(len(truth)) if weights is None else to_tensor(weights, output.device)
    if problem.target.classes is None:
        truth = truth.reshape(len(truth), -1)
        if truth.shape != output.shape:
            raise InputError(
                f"{scorer.name} cannot score {output.shape[1]} columns of predictions against "
                f"{truth.shape[1]} of targets. Pass a function as scoring."
            )
        return float(scorer(truth.T, output.T[..., None], weights.expand_as(truth.T)).mean())
    return float(scorer(truth, output, weights))


def predict_rows(estimator: Any, problem: Problem, rows: np.ndarray | None) -> Tensor:
    """Values (N, targets), or a probability for every class: 0 or 1 if only labels are given."""
    classes = None if problem.target is None else problem.target.classes
    return _prediction(estimator, take(problem.X, rows), classes)


def _prediction(estimator: Any, X: Any, classes: np.ndarray | None, hard: bool = False) -> Tensor:
    if classes is None:
        return to_float64(estimator.predict(X)).reshape(row_count(X), -1)
    if hard or not hasattr(estimator, "predict_proba"):
        return to_float64(to_numpy(estimator.predict(X))[:, None] == classes)
    return _for_all(to_float64(estimator.predict_proba(X)), estimator, classes)


def _for_all(known: Tensor, estimator: Any, classes: np.ndarray) -> Tensor:
    """``known``, with zeros for the ``classes`` that the estimator never saw."""
    output = known.new_zeros(len(known), len(classes))
    output[:, np.searchsorted(classes, estimator.classes_).tolist()] = known
    return output


def _output(estimator: Any, X: Any, metric: Metric, target: Target) -> Tensor:
    """What ``metric`` reads, as (N, targets), or with a column for every class of ``target``."""
    hard = metric.reads == "class"
    if target.classes is None or hard or hasattr(estimator, "predict_proba"):
        return _prediction(estimator, X, target.classes, hard)
    if metric.reads == "rank":
        known = to_float64(estimator.decision_function(X))
        if len(target.classes) == 2:
            return known[:, None]
        known = known if known.ndim == 2 else torch.stack([-known, known], 1)
        return _for_all(known, estimator, target.classes)
    raise InputError(f"{metric.name} needs probabilities, which {type(estimator).__name__} lacks.")
