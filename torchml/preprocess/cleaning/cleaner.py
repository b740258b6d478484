"""Mending a table's cells, and finding the rows that should not be learned from."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.base.data.device_table import FIRST_LEVEL
from torchml.base.data.inputs import take
from torchml.core.errors import InputError, check_choice, listing
from torchml.core.warnings import warn
from torchml.preprocess.cleaning.category_map import Respelling
from torchml.preprocess.cleaning.identifiers import is_identifier
from torchml.preprocess.cleaning.row_filters import sift
from torchml.preprocess.formatting import count_of, number_text
from torchml.preprocess.frames import (
    Cells,
    FrameStep,
    as_list,
    by_column,
    cells_of,
    levels_of,
    resolve_names,
    without_levels,
)
from torchml.preprocess.text.detection import kind_of_cells
from torchml.table.schema import SPELLINGS, Column, Schema

KINDS = ("number", "category", "text", "date")
_MOST_PLAIN_LEVELS = 50


class TableCleaner(FrameStep):
    """Gives each class one spelling, reports what looks wrong, and logs every change.

    Classes that differ only in case, spacing or punctuation take their commonest spelling, and
    so do spellings of "not applicable". Signs and the marks in numbers count: ``A+`` and ``A-``
    stay apart. IDs, lists and free text are left as they are. Likely typos, outliers and
    duplicate rows are only reported. ``transform`` never drops a row; ``fit_resample`` does.

    Parameters
    ----------
    merge : dict, optional
        For some columns, the class that each of some others becomes.
    missing : dict, optional
        For some columns, the values that stand for a missing one, such as 999.
    kinds : dict, optional
        For some columns, "number", "category", "text" or "date".
    orders : dict, optional
        For some columns, all their classes from least to greatest. They become 0, 1, 2...
    as_written : list of names or True, optional
        Columns whose spellings are not merged.
    keep_rows : str or list of str, optional
        Conditions that a row must meet to be learned from, such as ``"kind == 'house'"``.
    drop_duplicates : bool
    drop_outliers : list of names or True, optional
        The columns in which an outlier rules its row out.

    Attributes
    ----------
    log_ : DataFrame
    kept_rows_ : array of bool
        The rows of the fitted table that ``fit_resample`` keeps.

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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the spellings. Rows count as duplicates only if ``y`` is equal too."""
        self._fit(X, y)
        return self

    def transform(self, X: Any) -> Any:
        """The cleaned table, with every row."""
        return self._finished(self._cleaned(self._cells(X)), X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        cells = self._fit(X, y)
        if not self.kept_rows_.all():
            message = "fit_transform keeps every row. Use fit_resample to leave rows out."
            warn(message)
        return self._finished(cells, X)

    def fit_resample(self, X: Any, y: Any = None) -> Any:
        """The cleaned table without the rows that were ruled out; with ``y``, a pair."""
        table, rows = self._finished(self._fit(X, y), X), np.flatnonzero(self.kept_rows_)
        return take(table, rows) if y is None else (take(table, rows), take(y, rows))

    def _fit(self, X: Any, y: Any) -> Cells:
        with self._attempt():
            return self._learn(self._begin(X), y)

    def _learn(self, frame: pd.DataFrame, y: Any) -> Cells:
        names = self._names
        merge, missing, kinds, orders = (
            by_column(option, getattr(self, option), names)
            for option in ("merge", "missing", "kinds", "orders")
        )
        for name, kind in kinds.items():
            check_choice(f"kind of {name!r}:", kind, KINDS)
        kinds = dict.fromkeys([*merge, *orders], "category") | kinds
        schema = self._learn_schema(frame, kinds)
        cells, columns = cells_of(frame, schema), list(schema.columns)
        plain = set(names if self.as_written is True else self._named("as_written"))
        self._respellings: dict[str, Respelling] = {}
        self._placeholders: dict[str, list[float]] = {}
        for place, column in enumerate(columns):
            name, values = column.name, cells[column.name]
            if column.kind == "category" and (name in {*kinds, *missing} or _has_classes(values)):
                respelling = Respelling.learn(
                    values.rename(name), name not in plain, merge.get(name), missing.get(name),
                    orders.get(name), self._log,
                )  # fmt: skip
                self._respellings[name] = respelling
                columns[place] = replace(column, levels=respelling.levels)
                continue
            columns[place] = without_levels(column)
            if name in merge or name in orders:
                raise InputError(f"Column {name!r} has a merge or an order, so it is a category.")
            if name in missing:
                self._learn_placeholders(column, values, as_list(missing[name]))
        self._schema = replace(schema, columns=tuple(columns))
        cells = self._cleaned(cells)
        outlying = self.drop_outliers is True or self._named("drop_outliers")
        self.kept_rows_ = sift(
            cells, y, self._conditions(), bool(self.drop_duplicates), outlying, self._log
        )
        self._learn_ranges(cells)
        return cells

    def _named(self, option: str) -> list[str]:
        wanted = getattr(self, option)
        return [] if wanted is False else resolve_names(option, wanted, self._names)

    def _conditions(self) -> list[Any]:
        return as_list(self.keep_rows or ())

    def _learn_schema(self, frame: pd.DataFrame, kinds: dict[str, str]) -> Schema:
        classes = [
            p for p, name in enumerate(self._names) if kinds.get(name) in ("category", "text")
        ]
        schema, spellings = Schema.learn(frame, classes), frame.attrs.get(SPELLINGS, {})
        columns = {
            place: Column(column.name, kinds[column.name], spelling=spellings.get(column.name, ""))
            for place, column in enumerate(schema.columns)
            if kinds.get(column.name, column.kind) != column.kind
        }
        return schema.with_columns(columns)

    def _learn_placeholders(self, column: Column, values: pd.Series, given: list[Any]) -> None:
        if column.kind == "text":
            raise InputError(f"missing: Column {column.name!r} is free text. Make it a category.")
        try:
            placeholders = column.read(pd.Series(given, dtype=object)).tolist()
        except InputError:
            raise InputError(
                f"missing: Column {column.name!r} holds {column.kind}s, not {listing(given)}."
            ) from None
        self._placeholders[column.name] = placeholders
        count = np.isin(column.read(values), placeholders).sum()
        message = f"In {column.name!r}, {listing(given)} became missing ({count_of(count)})."
        self._log("missing", column.name, count, message)

    def _learn_ranges(self, cells: Cells) -> None:
        self._ranges: dict[str, tuple[float, float]] = {}
        for column in (c for c in self._schema.columns if c.kind in ("number", "date")):
            numbers = column.read(cells[column.name])[self.kept_rows_]
            if len(numbers := numbers[np.isfinite(numbers)]):
                self._ranges[column.name] = float(numbers.min()), float(numbers.max())

    def _cleaned(self, cells: Cells) -> Cells:
        cleaned = dict(cells)
        for column in (*self._schema.columns, *self._optional):
            values = cells.get(column.name)
            if values is not None and column.name in self._respellings:
                cleaned[column.name] = self._respellings[column.name].apply(values)
            elif values is not None and column.name in self._placeholders:
                is_gap = np.isin(column.read(values), self._placeholders[column.name])
                cleaned[column.name] = values.mask(is_gap)
        return cleaned

    def _restrict(self, inputs: list[str], needed: list[str], optional: list[str]) -> None:
        """Read only some columns of the table ``inputs`` from now on, and forget the rest."""
        columns = dict(zip(self._schema.names, self._schema.columns, strict=True))
        self._schema = replace(self._schema, columns=tuple(columns[name] for name in needed))
        self._optional = tuple(columns[name] for name in optional)
        used = {*needed, *optional}
        self._respellings = {k: v for k, v in self._respellings.items() if k in used}
        self._name_inputs(inputs)
        del self.kept_rows_

    def _strangers(self, X: Any) -> Iterator[tuple[str, str, np.ndarray]]:
        """Each column, a way in which its cells may be unlike those at fit, and where they are."""
        cells = self._cells(X)
        for column in self._schema.columns:
            name = column.name
            if name in self._respellings:
                yield name, "was not seen in training", self._respellings[name].is_new(cells[name])
            elif name in self._ranges:
                (low, high), numbers = self._ranges[name], column.read(cells[name])
                far = (numbers < low - (high - low) / 2) | (numbers > high + (high - low) / 2)
                ends = " to ".join(_shown(end, column.kind) for end in (low, high))
                far &= ~np.isin(numbers, self._placeholders.get(name, []))
                yield name, f"is far outside the training range, {ends}", far


def _has_classes(values: pd.Series) -> bool:
    """Whether a column of text is something else than IDs, lists or prose."""
    if is_identifier(values):
        return False
    codes, levels = levels_of(values)
    counts = np.bincount(codes[codes >= 0] + FIRST_LEVEL, minlength=FIRST_LEVEL + len(levels))
    return not kind_of_cells(Column("", "category", tuple(levels)), counts, _MOST_PLAIN_LEVELS)


def _shown(value: float, kind: str) -> str:
    return (
        str(np.datetime64(int(value), "s").astype("M8[D]"))
        if kind == "date"
        else number_text(value)
    )
