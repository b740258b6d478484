"""Features of a period: the parts of a date, and the sine and cosine of a cycle."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchml.core.records import storable
from torchml.preprocess.calendar import DAY
from torchml.table.schema import Column

DATE_PARTS = (
    "year",
    "quarter",
    "month",
    "day",
    "dayofyear",
    "weekday",
    "weekend",
    "hour",
    "minute",
)
_IN_PANDAS = {"dayofyear": "day_of_year", "weekday": "day_of_week", "weekend": "day_of_week"}
CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}  # counted from 1970


@storable
@dataclass(frozen=True)
class Period:
    """One date part of a column, or one cycle in it."""

    column: Column
    part: str | float  # one of DATE_PARTS or CYCLES, or the period of a column of numbers
    is_cycle: bool

    @property
    def names(self) -> list[str]:
        name = f"{self.column.name} {self.part if isinstance(self.part, str) else f'{self.part:g}'}"
        return [f"{name} sin", f"{name} cos"] if self.is_cycle else [name]

    def apply(self, values: pd.Series) -> dict[str, np.ndarray]:
        """The new columns, by name."""
        numbers = self.column.read_local(values)
        numbers = np.where(np.isfinite(numbers), numbers, np.nan)
        if self.is_cycle:
            length = CYCLES[self.part] if isinstance(self.part, str) else self.part
            angle = 2 * np.pi * (numbers % length / length)
            # Rounded, so that a tree cannot split between the sines of 30 and 150 degrees.
            waves = np.sin(angle).round(12), np.cos(angle).round(12)
            return dict(zip(self.names, waves, strict=True))
        times = pd.DatetimeIndex(np.floor(np.nan_to_num(numbers)).astype(np.int64).astype("M8[s]"))
        parts = getattr(times, _IN_PANDAS.get(str(self.part), str(self.part)))
        parts = parts >= 5 if self.part == "weekend" else parts
        return {self.names[0]: np.where(np.isnan(numbers), np.nan, parts)}
