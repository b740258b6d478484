"""Features of earlier rows, and the history that lets new rows have them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.core.records import storable
from torchml.core.vectors import place_of
from torchml.preprocess.cells import Cells, levels_of
from torchml.table.schema import Column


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
    time: np.ndarray  # (T,)
    values: np.ndarray  # (T, sources)


@storable
@dataclass(frozen=True)
class Lags:
    """Features that count back over a series' distinct times. Rows of one time are independent."""

    features: tuple[LagFeature, ...]
    time: Column
    series: str | None
    history: LagHistory | None = None

    def with_history_of(self, cells: Cells) -> Self:
        """These lags, with as much of the end of ``cells`` as new rows can look back on."""
        # One more than the longest, for further rows of the last time.
        needed = 1 + max(feature.length for feature in self.features)
        last = self._means_by_time(cells)[0].groupby(level=0).tail(needed)
        history = LagHistory(
            last.index.get_level_values(0).to_numpy(object),
            last.index.get_level_values(1).to_numpy(float),
            last.to_numpy(float),
        )
        return replace(self, history=history)

    @property
    def sources(self) -> list[str]:
        """The columns that are looked back on."""
        return list(dict.fromkeys(feature.column for feature in self.features))

    def _means_by_time(self, cells: Cells) -> tuple[pd.DataFrame, pd.MultiIndex]:
        """The mean of each source at each time of each series, in order; and each row's key."""
        stamps = cells[self.time.name]
        if (missing := np.isnan(times := self.time.read(stamps))).any():
            raise InputError(
                f"The time column {self.time.name!r} has no value in "
                f"{place_of(int(missing.argmax()), stamps)}, and lags need one. Fill it in."
            )
        series = np.full(len(times), "", object)
        if self.series:
            codes, levels = levels_of(cells[self.series])
            series = np.array([*levels, ""], object)[codes]
        rows = pd.MultiIndex.from_arrays([series, times])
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
        rows, built = means.index.get_indexer(keys), {}
        for feature in self.features:
            by_series = means[feature.column].groupby(level=0)
            if feature.kind == "lag":
                values = by_series.shift(feature.length)
            else:
                earlier = by_series.shift().groupby(level=0)
                values = earlier.rolling(feature.length, min_periods=1).mean()
            built[feature.name] = values.to_numpy()[rows]
        return built
