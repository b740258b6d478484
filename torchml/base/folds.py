"""Each split of a problem as numeric rows."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import as_table, take
from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Model
from torchml.base.problem import Problem
from torchml.core.devices import resolve_device
from torchml.core.errors import InputError
from torchml.core.tensors import to_tensor


@dataclass(frozen=True)
class Fold:
    number: int
    train: Rows  # its target counts among the classes that it holds
    test: Rows  # its target counts among all classes
    classes: Tensor | None  # where the classes of ``train`` are among all classes
    own_bytes: int  # memory that it shares with no other fold

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def form(self) -> Hashable:
        """Equal for folds that one call can fit."""
        return self.class_count, self.train.is_sparse


def reading_key(model: Model) -> Hashable:
    """Equal for models that read a table into the same tensor."""
    takes = model._takes_text, model._takes_gaps, model._takes_sparse, model._takes_infinity()
    return *takes, resolve_device(model.device)


def weight_arguments(estimator: Any, weights: Any) -> dict[str, Any]:
    """The arguments that bring ``weights`` to an estimator, or to each step that takes them."""
    if weights is None:
        return {}
    if not isinstance(estimator, Pipeline):
        return {"sample_weight": weights}
    return {
        f"{name}__{argument}": weights
        for name, step in estimator.steps
        if step not in (None, "passthrough")
        for argument in weight_arguments(step, weights)
        if isinstance(step, Pipeline)
        or has_fit_parameter(step, "sample_weight")
        or not hasattr(step, "transform")  # a model that cannot be weighted has to say so
    }


def is_shareable(X: Any) -> bool:
    """Whether reading ``X`` learns nothing from its values, so that all folds can share it."""
    if isinstance(X, DeviceTable):
        return not X.categories
    return not isinstance(X, pd.DataFrame) or all(dtype.kind in "biuf" for dtype in X.dtypes)


def prepared_folds(
    problem: Problem, head: Pipeline | None, model: Model, numbers: Iterable[int]
) -> Iterator[Fold]:
    """Each split, with ``head`` and the model's columns learned from its training rows alone."""
    for number in numbers:
        train, test = problem.splits[number]
        if head is None:
            fitting, held_out = take(problem.X, train), take(problem.X, test)
        else:
            fitting = fit_head(steps := clone(head), problem, train)
            held_out = steps.transform(take(problem.X, test))
        reader = model._variant({})
        reader._learn_columns(fitting := as_table(fitting))
        seen = rows_of(problem, reader._read(fitting), train, reader)
        unseen = rows_of(problem, reader._read(as_table(held_out)), test, reader)
        del fitting, held_out
        yield _fold(problem, number, seen, unseen, seen.source.nbytes + unseen.source.nbytes)


def fit_head(head: Pipeline, problem: Problem, rows: np.ndarray) -> Any:
    """Fit the steps before a model on ``rows``, and return what they make of them."""
    weights = weight_arguments(head, take(problem.weights, rows))
    return head.fit_transform(take(problem.X, rows), take(problem.y, rows), **weights)


class SharedTable:
    """A numeric table that is read once, and that folds index into."""

    def __init__(self, problem: Problem, table: Any, model: Model) -> None:
        self._problem = problem
        self._reader = model._variant({})
        self._reader._learn_columns(table)
        self._source = self._reader._read(table)
        self._piece = _pieces(problem, len(table))
        self._parts = [
            self._rows(np.flatnonzero(self._piece == piece))
            for piece in range(0 if self._piece is None else self._piece.max() + 1)
        ]

    def folds(self, numbers: Iterable[int]) -> Iterator[Fold]:
        for number in numbers:
            train, test = map(self._rows_in_parts, self._problem.splits[number])
            yield _fold(self._problem, number, train, test, own_bytes=0)

    def refit(self, model: Model, X: Any) -> None:
        """Fit ``model`` on all rows, reusing what the folds have summed. ``X`` is as given."""

        def fit() -> None:
            model._learn_columns(as_table(self._problem.X))
            whole = replace(self._rows_in_parts(np.arange(len(self._source))), index=None)
            model._fit_rows(whole, X)

        model._fitting(fit, X)

    def _rows(self, index: np.ndarray) -> Rows:
        at = to_tensor(index, self._source.device)
        return replace(rows_of(self._problem, self._source, at, self._reader), index=at)

    def _rows_in_parts(self, index: np.ndarray) -> Rows:
        if self._piece is None:
            return self._rows(index)
        held = np.flatnonzero(np.bincount(self._piece[index]))
        return replace(self._rows(index), parts=tuple(self._parts[piece] for piece in held))


def _pieces(problem: Problem, rows: int) -> np.ndarray | None:
    """A number for each row, equal where rows play the same part in every split.

    None if a split repeats a row, or if there are too many pieces to save any work.
    """
    piece = np.zeros(rows, np.int64)
    for split in problem.splits:
        in_train, in_test = (np.bincount(index, minlength=rows) for index in split)
        piece = 4 * piece + 2 * in_train + in_test
        used = np.bincount(piece) > 0
        if max(in_train.max(), in_test.max()) > 1 or used.sum() > min(64, 3 * len(problem.splits)):
            return None
        piece = (used.cumsum() - 1)[piece]
    return piece


def rows_of(problem: Problem, source: Any, index: np.ndarray | Tensor, reader: Model) -> Rows:
    assert problem.target is not None
    at = to_tensor(index, source.device)
    target, shares = (values.index_select(0, at) for values in problem.vectors(source.device))
    labels = problem.target.classes, problem.target.order
    return Rows(source, None, target, shares, reader._known_columns(), *labels)


def _fold(problem: Problem, number: int, train: Rows, test: Rows, own_bytes: int) -> Fold:
    assert problem.target is not None
    if problem.target.classes is None:
        return Fold(number, train, test, None, own_bytes)
    local = problem.target.among(problem.splits[number][0])
    try:
        local.check_learnable()
    except InputError as error:
        raise InputError(f"Fold {number + 1}: {error}") from None
    classes, places = torch.unique(train.target, return_inverse=True)
    train = replace(train, target=places.double(), classes=local.classes)
    return Fold(number, train, test, classes.long(), own_bytes)
