import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import torchml
from torchml import FeatureBuilder
from torchml.core.errors import InputError
from torchml.core.warnings import DataWarning

NAN = np.nan
TABLE = pd.DataFrame(
    {
        "a": [1, 2, NAN, 4],
        "Lot Area": [10, 0, 30, 40],
        "class": ["Tile", "slate", None, "it's = x"],
        "new": [True, False, True, False],
        "sold": ["2024-02-29 13:30", "2023-12-31 00:00", None, "1969-12-31 23:59"],
    }
)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a + `Lot Area` * 2 - 1", [20, 1, NAN, 83]),
        ("-(a + 1e1) / lot_area", [-1.1, NAN, NAN, -0.35]),
        ("a >= 2", [0, 1, NAN, 1]),
        ("1 < a <= 2.", [0, 1, NAN, 0]),
        ("a = 2 OR lot_area > 20", [0, 1, 1, 1]),
        ("a != 2 and lot_area < 20", [1, 0, 0, 0]),
        ("a not in [1, 4]", [0, 1, NAN, 0]),
        ("a is missing or class is not missing and not new", [0, 1, 1, 1]),
        ("class == 'tile'", [1, 0, 0, 0]),
        ('class != "it\'s = x"', [1, 1, 1, 0]),
        ("class in ['slate', 'TILE']", [1, 1, 0, 0]),
        ("(new == true) * a", [1, 0, NAN, 0]),
        ("sold >= '2024-01-01'", [1, 0, NAN, 0]),
        ("(sold - '2023-12-31') * (a < 3)", [60.5625, 0, NAN, 0]),
    ],
)
def test_formulas_give_the_values_worked_by_hand(formula, expected):
    assert_allclose(FeatureBuilder(formulas={"f": formula}).fit_transform(TABLE)["f"], expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("open('made', 'w')", "Cannot read"),
        ("a.real", "Cannot read"),
        ("a ** 2", "Cannot read"),
        ("[a for a in a]", "Cannot read"),
        ("Lot Area + 1", "backticks"),
        ("(" * 400 + "a" + ")" * 400, "Cannot read"),
        ("a" + "+a" * 300, "steps in a row"),
        ("a" + "+a" * 660, "more than 100 steps in a row"),
        ("a" + "*a" * 999, "more than 100 steps in a row"),
        ("a" * 3000, "at most 2,000"),
        ("1 + 2", "names no column"),
        ("lot_aera", "Did you mean 'Lot Area'"),
        ("class + 1", "'class' holds categories"),
        ("class == tile", "in 'quotes'"),
        ("sold > '01/02/2024'", "nor a date"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused_and_never_run(formula, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        FeatureBuilder(formulas={"f": formula}).fit(TABLE)
    assert not list(tmp_path.iterdir())


def test_date_parts_and_cycles():
    builder = FeatureBuilder(
        dates={"sold": ["year", "quarter", "dayofyear", "weekday", "weekend", "minute"]},
        cycles={"a": 4, "sold": "day"},
    )
    found = builder.fit_transform(TABLE)
    assert list(found) == list(builder.get_feature_names_out())
    expected = [
        [2024, 1, 60, 3, 0, 30],
        [2023, 4, 365, 6, 1, 0],
        [NAN] * 6,
        [1969, 4, 365, 2, 0, 59],
    ]
    assert_array_equal(found.iloc[:, 5:11], expected)
    assert_array_equal(found[["a 4 sin", "a 4 cos"]], [[1, 0], [0, -1], [NAN, NAN], [0, 1]])
    assert_allclose(found["sold day cos"][:2], [np.cos(np.pi * 13.5 / 12), 1])


def test_sparse_and_unseen_levels_are_pooled_by_the_counts_at_fit():
    frame = pd.DataFrame(
        {"roof": ["tile"] * 50 + ["slate"] * 49 + [None], "zone": [1] * 97 + [2, 3, 4]}
    )
    builder = FeatureBuilder(pool=["roof", "zone"]).fit(frame)
    new = pd.DataFrame({"roof": ["slate"] * 60 + ["tile", "glass", None], "zone": [1.0] * 62 + [7]})
    found = builder.transform(new).tail(4)
    assert found["roof"].tolist()[:3] == ["Other", "tile", "Other"] and found["roof"].isna().iloc[3]
    assert found["zone"].tolist() == ["1", "1", "1", "Other"]
    assert set(FeatureBuilder(pool=True, min_rows=49).fit_transform(frame)["roof"].dropna()) == {
        "tile",
        "slate",
    }


def test_levels_are_pooled_by_a_mapping_and_a_misspelt_one_is_doubted():
    frame = pd.DataFrame({"wall": ["Wood Siding", "wood shingle", "Brick"]})
    builder = FeatureBuilder(pool={"wall": {"Wood": ["wood siding", "Wood Shingle", "Brik"]}})
    assert builder.fit_transform(frame)["wall"].tolist() == ["Wood", "Wood", "Brick"]
    assert "Did you mean 'Brick'" in builder.log_.query("step == 'doubt'")["message"].item()


def test_dropped_columns_are_not_needed_in_new_rows(random):
    frame = pd.DataFrame(
        {"id": range(30), "one": 1, "x": random.normal(size=30), "z": 2.0, "key": range(30)}
    )
    builder = FeatureBuilder(formulas={"f": "x * z"}, keep=["key"]).fit(frame)
    assert list(builder.transform(frame[["z", "key", "x"]])) == ["x", "key", "f"]
    with pytest.raises(InputError, match="no column 'z'"):
        builder.transform(frame[["x", "key"]])
    assert list(FeatureBuilder().fit_transform(frame[["id"]])) == ["id"]


@pytest.fixture
def sales(random):
    frame = pd.DataFrame({"shop": np.repeat(list("abc"), 20), "day": np.tile(np.arange(20), 3)})
    return frame.assign(sales=random.normal(size=60)).sample(frac=1, random_state=0)


def lagging():
    return FeatureBuilder(lags={"sales": [1, 3]}, rolling={"sales": 4}, time="day", series="shop")


def test_lags_equal_those_of_pandas_in_any_order_of_rows(sales):
    found = lagging().fit_transform(sales[["shop", "day"]], sales["sales"]).sort_index()
    by_shop = sales.sort_index().groupby("shop")["sales"]
    assert "sales" not in found
    assert_allclose(found["sales lag 3"], by_shop.shift(3))
    means = by_shop.transform(lambda own: own.shift().rolling(4, min_periods=1).mean())
    assert_allclose(found["sales mean of last 4"], means)


@pytest.mark.parametrize(
    "times",
    [
        *(pd.date_range("2024-01-01", periods=40, freq=f) for f in ("h", "B", "W", "ME", "QS")),
        np.arange(40) * 0.1 + 2000,
    ],
    ids=["hours", "weekdays", "weeks", "months", "quarters", "tenths"],
)
def test_lags_count_time_where_rows_are_missing(times):
    whole = pd.DataFrame({"t": times, "v": np.arange(40.0)})
    frame = whole.drop(range(20, 25))
    found = FeatureBuilder(lags={"v": [1, 7]}, rolling={"v": 3}, time="t").fit_transform(frame)
    values = frame["v"].reindex(whole.index)
    assert_array_equal(found["v lag 1"], values.shift(1)[frame.index])
    assert_array_equal(found["v lag 7"], values.shift(7)[frame.index])
    means = values.shift().rolling(3, min_periods=1).mean()
    assert_allclose(found["v mean of last 3"], means[frame.index])


@pytest.mark.parametrize("times", [[0, 2, 4, 6, 8, 10], [0, 1, 3, 6, 8, 10]])
def test_lags_long_after_training_are_missing_with_a_warning(times):
    builder = FeatureBuilder(lags={"v": 1}, rolling={"v": 2}, time="t")
    found = builder.fit_transform(pd.DataFrame({"t": times, "v": range(6)}))
    assert_array_equal(found["v lag 1"], [NAN, 0, 1, 2, 3, 4])
    assert builder.transform(pd.DataFrame({"t": [12], "v": 9})).iloc[0, 2:].tolist() == [5, 4.5]
    with pytest.warns(DataWarning, match="'t', these rows do not follow on"):
        late = builder.transform(pd.DataFrame({"t": [70, 72], "v": 9}))
    assert_array_equal(late.iloc[:, 2:], [[NAN, NAN], [9, 9]])


def test_no_row_sees_its_own_time_or_a_later_one(sales):
    sales = pd.concat([sales, sales.assign(sales=sales["sales"] + 1)], ignore_index=True)
    spoilt = sales.assign(sales=sales["sales"].mask(sales["day"] >= 12, 1e6))
    one, other = (lagging().fit_transform(f[["shop", "day"]], f["sales"]) for f in (sales, spoilt))
    assert_array_equal(*(found[found["day"] <= 12].iloc[:, 2:] for found in (one, other)))
    assert (other[other["day"] == 13]["sales lag 1"] == 1e6).all()


def test_a_saved_model_keeps_the_history_that_new_rows_need(sales, tmp_path):
    past, future = sales[sales["day"] < 15], sales[sales["day"] >= 15]
    model = make_pipeline(lagging(), torchml.DecisionTreeRegressor())
    torchml.save(model.fit(past[["shop", "day"]], past["sales"]), tmp_path / "model")
    builder = torchml.load(tmp_path / "model")[0]
    whole = lagging().fit_transform(sales[["shop", "day"]], sales["sales"]).loc[future.index]
    assert_allclose(builder.transform(future).iloc[:, 2:], whole.iloc[:, 2:])
    blind = builder.transform(future[["shop", "day"]])
    assert_allclose(blind["sales lag 1"], whole["sales lag 1"].where(whole["day"] == 15))
    assert_allclose(blind["sales lag 3"], whole["sales lag 3"].where(whole["day"] < 18))
    assert builder.transform(future.assign(shop="new")[:1]).iloc[0, 2:].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": {"a": 1}}, "need the column of times"),
        ({"lags": {"a": 0}, "time": "Lot Area"}, "lags of 'a' must be a whole number from 1"),
        ({"lags": {"a": 1}, "time": "sold"}, "'sold' has no value in row 2"),
        ({"rolling": {"class": 2}, "time": "Lot Area"}, "'class' does not hold numbers"),
        ({"series": "class"}, "give lags or rolling"),
        ({"dates": {"a": "year"}}, "'a' does not hold dates"),
        ({"dates": {"sold": "mnth"}}, "Did you mean 'month'"),
        ({"cycles": {"a": 0}}, "cycle of 'a' must be a number"),
        ({"formulas": {"a": "a + 1"}}, "'a' needs a name that no other column has"),
        ({"pool": {"class": {"Tile": "roof"}}}, "list of its members"),
        ({"drop": list(TABLE)}, "No columns are left"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        FeatureBuilder(**options).fit(TABLE)


def test_spellings_that_the_table_keeps_apart_stay_apart():
    builder = FeatureBuilder(
        indicators={"mixed": "gene == 'Aa'", "any": "gene == 'a a'"},
        pool={"gene": {"dominant": ["AA", "Aa"], "recessive": ["aa"]}},
    )
    found = builder.fit_transform(pd.DataFrame({"gene": ["AA", "Aa", "aa"]}))
    assert found["mixed"].tolist() == [0, 1, 0] and found["any"].tolist() == [1, 1, 1]
    assert found["gene"].tolist() == ["dominant", "dominant", "recessive"]


@pytest.mark.parametrize(
    "step", [FeatureBuilder(formulas={"f": "a + 1"}), torchml.TableCleaner(missing={"a": 1})]
)
def test_a_failed_fit_leaves_the_step_as_it_was(step):
    with pytest.raises(InputError):
        step.fit(TABLE[["new"]])
    with pytest.raises(NotFittedError):
        step.transform(TABLE)
    expected = step.fit_transform(TABLE)
    with pytest.raises(InputError):
        step.fit(TABLE[["new"]])
    pd.testing.assert_frame_equal(step.transform(TABLE), expected)


def test_the_deepest_formula_can_be_saved(tmp_path):
    torchml.save(FeatureBuilder(formulas={"f": "a" + "+a" * 100}).fit(TABLE), tmp_path / "model")
    assert_array_equal(torchml.load(tmp_path / "model").transform(TABLE)["f"], TABLE["a"] * 101)


def test_only_the_rows_asked_for_count_towards_a_pool():
    frame = pd.DataFrame({"roof": ["tile", "tile", "slate", "slate"]})
    columns = FeatureBuilder(pool=True, min_rows=2).fit_columns(frame, count_rows=np.arange(3))
    assert columns["roof"].tolist() == ["tile", "tile", "Other", "Other"]


@pytest.mark.parametrize(
    "times",
    [
        [202409, 202410, 202411, 202412, 202501, 202502],
        [20241228, 20241229, 20241230, 20241231, 20250101, 20250102],
    ],
)
def test_numbers_that_spell_months_or_days_are_stepped_by_the_calendar(times):
    table = pd.DataFrame({"when": times, "sold": np.arange(6.0)})
    builder = FeatureBuilder(lags={"sold": 1}, time="when").fit(table[:4])
    assert builder.transform(table[4:]).iloc[:, -1].tolist() == [3, 4]
