"""Which rows to learn from: conditions, duplicates and outliers."""

from typing import Any

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy
from torchml.core.vectors import row_label
from torchml.preprocess.cells import Cells
from torchml.preprocess.cleaning.duplicates import repeated_rows
from torchml.preprocess.cleaning.identifiers import is_identifier
from torchml.preprocess.cleaning.outliers import outliers
from torchml.preprocess.expressions import columns_in, evaluate
from torchml.preprocess.formatting import count_of, number_text
from torchml.preprocess.formulas import Parser
from torchml.preprocess.log import Log
from torchml.preprocess.options import as_list
from torchml.table.schema import Schema

_MAX_COLUMNS_SEARCHED = 500  # for outliers that nobody asked about, which keeps wide tables quick


def rows_meeting(
    frame: pd.DataFrame, conditions: Any, log: Log | None = None, allow_none: bool = False
) -> np.ndarray:
    """Whether each row is known to meet all ``conditions``: None, one or several."""
    kept, log = np.ones(len(frame), bool), log or Log()
    if not conditions:
        return kept
    parser = Parser({column.name: column for column in Schema.learn(frame).columns})
    for condition in as_list(conditions):
        parsed = parser.parse("The rows to keep", condition, is_condition=True)
        fails = kept & (evaluate(parsed, {name: frame[name] for name in columns_in(parsed)}) != 1)
        kept &= ~fails
        if not allow_none and not kept.any():
            hints = "".join(f" {entry.message}" for entry in parser.log.entries)
            raise InputError(f"No row is left that meets {condition!r}.{hints}")
        message = f"Left out {count_of(fails.sum())} that did not meet {condition!r}."
        log.add("filter", None, fails.sum(), message)
    log.entries += parser.log.entries
    return kept


def filter_duplicates(
    frame: pd.DataFrame, y: Any, kept: np.ndarray, drop: bool, log: Log
) -> np.ndarray:
    """Log the duplicates among the rows ``kept``, and return the rows that are then left."""
    whole = frame if y is None else frame.reset_index(drop=True).join(_targets(y, len(frame)))
    if not (repeats := repeated_rows(whole) & kept).any():
        return kept
    what = f"{count_of(repeats.sum())}, the first in {row_label(int(repeats.argmax()), frame)}"
    if drop:
        log.add("drop duplicates", None, repeats.sum(), f"Left out duplicates: {what}.")
        return kept & ~repeats
    log.add("duplicates", None, repeats.sum(), f"Duplicates, which were kept: {what}.")
    return kept


def filter_outliers(cells: Cells, kept: np.ndarray, drop: list[str] | bool, log: Log) -> np.ndarray:
    """Log the outliers among the rows ``kept``, and leave out those in the columns ``drop``."""
    numbers = [name for name, values in cells.items() if values.dtype.kind in "iuf"]
    asked = numbers if drop is True else drop or []
    for name in (name for name in asked if name not in numbers):
        raise InputError(f"Column {name!r} does not hold numbers, so it has no outliers to drop.")
    dropped = np.zeros_like(kept)
    for name in dict.fromkeys([*asked, *numbers[:_MAX_COLUMNS_SEARCHED]]):
        values = np.where(kept, cells[name].to_numpy(float, na_value=np.nan), np.nan)
        if (far := outliers(values)).any() and not is_identifier(cells[name]):
            row, count = _furthest(values, far), far.sum()
            furthest = f"{number_text(values[row])} in {row_label(row, cells[name])}"
            what = f"{count_of(count)}, as far as {furthest}"
            if name in asked:
                log.add("drop outliers", name, count, f"Left out outliers of {name!r}: {what}.")
                dropped |= far
            else:
                log.add("outliers", name, count, f"Outliers of {name!r}, which were kept: {what}.")
    return kept & ~dropped


def _furthest(values: np.ndarray, is_far: np.ndarray) -> int:
    """The row of the outlier that lies furthest from the median of the finite values."""
    middle = np.median(values[np.isfinite(values)])
    return int(np.where(is_far, np.abs(values - middle), -1).argmax())


def _targets(y: Any, rows: int) -> pd.DataFrame:
    values = to_numpy(y)
    if len(values) != rows:
        raise InputError(f"Found inconsistent numbers of samples: y has {len(values)}, not {rows}.")
    return pd.DataFrame(values.reshape(rows, -1))
