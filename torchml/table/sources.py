"""Where a table comes from, and the options for reading it."""

import glob
import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from torchml.core.errors import InputError
from torchml.core.warnings import DataWarning, warn

BLOCK_SIZE = 2**22  # characters of text that are read at once

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Source:
    """The files of one table, and what the user said of how to read it."""

    path: Path  # a file, a folder, a pattern such as parts/*.csv, or "-" for standard input
    sheet: str | None = None
    header: bool = True
    encoding: str | None = None
    part_of: Path | None = None  # the pattern or folder that this file was found by
    others: tuple[Path, ...] = ()  # more paths, whose rows follow those of ``path``

    def __str__(self) -> str:
        if self.others:
            return f"{self.path} and {len(self.others):,} more"
        return "standard input" if self.is_standard_input else str(self.path)

    @property
    def is_standard_input(self) -> bool:
        return str(self.path) == "-"

    def files(self) -> list[Path]:
        """The file itself or, in order, the parts in a folder or those that match a pattern."""
        if self.others:
            return self._files_of_all()
        pattern = str(self.path)
        if self.path.is_dir() and not self.is_standard_input:
            return sorted(filter(self._is_part, self.path.rglob("*"))) or [self.path]
        if os.path.lexists(pattern) or not set(pattern) & set("*?["):
            return [self.path]
        matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
        if not (files := [match for match in matches if not match.is_dir()]):
            raise InputError(f"No file matches {pattern}.")
        return files

    def one_by_one(self) -> list["Source"]:
        """A source for each of the files."""
        if (files := self.files()) == [self.path]:
            return [self]
        holders = (self.path, *self.path.parents)
        shared = (own for own in holders if all(path.is_relative_to(own) for path in self.others))
        part_of = next(shared, Path())
        return [replace(self, path=path, part_of=part_of, others=()) for path in files]

    def partition(self, expected: Collection[str]) -> dict[str, str]:
        """The columns that folders such as year=2024 give a part, and their values.

        Folders that the user spelt out are the same for all rows, so count only if ``expected``.
        """
        given, found = (self.part_of or self.path).parts, {}
        for depth, folder in enumerate(self.path.parent.parts, 1):
            name, equals, value = map(unquote, folder.partition("="))
            if name and equals and (name in expected or given[:depth] != self.path.parts[:depth]):
                found[name] = "" if value == _HIVE_NULL else value
        return found

    def _files_of_all(self) -> list[Path]:
        sources = [Source(path) for path in (self.path, *self.others)]
        if any(source.is_standard_input for source in sources):
            raise InputError("Standard input (-) cannot be joined with other files.")
        files = [file for source in sources for file in source.files()]
        file, count = Counter(map(os.path.realpath, files)).most_common(1)[0]
        if count > 1:
            raise InputError(f"{file} is given more than once, which would repeat its rows.")
        return files

    def _is_part(self, path: Path) -> bool:
        """Whether a file in this folder is Parquet or in a partition, and is no writer's marker."""
        *folders, name = path.relative_to(self.path).parts
        is_hidden = any(own[0] in "._" and "=" not in own for own in [*folders, name])
        is_data = path.suffix.lower() == ".parquet" or any("=" in own for own in folders)
        return is_data and not is_hidden and path.is_file()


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
