import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, model_selection, preprocessing, svm
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline, make_pipeline

import torchml
from torchml import GridSearchCV, cross_validate
from torchml.core.errors import InputError
from torchml.selection.results import ranks

DIABETES = load_diabetes(return_X_y=True)
SPLITTERS = [
    3,
    model_selection.ShuffleSplit(3, random_state=0),
    model_selection.TimeSeriesSplit(3),
    model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    [(np.arange(300) // 2, np.arange(300, 400))],
]


@pytest.mark.parametrize("cv", SPLITTERS)
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "neg_mean_absolute_error"])
def test_results_match_scikit_learn(cv, scoring):
    options = {"cv": cv, "scoring": scoring, "return_train_score": True}
    grid = {"alpha": [0.01, 0.1, 1], "fit_intercept": [True, False]}
    ours = GridSearchCV(torchml.Ridge(), grid, **options).fit(*DIABETES)
    theirs = model_selection.GridSearchCV(linear_model.Ridge(), grid, **options).fit(*DIABETES)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key in (key for key in ours.cv_results_ if "score" in key and "time" not in key):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], rtol=1e-7, atol=1e-9)
    assert ours.best_params_ == theirs.best_params_
    assert_allclose(ours.best_estimator_.coef_, theirs.best_estimator_.coef_)
    assert ours.score(*DIABETES) == pytest.approx(theirs.score(*DIABETES))


def test_a_pipeline_with_several_metrics_matches_scikit_learn():
    X, y = load_breast_cancer(return_X_y=True)
    grid = {"model__C": [0.01, 1], "scale__with_mean": [True, False]}
    options = {"scoring": ["roc_auc", "accuracy", "neg_log_loss"], "refit": "neg_log_loss"}

    def search(kind, model):
        steps = [("scale", preprocessing.StandardScaler()), ("model", model)]
        return kind(Pipeline(steps), grid, **options).fit(X, y).cv_results_

    ours = search(GridSearchCV, torchml.LogisticRegression())
    theirs = search(
        model_selection.GridSearchCV,
        linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10),
    )
    for name in options["scoring"]:
        assert_allclose(ours[f"mean_test_{name}"], theirs[f"mean_test_{name}"], atol=1e-5)


@pytest.mark.parametrize(
    "scoring", [None, "accuracy", "roc_auc", lambda m, X, y: m.score(X, y) / 2]
)
def test_another_library_s_estimator_goes_through_the_loop(scoring):
    X, y = load_breast_cancer(return_X_y=True)
    ours, theirs = (
        run(svm.SVC(), X, y, scoring=scoring, cv=3)["test_score"]
        for run in (cross_validate, model_selection.cross_validate)
    )
    assert_allclose(ours, theirs)


def test_the_last_step_itself_can_be_searched():
    pipeline = Pipeline([("scale", torchml.StandardScaler()), ("model", torchml.Ridge())])
    grid = {"model": [torchml.Lasso(), linear_model.Ridge()], "model__alpha": [1, 30]}
    ours, theirs = (
        kind(pipeline, grid).fit(*DIABETES).cv_results_["mean_test_score"]
        for kind in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert_allclose(ours, theirs, atol=1e-6)


def test_weights_count_in_fits_and_scores(random):
    weights = random.uniform(0, 3, len(DIABETES[1]))
    ours = cross_validate(torchml.Ridge(), *DIABETES, sample_weight=weights)["test_score"]
    expected = [
        linear_model.Ridge()
        .fit(DIABETES[0][train], DIABETES[1][train], weights[train])
        .score(DIABETES[0][test], DIABETES[1][test], weights[test])
        for train, test in model_selection.KFold().split(weights)
    ]
    assert_allclose(ours, expected)


def test_a_subclass_keeps_its_own_predict():
    class Doubled(torchml.Ridge):
        def predict(self, X):
            return 2 * super().predict(X)

    assert cross_validate(Doubled(), *DIABETES)["test_score"].max() < 0


def test_a_function_can_pick_the_candidate_to_refit():
    grid = {"alpha": [0.01, 1e6, 1]}
    search = GridSearchCV(torchml.Ridge(), grid, refit=lambda r: r["mean_test_score"].argmin())
    assert search.fit(*DIABETES).best_estimator_.alpha == 1e6


def test_a_nan_score_never_wins():
    assert ranks(np.array([np.nan, -np.inf, 2, 2, np.nan])).tolist() == [4, 3, 1, 1, 4]
    search = GridSearchCV(linear_model.Ridge(), {"alpha": [-1, 1e6]})
    with pytest.warns(FitFailedWarning, match="5 fits failed"):
        assert search.fit(*DIABETES).best_params_ == {"alpha": 1e6}


def test_a_class_absent_from_training_keeps_its_column():
    X, y = load_iris(return_X_y=True)
    model, cv = torchml.LogisticRegression(), torchml.KFold(3)
    scores = cross_validate(model, X, y, cv=cv, scoring="neg_log_loss")["test_score"]
    assert_allclose(scores, np.log(2.0**-52))


def test_tensors_are_split_and_searched_as_tensors():
    X, y = map(torch.tensor, DIABETES)
    parts = torchml.train_test_split(X, y, random_state=3, stratify=y > 150)
    expected = model_selection.train_test_split(
        *DIABETES, random_state=3, stratify=DIABETES[1] > 150
    )
    for part, array in zip(parts, expected, strict=True):
        assert_array_equal(part.numpy(), array)
    for model in (torchml.Ridge(), make_pipeline(torchml.StandardScaler(), torchml.Ridge())):
        assert isinstance(
            GridSearchCV(model, {}, cv=torchml.KFold(3)).fit(X, y).predict(X), torch.Tensor
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scoring": "rmse"}, "use 'neg_root_mean_squared_error'"),
        ({"scoring": "accuracy"}, "does not suit regression"),
        ({"scoring": ["r2", "neg_mean_squared_error"]}, "refit must be"),
        ({"refit": lambda results: -1}, "index that refit returns .* from 0 to 0, not -1"),
        ({"param_grid": {"alpha": [1, -1]}}, "alpha must be a number in"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        GridSearchCV(torchml.Ridge(), **{"param_grid": {}} | options).fit(*DIABETES)
