"""The models of counts and amounts, against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import linear_model, metrics

import torchml
from torchml import GammaRegressor, InputError, PoissonRegressor, TweedieRegressor

pytestmark = pytest.mark.filterwarnings("error")


def claims(random, power=1.5, rows=300):
    """Features, amounts that are often zero below the power 2, and exposures."""
    X, exposure = random.normal(size=(rows, 4)) * [1, 5, 0.2, 1] + 2, random.uniform(0.1, 2, rows)
    mean = exposure * np.exp(X @ [0.4, -0.05, 1, 0])
    counts = random.poisson(mean / 10) + (power >= 2)
    return X, 5 * random.gamma(2 * counts), exposure


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("power", "link"),
    [(0, "auto"), (0, "log"), (1, "auto"), (1.3, "auto"), (2, "auto"), (3, "auto")],
)
def test_tweedie_equals_scikit_learn(power, link, fit_intercept, random):
    X, y, weights = claims(random, power)
    options = {"power": power, "link": link, "alpha": 0.01, "fit_intercept": fit_intercept}
    theirs = linear_model.TweedieRegressor(tol=1e-10, max_iter=5000, **options).fit(X, y, weights)
    ours = TweedieRegressor(**options).fit(X, y, weights)
    assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], atol=1e-4)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights), abs=1e-5)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_gamma_with_exposure_fits_the_rates(is_sparse, random):
    X, y, exposure = claims(random, 2)
    X = csr_array(np.c_[X, random.random((300, 260)) < 0.05]) if is_sparse else X
    theirs = linear_model.GammaRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12)
    theirs.fit(X, y / exposure, exposure)
    ours = GammaRegressor(alpha=0.1).fit(X, y, exposure=exposure)
    assert_allclose(ours.predict(X, exposure), theirs.predict(X) * exposure, rtol=1e-4)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_an_l1_penalty_meets_the_conditions_of_a_minimum(power, random):
    X, y, _ = claims(random, power)
    y /= y.mean()
    model = TweedieRegressor(power=power, alpha=0.1, l1_ratio=0.8).fit(X, y)
    mean, coef = model.predict(X), model.coef_
    slopes = X.T @ ((mean - y) * mean ** (1 - power)) / len(y) + 0.02 * coef
    assert 0 < np.count_nonzero(coef) < 4 and (np.abs(slopes) <= 0.08 + 1e-7).all()
    assert_allclose(slopes[coef != 0], -0.08 * np.sign(coef[coef != 0]), atol=1e-7)


def test_balance_gives_the_actual_total_on_every_fold(random):
    X, y, exposure = claims(random)
    weights, model = random.random(300), TweedieRegressor(power=1.8, alpha=0.5, balance=True)
    found = torchml.cross_validate(
        model, X, y, cv=2, params={"exposure": exposure, "sample_weight": weights},
        return_estimator=True,
    )  # fmt: skip
    for fit, rows in zip(found["estimator"], (slice(150, None), slice(150)), strict=True):
        predicted = fit.predict(X[rows], exposure[rows])
        assert predicted @ weights[rows] == pytest.approx(y[rows] @ weights[rows])


def test_a_search_with_exposure_scores_as_single_fits_do(random):
    X, y, exposure = claims(random)
    model, split = TweedieRegressor(power=1.5), (np.arange(200), np.arange(200, 300))
    search = torchml.GridSearchCV(model, {"alpha": [0.01, 1], "l1_ratio": [0, 1]}, cv=[split])
    results = search.fit(X, y, exposure=exposure).cv_results_
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        model.set_params(**params).fit(X[:200], y[:200], exposure=exposure[:200])
        rates = (y / exposure)[200:], model.predict(X[200:])
        wanted = metrics.d2_tweedie_score(*rates, sample_weight=exposure[200:], power=1.5)
        assert score == pytest.approx(wanted, abs=1e-6)


def test_a_warm_start_goes_on_from_the_last_fit(random):
    X, y, _ = claims(random)
    cold, warm = (PoissonRegressor(warm_start=own).fit(X, y).fit(X, y) for own in (False, True))
    assert warm.n_iter_ < cold.n_iter_
    assert_allclose(warm.coef_, cold.coef_, rtol=1e-6)
    with pytest.raises(InputError, match="as many columns"):
        warm.fit(X[:, :2], y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (GammaRegressor(), [1, 0, 2], "above zero, but the one in row 1, 0.*TweedieRegressor"),
        (TweedieRegressor(power=1.5), [1, 0, -2], "row 2, -2, is negative"),
        (TweedieRegressor(power=0.5), [1, 2, 3], "between 0 and 1"),
        (TweedieRegressor(power=2, link="identity"), [1, 2, 3], "pass link='log'"),
        (TweedieRegressor(), [1, 2, 3], "exposure needs a log link"),
        (GammaRegressor(balance=True, fit_intercept=False), [1, 2, 3], "needs fit_intercept"),
    ],
)
def test_what_has_no_meaning_is_refused(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit([[0], [1], [2]], y, exposure=2)
