"""The means and centred products that squared-error models need of their rows."""

from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from torchml.base.rows import Rows
from torchml.core.devices import slices, tile_bytes
from torchml.core.errors import InputError

_LEAST_TILE_ROWS = 512
_LEAST_STRIP = 56


@dataclass(frozen=True)
class Moments:
    """Of the D features and, last, the target. Sums of parts never subtract, so nothing cancels."""

    weight: Tensor  # ()
    mean: Tensor  # (D + 1,)
    scatter: Tensor  # (D + 1, D + 1) weighted sum of centred products

    def __add__(self, other: "Moments") -> "Moments":
        weight, apart = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight.clamp(min=1e-300)
        between = torch.outer(apart * (self.weight * share), apart)
        return Moments(
            weight, self.mean + apart * share, between.add_(self.scatter + other.scatter)
        )

    def mean_squared_error(self, coef: Tensor, intercept: Tensor) -> Tensor:
        """Of the predictions of ``coef`` (H, D) and ``intercept`` (H,) on these rows."""
        residual = torch.nn.functional.pad(coef, (0, 1), value=-1)
        spread = ((residual @ self.scatter) * residual).sum(1) / self.weight
        return spread.clamp(min=0) + (residual @ self.mean + intercept) ** 2


def moments_of(rows: Rows) -> Moments:
    if rows.parts:
        return reduce(Moments.__add__, map(moments_of, rows.parts))
    return rows.remember("moments", lambda: _sum_rows(rows))


def check_squarable(squares: Tensor) -> None:
    wrong = ~squares.isfinite()
    if wrong.any():
        raise InputError(
            f"Column {int(wrong.byte().argmax())} holds values too large to square. Rescale it."
        )


def _sum_rows(rows: Rows) -> Moments:
    row_bytes = 8 * (rows.width + 1)
    budget = max(tile_bytes(rows.source.device), _LEAST_TILE_ROWS * row_bytes)
    tiles = slices(len(rows), row_bytes, budget)
    moments = reduce(Moments.__add__, (_sum_tile(rows, tile) for tile in tiles))
    check_squarable(moments.scatter.diagonal())
    return moments


def _sum_tile(rows: Rows, tile: slice) -> Moments:
    weights = rows.weights[tile]
    block = torch.cat([rows.features(tile), rows.target[tile, None]], dim=1)
    # Measured from one of its own rows, a constant column is exactly zero.
    origin = block[0].clone()
    block -= origin
    shift = weights @ block / weights.sum().clamp(min=1e-300)
    block -= shift
    if rows.is_weighted:
        block *= weights.sqrt()[:, None]
    return Moments(weights.sum(), origin + shift, _products(block))


def _products(block: Tensor) -> Tensor:
    """``block.T @ block``. It is symmetric, so most of the lower half need not be computed."""
    width = block.shape[1]
    upper = block.new_zeros(width, width)
    for strip in slices(width, 1, max(_LEAST_STRIP, width // 6)):
        upper[strip, strip.start :] = block[:, strip].T @ block[:, strip.start :]
    return upper.triu() + upper.triu(1).T
