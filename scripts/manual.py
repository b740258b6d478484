"""The hooks by which MkDocs takes in the pages outside docs/, and makes the API reference."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

import torchml

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
OUTSIDE = {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "notebooks/README.md": "notebooks.md",
}
CHOICES = re.compile(r"^(\w[\w, ]* : )\{([^}]*)\}", re.MULTILINE)
STYLE = ".rst-content table td, .rst-content table th { white-space: normal !important }"
LINK = re.compile(r'(\]\(|src=")(?!\w+:|#)([^)"#]+)')


class PlainChoices(griffe.Extension):
    """Takes the braces off a parameter's choices, or the first would be shown as its default."""

    def on_instance(self, *, obj: Any, **context: Any) -> None:
        if obj.docstring:
            obj.docstring.value = CHOICES.sub(r"\1one of \2", obj.docstring.value)


def _reference() -> dict[str, str]:
    """The text of each page of the reference, by its name."""
    metrics = (
        f"::: torchml.metrics.{name}\n    options:\n      heading_level: 2"
        for name in sorted(torchml.metrics.__all__)
    )
    pages = {name: _entry(name) for name in sorted(torchml.__all__, key=str.casefold)}
    return pages | {"metrics": "\n\n".join(["# metrics", *metrics])}


def _entry(name: str) -> str:
    if (module := getattr(torchml, name).__module__).startswith("torchml."):
        return f"::: {module}.{name}"
    return f"# {name}\n\nThis is scikit-learn's own `sklearn.model_selection.{name}`."


def on_config(config: Any) -> None:
    config.nav.insert(-1, {"API reference": [{name: f"api/{name}.md"} for name in _reference()]})


def on_files(files: Files, config: Any) -> None:
    """Add the pages, and a copy of each other file of the project that a page links to."""
    pages = OUTSIDE | {path: path.name for path in DOCS.glob("*.md")}

    def relinked(link: re.Match[str], page: Path) -> str:
        target = (page.parent / link[2]).resolve()
        if target in pages or target.parent == DOCS or not target.is_file():
            return link[1] + pages.get(target, target.name)
        name = f"files/{target.relative_to(ROOT).as_posix()}"
        if not files.get_file_from_path(name):
            files.append(File.generated(config, name, abs_src_path=str(target)))
        return link[1] + name

    for path, name in pages.items():
        if known := files.get_file_from_path(name):
            files.remove(known)
        text = LINK.sub(lambda link, page=path: relinked(link, page), path.read_text("utf-8"))  # type: ignore[misc]
        files.append(File.generated(config, name, content=text))
    files.append(File.generated(config, "tables.css", content=STYLE))
    for name, text in _reference().items():
        files.append(File.generated(config, f"api/{name}.md", content=text))
