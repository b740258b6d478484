"""Features of earlier rows, and the history that lets new rows have them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.core.records import storable
from torchml.core.vectors import row_label
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.cells import Cells, levels_of
from torchml.preprocess.features.time_step import TimeStep
from torchml.table.schema import Column

_GAP_MARGIN = 2  # irregular times are unrelated across a gap this many times the longest at fit


@storable
@dataclass(frozen=True)
class LagFeature:
    """A column's value so many times back, or its mean over so many earlier times."""

    column: str
    kind: str  # "lag" or "mean"
    length: int

    @property
    def name(self) -> str:
        return f"{self.column} {'lag' if self.kind == 'lag' else 'mean of last'} {self.length}"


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
    series: str | None
    history: LagHistory | None = None
    step: TimeStep | None = None
    max_gap: float | None = None  # with no step, the longest gap that a lag reaches across

    def fitted(self, cells: Cells) -> Self:
        """These lags with the step of ``cells``, and as much of their end as new rows can reach."""
        step = TimeStep.learn(self.time, self._stamps(cells), self._series_of(cells))
        means = replace(self, step=step)._means_by_time(cells)[0]
        longest = _gaps(means.index).max()
        max_gap = None if step or np.isnan(longest) else _GAP_MARGIN * float(longest)
        # One more than the longest, for further rows of the last time.
        needed = 1 + max(feature.length for feature in self.features)
        last = means.groupby(level=0).tail(needed)
        history = LagHistory(
            last.index.get_level_values(0).to_numpy(object),
            last.index.get_level_values(1).to_numpy(float),
            last.to_numpy(float),
        )
        return replace(self, history=history, step=step, max_gap=max_gap)

    @property
    def sources(self) -> list[str]:
        """The columns that are looked back on."""
        return list(dict.fromkeys(feature.column for feature in self.features))

    def _stamps(self, cells: Cells) -> pd.Series:
        stamps = cells[self.time.name]
        if (missing := ~np.isfinite(self.time.read(stamps))).any():
            raise InputError(
                f"The time column {self.time.name!r} has no value in "
                f"{row_label(int(missing.argmax()), stamps)}, and lags need one. Fill it in."
            )
        return stamps

    def _series_of(self, cells: Cells) -> np.ndarray:
        if not self.series:
            return np.full(len(cells[self.time.name]), "", object)
        codes, levels = levels_of(cells[self.series])
        return np.array([*levels, ""], object)[codes]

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

    def apply(self, cells: Cells) -> dict[str, np.ndarray]:
        """Each feature (N,) of these rows, from the history and from the earlier rows."""
        means, keys = self._means_by_time(cells)
        if self.history:
            when = pd.MultiIndex.from_arrays([self.history.series, self.history.time])
            past = pd.DataFrame(self.history.values, when, self.sources)
            means = pd.concat([means, past]).groupby(level=[0, 1]).first()
            self._warn_of_gap(means.index, when)
        rows = means.index.get_indexer(keys)
        look_back = _by_steps if self.step else self._by_times
        return {own.name: look_back(own, means[own.column])[rows] for own in self.features}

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


def _by_steps(feature: LagFeature, means: pd.Series) -> np.ndarray:
    series, steps = (means.index.get_level_values(level) for level in (0, 1))
    if feature.kind == "lag":
        return means.reindex(pd.MultiIndex.from_arrays([series, steps - feature.length])).to_numpy()
    # pandas has windows of a given span only for times, so a step stands as a microsecond.
    timed = means.set_axis(pd.to_datetime(steps.astype(np.int64), unit="us"))
    windows = timed.groupby(series.to_numpy()).rolling(f"{feature.length}us", closed="left")
    return windows.mean().to_numpy()
