"""Stochastic gradient descent, for H candidates on one table.

With no learning rate, dense columns are standardised, and sparse ones of unusual size divided by
their largest value. A step is the inverse of about the most that its batch can curve in any
direction.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.core.devices import CPU
from torchml.core.progress import Progress
from torchml.core.random import centred_uniform, draw, shuffled
from torchml.core.sparse import Matrix, Sparse, side_by_side, squared_lengths
from torchml.core.tensors import product, stack_padded
from torchml.linear.datafits.moments import check_squarable
from torchml.linear.estimators.fitted import raw_scores
from torchml.linear.penalties import ElasticNetPenalty
from torchml.linear.solvers.gradient_descent import BLOWN_UP, Descended, Stepping
from torchml.losses import Loss, SquaredLoss

# The rate is quartered after each pass that gains less than this share of the objective, so often.
_LEAST_GAIN, _CUTS = 1e-4, 4
_POWER_STEPS = 16
# Counts of words and the like, within this factor of 1, are learned sooner as they are.
_USUAL_SIZE = 32


def spread_of(rows: Rows) -> Tensor:
    """Each column's mean, variance and, if the rows are sparse, largest size, as (3, D)."""
    features = rows.features()
    mean, variance = mean_and_variance(features, rows.weights)
    check_squarable(variance)
    peak = torch.zeros_like(mean)
    if isinstance(features, Sparse):
        peak.scatter_reduce_(0, features.columns.long(), features.values.abs().double(), "amax")
    return torch.stack([mean, variance, peak])


def pooled(old: Tensor, new: Tensor, share: float) -> Tensor:
    """The spread of two sets of rows, of which the ``new`` has ``share`` of the weight."""
    mean, variance = old[:2].lerp(new[:2], share)
    between = share * (1 - share) * (new[0] - old[0]) ** 2
    return torch.stack([mean, variance + between, old[2].maximum(new[2])])


def units_of(spread: Tensor, is_sparse: bool, options: Stepping) -> tuple[Tensor, Tensor]:
    """The origins and scales (D,) in which steps are taken."""
    mean, variance, peak = spread
    if options.rate is not None:
        return torch.zeros_like(mean), torch.ones_like(mean)
    if is_sparse:
        is_odd = (peak > _USUAL_SIZE) | ((peak > 0) & (peak < 1 / _USUAL_SIZE))
        return torch.zeros_like(mean), peak.where(is_odd, 1)
    if options.fit_intercept:
        return mean, scale_of(variance)
    return torch.zeros_like(mean), scale_of(variance + mean**2)


