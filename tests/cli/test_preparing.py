import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import torchml
from tests.cli.test_commands import run

FIT = ["fit", "rows.csv", "--target", "price", "--models", "ridge", "--folds", "3", "--json"]
CONFIG = """
drop = ["built"]

[rows]
keep = "area < 190"

[orders]
state = ["poor", "fair", "good"]

[formulas]
age = "2025 - built"

[indicators]
large = "area > 120"
"""


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, random):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(
        {
            "id": [f"{n:05}" for n in range(120)],
            "area": random.uniform(50, 200, 120).round(1),
            "built": random.integers(1950, 2020, 120),
            "roof": random.choice(["shake shingle", "tile"], 120),
            "state": random.choice(["poor", "fair", "good"], 120),
        }
    )
    frame["price"] = frame["area"] + 100 * (frame["area"] > 120) + 30 * (frame["roof"] == "tile")
    frame["price"] += frame["built"] - 1950 + random.normal(0, 5, 120)
    frame.to_csv("rows.csv", index=False)
    return frame


def fit(*options):
    return json.loads(run(*FIT, *options).stdout)


def output(*arguments):
    return pd.read_csv(io.StringIO(run(*arguments).stdout), dtype={"id": str})


def predict(frame, *options):
    frame.to_csv("new.csv", index=False)
    return run("predict", "torchml-output", "new.csv", *options)


def scores(summary):
    return [own[key] for own in summary["leaderboard"] for key in ("cv_score", "test_score")]


def test_a_messy_file_gives_the_clean_file_s_model_and_says_why(table):
    expected, clean = scores(fit("--drop", "id")), predict(table).stdout
    messy = table.assign(year=2024)
    messy.loc[::5, "roof"] = messy["roof"].replace(
        {"shake shingle": "Shake-Shingle", "tile": "TILE"}
    )
    messy.to_csv("rows.csv", index=False)
    assert_allclose(scores(fit()), expected)
    shown = run(*FIT[:-1]).stdout
    assert "Dropped 'id', which is an ID" in shown and "'TILE' became 'tile'" in shown
    found = predict(messy.drop(columns=["id", "year"]).replace({"TILE": "Tile."}))
    assert found.stdout == clean and not found.stderr
    kept = fit("--no-clean")
    assert not kept["cleaning"] and "id" in kept["encoders"]


def test_spellings_of_the_target_are_one_class_in_the_test_file_too(table):
    table["price"] = np.where(table["area"] > 120, "Yes", "No")
    table.loc[::9, "price"] = table["price"].str.lower()
    table[:90].to_csv("rows.csv", index=False)
    table[90:].assign(price=table["price"] + ".").to_csv("test.csv", index=False)
    summary = fit("--test-file", "test.csv")
    assert summary["positive"] == "Yes" and summary["leaderboard"][0]["test_score"] > 0.95


def test_a_target_whose_classes_differ_only_in_case_keeps_them(table):
    table.assign(price=np.where(table["area"] > 120, "a", "A")).to_csv("rows.csv", index=False)
    summary = fit()
    assert summary["positive"] == "a" and summary["leaderboard"][0]["test_score"] > 0.95


def test_no_clean_keeps_every_spelling_though_the_config_names_only_some(table):
    table.loc[::5, "roof"] = table["roof"].str.upper()
    table.to_csv("rows.csv", index=False)
    Path("steps.toml").write_text('as_written = ["state"]')
    prepared = output("prepare", "rows.csv", "--config", "steps.toml", "--no-clean")
    assert prepared["roof"].tolist() == table["roof"].tolist()


