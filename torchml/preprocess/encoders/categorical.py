"""Ordinal and one-hot encoding of categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.base.data.inputs import as_table
from torchml.base.estimators.state import Learned, State, fitted_state
from torchml.core.devices import DeviceLike, resolve_device
from torchml.core.errors import InputError, check_choice, check_integer, check_number, listing
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_numpy, to_tensor
from torchml.core.vectors import row_label
from torchml.preprocess.encoders.base import (
    LevelEncoder,
    TrainingData,
    check_sparse_output,
    level_labels,
)
from torchml.preprocess.encoders.numeric import indices_of
from torchml.table.schema import UNSEEN, Column, column_indices

Categories = str | Sequence[Sequence[Any]] | Mapping[Any, Sequence[Any]]


@dataclass(frozen=True)
class SlotOutputs:
    """The output of each slot of several categories, in one list for a single look-up."""

    indices: Sequence[int]  # of the categories
    outputs: np.ndarray  # -1 for none
    width: int

    @classmethod
    def side_by_side(cls, indices: Sequence[int], outputs: Sequence[np.ndarray]) -> Self:
        """For one-hot columns, of which ``outputs`` number those of each category from zero."""
        starts = np.cumsum([0, *(own.max() + 1 for own in outputs)])
        shifted = [
            np.where(own < 0, -1, own + at) for own, at in zip(outputs, starts, strict=False)
        ]
        return cls(indices, np.concatenate(shifted), int(starts[-1]))

    def look_up(self, cells: DeviceTable) -> Tensor:
        """The output of each cell (N, categories)."""
        return to_tensor(self.outputs, cells.values.device)[cells.all_slots(self.indices)[0]]

    def one_hot(self, cells: DeviceTable, as_sparse: bool) -> Matrix:
        """A one in the column (N, width) that each cell's output numbers."""
        columns = self.look_up(cells)
        if not as_sparse:  # a spare first column takes the cells that have none
            zeros = cells.values.new_zeros(len(cells), 1 + self.width, dtype=torch.float64)
            return zeros.scatter_(1, columns + 1, 1.0)[:, 1:]
        ends = torch.nn.functional.pad((columns >= 0).sum(1).cumsum(0), (1, 0))
        columns = columns[columns >= 0]
        return Sparse(
            ends, columns.int(), torch.ones_like(columns, dtype=torch.float64), self.width
        )


