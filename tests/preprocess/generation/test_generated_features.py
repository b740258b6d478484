"""``TableEncoder(generate=...)`` finds planted features, and nothing where there is nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import torchml
from tests.export.serving import assert_served_alike, with_surprises
from torchml import InputError, TableEncoder
from torchml.base.data.groups import Groups


def numbers(random, rows, width):
    return pd.DataFrame(random.uniform(1, 5, (rows, width))).add_prefix("x")


def categories(random, rows, width, levels=8):
    return pd.DataFrame(random.integers(levels, size=(rows, width))).add_prefix("c")


def as_text(frame):
    return "level " + frame.astype(str)


def generated(X, y, **options):
    return TableEncoder("ordinal", generate=4).fit(X, y, **options).generated_


def homes(rows=1500):
    """A table whose target holds a ratio, a cross with a part of a date, and a group's mean."""
    random = np.random.default_rng(0)
    city, region = random.integers(5, size=rows), random.integers(40, size=rows)
    sold = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(random.integers(700, size=rows), "D")
    local = random.normal(size=rows)
    X = pd.DataFrame({"price": random.uniform(1, 5, rows), "area": random.uniform(1, 5, rows)})
    X = X.assign(income=local + 5 * random.normal(size=40)[region], sold=sold)
    X = X.join(as_text(pd.DataFrame({"city": city, "region": region})))
    y = X["price"] / X["area"] + random.normal(size=(5, 7))[city, sold.day_of_week] + local
    return X, y + 0.1 * random.normal(size=rows)


def test_a_ratio_of_two_of_20_columns_is_found_and_named(random):
    X = numbers(random, 1000, 20)
    y = X["x11"] / X["x3"] + 0.1 * random.normal(size=1000)
    encoder = TableEncoder("ordinal", generate=4).fit(X, y)
    assert encoder.generated_[0] == encoder.get_feature_names_out()[20] == "x11 divided by x3"
    assert_array_equal(encoder.transform(X)[:, 20], X["x11"] / X["x3"])


@pytest.mark.parametrize("classes", [0, 2, 12])
def test_a_pair_of_categories_is_found_and_named(random, classes):
    codes = categories(random, 1500, 6)
    y = random.normal(size=(8, 8))[codes["c1"], codes["c4"]] + 0.3 * random.normal(size=1500)
    y = pd.qcut(y, classes, labels=False).astype(str) if classes else y
    assert generated(as_text(codes).join(numbers(random, 1500, 4)), y)[0] == "c1 crossed with c4"


