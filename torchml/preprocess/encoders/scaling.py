"""Standardising numbers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.inputs import as_table
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.base.estimators.state import Learned, State, fitted_state
from torchml.base.estimators.table import weighed_rows
from torchml.core.devices import DeviceLike
from torchml.core.tensors import like_input, to_tensor
from torchml.preprocess.encoders.transformer import Transformer


@fitted_state
class ScalerState(State):
    """The moments (D,) of the columns, as tensors if the fit was on one."""

    mean: np.ndarray | Tensor
    var: np.ndarray | Tensor
    scale: np.ndarray | Tensor


class StandardScaler(Transformer):
    """Gives each column a mean of 0 and a standard deviation of 1. NaN stays NaN.

    Parameters
    ----------
    with_mean : bool, default=True
        Whether to subtract each column's mean.
    with_std : bool, default=True
        Whether to divide by each column's standard deviation.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    mean_ : array of shape (n_features,)
        The weighted mean of each column, without its missing values.
    var_ : array of shape (n_features,)
        The variance about that mean.
    scale_ : array of shape (n_features,)
        The standard deviation, or 1 for a constant column.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1, 0.7], [3, 0.7]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    state_: ScalerState
    mean_ = Learned[Any]()
    var_ = Learned[Any]()
    scale_ = Learned[Any]()

    def __init__(
        self, *, with_mean: bool = True, with_std: bool = True, device: DeviceLike = "auto"
    ) -> None:
        self.with_mean = with_mean
        self.with_std = with_std
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the table ``X``. Rows of weight zero are left out, and ``y`` is ignored."""
        table, _, weights = weighed_rows(as_table(X), sample_weight)

        def fit() -> None:
            self._learn_columns(table)
            values = self._read_codes(table)
            mean, variance = mean_and_variance(values, to_tensor(weights, values.device))
            mean, var, scale = (like_input(v, X) for v in (mean, variance, scale_of(variance)))
            self._store(ScalerState(mean=mean, var=var, scale=scale))

        self._fitting(fit, table)
        return self

    def transform(self, X: Any) -> Any:
        """Standardise the columns of ``X``."""
        return self._mapped(lambda values, mean, scale: (values - mean).div_(scale), X)

    def inverse_transform(self, X: Any) -> Any:
        """Return standardised columns to their original units."""
        return self._mapped(lambda values, mean, scale: (values * scale).add_(mean), X)

    def _mapped(self, formula: Callable[[Tensor, Tensor, Tensor], Tensor], X: Any) -> Any:
        def transform() -> Tensor:
            values = self._read_fitted(X)
            mean, scale = (
                to_tensor(own, values.device, torch.float64) for own in (self.mean_, self.scale_)
            )
            return formula(values, mean * bool(self.with_mean), scale ** bool(self.with_std))

        return self._transformed(transform, X)

    def _output_names(self, names: list[str]) -> list[str]:
        return names
