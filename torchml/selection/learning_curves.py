"""How a score grows with the number of training rows."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_random_state

from torchml.base.engine import (
    Candidate,
    Outputs,
    final_step,
    run_grid,
)
from torchml.base.estimators.drop_in import Only, accepts
from torchml.base.estimators.model import Classifier
from torchml.base.estimators.running import running
from torchml.core.errors import InputError
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy
from torchml.core.warnings import warn
from torchml.selection.arguments import read_search
from torchml.selection.scorers import read_scoring


@accepts("pre_dispatch", exploit_incremental_learning=Only((False,), "Fit each size anew."))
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
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
    pre_dispatch: int | str = "all",
) -> tuple[np.ndarray, ...]:
    """Cross-validate on the first rows of each fold, with all sizes and folds as one batch.

    Parameters
    ----------
    estimator : estimator or Pipeline
        The estimator to evaluate, of any library. It is copied, and not fitted itself.
    X : frame, array, tensor or sparse matrix of shape (N, D)
        The table.
    y : array-like of shape (N,)
        The target.
    groups : array-like of shape (N,), default=None
        The group of each row. A number of folds then keeps each group whole, and so do the
        splits within each fit, such as for target means or early stopping.
    train_sizes : array-like, default=(0.1, 0.325, 0.55, 0.775, 1.0)
        Counts of training rows, or shares of the smallest fold.
    cv : int, splitter or iterable of (train, test), default=None
        The folds. By default five, stratified for a classifier.
    scoring : str or function, default=None
        One metric or scorer. By default the estimator's own ``score``.
    shuffle : bool, default=False
        Whether to shuffle each fold's training rows before taking the first.
    random_state : int, RandomState or None, default=None
        The seed of that shuffle.
    error_score : float or "raise", default=nan
        The score of a fit that fails. A mistake in the input is always raised.
    return_times : bool, default=False
        Whether to return the seconds of fitting and of scoring too.
    sample_weight : array-like of shape (N,), default=None
        Weighs each row in the fits and in the scores.
    params : dict, default=None
        Further arguments of ``fit``. Those with a value for each row are split with the rows.
    exploit_incremental_learning : False, default=False
        True is refused: each size gets a fit of its own.
    n_jobs : int, default=None
        The number of threads of the fits. None and -1 mean all that torch uses.
    verbose : int, default=0
        Above 0, progress goes to standard error.
    pre_dispatch : int or str, default="all"
        Ignored: batches are sized by the memory that they take.

    Returns
    -------
    sizes : ndarray of shape (sizes,)
        The numbers of training rows.
    train_scores, test_scores : ndarray of shape (sizes, folds)
        With ``return_times`` the seconds follow, in the same shape.

    Examples
    --------
    >>> from torchml import Ridge
    >>> y = [x % 7 for x in range(50)]
    >>> sizes, train, test = learning_curve(Ridge(), np.c_[y], y, train_sizes=[5, 40])
    >>> sizes, test.mean(1).round(2)
    (array([ 5, 40]), array([0.99, 1.  ]))
    """
    named = read_scoring(estimator, scoring, params)
    if len(named) > 1:
        raise InputError("learning_curve takes one scoring, not several.")
    dataset, folds, scorers = read_search(
        estimator, X, y, named, cv, groups, sample_weight, params or {}
    )
    orders = [fold.train for fold in folds]
    sizes = _sizes(train_sizes, min(map(len, orders)))
    if shuffle:
        orders = list(map(check_random_state(random_state).permutation, orders))
    splits = [
        replace(fold, train=order[:size])
        for size in sizes
        for fold, order in zip(folds, orders, strict=True)
    ]

    is_learnable = np.ones(len(splits), bool)
    if isinstance(final_step(estimator), Classifier):
        labels = dataset.target.values if dataset.target else to_numpy(y)
        is_learnable = np.array(
            [(labels[own.train] != labels[own.train[0]]).any() for own in splits]
        )
    results = np.zeros((4, len(splits)))
    if not is_learnable.all():
        message = f"{(~is_learnable).sum()} training sets hold only one class. Pass shuffle=True."
        if error_score == "raise" or not is_learnable.any():
            raise InputError(message)
        warn(message, FitFailedWarning)
        results[:2] = error_score
    outputs, learnable = Outputs(scorers, train_scores=True), list(compress(splits, is_learnable))
    with running("learning_curve", n_jobs, verbose) as progress:
        scores = run_grid(
            dataset, [Candidate(estimator)], learnable, outputs, error_score=error_score,
            progress=progress,
        )  # fmt: skip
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
