"""Least squares by preconditioned gradient steps, with residuals taken from the rows.

The preconditioner whitens the features, so the first step all but solves the problem, and the
next ones remove its rounding. Among equally good answers the result is the one of least norm.
"""

import torch
from torch import Tensor

from torchml.base.rows import Rows
from torchml.core.devices import slices, tile_bytes
from torchml.linear.terms import GramTerm, RowTerm, design_of
from torchml.losses import SquaredLoss

_MOST_STEPS = 6
# A Gram matrix with a smaller ratio of eigenvalues says too little about its weakest directions.
_WELL_CONDITIONED = 1e-8


def least_squares(rows: Rows, fit_intercept: bool) -> tuple[Tensor, Tensor, int]:
    """Coefficients (D,), intercept and the number of steps."""
    if rows.width > len(rows):
        return _wide(rows, fit_intercept)
    term = GramTerm([rows], fit_intercept)
    mean, scale, offset, cross = term.mean[0], term.scale[0], term.offset[0], term.cross[0]
    basis, null = _whiten(rows, term.gram[0], fit_intercept)
    coef, descent, size = torch.zeros_like(mean), cross, torch.inf
    for steps in range(1, _MOST_STEPS + 1):  # noqa: B007
        step = descent @ basis
        coef = coef + basis @ step / scale
        last, size = size, float(step.norm())
        if size <= 1e-9 * float((coef * scale).norm()) or size > last / 4:
            break
        descent = _descent(rows, coef, mean, offset) / scale
    if null.shape[1]:
        # Rounding leaves traces of columns that take no part in any dependence.
        null = null.masked_fill(null.norm(dim=1, keepdim=True) < 1e-9, 0)
        null = torch.linalg.qr(null / scale[:, None]).Q
        coef = (coef - null @ (coef @ null)).masked_fill_(term.gram[0].diagonal() == 0, 0)
    return coef, offset - coef @ mean, steps


def _rank_cut(rows: Rows) -> float:
    """Singular values under this share of the largest are rounding, not signal."""
    return max(2 * torch.finfo(rows.source.dtype).eps, 2**-52 * max(len(rows), rows.width, 16))


def _whiten(rows: Rows, gram: Tensor, centre: bool) -> tuple[Tensor, Tensor]:
    """A basis (D, rank) in which the standardised features are white, and their null space."""
    values, vectors = torch.linalg.eigh(gram)
    if values[0] > _WELL_CONDITIONED * values[-1]:
        return vectors * values.rsqrt(), vectors[:, :0]
    design = design_of(rows, centre, rows.width, ones=False)
    triangle = torch.linalg.qr((design.columns * design.shares.sqrt()).T, mode="r").R
    _, values, vectors = torch.linalg.svd(triangle)
    rank = int((values > _rank_cut(rows) * values[0]).sum())
    return vectors[:rank].T / values[:rank], vectors[rank:].T


def _descent(rows: Rows, coef: Tensor, mean: Tensor, offset: Tensor) -> Tensor:
    total = torch.zeros_like(coef)
    for tile in slices(len(rows), 8 * rows.width, tile_bytes(coef.device)):
        block = rows.features(tile) - mean
        total += ((rows.target[tile] - offset - block @ coef) * rows.weights[tile]) @ block
    return total / rows.weights.sum()


def _wide(rows: Rows, fit_intercept: bool) -> tuple[Tensor, Tensor, int]:
    """With more features than rows, one step in the basis of the rows is exact."""
    term = RowTerm([rows], SquaredLoss(), fit_intercept)
    design, scale = term.designs[0], term.scale[0]
    root = design.shares.sqrt()
    left, values, right = torch.linalg.svd(design.columns * root, full_matrices=False)
    rank = int((values > _rank_cut(rows) * values[0]).sum())
    along = right[:rank] @ (term.targets[0] * root) / values[:rank]
    # The least norm is in the input's units: solve (scale * left).T @ coef = along. Taking the
    # largest rows first keeps the factorisation accurate when scales are far apart.
    order = scale.argsort(descending=True)
    span, triangle = torch.linalg.qr((left[:, :rank] * scale[:, None])[order])
    coef = span @ torch.linalg.solve_triangular(triangle.T, along[:, None], upper=False)[:, 0]
    coef = coef[order.argsort()].masked_fill_(~design.columns.any(1), 0)
    return coef, term.offset[0] - coef @ term.mean[0], 1
