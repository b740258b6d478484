"""Numbers, truth values and gaps as people write them."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torchml.table.cells import Text, as_text, distinct_cells, first_filled, flags, holds, rewritten

POINT, COMMA = ".", ","
BOOLEAN = "boolean"  # the spelling of a column of numbers that were true and false

MISSING_MARKERS = {
    *("", "?", "NA", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN"),
    *("NULL", "null", "Null", "\\N"),
}
_GAP_INITIALS = {gap[0] for gap in MISSING_MARKERS if gap}
# Among text these are ordinary values.
_GAPS_AMONG_NUMBERS = {gap.lower() for gap in MISSING_MARKERS} | {
    *("none", "nil", "nat", "-nan", "n.a.", "n.a", "n/d", "missing", "unknown", "(null)"),
    *("-", "--", "\u2013", "\u2014", ".", "..", "#div/0!", "#value!", "#num!", "#ref!"),
    *("#name?", "#null!"),
}
_TRUTHS = {"false": False, "true": True}
ANSWERS = _TRUTHS | {"no": False, "yes": True, "n": False, "y": True, "f": False, "t": True}

_SYMBOL = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪₫฿₱₦]"
_CURRENCY = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|kr|zł|Kč"
_ORNAMENT = re.compile(
    rf"^([+-]?)\s*(?:{_SYMBOL}|(?:{_CURRENCY})\s)\s*|\s*(?:{_SYMBOL}|%|\s(?:{_CURRENCY}))$"
)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(?!\d))")
_MOST_DIGITS = 19
_OTHER_MARK = {POINT: COMMA, COMMA: POINT}


def _pattern(decimal: str, thousands: str) -> str:
    """For both Python's and Arrow's regular expressions."""
    whole = rf"(?:[1-9]\d{{0,2}}(?:(?:\{thousands}\d\d)*\{thousands}\d{{3}})+|\d+)"
    number = rf"(?:{whole}(?:\{decimal}\d*)?|\{decimal}\d+)(?:[eE][+-]?\d+)?"
    return rf"^[+-]?(?:{number}|[iI][nN][fF](?i:inity)?)$"


_PATTERNS = {mark: re.compile(_pattern(mark, other), re.A) for mark, other in _OTHER_MARK.items()}


def is_missing(text: str, among_numbers: bool = False) -> bool:
    return text.lower() in _GAPS_AMONG_NUMBERS if among_numbers else text in MISSING_MARKERS


def gaps(text: Text, among_numbers: bool = False) -> pa.ChunkedArray:
    """``is_missing`` of every cell."""
    if among_numbers:
        return pc.is_in(pc.ascii_lower(text), pa.array(_GAPS_AMONG_NUMBERS))
    if not holds(text, _GAP_INITIALS):
        return pc.equal(text, "")
    return pc.is_in(text, pa.array(MISSING_MARKERS))


def leading_cells(text: Text) -> list[str]:
    return first_filled(text, lambda cell: is_missing(cell, True), 8)


def is_number(text: str) -> bool:
    bare = _bare(text)
    return any(pattern.fullmatch(bare) for pattern in _PATTERNS.values())


def has_codes(text: Text) -> bool:
    """Whether any cell is digits with a leading zero, like 01234, or too many digits to add."""
    sizes = np.asarray(pc.binary_length(text))
    suspects = (sizes > _MOST_DIGITS) | (flags(pc.starts_with(text, "0")) & (sizes > 1))
    return bool(suspects.any() and (suspects & flags(pc.ascii_is_decimal(text))).any())


def read_truths(text: Text, any_answer: bool = False) -> pd.Series | None:
    """``text`` as booleans, if the filled cells say true or false, or mix ways of saying so.

    Yes and no alone are classes, which keep their names, unless ``any_answer``.
    """
    if not all(cell.lower() in ANSWERS for cell in leading_cells(text)):
        return None
    distinct, places = distinct_cells(text)
    cells = [None if is_missing(cell) else cell.lower() for cell in distinct.to_pylist()]
    words = {cell for cell in cells if cell is not None}
    if not words or not words <= ANSWERS.keys():
        return None
    mixed = len(words) > len({ANSWERS[word] for word in words}) and max(map(len, words)) > 1
    if not (any_answer or mixed or words <= _TRUTHS.keys()):
        return None
    truths = [None if cell is None else ANSWERS[cell] for cell in cells]
    return pd.Series(pd.array(truths, dtype="boolean" if None in cells else bool).take(places))


def truths_as_digits(text: Text, any_answer: bool) -> Text:
    words = ANSWERS if any_answer else _TRUTHS
    where = pc.is_in(pc.ascii_lower(text), pa.array(words))
    return rewritten(text, where, lambda cell: str(int(words[cell.lower()])))


def read_numbers(cells: Iterable[str], partly: bool = False) -> dict[str, np.ndarray]:
    """The values of ``cells`` under each decimal mark that can read them all.

    The key is "" where the mark makes no difference. With ``partly`` both marks are there, with
    NaN for the cells that they cannot read.
    """
    text = as_text(cells)
    if partly:
        return _spelt(text, partly)
    leading = leading_cells(text)
    if not all(map(is_number, leading)):
        return {}
    return _plain(text, leading) or _spelt(text, partly)


def _plain(text: Text, leading: list[str]) -> dict[str, np.ndarray]:
    """What ``_spelt`` gives, quickly, for numbers as programs write them; else nothing."""
    if any(_bare(cell) != cell for cell in leading):
        return {}
    marks = [m for m, pattern in _PATTERNS.items() if all(map(pattern.fullmatch, leading))]
    if marks == [COMMA]:
        if holds(text, POINT):
            return {}
        text = pc.replace_substring(text, COMMA, POINT)
    elif any(COMMA in cell for cell in leading):
        return {}
    missing = gaps(text)
    try:
        values = _values(text, missing)
    except pa.ArrowInvalid:
        return {}
    if np.isnan(values).sum() != flags(missing).sum():  # Arrow reads nan(1)
        return {}
    if len(marks) == 1:
        return {marks[0]: values}
    return {} if holds(text, POINT) else {"": values}


def _spelt(text: Text, partly: bool) -> dict[str, np.ndarray]:
    distinct, places = distinct_cells(text)
    missing = gaps(distinct, True)
    unadorned = pc.match_substring_regex(distinct, r"^[+-]?[\d.,]*$")
    bare = rewritten(distinct, pc.invert(pc.or_(missing, unadorned)), _bare)
    readings = {}
    for mark, pattern in _PATTERNS.items():
        fits = pc.match_substring_regex(bare, pattern.pattern)
        if partly or flags(pc.or_(fits, missing)).all():
            digits = pc.replace_substring(bare, _OTHER_MARK[mark], "")
            readings[mark] = _values(pc.replace_substring(digits, mark, POINT), pc.invert(fits))
    found = list(readings.values())
    if not partly and len(found) == 2 and np.array_equal(found[0], found[1], equal_nan=True):
        readings = {"": readings[POINT]}
    return {mark: values[places] for mark, values in readings.items()}


def _values(digits: Text, missing: pa.ChunkedArray) -> np.ndarray:
    """Integers if every cell is written as one, else floats."""
    if pc.any(missing).as_py():
        digits = pc.if_else(missing, pa.scalar(None, pa.string()), digits)
    elif not holds(digits, ".eEnNxX"):  # Arrow reads 0x10 as an integer
        unsigned = (
            pc.replace_substring_regex(digits, r"^\+(\d)", r"\1") if holds(digits, "+") else digits
        )
        with suppress(pa.ArrowInvalid):  # past 64 bits
            return np.asarray(unsigned.cast(pa.int64()))
    return np.asarray(digits.cast(pa.float64()))


def _bare(text: str) -> str:
    """``text`` without currency, per cent sign or spaces between thousands."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    return _SPACED_THOUSANDS.sub("", _ORNAMENT.sub(r"\1", text))
