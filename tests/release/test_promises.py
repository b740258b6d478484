"""What was released stays: the public surface, and the models that users have saved."""

import json
from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated

import pytest
import safetensors
import typer
from sklearn.base import BaseEstimator

import torchml
from tests.base.test_modelfile import RELEASED
from tests.release import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_that_was_promised_has_changed(current):
    assert not list(surface.breaks(surface.promised(), current))


def test_every_addition_is_promised(current):
    added = sorted(set(current) - set(surface.promised()))
    assert not added, "If these are meant to stay for good, run: python -m tests.release.surface"


def changes(old, new):
    lines = [list(surface.library({"f": value})) for value in (old, new)]
    assert lines[0] != lines[1]
    return list(surface.breaks(*lines))


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda x, a=1, b=(2, 3): 0, ["c is gone"]),
        (lambda y, a=1, b=(2, 3), *, c="=": 0, ["x is gone", "y is new and required"]),
        (lambda x, b=(2, 3), a=1, *, c="=": 0, ["a has moved", "b has moved"]),
        (lambda x, a=1, *, b=(2, 3), c="=": 0, ["b has moved"]),
        (lambda x, a=1, d=0, b=(2, 3), *, c="=": 0, ["b has moved"]),
        (lambda x, /, a=1, b=(2, 3), *, c="=": 0, ["x can no longer be named"]),
        (lambda x, a=1, b=(2, 4), *, c="=": 0, ["the default of b was (2,3)"]),
        (lambda x, a, b=(2, 3), *, c="=": 0, ["the default of a was 1"]),
        (lambda x, a=1, b=(2, 3), *, c="=", d: 0, ["d is new and required"]),
        (lambda x, a=1, b=(2, 3), d=0, *, e=0, c="=", **more: 0, []),
        (lambda x=0, a=1, b=(2, 3), c="=": 0, []),
    ],
)
def test_a_break_of_a_signature_is_told_from_an_addition(new, expected):
    found = changes(lambda x, a=1, b=(2, 3), *, c="=": 0, new)
    assert found == [f"f: {change}" for change in expected]


@pytest.mark.parametrize(
    ("owner", "name", "planted", "expected"),
    [
        (torchml, "__all__", ["Ridge"], "torchml.Lasso is gone"),
        (torchml.metrics, "__all__", [], "torchml.metrics.r2_score is gone"),
        (torchml.AutoModel, "predict", None, "torchml.AutoModel.predict is gone"),
        (torchml.KMeans, "transform", property(), "KMeans.transform can no longer be called"),
        ("torchml.eda.exploration.Exploration", "save", lambda self: 0, "().save: path is gone"),
        (
            "torchml.auto.encodings.comparison",
            "Comparison",
            make_dataclass("A", []),
            "().verdict is gone",
        ),
    ],
    ids=["export", "metric", "method", "property", "returned method", "returned field"],
)
def test_a_break_planted_in_the_package_is_found(
    owner, name, planted, expected, current, monkeypatch
):
    monkeypatch.setattr(*[f"{owner}.{name}"] if isinstance(owner, str) else [owner, name], planted)
    assert any(found.endswith(expected) for found in surface.breaks(current, surface.current()))


def command(name="fit", flag="--folds", kind=int, default=10):
    program = typer.Typer(add_completion=False)
    program.callback()(lambda: None)

    @program.command(name)
    def run(file: Path, folds: Annotated[kind, typer.Option(flag)] = default): ...

    return list(surface.command_line("$", program))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"name": "train"}, "$ fit is gone"),
        ({"flag": "--splits"}, "$ fit: --folds VALUE is gone"),
        ({"kind": bool, "default": False}, "$ fit: --folds VALUE is gone"),
        ({"default": 5}, "$ fit: the default of --folds VALUE was 10"),
    ],
)
def test_a_break_of_a_command_is_found(change, expected):
    assert list(surface.breaks(command(), command(**change))) == [expected]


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
