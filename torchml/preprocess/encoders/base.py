"""What the encoders share: reading cells as levels, and learning from a target without a leak."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import Target, holds_classes, read_target, target_vector
from torchml.base.estimators.table import weighed_rows
from torchml.core.devices import resolve_device
from torchml.core.errors import check_choice
from torchml.core.random import draw
from torchml.core.sparse import Matrix, Sparse, dense, stacked
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.calendar import PARTS, date_parts
from torchml.preprocess.encoders.transformer import Transformer
from torchml.table.schema import Column

TARGET_TYPES = ("auto", "continuous", "binary", "multiclass")
MOST_DENSE_COLUMNS = 256


@dataclass(frozen=True)
class Lesson:
    """What an encoder learns from. No row has a weight of zero."""

    cells: DeviceTable  # or a ``Sparse``, for an encoder that takes one
    weights: Tensor  # (N,)
    target: Target | None
    X: Any = None  # as given, whose form the fitted attributes take

    def outcomes(self) -> Tensor:
        """The target (N, K): its numbers, whether it is the second class, or which of more."""
        assert self.target is not None
        values = to_tensor(self.target.values, self.weights.device)[:, None]
        if self.target.class_count <= 2:
            return values
        return (values == torch.arange(self.target.class_count, device=values.device)).double()

    def outcome_names(self) -> list[str]:
        classes = None if self.target is None else self.target.classes
        return [""] if classes is None or len(classes) <= 2 else [f"_{c}" for c in classes]

    def parts(self, key: int, count: int) -> Tensor:
        """The part (N,) of each row, for encoding it from the rows of the other parts."""
        return draw(key, torch.arange(len(self.weights), device=self.weights.device)) % count

    def slot_weights(self, place: int) -> Tensor:
        slots, count = self.cells.slots(place)
        return self.weights.new_zeros(count).index_add_(0, slots, self.weights)


class Encoder(Transformer):
    _takes_text = True
    _needs_target: ClassVar[bool] = False

    def _check_options(self) -> None:
        """Refuse parameters that are out of range."""

    def _settle_columns(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        """The columns to read otherwise than by the levels that the training rows hold."""
        return {}

    @abstractmethod
    def _learn(self, lesson: Lesson) -> Matrix | None:
        """Set the fitted attributes. One that uses the target returns the cross-fitted rows."""

    @abstractmethod
    def _encode(self, cells: DeviceTable) -> Matrix:
        """The output, in float64."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the table ``X``. Rows of weight zero are left out."""
        self._fit(X, y, sample_weight)
        return self

    def transform(self, X: Any) -> Any:
        """The encoded rows."""
        self._check_fitted()
        return self._transformed(lambda: self._formed(self._encode(self._read_cells(X))), X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """``fit``, and the encoded rows. No row's own target goes into its encoding."""
        cells, crossed, kept = self._fit(X, y, sample_weight)

        def encode() -> Matrix:
            if isinstance(kept, slice):
                return self._encode(cells) if crossed is None else crossed
            whole = self._encode(self._read_cells(X))
            if crossed is None:
                return whole
            source = np.arange(len(whole))
            source[kept] = len(whole) + np.arange(len(kept))
            return stacked([whole, crossed])[to_tensor(source, whole.device)]

        return self._transformed(lambda: self._formed(encode()), X)

    def _fit(self, X: Any, y: Any, weights: Any) -> tuple[DeviceTable, Matrix | None, Any]:
        self._check_options()
        given = self._table(X)
        table, kept, weights = weighed_rows(given, weights)
        target = self._target(y, len(given))

        def fit() -> tuple[DeviceTable, Matrix | None, Any]:
            device, whole = resolve_device(self.device), table
            if not isinstance(table, Sparse):
                whole = DeviceTable.of(table, device, self._as_categories(table))
            own = target and target.among(kept)
            cells, crossed = self._study(Lesson(whole, to_tensor(weights, device), own, X))
            return cells, crossed, kept

        return self._fitting(fit, table)

    def _study(self, lesson: Lesson) -> tuple[DeviceTable, Matrix | None]:
        """Learn from cells whose levels other rows may have numbered."""
        self._learn_columns(lesson.cells)
        if self._schema:
            settled = self._settle_columns(lesson.cells, lesson.target is not None)
            self._schema = self._schema.with_columns(settled)
        cells = self._read_cells(lesson.cells)
        return cells, self._learn(replace(lesson, cells=cells))

    def _target(self, y: Any, rows: int) -> Target | None:
        return read_outcome(y, rows, self.target_type) if self._needs_target else None

    def _read_cells(self, X: Any) -> DeviceTable:
        """``X`` with the learned level numbers. A text column is a category of its own cells."""
        table, schema = X if isinstance(X, DeviceTable) else self._table(X), self._schema
        if isinstance(table, Sparse):
            return self._read_codes(table)
        if schema is None:
            return DeviceTable(self._read_codes(table))
        self._check_width(table)
        if schema.indices("date") and not isinstance(table, pd.DataFrame | DeviceTable):
            table = pd.DataFrame(to_numpy(table))
        if isinstance(table, pd.DataFrame):
            schema = schema.with_texts_of(table)
            lines = table.index if table.index.name == "line" else None
            return DeviceTable(self._read_codes(table, schema), schema, lines)
        table = DeviceTable.of(
            table, resolve_device(self.device), schema.indices("category", "text")
        )
        schema = schema.with_columns({p: table.columns[p] for p in schema.indices("text")})
        return replace(table, values=self._read_codes(table, schema), schema=schema)

    def _takes_infinity(self) -> bool:
        return True

    def _places(self, *kinds: str) -> list[int]:
        if self._schema is None:
            return list(range(self.n_features_in_ * ("number" in kinds)))
        return [place for kind in kinds for place in self._schema.indices(kind)]

    def _numbers(self, cells: DeviceTable) -> Tensor:
        """The numbers, and then the parts of the dates."""
        places, dates = self._places("number"), self._places("date")
        is_all = len(places) == cells.shape[1]  # and then a plain copy is much quicker
        numbers = (cells.values.clone() if is_all else cells.values[:, places]).double()
        return torch.cat([numbers, date_parts(cells.values[:, dates])], dim=1) if dates else numbers

    def _number_names(self, names: list[str]) -> list[str]:
        parts = [f"{names[place]} {part}" for place in self._places("date") for part in PARTS]
        return [names[place] for place in self._places("number")] + parts

    def _formed(self, result: Matrix) -> Matrix:
        """``result`` as dense or sparse as ``sparse_output`` says, where there is that option."""
        wanted = getattr(self, "sparse_output", False)
        if wanted == "auto":
            wanted = isinstance(result, Sparse) and result.width > MOST_DENSE_COLUMNS
            wanted = wanted and not self._gives_frames()
        return Sparse.of(result) if wanted else dense(result)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_target
        return tags


class LevelEncoder(Encoder):
    """Takes every column as levels, whatever it holds."""

    def _as_categories(self, table: Any) -> list[int]:
        return list(range(table.shape[1]))


def read_outcome(y: Any, rows: int, target_type: str) -> Target:
    check_choice("target_type", target_type, TARGET_TYPES)
    classify = target_type != "continuous"
    if target_type == "auto":
        classify = holds_classes(pd.Series(target_vector(y, rows)))
    return read_target(y, rows, classify)


def check_sparse_output(value: Any) -> None:
    check_choice("sparse_output", value, ("auto", True, False))
