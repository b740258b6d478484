"""Describe the public surface, and tell a break of it from an addition.

python -m tests.release.surface            extend surface.txt, unless a promise is broken
python -m tests.release.surface --force    write it whatever has changed
"""

import dataclasses
import inspect
import re
import sys
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import typer.main

import torchml
from torchml.cli.commands import app

SNAPSHOT = Path(__file__).with_name("surface.txt")
# scikit-learn's versions differ in what they add to a class, and in these methods' arguments.
INHERITED = {"get_params", "set_params", "fit_transform", "fit_predict", "set_output", "score"}
INHERITED |= {"split", "get_n_splits", "get_feature_names_out"}


def current():
    exports = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (torchml, torchml.metrics)
        for name in sorted(module.__all__)
    }
    return [*library(exports), *command_line("$ torchml", app)]


def library(exports):
    """A line for each export, each of its members, and each member of what they return."""
    named = {base for kind in exports.values() for base in getattr(kind, "__mro__", ())}
    for path, value in exports.items():
        if inspect.isclass(value):
            yield _call(path, value.__init__, is_bound=True)
            yield from _members(path, value, named)
        elif callable(value):
            yield _call(path, value, is_bound=False)
            yield from _returned(path, value, named)
        else:
            yield path


def command_line(path, program):
    """A line for each command, written as a call: arguments, then ``*``, then options."""
    group = typer.main.get_command(program)
    commands = {f"{path} {name}": group.commands[name] for name in sorted(group.commands)}
    for name, command in ({path: group} | commands).items():
        arguments, options = [], []
        for given in command.params:
            default = "" if given.required else f"={_spelled(given.default)}"
            if given.param_type_name == "argument":
                arguments.append((given.metavar or given.name).upper() + default)
            else:
                value = "" if given.is_flag else " VALUE..." if given.multiple else " VALUE"
                options += [flag + value + default for flag in given.opts + given.secondary_opts]
        yield f"{name}({', '.join([*arguments, *['*'] * bool(options), *sorted(options)])})"


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").partition(".")[0] in ("torchml", "tests")


def _members(path, kind, named):
    fields = {f.name for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for name in sorted(name for name in {*dir(kind), *fields} if not name.startswith("_")):
        member, static = getattr(kind, name, None), inspect.getattr_static(kind, name, None)
        owner = next((base for base in kind.__mro__ if name in vars(base)), kind)
        if name not in fields and inspect.isroutine(member) and _is_ours(member):
            is_bound = not isinstance(static, staticmethod | classmethod)
            yield _call(f"{path}.{name}", member, is_bound)
            yield from _returned(f"{path}.{name}", member, named)
        elif name in INHERITED or (
            _is_ours(owner) and (isinstance(static, property | cached_property) or name in fields)
        ):
            yield f"{path}.{name}"


def _returned(path, function, named):
    """The members of the package's own classes that the return annotation mentions."""
    module = inspect.getmodule(inspect.unwrap(function))
    annotation = str(inspect.signature(function).return_annotation)
    for word in sorted(set(re.findall(r"\b[A-Z]\w+", annotation))):
        kind = vars(module).get(word)
        if kind is None:  # imported for type checkers only
            found = re.search(rf"from (torchml\S+) import .*\b{word}\b", inspect.getsource(module))
            kind = found and getattr(import_module(found[1]), word)
        if inspect.isclass(kind) and _is_ours(kind) and kind not in named:
            yield from _members(f"{path}()", kind, named | {kind})


def _call(path, function, is_bound):
    class Spelled(str):
        __repr__ = str.__str__

    parameters = [
        given.replace(
            annotation=given.empty,
            default=given.empty
            if given.default is given.empty
            else Spelled(_spelled(given.default)),
        )
        for given in list(inspect.signature(function).parameters.values())[is_bound:]
    ]
    return f"{path}{inspect.Signature(parameters)}"


def _spelled(default):
    """The same text on any system and with any libraries, and with no comma before a space."""
    if callable(default):
        return default.__name__
    if isinstance(default, Path):
        default = default.as_posix()
    return repr(float(default) if isinstance(default, float) else default).replace(", ", ",")


class Parameter(NamedTuple):
    place: int | None
    has_keyword: bool
    default: str


def _parsed(line):
    name, listed = re.fullmatch(r"((?:[^(]|\(\)\.)+)(?:\((.*)\))?", line).groups()
    if listed is None:
        return name, None
    words, parameters, place = listed.split(", ") if listed else [], {}, 0
    for at, word in enumerate(words):
        key, _, default = word.partition("=")
        if key.startswith("*"):
            place = None
        if key not in ("*", "/"):
            parameters[key] = Parameter(place, "/" not in words[at:], default)
            place = None if place is None else place + 1
    return name, parameters


def breaks(promised, found):
    """Each way in which code that was written for the lines ``promised`` could fail now."""
    now = dict(map(_parsed, found))
    for name, old in map(_parsed, promised):
        if name not in now:
            yield f"{name} is gone"
        elif old is not None and now[name] is None:
            yield f"{name} can no longer be called"
        elif old is not None:
            yield from (f"{name}: {change}" for change in _changes(old, now[name]))


def _changes(old, new):
    for key, was in old.items():
        if key not in new:
            yield f"{key} is gone"
        elif was.place not in (None, new[key].place):
            yield f"{key} has moved"
        elif was.has_keyword and not new[key].has_keyword:
            yield f"{key} can no longer be named"
        elif was.default not in ("", new[key].default):
            yield f"the default of {key} was {was.default}"
    for key, added in new.items():
        if key not in old and not added.default and not key.startswith("*"):
            yield f"{key} is new and required"


def promised():
    return SNAPSHOT.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    lines = current()
    if sys.argv[1:] != ["--force"] and (broken := list(breaks(promised(), lines))):
        sys.exit("\n".join(["Nothing was written, as these would break users' code:", *broken]))
    SNAPSHOT.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
