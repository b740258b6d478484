import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_friedman1

import torchml
from tests.oracles import needs_scikit_learn
from torchml import DecisionTreeRegressor, GradientBoostingClassifier, GradientBoostingRegressor
from torchml.trees.binning.edges import find_edges

MODELS = [
    DecisionTreeRegressor(),
    torchml.DecisionTreeClassifier(),
    torchml.RandomForestRegressor(8, max_features=0.5),
    torchml.RandomForestClassifier(8),
    GradientBoostingRegressor(n_estimators=12, min_samples_leaf=1, max_features=0.5),
    GradientBoostingClassifier(n_estimators=12, min_samples_leaf=1, l2_regularization=1),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def make(model, random, rows=200, classes=3):
    X = random.integers(0, 100, (rows, 4)).astype(float)
    y = X[:, 0] + 30 * np.sin(X[:, 1] / 10) + random.normal(0, 10, rows)
    cuts = np.quantile(y, np.arange(1, classes) / classes)
    return X, np.digitize(y, cuts) if is_classifier(model) else y


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "DecisionTreeClassifier"])
def test_a_weighted_tree_with_missing_values_matches_scikit_learn(name, classes, random):
    needs_scikit_learn("1.9")  # with missing values, the best split whatever the seed
    ours, theirs = (getattr(m, name)(max_depth=3, min_samples_leaf=5) for m in (torchml, tree))
    X, y = make(ours, random, 400, classes)
    X[random.random(X.shape) < 0.1] = np.nan
    weights = random.uniform(0.5, 2, len(y))
    assert_allclose(*(outputs(m.fit(X, y, weights), X) for m in (ours, theirs)), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "classes"), [("Regressor", 0), ("Classifier", 2), ("Classifier", 3)]
)
def test_boosting_matches_scikit_learn_round_for_round(kind, classes, random):
    shared = {
        "max_depth": 3,
        "l2_regularization": 0.5,
        "learning_rate": 0.2,
        "min_samples_leaf": 20,
    }
    ours = getattr(torchml, f"GradientBoosting{kind}")(n_estimators=10, **shared)
    ours.set_params(**{"multi_strategy": "one_output_per_tree"} if classes else {})
    theirs = getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=10, **shared)
    X, y = make(ours, random, 600, classes or 2)
    assert_allclose(*(outputs(m.fit(X, y), X) for m in (ours, theirs)), atol=1e-4)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "RandomForestClassifier"])
