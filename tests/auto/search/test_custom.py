"""The user's own candidates, and options for the built-in families."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import compose, ensemble, linear_model, preprocessing, svm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import torchml
from tests.auto.experiments import experiment_of
from torchml import AutoModel, InputError, SearchWarning


@pytest.fixture
def waves(random):
    X = random.normal(size=(150, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * random.normal(size=150)


def test_an_estimator_and_its_grid_score_as_in_a_grid_search_on_the_same_folds(waves):
    grid = {"C": [0.1, 10], "gamma": [0.1, 1]}
    model = AutoModel(models={"svr": (svm.SVR(), grid), "ridge": None}, folds=3, test_size=0)
    row = model.fit(*waves).leaderboard_.set_index("model").loc["svr"]
    folds = [(own.train, own.test) for own in experiment_of(*waves, folds=3, test_size=0).folds]
    expected = GridSearchCV(svm.SVR(), grid, cv=folds).fit(*waves)
    assert row["params"] == expected.best_params_
    assert row["cv_score"] == pytest.approx(expected.best_score_)
    assert set(model.leaderboard_["model"]) == {"svr", "ridge", "ensemble", "baseline"}


def test_a_foreign_winner_predicts_and_pickles_and_save_names_it(waves, tmp_path):
    model = AutoModel(models={"mine": svm.SVR(C=10), "ridge": None}, folds=2).fit(*waves)
    assert model.score(*waves) > 0.9
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(waves[0]), model.predict(waves[0]))
    assert model.state_.evidence.columns.names[:2] == ["x1", "x0"]
    with pytest.raises(InputError, match="member 'mine'.*SVR.*model.choose"):
        torchml.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_foreign_loser_is_saved_by_name(random, tmp_path):
    X = random.normal(size=(80, 2))
    grid = {"kernel": [lambda a, b: 0 * a @ b.T]}
    model = AutoModel(models={"flat": (svm.SVR(), grid), "linear": None}, folds=2)
    torchml.save(model.fit(X, X[:, 0] + 0.01 * random.normal(size=80)), tmp_path / "model")
    loaded = torchml.load(tmp_path / "model")
    assert "flat" in set(loaded.leaderboard_["model"])
    assert_allclose(loaded.predict(X), model.predict(X))
    with pytest.raises(InputError, match="keeps only the name of 'flat'"):
        loaded.fit(X, X[:, 0])


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.Ridge(),
        ensemble.HistGradientBoostingRegressor(max_iter=30, min_samples_leaf=5),
        torchml.Ridge(),
        torchml.RandomForestRegressor(10),
        make_pipeline(torchml.TableEncoder(), torchml.Ridge()),
    ],
    ids=["numbers", "gaps", "our linear", "our trees", "our pipeline"],
)
def test_each_estimator_gets_the_table_in_a_form_that_it_takes(estimator, houses, tmp_path):
    X, y = houses
    model = AutoModel(models=[estimator], folds=2).fit(X, y)
    assert model.summary_["winner"] == type(estimator).__name__
    assert model.score(X[X.columns[::-1]], y) > 0.7
    assert not model.state_.evidence.skipped
    if "torchml" in repr(type(getattr(estimator, "_final_estimator", estimator))):
        torchml.save(model, tmp_path / "model")
        assert_allclose(torchml.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_pipeline_reads_columns_by_name_and_sees_new_text(random):
    words = np.array(["good", "bad"])[y := np.arange(120) % 2]
    X = pd.DataFrame({"note": [f"{own} item {n}" for n, own in enumerate(words)]})
    X["size"] = random.normal(size=120)
    columns = compose.make_column_transformer(
        (CountVectorizer(), "note"), (preprocessing.StandardScaler(), ["size"])
    )
    mine = make_pipeline(columns, svm.LinearSVC())  # which has no probabilities of its own
    model = AutoModel(models={"mine": (mine, {"linearsvc__C": [1, 2]})}, folds=2, clean=False)
    new = pd.DataFrame({"size": [0.0, 0.0], "note": ["a bad one", "quite good"]})
    assert (model.fit(X, y).predict_proba(new)[:, 1] > 0.5).tolist() == [True, False]


def test_weights_reach_the_estimator_or_it_is_left_out(waves):
    class Mean(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.mean_ = y.mean()
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_)

    (X, y), weights = waves, np.arange(150) % 3 + 1.0
    models = {"mean": Mean(), "line": linear_model.LinearRegression()}
    with pytest.warns(SearchWarning, match="'mean' failed.*sample_weight"):
        model = AutoModel(models=models, folds=2).fit(X, y, weights)
    assert_allclose(model.predict(X), models["line"].fit(X, y, weights).predict(X))


def test_a_constraint_holds_by_the_name_of_the_table_s_column(random):
    X = pd.DataFrame({"town": random.choice(list("abc"), 400), "area": random.uniform(0, 9, 400)})
    y = np.sin(2 * X["area"]) + 0.3 * X["area"] + (X["town"] == "a")
    options = {"monotonic_cst": {"area": 1}, "n_estimators": 30}
    model = AutoModel(models={"boosting": options}, folds=2).fit(X, y)
    steps = np.diff(model.predict(pd.DataFrame({"town": "b", "area": np.linspace(0, 9, 200)})))
    assert steps.min() >= 0 and steps.sum() > 1
    assert model.best_estimator_[-1].n_iter_ == 30
    with pytest.warns(SearchWarning, match="may not be monotonic, since 'tree'"):
        model.set_params(models={"boosting": options, "tree": None}).fit(X, y)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"mine": (svm.SVR(), {"c": [1]})}, "'mine' has no parameter 'c'. Did you mean 'C'"),
        ({"mine": (svm.SVR(), {"C": 1})}, "The grid of 'mine' is wrong"),
        ({"mine": svm.SVR}, "takes an estimator or"),
        ({"mine": svm.SVC()}, "The target is numbers"),
        ({"ensemble": svm.SVR()}, "cannot be the name"),
        ([svm.SVR(), svm.SVR(C=2)], "has 'SVR' twice"),
        ({"boosting": {"depth": 2}}, "no parameter 'depth'"),
        ({"boosting": {"subsample": 2}}, "subsample must be"),
        ({"boosting": {"monotonic_cst": {"roof": 1}}}, "'roof', which is no number"),
        ([3], "takes names and estimators"),
    ],
)
def test_a_mistake_in_models_is_named(models, message, houses):
    with pytest.raises(InputError, match=message):
        AutoModel(models=models).fit(*houses)


def test_a_regressor_may_predict_a_column(waves):
    class Column(svm.SVR):
        def predict(self, X):
            return super().predict(X)[:, None]

    for models in ({"mine": Column()}, {"mine": Column(C=0.2), "tree": None}):
        model = AutoModel(models=models, folds=2).fit(*waves)
        assert model.predict_interval(waves[0]).shape == (150, 2)
        assert model.predict(waves[0]).shape == (150,) and model.score(*waves) > 0.8


def test_a_classifier_needs_neither_tags_nor_a_common_class(waves):
    class Untagged(BaseEstimator):
        def fit(self, X, y):
            self.model_ = linear_model.LogisticRegression().fit(X, y)
            return self

        def predict_proba(self, X):
            return self.model_.predict_proba(X)

    X, y = waves[0], np.where(waves[0][:, 0] > 0, "up", "down")
    y[:2] = "rare"
    for estimator in (Untagged(), svm.LinearSVC()):
        assert (
            AutoModel(models={"mine": estimator}, folds=2, test_size=0).fit(X, y).score(X, y) > 0.9
        )


@pytest.mark.parametrize("constraints", [[0, 0, 1], {"b": 1}])
def test_an_estimator_that_takes_gaps_finds_the_columns_where_they_were(constraints, random):
    X = pd.DataFrame({"c": random.choice(list("xyz"), 300), "a": random.random(300)})
    X["b"] = random.uniform(0, 9, 300)
    mine = ensemble.HistGradientBoostingRegressor(max_iter=20, monotonic_cst=constraints)
    model = AutoModel(models=[mine], folds=2).fit(X, np.sin(2 * X["b"]) + 0.3 * X["b"])
    steps = np.diff(model.predict(pd.DataFrame({"c": "x", "a": 0.5, "b": np.linspace(0, 9, 99)})))
    assert steps.min() >= 0 and steps.sum() > 1


def test_a_constraint_is_on_the_probability_of_the_positive_class(waves):
    X, y = waves[0], np.where(waves[1] > 0, "yes", "no")
    models = {"boosting": {"monotonic_cst": {1: -1}}}
    model = AutoModel(models=models, effort="quick", positive="no", folds=2).fit(X, y)
    chances = model.predict_proba(np.outer(np.linspace(-2, 2, 50), [0, 1, 0]))[:, 0]
    assert np.diff(chances).max() <= 0 and chances[0] - chances[-1] > 0.5


def test_estimators_in_a_grid_are_seeded_and_a_time_limit_lets_them_run(waves):
    pipeline = make_pipeline(linear_model.Ridge())
    grid = {"ridge": [ensemble.RandomForestRegressor(2, max_depth=own) for own in range(1, 9)]}
    model = AutoModel(models={"mine": (pipeline, grid), "ridge": None}, folds=2)
    without = model.fit(*waves).predict(waves[0])
    assert_allclose(
        model.set_params(time_limit=1e4, effort="quick").fit(*waves).predict(waves[0]), without
    )


def test_a_pipeline_that_fails_on_every_form_shows_its_error_for_the_table(houses):
    columns = compose.make_column_transformer(("passthrough", ["absent"]))
    with pytest.raises(ValueError, match="absent|not a column"):
        AutoModel(models=[make_pipeline(columns, svm.SVR())], folds=2).fit(*houses)


def test_a_fixed_penalty_is_shown_and_has_no_path(waves):
    model = AutoModel(models={"lasso": {"alpha": 0.01}}, folds=2).fit(*waves)
    assert model.summary_["leaderboard"][0]["params"] == {"alpha": 0.01}
    assert (model.state_.evidence.path, model.state_.evidence.skipped) == (None, {})