class _ListedLevelsEncoder(LevelEncoder):
    """An encoder whose levels the user may list."""

    categories: Categories
    handle_unknown: str

    def _listed_levels(self, table: DeviceTable) -> dict[int, Sequence[Any]]:
        if isinstance(self.categories, str):
            check_choice("categories", self.categories, ("auto",))
            return {}
        if isinstance(self.categories, Mapping):
            indices = column_indices("categories", list(self.categories), table)
            return dict(zip(indices, self.categories.values(), strict=True))
        if len(self.categories) != table.shape[1] or any(map(np.isscalar, self.categories)):
            raise InputError(
                f"categories must be a list of levels for each of the {table.shape[1]} columns, "
                "or a dict of such lists by column."
            )
        return dict(enumerate(self.categories))

    def _column_overrides(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        columns = {}
        for index, levels in self._listed_levels(table).items():
            seen = self.state_.columns[index]
            column = Column.of_levels(seen.name, [level for level in levels if not pd.isna(level)])
            if len(set(column.levels)) < len(column.levels):
                raise InputError(f"The categories of column {seen.name!r} repeat a level.")
            absent = [label for label in seen.labels().tolist() if column.code(label) == UNSEEN]
            if absent and self._needs_every_level():
                raise InputError(
                    f"Column {seen.name!r} holds {listing(absent)}, which its categories lack."
                )
            columns[index] = column
        return columns

    def _needs_every_level(self) -> bool:
        return self.handle_unknown == "error"

    def _check_seen(self, cells: DeviceTable) -> None:
        if self.handle_unknown == "error" and (unseen := cells.values == UNSEEN).any():
            row, index = unseen.nonzero()[0].tolist()
            raise InputError(
                f"Column {cells.columns[index].name!r} holds a level in {row_label(row, cells)} "
                "that it did not hold at fit. Change handle_unknown to let it through."
            )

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


@fitted_state
class OrdinalEncoderState(State):
    """Only the schema, which numbers the levels."""

    @property
    def categories(self) -> list[np.ndarray]:
        return [column.labels() for column in self.columns]


class OrdinalEncoder(_ListedLevelsEncoder):
    """Gives each level a number: 0, 1, 2 and so on.

    Parameters
    ----------
    categories : "auto", list of lists or dict, default="auto"
        The levels of every column in order, or of some columns by name. "auto" takes those that
        the column holds: in the order of an ordered categorical, else sorted.
    handle_unknown : {"use_encoded_value", "error"}, default="use_encoded_value"
        Whether a level that ``fit`` did not see becomes ``unknown_value``, or is refused.
    unknown_value : float, default=np.nan
        The number of an unseen level.
    encoded_missing_value : float, default=np.nan
        The number of a missing cell.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    categories_ : list of ndarray
        The levels of each column, in the order of their numbers.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> encoder = OrdinalEncoder([["low", "medium", "high"]]).fit([["low"], ["high"]])
    >>> encoder.transform([["high"], ["medium"], ["huge"], [None]]).ravel()
    array([ 2.,  1., nan, nan])
    """

    state_: OrdinalEncoderState
    categories_ = Learned[list[np.ndarray]]()

    def __init__(
        self,
        categories: Categories = "auto",
        *,
        handle_unknown: str = "use_encoded_value",
        unknown_value: float = np.nan,
        encoded_missing_value: float = np.nan,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    unknown_value: float
    encoded_missing_value: float

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the level of each number, and None for a missing or unseen one."""
        return self._labels_of(to_numpy(self._read_encoded(X)))

    def _check_options(self) -> None:
        check_choice("handle_unknown", self.handle_unknown, ("use_encoded_value", "error"))
        for name in ("unknown_value", "encoded_missing_value"):
            if (value := getattr(self, name)) == value:
                check_number(name, value, -np.inf, np.inf, "()")

    def _needs_every_level(self) -> bool:
        return True

    def _learn(self, data: TrainingData) -> None:
        self._store(OrdinalEncoderState())

    def _encode(self, cells: DeviceTable) -> Tensor:
        self._check_seen(cells)
        codes = cells.values.masked_fill(cells.values == UNSEEN, self.unknown_value)
        return codes.masked_fill_(cells.values.isnan(), self.encoded_missing_value)

    def _output_names(self, names: list[str]) -> list[str]:
        return names


@fitted_state
class OneHotEncoderState(State):
    """Which output each slot of each column sets."""

    outputs: list[np.ndarray]  # each (slots,), counted within the column; -1 for none
    frequent: list[np.ndarray]  # the slots that are not pooled
    has_missing: list[bool]

    @property
    def categories(self) -> list[np.ndarray]:
        return list(map(level_labels, self.columns, self.has_missing))

    @cached_property
    def slot_outputs(self) -> SlotOutputs:
        return SlotOutputs.side_by_side(indices_of(self, "category"), self.outputs)


class OneHotEncoder(_ListedLevelsEncoder):
    """Gives each level a column, and missing values one if ``fit`` saw any.

    Parameters
    ----------
    categories : "auto", list of lists or dict, default="auto"
        The levels of every column in order, or of some columns by name. "auto" takes those that
        the column holds: in the order of an ordered categorical, else sorted.
    drop : {"first", "if_binary"} or None, default=None
        Leave out the first output of every column, or only of columns that would have two.
    sparse_output : "auto" or bool, default="auto"
        Whether to return a sparse matrix. "auto" does past 256 columns.
    handle_unknown : {"ignore", "infrequent_if_exist", "error"}, default="ignore"
        An unseen level is all zeros, counts as infrequent, or is refused.
    min_frequency : int or float, default=None
        Levels with fewer rows, or a smaller share of them, are pooled as infrequent.
    max_categories : int, default=None
        The most outputs for one input column. The rarest levels are pooled to fit.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    categories_ : list of ndarray
        The levels of each column, and then NaN if it had missing cells.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> encoder = OneHotEncoder().fit([["tile"], ["slate"], [None]])
    >>> list(encoder.get_feature_names_out(["roof"]))
    ['roof_slate', 'roof_tile', 'roof_nan']
    >>> encoder.transform([["tile"], ["thatch"]])
    array([[0., 1., 0.],
           [0., 0., 0.]])
    """

    state_: OneHotEncoderState
    categories_ = Learned[list[np.ndarray]]()

    def __init__(
        self,
        categories: Categories = "auto",
        *,
        drop: str | None = None,
        sparse_output: bool | str = "auto",
        handle_unknown: str = "ignore",
        min_frequency: float | None = None,
        max_categories: int | None = None,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    drop: str | None
    sparse_output: bool | str
    min_frequency: float | None
    max_categories: int | None

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the level of each row, and None for a missing, unseen or infrequent one."""
        matrix = Sparse.of(self._read_encoded(X))
        # The last to be written wins: the largest value, and of equals the first.
        order = np.argsort(-to_numpy(matrix.values), kind="stable")[::-1]
        rows, columns = to_numpy(matrix.row_of_entries())[order], to_numpy(matrix.columns)[order]
        codes, first = np.empty((len(matrix), len(self.state_.outputs))), 0
        for index, outputs in enumerate(self.state_.outputs):
            output = np.full(len(matrix), -1)
            own = (columns >= first) & (columns <= first + outputs.max())
            output[rows[own]] = columns[own] - first
            code = np.full(outputs.max() + 2, -1)
            frequent = self.state_.frequent[index]
            named = frequent[frequent >= FIRST_LEVEL]
            code[outputs[named]] = named - FIRST_LEVEL
            codes[:, index], first = code[output], first + outputs.max() + 1
        return self._labels_of(codes)

    def _check_options(self) -> None:
        check_choice("drop", self.drop, (None, "first", "if_binary"))
        check_sparse_output(self.sparse_output)
        choices = ("ignore", "infrequent_if_exist", "error")
        check_choice("handle_unknown", self.handle_unknown, choices)
        if isinstance(self.min_frequency, float):
            check_number("min_frequency", self.min_frequency, 0, 1, "()")
        elif self.min_frequency is not None:
            check_integer("min_frequency", self.min_frequency, 1)
        if self.max_categories is not None:
            check_integer("max_categories", self.max_categories, 1)

    def _learn(self, data: TrainingData) -> None:
        all_outputs, frequent, has_missing = [], [], []
        min_rows = self.min_frequency or 0
        min_rows *= float(data.repeats.sum()) if isinstance(min_rows, float) else 1
        for counts in data.slot_counts(indices_of(self.state_, "category")):
            slots = np.arange(FIRST_LEVEL, len(counts))
            has_missing.append(bool(counts[MISSING_SLOT]))
            slots = np.append(slots, MISSING_SLOT) if has_missing[-1] else slots
            named = slots[self._frequent(counts[slots], min_rows)]
            has_pool = len(named) < len(slots)
            dropped = self.drop == "first" or (self.drop and len(named) + has_pool == 2)
            outputs = np.full(len(counts), -1)
            if has_pool:
                outputs[slice(None) if self.handle_unknown != "ignore" else slots] = len(named)
            outputs[named] = np.arange(len(named))
            frequent.append(named)
            all_outputs.append(np.maximum(outputs - bool(dropped), -1))
        self._store(
            OneHotEncoderState(outputs=all_outputs, frequent=frequent, has_missing=has_missing)
        )

    def _frequent(self, counts: np.ndarray, min_rows: float) -> np.ndarray:
        kept = counts >= min_rows
        if self.max_categories and kept.sum() + 1 > self.max_categories:
            kept[np.argsort(counts, kind="stable")[::-1][self.max_categories - 1 :]] = False
        return kept

    def _encode(self, cells: DeviceTable) -> Matrix:
        self._check_seen(cells)
        return self.state_.slot_outputs.one_hot(cells, as_sparse=True)

    def _output_names(self, names: list[str]) -> list[str]:
        result = []
        for index, (name, outputs) in enumerate(zip(names, self.state_.outputs, strict=True)):
            labels = ["nan", "", *self.state_.columns[index].levels]
            named = {outputs[slot]: labels[slot] for slot in self.state_.frequent[index]}
            result += [f"{name}_{named.get(k, 'infrequent')}" for k in range(outputs.max() + 1)]
        return result
