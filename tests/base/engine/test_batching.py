"""The contract of a batch: exact for trees, and to the solver's tolerance for the rest."""

from collections import namedtuple
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

import torchml
from torchml.base.engine import Candidate, Outputs, final_step, run_grid
from torchml.core import devices
from torchml.linear.estimators.base import LinearModel
from torchml.selection.arguments import read_search
from torchml.selection.scorers import read_scoring
from torchml.table.examples import generate_houses

Case = namedtuple("Case", "run dataset splits tolerance")

TREE = {"max_depth": [2, None], "min_samples_leaf": [1, 0.05]}
FOREST = {"n_estimators": [5, 2], "max_features": [1, 1.0], "min_samples_split": [2, 9]}
BOOSTING = {"n_estimators": [3, 25], "learning_rate": [0.1, 0.9], "max_depth": [1, 3]}
STOPPING = {
    "early_stopping": True,
    "n_iter_no_change": 2,
    "min_samples_leaf": 3,
    "max_features": 0.6,
}
SAMPLED = {"subsample": [0.6, 1.0], "max_leaf_nodes": [3, None]}
NEIGHBOURS = {"n_neighbors": [9, 1, 30], "weights": ["uniform", "distance"]}
NETWORK = {"hidden_layer_sizes": 6, "batch_size": 57, "max_iter": 5, "n_iter_no_change": 1}
RATES = {"alpha": ["auto", 0.01], "learning_rate_init": [0.01, 0.3]}
DECAYS = {"weight_decay": [0, 0.3], "learning_rate": [0.01, 0.1]}
CASES = [
    (torchml.LinearRegression(), {"fit_intercept": [True, False]}, 0),
    (torchml.Ridge(), {"alpha": [0, 0.1, 30]}, 0),
    (torchml.Lasso(), {"alpha": [0.001, 0.03, 5]}, 0),
    (torchml.ElasticNet(), {"alpha": [0.01, 0.3], "l1_ratio": [0, 0.5, 1]}, 0),
    (torchml.LogisticRegression(), {"C": [0.3, 3], "l1_ratio": [0, 0.7]}, 2),
    (torchml.LogisticRegression(), {"C": [0.3, 3], "l1_ratio": [0, 0.7]}, 3),
    (torchml.Lasso(positive=True, solver="gd", tol=1e-3), {"alpha": [0.01, 0.1]}, 0),
    (torchml.Ridge(solver="sgd", random_state=0, tol=0.3, batch_size=30), {"alpha": [1, 30]}, 0),
    (torchml.PoissonRegressor(), {"alpha": [0.01, 1]}, 0),
    (torchml.GammaRegressor(), {"alpha": [0.01, 1]}, 0),
    (torchml.TweedieRegressor(power=1.5), {"alpha": [0.01, 1], "l1_ratio": [0, 0.5]}, 0),
    (torchml.OrdinalRegression(), {"alpha": [0.01, 1]}, 3),
    (torchml.BayesianRidge(), {"lambda_1": [1e-6, 50]}, 0),
    (torchml.PolynomialRegression(), {"alpha": [1, 100]}, 0),
    (torchml.StepwiseRegression(max_features=4), {"criterion": ["bic", "cv"]}, 0),
    (torchml.KNeighborsRegressor(), NEIGHBOURS, 0),
    (torchml.KNeighborsClassifier(), NEIGHBOURS, 3),
    (torchml.MLPRegressor(**NETWORK), RATES, 0),
    (torchml.MLPClassifier(**NETWORK, early_stopping=True), RATES, 3),
    (torchml.TabularNetRegressor(**NETWORK, n_members=2), DECAYS, 0),
    (torchml.TabularNetClassifier(**NETWORK, n_members=3), DECAYS, 3),
    (torchml.DecisionTreeRegressor(), TREE, 0),
    (torchml.DecisionTreeClassifier(), TREE, 3),
    (torchml.RandomForestRegressor(), FOREST, 0),
    (torchml.RandomForestClassifier(), FOREST, 3),
    (torchml.GradientBoostingRegressor(**STOPPING), BOOSTING, 0),
    (torchml.GradientBoostingClassifier(**STOPPING), BOOSTING, 2),
    (torchml.GradientBoostingClassifier(**STOPPING), BOOSTING, 3),
    (
        torchml.RandomForestClassifier(3, class_weight="balanced", max_samples=0.8),
        {"max_leaf_nodes": [4, None]},
        2,
    ),
    (torchml.GradientBoostingRegressor("huber", n_estimators=6), SAMPLED, 0),
    (torchml.GradientBoostingRegressor("quantile", quantile=0.7, n_estimators=6), SAMPLED, 0),
    (torchml.GradientBoostingRegressor("gamma", n_estimators=6), SAMPLED, 0),
    (torchml.GradientBoostingRegressor(lambda raw, y: (raw - y).abs(), n_estimators=3), SAMPLED, 0),
    (
        torchml.GradientBoostingRegressor(learning_rate=0.6, max_depth=2, n_iter_no_change=2),
        {"n_estimators": [4, None]},
        0,
    ),
]


@pytest.fixture(params=[pytest.param("matrix", marks=pytest.mark.slow), "raw table"])
def form(request):
    return request.param


