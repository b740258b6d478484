"""The families of trees: one tree, forests and boosting."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from torchml.auto.effort import BEST, QUICK, STANDARD
from torchml.auto.search.families import boosters
from torchml.auto.search.families.registry import (
    model_for,
    register,
    rewards_precision,
)
from torchml.auto.search.family import Family, Grid, SearchSpace

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile


class _TreeFamily(Family):
    splits_columns = averages_targets = takes_several_targets = True
    stem: ClassVar[str]

    def _trees(self, profile: TableProfile, **params: Any) -> Any:
        native, seed = profile.native_columns, profile.seed
        return model_for(
            self.stem, profile, categorical_features=native, random_state=seed, **params
        )


@register
class _Tree(_TreeFamily):
    name, stem = "tree", "DecisionTree"

    def search_space(self, profile: TableProfile) -> SearchSpace:
        leaves = sorted({max(1, round(profile.rows**power)) for power in (0, 0.25, 0.4, 0.55)})
        grid: Grid = {"max_depth": [2, 4, 7, None], "min_samples_leaf": leaves[::-1]}
        return SearchSpace(self._trees(profile), grid, cost=2)


@register
class _Forest(_TreeFamily):
    name, stem, default_from = "forest", "RandomForest", STANDARD
    first_trees, trees = 16, 64  # a few show whether more are worth their time
    # With more rows than this, or with many classes, leaves are larger so that the file is not.
    usual_rows, usual_classes = 10_000, 4

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return self._extra_trees(profile, self.first_trees)

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        # Random cuts add more to a blend with boosters than the usual forest does.
        extra, leaf = self._extra_trees(profile, self.trees), self._leaf(profile)
        grid: Grid = {"max_features": ["sqrt", 0.5], "min_samples_leaf": [5 * leaf, leaf]}
        usual = SearchSpace(self._trees(profile, n_estimators=100), grid, cost=24)
        return [
            self.search_space(profile),
            replace(extra, level=STANDARD, is_follow_up=True),
            replace(usual, level=BEST if profile.is_frugal else STANDARD, is_follow_up=True),
            *self.with_embeddings(extra, profile),
        ]

    def _extra_trees(self, profile: TableProfile, trees: int) -> SearchSpace:
        share = 0.5 if profile.class_count else 0.7
        grid: Grid = {
            "n_estimators": [trees],
            "extra_trees": [True],
            "max_features": [round(share * min(1, 7 / profile.column_count**0.5), 2)],
            "min_samples_leaf": [2 * self._leaf(profile)],
        }
        draws_rows = bool({"max_samples", "oob_score"} & self.options.keys())
        return SearchSpace(self._trees(profile, bootstrap=draws_rows), grid, cost=trees / 12)

    def _leaf(self, profile: TableProfile) -> int:
        size = profile.rows * max(1, profile.class_count / self.usual_classes)
        return max(1, int(size / self.usual_rows))


@register
class _Boosting(_TreeFamily):
    name, stem, default_from = "boosting", "GradientBoosting", QUICK
    goes_first = can_share_rows = True
    averages_targets = False
    # A shared table with this many training rows gets one run, of about so many rows times rounds.
    long_table, row_rounds = 250_000, 4e8
    rows_to_generate = 2500  # with fewer, a generated feature is seldom sure enough to be kept

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return self.portfolio(profile)[0]

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        model = self._trees(profile, **profile.boosting_loss)
        if profile.shares and not profile.can_stop_early:
            return [self._for_shares(model, profile.shares.train_rows)]
        model.set_params(**boosters.SHARED)
        spaces = []
        for booster in boosters.portfolio(
            profile.seed, profile.class_count, profile.default_booster
        ):
            params = booster.params(profile.rows, profile.class_count, profile.level == QUICK)
            grid = {name: [value] for name, value in params.items()}
            spaces.append(SearchSpace(model, grid, booster.cost, booster.level, stops_early=True))
        if profile.shares:
            return spaces
        generating = self.with_generated(spaces[0], profile)
        if rewards_precision(profile) and profile.rows >= self.rows_to_generate:
            generating = replace(generating, level=STANDARD)
        return [*spaces, *self.with_embeddings(spaces[0], profile), generating]

    def has_log_link(self, power: float) -> bool:
        return True

    def predicts_positive(self, profile: TableProfile) -> bool:
        return True

    def _for_shares(self, model: Any, rows: int) -> SearchSpace:
        """Fixed lengths, of which the longest scores the rest: shared fits cannot stop early."""
        is_long, longest = rows >= self.long_table, min(400, max(100, self.row_rounds / rows))
        rounds = [round(longest * share) for share in (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)]
        grid: Grid = {"max_depth": [7] if is_long else [4, 7], "n_estimators": rounds}
        model.set_params(learning_rate=0.2 if is_long else 0.1, subsample=0.8)
        return SearchSpace(model, grid, cost=3 + longest / 100)
