"""What the encoders that give each level a vector share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.core.errors import InputError, check_integer, listing, suggestion
from torchml.core.tensors import to_numpy
from torchml.preprocess.encoders.base import Encoder, Lesson
from torchml.preprocess.encoders.modules import LevelVectors
from torchml.table.schema import UNSEEN, column_indices

Columns = str | int | Sequence[str | int] | None


class Embedder(Encoder):
    """The output is each embedded column's vector, and then the numbers and date parts."""

    columns: Columns
    _embedded: list[int]
    _tables: list[Tensor]  # (slots, width) for each of those columns

    def embedding(self, column: str | int) -> pd.DataFrame:
        """The vector of each level of ``column``, indexed by level."""
        place = self._place(column)
        own, table = self._columns()[place], self._tables[self._embedded.index(place)]
        index = pd.Index(own.labels(), name=own.name)
        names = [f"{own.name}_{axis}" for axis in range(table.shape[1])]
        return pd.DataFrame(to_numpy(table[FIRST_LEVEL:].double()), index, names, copy=True)

    def nearest(self, column: str | int, level: Any, n: int = 10) -> pd.Series:
        """The ``n`` other levels most like ``level``, with the cosine between their vectors."""
        own = self._columns()[self._place(column)]
        if own.code(level) == UNSEEN:
            hint = suggestion(level, own.levels)
            raise InputError(f"Column {own.name!r} held no level {level!r} at fit. {hint}")
        return most_alike(self.embedding(column), int(own.code(level)), n)

    def plot(
        self,
        column: str | int,
        n: int = 50,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the ``n`` commonest levels on their two main axes, and return Matplotlib's axes.

        ``labels`` gives levels other names, such as a title for each ID. A label that finds no
        free place is left out.
        """
        weights = self._weights[self._embedded.index(self._place(column))]
        order = np.argsort(-weights[FIRST_LEVEL:], kind="stable")
        return plot_vectors(self.embedding(column).iloc[order], n, labels, ax)

    def to_module(self) -> torch.nn.Module:
        """A trainable copy of the vectors, which takes what its ``indices(X)`` gives."""
        self._check_fitted()
        return LevelVectors(self)

    def _place(self, column: str | int) -> int:
        self._check_fitted()
        names = [own.name for own in self._columns()]
        (place,) = column_indices("column", [column], pd.DataFrame(columns=names))
        if place not in self._embedded:
            others = listing(names[place] for place in self._embedded) or "none"
            raise InputError(
                f"Column {names[place]!r} has no embedding. Name it in columns. Those that have "
                f"one: {others}."
            )
        return place

    def _as_categories(self, table: Any) -> list[int]:
        return column_indices("columns", self.columns, table)

    def _choose_columns(self, lesson: Lesson) -> None:
        named = column_indices("columns", self.columns, lesson.cells)
        self._embedded = list(dict.fromkeys(named)) or self._places("category")
        self._weights = [to_numpy(lesson.slot_weights(place)) for place in self._embedded]

    def _encode(self, cells: DeviceTable) -> Tensor:
        device, pairs = cells.values.device, zip(self._embedded, self._tables, strict=True)
        vectors = [table.to(device)[cells.slots(place)[0]] for place, table in pairs]
        return torch.cat([*vectors, self._numbers(cells)], dim=1)

    def _output_names(self, names: list[str]) -> list[str]:
        pairs = zip(self._embedded, self._tables, strict=True)
        own = [f"{names[place]}_{k}" for place, table in pairs for k in range(table.shape[1])]
        return own + self._number_names(names)


def most_alike(vectors: pd.DataFrame, row: int, count: int) -> pd.Series:
    check_integer("n", count, 1)
    values = vectors.to_numpy()
    lengths = np.linalg.norm(values, axis=1)
    cosines = values @ values[row] / np.maximum(lengths * lengths[row], 1e-300)
    order = np.argsort(-cosines, kind="stable")
    order = order[order != row][:count]
    return pd.Series(cosines[order], vectors.index[order], name="similarity")


def plot_vectors(vectors: pd.DataFrame, count: int, labels: Any, ax: Any) -> Any:
    from torchml.report.plots import map_of_vectors

    check_integer("n", count, 1)
    shown = vectors.iloc[:count]
    return map_of_vectors(shown if labels is None else shown.rename(index=dict(labels)), ax)
