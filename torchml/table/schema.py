"""What each column of a table is: decided once at fit, and applied by name afterwards."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from torchml.core.errors import InputError, listing
from torchml.core.records import storable
from torchml.core.warnings import DataWarning, warn
from torchml.table.clocks import Clock, offsets_of, zone_offsets
from torchml.table.column_names import locate
from torchml.table.foreign import as_pandas
from torchml.table.inference.dates import is_date
from torchml.table.inference.durations import as_seconds, is_duration
from torchml.table.inference.kinds import infer_times, parse_as
from torchml.table.inference.notation import resolve, split_spelling, unreadable
from torchml.table.inference.numbers import ANSWERS, BOOLEAN, COMMA, POINT, is_missing
from torchml.table.records import (
    NotPlainError,
    Records,
    few_records,
    plain_number,
    plain_seconds,
)
from torchml.table.values import (
    DURATION_KINDS,
    NUMERIC_KINDS,
    boxed_kind,
    column_text,
    distinct_values,
    epoch_seconds,
    exact_number,
    holds_dates,
    holds_numbers,
    level_text,
    loose_level,
    plain_level,
)

SPELLINGS = "torchml.spellings"  # the key in ``DataFrame.attrs`` where the reader notes them
KINDS = "torchml.kinds"  # the key for kinds that were given, or that a part takes from the whole
LAYOUT = "torchml.layout"  # and the key for the columns of the file, and its target
UNSEEN = -1.0

_POINT_SPELLINGS = ("", POINT, POINT + COMMA)
_MOST_LAYOUTS = 64  # that are remembered: a server gets the same few again and again


@storable
@dataclass(frozen=True)
class Column:
    """The name and kind of a column, and what reading it again takes."""

    name: str
    kind: str  # "number", "date", "category", or "text" for one whose levels are not kept
    levels: tuple[str, ...] = ()
    spelling: str = ""  # settles 1,234 or 01/02/2024 where new rows alone do not
    numeric: bool = False  # whether the levels were numbers
    clock: Clock | None = None  # of dates; with none, they are read in UTC whatever their zone
    is_empty: bool = False  # whether it had no value, so that any text counts as missing
    ordered: bool = False  # whether the table gave the levels their order

    @classmethod
    def learn(cls, name: str, values: pd.Series, spelling: str = "", kind: str = "") -> Self:
        """The column that ``values`` are, of the given ``kind`` or else an inferred one."""
        column = cls._infer(name, values, spelling, kind)
        if column.kind == "category":
            return column
        if len(values) and pd.isna(values.array[0]) and values.isna().all():
            return replace(column, is_empty=True)
        return replace(column, clock=Clock.learn(values)) if column.kind == "date" else column

    @classmethod
    def _infer(cls, name: str, values: pd.Series, spelling: str, kind: str) -> Self:
        if values.dtype.kind == "b" and kind in ("", "number"):
            return cls(name, "number", spelling=BOOLEAN)
        if kind in ("number", "date"):
            return cls(name, kind, spelling=spelling)
        if types.is_complex_dtype(values.dtype):
            raise InputError(f"Column {name!r} holds complex numbers, which are not supported.")
        if not kind and holds_numbers(values):
            return cls(name, "number", spelling=spelling)
        if not kind and holds_dates(values):
            return cls(name, "date", spelling=spelling)
        distinct = distinct_values(name, values)[1]
        text = np.array([level_text(value) for value in distinct], dtype=object)
        numeric = types.infer_dtype(np.asarray(distinct)) in NUMERIC_KINDS - {"boolean", "empty"}
        is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
        first = next((level for level in text if not is_missing(level, True)), "")
        may_be_times = not (kind or is_categorical) and (is_date(first) or is_duration(first))
        if may_be_times and (times := infer_times(column_text(values))).readings:
            if times.assumption:
                warn(f"Column {name!r} {times.assumption}", DataWarning)
            spelling, read = resolve(
                name, times.readings, times.text, values.index, "", times.style
            )
            return cls(name, "date" if read.dtype.kind == "M" else "number", spelling=spelling)
        if ordered := bool(is_categorical and values.dtype.ordered):
            in_order = text[np.argsort(distinct.codes)]
        else:
            in_order = (
                text[np.argsort(np.asarray(distinct))]
                if numeric
                else np.array(sorted(text), object)
            )
        spelling = spelling if numeric and split_spelling(spelling)[1] else ""  # of durations
        return cls(
            name, "category", tuple(dict.fromkeys(in_order)), spelling, numeric, ordered=ordered
        )

    @classmethod
    def of_levels(cls, name: str, levels: Sequence[Any]) -> Self:
        numeric = types.infer_dtype(list(levels)) in NUMERIC_KINDS - {"boolean", "empty"}
        return cls(name, "category", tuple(map(level_text, levels)), numeric=numeric)

    def labels(self) -> np.ndarray:
        """The levels as the table had them: numbers or text."""
        levels = np.array(self.levels, dtype=object)
        return pd.to_numeric(levels) if self.numeric else levels

    @cached_property
    def cache(self) -> dict[Hashable, Any]:
        """What encoders have made of the levels, such as their words, for every fold to share."""
        return {}

    def read(self, values: pd.Series) -> np.ndarray:
        """``values`` as float64: numbers, seconds since 1970, or level codes; NaN if missing."""
        numbers = self._read(values)
        if self.clock and not np.isnan(numbers).all():
            self.clock.check(self.name, values)
        return numbers

    def read_cell(self, cell: Any) -> float:
        """What ``read`` gives for a cell of ``Records``, unless it raises ``NotPlainError``."""
        if self.kind == "number":
            return plain_number(cell, self.spelling in _POINT_SPELLINGS and not self.is_empty)
        if self.kind == "category":
            if type(cell) is str and cell in self._codes:
                return self._codes[cell]
            return math.nan if plain_level(cell) is None else self.code(cell)
        if self.kind != "date" or self.has_own_offsets:
            raise NotPlainError
        return plain_seconds(cell, not self.is_empty, bool(self.clock and self.clock.zone))

    def read_local(self, values: pd.Series) -> np.ndarray:
        """Like ``read``, but with times as their local clock shows them, and not in UTC."""
        numbers = self.read(values)
        if self.clock and self.clock.zone:
            return numbers + zone_offsets(self.clock.zone, numbers)
        return numbers + np.nan_to_num(offsets_of(values)) if self.has_own_offsets else numbers

    @property
    def has_own_offsets(self) -> bool:
        """Whether each time brings its offset, so that no zone gives its local time from UTC."""
        return bool(self.clock and self.clock.offsets)

    def _read(self, values: pd.Series) -> np.ndarray:
        if self.kind == "category":
            codes, distinct = distinct_values(self.name, values)
            return np.array([*map(self.code, distinct), np.nan])[codes]
        if self.kind == "number" and holds_numbers(values):
            values = pd.to_timedelta(values) if boxed_kind(values) in DURATION_KINDS else values
            if values.dtype.kind == "m":
                values = values.dt.total_seconds()
            try:
                return values.to_numpy(dtype=np.float64, na_value=np.nan)
            except OverflowError:
                raise InputError(f"Column {self.name!r} holds a number past 1e308.") from None
        if self.kind == "date" and holds_dates(values):
            values = pd.Series(pd.PeriodIndex(values)) if boxed_kind(values) == "period" else values
            if isinstance(values.dtype, pd.PeriodDtype):
                values = values.dt.to_timestamp()
            times = pd.to_datetime(values, utc=True).dt.tz_localize(None)
            return epoch_seconds(times.to_numpy())
        if self.is_empty:
            return np.full(len(values), np.nan)
        parsed, index = parse_as(self.kind, column_text(values), self.spelling), values.index
        if not parsed.readings:
            raise unreadable(self.name, self.kind, parsed.text, index, parsed.style)
        if parsed.assumption:
            warn(f"Column {self.name!r} {parsed.assumption}", DataWarning)
        _, read = resolve(self.name, parsed.readings, parsed.text, index, self.spelling)
        return self._read(pd.Series(read))

    def code(self, value: Any) -> float:
        """The code of a value's level, or UNSEEN."""
        level = level_text(value)
        if level in self._codes:
            return self._codes[level]
        if self.spelling and is_duration(level):
            return self.code(float(as_seconds(level, split_spelling(self.spelling)[1])))
        loose = self._loose_codes.get(loose_level(level))
        if loose is None and (answer := ANSWERS.get(loose_level(level))) is not None:
            loose = self._answers.get(answer)
        if loose is None and (self.numeric or not isinstance(value, str)):
            loose = self._loose_codes.get(exact_number(level))
        if loose is None and self.code_width and exact_number(level) is not None:
            loose = self._codes.get(level.strip().removesuffix(".0").zfill(self.code_width))
        return UNSEEN if loose is None else loose

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {level: float(code) for code, level in enumerate(self.levels)}

    @cached_property
    def code_width(self) -> int:
        """The one length of the levels that start with a zero, which a spreadsheet drops; or 0."""
        widths = {len(own) for own in self.levels if own[:1] == "0" and own[1:].isdecimal()}
        return widths.pop() if len(widths) == 1 else 0

    @cached_property
    def _answers(self) -> dict[bool | None, float]:
        """Where the levels are a yes and a no, they stand for true and false in any spelling."""
        answers = {ANSWERS.get(level.lower()): self._codes[level] for level in self.levels[:3]}
        return answers if len(answers) == len(self.levels) and None not in answers else {}

    @cached_property
    def _loose_codes(self) -> dict[Any, float]:
        """Levels by their lower case, and by their value where a reader made numbers of them."""
        keys: list[tuple[Any, float]] = []
        for level, code in self._codes.items():
            keys.append((loose_level(level), code))
            if (number := exact_number(level)) is not None:
                keys.append((number, code))
        counts = Counter(key for key, _ in keys)
        return {key: code for key, code in keys if counts[key] == 1}


