"""A few rows, in any form, get what they would as part of a long frame."""

import datetime
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge as ForeignRidge
from sklearn.pipeline import make_pipeline

import torchml as tm
from torchml.auto.ensemble.blend import Blend
from torchml.core.errors import InputError
from torchml.core.warnings import collecting
from torchml.preprocess.unusual_cells import find_unusual_cells
from torchml.table.records import FEW_ROWS, NotPlainError, Records
from torchml.table.schema import Schema

ROWS = 240
PARIS = pd.Timestamp("2021-07-01 12:30", tz="Europe/Paris")
ODD_CELLS = {
    "area": [
        None,
        np.nan,
        pd.NA,
        "",
        "n/a",
        "12",
        "-3.250",
        "1.234",
        " 7 ",
        "$1,200",
        999,
        1e6,
        True,
    ],
    "roof": [None, "", "TILE", " tile", "sl-ate", "glass", "unknown", 3, "NA"],
    "grade": [None, "LOW", "superb"],
    "zone": [None, "20", 20.0, "020", 20.5, 77, "x"],
    "postcode": [None, 1040, "1040", 1040.0],
    "lift": [None, 1, "true", "no", 0.0],
    "sold": [
        *(None, pd.NaT, "", "2021-03-04", "2021-03-04T05:06", "2021-03-04 05:06:07.25"),
        *("1850-01-01", "4 March 2021", datetime.date(2050, 1, 2), np.datetime64("2021-05-05")),
    ],
    "seen": [None, "2021-03-28T01:30:00Z", "2021-03-28T03:30:00+02:00", PARIS],
    "tags": [None, "", "pool|shed", "sauna", ["pool", "shed"]],
}


def houses():
    random = np.random.default_rng(0)
    days = pd.to_timedelta(random.integers(0, 20_000, ROWS), unit="h")
    tags = ["pool", "shed", "lawn", "deck", "well", "barn", "pond"]
    X = pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "area": np.where(random.random(ROWS) < 0.1, np.nan, random.uniform(30, 99, ROWS)),
            "roof": random.choice(["tile", "Tile", "slate", "unknown", None], ROWS),
            "grade": random.choice(["low", "mid", "high"], ROWS),
            "zone": random.choice([10, 20, 2**60 + 1], ROWS),
            "postcode": random.choice(["01040", "02134", "10453"], ROWS),
            "lift": random.random(ROWS) < 0.5,
            "sold": pd.Timestamp("2020-01-01") + days,
            "seen": PARIS + days,
            "tags": ["|".join(random.choice(tags, 3, replace=False)) for _ in range(ROWS)],
        }
    )
    y = X["area"].fillna(60) / 9 + 4 * (X["roof"] == "slate") + 2 * X["lift"] + X["sold"].dt.month
    return X, y + X["seen"].dt.hour / 5 + (X["zone"] == 20) + random.normal(size=ROWS)


X, Y = houses()


def automatic(y=Y, **options):
    cleaner = tm.TableCleaner(
        missing={"area": 999, "roof": "unknown"}, orders={"grade": ["low", "mid", "high"]}
    )
    options = {"models": ["ridge"], "clean": cleaner, "categorical": ["zone"]} | options
    return tm.AutoModel(folds=2, test_size=0, effort="quick", **options).fit(X, y)


def blended():
    """A model whose members are of every kind, and share some encoders but not all."""
    model = automatic()
    encoders = {"tags": "native", "zone": "target", "roof": "svd", "postcode": "ids"}
    members = [
        (tm.TableEncoder(), tm.Ridge()),
        (tm.TableEncoder(), tm.KNeighborsRegressor()),
        (tm.TableEncoder("ordinal"), tm.GradientBoostingRegressor(n_estimators=20)),
        (tm.TableEncoder("ordinal", encoders=encoders), tm.RandomForestRegressor(3)),
        (tm.TableEncoder(encoders={"tags": "multi-hot"}, sparse_output=True), tm.Lasso(0.01)),
        (tm.TableEncoder(), ForeignRidge()),
        (tm.TableEncoder("ordinal"), tm.TabularNetRegressor(max_iter=1, n_members=1)),
    ]
    steps, named = model.best_estimator_.steps, enumerate(members)
    blend = Blend([(str(n), make_pipeline(*own)) for n, own in named], [1 / 7] * 7)
    steps[-2:] = [("model", blend.fit(model.best_estimator_[:-2].transform(X), Y))]
    return model


@pytest.fixture(scope="module")
def ensemble():
    return blended()


@pytest.fixture(scope="module")
def odd_rows():
    usual = X.head(max(map(len, ODD_CELLS.values()))).to_dict("records")
    return [usual[n] | {name: cell} for name in ODD_CELLS for n, cell in enumerate(ODD_CELLS[name])]


