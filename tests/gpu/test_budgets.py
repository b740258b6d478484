"""Launches and waits do not grow with the work, and each budget fails on a planted fault.

Whole fits and searches are counted with all their fixed costs. The cost of one more level or check
is the difference between two searches.
"""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.pipeline import Pipeline, make_pipeline

import torchml
from tests.gpu.simulation import counting
from torchml import ops
from torchml.base.engine import Dataset
from torchml.core.progress import finish
from torchml.linear.datafits import groups, row_sums
from torchml.linear.estimators import base as linear
from torchml.linear.solvers import problems
from torchml.ops import cuda
from torchml.ops.cuda import driver, growth
from torchml.table.examples import generate_houses

pytestmark = [
    pytest.mark.simulated,
    pytest.mark.usefixtures("self_checked"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

# Rows, folds and candidates. Where there are more rows, a level also has more nodes.
SIZES = [(120, 2, 2), (900, 2, 2), (120, 5, 2), (120, 2, 4)]
FOREST, BOOSTING = torchml.RandomForestRegressor, torchml.GradientBoostingClassifier
# What is counted: a model with more or fewer of it, a batched parameter, and the most launches
# and waits. docs/gpu.md quotes them.
BUDGETS = {
    "forest level": (lambda n: FOREST(2, max_depth=3 + n), "min_samples_leaf", (5, 0)),
    "best leaf": (lambda n: FOREST(1, max_leaf_nodes=4 + n), "min_samples_leaf", (6, 0)),
}
# Whole searches of a raw table: the model, a batched parameter, and the most launches and waits.
SEARCHES = {
    "ridge": (torchml.Ridge(), "alpha", (2800, 70)),
    "lasso": (torchml.Lasso(), "alpha", (2400, 70)),
    "logistic": (torchml.LogisticRegression(), "C", (7000, 100)),
    "forest": (FOREST(3, max_depth=4), "min_samples_leaf", (4800, 105)),
    "boosting": (BOOSTING(n_estimators=8, max_depth=3), "min_samples_leaf", (4300, 65)),
}


@pytest.fixture
def tall(monkeypatch):
    """Have every table's trees grow as those of a tall one do."""
    monkeypatch.setattr(growth, "_SMALL_TABLE", 0)


def search(estimator, parameter, rows, folds, candidates):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 1)) + 0.1 * random.normal(size=(rows, 5))
    y = 300 * (X[:, 0] - X[:, 1]) + 30 * random.normal(size=rows)
    y = y > 0 if hasattr(estimator, "predict_proba") else 1e3 * y
    grid = {parameter: list(range(1, candidates + 1))}
    with counting() as cost:
        torchml.GridSearchCV(estimator, grid, cv=folds, refit=False).fit(X, y)
    return np.array([cost.launches, cost.syncs])


def assert_within_budget(name):
    make, parameter, most = BUDGETS[name]
    costs = [search(make(1), parameter, *s) - search(make(0), parameter, *s) for s in SIZES]
    assert all((cost <= costs[0]).all() for cost in costs), f"it grows: {costs}"
    assert costs[0][0] > 0 and (costs[0] <= most).all(), f"it is too expensive: {costs}"


@pytest.mark.parametrize("name", BUDGETS)
def test_budget(name, tall):
    assert_within_budget(name)


def assert_search_within_budget(name):
    """Five folds of six candidates, with the encoding, the binning, the scoring and the refit."""
    model, parameter, most = SEARCHES[name]
    X = generate_houses(600).dropna(subset="price")
    y = X.pop("price")
    pipeline = Pipeline([("encoder", torchml.TableEncoder()), ("model", model)])
    search = torchml.GridSearchCV(pipeline, {f"model__{parameter}": range(1, 7)}, cv=5)
    with counting() as cost:
        search.fit(X, y > y.median() if hasattr(model, "predict_proba") else y / 1e4)
    spent = np.array([cost.launches, cost.syncs])
    assert (spent <= most).all(), f"it is too expensive: {spent}"


@pytest.mark.parametrize("name", SEARCHES)
def test_a_whole_search(name):
    assert_search_within_budget(name)


