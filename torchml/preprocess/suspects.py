"""Columns and rows that a model may be better off without: IDs, outliers and duplicates."""

import math
import re

import numpy as np
import pandas as pd

from torchml.table.dates import is_date
from torchml.table.numbers import is_number
from torchml.table.schema import Column

HUGE = 1e150  # past this a number cannot be squared, so it counts as infinite
_LEAST_ROWS, _LEAST_COUNTED, _CELLS_LOOKED_AT = 20, 200, 500
_MOST_RANKED = 100_000  # enough to place the tenths
_DISTINCT = 0.95  # not all, since a file may repeat some rows
_ID_NAME = re.compile(r"(.* )?([cegopsu]|uu|gu)?id|(.* )?identifier|id .*")
# These also name amounts: a high bid, a Reynolds number, a price for reference.
_DOUBTFUL_NAME = re.compile(
    r"(.* )?\w{3,}(?<!qu|.[ao]|al|ac|gr|br|um|ol|lu|ap|ip|.b)(?<!cov)id"
    r"|(.* )?(key|no|nr|nbr|number|code|ref|serial)|index|order|row|unnamed 0"
)
_ROW_NAME = re.compile(r"|i|idx|s ?no|instant|obs|observation|record|case|row ?(name|num)s?")
_MEASURE_NAME = re.compile(
    r"(.* )?([txn]|x ?\d+)"
    r"|(.* )?(time|second|minute|hour|day|week|month|quarter|year|period|step|cycle|epoch|age"
    r"|level|depth|distance|dose|size)s?( .*)?"
)


def has_id_name(name: object) -> bool:
    """Whether a column is named like an ID: ``PID``, ``userId``, ``order_no``."""
    return any(pattern.fullmatch(name_words(name)) for pattern in (_ID_NAME, _DOUBTFUL_NAME))


def name_words(name: object) -> str:
    """A column's name as words in lower case: ``userId`` and ``USER_ID`` are "user id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


def is_identifier(values: pd.Series) -> bool:
    """Whether a column only tells rows apart: a row number, or a code that does not repeat.

    Whole numbers that do not repeat may be amounts, and to lose one of those is worse than to keep
    an ID. So the less the name says, the more the numbers must look handed out.
    """
    if values.dtype.kind in "bcmM":
        return False
    if len(top := values.iloc[:_CELLS_LOOKED_AT].dropna()) < _LEAST_ROWS:
        return False
    if values.dtype.kind in "iuf":
        numbers = top.to_numpy(float)
        if np.abs(numbers).max() >= HUGE or (numbers % 1).any():
            return False
        is_like = _are_serial(numbers, values)
    else:
        cells = top.tolist()
        if not all(isinstance(cell, str) for cell in cells):
            return False
        is_like = 2 * len(set(cells)) >= len(cells) and _are_codes(cells, has_id_name(values.name))
    return is_like and values.nunique() >= _DISTINCT * values.count()


def is_constant(values: pd.Series) -> bool:
    """Whether every row is the same. A value in some rows and none in others is not."""
    if len(values) < _LEAST_ROWS:
        return False
    top = values.iloc[:_LEAST_ROWS]
    if values.dtype.kind in "biuf" and top.nunique() > 1:  # spares a wide table the hashing
        return False
    return all(np.ptp(row_keys(part.to_frame())) == 0 for part in (top, values))


def _are_serial(top: np.ndarray, values: pd.Series) -> bool:
    name = name_words(values.name)
    if _ID_NAME.fullmatch(name):
        return True
    if _MEASURE_NAME.fullmatch(name):
        return False
    if _DOUBTFUL_NAME.fullmatch(name):
        is_dense = np.ptp(top) <= 10 * len(values)
        return bool(is_dense or (top.min() > 0 and np.ptp(np.floor(np.log10(top))) == 0))
    # A short table may well try each setting from 1 up.
    may_count = len(values) >= _LEAST_COUNTED or _ROW_NAME.fullmatch(name)
    return bool(may_count and top[0] in (0, 1) and np.mean(np.diff(top) == 1) >= 0.75)


def _are_codes(cells: list[str], is_named_so: bool) -> bool:
    """Prose, paths, lists, dates and amounts do not repeat either, but they say something."""
    if np.mean([len(re.split(r"[\s|,;]+", cell)) for cell in cells]) >= 2 + is_named_so:
        return False
    words = np.mean([len(re.findall(r"\b[A-Za-z]{3,}\b", cell)) for cell in cells])
    if words >= 3 and not is_named_so:
        return False
    if np.mean([is_date(cell) for cell in cells[:10]]) > 0.5:
        return False
    if is_named_so or np.mean([is_number(cell) for cell in cells]) < 0.5:
        return all(cell.isascii() for cell in cells) or is_named_so  # prose may have no spaces
    return all(map(str.isdigit, cells)) and len(set(map(len, cells))) == 1


def fences(numbers: np.ndarray) -> tuple[float, float]:
    """The values beyond which a number is an outlier.

    Each lies past the outer tenth by three times that tenth's distance from the median, which is
    five standard deviations of a normal distribution. The tails of amounts are long by nature,
    so theirs must be as far out in ratio too. A crowd of zeros is left out.
    """
    rows = len(numbers)
    if rows > _MOST_RANKED:
        numbers = numbers[np.random.default_rng(0).integers(rows, size=_MOST_RANKED)]
    numbers = numbers[np.isfinite(numbers)]
    lowest = -np.inf
    if len(numbers) and np.mean(numbers == 0) > 0.1:
        numbers, lowest = numbers[numbers != 0], 0.0
    if len(numbers) < _LEAST_ROWS or len(np.unique(numbers)) < 10:
        return -np.inf, np.inf
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9]).tolist()
    if low == high:
        return -np.inf, np.inf
    # Few rows place the tenths roughly, and many rows reach further by chance.
    reach = 3 + 15 / len(numbers) ** 0.5 + max(0, math.log10(rows) - 4) / 2
    below, above = (max(gap, (high - low) / 2) for gap in (middle - low, high - middle))
    least, most = low - reach * below, high + reach * above
    if low > 0:
        most = max(most, high * min(high / middle, 1e9) ** reach)
    return float(min(least, lowest) if lowest == 0 else least), float(max(most, lowest))


def outliers(numbers: np.ndarray) -> np.ndarray:
    """Whether each of ``numbers`` lies beyond the ``fences``."""
    low, high = fences(numbers)
    return (numbers < low) | (numbers > high)


def row_keys(frame: pd.DataFrame) -> np.ndarray:
    """A number (N,) that is equal for rows with equal cells."""
    keys = np.zeros(len(frame), np.uint64)
    for count, (name, values) in enumerate(pd.DataFrame(frame).items()):
        if count in (2, 8, 32, 128) and len(pd.unique(keys)) == len(keys):
            break  # further columns cannot make rows equal
        if values.dtype.kind in "biuf" and isinstance(values.dtype, np.dtype):
            cells = values.to_numpy()
            cells = (
                np.where(cells == cells, cells + 0, np.nan) if cells.dtype.kind == "f" else cells
            )
        else:
            try:
                cells = pd.factorize(values)[0]
            except (TypeError, NotImplementedError):  # lists
                cells = Column.learn(str(name), values, kind="category").read(values)
        keys = pd.util.hash_array(keys) ^ pd.util.hash_array(cells) * np.uint64(3) + np.uint64(1)
    return keys


def repeated_rows(frame: pd.DataFrame) -> np.ndarray:
    """Whether each row repeats an earlier one."""
    return pd.Series(row_keys(frame)).duplicated().to_numpy()
