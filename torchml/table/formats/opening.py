"""Opening a source, and handing it to the reader of its format."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from torchml.core.errors import InputError
from torchml.table.cells import Cells
from torchml.table.formats.delimited import read_delimited
from torchml.table.formats.excel import read_workbook
from torchml.table.formats.json_lines import read_records
from torchml.table.formats.parquet import read_parquet, stored_rows
from torchml.table.sources import Reading, Source

_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_RECORDS = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_cells(reading: Reading) -> Iterator[Cells]:
    """The rows of one file, in blocks of bounded size. An empty part of a table has none."""
    source, rows = reading.source, 0
    partition = source.partition(reading.expected)
    try:
        with ExitStack() as stack:
            file = _open(reading, stack)
            for cells in (
                () if source.part_of and not file.peek(1) else _blocks(file, reading, stack)
            ):
                rows += len(cells)
                yield _with_partition(cells, partition)
    except UnicodeError as error:
        raise InputError(
            f"{reading} is not {reading.source.encoding or 'UTF-8'} text. Name its encoding with "
            "--encoding (encoding= in Python), such as cp1252 or utf-16, or save it in UTF-8."
        ) from error
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {reading}: {cause}.") from error
    if not rows and reading.rows is None and not source.part_of:
        raise InputError(f"{reading} has a header but no rows.")


def row_count(source: Source) -> int | None:
    """How many rows one file has, if it says so without being read."""
    return None if source.is_standard_input else stored_rows(source.path)


def _blocks(file: io.BufferedReader, reading: Reading, stack: ExitStack) -> Iterator[Cells]:
    source, start = reading.source, file.peek(64)[:64]
    suffixes = {suffix.lower() for suffix in source.path.suffixes[-2:]}
    if start.startswith(_OLD_WORKBOOK):
        raise InputError(f"{reading} is an .xls file or has a password. Save it as .xlsx or CSV.")
    if start.startswith(b"PK\3\4"):
        return _picked(read_workbook(_seekable(file, stack), reading), reading.rows)
    if source.sheet is not None:
        reading.warn(f"{reading} is not an Excel workbook, so --sheet does not apply to it.")
    if start.startswith(b"PAR1\x15") or (start and source.path.suffix.lower() == ".parquet"):
        return read_parquet(_seekable(file, stack), reading)
    try:
        text = io.TextIOWrapper(file, source.encoding or "utf-8", newline="")
    except LookupError:
        raise InputError(f"--encoding: {source.encoding!r} is not a text encoding.") from None
    stack.callback(text.detach)
    has_records = suffixes & {".jsonl", ".ndjson", ".json"} or _RECORDS.match(start)
    return _picked((read_records if has_records else read_delimited)(text, reading), reading.rows)


def _with_partition(cells: Cells, partition: dict[str, str]) -> Cells:
    if not partition or cells.is_headless:
        return cells
    absent = {name: value for name, value in partition.items() if name not in cells.columns}
    added = {
        name: pa.chunked_array([pa.repeat(value, len(cells))]) for name, value in absent.items()
    }
    return replace(cells, columns=cells.columns | added)


def _picked(blocks: Iterator[Cells], rows: range | None) -> Iterator[Cells]:
    done = 0
    for cells in blocks:
        yield cells.within(rows, done)
        done += len(cells)
        if rows is not None and done >= rows.stop:
            return


def _open(reading: Reading, stack: ExitStack) -> io.BufferedReader:
    openers: dict[str, Callable[..., Any]] = {
        ".gz": gzip.open,
        ".bz2": bz2.open,
        ".xz": lzma.open,
        ".zip": _open_only_member,
    }
    path = reading.source.path
    if reading.source.is_standard_input:
        stream: Any = getattr(sys.stdin, "buffer", None) or io.BytesIO()
    elif path.is_dir():
        raise InputError(
            f"{path} is a folder with no Parquet files or partitions. Name a file, or a pattern "
            f"like '{path / '*.csv'}'."
        )
    elif path.exists() and not (path.is_file() or path.is_fifo()):
        raise InputError(f"Cannot read {path}: it is not a plain file.")
    else:
        stream = stack.enter_context(openers.get(path.suffix.lower(), open)(path, "rb"))
    file = io.BufferedReader(stream)
    stack.callback(file.detach)  # or it would close standard input
    return file


def _open_only_member(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        files = [name for name in names if not name.endswith("/")]
        if len(files) != 1:
            raise InputError(f"{path} holds {len(files)} files. Unpack the one you want.")
        try:
            return archive.open(files[0])
        except RuntimeError as error:  # a password, or an unknown method
            raise InputError(f"Cannot open {path}. Unpack it first.") from error


def _seekable(file: io.BufferedReader, stack: ExitStack) -> IO[bytes]:
    """These formats keep their contents list at the end, so a pipe goes to disk first."""
    if file.seekable():
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy
