import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, metrics, neighbors, svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import torchml
from torchml import BaggingClassifier, BaggingRegressor, StackingClassifier, StackingRegressor
from torchml.base.engine import FoldSource
from torchml.core.errors import InputError

DIABETES = load_diabetes(return_X_y=True)
IRIS = load_iris().data, load_iris().target_names[load_iris().target]


def encoded(model):
    return make_pipeline(torchml.TableEncoder(), model)


@pytest.mark.parametrize("max_features", [1.0, 0.6])
@pytest.mark.parametrize(
    "member",
    [
        encoded(torchml.PoissonRegressor()),
        torchml.DecisionTreeRegressor(),
        torchml.GradientBoostingRegressor(n_estimators=3, loss="poisson"),
        torchml.RandomForestRegressor(3),
        torchml.DecisionTreeClassifier(max_features=2),
        encoded(torchml.Ridge()),
        encoded(torchml.KNeighborsClassifier()),
    ],
    ids=lambda member: str(member).split("(")[-2][-24:].strip(),
)
def test_each_member_equals_a_fit_on_its_sample_of_a_raw_frame(member, max_features, houses):
    (X, y), classify = houses, is_classifier(member)
    y, weights = y > y.median() if classify else y, np.arange(len(y)) % 3
    kind, method = (
        (BaggingClassifier, "predict_proba") if classify else (BaggingRegressor, "predict")
    )
    bag = kind(member, 3, max_features=max_features).fit(X, y, weights)
    new = X.assign(roof=X["roof"].where(weights > 0, "never seen"))
    outputs = []
    for own, rows, columns in zip(
        bag.estimators_, bag.estimators_samples_, bag.estimators_features_, strict=True
    ):
        assert weights[rows].all()
        names = [f"{name}__" for name, _ in getattr(own, "steps", ())] or [""]
        drawn = np.bincount(rows, minlength=len(y)) * weights[weights > 0].mean()
        counts = {f"{name}sample_weight": drawn for name in names}
        alone = clone(own).fit(X.iloc[:, columns], y, **counts)
        assert vars(alone).keys() == vars(own).keys()
        outputs.append(getattr(alone, method)(new.iloc[:, columns]))
    assert not np.allclose(outputs[0], outputs[1])
    assert_allclose(getattr(bag, method)(new.iloc[:, ::-1]), np.mean(outputs, 0), rtol=1e-6)


def test_members_are_one_batch_and_its_size_changes_nothing(batches, monkeypatch):
    whole = BaggingRegressor(torchml.Ridge(), 4).fit(*DIABETES)
    monkeypatch.setattr(FoldSource, "budget", lambda self, device: 1)
    singly = clone(whole).fit(*DIABETES)
    assert batches == [(4, 1)] + [(1, 1)] * 4
    assert_allclose(whole.predict(DIABETES[0]), singly.predict(DIABETES[0]))


def test_trees_that_draw_features_get_seeds_of_their_own():
    bag = BaggingClassifier(torchml.DecisionTreeClassifier(max_features=1), 5).fit(*IRIS)
    assert len({tree.random_state for tree in bag.estimators_}) == 5


def test_the_out_of_bag_score_uses_only_members_that_did_not_draw_the_row():
    X, y = DIABETES
    bag = BaggingRegressor(neighbors.KNeighborsRegressor(), 25, oob_score=True).fit(X, y)
    predictions = np.array([own.predict(X) for own in bag.estimators_])
    unseen = np.array(
        [np.bincount(rows, minlength=len(y)) == 0 for rows in bag.estimators_samples_]
    )
    assert unseen.mean() == pytest.approx(1 / np.e, abs=0.015)
    assert_allclose(bag.oob_prediction_, np.average(predictions, 0, unseen))
    assert bag.oob_score_ == pytest.approx(metrics.r2_score(y, bag.oob_prediction_))


@pytest.mark.slow
def test_bagged_trees_score_as_scikit_learn_s_do():
    ours, theirs = (
        kind(n_estimators=60, oob_score=True, random_state=0).fit(*DIABETES).oob_score_
        for kind in (BaggingRegressor, ensemble.BaggingRegressor)
    )
    assert ours == pytest.approx(theirs, abs=0.04)


