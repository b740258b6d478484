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
    model = torchml.AutoModel(models=["ridge"], folds=3, encoders={"postcode": "svd"})
    torchml.save(model.fit(X, houses["price"][:400]), folder / "model.safetensors")
    return folder, model, new


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_with_the_target_it_scores_by_a_column_and_checks_a_goal(saved):
    folder, model, new = saved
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
    folder, _, new = saved
    new.drop(columns="price").assign(area=new["area"] * 10.76).to_csv("new.csv", index=False)
    shown = run("evaluate", folder, "new.csv", "--fail-on-drift", status=3).stdout
    assert "has drifted: 'area'" in shown
    assert "nothing is scored" in shown
    refused = run("evaluate", folder, "new.csv", "--goal", 0.5, status=2)
    assert "--goal needs the target" in refused.stderr


def test_vectors_are_written_by_level(saved):
    (folder, model, _), column = saved, "postcode"
    written = pd.read_csv(
        io.StringIO(run("vectors", folder, "--column", column).stdout), dtype={column: str}
    )
    pd.testing.assert_frame_equal(
        written.set_index(column), model.vectors(column), check_index_type=False
    )
    level = written[column][0]
    run("vectors", folder, "--column", column, "--nearest", level, "--count", 2, "--out", "a.csv")
    assert list(pd.read_csv("a.csv", dtype=str)[column]) == list(
        model.nearest(column, level, 2).index
    )


def test_another_kind_of_model_is_refused():
    torchml.save(torchml.Ridge().fit([[0], [1]], [0, 1]), "ridge.safetensors")
    refused = run("vectors", "ridge.safetensors", "--column", "x0", status=2)
    assert "holds no fitted AutoModel" in refused.stderr


def test_a_model_of_a_matrix_reads_its_target_beside_the_columns(random, with_report):
    X, y = random.normal(size=(80, 2)), random.normal(size=80)
    model = torchml.AutoModel(models=["ridge"], folds=2)
    torchml.save(model.fit(X, y), "model.safetensors")
    pd.DataFrame({"y": y, "x0": X[:, 0], "x1": X[:, 1]}).to_csv("new.csv", index=False)
    found = json.loads(run("evaluate", "model.safetensors", "new.csv", "--json").stdout)
    assert found["scores"]["r2"]["score"] == pytest.approx(model.score(X, y))
