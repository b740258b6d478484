"""Correcting a table's cells, and finding the rows that should not be learned from."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.base.data.inputs import take
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.core.errors import InputError, check_choice, listing
from torchml.core.records import storable
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.cells import Cells, level_counts, levels_of, read_cells, without_levels
from torchml.preprocess.cleaning.category_map import CategoryMap
from torchml.preprocess.cleaning.identifiers import is_identifier
from torchml.preprocess.cleaning.row_filters import filter_duplicates, filter_outliers, rows_meeting
from torchml.preprocess.formatting import count_of
from torchml.preprocess.frame_transformer import FrameState, FrameTransformer, frame_to_fit
from torchml.preprocess.log import Log
from torchml.preprocess.options import as_list, by_column, resolve_names
from torchml.preprocess.text.detection import text_encoder_for
from torchml.table.clocks import Clock
from torchml.table.records import NUMBER_TYPES, NotPlainError, Records
from torchml.table.schema import SPELLINGS, Column, Schema

KINDS = ("number", "category", "text", "date")
_MAX_PLAIN_LEVELS = 50  # as in TableEncoder: with no more levels, long texts are still categories


@storable
@dataclass(frozen=True)
class ValueRange:
    """The least and the greatest finite value of a column; for dates, in seconds."""

    low: float
    high: float


@fitted_state
class CleanerState(FrameState):
    """What a ``TableCleaner`` does to each column, by its name."""

    category_maps: dict[str, CategoryMap]
    placeholders: dict[str, list[float]]  # the numbers or dates that stand for a missing value
    ranges: dict[str, ValueRange]  # of the numbers and dates in the rows that were kept
    kept_rows: np.ndarray | None  # (N,) bool; None once the cleaner is restricted

    def apply(self, cells: Cells) -> Cells:
        cleaned = dict(cells)
        for column in (*self.schema.columns, *self.optional):
            values = cells.get(column.name)
            if values is not None and column.name in self.category_maps:
                cleaned[column.name] = self.category_maps[column.name].apply(values)
            elif values is not None and column.name in self.placeholders:
                is_missing = np.isin(column.read(values), self.placeholders[column.name])
                cleaned[column.name] = values.mask(is_missing)
        return cleaned

    def apply_to_records(self, records: Records) -> Records:
        """What ``transform`` makes of their frame, unless it raises ``NotPlainError``."""
        rows, columns = self.needed_cells(records), self.schema.columns
        for row in rows:
            for index in self.odd_cells(row):
                row[index] = self._cleaned(columns[index], row[index])
        return Records(self.schema.names, rows, records.index)

    def needed_cells(self, records: Records) -> list[list[Any]]:
        """The cells of its columns in each row, unless it raises ``NotPlainError``."""
        if self.optional or self.input_names is None:
            raise NotPlainError
        positions = self.schema.positions_in(records)
        return [[row[at] for at in positions] for row in records.rows]

    def odd_cells(self, row: list[Any]) -> list[int]:
        """Where a row has anything but a level as it was learned, or a number within its range."""
        return [
            index
            for index, (cell, (levels, low, high)) in enumerate(zip(row, self._usual, strict=True))
            if not (
                cell in levels
                if type(cell) is str
                else type(cell) in NUMBER_TYPES and low <= cell <= high
            )
        ]

    @cached_property
    def _usual(self) -> list[tuple[frozenset[str], float, float]]:
        """For each column, the levels and the range of the numbers that need no closer look."""
        usual = []
        for column in self.schema.columns:
            own, span = self.category_maps.get(column.name), self.ranges.get(column.name)
            levels = set(own.levels) - own.changes.keys() if own and not own.is_ordered else ()
            if span is None or column.kind != "number" or column.name in self.placeholders:
                span = ValueRange(np.inf, -np.inf)
            usual.append((frozenset(levels), span.low, span.high))
        return usual

    def _cleaned(self, column: Column, cell: Any) -> Any:
        if category_map := self.category_maps.get(column.name):
            return category_map.apply_to_cell(cell)
        if column.kind not in ("number", "date"):
            return cell
        value = column.read_cell(cell)
        if value != value or value in self.placeholders.get(column.name, ()):
            return None
        return value if column.kind == "number" and type(cell) is str else cell


class TableCleaner(FrameTransformer):
    """Gives each category one spelling, reports what looks wrong, and logs every change.

    Levels that differ only in case, spacing or punctuation take their commonest spelling, and
    so do spellings of "not applicable". Signs, the marks in numbers and the case of codes count:
    ``A+`` and ``A-`` stay apart, and so do ``mW`` and ``MW``. IDs, lists and free text are left as
    they are. Likely typos, outliers and duplicate rows are only reported;
    rows are duplicates only if ``y`` is equal too.
    ``transform`` never drops a row; ``fit_resample`` does.

    Parameters
    ----------
    merge : dict, default=None
        For some columns, the level that each of some others becomes, such as
        ``{"roof": {"ashpalt": "asphalt"}}``.
    missing : dict, default=None
        For some columns, the value or values that stand for a missing one, such as 999.
    kinds : dict, default=None
        For some columns, "number", "category", "text" or "date", in place of what they seem to be.
    orders : dict, default=None
        For some columns, all their levels from least to greatest. They become 0, 1, 2...
    as_written : list of str or True, default=None
        The columns whose spellings are not merged. True means all.
    keep_rows : str or list of str, default=None
        Conditions that a row must meet to be learned from, such as ``"kind == 'house'"``.
    drop_duplicates : bool, default=False
        Whether a row that repeats an earlier one is ruled out.
    drop_outliers : list of str or True, default=None
        The columns in which an outlier rules its row out. True means all that hold numbers.

    Attributes
    ----------
    log_ : DataFrame
        What was changed or noticed, with the columns ``step``, ``column``, ``rows`` and
        ``message``.
    kept_rows_ : ndarray of bool, of shape (n_samples,)
        The rows of the fitted table that ``fit_resample`` keeps.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"roof": ["Shake Shingle", "shake-shingle", "tile", "Shake Shingle"]})
    >>> cleaner = TableCleaner()
    >>> cleaner.fit_transform(frame)["roof"].tolist()
    ['Shake Shingle', 'Shake Shingle', 'tile', 'Shake Shingle']
    >>> cleaner.log_["message"][0]
    "In 'roof', 'shake-shingle' became 'Shake Shingle' (1 row)."
    """

    state_: CleanerState
    kept_rows_ = Learned[np.ndarray]()

    def __init__(
        self,
        *,
        merge: Mapping[str, Mapping[Any, Any]] | None = None,
        missing: Mapping[str, Any] | None = None,
        kinds: Mapping[str, str] | None = None,
        orders: Mapping[str, Sequence[Any]] | None = None,
        as_written: Collection[str] | bool | None = None,
        keep_rows: str | Sequence[str] | None = None,
        drop_duplicates: bool = False,
        drop_outliers: Collection[str] | bool | None = None,
    ) -> None:
        self.merge = merge
        self.missing = missing
        self.kinds = kinds
        self.orders = orders
        self.as_written = as_written
        self.keep_rows = keep_rows
        self.drop_duplicates = drop_duplicates
        self.drop_outliers = drop_outliers

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from ``X``, and return it cleaned. It warns if rows were ruled out, which stay."""
        cleaned = super().fit_transform(X, y)
        if not self.kept_rows_.all():
            warn("fit_transform keeps every row. Use fit_resample to leave rows out.", DataWarning)
        return cleaned

    def fit_resample(self, X: Any, y: Any = None) -> Any:
        """Return the cleaned table without the rows that were ruled out; with ``y``, a pair."""
        table, rows = self._as_output(self.fit_columns(X, y), X), np.flatnonzero(self.kept_rows_)
        return take(table, rows) if y is None else (take(table, rows), take(y, rows))

    def fit_columns(self, X: Any, y: Any = None) -> Cells:
        """Fit, and return every row as a dict of columns that may share memory with ``X``."""
        (frame, inputs), log = frame_to_fit(X), Log()
        state, cells = self._learn_columns(frame, inputs, log)
        cells = state.apply(cells)
        kept = self._filter_rows(cells, y, log)
        ranges = _ranges(state.schema, cells, kept)
        self.state_ = replace(state, ranges=ranges, kept_rows=kept, log=tuple(log.entries))
        return cells

    def restricted(
        self, inputs: Sequence[str], needed: Sequence[str], optional: Sequence[str] = ()
    ) -> Self:
        """Return a fitted copy that reads only some of the columns, and forgets the rest.

        Parameters
        ----------
        inputs : list of str
            The columns of the tables that it will get, which become ``feature_names_in_``.
        needed : list of str
            The columns that it requires and returns.
        optional : list of str, default=()
            The columns that it also cleans and returns, if a table has them.
        """
        state, cleaner, used = state_of(self), copy(self), {*needed, *optional}
        columns = {column.name: column for column in state.schema.columns}
        cleaner.state_ = replace(
            state,
            schema=replace(state.schema, columns=tuple(columns[name] for name in needed)),
            optional=tuple(columns[name] for name in optional),
            n_features_in=len(inputs),
            input_names=tuple(inputs),
            category_maps={name: own for name, own in state.category_maps.items() if name in used},
            kept_rows=None,
        )
        return cleaner

    def _learn_columns(
        self, frame: pd.DataFrame, inputs: dict[str, Any], log: Log
    ) -> tuple[CleanerState, Cells]:
        """A state that can clean cells, and the cells of ``frame`` before that."""
        names = list(frame.columns)
        merge, missing, kinds, orders = (
            by_column(option, getattr(self, option), names)
            for option in ("merge", "missing", "kinds", "orders")
        )
        for name, kind in kinds.items():
            check_choice(f"kind of {name!r}:", kind, KINDS)
        kinds = dict.fromkeys([*merge, *orders], "category") | kinds
        schema = _learn_schema(frame, kinds)
        cells, columns, maps, placeholders = read_cells(frame, schema.columns), [], {}, {}
        as_written = set(names if self.as_written is True else self._named("as_written", names))
        for column in schema.columns:
            name, values = column.name, cells[column.name]
            is_declared = name in kinds or name in missing
            if column.kind == "category" and (is_declared or _is_categorical(values)):
                rules = merge.get(name), missing.get(name), orders.get(name)
                maps[name] = CategoryMap.learn(
                    values.rename(name), name not in as_written, *rules, log
                )
                columns.append(replace(column, levels=maps[name].levels))
                continue
            columns.append(without_levels(column))
            if name in merge or name in orders:
                raise InputError(f"Column {name!r} has a merge or an order, so it is a category.")
            if name in missing:
                placeholders[name] = _placeholders(column, values, as_list(missing[name]), log)
        state = CleanerState(
            **inputs,
            schema=replace(schema, columns=tuple(columns)),
            category_maps=maps,
            placeholders=placeholders,
            ranges={},
            kept_rows=None,
            log=(),
        )
        return state, cells

    def _filter_rows(self, cells: Cells, y: Any, log: Log) -> np.ndarray:
        """Whether each row is kept."""
        frame = pd.DataFrame(cells, copy=False)
        outlying = self.drop_outliers is True or self._named("drop_outliers", cells)
        kept = rows_meeting(frame, self.keep_rows, log)
        kept = filter_duplicates(frame, y, kept, bool(self.drop_duplicates), log)
        return filter_outliers(cells, kept, outlying, log)

    def _named(self, option: str, names: Collection[str]) -> list[str]:
        wanted = getattr(self, option)
        return [] if wanted is False else resolve_names(option, wanted, names)


