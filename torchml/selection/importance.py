"""How much a fitted estimator's score depends on each column."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import monotonic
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
    score_batch,
    score_rows,
)
from torchml.base.estimators.exposed import ExposureRegressor
from torchml.base.estimators.model import Classifier, Regressor
from torchml.base.estimators.running import threads
from torchml.base.estimators.table import device_table_for
from torchml.core.devices import choosing
from torchml.core.errors import InputError, check_integer
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy, to_tensor
from torchml.metrics.scoring import Metric
from torchml.selection.arguments import read_count, read_scored_rows
from torchml.selection.bagging import BaggingClassifier
from torchml.selection.columns import plain_table
from torchml.selection.scorers import read_scoring
from torchml.table.column_names import locate

_CELLS_AT_ONCE, _LEAST_WIDTH = 2**20, 32  # a narrower row takes as much memory once it is encoded
_CALLS_BEFORE_DEADLINE = 10  # so many at least, so that a late end is foreseen in time


@dataclass(frozen=True)
class Replacement:
    """A change to a table: its cells in ``columns`` come from the ``rows`` of a donor table."""

    columns: list[int]
    rows: np.ndarray  # (N,)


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
    exposure: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """How far the score of a fitted ``estimator`` falls when one column of ``X`` is shuffled.

    Give it rows that the estimator has not seen. The columns are those of ``X``, before any
    encoding. Columns that can stand in for each other all look unimportant.

    Parameters
    ----------
    estimator : estimator
        A fitted one, of any library.
    X : DataFrame, array or tensor of shape (n_samples, n_features)
        The rows to score.
    y : array-like of shape (n_samples,)
        Their target.
    scoring : str, callable, list or dict, default=None
        One or several metrics, as for ``cross_validate``. By default the estimator's ``score``.
    n_repeats : int, default=5
        How often each column is shuffled.
    random_state : int, RandomState or None, default=None
        Seeds the shuffles, which are scikit-learn's for the same seed.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row in the score.
    max_samples : int or float, default=1.0
        How many rows to use, or which share. The unshuffled score comes from the same rows.
    exposure : float or array-like of shape (n_samples,), default=None
        The time or size over which each row is counted, for a model that was fitted with one.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all that torch uses.

    Returns
    -------
    result : Bunch or dict of Bunch
        Has ``importances`` (columns, repeats), ``importances_mean``, ``importances_std`` and
        ``feature_names``. For a list or dict as ``scoring``, there is one for each metric.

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
    params = {"exposure": exposure}
    dataset, scorers = read_scored_rows(estimator, table, y, named, sample_weight, params, True)
    dataset, orders = _shuffles(replace(dataset, X=table), n_repeats, max_samples, random_state)
    indices: Any = range(table.shape[1])
    if _reads_once(estimator, table, scorers):
        schema = estimator.state_.schema
        indices = locate(schema.names, table.columns) if schema.goes_by_name(table) else indices
        with choosing(estimator.device, table, n_repeats * table.shape[1]):
            dataset = replace(dataset, X=device_table_for(estimator, dataset.X))
    shuffles = [Replacement([column], order) for column in range(len(indices)) for order in orders]
    unshuffled = Replacement([], orders[0])
    with threads(n_jobs):
        scores = _scores(estimator, scorers, dataset, [unshuffled, *shuffles])
    importances = np.zeros((len(scorers), table.shape[1], n_repeats))
    importances[:, indices] = (scores[:, :1] - scores[:, 1:]).reshape(len(scorers), -1, n_repeats)
    names = getattr(table, "columns", [f"x{index}" for index in range(table.shape[1])])
    results = {
        name: Bunch(
            importances_mean=own.mean(1),
            importances_std=own.std(1),
            importances=own,
            feature_names=np.array(names, dtype=object),
        )
        for name, own in zip(named, importances, strict=True)
    }
    return results if isinstance(scoring, list | tuple | set | dict) else results["score"]


def _own_metric(estimator: Any) -> str | None:
    """The metric that the estimator's ``score`` is known to be, since a metric can be batched."""
    score = getattr(type(final_step(estimator)), "score", None)
    usual = {Regressor.score: "r2", RegressorMixin.score: "r2", Classifier.score: "accuracy"}
    return (usual | {ExposureRegressor.score: "r2"}).get(score)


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


def _scores(
    estimator: Any, scorers: list[Any], dataset: Dataset, replacements: list[Replacement]
) -> np.ndarray:
    """The signed scores (S, replacements), with many copies to a call where that is safe."""
    target, table = dataset.target, dataset.X
    # Another library's labels need not follow its probabilities.
    is_ours = is_batchable(estimator) or type(final_step(estimator)) is BaggingClassifier
    is_plain = target and (is_ours or not target.class_count)
    if target is None or not is_plain or not all(isinstance(own, Metric) for own in scorers):
        copies = (_altered_copies(table, [own], table) for own in replacements)
        return np.array([[score_rows(estimator, s, X, dataset) for s in scorers] for X in copies]).T

    def score(outputs: Tensor) -> np.ndarray:
        if target.classes is None and outputs.shape[2] != target.values[0].size:
            raise InputError("The estimator predicts several columns. Pass a function as scoring.")
        truth, weights = (own[None] for own in dataset.vectors(outputs.device))
        if (exposure := dataset.exposure_on(outputs.device)) is not None:
            outputs = outputs * exposure[:, None]
        scores = [score_batch(own, truth, outputs, weights, exposure) for own in scorers]
        return to_numpy(torch.stack(scores))

    predictor = CopyPredictor(lambda X: predict_rows(estimator, X, target.classes), table)
    return predictor.scores(replacements, score, table)