def test_a_config_gives_the_model_of_the_table_that_was_prepared_by_hand(table):
    rows = table[table["area"] < 190]
    by_hand = rows[["area", "roof"]].assign(
        state=rows["state"].map({"poor": 0, "fair": 1, "good": 2}),
        age=2025 - rows["built"],
        large=1.0 * (rows["area"] > 120),
    )
    model = torchml.AutoModel(models=["ridge"], folds=3).fit(by_hand, rows["price"])
    Path("steps.toml").write_text(CONFIG)
    assert_allclose(scores(fit("--config", "steps.toml")), scores(model.summary_))
    found = output("predict", "torchml-output", "rows.csv", "--keep", "id")
    assert found["id"].tolist() == table["id"].tolist() and list(found) == ["id", "prediction"]
    assert_allclose(found["prediction"][rows.index], model.predict(by_hand))
    prepared = output("prepare", "rows.csv", "--target", "price", "--config", "steps.toml")
    expected = by_hand.assign(price=rows["price"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(prepared, expected, check_dtype=False)


def test_duplicates_across_a_split_are_remarked_or_dropped(table):
    expected = fit()
    assert not any("copies" in warning for warning in expected["warnings"])
    pd.concat([table, table[:40]]).to_csv("rows.csv", index=False)
    assert any("copies of an earlier row: 40" in warning for warning in fit()["warnings"])
    assert scores(fit("--drop-duplicates", "--drop", "id")) == scores(expected)
    table.to_csv("rows.csv", index=False)
    table[:7].to_csv("test.csv", index=False)
    assert any(
        "(test rows: 7)" in warning for warning in fit("--test-file", "test.csv")["warnings"]
    )


def test_test_rows_do_not_say_which_classes_are_sparse(table):
    X = table[["area"]].assign(kind=["common"] * 70 + ["late"] * 50)
    model = torchml.AutoModel(models=["ridge"], folds=3, features=torchml.FeatureBuilder(pool=True))
    model.fit(X, table["price"], time=np.arange(120))
    assert set(model.best_estimator_[:2].transform(X)["kind"]) == {"common", "Other"}


def test_lags_need_the_time_and_forecast_from_the_saved_history(random):
    walk = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200)})
    walk["price"] = 50 * np.sin(np.arange(200) / 6) + random.normal(0, 1, 200)
    walk[:190].assign(other=random.normal(size=190)).to_csv("rows.csv", index=False)
    Path("steps.toml").write_text("[lags]\nprice = [1, 2]\n")
    assert "--time" in run(*FIT, "--config", "steps.toml", status=2).stderr
    summary = fit("--config", "steps.toml", "--time", "day", "--drop", "day")
    assert summary["leaderboard"][0]["test_score"] > 0.98
    future = walk[190:].assign(other=0.0)[::-1]
    found = pd.read_csv(io.StringIO(predict(future).stdout))["prediction"]
    assert_allclose(found, future["price"], atol=8)
    first = pd.read_csv(io.StringIO(predict(future[-1:].drop(columns="price")).stdout))
    assert_allclose(first["prediction"], found[-1:])


def test_predict_warns_of_new_classes_and_far_values_but_keeps_every_row(table):
    fit()
    new = pd.concat([table[:3]] * 2).assign(area=[100, 210, 5000, 100, 100, -900], roof="glass")
    found = predict(new)
    assert len(found.stdout.splitlines()) == 7
    assert "'roof' was not seen in training: 6, the first 'glass' in line 2" in found.stderr
    assert "'area' is far outside the training range" in found.stderr
    assert ": 2, the first '5000" in found.stderr


def test_cells_and_names_stay_text_in_csv_and_in_the_terminal(table):
    table = table.assign(roof=["=1+1", "[red]x", "[RED]X", "=1+1"] * 30, id="@x")
    table.rename(columns={"area": "=area"}).to_csv("rows.csv", index=False)
    found = run("prepare", "rows.csv")
    assert found.stdout.startswith("'=area,") and ",'=1+1," in found.stdout
    assert "'[red]x' became '[RED]X'" in found.stderr
    fit()
    assert (
        run("predict", "torchml-output", "rows.csv", "--keep", "id").stdout.count("\n'@x,") == 120
    )


def test_rows_without_a_header_are_matched_though_the_id_was_dropped(table):
    fit()
    expected = predict(table).stdout
    for rows in (table, table.drop(columns="price")):
        rows.to_csv("bare.csv", index=False, header=False)
        assert run("predict", "torchml-output", "bare.csv", "--no-header").stdout == expected


