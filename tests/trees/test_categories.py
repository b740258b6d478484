from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from torchml import (
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestRegressor,
)


@pytest.mark.parametrize("seed", range(5))
def test_one_split_finds_the_best_of_all_subsets(seed):
    random = np.random.default_rng(seed)
    level = np.arange(800) % 8
    y = random.normal(size=8)[level] + random.normal(size=800)
    model = DecisionTreeRegressor(max_depth=1, categorical_features=[0]).fit(
        level[:, None] * 1.5, y
    )
    sides = [np.isin(level, some) for size in range(1, 5) for some in combinations(range(8), size)]
    least = min(y[side].var() * side.sum() + y[~side].var() * (~side).sum() for side in sides)
    assert np.sum((model.predict(level[:, None] * 1.5) - y) ** 2) == pytest.approx(least)


def test_levels_that_matter_only_together_with_another_column_are_found(random):
    level, side = random.integers(0, 20, 4000), random.integers(0, 2, 4000)
    X, y = pd.DataFrame({"level": level.astype(str), "side": side}), (level % 3 == 0) ^ side
    assert (
        GradientBoostingClassifier(n_estimators=100)
        .fit(X[:3000], y[:3000])
        .score(X[3000:], y[3000:])
        == 1
    )


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(n_estimators=150, learning_rate=0.1),
        RandomForestRegressor(20, min_samples_leaf=10),
    ],
)
@pytest.mark.slow
def test_50_000_levels_help_when_they_matter_and_do_no_harm_otherwise(model, random):
    rows, train, test = 200_000, slice(160_000), slice(160_000, None)
    X = pd.DataFrame(
        {"x": random.normal(size=rows), "id": pd.Categorical(random.integers(0, 50_000, rows))}
    )
    plain = X["x"] + random.normal(0, 0.5, rows)
    assert model.fit(X[train], plain[train]).score(X[test], plain[test]) > 0.785  # 0.8 at best
    y = plain + random.normal(size=50_000)[X["id"].to_numpy()]
    # 0.44 without the column, and 0.74 with the best estimate of each level from its mean target.
    assert model.fit(X[train], y[train]).score(X[test], y[test]) > 0.71


def test_many_levels_separate_many_classes(random):
    level = random.integers(0, 600, 9000)
    X, y = pd.DataFrame({"level": level.astype(str)}), level % 2 + 2 * (level % 10 == 0)
    assert (
        GradientBoostingClassifier(n_estimators=60)
        .fit(X[:8000], y[:8000])
        .score(X[8000:], y[8000:])
        > 0.97
    )


@pytest.mark.parametrize("levels", [5, 400])
def test_an_unseen_level_goes_with_the_missing_ones(levels, random):
    X = random.integers(0, levels, (2000, 1)) * 2.0
    model = RandomForestRegressor(5, categorical_features=[True]).fit(X, X[:, 0] % 3)
    assert_array_equal(model.predict([[1], [-7], [1e9]]), model.predict([[np.nan]] * 3))
