"""The base of the transformers that take a data frame and give one."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from torch import Tensor

from torchml.base.data.inputs import as_table
from torchml.base.estimators.state import Estimator, State, fitted_state, state_of
from torchml.base.estimators.table import as_output
from torchml.core.devices import CPU
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.cells import Cells, read_cells
from torchml.preprocess.log import LogEntry
from torchml.table.column_names import candidates
from torchml.table.schema import Column, Schema


@fitted_state
class FrameState(State, ABC):
    """The columns that a step was fitted on and those that it still reads, and its log."""

    schema: Schema  # the columns that new rows must have
    optional: tuple[Column, ...] = ()  # and those that are read if they are there
    input_names: tuple[str, ...] | None  # None if the fitted table had no names
    fitted_on_frame: bool
    log: tuple[LogEntry, ...]

    @property
    def names(self) -> list[str]:
        """The name of each column of the fitted table: its own, or x0, x1 and so on."""
        return list(self.input_names or _numbered(self.n_features_in))

    @property
    def feature_names_in(self) -> np.ndarray | None:
        return None if self.input_names is None else np.array(self.input_names, object)

    @property
    def output_names(self) -> list[str]:
        return self.schema.names

    @abstractmethod
    def apply(self, cells: Cells) -> Cells:
        """The output columns for ``cells``."""


class FrameTransformer(TransformerMixin, Estimator, ABC):
    """A transformer that works on named columns in pandas, and logs what it does to them."""

    state_: FrameState

    @property
    def log_(self) -> pd.DataFrame:
        entries = map(asdict, state_of(self).log)
        return pd.DataFrame(entries, columns=["step", "column", "rows", "message"])

    @abstractmethod
    def fit_columns(self, X: Any, y: Any = None) -> Cells:
        """Fit, and return the output as a dict of columns that may share memory with ``X``."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the table ``X``."""
        self.fit_columns(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from the table ``X``, and transform it. Every row is kept."""
        return self._as_output(self.fit_columns(X, y), X)

    def transform(self, X: Any) -> Any:
        """Transform the table ``X``. Every row is kept."""
        cells = self.read_columns(X)
        return self._as_output(self.state_.apply(cells), X)

    def read_columns(self, X: Any) -> Cells:
        """Read the columns that this step needs from ``X``, each as the kind that it was at fit."""
        state, frame = state_of(self), _as_frame(as_table(X))
        by_name = any(isinstance(label, str) for label in frame.columns)
        if not by_name or state.input_names is None:
            if frame.shape[1] != state.n_features_in:
                raise InputError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{state.n_features_in} features as input."
                )
            frame = frame.set_axis(state.names, axis=1)
        labels = list(map(str, frame.columns))
        present = (own for own in state.optional if len(candidates([own.name], labels)[0]) == 1)
        return read_cells(frame, [*state.schema.columns, *present])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each output column.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns that are passed on, in place of those that they had at fit.
        """
        state = state_of(self)
        given = state.names if input_features is None else list(map(str, input_features))
        if len(given) != state.n_features_in:
            raise InputError(f"input_features should have length equal to {state.n_features_in}.")
        renamed = dict(zip(state.names, given, strict=True))
        return np.array([renamed.get(name, name) for name in state.output_names], dtype=object)

    def _as_output(self, cells: Cells, X: Any) -> Any:
        """A frame or, from a step that was fitted on a matrix, a matrix like ``X``."""
        frame = pd.DataFrame(cells, copy=True)
        if self.state_.fitted_on_frame or isinstance(X, pd.DataFrame):
            return frame
        values = frame.to_numpy()
        return as_output(to_tensor(values, CPU), X) if isinstance(X, Tensor) else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def frame_to_fit(X: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    """``X`` with a name for each column, and the fields of a ``FrameState`` that describe it."""
    table = as_table(X)
    frame = _as_frame(table)
    is_named = all(isinstance(label, str) for label in frame.columns)
    names = list(frame.columns) if is_named else _numbered(frame.shape[1])
    return frame.set_axis(names, axis=1), {
        "n_features_in": len(names),
        "input_names": tuple(names) if is_named else None,
        "fitted_on_frame": isinstance(table, pd.DataFrame),
    }


def _numbered(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def _as_frame(table: Any) -> pd.DataFrame:
    if isinstance(table, Sparse):
        raise InputError("Cleaning and features take a dense table, not sparse input.")
    return table if isinstance(table, pd.DataFrame) else pd.DataFrame(to_numpy(table))