class CopyPredictor:
    """Predicts for altered copies of a table, many copies to a call.

    ``predict`` gives a tensor (N, K). Work that would not end by ``deadline``, on the clock of
    ``time.monotonic``, raises ``TimeoutError`` as soon as that is foreseen.
    """

    def __init__(
        self, predict: Callable[[Any], Tensor], table: Any, deadline: float = math.inf
    ) -> None:
        self._predict, self._table, self._deadline = predict, table, deadline
        self._seconds_a_row = 0.0

    @cached_property
    def original(self) -> Tensor:
        """The predictions (N, K) for the table as it is."""
        return self._timed(self._table)

    def scores(
        self, replacements: Sequence[Replacement], score: Callable[[Tensor], np.ndarray],
        donors: Any,
    ) -> np.ndarray:  # fmt: skip
        """The scores (..., replacements) that ``score`` gives predictions (copies, N, K)."""
        return np.concatenate(list(map(score, self.outputs(replacements, donors))), axis=-1)

    def outputs(self, replacements: Sequence[Replacement], donors: Any) -> Iterator[Tensor]:
        """The predictions (copies, N, K) after each replacement, some copies at a time."""
        (rows, width), count = self._table.shape, len(replacements)
        # A GPU predicts unchanged rows again sooner than it says which they are.
        is_sparing = isinstance(self._table, DeviceTable) and self._table.values.is_cpu
        original = self.original if is_sparing else None
        start, done, most = monotonic(), 0, _CELLS_AT_ONCE // (rows * max(_LEAST_WIDTH, width))
        # No call takes much longer than this. Less is mostly overhead, and foretells nothing.
        longest = (self._deadline - start) / _CALLS_BEFORE_DEADLINE
        while done < count:
            spent = monotonic() - start
            foreseen = spent * count / done if done and spent > longest else spent
            if start + foreseen > self._deadline:
                raise TimeoutError
            affordable = longest / max(self._seconds_a_row, 1e-9) / rows
            some = replacements[done : done + max(1, int(min(affordable, most)))]
            copies = _altered_copies(self._table, some, donors)
            found = self._timed(copies) if original is None else self._changed(copies, original)
            yield found.unflatten(0, (len(some), rows))
            done += len(some)

    def _changed(self, copies: DeviceTable, original: Tensor) -> Tensor:
        """The predictions for ``copies``, in which a row that is as it was is not asked again."""
        before = self._table.values
        after = copies.values.unflatten(0, (-1, len(before)))
        differs = ((after != before) & ~(after.isnan() & before.isnan())).any(2).flatten()
        outputs = original.repeat(len(after), 1)
        if differs.any():
            changed = DeviceTable(copies.values[differs], copies.schema)
            outputs[differs.to(outputs.device)] = self._timed(changed)
        return outputs

    def _timed(self, table: Any) -> Tensor:
        start = monotonic()
        outputs = self._predict(table)
        self._seconds_a_row = (monotonic() - start) / len(table)
        return outputs


def _altered_copies(table: Any, replacements: Sequence[Replacement], donors: Any) -> Any:
    """A copy of ``table`` for each replacement, one below the other."""
    if isinstance(table, DeviceTable):
        return DeviceTable(_altered_copies(table.values, replacements, donors.values), table.schema)
    count, times = len(table), len(replacements)
    if isinstance(table, Tensor):
        pairs = [
            (number, column) for number, own in enumerate(replacements) for column in own.columns
        ]
        copy, column = to_tensor(np.array(pairs, np.int64).reshape(-1, 2), table.device).T
        sources = to_tensor(np.stack([own.rows for own in replacements]), table.device)[copy]
        stacked = table.repeat(times, 1, 1)
        stacked[copy, :, column] = donors[sources, column[:, None]]
        return stacked.flatten(0, 1)
    copies = take(table, np.tile(np.arange(count), times))
    for number, own in enumerate(replacements):
        if not own.columns:
            continue
        rows = slice(number * count, (number + 1) * count)
        if isinstance(table, pd.DataFrame):
            for column in own.columns:
                cells = copies.iloc[:, column].array.copy()
                cells[rows] = donors.iloc[:, column].array.take(own.rows)
                copies.isetitem(column, pd.Series(cells, copies.index, table.dtypes.iloc[column]))
        else:
            copies[rows, own.columns] = donors[own.rows[:, None], own.columns]
    return copies