def test_members_without_probabilities_vote_and_rows_never_left_out_are_nan():
    with pytest.warns(UserWarning, match="Raise n_estimators"):
        bag = BaggingClassifier(svm.SVC(), 3, oob_score=True).fit(*IRIS)
    votes = [own.predict(IRIS[0])[:, None] == bag.classes_ for own in bag.estimators_]
    assert_allclose(bag.predict_proba(IRIS[0]), np.mean(votes, 0))
    assert np.isnan(bag.oob_decision_function_).any()
    assert bag.oob_score_ > 0.9


@pytest.mark.parametrize("labels", [[7] + [2] * 29, [7] + [2, 40] * 14 + [2]])
def test_a_class_of_one_row_is_no_obstacle(labels):
    X, y = torch.arange(30.0)[:, None], torch.tensor(labels)
    bag = BaggingClassifier(n_estimators=20).fit(X, y)
    assert bag.predict_proba(X).shape == (30, len(set(labels)))
    assert torch.equal(bag.predict(X[:1]), y[:1])


def test_a_bag_takes_a_list_of_texts_when_its_member_does():
    bag = BaggingClassifier(make_pipeline(torchml.BagOfWords(), torchml.LogisticRegression()), 2)
    assert bag.fit(["a cat", "a dog"] * 9, [3, 4] * 9).predict(["dog", "cat"]).tolist() == [4, 3]


def test_tensors_give_tensors_whichever_library_the_members_are_from():
    (X, y), ridge = map(torch.tensor, DIABETES), linear_model.Ridge()
    stack = StackingRegressor([("a", ridge)], ridge, cv=2)
    for model in (BaggingRegressor(ridge, 2), stack, torchml.ConformalRegressor(ridge, cv=2)):
        assert isinstance(model.fit(X, y).predict(X), torch.Tensor)


def test_samples_without_replacement_repeat_nothing():
    bag = BaggingRegressor(max_samples=0.5, max_features=4, bootstrap=False).fit(*DIABETES)
    assert {len(set(rows)) for rows in bag.estimators_samples_} == {221}
    assert {len(set(columns)) for columns in bag.estimators_features_} == {4}


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, scipy.sparse.csr_array, torch.tensor])
def test_a_stack_of_regressors_matches_scikit_learn(kind):
    def stack(library, linear, near):
        members = [("a", linear.Ridge(0.1)), ("b", near.KNeighborsRegressor()), ("c", "drop")]
        return library.StackingRegressor(members, linear.Ridge(), passthrough=True)

    X = kind(DIABETES[0])
    ours = stack(torchml, torchml, torchml).fit(X, DIABETES[1])
    theirs = stack(ensemble, linear_model, neighbors).fit(*DIABETES)
    assert isinstance(ours.predict(X), torch.Tensor) == (kind is torch.tensor)
    assert_allclose(np.asarray(ours.predict(X)), theirs.predict(DIABETES[0]), rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"stack_method": "predict"}, {"cv": "prefit"}])
def test_a_stack_of_classifiers_matches_scikit_learn(classes, options):
    X, y = IRIS[0][-50 * classes :], np.repeat(range(classes), 50)
    members = [("tree", torchml.DecisionTreeClassifier(max_depth=2)), ("svm", svm.SVC())]
    members = [(name, own.fit(X[::2], y[::2])) for name, own in members]
    ours, theirs = (
        kind(members, torchml.LogisticRegression(), **options).fit(X, y)
        for kind in (StackingClassifier, ensemble.StackingClassifier)
    )
    assert ours.stack_method_ == theirs.stack_method_
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_a_stack_gives_no_weight_to_a_member_that_only_memorises():
    members = [("memory", torchml.KNeighborsRegressor(1)), ("line", torchml.Ridge(0.01))]
    memory, line = StackingRegressor(members).fit(*DIABETES).final_estimator_.coef_
    assert abs(memory) < 0.2 < 0.8 < line


@pytest.mark.slow
def test_a_stack_on_a_raw_frame_is_searched_by_its_members_names(houses):
    X, y = houses[0], np.where(houses[1] > houses[1].median(), "dear", "cheap")
    members = [
        ("tree", torchml.DecisionTreeClassifier()),
        ("area", encoded(torchml.LogisticRegression())),
    ]
    stack = StackingClassifier(
        members, torchml.DecisionTreeClassifier(max_depth=2), cv=2, passthrough=True
    )
    grid = [{"tree__max_depth": [2]}, {"tree": ["drop"]}]
    search = torchml.GridSearchCV(stack, grid, cv=2, refit=lambda results: 0).fit(X, y)
    assert search.best_estimator_.named_estimators_.tree.max_depth == 2
    assert search.cv_results_["mean_test_score"].min() > 0.7
    assert_array_equal(search.predict(X.iloc[:, ::-1]), search.predict(X))
    assert stack.estimators == members


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BaggingRegressor(n_estimators=0), "n_estimators"),
        (BaggingRegressor(max_features=11), "max_features"),
        (BaggingRegressor(max_samples=1.5), "max_samples"),
        (BaggingRegressor(bootstrap=False, oob_score=True), "needs bootstrap"),
        (BaggingRegressor(svm.SVC()), "cannot have SVC"),
        (BaggingRegressor("tree"), "cannot have 'tree'"),
        (BaggingClassifier(max_samples=1), "one class"),
        (StackingRegressor([torchml.Ridge()]), "pairs"),
        (StackingRegressor([("a", torchml.Ridge())] * 2), "distinct names"),
        (StackingRegressor([("cv", torchml.Ridge())]), "cannot name a member"),
        (StackingClassifier([("a", svm.SVC())], stack_method="predict_proba"), "no method"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_option_is_named(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(DIABETES[0], DIABETES[1] // 200)


def test_a_stack_keeps_groups_together_so_it_distrusts_a_member_that_memorises_them(random):
    groups = np.arange(240) % 60
    X, y = random.normal(size=(60, 2))[groups], random.normal(size=60)[groups]
    stack = StackingRegressor([("near", neighbors.KNeighborsRegressor(1))])
    assert stack.fit(X, y).final_estimator_.coef_[0] > 0.9
    assert stack.fit(X, y, groups=groups).final_estimator_.coef_[0] < 0.4


@pytest.mark.parametrize(
    ("model", "name"),
    [(BaggingRegressor(), "estimators_samples_"), (StackingRegressor([]), "named_estimators_")],
)
def test_a_derived_attribute_asks_for_a_fit(model, name):
    with pytest.raises(NotFittedError):
        getattr(model, name)


def test_a_warm_start_adds_the_members_that_one_fit_would_have(random):
    X, y = random.normal(size=(40, 3)), random.normal(size=40)
    bag = torchml.BaggingRegressor(torchml.Ridge(), 2, max_features=2, warm_start=True).fit(X, y)
    first, whole = bag.estimators_[0], torchml.BaggingRegressor(torchml.Ridge(), 5, max_features=2)
    assert bag.set_params(n_estimators=5).fit(X, y).estimators_[0] is first
    assert_allclose(bag.predict(X), whole.fit(X, y).predict(X))
    with pytest.raises(torchml.InputError, match="from 5 down"):
        bag.set_params(n_estimators=3).fit(X, y)


def test_a_bag_s_raw_scores_are_the_mean_of_its_members(random):
    X = random.normal(size=(40, 3))
    bag = torchml.BaggingClassifier(torchml.LogisticRegression(), 3).fit(X, X[:, 0] > 0)
    scores = [member.decision_function(X) for member in bag.estimators_]
    assert_allclose(bag.decision_function(X), np.mean(scores, axis=0))
    assert_allclose(np.exp(bag.predict_log_proba(X)), bag.predict_proba(X))


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("first", [0, 50], ids=["three classes", "two"])
def test_a_stack_names_its_columns_as_scikit_learn_does(passthrough, first):
    X, y = pd.DataFrame(IRIS[0][first:], columns=list("abcd")), IRIS[1][first:]
    members = [("near", neighbors.KNeighborsClassifier()), ("out", "drop"), ("svm", svm.SVC())]
    ours, theirs = (
        kind(members, passthrough=passthrough, cv=2).set_output(transform="pandas").fit(X, y)
        for kind in (StackingClassifier, ensemble.StackingClassifier)
    )
    pd.testing.assert_frame_equal(ours.transform(X), theirs.transform(X))
    assert_array_equal(ours.predict(X), theirs.predict(X))
