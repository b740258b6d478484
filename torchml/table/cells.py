"""From a delimited file to a grid of text cells under a header."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from torchml.core.errors import InputError

TEXT = np.dtypes.StringDType()
MOST_COLUMNS = 100_000

_SEPARATORS = "\t;,|"
_SAMPLE_LINES = 200
_CELLS_PER_BLOCK = 200_000


@dataclass(frozen=True)
class Cells:
    """A file's columns as trimmed text."""

    columns: dict[str, np.ndarray]
    lines: np.ndarray  # (N,) the line of the file on which each row ends
    separator: str
    empty_lines: tuple[int, ...] = ()  # skipped rows of empty cells, between rows that have some


def read_cells(path: Path) -> Cells:
    try:
        with _open(path) as file:
            sample = list(islice(file, _SAMPLE_LINES))
        if any("\0" in line for line in sample):
            raise UnicodeError
        separator, width = _layout(sample)
        try:
            return _read(path, separator, width, strict=True)
        except _QuoteError:
            return _read(path, separator, width, strict=False)
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}.") from error


class _QuoteError(InputError):
    pass


def _open(path: Path) -> IO[str]:
    openers: dict[str, Callable[..., Any]] = {
        ".gz": gzip.open,
        ".bz2": bz2.open,
        ".xz": lzma.open,
        ".zip": _open_only_member,
    }
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot read {path}: it is not a plain file.")
    stream = openers.get(path.suffix.lower(), open)(path, "rb")
    return io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")


def _open_only_member(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        files = [name for name in names if not name.endswith("/")]
        if len(files) != 1:
            raise InputError(f"{path} holds {len(files)} files. Unpack the one you want.")
        return archive.open(files[0])


def _layout(sample: list[str]) -> tuple[str, int]:
    """The separator that gives most lines one width above 1, and that width."""
    best, best_width, most = ",", 1, 0
    for separator in _SEPARATORS:
        try:
            rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        widths = Counter(len(row) for row in rows if _filled(row) > 1)
        for width, agreeing in widths.most_common(1):
            # A line of decimal commas splits evenly too, but its header does not.
            if agreeing > most and (agreeing > 1 or widths.total() > 1 or len(rows) == 1):
                best, best_width, most = separator, width, agreeing
    return best, best_width


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_digits(cell: str) -> bool:
    return cell.strip().lstrip("-").replace(".", "", 1).isdecimal()


def _read(path: Path, separator: str, width: int, strict: bool) -> Cells:
    with _open(path) as file:
        empty: list[int] = []
        rows = _rows(file, path, separator, strict, empty if width > 1 else None)
        header, rows = _header(rows, width, path)
        named = max(i for i, name in enumerate(header) if name) + 1
        blocks, lines = [], []
        while block := list(islice(rows, _CELLS_PER_BLOCK // len(header) + 1)):
            for line, row in block:
                if len(row) < named or (len(row) > len(header) and _filled(row[len(header) :])):
                    raise InputError(
                        f"Line {line} of {path} has {len(row)} cells, but the header has "
                        f"{len(header)}. Fix that line, or quote cells that hold {separator!r}."
                    )
                if len(row) != len(header):
                    row[:] = (row + [""] * len(header))[: len(header)]
            cells = np.strings.strip(np.array([row for _, row in block], dtype=TEXT))
            # Files joined end to end repeat their header.
            kept = (cells != np.array(header, dtype=TEXT)).any(1)
            blocks.append(cells[kept])
            lines.append(np.array([line for line, _ in block])[kept])
    if not sum(map(len, blocks)):
        raise InputError(f"{path} has a header but no rows.")
    columns = {}
    for place, name in enumerate(header):
        column = np.concatenate([cells[:, place] for cells in blocks])
        if name or (column != "").any():
            name = name or f"column {place + 1}"
            if name in columns:
                raise InputError(
                    f"{path} has two columns named {name!r}. Rename one, or add a header row if "
                    "there is none."
                )
            columns[name] = column
    numbers = np.concatenate(lines)
    return Cells(
        columns, numbers, separator, tuple(n for n in empty if numbers[0] < n < numbers[-1])
    )


Numbered = Iterator[tuple[int, list[str]]]


def _rows(
    file: IO[str], path: Path, separator: str, strict: bool, empty: list[int] | None
) -> Numbered:
    """The rows that hold anything, each with its line number. Rows of empty cells go to ``empty``.

    Unless ``strict``, quotes may be sloppy but no cell spans lines; with tabs they are plain text.
    """
    finished = False

    def lines() -> Iterator[str]:
        nonlocal finished
        yield from file
        finished = True

    reader = csv.reader(
        lines(),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if strict or separator != "\t" else csv.QUOTE_NONE,
    )
    line = 0
    try:
        for row in reader:
            if finished or (not strict and reader.line_num > line + 1):
                raise csv.Error
            line = reader.line_num
            if any(map(str.strip, row)):
                yield line, row
            elif empty is None and row == [""] and line > 1:
                yield line, row  # a missing value in a table of one column
            elif empty is not None and len(row) > 1:
                empty.append(line)
    except csv.Error as error:
        raise _QuoteError(
            f"Line {line + 1} of {path} has a quote that is not closed, or a cell of more than "
            f"{csv.field_size_limit():,} characters."
        ) from error


def _header(rows: Numbered, width: int, path: Path) -> tuple[list[str], Numbered]:
    """The column names, past any title lines, and the rows after them."""
    sample = list(islice(rows, _SAMPLE_LINES))
    if not sample:
        raise InputError(f"{path} is empty.")
    fullest = max(min(_filled(row), width) for _, row in sample)

    def is_title(row: list[str]) -> bool:
        if len(row) == width and row[-1].strip():
            return False  # a header whose first columns, the row labels, have no names
        return len(row) < width - 1 or 2 * _filled(row) <= fullest

    start = next((i for i, (_, row) in enumerate(sample) if not is_title(row)), 0)
    if start and _filled(sample[start - 1][1]) > 2 and any(map(_is_digits, sample[start][1])):
        start -= 1  # that was a header with too few names, and this is data
    header = [name.strip() for name in sample[start][1]]
    if len(header) > MOST_COLUMNS:
        raise InputError(f"{path} has {len(header):,} columns. The limit is {MOST_COLUMNS:,}.")
    return header, chain(sample[start + 1 :], rows)
