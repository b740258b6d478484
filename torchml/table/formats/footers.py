"""Finding what stands under a table and is no part of it."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from torchml.table.cells import Cells, Row, empty_rows, filled
from torchml.table.inference.dates import is_date
from torchml.table.inference.numbers import is_missing, is_number, read_numbers
from torchml.table.sources import Reading

NOTE_ROWS = 50  # how many of the last rows are searched for notes

_NOTE_START = re.compile(r"(?i)(?:sources?|notes?|footnotes?|legend)\s*(?::|$)|[*†‡©#(]\S* \w")
_WORDS_IN_PROSE = 3


def first_note_line(last_rows: Sequence[Row], width: int, reading: Reading) -> int | None:
    """The line at which notes start among the last rows of a table, if it has any.

    Notes are mostly empty rows under a full one. A row with missing values is that too, so the
    first must also begin like a note, or be prose that is unlike the column above or apart from it.
    """
    rows = [(line, row) for line, row in last_rows if any(map(str.strip, row))]
    start = len(rows)
    while start and (len(row := rows[start - 1][1]) < width or 2 * filled(row) <= width):
        start -= 1
    if start in (0, len(rows)):
        return None
    rows = [(line, [cell.strip() for cell in row]) for line, row in rows]
    above = [row[0] for _, row in rows[:start] if not is_missing(row[0], True)]
    are_values = bool(above) and all(is_number(cell) or is_date(cell) for cell in above[-10:])
    are_sentences = any(cell.endswith(".") for cell in above)
    spacing = [
        line - before - "".join(row).count("\n") for (before, _), (line, row) in pairwise(rows)
    ]
    for index in range(start, len(rows)):
        line, (cell, *others) = rows[index]
        is_apart = spacing[index - 1] > min(spacing[: index - 1], default=1)
        is_prose = len(cell.split()) >= _WORDS_IN_PROSE and not (is_date(cell) or is_number(cell))
        is_unlike = are_values or (cell.endswith(".") and not are_sentences)
        is_alone = len(others) < width - 1 or not any(others)
        if is_alone and (_NOTE_START.match(cell) or (is_prose and (is_apart or is_unlike))):
            reading.warn(f"Skipped the notes under the table, from line {line} of {reading}.")
            return rows[index - 1][0] + 1
    return None


def without_footer(cells: Cells, sums: Mapping[str, float], reading: Reading) -> Cells:
    """The last block of a file, less a row of totals and a spreadsheet's padding of empty rows.

    ``sums`` are those of the rows before ``cells``. A single empty row is no padding, and a file
    to predict has none, since each of its rows needs a prediction.
    """
    if not cells.separator or not (indices := np.flatnonzero(~is_empty(cells))).size:
        return _without_totals(cells, sums, reading)
    table = cells.within(range(indices[-1] + 1), 0)
    if len(body := _without_totals(table, sums, reading)) < len(table):
        return body.within(range(indices[-2] + 1), 0) if len(indices) > 1 else body
    if len(cells) - len(table) < 2 or len(cells.columns) == 1 or reading.keeps_empty_rows:
        return cells
    reading.warn(f"Skipped the empty rows after line {table.lines[-1]} of {reading}.")
    return table


def is_empty(cells: Cells) -> np.ndarray:
    """The mask of the rows of delimited text that hold nothing."""
    return (
        empty_rows(list(cells.columns.values())) if cells.separator else np.zeros(len(cells), bool)
    )


def _without_totals(cells: Cells, sums: Mapping[str, float], reading: Reading) -> Cells:
    """Drop a last row that is labelled as a total and holds the sum of a column."""
    texts = {name: text for name, text in cells.columns.items() if text.type == pa.string()}
    label = next(filter(None, (text[-1].as_py() for text in texts.values())), "")
    is_labelled = label.lower().rstrip(":s") in ("total", "grand total", "sum")
    for name, text in texts.items() if is_labelled and (sums or len(cells) > 2) else ():
        for values in read_numbers(text).values():
            total = sums.get(name, 0) + np.nansum(values[:-1])
            if values[-1] and np.isclose(total, values[-1], rtol=1e-3):
                reading.warn(f"Skipped line {cells.lines[-1]} of {reading}, which holds totals.")
                return cells.rows(np.arange(len(cells)) < len(cells) - 1)
    return cells
