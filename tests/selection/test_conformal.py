import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline

import torchml
from torchml import ConformalRegressor
from torchml.core.errors import InputError
from torchml.selection.conformal import conformal_margin


@pytest.mark.parametrize(("rows", "percent"), [(9, 90), (19, 95), (20, 90), (99, 7), (500, 80)])
def test_the_margin_is_the_finite_sample_order_statistic(rows, percent, random):
    residuals = random.normal(size=rows)
    expected = np.sort(np.abs(residuals))[-(-(rows + 1) * percent // 100) - 1]
    assert conformal_margin(residuals, percent / 100) == expected
    weights = [1e-3] * rows + [0]
    assert conformal_margin(torch.tensor([*residuals, 99]), percent / 100, weights) == expected


def test_weights_make_the_level_a_share_of_the_weight(random):
    sizes = random.random(20_000)
    assert conformal_margin(sizes, 0.81, sizes) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("residuals", "level", "message"),
    [
        (range(8), 0.9, "at least 9 calibration rows, but there are 8"),
        (range(99), 90, "level must be"),
        ([1, np.nan], 0.5, "NaN in row 1"),
    ],
)
def test_a_margin_that_cannot_be_had_is_explained(residuals, level, message):
    with pytest.raises(InputError, match=message):
        conformal_margin(residuals, level)


@pytest.mark.parametrize("cv", [5, "prefit"])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(torchml.TableEncoder(), torchml.Ridge()),
        pytest.param(torchml.GradientBoostingRegressor(n_estimators=40), marks=pytest.mark.slow),
    ],
    ids=["ridge", "boosting"],
)
def test_intervals_cover_their_share_of_california_housing(model, cv, data):
    X = torchml.read_table(data / "california_housing.csv.gz")
    y = X.pop("median_house_value")
    X, X_test, y, y_test = torchml.train_test_split(X, y, random_state=0)
    if cv == "prefit":
        X_fit, X, y_fit, y = torchml.train_test_split(X, y, random_state=0)
        model.fit(X_fit, y_fit)
    lower, upper = ConformalRegressor(model, cv=cv).fit(X, y).predict_interval(X_test).T
    assert 0.88 <= y_test.between(lower, upper).mean() <= 0.92


@pytest.mark.parametrize("model", [torchml.Ridge(), linear_model.Ridge()], ids=["ours", "theirs"])
def test_the_margin_comes_from_rows_of_groups_that_a_fit_did_not_see(model, random):
    X, y, groups = random.normal(size=(60, 20)), random.normal(size=60), np.arange(60) % 7
    found = ConformalRegressor(model, cv=3).fit(X, y, groups=groups).predict_interval(X, 0.8)
    folds = model_selection.GroupKFold(3)
    held_out = model_selection.cross_val_predict(
        linear_model.Ridge(), X, y, cv=folds, groups=groups
    )
    margin, centre = np.sort(np.abs(y - held_out))[48], linear_model.Ridge().fit(X, y).predict(X)
    assert_allclose(found, np.c_[centre - margin, centre + margin], atol=1e-7)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (ConformalRegressor(torchml.Ridge(), cv="prefit"), NotFittedError, "not fitted"),
        (ConformalRegressor(torchml.Ridge(), cv="fitted"), InputError, "prefit"),
        (ConformalRegressor(torchml.LogisticRegression()), InputError, "must be a regressor"),
    ],
    ids=["unfitted", "cv", "classifier"],
)
def test_a_wrong_option_is_named(model, error, message):
    with pytest.raises(error, match=message):
        model.fit(np.eye(10), range(10))


def test_repeated_folds_count_each_row_once(random):
    X, cv = random.normal(size=(12, 1)), RepeatedKFold(n_splits=2, n_repeats=5, random_state=0)
    model = torchml.ConformalRegressor(torchml.Ridge(), cv=cv).fit(X, random.normal(size=12))
    with pytest.raises(ValueError, match="there are 12"):
        model.predict_interval(X, 0.95)


@pytest.mark.parametrize("adaptive", [True, torchml.KNeighborsRegressor(60)], ids=["forest", "own"])
def test_adaptive_intervals_cover_calm_rows_and_noisy_rows_alike(adaptive, random, tmp_path):
    X = random.normal(size=(5000, 2))
    is_noisy = X[:, 1] > 0
    y = X[:, 0] + random.normal(size=5000) * np.where(is_noisy, 3, 0.5)
    model = torchml.ConformalRegressor(torchml.Ridge(), adaptive=adaptive).fit(X[:1000], y[:1000])
    torchml.save(model, tmp_path / "model")
    low, high = torchml.load(tmp_path / "model").predict_interval(X[1000:]).T
    is_covered, is_noisy = (low <= y[1000:]) & (y[1000:] <= high), is_noisy[1000:]
    # One margin for all would cover 80% of the noisy rows, and all of the calm ones.
    assert 0.84 < is_covered[is_noisy].mean() < is_covered[~is_noisy].mean() + 0.05 < 1.03
    assert is_covered.mean() == pytest.approx(0.9, abs=0.03)
    assert np.mean((high - low)[is_noisy]) > 2.5 * np.mean((high - low)[~is_noisy])


def test_an_interval_is_negative_only_if_a_target_was(random):
    X = random.uniform(size=(200, 1))
    y, model = random.poisson(3 * X[:, 0]), torchml.ConformalRegressor(torchml.Ridge())
    assert model.fit(X, y).predict_interval([[0], [-9]]).min() == 0
    assert model.fit(X, y - 0.01).predict_interval([[0]]).min() < -1
