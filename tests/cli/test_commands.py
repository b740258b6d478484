import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import torchml
from torchml.cli.commands import app
from torchml.table.examples import generate_houses

QUICK = ["--models", "ridge", "--folds", "3"]
FIT = ["fit", "houses.csv", "--target", "price", *QUICK]
FAMILIES = {"linear", "lasso", "ridge", "elastic-net", "forest", "boosting", "ensemble", "baseline"}

NOT_ON_WINDOWS = pytest.mark.skipif(os.name == "nt", reason="Windows words this error otherwise")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = generate_houses(150)
    frame.to_csv("houses.csv", index=False)
    return frame


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def in_a_process(*arguments):
    command = [sys.executable, "-m", "torchml", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def predictions(file):
    return pd.read_csv(io.StringIO(run("predict", "torchml-output", file).stdout))


@pytest.mark.slow
def test_the_example_is_fitted_and_then_predicted_in_a_fresh_process():
    shown = run("fit", "--example", "houses", "--folds", 3)
    assert "generated data" in shown.stderr
    assert "refitted on all 594 rows" in shown.stdout
    assert set(shown.stdout.split()) >= FAMILIES
    output = in_a_process(*shown.stdout.split()[-3:])
    expected = torchml.load("torchml-output/model.safetensors").predict(generate_houses())
    assert_allclose(pd.read_csv(io.StringIO(output))["prediction"], expected)


def test_json_is_all_that_is_printed_and_equals_the_summary_file(with_report):
    summary = json.loads(
        run("fit", "--example", "breast-cancer", "--models", "linear", "--folds=3", "--json").stdout
    )
    assert summary == json.loads(Path("torchml-output/summary.json").read_text())
    assert (summary["metric"], summary["rows"]) == ("roc_auc", {"train": 455, "test": 114})
    assert summary["leaderboard"][0]["params"] == {"C": "inf"}
    assert "of the breast-cancer example" in Path("torchml-output/report.html").read_text("utf-8")
    result = predictions("torchml-output/example.csv")
    assert list(result) == ["prediction", "probability_benign", "probability_malignant"]


def test_new_rows_are_read_by_the_saved_schema(table):
    table.to_csv("houses.csv", index=False, date_format="%d/%m/%Y")
    run(*FIT)
    row = int(((table["sold"].dt.day < 12) & (table["postcode"] == "10453")).argmax())
    alone = table.iloc[[row], ::-1].drop(columns="price").rename(columns=str.upper)
    alone.to_csv("one.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    assert predictions("one.csv").iloc[0, 0] == pytest.approx(
        predictions("houses.csv").iloc[row, 0]
    )


@pytest.mark.parametrize(
    ("option", "column", "split", "is_feature"),
    [
        ("--group", "postcode", "grouped", False),
        ("--time", "sold", "forward in time", True),
        ("--weight", "bedrooms", "shuffled", False),
        ("--drop", "roof", "shuffled", False),
    ],
)
def test_a_column_takes_its_role(option, column, split, is_feature):
    assert json.loads(run(*FIT, option, column, "--json").stdout)["split"] == split
    assert (
        column in torchml.load("torchml-output/model.safetensors").feature_names_in_
    ) == is_feature


def test_a_test_file_is_scored_and_never_trained_on():
    test = generate_houses(80, seed=1).dropna(subset="price")
    test.to_csv("test.csv", index=False)
    summary = json.loads(run(*FIT, "--test-file", "test.csv", "--json").stdout)
    assert summary["rows"] == {"train": summary["refitted_on_rows"], "test": len(test)}
    expected = torchml.metrics.r2_score(test["price"], predictions("test.csv")["prediction"])
    assert summary["leaderboard"][0]["test_score"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["0", "1", ""], []),
        (["10%", "20%"], []),
        (["0.5", "1", "None"], ["--task", "classification"]),
    ],
)
def test_classes_come_back_as_the_file_spells_them(labels, task, table):
    table.assign(price=np.resize(labels, len(table))).to_csv("houses.csv", index=False)
    run(*FIT, *task)
    assert list(predictions("houses.csv"))[1:] == [f"probability_{c}" for c in labels if c]


def test_an_unnamed_row_number_is_no_feature_and_empty_rows_are_reported(table):
    Path("houses.csv").write_text(
        table.to_csv(lineterminator="\n").replace("\n7,", "\n,,,,,,,,,\n7,")
    )
    assert "numbers the rows" in run(*FIT).stderr
    model = torchml.load("torchml-output/model.safetensors")
    assert "column 1" not in model.feature_names_in_
    assert any("numbers the rows" in warning for warning in model.summary_["warnings"])
    assert "empty: 1, the first in line 9" in run("predict", "torchml-output", "houses.csv").stderr


