"""Dates as people write them."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torchml.table.cells import Text, as_text, factorize, to_mask
from torchml.table.inference.numbers import leading_cells, missing_mask

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

# By the layout of a day: Y is four digits, n one or two, and b the name of a month.
_UNAMBIGUOUS = {
    **{"Ynn": "%Y %m %d", "Ybn": "%Y %m %d"},
    **{"nbY": "%d %m %Y", "nbn": "%d %m %y", "bnY": "%m %d %Y", "bnn": "%m %d %y"},
}
_FORMATS = {
    DAY_FIRST: _UNAMBIGUOUS | {"nnY": "%d %m %Y", "nnn": "%d %m %y"},
    MONTH_FIRST: _UNAMBIGUOUS | {"nnY": "%m %d %Y", "nnn": "%m %d %y"},
}
# strptime's own %b follows the locale, and Arrow lacks it on Windows.
_ENGLISH = "january february march april may june july august september october november december"
_MONTHS = {
    name: number for number, full in enumerate(_ENGLISH.split(), 1) for name in (full, full[:3])
} | {"sept": 9}
_DECORATION = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(?:st|nd|rd|th)(?=\W)|日$"
)
_DELIMITER = re.compile(r"[-/ 年月]|\. ?|, ?(?=\d+$)|(?<=\d)(?=[a-z]{3}\d)|(?<=\d[a-z]{3})(?=\d)")
_MONTH_ALONE = re.compile(r"([12]\d{3})-(\d\d)|([a-z]+)[- ]([12]\d{3})")
_VERSION = re.compile(r"(?:\d\. ?\d\d?|\d\d\. ?\d)\D+\d\d")  # 1.2.10 is seldom a date

_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?$"
# These two suit both Python's and Arrow's regular expressions.
_DAY_AND_CLOCK = r"(?s)^(?P<day>.*?)(?:(?:[Tt]|,? {1,20})(?P<clock>\d\d?:\d\d.*))?$"
_CLOCK = (
    r"(?i)^(?P<time>(?:[01]?\d|2[0-4]):[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?) ?"
    r"(?:(?P<half>[ap])\.?m\.?)? ?(?:Z|UTC|GMT)?(?P<zone>[+-]\d\d:?(?:\d\d)?)?$"
)
_NOON = np.timedelta64(12, "h")


# Dates may lie this far ahead on average, as those of loans do. Beyond it they are births.
_MOST_YEARS_AHEAD = 20
_YEAR_FIRST = "%y %m %d"
_SHORT_LAYOUTS = ("nnn", "nbn", "bnn")


@dataclass(frozen=True)
class ShortYears:
    """How a column's years of two digits are read. The default is the rule of POSIX."""

    start: int = 1969  # the first of the hundred years that they stand for
    are_first: bool = False  # whether 24/03/25 is in 2024

    @classmethod
    def of_style(cls, style: str) -> Self:
        """The inverse of ``style``."""
        return cls(int(style[-4:]), style.startswith("year-first")) if style else cls()

    @property
    def style(self) -> str:
        """What a column's spelling keeps of it."""
        return "year-first " * self.are_first + f"from {self.start}"

    def full(self, years: np.ndarray) -> np.ndarray:
        """The years with their centuries."""
        return self.start + (years - self.start) % 100


def infer_short_years(text: Text) -> tuple[ShortYears | None, str]:
    """The reading of two-digit years that suits a whole column, and any doubt about it."""
    leading = set(map(_layout_of, leading_cells(text)))
    if "" in leading or leading.isdisjoint(_SHORT_LAYOUTS):
        return None, ""
    days = pc.extract_regex(text.unique(), _DAY_AND_CLOCK).flatten()[0].unique()
    layouts, fields = map(np.array, zip(*map(_fields, days.to_pylist()), strict=True))
    is_short = np.isin(layouts, _SHORT_LAYOUTS)
    fields, are_first, doubt = fields[is_short], False, ""
    if set(layouts) - {""} == {"nnn"} and not np.isnat(_strptime(fields, _YEAR_FIRST)).any():
        first, last = (np.unique(fields[:, index]) for index in (0, 2))
        unread = np.mean([not _is_day("nnn", tuple(own)) for own in fields])
        # The year is first if many days exist no other way, or the last field fills a month.
        are_first = bool(unread > 1 / 3 or len(first) < len(last) >= 28)
        if are_first:
            doubt = "have the year first"
        elif len(first) < len(last) and np.ptp(first) < np.ptp(last):
            doubt = "have the year last, though it could be first"
    short = np.unique(fields[:, 0 if are_first else 2])
    years, now = ShortYears(_century_start(short), are_first), datetime.date.today().year
    full = years.full(short)
    if (
        doubt
        or (full != ShortYears().full(short)).any()
        or full.max() > now + _MOST_YEARS_AHEAD // 2
    ):
        span = f"lie in {full.min()} to {full.max()}"
        doubt = f"were taken to {doubt}, and to {span}" if doubt else f"were taken to {span}"
    return years, doubt


