"""An option of a model takes effect, or is refused."""

import numpy as np
import pytest

import torchml

X, y = np.random.default_rng(0).normal(size=(100, 2)), np.random.default_rng(1).normal(size=100)


@pytest.mark.parametrize(
    ("model", "option"),
    [
        (torchml.Ridge(solver="gd", batch_size=8), "batch_size"),
        (torchml.KNeighborsRegressor(metric="euclidean", p=1), "p"),
        (
            torchml.MLPRegressor(early_stopping=False, validation_fraction=0.3),
            "validation_fraction",
        ),
        (torchml.GradientBoostingRegressor(early_stopping=False, tol=0.1), "tol"),
        (torchml.GradientBoostingRegressor(quantile=0.9), "quantile"),
        (torchml.KMeans(2, init=X[:2], n_init=5), "n_init"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_option_without_effect_is_refused(model, option):
    with pytest.raises(torchml.InputError, match=rf"\b{option}\b"):
        model.fit(X, y)


def test_a_validation_fraction_stops_boosting_early():
    model = torchml.GradientBoostingRegressor(n_estimators=100, validation_fraction=0.3)
    assert model.fit(X, y).n_iter_ < 30
    search = torchml.GridSearchCV(model, {"n_estimators": [None, 100]}, cv=2)
    assert search.fit(X, y).best_estimator_.n_iter_ < 30


def test_patience_stops_a_network_that_holds_no_rows_out():
    model = torchml.MLPRegressor(4, early_stopping=False, tol=0.01)
    short, long = (model.set_params(n_iter_no_change=n).fit(X, y).n_iter_ for n in (1, 8))
    assert short < long < model.max_iter


def test_a_validation_fraction_holds_rows_out_of_a_small_table():
    assert torchml.MLPRegressor(4, max_iter=2, validation_fraction=0.3).fit(X, y).validation_scores_