@pytest.mark.slow
def test_a_forest_scores_like_scikit_learn(name):
    regress = "Regressor" in name
    X, y = make_friedman1(1500, random_state=0) if regress else load_digits(return_X_y=True)
    ours, theirs = (
        getattr(m, name)(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for m in (torchml, ensemble)
    )
    assert ours == pytest.approx(theirs, abs=0.012)


@every_model
def test_the_plain_ops_give_the_same_model(model, random, monkeypatch):
    X, y = make(model, random)
    X[random.random(X.shape) < 0.1] = np.nan
    fused = outputs(clone(model).fit(X, y), X + 0.3)
    monkeypatch.setenv("TORCHML_KERNELS", "torch")
    assert_array_equal(outputs(clone(model).fit(X, y), X + 0.3), fused)


@every_model
def test_rows_of_weight_zero_change_nothing(model, random):
    X, y = make(model, random)
    weights = (random.random(len(y)) < 0.7) * 1.0
    X[weights == 0] += 0.5
    kept = clone(model).fit(X[weights > 0], y[weights > 0])
    assert_array_equal(outputs(clone(model).fit(X, y, weights), X), outputs(kept, X))


@pytest.mark.parametrize("model", MODELS[:2] + MODELS[4:])
def test_integer_weights_act_like_repeated_rows(model, random):
    X, y = make(model, random)
    counts, model = random.integers(1, 4, len(y)), clone(model).set_params(max_bins=16, max_depth=3)
    repeated = clone(model).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(outputs(model.fit(X, y, counts), X), outputs(repeated, X), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_units_of_weights_and_target_do_not_matter(scale, random):
    model = GradientBoostingRegressor(n_estimators=10, l2_regularization=None if scale < 1 else 0)
    (X, y), weights = make(model, random), random.uniform(0.2, 1, 200)
    expected = clone(model).fit(X, y, weights).predict(X)
    assert_allclose(
        model.fit(X, y * scale, weights * scale).predict(X) / scale, expected, atol=1e-8
    )


def test_int64_timestamps_are_told_apart():
    X = np.array([[1_700_000_001], [1_700_000_060]])
    for table in (X, torch.tensor(X), pd.DataFrame(X)):
        assert DecisionTreeRegressor().fit(table, [0, 1]).predict(table).tolist() == [0, 1]


@pytest.mark.parametrize("larger", [0, 1])
def test_a_missing_value_never_seen_at_fit_goes_to_the_larger_side(larger):
    y = [0, larger, larger, 1]
    assert DecisionTreeRegressor().fit([[1], [2], [3], [4]], y).predict([[np.nan]]) == [larger]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_is_a_very_large_value(dtype):
    X = np.array([[-np.inf], [1], [2], [np.inf], [np.nan]], dtype)
    assert DecisionTreeRegressor().fit(X, range(5)).predict(X).tolist() == [0, 1, 2, 3, 4]


def test_the_lower_of_two_tied_columns_wins():
    model = DecisionTreeRegressor().fit([[0, 0, 0], [0, 1, 1]], [0, 1])
    assert model.feature_importances_.tolist() == [0, 1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_edges_fall_between_values_at_even_quantiles(seed):
    random = np.random.default_rng(seed)
    many, few = random.normal(size=1000), random.choice([1.0, 2, 10, np.nan], 1000)
    edges = find_edges(torch.tensor(np.c_[many, few, np.nan * few, 0 * many]), None, 10).numpy()
    assert np.bincount(np.searchsorted(edges[0], many)).tolist() == [100] * 10
    assert [row[np.isfinite(row)].tolist() for row in edges[1:]] == [[1.5, 6], [], []]


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_column_that_is_nearly_all_zeros_keeps_its_bins_for_the_rest(sign):
    column = torch.tensor(sign * np.r_[np.zeros(99_400), 1:601])[:, None]
    edges = find_edges(column, None, 32)[0].numpy()
    sizes = np.bincount(np.searchsorted(edges, sign * np.arange(1, 601)))
    assert np.isfinite(edges).sum() >= 29
    assert sizes.max() <= 21


def test_early_stopping_keeps_the_rounds_up_to_the_best(random):
    X, y = make(GradientBoostingRegressor(), random, 1000)
    model = GradientBoostingRegressor(n_estimators=500, learning_rate=0.3, early_stopping=True)
    assert 3 < model.fit(X, y).n_iter_ < 60
    short = clone(model).set_params(n_estimators=model.n_iter_).fit(X, y)
    assert_array_equal(short.predict(X), model.predict(X))


def test_trials_find_more_rounds_where_there_is_more_to_learn(random):
    model = GradientBoostingRegressor(learning_rate=0.5, max_depth=2, n_iter_no_change=3)
    model.set_params(random_strength=0)
    X, y = make(model, random)
    assert model.fit(X, random.permutation(y)).n_iter_ < 4 < model.fit(X, y).n_iter_
    fixed = clone(model).set_params(n_estimators=model.n_iter_, n_iter_no_change=None)
    assert_array_equal(fixed.fit(X, y).predict(X), model.predict(X))


def most_leaves(model):
    return (int(model.state_.forest.starts.diff().max()) + 1) // 2


def test_trials_take_tiny_trees_for_a_noisy_sum_but_not_for_a_product(random):
    X = random.normal(size=(600, 6))
    noisy_sum = np.sign(X).sum(1) + random.normal(0, 2, 600)
    product = (X[:, :4] > -0.5).all(1)
    model = GradientBoostingRegressor(learning_rate=0.3, n_iter_no_change=10)
    assert most_leaves(model.fit(X, product)) > 4
    assert most_leaves(model.fit(X, noisy_sum)) == 4
    fixed = GradientBoostingRegressor(n_estimators=model.n_iter_, learning_rate=0.3)
    fixed.set_params(max_depth=None, max_leaf_nodes=4, random_strength=4)
    assert_array_equal(fixed.fit(X, noisy_sum).predict(X), model.predict(X))
    for options in ({"max_depth": 5}, {"max_leaf_nodes": 12}):
        assert most_leaves(clone(model).set_params(**options).fit(X, noisy_sum)) > 4


@pytest.mark.slow
def test_by_default_the_rounds_suit_the_table_and_all_rows_are_learned(random):
    X, y = make(GradientBoostingRegressor(), random, 600)
    noisy, clean = (
        GradientBoostingRegressor().fit(X, t) for t in (random.permutation(y), X[:, 0] * X[:, 1])
    )
    assert noisy.n_iter_ < 20 < 100 < clean.n_iter_
    fixed = GradientBoostingRegressor(n_estimators=clean.n_iter_, learning_rate=0.05)
    fixed.set_params(max_depth=None, max_leaf_nodes=16, random_strength=8)
    assert_array_equal(fixed.fit(X, X[:, 0] * X[:, 1]).predict(X), clean.predict(X))


@pytest.mark.parametrize(
    ("options", "leaves"),
    [({}, 16), ({"max_depth": 5}, 32), ({"max_leaf_nodes": 40}, 40), ({"n_estimators": 2}, 128)],
)
def test_the_default_size_of_a_tree_gives_way_to_any_that_is_asked_for(options, leaves):
    X = np.arange(1024.0)[:, None]
    model = GradientBoostingRegressor(early_stopping=False, l2_regularization=0, random_strength=0)
    forest = model.set_params(max_bins=128, **options).fit(X, X[:, 0]).state_.forest
    assert forest.starts[1] == 2 * leaves - 1


def test_early_stopping_leaves_every_class_some_training_rows(random):
    X, y = random.normal(size=(60, 2)), np.r_[np.zeros(55), 1:6]
    model = GradientBoostingClassifier(early_stopping=True, validation_fraction=0.9).fit(X, y)
    assert model.predict_proba(X).min() > 0.01


def test_a_large_fit_is_the_same_at_any_thread_count(random, threads):
    model = GradientBoostingClassifier(n_estimators=5)
    X, y = make(model, random, 70_000, classes=2)
    threads(2)
    expected = outputs(clone(model).fit(X, y), X)
    threads(1)
    assert_array_equal(outputs(model.fit(X, y), X), expected)
    assert torch.get_num_threads() == 1