def cost_of_a_round(rows, rounds, **options):
    """Of a whole fit, from the arrays to the model, that samples, draws cuts and stops early."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 28)).astype(np.float32)
    usual = {"subsample": 0.8, "max_features": 0.5, "random_strength": 4, "n_iter_no_change": 999}
    model = torchml.GradientBoostingRegressor(max_depth=6, early_stopping=True, **usual, **options)
    model.set_params(n_estimators=1).fit(X[:50], X[:50, 0])  # the self-check of its loss
    with counting() as cost:
        model.set_params(n_estimators=rounds).fit(X, X[:, 0] * X[:, 1])
    return cost.launches / rounds, cost.syncs / rounds


@pytest.mark.slow
def test_a_round_on_a_tall_table():
    launches, _ = cost_of_a_round(40_000, 128)
    assert 30 < launches <= 45


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_a_round_in_shared_launches(loss, tall):
    launches, waits = cost_of_a_round(100, 640, loss=loss)
    assert 30 < launches <= 45 and waits <= 1 / 16


@pytest.mark.parametrize("leaves", [None, 20])
def test_a_round_on_a_small_table(leaves):
    launches, waits = cost_of_a_round(100, 640, max_leaf_nodes=leaves)
    assert launches <= 5 and waits <= 1 / 16


def test_a_wide_table_takes_its_rounds_in_short_launches(random):
    X, launches = random.normal(size=(64, 4200)), []
    options = {"max_depth": 6, "max_leaf_nodes": None, "min_samples_leaf": 1, "max_features": 1.0}
    model = torchml.GradientBoostingRegressor(n_estimators=4, early_stopping=False, **options)
    model.fit(X[:, :2], X[:, 0])  # the self-check of its loss
    for table in (X[:, :20], X):
        with counting() as cost:
            model.fit(table, X[:, 0])
        launches.append(cost.ops["grow_whole_rounds"])
    assert launches == [1, 2]


def test_planted_wait_at_every_round(monkeypatch):
    monkeypatch.setattr(cuda.FusedRounds, "rounds_per_call", lambda *_: 1)
    launches, waits = cost_of_a_round(100, 32)
    assert launches > 5 and waits > 1


@pytest.mark.parametrize("name", ["Lasso", "LogisticRegression"])
def test_a_whole_solve_costs_the_same_for_many_copies_of_a_problem(name, random, monkeypatch):
    """It is ill-conditioned, so Newton steps finish it."""
    X = random.normal(size=(150, 1)) + 0.01 * random.normal(size=(150, 8))
    y, costs, solve = X[:, 0] + random.normal(size=150) > 0, [], linear.solve

    def counted(*arguments):
        with counting() as cost:
            solution = finish(solve(*arguments))
        assert cost.ops["linalg_cholesky_ex"]
        costs.append((cost.launches, cost.syncs))
        yield 1.0
        return solution

    monkeypatch.setattr(linear, "solve", counted)
    monkeypatch.setattr(ops, "has_paths", lambda *_: False)
    for copies in (2, 5):
        grid = {"alpha": [1e-5] * copies} if name == "Lasso" else {"C": [1e4] * copies}
        splits = [(np.arange(100), np.arange(100, 150))] * copies
        torchml.GridSearchCV(getattr(torchml, name)(), grid, cv=splits, refit=False).fit(X, 1 * y)
    assert costs[0] == costs[1]


@pytest.mark.parametrize(
    ("model", "parameter", "most"),
    [
        (torchml.MLPRegressor(4, max_iter=1, early_stopping=False), "alpha", 30),
        (torchml.TabularNetClassifier(max_iter=1, early_stopping=False), "weight_decay", 80),
    ],
    ids=["perceptron", "tabular"],
)
def test_one_more_step_of_all_networks_is_a_few_launches_and_no_wait(model, parameter, most):
    X = np.random.default_rng(0).normal(size=(120, 3))
    costs = set()
    for folds, candidates in [(2, 1), (4, 2)]:
        splits, counted = [(np.arange(60), np.arange(60, 120))] * folds, []
        for size in (20, 15):
            grid = {parameter: [0.1, 0.2][:candidates], "batch_size": [size]}
            with counting() as cost:
                torchml.GridSearchCV(model, grid, cv=splits, refit=False).fit(X, 1 * (X[:, 0] > 0))
            counted.append(np.array([cost.launches, cost.syncs]))
        costs.add(tuple(counted[1] - counted[0]))
    ((launches, waits),) = costs
    assert 0 < launches <= most and not waits, costs


@pytest.mark.parametrize("capability", [(7, 5), (8, 0)])
def test_large_steps_multiply_in_bfloat16_where_the_gpu_has_it(machine, capability, monkeypatch):
    monkeypatch.setattr("torchml.neural.tabular_batch._LEAST_BFLOAT16_WORK", 10_000)
    machine.capability, X = capability, np.random.default_rng(0).normal(size=(300, 2))
    model, y = torchml.TabularNetRegressor(32, n_members=2, max_iter=8), X[:, 0] * X[:, 1]
    with counting() as cost:
        score = model.fit(X, y).score(X, y)
    assert (torch.bfloat16 in cost.multiplications) == (capability == (8, 0))
    assert score == pytest.approx(model.set_params(device="cpu").fit(X, y).score(X, y), abs=0.02)


def assert_uploaded_once(form):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3000, 40))).add_prefix("x")
    y = X["x0"] + random.normal(size=3000)
    X = X.to_numpy() if form == "matrix" else X.assign(x1=random.choice(list("abc"), 3000))
    encoded = make_pipeline(torchml.TableEncoder(), torchml.StandardScaler(), torchml.Ridge())
    estimator = {
        "matrix": torchml.GridSearchCV(torchml.Ridge(), {"alpha": [1, 2]}),
        "raw table": torchml.GridSearchCV(FOREST(1), {"max_depth": [1, 2], "max_bins": [8, 9]}),
        "pipeline": torchml.GridSearchCV(encoded, {"tableencoder__min_frequency": [1, 2]}),
        "one by one": torchml.GridSearchCV(torchml.QuantileForestRegressor(1, quantiles=[0.5]), {}),
        "workflow": torchml.AutoModel(models=["ridge"], folds=5),
    }[form]
    with counting() as cost:
        estimator.fit(X, y)
    size = 8 * X.shape[0] * X.shape[1]
    assert [moved for moved in cost.uploads + cost.downloads if moved > 0.6 * size] == [size]


@pytest.mark.parametrize("form", ["matrix", "raw table", "pipeline", "one by one", "workflow"])
def test_the_table_goes_to_the_device_once(form):
    assert_uploaded_once(form)


def test_planted_upload_for_each_fold(monkeypatch):
    monkeypatch.setattr(Dataset, "table", lambda self, *_, **__: self.X)
    with pytest.raises(AssertionError):
        assert_uploaded_once("pipeline")


def test_planted_wait_for_each_node(monkeypatch, tall):
    launch = driver.Launcher.launch

    def launch_and_look(self, name, *arguments, **options):
        launch(self, name, *arguments, **options)
        for node in range(int(self["sizes"].sum())) if name == "split_nodes" else ():
            self["table"].flatten()[node].item()

    monkeypatch.setattr(driver.Launcher, "launch", launch_and_look)
    with pytest.raises(AssertionError, match="it grows"):
        assert_within_budget("forest level")


def test_planted_product_for_each_fold(random, monkeypatch):
    monkeypatch.setattr(row_sums, "all_folds", groups.each_fold)
    with pytest.raises(AssertionError):
        test_a_whole_solve_costs_the_same_for_many_copies_of_a_problem(
            "LogisticRegression", random, monkeypatch
        )


def test_planted_wait_for_each_candidate(monkeypatch):
    solved = problems.Problems.is_solved
    monkeypatch.setattr(
        problems.Problems, "is_solved", lambda *a: [*map(bool, s := solved(*a)), s][-1]
    )
    with pytest.raises(AssertionError, match="too expensive"):
        assert_search_within_budget("logistic")


def test_planted_wait_for_each_column(monkeypatch):
    transform = torchml.TableEncoder.transform

    def transform_and_look(self, X):
        encoded = transform(self, X)
        for column in encoded.values.T:
            column.isfinite().all().item()
        return encoded

    monkeypatch.setattr(torchml.TableEncoder, "transform", transform_and_look)
    with pytest.raises(AssertionError, match="too expensive"):
        assert_search_within_budget("ridge")
