"""``torchml evaluate`` and ``torchml vectors``."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import r2_score

import torchml
from tests.cli.test_commands import run
from torchml.table.examples import generate_houses


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model of the first 400 houses, and 300 more."""
    folder, houses = tmp_path_factory.mktemp("model"), generate_houses(700).dropna(subset="price")
    X, new = houses[:400].drop(columns="price"), houses[400:]
    column = (
        X.select_dtypes(exclude=["number", "datetime"]).nunique().loc[lambda n: n < 30].idxmax()
    )
    model = torchml.AutoModel(models=["ridge"], folds=3, encoders={column: "svd"})
    torchml.save(model.fit(X, houses["price"][:400]), folder / "model.safetensors")
    return folder, model, new, column


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_with_the_target_it_scores_by_a_column_and_checks_a_goal(saved):
    folder, model, new, _ = saved
    new = new.assign(Agent=["007", "012", ""] * (len(new) // 3) + [""] * (len(new) % 3))
    new.rename(columns={"price": "Price"}).to_csv("new.csv", index=False, sep=";")
    arguments = "evaluate", folder, "new.csv", "--by", "agent", "--goal"
    found = json.loads(run(*arguments, 0.999, "--json", "--fail-on-drift", status=3).stdout)
    expected = r2_score(new["price"], model.best_estimator_.predict(new))
    assert found["scores"]["r2"]["score"] == pytest.approx(expected)
    assert [own["segment"] for own in found["segments"]] == ["007", "012", "(missing)"]
    assert not any(own["drifted"] for own in found["drift"])
    assert "By agent" in Path(found["page"]).read_text()


def test_without_the_target_it_fails_only_on_drift(saved):
    folder, model, new, _ = saved
    column = model.background_.select_dtypes("number").nunique().idxmax()
    new.drop(columns="price").assign(**{column: new[column] * 1000}).to_csv("new.csv", index=False)
    shown = run("evaluate", folder, "new.csv", "--fail-on-drift", status=3).stdout
    assert f"has drifted: {column!r}" in shown
    assert "no target, so nothing is scored" in shown
    refused = run("evaluate", folder, "new.csv", "--goal", 0.5, status=2)
    assert "--goal needs the target" in refused.stderr


def test_vectors_are_written_by_level(saved):
    folder, model, _, column = saved
    written = pd.read_csv(io.StringIO(run("vectors", folder, "--column", column).stdout))
    pd.testing.assert_frame_equal(written.set_index(column), model.vectors(column))
    level = written[column][0]
    run("vectors", folder, "--column", column, "--nearest", level, "--count", 2, "--out", "a.csv")
    assert list(pd.read_csv("a.csv")[column]) == list(model.nearest(column, level, 2).index)


def test_another_kind_of_model_is_refused():
    torchml.save(torchml.Ridge().fit([[0], [1]], [0, 1]), "ridge.safetensors")
    refused = run("vectors", "ridge.safetensors", "--column", "x0", status=2)
    assert "holds no fitted AutoModel" in refused.stderr
