"""The way from what models output to the target: back from a logarithm, or through a threshold."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from torchml.core.records import storable
from torchml.metrics.scoring import Metric

LARGEST_LOG = 300.0  # whose exponential can still be squared in float64


@storable
@dataclass(frozen=True)
class Link:
    """How the outputs (..., N, K) of the models become predictions of the target."""

    log_shift: float | None = None  # the models learn log(y + log_shift); None for y itself
    positive: int = 1  # which of two classes is the event
    # The probability from which that class is predicted, or one for each fold (F, 1).
    threshold: float | Tensor | None = None
    exposure: str | None = None  # the name of the column that the outputs are a rate of
    targets: tuple[str, ...] | None = None  # their names, if there are several
    never_negative: bool = False  # whether predictions below zero become zero

    @property
    def is_identity(self) -> bool:
        """Whether ``inverse`` changes nothing."""
        return self.log_shift is None and not self.never_negative

    def forward(self, values: np.ndarray) -> np.ndarray:
        """What the models learn, for a target of ``values``."""
        return values if self.log_shift is None else np.log(values + self.log_shift)

    def inverse(self, outputs: Tensor) -> Tensor:
        """``outputs`` on the target's own scale."""
        if self.log_shift is not None:
            outputs = outputs.clamp(max=LARGEST_LOG).exp() - self.log_shift
        return outputs.clamp(min=0) if self.never_negative else outputs

    def decide(self, outputs: Tensor) -> Tensor:
        """Probabilities as 0 and 1 by the threshold. Without one, ``outputs`` as they are."""
        if self.threshold is None:
            return outputs
        is_second = (outputs[..., self.positive] >= self.threshold) == bool(self.positive)
        return torch.stack([~is_second, is_second], -1).double()

    def wrap(self, metric: Metric) -> Metric:
        """``metric`` for what the models learn and output, scored on the target's own scale."""
        if self.is_identity:
            return metric

        def formula(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
            return metric.formula(self.inverse(truth), self.inverse(prediction), weights)

        return replace(metric, formula=formula, of_squared_error=None)
