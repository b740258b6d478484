"""Carrying the sample's splits over to all rows: each goes where its match in the sample goes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from torchml.auto.data.experiment import Experiment
from torchml.auto.data.splits import read_keys
from torchml.auto.data.table import LabeledTable
from torchml.core.random import draw
from torchml.table.schema import Column

_PURPOSE = 3  # keeps these draws apart from the splits'


Matcher = Callable[[LabeledTable], np.ndarray]


def row_matcher(experiment: Experiment, has_copies: bool) -> Matcher:
    """A function from some rows, indexed by their number in the table, to rows of the sample.

    A match has the row's group, or is the last at or before its time, or is drawn at random. Where
    the sample ``has_copies``, equal rows have one match.
    """
    sample, splitter, schema = experiment.table, experiment.splitter, experiment.dataset.X.schema
    key = draw(splitter.seed, _PURPOSE)
    if sample.time is not None:
        column, order = Column.learn(str(sample.time.name), sample.time), splitter.keys.argsort()
        times = splitter.keys[order]

        def by_time(rows: LabeledTable) -> np.ndarray:
            own = column.read(read_keys("time", rows.time, len(rows.y)))
            return order[(times.searchsorted(own, "right") - 1).clip(0)]

        return by_time
    if sample.groups is not None:
        return _by_hash(
            sample, lambda rows: _hashes(read_keys("group", rows.groups, len(rows))), key
        )

    def contents(rows: LabeledTable) -> np.ndarray:
        cells = np.column_stack([schema.read(rows.X), experiment.task.learned_values(rows)])
        return pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()

    if has_copies:
        return _by_hash(sample, contents, key)
    return lambda rows: draw(key, rows.y.index.to_numpy()) % len(sample)


def _by_hash(sample: LabeledTable, hashes: Matcher, key: int) -> Matcher:
    """Rows of one hash match the sample's first such row or, if it has none, one that is drawn."""
    known, firsts = np.unique(hashes(sample), return_index=True)

    def match(rows: LabeledTable) -> np.ndarray:
        own = hashes(rows)
        index = known.searchsorted(own).clip(max=len(known) - 1)
        drawn = draw(key, (own >> np.uint64(33)).astype(np.int64)) % len(sample)
        return np.where(known[index] == own, firsts[index], drawn)

    return match


def _hashes(groups: pd.Series) -> np.ndarray:
    """Equal for a group in any process, and in any dtype."""
    column = Column.learn("group", groups, kind="category")
    hashes = pd.util.hash_array(np.array(column.levels, dtype=object))
    return hashes[column.read(groups).astype(np.int64)]
