"""The sample of a shared table that every process holds, so that all take the same decisions."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from torchml.auto.task import MOST_CLASSES
from torchml.core import processes
from torchml.core.random import draw

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 20_000, 200_000, 8_000_000
_PURPOSE = 2

# The numbers of some rows in the whole table, and those rows.
Part = tuple[np.ndarray, pd.DataFrame]


def pilot_share(rows: int, width: int) -> float:
    """The share of a table's rows to draw."""
    return float(np.clip(_MOST_CELLS // width, _LEAST_ROWS, _MOST_ROWS)) / max(1, rows)


def draw_pilot(parts: Iterable[Part], target: str, share: float, seed: int) -> Part:
    """About ``share`` of all processes' ``parts``, and a row for each kind of target they miss."""
    key, drawn, firsts = draw(seed, _PURPOSE), list[Part](), list[Part]()
    for part in parts:
        drawn.append(_among(part, draw(key, part[0]) < share * 2**32))
        firsts = [_firsts(_joined([*firsts, _firsts(part, target)]), target)]
    with processes.together():
        everyone = processes.gathered((drawn, firsts))
    pilot, spare = (
        _joined([p for own in side for p in own]) for side in zip(*everyone, strict=True)
    )
    spare = _firsts(spare, target)
    is_new = np.zeros(len(spare[0]), bool)
    for held, own in zip(_kinds(pilot[1][target]), _kinds(spare[1][target]), strict=True):
        if held.nunique() <= MOST_CLASSES:
            is_new |= (~own.isin(held) & ~own.duplicated()).to_numpy()
    if not is_new.any():
        return pilot
    pilot = _joined([pilot, _among(spare, is_new)])
    return _among(pilot, pilot[0].argsort())


def _kinds(y: pd.Series) -> list[pd.Series]:
    """The value may be a class, and the sign settles whether it is a count or has a logarithm."""
    return [y, y.gt(0).astype(int) - y.lt(0).astype(int)] if y.dtype.kind in "iuf" else [y]


def _firsts(part: Part, target: str) -> Part:
    """The first row of each kind of target, up to more than can be classes."""
    places = [np.flatnonzero(~y.duplicated())[: MOST_CLASSES + 1] for y in _kinds(part[1][target])]
    return _among(part, np.unique(np.concatenate(places)))


def _among(part: Part, rows: np.ndarray) -> Part:
    return part[0][rows], part[1].iloc[rows]


def _joined(parts: list[Part]) -> Part:
    numbers, frames = zip(*parts, strict=True)
    return np.concatenate(numbers), pd.concat(frames)
