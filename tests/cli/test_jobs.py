"""Forecasts, prices, several targets and decisions, from a file to predictions."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import torchml
from tests.cli.test_commands import run


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(frame, options):
    frame.to_csv("table.csv", index=False)
    return json.loads(run("fit", "table.csv", "--out", "out", "--json", *options.split()).stdout)


def predict(frame, options="", model="out"):
    frame.to_csv("new.csv", index=False)
    return pd.read_csv(io.StringIO(run("predict", model, "new.csv", *options.split()).stdout))


def test_blank_targets_at_the_end_of_many_series_are_forecast(random):
    rows = [(day, shop) for day in pd.date_range("2024", periods=120) for shop in (7, 8, 9)]
    table = pd.DataFrame(rows, columns=["Day", "Shop"])
    usual = table["Shop"] * (10 + table["Day"].dt.weekday)
    table["Sold"] = (usual + random.normal(size=360)).where(table.index < 360 - 21)
    summary = fit(table, "--target sold --time day --group shop --horizon 7 --models ridge")
    assert (summary["horizon"], summary["season"], summary["split"]) == (7, 7, "forward in time")
    for given in (table, table[-21:].drop(columns="Sold")):
        found = predict(given, "--interval 0.9")[-21:]
        assert found["prediction"].to_numpy() == pytest.approx(usual[-21:].to_numpy(), abs=2)
        assert (found["upper"] - found["lower"]).between(2, 6).all()


def test_a_forecast_may_drop_its_time_and_its_series(random):
    table = pd.DataFrame(
        {"t": np.arange(200) // 2, "shop": ["a", "b"] * 100, "y": random.random(200)}
    )
    table["price"] = random.random(200)
    fit(table, "--target y --time t --group shop --drop shop --drop t --horizon 2 --models ridge")
    assert "shop" not in torchml.load("out").best_estimator_.prepared(table)


def test_evaluate_weighs_the_rows_as_the_fit_did(random, with_report):
    table = pd.DataFrame({"x": random.random(300), "w": np.tile([1, 1e-3], 150)})
    table["y"] = table["x"] + random.normal(size=300) * np.tile([0.05, 2], 150)
    fit(table, "--target y --weight w --models ridge")
    found = json.loads(run("evaluate", "out", "table.csv", "--json").stdout)["scores"]["r2"]
    expected = r2_score(table["y"], predict(table)["prediction"], sample_weight=table["w"])
    assert found["score"] == pytest.approx(expected)


def test_an_exposure_is_no_feature_and_multiplies_the_rate(random):
    table = pd.DataFrame({"old": random.random(400) < 0.5, "years": random.uniform(1, 9, 400)})
    table["claims"] = random.poisson(table["years"] * np.where(table["old"], 0.2, 0.6))
    table[:100].to_csv("test.csv", index=False)
    options = "--target claims --exposure years --models poisson --test-file test.csv"
    summary = fit(table[100:], options)
    assert (summary["task"], summary["metric"]) == ("regression", "poisson_deviance")
    assert torchml.load("out").feature_names_in_.tolist() == ["old"]
    found = predict(pd.DataFrame({"YEARS": [1, 10, 10], "old": [True, True, False]}))["prediction"]
    assert found[1] == pytest.approx(10 * found[0])
    assert found[1:].tolist() == pytest.approx([2, 6], rel=0.25)


def test_each_of_several_targets_has_its_columns(random):
    table = pd.DataFrame({"x": random.random(200)})
    table["a"], table["b"] = (table["x"] * k + random.normal(0, 0.1, 200) for k in (1, -50))
    fit(table, "--target b --target a --models ridge")
    found = predict(pd.DataFrame({"x": [0.5]}), "--interval 0.8").iloc[0]
    assert list(found.index) == [f"{k}_{t}" for t in "ba" for k in ("prediction", "lower", "upper")]
    assert found[["prediction_a", "prediction_b"]].tolist() == pytest.approx([0.5, -25], abs=0.05)
    assert "twice" in run("fit", "table.csv", "--target", "a", "--target", "A", status=2).stderr


def test_a_threshold_comes_from_a_rule_or_from_the_user(random):
    table = pd.DataFrame({"x": random.normal(size=600)})
    table["left"] = np.where(table["x"] + random.logistic(size=600) > 0, "yes", "no")
    saved = fit(table, "--target left --models ridge --costs 9,1")["threshold"]
    ruled = torchml.load("out").choose_threshold(min_precision=0.7).threshold
    assert saved < 0.3 < 0.5 < ruled
    for options, threshold in {
        "": saved,
        "--threshold 0.4": 0.4,
        "--min-precision 0.7": ruled,
    }.items():
        found = predict(table, options)
        assert ((found["prediction"] == "yes") == (found["probability_yes"] >= threshold)).all()
    assert "as in 200,15" in run("predict", "out", "new.csv", "--costs", "9", status=2).stderr


def test_choose_saves_a_runner_up_with_the_same_roles_and_features(houses):
    table = houses[0].assign(
        price=houses[1], w=np.arange(len(houses[1])) % 3 + 1.0, secret=houses[1]
    )
    Path("steps.toml").write_text('[formulas]\ntwice = "w * 2"')
    options = "--target price --models ridge,tree --weight w --drop secret --config steps.toml"
    tree = next(row for row in fit(table, options)["leaderboard"] if row["model"] == "tree")
    chosen = json.loads(run("choose", "out", "Tree", "table.csv", "--json").stdout)
    assert chosen["winner"] == "tree"
    assert chosen["leaderboard"][0]["params"] == tree["params"]
    assert chosen["leaderboard"][0]["test_score"] == pytest.approx(tree["test_score"])
    assert len(predict(table.drop(columns="secret"), model="out-tree")) == len(table)
    assert run("choose", "out", "tree", "table.csv", "--out", "out", status=2)
