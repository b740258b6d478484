"""What a model may ask of a loss."""

from abc import ABC, abstractmethod

from torch import Tensor


class Loss(ABC):
    outputs = 1

    @abstractmethod
    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        """The best constant raw prediction (K,) for ``target`` (N,)."""

    @abstractmethod
    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        """The loss of each row (..., N)."""

    @abstractmethod
    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        """The derivative in ``raw`` (..., K, N), as a new tensor."""

    @abstractmethod
    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient and the Hessian's diagonal, both (..., K, N), as new tensors."""

    def hessian(self, raw: Tensor, target: Tensor) -> Tensor:
        """The whole Hessian of each row (..., K, K, N)."""
        return self.derivatives(raw, target)[1].unsqueeze(-2)

    @abstractmethod
    def link(self, raw: Tensor) -> Tensor:
        """Predictions: the value (..., 1, N), or each class's probability (..., classes, N)."""
