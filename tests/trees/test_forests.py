import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble, tree
from sklearn.datasets import make_friedman1

import torchml
from torchml import QuantileForestRegressor, RandomForestRegressor
from torchml.core.warnings import ScoreWarning

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


@pytest.mark.parametrize(
    "kind",
    [pytest.param("RandomForestRegressor", marks=pytest.mark.slow), "RandomForestClassifier"],
)
def test_the_out_of_bag_score_matches_scikit_learn(kind):
    X, y = make_friedman1(1500, noise=2, random_state=0)
    y = y if "Regressor" in kind else np.digitize(y, [12, 17])
    ours, theirs = (
        getattr(m, kind)(oob_score=True, random_state=0).fit(X, y) for m in (torchml, ensemble)
    )
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.02)
    name = "oob_prediction_" if "Regressor" in kind else "oob_decision_function_"
    assert np.corrcoef(getattr(ours, name).ravel(), getattr(theirs, name).ravel())[0, 1] > 0.93


def test_out_of_bag_rows_learn_nothing_from_their_own_id(random):
    X, y = random.integers(0, 3000, (3000, 1)), random.normal(size=3000)
    assert (
        RandomForestRegressor(50, oob_score=True, categorical_features=[0]).fit(X, y).oob_score_
        < 0.02
    )


def test_rows_in_every_sample_get_nan_and_a_warning(random):
    with pytest.warns(ScoreWarning, match="Use more trees"):
        model = RandomForestRegressor(1, oob_score=True).fit(*random.normal(size=(2, 1000, 1)))
    assert np.isnan(model.oob_prediction_).mean() == pytest.approx(1 - 1 / np.e, abs=0.03)


def test_several_targets_match_scikit_learn(random):
    X = random.integers(0, 100, (400, 3))
    Y = X @ random.normal(size=(3, 3)) * [1, 5, 0.1] + random.normal(size=(400, 3))
    ours, theirs = (m.DecisionTreeRegressor(max_depth=4).fit(X, Y) for m in (torchml, tree))
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))
    assert torchml.cross_validate(RandomForestRegressor(20), X, Y)["test_score"].min() > 0.8


@pytest.mark.parametrize("noise", [0.3, 3])
@pytest.mark.parametrize("leaf", [1, 5, 40])
@pytest.mark.slow
def test_quantiles_cover_what_they_claim_and_never_cross(noise, leaf, random):
    X, y = make_friedman1(12_000, random_state=0)
    y += noise * (0.2 + X[:, 5]) * random.exponential(size=len(y))
    model = QuantileForestRegressor(quantiles=LEVELS, min_samples_leaf=leaf).fit(X[:4000], y[:4000])
    quantiles = model.predict(X[4000:])
    assert np.diff(quantiles).min() >= 0
    assert_allclose((y[4000:, None] <= quantiles).mean(0), LEVELS, atol=0.025)


def test_intervals_widen_with_the_noise(random):
    X = random.random((6000, 1))
    model = QuantileForestRegressor(quantiles=[0.1587, 0.8413], min_samples_leaf=150)
    quantiles = model.fit(X, random.normal(0, 1 + 4 * X[:, 0])).predict([[0.1], [0.9]])
    assert_allclose(quantiles, [[-1.4, 1.4], [-4.6, 4.6]], rtol=0.25)


def test_out_of_bag_predictions_keep_the_positions_of_weightless_rows():
    y, weights = np.arange(300.0), np.arange(300) % 3
    model = RandomForestRegressor(oob_score=True).fit(y[:, None], y, weights)
    assert_allclose(model.oob_prediction_, np.where(weights, y, np.nan), atol=6)


@pytest.mark.parametrize("kind", [RandomForestRegressor, QuantileForestRegressor])
def test_a_forest_on_noise_follows_its_weights(kind, random):
    X, y = random.normal(size=(600, 3)), 10.0 * (np.arange(600) % 2)
    model = kind(20).fit(X, y, np.where(y, 1, 99))
    assert model.predict(random.normal(size=(300, 3))).mean() < 0.3


def test_a_heavy_class_gets_more_likely(random):
    X, y, new = random.normal(size=(600, 3)), np.arange(600) % 2, random.normal(size=(300, 3))
    model = torchml.RandomForestClassifier(20, class_weight={0: 1, 1: 100}).fit(X, y)
    assert model.predict_proba(new)[:, 1].mean() > 0.95


def test_even_weights_draw_the_rows_that_none_do(random):
    X, y = random.normal(size=(100, 2)), random.normal(size=100)
    plain, even = (RandomForestRegressor(5).fit(X, y, w) for w in (None, np.full(100, 2)))
    assert_allclose(even.predict(X), plain.predict(X))


@pytest.mark.parametrize("copies", [1, 2])
def test_out_of_bag_scores_of_weighted_or_copied_noise_are_no_better_than_chance(copies, random):
    X, y = (v.repeat(copies, 0) for v in (random.normal(size=(300, 3)), random.normal(size=300)))
    model = RandomForestRegressor(150, oob_score=True).fit(X, y, random.uniform(0.8, 1.2, len(y)))
    assert model.oob_score_ < 0.05
