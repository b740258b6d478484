"""Other libraries' estimators in our searches, and ours in scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import compose, ensemble, linear_model, model_selection, preprocessing
from sklearn.datasets import load_diabetes
from sklearn.pipeline import Pipeline, make_pipeline

import torchml

DIABETES = load_diabetes(return_X_y=True)


def assert_same_search(model, grid, X, y, **options):
    ours, theirs = (
        library.GridSearchCV(model, grid, cv=2, error_score="raise", **options).fit(X, y)
        for library in (torchml, model_selection)
    )
    assert_allclose(*(own.cv_results_["mean_test_score"] for own in (ours, theirs)), atol=1e-5)
    assert ours.best_params_ == theirs.best_params_
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)


def test_a_saved_random_search_keeps_its_distributions(tmp_path):
    space = {"alpha": stats.loguniform(1e-3, 1), "max_iter": stats.randint(low=500, high=900)}
    search = torchml.RandomizedSearchCV(torchml.Lasso(), space, n_iter=2, cv=2).fit(*DIABETES)
    torchml.save(search, tmp_path / "search")
    assert torchml.load(tmp_path / "search").fit(*DIABETES).best_params_ == search.best_params_


def test_a_random_search_is_one_batch_and_matches_scikit_learn(batches):
    space = {"alpha": stats.loguniform(1e-3, 1), "l1_ratio": [0.2, 0.9]}
    options = {"n_iter": 8, "cv": 3, "random_state": 4}
    model = linear_model.ElasticNet(tol=1e-10)
    theirs = model_selection.RandomizedSearchCV(model, space, **options).fit(*DIABETES)
    ours = torchml.RandomizedSearchCV(torchml.ElasticNet(), space, **options).fit(*DIABETES)
    assert batches == [(3, 8), (1, 1)]
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(*(own.cv_results_["mean_test_score"] for own in (ours, theirs)), atol=1e-5)
    assert ours.best_params_ == theirs.best_params_


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (torchml.GradientBoostingClassifier(n_estimators=4), {"max_depth": [1, 3]}),
        (torchml.BaggingClassifier(n_estimators=3), {"max_samples": [0.2, 1.0]}),
        (
            Pipeline([("e", torchml.TableEncoder()), ("m", torchml.LogisticRegression())]),
            {"m__C": [0.001, 1], "e__max_categories": [3, 9]},
        ),
        (
            Pipeline([("e", torchml.TableEncoder()), ("m", ensemble.ExtraTreesClassifier(3))]),
            {"m__max_depth": [1, 4], "m__random_state": [0]},
        ),
    ],
    ids=["boosting", "bagging", "our-pipeline", "their-model"],
)
@pytest.mark.slow
def test_both_libraries_search_a_raw_frame_alike(model, grid, houses):
    X, y = houses[0], np.where(houses[1] > houses[1].median(), "dear", "cheap")
    assert_same_search(model, grid, X, y, scoring="roc_auc")


def test_their_column_transformer_feeds_our_model(houses):
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["roof"]),
        (torchml.TableEncoder(), ["area"]),
    )
    assert_same_search(make_pipeline(columns, torchml.Lasso()), {"lasso__alpha": [1, 1e4]}, *houses)


@pytest.mark.slow
def test_lightgbm_is_searched_and_joins_ensembles():
    import lightgbm

    model = lightgbm.LGBMRegressor(n_estimators=15, n_jobs=1, verbose=-1)
    assert_same_search(model, {"num_leaves": [2, 6]}, *DIABETES, scoring="neg_mean_absolute_error")
    stack = torchml.StackingRegressor([("bag", torchml.BaggingRegressor(model, 2))], cv=2)
    assert stack.fit(*DIABETES).score(*DIABETES) > 0.5


def test_y_may_be_any_sequence_in_the_loop():
    found = torchml.cross_validate(linear_model.LinearRegression(), np.c_[:9], range(9), cv=3)
    assert_allclose(found["test_score"], 1)
