"""Setting a test set aside and cutting the rest into folds, in one way for both."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from torchml.base.data.inputs import Target
from torchml.base.engine import Split
from torchml.core.errors import InputError
from torchml.core.random import draw
from torchml.core.tensors import to_numpy
from torchml.core.vectors import as_vector, place_of
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics.scoring import Metric
from torchml.table.schema import Column

TrainAndTest = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Splitter(ABC):
    """A way to divide rows, by a key that each row has."""

    name: str
    keys: np.ndarray  # (N,) the class, group or time of each row
    seed: int

    @abstractmethod
    def hold_out(self, rows: np.ndarray, share: float) -> TrainAndTest:
        """Training rows, and about ``share`` of ``rows`` as the test set."""

    @abstractmethod
    def folds(self, rows: np.ndarray, count: int) -> list[TrainAndTest]:
        """``count`` splits of ``rows``."""

    def pieces(self, rows: np.ndarray, count: int) -> list[np.ndarray]:
        """``rows`` in ``count`` parts that have as little to do with each other as folds do."""
        return [held for _, held in self.folds(rows, count)]

    def _shuffled(self, count: int, purpose: int) -> np.ndarray:
        return np.argsort(draw(draw(self.seed, purpose), np.arange(count)), kind="stable")


def _divide(rows: np.ndarray, held: np.ndarray) -> TrainAndTest:
    return np.sort(rows[~held]), np.sort(rows[held])


class StratifiedSplitter(Splitter):
    """Random rows, in even shares of each class. With one class, a plain shuffle."""

    def _in_order(self, rows: np.ndarray, purpose: int) -> np.ndarray:
        rows = rows[self._shuffled(len(rows), purpose)]
        return rows[np.argsort(self.keys[rows], kind="stable")]

    def hold_out(self, rows: np.ndarray, share: float) -> TrainAndTest:
        rows = self._in_order(rows, 0)
        _, first, sizes = np.unique(self.keys[rows], return_index=True, return_counts=True)
        # Each class keeps at least one training row.
        held = np.minimum(np.diff(np.round(sizes.cumsum() * share), prepend=0), sizes - 1)
        return _divide(rows, np.arange(len(rows)) < np.repeat(first + held, sizes))

    def folds(self, rows: np.ndarray, count: int) -> list[TrainAndTest]:
        rows, fold_of = self._in_order(rows, 1), np.arange(len(rows)) % count
        return [_divide(rows, fold_of == fold) for fold in range(count)]


class GroupSplitter(Splitter):
    """Random groups, each wholly on one side."""

    def _groups(self, rows: np.ndarray, purpose: int) -> tuple[np.ndarray, np.ndarray]:
        """A random number for each row's group, and the size of each."""
        distinct, group = np.unique(self.keys[rows], return_inverse=True)
        group = self._shuffled(len(distinct), purpose)[group]
        return group, np.bincount(group)

    def hold_out(self, rows: np.ndarray, share: float) -> TrainAndTest:
        group, sizes = self._groups(rows, 0)
        held, room = np.zeros(len(sizes), bool), share * len(rows)
        for number, size in enumerate(sizes):
            if size < 2 * room:
                held[number], room = True, room - size
        held[sizes.argmin()] |= not held.any()
        return _divide(rows, held[group])

    def folds(self, rows: np.ndarray, count: int) -> list[TrainAndTest]:
        group, sizes = self._groups(rows, 1)
        if len(sizes) < count:
            raise InputError(
                f"The training rows hold {len(sizes)} groups, too few for {count} folds. "
                "Ask for fewer folds."
            )
        filled, fold_of = np.zeros(count), np.empty_like(sizes)
        for number in np.argsort(-sizes, kind="stable"):
            fold_of[number] = filled.argmin()
            filled[fold_of[number]] += sizes[number]
        return [_divide(rows, fold_of[group] == fold) for fold in range(count)]


