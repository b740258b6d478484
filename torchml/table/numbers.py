"""Numbers, truth values and gaps as people write them."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd

from torchml.table.cells import TEXT

_GAPS = {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "\\N"}
# Among text these are ordinary values.
_GAPS_AMONG_NUMBERS = {gap.lower() for gap in _GAPS} | {
    *("none", "nat", "n.a.", "missing", "-", "--", "\u2013", "\u2014", "."),
    *("#div/0!", "#value!", "#num!", "#ref!"),
}
_TRUTHS = {"false": False, "true": True}

_ORNAMENT = re.compile(r"^([+-]?)\s*[$€£¥₹]\s*|\s*[$€£¥₹%]$")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(?!\d))")
_MOST_DIGITS = 19


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:(?:\{thousands}\d\d)*\{thousands}\d{{3}})+|\d+)"
    number = rf"(?:{whole}(?:\{decimal}\d*)?|\{decimal}\d+)(?:e[+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{number}|inf|infinity)", re.IGNORECASE | re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_gap(text: str, among_numbers: bool = False) -> bool:
    return text.lower() in _GAPS_AMONG_NUMBERS if among_numbers else text in _GAPS


def is_number(text: str) -> bool:
    bare = _bare(text)
    return any(pattern.fullmatch(bare) for pattern in _PATTERNS.values())


def has_codes(cells: np.ndarray) -> bool:
    """Whether any cell is digits with a leading zero, like 01234, or too many digits to add."""
    long = np.strings.str_len(cells) > _MOST_DIGITS
    suspects = cells[np.strings.startswith(cells, "0") | long]
    return bool((np.strings.isdigit(suspects) & (suspects != "0")).any())


def read_truths(cells: np.ndarray) -> pd.Series | None:
    """``cells`` as booleans, if all that are filled say true or false."""
    truths = []
    for text in cells:
        truths.append(_TRUTHS.get(text.lower()))
        if truths[-1] is None and not is_gap(text):
            return None
    if all(truth is None for truth in truths):
        return None
    return pd.Series(truths, dtype="boolean" if None in truths else bool)


def read_numbers(cells: np.ndarray) -> dict[str, np.ndarray]:
    """The values of ``cells`` under each decimal mark that can read them all.

    The key is "" where no cell has a mark.
    """
    plain = _plain(cells)
    if plain is not None:
        pointed = cells[np.strings.find(cells, ".") >= 0]
        if not len(pointed):
            return {"": plain}
        if not all(map(_PATTERNS[","].fullmatch, pointed)):
            return {".": plain}
    if not all(is_gap(text, True) or is_number(text) for text in cells[:20]):
        return {}
    codes, distinct = pd.factorize(cells.astype(object))
    bare = ["inf" if is_gap(text, True) else _bare(text) for text in distinct]
    gaps = np.array([is_gap(text, True) for text in distinct])
    readings = {}
    for mark, pattern in _PATTERNS.items():
        if all(map(pattern.fullmatch, bare)):
            thousands = "," if mark == "." else "."
            texts = [text.replace(thousands, "").replace(mark, ".") for text in bare]
            readings[mark] = np.where(gaps, np.nan, np.array(texts, TEXT).astype(float))[codes]
    if len(readings) == 2 and np.array_equal(readings["."], readings[","], equal_nan=True):
        return {"": readings["."]}
    return readings


def _plain(cells: np.ndarray) -> np.ndarray | None:
    """The quick way, for numbers as programs write them."""
    with suppress(ValueError), np.errstate(over="ignore"):
        gaps = cells == ""
        values = (np.where(gaps, "nan", cells) if gaps.any() else cells).astype(np.float64)
        # Python reads 2024_01 as a number.
        if (np.strings.find(cells, "_") >= 0).any():
            return None
        if (values == values.round()).all():
            with suppress(ValueError, OverflowError):
                return cells.astype(np.int64)
        return values
    return None


def _bare(text: str) -> str:
    """``text`` without currency, per cent sign or spaces between thousands."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    return _SPACED_THOUSANDS.sub("", _ORNAMENT.sub(r"\1", text))