@storable
@dataclass(frozen=True)
class Schema:
    """The columns of a table at fit."""

    columns: tuple[Column, ...]
    named: bool  # whether columns go by name, or by position
    layout: tuple[str, ...] = ()  # all the columns of the file at fit, for files with no header
    target: str | None = None  # the one among them that such a file may leave out

    @classmethod
    def learn(cls, frame: pd.DataFrame, categorical: Collection[int] = ()) -> Self:
        """The schema of ``frame``. The columns at the indices ``categorical`` are categories."""
        named = all(isinstance(name, str) for name in frame.columns)
        names = list(map(str, frame.columns))
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise InputError(f"More than one column is named {listing(repeated)}. Rename them.")
        spellings, kinds = frame.attrs.get(SPELLINGS, {}), frame.attrs.get(KINDS, {})
        kinds = kinds | {names[index]: "category" for index in categorical}
        columns = (
            Column.learn(name, values, spellings.get(name, ""), kinds.get(name, ""))
            for name, values in zip(names, columns_of(frame), strict=True)
        )
        return cls(tuple(columns), named, *frame.attrs.get(LAYOUT, ()))

    @property
    def names(self) -> list[str]:
        return list(self._names)

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def goes_by_name(self, frame: pd.DataFrame) -> bool:
        labels = list(map(str, frame.columns))
        if self.named:
            return any(isinstance(name, str) for name in frame.columns)
        return sorted(labels) == sorted(self.names)

    def indices(self, *kinds: str) -> list[int]:
        """The positions of the columns of these kinds."""
        return sorted(index for kind in kinds for index in self._by_kind.get(kind, ()))

    @cached_property
    def _by_kind(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, column in enumerate(self.columns):
            indices.setdefault(column.kind, []).append(index)
        return indices

    def with_columns(self, columns: dict[int, Column]) -> Self:
        return replace(self, columns=tuple(columns.get(p, c) for p, c in enumerate(self.columns)))

    def with_texts_of(self, frame: pd.DataFrame) -> Self:
        """The schema with each text column as a category of the cells that ``frame`` has."""
        if not (texts := self.indices("text")):
            return self
        at = self._positions(frame)
        return self.with_columns(
            {
                p: Column.learn(self.columns[p].name, frame.iloc[:, at[p]], kind="category")
                for p in texts
            }
        )

    def _positions(self, frame: pd.DataFrame) -> Sequence[int]:
        if self.goes_by_name(frame):
            return locate(self.names, frame.columns, are_features=True)
        return range(frame.shape[1])

    def positions_in(self, records: Records) -> Sequence[int]:
        """Where each column is among ``records``, unless it raises ``NotPlainError``."""
        with suppress(InputError):
            if self.named:
                return _located(self._names, tuple(records.names))
        raise NotPlainError

    def read_records(self, records: Records) -> np.ndarray:
        """What ``read`` gives for their frame, unless it raises ``NotPlainError``."""
        positions, read = self.positions_in(records), Column.read_cell
        rows = (map(row.__getitem__, positions) for row in records.rows)
        return np.array([list(map(read, self.columns, row)) for row in rows])

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """The schema's columns of ``frame`` as float64 (N, D).

        Times are in UTC, from which their zone gives the local time. Those with no zone to do
        that, but offsets of their own, are local.
        """
        if isinstance(records := few_records(frame), Records):
            with suppress(NotPlainError):
                return self.read_records(records)
        series, values = columns_of(frame), np.empty((len(self.columns), len(frame)))
        for slot, column, at in zip(values, self.columns, self._positions(frame), strict=True):
            given = series[at]
            slot[:] = column.read_local(given) if column.has_own_offsets else column.read(given)
        return values.T


def with_inferred_kinds(table: Any) -> Any:
    """``table``, marked so that any subset of its rows gets the kinds of column that it has."""
    table = as_pandas(table)
    if not isinstance(table, pd.DataFrame) or all(dtype.kind in "biuf" for dtype in table.dtypes):
        return table
    columns, marked = Schema.learn(table).columns, table.copy(deep=False)
    marked.attrs = table.attrs | {
        SPELLINGS: {column.name: column.spelling for column in columns if column.spelling},
        KINDS: {column.name: column.kind for column in columns},
    }
    return marked


def first_step(model: Any) -> Any:
    """The estimator that reads the table, within any pipelines and finished searches."""
    steps = [step for _, step in getattr(model, "steps", ()) if hasattr(step, "fit")]
    inner = steps[0] if steps else getattr(model, "best_estimator_", None)
    return model if inner is None else first_step(inner)


def fitted_schema(model: Any) -> Schema | None:
    """The schema by which a fitted model reads tables; None for a matrix or another library."""
    return getattr(getattr(first_step(model), "state_", None), "schema", None)


@lru_cache(maxsize=_MOST_LAYOUTS)
def _located(wanted: tuple[str, ...], present: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(locate(wanted, present))


def columns_of(frame: pd.DataFrame) -> list[pd.Series]:
    """Each column under its name, without the frame's ``attrs``, which pandas would deep-copy."""
    return [values for _, values in (pd.DataFrame(frame) if frame.attrs else frame).items()]
