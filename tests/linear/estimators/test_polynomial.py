import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.preprocessing import PolynomialFeatures

from torchml import PolynomialRegression
from torchml.base.data.inputs import read_target
from torchml.base.engine import Candidate, Dataset, Job, Run, Split
from torchml.core.errors import InputError


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("degree", [1, 3])
def test_a_polynomial_equals_least_squares_on_the_powers(degree, fit_intercept, random):
    X, Y, weights = random.normal(1, 3, (90, 3)), random.normal(size=(90, 2)), random.random(90)
    powers = PolynomialFeatures(degree, include_bias=False).fit(X)
    theirs = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(
        powers.transform(X), Y, weights
    )
    ours = PolynomialRegression(degree, fit_intercept=fit_intercept).fit(X, Y, weights)
    assert_array_equal(ours.powers_, powers.powers_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-10)
    assert_allclose(ours.predict(X), theirs.predict(powers.transform(X)), atol=1e-10)


def test_high_powers_of_years_are_predicted_exactly():
    years = np.arange(1990.0, 2026)[:, None]
    y = ((years[:, 0] - 2001) / 10) ** 9
    assert_allclose(PolynomialRegression(9).fit(years[:-1], y[:-1]).predict(years), y, atol=1e-8)


def test_each_polynomial_of_a_batch_counts_its_own_steps(random):
    X, y = random.normal(size=(40, 2)), random.normal(size=40)
    model, split = PolynomialRegression(), Split()
    jobs = [Job(split, Candidate(model, {"alpha": alpha}), True) for alpha in (0, 1)]
    results = Run(Dataset(X, y, read_target(y, 40, False)), jobs).finish()
    alone = [job.candidate.build().fit(X, y).n_iter_ for job in jobs]
    assert [results[job].estimator.n_iter_ for job in jobs] == alone
    assert alone[0] != alone[1]


def test_too_many_terms_are_refused():
    with pytest.raises(InputError, match="makes 176,850 terms"):
        PolynomialRegression(3).fit(np.eye(100), np.arange(100))
