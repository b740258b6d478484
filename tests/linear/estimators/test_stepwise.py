import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.model_selection import cross_val_score

from torchml import StepwiseRegression
from torchml.core.errors import InputError


def refitting_search(X, y, direction, score):
    """Stepwise by the book, with a fit for every candidate."""
    width = X.shape[1]
    chosen, scores = set(range(width) if direction == "backward" else ()), []
    while True:
        scores.append(score(np.c_[np.ones(len(X)), X[:, sorted(chosen)]], y))
        moves = {"forward": set(range(width)) - chosen, "backward": chosen}.get(
            direction, range(width)
        )
        tried = {c: score(np.c_[np.ones(len(X)), X[:, sorted(chosen ^ {c})]], y) for c in moves}
        if not tried or min(tried.values()) >= scores[-1]:
            return sorted(chosen), scores
        chosen ^= {min(tried, key=tried.get)}


def held_out_error(X, y):
    model = linear_model.LinearRegression(fit_intercept=False)
    return -cross_val_score(model, X, y, cv=2, scoring="neg_mean_squared_error").mean()


@pytest.mark.parametrize(
    ("direction", "criterion"),
    [
        pytest.param(way, name, marks=[pytest.mark.slow] * (name == "cv" and way != "both"))
        for way in ("forward", "backward", "both")
        for name in ("aic", "bic", "cv")
    ],
)
def test_stepwise_equals_refitting_every_candidate(direction, criterion, random):
    X = random.normal(size=(70, 7))
    X[:, 0] = X[:, 1] + X[:, 2] + 0.7 * X[:, 0]  # goes in first, and is needless later
    y = X[:, 1] + X[:, 2] + 0.2 * X[:, 5] + 0.4 * random.normal(size=70)
    X = X * 10.0 ** np.arange(-3, 4) + 5
    score = (
        held_out_error if criterion == "cv" else lambda X, y: getattr(sm.OLS(y, X).fit(), criterion)
    )
    chosen, scores = refitting_search((X - 5) / X.std(0), y, direction, score)
    model = StepwiseRegression(direction, criterion=criterion, cv=2).fit(X, y)
    assert_array_equal(np.flatnonzero(model.support_), chosen)
    assert_allclose(model.history_["criterion"], scores)
    assert_allclose(model.coef_[chosen], sm.OLS(y, sm.add_constant(X[:, chosen])).fit().params[1:])
    assert ("drop" in list(model.history_["action"])) == (direction != "forward")


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("criterion", ["aic", "cv"])
def test_stepwise_passes_over_copies_constants_and_rare_marks(direction, criterion, random):
    a, b, noise = random.normal(size=(3, 60))
    X = pd.DataFrame(
        {"flat": 7, "a": a, "copy": a, "rare": np.arange(60) == 3, "b": b, "noise": noise}
    )
    model = StepwiseRegression(direction, criterion=criterion).fit(X, 3 * a - b)
    assert list(X.columns[model.support_]) == ["a", "b"]
    assert list(X.columns[model.set_params(max_features=1).fit(X, 3 * a - b).support_]) == ["a"]


def test_stepwise_on_more_features_than_rows(random):
    X = random.normal(size=(30, 80))
    y = 5 * X[:, 40] + random.normal(size=30)
    assert StepwiseRegression(max_features=3).fit(X, y).history_["feature"][1] == "x40"
    with pytest.raises(InputError, match="Use direction='forward'"):
        StepwiseRegression("backward").fit(X, y)
