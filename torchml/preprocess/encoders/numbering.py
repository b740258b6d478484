"""What ordinal and one-hot encoding share: looking slots up, and pooling rare levels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.base.data.inputs import as_table
from torchml.base.estimators.state import Learned
from torchml.core.devices import resolve_device
from torchml.core.errors import InputError, check_integer, check_number
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_numpy, to_tensor
from torchml.core.vectors import row_label
from torchml.core.warnings import DataWarning, warn
from torchml.preprocess.encoders.base import (
    TrainingData,
)
from torchml.preprocess.encoders.listed_levels import ListedLevelsEncoder
from torchml.preprocess.encoders.numeric import columns_at
from torchml.table.schema import UNSEEN


@dataclass(frozen=True)
class SlotOutputs:
    """The output of each slot of several categories, in one list for a single look-up."""

    indices: np.ndarray  # of the categories
    first_levels: np.ndarray  # where the slot of each one's first level is in the list
    outputs: np.ndarray  # -1 for no column
    width: int

    @classmethod
    def of(cls, indices: Sequence[int], outputs: Sequence[np.ndarray], width: int = 0) -> Self:
        """For categories whose slots have the ``outputs``."""
        starts = np.cumsum([0, *map(len, outputs[:-1])])
        return cls(np.array(indices), starts + FIRST_LEVEL, np.concatenate(outputs), width)

    @classmethod
    def side_by_side(cls, indices: Sequence[int], outputs: Sequence[np.ndarray]) -> Self:
        """For one-hot columns, of which ``outputs`` number those of each category from zero."""
        starts = np.cumsum([0, *(own.max() + 1 for own in outputs)])
        pairs = zip(outputs, starts, strict=False)
        return cls.of(
            indices, [np.where(own < 0, -1, own + at) for own, at in pairs], int(starts[-1])
        )

    def look_up(self, cells: DeviceTable) -> Tensor:
        """The output of each cell (N, categories)."""
        device, codes = cells.values.device, columns_at(cells.values, self.indices)
        slots = codes.nan_to_num_(MISSING_SLOT - FIRST_LEVEL).long()
        return to_tensor(self.outputs, device).take(
            slots.add_(to_tensor(self.first_levels, device))
        )

    def one_hot(self, cells: DeviceTable, as_sparse: bool) -> Matrix:
        """A one in the column (N, width) that each cell's output numbers."""
        columns = self.look_up(cells)
        if not as_sparse:  # a spare first column takes the cells that have none
            zeros = cells.values.new_zeros(cells.shape[0], 1 + self.width, dtype=torch.float64)
            return zeros.scatter_(1, columns.add_(1), 1.0)[:, 1:]
        ends = torch.nn.functional.pad((columns >= 0).sum(1).cumsum(0), (1, 0))
        columns = columns[columns >= 0]
        return Sparse(
            ends, columns.int(), torch.ones_like(columns, dtype=torch.float64), self.width
        )


class NumberingEncoder(ListedLevelsEncoder):
    """An encoder that gives each level a number or a column, and may pool the rare ones."""

    dtype: Any
    handle_unknown: str
    min_frequency: float | None
    max_categories: int | None
    infrequent_categories_ = Learned[list[np.ndarray | None]]()

    def _check_options(self) -> None:
        if isinstance(self.min_frequency, float):
            check_number("min_frequency", self.min_frequency, 0, 1, "()")
        elif self.min_frequency is not None:
            check_integer("min_frequency", self.min_frequency, 1)
        if self.max_categories is not None:
            check_integer("max_categories", self.max_categories, 1)
        with suppress(TypeError):
            if np.dtype(self.dtype).kind in "biuf":
                return
        raise InputError(f"dtype must be one of NumPy's types of number, not {self.dtype!r}.")

    def _frequent(self, counts: np.ndarray, data: TrainingData) -> np.ndarray:
        """Whether each of the levels that have so many rows escapes the pool."""
        least = self.min_frequency or 0
        kept = counts >= (least * data.repeats.sum() if isinstance(least, float) else least)
        if self.max_categories and kept.sum() + 1 > self.max_categories:
            kept[np.argsort(counts, kind="stable")[::-1][self.max_categories - 1 :]] = False
        return kept

    def _typed(self, output: Any) -> Any:
        if self.dtype is None:
            return output
        dtype = np.dtype(self.dtype)
        return (
            output.to(getattr(torch, dtype.name))
            if torch.is_tensor(output)
            else output.astype(dtype)
        )

    def _saved_params(self) -> dict[str, Any]:
        return super()._saved_params() | {
            "dtype": None if self.dtype is None else np.dtype(self.dtype).name
        }

    def _needs_every_level(self) -> bool:
        return self.handle_unknown == "error"

    def _check_seen(self, cells: DeviceTable) -> None:
        if self.handle_unknown in ("error", "warn") and (unseen := cells.values == UNSEEN).any():
            row, index = unseen.nonzero()[0].tolist()
            problem = (
                f"Column {cells.columns[index].name!r} holds a level in {row_label(row, cells)} "
                "that it did not hold at fit."
            )
            if self.handle_unknown == "error":
                raise InputError(f"{problem} Change handle_unknown to let it through.")
            warn(f"{problem} It counts as infrequent.", DataWarning)

    def _read_encoded(self, X: Any) -> Any:
        """``X`` as a matrix, which must be as wide as the output."""
        width, table = len(self.get_feature_names_out()), as_table(X)
        if table.shape[1] != width:
            raise InputError(f"X has {table.shape[1]} columns, but the encoding has {width}.")
        if isinstance(table, Sparse):
            return table
        return to_tensor(to_numpy(table).astype(np.float64), resolve_device(self.device))

    def _labels_of(self, codes: np.ndarray) -> np.ndarray:
        """The levels (N, D) that have the numbers ``codes``, and None for any other number."""
        result = np.full(codes.shape, None)
        for labels, own, column in zip(result.T, codes.T, self.state_.columns, strict=True):
            known = np.isin(own, np.arange(len(column.levels)))
            labels[known] = column.labels()[own[known].astype(np.int64)]
        return result
