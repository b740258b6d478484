"""The workflow on a table that no process holds whole.

Every process runs the ordinary workflow on the same pilot sample. Only the models' fits differ:
they take the rows of all shares.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from torchml.auto.data.experiment import Setting
from torchml.auto.data.preprocessing import Preparation
from torchml.auto.data.table import read_sample
from torchml.auto.distributed.rows import MOST_HELD_BYTES, SharedRows
from torchml.auto.search.profile import Extent
from torchml.base.batches import Batch
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Fits, Model
from torchml.base.folds import Fold, fit_head, rows_of
from torchml.base.problem import Problem
from torchml.base.runner import Runner
from torchml.core import processes
from torchml.core.errors import InputError, listing
from torchml.core.memory import release_freed
from torchml.core.progress import OutOfTimeError, Progress
from torchml.metrics.scoring import Metric
from torchml.preprocess.compose.encoder_choice import choose_encoders
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.trees.forest.base import AveragedTrees

# The folds together train on about this many cells at most. The last fits take all rows.
_MOST_TUNING_CELLS = 100_000_000
# With more training rows, the test rows would add little to a model but time and memory.
_MOST_REFITTED_ROWS = 10_000_000
# Their output is dense, and has the same bits at any number of threads.
_ENCODERS = ("native", "ordinal", "target")


class SharedFitError(BaseException):
    """A fit has failed, perhaps here alone, so the processes cannot go on to another family."""


@contextmanager
def _all_or_none() -> Iterator[None]:
    try:
        yield
    except OutOfTimeError:  # on which all agree
        raise
    except Exception as error:
        raise SharedFitError from error


def widened(
    setting: Setting, preparation: Preparation, parts: Iterable[Sequence[Any]], notes: list[str]
) -> "SharedSetting":
    """``setting``, with this process's share read in behind it.

    Each of ``parts`` is X, y, weights, groups and times, indexed by their number in the table.
    """
    _check_row_wise(preparation)
    preparation.encoder = _row_wise(preparation.encoder, setting.placed.X[setting.train], notes)
    samples = (preparation.further_rows(read_sample([], *given)) for given in parts)
    shared = SharedRows(setting, filter(None, samples))
    trained = sum(shared.count(rows) for rows, _ in setting.placed.splits)
    share = min(1.0, _MOST_TUNING_CELLS / setting.placed.X.shape[1] / trained)
    if shared.count() > setting.rows:
        notes.append(
            f"Scores come from a sample of {setting.rows:,} of the {shared.count():,} rows, as do "
            "the cleaning, the encoders and the counts in other warnings."
        )
        if share < 1:
            notes.append(
                f"To save time, each fold trained on about {share:.0%} of its rows. The tested "
                "models trained on all of theirs."
            )
    own = (getattr(setting, field.name) for field in fields(setting))
    return SharedSetting(*own, shared=shared, share=share)  # type: ignore[misc]


def _check_row_wise(preparation: Preparation) -> None:
    cleaner, builder = preparation.cleaner, preparation.builder
    steps = {
        "Dropping duplicates": cleaner.drop_duplicates,
        "Dropping outliers": cleaner.drop_outliers,
        "Making lags": builder.lags,
        "Making rolling means": builder.rolling,
    }
    if asked := next(filter(steps.get, steps), None):
        raise InputError(
            f"{asked} needs all rows at once, but this table is read in shares. Leave that step "
            "out, or apply it first with 'torchml prepare'."
        )


def _row_wise(encoder: TableEncoder, table: DeviceTable, notes: list[str]) -> TableEncoder:
    """``encoder``, with plainer choices for those that cannot be made a chunk at a time."""
    named: dict[str, str] = dict(encoder.encoders or {})  # type: ignore[arg-type]
    replaced: dict[str, list[str]] = {}
    for place, name in choose_encoders(encoder, table).items():
        if name not in _ENCODERS:
            column = table.columns[place].name
            named[column] = "target" if name in ("ids", "svd", "neural") else "native"
            replaced.setdefault(name, []).append(column)
    notes += [
        f"Left out the encoder {name!r}, which cannot be split by rows: {listing(columns)} got "
        f"{named[columns[0]]!r} instead."
        for name, columns in replaced.items()
    ]
    return clone(encoder).set_params(encoders=named)


@dataclass(frozen=True, kw_only=True)
class SharedSetting(Setting):
    shared: SharedRows
    share: float  # of a fold's rows that it trains on

    @property
    def extent(self) -> Extent:
        train = self.shared.count(self.train)
        held_out, tuned = self.shared.count() - train, round(self.share * train)
        return Extent(train, held_out, tuned, self.shared.infinite)

    @property
    def is_refitted(self) -> bool:
        return super().is_refitted and self.extent.train <= _MOST_REFITTED_ROWS

    def runner(self, scorers: Sequence[Metric], **options: Any) -> Runner:
        return _SharedRunner(self, scorers, **options)

    def fit(self, estimator: Any, problem: Problem, rows: np.ndarray | None = None) -> Any:
        model = estimator[-1]
        if _is_baseline(model):
            return super().fit(estimator, problem, rows)
        with _all_or_none():
            rows = np.arange(self.rows) if rows is None else rows
            train, _, _ = self.prepared(estimator[:-1], model, rows, 1)
            if train.is_chunked:
                release_freed()
            with processes.together():
                model._fit_rows(train, None)
        return estimator

    def agreed(self, is_late: bool) -> bool:
        with processes.together():
            return bool(processes.greatest(torch.tensor(int(is_late))))

    def prepared(
        self, head: Pipeline, model: Model, rows: np.ndarray, share: float
    ) -> tuple[Rows, torch.Tensor | None, Callable[[DeviceTable], torch.Tensor]]:
        """The share's rows that go with the pilot's ``rows``, their classes, and their encoding.

        ``head`` and the columns of ``model`` are learned from the pilot's rows.
        """
        known = fit_head(head, self.placed, rows)
        model._learn_columns(known)

        def encode(cells: DeviceTable) -> torch.Tensor:
            with processes.together(False):
                return model._read(head.transform(cells))

        with processes.together():
            train, classes = self.shared.rows(rows, share, model._read(known), encode)
            _ = train.count  # which is kept, and read later with the processes apart
        return train, classes, encode


class _SharedRunner(Runner):
    def __init__(self, setting: SharedSetting, scorers: Sequence[Metric], **options: Any) -> None:
        super().__init__(setting.placed, scorers, **options)
        self._setting = setting

    def _prepared(
        self, problem: Problem, head: Any, model: Model, numbers: list[int]
    ) -> Iterator[Fold]:
        if _is_baseline(model):
            yield from super()._prepared(problem, head, model, numbers)
            return
        for number in numbers:
            yield self._fold(problem, clone(head), model._variant({}), number)

    @_all_or_none()
    def _fold(self, problem: Problem, head: Pipeline, reader: Model, number: int) -> Fold:
        seen, held = problem.splits[number]
        train, classes, encode = self._setting.prepared(head, reader, seen, self._setting.share)
        test = rows_of(problem, encode(problem.X[held]), held, reader)
        held_bytes = min(8 * train.count * train.width, MOST_HELD_BYTES)
        own_bytes = held_bytes + 16 * train.count + 8 * (len(seen) + len(held)) * train.width
        return Fold(number, train, test, classes, own_bytes)

    def _budget(self, device: torch.device) -> int:
        with processes.together():
            return super()._budget(device)

    def _run_batch(self, batch: Batch, folds: list[Fold]) -> None:
        if _is_baseline(batch.model):
            return super()._run_batch(batch, folds)
        with _all_or_none():
            return super()._run_batch(batch, folds)

    def _fit(
        self, model: Model, folds: list[Fold], candidates: list[Model], progress: Progress
    ) -> Fits:
        with processes.together(not _is_baseline(model)):
            return super()._fit(model, folds, candidates, progress)


def _is_baseline(model: Any) -> bool:
    """It is a tree that may not split, and the only one here. It learns from the pilot alone."""
    return isinstance(model, AveragedTrees)
