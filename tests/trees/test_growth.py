"""Limits, constraints, sampling and warm starts."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError

import torchml
from torchml import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor
from torchml.base.estimators import model as model_module
from torchml.core.errors import InputError

PLAIN = {"max_features": 1.0, "subsample": 1.0, "l2_regularization": 0.0, "min_samples_leaf": 20}


@pytest.fixture
def table():
    X, y = make_friedman1(600, 6, noise=1, random_state=0)
    return X.round(2), y


@pytest.mark.parametrize("leaves", [2, 7, 20])
def test_best_first_growth_matches_scikit_learn(table, leaves):
    ours, theirs = (
        m.DecisionTreeRegressor(max_leaf_nodes=leaves).fit(*table) for m in (torchml, tree)
    )
    assert_allclose(ours.predict(table[0]), theirs.predict(table[0]))
    options = {"max_leaf_nodes": leaves, "max_depth": None, "learning_rate": 0.3}
    ours = GradientBoostingRegressor(n_estimators=5, **options, **PLAIN).fit(*table)
    theirs = ensemble.HistGradientBoostingRegressor(max_iter=5, **options).fit(*table)
    assert_allclose(ours.predict(table[0]), theirs.predict(table[0]), rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        torchml.DecisionTreeRegressor(),
        torchml.RandomForestClassifier(10),
        GradientBoostingRegressor("poisson", n_estimators=60, min_samples_leaf=2, max_leaf_nodes=9),
        GradientBoostingClassifier(n_estimators=60, min_samples_leaf=2),
    ],
)
def test_monotonic_columns_never_turn_back(model, table, random):
    X, y = table
    X[random.random(X.shape) < 0.05] = np.nan
    classify = hasattr(model, "predict_proba")
    model = clone(model).set_params(monotonic_cst={0: 1, 2: -1}).fit(X, y > 14 if classify else y)
    for column, direction in {0: 1, 2: -1}.items():
        rows = np.repeat(X[:50], 41, axis=0)
        rows[:, column] = np.tile(np.linspace(0, 1, 41), 50)
        values = model.predict_proba(rows)[:, 1] if classify else model.predict(rows)
        steps = direction * np.diff(values.reshape(50, 41))
        assert steps.min() >= 0
        assert steps.max() > 0


@pytest.mark.parametrize("kind", ["DecisionTree", "RandomForest", "GradientBoosting"])
@pytest.mark.parametrize("option", ["balanced", {"high": 3}])
def test_class_weights_are_row_weights(kind, option, table):
    X, y = table[0], np.where(table[1] > 18, "high", "low")
    share = np.mean(y == "high")
    weights = np.where(
        y == "high", *((0.5 / share, 0.5 / (1 - share)) if option == "balanced" else (3, 1))
    )
    model = getattr(torchml, f"{kind}Classifier")(max_depth=3)
    model.set_params(**{"n_estimators": 10} if kind != "DecisionTree" else {})
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    assert_allclose(
        model.set_params(class_weight=option).fit(X, y).predict_proba(X), expected, atol=1e-9
    )


def test_a_round_sees_only_its_share_of_the_rows(table):
    model = GradientBoostingRegressor(n_estimators=30, subsample=0.3).fit(*table)
    roots = model.state_.forest.count[model.state_.forest.starts[:-1]].double()
    assert float(roots.mean()) == pytest.approx(180, abs=8)
    assert roots.std() > 5


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(oob_score=True), GradientBoostingRegressor(subsample=0.7)]
)
@pytest.mark.filterwarnings("ignore:.*out-of-bag")
def test_a_warm_start_equals_one_long_fit(model, houses, random):
    X, y = houses[0].assign(street=random.integers(0, 70, len(houses[0])).astype(str)), houses[1]
    expected = clone(model).set_params(n_estimators=25).fit(X, y)
    warm = clone(model).set_params(warm_start=True)
    for size in (1, 10, 10, 25):
        warm.set_params(n_estimators=size).fit(X, y)
    assert_array_equal(warm.predict(X), expected.predict(X))
    assert getattr(warm, "oob_score_", None) == getattr(expected, "oob_score_", None)
    with pytest.raises(InputError, match="from 25 down to n_estimators=3"):
        warm.set_params(n_estimators=3).fit(X, y)
    with pytest.raises(InputError, match="needs the same rows"):
        warm.set_params(n_estimators=30).fit(X[5:], y[5:])


@pytest.mark.parametrize("kind", [RandomForestRegressor, GradientBoostingRegressor])
def test_a_warm_start_goes_on_from_a_file(kind, table, tmp_path):
    short, long = (kind(n_estimators=n, random_state=7, max_features=0.5) for n in (3, 6))
    torchml.save(short.fit(*table), tmp_path / "model")
    warm = torchml.load(tmp_path / "model").set_params(warm_start=True, n_estimators=6)
    if kind is RandomForestRegressor:  # which keeps the seed of its samples
        warm.set_params(random_state=None)
    assert_array_equal(warm.fit(*table).predict(table[0]), long.fit(*table).predict(table[0]))


def test_a_warm_start_cannot_change_its_link(table):
    model = GradientBoostingRegressor("gamma", n_estimators=2, warm_start=True).fit(*table)
    with pytest.raises(InputError, match="between a loss on logarithms and another"):
        model.set_params(loss="squared_error", n_estimators=3).fit(*table)


def test_stages_are_the_shorter_models(table):
    X, y = table[0], np.digitize(table[1], [12, 17])
    model = GradientBoostingClassifier(n_estimators=6, learning_rate=0.2)
    short = clone(model).set_params(n_estimators=3).fit(X, y)
    model.fit(X, y)
    for method in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == 6
        assert_array_equal(stages[2], getattr(short, method)(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_validation_set_picks_the_round_and_teaches_nothing(form, table):
    X, y = table
    model = GradientBoostingRegressor(n_estimators=40, learning_rate=0.5)
    stages = list(clone(model).fit(X[:400], y[:400]).staged_predict(X[400:] + 0.003))
    best = np.argmin([np.mean((stage - y[400:]) ** 2) for stage in stages])
    model.fit(form(X[:400]), y[:400], X_val=form(X[400:] + 0.003), y_val=y[400:])
    assert model.n_iter_ == best + 1 < 40
    assert_allclose(model.predict(X[400:] + 0.003), stages[best])


@pytest.mark.parametrize(
    "form",
    [
        pytest.param(sparse.csr_array, marks=pytest.mark.slow),
        sparse.csc_matrix,
        lambda X: torch.tensor(X).to_sparse(),
    ],
)
@pytest.mark.parametrize("kind", [torchml.RandomForestClassifier, GradientBoostingClassifier])
def test_sparse_input_gives_the_dense_model(kind, form, random):
    X = random.normal(size=(400, 30)) * (random.random((400, 30)) < np.geomspace(0.001, 1, 30))
    X[:5, 20] = np.nan
    y, weights = np.digitize(X[:, 15:].sum(1), [-1, 1]), random.uniform(0.5, 2, 400)
    model = kind(n_estimators=8, max_bins=32, min_samples_leaf=2)
    dense = clone(model).fit(X, y, weights)
    assert_array_equal(
        model.fit(form(X), y, weights).predict_proba(form(X)), dense.predict_proba(X)
    )
    assert_allclose(model.shap_values(form(X[:9])), dense.shap_values(X[:9]), atol=1e-12)
    scores = [torchml.cross_validate(model, rows, y, cv=3)["test_score"] for rows in (X, form(X))]
    assert_array_equal(*scores)


@pytest.mark.slow
def test_a_sparse_table_too_large_to_be_dense_is_learned(random):
    rows, width = 100_000, 200_000
    words = np.c_[random.integers(0, 4, rows), random.integers(4, width, (rows, 3))]
    X = sparse.csr_array(
        (np.ones(words.size, np.float32), words.ravel(), np.arange(0, words.size + 1, 4)),
        (rows, width),
    )
    model = GradientBoostingClassifier(n_estimators=3, learning_rate=1, max_features=1.0).fit(
        X, words[:, 0] < 2
    )
    assert model.score(X[:2000], words[:2000, 0] < 2) == 1


def test_a_long_table_is_predicted_in_parts(houses, monkeypatch):
    X, model = houses[0].astype({"area": object}), RandomForestRegressor(5).fit(*houses)
    expected = model.predict(X)
    monkeypatch.setattr(model_module, "_BYTES_READ_AT_ONCE", 2000)
    assert_array_equal(model.predict(X), expected)
    X.iloc[200, X.columns.get_loc("area")] = "large"
    with pytest.raises(InputError, match="row 200 holds 'large'"):
        model.predict(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"aera": 1}}, "Did you mean 'area'"),
        ({"monotonic_cst": {"roof": 1}}, "'roof' is categorical"),
        ({"monotonic_cst": [1]}, "for each of the 8 columns"),
        ({"monotonic_cst": {"area": 1}, "loss": "absolute_error"}, "cannot be kept"),
        ({"categorical_features": [9]}, "names the column 9"),
        ({"loss": "quantile", "quantile": 1}, "quantile must be a number"),
        ({"loss": "poison"}, "Did you mean 'poisson'"),
        ({"max_leaf_nodes": 1}, "max_leaf_nodes must be"),
    ],
)
def test_a_wrong_option_is_named(options, message, houses):
    with pytest.raises(InputError, match=message):
        GradientBoostingRegressor(**options).fit(*houses)


@pytest.mark.parametrize("option", [1, torch.tensor([1]), torch.tensor([False, True])])
def test_categorical_features_may_be_one_index_or_a_tensor(option):
    X, y = [[0, 1], [0, 2], [0, 3]], [5, 1, 5]
    stump = torchml.DecisionTreeRegressor(max_depth=1, categorical_features=option)
    assert stump.fit(X, y).predict(X).tolist() == y


def test_class_weights_in_an_array_are_refused_by_name():
    with pytest.raises(InputError, match="Unknown class_weight"):
        torchml.DecisionTreeClassifier(class_weight=np.ones(2)).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X_val": [[0], [1]], "y_val": [0, 1]}, "mix text and numbers"),
        ({"sample_weight_val": [1, 2]}, "needs X_val"),
    ],
)
def test_a_wrong_validation_set_is_explained(given, message):
    with pytest.raises(InputError, match=message):
        GradientBoostingClassifier().fit([[0], [1]], ["no", "yes"], **given)


@pytest.mark.parametrize("name", ["feature_importances_", "expected_value_", "n_iter_"])
def test_an_unfitted_model_says_so(name):
    with pytest.raises(NotFittedError):
        getattr(GradientBoostingRegressor(), name)


@pytest.mark.parametrize("kind", [RandomForestRegressor, GradientBoostingRegressor])
@pytest.mark.parametrize("levels", [list("abc"), [1, 2, 3]])
def test_a_warm_start_refuses_what_its_trees_cannot_learn(kind, levels):
    X, y = pd.DataFrame({"shop": levels * 20, "area": range(60)}), np.arange(60.0)
    model = kind(n_estimators=2, warm_start=True, categorical_features=["shop"])
    known = X["shop"] != levels[2]
    model.fit(X[known], y[known]).set_params(n_estimators=4)
    with pytest.raises(InputError, match="levels that the first fit did not see"):
        model.fit(X, y)
    with pytest.raises(InputError, match="cannot add to monotonic_cst"):
        model.set_params(monotonic_cst={"area": -1}).fit(X[known], y[known])
    model = clone(model).fit(X, y).set_params(n_estimators=6).fit(X, y)
    assert np.ptp(model.predict(X.assign(shop=levels[0]))) == 0


@pytest.mark.parametrize("kind", [RandomForestRegressor, GradientBoostingRegressor])
def test_a_constraint_follows_the_order_of_a_categorical(kind, tmp_path):
    sizes = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)
    X = pd.DataFrame({"size": pd.Categorical.from_codes([0, 1, 2, 3] * 50, dtype=sizes)})
    model = kind(n_estimators=10, monotonic_cst={"size": 1}).fit(X, [0, 5, 4, 9] * 50)
    torchml.save(model, tmp_path / "model")
    found = torchml.load(tmp_path / "model").predict(X[:4].astype(str))
    assert found[0] < found[1] <= found[2] < found[3]
