import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

import torchml
from tests.cli.test_commands import QUICK, predictions, run

FIT = ["fit", "shops.csv", "--target", "sales", "--json"]
COMPARE = ["encodings", "shops.csv", "--target", "sales", "--models", "linear"]


@pytest.fixture(autouse=True)
def shops(tmp_path, monkeypatch, random, request):
    monkeypatch.chdir(tmp_path)
    rows = 3000 if request.node.get_closest_marker("slow") else 600
    words = ["good", "bad", "tea", "cake", "slow", "staff", "door", "warm", "queue"]
    frame = pd.DataFrame(
        {
            "shop": random.integers(0, 200, rows),
            "day": random.choice(["Mon", "Tue", "Sat"], rows),
            "goods": ["|".join(random.choice(words[2:], 3, replace=False)) for _ in range(rows)],
            "review": [" ".join(random.choice(words, 9)) for _ in range(rows)],
        }
    )
    frame["sales"] = random.normal(size=200)[frame["shop"]] + random.normal(0, 0.3, rows)
    frame["sales"] += frame["review"].str.count("good") + 2 * frame["goods"].str.contains("tea")
    frame.to_csv("shops.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"shop": "one-hot", "review": "words"},
        {"shop": "target", "day": "svd"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_fit_encodes_each_column_by_its_kind_unless_told_otherwise(shops, given):
    told = [f"--encoder={column.upper()}={name}" for column, name in given.items()]
    options = ["--models", "ridge,boosting", "--folds", 2, "--categorical", "shop", *told]
    summary = json.loads(run(*FIT, *options).stdout)
    chosen = {"shop": "ids", "goods": "multi-hot", "review": "text"} | given
    assert summary["encoders"].items() >= chosen.items()
    assert all(entry["test_score"] > 0.7 for entry in summary["leaderboard"][:2])
    shops.loc[0, ["shop", "goods", "review"]] = 777, "ale", None
    shops[:5].to_csv("new.csv", index=False)
    expected = torchml.load("torchml-output/model.safetensors").predict(shops)[:5]
    assert_allclose(predictions("new.csv")["prediction"], expected, 1e-5, equal_nan=False)


def test_encodings_prints_and_saves_the_comparison():
    options = ["--categorical", "shop", "--encodings", "ordinal,target", "--folds", 4]
    shown = run(*COMPARE, *options).stdout
    summary = json.loads(Path("torchml-output/encodings.json").read_text())
    assert summary["verdict"] in " ".join(shown.split())
    assert [entry["encoding"] for entry in summary["results"]] == ["one-hot", "ordinal", "target"]
    assert (summary["compared"], summary["folds"]) == (["shop", "day"], 4)
    assert imread("torchml-output/encodings.png").std() > 0


def test_encodings_takes_an_effort_and_sizes():
    options = ["--categorical", "shop", "--encodings", "svd:2,svd:4", "--effort", "quick", "--json"]
    summary = json.loads(run(*COMPARE, *options).stdout)
    assert (summary["effort"], summary["folds"]) == ("quick", 5)
    assert [entry["encoding"] for entry in summary["results"]] == ["one-hot", "svd:2", "svd:4"]
    for entry in summary["results"]:
        assert len(entry["fold_scores"]) == 5
        assert np.mean(entry["fold_scores"]) == pytest.approx(entry["score"])


@pytest.mark.parametrize(
    ("option", "split"),
    [("--group", "grouped"), pytest.param("--time", "forward", marks=pytest.mark.slow)],
)
def test_encodings_takes_groups_and_times(option, split):
    shown = run(*COMPARE, option, "shop", "--encodings", "target", "--json").stdout
    assert split in json.loads(shown)["split"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*FIT, "--encoder", "shop"], "COL=NAME"),
        ([*FIT, "--encoder", "shop=nueral"], "'neural'"),
        ([*FIT, "--encoder", "shoop=svd"], "--encoder"),
        ([*FIT, "--categorical", "sales"], "is the target"),
        ([*COMPARE, "--categorical", "shop", "--group", "shop"], "it is no feature"),
        ([*COMPARE, "--drop", "day"], "no categories"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(arguments, message):
    assert message in run(*arguments, status=2).stderr
    assert not Path("torchml-output").exists()


@pytest.mark.parametrize("codes", [[2**60, 2**60 + 1], ["250.1", "250.10"]])
def test_codes_that_are_equal_as_numbers_stay_apart(codes):
    row = np.arange(200)
    pd.DataFrame({"id": codes * 100, "sales": row % 2 + row / 1e4}).to_csv("shops.csv")
    summary = json.loads(run(*FIT, *QUICK, "--categorical", "id").stdout)
    assert summary["leaderboard"][0]["test_score"] > 0.99


@pytest.mark.slow
@pytest.mark.long
def test_spam_is_found_with_no_options(data):
    texts = gzip.decompress((data / "SMSSpamCollection.tsv.gz").read_bytes())
    Path("sms.tsv").write_bytes(b"label\ttext\n" + texts)
    summary = json.loads(run("fit", "sms.tsv", "--target", "label", "--json").stdout)
    assert summary["leaderboard"][0]["test_score"] > 0.98
