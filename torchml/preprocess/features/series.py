"""Looking back along series that have a regular step of time."""

import numpy as np
import pandas as pd


class KnownValues:
    """The values of one column that are known, by series and step.

    Each method takes a series' code and a step for each of N rows, and gives NaN where it finds
    nothing.
    """

    def __init__(self, series: np.ndarray, steps: np.ndarray, values: np.ndarray) -> None:
        """The three vectors are sorted by series, and then by step."""
        known = ~np.isnan(values)
        # Complex numbers sort by their real part first. The first entry precedes every series.
        self._keys = np.r_[-np.inf, series[known] + 1j * steps[known]]
        self._values = np.r_[np.nan, values[known]]
        self._totals = np.r_[0, pd.Series(values[known]).groupby(series[known]).cumsum()]

    def at(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The value at each step."""
        found = self._up_to(series, steps)
        return np.where(self._keys[found] == series + 1j * steps, self._values[found], np.nan)

    def latest(self, series: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last step up to each that has a value, and that value."""
        found = self._up_to(series, steps)
        found *= self._keys[found].real == series
        return np.where(found > 0, self._keys[found].imag, np.nan), self._values[found]

    def mean(self, series: np.ndarray, steps: np.ndarray, length: int) -> np.ndarray:
        """The mean of the values among the ``length`` steps that end with each."""
        last, before = self._up_to(series, steps), self._up_to(series, steps - length)
        earlier = np.where(self._keys[before].real == series, self._totals[before], 0)
        return (self._totals[last] - earlier) / np.where(last > before, last - before, np.nan)

    def _up_to(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self._keys.searchsorted(series + 1j * steps, "right") - 1
