"""The base class of losses."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor


class Loss(ABC):
    """A loss of raw predictions (..., K, N), with its derivatives and what solvers must know."""

    outputs = 1  # K
    # Whether ``raw`` is the logarithm of the prediction.
    has_log_link = False
    # For a loss with no curvature, the quantile of a leaf's residuals that minimises each output.
    leaf_quantiles: tuple[float, ...] = ()
    # A Newton step is never trusted further than this.
    longest_step: float | None = None
    # Whether its curvature may be zero, negative or misleading.
    needs_line_search = False
    # Whether its curvature depends on the units of the target.
    has_units = False
    # Whether it is finite everywhere, and never curves by more than 1.
    has_bounded_curvature = True
    # Whether sums over rows are all that it needs, so that processes can share the rows.
    is_shareable = True
    # Its number among the losses of ``ops/rounds.py``, if a kernel gives the same derivatives.
    kernel: int | None = None

    @property
    def parameters(self) -> tuple[float, ...]:
        """Those of its ``kernel``, for each output."""
        return (0.0,) * self.outputs

    def check_target(self, target: Tensor) -> None:  # noqa: B027
        """Refuse a ``target`` (N,) for which the loss is not defined."""

    def unit(self, target: Tensor, weights: Tensor) -> Tensor:
        """What to divide ``target`` (N,) by, so that it counts as much as other targets do."""
        return target.new_ones(())

    def for_round(self, raw: Tensor, target: Tensor, weights: Tensor) -> "Loss":
        """The loss to take the next step on, for one that adapts to the residuals."""
        return self

    @abstractmethod
    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        """The best constant raw prediction (K,) for ``target`` (N,)."""

    @abstractmethod
    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        """The loss of each row (..., N)."""

    @abstractmethod
    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        """The derivative in ``raw`` (..., K, N), as a new tensor."""

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient and the Hessian's diagonal, both (..., K, N), as new tensors."""
        return self.gradient(raw, target), torch.ones_like(raw)

    def hessian(self, raw: Tensor, target: Tensor) -> Tensor:
        """The whole Hessian of each row (..., K, K, N)."""
        return self.derivatives(raw, target)[1].unsqueeze(-2)

    def link(self, raw: Tensor) -> Tensor:
        """Predictions: the value (..., 1, N), or each class's probability (..., classes, N)."""
        return raw.exp() if self.has_log_link else raw
