"""The boosters that the workflow tries, in order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torchml.auto.effort import BEST, QUICK, STANDARD
from torchml.auto.search.family import Grid

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile


@dataclass(frozen=True)
class Booster:
    level: int
    params: dict[str, Any]
    cost: float = 3

    def grid(self, profile: TableProfile) -> Grid:
        return {name: [value] for name, value in ({"n_estimators": 1000} | self.params).items()}


def portfolio(profile: TableProfile) -> list[Booster]:
    return [
        Booster(QUICK, {"learning_rate": 0.08, "max_depth": 6}),
        Booster(STANDARD, {"learning_rate": 0.1, "max_depth": 3}),
        Booster(BEST, {"learning_rate": 0.05, "max_depth": 9}),
    ]
