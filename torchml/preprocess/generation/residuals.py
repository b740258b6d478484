"""What a model has left unexplained, and how much of it the bins of a feature explain."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torchml.core.tensors import fixed_point_scale

SCREENING_FOLDS = 3  # the fold after these confirms what they find
_PRIOR_ROWS = 5  # a bin's value is drawn towards zero as if by so many more rows
_BENDING_ROWS = 100  # and a curve over ordered bins towards a line
_SUM_BITS = 52  # sums are of integers, so that no order of adding changes them
_TINY = 1e-300


@dataclass(frozen=True)
class Binned:
    """H features as bins."""

    bins: Tensor  # (H, N)
    size: int  # B
    is_ordered: bool = False  # intervals, after a bin for missing values


@dataclass(frozen=True)
class Corrections:
    """For each of H features, a change to the raw predictions: by bin, and by their own size."""

    values: Tensor  # (H, K, B)
    slopes: Tensor  # (H,)
    gains: Tensor  # (H,) the fall in the loss, out of fold


@dataclass(frozen=True)
class Residuals:
    """A model's loss near its out-of-fold predictions, as a quadratic in each row.

    The first ``screening`` rows choose features and learn corrections. The rest only test them.
    """

    raw: Tensor  # (K, N) the predictions, before any link
    residuals: Tensor  # (K, N) the negative gradient, times the weight
    curvature: Tensor  # (N,) the Hessian, times the weight
    weights: Tensor  # (N,)
    fold: Tensor  # (N,) in rising order
    screening: int

    def corrections(self, features: Binned) -> Corrections:
        """The best correction by each of the ``features``.

        The old predictions may shrink to make room. Without that, a feature that says exactly what
        the model has built from many steps would seem to add next to nothing.
        """
        (terms, scale), bins, size = self._terms, features.bins, features.size
        index = bins[:, : self.screening] + size * self.fold[: self.screening]
        sums = terms.new_zeros(len(terms), len(bins), SCREENING_FOLDS * size)
        for total, term in zip(sums, terms, strict=True):
            total.scatter_add_(1, index, term.expand_as(index))
        own = (sums / scale[:, None]).unflatten(2, (SCREENING_FOLDS, size)).permute(2, 1, 0, 3)
        whole, moments = own.sum(0, keepdim=True), self._moments
        total = moments.sum(1, keepdim=True)
        solved = self._solved(
            torch.cat([whole - own, whole]), torch.cat([total - moments, total], 1), features
        )
        values, slopes = (part[:-1] for part in solved)
        curvature, residuals, raw = self._parts(own)
        linear = (residuals * values).sum((2, 3)) + slopes * moments[0]
        square = (values * (curvature * values + 2 * slopes[..., None, None] * raw)).sum((2, 3))
        linear, square = linear.sum(0), (square + slopes.square() * moments[1]).sum(0)
        step = (linear / square.clamp(min=_TINY)).clamp(0, 1)
        values, slopes = (part[-1] for part in solved)
        gains = step * (2 * linear - step * square)
        return Corrections(step[:, None, None] * values, step * slopes, gains)

    def corrected(self, features: Binned, found: Corrections, index: int) -> tuple[Self, Tensor]:
        """The residuals after one feature's correction, and the fall (N,) in each row's loss."""
        change = found.values[index][:, features.bins[index].long()]
        change += found.slopes[index] * self._centred
        gains = (change * (2 * self.residuals - self.curvature * change)).sum(0)
        return self._changed(change).calibrated(), gains

    def loss(self) -> float:
        """The squared residuals of the screening rows, in the units of the gains."""
        rows = slice(self.screening)
        squares = self.residuals[:, rows].square().sum(0) / self.weights[rows]
        return float(squares.sum() * self.weights[rows].sum() / self.curvature[rows].sum())

    def calibrated(self) -> Self:
        """The residuals once the predictions have their best size, which is no feature's gain."""
        covariance, variance = self._moments.sum((1, 2))
        return self._changed(self._centred * covariance / variance.clamp(min=_TINY))

    def _changed(self, change: Tensor) -> Self:
        residuals = self.residuals - self.curvature * change
        return replace(self, raw=self.raw + change, residuals=residuals)

    def _solved(self, sums: Tensor, moments: Tensor, features: Binned) -> tuple[Tensor, Tensor]:
        """The values (F, H, K, B) and slopes (F, H) of least loss, given ``sums`` by bin."""
        curvature, residuals, raw = self._parts(sums)
        row, both = self.curvature[: self.screening].mean(), torch.cat([residuals, raw], 2)
        if features.is_ordered:
            system = torch.diag_embed(curvature[:, :, 0]) + row * _roughness(features.size, row)
            means = torch.linalg.solve_ex(system, both.mT)[0].mT
        else:
            means = both / (curvature + _PRIOR_ROWS * row)
        mean_residuals, mean_raw = means.chunk(2, dim=2)
        covariance = moments[0] - (mean_raw * residuals).sum((2, 3))
        variance = moments[1] - (mean_raw * raw).sum((2, 3))
        slopes = (covariance / variance.clamp(min=_TINY)).clamp(-1, 1)
        return mean_residuals - slopes[..., None, None] * mean_raw, slopes

    def _parts(self, sums: Tensor) -> tuple[Tensor, ...]:
        return sums.split([1, len(self.raw), len(self.raw)], dim=2)

    @cached_property
    def _centred(self) -> Tensor:
        curvature = self.curvature[: self.screening]
        return self.raw - (self.raw[:, : self.screening] @ curvature / curvature.sum())[:, None]

    @cached_property
    def _terms(self) -> tuple[Tensor, Tensor]:
        """What is summed by bin (1 + 2K, screening) as integers, and the scale (·, 1) of those."""
        terms = torch.cat([self.curvature[None], self.residuals, self.curvature * self._centred])
        terms = terms[:, : self.screening]
        scale = fixed_point_scale(terms.abs().sum(1, keepdim=True), _SUM_BITS)
        return (terms * scale).round().long(), scale

    @cached_property
    def _moments(self) -> Tensor:
        """By fold (2, F, 1), the sums of the predictions times the residuals and themselves."""
        terms = torch.stack([self.residuals, self.curvature * self._centred]) * self._centred
        folds = torch.arange(SCREENING_FOLDS, device=self.fold.device)
        return (terms.sum(1) @ (self.fold[:, None] == folds).double())[..., None]


def _roughness(size: int, like: Tensor) -> Tensor:
    """The penalty (B, B), in rows, on the values of ordered bins. The first has no neighbours."""
    identity = torch.eye(size, dtype=like.dtype, device=like.device)
    bends = identity[1:].diff(n=2, dim=0)
    towards_zero = identity / size + identity[0] * identity[:, :1]
    return _BENDING_ROWS * bends.T @ bends + _PRIOR_ROWS * towards_zero
