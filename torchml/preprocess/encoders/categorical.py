"""Ordinal and one-hot encoding of categories."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.base.estimators.state import Learned, State, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_number
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_numpy
from torchml.preprocess.encoders.base import (
    TrainingData,
    check_sparse_output,
    level_labels,
)
from torchml.preprocess.encoders.listed_levels import Categories
from torchml.preprocess.encoders.numbering import NumberingEncoder, SlotOutputs
from torchml.preprocess.encoders.numeric import indices_of
from torchml.table.schema import UNSEEN


@fitted_state
class OrdinalEncoderState(State):
    """The schema, which numbers the levels, and other numbers if some levels are pooled."""

    outputs: Sequence[np.ndarray] = ()  # for each column, the number of each level
    frequent: Sequence[np.ndarray] = ()  # and whether each has that number to itself

    @property
    def infrequent_categories(self) -> list[np.ndarray | None]:
        pairs = zip(self.categories, self.frequent, strict=False)
        pooled = [None if kept.all() else labels[~kept] for labels, kept in pairs]
        return pooled or [None] * len(self.columns)

    @property
    def numbers(self) -> Sequence[np.ndarray]:
        """For each column, the number of each level."""
        return self.outputs or [np.arange(len(column.levels)) for column in self.columns]

    @property
    def categories(self) -> list[np.ndarray]:
        return [column.labels() for column in self.columns]


class OrdinalEncoder(NumberingEncoder):
    """Gives each level a number: 0, 1, 2 and so on.

    Parameters
    ----------
    categories : "auto", list of lists or dict, default="auto"
        The levels of every column in order, or of some columns by name. "auto" takes those that
        the column holds: in the order of an ordered categorical, else sorted.
    dtype : NumPy type, default=None
        The type of the output. By default float64, or the precision of a tensor.
    handle_unknown : {"use_encoded_value", "error"}, default="use_encoded_value"
        Whether a level that ``fit`` did not see becomes ``unknown_value``, or is refused.
    unknown_value : float, default=np.nan
        The number of an unseen level.
    encoded_missing_value : float, default=np.nan
        The number of a missing cell.
    min_frequency : int or float, default=None
        Levels with fewer rows, or a smaller share of them, are pooled under the last number.
    max_categories : int, default=None
        The most numbers for the levels of one column. The rarest levels are pooled to fit.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    categories_ : list of ndarray
        The levels of each column, in the order of their numbers.
    infrequent_categories_ : list of ndarray or None
        The levels of each column that were pooled, or None if none were.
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
        dtype: Any = None,
        handle_unknown: str = "use_encoded_value",
        unknown_value: float | None = np.nan,
        encoded_missing_value: float = np.nan,
        min_frequency: float | None = None,
        max_categories: int | None = None,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    unknown_value: float | None
    encoded_missing_value: float

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the level of each number, and None for a missing, unseen or infrequent one."""
        codes = to_numpy(self._read_encoded(X)).copy()
        for own, kept in zip(codes.T, self.state_.frequent, strict=False):
            own[:] = pd.Series(np.flatnonzero(kept)).reindex(own).to_numpy()
        return self._labels_of(codes)

    def _check_options(self) -> None:
        check_choice("handle_unknown", self.handle_unknown, ("use_encoded_value", "error"))
        super()._check_options()
        for name, value in zip(
            ("encoded_missing_value", "unknown_value"), self._special(), strict=True
        ):
            if value == value:
                check_number(name, value, -np.inf, np.inf, "()")

    def _needs_every_level(self) -> bool:
        return True

    def _learn(self, data: TrainingData) -> None:
        outputs, frequent = [], []
        if self.min_frequency or self.max_categories:
            for counts in data.slot_counts(indices_of(self.state_, "category")):
                frequent.append(kept := self._frequent(counts[FIRST_LEVEL:], data))
                outputs.append(np.where(kept, kept.cumsum() - 1, kept.sum()))
        self._store(OrdinalEncoderState(outputs=outputs, frequent=frequent))

    def _special(self) -> tuple[float, float]:
        """The numbers of a missing cell and of an unseen level."""
        return (
            self.encoded_missing_value,
            np.nan if self.unknown_value is None else self.unknown_value,
        )

    def _encode(self, cells: DeviceTable) -> Tensor:
        self._check_seen(cells)
        if self.state_.outputs:
            return SlotOutputs.of(range(cells.shape[1]), ordinal_tables(self)).look_up(cells)
        missing, unseen = self._special()
        codes = cells.values.masked_fill(cells.values == UNSEEN, unseen)
        return codes.masked_fill_(cells.values.isnan(), missing)

    def _typed(self, output: Any) -> Any:
        with np.errstate(invalid="ignore"):
            typed = super()._typed(output)
        if np.dtype(self.dtype).kind != "f" and (wrong := to_numpy(typed != output)).any():
            row, index = map(int, np.argwhere(wrong)[0])
            raise InputError(
                f"Column {self.state_.columns[index].name!r} gets {float(output[row, index]):g} in "
                f"row {row}, which the dtype {np.dtype(self.dtype)} cannot hold. Choose another "
                "dtype, unknown_value or encoded_missing_value."
            )
        return typed

    def _output_names(self, names: list[str]) -> list[str]:
        return names


def ordinal_tables(encoder: OrdinalEncoder) -> list[np.ndarray]:
    """For each column of a fitted ``encoder``, the number of each slot."""
    return [np.r_[*encoder._special(), own].astype(np.float64) for own in encoder.state_.numbers]


@fitted_state
class OneHotEncoderState(State):
    """Which output each slot of each column sets."""

    outputs: list[np.ndarray]  # each (slots,), counted within the column; -1 for none
    frequent: list[np.ndarray]  # the slots that are not pooled
    has_missing: list[bool]

    @property
    def categories(self) -> list[np.ndarray]:
        return list(map(level_labels, self.columns, self.has_missing))

    def _listed_slots(self, index: int) -> np.ndarray:
        """The slot of each of a column's ``categories``."""
        slots = np.arange(FIRST_LEVEL, len(self.outputs[index]))
        return np.append(slots, MISSING_SLOT) if self.has_missing[index] else slots

    @property
    def infrequent_categories(self) -> list[np.ndarray | None]:
        pooled = (
            labels[~np.isin(self._listed_slots(index), self.frequent[index])]
            for index, labels in enumerate(self.categories)
        )
        return [labels if len(labels) else None for labels in pooled]

    @property
    def drop_idx(self) -> np.ndarray | None:
        dropped = [
            next(iter(np.flatnonzero(outputs[self._listed_slots(index)] < 0).tolist()), None)
            for index, outputs in enumerate(self.outputs)
        ]
        return None if set(dropped) == {None} else np.array(dropped, object)

    @cached_property
    def slot_outputs(self) -> SlotOutputs:
        return SlotOutputs.side_by_side(indices_of(self, "category"), self.outputs)


