import re
from pathlib import Path

import pytest
import typer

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


def test_the_readme_lists_every_page():
    assert [p.name for p in ROOT.glob("docs/*.md") if f"docs/{p.name}" not in text(PAGES[0])] == []


def test_every_public_name_and_option_is_in_the_manual():
    library, manual = text(ROOT / "docs" / "library.md"), "".join(map(text, PAGES))
    assert [name for name in torchml.__all__ if f"`{name}`" not in library] == []
    commands = typer.main.get_command(app).commands.values()
    options = {flag for own in commands for p in own.params for flag in p.opts if flag[0] == "-"}
    assert [flag for flag in options if flag not in manual] == []
