"""Features of earlier rows, and the history that lets new rows have them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.core.records import storable
from torchml.core.vectors import row_label
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.cells import Cells, levels_of
from torchml.preprocess.features.forecast import (
    STEPS_AHEAD,
    Forecast,
    calendar_features,
    find_seasons,
)
from torchml.preprocess.features.lag_features import LagFeature, forecast_features
from torchml.preprocess.features.periods import Period
from torchml.preprocess.features.series import KnownValues
from torchml.preprocess.features.time_step import TimeStep
from torchml.table.schema import Column

_GAP_MARGIN = 2  # irregular times are unrelated across a gap this many times the longest at fit
_MOST_HORIZONS = 4  # "steps ahead" stops at so many, as linear models would follow it for ever


@storable
@dataclass(frozen=True)
class LagHistory:
    """The last T times of all series at fit, with the mean of each source column at each."""

    series: np.ndarray  # (T,) str
    time: np.ndarray  # (T,) in steps, if there is a regular one
    values: np.ndarray  # (T, sources)


@storable
@dataclass(frozen=True)
class Lags:
    """Features that count back in steps of time or, with no step, over a series' distinct times.

    Rows of one time are independent.
    """

    features: tuple[LagFeature, ...]
    time: Column
    series: str | tuple[str, ...] | None  # the columns that tell series apart
    history: LagHistory | None = None
    step: TimeStep | None = None
    max_gap: float | None = None  # with no step, the longest gap that a lag reaches across
    forecast: Forecast | None = None
    hour: str | None = None  # the column with the hour, if ``time`` has only the day

    def fitted(
        self, cells: Cells, train: np.ndarray | slice = slice(None), held_out: Sequence[Any] = ()
    ) -> Self:
        """These lags with the step of ``cells``, and as much of their end as new rows can reach.

        A forecast finds its seasons in the rows ``train``. Each of ``held_out`` is the rows of a
        period that will be scored.
        """
        step = TimeStep.learn(self.time, self._stamps(cells), self._series_of(cells))
        lags = replace(self, step=step)
        means, keys = lags._means_by_time(cells)
        longest = _gaps(means.index).max()
        max_gap = None if step or np.isnan(longest) else _GAP_MARGIN * float(longest)
        # One more than the longest, for further rows of the last time.
        needed = 1 + max((feature.length for feature in self.features), default=0)
        if self.forecast:
            lags = lags._with_seasons(means, means.index.get_indexer(keys), train, held_out)
            needed = self.forecast.horizon + max(feature.reach for feature in lags.features)
        last = means.groupby(level=0).tail(needed)
        history = LagHistory(
            last.index.get_level_values(0).to_numpy(object),
            last.index.get_level_values(1).to_numpy(float),
            last.to_numpy(float),
        )
        return replace(lags, history=history, max_gap=max_gap)

    def _with_seasons(
        self, means: pd.DataFrame, rows: np.ndarray, train: np.ndarray | slice,
        held_out: Sequence[Any],
    ) -> Self:  # fmt: skip
        """With the features of a forecast. ``rows`` has each input row's place in ``means``."""
        assert self.forecast is not None
        if self.step is None:
            raise InputError(
                f"A forecast needs times at regular steps, such as hours or months, but those in "
                f"{self.time.name!r} have none. Add up the rows of each period first."
            )
        (series, steps), target = _positions(means), self.forecast.target
        if 2 * self.forecast.horizon > (count := len(np.unique(steps))):
            raise InputError(
                f"{self.time.name!r} has {count:,} times, too few to score forecasts "
                f"{self.forecast.horizon:,} steps ahead. The horizon can be {count // 2:,} at most."
            )
        known, seen = self._known(means, target), rows[train]
        seasons, season = find_seasons(known, series[seen], steps[seen], self.time, self.step)
        features = [*self.features, *forecast_features(target, seasons)]
        origins = sorted({float(steps[rows[period]].min()) - 1 for period in held_out})
        forecast = replace(
            self.forecast,
            seasons=tuple(seasons),
            season=season,
            end=float(steps.max()),
            origins=tuple(origins),
        )
        return replace(self, features=tuple(dict.fromkeys(features)), forecast=forecast)

    @property
    def sources(self) -> list[str]:
        """The columns that are looked back on."""
        target = [self.forecast.target] if self.forecast else []
        return list(dict.fromkeys([*(feature.column for feature in self.features), *target]))

    @property
    def calendar(self) -> list[Period]:
        """The features that place a row in a forecast's seasons."""
        if not (self.forecast and self.step):
            return []
        periods = calendar_features(self.time, self.step, self.forecast.seasons)
        return [own for own in periods if not (self.hour and own.part == "hour")]

    @property
    def last_season(self) -> str | None:
        """The name of the feature that repeats a forecast's last season."""
        own = self.forecast
        return LagFeature(own.target, "lag", own.season).name if own else None

    @property
    def series_columns(self) -> tuple[str, ...]:
        return (self.series,) if isinstance(self.series, str) else self.series or ()

    def _stamps(self, cells: Cells) -> pd.Series:
        for column in [self.time, *([Column(self.hour, "number")] if self.hour else ())]:
            if (missing := ~np.isfinite(column.read(cells[column.name]))).any():
                raise InputError(
                    f"The time column {column.name!r} has no value in "
                    f"{row_label(int(missing.argmax()), cells[column.name])}, and lags need one. "
                    "Fill it in."
                )
        stamps = cells[self.time.name]
        return stamps + pd.to_timedelta(cells[self.hour], "h") if self.hour else stamps

    def _series_of(self, cells: Cells) -> np.ndarray:
        names = np.full(len(cells[self.time.name]), "", object)
        for index, column in enumerate(self.series_columns):
            codes, levels = levels_of(cells[column])
            names += "\x1f" * (index > 0) + np.array([*levels, ""], object)[codes]
        return names

    def _means_by_time(self, cells: Cells) -> tuple[pd.DataFrame, pd.MultiIndex]:
        """The mean of each source at each time of each series, in order; and each row's key."""
        stamps = self._stamps(cells)
        times = self.step.count(self.time, stamps) if self.step else self.time.read(stamps)
        rows = pd.MultiIndex.from_arrays([self._series_of(cells), times])
        values = {
            name: Column(name, "number").read(cells[name]) if name in cells else np.nan
            for name in self.sources
        }
        table = pd.DataFrame(values, rows).replace([np.inf, -np.inf], np.nan)
        return table.groupby(level=[0, 1]).mean(), rows

    def _known(self, means: pd.DataFrame, source: str) -> KnownValues:
        values, forecast = means[source], self.forecast
        if forecast and forecast.log_shift is not None and source == forecast.target:
            values = np.log((values + forecast.log_shift).where(values + forecast.log_shift > 0))
        return KnownValues(*_positions(means), values.to_numpy())

    def has_past(self, cells: Cells) -> np.ndarray:
        """Whether each row (N,) has a whole season before any origin that it is forecast from."""
        assert self.forecast is not None
        keys, season = self._means_by_time(cells)[1], self.forecast.season
        steps = pd.Series(keys.get_level_values(1))
        age = steps - steps.groupby(keys.codes[0]).transform("min")
        return age.to_numpy() >= season * np.ceil(self.forecast.horizon / season)

    def check_later(self, cells: Cells) -> None:
        """Refuse rows to test a forecast on, unless all follow those at fit."""
        assert self.forecast is not None
        steps = self._means_by_time(cells)[1].get_level_values(1)
        if (is_early := steps <= self.forecast.end).any():
            row = row_label(int(is_early.argmax()), cells[self.time.name])
            raise InputError(
                f"A forecast is tested on later rows, but by {self.time.name!r}, {row} of the test "
                "rows is no later than the last training row."
            )

    def apply(self, cells: Cells) -> dict[str, np.ndarray]:
        """Each feature (N,) of these rows, from the history and from the earlier rows."""
        means, keys = self._means_by_time(cells)
        if self.history:
            when = pd.MultiIndex.from_arrays([self.history.series, self.history.time])
            past = pd.DataFrame(self.history.values, when, self.sources)
            means = pd.concat([means, past]).groupby(level=[0, 1]).first()
            if not self.forecast:
                self._warn_of_gap(means.index, when)
        rows = means.index.get_indexer(keys)
        if not self.step:
            return {own.name: self._by_times(own, means[own.column])[rows] for own in self.features}
        series, steps = _positions(means)
        known = {name: self._known(means, name) for name in self.sources}
        series, steps = series[rows], steps[rows]
        if not self.forecast:
            return {f.name: f.observed(known[f.column], series, steps) for f in self.features}
        target, horizon = known[self.forecast.target], self.forecast.horizon
        ahead = self.forecast.steps_ahead(target, series, steps)
        self.forecast.warn_of_doubts(target, series, steps, ahead)
        found = {f.name: f.foreseen(known[f.column], series, steps, ahead) for f in self.features}
        return found | {STEPS_AHEAD: ahead.clip(max=_MOST_HORIZONS * horizon)}

    def _by_times(self, feature: LagFeature, means: pd.Series) -> np.ndarray:
        stretch = (~(_gaps(means.index) <= (self.max_gap or np.inf))).cumsum().to_numpy()
        if feature.kind == "lag":
            return means.groupby(stretch).shift(feature.length).to_numpy()
        earlier = means.groupby(stretch).shift().groupby(stretch)
        return earlier.rolling(feature.length, min_periods=1).mean().to_numpy()

    def _warn_of_gap(self, keys: pd.MultiIndex, history: pd.MultiIndex) -> None:
        """Warn if, among all ``keys``, a series resumes too long after its ``history`` ends."""
        following = keys.get_indexer(history[~history.get_level_values(0).duplicated("last")]) + 1
        gaps = _gaps(keys).to_numpy()[following[following < len(keys)]]
        if (gaps > (1 if self.step else self.max_gap or np.inf)).any():
            warn(
                f"By {self.time.name!r}, these rows do not follow on from the training rows, so "
                "the lags that reach into the gap are missing. Add the rows between, or fit again.",
                DataWarning,
            )


def _gaps(keys: pd.MultiIndex) -> pd.Series:
    """The time since the one before, for sorted pairs of a series and a time; NaN for its first."""
    return pd.Series(keys.get_level_values(1)).groupby(keys.codes[0]).diff()


def _positions(means: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The code of the series, and the time, of each of the sorted ``means``."""
    series, times = (means.index.get_level_values(level) for level in (0, 1))
    return pd.factorize(series)[0], times.to_numpy(float)
