"""Gradient descent on all rows.

A given learning rate is a step on the coefficients as the user sees them, from zero. With none,
steps are taken in standardised units, and halved whenever one would raise the objective.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchml.core.progress import Steps
from torchml.core.tensors import product, to_tensor
from torchml.linear.datafits.base import Datafit
from torchml.linear.penalties import ElasticNetPenalty
from torchml.linear.solvers.problems import SolverOptions
from torchml.linear.solvers.proximal_gradient import STEPS_PER_CHECK

# A descent is given up once its objective is this many times what it first was.
DIVERGENCE_FACTOR = 1e4
MAX_CURVE_SIZE = 2**19  # of the coefficients that one descent keeps of its steps: 4 MiB


@dataclass(frozen=True)
class DescentOptions(SolverOptions):
    """The options of gradient descent. For the stochastic kind, ``max_iter`` counts epochs."""

    learning_rate: float | None
    fit_intercept: bool


@dataclass(frozen=True)
class DescentResult:
    """Where B descents ended, in the input's units."""

    coef: Tensor  # (B, K, D)
    intercept: Tensor  # (B, K)
    curve: Tensor  # (B, ·) the objective at the start, and after each of a problem's steps
    n_iter: Tensor  # (B,)
    converged: Tensor  # (B,)
    visited: Tensor  # (B, ·, K, 1 + D) the intercepts and coefficients after the first steps
    rate: Tensor  # (B,) the last learning rate, or the factor on it for the stochastic kind

    def ends_above(self, factor: float) -> Tensor:
        """Whether each objective ends at over ``factor`` times its start, or at NaN."""
        return ~(self.curve.gather(1, self.n_iter[:, None])[:, 0] <= factor * self.curve[:, 0])


@dataclass(frozen=True)
class WarmStart:
    """Where an earlier descent ended."""

    coef: Tensor  # (1, K, D)
    intercept: Tensor  # (1, K)
    rate: float | None
    steps: int


def kept_steps(coef: Tensor) -> int:
    """For how many steps the coefficients (·, K, D) are kept."""
    return max(1, MAX_CURVE_SIZE // (coef.shape[1] * (coef.shape[2] + 1)))


def gradient_descent(
    datafit: Datafit, strengths: Tensor, options: DescentOptions, warm: WarmStart | None = None
) -> Steps[DescentResult]:
    """Descend on all folds and candidates, whose ``strengths`` (F, H, 2) are in input units."""
    (folds, candidates), width = strengths.shape[:2], datafit.mean.shape[1]
    on_host = np.arange(folds).repeat(candidates)
    fold = to_tensor(on_host, strengths.device)
    mean, scale, offset = datafit.mean[fold, None], datafit.scale[fold, None], datafit.offset[fold]
    groups, is_adaptive = datafit.groups(on_host, True), options.learning_rate is None
    # The datafit's weights are ``to_standard`` times ours; ours move its intercept by ``shift``.
    to_standard, shift = (torch.ones_like(scale), 0 * mean) if is_adaptive else (scale, mean)
    to_input = (to_standard / scale).expand(-1, datafit.start.shape[1], -1)
    l1, l2 = (strength[:, None] * to_input.flatten(1) for strength in strengths.flatten(0, 1).T)
    penalty = ElasticNetPenalty(l1, l2 * to_input.flatten(1), options.positive)

    def evaluate(weights: Tensor, bias: Tensor) -> list[Tensor]:
        """The point, its objective, and the gradients of its weights and of its bias."""
        centred = bias + product(weights, shift.mT) - offset[:, None, None]
        standard = torch.cat([weights * to_standard, centred], dim=2)[..., : datafit.start.shape[2]]
        loss, gradient = datafit.evaluate(groups, standard.flatten(1))
        gradient = gradient.view(standard.shape)
        bias_gradient = gradient[..., width:].sum(2, keepdim=True)
        if datafit.is_quadratic:  # which leaves out the intercept
            loss, bias_gradient = loss + centred[:, 0, 0] ** 2 / 2, centred
        objective = (loss + penalty.value(weights.flatten(1)))[:, None, None]
        gradient = gradient[..., :width] * to_standard + bias_gradient * shift
        return [weights, bias, objective, gradient, bias_gradient]

    def in_input_units(weights: Tensor, bias: Tensor) -> Tensor:
        """The intercepts and then the coefficients (..., B, K, 1 + D)."""
        coef = weights * to_input
        return torch.cat([bias - (coef * mean).sum(-1, keepdim=True) * is_adaptive, coef], dim=-1)

    zeros = torch.zeros_like(to_input)
    if warm:
        centre = product(warm.coef, mean.mT) * is_adaptive
        point = evaluate(warm.coef / to_input, warm.intercept[..., None] + centre)
    else:
        point = evaluate(zeros, zeros[..., :1] + offset[:, None, None] * is_adaptive)
    curve, abs_tol = [point[2]], datafit.abs_tol[fold, None, None]
    # The first adaptive rate is the inverse of the loss's greatest curvature.
    first_rate = (warm and warm.rate) or (1 if datafit.is_quadratic else 4)
    rate, visited = torch.full_like(abs_tol, options.learning_rate or first_rate), []
    running, converged, n_iter = abs_tol >= 0, abs_tol < 0, torch.zeros_like(abs_tol)
    for step in range(1, options.max_iter + 1):
        weights, bias, objective, gradient, bias_gradient = point
        moved = penalty.prox(weights.flatten(1), gradient.flatten(1), 1 / rate[:, 0])
        trial = evaluate(
            moved.view(weights.shape), bias - rate * bias_gradient * options.fit_intercept
        )
        gain = objective - trial[2]
        too_long = (gain < 0) & is_adaptive
        accepted = running & ~too_long & gain.isfinite()
        point = [new.where(accepted, old) for new, old in zip(trial, point, strict=True)]
        curve.append(objective.where(too_long, trial[2]))
        if step <= kept_steps(zeros):
            visited.append(point[:2])
        rate, n_iter = rate.where(~too_long, rate / 2), n_iter + running
        # Where columns are collinear each step gains little, so as many more are counted on.
        converged |= running & (gain.abs() * step <= options.tol * objective + abs_tol)
        running &= ~converged & (curve[-1] <= DIVERGENCE_FACTOR * curve[0])
        if step % STEPS_PER_CHECK == 0:
            yield step / options.max_iter
            if not running.any():
                break
    last = in_input_units(*point[:2])
    return DescentResult(
        last[..., 1:],
        last[..., 0],
        torch.cat(curve, dim=1)[..., 0],
        n_iter.flatten().long(),
        converged.flatten(),
        in_input_units(*map(torch.stack, zip(*visited, strict=True))).transpose(0, 1),
        rate.flatten(),
    )
