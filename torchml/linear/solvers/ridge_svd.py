"""Ridge at every strength, and its leave-one-out residuals, from one SVD of a fold."""

from dataclasses import dataclass

import scipy.linalg
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import to_numpy, to_tensor
from torchml.linear.datafits.design import design_of
from torchml.linear.datafits.moments import moments_of, tiles_of

# The usual SVD keeps about seven digits of a singular value this far below the largest.
_FAR_APART = 1e-9
_FULL_LEVERAGE = 1e-9  # a row whose leverage is this near 1 is fitted exactly by least squares


@dataclass(frozen=True)
class RidgeSVD:
    """The SVD of the centred features, each row times the root of its weight. R is their rank."""

    mean: Tensor  # (D,)
    offset: Tensor  # (K,) the targets' means
    values: Tensor  # (R,)
    right: Tensor  # (R, D)
    projections: Tensor  # (K, R) the targets on the left singular vectors
    residual_squares: Tensor  # (K,) the sum of squares that no coefficients explain

    @classmethod
    def of(cls, rows: Rows, centre: bool) -> "RidgeSVD":
        """Decompose ``rows``. The rank is judged in standardised units, so tiny columns count."""
        total, width = rows.weights.sum(), rows.width
        if width <= len(rows):
            means, scale, products = moments_of(rows).standardised(width, centre)
            mean, offset, squares = means[:width], means[width:], products.diagonal()[width:]
            sizes, axes = _eigen(products[:width, :width])
            root, projections = (axes * sizes).T * scale, products[width:, :width] @ axes / sizes
        else:
            design = design_of(rows, centre, width, ones=False)
            target = rows.target.reshape(len(rows), -1)
            mean, offset = design.mean, design.row_weights @ target * centre
            columns = design.columns * design.row_weights.sqrt()
            target = (target - offset).T * design.row_weights.sqrt()
            axes, squares = _eigen(columns.T @ columns)[1], target.square().sum(1)
            root, projections = (columns @ axes * design.scale[:, None]).T, target @ axes
        residual_squares = (squares - projections.square().sum(1)).clamp(min=0) * total
        right, values, left = _svd(root.T)
        return cls(
            mean,
            offset,
            values * total.sqrt(),
            right.T,
            projections @ left.T * total.sqrt(),
            residual_squares,
        )

    def ridge(self, alphas: Tensor) -> tuple[Tensor, Tensor]:
        """The coefficients (H, K, D) and intercepts (H, K) at the strengths ``alphas`` (H,)."""
        coef = (
            self.projections * self.values / (self.values**2 + alphas[:, None, None])
        ) @ self.right
        return coef, self.offset - coef @ self.mean

    def leave_one_out_residuals(self, rows: Rows, alphas: Tensor, centre: bool) -> Tensor:
        """Each row's residual (H, K, N) under Ridge fitted to all the other rows."""
        parts, total = [], float(rows.weights.sum())
        for features, target, weights in tiles_of(rows):
            mean, offset, values, right, projections, strengths = (
                part.to(features.device)
                for part in (
                    self.mean,
                    self.offset,
                    self.values,
                    self.right,
                    self.projections,
                    alphas,
                )
            )
            # Residual and divisor are least squares' plus the penalty's part, so nothing cancels.
            left = (right / values[:, None]) @ (features - mean).T
            shrinkage = strengths[:, None] / (values**2 + strengths[:, None])
            residuals, squares = (target - offset).T - projections @ left, left.square() * weights
            divisor = 1 - weights * (centre / total) - squares.sum(0)  # 1 - leverage
            is_inexact = divisor > _FULL_LEVERAGE
            residuals, divisor = residuals * is_inexact, divisor * is_inexact
            for tile in slices(
                len(weights), 8 * projections.shape[0] * len(alphas), tile_bytes(left.device)
            ):
                shrunk = residuals[:, tile] + (projections * shrinkage[:, None]) @ left[:, tile]
                parts.append(shrunk.div_((divisor[tile] + shrinkage @ squares[:, tile])[:, None]))
        return torch.cat([part.to(alphas.device) for part in parts], dim=2)


def _svd(tall: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The thin SVD.

    Where the rows' scales are far apart, only a slower way keeps the small values: QR iteration on
    a triangle that is ordered from large to small.
    """
    left, values, right = torch.linalg.svd(tall, full_matrices=False)
    if not len(values) or values[-1] > _FAR_APART * values[0]:
        return left, values, right
    order = tall.norm(dim=1).argsort(descending=True)
    span, triangle, pivots = scipy.linalg.qr(to_numpy(tall[order]), mode="economic", pivoting=True)
    u, sizes, vt = scipy.linalg.svd(triangle.T, lapack_driver="gesvd")
    parts = span @ vt.T, sizes, u[pivots.argsort()].T
    left, values, right = (to_tensor(part, tall.device) for part in parts)
    return left[order.argsort()], values, right


def _eigen(gram: Tensor) -> tuple[Tensor, Tensor]:
    """The roots of the eigenvalues that are not rounding, and their vectors."""
    values, vectors = torch.linalg.eigh(gram)
    first = int((values <= values[-1] * 2**-52 * max(64, len(values))).sum())
    return values[first:].sqrt(), vectors[:, first:]
