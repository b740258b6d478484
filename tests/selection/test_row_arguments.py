"""What is given for each row reaches the sampling, the fits and the scores alike."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import inspection, linear_model, metrics, model_selection
from sklearn.pipeline import make_pipeline

import torchml


@pytest.fixture
def claims(random):
    X, exposure = random.normal(size=(300, 2)), random.lognormal(1, 1.5, 300)
    return X, random.poisson(exposure * np.exp(X[:, 0])), exposure


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_held_out_rows_are_predicted_and_scored_with_their_exposure(in_pipeline, claims):
    X, y, exposure = claims
    model, name = torchml.PoissonRegressor(alpha=0), "exposure"
    predictions, scores = np.empty(len(y)), []
    for train, test in model_selection.KFold(3).split(X):
        model.fit(X[train], y[train], exposure=exposure[train])
        predictions[test] = model.predict(X[test], exposure[test])
        scores.append(
            [
                model.score(X[test], y[test], exposure=exposure[test]),
                -metrics.mean_poisson_deviance(y[test], predictions[test]),
                metrics.explained_variance_score(y[test], predictions[test]),
            ]
        )
    if in_pipeline:
        model, name = make_pipeline(torchml.StandardScaler(), model), "poissonregressor__exposure"
    options = {"cv": 3, "params": {name: exposure}}
    assert_allclose(torchml.cross_val_predict(model, X, y, **options), predictions, rtol=1e-3)
    scorings = None, "neg_mean_poisson_deviance", "explained_variance"
    for scoring, expected in zip(scorings, np.transpose(scores), strict=True):
        found = torchml.cross_validate(model, X, y, scoring=scoring, **options)["test_score"]
        assert_allclose(found, expected, rtol=1e-3)


def test_a_search_with_exposure_finds_the_weak_penalty_and_predicts_with_it(claims):
    X, y, exposure = claims
    search = torchml.GridSearchCV(torchml.PoissonRegressor(), {"alpha": [100, 1, 1e-4]})
    assert search.fit(X, y, exposure=exposure).best_params_ == {"alpha": 1e-4}
    assert_allclose(search.predict(X, exposure=exposure), search.predict(X) * exposure)
    own = search.best_estimator_.score(X, y, exposure=exposure)
    assert search.score(X, y, exposure=exposure) == pytest.approx(own)


# A fully grown tree gives each distinct row a cell, and a sample repeats only the heavy rows.
@pytest.mark.parametrize(
    ("member", "within"), [(None, 0.3), (linear_model.OrthogonalMatchingPursuit(), 0.04)]
)
def test_bagging_draws_rows_by_their_weight(member, within, random):
    X, y = random.normal(size=(1000, 3)), np.arange(1000) % 2 * 10.0
    bag = torchml.BaggingRegressor(member, 20).fit(X, y, np.where(y, 1, 99))
    assert bag.predict(random.normal(size=(300, 3))).mean() == pytest.approx(0.1, abs=within)


def test_a_number_of_folds_keeps_groups_whole(random):
    groups = np.arange(240) % 60
    X, y = random.normal(size=(60, 2))[groups], random.normal(size=60)[groups]
    model, labels = torchml.KNeighborsRegressor(1), groups.astype(str)
    ours = torchml.cross_validate(model, X, y, groups=labels, cv=4)["test_score"]
    folds = model_selection.GroupKFold(4)
    assert_allclose(ours, model_selection.cross_val_score(model, X, y, groups=labels, cv=folds))


def test_a_nested_search_follows_the_outer_groups(random):
    groups = np.arange(240) % 60
    X, y = random.normal(size=(60, 2))[groups], random.normal(size=60)[groups]
    search = torchml.GridSearchCV(torchml.KNeighborsRegressor(), {"n_neighbors": [1, 60]}, cv=3)
    found = torchml.cross_validate(search, X, y, groups=groups, cv=3, return_estimator=True)
    assert [own.best_params_["n_neighbors"] for own in found["estimator"]] == [60] * 3


def test_importance_is_scored_with_the_exposure(claims):
    X, y, exposure = claims
    model = torchml.PoissonRegressor(alpha=0).fit(X, y, exposure=exposure)

    def deviance(model, X, y):
        return -metrics.mean_poisson_deviance(y, model.predict(X) * exposure)

    expected = inspection.permutation_importance(model, X, y, scoring=deviance, random_state=0)
    found = torchml.permutation_importance(
        model, X, y, scoring="neg_mean_poisson_deviance", exposure=exposure, random_state=0
    )
    assert_allclose(found.importances, expected.importances)