class OneHotEncoder(NumberingEncoder):
    """Gives each level a column, and missing values one if ``fit`` saw any.

    Parameters
    ----------
    categories : "auto", list of lists or dict, default="auto"
        The levels of every column in order, or of some columns by name. "auto" takes those that
        the column holds: in the order of an ordered categorical, else sorted.
    drop : {"first", "if_binary"}, list or None, default=None
        Leave out the first output of every column, or only of columns that would have two. A list
        names the level to leave out of each column.
    sparse_output : "auto" or bool, default="auto"
        Whether to return a sparse matrix. "auto" does past 256 columns.
    dtype : NumPy type, default=None
        The type of the output. By default float64, or the precision of a tensor.
    handle_unknown : {"ignore", "infrequent_if_exist", "warn", "error"}, default="ignore"
        An unseen level is all zeros, counts as infrequent, does so with a warning, or is refused.
    min_frequency : int or float, default=None
        Levels with fewer rows, or a smaller share of them, are pooled as infrequent.
    max_categories : int, default=None
        The most outputs for one input column. The rarest levels are pooled to fit.
    feature_name_combiner : "concat" or callable, default="concat"
        What names an output, given its column and its level. "concat" joins them by an underscore.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    categories_ : list of ndarray
        The levels of each column, and then NaN if it had missing cells.
    infrequent_categories_ : list of ndarray or None
        The levels of each column that were pooled, or None if none were.
    drop_idx_ : ndarray or None
        Where the level that was left out is among each column's ``categories_``.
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
    drop_idx_ = Learned[np.ndarray | None](nullable=True)
    categories_ = Learned[list[np.ndarray]]()

    def __init__(
        self,
        categories: Categories = "auto",
        *,
        drop: str | Sequence[Any] | None = None,
        sparse_output: bool | str = "auto",
        dtype: Any = None,
        handle_unknown: str = "ignore",
        min_frequency: float | None = None,
        max_categories: int | None = None,
        feature_name_combiner: str | Callable[[str, Any], str] = "concat",
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    drop: Any
    sparse_output: bool | str
    feature_name_combiner: Any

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
        if np.ndim(self.drop) != 1:
            check_choice("drop", self.drop, (None, "first", "if_binary"))
        if not callable(self.feature_name_combiner):
            check_choice("feature_name_combiner", self.feature_name_combiner, ("concat",))
        check_sparse_output(self.sparse_output)
        choices = ("ignore", "infrequent_if_exist", "warn", "error")
        check_choice("handle_unknown", self.handle_unknown, choices)
        super()._check_options()

    def _learn(self, data: TrainingData) -> None:
        all_outputs, frequent, has_missing = [], [], []
        for index, counts in enumerate(data.slot_counts(indices_of(self.state_, "category"))):
            slots = np.arange(FIRST_LEVEL, len(counts))
            has_missing.append(bool(counts[MISSING_SLOT]))
            slots = np.append(slots, MISSING_SLOT) if has_missing[-1] else slots
            named = slots[self._frequent(counts[slots], data)]
            outputs = np.full(len(counts), -1)
            if len(named) < len(slots):
                outputs[slice(None) if self.handle_unknown != "ignore" else slots] = len(named)
            outputs[named] = np.arange(len(named))
            if (dropped := self._dropped(index, named, outputs.max() + 1)) is not None:
                outputs = np.where(outputs == dropped, -1, outputs - (outputs > dropped))
            frequent.append(named)
            all_outputs.append(outputs)
        self._store(
            OneHotEncoderState(outputs=all_outputs, frequent=frequent, has_missing=has_missing)
        )

    def _dropped(self, index: int, named: np.ndarray, width: int) -> int | None:
        """Which of a column's ``width`` outputs to leave out. The first are the slots ``named``."""
        if np.ndim(self.drop) == 0:
            return 0 if self.drop == "first" or (self.drop and width == 2) else None
        if len(self.drop) != self.n_features_in_:
            raise InputError(f"drop needs a level for each of the {self.n_features_in_} columns.")
        column, level = self.state_.columns[index], self.drop[index]
        slot = MISSING_SLOT if pd.isna(level) else FIRST_LEVEL + column.code(level)
        if slot not in named:
            raise InputError(
                f"drop names {level!r}, which is no frequent level of {column.name!r}."
            )
        return int(np.flatnonzero(named == slot)[0])

    def _encode(self, cells: DeviceTable) -> Matrix:
        self._check_seen(cells)
        return self.state_.slot_outputs.one_hot(cells, as_sparse=True)

    def _output_names(self, names: list[str]) -> list[str]:
        result, combine = [], self.feature_name_combiner
        for index, (name, outputs) in enumerate(zip(names, self.state_.outputs, strict=True)):
            column = self.state_.columns[index]
            labels = [np.nan, "", *(column.labels() if callable(combine) else column.levels)]
            named = {outputs[slot]: labels[slot] for slot in self.state_.frequent[index]}
            levels = (named.get(output, "infrequent") for output in range(outputs.max() + 1))
            result += [
                combine(name, own) if callable(combine) else f"{name}_{own}" for own in levels
            ]
        return result
