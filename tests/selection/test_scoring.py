from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import cluster, linear_model, metrics, model_selection, svm
from sklearn.datasets import load_diabetes, load_iris
from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline

import torchml
from torchml import GridSearchCV, cross_validate
from torchml.core.errors import InputError

DIABETES = load_diabetes(return_X_y=True)
IRIS = load_iris().data[:, :2], load_iris().target
TWO = IRIS[0][50:], IRIS[1][50:]  # the labels are 1 and 2


def worst(y_true, y_pred):
    return np.abs(y_true - y_pred).max()


def loss(function, **options):
    return make_scorer(function, greater_is_better=False, **options)


def scores(run, model, data, scoring):
    return run(model, *data, scoring=scoring, cv=3, error_score="raise")["test_score"]


@pytest.mark.parametrize(
    ("data", "scoring", "theirs"),
    [
        (DIABETES, "neg_mean_absolute_percentage_error", None),
        (DIABETES, "neg_median_absolute_error", None),
        (DIABETES, worst, loss(worst)),
        (DIABETES, loss(worst), None),
        (DIABETES, metrics.r2_score, "r2"),
        (DIABETES, torchml.metrics.mean_squared_error, "neg_mean_squared_error"),
        (DIABETES, loss(metrics.mean_pinball_loss, alpha=0.9), None),
        (DIABETES, lambda y, p: abs(np.mean(y - p)), loss(lambda y, p: abs(np.mean(y - p)))),
        (
            DIABETES,
            lambda y, p: np.mean(abs(y - p) > 50),
            loss(lambda y, p: np.mean(abs(y - p) > 50)),
        ),
        (TWO, lambda y, probs: metrics.log_loss(y, probs), "neg_log_loss"),
        (TWO, make_scorer(torchml.metrics.roc_auc_score), make_scorer(metrics.roc_auc_score)),
        (
            (TWO[0], TWO[1].astype(str)),
            metrics.f1_score,
            make_scorer(metrics.f1_score, pos_label="2"),
        ),
        (TWO, "f1_score", "f1"),
        (TWO, "f1", None),
        (TWO, "average_precision", None),
        (TWO, "matthews_corrcoef", None),
        (TWO, make_scorer(metrics.recall_score, pos_label=2), None),
        (TWO, metrics.get_scorer("roc_auc"), None),
        (TWO, metrics.log_loss, "neg_log_loss"),
        (IRIS, "roc_auc_ovr", None),
        (IRIS, partial(metrics.f1_score, average="macro"), "f1_macro"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_of_scoring_is_batched_and_matches_scikit_learn(
    data, scoring, theirs, monkeypatch
):
    model = torchml.Ridge() if data is DIABETES else torchml.LogisticRegression()
    expected = scores(model_selection.cross_validate, model, data, theirs or scoring)
    monkeypatch.setattr(type(model), "fit", None)  # only the loop calls it
    assert_allclose(scores(cross_validate, model, data, scoring), expected, atol=1e-5)


def by_index(y_true, y_pred):
    return np.abs(y_true - y_pred)[y_true.index % 2 == 0].mean()


@pytest.mark.parametrize(
    ("model", "data", "scoring", "theirs"),
    [
        (torchml.Ridge(), (DIABETES[0], pd.Series(DIABETES[1])), loss(by_index), None),
        (torchml.KNeighborsRegressor(), (DIABETES[0], DIABETES[0][:, :2]), worst, loss(worst)),
        (torchml.Ridge(), DIABETES, lambda model, X, y=None: model.coef_[0], None),
        (
            torchml.LogisticRegression(),
            TWO,
            loss(metrics.hinge_loss, response_method="decision_function"),
            None,
        ),
        (svm.SVC(), IRIS, metrics.accuracy_score, "accuracy"),
        (cluster.KMeans(4, random_state=0), IRIS, "adjusted_rand_score", None),
        (cluster.KMeans(4, random_state=0), IRIS, metrics.rand_score, "rand_score"),
    ],
    ids=["index", "targets", "estimator", "raw", "foreign", "clusters", "clusters-function"],
)
def test_scoring_that_cannot_be_batched_matches_scikit_learn(model, data, scoring, theirs):
    expected = scores(model_selection.cross_validate, model, data, theirs or scoring)
    assert_allclose(scores(cross_validate, model, data, scoring), expected, atol=1e-9)


@pytest.mark.parametrize("kind", [torch.tensor, pd.Series], ids=["tensor", "series"])
def test_an_error_written_for_tensors_or_series_is_minimised(kind):
    data = torch.tensor(DIABETES[0]) if kind is torch.tensor else DIABETES[0], kind(DIABETES[1])
    found = scores(cross_validate, torchml.Ridge(), data, lambda y, p: (y - p).abs().mean())
    assert_allclose(found, scores(cross_validate, torchml.Ridge(), data, "neg_mean_absolute_error"))


def test_a_function_drives_a_search_that_reports_several_scores():
    search = GridSearchCV(
        torchml.Ridge(), {"alpha": [1e6, 0.1]}, scoring=["r2", worst], refit="worst"
    )
    assert search.fit(*DIABETES).best_params_ == {"alpha": 0.1}
    assert search.cv_results_["rank_test_r2"].tolist() == [2, 1]
    assert search.score(*DIABETES) == pytest.approx(
        -worst(DIABETES[1], search.predict(DIABETES[0]))
    )


def test_a_search_scores_rows_that_lack_a_class():
    search = GridSearchCV(torchml.LogisticRegression(), {}, scoring="neg_log_loss").fit(*IRIS)
    expected = metrics.log_loss(TWO[1], search.predict_proba(TWO[0]), labels=[0, 1, 2])
    assert search.score(*TWO) == pytest.approx(-expected)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("f1", "f1_macro"),
        ("acuracy", "Did you mean 'accuracy'"),
        ([lambda y, p: 0, lambda y, p: 1], "have one name"),
        (lambda y: 0, "must work as"),
    ],
    ids=["binary", "typo", "names", "arguments"],
)
def test_wrong_scoring_is_explained(scoring, message):
    with pytest.raises(InputError, match=message):
        cross_validate(torchml.LogisticRegression(), *IRIS, scoring=scoring)


def test_the_silhouette_scores_a_clusterer():
    model, X = cluster.KMeans(2, random_state=0), DIABETES[0]
    found = scores(cross_validate, model, [X], torchml.metrics.silhouette_score)
    wanted = scores(
        cross_validate, model, [X], lambda m, X, y: metrics.silhouette_score(X, m.predict(X))
    )
    assert_allclose(found, wanted)


@pytest.mark.parametrize(
    "grid",
    [
        {"model__power": [1.5]},
        {"model": [torchml.GammaRegressor()]},
        {"model": [torchml.Ridge(), linear_model.PoissonRegressor()]},
    ],
)
def test_the_default_score_is_the_candidate_s_own(grid):
    model = Pipeline([("model", torchml.TweedieRegressor())])
    ours, theirs = (
        search(model, grid, cv=2).fit(*DIABETES).cv_results_["mean_test_score"]
        for search in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert_allclose(ours, theirs, atol=1e-5)


def test_own_scores_that_cannot_be_compared_are_warned_of():
    with pytest.warns(torchml.ScoreWarning, match="different metrics"):
        GridSearchCV(torchml.TweedieRegressor(), {"power": [0, 2]}, cv=2).fit(*DIABETES)


def test_a_search_has_its_scorers():
    (X, y), other = DIABETES, linear_model.Lasso().fit(*DIABETES)
    search = GridSearchCV(torchml.Ridge(), {"alpha": [1]}, cv=2)
    assert not hasattr(search, "scorer_")
    assert search.fit(X, y).scorer_(other, X, y) == pytest.approx(other.score(X, y))
    assert not search.multimetric_
    search.set_params(scoring=["r2", worst], refit=False).fit(X, y)
    assert search.multimetric_ and list(search.scorer_) == ["r2", "worst"]
    assert search.scorer_["worst"](other, X, y) == pytest.approx(-worst(y, other.predict(X)))


def test_a_scorer_that_returns_a_dict_is_refused():
    with pytest.raises(InputError, match="pass a dict of functions"):
        cross_validate(torchml.Ridge(), *DIABETES, scoring=lambda estimator, X, y: {"one": 1})
