"""The ways in which a feature sums up the earlier values of a column."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchml.core.records import storable
from torchml.preprocess.features.series import KnownValues

_SEASONS_BACK = 4  # how many are averaged, or searched for a value that is missing
_WINDOWS = 3, 12  # of the rolling means that every forecast has
_LATEST, _LEAST_TREND_STEPS = 2, 6
_MOST_RATIO = 3  # by which the latest values may scale a season
_NAMES = {
    "lag": "lag {length}",
    "mean": "mean of last {length}",
    "trend": "lag {length} with trend",
    "seasonal": "usual in season of {length}",
    "departure": "last {window} against season of {length}",
}


@storable
@dataclass(frozen=True)
class LagFeature:
    """A column's value so many times back, its mean over so many earlier times, or the like."""

    column: str
    kind: str  # one of ``_NAMES``; all but the first two are for forecasts
    length: int
    window: int = 0  # the latest steps, that a trend or a departure is measured on

    @property
    def name(self) -> str:
        return f"{self.column} {_NAMES[self.kind].format(**vars(self))}"

    @property
    def reach(self) -> int:
        """How many steps before a forecast's origin it may look."""
        return self.length * (1 if self.kind == "mean" else _SEASONS_BACK) + 2 * self.window

    def observed(self, known: KnownValues, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The feature (N,) of rows that know all the steps before them."""
        if self.kind == "lag":
            return known.at(series, steps - self.length)
        return known.mean(series, steps - 1, self.length)

    def foreseen(
        self, known: KnownValues, series: np.ndarray, steps: np.ndarray, ahead: np.ndarray
    ) -> np.ndarray:
        """The feature (N,) of rows that are ``ahead`` steps beyond all that they may know.

        A lag that would reach past that origin is taken as many times as it needs to clear it.
        """
        origin, length, window = steps - ahead, self.length, self.window
        if self.kind == "mean":
            return known.mean(series, origin, length)
        back, shifts = length * np.ceil(ahead / length), length * np.arange(_SEASONS_BACK)
        earlier = pd.DataFrame({n: known.at(series, steps - back - n) for n in shifts})
        found = earlier.bfill(axis=1)[0] if self.kind in ("lag", "trend") else earlier.mean(axis=1)
        values = np.where(found.isna(), known.latest(series, origin)[1], found)
        if not window:
            return values
        now = known.mean(series, origin, window)
        if self.kind == "trend":
            rise = now - known.mean(series, origin - window, window)
            return values + np.nan_to_num(rise) * back / window
        before = pd.DataFrame({n: known.mean(series, origin - length - n, window) for n in shifts})
        usual = before.mean(axis=1).to_numpy()
        # Amounts move in proportion to their size. What is recent says less about what is far.
        scale = np.where((usual > 0) & (values >= 0), values / np.where(usual > 0, usual, 1), 1)
        fading = np.sqrt(window / np.maximum(window, ahead))
        return np.nan_to_num(now - usual) * scale.clip(max=_MOST_RATIO) * fading


def forecast_features(target: str, seasons: list[int]) -> list[LagFeature]:
    """The features of a forecast's own past."""
    features = [LagFeature(target, "mean", length) for length in (*_WINDOWS, *seasons)]
    for length in (1, *seasons):
        span = length * math.ceil(_LEAST_TREND_STEPS / length)
        features += [LagFeature(target, "lag", length), LagFeature(target, "trend", length, span)]
    for length in seasons:
        windows = dict.fromkeys([_LATEST, *(own for own in seasons if own <= length)])
        features.append(LagFeature(target, "seasonal", length))
        features += [LagFeature(target, "departure", length, window) for window in windows]
    return features
