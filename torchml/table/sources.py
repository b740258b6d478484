"""Where a table comes from, and the options for reading it."""

import glob
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchml.core.errors import InputError
from torchml.core.warnings import DataWarning, warn

BLOCK_SIZE = 2**22  # characters of text that are read at once


@dataclass(frozen=True)
class Source:
    """A file or a pattern, and what the user said of how to read it."""

    path: Path  # a file, a pattern such as parts/*.csv, or "-" for standard input
    sheet: str | None = None
    header: bool = True
    encoding: str | None = None

    def __str__(self) -> str:
        return "standard input" if self.is_standard_input else str(self.path)

    @property
    def is_standard_input(self) -> bool:
        return str(self.path) == "-"

    def files(self) -> list[Path]:
        """The file itself or, in order, the files that match a pattern."""
        pattern = str(self.path)
        if os.path.lexists(pattern) or not set(pattern) & set("*?["):
            return [self.path]
        matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
        if not (files := [match for match in matches if not match.is_dir()]):
            raise InputError(f"No file matches {pattern}.")
        return files

    def one_by_one(self) -> list["Source"]:
        """A source for each of the files."""
        return [replace(self, path=path) for path in self.files()]


@dataclass(frozen=True)
class Reading:
    """One pass over one file."""

    source: Source
    expected: Collection[str] = ()  # the names of the columns at fit, if this is a later file
    rows: range | None = None  # the positions of the rows to read, if not all
    quiet: bool = False  # for a pass whose warnings another pass gives
    block_size: int = BLOCK_SIZE
    keeps_empty_rows: bool = False  # as a file to predict does
    _warned: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        return str(self.source)

    def warn(self, message: str) -> None:
        """Give a ``DataWarning``, once however many blocks cause it."""
        if not self.quiet and message not in self._warned:
            self._warned.add(message)
            warn(message, DataWarning)
