"""How much a fitted estimator's score depends on each column."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.random import sample_without_replacement
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import take
from torchml.base.engine import (
    Dataset,
    Scorer,
    final_step,
    is_batchable,
    predict_rows,
    score_rows,
)
from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.estimators.table import device_table_for
from torchml.core.devices import slices
from torchml.core.errors import InputError, check_integer
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy
from torchml.metrics.scoring import Metric
from torchml.selection.arguments import read_count, read_scored_rows
from torchml.selection.bagging import BaggingClassifier
from torchml.selection.columns import plain_table
from torchml.selection.scorers import read_scoring
from torchml.table.schema import locate

_BYTES_PREDICTED_AT_ONCE = 2**24

Trial = tuple[int, np.ndarray]  # a column, and the order to put its cells in


def permutation_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    random_state: RandomState = None,
    sample_weight: Any = None,
    max_samples: float = 1.0,
) -> Any:
    """How far the score of a fitted ``estimator`` falls when one column of ``X`` is shuffled.

    Give it rows that the estimator has not seen. The columns are those of ``X``, before any
    encoding. Columns that can stand in for each other all look unimportant.

    The arguments are scikit-learn's, and so are the shuffles for the same ``random_state``. With
    ``max_samples``, the unshuffled score comes from the same rows as the shuffled ones.

    Returns
    -------
    ``importances`` (columns, repeats), ``importances_mean``, ``importances_std`` and
    ``feature_names``, in a ``Bunch``; for a list or dict as ``scoring``, a dict of those.

    Examples
    --------
    >>> from torchml import Lasso
    >>> X, y = pd.DataFrame({"area": range(20), "door": [1, 2] * 10}), range(20)
    >>> found = permutation_importance(Lasso().fit(X, y), X, y, random_state=0)
    >>> found.feature_names[found.importances_mean > 0]
    array(['area'], dtype=object)
    """
    check_is_fitted(estimator)
    check_integer("n_repeats", n_repeats, 1)
    table = plain_table(X.detach() if isinstance(X, Tensor) else X, estimator)
    if scipy.sparse.issparse(table) or getattr(table, "layout", torch.strided) != torch.strided:
        raise InputError("permutation_importance takes a dense X, not a sparse one.")
    named = read_scoring(estimator, _own_metric(estimator) if scoring is None else scoring)
    dataset, scorers = read_scored_rows(estimator, table, y, named, sample_weight, fitted=True)
    dataset, orders = _shuffles(replace(dataset, X=table), n_repeats, max_samples, random_state)
    places: Any = range(table.shape[1])
    if _reads_once(estimator, table, scorers):
        schema = estimator.state_.schema
        places = locate(schema.names, table.columns) if schema.goes_by_name(table) else places
        dataset = replace(dataset, X=device_table_for(estimator, dataset.X))
    trials = [(column, order) for column in range(len(places)) for order in orders]
    scores = _Judge(estimator, scorers, dataset).scores([(0, np.sort(orders[0])), *trials])
    falls = np.zeros((len(scorers), table.shape[1], n_repeats))
    falls[:, places] = (scores[:, :1] - scores[:, 1:]).reshape(len(scorers), -1, n_repeats)
    names = getattr(table, "columns", [f"x{place}" for place in range(table.shape[1])])
    results = {
        name: Bunch(
            importances_mean=own.mean(1),
            importances_std=own.std(1),
            importances=own,
            feature_names=np.array(names, dtype=object),
        )
        for name, own in zip(named, falls, strict=True)
    }
    return results if isinstance(scoring, list | tuple | set | dict) else results["score"]


def _own_metric(estimator: Any) -> str | None:
    """The metric that the estimator's ``score`` is known to be, since a metric can be batched."""
    score = getattr(type(final_step(estimator)), "score", None)
    usual = {Regressor.score: "r2", RegressorMixin.score: "r2", Classifier.score: "accuracy"}
    return usual.get(score)


def _shuffles(
    dataset: Dataset, repeats: int, max_samples: Any, random_state: RandomState
) -> tuple[Dataset, np.ndarray]:
    """The rows to use, and an order of them for each repeat."""
    count = len(dataset.X)
    max_samples = read_count("max_samples", max_samples, count)
    generator = np.random.RandomState(
        check_random_state(random_state).randint(2**31, dtype=np.int64)
    )
    rows = np.arange(count) if dataset.weights is None else np.flatnonzero(dataset.weights)
    if max_samples < len(rows):
        rows = rows[sample_without_replacement(len(rows), max_samples, random_state=generator)]
    if len(rows) < count:
        dataset = dataset.take(rows)
    step, orders = np.arange(len(rows)), [np.arange(len(rows))]
    for _ in range(repeats):
        generator.shuffle(step)
        orders.append(orders[-1][step])
    return dataset, np.stack(orders[1:])


def _reads_once(estimator: Any, table: Any, scorers: list[Scorer]) -> bool:
    """Whether the frame can be shuffled after the estimator has read it into numbers."""
    is_ours = (
        estimator is final_step(estimator)
        and is_batchable(estimator)
        and all(isinstance(scorer, Metric) for scorer in scorers)
    )
    return is_ours and isinstance(table, pd.DataFrame) and estimator.state_.schema is not None


class _Judge:
    """Scores trials, predicting for many of them in one call."""

    def __init__(self, estimator: Any, scorers: list[Any], dataset: Dataset) -> None:
        self._estimator, self._scorers, self._problem = estimator, scorers, dataset
        self._is_batched = False
        if (target := dataset.target) and all(isinstance(own, Metric) for own in scorers):
            # Another library's labels need not follow its probabilities.
            is_ours = is_batchable(estimator) or type(final_step(estimator)) is BaggingClassifier
            is_plain = is_ours or not target.class_count
            self._is_batched = is_plain and target.values.ndim == 1

    def scores(self, trials: list[Trial]) -> np.ndarray:
        """Signed scores (S, trials)."""
        size = 8 * math.prod(self._problem.X.shape)
        runs = slices(len(trials), size, _BYTES_PREDICTED_AT_ONCE if self._is_batched else 0)
        score = self._at_once if self._is_batched else self._singly
        tables = (_shuffled(self._problem.X, trials[run]) for run in runs)
        return np.concatenate([score(replace(self._problem, X=X)) for X in tables], axis=1)

    def _singly(self, dataset: Dataset) -> np.ndarray:
        return np.array(
            [[score_rows(self._estimator, own, dataset.X, dataset)] for own in self._scorers]
        )

    def _at_once(self, dataset: Dataset) -> np.ndarray:
        output = predict_rows(self._estimator, dataset.X, dataset.target and dataset.target.classes)
        truth, weights = self._problem.vectors(output.device)
        output = output.unflatten(0, (-1, len(truth)))
        if output.shape[2] > 1 and not hasattr(self._estimator, "classes_"):
            raise InputError("The estimator predicts several columns. Pass a function as scoring.")
        return to_numpy(
            torch.stack([own(truth[None], output, weights[None]) for own in self._scorers])
        )


def _shuffled(table: Any, trials: list[Trial]) -> Any:
    """A copy of ``table`` for each trial, one below the other."""
    if isinstance(table, DeviceTable):
        return DeviceTable(_shuffled(table.values, trials), table.schema)
    usual = np.arange(len(table))
    copies = take(table, np.tile(usual, len(trials)))
    for column in {own for own, _ in trials}:
        rows = np.concatenate([order if own == column else usual for own, order in trials])
        if isinstance(table, pd.DataFrame):
            copies.isetitem(column, table.iloc[:, column].array.take(rows))
        else:
            copies[:, column] = take(table[:, column], rows)
    return copies