def as_long_frame(rows):
    """The rows, repeated until they are too many to be read one cell at a time."""
    return pd.DataFrame(rows * (FEW_ROWS // len(rows) + 1), dtype=object)


def assert_rows_agree(predict, rows):
    expected = predict(as_long_frame(rows))[: len(rows)]
    np.testing.assert_allclose(np.concatenate(list(map(predict, rows))), expected, rtol=1e-6)
    np.testing.assert_allclose(predict(rows[:20]), expected[:20], rtol=1e-6)


def test_odd_cells_mean_the_same_alone_as_in_a_long_frame(ensemble, odd_rows):
    assert_rows_agree(ensemble.predict, odd_rows)


def test_members_that_share_work_predict_what_they_would_alone(ensemble):
    blend, table = ensemble.best_estimator_[-1], ensemble.best_estimator_[:-1].transform(X)
    assert [0, 1] in blend.state_.sharing[0]
    alone = np.mean([member.predict(table) for member in blend.estimators_], axis=0)
    np.testing.assert_allclose(ensemble.predict(X), alone, rtol=1e-12)


def test_probabilities_and_built_features_are_served_alike(odd_rows):
    features = tm.FeatureBuilder(
        formulas={"half": "area / 2"}, dates={"sold": ["quarter"]}, pool=["roof"]
    )
    model = automatic(Y.gt(Y.median()), features=features)
    assert_rows_agree(model.predict_proba, odd_rows[::2])


def test_each_plain_cell_is_read_as_its_column_would_be():
    schema, plain = Schema.learn(X, categorical=[4]), 0
    for column in schema.columns:
        for cell in [*X[column.name].head(3), *ODD_CELLS.get(column.name, ())]:
            try:
                value = column.read_cell(cell)
            except NotPlainError:
                continue
            plain += 1
            np.testing.assert_array_equal(value, column.read(pd.Series([cell], dtype=object))[0])
    assert plain > 70


def test_a_few_rows_get_the_warnings_of_their_frame(ensemble, odd_rows, monkeypatch):
    def found(rows):
        return {(own.column, own.reason, own.count) for own in find_unusual_cells(predictor, rows)}

    predictor, cases = ensemble.best_estimator_, [[row, row] for row in odd_rows]
    quickly = list(map(found, cases))
    with collecting() as warnings:
        ensemble.predict(odd_rows[0] | {"roof": "glass", "area": 1e6})
    assert "'1000000.0' in row 0" in str(warnings[0]) and "'glass' in row 0" in str(warnings[1])
    monkeypatch.setattr("torchml.table.records.FEW_ROWS", 0)
    assert quickly == list(map(found, cases)) and sum(map(bool, quickly)) > 25


def test_plain_rows_are_served_without_a_frame(monkeypatch):
    model, row = automatic(encoders={"tags": "native"}), X.iloc[3].to_dict()
    expected = model.predict(X)[3]
    monkeypatch.setattr(Records, "frame", None)
    assert model.predict(row | {"sold": row["sold"].isoformat()}) == pytest.approx([expected])


@pytest.mark.parametrize(
    "make",
    [
        automatic,
        lambda: make_pipeline(tm.TableCleaner(), tm.TableEncoder(), tm.Ridge()).fit(X, Y),
        lambda: make_pipeline(tm.TableEncoder().set_output(transform="pandas"), tm.Ridge()).fit(
            X, Y
        ),
        lambda: tm.DecisionTreeRegressor().fit(X, Y),
        lambda: tm.BaggingRegressor(tm.DecisionTreeRegressor(), 2).fit(X, Y),
        lambda: tm.StackingRegressor([("tree", tm.DecisionTreeRegressor())], cv=2).fit(X, Y),
        lambda: tm.ConformalRegressor(tm.DecisionTreeRegressor(), cv=2).fit(X, Y),
    ],
)
def test_every_form_of_a_row_gets_one_prediction(make):
    model = make()
    expected, row = model.predict(X)[:2], X.iloc[0]
    parsed = json.loads(X[:2].to_json(orient="records", date_format="iso", double_precision=15))
    for given in (row, row.to_dict(), X[:1], parsed[0], dict(reversed(parsed[0].items()))):
        np.testing.assert_allclose(model.predict(given), expected[:1], strict=True)
    for given in (parsed, X[:2].to_dict("list")):
        np.testing.assert_allclose(model.predict(given), expected, strict=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"area": "big"}, "'area' is one of numbers, but row 0 holds 'big'"),
        ({"area": np.inf}, "'area' holds infinity in row 0"),
        ({"area": 10**400}, "'area' holds a number past 1e308"),
        ({"sold": "2021-02-30"}, "'sold' is one of dates"),
        ({"sold": PARIS}, "'sold' has a time zone"),
        ({"seen": "2021-02-03"}, "'seen' has no time zone"),
        ({"area": ...}, "no column 'area'"),
    ],
)
def test_a_bad_row_is_refused_by_name(ensemble, change, message):
    row = {name: own for name, own in (X.iloc[0].to_dict() | change).items() if own is not ...}
    with pytest.raises(InputError, match=message):
        ensemble.predict(row)


def test_threads_share_a_model_and_keep_their_own_warnings(ensemble):
    def serve(model, number):
        with collecting() as warnings:
            prediction = model.predict(X.iloc[number].to_dict() | {"roof": f"new {number}"})
        return prediction.tolist(), list(map(str, warnings))

    expected = [serve(ensemble, number) for number in range(24)]
    shared = pickle.loads(pickle.dumps(ensemble))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(serve, [shared] * 24, range(24))) == expected
    assert all(f"'new {number}'" in own[1][0] for number, own in enumerate(expected))
