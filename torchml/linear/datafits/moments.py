"""Means and centred products: the sufficient statistics of squared error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce

import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.data.standardising import scale_of
from torchml.core import processes
from torchml.core.devices import slices, tile_bytes, tile_device
from torchml.core.errors import InputError
from torchml.core.tensors import stack_padded

# No P x P matrix is formed for more coefficients than this.
MAX_GRAM_SIZE = 4096
# Matrix products are inefficient on fewer rows, or on a narrower strip of columns, than these.
_MIN_TILE_ROWS, _MIN_STRIP = 512, 56


@dataclass(frozen=True)
class Moments:
    """The weighted moments of the D features and then the targets.

    Those of disjoint rows add up. They are never subtracted, so nothing cancels.
    """

    weight: Tensor  # ()
    mean: Tensor  # (D + 1,)
    scatter: Tensor  # (D + 1, D + 1) weighted sum of centred products

    def __add__(self, other: "Moments") -> "Moments":
        weight, delta = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight.clamp(min=1e-300)
        between = torch.outer(delta * (self.weight * share), delta)
        return Moments(
            weight, self.mean + delta * share, between.add_(self.scatter + other.scatter)
        )

    def select(self, indices: Tensor) -> "Moments":
        """The moments of the columns at ``indices`` alone."""
        return Moments(self.weight, self.mean[indices], self.scatter[indices[:, None], indices])

    def standardised(self, width: int, centre: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The means, the scales of the ``width`` features, and the mean products in those units."""
        mean, products = self.mean, self.scatter / self.weight
        if not centre:
            mean, products = torch.zeros_like(mean), products.addr_(mean, mean)
        scale = scale_of(products.diagonal()[:width])
        products[:width] /= scale[:, None]
        products[:, :width] /= scale
        return mean, scale, products

    def mean_squared_error(self, coef: Tensor, intercept: Tensor) -> Tensor:
        """The error (H,) on these rows of the models ``coef`` (H, D) and ``intercept`` (H,)."""
        return self._mean_square(torch.nn.functional.pad(coef, (0, 1), value=-1), intercept)

    def target_errors(self, coef: Tensor, intercept: Tensor) -> Tensor:
        """The same error (K,) of one model for each target, ``coef`` (K, D)."""
        targets = torch.eye(len(coef), dtype=coef.dtype, device=coef.device)
        return self._mean_square(torch.cat([coef, -targets], dim=1), intercept)

    def _mean_square(self, residual: Tensor, intercept: Tensor) -> Tensor:
        variance = ((residual @ self.scatter) * residual).sum(1) / self.weight
        return variance.clamp(min=0) + (residual @ self.mean + intercept) ** 2


def has_gram(rows: int, width: int) -> bool:
    """Whether a Gram matrix is cheaper to work with than the rows."""
    return width <= min(2 * rows, MAX_GRAM_SIZE)


def moments_of(rows: Rows) -> Moments:
    """The moments of ``rows``. Each part that folds share is summed only once."""
    return moments_of_all([rows])[0]


def moments_of_all(folds: Sequence[Rows]) -> list[Moments]:
    """The moments of each fold, with one check of them all."""
    found = list(map(_unchecked_moments, folds))

    @cache
    def check() -> None:
        check_squarable(stack_padded([own.scatter.diagonal() for own in found]).amax(0))

    for rows in folds:
        rows.remember("squarable", check)
    return found


def _unchecked_moments(rows: Rows) -> Moments:
    if rows.parts:
        return reduce(Moments.__add__, map(_unchecked_moments, rows.parts))
    return rows.remember("moments", lambda: _sum_rows(rows))


def tiles_of(rows: Rows) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Features (n, D), targets (n, K) and weights (n,), a tile at a time, where they are used."""
    device, row_bytes = tile_device(rows.target.device), 8 * (rows.width + 1)
    min_bytes = _MIN_TILE_ROWS * row_bytes if device.type == "cpu" else 0
    for tile in slices(len(rows), row_bytes, max(tile_bytes(device), min_bytes)):
        target = rows.target[tile].to(device)
        yield (
            rows.features(tile).to(device),
            target.reshape(len(target), -1),
            rows.weights[tile].to(device),
        )


def check_squarable(squares: Tensor) -> None:
    """Refuse a column whose sum of ``squares`` has overflowed."""
    wrong = ~squares.isfinite()
    if wrong.any():
        raise InputError(
            f"Column {int(wrong.byte().argmax())} holds values too large to square. Rescale it."
        )


def _sum_rows(rows: Rows) -> Moments:
    if len(rows):
        is_weighted = not rows.weights.is_cpu or rows.is_weighted  # to ask a GPU is to wait
        local = reduce(Moments.__add__, (_sum_tile(*t, is_weighted) for t in tiles_of(rows)))
    else:
        zeros = rows.target.new_zeros(rows.width + 1)
        local = Moments(zeros[0], zeros, zeros.diag())
    total = _with_other_processes(local) if processes.count() > 1 else local
    return Moments(*(part.to(rows.target.device) for part in vars(total).values()))


def _with_other_processes(local: Moments) -> Moments:
    weight = processes.total(local.weight)
    # Measured from one of the means, a constant column stays exactly zero.
    origin = processes.greatest(local.mean.where(local.weight > 0, -torch.inf))
    mean = origin + processes.total((local.mean - origin) * (local.weight / weight))
    delta = local.mean - mean
    return Moments(weight, mean, processes.total(local.scatter.addr(delta * local.weight, delta)))


def _sum_tile(features: Tensor, target: Tensor, weights: Tensor, is_weighted: bool) -> Moments:
    block = torch.cat([features, target], dim=1)
    # Measured from one of its rows, a constant column is exactly zero.
    origin = block[0].clone()
    block -= origin
    shift = weights @ block / weights.sum().clamp(min=1e-300)
    block -= shift
    if is_weighted:
        block *= weights.sqrt()[:, None]
    return Moments(weights.sum(), origin + shift, symmetric_product(block))


def symmetric_product(block: Tensor) -> Tensor:
    """``block.T @ block``. It is symmetric, so most of the lower half need not be computed."""
    width = block.shape[1]
    upper = block.new_zeros(width, width)
    for strip in slices(width, 1, max(_MIN_STRIP, width // 6)):
        upper[strip, strip.start :] = block[:, strip].T @ block[:, strip.start :]
    return upper.triu() + upper.triu(1).T
