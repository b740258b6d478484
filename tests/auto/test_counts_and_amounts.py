import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance, mean_tweedie_deviance

import torchml
from torchml import AutoModel, DataWarning, InputError, SearchWarning


def policies(random, rows):
    X = pd.DataFrame({"age": random.random(rows), "car": random.choice(list("abc"), rows)})
    years = pd.Series(random.uniform(0.05, 4, rows), name="years")
    rate = np.exp(X["age"] - 1 + (X["car"] == "a"))
    return X, pd.Series(random.poisson(rate * years), name="claims").clip(upper=9), years, rate


def test_counts_with_an_exposure_are_fitted_scored_and_predicted_with_it(random, tmp_path):
    (X, y, years, _), (new, actual, new_years, rate) = policies(random, 1500), policies(random, 500)
    model = AutoModel(effort="quick")
    model.fit(X, y, exposure=years, test_data=(new, actual, None, new_years))
    torchml.save(model, tmp_path / "model")
    model = torchml.load(tmp_path / "model")
    board = model.leaderboard_.set_index("model")["test_score"]
    assert set(board.index) == {"poisson", "boosting", "ensemble", "baseline"}
    even = mean_poisson_deviance(actual, new_years * y.sum() / years.sum())
    assert board["baseline"] == pytest.approx(even)
    predicted = model.predict(new, new_years)
    assert board.iloc[0] == pytest.approx(mean_poisson_deviance(actual, predicted))
    assert model.predict(new, 1) == pytest.approx(rate.to_numpy(), rel=0.25)
    assert model.predict(new.assign(Years=new_years)) == pytest.approx(predicted)
    with pytest.warns(DataWarning, match="for one unit"):
        assert model.predict(new) == pytest.approx(predicted / new_years)
    lower, upper = model.predict_interval(new, 0.9, new_years).T
    assert np.mean((lower <= actual) & (actual <= upper)) == pytest.approx(0.9, abs=0.05)
    refitted = model.best_estimator_.fit(X, y, exposure=years)
    assert refitted.predict(new, new_years) == pytest.approx(predicted, rel=0.02)


@pytest.mark.parametrize(
    ("metric", "family", "power"),
    [("gamma_deviance", "gamma", 2), ("tweedie_deviance:1.3", "tweedie", 1.3)],
)
def test_a_deviance_brings_its_own_models_and_the_right_total(random, metric, family, power):
    X, counts, _, rate = policies(random, 2500)
    y = random.gamma(0.7, 1000 * rate**2) * (1 if power == 2 else counts > 0)
    model = AutoModel(metric=metric, effort="quick")
    model.fit(X[:2000], y[:2000], test_data=(X[2000:], y[2000:]))
    assert set(model.leaderboard_["model"]) == {family, "boosting", "ensemble", "baseline"}
    expected = mean_tweedie_deviance(y[2000:], model.predict(X[2000:]), power=power)
    assert model.leaderboard_["test_score"][0] == pytest.approx(expected)
    assert model.summary_["totals"]["predicted"] == pytest.approx(y[:2000].sum(), rel=0.03)


@pytest.mark.parametrize("rows", [60, 600])
def test_the_share_of_deviance_explained_gives_the_exposure_no_credit(random, rows):
    (X, y, years, _), (new, actual, new_years, _) = policies(random, rows), policies(random, 300)
    model = AutoModel(metric="d2_poisson", models=["poisson"])
    model.fit(X, y, exposure=years, test_data=(new, actual, None, new_years))
    expected = d2_tweedie_score(
        actual / new_years, model.predict(new, 1), sample_weight=new_years, power=1
    )
    board = model.leaderboard_.set_index("model")
    assert board.loc["poisson", "test_score"] == pytest.approx(expected)
    assert -0.15 < board.loc["baseline", "cv_score"] <= 0


def test_what_does_not_go_with_an_exposure_is_named(random):
    X, y, years, _ = policies(random, 200)
    with pytest.warns(SearchWarning, match="Left out ridge. Only models with a log link"):
        AutoModel(models=["ridge", "poisson"]).fit(X, y, exposure=years)
    with pytest.warns(DataWarning, match="exposure of zero: 1"):
        AutoModel(models=["poisson"]).fit(X, y, exposure=years.mask(y.index == y.idxmin(), 0))
    for options, target, exposure, message in [
        ({}, y, years.mask(y.index == y.idxmax(), 0), f"'years' is zero in row {y.idxmax()}"),
        ({}, y, years.mask(y.index == 3), "'years' must be .* 'nan' in row 3"),
        ({}, y - 1, years, "goes down to -1"),
        ({"log_target": True}, y, years, "log link of their own"),
        ({"task": "classification"}, y, years, "An exposure is for a target of numbers"),
        ({"metric": "gamma_deviance"}, y, None, "Choose tweedie_deviance"),
    ]:
        with pytest.raises(InputError, match=message):
            AutoModel(**options).fit(X, target, exposure=exposure)
