"""What a solver needs of a datafit."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchml.core.sparse import Matrix
from torchml.core.tensors import product
from torchml.linear.datafits.groups import Group
from torchml.ops.layout import Squares

# Shares of the null model's loss that are too small to matter. The first is float64's rounding. The
# second ends a fit of separable classes, whose unpenalised loss would fall for ever.
ROUNDING, _SEPARATED = 1e-15, 1e-12


class Datafit(ABC):
    """The mean loss of a linear model on each of F folds, in standardised coordinates.

    Its P weights are K rows of D features, padded to the widest fold, and any intercept.
    """

    mean: Tensor  # (F, D)
    scale: Tensor  # (F, D)
    offset: Tensor  # (F,) what was subtracted from the target
    start: Tensor  # (F, K, D or D + 1) the best model that uses no feature
    abs_tol: Tensor  # (F,) a change in the objective that is too small to matter
    null_loss: Tensor  # (F,) the loss at the start
    rows: int  # of the longest fold
    is_quadratic: bool
    has_bounded_curvature = True  # its loss is finite everywhere, with a second derivative up to 1
    # Whether it has a float32 copy, for a device on which float64 is slow or absent. That copy is
    # used unless ``exact``, and only proposes steps: float64 accepts them and decides when to stop.
    has_float32 = False

    @abstractmethod
    def groups(self, fold: np.ndarray, exact: bool) -> list[Group]:
        """The groups of problems that share a matrix product, given their sorted ``fold`` (B,)."""

    @abstractmethod
    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        """The gradient (B, P) at ``weights`` (B, P)."""

    @abstractmethod
    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        """The exact value (B,) and gradient."""

    def squares(self, fold: int) -> Squares:
        """For squared error, one fold as the path kernel reads it."""
        return Squares(*self._columns(fold), self.scale[fold], *self._sizes[fold])

    @cached_property
    def _sizes(self) -> list[list[float]]:
        return torch.stack([self.null_loss, self.abs_tol], dim=1).tolist()

    @abstractmethod
    def _columns(self, fold: int) -> tuple[Matrix, Tensor, Tensor | None, Tensor | None]:
        """The columns, target, row weights and centre of ``Squares``."""

    def _measure_null_loss(self) -> None:
        fold = np.arange(len(self.start))
        self.null_loss = self.evaluate(self.groups(fold, True), self.start.flatten(1))[0]
        self.abs_tol = (ROUNDING if self.is_quadratic else _SEPARATED) * self.null_loss

    def to_input_units(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (F, H, K, D) and intercepts (F, H, K); overwrites ``weights``."""
        width = self.mean.shape[1]
        weights = weights.unflatten(2, self.start.shape[1:])
        coef = weights[..., :width].div_(self.scale[:, None, None])
        shift = product(coef.flatten(1, 2), self.mean[..., None]).view(coef.shape[:3])
        intercept = weights[..., width:].sum(-1) - shift
        return coef, intercept + self.offset[:, None, None]

    def from_input_units(self, coef: Tensor, intercept: Tensor) -> Tensor:
        """Each fold's weights (F, P) for a model's ``coef`` (1, K, D) and ``intercept`` (1, K)."""
        centred = intercept[..., None] + product(coef, self.mean[..., None])
        weights = torch.cat([coef * self.scale[:, None], centred - self.offset[:, None, None]], 2)
        return weights[..., : self.start.shape[2]].flatten(1)


class DenseDatafit(Datafit):
    """A datafit whose Hessian can be formed."""

    # Rough floating-point operations for one problem, by which the solver divides its time.
    gradient_cost: float
    hessian_cost: float

    @abstractmethod
    def hessians(self, fold: np.ndarray, weights: Tensor, approximate: bool, exact: bool) -> Tensor:
        """A Hessian (·, P, P) for each fold if it is quadratic, else for each problem."""
