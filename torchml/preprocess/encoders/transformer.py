"""The base of the transformers that compute on a device: scalers and encoders."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from torchml.base.data.device_table import DeviceTable
from torchml.base.estimators.state import state_of
from torchml.base.estimators.table import TableEstimator, as_output
from torchml.core.errors import InputError
from torchml.core.sparse import Matrix, Sparse
from torchml.table.named_arrays import name_columns


class Transformer(TransformerMixin, TableEstimator, ABC):
    """A transformer that names its output columns, and returns them in the form of its input."""

    _takes_missing = True

    @abstractmethod
    def _output_names(self, names: list[str]) -> list[str]:
        """The names of the output columns, given those of the input."""

    def _transformed(self, transform: Callable[[], Matrix], X: Any) -> Any:
        """``transform()`` in the form of ``X``. Within a search it stays on the device."""
        result = self._applying(transform, X, "This table")
        if isinstance(X, DeviceTable):
            return result if isinstance(result, Sparse) else DeviceTable(result)
        output = self._typed(as_output(result, X))
        if isinstance(output, np.ndarray) and self.state_.schema:
            name_columns(output, copy(self).get_feature_names_out)
        if isinstance(X, pd.Series) and len(X) != output.shape[0] and self._gives_frames():
            return pd.DataFrame(output)  # or scikit-learn would index it by the names of that row
        return output

    def _typed(self, output: Any) -> Any:
        """``output`` in the ``dtype`` that was asked for, where there is that option."""
        return output

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each output column.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns, in place of those that they had at fit.
        """
        names = [column.name for column in state_of(self).columns]
        if input_features is not None:
            if len(input_features) != len(names):
                raise InputError(f"input_features should have length equal to {len(names)}.")
            names = list(map(str, input_features))
        return np.array(_distinct(self._output_names(names)), dtype=object)


def _distinct(names: list[str]) -> list[str]:
    """``names``, with a number after each that repeats an earlier one: ``a_b``, ``a_b (2)``."""
    taken, uses, result = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name} ({uses[name]})" in taken:
            uses[name] += 1
        result.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return result
