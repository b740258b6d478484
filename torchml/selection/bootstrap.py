"""Drawing the rows and the columns of each member of an ensemble."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from torchml.base.data.inputs import Target
from torchml.core.errors import InputError
from torchml.core.random import draw
from torchml.core.records import storable
from torchml.selection.arguments import read_count

_ROWS, _COLUMNS, _FIT = range(3)  # each member has a key for each
_MOST_ATTEMPTS = 100


@storable
@dataclass(frozen=True)
class Bags:
    """Each member's rows, kept as the key that draws them."""

    keys: list[int]
    size: int
    bootstrap: bool
    rows: int
    unweighted: np.ndarray  # the rows of weight zero, which are never drawn
    chances: np.ndarray | None = None  # the weights of the others, if they are drawn by those

    def sample(self, key: int) -> np.ndarray:
        pool = np.delete(np.arange(self.rows), self.unweighted)
        if self.chances is None:
            return pool[_drawn(key, self.size, len(pool), self.bootstrap)]
        totals = self.chances.cumsum()
        points = (np.sort(draw(key, np.arange(self.size))) + 0.5) * 2.0**-32 * totals[-1]
        return pool[np.searchsorted(totals, points)]


def draw_bags(
    target: Target, weights: np.ndarray | None, members: int, size: Any, repeats: bool, seed: int
) -> Bags:
    """Draw each member's sample, by weight if it ``repeats`` rows, and again if of one class."""
    rows = len(target.values)
    unweighted = np.flatnonzero([] if weights is None else weights == 0)
    target.among(np.delete(np.arange(rows), unweighted)).check_learnable()
    size = read_count("max_samples", 1.0 if size is None else size, rows - len(unweighted), repeats)
    given = None if weights is None else weights[weights > 0]
    is_uneven = repeats and given is not None and np.ptp(given) > 0
    bags = Bags([], size, repeats, rows, unweighted, given if is_uneven else None)

    def usable_key(number: int) -> int:
        for attempt in range(_MOST_ATTEMPTS):
            key = draw(_key(seed, _ROWS, number), attempt)
            if target.classes is None or np.ptp(target.values[bags.sample(key)]):
                return key
        raise InputError(f"Samples of {size} rows keep holding one class. Raise max_samples.")

    return replace(bags, keys=[usable_key(number) for number in range(members)])


def draw_columns(width: int, members: int, size: Any, repeats: bool, seed: int) -> list[np.ndarray]:
    """Draw each member's columns. One drawn twice is given once: a frame cannot repeat a name."""
    count = read_count("max_features", size, width, repeats)
    keys = (_key(seed, _COLUMNS, number) for number in range(members))
    return [np.unique(_drawn(key, count, width, repeats)) for key in keys]


def member_seed(seed: int, number: int) -> int:
    return _key(seed, _FIT, number) >> 1  # some libraries take only 31 bits


def _key(seed: int, use: int, number: int) -> int:
    return draw(draw(seed, use), number)


def _drawn(key: int, count: int, among: int, repeats: bool) -> np.ndarray:
    if repeats:
        return np.sort(draw(key, np.arange(count)) * among >> 32)
    return np.sort(draw(key, np.arange(among)).argsort(kind="stable")[:count])
