"""The folds of a comparison: its own, which it may repeat, or those of a user's splitter."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import PredefinedSplit

from torchml.auto.data.copies import splitter_for
from torchml.auto.data.folds import for_folds, scorable_folds
from torchml.auto.data.splits import Splitter
from torchml.auto.data.table import LabeledTable, labeled_table
from torchml.auto.data.task import Task, with_numeric_target
from torchml.base.data.groups import Groups
from torchml.base.engine import Split, followed_groups, read_splits
from torchml.core.errors import InputError, check_integer
from torchml.core.random import draw
from torchml.core.warnings import LeakageWarning, collecting, warn
from torchml.metrics.scoring import Metric

_LEAST_FOLDS = 3  # since each fold's candidate is chosen on the others
# Fewer folds than the usual leave a t-test little freedom, so they may be repeated up to so many.
_USUAL_FOLDS, _REPEATED_FOLDS = 5, 12


@dataclass(frozen=True)
class Folds:
    """The splits that every encoding gets, and what follows from them."""

    name: str
    splits: list[Split]
    groups: Groups | None  # what the splits within each fit keep whole
    scorer: Metric  # for their test rows
    repeats: Sequence[list[Split]] = ()  # further shuffles, in case these leave something open

    @classmethod
    def cut(
        cls,
        count: int,
        table: LabeledTable,
        task: Task,
        metric: Metric,
        may_repeat: bool,
        seed: int,
    ) -> Self:
        """``count`` folds that follow the table's groups, time and copies."""
        splitter = splitter_for(table, task.target, seed)
        splits = _shuffled_folds(splitter, task, metric, count)
        repeats = _repeated_folds(splitter, task, metric, len(splits)) if may_repeat else []
        scorer = for_folds(metric, splitter, splits, task.target, table.weights)
        return cls(splitter.name, splits, splitter.groups, scorer, repeats)

    @classmethod
    def given(
        cls,
        folds: Any,
        table: LabeledTable,
        task: Task,
        metric: Metric,
        kept: np.ndarray,
        seed: int,
    ) -> Self:
        """The splits of a splitter, or of pairs of training and test rows.

        ``kept`` says which rows of the input are in ``table``. Row numbers count all of them.
        """
        with collecting():  # it would promise to keep copies together
            splitter = splitter_for(table, task.target, seed)
        splits = _given_folds(folds, table, task, kept, seed)
        scorer = for_folds(metric, splitter, splits, task.target, table.weights)
        _check_scored(splits, task, scorer)
        name = type(folds).__name__ if hasattr(folds, "split") else "given"
        return cls(name, splits, _groups_of_given(splits, splitter, table), scorer)


def kept_rows(y: Any, weights: Any, task: str | None, log_target: bool) -> np.ndarray:
    """Whether each row of the input has a target and a weight."""
    rows = np.arange(len(y))
    with collecting():  # the table itself has given the warnings
        table = with_numeric_target(labeled_table(rows[:, None], y, weights), task, log_target)
    return np.isin(rows, table.X)


def is_splitter(folds: Any, time: Any) -> bool:
    """Whether the option ``folds`` gives the splits themselves, and not their number."""
    if isinstance(folds, str | Integral) or not (
        hasattr(folds, "split") or isinstance(folds, Iterable)
    ):
        check_integer("folds, unless it is a splitter,", folds, _LEAST_FOLDS)
        return False
    if time is not None:
        raise InputError(
            "A splitter as folds decides the splits alone. Leave out time, and sort the rows by it."
        )
    return True


def _shuffled_folds(splitter: Splitter, task: Task, metric: Metric, count: int) -> list[Split]:
    """``count`` folds of all rows, or fewer if the metric needs larger ones."""
    rows = np.arange(len(splitter.keys))
    folds = scorable_folds(splitter, rows, count, task.target, metric, _LEAST_FOLDS)
    return _in_random_order(folds, splitter.seed)


def _repeated_folds(
    splitter: Splitter, task: Task, metric: Metric, count: int
) -> list[list[Split]]:
    """The folds of further shuffles. One that holds out the same rows again would add nothing."""
    if count >= _USUAL_FOLDS:
        return []
    distinct: dict[frozenset[bytes], list[Split]] = {}
    for repeat in range(math.ceil(_REPEATED_FOLDS / count)):
        shuffler = replace(splitter, seed=int(draw(splitter.seed, repeat))) if repeat else splitter
        with collecting(), suppress(InputError):  # the first shuffle has given the warnings
            folds = _shuffled_folds(shuffler, task, metric, count)
            distinct.setdefault(frozenset(own.test.tobytes() for own in folds), folds)
    return list(distinct.values())[1:]


def _given_folds(
    folds: Any, table: LabeledTable, task: Task, kept: np.ndarray, seed: int
) -> list[Split]:
    if isinstance(folds, PredefinedSplit) or not hasattr(folds, "split"):
        found = read_splits(folds, np.empty((len(kept), 0)), None, False, None, kept)
        number = kept.cumsum() - 1
        found = [replace(own, train=number[own.train], test=number[own.test]) for own in found]
    else:
        is_classes = bool(task.target.class_count)
        found = read_splits(folds, table.X, task.target.values, is_classes, table.groups, None)
    if len(found) < 2:
        raise InputError("folds gave one split, but an interval needs two or more.")
    for split in found:
        if np.isin(split.test, split.train).any():
            raise InputError(f"{split.name} trains on some of its own test rows.")
    return _in_random_order(found, seed)


def _check_scored(folds: list[Split], task: Task, metric: Metric) -> None:
    """Refuse a fold whose test rows have one target value, if ``metric`` needs more."""
    for fold in folds if metric.needs_spread or metric.reads == "rank" else ():
        if not np.ptp(task.target.values[fold.test]):
            raise InputError(
                f"The test rows of {fold.name.lower()} all have one target value, so {metric.name} "
                "cannot score them. Use larger or stratified folds, or another metric."
            )


def _groups_of_given(folds: list[Split], splitter: Splitter, table: LabeledTable) -> Groups | None:
    """What the splits within each fit must follow. Warns if ``folds`` part groups or copies."""
    found = followed_groups(folds, splitter.groups, len(table))
    if splitter.groups and (found is None or found.is_time):
        parted = "copies of a row" if table.groups is None else "rows of one group"
        parted += ", or copies of a row," * (table.groups is not None and splitter.has_copies)
        warn(
            f"These folds put {parted} on both sides of a split, which favours the encodings that "
            "learn rows by heart. Give folds a number, or a splitter that keeps them together.",
            LeakageWarning,
        )
    return found or (followed_groups(folds, table.groups, len(table)) if splitter.groups else None)


def _in_random_order(folds: list[Split], seed: int) -> list[Split]:
    """Of equally near neighbours, the first in the file would else always be taken."""
    return [replace(own, train=own.train[np.argsort(draw(seed, own.train))]) for own in folds]
