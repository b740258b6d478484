"""Turning a split into numeric rows, by steps that learn from its training rows alone."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import Target, as_table, take
from torchml.base.data.rows import Rows
from torchml.base.engine.dataset import Dataset
from torchml.base.engine.jobs import Split
from torchml.base.estimators.model import Model
from torchml.core.devices import batch_bytes
from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy, to_tensor

_MOST_PARTS = 64


@dataclass(frozen=True)
class FoldEncoder:
    """All that is fitted on a fold before its model: the earlier steps, and the model's columns."""

    head: Pipeline | None
    reader: Model  # has learned its columns, and nothing else
    like: Tensor | None  # an empty tensor where the model was given one, on its device

    @classmethod
    def fit(
        cls, dataset: Dataset, table: Any, split: Split, head: Pipeline | None, model: Model
    ) -> tuple[Self, Any]:
        """The encoder of the training rows of ``table``, and their features (N, D)."""
        seen, given = take(table, split.train), dataset.X
        if head is not None:
            head, arguments = clone(head), dataset.fit_arguments(head, split)
            given = seen = head.fit_transform(seen, take(dataset.y, split.train), **arguments)
        reader = model._variant({})
        reader._learn_columns(seen := as_table(seen))
        like = torch.empty(0, device=given.device) if isinstance(given, Tensor) else None
        return cls(head, reader, like), reader._read(seen)

    def transform(self, table: Any) -> Any:
        """The features (N, D) of other rows."""
        return self.reader._read(as_table(self.head.transform(table) if self.head else table))

    def rows(self, dataset: Dataset, features: Any, index: np.ndarray | Tensor | None) -> Rows:
        """``features`` with the target and the weights of the dataset's rows ``index``."""
        assert dataset.target is not None
        target, weights = dataset.vectors(features.device)
        exposure = dataset.exposure_on(features.device)
        if index is not None:
            at = to_tensor(index, features.device)
            target, weights = target.index_select(0, at), weights.index_select(0, at)
            exposure = None if exposure is None else exposure.index_select(0, at)
        groups = dataset.groups and take(dataset.groups, None if index is None else to_numpy(index))
        columns, whole = self.reader._known_columns(), dataset.target
        return Rows(
            features, None, target, weights, columns, whole.classes, whole.order, groups,
            exposure=exposure, target_names=whole.names,
        )  # fmt: skip


@dataclass(frozen=True)
class Fold:
    """A split, ready for a model."""

    encoder: FoldEncoder
    train: Rows  # its target counts among the classes that it holds
    test: Rows | None  # its target counts among all classes
    classes: Tensor | None  # where the classes of ``train`` are among all classes
    own_bytes: int  # memory that it shares with no other fold

    @property
    def form(self) -> Hashable:
        """A key that is equal for folds that one call can fit."""
        return self.train.class_count, self.train.is_sparse

    def validation(self) -> Rows:
        """The test rows as the model sees a target: without the classes that it was not given."""
        assert self.test is not None
        if self.classes is None or len(self.classes) == self.test.class_count:
            return self.test
        numbers = self.test.target.new_full((self.test.class_count,), -1)
        numbers[self.classes] = torch.arange(len(self.classes)).to(numbers)
        rows = self.test.changed(
            target=numbers[self.test.target.long()], classes=self.train.classes
        )
        return rows.part((rows.target >= 0).nonzero()[:, 0])


class FoldSource:
    """Gives a run the rows of each split. This one takes them from the dataset itself.

    A source whose rows lie elsewhere, such as with other processes, overrides all four methods.
    """

    def prepare(
        self, dataset: Dataset, table: Any, split: Split, head: Pipeline | None, model: Model
    ) -> Fold:
        """The fold of ``split``. ``table`` is the dataset's, where ``head`` best reads it."""
        encoder, features = FoldEncoder.fit(dataset, table, split, head, model)
        train, test = encoder.rows(dataset, features, split.train), None
        if len(split.test):
            test = encoder.rows(dataset, encoder.transform(take(table, split.test)), split.test)
        size = sum(rows.source.nbytes for rows in (train, test) if rows is not None)
        return _fold(dataset, split, encoder, train, test, size)

    def budget(self, device: torch.device) -> int:
        """The bytes that the folds in hand, and then a batch, aim to stay within."""
        return batch_bytes(device)

    def fitting(self, model: Model) -> AbstractContextManager[None]:
        """The context of each step of a batch of ``model``."""
        return nullcontext()

    def agree(self, is_late: bool) -> bool:
        """Whether to pause, given whether the time is up here."""
        return is_late


def is_shareable(table: Any) -> bool:
    """Whether reading ``table`` learns nothing from its values, so that all folds can share it."""
    if isinstance(table := as_table(table), DeviceTable):
        return not table.categories
    return not isinstance(table, pd.DataFrame) or all(own.kind in "biuf" for own in table.dtypes)


class SharedTable:
    """A numeric table that is read once, and that folds index into.

    It is cut into disjoint parts that the folds share, so that a sum is taken once for each part.
    """

    def __init__(self, dataset: Dataset, table: Any, model: Model) -> None:
        self._encoder, self._features = FoldEncoder.fit(dataset, table, Split(), None, model)
        self._parts = list[Rows]()
        self._sides: dict[
            Split, list[tuple[Rows, ...]]
        ] = {}  # the parts of its train and test rows

    def fold(self, dataset: Dataset, split: Split, others: Iterable[Split]) -> Fold:
        """The fold of ``split``. A new one has the table cut anew, for all the ``others`` too."""
        train_parts, test_parts = tuple(self._parts), tuple[Rows, ...]()
        if split.train is not None or len(split.test):
            if split not in self._sides:
                self._cut(dataset, list(others))
            train_parts, test_parts = self._sides[split]
        test = self._rows(dataset, split.test, test_parts) if len(split.test) else None
        train = self._rows(dataset, split.train, train_parts)
        return _fold(dataset, split, self._encoder, train, test, own_bytes=0)

    def _cut(self, dataset: Dataset, splits: list[Split]) -> None:
        sides = [side for split in splits for side in (split.train, split.test)]
        found = _partition(sides, len(self._features), min(_MOST_PARTS, 3 * len(splits)))
        indices, holds = found or ([], np.zeros((len(sides), 0), bool))
        self._parts = [self._rows(dataset, index) for index in indices]
        parts = [tuple(compress(self._parts, own)) for own in holds]
        self._sides = {split: parts[2 * i : 2 * i + 2] for i, split in enumerate(splits)}

    def _rows(
        self, dataset: Dataset, index: np.ndarray | None, parts: tuple[Rows, ...] = ()
    ) -> Rows:
        at = None if index is None else to_tensor(index, self._features.device)
        return replace(self._encoder.rows(dataset, self._features, at), index=at, parts=parts)


def _partition(
    sides: Sequence[np.ndarray | None], rows: int, most: int
) -> tuple[list[np.ndarray], np.ndarray] | None:
    """The P sets of rows that are in the same ``sides``, and which of them each holds (sides, P).

    None if a side repeats a row, or if there are too many sets to save any work.
    """
    part, holds = np.zeros(rows, np.uint16), np.zeros((0, 1), bool)
    for first in range(0, len(sides), 8):  # a bit for each side, below the bits of the part so far
        some = sides[first : first + 8]
        for side in some:
            is_in = np.zeros(rows, bool)
            is_in[slice(None) if side is None else side] = True
            if side is not None and np.count_nonzero(is_in) < len(side):
                return None
            part = 2 * part + is_in
        is_used = np.bincount(part) > 0
        if len(used := np.flatnonzero(is_used)) > most:
            return None
        bits = used >> np.arange(len(some))[::-1, None] & 1
        holds = np.concatenate([holds[:, used >> len(some)], bits > 0])
        part = (is_used.cumsum() - 1).astype(np.uint16)[part]
    return [np.flatnonzero(part == number) for number in range(holds.shape[1])], holds


def _fold(
    dataset: Dataset,
    split: Split,
    encoder: FoldEncoder,
    train: Rows,
    test: Rows | None,
    own_bytes: int,
) -> Fold:
    assert dataset.target is not None
    if split.weights is not None:
        train = train.changed(weights=to_tensor(split.weights, train.weights.device))
    classes = None
    if dataset.target.classes is not None:
        train, classes = _among_own_classes(dataset.target, split, train)
    if dataset.weights is None and split.weights is None:
        for rows in (train, *train.parts):
            rows.known_as_unweighted()
    return Fold(encoder, train, test, classes, own_bytes)


def _among_own_classes(target: Target, split: Split, train: Rows) -> tuple[Rows, Tensor]:
    """``train`` with only the classes that it holds, and where those are among all."""
    local = target.among(slice(None) if split.train is None else split.train)
    try:
        local.check_learnable()
    except InputError as error:
        raise InputError(f"{split.name}: {error}" if split.name else str(error)) from None
    assert target.classes is not None and local.classes is not None
    device, held = train.target.device, np.flatnonzero(np.isin(target.classes, local.classes))
    train = replace(train, target=to_tensor(local.values, device), classes=local.classes)
    return train, to_tensor(held, device)
