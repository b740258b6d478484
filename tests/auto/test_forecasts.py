import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import torchml
from tests.auto.experiments import experiment_of
from torchml import AutoModel, InputError


def shops(random, days=400):
    rows = [(day, shop) for day in pd.date_range("2023", periods=days) for shop in "abc"]
    X = pd.DataFrame(rows, columns=["day", "shop"])
    walks = random.normal(size=(days, 3)).cumsum(0).ravel()
    return X, (200 + 12 * X["day"].dt.weekday + walks).rename("sold")


def test_the_baseline_repeats_the_last_week_of_each_series(random, tmp_path):
    X, y = shops(random, 100)
    past, future = slice(-30), slice(-30, None)
    model = AutoModel(models=["ridge"], horizon=10, select="baseline", log_target=True)
    model.fit(X[past], y[past], time=X["day"][past], groups=X["shop"][past])
    torchml.save(model, tmp_path / "model")
    expected = [*y[-51:-30], *y[-51:-42]]
    assert torchml.load(tmp_path / "model").predict(X[future]) == pytest.approx(expected)
    assert (model.summary_["horizon"], model.summary_["season"]) == (10, 7)


def test_no_held_out_row_is_forecast_from_before_the_end_of_its_training_rows(random):
    X, y = shops(random, 100)
    experiment = experiment_of(X, y, time=X["day"], horizon=20, folds=3)
    X = X.iloc[experiment.table.positions].reset_index(drop=True)
    origins = X["day"] - pd.to_timedelta(experiment.table.X["steps ahead"].array, "D")
    tested = np.setdiff1d(np.arange(len(X)), experiment.train)
    for train, test in [(experiment.train, tested), *((f.train, f.test) for f in experiment.folds)]:
        assert origins[test].min() == X["day"][train].max()


def test_intervals_of_a_random_walk_widen_with_the_root_of_the_steps(random):
    X = pd.DataFrame({"t": np.arange(3016)})
    y = pd.Series(random.normal(size=len(X)).cumsum())
    model = AutoModel(models=["ridge"], horizon=16).fit(X[:-16], y[:-16], time=X["t"][:-16])
    widths = np.diff(model.predict_interval(X[-16:]))[:, 0]
    assert widths == pytest.approx(2 * 1.645 * np.sqrt(np.arange(1, 17)), rel=0.3)


def test_growing_series_of_very_different_sizes_beat_their_last_season(random):
    X, _ = shops(random, 250)
    sizes = X["shop"].map({"a": 5, "b": 200, "c": 3000}) * np.linspace(1, 2.5, len(X))
    y = sizes * (1 + X["day"].dt.weekday % 3) * random.normal(1, 0.05, len(X))
    model = AutoModel(metric="mae", models=["ridge"], horizon=14).fit(X, y, time=X["day"])
    scores = model.leaderboard_.set_index("model")["test_score"]
    assert scores["ridge"] < 0.95 * scores["baseline"]


def test_counts_with_zeros_are_forecast_by_a_deviance(random):
    X = pd.DataFrame({"day": pd.date_range("2024", periods=300)})
    y = pd.Series(random.poisson(1 + 3 * (X["day"].dt.weekday > 4)))
    model = AutoModel(metric="poisson_deviance", models=["poisson"], horizon=7)
    board = model.fit(X[:-50], y[:-50], time=X["day"][:-50]).leaderboard_
    assert board["model"].tolist() == ["poisson", "baseline"]
    assert np.isfinite(board[["cv_score", "train_score", "test_score"]]).all(axis=None)
    replayed = model.predict(X[-50:].assign(target=y))
    assert model.score(X[-50:], y[-50:]) == pytest.approx(r2_score(y[-50:], replayed))
    with pytest.warns(torchml.DataWarning, match="no earlier 'target' to go by: 3"):
        model.predict(X[:3])


def test_a_series_that_falls_to_zero_is_not_forecast_below_it(random):
    X = pd.DataFrame({"t": np.arange(230)})
    y = (204.0 - X["t"] + random.normal(size=230)).rename("stock")
    model = AutoModel(models=["ridge"], horizon=30).fit(X[:200], y[:200], time=X["t"][:200])
    predicted = model.predict(X[200:])
    assert predicted[0] > 0 == predicted[-1] == predicted.min()
    assert model.explain(X[200:]).sum(axis=1).to_numpy() == pytest.approx(predicted, abs=1e-6)


def test_what_cannot_be_forecast_is_refused(random):
    X, y = shops(random, 40)
    with pytest.raises(InputError, match="A forecast needs the column of times"):
        AutoModel(horizon=3).fit(X, y)
    with pytest.raises(InputError, match="time must be one of the columns of X"):
        AutoModel(horizon=3).fit(X[["shop"]], y, time=X["day"])
    with pytest.raises(InputError, match="row 0 of the test rows is no later"):
        AutoModel(horizon=3).fit(X, y, time=X["day"], test_data=(X[-9:], y[-9:]))
    with pytest.raises(InputError, match="A forecast takes no exposure"):
        AutoModel(horizon=3).fit(X, y, time=X["day"], exposure=y)
    with pytest.raises(InputError, match="A forecast is for a target of numbers"):
        AutoModel("classification", horizon=3).fit(X, y > 200, time=X["day"])


@pytest.mark.slow
@pytest.mark.parametrize("known", [[], ["holiday", "workingday", "weathersit", "temp", "hum"]])
def test_a_day_of_bike_rentals_beats_repeating_last_week(data, known):
    table = pd.read_csv(data / "bike_hour.csv.gz")
    table["hour"] = pd.to_datetime(table["dteday"]) + pd.to_timedelta(table["hr"], "h")
    past, later = np.split(np.arange(len(table)), [-24 * 120])
    X, y = table[["hour", *known]], table["cnt"]
    model = AutoModel(horizon=24, effort="quick").fit(X.iloc[past], y[past], time=X["hour"][past])
    rows, actual = X.assign(cnt=y).iloc[later], y[later].to_numpy()
    last_week = y.set_axis(X["hour"]).reindex(rows["hour"] - pd.Timedelta("7D")).to_numpy()
    errors = pd.DataFrame({"ours": model.predict(rows) - actual, "naive": last_week - actual})
    ours, naive = errors.dropna().abs().mean()
    assert ours < 0.75 * naive
    lower, upper = model.predict_interval(rows).T
    assert 0.85 < np.mean((lower <= actual) & (actual <= upper)) < 0.95
    assert lower.min() == 0
