"""Writing a table, a chunk at a time, in the format that its file's name says."""

import bz2
import csv
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from torchml.core.errors import InputError, printable
from torchml.core.files import check_writable, write_atomically
from torchml.report.spreadsheets import csv_parts

Chunks = Iterable[pd.DataFrame]

_GZIP_FRAME = 16  # added to zlib's window size, it asks for gzip's header
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def check_table_output(out: Path | None, inputs: list[Path | int]) -> None:
    """Refuse, before any work, an output that cannot be written or whose name says no format."""
    if out:
        check_writable([out], inputs)
        _format_of(out)


def write_table(chunks: Chunks, out: Path | None) -> None:
    """Write the rows as they come: to ``out``, or else to standard output as CSV."""
    if out:
        encode, compressor = _format_of(out)
        parts = encode(chunks)
        write_atomically({out: _compressed(parts, compressor()) if compressor else parts})
    else:
        parts = _csv(chunks)
        sys.stdout.buffer.writelines(
            map(_without_controls, parts) if sys.stdout.isatty() else parts
        )
        sys.stdout.flush()


def _without_controls(part: bytes) -> bytes:
    return _CONTROLS.sub(lambda match: printable(match[0]), part.decode()).encode()


def _csv(chunks: Chunks) -> Iterator[bytes]:
    for index, chunk in enumerate(chunks):
        yield from csv_parts(chunk, header=not index)


def _tsv(chunks: Chunks) -> Iterator[bytes]:
    for part in _csv(chunks):
        text, end = io.StringIO(), "\r\n" if b"\r" in part else "\n"
        rows = csv.reader(io.StringIO(part.decode(), newline=""))
        csv.writer(text, delimiter="\t", lineterminator=end).writerows(rows)
        yield text.getvalue().encode()


def _parquet(chunks: Chunks) -> Iterator[bytes]:
    tables = (pa.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks)
    first, file = next(tables), io.BytesIO()
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))
            yield file.getvalue()
            file.seek(0)  # Arrow counts the bytes itself, and never looks back
            file.truncate()
    yield file.getvalue()


def _compressed(parts: Iterable[bytes], compressor: Any) -> Iterator[bytes]:
    yield from map(compressor.compress, parts)
    yield compressor.flush()


_FORMATS = {".csv": _csv, ".tsv": _tsv, ".parquet": _parquet, ".txt": _csv, "": _csv}
_COMPRESSORS: dict[str, Callable[[], Any]] = {
    ".gz": partial(zlib.compressobj, wbits=_GZIP_FRAME + zlib.MAX_WBITS),
    ".bz2": bz2.BZ2Compressor,
    ".xz": lzma.LZMACompressor,
}


def _format_of(out: Path) -> tuple[Callable[[Chunks], Iterator[bytes]], Callable[[], Any] | None]:
    compressor = _COMPRESSORS.get(out.suffix.lower())
    suffix = (Path(out.stem) if compressor else out).suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(
            f"--out writes .csv, .tsv or .parquet, not {suffix}. Add .gz, .bz2 or .xz to compress."
        )
    return _FORMATS[suffix], compressor
