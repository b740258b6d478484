"""Finding the cells of new rows that are unlike any at fit, whose predictions are doubtful."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from torchml.base.data.inputs import as_table, row_count
from torchml.core.vectors import row_label
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.cleaning.cleaner import CleanerState, TableCleaner, ValueRange
from torchml.preprocess.formatting import number_text
from torchml.table.column_names import locate
from torchml.table.records import NotPlainError, Records, as_frame, few_records
from torchml.table.schema import UNSEEN, Column, first_step, fitted_schema
from torchml.table.values import plain_level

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
        self._importances = importances or {}
        self._total_importance = sum(own for own in self._importances.values() if own > 0)
        self._found: dict[tuple[str, str], UnusualCells] = {}

    @property
    def found(self) -> list[UnusualCells]:
        return list(filter(self._is_notable, self._found.values()))

    def _is_notable(self, cells: UnusualCells) -> bool:
        if cells.reason != _MISSING_REASON:
            return True
        total = self._total_importance
        if self._importances.get(cells.column, 0) > _IMPORTANT * total:
            return 2 * cells.count > self._rows
        return cells.count == self._rows >= (_FEWEST_ROWS_ALL_MISSING if total else 2)

    def update(self, X: Any) -> None:
        """Count those in the rows ``X``."""
        first, X = first_step(self._model), few_records(X)
        for cells in _unusual_cells(first, X):
            key = cells.column, cells.reason
            if before := self._found.get(key):
                cells = replace(before, count=before.count + cells.count)
            self._found[key] = cells
        self._rows += row_count(X if hasattr(X, "shape") else as_table(X))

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


def _unusual_cells(first: Any, X: Any) -> list[UnusualCells]:
    """Those of ``X`` for the ``first`` step of a model, notable or not."""
    is_cleaner = isinstance(first, TableCleaner)
    if is_cleaner and isinstance(X, Records):
        with suppress(NotPlainError):
            return _in_records(first.state_, X)
    X, found = as_table(as_frame(X)), []
    for values, reason, is_unusual in (_by_cleaner if is_cleaner else _by_schema)(first, X):
        if count := int(is_unusual.sum()):
            row = int(is_unusual.argmax())
            example = _example(reason, values.iloc[row], row_label(row, values))
            found.append(UnusualCells(str(values.name), reason, count, example))
    return found


def _example(reason: str, cell: Any, where: str) -> str:
    shown = "" if reason == _MISSING_REASON else f"{str(cell)[:_EXAMPLE_LENGTH]!r} "
    return f"{shown}in {where}"


def _in_records(state: CleanerState, records: Records) -> list[UnusualCells]:
    """What ``_by_cleaner`` finds, one cell at a time."""
    rows: dict[tuple[int, str], list[int]] = {}
    table, columns = state.needed_cells(records), state.schema.columns
    for row, cells in enumerate(table):
        for index in state.odd_cells(cells):
            for reason in _reasons(state, columns[index], cells[index]):
                rows.setdefault((index, reason), []).append(row)
    found = []
    for (index, reason), (first, *later) in sorted(rows.items(), key=lambda pair: pair[0][0]):
        example = _example(reason, table[first][index], row_label(first, records))
        found.append(UnusualCells(columns[index].name, reason, 1 + len(later), example))
    return found


def _reasons(state: CleanerState, column: Column, cell: Any) -> tuple[str, ...]:
    if category_map := state.category_maps.get(column.name):
        reasons = (_UNSEEN_REASON,) if category_map.is_unseen_cell(cell) else ()
        is_missing = category_map.levels and category_map.apply_to_cell(cell) is None
        return (*reasons, _MISSING_REASON) if is_missing else reasons
    if usual := state.ranges.get(column.name):
        number = column.read_cell(cell)
        if number != number or number in state.placeholders.get(column.name, ()):
            return (_MISSING_REASON,)
        return (_far_reason(usual, column),) if _is_far(usual, number) else ()
    is_missing = column.kind in ("category", "text") and not plain_level(cell)
    return (_MISSING_REASON,) if is_missing else ()


def _is_far(usual: ValueRange, numbers: Any) -> Any:
    margin = _MARGIN * (usual.high - usual.low)
    return (numbers < usual.low - margin) | (numbers > usual.high + margin)


def _far_reason(usual: ValueRange, column: Column) -> str:
    ends = " to ".join(_as_text(end, column.kind) for end in (usual.low, usual.high))
    return f"is far outside the training range, {ends}"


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
            usual, numbers = state.ranges[name], column.read(values)
            is_missing = np.isnan(numbers) | np.isin(numbers, state.placeholders.get(name, []))
            yield values, _far_reason(usual, column), _is_far(usual, numbers) & ~is_missing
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
