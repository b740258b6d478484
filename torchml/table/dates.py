"""Dates as people write them."""

import calendar
import re

import numpy as np
import pandas as pd

from torchml.table.numbers import is_gap

_MONTHS = {
    name.lower(): str(number)
    for number, full in enumerate(calendar.month_name[1:], 1)
    for name in (full, full[:3])
} | {"sept": "9"}
_CLOCK = r"(?:(?:T|,? +)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(Z|UTC|[+-]\d\d:?\d\d)?)?"
_DATE = re.compile(
    r"(?:[a-z]{3,9}, )?(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/ ]|\. ?)(\d{1,2}|[a-z]{3,9})"
    r"(?:st|nd|rd|th)?(?:[-/ ]|[.,] ?)(\d{4}|\d{1,2})" + _CLOCK,
    re.IGNORECASE | re.ASCII,
)
_MONTH = re.compile(r"[12]\d{3}-\d\d", re.ASCII)
DAY_FIRST, MONTH_FIRST = "day-first", "month-first"


def read_dates(cells: np.ndarray) -> dict[str, np.ndarray]:
    """The times, in UTC, of ``cells`` under each order of day and month that can read them all.

    The key is "" where the order makes no difference.
    """
    first = next((text for text in cells if not is_gap(text, True)), "")
    if not (_DATE.fullmatch(first) or _MONTH.fullmatch(first)):
        return {}
    codes, distinct = pd.factorize(cells.astype(object))
    readings = {}
    for order in (DAY_FIRST, MONTH_FIRST):
        try:
            readings[order] = np.array([_read(text, order) for text in distinct], "M8[us]")[codes]
        except ValueError:
            continue
    if len(readings) == 2 and np.array_equal(readings[DAY_FIRST], readings[MONTH_FIRST], True):
        return {"": readings[DAY_FIRST]}
    return readings


def is_date(text: str) -> bool:
    return bool(read_dates(np.array([text], dtype=object)))


def _read(text: str, order: str) -> np.datetime64:
    if is_gap(text, True):
        return np.datetime64("NaT", "us")
    match = _DATE.fullmatch(f"{text}-01" if _MONTH.fullmatch(text) else text)
    if not match:
        raise ValueError(text)
    first, second, third, hour, minute, seconds, half, zone = match.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha() or (order == MONTH_FIRST and second.isdigit()):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    # 1.2.10 is a version or a section far more often than a date.
    if len(year) == 1 or (len(year) == 2 and "." in text[:3] and len(first + second) < 4):
        raise ValueError(text)
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    month = _MONTHS.get(month.lower(), month)
    date = np.datetime64(f"{century + int(year):04}-{int(month):02}-{int(day):02}", "us")
    hours = int(hour or 0)
    if half:
        hours = hours % 12 + 12 * (half.lower() == "pm")
    minutes = 60 * hours + int(minute or 0)
    if zone and zone[0] in "+-":
        minutes -= int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[-2:]))
    return date + np.timedelta64(round(1e6 * (60 * minutes + float(seconds or 0))), "us")
