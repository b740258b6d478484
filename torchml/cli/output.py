"""Where a command's results go: to files, or to the terminal as a table or as JSON."""

import json
import os
import shlex
import subprocess
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.console import Console, Group

from torchml.core.errors import printable
from torchml.table.sources import Source

MODEL_FILE = "model.safetensors"

_STANDARD_INPUT = 0  # its file descriptor
_JOINERS = "\u200c\u200d"  # invisible, but part of words in Persian and other scripts


def open_log() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def model_file(given: Path) -> Path:
    """The file itself, or the one that ``fit`` wrote into a folder."""
    return given / MODEL_FILE if given.is_dir() else given


def files_of(*inputs: Source | Path | str | None) -> list[Path | int]:
    """The files among a command's inputs, which no output may replace, by path or descriptor."""
    sources = (Source(given) if isinstance(given, Path) else given for given in inputs)
    return [
        _STANDARD_INPUT if source.is_standard_input else path
        for source in sources
        if isinstance(source, Source)
        for path in source.files()
    ]


def as_typed(words: Iterable[str]) -> str:
    """A command line that gives these words, and on which a terminal does not act."""
    if os.name == "nt":
        return "".join(
            printable(c) if _is_control(c) else c for c in subprocess.list2cmdline(words)
        )
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if not any(map(_is_control, word)):
        return shlex.quote(word)
    return "$'" + "".join(f"\\{byte:03o}" for byte in os.fsencode(word)) + "'"


def _is_control(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in _JOINERS


def own_command() -> str:
    """The command that is running."""
    return as_typed(["torchml", *sys.argv[1:]])


def json_bytes(summary: dict[str, Any]) -> bytes:
    return (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode()


def show_warnings(warnings: Iterable[object], log: Console) -> None:
    for warning in warnings:
        log.print(printable(f"Warning: {warning}"), style="yellow")


def show(summary: dict[str, Any], view: Group, as_json: bool, log: Console) -> Console:
    """Print the warnings, and the view or the JSON. Returns where any further words go."""
    show_warnings(summary["warnings"], log)
    if as_json:
        sys.stdout.write(json_bytes(summary).decode())
        return log
    page = Console(markup=False, highlight=False, emoji=False)
    page.print("", view, "")
    return page
