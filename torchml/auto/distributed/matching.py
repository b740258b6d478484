"""Carrying the sample's splits over to all rows: each goes where its match in the sample goes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from torchml.auto.data.splits import Splitter, read_keys
from torchml.auto.data.table import LabeledTable
from torchml.core.random import draw
from torchml.table.schema import Column

_PURPOSE = 3  # keeps these draws apart from the splits'


def row_matcher(sample: LabeledTable, splitter: Splitter) -> Callable[[LabeledTable], np.ndarray]:
    """A function from some rows, indexed by their number in the table, to rows of the sample.

    A match has the row's group, or is the last at or before its time, or is drawn at random.
    """
    key, count = draw(splitter.seed, _PURPOSE), len(splitter.keys)
    if sample.time is not None:
        column, order = Column.learn(str(sample.time.name), sample.time), splitter.keys.argsort()
        times = splitter.keys[order]

        def by_time(rows: LabeledTable) -> np.ndarray:
            own = column.read(read_keys("time", rows.time, len(rows.y)))
            return order[(times.searchsorted(own, "right") - 1).clip(0)]

        return by_time
    if sample.groups is not None:
        groups, firsts = np.unique(_hashes(sample.groups), return_index=True)

        def by_group(rows: LabeledTable) -> np.ndarray:
            own = _hashes(read_keys("group", rows.groups, len(rows.y)))
            index = groups.searchsorted(own).clip(max=len(groups) - 1)
            drawn = draw(key, (own >> np.uint64(33)).astype(np.int64)) % count
            return np.where(groups[index] == own, firsts[index], drawn)

        return by_group
    return lambda rows: draw(key, rows.y.index.to_numpy()) % count


def _hashes(groups: pd.Series) -> np.ndarray:
    """Equal for a group in any process, and in any dtype."""
    column = Column.learn("group", groups, kind="category")
    hashes = pd.util.hash_array(np.array(column.levels, dtype=object))
    return hashes[column.read(groups).astype(np.int64)]
