"""Finding the text that keeps a column from being numbers or dates."""

import re

import numpy as np
import pandas as pd

from torchml.base.data.inputs import MOST_CODED_CLASSES
from torchml.table.inference.dates import is_date
from torchml.table.inference.numbers import is_missing, is_number

_CODE = re.compile(r"[A-Z]{1,3}\d[\d.]*")
_MIN_CODES = 5  # so many cells like "V57" make a column one of codes
_MAX_CELLS = 2000  # distinct cells that are looked at
_PROBED_CELLS = 10  # half of the first few must parse, which rules out most text at once
_MAX_UNPARSED = 0.1  # the share of distinct cells beyond which a column is text after all


def find_unparsed_cell(values: pd.Series) -> tuple[int, str] | None:
    """The row that keeps a text column from being "numbers" or "dates", and which of the two."""
    if values.dtype.kind != "O" or isinstance(values.dtype, pd.CategoricalDtype):
        return None
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):  # lists
        return None
    cells = distinct[:_MAX_CELLS].tolist()
    if len(cells) <= MOST_CODED_CLASSES or not any(isinstance(cell, str) for cell in cells):
        return None
    texts = list(map(str, cells))
    for kind, parses in {"numbers": is_number, "dates": is_date}.items():
        if sum(map(parses, texts[:_PROBED_CELLS])) < _PROBED_CELLS / 2:
            continue
        if sum(bool(_CODE.fullmatch(text)) for text in texts) >= _MIN_CODES:
            return None  # among V57 and E909, 250 is a code too
        is_unparsed = np.array([not parses(text) for text in texts])
        if kind == "numbers" and not is_unparsed.any() and len(set(map(len, texts))) > 1:
            # Codes have one length, so these are amounts.
            padded = np.flatnonzero([text[:1] == "0" and text[1:].isdigit() for text in texts])
            return int(np.argmax(codes == (padded[0] if len(padded) else 0))), kind
        # Without the other such cells, a word like "none" would have been read as missing.
        is_cause = is_unparsed & [not is_missing(text, among_numbers=True) for text in texts]
        culprits = np.isin(codes, np.flatnonzero(is_cause if is_cause.any() else is_unparsed))
        if culprits.any() and is_unparsed.mean() <= _MAX_UNPARSED:
            return int(culprits.argmax()), kind
    return None
