import numpy as np
import pandas as pd
import pytest

from torchml import DataWarning, FeatureBuilder, InputError


def hourly(random, days=40, shops=("a",)):
    times = pd.date_range("2024-01-01", periods=24 * days, freq="h")
    frame = pd.DataFrame([(t, shop) for t in times for shop in shops], columns=["at", "shop"])
    wave = np.sin(2 * np.pi * frame["at"].dt.hour / 24) + 2 * (frame["at"].dt.weekday > 4)
    return frame, (5 + wave + 0.1 * random.normal(size=len(frame))).rename("sold")


def test_no_feature_knows_what_follows_its_origin(random):
    X, y = hourly(random, shops=("a", "b"))
    builder = FeatureBuilder(time="at", horizon=30, lags={"sold": 2}, rolling={"sold": 5})
    built = builder.fit_transform(X, y)
    assert set(built["steps ahead"]) == set(range(1, 31))
    origins = X["at"] - pd.to_timedelta(built["steps ahead"], "h")
    for cut in X["at"].iloc[[700, 1201, 1500]]:
        changed = y.mask(X["at"] > cut, y + 0.05)
        again, is_blind = builder.fit_transform(X, changed), origins <= cut
        assert (is_blind & (X["at"] > cut)).any()
        pd.testing.assert_frame_equal(again[is_blind], built[is_blind])
        assert (again["sold lag 1"] > built["sold lag 1"])[~is_blind].all()


def test_lags_step_back_by_whole_seasons_past_the_origin(random):
    X, y = hourly(random)
    builder = FeatureBuilder(time="at", horizon=30).fit(X[:-30], y[:-30])
    built = builder.transform(X[-30:])
    assert built["steps ahead"].tolist() == list(range(1, 31))
    assert (built["sold lag 1"] == y.iloc[-31]).all()
    assert built["sold lag 24"].tolist() == [*y[-54:-30], *y[-54:-48]]
    assert built["sold lag 168"].tolist() == y[-198:-168].tolist()
    assert built["sold mean of last 12"].to_numpy() == pytest.approx(y[-42:-30].mean())
    weeks = np.mean([y[-30 - 168 * back : -168 * back] for back in (1, 2, 3, 4)], 0)
    assert built["sold usual in season of 168"].to_numpy() == pytest.approx(weeks)


def test_the_history_gives_what_the_whole_past_would(random):
    X, y = hourly(random, days=60, shops=("a", "b"))
    builder = FeatureBuilder(time="at", horizon=24).fit(X[:-48], y[:-48])
    whole = X.assign(sold=y.where(np.arange(len(y)) < len(y) - 48))
    pd.testing.assert_frame_equal(builder.transform(X[-48:]), builder.transform(whole)[-48:])


def test_later_rows_with_targets_are_forecast_in_blocks(random):
    X, y = hourly(random)
    builder = FeatureBuilder(time="at", horizon=4).fit(X[:-12], y[:-12])
    later = X[-12:].assign(sold=[*y[-12:-2], np.nan, np.nan])
    assert builder.transform(later)["steps ahead"].tolist() == [1, 2, 3, 4] * 2 + [1, 2, 1, 2]
    with pytest.warns(DataWarning, match="more than the horizon of 4 steps .* 8, by up to 12"):
        builder.transform(X[-12:])


@pytest.mark.parametrize(
    ("times", "period"),
    [
        (pd.date_range("2000", periods=120, freq="MS"), 12),
        (pd.date_range("2000", periods=120, freq="QS"), 4),
        (pd.date_range("2000", periods=120, freq="D"), 7),
        (pd.bdate_range("2000", periods=120), 5),
        (np.arange(120) * 10, 9),
        (np.arange(120), 1),
        (pd.date_range("2000", periods=120, freq="D"), 1),
    ],
)
def test_the_season_is_found(random, times, period):
    noise = random.normal(size=120)
    y = 5 * np.resize(random.permutation(period), 120) + (noise if period > 1 else noise.cumsum())
    builder = FeatureBuilder(time="t", horizon=3).fit(
        pd.DataFrame({"t": times}), pd.Series(y, name="y")
    )
    assert builder.state_.lags.forecast.season == period


def test_series_are_told_apart_by_the_columns_that_can(random):
    rows = [(day, shop, item) for day in range(30) for shop in "ab" for item in "xyz"]
    X = pd.DataFrame(rows, columns=["day", "shop", "item"]).assign(price=random.random(180))
    y = pd.Series(np.arange(180) % 6 * 100.0 + X["day"], name="y")
    builder = FeatureBuilder(time="day", horizon=1)
    assert (y - builder.fit_transform(X, y)["y lag 1"])[6:].eq(1).all()
    with pytest.raises(InputError, match="'day' is 0 in several rows, and no column tells"):
        builder.fit(X.drop(columns="item"), y)


def test_a_day_and_an_hour_in_two_columns_are_one_time(random):
    X, y = hourly(random, shops=("a", "b"))
    apart = X.assign(at=X["at"].dt.normalize(), Hr=X["at"].dt.hour)
    joined, built = (
        FeatureBuilder(time="at", horizon=24).fit_transform(own, y) for own in (X, apart)
    )
    pd.testing.assert_frame_equal(built.filter(like="sold"), joined.filter(like="sold"))
    months = pd.DataFrame({"year": np.arange(120) // 12, "Month": np.arange(120) % 12})
    with pytest.raises(InputError, match="'Month', which looks like a part of the time"):
        FeatureBuilder(time="year", horizon=2).fit(months, y[:120])


def test_irregular_times_and_too_long_a_horizon_are_refused(random):
    y = pd.Series(random.random(50), name="y")
    with pytest.raises(InputError, match="regular steps"):
        FeatureBuilder(time="t", horizon=2).fit(pd.DataFrame({"t": random.random(50)}), y)
    with pytest.raises(InputError, match="can be 25 at most"):
        FeatureBuilder(time="t", horizon=26).fit(pd.DataFrame({"t": np.arange(50)}), y)
