"""Time zones: the clock by which a column's times fall on a weekday and an hour."""

import datetime
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from torchml.core.errors import InputError
from torchml.core.records import storable
from torchml.table.cells import Text, as_text, factorize, trimmed

_HOUR = 3600
_SUFFIX = (
    r"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]\.?m\.?)? ?(?P<zone>(?:Z|UTC|GMT)?(?:[+-]\d\d:?(?:\d\d)?)?)$"
)
# The years in which a zone's changes are looked for, and the least time between two of them.
_FIRST_YEAR, _LAST_YEAR, _SHORTEST_SEASON = "1800", "2200", 72 * _HOUR


@storable
@dataclass(frozen=True)
class Clock:
    """A named zone, or an offset that comes with each time, or by default no zone."""

    zone: str = ""  # such as "Europe/Paris"
    offsets: tuple[float, ...] = ()  # with no name, the seconds east of UTC, commonest first

    @classmethod
    def learn(cls, values: pd.Series) -> Self:
        """The clock of times that have a type, or are text."""
        offsets = pd.Series(offsets_of(values)).value_counts().index
        if offsets.empty:
            return cls()
        cells = values.dropna()
        names = set(map(_zone_name, cells if values.dtype == object else cells.iloc[:1]))
        if len(names) == 1 and (name := names.pop()):
            return cls(name)
        return cls(offsets=tuple(offsets.tolist())) if offsets.to_numpy().any() else cls("UTC")

    def check(self, name: str, values: pd.Series) -> None:
        """Refuse times, not all missing, whose hours cannot be compared with those at fit."""
        offsets = offsets_of(values)
        has_zone = not np.isnan(offsets).all()
        if has_zone and not (self.zone or self.offsets):
            raise InputError(
                f"Column {name!r} has a time zone, but had none at fit. Give its local times "
                "without one, as tz_localize(None) does."
            )
        if not has_zone and (self.zone or self.offsets):
            raise InputError(
                f"Column {name!r} has no time zone, but had {self.zone or 'offsets from UTC'} at "
                "fit. Give its times one, as tz_localize does."
            )
        if self.offsets and min(map(abs, self.offsets)) > _HOUR and not np.nansum(abs(offsets)):
            raise InputError(
                f"Column {name!r} is in UTC, but had local times at fit. Give it local times with "
                "their offsets."
            )

    def to_utc(self, local: float) -> float:
        """The seconds since 1970 at which this clock shows ``local``; by the commonest offset."""
        if not self.zone:
            return local - (self.offsets[0] if self.offsets else 0)
        return float(local - zone_offsets(self.zone, local - zone_offsets(self.zone, local)))


def zone_offsets(zone: str, seconds: Any) -> np.ndarray:
    """How far a named zone is east of UTC at ``seconds`` since 1970."""
    changes, offsets = zone_changes(zone)
    return offsets[np.searchsorted(changes, seconds, side="right")]


@cache
def zone_changes(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The seconds (T,) at which a zone changes its offset, and the offsets (T + 1,) around them."""

    def offsets_at(seconds: np.ndarray) -> np.ndarray:
        times = pd.Series(seconds.astype("M8[s]")).dt.tz_localize("UTC")
        return offsets_of(times.dt.tz_convert(zone))

    first, last = np.array([_FIRST_YEAR, _LAST_YEAR], "M8[s]").astype(np.int64)
    offsets = offsets_at(grid := np.arange(first, last, _SHORTEST_SEASON))
    changed = np.flatnonzero(np.diff(offsets))
    before, after = grid[changed], grid[changed + 1]
    while (after - before > 1).any():
        is_before = offsets_at(middle := (before + after) // 2) == offsets[changed]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return after.astype(float), offsets[np.r_[0, changed + 1]]


def offsets_of(values: pd.Series) -> np.ndarray:
    """The seconds (N,) that each time is east of UTC; NaN if it is missing or has no zone."""
    if values.dtype.kind == "M" and values.dt.tz is not None:
        apart = values.dt.tz_localize(None) - values.dt.tz_convert("UTC").dt.tz_localize(None)
        return apart.dt.total_seconds().to_numpy(float, na_value=np.nan)
    if values.dtype.kind in "biufM" or isinstance(values.dtype, pd.PeriodDtype):
        return np.full(len(values), np.nan)
    return written_offsets(trimmed(as_text(map(str, values.tolist()))))


def written_offsets(text: Text) -> np.ndarray:
    """The ``offsets_of`` times that are text."""

    def seconds(suffix: str) -> float:
        digits = suffix.upper().lstrip("ZUTCGM").replace(":", "").ljust(5, "0")
        size = int(digits[1:3]) * _HOUR + int(digits[3:]) * 60
        return np.nan if not suffix else -size if digits[0] == "-" else size

    suffixes, codes = factorize(pc.extract_regex(text, _SUFFIX).flatten()[0].fill_null(""))
    return np.array(list(map(seconds, suffixes.to_pylist())), float)[codes]


def with_offsets(times: np.ndarray, offsets: np.ndarray) -> Any:
    """``times`` in UTC as an array in which each has its offset; as they are if none has one."""
    if np.isnan(offsets).all():
        return times
    in_utc, present = pd.DatetimeIndex(times, tz="UTC"), ~np.isnat(times)
    offsets = np.nan_to_num(offsets)
    zones = {
        own: datetime.timezone(datetime.timedelta(seconds=own))
        for own in np.unique(offsets[present]).tolist()
    }
    if len(zones) == 1:
        return in_utc.tz_convert(*zones.values()).array
    cells = np.full(len(times), pd.NaT, object)
    for offset, zone in zones.items():
        cells[offsets == offset] = in_utc[offsets == offset].tz_convert(zone).astype(object)
    return cells


def _zone_name(cell: Any) -> str:
    """The name that ``zoneinfo`` or ``pytz`` has for the zone of a time, if any."""
    zone = getattr(cell, "tzinfo", None)
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or ""
