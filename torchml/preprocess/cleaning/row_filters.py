"""Which rows to learn from: conditions, duplicates and outliers."""

from typing import Any

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy
from torchml.core.vectors import place_of
from torchml.preprocess.cleaning.duplicates import repeated_rows
from torchml.preprocess.cleaning.identifiers import is_identifier
from torchml.preprocess.cleaning.outliers import outliers
from torchml.preprocess.formatting import count_of, number_text
from torchml.preprocess.formulas import Parser, columns_in, evaluate
from torchml.preprocess.frames import Cells, Log
from torchml.table.schema import Schema

_MOST_COLUMNS_SEARCHED = 500


def sift(
    cells: Cells, y: Any, conditions: list[Any], drop_duplicates: bool,
    drop_outliers: list[str] | bool, log: Log,
) -> np.ndarray:  # fmt: skip
    """Whether to keep each row. Duplicates and outliers are logged even where they are kept."""
    frame = pd.DataFrame(cells, copy=False)
    kept = meeting(frame, conditions, log)
    whole = frame if y is None else frame.reset_index(drop=True).join(_targets(y, len(frame)))
    if (repeats := repeated_rows(whole) & kept).any():
        what = f"{count_of(repeats.sum())}, the first in {place_of(int(repeats.argmax()), frame)}"
        if drop_duplicates:
            log("drop duplicates", None, repeats.sum(), f"Left out duplicates: {what}.")
            kept &= ~repeats
        else:
            log("duplicates", None, repeats.sum(), f"Duplicates, which were kept: {what}.")
    numbers = [name for name, values in cells.items() if values.dtype.kind in "iuf"]
    asked = numbers if drop_outliers is True else drop_outliers or []
    for name in (name for name in asked if name not in numbers):
        raise InputError(f"Column {name!r} does not hold numbers, so it has no outliers to drop.")
    outlying = np.zeros_like(kept)
    for name in dict.fromkeys([*asked, *numbers[:_MOST_COLUMNS_SEARCHED]]):
        values = np.where(kept, cells[name].to_numpy(float, na_value=np.nan), np.nan)
        if (far := outliers(values)).any() and not is_identifier(cells[name]):
            row = _furthest(values, far)
            furthest = f"{number_text(values[row])} in {place_of(row, frame)}"
            what = f"{count_of(far.sum())}, as far as {furthest}"
            if name in asked:
                log("drop outliers", name, far.sum(), f"Left out outliers of {name!r}: {what}.")
                outlying |= far
            else:
                log("outliers", name, far.sum(), f"Outliers of {name!r}, which were kept: {what}.")
    return kept & ~outlying


def _furthest(values: np.ndarray, is_far: np.ndarray) -> int:
    """The row of the outlier that lies furthest from the median of the finite values."""
    middle = np.median(values[np.isfinite(values)])
    return int(np.where(is_far, np.abs(values - middle), -1).argmax())


def _targets(y: Any, rows: int) -> pd.DataFrame:
    values = to_numpy(y)
    if len(values) != rows:
        raise InputError(f"Found inconsistent numbers of samples: y has {len(values)}, not {rows}.")
    return pd.DataFrame(values.reshape(rows, -1))


def meeting(
    frame: pd.DataFrame, conditions: list[Any], log: Log, is_part: bool = False
) -> np.ndarray:
    """Whether each row is known to meet all ``conditions``. In a whole table, some row must."""
    kept = np.ones(len(frame), bool)
    if not conditions:
        return kept
    parser = Parser({column.name: column for column in Schema.learn(frame).columns})
    for condition in conditions:
        term = parser.parse("The rows to keep", condition, is_condition=True)
        fails = kept & (evaluate(term, {name: frame[name] for name in columns_in(term)}) != 1)
        kept &= ~fails
        if not is_part and not kept.any():
            hints = "".join(f" {doubt}" for _, doubt in parser.doubts)
            raise InputError(f"No row is left that meets {condition!r}.{hints}")
        message = f"Left out {count_of(fails.sum())} that did not meet {condition!r}."
        log("filter", None, fails.sum(), message)
    for name, doubt in parser.doubts:
        log("doubt", name, 0, doubt)
    return kept
