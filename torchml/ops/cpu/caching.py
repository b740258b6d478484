"""Keeping compiled kernels on disk, for exactly the source that they were compiled from."""

import ast
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

_ROOT = Path(__file__).parents[3]
# Kernels take their code and constants from these alone.
_SOURCES = _ROOT / "torchml" / "ops", _ROOT / "torchml" / "core" / "random.py"


def can_cache() -> bool:
    """Whether Numba finds a folder to write in: beside the package, or the user's own."""
    try:
        numba.njit(cache=True)(can_cache)
    except RuntimeError:
        return False
    return True


def versioned(function: Callable[..., Any], variant: str = "") -> Callable[..., Any]:
    """A copy of ``function`` whose name has a hash of all the source that it may use.

    Numba files a kernel under its name, and checks it only against the time and size of its own
    file, though the kernel holds the code and the constants that it takes from others.
    """
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__qualname__ = f"{function.__qualname__}_{_digest(function.__module__)}{variant}"
    return copy


@cache
def _digest(module: str) -> str:
    used, waiting = set[Path](), [_ROOT.joinpath(*module.split(".")).with_suffix(".py")]
    while waiting:
        if (file := waiting.pop()) not in used and any(map(file.is_relative_to, _SOURCES)):
            used.add(file)
            waiting += _imported(file)
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(used)))).hexdigest()[:10]


@cache
def _imported(file: Path) -> list[Path]:
    """The modules of this package that ``file`` imports, or imports from."""
    names = [
        [*(node.module or "").split("."), *last]
        for node in ast.parse(file.read_bytes()).body
        if isinstance(node, ast.ImportFrom)
        for last in [(), *([alias.name] for alias in node.names)]
    ]
    files = (_ROOT.joinpath(*name).with_suffix(".py") for name in names if name[0] == "torchml")
    return [own for own in files if own.is_file()]
