"""Boosting with exposure, several targets and several quantiles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss, r2_score
from sklearn.model_selection import KFold

import torchml
from torchml import GradientBoostingRegressor, InputError, RandomForestRegressor

SHORT = {"n_estimators": 60, "learning_rate": 0.2, "max_depth": 3, "max_features": None}
STRATEGIES = "multi_output_tree", "one_output_per_tree"


@pytest.fixture
def claims(random):
    X, years = random.normal(size=(3000, 3)), random.uniform(0.1, 2, 3000)
    counts = random.poisson(0.2 * years * np.exp(0.5 * X[:, 0]))
    return X, counts * random.gamma(1, 1000, 3000), years


@pytest.fixture
def targets(random):
    X = random.normal(size=(600, 4))
    values = (3 + np.tanh(X) + random.normal(0, 0.05, X.shape)) * [1e-6, 1, 1e3, 1e9]
    return X, pd.DataFrame(values, columns=list("abcd"))


def assert_explained(model, X):
    assert_allclose(model.shap_values(X).sum(1) + model.expected_value_, model.predict(X), 1e-9)


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_a_log_link_predicts_the_total_of_its_training_rows(loss, claims, random):
    X, y, years = claims
    y, weights = y + (loss == "gamma"), random.uniform(1, 3, len(y))
    model = GradientBoostingRegressor(loss, **SHORT).fit(X, y, weights, exposure=years)
    assert weights @ model.predict(X, years) == pytest.approx(weights @ y)
    assert_allclose(
        model.shap_values(X[:9]).sum(1) + model.expected_value_, np.log(model.predict(X[:9]))
    )
    assert_array_equal(list(model.staged_predict(X[:9]))[-1], model.predict(X[:9]))


def test_exposure_fits_rates_weighted_by_it_also_in_validation_rows(claims):
    X, y, years = claims
    a, b = slice(2000), slice(2000, None)
    model = GradientBoostingRegressor("tweedie", n_iter_no_change=5, **SHORT)
    exposed = clone(model).fit(
        X[a], y[a], exposure=years[a], X_val=X[b], y_val=y[b], exposure_val=years[b]
    )
    rates = y / years
    model.fit(X[a], rates[a], years[a], X_val=X[b], y_val=rates[b], sample_weight_val=years[b])
    assert exposed.n_iter_ < 60
    assert_array_equal(exposed.predict(X, years), model.predict(X) * years)
    assert exposed.score(X, y, exposure=years) == pytest.approx(
        r2_score(y, model.predict(X) * years)
    )
    with pytest.raises(InputError, match="both exposure and exposure_val"):
        model.fit(X, y, exposure=years, X_val=X, y_val=y)
    with pytest.raises(InputError, match="loss='poisson'"):
        GradientBoostingRegressor().fit(X, y, exposure=years)


def test_a_search_with_exposure_scores_the_models_that_fit_gives(claims):
    X, y, years = claims
    model, grid = GradientBoostingRegressor("tweedie", **SHORT), {"n_estimators": [3, 9]}
    search = torchml.GridSearchCV(model, grid, cv=KFold(2)).fit(X, y, exposure=years)
    train, test = next(KFold(2).split(X))
    for rounds, score in zip((3, 9), search.cv_results_["split0_test_score"], strict=True):
        model.set_params(n_estimators=rounds).fit(X[train], y[train], exposure=years[train])
        assert score == pytest.approx(model.score(X[test], y[test], exposure=years[test]))


def test_a_warm_start_with_a_log_link_gives_the_model_of_one_fit(claims):
    X, y, _ = claims
    whole = GradientBoostingRegressor("tweedie", n_estimators=8, max_depth=3)
    model = clone(whole).set_params(n_estimators=3, warm_start=True).fit(X, y)
    model.set_params(n_estimators=8).fit(X, y)
    assert_array_equal(model.predict(X), whole.fit(X, y).predict(X))
    assert_array_equal(model.train_score_, whole.train_score_)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "gamma"])
def test_targets_of_any_scale_are_all_learned(loss, strategy, targets):
    X, y = targets
    model = GradientBoostingRegressor(loss, multi_strategy=strategy, **SHORT).fit(X[:400], y[:400])
    assert r2_score(y[400:], model.predict(X[400:]), multioutput="raw_values").min() > 0.9
    if loss != "gamma":
        assert_explained(model, X[:5])


def test_several_targets_stop_early_save_and_go_on(targets, tmp_path):
    X, y = targets
    model = GradientBoostingRegressor(learning_rate=0.5, n_iter_no_change=3).fit(X, y)
    assert 3 < model.n_iter_ < 200 and model.score(X, y) > 0.98
    torchml.save(model, tmp_path / "model")
    assert_array_equal(torchml.load(tmp_path / "model").predict(X), model.predict(X))
    assert model.partial_dependence(X, 0).columns[0] == "prediction_a"
    whole = GradientBoostingRegressor(**SHORT | {"n_estimators": 6})
    model = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, y)
    assert_allclose(
        model.set_params(n_estimators=6).fit(X, y).predict(X), whole.fit(X, y).predict(X)
    )


@pytest.mark.parametrize("kind", [GradientBoostingRegressor, RandomForestRegressor])
def test_a_search_takes_several_targets_as_one_batch(kind, targets, batches):
    X, y = targets
    model, grid = kind(n_estimators=4), {"max_depth": [2, 4]}
    search = torchml.GridSearchCV(model, grid, cv=KFold(3), refit=False).fit(X, y)
    assert batches == [(3, 2)]
    train, test = list(KFold(3).split(X))[1]
    model.set_params(max_depth=4).fit(X[train], y.iloc[train])
    assert search.cv_results_["split1_test_score"][1] == pytest.approx(
        model.score(X[test], y.iloc[test])
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_several_quantiles_never_cross_and_are_near_the_true_ones(strategy, random):
    X, levels = random.uniform(size=(4000, 2)), [0.1, 0.5, 0.52, 0.9]
    y = X[:, 0] + X[:, 1] * random.uniform(size=4000)
    model = GradientBoostingRegressor("quantile", quantile=levels, multi_strategy=strategy, **SHORT)
    found = model.fit(X[:2000], y[:2000]).predict(X[2000:])
    assert (np.diff(found) >= 0).all()
    for level, own in zip(levels, found.T, strict=True):
        best = mean_pinball_loss(y[2000:], X[2000:] @ [1, level], alpha=level)
        assert mean_pinball_loss(y[2000:], own, alpha=level) < 1.25 * best
    assert_explained(model, X[:100])
    assert model.score(X[2000:], y[2000:]) == pytest.approx(r2_score(y[2000:], found[:, 1]))


def test_levels_must_rise_and_a_list_of_one_gives_a_column(targets):
    X, y = targets
    model = GradientBoostingRegressor("quantile", quantile=np.array([0.5]), n_estimators=1)
    assert model.fit(X, y["a"]).predict(X).shape == (600, 1)
    with pytest.raises(InputError, match="levels that rise"):
        model.set_params(quantile=[0.9, 0.1]).fit(X, y["a"])
    with pytest.raises(InputError, match="need one target"):
        model.set_params(quantile=[0.1, 0.9]).fit(X, y)
