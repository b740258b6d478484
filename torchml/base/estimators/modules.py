"""What the ``torch.nn.Module`` forms of fitted estimators share."""

from typing import Any

import torch
from torch import Tensor, nn

from torchml.core.tensors import to_numpy


def copied(values: Any) -> Tensor:
    """On the CPU, and sharing no memory with the estimator."""
    return torch.tensor(to_numpy(values).copy())


def linear_layer(weight: Any, bias: Any = None) -> nn.Linear:
    """Of ``weight`` (outputs, inputs), in float64. It draws no random number."""
    outputs, inputs = weight.shape
    layer = nn.Linear(inputs, outputs, bias is not None, device="meta")
    layer.weight = nn.Parameter(copied(weight).double())
    if bias is not None:
        layer.bias = nn.Parameter(copied(bias).double().reshape(outputs))
    return layer


class Exp(nn.Module):
    def forward(self, logs: Tensor) -> Tensor:
        return logs.exp()


class Layers(nn.Module):
    """Computes in its parameters' precision, and answers in that of its input (..., D).

    With ``is_vector``, the last axis of the output, which has length 1, is dropped.
    """

    def __init__(self, *layers: nn.Module, is_vector: bool) -> None:
        super().__init__()
        self.layers, self.is_vector = nn.Sequential(*layers), is_vector

    def forward(self, features: Tensor) -> Tensor:
        output = self.layers(features.to(next(self.parameters()).dtype))
        output = output.squeeze(-1) if self.is_vector else output
        return output.to(features.dtype) if features.is_floating_point() else output