@pytest.fixture(params=CASES, ids=[f"{type(m).__name__}-{classes}" for m, _, classes in CASES])
def case(request, form, random):
    model, grid, classes = request.param
    X = generate_houses(180).dropna(subset="price")
    X["street"] = random.integers(0, 45, len(X)).astype(str)
    y = np.log(X.pop("price").to_numpy())
    if classes:
        y = 2 * (y + random.normal(0, 0.2, len(y)) > np.median(y))
        y[5] = 1 if classes == 3 else 0  # so one fold is trained without this class
    is_linear = isinstance(model, LinearModel)
    is_tree = hasattr(model, "max_depth")
    is_single = hasattr(model, "n_members")  # it takes a raw table, and trains in float32
    if form == "matrix":
        X = torchml.TableEncoder("ordinal" if is_tree else "one-hot").fit_transform(X)
    elif not is_tree and not is_single:
        model = Pipeline([("encode", torchml.TableEncoder()), ("model", model)])
        grid = {f"model__{name}": values for name, values in grid.items()}
    scoring = ["neg_log_loss"] if is_classifier(model) else ["r2", "neg_root_mean_squared_error"]
    scoring = read_scoring(model, scoring)
    weights = random.choice([0, 0.7, 1, 2.5], len(y), p=[0.05, 0.3, 0.35, 0.3])
    weights[5] = 1
    dataset, splits, scorers = read_search(
        model, X, y, scoring, torchml.KFold(3), None, weights, {}
    )

    def run(dataset=dataset, order=1, **options):
        candidates = [Candidate(model, params) for params in ParameterGrid(grid)][::order]
        return run_grid(dataset, candidates, splits, Outputs(scorers, True), **options)

    return Case(run, dataset, splits, 2e-4 if is_linear or is_single else 1e-12)


def scores(results):
    return np.stack([results.test, results.train])


def test_a_batch_gives_the_scores_and_the_estimators_of_a_loop(case):
    batched, looped = (case.run(batched=own, keep_estimators=True) for own in (True, False))
    assert_allclose(scores(batched), scores(looped), atol=case.tolerance, equal_nan=False)
    ours, plain = (own.results[-1][0].estimator for own in (batched, looped))
    assert repr(ours) == repr(plain)
    assert type(final_step(ours).state_) is type(final_step(plain).state_)
    method, X = "predict_proba" if is_classifier(ours) else "predict", case.dataset.X
    assert_allclose(getattr(ours, method)(X), getattr(plain, method)(X), atol=10 * case.tolerance)


@pytest.mark.slow
def test_chunk_size_order_and_threads_change_nothing(case, monkeypatch, threads):
    expected = scores(case.run())
    assert_allclose(scores(case.run(order=-1))[:, :, ::-1], expected, atol=case.tolerance)
    threads(1)
    monkeypatch.setattr(devices, "_CPU_BATCH_BYTES", 1)
    monkeypatch.setattr(devices, "_CPU_TILE_BYTES", 2000)
    assert_allclose(scores(case.run()), expected, atol=case.tolerance)


@pytest.mark.slow
def test_corrupting_held_out_rows_changes_no_fitted_value(case, form):
    dataset, held = case.dataset, case.splits[1].test
    X, values = dataset.X.copy(), dataset.target.values.copy()
    if form == "matrix":
        X[held] = 3 * X[held] + 1
    else:
        X.iloc[held, X.columns.get_loc("area")] = 1e4
        X.iloc[held, X.columns.get_loc("roof")] = "reed"
    values[held] = values[held[::-1]]
    y = values if dataset.target.classes is None else dataset.target.classes[values.astype(int)]
    corrupt = replace(dataset, X=X, y=y, target=replace(dataset.target, values=values))
    (test, train), (corrupt_test, corrupt_train) = (
        scores(case.run(own))[..., 1] for own in (dataset, corrupt)
    )
    assert_allclose(corrupt_train, train, atol=min(case.tolerance, 1e-7))
    assert np.abs(corrupt_test - test).max() > 0.01


@pytest.mark.slow
def test_no_tensor_is_made_on_the_default_device(case, monkeypatch):
    """On a GPU, one that forgot its device would land on the CPU and fail."""
    expected = scores(case.run())
    monkeypatch.setenv("TORCHML_KERNELS", "torch")
    with torch.device("meta"):
        assert_allclose(scores(case.run()), expected, atol=case.tolerance)


def test_a_whole_grid_is_one_batch(houses, batches):
    pipeline = Pipeline([("encode", torchml.TableEncoder()), ("model", torchml.Lasso())])
    torchml.GridSearchCV(pipeline, {"model__alpha": [10, 100, 1000]}, cv=4).fit(*houses)
    assert batches == [(4, 3), (1, 1)]


class Resampling(Pipeline):
    def fit(self, X, y):
        return super().fit(X[::4], y[::4])


def test_a_subclass_of_pipeline_is_fitted_in_its_own_way(random):
    X, y = random.normal(size=(60, 3)), random.normal(size=60)
    pipeline = Resampling([("scale", torchml.StandardScaler()), ("model", torchml.Ridge())])
    ours, theirs = (
        module.GridSearchCV(pipeline, {"model__alpha": [1, 30]}, cv=model_selection.KFold(3))
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for module in (torchml, model_selection)
    )
    assert_allclose(ours, theirs)


class Doubling(Pipeline):
    def predict(self, X):
        return 2 * super().predict(X)

    def score(self, X, y):
        return -np.abs(self.predict(X) - y).max()


def test_a_subclass_of_pipeline_predicts_and_scores_in_its_own_way(random):
    X, y = random.normal(size=(60, 3)), random.normal(size=60)
    given, cv = (Doubling([("model", torchml.Ridge())]), X, y), model_selection.KFold(3)
    assert_allclose(
        torchml.cross_val_predict(*given, cv=cv), model_selection.cross_val_predict(*given, cv=cv)
    )
    assert_allclose(
        torchml.cross_validate(*given, cv=cv)["test_score"],
        model_selection.cross_val_score(*given, cv=cv),
    )
