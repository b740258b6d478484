"""Reading a column of text as the kind that it had at fit, or as the one that its cells show."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from torchml.table.cells import Text, contains_any, to_mask
from torchml.table.inference.dates import ShortYears, infer_short_years, read_dates
from torchml.table.inference.durations import HOURS, duration_style, with_seconds
from torchml.table.inference.notation import Readings, split_spelling
from torchml.table.inference.numbers import (
    BOOLEAN,
    booleans_as_digits,
    exact_integers,
    has_codes,
    is_number,
    leading_cells,
    missing_mask,
    read_booleans,
    read_numbers,
    without_flags,
)

_FLAGS_IGNORED = "has flags after its numbers, which were ignored, or ':', which is missing."


@dataclass(frozen=True)
class Parsed:
    """What a column of text could hold. With no readings, it is text."""

    text: Text  # the cells that the readings are of
    readings: Readings
    style: str = ""  # what the column's spelling must keep, besides the choice of a reading
    assumption: str = ""  # what to warn of, as the rest of a sentence about the column


def infer_kind(text: Text) -> Parsed:
    """The readings of a column as booleans, numbers, durations or dates, whichever fits first."""
    if (booleans := read_booleans(text)) is not None:
        return Parsed(text, {"": booleans})
    if not (numbers := read_numbers(text)):
        return _infer_flagged(text) or infer_times(text)
    values = next(iter(numbers.values()))
    # Words like None stand for a missing value only beside a number.
    only_words = np.isnan(values).all() and not to_mask(missing_mask(text)).all()
    if only_words or has_codes(text) or (exact := exact_integers(text, values)) is None:
        return Parsed(text, {})
    return Parsed(text, numbers if exact is values else {"": exact})


def infer_times(text: Text) -> Parsed:
    """The readings of a column as durations or as dates."""
    if style := duration_style(text):
        return Parsed(seconds := with_seconds(text, style), read_numbers(seconds), style)
    years, doubt = infer_short_years(text)
    if not (dates := read_dates(text, years=years)) or not years:
        return Parsed(text, dates)
    assumption = f"has years of two digits. Its dates {doubt}. Write them as YYYY-MM-DD if not."
    return Parsed(text, dates, years.style, assumption if doubt else "")


def parse_as(kind: str, text: Text, spelling: str) -> Parsed:
    """The readings of a column of a known kind. A cell has the same ones alone as among others."""
    if kind == "number":
        return _parse_numbers(text, spelling)
    if kind != "date":
        return Parsed(text, {})
    if to_mask(missing_mask(text, True)).all():
        return Parsed(text, {"": np.full(len(text), "NaT", "M8[us]")})
    style = split_spelling(spelling)[1]
    return Parsed(text, read_dates(text, years=ShortYears.of_style(style)), style)


def _infer_flagged(text: Text) -> Parsed | None:
    """The readings of numbers with flags, unless the letters may be units or parts of codes."""
    leading = leading_cells(text)
    if not all(
        cell[0] == ":" or is_number(cell.partition(" ")[0].rstrip("*†‡")) for cell in leading
    ):
        return None
    bare = without_flags(text)
    if not (numbers := read_numbers(bare)) or has_codes(bare):
        return None
    values = next(iter(numbers.values()))
    is_plain = to_mask(pc.equal(bare, text)) & ~np.isnan(values)
    # 12 b among whole numbers may be a house, and 5 s among other seconds has a unit.
    is_statistic = is_plain.any() and (
        contains_any(text, "*") or (values[np.isfinite(values)] % 1).any()
    )
    if np.isnan(values).all() or not (is_statistic or contains_any(text, ":")):
        return None
    return Parsed(bare, numbers, assumption=_FLAGS_IGNORED)


def _parse_numbers(text: Text, spelling: str) -> Parsed:
    """The readings of a column of numbers, which may be written as booleans or durations."""
    style = split_spelling(spelling)[1]
    if numbers := read_numbers(text):
        return Parsed(text, numbers, style)
    if numbers := read_numbers(bare := without_flags(text)):
        return Parsed(bare, numbers, style, _FLAGS_IGNORED)
    # Durations that had a type at fit have no style, but h:mm:ss can be nothing else.
    if style or pc.any(pc.match_substring_regex(text, r":\d\d:")).as_py():
        text = with_seconds(text, style or HOURS)
    numbers = read_numbers(booleans_as_digits(text, spelling == BOOLEAN))
    if numbers and (booleans := read_booleans(text, True)) is not None:
        return Parsed(text, {"": booleans})
    return Parsed(text, numbers, style)