class TimeSplitter(Splitter):
    """Every split trains on the past and tests on what follows. Equal times stay together."""

    def _periods(self, rows: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Each row's period, when periods end near the shares ``ends`` of the rows."""
        _, moment, sizes = np.unique(self.keys[rows], return_inverse=True, return_counts=True)
        if len(sizes) <= len(ends):
            raise InputError(
                f"The rows have {len(sizes)} different times, too few to cut into "
                f"{len(ends) + 1} periods. Ask for fewer folds."
            )
        through, cuts = sizes.cumsum(), [0]
        for index, (start, end) in enumerate(pairwise([0, *ends])):
            # Each period takes its share of what is left, so a crowded time starves no other.
            done = through[cuts[-1] - 1] if index else 0
            goal = done + (len(rows) - done) * (end - start) / (1 - start)
            cut = max(int(np.searchsorted(through - sizes / 2, goal)), cuts[-1] + 1)
            cuts.append(min(cut, len(sizes) - len(ends) + index))
        return np.searchsorted(cuts[1:], moment, side="right")

    def hold_out(self, rows: np.ndarray, share: float) -> TrainAndTest:
        return _divide(rows, self._periods(rows, np.array([1 - share])) == 1)

    def folds(self, rows: np.ndarray, count: int) -> list[TrainAndTest]:
        period = self._periods(rows, np.arange(1, count + 1) / (count + 1))
        return [(rows[period <= fold], rows[period == fold + 1]) for fold in range(count)]

    def pieces(self, rows: np.ndarray, count: int) -> list[np.ndarray]:
        period = self._periods(rows, np.arange(1, count) / count)
        return [rows[period == piece] for piece in range(count)]


def choose_splitter(target: Target, groups: Any, time: Any, seed: int) -> Splitter:
    """Split by ``groups`` or by ``time`` if one is given, and else at random."""
    rows = len(target.values)
    if groups is not None and time is not None:
        raise InputError("Rows can be split by group or by time, but not by both.")
    if groups is not None:
        return GroupSplitter("grouped", pd.factorize(read_keys("group", groups, rows))[0], seed)
    if time is not None:
        values = read_keys("time", time, rows)
        column = Column.learn(str(values.name or "time"), values)
        if column.kind == "category":
            raise InputError(
                f"The time column {column.name!r} must hold dates or numbers, not text such as "
                f"{str(values.iloc[0])!r}."
            )
        return TimeSplitter("forward in time", column.read(values), seed)
    if target.classes is None:
        return StratifiedSplitter("shuffled", np.zeros(rows), seed)
    return StratifiedSplitter("stratified", target.values, seed)


def read_keys(role: str, given: Any, rows: int) -> pd.Series:
    """The groups or the times as a series, with no value missing."""
    vector = to_numpy(as_vector(role, given, rows))
    values = given if isinstance(given, pd.Series) else pd.Series(vector)
    if values.isna().any():
        name = f" {values.name!r}" if values.name else ""
        where = place_of(int(values.isna().argmax()), values)
        raise InputError(f"The {role} column{name} has no value in {where}. Fill it in.")
    return values


def scorable_folds(
    splitter: Splitter, train: np.ndarray, count: int, target: Target, metric: Metric
) -> list[Split]:
    """The folds of the training rows on which ``metric`` is defined."""
    if len(train) < 2 * (count + 1):
        fewer = len(train) // 2 - 1
        advice = f"Ask for {fewer} folds or fewer, or add rows." if fewer > 1 else "Add rows."
        raise InputError(
            f"Too few rows: {len(train)} are left for training, and {count} folds need "
            f"at least {2 * (count + 1)}. {advice}"
        )
    splits = [
        Split(*rows, f"Fold {number}")
        for number, rows in enumerate(splitter.folds(train, count), 1)
    ]

    def is_mixed(rows: np.ndarray) -> bool:
        return bool(np.ptp(target.values[rows]) > 0)

    if target.classes is None:
        usable = [split for split in splits if not metric.needs_spread or is_mixed(split.test)]
        if len(usable) < 2:
            raise InputError(
                f"The target varies in too few folds for {metric.name}. Use the metric rmse."
            )
        if len(usable) < count:
            warn(
                f"The target varies in only {len(usable)} folds, so {metric.name} leaves out "
                "the rest.",
                ScoreWarning,
            )
        return usable
    needs_both = metric.reads == "rank" or metric.positive is not None
    usable = [s for s in splits if is_mixed(s.train) and (not needs_both or is_mixed(s.test))]
    sizes = np.bincount(target.values[train].astype(np.int64), minlength=target.class_count)
    rarest = f"class {str(target.classes[sizes.argmin()])!r} has {sizes.min()} training rows"
    if len(usable) < 2:
        raise InputError(
            f"Too few folds hold both classes for {metric.name} to be cross-validated: {rarest}."
        )
    if len(usable) < count:
        warn(f"Only {len(usable)} of the {count} folds could be scored: {rarest}.", ScoreWarning)
    elif sizes.min() < count:
        warn(f"Some folds lack a class: {rarest}.", ScoreWarning)
    return usable
