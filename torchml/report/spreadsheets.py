"""Tables as CSV in which a spreadsheet finds no formula."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from torchml.table.inference.numbers import is_number

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CELLS_AT_ONCE = 1_000_000


def csv_parts(table: pd.DataFrame, header: bool = True) -> Iterator[bytes]:
    columns = [_cells(values) for _, values in table.items()]
    names, step = list(map(_as_cell, table.columns)), _CELLS_AT_ONCE // len(columns) + 1
    # The csv module quotes a cell only for the characters of the line end.
    texts = (text for own in columns if own.dtype == "category" for text in own.cat.categories)
    end = "\r\n" if any("\r" in text for text in texts) else "\n"
    cells = pd.concat(columns, axis=1, ignore_index=True)
    for start in range(0, len(cells), step):
        part, top = cells[start : start + step], header and not start and names
        yield part.to_csv(index=False, header=top, lineterminator=end).encode()


def _cells(values: pd.Series) -> pd.Series:
    if values.dtype.kind != "O":
        return values.reset_index(drop=True)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # lists
        codes, distinct = pd.factorize(values.map(str, na_action="ignore"))
    safe = pd.Categorical([_as_cell(str(cell)) for cell in distinct.tolist()])
    return pd.Series(safe.take(codes, allow_fill=True))


def _as_cell(label: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    risky = isinstance(label, str) and len(label) > 1 and label.startswith(_FORMULA_STARTS)
    return f"'{label}" if risky and not is_number(label) else label
