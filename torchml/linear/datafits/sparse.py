"""The datafit of a sparse table, which is centred implicitly and so never made dense."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.core.sparse import Sparse
from torchml.core.tensors import stack_padded
from torchml.linear.datafits.base import Datafit
from torchml.linear.datafits.groups import Group, all_folds, concatenated, each_fold
from torchml.linear.datafits.moments import check_squarable
from torchml.losses import Loss, SquaredLoss

# Up to here a dense copy takes at most 32 MiB, and its Gram matrix is quick to factorise.
_MAX_DENSE_COLUMNS, _MAX_DENSE_CELLS = 256, 2**22


def dense_if_small(folds: Sequence[Rows]) -> Sequence[Rows]:
    """Densify small sparse folds, since the dense solvers are exact at any conditioning."""

    def is_small(rows: Rows) -> bool:
        return rows.width <= min(_MAX_DENSE_COLUMNS, _MAX_DENSE_CELLS // len(rows))

    if not folds[0].is_sparse or not all(map(is_small, folds)):
        return folds
    return [rows.densified() for rows in folds]


@dataclass(frozen=True)
class _Block:
    """G folds along the diagonal of one matrix, each padded to N rows and D columns."""

    matrix: Sparse  # (G * N, G * D) in units of each column's scale
    transposed: Sparse
    centre: Tensor  # (G, D) in those units
    row_weights: Tensor  # (G, N)
    target: Tensor  # (G, N)


class SparseDatafit(Datafit):
    """Any loss of K outputs, by sparse matrix products."""

    def __init__(self, folds: Sequence[Rows], loss: Loss, fit_intercept: bool) -> None:
        self._loss, self.is_quadratic = loss, isinstance(loss, SquaredLoss)
        self._has_ones = fit_intercept and not self.is_quadratic
        tables = [rows.features() for rows in folds]
        means, variances = [], []
        for table, rows in zip(tables, folds, strict=True):
            mean, variance = mean_and_variance(table, rows.weights)
            means.append(mean * fit_intercept)
            variances.append(variance if fit_intercept else variance + mean**2)
            check_squarable(variances[-1])
        self.mean, variance = stack_padded(means), stack_padded(variances)
        self.scale, width = scale_of(variance), variance.shape[1]
        baseline = torch.stack([loss.baseline(rows.target, rows.weights) for rows in folds])
        self.offset = baseline[:, 0] * (fit_intercept and self.is_quadratic)
        self.start = self.mean.new_zeros(len(folds), loss.outputs, width + self._has_ones)
        self.start[..., width:] = baseline[..., None]
        self.rows = max(map(len, folds))

        self._is_stacked = self.mean.device.type != "cpu"
        inverse_scale, step = (variance > 0) / self.scale, len(folds) if self._is_stacked else 1
        self._blocks = [
            self._block(tables[part], folds[part], inverse_scale[part], part)
            for part in (slice(first, first + step) for first in range(0, len(folds), step))
        ]
        self._measure_null_loss()

    def _columns(self, fold: int) -> tuple[Sparse, Tensor, Tensor, Tensor]:
        block = self._blocks[fold]
        return block.transposed, block.target[0], block.row_weights[0], block.centre[0]

    def _block(
        self, tables: list[Sparse], folds: Sequence[Rows], inverse_scale: Tensor, part: slice
    ) -> _Block:
        row_weights = stack_padded([rows.weights / rows.weights.sum() for rows in folds])
        target = stack_padded([rows.target for rows in folds]) - self.offset[part, None]
        shifted, centre = [], self.mean[part].clone()
        for index, (table, factors) in enumerate(zip(tables, inverse_scale, strict=True)):
            padding = table.starts[-1:].expand(row_weights.shape[1] - len(table))
            # Only a column with no zeros can have a mean that dwarfs its spread, so that implicit
            # centring would cancel its digits. Its stored values are centred instead.
            is_full = replace(table, width=len(factors)).full_columns()
            values = table.values
            if is_full.any():
                values = values - (centre[index] * is_full)[table.columns]
                centre[index] *= ~is_full
            starts, values = torch.cat([table.starts, padding]), values * factors[table.columns]
            shifted.append(
                Sparse(starts, table.columns + index * len(factors), values, inverse_scale.numel())
            )
        matrix = Sparse.stacked(shifted)
        return _Block(matrix, matrix.transposed(), centre * inverse_scale, row_weights, target)

    def groups(self, fold: np.ndarray, exact: bool) -> list[Group]:
        if not self._is_stacked:
            return each_fold(fold)
        (group,) = all_folds(fold)
        assert group.slots is not None
        slots = group.slots + group.folds.start * group.depth
        return [replace(group, folds=slice(0, len(self.start)), slots=slots)]

    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        return self.evaluate(groups, weights)[1]

    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        values, gradients, width = [], [], self.mean.shape[1]
        for group in groups:
            block, padded = self._blocks[group.folds.start], group.scatter(weights)
            stacked = padded.reshape(len(padded), -1, width + self._has_ones)  # (G, depth * K, ·)
            coef, centre = stacked[..., :width], block.centre[:, None]
            shift = stacked[..., width:].sum(2, keepdim=True) - coef @ centre.mT
            raw = _times(block.matrix, coef).add_(shift).unflatten(1, (group.depth, -1))
            target, row_weights = block.target[:, None], block.row_weights[:, None]
            slopes = self._loss.gradient(raw, target).mul_(row_weights[:, None]).flatten(1, 2)
            total, gradient = slopes.sum(2, keepdim=True), torch.empty_like(stacked)
            gradient[..., :width] = _times(block.transposed, slopes).addcmul_(total, -centre)
            gradient[..., width:] = total
            values.append(group.gather((self._loss.value(raw, target) @ row_weights.mT)[..., 0]))
            gradients.append(group.gather(gradient.reshape(padded.shape)))
        return concatenated(values), concatenated(gradients)


def _times(matrix: Sparse, vectors: Tensor) -> Tensor:
    """Each fold's part of a block ``matrix`` times its own ``vectors`` (G, count, length)."""
    product = ops.multiply_sparse(matrix, vectors.mT.flatten(0, 1))
    return product.unflatten(0, (len(vectors), -1)).mT
