"""Standardising numbers."""

from typing import Any

import torch
from torch import Tensor

from torchml.base.estimator import as_output
from torchml.base.standardising import mean_and_variance, scale_of
from torchml.core.devices import DeviceLike
from torchml.core.tensors import like_input, to_tensor
from torchml.preprocess.transformer import Transformer


class StandardScaler(Transformer):
    """Gives each column a mean of 0 and a standard deviation of 1. NaN stays NaN.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1, 0.7], [3, 0.7]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    def __init__(
        self, *, with_mean: bool = True, with_std: bool = True, device: DeviceLike = "auto"
    ) -> None:
        self.with_mean = with_mean
        self.with_std = with_std
        self.device = device

    def transform(self, X: Any) -> Any:
        """The standardised columns."""
        values = self._read_fitted(X)
        mean, scale = self._shift_and_scale(values.device)
        return as_output((values - mean) / scale, X)

    def inverse_transform(self, X: Any) -> Any:
        """Standardised columns in their original units."""
        values = self._read_fitted(X)
        mean, scale = self._shift_and_scale(values.device)
        return as_output(values * scale + mean, X)

    def _learn(self, values: Tensor, weights: Tensor, X: Any) -> None:
        mean, variance = mean_and_variance(values, weights)
        self.mean_, self.var_ = like_input(mean, X), like_input(variance, X)
        self.scale_ = like_input(scale_of(variance), X)

    def _shift_and_scale(self, device: torch.device) -> tuple[Tensor, Tensor]:
        mean, scale = to_tensor(self.mean_, device), to_tensor(self.scale_, device)
        return mean * bool(self.with_mean), scale ** bool(self.with_std)

    def _output_names(self, names: list[str]) -> list[str]:
        return names
