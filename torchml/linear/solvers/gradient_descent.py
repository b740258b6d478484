"""Gradient descent on all rows.

A given learning rate is a step on the coefficients as the user sees them, from zero. With none,
steps are taken in standardised units, and halved whenever one would raise the objective.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core.progress import Progress
from torchml.core.tensors import product
from torchml.linear.datafits.dense import Term
from torchml.linear.penalties import ElasticNetPenalty
from torchml.linear.solvers.proximal_gradient import STEPS_PER_CHECK

# A descent is given up once its objective is this many times what it first was.
BLOWN_UP = 1e4


@dataclass(frozen=True)
class Stepping:
    rate: float | None
    fit_intercept: bool
    positive: bool
    tol: float
    most: int  # steps on all rows, or passes through them


@dataclass(frozen=True)
class Descended:
    """Of B problems."""

    coef: Tensor  # (B, K, D)
    intercept: Tensor  # (B, K)
    curve: Tensor  # (B, ·) the objective at the start, and after each of a problem's steps
    steps: Tensor  # (B,)
    converged: Tensor  # (B,)

    def ends_above(self, factor: float) -> Tensor:
        """Whether each objective ends at over ``factor`` times its start, or at NaN."""
        return ~(self.curve.gather(1, self.steps[:, None])[:, 0] <= factor * self.curve[:, 0])


def descend(term: Term, strengths: Tensor, options: Stepping, progress: Progress) -> Descended:
    """``strengths`` (F, H, 2) are in the input's units."""
    (folds, candidates), width = strengths.shape[:2], term.mean.shape[1]
    fold = torch.arange(folds, device=strengths.device).repeat_interleave(candidates)
    mean, scale, offset = term.mean[fold, None], term.scale[fold, None], term.offset[fold]
    groups, adapts = term.groups(fold, True), options.rate is None
    # A standardised weight is ``stretch`` times ours, and ours move the intercept by ``lean``.
    stretch, lean = (torch.ones_like(scale), 0 * mean) if adapts else (scale, mean)
    per_unit = (stretch / scale).expand(-1, term.start.shape[1], -1)
    l1, l2 = (own[:, None] * per_unit.flatten(1) for own in strengths.flatten(0, 1).T)
    penalty = ElasticNetPenalty(l1, l2 * per_unit.flatten(1), options.positive)

    def measured(weights: Tensor, bias: Tensor) -> list[Tensor]:
        centred = bias + product(weights, lean.mT) - offset[:, None, None]
        given = torch.cat([weights * stretch, centred], dim=2)[..., : term.start.shape[2]]
        loss, gradient = term.evaluate(groups, given.flatten(1))
        gradient = gradient.view(given.shape)
        tilt = gradient[..., width:].sum(2, keepdim=True)
        if term.is_quadratic:  # whose term leaves out the intercept
            loss, tilt = loss + centred[:, 0, 0] ** 2 / 2, centred
        objective = (loss + penalty.value(weights.flatten(1)))[:, None, None]
        return [weights, bias, objective, gradient[..., :width] * stretch + tilt * lean, tilt]

    zeros = torch.zeros_like(per_unit)
    state = measured(zeros, zeros[..., :1] + offset[:, None, None] * adapts)
    curve, floor = [state[2]], term.floor[fold, None, None]
    rate = torch.full_like(floor, options.rate or (1 if term.is_quadratic else 4))
    going, converged, steps = floor >= 0, floor < 0, torch.zeros_like(floor)
    for step in range(1, options.most + 1):
        weights, bias, objective, slope, tilt = state
        moved = penalty.prox(weights.flatten(1), slope.flatten(1), 1 / rate[:, 0])
        new = measured(moved.view(weights.shape), bias - rate * tilt * options.fit_intercept)
        gain = objective - new[2]
        too_long = (gain < 0) & adapts
        taken = going & ~too_long & gain.isfinite()
        state = [one.where(taken, old) for one, old in zip(new, state, strict=True)]
        curve.append(objective.where(too_long, new[2]))
        rate, steps = rate.where(~too_long, rate / 2), steps + going
        # Where columns are collinear each step gains little, so as many more are counted on.
        converged |= going & (gain.abs() * step <= options.tol * objective + floor)
        going &= ~converged & (curve[-1] <= BLOWN_UP * curve[0])
        if step % STEPS_PER_CHECK == 0:
            progress(step / options.most)
            if not going.any():
                break
    coef = state[0] * per_unit
    intercept = state[1] - product(coef, mean.mT) * adapts
    counts = steps.flatten().long(), converged.flatten()
    return Descended(coef, intercept[..., 0], torch.cat(curve, dim=1)[..., 0], *counts)
