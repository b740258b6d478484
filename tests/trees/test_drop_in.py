"""scikit-learn's arguments and attributes mean here what they mean there."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics, tree

import torchml
from torchml import GradientBoostingClassifier, GradientBoostingRegressor, InputError

AS_THEIRS = {"max_features": None, "l2_regularization": 0}
CASES = [
    ("DecisionTreeClassifier", "gini", 2),
    ("DecisionTreeClassifier", "entropy", 2),
    ("DecisionTreeClassifier", "log_loss", 4),
    ("DecisionTreeRegressor", "squared_error", 0),
    ("DecisionTreeRegressor", "poisson", 0),
]


@pytest.fixture
def table(random):
    """Few enough values for every one to have a bin, and weights that leave no ties."""
    X = random.integers(0, 30, (500, 4)).astype(float)
    y = random.gamma(3, np.exp(X[:, 0] / 15 - X[:, 1] * X[:, 2] / 500) / 3)
    return X, y, random.uniform(0.5, 2, 500)


def as_classes(y, classes):
    return y.argsort().argsort() * classes // len(y) if classes else y


def paths(model):
    """The columns on each path from a root to a node."""
    forest = model.state_.forest
    for root in forest.starts[:-1].tolist():
        waiting = [(root, frozenset())]
        for node, above in waiting:
            yield above
            if (feature := int(forest.feature[node])) >= 0:
                left = root + int(forest.left[node])
                waiting += [(left + side, above | {feature}) for side in range(2)]


@pytest.mark.parametrize(("name", "criterion", "classes"), CASES)
@pytest.mark.parametrize(
    "limit", [{"ccp_alpha": 1e-9}, {"min_impurity_decrease": 0.006}, {"ccp_alpha": 0.006}]
)
def test_a_tree_is_scikit_learn_s(name, criterion, classes, limit, table):
    X, y, weights = table[0], as_classes(table[1], classes), table[2]
    options = {"criterion": criterion, "min_samples_leaf": 12, "random_state": 0, **limit}
    ours, theirs = (getattr(own, name)(**options).fit(X, y, weights) for own in (torchml, tree))
    method = "predict_proba" if classes else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-7)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-7)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(*(own.tree_.value[own.apply(X)] for own in (ours, theirs)), atol=1e-7)
    assert_array_equal(*(own.decision_path(X).sum(1) for own in (ours, theirs)))


@pytest.mark.parametrize(("name", "criterion", "classes"), CASES)
def test_the_pruning_path_is_scikit_learn_s(name, criterion, classes, table):
    rows = table[0], as_classes(table[1], classes), table[2]
    models = [
        getattr(own, name)(criterion=criterion, min_samples_leaf=25, random_state=0)
        for own in (torchml, tree)
    ]
    ours, theirs = (model.cost_complexity_pruning_path(*rows) for model in models)
    # Rounding lets scikit-learn split a pure node now and then, which gains nothing.
    steps = [np.c_[own.ccp_alphas, own.impurities][own.ccp_alphas > 1e-9] for own in (ours, theirs)]
    assert_allclose(*steps, atol=1e-8)
    assert ours.impurities[0] == pytest.approx(theirs.impurities[0])
    assert models[0].set_params(ccp_alpha=ours.ccp_alphas[-1]).fit(*rows).tree_.node_count == 1


def test_a_forest_shows_its_trees_and_takes_a_metric_out_of_bag(table):
    X, labels = table[0], np.array(["low", "high"])[as_classes(table[1], 2)]
    forest = torchml.RandomForestClassifier(
        30, oob_score=metrics.matthews_corrcoef, class_weight="balanced_subsample", ccp_alpha=0.002
    ).fit(X, labels)
    assert_allclose(
        np.mean([own.predict_proba(X) for own in forest.estimators_], 0), forest.predict_proba(X)
    )
    assert_array_equal(forest.apply(X)[:, 7], forest.estimators_[7].apply(X))
    passed, starts = forest.decision_path(X)
    assert passed[np.arange(500), starts[3] + forest.apply(X)[:, 3]].all()
    predicted = forest.classes_[forest.oob_decision_function_.argmax(1)]
    assert forest.oob_score_ == metrics.matthews_corrcoef(labels, predicted)


def test_a_random_splitter_cuts_elsewhere_with_each_seed(table):
    trees = (torchml.DecisionTreeRegressor(splitter="random", random_state=s) for s in range(4))
    assert len({own.fit(*table).tree_.threshold[0] for own in trees}) > 2


@pytest.mark.parametrize(
    "limit",
    [
        {"min_samples_split": 120},
        {"min_weight_fraction_leaf": 0.1},
        {"min_impurity_decrease": 0.05},
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_boosting_has_scikit_learn_s_limits_and_training_score(limit, is_weighted, table):
    options = {
        "n_estimators": 8,
        "max_depth": 4,
        "min_samples_leaf": 10,
        "random_state": 0,
        **limit,
    }
    rows = table if is_weighted else table[:2]
    ours = GradientBoostingRegressor(**options, **AS_THEIRS).fit(*rows)
    theirs = ensemble.GradientBoostingRegressor(**options).fit(*rows)
    assert_allclose(ours.predict(table[0]), theirs.predict(table[0]), rtol=1e-6)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-6)
    assert ours.apply(table[0]).shape == theirs.apply(table[0]).shape


def test_patience_alone_stops_early_and_max_iter_is_the_rounds(table):
    X, labels = table[0], as_classes(table[1], 2)
    model = GradientBoostingClassifier(max_iter=300, learning_rate=0.3, n_iter_no_change=5)
    assert len(model.fit(X, labels).validation_score_) == model.n_estimators_ + 5 < 100
    assert model.validation_score_.argmax() + 1 == len(model.train_score_)
    assert model.set_params(max_iter=7, n_iter_no_change=None).fit(X, labels).n_iter_ == 7


def test_alpha_is_the_level_of_the_quantile_and_of_huber_s_delta(table):
    X, y, _ = table

    def predicted(loss, **options):
        return GradientBoostingRegressor(loss, n_estimators=1, **options).fit(X, y).predict(X)

    assert_array_equal(predicted("quantile", alpha=0.3), predicted("quantile", quantile=0.3))
    sizes = np.abs(y - np.quantile(y, 0.5, method="inverted_cdf"))
    delta = np.quantile(sizes[sizes > 0], 0.8, method="inverted_cdf")
    assert_allclose(predicted("huber", alpha=0.8), predicted("huber", huber_delta=delta))


@pytest.mark.parametrize(
    ("given", "sets"),
    [
        ([["a", "b"], {1, 2}], [{0, 1}, {1, 2}, {3}]),
        ([[0]], [{0}, {1, 2, 3}]),
        ("no_interactions", [{0}, {1}, {2}, {3}]),
        ("pairwise", [{i, j} for i in range(4) for j in range(i)]),
    ],
)
def test_only_the_columns_of_one_set_meet_on_a_path(given, sets, table):
    frame = pd.DataFrame(table[0], columns=list("abcd"))
    model = GradientBoostingRegressor(n_estimators=30, interaction_cst=given, max_features=2)
    found = set(paths(model.fit(frame, table[1])))
    assert all(any(path <= own for own in sets) for path in found)
    assert max(map(len, found)) == max(map(len, sets))


def test_interaction_constraints_give_scikit_learn_s_model(table):
    X, y, _ = table
    options = {"max_iter": 10, "max_depth": 4, "min_samples_leaf": 20}
    options["interaction_cst"] = [[0, 1], [1, 2]]
    theirs = ensemble.HistGradientBoostingRegressor(**options).fit(X, y)
    ours = GradientBoostingRegressor(**options, **AS_THEIRS).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (torchml.RandomForestRegressor(criterion="absolute_error"), "QuantileForestRegressor"),
        (torchml.DecisionTreeRegressor(criterion="gini"), "criterion"),
        (GradientBoostingRegressor(ccp_alpha=0.1), "min_impurity_decrease"),
        (GradientBoostingClassifier("exponential"), "Use 'log_loss'"),
        (GradientBoostingRegressor(validation_fraction=None), "X_val and y_val"),
        (GradientBoostingRegressor(init="zero"), "does not offer init"),
        (GradientBoostingRegressor(max_iter=3, n_estimators=4), "Give one"),
        (GradientBoostingRegressor(interaction_cst=[0, 1]), "sets of columns"),
        (GradientBoostingRegressor(interaction_cst=[[0, 9]]), "interaction_cst"),
        (GradientBoostingRegressor("gamma", min_weight_fraction_leaf=0.1), "min_samples_leaf"),
    ],
)
def test_a_value_that_would_give_another_model_is_refused(model, said, table):
    with pytest.raises(InputError, match=said):
        model.fit(*table)
