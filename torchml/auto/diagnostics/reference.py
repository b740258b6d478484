"""What the training rows were like, in counts that later rows can be compared with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from torchml.auto.data.preprocessing import Preprocessor
from torchml.auto.diagnostics.outcomes import Outcomes
from torchml.auto.inputs.bins import OTHER, Bins, as_numbers
from torchml.auto.inputs.columns import InputColumn, Inputs
from torchml.core.records import storable
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.options import as_list


@storable
@dataclass(frozen=True)
class Histogram:
    """The distribution of one column at fit."""

    bins: Bins
    counts: np.ndarray  # (samples, slots) later rows may be like any of these, or between them
    # How many rows were like no other: alone with their value, or at or past an end of the range.
    # As large a share of later rows is expected to be new, or out of range.
    unique: int
    low: float = np.nan
    median: float = np.nan
    high: float = np.nan

    @classmethod
    def of(cls, column: InputColumn, samples: list[np.ndarray] | None = None) -> Self:
        """Of all the rows of ``column``, or of each of several ``samples`` of them."""
        bins = Bins.learn(column)
        parts = [column] if samples is None else map(column.take, samples)
        counts = np.stack([bins.counts(own) for own in parts])
        if column.kind == "category":
            return cls(bins, counts, int((column.counts() == 1).sum()))
        numbers = as_numbers(column)
        infinite = int(np.isinf(numbers).sum())
        if not len(numbers := numbers[np.isfinite(numbers)]):
            return cls(bins, counts, infinite)
        low, median, high = np.quantile(numbers, [0, 0.5, 1], method="lower").tolist()
        alone = int((counts[0, :OTHER] == 1).sum()) * bins.is_discrete
        return cls(bins, counts, infinite + alone + min(2, len(numbers)), low, median, high)


@storable
@dataclass(frozen=True)
class Reference:
    """What ``evaluate`` needs to know of the table at fit."""

    columns: list[Histogram]
    # Reads the targets, and any columns that say which rows to keep, if a table has them.
    cleaner: TableCleaner | None
    targets: list[str]  # their names in that cleaner

    @classmethod
    def of(cls, inputs: Inputs, preprocessor: Preprocessor) -> Self:
        columns = list(map(Histogram.of, inputs.values()))
        if not preprocessor.steps:
            return cls(columns, None, [])
        whole, given = preprocessor.cleaner, preprocessor.steps[0][1].state_.names
        conditions = " ".join(as_list(whole.keep_rows or ())).casefold()
        targets = whole.state_.names[len(given) :]
        named = [name for name in given if conditions and name.casefold() in conditions]
        return cls(columns, whole.restricted(given, [], [*targets, *named]), targets)


def prediction_histograms(held_out: Outcomes, fitted: Outcomes) -> list[Histogram]:
    """Of the predictions for rows that the model had not seen, and for rows that it had.

    The two differ for a model that follows its rows closely, and a later table may hold both.
    """
    both = Outcomes.joined([held_out, fitted])
    samples = np.split(np.arange(len(both)), [len(held_out)])
    return [Histogram.of(column, samples) for column in both.prediction_columns()]
