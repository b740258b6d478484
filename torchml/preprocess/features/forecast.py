"""What a forecast adds to lags: how far ahead each row is, the seasons, and their features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.core.random import draw
from torchml.core.records import storable
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.calendar import DAY
from torchml.preprocess.features.periods import Period
from torchml.preprocess.features.series import KnownValues
from torchml.preprocess.features.time_step import TimeStep
from torchml.table.schema import Column

STEPS_AHEAD = "steps ahead"  # the name of the feature

_YEAR_OF_WEEKS = 364  # days, which keeps the day of the week
_CYCLES = {  # in each unit of time
    "month": (12,),
    "yyyymm": (12,),
    "weekday": (5,),
    "day": (7, _YEAR_OF_WEEKS),
    "yyyymmdd": (7, _YEAR_OF_WEEKS),
    "plain": (DAY, 7 * DAY),
}
_DAYS_IN_MONTH = 31
_DATE_PARTS = {"minute": 1 / 24, "hour": 1, "weekday": 7, "month": 365}  # and their cycles in days
_LONGEST_SEARCHED, _PROBED_ROWS = 400, 3000  # where no calendar says what a season is
# Repeating a season must leave less than this share of the error of repeating half of one.
_LIKELY_SEASON, _CLEAR_SEASON = 0.95, 0.8
_MOST_PAIRED_COLUMNS = 12
_HOUR_NAMES = {"hr", "hour", "hourofday", "hod"}
_TIME_NAMES = _HOUR_NAMES | {"quarter", "qtr", "month", "mnth", "week", "day", "minute", "time"}


@storable
@dataclass(frozen=True)
class Forecast:
    """Forecasts of ``target`` for up to ``horizon`` steps. All times are counted in steps."""

    target: str
    horizon: int
    log_shift: float | None = None  # if set, its features are of log(target + this)
    seasons: tuple[int, ...] = ()
    season: int = 1  # the one that best foretells the next; 1 if there is none
    end: float = 0.0  # the last time at fit
    origins: tuple[float, ...] = ()  # the last times before each period that is held out

    def steps_ahead(self, known: KnownValues, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """How far each row lies beyond the last target that it may know.

        A row whose target is unknown may know all before it. The others are forecast as well:
        those at fit from a random distance, and later ones in blocks of the horizon.
        """
        since = np.nan_to_num(steps - known.latest(series, steps - 1)[0], nan=self.horizon)
        drawn = draw(0, (self.end - steps).clip(0).astype(np.int64)) % self.horizon + 1
        # Or the model that scores a held-out row would have learned from beyond its origin.
        origins = np.r_[-np.inf, self.origins]
        drawn = np.minimum(drawn, steps - origins[origins.searchsorted(steps) - 1])
        planned = np.where(steps > self.end, (steps - self.end - 1) % self.horizon + 1, drawn)
        return np.where(np.isnan(known.at(series, steps)), since, np.maximum(planned, since))

    def warn_of_doubts(
        self, known: KnownValues, series: np.ndarray, steps: np.ndarray, ahead: np.ndarray
    ) -> None:
        """Warn of the rows without a target that are too far ahead, or have no past at all."""
        is_open = np.isnan(known.at(series, steps))
        if (late := ahead[is_open & (steps > self.end)] > self.horizon).any():
            warn(
                f"Rows that lie more than the horizon of {self.horizon:,} steps after the last "
                f"known {self.target!r}: {late.sum():,}, by up to {ahead[is_open].max():,.0f}. "
                "Their forecasts were never scored. Add the rows between, with their targets, or "
                "fit with a longer horizon.",
                DataWarning,
            )
        if blind := (is_open & np.isnan(known.latest(series, steps)[0])).sum():
            warn(
                f"Rows with no earlier {self.target!r} to go by: {blind:,}. The model keeps only "
                "the end of each series that it was fitted on, so add earlier rows with targets.",
                DataWarning,
            )


def find_seasons(
    known: KnownValues, series: np.ndarray, steps: np.ndarray, time: Column, step: TimeStep
) -> tuple[list[int], int]:
    """The lengths of the seasons that these rows may have, and that of the one to repeat."""
    longest = int(np.ptp(steps)) // 3
    series, steps = (own[:: 1 + len(steps) // _PROBED_ROWS] for own in (series, steps))
    values = known.at(series, steps)

    def error(length: int) -> float:
        """Of repeating the value so many steps back, allowing for a steady trend."""
        changes = pd.Series(values - known.at(series, steps - length))
        return float((changes - changes.mean()).abs().mean())

    if time.kind == "date" or step.unit != "plain":
        lengths = (cycle / step.length for cycle in _CYCLES[step.unit])
        seasons = [int(own) for own in lengths if own.is_integer() and 1 < own <= longest]
    else:
        lengths_tried = range(1, min(longest, _LONGEST_SEARCHED) + 2)
        errors = np.array([np.nan, *map(error, lengths_tried)])
        dips = [
            k
            for k in lengths_tried[1:-1]
            if errors[k] <= errors[k - 1 : k + 2].min()
            and errors[k] < _CLEAR_SEASON * errors[k // 2 : k].max()
        ]
        # Each multiple of a season dips too, so a longer one has to be clearly better.
        seasons = dips[:1]
        best = min(dips, key=errors.__getitem__, default=0)
        clearly = min(_LIKELY_SEASON, 1 - 2 / len(steps) ** 0.5)
        seasons += [best] if dips and errors[best] < clearly * errors[dips[0]] else []
    within = {k: max(error(k // 2), error(k - 1)) for k in seasons}
    real = [k for k in seasons if error(k) < _LIKELY_SEASON * within[k]]
    return seasons, min(real, key=error, default=1)


def calendar_features(time: Column, step: TimeStep, seasons: Sequence[int]) -> list[Period]:
    """The parts of a date that change from step to step, or a cycle for each season."""
    if time.kind != "date":
        lengths = [step.length * own for own in seasons] if step.unit == "plain" else []
        return [Period(time, length, True) for length in lengths]
    days = step.length * {"plain": 1 / DAY, "month": _DAYS_IN_MONTH}.get(step.unit, 1)
    parts = [part for part, cycle in _DATE_PARTS.items() if days < cycle]
    return [Period(time, part, False) for part in parts]


def find_hour(cells: Mapping[str, pd.Series], time: Column) -> str | None:
    """The column with the hour of the day, if ``time`` has only the day."""
    if time.kind != "date" or (time.read(cells[time.name]) % DAY).any():
        return None
    hours = (name for name in cells if _letters(name) in _HOUR_NAMES)
    return next((name for name in hours if cells[name].isin(range(25)).all()), None)


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.casefold()))


def find_series(
    cells: Mapping[str, pd.Series], time: str, hour: str | None, target: str
) -> tuple[str, ...]:
    """The fewest columns that tell apart the rows of one time; none if no time repeats."""
    frame = pd.DataFrame({name: pd.factorize(values)[0] for name, values in cells.items()})
    if hour:
        frame[time] = frame[time] * 25 + frame.pop(hour)
    if not (repeats := frame.duplicated(time)).any():
        return ()
    counts = frame.drop(columns=[time, target]).nunique().sort_values(kind="stable")
    # A series has several times, and there are not many more series than rows at one time.
    most = min(len(frame) // 3, 3 * frame[time].value_counts().max())
    names = [name for name, count in counts.items() if 1 < count <= most]
    for columns in [*zip(names), *combinations(names[:_MOST_PAIRED_COLUMNS], 2)]:
        is_few = len(frame.drop_duplicates(list(columns))) <= most
        if is_few and not frame.duplicated([time, *columns]).any():
            for name in (name for name in columns if _letters(name) in _TIME_NAMES):
                raise InputError(
                    f"Rows with the same {time!r} differ in {name!r}, which looks like a part of "
                    "the time. Join the two into one column of dates. Or, if each of its values "
                    "is a series, name it with --group (groups in Python)."
                )
            return columns
    raise InputError(
        f"A forecast needs one row for each time of each series, but {time!r} is "
        f"{cells[time][repeats.to_numpy()].iloc[0]} in several rows, and no column tells them "
        "apart. Name the column of the series with --group (groups in Python), or add up the "
        "rows of each time."
    )
