"""Stochastic gradient descent, for H candidates on one table.

With no learning rate, dense columns are standardised, and sparse ones of unusual size divided by
their largest value. A step's length is about the inverse of its mini-batch's greatest curvature.
"""

import math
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
from torchml.core.progress import Steps
from torchml.core.random import centred_uniform, draw, shuffled
from torchml.core.sparse import Matrix, Sparse, side_by_side, squared_lengths
from torchml.core.tensors import product, stack_padded
from torchml.linear.datafits.linear_predictor import raw_scores
from torchml.linear.datafits.moments import check_squarable
from torchml.linear.penalties import ElasticNetPenalty
from torchml.linear.solvers.gradient_descent import (
    DIVERGENCE_FACTOR,
    DescentOptions,
    DescentResult,
    WarmStart,
    kept_steps,
)
from torchml.losses import Loss, SquaredLoss

# Plain epochs end when they gain less than this share of the objective: the rest is their noise.
_MIN_GAIN = 1e-4
# The fit ends when the last tenth of its epochs has moved the objective by less than this share.
# A given rate sees the columns unscaled, where a small gain can hide a long way to go.
_LAST_GAIN, _LAST_GAIN_AT_GIVEN_RATE, _WINDOWS = 1e-4, 1e-7, 10
_CUT = 0.25  # of the rate, when it is too high to gain any more
# An epoch of few steps is noisy, so a stall lasts about so many steps, or at most so many epochs.
_PATIENCE_STEPS, _PATIENCE_EPOCHS = 100, 5
# By default an epoch has this many mini-batches, of a size between the next two.
_BATCHES, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 128, 8, 1024
_POWER_STEPS = 16  # of the power iteration that estimates the table's greatest curvature
# Counts of words and the like, within this factor of 1, are learned sooner as they are.
_USUAL_SIZE = 32


def column_statistics(rows: Rows) -> Tensor:
    """Each column's mean, variance and, if the rows are sparse, largest size, as (3, D)."""
    features = rows.features()
    mean, variance = mean_and_variance(features, rows.weights)
    check_squarable(variance)
    max_abs = torch.zeros_like(mean)
    if isinstance(features, Sparse):
        max_abs.scatter_reduce_(0, features.columns.long(), features.values.abs().double(), "amax")
    return torch.stack([mean, variance, max_abs])


def pooled_statistics(old: Tensor, new: Tensor, share: float) -> Tensor:
    """The column statistics of two sets of rows, of which ``new`` has ``share`` of the weight."""
    mean, variance = old[:2].lerp(new[:2], share)
    between = share * (1 - share) * (new[0] - old[0]) ** 2
    return torch.stack([mean, variance + between, old[2].maximum(new[2])])


def standardisation(
    statistics: Tensor, is_sparse: bool, options: DescentOptions
) -> tuple[Tensor, Tensor]:
    """The origins and scales (D,) in which steps are taken."""
    mean, variance, max_abs = statistics
    if options.learning_rate is not None:
        return torch.zeros_like(mean), torch.ones_like(mean)
    if is_sparse:
        is_unusual = (max_abs > _USUAL_SIZE) | ((max_abs > 0) & (max_abs < 1 / _USUAL_SIZE))
        return torch.zeros_like(mean), max_abs.where(is_unusual, 1)
    if options.fit_intercept:
        return mean, scale_of(variance)
    return torch.zeros_like(mean), scale_of(variance + mean**2)