def _learn_schema(frame: pd.DataFrame, kinds: dict[str, str]) -> Schema:
    """The schema of ``frame``, with the ``kinds`` that were declared."""
    textual = [i for i, name in enumerate(frame.columns) if kinds.get(name) in ("category", "text")]
    schema, spellings = Schema.learn(frame, textual), frame.attrs.get(SPELLINGS, {})
    columns = {
        index: Column(column.name, kinds[column.name], spelling=spellings.get(column.name, ""))
        for index, column in enumerate(schema.columns)
        if kinds.get(column.name, column.kind) != column.kind
    }
    for index, column in columns.items():
        if column.kind == "date":
            columns[index] = replace(column, clock=Clock.learn(frame.iloc[:, index]))
    return schema.with_columns(columns)


def _is_categorical(values: pd.Series) -> bool:
    """Whether a column of text holds categories, and not IDs, lists or prose."""
    if is_identifier(values):
        return False
    counts = level_counts(*levels_of(values))
    column = Column("", "category", tuple(counts))
    return not text_encoder_for(column, np.array(list(counts.values())), _MAX_PLAIN_LEVELS)


def _placeholders(column: Column, values: pd.Series, given: list[Any], log: Log) -> list[float]:
    """The values ``given`` for a missing one, as ``column`` reads them."""
    if column.kind == "text":
        raise InputError(f"missing: Column {column.name!r} is free text. Make it a category.")
    try:
        placeholders = replace(column, clock=None).read(pd.Series(given, dtype=object)).tolist()
    except InputError:
        raise InputError(
            f"missing: Column {column.name!r} holds {column.kind}s, not {listing(given)}."
        ) from None
    count = np.isin(column.read(values), placeholders).sum()
    message = f"In {column.name!r}, {listing(given)} became missing ({count_of(count)})."
    log.add("missing", column.name, count, message)
    return placeholders


def _ranges(schema: Schema, cells: Cells, kept: np.ndarray) -> dict[str, ValueRange]:
    ranges = {}
    for column in (column for column in schema.columns if column.kind in ("number", "date")):
        numbers = column.read(cells[column.name])[kept]
        if len(numbers := numbers[np.isfinite(numbers)]):
            ranges[column.name] = ValueRange(float(numbers.min()), float(numbers.max()))
    return ranges
