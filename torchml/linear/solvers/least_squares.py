"""Least squares by preconditioned gradient steps, with residuals taken from the rows.

The preconditioner whitens the features, so the first step all but solves the problem, and the
next ones remove its rounding. Among equally good answers the result is the one of minimum norm.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core import processes
from torchml.core.progress import Steps, rescaled
from torchml.core.tensors import power_of_two_above, to_numpy, to_tensor
from torchml.linear.covariance import Covariance, to_input_units
from torchml.linear.datafits.design import design_of
from torchml.linear.datafits.moments import moments_of_all, tiles_of
from torchml.linear.transfers import fetched

_MAX_STEPS = 6  # each gains many digits, so more would only stir the rounding
_NEGLIGIBLE = 1e-9  # a share of a step or of a null vector that is taken for rounding
# A Gram matrix with a smaller ratio of eigenvalues says too little about its weakest directions.
_WELL_CONDITIONED = 1e-8
# Past this much variance in a standardised coefficient, the rounding of residuals shows in it.
_SENSITIVE = 1e3
_START_SHARE = 0.7  # of the reported progress


@dataclass(frozen=True)
class LeastSquares:
    """A least-squares fit of K targets."""

    coef: Tensor  # (K, D)
    intercept: Tensor  # (K,)
    n_iter: int
    covariance: Callable[[], Covariance | None]  # which most folds never need


def least_squares(folds: Sequence[Rows], fit_intercept: bool) -> Steps[list[LeastSquares]]:
    """Fit each fold with no penalty. They step together, so that a GPU is seldom waited for."""
    tall = [rows for rows in folds if rows.width <= rows.count]
    refinements = yield from rescaled(_started(tall, fit_intercept), 0, _START_SHARE)
    running = list(refinements)
    for _ in range(_MAX_STEPS - 1):
        sizes = torch.stack([own.step() for own in running]).tolist() if running else []
        running = [own for own, pair in zip(running, sizes, strict=True) if own.goes_on(*pair)]
        if not running:
            break
        yield _START_SHARE
    fits = dict(zip(tall, (own.result() for own in refinements), strict=True))
    for rows in folds:
        if rows not in fits:
            fits[rows] = _wide(rows, fit_intercept)
            yield _START_SHARE + (1 - _START_SHARE) * len(fits) / len(folds)
    return [fits[rows] for rows in folds]


class _Refinement:
    """One fold's solution from its moments, and the steps that remove its rounding."""

    def __init__(
        self,
        rows: Rows,
        fit_intercept: bool,
        moments: tuple[Tensor, ...],
        white: Tensor,
        null: Tensor,
    ) -> None:
        """``moments`` are standardised. ``white`` and ``null`` are on the host."""
        (means, self._scale, products), width = moments, rows.width
        self._rows, self._fit_intercept, self._white = rows, fit_intercept, white
        # Rounding leaves traces of columns that take no part in any dependence.
        self._null = null.masked_fill(null.norm(dim=1, keepdim=True) < _NEGLIGIBLE, 0)
        self._is_sensitive = bool(white.square().sum(1).max() > _SENSITIVE)
        self._mean, self._is_constant = means[:width], products.diagonal()[:width] == 0
        self._basis = to_tensor(white, means.device) / self._scale[:, None]
        self._coef = (products[width:, :width] * self._scale) @ self._basis @ self._basis.T
        self._intercept = means[width:] - self._coef @ self._mean
        self._error, self._size, self._steps = self._intercept, math.inf, 1

    def step(self) -> Tensor:
        """Take a step. Returns its length, and that of the standardised coefficients."""
        correlations, shift, error = _residual_means(
            self._rows, self._coef, self._intercept, self._mean, self._is_sensitive
        )
        step, shift = correlations @ self._basis, shift * self._fit_intercept
        change = step @ self._basis.T
        self._coef = self._coef + change
        self._intercept = self._intercept + (shift - change @ self._mean)
        self._error = (error - shift**2 - step.square().sum(1)).clamp(min=0)
        self._steps += 1
        return torch.stack([step.norm(), (self._coef * self._scale).norm()])

    def goes_on(self, size: float, whole: float) -> bool:
        """Whether a step of this ``size`` mattered, and was much shorter than the one before."""
        last, self._size = self._size, size
        return _NEGLIGIBLE * whole < size <= last / 4

    def result(self) -> LeastSquares:
        coef, intercept, constants = self._coef, self._intercept, int(self._fit_intercept)
        if self._null.shape[1]:
            span = torch.linalg.qr(to_tensor(self._null, coef.device) / self._scale[:, None]).Q
            coef = (coef - coef @ span @ span.T).masked_fill_(self._is_constant, 0)
            intercept = intercept + (self._coef - coef) @ self._mean
        dof = self._rows.count - self._white.shape[1] - constants
        parts = self._white, self._null, self._mean, self._scale, self._error
        return LeastSquares(
            coef, intercept, self._steps, partial(_covariance, parts, constants, dof)
        )


def _started(folds: Sequence[Rows], centre: bool) -> Steps[list[_Refinement]]:
    """Whiten each fold's standardised features, and solve in that basis.

    The small matrices are decomposed on the host, as a GPU would be waited for at each of them.
    """
    moments = [
        own.standardised(rows.width, centre)
        for rows, own in zip(folds, moments_of_all(folds), strict=True)
    ]
    bases: dict[Rows, tuple[Tensor, Tensor]] = {}
    for rows, products in zip(folds, fetched(*(own[2] for own in moments)), strict=True):
        values, vectors = torch.linalg.eigh(products[: rows.width, : rows.width])
        if values[0] > _WELL_CONDITIONED * values[-1]:
            bases[rows] = vectors * values.rsqrt(), vectors[:, :0]
        yield len(bases) / len(folds)
    others, factors = [rows for rows in folds if rows not in bases], []
    for rows in others:
        factors.append(design_of(rows, centre, rows.width, False).r_factor())
        yield (len(bases) + len(factors)) / len(folds)
    for rows, factor in zip(others, fetched(*factors), strict=True):
        _, values, vectors = torch.linalg.svd(factor)
        rank = int((values > _rank_tolerance(rows) * values[0]).sum())
        bases[rows] = vectors[:rank].T / values[:rank], vectors[rank:].T
    pairs = zip(folds, moments, strict=True)
    return [_Refinement(rows, centre, own, *bases[rows]) for rows, own in pairs]


def _covariance(parts: tuple[Tensor, ...], constants: int, dof: int) -> Covariance | None:
    """From the whitening basis, the null space, the features' means and scales, and the errors."""
    if dof < 1:
        return None
    white, null, mean, scale, error = map(to_numpy, [*parts[:2], *fetched(*parts[2:])])
    root, null = np.pad(white, (0, constants)), np.pad(null, ((0, constants), (0, 0)))
    root[len(white) :, white.shape[1] :] = 1
    standardised = Covariance(root[None], null, np.ones(len(root)), error / dof, dof)
    return standardised.mapped(to_input_units(mean, scale, constants))


def _rank_tolerance(rows: Rows) -> float:
    """The share of the largest singular value under which the others are rounding."""
    return max(2 * torch.finfo(rows.source.dtype).eps, 2**-52 * max(rows.count, rows.width, 16))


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
