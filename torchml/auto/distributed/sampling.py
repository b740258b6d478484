"""The sample of a shared table that every process holds, so that all take the same decisions."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd

from torchml.auto.data.task import MOST_CLASSES
from torchml.core import processes
from torchml.core.errors import InputError
from torchml.core.random import draw

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 20_000, 100_000, 4_000_000
_PURPOSE = 2  # keeps these draws apart from the splits'


def sample_fraction(rows: int, width: int) -> float:
    """The share of a table's rows to draw."""
    return float(np.clip(_MOST_CELLS // width, _LEAST_ROWS, _MOST_ROWS)) / rows


def draw_sample(
    chunks: Iterable[pd.DataFrame], target: str, share: float, seed: int
) -> pd.DataFrame:
    """About ``share`` of all processes' rows, and a row for each kind of target that those miss.

    ``chunks`` are this process's rows, indexed by their number in the table.
    """
    key, drawn, firsts = draw(seed, _PURPOSE), [], list[pd.DataFrame]()
    for chunk in chunks:
        drawn.append(chunk[draw(key, chunk.index.to_numpy()) < share * 2**32])
        firsts = [_firsts(pd.concat([*firsts, _firsts(chunk, target)]), target)]
    with processes.together():
        drawn, firsts = ([*chain(*processes.gathered(own))] for own in (drawn, firsts))
    if not drawn:
        raise InputError("No row has a target, and a weight above zero.")
    sample, spare = pd.concat(drawn), _firsts(pd.concat(firsts), target)
    is_new = np.zeros(len(spare), bool)
    for held, own in zip(_kinds(sample[target]), _kinds(spare[target]), strict=False):
        if held.nunique() <= MOST_CLASSES:
            is_new |= (~own.isin(held) & ~own.duplicated()).to_numpy()
    return pd.concat([sample, spare[is_new]]).sort_index() if is_new.any() else sample


def _kinds(y: pd.Series) -> list[pd.Series]:
    """The value may be a class, and the sign settles whether it is a count or has a logarithm."""
    return [y, y.gt(0).astype(int) - y.lt(0).astype(int)] if y.dtype.kind in "iuf" else [y]


def _firsts(rows: pd.DataFrame, target: str) -> pd.DataFrame:
    """The first row of each kind of target, up to more than can be classes."""
    indices = [np.flatnonzero(~y.duplicated())[: MOST_CLASSES + 1] for y in _kinds(rows[target])]
    return rows.iloc[np.unique(np.concatenate(indices))]
