"""The regular step between a table's times, which may be one of the calendar."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from torchml.core.records import storable
from torchml.preprocess.calendar import DAY
from torchml.table.schema import Column

_DATE_UNITS = ("month", "plain", "day", "weekday")  # of two that fit equally, the first is taken
_CODES = {"yyyymm": "%Y%m", "yyyymmdd": "%Y%m%d"}  # numbers that spell a month or a day
_SECONDS = {"day": DAY, "hour": 3600, "minute": 60}
_MIN_REGULAR_SHARE = 0.5  # more of the gaps between times than this must be one step long
_DIGITS = 5  # that equal gaps share, where times are fractions


@storable
@dataclass(frozen=True)
class TimeStep:
    """A step of ``length`` units. A plain unit is a second, or one of a column of numbers."""

    unit: str
    length: float
    origin: float  # a time that is on the grid, in units

    @classmethod
    def learn(cls, column: Column, stamps: pd.Series, series: np.ndarray) -> Self | None:
        """The step that most often parts the times of one of the ``series`` (N,), if most are."""
        keys = pd.DataFrame({"series": pd.factorize(series)[0], "time": column.read(stamps)})
        keys = keys.drop_duplicates().sort_values(["series", "time"])
        follows = np.diff(keys["series"]) == 0
        best, best_share = None, _MIN_REGULAR_SHARE
        for unit in _DATE_UNITS if column.kind == "date" else (*_CODES, "plain"):
            times = _in_units(unit, column, stamps)[keys.index]
            gaps = np.diff(times)[follows]
            if not len(gaps) or not (gaps > 0).all():
                continue
            scale = 10 ** (np.floor(np.log10(gaps)) + 1 - _DIGITS)
            rounded = (gaps / scale).round() * scale
            lengths, counts = np.unique(rounded, return_counts=True)
            is_usual = np.isclose(rounded, lengths[counts.argmax()], 10.0**-_DIGITS, 0)
            if is_usual.mean() > best_share:
                origin = times[1:][follows][is_usual][-1]
                best = cls(unit, float(gaps[is_usual].mean()), float(origin))
                best_share = is_usual.mean()
        return best

    def describe(self, column: Column) -> str:
        """The step's length in words, such as "15 minutes"."""
        if self.unit == "plain" and column.kind != "date":
            return f"{self.length:g} in {column.name!r}"
        unit, size = {"yyyymm": "month", "yyyymmdd": "day"}.get(self.unit, self.unit), 1
        if unit == "plain":
            whole = (pair for pair in _SECONDS.items() if not self.length % pair[1])
            unit, size = next(whole, ("second", 1))
        return f"{self.length / size:g} {unit}{'s' * (self.length != size)}"

    def count(self, column: Column, stamps: pd.Series) -> np.ndarray:
        """The nearest whole number of steps (N,) from the origin to each of ``stamps``."""
        return np.floor((_in_units(self.unit, column, stamps) - self.origin) / self.length + 0.5)


def _in_units(unit: str, column: Column, stamps: pd.Series) -> np.ndarray:
    if unit == "plain":
        return column.read(stamps)
    if unit in _CODES:
        return _from_codes(unit, column.read(stamps))
    days = (column.read_local(stamps) // DAY).astype(np.int64).astype("M8[D]")
    if unit == "weekday":
        return np.busday_count(np.datetime64(0, "D"), days).astype(float)
    return days.astype("M8[M]" if unit == "month" else "M8[D]").astype(np.int64).astype(float)


def _from_codes(unit: str, numbers: np.ndarray) -> np.ndarray:
    """Months or days since 1970; NaN for a number that spells none in this century or the last."""
    years = numbers // 10 ** (len(unit) - len("yyyy"))
    codes = np.where((years >= 1900) & (years < 2100) & (numbers % 1 == 0), numbers, 0)
    dates = pd.to_datetime(codes.astype(np.int64).astype(str), format=_CODES[unit], errors="coerce")
    counts = dates.to_numpy().astype("M8[M]" if unit == "yyyymm" else "M8[D]").astype(np.int64)
    return np.where(dates.isna(), np.nan, counts)