def _century_start(short: np.ndarray) -> int:
    """The first of the hundred years around the shortest span that holds these sorted years."""
    now = datetime.date.today().year
    years = np.sort(ShortYears(now - 99).full(short))
    # The span starts after the longest break. A tie goes to the one that ends by now.
    breaks = np.diff(years, prepend=years[-1] - 100)
    first, length = int(years[breaks.argmax()]), 100 - int(breaks.max())
    middle = int(ShortYears(now + _MOST_YEARS_AHEAD - 99).full(np.array(first + length // 2)))
    return middle - 49


def read_dates(
    cells: Iterable[str], coerce: bool = False, years: ShortYears | None = None
) -> dict[str, np.ndarray]:
    """The times, in UTC, of ``cells`` under each order of day and month that can read them all.

    The key is "" where the order makes no difference. With ``coerce`` both orders are there,
    with NaT for the cells that they cannot read.
    """
    text, years = as_text(cells), years or ShortYears()
    if coerce:
        return _formatted(text, years)
    if not all(map(_layout_of, leading_cells(text))):
        return {}
    if (is_missing := to_mask(missing := missing_mask(text, True))).all():
        return {}
    if to_mask(pc.or_(missing, pc.match_substring_regex(text, _ISO))).all():
        with suppress(pa.ArrowInvalid):
            filled = pc.if_else(missing, pa.scalar(None, pa.string()), text)
            return {"": np.asarray(filled.cast(pa.timestamp("us")))}
    readings = {
        o: t for o, t in _formatted(text, years).items() if (np.isnat(t) == is_missing).all()
    }
    if len(readings) == 2 and np.array_equal(readings[DAY_FIRST], readings[MONTH_FIRST], True):
        return {"": readings[DAY_FIRST]}
    return readings


def is_date(cell: str) -> bool:
    """Whether one cell is a date, in either order of day and month."""
    day, clock = re.fullmatch(_DAY_AND_CLOCK, cell, re.A).groups()  # type: ignore[union-attr]
    return (not clock or bool(re.fullmatch(_CLOCK, clock, re.A))) and _is_day(*_fields(day))


@lru_cache(maxsize=2**14)  # the days of about forty years
def _is_day(layout: str, fields: tuple[int, ...]) -> bool:
    formats = (own[layout] for own in _FORMATS.values() if layout in own)
    return any(not np.isnat(_strptime(np.array([fields]), own)[0]) for own in formats)


def _formatted(text: Text, years: ShortYears) -> dict[str, np.ndarray]:
    """Parse days and times of day apart, because each repeats far more than the two do."""
    distinct, codes = factorize(text)
    halves = pc.extract_regex(distinct, _DAY_AND_CLOCK).flatten()
    (days, day_codes), (clocks, clock_codes) = map(factorize, halves)
    layouts, fields = map(np.array, zip(*map(_fields, days.to_pylist()), strict=True))
    times, readings = _times_of_day(clocks)[clock_codes], {}
    for order, formats in _FORMATS.items():
        dates = np.full(len(days), "NaT", "M8[us]")
        for layout in formats.keys() & set(layouts):
            format = _YEAR_FIRST if years.are_first and layout == "nnn" else formats[layout]
            dates[layouts == layout] = _strptime(fields[layouts == layout], format, years)
        readings[order] = (dates[day_codes] + times)[codes]
    return readings


def _layout_of(cell: str) -> str:
    return _fields(re.sub(_DAY_AND_CLOCK, r"\g<day>", cell, count=1, flags=re.A))[0]


def _fields(day: str) -> tuple[str, tuple[int, ...]]:
    """The layout of a day and its three numbers. Other text has no layout."""
    if month := _MONTH_ALONE.fullmatch(day := day.lower()):
        day = f"{month[1] or month[4]}-{month[2] or month[3]}-01"
    parts = _DELIMITER.split(_DECORATION.sub("", day), 3)
    layout = "".join(map(_letter, parts))
    has_year = layout[0] == "Y" or len(parts[-1]) > 1
    if layout not in _FORMATS[DAY_FIRST] or not has_year or _VERSION.fullmatch(day):
        return "", (0, 0, 0)
    return layout, tuple(_MONTHS.get(part) or int(part) for part in parts)


def _letter(part: str) -> str:
    if part.isascii() and part.isdigit():
        return {1: "n", 2: "n", 4: "Y"}.get(len(part), "?")
    return "b" if part in _MONTHS else "?"


def _strptime(fields: np.ndarray, format: str, years: ShortYears | None = None) -> np.ndarray:
    """The days that ``fields`` (N, 3) give in ``format``, with NaT for those that do not exist."""
    is_short = np.array(format.split()) == "%y"
    fields = np.where(is_short, (years or ShortYears()).full(fields), fields)
    text = pc.binary_join_element_wise(*(pa.array(own).cast(pa.string()) for own in fields.T), " ")
    days = pc.strptime(text, format.replace("%y", "%Y"), "us", error_is_null=True)
    # Arrow takes 30 February for a day in March.
    exists = np.asarray(pc.day(days)) == fields[:, format.split().index("%d")]
    return np.where(exists, np.asarray(days), np.datetime64("NaT", "us"))


def _times_of_day(clocks: Text) -> np.ndarray:
    """The time from midnight in UTC, which is zero for an empty cell."""
    parts = pc.extract_regex(pc.if_else(pc.equal(clocks, ""), "0:00", clocks), _CLOCK)
    time, half, zone = parts.flatten()
    times, half = _timedeltas(time), np.asarray(pc.ascii_lower(half))
    times = np.where(half == "", times, times % _NOON + _NOON * (half == "p"))
    zones, codes = factorize(zone.fill_null(""))
    offsets = [own.replace(":", "").ljust(5, "0") for own in zones.to_pylist()]
    return times - _timedeltas(as_text(f"{own[:3]}:{own[3:]}" for own in offsets))[codes]


def _timedeltas(text: Text) -> np.ndarray:
    """Cells of the form h:mm or h:mm:ss, with NaT for nulls."""
    text = pc.replace_substring_regex(pc.replace_substring(text, ",", "."), "^[^:]*:..$", r"\0:00")
    return np.asarray(pd.to_timedelta(np.asarray(text), errors="coerce").round("us"), "m8[us]")
