"""Where a command's results go: to files, or to the terminal as a table or as JSON."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.console import Console, Group

from torchml.core.errors import printable
from torchml.core.files import write_atomically
from torchml.table.sources import Source

MODEL_FILE = "model.safetensors"


def open_log() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def model_file(given: Path) -> Path:
    """The file itself, or the one that ``fit`` wrote into a folder."""
    return given / MODEL_FILE if given.is_dir() else given


def files_of(*inputs: Source | Path | str | None) -> list[Path]:
    """The files among a command's inputs, which no output may replace."""
    sources = (Source(given) if isinstance(given, Path) else given for given in inputs)
    return [path for source in sources if isinstance(source, Source) for path in source.files()]


def deliver(parts: Iterable[bytes], out: Path | None) -> None:
    """Write ``parts`` as they come, to ``out`` or else to standard output."""
    if out:
        write_atomically({out: parts})
    else:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.flush()


def as_typed(words: Iterable[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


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
