"""Setting a test set aside and cutting the rest into folds, in one way for both."""

import heapq
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from torchml.base.data.groups import Groups
from torchml.base.data.inputs import Target
from torchml.core.errors import InputError
from torchml.core.random import draw
from torchml.core.tensors import to_numpy
from torchml.core.vectors import as_vector, row_label
from torchml.table.schema import Column

TrainAndTest = tuple[np.ndarray, np.ndarray]

# A class with this many groups can spare one for the test set, and still be in two folds.
_LEAST_TO_TEST = 3


@dataclass(frozen=True)
class Splitter(ABC):
    """A way to divide rows, by a key that each row has."""

    name: str
    keys: np.ndarray  # (N,) the class, group or time of each row
    seed: int
    has_copies: bool = False  # whether the keys were made to keep copies together

    @property
    def groups(self) -> Groups | None:
        """What the splits within each fit must keep whole, as these splits do."""
        return None

    def independent_rows(self, rows: np.ndarray) -> int:
        """How many of ``rows`` there are, where a group counts as one."""
        return len(rows)

    def most_folds(self, rows: np.ndarray) -> int:
        """How many folds the copies among ``rows`` leave room for."""
        return len(np.unique(self.keys[rows])) - 1 if self.has_copies else len(rows)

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


@dataclass(frozen=True)
class GroupSplitter(Splitter):
    """Random groups, each wholly on one side, and in even shares of each class."""

    classes: np.ndarray | None = None  # (N,) the index of each row's

    @property
    def groups(self) -> Groups:
        return Groups(self.keys)

    def independent_rows(self, rows: np.ndarray) -> int:
        return len(np.unique(self.keys[rows]))

    def _groups(self, rows: np.ndarray, purpose: int) -> tuple[np.ndarray, np.ndarray]:
        """A random number for each row's group, and the size of each."""
        distinct, group = np.unique(self.keys[rows], return_inverse=True)
        group = self._shuffled(len(distinct), purpose)[group]
        return group, np.bincount(group)

    def _strata(self, rows: np.ndarray, group: np.ndarray) -> list[np.ndarray]:
        """The groups by the rarest class that each holds, from the class with the fewest groups."""
        count = group.max() + 1
        if self.classes is None:
            return [np.arange(count)]
        labels, groups = np.divmod(np.unique(self.classes[rows] * count + group), count)
        rarity = np.bincount(labels).argsort(kind="stable").argsort()
        stratum = np.full(count, len(rarity))
        np.minimum.at(stratum, groups, rarity[labels])
        return [np.flatnonzero(stratum == own) for own in np.unique(stratum)]

    def hold_out(self, rows: np.ndarray, share: float) -> TrainAndTest:
        group, sizes = self._groups(rows, 0)
        held = np.zeros(len(sizes), bool)
        for members in self._strata(rows, group):
            room = share * sizes[members].sum()
            for number, size in zip(members.tolist(), sizes[members].tolist(), strict=True):
                if size < 2 * room:
                    held[number], room = True, room - size
            if held[members].all():
                held[members[sizes[members].argmax()]] = False
            elif len(members) >= _LEAST_TO_TEST and not held[members].any():
                held[members[sizes[members].argmin()]] = True
        held[sizes.argmin()] |= not held.any()
        return _divide(rows, held[group])

    def folds(self, rows: np.ndarray, count: int) -> list[TrainAndTest]:
        group, sizes = self._groups(rows, 1)
        if len(sizes) < count:
            kind = "groups, with copies as one" if self.has_copies else "groups"
            raise InputError(
                f"The training rows hold {len(sizes)} {kind}, too few for {count} folds. "
                "Ask for fewer folds."
            )
        fold_of = np.empty_like(sizes)
        filled = [(0, 0, fold) for fold in range(count)]  # rows of this stratum, and of all
        for members in self._strata(rows, group):
            filled = sorted((0, total, fold) for _, total, fold in filled)
            members = members[np.argsort(-sizes[members], kind="stable")]
            for number, size in zip(members.tolist(), sizes[members].tolist(), strict=True):
                own, total, fold = filled[0]
                heapq.heapreplace(filled, (own + size, total + size, fold))
                fold_of[number] = fold
        return [_divide(rows, fold_of[group] == fold) for fold in range(count)]


class TimeSplitter(Splitter):
    """Every split trains on the past and tests on what follows. Equal times stay together."""

    @property
    def groups(self) -> Groups:
        return Groups(np.unique(self.keys, return_inverse=True)[1], is_time=True)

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


def choose_splitter(
    target: Target, groups: Any, time: Any, seed: int, copies: Groups | None = None
) -> Splitter:
    """Split by ``groups`` or by ``time`` if one is given, and else at random.

    ``copies`` stay together: they join their groups into one, or count as of their earliest time.
    """
    rows = len(target.values)
    classes = None if target.classes is None else target.values.astype(np.int64)
    if groups is not None and time is not None:
        raise InputError("Rows can be split by group or by time, but not by both.")
    if groups is not None:
        keys = pd.factorize(read_keys("group", groups, rows))[0]
        keys = _joined(keys, copies.codes) if copies else keys
        return GroupSplitter("grouped", keys, seed, bool(copies), classes)
    if time is not None:
        values = read_keys("time", time, rows)
        column = Column.learn(str(values.name or "time"), values)
        if column.kind == "category":
            raise InputError(
                f"The time column {column.name!r} must hold dates or numbers, not text such as "
                f"{str(values.iloc[0])!r}."
            )
        keys = column.read(values)
        keys = pd.Series(keys).groupby(copies.codes).transform("min").to_numpy() if copies else keys
        return TimeSplitter("forward in time", keys, seed, bool(copies))
    name = "shuffled" if classes is None else "stratified"
    if copies:
        return GroupSplitter(name, copies.codes, seed, True, classes)
    return StratifiedSplitter(name, np.zeros(rows) if classes is None else target.values, seed)


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes that are equal for rows that either of two sets of codes links, however indirectly."""
    offset = first.max() + 1
    size = offset + second.max() + 1
    links = coo_array((np.ones(len(first), bool), (first, offset + second)), (size, size))
    return connected_components(links, directed=False)[1][first].astype(np.int64)


def read_keys(role: str, given: Any, rows: int) -> pd.Series:
    """The groups or the times as a series, with no value missing."""
    vector = to_numpy(as_vector(role, given, rows))
    values = given if isinstance(given, pd.Series) else pd.Series(vector)
    if values.isna().any():
        name = f" {values.name!r}" if values.name else ""
        where = row_label(int(values.isna().argmax()), values)
        raise InputError(f"The {role} column{name} has no value in {where}. Fill it in.")
    return values
