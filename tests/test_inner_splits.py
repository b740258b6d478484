"""The splits that a model makes for itself follow groups, time and copies."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import torchml
from torchml.base.data.groups import Groups
from torchml.base.data.validation import held_out_groups


def noise(blur, width=5, rows=120):
    """Rows of noise, each four times: copies, or with ``blur`` only known by their groups."""
    random, groups = np.random.default_rng(0), np.tile(np.arange(rows), 4)
    X, y = random.normal(size=(rows, width))[groups], random.normal(size=rows)[groups]
    return X + blur * random.normal(size=X.shape), y, groups if blur else None


@pytest.mark.parametrize("blur", [0, 1e-3])
@pytest.mark.parametrize("early_stopping", ["auto", True])
def test_boosting_stops_soon_on_repeated_noise(blur, early_stopping):
    X, y, groups = noise(blur)
    model = torchml.GradientBoostingRegressor(early_stopping=early_stopping)
    assert model.fit(X, y, groups=groups).n_iter_ < 50


@pytest.mark.parametrize("blur", [0, 1e-3])
def test_a_network_validates_on_rows_that_it_has_not_seen(blur):
    X, y, groups = noise(blur, 30)
    assert torchml.MLPRegressor(max_iter=15).fit(X, y, groups=groups).best_validation_score_ < 0.3


@pytest.mark.parametrize("blur", [0, 1e-3])
@pytest.mark.parametrize(
    "model",
    [
        torchml.RidgeCV([0.1, 1e5]),
        torchml.LassoCV(alphas=[1e-3, 1.0]),
        torchml.StepwiseRegression(criterion="cv"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_cross_validated_models_do_not_learn_repeated_noise(model, blur):
    X, y, groups = noise(blur, 60)
    assert clone(model).fit(X, y, groups=groups).score(X, y) < 0.35


@pytest.mark.parametrize("shops", [30, 300])
def test_a_column_nested_in_the_groups_does_not_hide_a_feature_of_the_groups(shops):
    random, shop = np.random.default_rng(0), np.arange(1800) % shops
    size = random.normal(size=shops)
    y = (size + 0.5 * random.normal(size=shops))[shop] + 0.1 * random.normal(size=len(shop))
    X, new = pd.DataFrame({"shop": [f"s{n}" for n in shop], "size": size[shop]}), shop % 3 == 0
    scores = [
        torchml.GradientBoostingRegressor(n_estimators=20, max_depth=3)
        .fit(table[~new], y[~new], groups=shop[~new])
        .score(table[new], y[new])
        for table in (X, X[["size"]])
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


def test_validation_sets_hold_whole_groups_and_every_class():
    codes = np.arange(300) // 10
    labels = (codes < 6).astype(int)
    for held in held_out_groups(Groups(codes), labels, 0, 0.2, 3):
        rest = np.delete(np.arange(300), held)
        assert not np.isin(codes[held], codes[rest]).any()
        assert set(labels[held]) == set(labels[rest]) == {0, 1}


def test_in_time_the_latest_rows_validate():
    (held,) = held_out_groups(Groups(np.arange(100), True), np.arange(100) % 2, 0, 0.2, 5)
    assert held.tolist() == list(range(80, 100))


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    "name", ["GradientBoostingRegressor", "MLPRegressor", "RidgeCV", "StepwiseRegression"]
)
def test_few_groups_still_fit(name, count):
    X = np.random.default_rng(0).normal(size=(200, 2))
    options = {
        "GradientBoostingRegressor": {"n_estimators": 30, "early_stopping": True},
        "MLPRegressor": {"max_iter": 10},
        "StepwiseRegression": {"criterion": "cv"},
    }
    model = getattr(torchml, name)(**options.get(name, {}))
    assert model.fit(X, X[:, 0], groups=np.arange(200) % count).score(X, X[:, 0]) > 0.8
