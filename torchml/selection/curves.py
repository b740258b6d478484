"""How a score grows with the number of training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_random_state

from torchml.base.batches import Search, final_step
from torchml.base.estimators.model import Classifier
from torchml.base.runner import Runner
from torchml.core.errors import InputError
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy
from torchml.core.warnings import warn
from torchml.selection.arguments import read_problem
from torchml.selection.scorers import read_scoring


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    train_sizes: Any = (0.1, 0.325, 0.55, 0.775, 1.0),
    cv: Any = None,
    scoring: Any = None,
    shuffle: bool = False,
    random_state: RandomState = None,
    error_score: float | str = np.nan,
    return_times: bool = False,
    sample_weight: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[np.ndarray, ...]:
    """Cross-validate on the first rows of each fold, with all sizes and folds as one batch.

    The arguments are scikit-learn's. ``train_sizes`` are counts of rows, or shares of the
    smallest fold. Returns the sizes in rows, then the training and the test scores
    (sizes, folds), and with ``return_times`` the seconds of fitting and of scoring.

    Examples
    --------
    >>> from torchml import Ridge
    >>> y = [x % 7 for x in range(50)]
    >>> sizes, train, test = learning_curve(Ridge(), np.c_[y], y, train_sizes=[5, 40])
    >>> sizes, test.mean(1).round(2)
    (array([ 5, 40]), array([0.99, 1.  ]))
    """
    named = read_scoring(estimator, scoring)
    if len(named) > 1:
        raise InputError("learning_curve takes one scoring, not several.")
    problem, scorers = read_problem(estimator, X, y, named, cv, groups, sample_weight, params or {})
    folds = problem.splits
    sizes = _sizes(train_sizes, min(len(train) for train, _ in folds))
    if shuffle:
        generator = check_random_state(random_state)
        folds = [(generator.permutation(train), test) for train, test in folds]
    splits = [(train[:size], test) for size in sizes for train, test in folds]

    is_learnable = np.ones(len(splits), bool)
    if isinstance(final_step(estimator), Classifier):
        labels = problem.target.values if problem.target else to_numpy(y)
        is_learnable = np.array([(labels[train] != labels[train[0]]).any() for train, _ in splits])
    results = np.zeros((4, len(splits)))
    if not is_learnable.all():
        message = f"{(~is_learnable).sum()} training sets hold only one class. Pass shuffle=True."
        if error_score == "raise" or not is_learnable.any():
            raise InputError(message)
        warn(message, FitFailedWarning)
        results[:2] = error_score
    problem = replace(problem, splits=[splits[place] for place in np.flatnonzero(is_learnable)])
    runner = Runner(problem, scorers, train_scores=True, error_score=error_score)
    scores = runner.run([Search(estimator, [{}])])
    found = [scores.train[0], scores.test[0], scores.fit_seconds, scores.score_seconds]
    results[:, is_learnable] = np.concatenate(found)
    return sizes, *results.reshape(4, len(sizes), -1)[: 4 if return_times else 2]


def _sizes(train_sizes: Any, most: int) -> np.ndarray:
    given = to_numpy(train_sizes).ravel()
    limit = 1 if given.dtype.kind == "f" else most
    if (
        given.dtype.kind not in "fiu"
        or not given.size
        or not 0 < given.min() <= given.max() <= limit
    ):
        raise InputError(
            f"train_sizes must be shares in (0, 1] or counts from 1 to {most}, the training rows "
            f"of the smallest fold, not {given.tolist()}."
        )
    counts = (given * most).clip(1) if given.dtype.kind == "f" else given
    return np.unique(counts.astype(np.int64))
