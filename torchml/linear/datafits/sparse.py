"""The data term of a sparse table. It is centred in the arithmetic, and so never made dense."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.core.sparse import Sparse
from torchml.core.tensors import stack_padded
from torchml.linear.datafits.dense import Term
from torchml.linear.datafits.groups import Group, all_folds, each_fold, joined
from torchml.linear.datafits.moments import check_squarable
from torchml.losses import Loss, SquaredLoss

_MOST_DENSE_COLUMNS, _MOST_DENSE_CELLS = 256, 2**22


def dense_if_small(folds: Sequence[Rows]) -> Sequence[Rows]:
    """A small sparse table gets the dense solvers, which are exact whatever its conditioning."""

    def is_small(rows: Rows) -> bool:
        return rows.width <= min(_MOST_DENSE_COLUMNS, _MOST_DENSE_CELLS // len(rows))

    if not folds[0].is_sparse or not all(map(is_small, folds)):
        return folds
    return [rows.densified() for rows in folds]


@dataclass(frozen=True)
class _Block:
    """G folds along the diagonal of one matrix, each padded to N rows and D columns."""

    matrix: Sparse  # (G * N, G * D) in units of each column's scale
    transposed: Sparse
    centre: Tensor  # (G, D) in those units
    shares: Tensor  # (G, N)
    target: Tensor  # (G, N)


class SparseTerm(Term):
    def __init__(self, folds: Sequence[Rows], loss: Loss, fit_intercept: bool) -> None:
        self._loss, self.is_quadratic = loss, isinstance(loss, SquaredLoss)
        self._ones = fit_intercept and not self.is_quadratic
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
        self.start = self.mean.new_zeros(len(folds), loss.outputs, width + self._ones)
        self.start[..., width:] = baseline[..., None]
        self.rows = max(map(len, folds))

        self._together = self.mean.device.type != "cpu"
        per_unit, step = (variance > 0) / self.scale, len(folds) if self._together else 1
        self._blocks = [
            self._block(tables[part], folds[part], per_unit[part], part)
            for part in (slice(first, first + step) for first in range(0, len(folds), step))
        ]
        self._measure_start()

    def _columns(self, fold: int) -> tuple[Sparse, Tensor, Tensor, Tensor]:
        block = self._blocks[fold]
        return block.transposed, block.target[0], block.shares[0], block.centre[0]

    def _block(
        self, tables: list[Sparse], folds: Sequence[Rows], per_unit: Tensor, part: slice
    ) -> _Block:
        shares = stack_padded([rows.weights / rows.weights.sum() for rows in folds])
        target = stack_padded([rows.target for rows in folds]) - self.offset[part, None]
        placed, centre = [], self.mean[part].clone()
        for place, (table, own) in enumerate(zip(tables, per_unit, strict=True)):
            padding = table.starts[-1:].expand(shares.shape[1] - len(table))
            # Only a column with no zeros can have a mean that dwarfs its spread, so that centring
            # in the arithmetic would cancel its digits. Its own values are centred instead.
            is_full = replace(table, width=len(own)).full_columns()
            values = table.values
            if is_full.any():
                values = values - (centre[place] * is_full)[table.columns]
                centre[place] *= ~is_full
            starts, values = torch.cat([table.starts, padding]), values * own[table.columns]
            placed.append(
                Sparse(starts, table.columns + place * len(own), values, per_unit.numel())
            )
        matrix = Sparse.stacked(placed)
        return _Block(matrix, matrix.transposed(), centre * per_unit, shares, target)

    def groups(self, fold: Tensor, exact: bool) -> list[Group]:
        if not self._together:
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
            block, spread = self._blocks[group.folds.start], group.spread(weights)
            stacked = spread.reshape(len(spread), -1, width + self._ones)  # (G, depth * K, ·)
            coef, centre = stacked[..., :width], block.centre[:, None]
            shift = stacked[..., width:].sum(2, keepdim=True) - coef @ centre.mT
            raw = _times(block.matrix, coef).add_(shift).unflatten(1, (group.depth, -1))
            target, shares = block.target[:, None], block.shares[:, None]
            slopes = self._loss.gradient(raw, target).mul_(shares[:, None]).flatten(1, 2)
            total, gradient = slopes.sum(2, keepdim=True), torch.empty_like(stacked)
            gradient[..., :width] = _times(block.transposed, slopes).addcmul_(total, -centre)
            gradient[..., width:] = total
            values.append(group.collect((self._loss.value(raw, target) @ shares.mT)[..., 0]))
            gradients.append(group.collect(gradient.reshape(spread.shape)))
        return joined(values), joined(gradients)


def _times(matrix: Sparse, vectors: Tensor) -> Tensor:
    """Each fold's part of a block ``matrix`` times its own ``vectors`` (G, count, length)."""
    product = ops.multiply_sparse(matrix, vectors.mT.flatten(0, 1))
    return product.unflatten(0, (len(vectors), -1)).mT
