from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import inspection
from sklearn.base import clone

import torchml
from tests.ops.batches import seeds
from torchml import DecisionTreeRegressor, GradientBoostingClassifier, GradientBoostingRegressor


def by_definition(forest, row):
    """Shapley values by every order of the columns, with the sum of the trees as the game."""

    def worth(known, root, node):
        feature, left = int(forest.feature[node]), root + int(forest.left[node])
        if feature < 0:
            return float(forest.value[node, 0])
        if feature in known:
            return worth(
                known, root, left + int(forest.goes_right(torch.tensor(node), row[feature]))
            )
        return sum(int(forest.count[c]) * worth(known, root, c) for c in (left, left + 1)) / int(
            forest.count[node]
        )

    orders, values = list(permutations(range(len(row)))), np.zeros(len(row))
    for order in orders:
        games = [
            sum(worth(order[:k], r, r) for r in forest.starts[:-1].tolist())
            for k in range(len(row) + 1)
        ]
        values[list(order)] += np.diff(games) / len(orders)
    return values


@pytest.mark.parametrize("seed", seeds(1, 3))
def test_shap_values_equal_the_definition(seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 6, (300, 4)).astype(float)
    y = X[:, 0] * X[:, 1] + 5 * np.sin(2 * X[:, 2]) + random.normal(size=300)
    X[random.random(X.shape) < 0.1] = np.nan
    model = GradientBoostingRegressor(
        n_estimators=2, max_depth=7, min_samples_leaf=6, max_features=1.0, categorical_features=[2]
    ).fit(X, y)
    expected = [by_definition(model.state_.forest, row) for row in torch.tensor(X[:3])]
    assert_allclose(model.shap_values(X[:3]), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "classes", "raw"),
    [
        (DecisionTreeRegressor(), 0, lambda m, X: m.predict(X)),
        (DecisionTreeRegressor(min_samples_leaf=1.0), 0, lambda m, X: m.predict(X)),
        (torchml.RandomForestClassifier(10), 2, lambda m, X: m.predict_proba(X)[:, 1]),
        (torchml.RandomForestClassifier(10), 3, lambda m, X: m.predict_proba(X)),
        (GradientBoostingRegressor("gamma", n_estimators=20), 0, lambda m, X: np.log(m.predict(X))),
        (GradientBoostingClassifier(n_estimators=20), 2, lambda m, X: m.decision_function(X)),
        (GradientBoostingClassifier(n_estimators=20), 3, lambda m, X: m.decision_function(X)),
    ],
)
def test_shap_values_sum_to_the_raw_prediction(model, classes, raw, houses, random):
    X, y = (
        houses[0].assign(street=random.integers(0, 90, len(houses[0])).astype(str), same=1),
        houses[1],
    )
    model = clone(model).fit(
        X, np.digitize(y, y.quantile([0.4, 0.7][: classes - 1])) if classes else y
    )
    values = model.shap_values(X)
    assert values.shape == X.shape + (3,) * (classes == 3)
    assert_allclose(values.sum(1) + model.expected_value_, raw(model, X), rtol=1e-9, atol=1e-9)
    assert not values[:, -1].any()


def test_partial_dependence_matches_scikit_learn(houses):
    model = GradientBoostingRegressor(n_estimators=40).fit(*houses)
    for column, categories in [("bedrooms", None), ("garage", ["garage"])]:
        theirs = inspection.partial_dependence(
            model, houses[0], [column], categorical_features=categories, method="brute"
        )
        ours = model.partial_dependence(houses[0], column)
        assert list(ours.index) == list(theirs["grid_values"][0])
        assert_allclose(ours["prediction"], theirs["average"][0])


def test_a_tree_is_printed_with_names_missing_values_and_counts():
    X = pd.DataFrame({"area": [1, 1, 1, 3, 3], "plot": [5, 5, None, 5, 5]})
    model = DecisionTreeRegressor().fit(X, [1, 1, 2, 9, 9])
    assert model.export_text().splitlines() == [
        "area <= 2 or missing",
        "    plot is present: 1 (2 rows)",
        "    plot is missing: 2 (1 row)",
        "area > 2: 9 (2 rows)",
    ]
    assert model.export_text(max_depth=1).startswith("area <= 2 or missing: ... (3 rows)")


def test_a_tree_s_expected_value_follows_the_weights():
    assert DecisionTreeRegressor().fit(
        [[0], [1]], [0, 10], [9, 1]
    ).expected_value_ == pytest.approx(1)
