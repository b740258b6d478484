"""What each spelling in one column of categories becomes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError, listing
from torchml.core.records import storable
from torchml.preprocess.cells import level_counts, levels_of
from torchml.preprocess.formatting import count_of, unknown_level_message
from torchml.preprocess.log import Log
from torchml.preprocess.options import as_list
from torchml.preprocess.spellings import (
    NOT_APPLICABLE,
    cased_key,
    likely_typos,
    spelling_groups,
    spelling_key,
)
from torchml.table.inference.numbers import is_missing
from torchml.table.schema import UNSEEN, Column
from torchml.table.values import plain_level

_KEYS = (cased_key, spelling_key)  # by which a new spelling is looked up, the stricter first
# Beside missing cells, a marker in so few rows or so small a share of them is one of those.
_STRAY_ROWS, _STRAY_SHARE = 2, 0.1


@storable
@dataclass(frozen=True)
class CategoryMap:
    """The levels of a cleaned column, and the other spellings that become them."""

    levels: tuple[str, ...]  # the categories that are left
    changes: dict[str, str | None]  # other spellings and their level; None is a missing value
    ignores_spelling: bool  # whether a new spelling counts as the known one that it resembles
    is_ordered: bool = False  # whether a level becomes its rank

    @classmethod
    def learn(
        cls,
        values: pd.Series,
        ignores_spelling: bool,
        merge: Any,
        missing: Any,
        order: Any,
        log: Log,
    ) -> Self:
        """Learn from ``values`` and the user's ``merge``, ``missing`` and ``order`` for them."""
        name, (codes, levels) = str(values.name), levels_of(values)
        counts = level_counts(codes, levels)
        groups = spelling_groups(counts) if ignores_spelling else []
        found: dict[str, str | None] = {old: group[0] for group in groups for old in group[1:]}
        alike: dict[str, list[str]] = {}
        key = spelling_key if ignores_spelling else str
        for level in levels:
            alike.setdefault(key(level), []).append(level)

        def meant_by(text: str) -> list[str]:
            """The spellings of the one category that a user's ``text`` names."""
            near = {level: found.get(level, level) for level in alike.get(key(text), [])}
            wanted = {near[text]} if text in near else set(near.values())
            return [level for level in near if {near[level]} == wanted]

        requested = _requested_changes(name, merge, missing)
        for old in (old for old in requested if not meant_by(old)):
            log.add("doubt", name, 0, unknown_level_message(old, name, levels))
        # The user's spelling of a level wins over the commonest.
        given = [
            *filter(None, requested.values()),
            *_texts(as_list(() if order is None else order)),
        ]
        wanted = {text: text for text in given} | requested
        changes = found | dict.fromkeys(
            _stray_markers(counts, int((codes < 0).sum())) if ignores_spelling else ()
        )
        changes |= {level: new for old, new in wanted.items() for level in meant_by(old)} | wanted
        changes = {old: new for old, new in changes.items() if old != new}
        _log_changes(name, changes, counts, log)
        remaining: Counter[str] = Counter()
        for old, count in counts.items():
            if (new := changes.get(old, old)) is not None:
                remaining[new] += count
        for typo, meant in likely_typos(remaining).items() if ignores_spelling else ():
            message = (
                f"In {name!r}, {typo!r} ({count_of(remaining[typo])}) may be a typo of {meant!r}. "
                "If it is, merge them."
            )
            log.add("typo", name, remaining[typo], message)
        learned = cls(tuple(remaining), changes, ignores_spelling)
        return learned if order is None else learned._ordered(name, order, len(values), log)

    def _ordered(self, name: str, order: Any, rows: int, log: Log) -> Self:
        levels = _texts(as_list(order))
        if repeated := [level for level, count in Counter(levels).items() if count > 1]:
            raise InputError(f"The order of {name!r} lists {listing(repeated)} twice.")
        if absent := [level for level in self.levels if level not in levels]:
            raise InputError(
                f"The order of {name!r} leaves out {listing(absent)}. List or merge every level."
            )
        log.add(
            "order", name, rows, f"The categories of {name!r} go in the order {listing(levels)}."
        )
        return replace(self, levels=levels, is_ordered=True)

    @cached_property
    def _known(self) -> dict[str, str | None]:
        return dict(zip(self.levels, self.levels, strict=True)) | self.changes

    @cached_property
    def _ranks(self) -> dict[str | None, float]:
        return {level: float(rank) for rank, level in enumerate(self.levels)}

    @cached_property
    def _by_key(self) -> list[dict[str, str | None]]:
        """For each of ``_KEYS``, the level of every key that stands for only one."""
        tables = []
        for key in _KEYS if self.ignores_spelling else ():
            pairs = {(key(old), new) for old, new in self._known.items()}
            levels = Counter(own for own, _ in pairs)
            tables.append({own: new for own, new in pairs if levels[own] == 1})
        return tables

    def _level_of(self, text: str) -> str | None:
        if text in self._known:
            return self._known[text]
        pairs = zip(_KEYS, self._by_key, strict=False)
        return next((table[key(text)] for key, table in pairs if key(text) in table), text)

    def apply(self, values: pd.Series) -> pd.Series:
        """``values`` with one spelling for each level or, if they have an order, as numbers."""
        codes, old = levels_of(values)
        new = list(map(self._level_of, old))
        if self.is_ordered:
            numbers = np.array([*(self._ranks.get(level, np.nan) for level in new), np.nan])
            return pd.Series(numbers[codes], values.index, name=values.name)
        if new == old:
            return values
        cells = pd.Series(np.array([*new, None], object)[codes], values.index, name=values.name)
        if isinstance(values.dtype, pd.CategoricalDtype):
            categories = [level for level in dict.fromkeys(new) if level is not None]
            return cells.astype(pd.CategoricalDtype(categories, values.dtype.ordered))
        return cells

    def apply_to_cell(self, cell: Any) -> Any:
        """What ``apply`` makes of a cell of ``Records``, with None for a missing value."""
        old = plain_level(cell)
        new = None if old is None else self._level_of(old)
        if self.is_ordered:
            return self._ranks.get(new)
        return cell if new == old and old is not None else new

    def is_unseen_cell(self, cell: Any) -> bool:
        """``is_unseen`` for a cell of ``Records``."""
        return (level := plain_level(cell)) is not None and self._is_unseen(level)

    def _is_unseen(self, text: str) -> bool:
        if self._known.get(text) == text:
            return False
        return (level := self._level_of(text)) is not None and self.column.code(level) == UNSEEN

    def is_unseen(self, values: pd.Series) -> np.ndarray:
        """Whether each cell is none of the levels, even once it is cleaned."""
        codes, old = levels_of(values)
        return np.array([*map(self._is_unseen, old), False])[codes]

    @cached_property
    def column(self) -> Column:
        """The levels as a column, which matches numbers by their value."""
        is_numeric = all(level.lstrip("-").replace(".", "", 1).isdecimal() for level in self.levels)
        return Column("", "category", self.levels, numeric=is_numeric)


