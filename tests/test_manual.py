import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import torchml
from torchml.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("notebooks/*.md")]


def text(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", text(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", text(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def links(page):
    return set(re.findall(r"\]\(([\w./-]+)", text(page)))


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - links(PAGES[0]) == set()


@pytest.mark.slow
def test_the_manual_builds_with_a_reference_and_no_broken_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {page.stem for page in tmp_path.glob("api/*.html")} == {*torchml.__all__, "metrics"}
    shown = text(tmp_path / "api/AutoModel.html")
    assert all(word in shown for word in ("horizon", "oof_predictions_", "Shapley"))
    assert re.search(r"effort[^:]*default:\s*.standard", unescape(re.sub("<.*?>", "", shown)))


def shown_names(pages=PAGES):
    """The names that stand alone in backticks."""
    return {name for page in pages for name in re.findall(r"`(\w+)`", text(page))}


def shown_options(pages=PAGES):
    return {flag for page in pages for flag in re.findall(r"(?<![\w-])--?\w[\w-]*", text(page))}


def test_every_public_name_is_on_its_page():
    assert set(torchml.__all__) - shown_names([ROOT / "docs/library.md"]) == set()
    assert set(torchml.metrics.__all__) - shown_names([ROOT / "docs/metrics.md"]) == set()


def test_every_option_is_in_the_manual():
    commands = typer.main.get_command(app).commands.values()
    options = {flag for own in commands for p in own.params for flag in p.opts if flag[0] == "-"}
    assert options - shown_options() == set()


def test_a_part_of_a_name_or_an_option_is_not_shown(tmp_path):
    (page := tmp_path / "page.md").write_text("`--test-size 0.2`, `RidgeCV` and a one-hot Lasso")
    assert (shown_options([page]), shown_names([page])) == ({"--test-size"}, {"RidgeCV"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_python_block_is_a_doctest(page):
    blocks = re.findall(r"```python\n(.*?)```", text(page), re.DOTALL)
    assert [block for block in blocks if not block.startswith(">>> ")] == []


def shown_commands(page):
    """The name and the options of each ``torchml`` command in a code block."""
    lines = re.findall(r"^(?: {4})?(?:.*-m )?torchml (\w+)((?: .*)?)$", text(page), re.MULTILINE)
    return [(name, re.findall(r"--[\w-]+", rest)) for name, rest in lines if "--" in rest]


def test_every_command_in_the_manual_has_the_options_that_it_is_shown_with():
    commands = typer.main.get_command(app).commands
    shown = [command for page in PAGES for command in shown_commands(page)]
    assert ("fit", ["--target"]) in shown
    for name, options in shown:
        assert set(options) <= {flag for p in commands[name].params for flag in p.opts}, name


def test_the_config_file_of_the_manual_is_read(tmp_path, monkeypatch, random):
    (config,) = re.findall(r"```toml\n(.*?)```", text(ROOT / "docs/cleaning.md"), re.DOTALL)
    rows = 120
    choices = {
        "agent": ["Ann", "Bo"],
        "brand": ["Aa", "AA"],
        "town": ["Ames", "Boone"],
        "kind": ["house", "flat", "shed"],
        "state": ["poor", "fair", "good"],
        "roof": ["tile", "slate", "asphalt", "ashpalt"],
        "zone": [1, 2],
        "floors": [1, 2, 999],
        "rooms": [2, 4, 5],
        "built": range(1950, 2000),
        "facing": range(360),
        "area": range(50, 150),
        "price": range(2000, 9000),
    }
    table = pd.DataFrame({name: random.choice(values, rows) for name, values in choices.items()})
    table = table.assign(plot_no=range(rows), sold=pd.date_range("2020-01-01", periods=rows))
    monkeypatch.chdir(tmp_path)
    table.to_csv("sales.csv", index=False)
    Path("steps.toml").write_text(config, encoding="utf-8")
    command = "prepare sales.csv --target price --time sold --config steps.toml --out new.csv"
    result = CliRunner().invoke(app, command)
    assert result.exit_code == 0, result.output
    prepared = pd.read_csv("new.csv")
    assert {"plot_no", "age", "area a room", "family"} <= set(prepared)
    assert "agent" not in prepared
    assert len(prepared) == (table["kind"] != "shed").sum()
