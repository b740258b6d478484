"""Read ``surface.txt``, and find each of its promises that the package no longer keeps."""

import ast
import inspect
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import typer.main

import torchml
from torchml.cli.commands import app

PROMISED = Path(__file__).with_name("surface.txt").read_text(encoding="utf-8")
SECTION = re.compile(r"^\[(.*?)\]$(.*?)(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
MEMBER = re.compile(r"([^\s(]+)(\((?:[^()]|\([^()]*\))*\))?")


def table():
    """A line and a step, so that a blend of ridge and a tree beats either."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(150, 4))).add_prefix("x")
    y = X.sum(axis=1) + 3 * (X["x0"].abs() > 0.7) + random.normal(0, 0.5, len(X))
    return X.assign(town=random.choice(list("abc"), len(X))), y


@cache
def auto_model():
    return torchml.AutoModel(models=["ridge", "tree"], folds=3, test_size=0).fit(*table())


@cache
def comparison():
    return torchml.compare_encodings(*table(), models=["linear"], encodings=["ordinal"], folds=3)


def importances():
    X, y = np.eye(3), [1, 2, 3]
    return torchml.permutation_importance(torchml.Ridge().fit(X, y), X, y)


EXAMPLES = {
    "torchml": lambda: torchml,
    "ensemble": lambda: auto_model().best_estimator_[-1],
    "fit_page": lambda: auto_model().report(),
    "comparison": comparison,
    "comparison_page": lambda: comparison().report(),
    "exploration": lambda: torchml.explore([[1], [1]]),
    "finding": lambda: torchml.explore([[1], [1]]).findings[0],
    "importances": importances,
    "category_module": lambda: torchml.SVDEmbedder(2).fit(table()[0]).to_module(),
    "word_module": lambda: torchml.WordEmbedder(2, epochs=1).fit(["a b c"] * 9).to_module(),
}


def promises(text=PROMISED):
    """The members of each owner, as pairs of a name and, for a call, its arguments."""
    members = {}
    for owners, body in SECTION.findall(re.sub(r"#.*", "", text)):
        for owner in owners.split():
            members.setdefault(owner, []).extend(MEMBER.findall(body))
    return members


def breaks(owner, members):
    """Each way in which code that uses these members of ``owner`` would fail now."""
    if owner.startswith("$"):
        command = typer.main.get_command(app).commands[owner[1:]]
        return list(command_breaks(command, [name for name, _ in members]))
    value = EXAMPLES[owner]() if owner in EXAMPLES else getattr(torchml, owner)
    return [found for member in members for found in member_breaks(value, *member)]


def member_breaks(owner, name, arguments):
    if not hasattr(owner, name):
        yield f"{name} is gone"
    elif arguments and not callable(member := getattr(owner, name)):
        yield f"{name} can no longer be called"
    elif arguments:
        parameters = dict(inspect.signature(member).parameters)
        parameters.pop("self", None)
        yield from (f"{name}: {change}" for change in call_breaks(arguments, parameters))


def call_breaks(arguments, parameters):
    """How a call with ``arguments``, written as in a ``def``, no longer suits ``parameters``."""
    shown = ast.parse(f"def shown{arguments}: ...").body[0].args
    positional = [argument.arg for argument in shown.args]
    defaults = dict(zip(reversed(positional), reversed(shown.defaults), strict=False))
    defaults |= {a.arg: value for a, value in zip(shown.kwonlyargs, shown.kw_defaults, strict=True)}
    names = positional + [argument.arg for argument in shown.kwonlyargs]
    order = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    for index, name in enumerate(names):
        if name not in parameters:
            yield f"{name} is gone"
        elif name in positional and order[index : index + 1] != [name]:
            yield f"{name} has moved"
        elif parameters[name].kind is inspect.Parameter.POSITIONAL_ONLY:
            yield f"{name} can no longer be named"
        elif defaults.get(name) and ast.literal_eval(defaults[name]) != parameters[name].default:
            yield f"the default of {name} was {ast.unparse(defaults[name])}"
    for name, p in parameters.items():
        is_variadic = p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        if name not in names and p.default is p.empty and not is_variadic:
            yield f"{name} is new and required"


def command_breaks(command, words):
    """How ``command`` no longer takes the arguments and the options ``words``."""
    parameters = {
        name: p
        for p in command.params
        for name in (p.opts if p.param_type_name == "option" else [(p.metavar or p.name).upper()])
    }
    for word in words:
        name, equals, default = word.partition("=")
        if name not in parameters:
            yield f"{name} is gone"
        elif name.startswith("-") and parameters[name].is_flag == bool(equals):
            yield f"{name} took {'a' if equals else 'no'} value"
        elif default and str(parameters[name].default) != default:
            yield f"the default of {name} was {default}"
