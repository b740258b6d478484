"""Fisher's information about a fitted model's coefficients, from one more pass over its rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.table import as_output
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy, to_tensor
from torchml.linear.covariance import Covariance, to_input_units
from torchml.linear.datafits.design import design_of
from torchml.linear.datafits.deviance import DevianceLoss
from torchml.linear.datafits.linear_predictor import raw_scores, scores_by_tile
from torchml.linear.datafits.moments import moments_of, tiles_of
from torchml.linear.datafits.row_sums import RowSums
from torchml.linear.transfers import fetched
from torchml.losses import Loss, SquaredLoss

# Past this many coefficients, their covariance could cost more than the fit, and nobody reads it.
MAX_COVARIANCE_SIZE = 1024

# The mean information, the features' origins and scales that it is in, and a function for the
# terms' mean products, unless those are the information. Any intercept is the last term.
_Products = tuple[Tensor, Tensor, Tensor, Callable[[], Tensor] | None]


def covariance_of(
    rows: Rows, coef: Tensor, intercept: Tensor, loss: Loss, fit_intercept: bool,
    strengths: tuple[float, float], has_dispersion: bool,
) -> Covariance | None:  # fmt: skip
    """The covariance of ``coef`` (K, D) and ``intercept`` (K,) under L1 and L2 ``strengths``.

    An L2 penalty counts as a normal prior. None if there are too many coefficients.
    """
    size = rows.width + fit_intercept
    if loss.outputs * size > MAX_COVARIANCE_SIZE or size >= len(rows):
        return None
    if isinstance(loss, DevianceLoss):
        loss = DevianceLoss(loss.power, expected=True)
    if rows.is_sparse:
        found = _of_sparse(rows, coef, intercept, loss, fit_intercept)
    elif isinstance(loss, SquaredLoss):
        found = _of_moments(rows, fit_intercept)
    else:
        found = _of_design(rows, coef, intercept, loss, fit_intercept)
    # The information is a mean over the rows, so the dispersion is divided by their total weight.
    error = (
        _pearson(rows, coef, intercept, loss) if has_dispersion else 1 / rows.weights.sum()[None]
    )
    information, mean, scale, spread = map(to_numpy, fetched(*found[:3], error))
    ridge = np.r_[strengths[1] / scale**2, np.zeros(int(fit_intercept))]
    gram = found[3]
    covariance = Covariance.of(
        information, ridge, lambda: to_numpy(gram()) if gram else information
    )
    if covariance is None:
        return None
    freedom = len(rows) - size + covariance.null.shape[1]
    return replace(
        covariance.mapped(to_input_units(mean, scale, int(fit_intercept))),
        dispersion=spread / freedom if has_dispersion else spread,
        degrees_of_freedom=freedom if isinstance(loss, SquaredLoss) else None,
        is_penalised=any(strengths),
    )


def indicator_columns(rows: Rows) -> np.ndarray:
    """The features that take at most two values, as a level's column does, scaled or not."""
    if rows.is_sparse:
        table: Sparse = rows.features()
        columns, values = table.columns.long(), table.values
        first = values.new_zeros(rows.width).scatter_reduce_(0, columns, values.abs(), "amax")
        differs = (values != 0) & (values.abs() != first[columns])
        return np.flatnonzero(to_numpy(table.column_sums(differs.double()) == 0))
    if not len(rows):  # a process's share
        return np.zeros(0, int)
    ends, others = list[Tensor](), list[Tensor]()
    for features, _, _ in tiles_of(rows):
        ends += features.aminmax(dim=0)
        others.append(((features != ends[-2]) & (features != ends[-1])).any(0))
    low, high = (seen := torch.stack(ends)).aminmax(dim=0)
    has_two = ~torch.stack(others).any(0) & ((seen == low) | (seen == high)).all(0)
    return np.flatnonzero(to_numpy(has_two))


def _of_moments(rows: Rows, fit_intercept: bool) -> _Products:
    width = rows.width
    mean, scale, products = moments_of(rows).standardised(width, fit_intercept)
    gram = torch.eye(width + fit_intercept, dtype=mean.dtype, device=mean.device)
    gram[:width, :width] = products[:width, :width]
    return gram, mean[:width], scale, None


def _of_design(
    rows: Rows, coef: Tensor, intercept: Tensor, loss: Loss, fit_intercept: bool
) -> _Products:
    design = design_of(rows, fit_intercept, rows.width, fit_intercept)
    sums = RowSums(loss, [design.columns], [design.row_weights], [rows.target])
    weights = torch.cat([coef * design.scale, (intercept + coef @ design.mean)[:, None]], dim=1)
    weights = weights[:, : len(design.columns)].reshape(1, -1)
    return sums.information(weights), design.mean, design.scale, lambda: sums.grams[0]


def _of_sparse(
    rows: Rows, coef: Tensor, intercept: Tensor, loss: Loss, fit_intercept: bool
) -> _Products:
    features, shares = rows.features(), rows.weights / rows.weights.sum()
    ones = np.ones((len(rows), int(fit_intercept)))
    terms = scipy.sparse.hstack([as_output(features.double(), None), ones], "csr")

    def products(weights: Tensor) -> Tensor:
        found = terms.T @ terms.multiply(to_numpy(weights)[:, None])
        return to_tensor(found.toarray(), shares.device)

    origin = shares.new_zeros(rows.width)
    if isinstance(loss, SquaredLoss):
        return products(shares), origin, origin + 1, None
    raw = raw_scores(features, coef[None], intercept[None])[0]
    blocks = [list(map(products, row)) for row in loss.hessian(raw, rows.target) * shares]
    information = torch.cat([torch.cat(row, dim=1) for row in blocks])
    return information, origin, origin + 1, lambda: products(shares)


def _pearson(rows: Rows, coef: Tensor, intercept: Tensor, loss: Loss) -> Tensor:
    """The weighted mean (K,) of the squared residuals, each over the variance of its prediction."""
    if isinstance(loss, SquaredLoss) and not rows.is_sparse:
        return moments_of(rows).target_errors(coef, intercept)
    total = torch.zeros_like(intercept)
    for tile, raw in scores_by_tile(rows, coef[None], intercept[None]):
        truth = rows.target[tile].reshape(raw.shape[2], -1).T
        squares = (truth - loss.link(raw[0])).square_()
        if isinstance(loss, DevianceLoss):
            squares *= raw[0].mul(-loss.power).exp_()
        total += squares @ rows.weights[tile]
    return total / rows.weights.sum()
