"""Features of earlier rows, and the history that lets new rows have them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError
from torchml.core.records import storable
from torchml.core.vectors import place_of
from torchml.preprocess.frames import Cells, levels_of
from torchml.table.schema import Column

Step = tuple[str, str, int]  # a column, "lag" or "mean", and how many times back


def step_name(step: Step) -> str:
    column, kind, back = step
    return f"{column} lag {back}" if kind == "lag" else f"{column} mean of last {back}"


@storable
@dataclass(frozen=True)
class Lags:
    """Steps count the distinct times of a series. Rows of one time never see each other."""

    steps: tuple[Step, ...]
    time: Column
    series: str | None
    history: dict[str, np.ndarray]  # the last moments: "series", "time" and "values" (M, columns)

    @classmethod
    def learn(cls, steps: Sequence[Step], time: Column, series: str | None, cells: Cells) -> Self:
        moments = cls(tuple(steps), time, series, {})._moments(cells)[0]
        # One more than the longest step, for further rows of the last time.
        last = moments.groupby(level=0).tail(1 + max(back for *_, back in steps))
        history = {
            "series": last.index.get_level_values(0).to_numpy(object),
            "time": last.index.get_level_values(1).to_numpy(float),
            "values": last.to_numpy(float),
        }
        return cls(tuple(steps), time, series, history)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(name for name, *_ in self.steps))

    def _moments(self, cells: Cells) -> tuple[pd.DataFrame, pd.MultiIndex]:
        """The mean of each source at each time of each series, in order; and each row's moment."""
        stamps = cells[self.time.name]
        if (gaps := np.isnan(times := self.time.read(stamps))).any():
            raise InputError(
                f"The time column {self.time.name!r} has no value in "
                f"{place_of(int(gaps.argmax()), stamps)}, and lags need one. Fill it in."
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
        """Each step's value (N,) for these rows, from the history and from the earlier rows."""
        moments, rows = self._moments(cells)
        when = pd.MultiIndex.from_arrays([self.history["series"], self.history["time"]])
        past = pd.DataFrame(self.history["values"], when, self.sources)
        moments = pd.concat([moments, past]).groupby(level=[0, 1]).first()
        at, found = moments.index.get_indexer(rows), {}
        place = np.arange(len(moments))
        first = place - moments.groupby(level=0).cumcount().to_numpy()
        for name, kind, back in self.steps:
            values = moments[name].to_numpy()
            if kind == "lag":
                result = np.where(place - back >= first, values[(place - back).clip(0)], np.nan)
            else:
                earlier = moments[name].groupby(level=0).shift().groupby(level=0)
                result = earlier.rolling(back, min_periods=1).mean().to_numpy()
            found[step_name((name, kind, back))] = result[at]
        return found
