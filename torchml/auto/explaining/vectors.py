"""The vectors that a model has learned for the levels of a column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from torchml.auto.explaining.members import Member
from torchml.base.data.device_table import FIRST_LEVEL
from torchml.core.errors import InputError, listing, suggestion
from torchml.core.tensors import to_numpy
from torchml.neural.tabular_model import TabularNetState
from torchml.preprocess.encoders.embedder import Embedder, nearest_vectors
from torchml.table.column_names import candidates
from torchml.table.schema import UNSEEN, Column, fitted_schema


def level_vectors(members: list[Member], column: Any) -> pd.DataFrame:
    """The vector of each level of ``column``, from the heaviest member that has any."""
    found: dict[str, pd.DataFrame] = {}
    for member in (member for member in members if member.encoder):
        for vectors in (*_of_embedders(member), *_of_network(member)):
            found.setdefault(str(vectors.index.name), vectors)
    schema = fitted_schema(members[0].steps[0])
    kinds = {own.name: own.kind for own in schema.columns} if schema else {}
    at = candidates([str(column)], list(kinds))[0]
    name = list(kinds)[at[0]] if at else str(column)
    if name in found:
        return found[name]
    if kinds and not at:
        raise InputError(f"The model reads no column {name!r}. {suggestion(name, found or kinds)}")
    others = f" It has vectors for {listing(found)}." if found else ""
    number = " It took that column for numbers." * (kinds.get(name, "number") == "number")
    raise InputError(
        f"The model learned no vectors for {name!r}.{number}{others} To learn them, fit with "
        f"--encoder '{name}=neural' (encoders={{{name!r}: 'neural'}} in Python)."
    )


def nearest_levels(vectors: pd.DataFrame, level: Any, count: int) -> pd.Series:
    """The ``count`` levels whose ``vectors`` are most like that of ``level``, with the cosine."""
    column = Column.of_levels(str(vectors.index.name), vectors.index.tolist())
    if (row := column.code(level)) == UNSEEN:
        hint = suggestion(level, column.levels)
        raise InputError(f"Column {column.name!r} has no vector for the level {level!r}. {hint}")
    return nearest_vectors(vectors, int(row), count)


def _of_embedders(member: Member) -> Iterator[pd.DataFrame]:
    for block in member.steps[0].state_.blocks:
        if isinstance(embedder := block.encoder, Embedder):
            yield from map(embedder.embedding, embedder.state_.embedded)


def _of_network(member: Member) -> Iterator[pd.DataFrame]:
    """The tables of a tabular network. Those of its own members stand side by side."""
    if not isinstance(state := getattr(member.model, "state_", None), TabularNetState):
        return
    layout, encoder = state.network.layout, member.steps[0].state_
    codes = dict(zip(encoder.encoded_by("native"), encoder.outputs, strict=True))
    sources, starts = member.feature_sources(), 1 + np.cumsum([0, *layout.slot_counts])
    for feature, levels, start in zip(layout.embedded, layout.levels, starts, strict=False):
        (index,) = sources[feature]
        column, table = encoder.columns[index], to_numpy(state.network.dense.tables[0].flatten(1))
        # The first row of a column is for the levels that were too rare to have their own.
        rows = pd.Index(to_numpy(levels)).get_indexer(codes[index][FIRST_LEVEL:].astype(float))
        labels = pd.Index(column.labels()[rows >= 0], name=column.name)
        names = [f"{column.name}_{axis}" for axis in range(table.shape[1])]
        yield pd.DataFrame(table[start + 1 + rows[rows >= 0]].astype(float), labels, names)
