"""The boosters that the workflow tries, in order.

Each of the first was the one that most lowered the error of an ensemble of those before it, over
the arena's development tables. They differ in the size of their trees and in how they choose cuts.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from torchml.auto.effort import BEST, QUICK, SPARE, STANDARD

if TYPE_CHECKING:
    from torchml.trees.boosting.defaults import Defaults

_SPARE_COUNT = 90
_SMALL_TREES = 3  # how many of the chosen boosters, from the first, have them
_MOST_ROUNDS, _FEWER_ROUNDS = 2000, 700  # the second for deep trees, and for a quick search
_QUICK_SPEED_UP = 1.4
# The rates suit a table of so many rows. A longer one takes longer steps, up to this factor.
_USUAL_ROWS, _MOST_SPEED_UP = 10_000, 3
_FEW_CLASSES, _MOST_RATE_FOR_CLASSES = 4, 0.1


@dataclass(frozen=True)
class Booster:
    """A setting of gradient boosting, and the least effort that tries it."""

    level: int
    rate: float
    leaves: int | None = None  # grown best first
    depth: int | None = None
    noise: float | None = 0  # ``random_strength``; None for ``extra_trees``
    features: float | str = "auto"
    subsample: float = 1.0
    least_rows: int = 3  # in a leaf

    @property
    def cost(self) -> float:
        """Its time, where that of a few linear fits is 1."""
        return 0.1 / self.rate * (2 if self._is_deep else 1) * (self.leaves or 16) ** 0.3

    def params(self, rows: int, classes: int, is_quick: bool) -> dict[str, Any]:
        """Its parameters for a table, with the most rounds as ``n_estimators``."""
        speed_up = float(np.clip((rows / _USUAL_ROWS) ** 0.3, 1, _MOST_SPEED_UP))
        haste = _QUICK_SPEED_UP if is_quick else 1
        # A tree that serves many classes does less for each, so it is larger and steps further.
        more = math.sqrt(max(1, classes / 2))
        rate = max(self.rate, min(self.rate * more, _MOST_RATE_FOR_CLASSES)) * speed_up
        leaves = self.leaves and round(self.leaves * more)
        cuts = {"extra_trees": True} if self.noise is None else {"random_strength": self.noise}
        size = {"max_leaf_nodes": leaves} if leaves else {"max_depth": self.depth}
        others = {
            "max_features": self.features,
            "subsample": 1.0 if classes > _FEW_CLASSES else self.subsample,
            "min_samples_leaf": self.least_rows,
        }
        return {
            "n_estimators": _FEWER_ROUNDS if self._is_deep or is_quick else _MOST_ROUNDS,
            "learning_rate": round(rate * haste, 3),
            **size,
            **cuts,
            **{name: value for name, value in others.items() if value != SHARED[name]},
        }

    @property
    def _is_deep(self) -> bool:
        return (self.depth or 0) > 8


# What a booster has unless it says otherwise.
SHARED: dict[str, Any] = {
    "max_depth": None,
    "max_leaf_nodes": None,
    "random_strength": 0.0,
    "max_features": "auto",
    "subsample": 1.0,
    "min_samples_leaf": 3,
}
_CHOSEN = [  # which follow the default booster
    Booster(QUICK, 0.08, leaves=6, noise=5, subsample=0.7),
    Booster(STANDARD, 0.06, depth=4, features=0.7, subsample=0.8, least_rows=5),
    Booster(STANDARD, 0.15, depth=2, noise=None, subsample=0.6, least_rows=10),
    Booster(STANDARD, 0.06, leaves=24, noise=None, features=0.7),
    Booster(BEST, 0.04, depth=10, noise=10, subsample=0.8, least_rows=2),
    Booster(BEST, 0.02, leaves=24, noise=5, subsample=0.7),
    Booster(BEST, 0.025, leaves=31, features=0.5, subsample=0.8, least_rows=20),
    Booster(BEST, 0.03, leaves=12, noise=2, features="sqrt", subsample=0.5, least_rows=8),
    Booster(BEST, 0.03, leaves=64, noise=None, features=1.0, subsample=0.8, least_rows=5),
    Booster(BEST, 0.03, depth=14, noise=None, features=0.7, subsample=0.7, least_rows=2),
]


def portfolio(seed: int, classes: int, default: "Defaults") -> list[Booster]:
    """The ``default`` booster, the chosen ones, and random ones for any time that is left over."""
    usual = Booster(
        QUICK, default.learning_rate, default.max_leaf_nodes, noise=default.random_strength
    )
    chosen = [usual, *_CHOSEN]
    if classes > _FEW_CLASSES:  # random cuts lead, and small trees take long and never win
        extra, *others = _CHOSEN[_SMALL_TREES:]
        chosen = [replace(extra, level=QUICK), replace(usual, level=STANDARD), *others]
    return [*chosen, *_drawn(np.random.default_rng(seed))]


def _drawn(random: np.random.Generator) -> Iterator[Booster]:
    def one_of(*values: Any) -> Any:
        return values[random.integers(len(values))]

    for _ in range(_SPARE_COUNT):
        yield Booster(
            SPARE,
            rate=one_of(0.01, 0.015, 0.02, 0.03),
            leaves=one_of(4, 8, 12, 16, 24, 32, 48, 96, 180),
            noise=one_of(None, None, 0, 2, 5, 10),
            features=one_of("sqrt", 0.3, "auto", 0.6, 1.0),
            subsample=one_of(0.5, 0.7, 0.9, 1.0),
            least_rows=one_of(1, 3, 8, 20, 40),
        )
