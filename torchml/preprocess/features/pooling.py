"""Pooling a column's levels, by how many rows they have or by a mapping."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError, check_integer, listing
from torchml.core.records import storable
from torchml.preprocess.cells import level_counts, levels_of
from torchml.preprocess.formatting import count_of, unknown_level_message
from torchml.preprocess.log import Log
from torchml.preprocess.options import as_list
from torchml.preprocess.spellings import spelling_key
from torchml.table.schema import UNSEEN, Column

_OTHER = "Other"


@storable
@dataclass(frozen=True)
class Pool:
    """The level that each level of a column is pooled into."""

    column: Column  # the levels that have an outcome of their own
    outcomes: tuple[str, ...]
    rest: str | None  # the outcome of any other level; None leaves it as it is

    @classmethod
    def learn(cls, values: pd.Series, rule: Any, count_rows: np.ndarray | slice, log: Log) -> Self:
        """Pool by ``rule``: the least rows of a level, or each new level with its members."""
        name, (codes, levels) = str(values.name), levels_of(values)
        rest = None
        if isinstance(rule, Mapping):
            outcomes = _members(name, rule, levels, log)
        else:
            check_integer(f"pool of {name!r}", rule, 1)
            counts = level_counts(codes[count_rows], levels)
            rest = _OTHER
            outcomes = {level: level for level, count in counts.items() if count >= rule}
        moved: dict[str, list[int]] = {}
        for index, level in enumerate(levels):
            if (new := outcomes.get(level, rest or level)) != level:
                moved.setdefault(new, []).append(index)
        for new, indices in moved.items():
            rows, old = np.isin(codes, indices).sum(), listing(levels[i] for i in indices)
            log.add("pool", name, rows, f"In {name!r}, {old} became {new!r} ({count_of(rows)}).")
        is_numeric = Column.learn(name, values, kind="category").numeric
        column = Column(name, "category", tuple(outcomes), numeric=is_numeric)
        return cls(column, tuple(outcomes.values()), rest)

    def apply(self, values: pd.Series) -> pd.Series:
        codes, levels = levels_of(values)
        indices = map(self.column.code, levels)
        new = [
            (self.rest or level) if index == UNSEEN else self.outcomes[int(index)]
            for level, index in zip(levels, indices, strict=True)
        ]
        cells = np.array([*new, None], object)[codes]
        return pd.Series(cells, values.index, "category", values.name)


def _members(name: str, rule: Mapping[Any, Any], levels: list[str], log: Log) -> dict[str, str]:
    spellings: dict[str, list[str]] = {}
    for level in levels:
        spellings.setdefault(spelling_key(level), []).append(level)
    outcomes: dict[str, str] = {}
    for new, members in rule.items():
        if isinstance(members, str):
            raise InputError(
                f"pool of {name!r} takes each new level with a list of its members, "
                f"as in {members!r} = [{new!r}]."
            )
        for member in Column.of_levels(name, as_list(members)).levels:
            if spelling_key(member) not in spellings:
                log.add("doubt", name, 0, unknown_level_message(member, name, levels))
            alike = spellings.get(spelling_key(member), [member])
            for level in [member] if member in alike else alike:
                if outcomes.setdefault(level, str(new)) != str(new):
                    raise InputError(f"pool of {name!r} puts {member!r} in two levels.")
    return outcomes
