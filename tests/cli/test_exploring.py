import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.test_commands import run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_json_is_all_that_is_printed_and_points_to_lines():
    pd.DataFrame({"age": [*range(20, 60), -3], "town": "Ames"}).to_csv("a.csv", index=False)
    result = run("explore", "a.csv", "--json")
    impossible, constant = json.loads(result.stdout)["findings"]
    assert constant.keys() == {"kind", "column", "message"}
    assert (impossible["kind"], impossible["column"]) == ("impossible", "age")
    assert "-3 in line 42" in impossible["message"]
    assert "Exploring a.csv" in Path("torchml-output/explore.html").read_text(encoding="utf-8")


def test_the_terminal_shows_text_as_it_is():
    pd.DataFrame({"[red]": ["\x1b[2J"] * 3, "$x_1$": "=1+1"}).to_csv("a.csv", index=False)
    printed = run("explore", "a.csv", "--out", "page.html").stdout
    assert "'[red]' is '\\x1b[2J' in every row" in printed
    assert "'$x_1$'" in printed
    assert "Saved page.html" in printed


def test_stray_text_in_the_target_is_a_finding():
    pd.DataFrame({"a": 1, "y": [*range(40), "call us"]}).to_csv("a.csv", index=False)
    first = json.loads(run("explore", "a.csv", "--target", "y", "--json").stdout)["findings"][0]
    assert (first["kind"], first["column"]) == ("stray-text", "y")


def test_the_page_never_replaces_the_file():
    Path("a.csv").write_text("a,b\n1,2\n")
    assert "one of the inputs" in run("explore", "a.csv", "--out", "a.csv", status=2).stderr


@pytest.mark.slow
def test_following_the_advice_clears_the_findings(random):
    rows = 500
    table = pd.DataFrame(
        {
            "Yr Built": [2207, *random.integers(1900, 2000, rows - 1)],
            "days since": np.where(random.random(rows) < 0.5, 999, random.integers(0, 30, rows)),
            "area": [*range(-9, -1), np.nan, *random.uniform(20, 90, rows - 9).round(2)],
            "ratio": [*random.random(rows - 1), np.inf],
            "depth": [*random.normal(size=rows - 2), 80, 0],
            "roof type": [
                *random.choice(["asphalt", "metal"], rows - 3),
                "ashpalt",
                "Metal",
                "metal",
            ],
            "y": random.normal(size=rows).clip(max=4 / 3),
        }
    )
    table = pd.concat([table, table[20:30]], ignore_index=True).rename_axis("id")
    table.to_csv("a.csv")
    before = json.loads(run("explore", "a.csv", "--target", "y", "--json").stdout)["findings"]
    assert len(before) == 10
    options, tables = [], {}
    for message in (finding["message"] for finding in before):
        options += re.findall(r"--drop-duplicates|--drop(?:-outliers)? \w+", message)
        for line, name in re.findall(r"(?:with|put) ([\w\"][^,]*? = .*?) under \[(.*?)\]", message):
            tables.setdefault(name, []).append(line.split(" with ")[-1])
    kept = ", ".join(line.removeprefix("keep = [")[:-1] for line in tables["rows"])
    tables["rows"] = [f"keep = [{kept}]"]
    Path("a.toml").write_text("".join(f"[{k}]\n" + "\n".join([*v, ""]) for k, v in tables.items()))
    fixes = ["--config", "a.toml", *shlex.split(" ".join(options))]
    run("prepare", "a.csv", "--target", "y", "--out", "b.csv", *fixes)
    after = json.loads(run("explore", "b.csv", "--target", "y", "--json").stdout)["findings"]
    assert [f["column"] for f in after if f["kind"] != "missing"] == ["days_since_known"]
    prepared = pd.read_csv("b.csv")
    assert (
        prepared["days_since_known"].sum() == prepared["days since"].notna().sum() < len(prepared)
    )
    assert prepared["days_since_known"].notna().all()