def _texts(values: list[Any]) -> tuple[str, ...]:
    return Column.of_levels("", values).levels


def _stray_markers(counts: dict[str, int], missing: int) -> list[str]:
    """The spellings of "not applicable" that belong with the N/A that a reader made missing."""
    markers = [old for old in counts if missing and spelling_key(old) == NOT_APPLICABLE]
    are_few = sum(counts[old] for old in markers) <= max(_STRAY_ROWS, _STRAY_SHARE * missing)
    return markers if are_few and not any(map(is_missing, markers)) else []


def _requested_changes(name: str, merge: Any, missing: Any) -> dict[str, str | None]:
    merge = {} if merge is None else merge
    if not isinstance(merge, Mapping) or any(as_list(new) != [new] for new in merge.values()):
        raise InputError(
            f"merge: {name!r} takes each wrong level with the one level that it becomes, "
            f"not {merge!r}."
        )
    requested: dict[str, str | None] = dict(
        zip(_texts(list(merge)), _texts(list(merge.values())), strict=True)
    )
    return requested | dict.fromkeys(_texts(as_list(() if missing is None else missing)))


def _log_changes(
    name: str, changes: dict[str, str | None], counts: dict[str, int], log: Log
) -> None:
    sources: dict[str | None, list[str]] = {}
    for old in (old for old in changes if old in counts):
        sources.setdefault(changes[old], []).append(old)
    for new, olds in sources.items():
        rows, outcome = sum(counts[old] for old in olds), "missing" if new is None else repr(new)
        message = f"In {name!r}, {listing(olds)} became {outcome} ({count_of(rows)})."
        log.add("missing" if new is None else "merge", name, rows, message)
