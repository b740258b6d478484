"""What is given for each row reaches the sampling, the fits and the scores alike."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import inspection, linear_model, metrics, model_selection
from sklearn.base import BaseEstimator, RegressorMixin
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


class Rate(RegressorMixin, BaseEstimator):
    """Another library's model, which takes an exposure only in ``fit``."""

    def fit(self, X, y, exposure):
        self.rate_ = y.sum() / exposure.sum()
        return self

    def predict(self, X):
        return np.full(len(X), self.rate_)


def test_a_model_that_only_fits_with_exposure_is_scored_with_it_too(claims):
    X, y, exposure = claims
    train, test = np.arange(200), np.arange(200, 300)
    found = torchml.cross_val_score(Rate(), X, y, cv=[(train, test)], params={"exposure": exposure})
    counts = y[train].sum() / exposure[train].sum() * exposure[test]
    assert_allclose(found, metrics.r2_score(y[test], counts))


def test_a_nested_search_is_scored_with_the_exposure(claims):
    (X, y, exposure), model = claims, torchml.PoissonRegressor(alpha=0.01)
    scores = (
        torchml.cross_val_score(own, X, y, cv=2, params={"exposure": exposure})
        for own in (torchml.GridSearchCV(model, {}, cv=2), model)
    )
    assert_allclose(*scores)


def test_several_targets_are_scored_as_scikit_learn_does_and_matched_by_name(random):
    X = random.normal(size=(60, 3))
    y = pd.DataFrame(X[:, :2] * [1, 50] + random.normal(size=(60, 2)), columns=["a", "b"])
    for scoring in (None, "neg_root_mean_squared_error"):
        ours = torchml.GridSearchCV(torchml.Ridge(), {"alpha": [1, 30]}, scoring=scoring).fit(X, y)
        theirs = model_selection.GridSearchCV(
            linear_model.Ridge(), ours.param_grid, scoring=scoring
        )
        assert_allclose(*(own.cv_results_["mean_test_score"] for own in (ours, theirs.fit(X, y))))
        assert_allclose(ours.score(X, y[["b", "a"]]), theirs.score(X, y))
    assert ours.best_estimator_.score(X, y[["b", "a"]]) == ours.best_estimator_.score(X, y)
    assert torchml.cross_val_predict(torchml.LinearRegression(), X, y[["a"]]).shape == (60, 1)
