"""Tables as CSV in which a spreadsheet finds no formula."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from torchml.table.numbers import is_number

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CELLS_AT_ONCE = 1_000_000


def csv_parts(table: pd.DataFrame, header: bool = True) -> Iterator[bytes]:
    step = _CELLS_AT_ONCE // table.shape[1] + 1
    for start in range(0, len(table), step):
        part = table.iloc[start : start + step]
        cells = pd.DataFrame({place: _cells(v) for place, (_, v) in enumerate(part.items())})
        names = header and not start and list(map(_as_cell, table.columns))
        # The csv module quotes a cell for the characters of the line end alone.
        has_returns = any(_has_returns(values) for _, values in cells.items())
        end = "\r\n" if has_returns else "\n"
        yield cells.to_csv(index=False, header=names, lineterminator=end).encode()


def _cells(values: pd.Series) -> np.ndarray | pd.Series:
    if values.dtype.kind != "O":
        return values.reset_index(drop=True)
    codes, distinct = pd.factorize(values.map(str, na_action="ignore").astype(object))
    return np.array([*map(_as_cell, distinct), None], object)[codes]


def _has_returns(values: pd.Series) -> bool:
    return values.dtype.kind == "O" and "\r" in "".join(values.dropna())


def _as_cell(label: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    risky = isinstance(label, str) and len(label) > 1 and label.startswith(_FORMULA_STARTS)
    return f"'{label}" if risky and not is_number(label) else label
