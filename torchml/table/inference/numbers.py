"""Numbers, booleans and missing values as people write them."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torchml.table.cells import Text, as_text, contains_any, factorize, map_cells, to_mask

POINT, COMMA = ".", ","
EXACT_FLOATS = 2**53  # float64 holds every whole number below it
BOOLEAN = "boolean"  # the spelling of a column of numbers that were true and false

MISSING_MARKERS = {
    *("", "?", "NA", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN"),
    *("NULL", "null", "Null", "\\N"),
}
_MISSING_INITIALS = {marker[0] for marker in MISSING_MARKERS if marker}
# Among text these are ordinary values.
_MISSING_AMONG_NUMBERS = {marker.lower() for marker in MISSING_MARKERS} | {
    *("none", "nil", "nat", "-nan", "n.a.", "n.a", "n/d", "missing", "unknown", "(null)"),
    *("-", "--", "\u2013", "\u2014", ".", "..", "#div/0!", "#value!", "#num!", "#ref!"),
    *("#name?", "#null!"),
}
_BOOLEANS = {"false": False, "true": True}
ANSWERS = _BOOLEANS | {"no": False, "yes": True, "n": False, "y": True, "f": False, "t": True}

_SYMBOL = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪₫฿₱₦]"
_CURRENCY = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|kr|zł|Kč"
_UNIT = re.compile(
    rf"^([+-]?)\s*(?:{_SYMBOL}|(?:{_CURRENCY})\s)\s*|(?<!\s)\s*(?:{_SYMBOL}|%|\s(?:{_CURRENCY}))$"
)
_UNADORNED = re.compile(r"^[+]?[\d.,]*$|^-[\d.,]+$", re.A)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(?!\d))")
_FLAGGED = r"([\d%]|^:)(?: +\(?[bcdefnprsuz]{1,3}\)?| ?[*†‡]{1,3})$"  # the letters are Eurostat's
_MOST_DIGITS = 19  # of a 64-bit integer
_LEADING_ROWS, _LEADING_CELLS = 200, 8
_OTHER_MARK = {POINT: COMMA, COMMA: POINT}


def _pattern(decimal: str, thousands: str) -> str:
    """A number with these marks, for both Python's and Arrow's regular expressions."""
    whole = rf"(?:[1-9]\d{{0,2}}(?:(?:\{thousands}\d\d)*\{thousands}\d{{3}})+|\d+)"
    number = rf"(?:{whole}(?:\{decimal}\d*)?|\{decimal}\d+)(?:[eE][+-]?\d+)?"
    return rf"^[+-]?(?:{number}|[iI][nN][fF](?i:inity)?)$"


_PATTERNS = {mark: re.compile(_pattern(mark, other), re.A) for mark, other in _OTHER_MARK.items()}


def is_missing(text: str, among_numbers: bool = False) -> bool:
    """Whether a cell marks a missing value. More words do so among numbers and dates."""
    return text.lower() in _MISSING_AMONG_NUMBERS if among_numbers else text in MISSING_MARKERS


def missing_mask(text: Text, among_numbers: bool = False) -> pa.ChunkedArray:
    """``is_missing`` of every cell."""
    if among_numbers:
        return pc.is_in(pc.ascii_lower(text), pa.array(_MISSING_AMONG_NUMBERS))
    if not contains_any(text, _MISSING_INITIALS):
        return pc.equal(text, "")
    return pc.is_in(text, pa.array(MISSING_MARKERS))


def leading_cells(text: Text) -> list[str]:
    """A few distinct filled cells from near the top, to tell quickly what a column is not."""
    cells = text[:_LEADING_ROWS].unique().to_pylist()
    return list(islice((cell for cell in cells if not is_missing(cell, True)), _LEADING_CELLS))


def is_number(text: str) -> bool:
    """Whether one cell is a number, with either decimal mark."""
    bare = _bare(text)
    return any(pattern.fullmatch(bare) for pattern in _PATTERNS.values())


def without_flags(text: Text) -> Text:
    """``text`` less the marks of published statistics: ":" for no value, and flags as in 12.5 e."""
    bare = pc.replace_substring_regex(text, _FLAGGED, r"\1")
    return pc.if_else(pc.equal(bare, ":"), "", bare)


def has_codes(text: Text) -> bool:
    """Whether any cell is digits with a leading zero, like 01234, or too many digits to add."""
    sizes = np.asarray(pc.binary_length(text))
    suspects = (sizes > _MOST_DIGITS) | (to_mask(pc.starts_with(text, "0")) & (sizes > 1))
    return bool(suspects.any() and (suspects & to_mask(pc.ascii_is_decimal(text))).any())


def exact_integers(text: Text, values: np.ndarray) -> np.ndarray | pd.Series | None:
    """The ``values`` of ``text``, as nullable integers if floats would round whole numbers.

    None if they are too large for that too, and so are codes.
    """
    if values.dtype.kind != "f" or not (np.abs(values) >= EXACT_FLOATS).any():
        return values
    digits = pc.if_else(np.isnan(values), pa.scalar(None, pa.string()), text)
    if not pc.all(pc.match_substring_regex(digits, r"^-?\d+$")).as_py():
        return values
    with suppress(pa.ArrowInvalid):
        return nullable_integers(digits.cast(pa.int64()))
    return None


def nullable_integers(values: pa.ChunkedArray) -> pd.Series:
    """Arrow's 64-bit integers as those of pandas that can be missing."""
    types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return values.to_pandas(types_mapper=types.get)


