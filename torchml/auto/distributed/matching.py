"""Carrying the pilot's splits over to all rows: each goes wherever its twin in the pilot goes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from torchml.auto.data.splits import Rule, complete
from torchml.auto.data.table import Sample
from torchml.core.random import draw
from torchml.table.schema import Column

_PURPOSE = 3


def twin_finder(pilot: Sample, rule: Rule) -> Callable[[Sample], np.ndarray]:
    """A function from some rows, indexed by their number in the table, to places in the pilot.

    A twin has the row's group, or is the last at or before its time, or is drawn at random.
    """
    key, count = draw(rule.seed, _PURPOSE), len(rule.keys)
    if pilot.time is not None:
        column, order = Column.learn(str(pilot.time.name), pilot.time), rule.keys.argsort()
        times = rule.keys[order]

        def by_time(rows: Sample) -> np.ndarray:
            own = column.read(complete("time", rows.time, len(rows.y)))
            return order[(times.searchsorted(own, "right") - 1).clip(0)]

        return by_time
    if pilot.groups is not None:
        groups, firsts = np.unique(_hashes(pilot.groups), return_index=True)

        def by_group(rows: Sample) -> np.ndarray:
            own = _hashes(complete("group", rows.groups, len(rows.y)))
            place = groups.searchsorted(own).clip(max=len(groups) - 1)
            drawn = draw(key, (own >> np.uint64(33)).astype(np.int64)) % count
            return np.where(groups[place] == own, firsts[place], drawn)

        return by_group
    return lambda rows: draw(key, rows.y.index.to_numpy()) % count


def _hashes(groups: pd.Series) -> np.ndarray:
    """Equal for a group in any process, and in any dtype."""
    column = Column.learn("group", groups, kind="category")
    hashes = pd.util.hash_array(np.array(column.levels, dtype=object))
    return hashes[column.read(groups).astype(np.int64)]