@dataclass(frozen=True)
class _MiniBatch:
    features: Any  # (n, D + 1) dense or sparse, with a last column for the intercept
    transposed: Any
    target: Tensor  # (n,)
    row_weights: Tensor  # (n,)

    def scores(self, weights: Tensor) -> Tensor:
        """The raw scores (·, n) of ``weights`` (·, D + 1)."""
        return _times(weights, self.transposed, self.features)

    def gradient(self, slopes: Tensor) -> Tensor:
        """The gradient (·, D + 1), given the ``slopes`` (·, n) of the loss, which it overwrites."""
        return _times(slopes.mul_(self.row_weights), self.features, self.transposed)


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent on ``rows``, in steps on ``(feature - mean) / scale``."""

    rows: Rows
    loss: Loss
    strengths: Tensor  # (H, 2)
    options: DescentOptions
    batch_size: int | None
    seed: int
    mean: Tensor  # (D,)
    scale: Tensor  # (D,)

    def start(self) -> tuple[Tensor, Tensor]:
        """The initial coefficients (H, K, D) and intercepts (H, K)."""
        coef = self.mean.new_zeros(len(self.strengths), self.loss.outputs, self.rows.width)
        is_centred = self.options.learning_rate is None and self.options.fit_intercept
        is_centred &= isinstance(self.loss, SquaredLoss)
        baseline = self.loss.baseline(self.rows.target, self.rows.weights)
        return coef, coef[..., 0] + baseline * is_centred

    def objective(self, coef: Tensor, intercept: Tensor) -> Tensor:
        """The mean loss on all rows plus the penalty (H,)."""
        rows, (l1, l2) = self.rows, self.strengths.T[..., None]
        losses = self.loss.value(raw_scores(rows.features(), coef, intercept), rows.target)
        penalty = ElasticNetPenalty(l1, l2).value(coef.flatten(1))
        return losses @ rows.weights / rows.weights.sum() + penalty

    def fit(self, warm: WarmStart | None = None) -> Steps[DescentResult]:
        """Run plain epochs until they stop gaining, and then corrected ones until those do."""
        coef, intercept = self.start()
        if warm:
            coef, intercept = warm.coef.expand_as(coef), warm.intercept.expand_as(intercept)
        curve, visited = [self.objective(coef, intercept)], []
        lowest, factors = curve[0], torch.ones_like(curve[0])
        steps, waited, corrected = (torch.zeros_like(lowest).long() for _ in range(3))
        running, converged, is_corrected = steps == 0, steps > 0, steps > 0
        patience = min(_PATIENCE_EPOCHS, math.ceil(_PATIENCE_STEPS / len(self._batches)))
        rounding, tol = 1e-12 * curve[0], self.options.tol
        last_gain = max(tol, _LAST_GAIN_AT_GIVEN_RATE if self.options.learning_rate else _LAST_GAIN)
        for number in range(self.options.max_iter):
            moved = self.epoch(
                coef, intercept, number + (warm.steps if warm else 0), factors, is_corrected
            )
            curve.append(self.objective(*moved))
            accepted = running & curve[-1].isfinite()
            coef = moved[0].where(accepted[:, None, None], coef)
            intercept = moved[1].where(accepted[:, None], intercept)
            if number < kept_steps(coef):
                visited.append(torch.cat([intercept[..., None], coef], dim=2))
            steps, corrected = steps + running, corrected + is_corrected
            window = max(2, patience, number // _WINDOWS)
            recent, slack = torch.stack(curve[-window - 1 :]), last_gain * lowest
            is_flat = recent.amax(0) - recent.amin(0) <= slack + rounding
            converged |= running & is_flat & (corrected >= window)
            waited = (waited + 1) * (lowest - curve[-1] <= max(_MIN_GAIN, tol) * lowest + rounding)
            has_stalled = ~is_corrected & (waited >= patience)
            has_risen = is_corrected & (curve[-1] - curve[-2] > slack / 2 + rounding)
            factors = (factors * _CUT).where(has_risen, factors)
            is_corrected, lowest = is_corrected | has_stalled, lowest.fmin(curve[-1])
            running &= ~converged & (curve[-1] <= DIVERGENCE_FACTOR * curve[0])
            yield float(is_corrected.double().mean() + converged.double().mean()) / 2
            if not running.any():
                break
        curves = torch.stack(curve, 1), torch.stack(visited, 1)
        return DescentResult(coef, intercept, curves[0], steps, converged, curves[1], factors)

    def epoch(
        self,
        coef: Tensor,
        intercept: Tensor,
        number: int,
        factors: Tensor,
        is_corrected: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Step once through the shuffled rows, at ``factors`` (H,) times the rate.

        Where ``is_corrected`` (H,), a step is rid of its mini-batch's noise, as that was at the
        start of the epoch (SVRG; Johnson and Zhang, 2013).
        """
        bias = intercept[..., None] + product(coef, self.mean[:, None])
        weights, factors = torch.cat([coef * self.scale, bias], dim=2), factors[:, None, None]
        inverse_scale = torch.nn.functional.pad(1 / self.scale, (0, 1))
        l1, l2 = self.strengths.T[..., None, None] * inverse_scale
        lower = (-l1).masked_fill((inverse_scale > 0) & self.options.positive, -torch.inf)
        has_l1, has_l2, l2 = bool(lower.any()), bool(l2.any()), l2 * inverse_scale
        anchors, mean_gradient = list[Tensor](), None
        if is_corrected is not None and is_corrected.any():
            anchors = [self._slopes(batch, weights) for batch in self._batches]
            anchors = [slopes * is_corrected[:, None, None] for slopes in anchors]
            pairs = zip(self._batches, anchors, strict=True)
            total = sum(batch.gradient(slopes.flatten(0, 1).clone()) for batch, slopes in pairs)
            mean_gradient = total * (len(self._batches[0].target) / len(self.rows))
        for index in shuffled(draw(self.seed, number + 1), len(self._batches), CPU).tolist():
            batch, step = self._batches[index], factors * self._rates[index]
            slopes = self._slopes(batch, weights)
            if mean_gradient is None:
                gradient = batch.gradient(slopes.flatten(0, 1))
            else:
                gradient = batch.gradient((slopes - anchors[index]).flatten(0, 1)) + mean_gradient
            weights.addcmul_(gradient.view(weights.shape), step, value=-1)
            if has_l1:
                weights -= weights.clamp(step * lower, step * l1)
            if has_l2:
                weights /= 1 + step * l2
        coef = weights[..., :-1] / self.scale
        return coef, weights[..., -1] - coef @ self.mean

    def _slopes(self, batch: _MiniBatch, weights: Tensor) -> Tensor:
        """The slope of the loss (H, K, n) at each row's raw scores."""
        raw = batch.scores(weights.flatten(0, 1)).view(*weights.shape[:2], -1)
        return self.loss.gradient(raw, batch.target)

    @cached_property
    def _batches(self) -> list[_MiniBatch]:
        """The rows, dealt out once. Each epoch takes the mini-batches in a new order."""
        count, device = len(self.rows), self.mean.device
        rows = self.rows.part(shuffled(draw(self.seed, 0), count, device))
        default = min(_MAX_BATCH_SIZE, max(_MIN_BATCH_SIZE, count // _BATCHES))
        size = min(count, self.batch_size or default)
        row_weights, batches = rows.weights / (rows.weights.mean() * size), []
        for part in (slice(first, first + size) for first in range(0, count, size)):
            features, target = rows.features(part), rows.target[part]
            ones = row_weights.new_full((len(target), 1), self.options.fit_intercept)
            if isinstance(features, Tensor):
                features = torch.cat([(features - self.mean).div_(self.scale), ones], dim=1)
                transposed: Matrix = features.T
            else:
                scaled = features.with_values(features.values / self.scale[features.columns])
                features = side_by_side([scaled, ones], True)
                transposed = Sparse.of(features).transposed()
            batches.append(_MiniBatch(features, transposed, target, row_weights[part]))
        return batches

    @cached_property
    def _rates(self) -> list[float]:
        """The learning rate of each mini-batch.

        Its curvature is at most its trace, and little more than the whole table's unless it holds
        an extreme row.
        """
        batches = self._batches
        if self.options.learning_rate:
            return [self.options.learning_rate] * len(batches)
        vector = 1 + centred_uniform(0, (1, self.rows.width + 1), self.mean.device).double()
        for batch in islice(cycle(batches[:-1] or batches), _POWER_STEPS):
            vector = batch.gradient(batch.scores(vector / vector.norm().clamp(min=1e-300)))
        lengths = stack_padded([squared_lengths(b.features) * b.row_weights for b in batches])
        curvature = lengths.sum(1).minimum(vector.norm() + 2 * lengths.amax(1)).clamp_(min=1)
        return ((1 if isinstance(self.loss, SquaredLoss) else 2) / curvature).tolist()


def _times(vectors: Tensor, matrix: Any, transposed: Matrix) -> Tensor:
    if isinstance(transposed, Sparse):
        return ops.multiply_sparse(transposed, vectors.T).T.contiguous()
    return vectors @ matrix
