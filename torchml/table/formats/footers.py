"""Finding what stands under a table and is no part of it."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from torchml.table.cells import Cells, empty_rows
from torchml.table.inference.numbers import read_numbers
from torchml.table.sources import Reading


def without_footer(cells: Cells, sums: Mapping[str, float], reading: Reading) -> Cells:
    """The last block of a file, less a row of totals and a spreadsheet's padding of empty rows.

    ``sums`` are those of the rows before ``cells``. A single empty row is no padding.
    """
    if not cells.separator or not (indices := np.flatnonzero(~is_empty(cells))).size:
        return _without_totals(cells, sums, reading)
    table = cells.within(range(indices[-1] + 1), 0)
    if len(body := _without_totals(table, sums, reading)) < len(table):
        return body.within(range(indices[-2] + 1), 0) if len(indices) > 1 else body
    if len(cells) - len(table) < 2 or len(cells.columns) == 1:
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