def test_line_ends_within_cells_survive(table):
    table.assign(roof=["a\rb", 'c\n"d"', None] * 40).to_csv("rows.csv", index=False, quoting=1)
    run("prepare", "rows.csv", "--out", "ready.csv")
    assert pd.read_csv("ready.csv")["roof"].fillna("").tolist() == ["a\rb", 'c\n"d"', ""] * 40


def test_prepare_writes_numbers_only_on_request(table):
    run("prepare", "rows.csv", "--target", "price", "--one-hot", "--out", "ready.parquet")
    ready = pd.read_parquet("ready.parquet")
    assert ready["roof=tile"].tolist() == (table["roof"] == "tile").tolist()
    assert set(ready.dtypes) == {np.dtype(float)} and "id" not in ready
    assert "one of the inputs" in run("prepare", "rows.csv", "--out", "rows.csv", status=2).stderr


def test_a_model_of_a_frame_takes_rows_by_position_with_the_dropped_columns(table):
    X = table[["area", "built"]].assign(row_id=range(120))[["row_id", "area", "built"]]
    model = torchml.AutoModel(models=["ridge"], folds=3, categorical=[]).fit(X, table["area"] > 120)
    assert model.n_features_in_ == 3 and list(model.feature_names_in_) == list(X)
    tensor = torch.tensor(X.to_numpy(float))
    assert model.predict(tensor).tolist() == model.predict(X).tolist()
    assert torch.equal(model.predict_proba(tensor), torch.tensor(model.predict_proba(X)))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[formula]\na = 'area'", "Unknown setting 'formula'. Did you mean 'formulas'"),
        ("[rows]\ndrop = ['id']", "'rows.drop'. It goes above the first [table]"),
        ("drop = 3", "drop takes a list or text"),
        ("drop = ['aera']", "Did you mean 'area'"),
        ("[kinds]\nid = 'colour'", "kind of 'id'"),
        ("[formulas\n", "line 1"),
        ("[formulas]\nx = 'price / area'", "'price' is the target"),
        ("[formulas]\nx = '__import__(\"os\").getcwd()'", "Cannot read"),
    ],
)
def test_a_mistake_in_the_config_is_named(config, message):
    Path("steps.toml").write_text(config)
    assert message in run(*FIT, "--config", "steps.toml", status=2).stderr


def test_ames_needs_no_drop_and_nothing_else_in_it_is_changed(data):
    found = run("prepare", data / "AmesHousing.tsv.gz", "--target", "SalePrice")
    table = pd.read_csv(io.StringIO(found.stdout), keep_default_na=False)
    assert table.shape == (2930, 80) and not {"Order", "PID"} & set(table)
    assert "became" not in found.stderr


def test_the_manual_s_config_runs(table, random):
    manual = (Path(__file__).parents[2] / "docs" / "cleaning.md").read_text(encoding="utf-8")
    Path("steps.toml").write_text(manual.split("```toml")[1].split("```")[0])
    texts = dict.fromkeys(["agent", "brand", "town", "kind"], table["roof"])
    numbers = dict.fromkeys(["zone", "floors", "facing", "rooms"], random.integers(1, 9, 120))
    days = pd.date_range("2024-01-01", periods=120)
    table = table.assign(
        **texts, **numbers, plot_no=range(120), sold=days, price=table["price"] * 99
    )
    table.to_csv("rows.csv", index=False)
    found = output(
        "prepare", "rows.csv", "--config", "steps.toml", "--time", "sold", "--target", "price"
    )
    assert found["age"].tolist() == (2024 - table["built"]).tolist()
    assert {"plot_no", "price lag 7", "facing 360 sin"} < set(found) and "built" not in found


def test_a_dropped_id_hides_no_duplicates_though_the_config_has_its_letters(table):
    pd.concat([table, table[:10].assign(id="copy")]).to_csv("rows.csv", index=False)
    Path("steps.toml").write_text('[formulas]\nwidth = "area / 10"\n')
    options = "--config", "steps.toml", "--drop", "id", "--drop-duplicates"
    assert len(output("prepare", "rows.csv", *options)) == len(table)
