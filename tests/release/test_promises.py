"""What the manual shows keeps working, and so do the models that users have saved."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pytest
import safetensors
import typer
from sklearn.base import BaseEstimator

import torchml
from tests.release import surface
from tests.test_manual import shown_names, shown_options

PROMISES = surface.promises()
RELEASED = Path(__file__).parents[1] / "base" / "released"
NEED_A_SEARCH = {"ensemble", "fit_page", "comparison_page"}


@pytest.mark.parametrize(
    "owner", [pytest.param(o, marks=[pytest.mark.slow] * (o in NEED_A_SEARCH)) for o in PROMISES]
)
def test_what_was_promised_still_works(owner):
    assert PROMISES[owner]
    assert surface.breaks(owner, PROMISES[owner]) == []


def test_the_names_and_options_that_the_manual_shows_are_promised():
    promised = {name.partition("=")[0] for members in PROMISES.values() for name, _ in members}
    exported = {*torchml.__all__, *torchml.metrics.__all__}
    commands = typer.main.get_command(surface.app).commands.values()
    options = {flag for command in commands for p in command.params for flag in p.opts}
    shown = (exported & shown_names()) | (options & shown_options())
    assert {"Ridge", "r2_score", "--folds"} <= shown
    assert sorted(shown - promised) == [], "Add these to tests/release/surface.txt."


def test_every_word_of_a_section_is_read():
    text = "# [C]\n[A\n B]\nf(x,\n    a=(1,)) g_  # h\n\n[A $fit]\n--folds=10\n"
    first, second = [("f", "(x,\n    a=(1,))"), ("g_", "")], [("--folds=10", "")]
    assert surface.promises(text) == {"A": first + second, "B": first, "$fit": second}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, a=1, b=(2, 3): 0, ["c is gone"]),
        (lambda y, a=1, b=(2, 3), *, c=0: 0, ["x is gone", "y is new and required"]),
        (lambda x, b=(2, 3), a=1, *, c=0: 0, ["a has moved", "b has moved"]),
        (lambda x, a=1, *, b=(2, 3), c=0: 0, ["b has moved"]),
        (lambda x, a=1, d=0, b=(2, 3), *, c=0: 0, ["b has moved"]),
        (lambda x, /, a=1, b=(2, 3), *, c=0: 0, ["x can no longer be named"]),
        (lambda x, a=1, b=(2, 4), *, c=0: 0, ["the default of b was (2, 3)"]),
        (lambda x, a, b=(2, 3), *, c=0: 0, ["the default of a was 1"]),
        (lambda x, a=1, b=(2, 3), *, c=0, d: 0, ["d is new and required"]),
        (lambda x, a=1, b=(2, 3), d=0, *, e=0, c=9, **more: 0, []),
        (lambda x=0, a=1, b=(2, 3), c=0: 0, []),
    ],
)
def test_a_break_of_a_signature_is_told_from_an_addition(function, expected):
    found = surface.member_breaks(SimpleNamespace(f=function), "f", "(x, a=1, b=(2, 3), *, c)")
    assert list(found) == [f"f: {change}" for change in expected]


@pytest.mark.parametrize(
    ("owner", "planted", "name", "value", "expected"),
    [
        ("torchml", torchml, "Lasso", lambda: 0, "Lasso: alpha is gone"),
        ("KMeans", torchml.KMeans, "transform", property(), "transform can no longer be called"),
        ("Ridge", torchml, "Ridge", object, "coef_ is gone"),
        ("exploration", type(torchml.explore([[1]])), "save", lambda self: 0, "save: path is gone"),
    ],
    ids=["argument", "method", "fitted attribute", "returned object"],
)
def test_a_break_planted_in_the_package_is_found(
    owner, planted, name, value, expected, monkeypatch
):
    monkeypatch.setattr(planted, name, value)
    assert expected in surface.breaks(owner, PROMISES[owner])


def command(flag="--folds", kind=int, default=10):
    program = typer.Typer(add_completion=False)

    @program.command()
    def run(file: Path, folds: Annotated[kind, typer.Option(flag)] = default): ...

    return typer.main.get_command(program)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"flag": "--folds-used"}, ["--folds is gone"]),
        ({"kind": bool, "default": False}, ["--folds took a value"]),
        ({"default": 5}, ["the default of --folds was 10"]),
    ],
)
def test_a_break_of_a_command_is_found(change, expected):
    assert list(surface.command_breaks(command(**change), ["FILE", "--folds=10"])) == expected


def fitted_classes(file):
    nodes = []
    with safetensors.safe_open(file, framework="pt") as opened:
        json.loads(
            opened.metadata()["torchml.manifest"], object_hook=lambda n: nodes.append(n) or n
        )
    return {node["class"] for node in nodes if node.get("is") == "estimator" and node["state"]}


def test_every_public_estimator_is_in_a_released_file_as_fitted():
    public = {name: getattr(torchml, name) for name in torchml.__all__}
    wanted = {n for n, k in public.items() if isinstance(k, type) and issubclass(k, BaseEstimator)}
    assert not wanted.difference(*map(fitted_classes, RELEASED.glob("*/*.safetensors")))
