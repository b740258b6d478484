"""What holds for every command: several files, repeated options, and what is written where."""

import gzip
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import typer
from pandas.testing import assert_frame_equal

import torchml
from tests.cli.test_commands import FIT, predictions, run, table  # noqa: F401
from torchml.cli.commands import app
from torchml.cli.output import as_typed
from torchml.cli.writing import write_table
from torchml.core.files import sole_writer

posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and its file names")
PREDICT = ["predict", "torchml-output"]


def cut(frame):
    Path("parts").mkdir()
    for index in range(3):
        frame[50 * index :][:50].to_csv(f"parts/{index}.csv", index=False)
    return [f"parts/{index}.csv" for index in range(3)]


def saved():
    paths = Path("torchml-output").iterdir()
    return {path: path.read_bytes() for path in paths if path.suffix != ".torchml-checkpoint"}


def test_a_table_gives_one_model_however_it_is_cut(table, monkeypatch):  # noqa: F811
    monkeypatch.setattr("torchml.cli.fitting.load_share", None)
    run(*FIT)
    expected = predictions("houses.csv")
    for files in (cut(table), ["parts/*.csv"]):
        command = shlex.split(run("fit", *files, *FIT[2:]).stdout.splitlines()[-1], posix=False)
        found = run(*(word.strip("'") for word in command[command.index("predict") :])).stdout
        assert_frame_equal(pd.read_csv(io.StringIO(found)), expected)


def test_files_that_a_shell_lists_keep_their_partitions():
    for year in (2023, 2024):
        Path(f"lake/year={year}").mkdir(parents=True)
        Path(f"lake/year={year}/0.csv").write_text("x\n1\n2\n")
    found = run("prepare", *sorted(Path().glob("lake/*/*.csv")), "--no-clean").stdout
    assert found.split() == ["x,year", "1,2023", "2,2023", "1,2024", "2,2024"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("parts/0.csv --test-file parts/1.csv parts/2.csv", "Cannot tell whether"),
        ("--test-file parts/0.csv parts/1.csv parts/2.csv", "Cannot tell whether"),
        ("parts/*.csv --test-file parts/1.csv", "names the training file"),
        ("parts/1.csv --test-file parts/*.csv", "names the training file"),
        ("parts/*.csv parts/1.csv", "given more than once"),
        ("parts/1.csv -", "cannot be joined"),
    ],
)
def test_no_file_is_trained_on_by_mistake_or_twice(arguments, message, table):  # noqa: F811
    cut(table)
    assert message in run("fit", *arguments.split(), *FIT[2:], status=2).stderr


def test_every_option_that_holds_one_value_is_refused_twice():
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            if option.opts[0].startswith("--") and not option.multiple:
                words = [option.opts[0]] + ["1"] * (not option.is_flag)
                assert "was given 2 times" in run(name, *words, *words, status=2).stderr


def test_an_option_that_holds_several_takes_them_all():
    options = ["--models", "lasso,linear", "--metric", "mae", "--metric", "r2", "--json"]
    summary = json.loads(run(*FIT, *options).stdout)
    assert {row["model"] for row in summary["leaderboard"]} >= {"ridge", "lasso", "linear"}
    assert summary["metrics"] == ["mae", "r2"]


@pytest.mark.parametrize("name", ["p.parquet", "p.csv.gz", "p.csv.bz2", "p.TSV", "p.tsv.xz"])
def test_a_table_is_written_as_its_name_says(name):
    frame = pd.DataFrame({"id": ["a,b", "c\td", 'e"\nf', "g"], "value": [0.1, 1 / 3, None, 4]})
    write_table([frame[:1], frame[1:3], frame[3:]], Path(name))
    separator = "\t" if "tsv" in name.lower() else ","
    found = pd.read_parquet(name) if "parquet" in name else pd.read_csv(name, sep=separator)
    assert_frame_equal(found, frame)


def test_both_commands_write_the_format_and_refuse_an_unknown_one_first():
    for command in (PREDICT, ["prepare"]):
        for name in ("p.xlsx", "p.json.gz"):
            assert "--out writes" in run(*command, "absent.csv", "--out", name, status=2).stderr
    run(*FIT)
    run(*PREDICT, "houses.csv", "--out", "p.parquet")
    assert_frame_equal(pd.read_parquet("p.parquet"), predictions("houses.csv"))
    run("prepare", "houses.csv", "--out", "p.csv.gz")
    assert (
        gzip.decompress(Path("p.csv.gz").read_bytes()) == run("prepare", "houses.csv").stdout_bytes
    )


@pytest.mark.parametrize("command", [PREDICT, ["prepare"], ["explore"]])
def test_standard_input_is_not_overwritten(command):
    before = os.dup(0)
    with Path("houses.csv").open() as file:
        os.dup2(file.fileno(), 0)
    try:
        assert "one of the inputs" in run(*command, "-", "--out", "houses.csv", status=2).stderr
    finally:
        os.dup2(before, 0)
        os.close(before)


def test_a_second_fit_into_one_folder_is_refused():
    with sole_writer(Path("torchml-output/model.safetensors")):
        assert "Another run is writing" in run(*FIT, status=2).stderr
        assert "Another run is writing" in run(*FIT, status=2).stderr
    run(*FIT)
    assert sorted(path.name for path in saved()) == [
        "model.safetensors",
        "report.html",
        "summary.json",
    ]


def test_a_report_that_fails_leaves_all_the_old_files(monkeypatch):
    run(*FIT)
    before = saved()
    monkeypatch.setattr(torchml.AutoModel, "report", Mock(side_effect=OSError(28, "No space")))
    assert "No space" in run(*FIT, "--seed", 1, status=2).stderr
    assert saved() == before


@posix
def test_the_suggested_command_runs_for_an_odd_name():
    name = "./-a\u3000b\u00a0[1].csv"
    Path("houses.csv").rename(name)
    words = shlex.split(run("fit", name, *FIT[2:]).stdout.splitlines()[-1])
    assert len(run(*words[words.index("predict") :]).stdout.splitlines()) == 151


@posix
def test_a_control_character_in_a_name_reaches_the_shell_but_not_the_terminal():
    command = as_typed(["printf", "%s", name := "a\x1b[2J\t'é\u202e.csv"])
    assert command.isprintable()
    assert subprocess.check_output(["bash", "-c", command]).decode() == name


@pytest.mark.parametrize(
    ("is_terminal", "shown"), [(True, rb"\x1b[2J\x9b"), (False, b"\x1b[2J\xc2\x9b")]
)
def test_a_terminal_gets_codes_as_text_and_a_pipe_as_they_are(is_terminal, shown, monkeypatch):
    monkeypatch.setattr(sys, "stdout", Mock(buffer=io.BytesIO(), isatty=lambda: is_terminal))
    write_table([pd.DataFrame({"\x1b[2J\x9b": ["\x1b[2J\x9b"]})], None)
    assert sys.stdout.buffer.getvalue().split() == [shown] * 2


def test_predict_gives_a_row_for_each_row_in_order(table):  # noqa: F811
    run(*FIT)
    rows = table[:4].reindex([-1, 0, -1, 1, 2, 3, -1, -1]).reset_index(drop=True)
    rows.to_csv("new.csv", index=False)
    rows.to_parquet("new.parquet")
    for name in ("new.csv", "new.parquet"):
        found = predictions(name)["prediction"]
        assert len(found) == len(rows) and found[[0, 2, 6, 7]].nunique() == 1
        assert list(found[[1, 3, 4, 5]]) == pytest.approx(
            list(predictions("houses.csv")["prediction"][:4])
        )
