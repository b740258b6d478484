"""Encoders given several targets, or a target that is a total over an exposure."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import torchml as tm
from tests.export.serving import assert_served_alike
from torchml.core.errors import InputError


@pytest.fixture
def shops(random):
    shop, area, rooms = random.integers(0, 30, 600), *random.uniform(1, 9, (2, 600))
    X = pd.DataFrame({"shop": [f"s{own}" for own in shop], "area": area, "rooms": rooms})
    noise = random.normal(size=(2, 600))
    return X, pd.DataFrame({"sales": 1e6 * (shop + noise[0]), "rent": shop % 3 + 3 * noise[1]})


def test_each_of_several_targets_gets_the_means_that_it_would_alone(shops):
    X, y = shops
    encoder = tm.TargetEncoder()
    alone = [tm.TargetEncoder().fit_transform(X[["shop"]], y[name]) for name in y]
    np.testing.assert_allclose(encoder.fit_transform(X[["shop"]], y), np.hstack(alone))
    assert list(encoder.get_feature_names_out()) == ["shop_sales", "shop_rent"]


@pytest.mark.parametrize("choice", ["target", "ids"])
def test_a_table_encoder_gives_targets_of_any_size_one_scale(shops, choice):
    X, y = shops
    encoder = tm.TableEncoder(encoders=choice).set_output(transform="pandas")
    encoded = encoder.fit_transform(X, y)
    prefix = "shop" if choice == "target" else "network"
    np.testing.assert_allclose(encoded[[f"{prefix}_{name}" for name in y]].std(ddof=0), 1)
    assert encoded[f"{prefix}_sales"].corr(y["sales"]) > 0.9
    model = make_pipeline(tm.TableEncoder(encoders=choice), tm.DecisionTreeRegressor(max_depth=2))
    assert_served_alike(model.fit(X, y.to_numpy()), X, rtol=1e-5)


@pytest.mark.parametrize("copies", [1, 3])
def test_features_are_generated_for_any_of_the_targets(shops, copies):
    X, y = shops
    y = np.tile(np.c_[y["sales"], X["area"] * X["rooms"]], copies)
    assert "area times rooms" in tm.TableEncoder(generate=4).fit(X, y).generated_


def test_a_level_gets_its_total_over_its_exposure():
    X, claims, years = [["a"], ["a"], ["b"], ["b"], ["c"]], [1, 3, 0, 1, 0], [0.5, 1.5, 9, 1, 0]
    encoder = tm.TargetEncoder(smooth=0).fit(X, claims, exposure=years)
    np.testing.assert_allclose(encoder.transform([["a"], ["b"], ["c"]])[:, 0], [2, 0.1, 5 / 12])
    with pytest.raises(InputError, match="an exposure is numbers"):
        tm.TargetEncoder(target_type="multiclass").fit(X, claims, exposure=years)


@pytest.mark.parametrize("choice", ["target", "ids"])
def test_exposure_is_not_mistaken_for_risk(shops, random, choice):
    X, y = shops
    years, rate = 5 + y["sales"].to_numpy() / 1e6, 1 + X["shop"].str[1:].astype(int) % 2
    encoder = tm.TableEncoder("ordinal", encoders=choice)
    learned = encoder.fit_transform(X, random.poisson(rate * years), exposure=years)[:, -1]
    assert np.abs(learned - rate).mean() < 0.15
