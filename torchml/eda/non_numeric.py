"""Finding the text that keeps a column from being numbers or dates."""

import re

import numpy as np
import pandas as pd

from torchml.base.data.inputs import MOST_CODED_CLASSES
from torchml.table.inference.dates import is_date
from torchml.table.inference.numbers import is_missing, is_number

_CODE = re.compile(r"[A-Z]{1,3}\d[\d.]*")
_LEAST_CODES = 5


def find_unparsed_cell(values: pd.Series) -> tuple[int, str] | None:
    """In a text column that looks like numbers or dates, the row that made it text, and which."""
    if values.dtype.kind != "O" or isinstance(values.dtype, pd.CategoricalDtype):
        return None
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):  # lists
        return None
    cells = distinct[:2000].tolist()
    if len(cells) <= MOST_CODED_CLASSES or not any(isinstance(cell, str) for cell in cells):
        return None
    texts = list(map(str, cells))
    for kind, fits in {"numbers": is_number, "dates": is_date}.items():
        if sum(map(fits, texts[:10])) < 5:
            continue
        if sum(bool(_CODE.fullmatch(text)) for text in texts) >= _LEAST_CODES:
            return None  # among V57 and E909, 250 is a code too
        is_stray = np.array([not fits(text) for text in texts])
        if kind == "numbers" and not is_stray.any() and len(set(map(len, texts))) > 1:
            # Codes have one length, so these are amounts.
            padded = np.flatnonzero([text[:1] == "0" and text[1:].isdigit() for text in texts])
            return int(np.argmax(codes == (padded[0] if len(padded) else 0))), kind
        # Without the other strays, a word for a gap would have been read as one.
        is_cause = is_stray & [not is_missing(text, among_numbers=True) for text in texts]
        strays = np.isin(codes, np.flatnonzero(is_cause if is_cause.any() else is_stray))
        if strays.any() and is_stray.mean() <= 0.1:
            return int(strays.argmax()), kind
    return None