def test_users_text_stays_text(table):
    table["[red]\x1b[2J"] = np.where(table["area"] > 130, "=1+1", "[bold]")
    table.to_csv("houses.csv", index=False)
    shown = run("fit", "houses.csv", "--target", "[red]\x1b[2J", *QUICK).stdout
    assert r"[red]\x1b[2J" in shown
    assert set(predictions("houses.csv")["prediction"]) == {"'=1+1", "[bold]"}


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (None, ["--drop", "prise"], "Did you mean 'price'?"),
        (None, ["--seed", "1", "--seed", "2"], "--seed was given 2 times"),
        (None, ["--encoder", "roof=svd", "--encoder", "roof=target"], "names 'roof' twice"),
        (None, ["--drop", "price"], "is the target, so it cannot be in --drop"),
        (None, ["--device", "cuda:99"], "not available"),
        (None, ["--out", "houses.csv"], "Cannot write"),
        (None, ["--test-file", "absent.csv"], "Cannot read absent.csv"),
        (None, ["--test-file", "houses.csv"], "names the training file"),
        pytest.param(None, ["--out", "x" * 300], "too long", marks=NOT_ON_WINDOWS),
        (None, ["--metric", "mae,f1"], "f1 does not suit regression"),
        (None, ["--select", "test", "--test-size", "0"], "no test rows to select by"),
        (None, ["--time-limit", "0"], "time_limit must be a number"),
        (None, ["--goal", "nan"], "goal must be a number"),
        (None, ["--weight", "roof"], "column 'roof' holds"),
        (lambda t: t.iloc[:0, :0], [], "is empty"),
        (lambda t: t.head(8), [], "Too few rows"),
        (lambda t: t[["price"]], [], "No columns are left"),
        (lambda t: t.assign(price="high"), [], "only one class, 'high'"),
        (lambda t: t.assign(price=None), [], "None of the 150 rows has a target"),
        (lambda t: t.assign(price=-t["area"]), ["--log-target"], "has no logarithm"),
        (
            lambda t: t.assign(price=[*range(149), "call us"]),
            [],
            "line 151 holds the text 'call us'",
        ),
    ],
)
def test_a_mistake_exits_with_2_and_a_message(change, arguments, message, table):
    if change:
        change(table).to_csv("houses.csv", index=False)
    result = run(*FIT, *arguments, status=2)
    assert message in result.stderr
    assert (result.stdout, [path.name for path in Path().iterdir()]) == ("", ["houses.csv"])


def test_a_misspelt_target_gets_a_suggestion():
    assert "Did you mean 'price'?" in run("fit", "houses.csv", "--target=prise", status=2).stderr


def test_predict_explains_its_mistakes_and_never_overwrites_its_input(table):
    run(*FIT)
    table.drop(columns="area").to_csv("short.csv", index=False)
    assert "no column 'area'" in run("predict", "torchml-output", "short.csv", status=2).stderr
    assert "not a torchml model" in run("predict", "houses.csv", "houses.csv", status=2).stderr
    again = run("predict", "torchml-output", "houses.csv", "--out", "houses.csv", status=2)
    assert "one of the inputs" in again.stderr


def test_ctrl_c_while_writing_keeps_the_old_output(request, monkeypatch):
    # A process that a shell starts in the background ignores Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    run(*FIT)
    before = {path: path.read_bytes() for path in Path("torchml-output").iterdir()}
    interrupts = iter([lambda: None, lambda: None, lambda: signal.raise_signal(signal.SIGINT)])
    monkeypatch.setattr(os, "fsync", lambda descriptor: next(interrupts)())
    assert "Interrupted" in run(*FIT, "--seed", 1, status=130).stderr
    Path("torchml-output/ridge.torchml-checkpoint").unlink()
    assert {path: path.read_bytes() for path in Path("torchml-output").iterdir()} == before


def test_help_answers_without_torch():
    code = "import sys, torchml.cli; sys.argv[1:] = ['fit', '--help']\n"
    code += "try: torchml.cli.main()\nfinally: print('torch' in sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--target" in output and "stepwise" in output
    assert output.split()[-1] == "False"


@pytest.mark.parametrize(
    ("name", "arguments", "least"),
    [
        ("AmesHousing.tsv.gz", ["--target", "SalePrice", "--drop", "Order", "--drop", "PID"], 0.9),
        ("bank.csv.gz", ["--target", "y"], 0.88),
    ],
)
@pytest.mark.slow
@pytest.mark.long
def test_the_main_job_on_real_files(name, arguments, least, data):
    summary = json.loads(run("fit", data / name, *arguments, "--json").stdout)
    assert {entry["model"] for entry in summary["leaderboard"]} == FAMILIES
    assert summary["leaderboard"][0]["test_score"] > least
    assert all("runner-up" in warning for warning in summary["warnings"])
    assert len(predictions(data / name)) == summary["refitted_on_rows"]
