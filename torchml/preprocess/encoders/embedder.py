"""The base of the encoders that give each level a vector."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.base.estimators.state import State, fitted_state, state_of
from torchml.core.errors import InputError, check_integer, listing, suggestion
from torchml.core.tensors import to_numpy
from torchml.preprocess.encoders.base import Encoder, TrainingData
from torchml.preprocess.encoders.modules import LevelVectors
from torchml.preprocess.encoders.numeric import indices_of, numeric_features, numeric_names
from torchml.table.column_names import column_indices
from torchml.table.schema import UNSEEN

Columns = str | int | Sequence[str | int] | None


@fitted_state
class EmbedderState(State):
    """The vectors of each embedded column."""

    embedded: list[int]  # the indices of those columns
    tables: list[Tensor]  # each (slots, width)
    slot_weights: list[np.ndarray]  # each (slots,), the weight of the rows at fit


class Embedder(Encoder):
    """An encoder whose output is each embedded column's vector, then the numbers and date parts."""

    columns: Columns
    state_: EmbedderState

    def embedding(self, column: str | int) -> pd.DataFrame:
        """Return the vector of each level of a column, indexed by level.

        Parameters
        ----------
        column : str or int
            The name or position of an embedded column.
        """
        index, state = self._index_of(column), self.state_
        fitted, table = state.columns[index], state.tables[state.embedded.index(index)]
        levels = pd.Index(fitted.labels(), name=fitted.name)
        names = [f"{fitted.name}_{axis}" for axis in range(table.shape[1])]
        return pd.DataFrame(to_numpy(table[FIRST_LEVEL:].double()), levels, names, copy=True)

    def nearest(self, column: str | int, level: Any, n: int = 10) -> pd.Series:
        """Return the other levels most like ``level``, with the cosine between their vectors.

        Parameters
        ----------
        column : str or int
            The name or position of an embedded column.
        level : str or number
            A level that it held at fit.
        n : int, default=10
            How many levels to return.
        """
        fitted = state_of(self).columns[self._index_of(column)]
        if fitted.code(level) == UNSEEN:
            hint = suggestion(level, fitted.levels)
            raise InputError(f"Column {fitted.name!r} held no level {level!r} at fit. {hint}")
        return nearest_vectors(self.embedding(column), int(fitted.code(level)), n)

    def plot(
        self,
        column: str | int,
        n: int = 50,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the commonest levels on their two main axes, and return Matplotlib's axes.

        Parameters
        ----------
        column : str or int
            The name or position of an embedded column.
        n : int, default=50
            How many levels to draw. A label that would cover another is left out.
        labels : dict, default=None
            Other names for the levels, such as a title for each ID.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default a new figure.
        """
        index, state = self._index_of(column), self.state_
        weights = state.slot_weights[state.embedded.index(index)]
        order = np.argsort(-weights[FIRST_LEVEL:], kind="stable")
        return plot_vectors(self.embedding(column).iloc[order], n, labels, ax)

    def to_module(self) -> torch.nn.Module:
        """Return a trainable copy of the vectors, which takes what its ``indices(X)`` gives."""
        self._check_fitted()
        return LevelVectors(self)

    def _index_of(self, column: str | int) -> int:
        names = [fitted.name for fitted in state_of(self).columns]
        (index,) = column_indices("column", [column], pd.DataFrame(columns=names))
        if index not in self.state_.embedded:
            others = listing(names[index] for index in self.state_.embedded) or "none"
            raise InputError(
                f"Column {names[index]!r} has no embedding. Name it in columns. Those that have "
                f"one: {others}."
            )
        return index

    def _as_categories(self, table: Any) -> list[int]:
        return column_indices("columns", self.columns, table)

    def _embedded_columns(self, data: TrainingData) -> list[int]:
        named = column_indices("columns", self.columns, data.cells)
        return list(dict.fromkeys(named)) or indices_of(self.state_, "category")

    def _encode(self, cells: DeviceTable) -> Tensor:
        device = cells.values.device
        pairs = zip(self.state_.embedded, self.state_.tables, strict=True)
        vectors = [table.to(device)[cells.slots(index)[0]] for index, table in pairs]
        return torch.cat([*vectors, numeric_features(self.state_, cells)], dim=1)

    def _output_names(self, names: list[str]) -> list[str]:
        pairs = zip(self.state_.embedded, self.state_.tables, strict=True)
        vectors = [f"{names[index]}_{k}" for index, table in pairs for k in range(table.shape[1])]
        return vectors + numeric_names(self.state_, names)


def nearest_vectors(vectors: pd.DataFrame, row: int, count: int) -> pd.Series:
    """The ``count`` other rows with the greatest cosine to the one at position ``row``."""
    check_integer("n", count, 1)
    values = vectors.to_numpy()
    lengths = np.linalg.norm(values, axis=1)
    cosines = values @ values[row] / np.maximum(lengths * lengths[row], 1e-300)
    order = np.argsort(-cosines, kind="stable")
    order = order[order != row][:count]
    return pd.Series(cosines[order], vectors.index[order], name="similarity")


def plot_vectors(vectors: pd.DataFrame, count: int, labels: Any, ax: Any) -> Any:
    """Draw the first ``count`` of ``vectors``, under their ``labels`` if they have any."""
    from torchml.report.plots import map_of_vectors

    check_integer("n", count, 1)
    shown = vectors.iloc[:count]
    return map_of_vectors(shown if labels is None else shown.rename(index=dict(labels)), ax)