def read_booleans(text: Text, any_answer: bool = False) -> pd.Series | None:
    """``text`` as booleans, if the filled cells say true or false, or mix ways of saying so.

    Yes and no alone are categories, which keep their names, unless ``any_answer``.
    """
    if not all(cell.lower() in ANSWERS for cell in leading_cells(text)):
        return None
    distinct, indices = factorize(text)
    cells = [None if is_missing(cell) else cell.lower() for cell in distinct.to_pylist()]
    words = {cell for cell in cells if cell is not None}
    if not words or not words <= ANSWERS.keys():
        return None
    mixed = len(words) > len({ANSWERS[word] for word in words}) and max(map(len, words)) > 1
    if not (any_answer or mixed or words <= _BOOLEANS.keys()):
        return None
    booleans = [None if cell is None else ANSWERS[cell] for cell in cells]
    return pd.Series(pd.array(booleans, dtype="boolean" if None in cells else bool).take(indices))


def booleans_as_digits(text: Text, any_answer: bool) -> Text:
    """``text`` with 1 for true and 0 for false, and for yes and no if ``any_answer``."""
    words = ANSWERS if any_answer else _BOOLEANS
    where = pc.is_in(pc.ascii_lower(text), pa.array(words))
    return map_cells(text, where, lambda cell: str(int(words[cell.lower()])))


def read_numbers(cells: Iterable[str], coerce: bool = False) -> dict[str, np.ndarray]:
    """The values of ``cells`` under each decimal mark that can read them all.

    The key is "" where the mark makes no difference. With ``coerce`` both marks are there, with
    NaN for the cells that they cannot read.
    """
    text = as_text(cells)
    if coerce:
        return _formatted(text, coerce)
    leading = leading_cells(text)
    if not all(map(is_number, leading)):
        return {}
    return _plain(text, leading) or _formatted(text, coerce)


def _plain(text: Text, leading: list[str]) -> dict[str, np.ndarray]:
    """What ``_formatted`` gives, quickly, for numbers as programs write them; else nothing."""
    if any(_bare(cell) != cell for cell in leading):
        return {}
    marks = [m for m, pattern in _PATTERNS.items() if all(map(pattern.fullmatch, leading))]
    if marks == [COMMA]:
        if contains_any(text, POINT):
            return {}
        text = pc.replace_substring(text, COMMA, POINT)
    elif any(COMMA in cell for cell in leading):
        return {}
    missing = missing_mask(text)
    try:
        values = _values(text, missing)
    except pa.ArrowInvalid:
        return {}
    if np.isnan(values).sum() != to_mask(missing).sum():  # Arrow reads nan(1)
        return {}
    if len(marks) == 1:
        return {marks[0]: values}
    return {} if contains_any(text, POINT) else {"": values}


def _formatted(text: Text, coerce: bool) -> dict[str, np.ndarray]:
    """Read numbers that may have thousands marks, a currency or a decimal comma."""
    distinct, indices = factorize(text)
    missing = missing_mask(distinct, True)
    unadorned = pc.match_substring_regex(distinct, _UNADORNED.pattern)
    bare = map_cells(distinct, pc.invert(pc.or_(missing, unadorned)), _bare)
    readings = {}
    for mark, pattern in _PATTERNS.items():
        fits = pc.match_substring_regex(bare, pattern.pattern)
        if coerce or to_mask(pc.or_(fits, missing)).all():
            digits = pc.replace_substring(bare, _OTHER_MARK[mark], "")
            readings[mark] = _values(pc.replace_substring(digits, mark, POINT), pc.invert(fits))
    found = list(readings.values())
    if not coerce and len(found) == 2 and np.array_equal(found[0], found[1], equal_nan=True):
        readings = {"": readings[POINT]}
    return {mark: values[indices] for mark, values in readings.items()}


def _values(digits: Text, missing: pa.ChunkedArray) -> np.ndarray:
    """Integers if every cell is written as one, else floats."""
    if pc.any(missing).as_py():
        digits = pc.if_else(missing, pa.scalar(None, pa.string()), digits)
    elif not contains_any(digits, ".eEnNxX"):  # Arrow reads 0x10 as an integer
        unsigned = (
            pc.replace_substring_regex(digits, r"^\+(\d)", r"\1")
            if contains_any(digits, "+")
            else digits
        )
        with suppress(pa.ArrowInvalid):  # past 64 bits
            return np.asarray(unsigned.cast(pa.int64()))
    return np.asarray(digits.cast(pa.float64()))


def _bare(text: str) -> str:
    """``text`` without currency, per cent sign or spaces between thousands."""
    if _UNADORNED.fullmatch(text):
        return text
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    return _SPACED_THOUSANDS.sub("", _UNIT.sub(r"\1", text))
