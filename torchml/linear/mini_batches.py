"""Stochastic gradient descent, for H candidates on one table.

With no learning rate, dense columns are standardised, and a step is the inverse of the trace of
its batch's Hessian, since no direction curves by more than that.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchml import ops
from torchml.base.rows import Rows
from torchml.base.standardising import mean_and_variance, scale_of
from torchml.core.devices import tile_bytes
from torchml.core.progress import Progress
from torchml.core.random import draw, shuffled
from torchml.core.sparse import Matrix, Sparse, side_by_side
from torchml.core.tensors import product
from torchml.linear.descent import BLOWN_UP, Descended, Stepping
from torchml.linear.fits import raw_scores
from torchml.linear.penalties import ElasticNetPenalty
from torchml.losses import Loss, SquaredLoss

# The rate is halved after each pass that gains less than this share of the objective, so often.
_LEAST_GAIN, _HALVINGS = 1e-4, 6


def units_of(rows: Rows, options: Stepping) -> tuple[Tensor, Tensor]:
    """The means and scales (D,) by which the columns are standardised for steps."""
    if options.rate is not None or rows.is_sparse:
        return rows.weights.new_zeros(rows.width), rows.weights.new_ones(rows.width)
    mean, variance = mean_and_variance(rows.features(), rows.weights)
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
        halvings, steps = torch.zeros_like(curve[0]), torch.zeros_like(curve[0]).long()
        going, least_gain = halvings == 0, max(_LEAST_GAIN, self.options.tol)
        for number in range(self.options.most):
            moved = self.take_pass(coef, intercept, number, 0.5**halvings)
            curve.append(self.objective(*moved))
            taken = going & curve[-1].isfinite()
            coef = moved[0].where(taken[:, None, None], coef)
            intercept = moved[1].where(taken[:, None], intercept)
            halvings += going & (curve[-2] - curve[-1] <= least_gain * curve[-2] + 1e-12 * curve[0])
            steps += going
            going &= (halvings < _HALVINGS) & (curve[-1] <= BLOWN_UP * curve[0])
            progress(float(halvings.mean()) / _HALVINGS)
            if not going.any():
                break
        return Descended(coef, intercept, torch.stack(curve, 1), steps, halvings >= _HALVINGS)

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
        rows = self.rows.part(shuffled(draw(self.key, number), len(self.rows), coef.device))
        size, typical = self.size or min(1024, max(8, len(rows) // 128)), rows.weights.mean()
        bound = 1 if isinstance(self.loss, SquaredLoss) else 0.5
        for start in range(0, len(rows), tall := size * self._batches_at_once(size)):
            tile = slice(start, start + tall)
            features, lengths = self._standardised(rows.features(tile))
            target, own = rows.target[tile], rows.weights[tile] / (typical * min(size, len(rows)))
            for batch in (slice(first, first + size) for first in range(0, len(own), size)):
                some, share = features[batch], own[batch]
                rate = self.options.rate or 1 / (bound * lengths[batch] @ share).clamp(min=bound)
                raw = ops.multiply(some, weights.flatten(0, 1).T).T.unflatten(0, coef.shape[:2])
                slopes = self.loss.gradient(raw, target[batch]).mul_(share).flatten(0, 1)
                columns = some.transposed() if isinstance(some, Sparse) else some.T
                gradient, step = ops.multiply(columns, slopes.T).T, shares * rate
                weights.addcmul_(gradient.reshape(weights.shape), step, value=-1)
                if has_l1:
                    weights -= weights.clamp(step * least, step * l1)
                if has_l2:
                    weights /= 1 + step * l2
        coef = weights[..., :-1] / self.scale
        return coef, weights[..., -1] - coef @ self.mean

    def _batches_at_once(self, size: int) -> int:
        row_bytes = 8 * (self.rows.stored_width + 1)
        return max(1, tile_bytes(self.mean.device) // (row_bytes * size))

    def _standardised(self, features: Matrix) -> tuple[Matrix, Tensor]:
        """With a last column for the intercept, and each row's squared length."""
        ones = self.mean.new_full((len(features), 1), self.options.fit_intercept)
        if isinstance(features, Tensor):
            features = torch.cat([(features - self.mean).div_(self.scale), ones], dim=1)
            return features, features.square().sum(1)
        features = side_by_side([features.with_values(features.values.double()), ones], True)
        assert isinstance(features, Sparse)
        return features, features.row_sums(features.values.square())
