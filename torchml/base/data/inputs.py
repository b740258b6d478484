"""Taking in tables and targets at the edge of the library."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import _safe_indexing, check_array
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.groups import Groups
from torchml.core.devices import CPU
from torchml.core.errors import InputError, listing
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy, to_tensor, unmasked
from torchml.core.vectors import as_vector, row_label
from torchml.core.warnings import warn
from torchml.table.foreign import as_pandas, foreign_rows, is_foreign
from torchml.table.records import as_frame

MOST_CLASSES = 1000
MOST_CODED_CLASSES = 10


def as_table(X: Any) -> Any:
    """``X`` as a data frame, a two-dimensional tensor, an array, ``Sparse`` or ``DeviceTable``."""
    X = as_frame(unmasked(X))
    if isinstance(X, Sparse | DeviceTable) or (
        type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.char in "?bBhilqfd"
    ):
        return X
    if isinstance(X := as_pandas(X), pd.DataFrame | Tensor):
        if X.ndim != 2 or 0 in X.shape:
            raise InputError(
                f"X must have rows and columns, but its shape is {tuple(X.shape)}. "
                "Reshape your data to (rows, columns)."
            )
        if isinstance(X, Tensor) and X.is_complex():
            raise InputError("Complex data not supported.")
        return _sparse_tensor(X) if isinstance(X, Tensor) and X.layout != torch.strided else X
    if isinstance(X, list | tuple | np.ndarray):
        array = X if isinstance(X, np.ndarray) else np.asarray(X)
        if array.ndim == 2 and array.dtype.kind in "OUSM" and _is_mixed(array):
            return as_table(pd.DataFrame(X))
    X = check_array(X, "csr", dtype=[np.float64, np.float32], ensure_all_finite=False)
    if isinstance(X, np.ndarray):
        return X
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    starts, columns = to_tensor(X.indptr, CPU, torch.int64), to_tensor(X.indices, CPU, torch.int32)
    return Sparse(starts, columns, to_tensor(X.data, CPU), X.shape[1])


def _sparse_tensor(X: Tensor) -> Sparse:
    table = Sparse.of(X)
    return table if X.dtype == torch.float32 else table.double()


def _is_mixed(array: np.ndarray) -> bool:
    return array.dtype != object or any(isinstance(v, str) or v is pd.NA for v in array.flat)


def row_count(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def shape_of(X: Any) -> tuple[int, int]:
    """About the rows and columns of a table that is yet to be checked, for an estimate of work."""
    if isinstance(X, list | tuple):
        return len(X), len(X[0]) if X and isinstance(X[0], list | tuple | np.ndarray) else 1
    rows, width, *_ = [*tuple(getattr(X, "shape", ())), 1, 1]
    return rows, width


def take(values: Any, rows: np.ndarray | None) -> Any:
    """The ``rows`` of any container, by position; all of it for None."""
    if values is None or rows is None:
        return values
    if isinstance(values, DeviceTable | Groups):
        return values[rows]
    if isinstance(values, Tensor) and values.layout != torch.strided:
        return values.to_sparse_coo().index_select(0, to_tensor(rows, values.device))
    if isinstance(values, Tensor | Sparse):
        return values[to_tensor(rows, values.device)]
    return foreign_rows(values, rows) if is_foreign(values) else _safe_indexing(values, rows)


def take_columns(table: Any, columns: np.ndarray) -> Any:
    """The ``columns`` of a frame, a tensor, an array or a SciPy matrix, by position."""
    if np.array_equal(columns, np.arange(table.shape[1])):
        return table
    if isinstance(table, DeviceTable):
        return table.select(columns.tolist())
    if isinstance(table, Tensor):
        table = table if table.layout == torch.strided else table.to_sparse_coo()
        return table.index_select(1, to_tensor(columns, table.device))
    return table.iloc[:, columns] if isinstance(table, pd.DataFrame) else table[:, columns]


@dataclass(frozen=True)
class Target:
    """The target as numbers, with its classes if it has any."""

    values: np.ndarray  # (N,) float64: numbers, or indices in ``classes``; (N, K) for several
    classes: np.ndarray | None = None
    order: list[Any] | None = None  # the levels of an ordered categorical
    names: tuple[str, ...] = ()  # of the columns of a y that is a table, even of one column

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    def among(self, rows: np.ndarray | slice) -> "Target":
        """The target of ``rows`` alone, with only the classes that they hold."""
        if self.classes is None:
            return replace(self, values=self.values[rows])
        codes = self.values[rows].astype(np.int64)
        present = np.bincount(codes, minlength=len(self.classes)) > 0
        return Target((present.cumsum() - 1.0)[codes], self.classes[present], self.order)

    def including(self, classes: np.ndarray | None) -> "Target":
        """The same target, numbered among its own classes and ``classes``."""
        if self.classes is None or classes is None:
            return self
        labels = {*self.classes.tolist(), *classes.tolist()}
        if len({isinstance(label, str) for label in labels}) > 1:
            raise InputError(
                f"The classes to score, {listing(self.classes)}, and those of the training rows, "
                f"{listing(classes)}, mix text and numbers. Give them one type."
            )
        known = np.array(sorted(labels))
        indices = np.searchsorted(known, self.classes)
        return Target(indices[self.values.astype(np.int64)].astype(np.float64), known, self.order)

    def check_learnable(self) -> None:
        if self.classes is not None and len(self.classes) < 2:
            raise InputError(
                f"The training rows hold only one class, {listing(self.classes)}. "
                "A classifier needs at least two."
            )


def target_vector(y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    values = to_numpy(as_pandas(y))
    if values.dtype.kind == "U" and isinstance(y, list | tuple) and pd.isna(list(y)).any():
        values = np.array(y, dtype=object)  # NumPy would spell the missing values as text
    if values.ndim == 2 and values.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warn(message, DataConversionWarning)
    elif values.ndim == 2:
        raise InputError(
            f"y should be a 1d array, not of shape {values.shape}: this estimator takes one "
            "target. Fit one for each column."
        )
    return as_vector("y", values, rows)


def targets_in_order(y: Any, names: tuple[str, ...]) -> Any:
    """``y`` with its columns in the order of ``names``, if it is a frame of just those."""
    given = list(map(str, y.columns)) if isinstance(y, pd.DataFrame) else []
    is_same = given and len(given) == len(set(given)) == len(names) and set(given) == set(names)
    return y.iloc[:, [given.index(name) for name in names]] if is_same else y


def holds_classes(y: pd.Series) -> bool:
    """Whether a target looks like classes: text, or a few whole numbers that repeat."""
    y = y.astype(float) if pd.api.types.infer_dtype(y) == "decimal" else y.infer_objects()
    if y.dtype.kind not in "iuf":
        return True
    distinct = np.asarray(y.dropna().unique(), dtype=np.float64)
    most = min(MOST_CODED_CLASSES, max(2, len(y) // 3))
    return len(distinct) <= most and bool((distinct == distinct.round()).all())


def read_target(y: Any, rows: int, classify: bool, several: bool = False) -> Target:
    """With ``several``, a regression target may have more than one column."""
    y = as_pandas(y)
    if several and y is not None and (table := to_numpy(y)).ndim == 2 and table.shape[1]:
        frame = y if isinstance(y, pd.DataFrame) else pd.DataFrame(table).add_prefix("y")
        columns = [read_target(column, rows, classify).values for _, column in frame.items()]
        numbers = np.stack(columns, axis=1) if len(columns) > 1 else columns[0]
        return Target(numbers, names=tuple(map(str, frame.columns)))
    values = target_vector(y, rows)
    name = f"The target {y.name!r}" if isinstance(y, pd.Series) and y.name else "The target y"

    def refuse(wrong: np.ndarray, advice: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            held = "NaN" if pd.isna(values[row]) else repr(str(values[row])[:60])
            raise InputError(f"{name} holds {held} in {row_label(row, y)}. {advice}")

    if values.dtype.kind == "c":
        raise InputError("Complex data not supported in the target.")
    refuse(pd.isna(values), "Leave out rows that have no target.")
    if values.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations. Convert it to numbers.")
    if not classify:
        numbers = np.asarray(pd.to_numeric(values, errors="coerce"), dtype=np.float64)
        refuse(np.isnan(numbers), "Fix that cell, or treat the target as classes.")
        refuse(np.abs(numbers) > 1e150, "Infinity and values past 1e150 cannot be fitted.")
        return Target(numbers)
    if values.dtype == object:
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    if values.dtype.kind == "f":
        refuse(np.isinf(values), "Infinity is not a class.")
        refuse(values != values.round(), "Unknown label type: continuous values are not classes.")
    if values.dtype == object and len({isinstance(v, str) for v in pd.unique(values)}) > 1:
        raise InputError(f"{name} mixes text and numbers. Give its classes one type.")
    codes, classes = pd.factorize(values, sort=True)
    if len(classes) > MOST_CLASSES:
        raise InputError(f"{name} has {len(classes):,} classes. The limit is {MOST_CLASSES:,}.")
    kind = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
    order = kind.categories.tolist() if getattr(kind, "ordered", False) else None  # type: ignore[union-attr]
    return Target(codes.astype(np.float64), np.asarray(classes, dtype=values.dtype), order)
