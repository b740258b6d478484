"""``torchml fit`` on shares of a table, by one process and under ``torchrun``."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import torchml
from tests.cli.shared_runs import (
    CHUNKED,
    RUNS,
    SMALL_LIMITS,
    WHOLE_IS_LARGE,
    fit,
    limited,
    table,
    write_parts,
)
from torchml.auto.distributed.rows import SharedRows
from torchml.cli.commands import app
from torchml.core.warnings import collecting


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_parts(table(), folder := tmp_path_factory.mktemp("parts"))
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


@cache
def alone(folder, name):
    with chdir(folder), limited(SMALL_LIMITS):
        fit(RUNS[name], folder / "alone" / name)
    return loaded(folder / "alone" / name)


def loaded(out):
    return torchml.load(out / "model.safetensors")


def assert_same(model, expected):
    assert model.summary_["winner"] == expected.summary_["winner"] != "baseline"
    assert model.summary_["rows"] == expected.summary_["rows"]
    scores = ["cv_score", "train_score", "test_score"]
    assert_allclose(model.leaderboard_[scores], expected.leaderboard_[scores], atol=1e-6)
    own, other = model.best_estimator_[-1], expected.best_estimator_[-1]
    if hasattr(own, "coef_"):
        assert_allclose(own.coef_, other.coef_, rtol=0, atol=1e-6)
        assert_allclose(own.intercept_, other.intercept_, rtol=0, atol=1e-6)
    else:
        trees = [dict(vars(model.state_.forest)) for model in (own, other)]
        torch.testing.assert_close(*trees, rtol=0, atol=0, equal_nan=True)
        assert_array_equal(model.predict_proba(table()), expected.predict_proba(table()))


def environment(**more):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    root = str(Path(__file__).parents[2])
    return os.environ | {"PYTHONPATH": root, "GLOO_SOCKET_IFNAME": loopback} | more


def torchrun(count, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, "-m", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=900)


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3])
def test_processes_save_the_model_of_one(folder, tmp_path, count):
    done = torchrun(count, "tests.cli.shared_runs", tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved") == len(RUNS)
    assert f"in {count} shares" in done.stderr
    for name in RUNS:
        assert_same(loaded(tmp_path / name), alone(folder, name))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["bad cell", "kill"])
def test_when_a_process_fails_the_other_ends_clearly_and_writes_nothing(tmp_path, fault):
    frame = table().astype({"weight": float})
    frame.loc[800, "weight"] = -1 if fault == "bad cell" else 1
    write_parts(frame, tmp_path)
    script = (
        "import os; from torchml.cli import main\n"
        "from torchml.linear.datafits.row_sums import RowSums\n"
        "if os.environ['RANK'] == '1': RowSums.hessians = RowSums.sums = lambda *a, **k: "
        "os.kill(os.getpid(), 9)\n"
        "from torchml.auto.distributed import sampling\n"
        "sampling._LEAST_ROWS = sampling._MOST_ROWS = 100\n"
        "main()"
    )
    (tmp_path / "doomed.py").write_text(script)
    with chdir(tmp_path):
        done = torchrun(2, "doomed", "fit", *RUNS["logistic"].split(), "--out", "out")
    ours = done.stderr.split("Traceback")[0]  # which is the launcher's report
    assert done.returncode and not (tmp_path / "out").exists()
    assert ours.count("Error: Another process has failed or was killed") == 1
    assert ("column 'weight' holds '-1.0' in row 801" in ours) == (fault == "bad cell")
    assert "[rank" not in done.stderr


@pytest.mark.parametrize(
    "options",
    [
        "--target amount --models elastic-net --weight weight --group shop --encoder town=target",
        pytest.param("--target amount --models linear --time day", marks=pytest.mark.slow),
        pytest.param("--target kind --models boosting --drop amount", marks=pytest.mark.slow),
    ],
)
def test_a_small_table_in_shares_gives_the_model_of_the_whole_file(tmp_path, options):
    fit(f"whole.parquet {options}", tmp_path / "whole", in_shares=False)
    with limited(CHUNKED):
        fit(f"*.csv {options}", tmp_path / "parts")
    assert_same(loaded(tmp_path / "parts"), loaded(tmp_path / "whole"))


def test_the_saved_model_learns_from_all_rows_and_not_only_the_sample(folder):
    model, frame = alone(folder, "linear"), table()
    encoded = model.best_estimator_[:-1].transform(frame)
    design = np.column_stack([encoded, np.ones(len(frame))])
    exact = design @ np.linalg.lstsq(design, np.log(frame["amount"]), rcond=1e-10)[0]
    assert_allclose(np.log(model.predict(frame)), exact, atol=1e-9)
    summary = json.loads((folder / "alone/linear/summary.json").read_text())
    assert sum(summary["rows"].values()) == summary["refitted_on_rows"] == len(frame)
    assert any("Scores come from a sample" in warning for warning in summary["warnings"])


def shops(rows, effect):
    """Most shops have no row in a sample of 400."""
    random = np.random.default_rng(0)
    shop, owner = random.integers(0, rows // 6, rows), random.integers(0, 40, rows)
    signal = effect * random.normal(size=rows)[shop] + random.normal(size=rows) / 3
    names = {"shop": [f"s{own}" for own in shop], "owner": [f"o{own}" for own in owner]}
    return pd.DataFrame(names | {"size": random.normal(size=rows), "y": signal})


@pytest.mark.parametrize("classes", [0, 3])
def test_levels_and_target_means_come_from_all_rows(classes, tmp_path):
    frame, options = shops(4800, 1), "--target y --models ridge --encoder shop=target"
    frame["y"] = pd.qcut(frame["y"], classes, labels=list("abc")) if classes else frame["y"]
    frame.loc[::50, "shop"] = None
    frame[:4200].to_csv(path := tmp_path / "shops.csv", index=False)
    options, new, scores = f"{path} {options} --encoder owner=target", frame[4200:], []
    for in_shares in (False, True):
        with limited(SMALL_LIMITS | CHUNKED):
            fit(options, tmp_path, in_shares)
        with collecting() as warnings:
            scores.append(loaded(tmp_path).score(new, new["y"]))
        assert not [own for own in warnings if int(re.search(r": (\d+),", str(own))[1]) > 10]
    assert "scored_rows" in loaded(tmp_path).summary_
    assert scores[0] > 0.7 and scores[1] == pytest.approx(scores[0], abs=0.03)


def test_target_means_from_all_rows_give_away_no_row_s_own_target(tmp_path):
    shops(2400, 0).to_csv(path := tmp_path / "noise.csv", index=False)
    with limited(SMALL_LIMITS):
        fit(f"{path} --target y --models linear --encoder shop=target --drop owner", tmp_path)
    row = loaded(tmp_path).leaderboard_.set_index("model").loc["linear"]
    assert abs(row["cv_score"]) < 0.05 and abs(row["test_score"]) < 0.1


def test_a_very_long_table_saves_the_model_that_was_tested(tmp_path, capsys):
    with limited({"auto.distributed.experiment._MOST_REFITTED_ROWS": 500}):
        fit("*.csv --target amount --models linear --time day", tmp_path)
    model, late = loaded(tmp_path), table()[720:]
    assert model.summary_["refitted_on_rows"] == 720 and "as tested" in capsys.readouterr().out
    assert_allclose(model.score(late, late["amount"]), model.leaderboard_["test_score"][0])


@pytest.mark.parametrize("role", ["group shop", "time day"])
def test_rows_outside_the_sample_keep_to_the_split(tmp_path, monkeypatch, role):
    seen, start = [], SharedRows.__init__

    def watch(self, experiment, *others):
        start(self, experiment, *others)
        seen.extend([experiment, np.concatenate([chunk.matches() for chunk in self._chunks])])

    monkeypatch.setattr(SharedRows, "__init__", watch)
    with limited(SMALL_LIMITS):
        fit(f"*.csv --target amount --models ridge --{role}", tmp_path)
    (experiment, matches), keys = seen, table()[role.split()[1]]
    tested = np.setdiff1d(np.arange(len(experiment.dataset)), experiment.train)
    assert len(experiment.dataset) < len(matches) / 2
    for split in [
        *((fold.train, fold.test) for fold in experiment.folds),
        (experiment.train, tested),
    ]:
        train, held = (keys[np.isin(matches, rows)] for rows in split)
        assert train.max() < held.min() if "time" in role else not set(train) & set(held)


def test_copies_outside_the_sample_go_with_their_row(tmp_path, monkeypatch):
    seen, start = [], SharedRows.__init__
    monkeypatch.setattr(SharedRows, "__init__", lambda *own: (start(*own), seen.append(own[0]))[0])
    pd.concat([table()] * 3).to_csv(path := tmp_path / "copies.csv", index=False)
    with limited(SMALL_LIMITS):
        fit(f"{path} --target amount --models ridge", tmp_path)
    (rows,) = seen
    matches = np.concatenate([own for *_, own in rows.matching(np.arange(len(rows.copies)))])
    originals = rows.copies.codes[matches].reshape(3, -1)
    assert (originals == originals[0]).all() and len(np.unique(originals)) > 300


def test_a_class_of_one_row_is_learned_though_the_sample_misses_it(tmp_path, monkeypatch):
    frame = table()
    frame.loc[range(700, 706), "kind"] = list("uvwxyz")
    write_parts(frame, tmp_path)
    monkeypatch.chdir(tmp_path)
    with limited(SMALL_LIMITS):
        fit("*.csv --target kind --models ridge --metric accuracy", "out")
    assert list(loaded(Path("out")).classes_) == list("abcuvwxyz")


def test_what_cannot_be_split_is_left_out_with_a_reason(tmp_path):
    fit("*.csv --target amount --models ridge,forest --encoder town=svd", tmp_path)
    summary = loaded(tmp_path).summary_
    said = " ".join(summary["warnings"])
    assert "Left out forest. Only linear models and boosting can be split by rows" in said
    assert "Left out the encoder 'svd'" in said and summary["encoders"]["town"] == "target"


def test_a_config_applies_to_every_chunk(tmp_path):
    config = tmp_path / "steps.toml"
    config.write_text(
        '[formulas]\nsquare = "size * size"\n[rows]\nkeep = "day >= 50 and town != \'west\'"\n'
    )
    with limited(SMALL_LIMITS):
        fit(f"*.csv --target amount --models ridge --config {config}", tmp_path)
    model = loaded(tmp_path)
    assert model.summary_["refitted_on_rows"] == len(table().query("day >= 50 and town != 'west'"))
    assert "square" in model.best_estimator_["encoder"].feature_names_in_


def test_a_step_that_needs_all_rows_is_refused_by_name():
    with limited(WHOLE_IS_LARGE):
        result = CliRunner().invoke(
            app, ["fit", "*.csv", "--target", "amount", "--drop-duplicates"]
        )
    assert result.exit_code == 2 and "Dropping duplicates needs all rows" in result.stderr


def test_a_column_that_one_part_leaves_empty_takes_its_kind_from_the_others(tmp_path, monkeypatch):
    frame = table()
    frame["town"] = frame["town"].mask(frame.index < 130, pd.NA)
    write_parts(frame, tmp_path)
    monkeypatch.chdir(tmp_path)
    fit("*.csv --target amount --models ridge", "out")
    assert "town=west" in loaded(Path("out")).best_estimator_["encoder"].get_feature_names_out()
