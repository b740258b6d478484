"""The datafits of a dense table that read its rows at every step."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core import processes
from torchml.core.sparse import Matrix
from torchml.core.tensors import stack_padded
from torchml.linear.datafits.base import DenseDatafit
from torchml.linear.datafits.design import Design, design_of
from torchml.linear.datafits.groups import Group
from torchml.linear.datafits.row_sums import RowSums
from torchml.losses import Loss, SquaredLoss

# What a row costs beside its matrix products, in their floating-point operations: its loss, and
# multiplying one of its cells by its curvature.
_LOSS_COST, _WEIGHTING_COST = 300, 20.0


class SummedDatafit(DenseDatafit):
    """A loss that is summed over the rows at every step."""

    def _set_up(
        self,
        loss: Loss,
        designs: list[Design],
        columns: Sequence[Tensor],
        targets: Sequence[Tensor],
        float32_device: torch.device | None,
    ) -> None:
        self.is_quadratic, self.has_bounded_curvature = (
            isinstance(loss, SquaredLoss),
            loss.has_bounded_curvature,
        )
        self.designs, self.targets = designs, targets
        self.mean = stack_padded([design.mean for design in designs])
        self.scale = stack_padded([design.scale for design in designs], 1)
        data = [columns, [design.row_weights for design in designs], targets]
        self._exact = self._fast = RowSums(loss, *data)
        if float32_device is not None:
            copies = ([tensor.float().to(float32_device) for tensor in tensors] for tensors in data)
            self._fast, self.has_float32 = RowSums(loss, *copies), True
        self._measure_null_loss()
        self.rows = processes.span(max(map(len, targets)))[1]
        size, outputs = len(columns[0]), loss.outputs
        self.gradient_cost = self.rows * outputs * (4.0 * size + _LOSS_COST)
        self.hessian_cost = self.rows * outputs * (outputs + 1) * size * (size + _WEIGHTING_COST)

    def _columns(self, fold: int) -> tuple[Matrix, Tensor, Tensor, None]:
        return self.designs[fold].columns, self.targets[fold], self.designs[fold].row_weights, None

    def _sums(self, exact: bool) -> RowSums:
        return self._exact if exact else self._fast

    def groups(self, fold: np.ndarray, exact: bool) -> list[Group]:
        return self._sums(exact).groups(fold)

    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        return self._sums(exact).sums(groups, weights, with_values=False)[1]

    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        return self._exact.sums(groups, weights, with_values=True)

    def hessians(self, fold: np.ndarray, weights: Tensor, approximate: bool, exact: bool) -> Tensor:
        if self.is_quadratic:
            return self._exact.grams
        return self._sums(exact).hessians(fold, weights, approximate)


class RowDatafit(SummedDatafit):
    """Any loss of K outputs, each with its own coefficients."""

    def __init__(
        self,
        folds: Sequence[Rows],
        loss: Loss,
        fit_intercept: bool,
        float32_device: torch.device | None = None,
    ) -> None:
        # With squared error and centred features, the intercept is the target's mean.
        has_ones = fit_intercept and not isinstance(loss, SquaredLoss)
        width = max(rows.width for rows in folds)
        designs = [design_of(rows, fit_intercept, width, has_ones) for rows in folds]
        baseline = torch.stack([loss.baseline(rows.target, rows.weights) for rows in folds])
        self.offset = baseline[:, 0] * (fit_intercept and not has_ones)
        targets = [rows.target - offset for rows, offset in zip(folds, self.offset, strict=True)]
        self.start = baseline.new_zeros(len(folds), loss.outputs, width + has_ones)
        self.start[..., width:] = baseline[..., None]
        self._set_up(loss, designs, [design.columns for design in designs], targets, float32_device)

    def partial_hessian(self, fold: int, weights: Tensor, indices: Tensor) -> Tensor:
        """One problem's Hessian at ``weights`` (1, P), among the sorted ``indices`` alone."""
        return self._exact.partial_hessian(fold, weights, indices)

    def ridge(self, fold: int, strengths: Tensor) -> Tensor:
        """The minima (H, P) of squared error under L2 ``strengths`` (H,) in the input's units."""
        design, scale = self.designs[fold], self.scale[fold]
        root = design.row_weights.sqrt()
        left, values, right = torch.linalg.svd(
            design.columns * scale[:, None] * root, full_matrices=False
        )
        rotated = right @ (self.targets[fold] * root) * values / (values**2 + strengths[:, None])
        return (rotated @ left.T * scale).masked_fill_(~design.columns.any(1), 0)
