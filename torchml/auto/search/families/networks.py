"""The families of neural networks."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from torchml.auto.effort import BEST, STANDARD
from torchml.auto.search.families.registry import (
    in_even_ratios,
    model_for,
    register,
    rewards_precision,
)
from torchml.auto.search.family import Family, Grid, SearchSpace

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile
    from torchml.preprocess.compose.table_encoder import TableEncoder


@register
class _Network(Family):
    name, most_columns, takes_several_targets = "mlp", 3000, True
    least_rows = 50

    def search_space(self, profile: TableProfile) -> SearchSpace:
        usual = min(1, 200 / profile.rows)
        grid = {"alpha": in_even_ratios(10 * usual, usual / 10, 3)}
        return SearchSpace(model_for("MLP", profile, random_state=profile.seed), grid, cost=8)

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if profile.rows >= self.least_rows:
            return None
        return f"a network needs {self.least_rows} training rows, and there are {profile.rows}"


@register
class _TabularNet(Family):
    name, default_from, splits_columns = "net", STANDARD, True
    takes_several_targets = True
    least_rows = 100
    usual_rows = 500, 30_000  # between which it earns its time on a CPU

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return self._network(profile, (96, 96, 96), members=2, epochs=30)

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        large = self._network(profile, (128, 128, 128), members=4, epochs=60)
        return [self.search_space(profile), replace(large, level=BEST, is_follow_up=True)]

    def is_worth_trying(self, profile: TableProfile) -> bool:
        least, most = self.usual_rows
        is_quick = profile.rows <= most or profile.is_on_gpu
        is_open = not (profile.shares or profile.needs_positive)
        return is_open and is_quick and profile.rows >= least and rewards_precision(profile)

    def _network(
        self, profile: TableProfile, layers: tuple[int, ...], members: int, epochs: int
    ) -> SearchSpace:
        native, seed = profile.native_columns, profile.seed
        model = model_for("TabularNet", profile, categorical_features=native, random_state=seed)
        model.set_params(n_iter_no_change=2 + epochs // 15)
        grid: Grid = {"hidden_layer_sizes": [layers], "n_members": [members], "max_iter": [epochs]}
        return SearchSpace(model, grid, cost=members * epochs * layers[0] / 200, stops_early=True)

    def encoder(self, profile: TableProfile, takes_sparse: bool) -> TableEncoder:
        return profile.dense_ordinal

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if profile.rows >= self.least_rows:
            return None
        return f"a network needs {self.least_rows} training rows, and there are {profile.rows}"
