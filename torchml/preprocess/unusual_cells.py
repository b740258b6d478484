"""Finding the cells of new rows that are unlike any at fit, whose predictions are doubtful."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from torchml.base.data.inputs import as_table, row_count
from torchml.core.vectors import row_label
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.formatting import number_text
from torchml.table.schema import UNSEEN, first_step, fitted_schema, locate

_UNSEEN_REASON = "was not seen in training"
_MARGIN = 0.5  # a number is far outside the training range when past it by this share of its width
_EXAMPLE_LENGTH = 60  # characters, so that a message stays on one line or two
_MISSING_REASON = "is missing, though the model relies on it"
_IMPORTANT = 0.1  # of the importance of all columns: with this, a column is missed in a single row
_FEWEST_ROWS_ALL_MISSING = 20  # fewer rows may all lack a minor column by chance


@dataclass(frozen=True)
class UnusualCells:
    """The cells of one column that hold an unseen level, a number far out of range, or nothing."""

    column: str
    reason: str
    count: int
    example: str  # the first of them, and where it is

    def __str__(self) -> str:
        return (
            f"Rows whose {self.column!r} {self.reason}: {self.count:,}, the first {self.example}."
        )


class UnusualCellCounter:
    """Counts the unusual cells for a fitted ``model``, over a table that may come in parts.

    Missing cells count if they fill their column, or most of one that is high in ``importances``.
    """

    def __init__(self, model: Any, importances: Mapping[str, float] | None = None) -> None:
        self._model, self._rows = model, 0
        self._importances = {name: max(own, 0) for name, own in (importances or {}).items()}
        self._found: dict[tuple[str, str], UnusualCells] = {}

    @property
    def found(self) -> list[UnusualCells]:
        return list(filter(self._is_notable, self._found.values()))

    def _is_notable(self, cells: UnusualCells) -> bool:
        if cells.reason != _MISSING_REASON:
            return True
        total = sum(self._importances.values())
        if self._importances.get(cells.column, 0) > _IMPORTANT * total:
            return 2 * cells.count > self._rows
        return cells.count == self._rows >= (_FEWEST_ROWS_ALL_MISSING if total else 2)

    def update(self, X: Any) -> None:
        """Count those in the rows ``X``."""
        first, X = first_step(self._model), as_table(X)
        is_cleaner = isinstance(first, TableCleaner)
        checks = _by_cleaner(first, X) if is_cleaner else _by_schema(self._model, X)
        for values, reason, is_unusual in checks:
            if is_unusual.any():
                name, row = str(values.name), int(is_unusual.argmax())
                cell = repr(str(values.iloc[row])[:_EXAMPLE_LENGTH]) + " "
                example = f"{cell * (reason != _MISSING_REASON)}in {row_label(row, values)}"
                before = self._found.get((name, reason), UnusualCells(name, reason, 0, example))
                count = before.count + int(is_unusual.sum())
                self._found[name, reason] = replace(before, count=count)
        self._rows += row_count(X)

    def warn(self) -> None:
        """Give one ``DataWarning`` for each column and reason."""
        for cells in self.found:
            warn(str(cells), DataWarning)


def find_unusual_cells(model: Any, X: Any) -> list[UnusualCells]:
    """Find the columns of ``X`` that hold values unlike any that ``model`` was fitted on.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted model. Unseen levels and empty columns are found for any that was fitted on named
        columns, and numbers and dates far outside the training range if it starts with a
        ``TableCleaner``.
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
            if state.category_maps[name].levels:
                yield (
                    values,
                    _MISSING_REASON,
                    state.category_maps[name].apply(values).isna().to_numpy(),
                )
        elif name in state.ranges:
            low, high, numbers = (
                state.ranges[name].low,
                state.ranges[name].high,
                column.read(values),
            )
            margin = _MARGIN * (high - low)
            is_far = (numbers < low - margin) | (numbers > high + margin)
            is_missing = np.isnan(numbers) | np.isin(numbers, state.placeholders.get(name, []))
            ends = " to ".join(_as_text(end, column.kind) for end in (low, high))
            yield values, f"is far outside the training range, {ends}", is_far & ~is_missing
            yield values, _MISSING_REASON, is_missing
        elif column.kind in ("category", "text"):
            yield values, _MISSING_REASON, (values.isna() | values.isin([""])).to_numpy()


def _by_schema(model: Any, X: Any) -> Iterator[tuple[pd.Series, str, np.ndarray]]:
    schema = fitted_schema(model)
    if schema and schema.named and isinstance(X, pd.DataFrame) and schema.goes_by_name(X):
        for column, index in zip(schema.columns, locate(schema.names, X.columns), strict=True):
            values = X.iloc[:, index].rename(column.name)
            if column.kind == "category":
                yield values, _UNSEEN_REASON, column.read(values) == UNSEEN
            yield values, _MISSING_REASON, values.isna().to_numpy()
    elif isinstance(X, np.ndarray | pd.DataFrame):
        frame = pd.DataFrame(X, copy=False)
        is_missing = frame.isna().to_numpy()
        for index in np.flatnonzero(is_missing.any(0)).tolist():
            name = schema.names[index] if schema else f"x{index}"
            yield frame.iloc[:, index].rename(name), _MISSING_REASON, is_missing[:, index]


def _as_text(value: float, kind: str) -> str:
    if kind == "date":
        return str(np.datetime64(int(value), "s").astype("M8[D]"))
    return number_text(value)
