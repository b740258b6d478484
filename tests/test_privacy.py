"""No package reads another's private names.

A subclass may use what it inherits through ``self``. Any other name with an underscore must be
one that the same package defines.
"""

import ast
from pathlib import Path

import pytest

import torchml

# Private names of other libraries, which have no public counterpart.
FOREIGN = {"_getframe", "_score_func", "_kwargs", "_sign", "_response_method", "_repr_html_"}
FOREIGN |= {"_CACHED_NO_EXIST", "_asdict", "_replace", "_fields", "_make"}


def is_private(name):
    return isinstance(name, str) and name.startswith("_") and not name.startswith("__")


def is_own(node):
    return ast.unparse(node) in ("self", "cls", "super()", "type(self)")


def definitions(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield from [node.attr] * is_own(node.value)


def uses(tree, package):
    """Each private name that is read from another object, and whether it is surely foreign."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not is_own(node.value):
            yield node.attr, False
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            if not is_own(node.args[0]):
                yield getattr(node.args[1], "value", None), False
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("torchml"):
            is_foreign = node.module.split(".")[1:2] != [package]
            yield from ((alias.name, is_foreign) for alias in node.names)


def trespasses(root):
    for folder in sorted(path.parent for path in root.glob("*/__init__.py")):
        trees = {file: ast.parse(file.read_text("utf-8")) for file in folder.rglob("*.py")}
        defined = FOREIGN.union(*map(definitions, trees.values()))
        for file, tree in trees.items():
            for name, is_foreign in uses(tree, folder.name):
                if is_private(name) and (is_foreign or name not in defined):
                    yield f"{file.relative_to(root).as_posix()}: {name}"


def test_no_package_reads_the_private_names_of_another():
    assert sorted(set(trespasses(Path(torchml.__file__).parent))) == []


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("model._forest", ["export/trees.py: _forest"]),
        ("getattr(model, '_forest', None)", ["export/trees.py: _forest"]),
        ("from torchml.trees.model import _forest\n_forest = 1", ["export/trees.py: _forest"]),
        ("self._forest", []),
        ("def _forest(): ...\nother._forest()", []),
    ],
)
def test_a_planted_trespass_is_found(source, found, tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export/__init__.py").touch()
    (tmp_path / "export/trees.py").write_text(source)
    assert list(trespasses(tmp_path)) == found
