"""The family of nearest neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torchml.auto.search.families.registry import (
    model_for,
    register,
)
from torchml.auto.search.family import Family, Grid, SearchSpace

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile


@register
class _Neighbors(Family):
    most_rows = 200_000  # since every held-out row is compared with every training row
    name = "knn"
    averages_targets = stores_rows = takes_several_targets = True

    def search_space(self, profile: TableProfile) -> SearchSpace:
        counts = [own for own in (100, 50, 30, 20, 15, 10, 7, 5, 3, 1) if own <= profile.least_rows]
        grid: Grid = {"n_neighbors": counts, "weights": ["uniform", "distance"]}
        return SearchSpace(model_for("KNeighbors", profile), grid, cost=2.5 + profile.rows / 20_000)

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if profile.rows <= self.most_rows:
            return None
        return f"there are {profile.rows:,} training rows, and the limit is {self.most_rows:,}"
