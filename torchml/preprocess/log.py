"""The record of what cleaning and feature building changed or noticed."""

from dataclasses import dataclass
from typing import SupportsInt

from torchml.core.records import storable


@storable
@dataclass(frozen=True)
class LogEntry:
    """One change to a table, or one thing in it that looks wrong."""

    step: str  # such as "merge", "typo" or "drop column"
    column: str | None  # None if it concerns whole rows
    rows: int
    message: str


class Log:
    """Collects the entries of one fit."""

    def __init__(self) -> None:
        self.entries: list[LogEntry] = []

    def add(self, step: str, column: str | None, rows: SupportsInt, message: str) -> None:
        self.entries.append(LogEntry(step, column, int(rows), message))
