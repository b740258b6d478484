"""Finding the cells of new rows that are unlike any at fit, whose predictions are doubtful."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from torchml.core.vectors import place_of
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.formatting import number_text
from torchml.table.schema import UNSEEN, first_step, fitted_schema, locate

_UNSEEN_REASON = "was not seen in training"
_MARGIN = 0.5  # a number is far outside the training range when past it by this share of its width
_EXAMPLE_LENGTH = 60  # characters, so that a message stays on one line or two


@dataclass(frozen=True)
class UnusualCells:
    """The cells of one column that hold an unseen level, or a number far out of range."""

    column: str
    reason: str
    count: int
    example: str  # the first of them, and where it is

    def __str__(self) -> str:
        return (
            f"Rows whose {self.column!r} {self.reason}: {self.count:,}, the first {self.example}."
        )


class UnusualCellCounter:
    """Counts the unusual cells for a fitted ``model``, over a table that may come in parts."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._found: dict[str, UnusualCells] = {}

    @property
    def found(self) -> list[UnusualCells]:
        return list(self._found.values())

    def update(self, X: Any) -> None:
        """Count those in the rows ``X``."""
        first = first_step(self._model)
        is_cleaner = isinstance(first, TableCleaner)
        checks = _by_cleaner(first, X) if is_cleaner else _by_schema(self._model, X)
        for values, reason, is_unusual in checks:
            if is_unusual.any():
                name, row = str(values.name), int(is_unusual.argmax())
                example = f"{str(values.iloc[row])[:_EXAMPLE_LENGTH]!r} in {place_of(row, values)}"
                before = self._found.get(name, UnusualCells(name, reason, 0, example))
                self._found[name] = replace(before, count=before.count + int(is_unusual.sum()))

    def warn(self) -> None:
        """Give one ``DataWarning`` for each column that held any."""
        for cells in self.found:
            warn(str(cells), DataWarning)


def find_unusual_cells(model: Any, X: Any) -> list[UnusualCells]:
    """Find the columns of ``X`` that hold values unlike any that ``model`` was fitted on.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted model. Unseen levels are found for any that was fitted on named columns, and
        numbers and dates far outside the training range if it starts with a ``TableCleaner``.
    X : DataFrame
        New rows.

    Returns
    -------
    found : list of UnusualCells
        One for each such column, with its ``column``, ``reason``, ``count`` and ``example``.
    """
    counter = UnusualCellCounter(model)
    counter.update(X)
    return counter.found


# Each of these yields a column, how its cells may be unusual, and whether each of them is.
def _by_cleaner(cleaner: TableCleaner, X: Any) -> Iterator[tuple[pd.Series, str, np.ndarray]]:
    cells, state = cleaner.read_columns(X), cleaner.state_
    for column in state.schema.columns:
        name, values = column.name, cells[column.name].rename(column.name)
        if name in state.category_maps:
            yield values, _UNSEEN_REASON, state.category_maps[name].is_unseen(values)
        elif name in state.ranges:
            low, high, numbers = (
                state.ranges[name].low,
                state.ranges[name].high,
                column.read(values),
            )
            margin = _MARGIN * (high - low)
            is_far = (numbers < low - margin) | (numbers > high + margin)
            is_far &= ~np.isin(numbers, state.placeholders.get(name, []))
            ends = " to ".join(_as_text(end, column.kind) for end in (low, high))
            yield values, f"is far outside the training range, {ends}", is_far


def _by_schema(model: Any, X: Any) -> Iterator[tuple[pd.Series, str, np.ndarray]]:
    schema = fitted_schema(model)
    if schema and schema.named and isinstance(X, pd.DataFrame) and schema.goes_by_name(X):
        for column, index in zip(schema.columns, locate(schema.names, X.columns), strict=True):
            if column.kind == "category":
                values = X.iloc[:, index].rename(column.name)
                yield values, _UNSEEN_REASON, column.read(values) == UNSEEN


def _as_text(value: float, kind: str) -> str:
    if kind == "date":
        return str(np.datetime64(int(value), "s").astype("M8[D]"))
    return number_text(value)
