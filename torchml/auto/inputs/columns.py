"""The user's own columns, as a model reads them: cleaned, but with nothing built or encoded."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.auto.ensemble.predictor import Predictor
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import as_table
from torchml.core.devices import CPU
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.cells import Cells, levels_of, read_cells
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.table.records import as_frame
from torchml.table.schema import UNSEEN, Column, Schema, first_step

# A long table is summed up by a sample of rows, within these, that has about so many cells.
_SAMPLED_ROWS, _SAMPLED_CELLS = (500, 20_000), 1_000_000


@dataclass(frozen=True)
class InputColumn:
    """The cells of one column as numbers."""

    name: str
    kind: str  # as in ``Column``
    values: np.ndarray  # (N,) numbers, seconds or indices into ``levels``; NaN if missing
    levels: tuple[str, ...] = ()
    new_levels: tuple[int, ...] = ()  # the indices of those that the model never saw

    @classmethod
    def of(cls, values: pd.Series, known: Column | None = None) -> Self:
        """Read ``values`` as the column ``known``, or else by their own type."""
        column = known or Column.learn(
            str(values.name), values, kind="category" * (values.dtype == bool)
        )
        if column.kind in ("number", "date"):
            read = column.read_local if column.has_own_offsets else column.read
            return cls(column.name, column.kind, read(values))
        codes, levels = levels_of(values)
        new: list[int] = []
        if column.kind == "category":  # several spellings may stand for one level
            found = zip(levels, map(column.code, levels), strict=True)
            spelt = [own if code == UNSEEN else column.levels[int(code)] for own, code in found]
            merged, distinct = pd.factorize(np.array(spelt, object))
            codes, levels = np.r_[merged, -1][codes], distinct.tolist()
            new = [index for index, own in enumerate(levels) if column.code(own) == UNSEEN]
        numbers = np.where(codes < 0, np.nan, codes)
        return cls(column.name, column.kind, numbers, tuple(levels), tuple(new))

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "text")

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def per_row(self, by_level: Any, missing: Any) -> np.ndarray:
        """The entry of ``by_level`` for each row's level, or else ``missing``."""
        return np.append(by_level, missing)[np.nan_to_num(self.values, nan=-1).astype(np.int64)]

    def counts(self) -> np.ndarray:
        """The number of rows of each level."""
        known = self.values[~np.isnan(self.values)]
        return np.bincount(known.astype(np.int64), minlength=len(self.levels))


Inputs = dict[str, InputColumn]


def sample_of(rows: int, width: int) -> np.ndarray:
    """The rows, in order, that stand for a table of this size."""
    count = min(rows, int(np.clip(_SAMPLED_CELLS // width, *_SAMPLED_ROWS)))
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def input_columns(predictor: Predictor) -> tuple[Column, ...]:
    """The columns that ``predictor`` needs. Those that it dropped are not among them."""
    return first_step(predictor).state_.columns


def input_cells(predictor: Predictor, X: Any) -> Cells:
    """Those columns of ``X``, as they are written."""
    if isinstance(first := first_step(predictor), TableCleaner):
        return first.read_columns(X)
    frame, schema = dense_frame(X), Schema(input_columns(predictor), named=False)
    if not set(schema.names) <= set(map(str, frame.columns)):
        if frame.shape[1] != len(schema.columns):
            raise InputError(
                f"X has {frame.shape[1]} columns, but the model reads {len(schema.columns)}."
            )
        frame = frame.set_axis(schema.names, axis=1)
    return read_cells(frame, schema.columns)


def read_inputs(predictor: Predictor, X: Any) -> Inputs:
    """The columns that ``predictor`` needs, with the spellings and placeholders of its cleaner."""
    cells, first = input_cells(predictor, X), first_step(predictor)
    cells = cleaned_as_levels(first, cells) if isinstance(first, TableCleaner) else cells
    return {own.name: InputColumn.of(cells[own.name], own) for own in input_columns(predictor)}


def cleaned_as_levels(cleaner: TableCleaner, cells: Cells) -> Cells:
    """The cleaned ``cells``, in which ordered levels keep their names and are not ranks."""
    maps = {name: replace(m, is_ordered=False) for name, m in cleaner.state_.category_maps.items()}
    return replace(cleaner.state_, category_maps=maps).apply(cells)


def dense_frame(X: Any) -> pd.DataFrame:
    """Any dense table, or rows as dicts, as a data frame."""
    if isinstance(table := as_table(as_frame(X)), Sparse):
        raise InputError("This takes a dense table, not sparse input.")
    return table if isinstance(table, pd.DataFrame) else pd.DataFrame(to_numpy(table))


def with_own_levels(frame: pd.DataFrame, known: Schema, device: Any = CPU) -> DeviceTable:
    """``frame`` read as the columns ``known``, but with the levels that it holds itself."""
    texts = {i: replace(known.columns[i], kind="text") for i in known.indices("category")}
    schema = known.with_columns(texts).with_texts_of(frame)
    return DeviceTable(to_tensor(schema.read(frame), device).contiguous(), schema)