@dataclass(frozen=True)
class MiniBatches:
    rows: Rows
    loss: Loss
    strengths: Tensor  # (H, 2)
    options: Stepping
    size: int | None
    key: int
    mean: Tensor  # (D,)
    scale: Tensor  # (D,)

    def start(self) -> tuple[Tensor, Tensor]:
        """Coefficients (H, K, D) and intercepts (H, K)."""
        coef = self.mean.new_zeros(len(self.strengths), self.loss.outputs, self.rows.width)
        is_centred = self.options.rate is None and self.options.fit_intercept
        is_centred &= isinstance(self.loss, SquaredLoss)
        baseline = self.loss.baseline(self.rows.target, self.rows.weights)
        return coef, coef[..., 0] + baseline * is_centred

    def objective(self, coef: Tensor, intercept: Tensor) -> Tensor:
        rows, (l1, l2) = self.rows, self.strengths.T[..., None]
        losses = self.loss.value(raw_scores(rows.features(), coef, intercept), rows.target)
        penalty = ElasticNetPenalty(l1, l2).value(coef.flatten(1))
        return losses @ rows.weights / rows.weights.sum() + penalty

    def fit(self, progress: Progress) -> Descended:
        coef, intercept = self.start()
        curve = [self.objective(coef, intercept)]
        cuts, steps = torch.zeros_like(curve[0]), torch.zeros_like(curve[0]).long()
        going, lowest, least_gain = cuts == 0, curve[0], max(_LEAST_GAIN, self.options.tol)
        # A pass of few steps is noisy, so it takes several that gain nothing.
        patience, waited = min(5, -(-100 // len(self._batches))), torch.zeros_like(steps)
        for number in range(self.options.most):
            moved = self.take_pass(coef, intercept, number, 0.25**cuts)
            curve.append(self.objective(*moved))
            taken = going & curve[-1].isfinite()
            coef = moved[0].where(taken[:, None, None], coef)
            intercept = moved[1].where(taken[:, None], intercept)
            waited = (waited + 1) * (lowest - curve[-1] <= least_gain * lowest + 1e-12 * curve[0])
            cuts += going & (waited == patience)
            waited, lowest = waited % patience, lowest.fmin(curve[-1])
            steps += going
            going &= (cuts < _CUTS) & (curve[-1] <= BLOWN_UP * curve[0])
            progress(float(cuts.mean()) / _CUTS)
            if not going.any():
                break
        return Descended(coef, intercept, torch.stack(curve, 1), steps, cuts >= _CUTS)

    def take_pass(
        self, coef: Tensor, intercept: Tensor, number: int, shares: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Step once through the shuffled rows, at ``shares`` (H,) of the rate."""
        bias = intercept[..., None] + product(coef, self.mean[:, None])
        weights, shares = torch.cat([coef * self.scale, bias], dim=2), shares[:, None, None]
        per_unit = torch.nn.functional.pad(1 / self.scale, (0, 1))
        l1, l2 = self.strengths.T[..., None, None] * per_unit
        least = (-l1).masked_fill((per_unit > 0) & self.options.positive, -torch.inf)
        has_l1, has_l2, l2 = bool(least.any()), bool(l2.any()), l2 * per_unit
        batches = self._batches
        for place in shuffled(draw(self.key, number + 1), len(batches), CPU).tolist():
            some, columns, truth, share, rate = batches[place]
            raw, step = _times(weights.flatten(0, 1), columns, some), shares * rate
            slopes = self.loss.gradient(raw.view(*coef.shape[:2], -1), truth).mul_(share)
            gradient = _times(slopes.flatten(0, 1), some, columns)
            weights.addcmul_(gradient.view(weights.shape), step, value=-1)
            if has_l1:
                weights -= weights.clamp(step * least, step * l1)
            if has_l2:
                weights /= 1 + step * l2
        coef = weights[..., :-1] / self.scale
        return coef, weights[..., -1] - coef @ self.mean

    @cached_property
    def _batches(self) -> list[tuple[Any, ...]]:
        """Each one's rows, with a last column for the intercept, their transpose, targets, shares
        and rate. The rows are dealt out once, and each pass takes the batches in a new order."""
        count, device = len(self.rows), self.mean.device
        rows = self.rows.part(shuffled(draw(self.key, 0), count, device))
        size = min(count, self.size or min(1024, max(8, count // 128)))
        shares, batches = rows.weights / (rows.weights.mean() * size), list[Any]()
        for batch in (slice(first, first + size) for first in range(0, count, size)):
            some, share = rows.features(batch), shares[batch]
            ones = share.new_full((len(share), 1), self.options.fit_intercept)
            if isinstance(some, Tensor):
                some = torch.cat([(some - self.mean).div_(self.scale), ones], dim=1)
                batches.append((some, some.T, rows.target[batch], share))
            else:
                some = some.with_values(some.values / self.scale[some.columns])
                some = side_by_side([some, ones], True)
                batches.append((some, Sparse.of(some).transposed(), rows.target[batch], share))
        rates = [self.options.rate] * len(batches) if self.options.rate else self._rates(batches)
        return [(*batch, rate) for batch, rate in zip(batches, rates, strict=True)]

    def _rates(self, batches: list[tuple[Any, ...]]) -> list[float]:
        """A batch curves by no more than its trace, and by little more than the whole table does,
        unless it holds an extreme row."""
        vector = 1 + centred_uniform(0, (1, self.rows.width + 1), self.mean.device).double()
        for some, columns, _, share in islice(cycle(batches[:-1] or batches), _POWER_STEPS):
            vector = vector / vector.norm().clamp(min=1e-300)
            vector = _times(_times(vector, columns, some) * share, some, columns)
        lengths = stack_padded([squared_lengths(some) * share for some, _, _, share in batches])
        curvature = lengths.sum(1).minimum(vector.norm() + 2 * lengths.amax(1)).clamp_(min=1)
        return ((1 if isinstance(self.loss, SquaredLoss) else 2) / curvature).tolist()


def _times(vectors: Tensor, matrix: Any, transposed: Matrix) -> Tensor:
    if isinstance(transposed, Sparse):
        return ops.multiply_sparse(transposed, vectors.T).T.contiguous()
    return vectors @ matrix
