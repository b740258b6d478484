"""What the steps share that take a data frame and give one: its columns, and a log."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.base.data.inputs import as_table
from torchml.base.estimators.table import as_output
from torchml.core.devices import CPU
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy, to_tensor
from torchml.table.schema import Column, Schema, locate

Cells = dict[str, pd.Series]  # a table's columns by name, with one index
Log = Callable[[str, str | None, Any, str], None]  # takes a step, a column, its rows and a message


class FrameStep(TransformerMixin, BaseEstimator):
    _schema: Schema  # the columns that new rows must have
    _optional: tuple[Column, ...]  # and those that are read if they are there

    @property
    def log_(self) -> pd.DataFrame:
        """What was changed or noticed: its ``step``, ``column``, ``rows`` and ``message``."""
        check_is_fitted(self, "_entries")
        return pd.DataFrame(self._entries, columns=["step", "column", "rows", "message"])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "_entries")
        return np.array(self._output_names(), dtype=object)

    def _output_names(self) -> list[str]:
        return self._schema.names

    def _log(self, step: str, column: str | None, rows: Any, message: str) -> None:
        self._entries.append(
            {"step": step, "column": column, "rows": int(rows), "message": message}
        )

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the step as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _begin(self, X: Any) -> pd.DataFrame:
        """The table to fit on, with a name for each column."""
        frame, self._takes_frames = _as_frame(X)
        self._entries: list[dict[str, Any]] = []
        self._optional = ()
        self._name_inputs(frame.columns)
        return frame.set_axis(self._names, axis=1)

    def _name_inputs(self, labels: Collection[Any]) -> None:
        self.n_features_in_, self._names = len(labels), [f"x{p}" for p in range(len(labels))]
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(label, str) for label in labels):
            self._names = list(labels)
            self.feature_names_in_ = np.array(self._names, dtype=object)

    def _cells(self, X: Any) -> Cells:
        """The columns of new rows, with numbers and dates read as they were at fit."""
        check_is_fitted(self, "_entries")
        frame = _as_frame(X)[0]
        by_name = any(isinstance(label, str) for label in frame.columns)
        if not by_name or not hasattr(self, "feature_names_in_"):
            if frame.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            frame = frame.set_axis(self._names, axis=1)
        present = (column for column in self._optional if _has(frame, column.name))
        columns, series = [*self._schema.columns, *present], _series(frame)
        places = locate([column.name for column in columns], frame.columns)
        return {c.name: _typed(c, series[place]) for c, place in zip(columns, places, strict=True)}

    def _finished(self, cells: Cells, X: Any) -> Any:
        """A frame or, from a step that was fitted on a matrix, a matrix like ``X``."""
        frame = pd.DataFrame(cells, copy=True)
        if self._takes_frames or isinstance(X, pd.DataFrame):
            return frame
        values = frame.to_numpy()
        return as_output(to_tensor(values, CPU), X) if isinstance(X, Tensor) else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _as_frame(X: Any) -> tuple[pd.DataFrame, bool]:
    """``X`` as a data frame, and whether it was one."""
    table = as_table(X)
    if isinstance(table, Sparse):
        raise InputError("Cleaning and features take a dense table, not sparse input.")
    is_frame = isinstance(table, pd.DataFrame)
    return table if is_frame else pd.DataFrame(to_numpy(table)), is_frame


def _series(frame: pd.DataFrame) -> list[pd.Series]:
    return [values for _, values in pd.DataFrame(frame).items()]


def cells_of(frame: pd.DataFrame, schema: Schema) -> Cells:
    pairs = zip(schema.columns, _series(frame), strict=True)
    return {column.name: _typed(column, values) for column, values in pairs}


def _has(frame: pd.DataFrame, name: str) -> bool:
    try:
        locate([name], frame.columns)
    except InputError:
        return False
    return True


def _typed(column: Column, values: pd.Series) -> pd.Series:
    """``values`` in a dtype that shows the kind of ``column``."""
    if column.kind == "number" and values.dtype.kind not in "biufm":
        return pd.Series(column.read(values), values.index, name=values.name)
    if column.kind == "date" and values.dtype.kind != "M":
        seconds = column.read(values)
        times = np.nan_to_num(seconds * 1e6).round().astype(np.int64).astype("M8[us]")
        times[np.isnan(seconds)] = np.datetime64("NaT")
        return pd.Series(times, values.index, name=values.name)
    if column.kind in ("category", "text") and values.dtype.kind in "biufmM":
        return values.astype("category")
    return values


def levels_of(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's place (N,) among the levels that ``values`` holds, or -1; and those levels."""
    column = Column.learn(str(values.name), values, kind="category")
    return np.nan_to_num(column.read(values), nan=-1).astype(np.int64), list(column.levels)


def without_levels(column: Column) -> Column:
    return replace(column, kind="text", levels=()) if column.kind == "category" else column


def resolve_names(option: str, wanted: Any, names: Iterable[str]) -> list[str]:
    """The columns that the value of ``option`` names, as the table spells them."""
    if wanted is None:
        return []
    wanted, names = [wanted] if isinstance(wanted, str) else wanted, list(names)
    if not isinstance(wanted, Collection) or not all(isinstance(name, str) for name in wanted):
        raise InputError(f"{option} takes names of columns, not {wanted!r}.")
    try:
        return [names[place] for place in locate(list(wanted), names)]
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def by_column(option: str, given: Any, names: Iterable[str]) -> dict[str, Any]:
    """The value of an ``option`` that holds a setting for each of some columns."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{option} takes a setting for each column by its name, not {given!r}.")
    return dict(zip(resolve_names(option, given, names), (given or {}).values(), strict=True))


def as_list(value: Any) -> list[Any]:
    """One value, or several, as a list."""
    is_one = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return [value] if is_one else list(value)
