"""Least squares by preconditioned gradient steps, with residuals taken from the rows.

The preconditioner whitens the features, so the first step all but solves the problem, and the
next ones remove its rounding. Among equally good answers the result is the one of minimum norm.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core import processes
from torchml.core.tensors import power_of_two_above, to_numpy
from torchml.linear.covariance import Covariance, to_input_units
from torchml.linear.datafits.design import design_of
from torchml.linear.datafits.moments import moments_of, tiles_of

_MAX_STEPS = 6  # each gains many digits, so more would only stir the rounding
_NEGLIGIBLE = 1e-9  # a share of a step or of a null vector that is taken for rounding
# A Gram matrix with a smaller ratio of eigenvalues says too little about its weakest directions.
_WELL_CONDITIONED = 1e-8
# Past this much variance in a standardised coefficient, the rounding of residuals shows in it.
_SENSITIVE = 1e3


@dataclass(frozen=True)
class LeastSquares:
    """A least-squares fit of K targets."""

    coef: Tensor  # (K, D)
    intercept: Tensor  # (K,)
    n_iter: int
    covariance: Callable[[], Covariance | None]  # which most folds never need


def least_squares(rows: Rows, fit_intercept: bool) -> LeastSquares:
    """Fit ``rows`` with no penalty."""
    width = rows.width
    if width > rows.count:
        return _wide(rows, fit_intercept)
    means, scale, products = moments_of(rows).standardised(width, fit_intercept)
    mean, gram = means[:width], products[:width, :width]
    white, null = _whiten(rows, gram, fit_intercept)
    is_sensitive = bool(white.square().sum(1).max() > _SENSITIVE)
    basis = white / scale[:, None]
    coef = (products[width:, :width] * scale) @ basis @ basis.T
    intercept, size = means[width:] - coef @ mean, torch.inf
    for steps in range(2, _MAX_STEPS + 1):  # noqa: B007
        correlations, shift, error = _residual_means(rows, coef, intercept, mean, is_sensitive)
        step, shift = correlations @ basis, shift * fit_intercept
        coef, intercept = coef + step @ basis.T, intercept + (shift - step @ basis.T @ mean)
        last, size = size, float(step.norm())
        if size <= _NEGLIGIBLE * float((coef * scale).norm()) or size > last / 4:
            break
    dof = rows.count - basis.shape[1] - fit_intercept
    error = (error - shift**2 - step.square().sum(1)).clamp(min=0)
    if null.shape[1]:
        # Rounding leaves traces of columns that take no part in any dependence.
        null = null.masked_fill(null.norm(dim=1, keepdim=True) < _NEGLIGIBLE, 0)
        span = torch.linalg.qr(null / scale[:, None]).Q
        shortest = (coef - coef @ span @ span.T).masked_fill_(gram.diagonal() == 0, 0)
        coef, intercept = shortest, intercept + (coef - shortest) @ mean
    covariance = partial(_covariance, (white, null, mean, scale, error), int(fit_intercept), dof)
    return LeastSquares(coef, intercept, steps, covariance)


def _covariance(parts: tuple[Tensor, ...], constants: int, dof: int) -> Covariance | None:
    """From the whitening basis, the null space, the features' means and scales, and the errors."""
    if dof < 1:
        return None
    white, null, mean, scale, error = map(to_numpy, parts)
    root, null = np.pad(white, (0, constants)), np.pad(null, ((0, constants), (0, 0)))
    root[len(white) :, white.shape[1] :] = 1
    standardised = Covariance(root[None], null, np.ones(len(root)), error / dof, dof)
    return standardised.mapped(to_input_units(mean, scale, constants))


def _rank_tolerance(rows: Rows) -> float:
    """The share of the largest singular value under which the others are rounding."""
    return max(2 * torch.finfo(rows.source.dtype).eps, 2**-52 * max(rows.count, rows.width, 16))


def _whiten(rows: Rows, gram: Tensor, centre: bool) -> tuple[Tensor, Tensor]:
    """A basis (D, rank) in which the standardised features are white, and their null space."""
    values, vectors = torch.linalg.eigh(gram)
    if values[0] > _WELL_CONDITIONED * values[-1]:
        return vectors * values.rsqrt(), vectors[:, :0]
    _, values, vectors = torch.linalg.svd(design_of(rows, centre, rows.width, False).r_factor())
    rank = int((values > _rank_tolerance(rows) * values[0]).sum())
    return vectors[:rank].T / values[:rank], vectors[rank:].T


def _residual_means(
    rows: Rows, coef: Tensor, intercept: Tensor, mean: Tensor, is_sensitive: bool
) -> tuple[Tensor, ...]:
    """The means of the residuals times the centred features (K, D), alone (K,) and squared (K,)."""
    totals = coef.new_zeros(len(coef), rows.width + 2)
    for features, target, weights in tiles_of(rows):
        local_coef, shift, centre = (
            values.to(features.device) for values in (coef, intercept, mean)
        )
        centred = features - centre
        if is_sensitive:
            coarse, fine = _split_product(local_coef, features.double())
            residuals = (target.T - coarse) - shift[:, None] - fine
        else:
            residuals = (target - (shift + local_coef @ centre)).T - local_coef @ centred.T
        weighted = residuals * weights
        sums = weighted @ centred, weighted.sum(1, True), (weighted * residuals).sum(1, True)
        totals += torch.cat(sums, dim=1).to(totals.device)
    totals = processes.total(totals) / rows.total_weight
    return totals[:, :-2], totals[:, -2], totals[:, -1]


def _split_product(coef: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    """``coef @ features.T`` as the exact product of their first 20 bits, and the small rest."""
    unit = power_of_two_above(features.abs().amax(0)) * 2**-20
    features, coef = features / unit, coef * unit
    grid = power_of_two_above(coef.abs().amax(1, keepdim=True)) * 2**-20
    whole, coarse = features.round(), (coef / grid).round_() * grid
    return coarse @ whole.T, (coef - coarse) @ whole.T + coef @ features.sub_(whole).T


def _wide(rows: Rows, fit_intercept: bool) -> LeastSquares:
    """Fit more features than rows, for which one step in the basis of the rows is exact."""
    design = design_of(rows, fit_intercept, rows.width, ones=False)
    root, scale, target = (
        design.row_weights.sqrt(),
        design.scale,
        rows.target.reshape(len(rows), -1),
    )
    offset = design.row_weights @ target * fit_intercept
    left, values, right = torch.linalg.svd(design.columns * root, full_matrices=False)
    rank = int((values > _rank_tolerance(rows) * values[0]).sum())
    rotated = right[:rank] @ ((target - offset) * root[:, None]) / values[:rank, None]
    # The minimum norm is in the input's units: solve (scale * left).T @ coef = rotated. Taking the
    # largest rows first keeps the factorisation accurate when scales are far apart.
    order = scale.argsort(descending=True)
    span, triangle = torch.linalg.qr((left[:, :rank] * scale[:, None])[order])
    coef = span @ torch.linalg.solve_triangular(triangle.T, rotated, upper=False)
    coef = coef[order.argsort()].T.masked_fill(~design.columns.any(1), 0)
    return LeastSquares(coef, offset - coef @ design.mean, 1, lambda: None)
