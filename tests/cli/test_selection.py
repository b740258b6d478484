"""The options of ``fit`` and ``predict`` that concern selection and uncertainty."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import torchml
from tests.cli.test_commands import FIT, predictions, run, table  # noqa: F401
from torchml.auto.search.checkpoints import Checkpoints

TWO = [*FIT, "--models", "ridge,lasso", "--json"]


def intervals(model, file):
    return pd.read_csv(io.StringIO(run("predict", model, file, "--interval", 0.9).stdout))


@pytest.mark.parametrize(
    ("options", "status"),
    [
        pytest.param(["--goal", 0.5], 0, marks=pytest.mark.slow),
        (["--goal", 0.999], 3),
        (["--goal", 1e6, "--metric", "mae", "--test-size", 0], 0),
        pytest.param(["--goal", 10, "--metric", "mae"], 3, marks=pytest.mark.slow),
    ],
)
def test_a_goal_sets_the_exit_status_and_the_files_are_still_written(options, status):
    assert ("is not met" if status else "is met") in run(*FIT, *options, status=status).stdout
    assert json.loads(Path("torchml-output/summary.json").read_text())["goal"]["met"] != bool(
        status
    )
    assert len(predictions("houses.csv")) == 150


def test_several_metrics_fit_a_narrow_terminal_and_predict_uses_the_threshold(table, monkeypatch):  # noqa: F811
    monkeypatch.setenv("COLUMNS", "80")
    is_high = (table["price"] > table["price"].quantile(0.8)) ^ (table.index % 9 == 0)
    table.assign(price=np.where(is_high, "dear", "fair")).to_csv("houses.csv", index=False)
    metrics = ["--metric", "F1,false_positive_rate_weighted,average_precision", "--metric", "brier"]
    shown = run(*FIT, *metrics, "--positive", "dear").stdout
    summary = json.loads(Path("torchml-output/summary.json").read_text())
    assert f"{summary['leaderboard'][0]['scores']['brier']['test_score']:.4f}" in shown
    assert "It predicts 'dear' from a probability of" in shown
    assert "…" not in shown
    found = predictions("houses.csv")
    assert (found["probability_dear"].between(summary["threshold"], 0.5)).any()
    assert found["prediction"].eq("dear").equals(found["probability_dear"] >= summary["threshold"])
    refusal = run("predict", "torchml-output", "houses.csv", "--interval", 0.9, status=2)
    assert "predicts classes" in refusal.stderr


def test_predict_adds_the_intervals_of_any_model_that_has_them(table):  # noqa: F811
    run(*FIT, "--log-target")
    known = table.dropna(subset="price")
    X, y, tree = known.drop(columns="price"), known["price"], torchml.DecisionTreeRegressor()
    torchml.save(torchml.ConformalRegressor(tree).fit(X, y), "conformal")
    for path in ("torchml-output/model.safetensors", "conformal"):
        found = intervals(path, "houses.csv")
        assert list(found) == ["prediction", "lower", "upper"]
        assert_allclose(found[["lower", "upper"]], torchml.load(path).predict_interval(table))
    torchml.save(tree.fit(X, y), "tree")
    for path, level, message in [
        ("tree", 0.9, "gives no intervals"),
        ("conformal", 90, "--interval must be a number in (0, 1)"),
        ("torchml-output", 0.9999, "needs at least 9,999"),
    ]:
        assert message in run("predict", path, "houses.csv", "--interval", level, status=2).stderr


def test_predict_warns_of_a_category_that_it_never_saw(table):  # noqa: F811
    run(*FIT)
    assert run("predict", "torchml-output", "houses.csv").stderr.count("'roof'") == 0
    table.loc[3, "roof"] = "tiel"
    table.to_csv("houses.csv", index=False)
    warning = run("predict", "torchml-output", "houses.csv").stderr
    assert "'roof' was not seen in training: 1, the first 'tiel' in line 5" in warning


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--log-target"]], ids=["plain", "log"])
def test_intervals_cover_held_out_california_rows(options, data):
    rows = pd.read_csv(data / "california_housing.csv.gz").sample(frac=1, random_state=0)
    rows[4000:].to_csv("old.csv", index=False)
    rows[:4000].to_csv("new.csv", index=False)
    run("fit", "old.csv", "--target", "median_house_value", "--models", "ridge", *options)
    found, truth = intervals("torchml-output", "new.csv"), rows["median_house_value"][:4000].values
    assert 0.88 <= ((found["lower"] <= truth) & (truth <= found["upper"])).mean() <= 0.92


@pytest.fixture
def interrupted(monkeypatch):
    real = Checkpoints.write

    def write(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "write", write)
        assert "Kept 'lasso', 'ridge' in torchml-output" in run(*TWO, status=130).stderr
    return Path("torchml-output/lasso.torchml-checkpoint")


def test_the_same_command_resumes_and_ends_as_if_never_interrupted(interrupted, monkeypatch):
    fits, real = [], torchml.Lasso._fit_batch

    def fit_batch(self, batch):
        fits.append(len(batch.folds) * len(batch.candidates))
        return real(self, batch)

    monkeypatch.setattr(torchml.Lasso, "_fit_batch", fit_batch)
    resumed = json.loads(run(*TWO).stdout)
    fits_left = sum(fits)
    assert not interrupted.exists()
    fresh = json.loads(run(*TWO).stdout)
    assert (resumed["resumed"], fresh["resumed"]) == (["lasso", "ridge"], [])
    assert sum(fits) - fits_left == fits_left + 12 * fresh["folds"]  # the first stride of its path
    assert resumed["warnings"] == fresh["warnings"]
    for ours, theirs in zip(resumed["leaderboard"], fresh["leaderboard"], strict=True):
        assert ours["params"] == theirs["params"]
        assert ours["scores"]["mae"] == pytest.approx(theirs["scores"]["mae"])


@pytest.mark.parametrize(
    "change", [pytest.param("cell", marks=pytest.mark.slow), "option", "damage"]
)
def test_a_checkpoint_is_not_used_after_a_change(change, interrupted, table):  # noqa: F811
    if change == "cell":
        table.loc[0, "sold"] += pd.Timedelta(days=1)
        table.to_csv("houses.csv", index=False)
    if change == "damage":
        interrupted.write_bytes(interrupted.read_bytes()[:-8] + bytes(8))
    options = ["--metric", "mae"] * (change == "option")
    assert json.loads(run(*TWO, *options).stdout)["resumed"] == ["ridge"] * (change == "damage")


def test_a_config_file_gives_a_family_its_options():
    Path("steps.toml").write_text("[models.boosting]\nmonotonic_cst = { area = -1 }\n")
    given = "fit", "houses.csv", "--target", "price", "--config", "steps.toml", "--effort", "Quick"
    summary = json.loads(run(*given, "--json").stdout)
    assert {row["model"] for row in summary["leaderboard"]} == {"boosting", "baseline"}
    assert (summary["effort"], summary["folds"]) == ("quick", 5)
    rows = torchml.read_table("houses.csv")
    model = torchml.load("torchml-output")
    assert (model.predict(rows.assign(area=200)) <= model.predict(rows.assign(area=50))).all()
    assert "which --models leaves out" in run(*given, "--models", "ridge", status=2).stderr
