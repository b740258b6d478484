"""Showing a command's summary, as a table or as JSON."""

import json
import sys
from typing import Any

from rich.console import Console, Group

from torchml.core.errors import printable


def open_log() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def json_bytes(summary: dict[str, Any]) -> bytes:
    return (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode()


def show(summary: dict[str, Any], view: Group, as_json: bool, log: Console) -> Console:
    """Returns where any further words go."""
    for warning in summary["warnings"]:
        log.print(printable(f"Warning: {warning}"), style="yellow")
    if as_json:
        sys.stdout.write(json_bytes(summary).decode())
        return log
    page = Console(markup=False, highlight=False, emoji=False)
    page.print("", view, "")
    return page
