"""What the transformers share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.base.estimator import TableEstimator, as_output, weighed_rows
from torchml.base.inputs import as_table
from torchml.base.resident import Resident
from torchml.core.errors import InputError
from torchml.core.memory import within_memory
from torchml.core.tensors import to_tensor


class Transformer(TransformerMixin, TableEstimator, ABC):
    _takes_gaps = True

    @abstractmethod
    def _learn(self, values: Tensor, weights: Tensor, X: Any) -> None:
        """Set the fitted attributes from ``values`` (N, D), the numbers that ``X`` reads as."""

    @abstractmethod
    def _output_names(self, names: list[str]) -> list[str]:
        """The names of the output columns, given those of the input."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the table ``X``. Rows of weight zero are left out, and ``y`` is ignored."""
        self._fit(X, sample_weight)
        return self

    def _fit(self, X: Any, sample_weight: Any) -> Tensor:
        table, _, weights = weighed_rows(as_table(X), sample_weight)

        def fit() -> Tensor:
            self._learn_columns(table)
            values = self._read_codes(table)
            self._learn(values, to_tensor(weights, values.device), X)
            return values

        return self._fitting(fit, table)

    def _transformed(self, transform: Callable[[], Tensor], X: Any) -> Any:
        """``transform()`` in the form of ``X``. Within a search it stays on the device."""
        result = within_memory(transform, self.device, "This table")
        return Resident(result) if isinstance(X, Resident) else as_output(result, X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each output column."""
        check_is_fitted(self)
        names = [column.name for column in self._columns()]
        if input_features is not None:
            if len(input_features) != len(names):
                raise InputError(f"input_features should have length equal to {len(names)}.")
            names = list(map(str, input_features))
        return np.array(self._output_names(names), dtype=object)