@pytest.mark.parametrize("classes", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_pure_noise_keeps_no_feature_in_9_runs_of_10(classes):
    kept = 0
    for random in map(np.random.default_rng, range(10)):
        X = numbers(random, 600, 8).join(as_text(categories(random, 600, 3)))
        kept += bool(generated(X, random.integers(2, size=600) if classes else random.random(600)))
    assert kept <= 1


def test_every_kind_is_found_and_the_levels_stay_last():
    X, y = homes()
    encoder = TableEncoder("ordinal", encoders="native", generate=6).fit(X, y)
    planted = {"price divided by area", "income minus the mean of its region"}
    assert planted | {"city crossed with sold weekday"} <= set(encoder.generated_)
    names = list(encoder.get_feature_names_out())
    assert names[9:] == [*encoder.generated_, "city", "region"]
    found = encoder.transform(X)[:, names.index("income minus the mean of its region")]
    assert_allclose(found, X["income"] - X.groupby("region")["income"].transform("mean"), atol=0.05)
    assert len(TableEncoder(encoders="native", generate=1).fit(X, y).generated_) == 1


@pytest.mark.slow
def test_a_product_is_found_in_a_wide_table(random):
    X = numbers(random, 600, 150)
    y = X["x70"] * X["x140"] + 0.3 * random.normal(size=600)
    assert generated(X, y)[0] == "x70 times x140"


def test_what_has_no_finite_value_is_missing(random):
    X = numbers(random, 800, 3)
    y = X["x0"] / X["x1"]
    X = X.mask(random.random(X.shape) < 0.03)
    new = pd.DataFrame([[1, 0, 1], [0, 0, 1], [np.nan, 1, 1], [1, 1e-9, 1]], columns=X.columns)
    for_trees = TableEncoder("ordinal", generate=1).fit(X, y).transform(new)
    assert_allclose(for_trees[:, -1], [np.nan, np.nan, np.nan, 1e9])
    *missing, huge = TableEncoder(generate=1).fit(X, y).transform(new)[:, -1]
    assert missing == [0, 0, 0] and 5 < huge < 20


def test_a_cross_never_shows_a_row_its_own_target(random):
    codes = categories(random, 1500, 2, levels=12)
    noise = random.normal(size=1500)
    signal = 2 * random.normal(size=(12, 12))[codes["c0"], codes["c1"]]
    y = signal + noise
    encoder = TableEncoder("ordinal", generate=1)
    cross_fitted = encoder.fit_transform(as_text(codes), y)[:, 0] - signal
    in_sample = encoder.transform(as_text(codes))[:, 0] - signal
    assert abs(np.corrcoef(cross_fitted, noise)[0, 1]) < 0.15 < np.corrcoef(in_sample, noise)[0, 1]


@pytest.mark.slow
def test_weights_decide_which_rows_the_features_serve(random):
    X, is_heavy = numbers(random, 1200, 4), random.random(1200) < 0.5
    y = np.where(is_heavy, X["x0"] / X["x1"], X["x2"] / X["x3"])
    for heavy, name in ((is_heavy, "x0 divided by x1"), (~is_heavy, "x2 divided by x3")):
        assert generated(X, y, sample_weight=np.where(heavy, 1, 1e-3))[0] == name


def test_a_cross_that_only_names_the_groups_is_not_kept(random):
    codes = categories(random, 3000, 2, levels=14)
    group = 14 * codes["c0"] + codes["c1"]
    y = random.normal(size=196)[group] + 0.3 * random.normal(size=3000)
    assert generated(as_text(codes), y) == ["c0 crossed with c1"]
    assert generated(as_text(codes), y, groups=group) == []


def test_copies_of_rows_confirm_nothing(random):
    X = as_text(categories(random, 300, 4, levels=30)).join(numbers(random, 300, 2))
    assert generated(pd.concat([X] * 5), np.tile(random.normal(size=300), 5)) == []


def test_in_time_a_feature_must_gain_in_the_latest_rows(random):
    codes, time = categories(random, 2000, 2), np.arange(2000)
    y = random.normal(size=(8, 8))[codes["c0"], codes["c1"]] * (time < 1500)
    y += 0.3 * random.normal(size=2000)
    assert generated(as_text(codes), y) == ["c0 crossed with c1"]
    assert generated(as_text(codes), y, groups=Groups(time, is_time=True)) == []


def test_tables_with_nothing_to_search_get_no_features(random):
    X, y = numbers(random, 300, 3), random.normal(size=300)
    assert generated(X[:30], y[:30]) == generated(X[["x0"]], y) == generated(X, 0 * y) == []
    assert generated(X, np.arange(300) == 0) == generated(X.assign(x0=np.nan, x1=1.0), y) == []


def test_bad_requests_are_refused(random):
    with pytest.raises(InputError, match="generate needs y"):
        TableEncoder(generate=2).fit(numbers(random, 200, 2))
    with pytest.raises(InputError, match="generate"):
        TableEncoder(generate=-1).fit(numbers(random, 200, 2), np.arange(200))


@pytest.mark.parametrize("encoding", ["one-hot", "ordinal"])
def test_a_model_with_generated_features_saves_and_exports(random, tmp_path, encoding):
    X, y = homes()
    last = torchml.Ridge() if encoding == "one-hot" else torchml.DecisionTreeRegressor()
    model = make_pipeline(TableEncoder(encoding, encoders="native", generate=6), last).fit(X, y)
    new = with_surprises(X[:300], random)
    new.loc[:5, "area"] = 0, 0, 0, 1e-9, 1e-9, 1e-9
    torchml.save(model, tmp_path / "model")
    loaded = torchml.load(tmp_path / "model")
    assert len(loaded[0].generated_) >= 3
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert_served_alike(loaded, new)


@pytest.mark.slow
def test_each_fold_finds_features_that_help_a_linear_model():
    plain, helped = (
        torchml.cross_validate(
            make_pipeline(TableEncoder(generate=count), torchml.Ridge()), *homes(), cv=2
        )["test_score"].mean()
        for count in (0, 6)
    )
    assert plain < 0.8 and helped > 0.9


@pytest.mark.cuda
def test_a_gpu_finds_the_same_features():
    X, y = homes(400)
    X = X[["price", "area", "city", "income"]]
    y = X["price"] / X["area"]
    found, wanted = (TableEncoder(generate=1, device=d).fit(X, y) for d in ("cuda", "cpu"))
    assert found.generated_ == wanted.generated_ == ["price divided by area"]
    assert_allclose(found.transform(X), wanted.transform(X), atol=1e-9)
