"""The target over time."""

from dataclasses import dataclass

import numpy as np

from torchml.eda.associations import level_indicators
from torchml.eda.columns import ColumnData
from torchml.preprocess.calendar import DAY
from torchml.preprocess.cleaning.outliers import HUGE

_MIN_PERIODS, _MAX_PERIODS = 30, 120  # the range of the limit on a plot's points
_ROWS_IN_A_PERIOD = 10  # on average, for a mean that is not all noise
_UNIX_TIMES = 1e8, 1e10  # seconds, from 1973 to 2286
_UNITS = {"s": 1, "m": 60, "h": 3600, "D": DAY, "W": 7 * DAY, "M": 30 * DAY, "Y": 365 * DAY}
_NAMES = dict(
    zip(_UNITS, ("second", "minute", "hour", "day", "week", "month", "year"), strict=True)
)


@dataclass(frozen=True, eq=False)
class Trend:
    """The target's mean in each of P periods."""

    time: str
    is_date: bool
    period: str  # such as "week"
    times: np.ndarray  # (P,) the mean time of each period's rows
    means: np.ndarray  # (P, K) the mean of the target, or the share of each class
    levels: list[str]  # the target's classes; empty for numbers


def target_trend(target: ColumnData, time: ColumnData) -> Trend | None:
    """The trend of ``target``, or None if ``time`` does not vary."""
    known = (np.abs(target.values) < HUGE) & (np.abs(time.values) < HUGE)
    values, times = target.values[known], time.values[known]
    if not len(times) or not np.ptp(times):
        return None
    levels, indicators = (
        level_indicators(target, values) if target.levels is not None else ([], values[:, None])
    )
    is_unix = (
        "timestamp" in time.words and _UNIX_TIMES[0] < times.min() <= times.max() < _UNIX_TIMES[1]
    )
    is_date = time.kind == "date" or is_unix
    period, keys = _periods(times, is_date)
    periods = np.searchsorted(np.unique(keys), keys)
    sums = np.array([np.bincount(periods, column) for column in (times, *indicators.T)])
    means = sums / np.bincount(periods)
    return Trend(time.name, is_date, period, means[0], means[1:].T, levels)


def _periods(times: np.ndarray, is_date: bool) -> tuple[str, np.ndarray]:
    """The shortest period that leaves few enough points, and a key for each row's."""
    most = int(np.clip(len(times) // _ROWS_IN_A_PERIOD, _MIN_PERIODS, _MAX_PERIODS))
    if len(np.unique(times)) <= most:
        return "date" if is_date else "value", times
    span = np.ptp(times)
    for unit, seconds in _UNITS.items() if is_date else ():
        if 5 <= span / seconds <= most:
            return _NAMES[unit], times.astype("M8[s]").astype(f"M8[{unit}]").astype(np.int64)
    keys = ((times - times.min()) / span * most).astype(int)
    return f"of {most} equal periods", keys.clip(0, most - 1)
