"""NIST's certified regressions, and the prostate tables of The Elements of Statistical Learning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torchml

DEGREES = {"Pontius": 2, "Filip": 10} | {f"Wampler{number}": 5 for number in range(1, 6)}
NINE_DIGITS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Wampler1", "Wampler2"]


def nist(data, name):
    lines = (data / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [w[1:] for w in map(str.split, lines[30:55]) if w and w[0][0] == "B"]
    table = np.loadtxt(lines[60:])
    return table[:, 1:], table[:, 0], *np.array(certified, float).T


@pytest.mark.parametrize("name", [*NINE_DIGITS, "Filip", "Wampler3", "Wampler4", "Wampler5"])
def test_coefficients_reach_the_certified_values(name, data):
    X, y, certified, _ = nist(data, name)
    has_intercept, degree = "NoInt" not in name, DEGREES.get(name, 1)
    fits = [
        torchml.LinearRegression(fit_intercept=has_intercept).fit(X ** np.arange(1, degree + 1), y)
    ]
    fits += [torchml.PolynomialRegression(degree).fit(X, y)] if degree > 1 else []
    for model in fits:
        found = [model.intercept_, *model.coef_][not has_intercept :]
        assert_allclose(found, certified, rtol=1e-9 if name in NINE_DIGITS else 1e-6)


@pytest.mark.parametrize("name", ["Norris", "Pontius", "NoInt1", "Longley", "Filip", "Wampler4"])
def test_standard_errors_reach_the_certified_values(name, data):
    X, y, _, errors = nist(data, name)
    model = torchml.LinearRegression(fit_intercept="NoInt" not in name)
    table = model.fit(X ** np.arange(1, DEGREES.get(name, 1) + 1), y).summary()
    assert_allclose(table["std_err"], errors, rtol=1e-6)


@pytest.fixture
def prostate(data):
    table = torchml.read_table(data / "prostate.data")
    X, train = table.loc[:, "lcavol":"pgg45"], table["train"] == 1
    X = (X - X.mean()) / X.std()
    return (X[train], table["lpsa"][train]), (X[~train], table["lpsa"][~train])


@pytest.mark.parametrize(
    ("model", "terms", "error"),
    [
        (torchml.LinearRegression(), [2465, 680, 263, -141, 210, 305, -288, -21, 267], 0.521),
        (torchml.Ridge(26.5), [2464, 408, 236, -43, 159, 223, 9, 42, 129], 0.492),
        (torchml.Lasso(0.218), [2469, 537, 182, 0, 0, 81, 0, 0, 0], 0.484),
        (torchml.StepwiseRegression(criterion="bic"), [2477, 740, 316, 0, 0, 0, 0, 0, 0], 0.492),
    ],
    ids=["least squares", "ridge", "lasso", "best subset"],
)
def test_prostate_coefficients_and_test_errors(model, terms, error, prostate):
    train, (X, y) = prostate
    model.fit(*train)
    assert_allclose([model.intercept_, *model.coef_], np.array(terms) / 1000, atol=5e-4)
    assert np.mean((model.predict(X) - y) ** 2) == pytest.approx(error, abs=5e-4)


def test_prostate_standard_errors_and_z_scores(prostate):
    table = torchml.LinearRegression().fit(*prostate[0]).summary()
    assert list(table.index[:3]) == ["intercept", "lcavol", "lweight"]
    assert_allclose(
        table["std_err"], [0.09, 0.13, 0.1, 0.1, 0.1, 0.12, 0.15, 0.15, 0.15], atol=5e-3
    )
    assert_allclose(table["t"], [27.6, 5.37, 2.75, -1.4, 2.06, 2.47, -1.87, -0.15, 1.74], atol=5e-3)
