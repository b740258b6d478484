"""Dates as people write them."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchml.table.cells import Text, as_text, distinct_cells, flags
from torchml.table.inference.numbers import gaps, leading_cells

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

# Not the calendar module's names, which follow the locale.
_ENGLISH = "january february march april may june july august september october november december"
_MONTHS = {
    name: str(number)
    for number, full in enumerate(_ENGLISH.split(), 1)
    for name in (full, full[:3])
} | {"sept": "9"}
_FLAGS = re.IGNORECASE | re.ASCII
_DAY = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/ 年]|\. ?|(?<=\d)(?=[a-z]{3}\d))"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/ 月]|[.,] ?|(?<=\d[a-z]{3}))(\d{4}|\d{1,2})日?",
    _FLAGS,
)
_MONTH = re.compile(r"([12]\d{3})-(\d\d)|([a-z]{3,9})[- ]([12]\d{3})", _FLAGS)
_CLOCK = re.compile(
    r"(\d{1,2}):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?"
    r"(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?",
    _FLAGS,
)
_HALVES = r"(?s)^(?P<day>.*?)(?:(?:[Tt]|,? +)(?P<clock>\d\d?:\d\d.*))?$"
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?$"


def read_dates(cells: Iterable[str], partly: bool = False) -> dict[str, np.ndarray]:
    """The times, in UTC, of ``cells`` under each order of day and month that can read them all.

    The key is "" where the order makes no difference. With ``partly`` both orders are there,
    with NaT for the cells that they cannot read.
    """
    text = as_text(cells)
    if not partly and not all(map(is_date, leading_cells(text))):
        return {}
    missing = gaps(text, True)
    if partly:
        return _spelt(text)
    if flags(missing).all():
        return {}
    if flags(pc.or_(missing, pc.match_substring_regex(text, _ISO))).all():
        with suppress(pa.ArrowInvalid):
            filled = pc.if_else(missing, pa.scalar(None, pa.string()), text)
            return {"": np.asarray(filled.cast(pa.timestamp("us")))}
    readings = {o: t for o, t in _spelt(text).items() if (np.isnat(t) == flags(missing)).all()}
    if len(readings) == 2 and np.array_equal(readings[DAY_FIRST], readings[MONTH_FIRST], True):
        return {"": readings[DAY_FIRST]}
    return readings


def is_date(text: str) -> bool:
    day, clock = re.fullmatch(_HALVES, text).groups("")  # type: ignore[union-attr]
    return _clock(clock) is not None and any(
        _day(day, order) is not None for order in (DAY_FIRST, MONTH_FIRST)
    )


def _spelt(text: Text) -> dict[str, np.ndarray]:
    """Days and times of day are read apart, because each repeats far more than the two do."""
    distinct, places = distinct_cells(text)
    days, clocks = map(distinct_cells, pc.extract_regex(distinct, _HALVES).flatten())
    times = np.array([_clock(clock) for clock in clocks[0].to_pylist()], "m8[us]")[clocks[1]]
    readings = {}
    for order in (DAY_FIRST, MONTH_FIRST):
        dates = np.array([_day(day, order) for day in days[0].to_pylist()], "M8[us]")
        readings[order] = (dates[days[1]] + times)[places]
    return readings


def _day(text: str, order: str) -> np.datetime64 | None:
    if match := _MONTH.fullmatch(text):
        text = f"{match[1] or match[4]}-{match[2] or match[3]}-01"
    if not (match := _DAY.fullmatch(text)):
        return None
    first, second, third = match.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha() or (order == MONTH_FIRST and second.isdigit()):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    # 1.2.10 is a version or a section far more often than a date.
    if len(year) == 1 or (len(year) == 2 and "." in text[:3] and len(first + second) < 4):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    month = _MONTHS.get(month.lower(), month)
    try:
        return np.datetime64(f"{century + int(year):04}-{int(month):02}-{int(day):02}", "us")
    except ValueError:
        return None


def _clock(text: str) -> int | None:
    """Microseconds from midnight in UTC."""
    match = _CLOCK.fullmatch(text or "0:00")
    if not match or int(match[1]) > 24:
        return None
    hour, minute, seconds, half, sign, zone_hours, zone_minutes = match.groups()
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    minutes = 60 * hours + int(minute)
    if sign:
        minutes -= int(sign + "1") * (60 * int(zone_hours) + int(zone_minutes or 0))
    return 60_000_000 * minutes + round(1e6 * float((seconds or "0").replace(",", ".")))
