import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, inspection, linear_model, model_selection, svm
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline

import torchml
from torchml import cross_val_predict, cross_validate, learning_curve, permutation_importance
from torchml.core.errors import InputError

DIABETES = load_diabetes(return_X_y=True)
IRIS = load_iris().data, load_iris().target_names[load_iris().target]
SHUFFLED = model_selection.KFold(3, shuffle=True, random_state=0)


def test_nested_and_repeated_cross_validation_matches_scikit_learn():
    outer = model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    groups, grid = np.arange(442) // 9, {"alpha": [0.001, 0.1, 3]}

    def run(library, model):
        search = library.GridSearchCV(model, grid, cv=model_selection.GroupKFold(3))
        options = {"cv": outer, "params": {"groups": groups}, "return_estimator": True}
        found = library.cross_validate(
            search, *DIABETES, scoring=["r2", "explained_variance"], **options
        )
        chosen = [own.best_params_["alpha"] for own in found["estimator"]]
        return found["test_r2"], found["test_explained_variance"], chosen

    assert_allclose(run(torchml, torchml.Ridge()), run(model_selection, linear_model.Ridge()))


def test_repeated_stratified_folds_match_scikit_learn():
    cv = model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=3, random_state=0)
    ours, theirs = (
        run(torchml.KNeighborsClassifier(), *IRIS, cv=cv)["test_score"]
        for run in (cross_validate, model_selection.cross_validate)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    ("model", "data", "method"),
    [
        (torchml.Ridge(), DIABETES, "predict"),
        (torchml.KNeighborsRegressor(), (DIABETES[0], DIABETES[0][:, :2]), "predict"),
        (torchml.LogisticRegression(), IRIS, "predict"),
        (torchml.LogisticRegression(), IRIS, "predict_proba"),
        (torchml.LogisticRegression(), IRIS, "predict_log_proba"),
        (torchml.LogisticRegression(), IRIS, "decision_function"),
        (svm.SVC(), IRIS, "predict"),
        (svm.SVC(), (IRIS[0], IRIS[1] == "virginica"), "decision_function"),
        (cluster.KMeans(3, random_state=0), IRIS[:1], "predict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_out_of_fold_predictions_match_scikit_learn(model, data, method):
    ours = cross_val_predict(model, *data, cv=SHUFFLED, method=method)
    theirs = model_selection.cross_val_predict(
        model, *data, cv=SHUFFLED, method=method.replace("_log", "")
    )
    assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
    if ours.dtype.kind == "f":
        assert_allclose(np.exp(ours) if "log" in method else ours, theirs, atol=1e-3)
    else:
        assert_array_equal(ours, theirs)


def test_rows_of_weight_zero_are_predicted_but_not_learned_from(houses):
    (X, y), weights = houses, np.arange(len(houses[1])) % 3
    model = make_pipeline(torchml.TableEncoder(), torchml.Ridge())
    clean, spoilt = (
        cross_val_predict(model, X, own, cv=3, sample_weight=weights)
        for own in (y, y.where(weights > 0, 1e9))
    )
    assert clean.shape == y.shape
    assert_allclose(clean, spoilt)


def test_a_class_that_a_fold_never_saw_gets_probability_zero():
    X, y = torch.tensor(IRIS[0]).float(), torch.arange(150) // 50
    found = cross_val_predict(
        torchml.LogisticRegression(), X, y, cv=torchml.KFold(3), method="predict_proba"
    )
    assert (found.dtype, found.shape) == (torch.float32, (150, 3))
    assert not found[torch.arange(150), y].any()


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True, "random_state": 3, "train_sizes": [40, 9, 200]}]
)
def test_a_learning_curve_is_one_batch_and_matches_scikit_learn(options, batches):
    options = options | {"cv": 4, "scoring": "neg_mean_absolute_error"}
    ours = learning_curve(torchml.Ridge(), *DIABETES, **options)
    theirs = model_selection.learning_curve(linear_model.Ridge(), *DIABETES, **options)
    assert batches == [(4 * len(ours[0]), 1)]
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected)


def test_a_learning_curve_goes_on_past_sizes_that_hold_one_class():
    with pytest.warns(FitFailedWarning, match="shuffle=True"):
        curve = learning_curve(
            torchml.LogisticRegression(), *IRIS, train_sizes=[9, 120], return_times=True
        )
    assert len(curve) == 5
    assert np.isnan(curve[2][0]).all()
    assert curve[2][1].mean() > 0.9


@pytest.mark.parametrize(
    ("model", "classify", "options"),
    [
        (torchml.DecisionTreeRegressor(max_depth=4), False, {}),
        (torchml.DecisionTreeClassifier(max_depth=4), True, {"scoring": "neg_brier_score"}),
        (torchml.DecisionTreeRegressor(max_depth=4), False, {"max_samples": 0.5}),
        (make_pipeline(torchml.TableEncoder(), torchml.Ridge()), False, {"sample_weight": 1}),
        (make_pipeline(torchml.TableEncoder(), svm.SVC()), True, {}),
    ],
)
def test_permutation_importance_on_a_raw_frame_matches_scikit_learn(
    model, classify, options, houses
):
    X, y = houses
    y = y > y.median() if classify else y
    if "sample_weight" in options:
        options = {"sample_weight": 1.0 + np.arange(len(y)) % 3}
    model.fit(X, y)
    X = X.iloc[:, ::-1].assign(unused=1.0)
    before = X.copy()
    ours, theirs = (
        run(model, X, y, n_repeats=2, random_state=1, **options)
        for run in (permutation_importance, inspection.permutation_importance)
    )
    assert ours.importances.max() > 0.05
    assert ours.feature_names.tolist() == X.columns.tolist()
    # With max_samples, scikit-learn compares with the score of all rows, which shifts every column.
    shift = theirs.importances_mean[-1]
    assert_allclose(ours.importances, theirs.importances - shift, atol=1e-9)
    assert_allclose(ours.importances_mean, theirs.importances_mean - shift, atol=1e-9)
    assert_allclose(ours.importances_std, theirs.importances_std, atol=1e-9)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_permutation_importance_by_several_scores(kind):
    model, scoring = torchml.Ridge().fit(*DIABETES), ["r2", "neg_median_absolute_error"]
    ours = permutation_importance(model, *map(kind, DIABETES), scoring=scoring, random_state=0)
    theirs = inspection.permutation_importance(model, *DIABETES, scoring=scoring, random_state=0)
    for name in scoring:
        assert_allclose(ours[name].importances, theirs[name].importances, atol=1e-9)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (cross_val_predict, {"cv": model_selection.TimeSeriesSplit(2)}, "row 0 0 times"),
        (cross_val_predict, {"method": "predict_proba"}, "Ridge lacks"),
        (learning_curve, {"train_sizes": [400]}, "counts from 1 to 353"),
        (learning_curve, {"train_sizes": [0.0, 1.0]}, "train_sizes must be"),
        (permutation_importance, {"n_repeats": 0}, "n_repeats"),
        (permutation_importance, {"max_samples": 500}, "max_samples"),
    ],
)
def test_a_wrong_option_is_named(function, options, message):
    with pytest.raises(InputError, match=message):
        function(torchml.Ridge().fit(*DIABETES), *DIABETES, **options)
