"""Finding the columns that say nothing about a row: IDs and constants."""

import re

import numpy as np
import pandas as pd

from torchml.preprocess.cleaning.duplicates import row_keys
from torchml.preprocess.cleaning.outliers import HUGE
from torchml.table.inference.dates import is_date
from torchml.table.inference.numbers import is_number

_MIN_ROWS = 20  # in fewer, any column may be distinct or constant by chance
_MIN_ROWS_TO_COUNT = 200  # for 1, 2, 3... to be a row number, whatever its name
_SAMPLE = 500  # the cells whose form is examined
_MIN_DISTINCT_SHARE = 0.95  # not all, since a file may repeat some rows
_ID_NAME = re.compile(r"(.* )?([cegopsu]|uu|gu)?id|(.* )?identifier|id .*")
# These also name amounts: a high bid, a Reynolds number, a price for reference.
_AMBIGUOUS_NAME = re.compile(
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
    return any(pattern.fullmatch(name_words(name)) for pattern in (_ID_NAME, _AMBIGUOUS_NAME))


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
    if len(top := values.iloc[:_SAMPLE].dropna()) < _MIN_ROWS:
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
    return is_like and values.nunique() >= _MIN_DISTINCT_SHARE * values.count()


def is_constant(values: pd.Series) -> bool:
    """Whether every row is the same. A value in some rows and none in others is not."""
    if len(values) < _MIN_ROWS:
        return False
    top = values.iloc[:_MIN_ROWS]
    if values.dtype.kind in "biuf":  # spares a wide table the hashing
        return all(part.nunique(dropna=False) == 1 for part in (top, values))
    return all(np.ptp(row_keys(part.to_frame())) == 0 for part in (top, values))


def _are_serial(top: np.ndarray, values: pd.Series) -> bool:
    """Whether whole numbers, of which ``top`` are the first, look handed out."""
    name = name_words(values.name)
    if _ID_NAME.fullmatch(name):
        return True
    if _MEASURE_NAME.fullmatch(name):
        return False
    if _AMBIGUOUS_NAME.fullmatch(name):
        is_dense = np.ptp(top) <= 10 * len(values)
        return bool(is_dense or (top.min() > 0 and np.ptp(np.floor(np.log10(top))) == 0))
    # A short table may well try each setting from 1 up.
    may_count = len(values) >= _MIN_ROWS_TO_COUNT or _ROW_NAME.fullmatch(name)
    return bool(may_count and top[0] in (0, 1) and np.mean(np.diff(top) == 1) >= 0.75)


def _are_codes(cells: list[str], is_named_so: bool) -> bool:
    """Whether texts are codes, and not prose, paths, lists, dates or amounts."""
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
