"""From a Parquet file to blocks of cells, which keep their types."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from torchml.core.errors import InputError
from torchml.table.cells import CELLS_PER_BLOCK, Cells, check_sizes, check_width, trimmed
from torchml.table.formats.headers import column_names
from torchml.table.sources import Reading

_FEWEST_ROWS = 256
_TEXT_TYPES = ("string", "large_string", "string_view", "null")


def read_parquet(file: IO[bytes], reading: Reading) -> Iterator[Cells]:
    """The rows in batches. Row groups outside ``reading.rows`` are not read."""
    from pyarrow import parquet

    try:
        stored = parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        check_width(width := stored.metadata.num_columns, reading)
        size = max(CELLS_PER_BLOCK // max(width, 1), _FEWEST_ROWS)
        counts = [stored.metadata.row_group(g).num_rows for g in range(stored.num_row_groups)]
        rows = range(sum(counts)) if reading.rows is None else reading.rows
        for group, (done, end) in enumerate(pairwise([0, *accumulate(counts)])):
            if end <= rows.start or done >= rows.stop:
                continue
            for batch in stored.iter_batches(size, [group], use_threads=False):
                yield _cells(pa.Table.from_batches([batch]), done, reading).within(rows, done)
                if (done := done + len(batch)) >= rows.stop:
                    return
    except pa.ArrowException as error:
        raise InputError(f"{reading} is not a Parquet file that can be read: {error}") from error


def stored_rows(path: Path) -> int | None:
    """The number of rows in the metadata, or None for another format."""
    from pyarrow import parquet

    try:
        return parquet.read_metadata(path).num_rows if path.is_file() else None
    except (pa.ArrowException, OSError):
        return None


def _cells(table: pa.Table, done: int, reading: Reading) -> Cells:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    # pandas stores row labels that have no name as a column.
    table = table.select([p for p, n in enumerate(table.column_names) if "__index_level_" not in n])
    names = column_names(table.column_names, reading)
    columns = dict(zip(names, map(_column, table.columns), strict=True))
    return check_sizes(Cells(columns, done + 1 + np.arange(len(table))), reading)


def _column(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if str(values.type) in _TEXT_TYPES:
        return trimmed(values.cast(pa.string()).fill_null(""))
    return values
