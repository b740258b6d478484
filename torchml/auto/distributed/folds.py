"""Giving the engine folds whose training rows lie with all the processes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline

from torchml.auto.distributed.rows import MOST_HELD_BYTES, SharedRows
from torchml.auto.distributed.target_means import refit_target_means
from torchml.base.data.device_table import DeviceTable
from torchml.base.engine import Dataset, Fold, FoldEncoder, FoldSource, Split
from torchml.base.estimators.model import Model
from torchml.core import processes
from torchml.core.memory import release_freed


class SharedFitError(BaseException):
    """A fit has failed, perhaps here alone, so the processes cannot go on to another family."""


@contextmanager
def _all_or_none() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise SharedFitError from error


class SharedFoldSource(FoldSource):
    """Learns each split's encoder from the sample, and trains on the rows that go with its own.

    A split that is scored trains on ``fraction`` of those, and any other on all. Target means
    always come from all.
    """

    def __init__(self, rows: SharedRows, fraction: float) -> None:
        self._rows, self._fraction = rows, fraction

    @_all_or_none()
    def prepare(
        self, dataset: Dataset, table: Any, split: Split, head: Pipeline | None, model: Model
    ) -> Fold:
        encoder, known = FoldEncoder.fit(dataset, table, split, head, model)
        sampled = np.arange(len(dataset)) if split.train is None else split.train
        amend, fitted = None, encoder.head and encoder.head[-1]
        if fitted and fitted.state_.encoded_by("target") and self._rows.count() > len(dataset):
            amend = refit_target_means(fitted, self._rows, dataset, sampled).put

        def encode(cells: DeviceTable) -> torch.Tensor:
            with processes.together(False):
                return encoder.transform(cells)

        fraction, test = self._fraction if len(split.test) else 1, None
        with processes.together():
            train, classes = self._rows.rows(sampled, fraction, known, encode, amend)
            count = train.count  # which is kept, and read later with the processes apart
        if len(split.test):
            test = encoder.rows(dataset, encode(table[split.test]), split.test)
        elif train.is_chunked:
            release_freed()
        features = min(8 * count * train.width, MOST_HELD_BYTES)
        of_sample = 8 * (len(sampled) + len(split.test)) * train.width
        return Fold(encoder, train, test, classes, features + 16 * count + of_sample)

    def budget(self, device: torch.device) -> int:
        with processes.together():
            return super().budget(device)

    @contextmanager
    def fitting(self, model: Model) -> Iterator[None]:
        with _all_or_none(), processes.together():
            yield

    def agree(self, is_late: bool) -> bool:
        with processes.together():
            return bool(processes.greatest(torch.tensor(int(is_late))))
