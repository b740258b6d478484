"""The target over time."""

from dataclasses import dataclass

import numpy as np

from torchml.eda.associations import class_marks
from torchml.eda.columns import Field
from torchml.preprocess.calendar import DAY
from torchml.preprocess.cleaning.outliers import HUGE

_MOST_PERIODS, _ROWS_IN_A_PERIOD = 120, 10
_UNITS = {"s": 1, "m": 60, "h": 3600, "D": DAY, "W": 7 * DAY, "M": 30 * DAY, "Y": 365 * DAY}
_NAMES = dict(
    zip(_UNITS, ("second", "minute", "hour", "day", "week", "month", "year"), strict=True)
)


@dataclass(frozen=True, eq=False)
class Trend:
    time: str
    is_date: bool
    period: str  # such as "week"
    times: np.ndarray  # (P,) the mean time of each period's rows
    means: np.ndarray  # (P, K) the mean of the target, or the share of each class
    parts: list[str]  # the classes; empty for numbers


def trend_of(target: Field, time: Field) -> Trend | None:
    known = (np.abs(target.values) < HUGE) & (np.abs(time.values) < HUGE)
    values, times = target.values[known], time.values[known]
    if not len(times) or not np.ptp(times):
        return None
    parts, marks = (
        class_marks(target, values) if target.levels is not None else ([], values[:, None])
    )
    is_unix = "timestamp" in time.words and times.min() > 1e8 and times.max() < 1e10
    is_date = time.kind == "date" or is_unix
    period, keys = _periods(times, is_date)
    periods = np.searchsorted(np.unique(keys), keys)
    sums = np.array([np.bincount(periods, column) for column in (times, *marks.T)])
    means = sums / np.bincount(periods)
    return Trend(time.name, is_date, period, means[0], means[1:].T, parts)


def _periods(times: np.ndarray, is_date: bool) -> tuple[str, np.ndarray]:
    """The shortest period that leaves few enough points, and a key for each row's."""
    most = int(np.clip(len(times) // _ROWS_IN_A_PERIOD, 30, _MOST_PERIODS))
    if len(np.unique(times)) <= most:
        return "date" if is_date else "value", times
    span = np.ptp(times)
    for unit, seconds in _UNITS.items() if is_date else ():
        if 5 <= span / seconds <= most:
            return _NAMES[unit], times.astype("M8[s]").astype(f"M8[{unit}]").astype(np.int64)
    keys = ((times - times.min()) / span * most).astype(int)
    return f"of {most} equal periods", keys.clip(0, most - 1)
