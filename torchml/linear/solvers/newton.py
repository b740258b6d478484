"""Damped Newton steps, for the problems that proximal gradient leaves open.

They converge in a handful of steps however badly the features are conditioned.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from torchml.core.progress import Steps
from torchml.core.tensors import product
from torchml.linear.datafits.base import DenseDatafit
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.solvers.line_search import backtrack
from torchml.linear.solvers.problems import Problems, Solution, rows_at
from torchml.linear.solvers.working_set import model_minimum, newton_directions

ELEMENTWISE_COST = 500  # of all that a step does to one entry, in matrix-product operations
_MAX_STEPS = 300  # a problem that needs more is stuck, and each step is expensive
_MIN_HESSIAN_AGE, _MAX_HESSIAN_AGE = 10, 25  # steps, after which BFGS updates have drifted
# Operations of a gradient, from which a step's time goes into reading rows and not into overhead.
COSTLY_GRADIENT = 3e6
# Added to a Hessian with a unit diagonal, so that collinear columns can be factorised.
DAMPING, _MIN_DAMPING = 1e-10, 1e-13
_DAMPING_DOWN, _DAMPING_UP = 0.3, 1e3  # its factors after a step that helped, and one that failed
# Hessians from float32 serve for so many steps, and are damped by more than their rounding.
_FLOAT32_STEPS, _FLOAT32_DAMPING = 12, 1e-6
_FAR = 2  # times the null model's loss, past which a start that was lent is given up
_FAST_FALL = 0.02  # of the predicted decrease in a step, which shows a Hessian to be near exact
_BFGS_MARGIN = 0.01  # of the tolerance, since an inexact Hessian predicts the decrease less well


class Borrowed(NamedTuple):
    """What problems take over from similar ones that are solved."""

    hessians: Tensor  # (B, P, P) at those minima
    decrease: Tensor  # (B,) that they predicted for the step to these problems' starts


def newton_cost(datafit: DenseDatafit) -> float:
    """Rough floating-point operations of one step on one problem, given its Hessian."""
    size = datafit.start[0].numel()
    return 2.0 * size**3 + ELEMENTWISE_COST * size**2 + 3 * datafit.gradient_cost


def _hessian_period(datafit: DenseDatafit) -> int:
    """How many steps a Hessian serves. Expensive ones start approximate, and follow BFGS."""
    ratio = datafit.hessian_cost / newton_cost(datafit)
    if ratio < 3 and datafit.gradient_cost < COSTLY_GRADIENT:
        return 1
    return max(_MIN_HESSIAN_AGE, min(_MAX_HESSIAN_AGE, round(2 * ratio)))


def working_set_newton(
    datafit: DenseDatafit,
    problems: Problems,
    solution: Solution,
    max_iter: int,
    borrowed: Borrowed | None = None,
) -> Steps[None]:
    """Improve ``solution`` for up to ``max_iter`` steps.

    With ``borrowed`` Hessians, a step that they show to gain next to nothing is the last.
    """
    weights = solution.weights[problems.index]
    loss, gradient = problems.evaluate(weights)
    is_far = ~(loss <= _FAR * datafit.null_loss[problems.fold])
    if borrowed is not None and is_far.any():
        weights = datafit.start.flatten(1)[problems.fold].where(is_far[:, None], weights)
        loss, gradient = problems.evaluate(weights)
    # A problem that is too large for a whole Hessian comes alone, and gets that of its working set.
    is_large, hessians = weights.shape[1] > MAX_GRAM_SIZE, weights[:0]
    is_recomputed = not datafit.is_quadratic and not is_large
    period = _hessian_period(datafit) if is_recomputed else 1
    margin = 1 if period == 1 else _BFGS_MARGIN
    float32_steps = _FLOAT32_STEPS if datafit.has_float32 and is_recomputed else 0
    damping = torch.full_like(loss, DAMPING)
    was_stalled, last_decrease = torch.zeros_like(loss, dtype=torch.bool), torch.zeros_like(loss)
    if borrowed is not None:
        (hessians, last_decrease), float32_steps = borrowed, 0
    for step in range(min(max_iter, _MAX_STEPS)):
        exact = step >= float32_steps
        if step == float32_steps:
            damping = torch.full_like(loss, DAMPING)
        is_due = step in (0, float32_steps) or (step % period == 0 and is_recomputed)
        if is_due and not is_large and (step or borrowed is None):
            hessians = datafit.hessians(problems.folds, weights, period > 1 and step == 0, exact)
        damping = damping if exact else damping.clamp(min=_FLOAT32_DAMPING)
        subgradient = problems.penalty.subgradient(weights, gradient)
        is_last = torch.zeros_like(was_stalled)
        if borrowed is None:
            index = problems.fold if datafit.is_quadratic else None
            direction, decrease = newton_directions(
                problems, hessians, index, weights, subgradient, damping
            )
        else:
            direction, decrease = model_minimum(problems, hessians, weights, gradient, damping)
            is_trusted = decrease <= _FAST_FALL * last_decrease
            allowed = problems.tolerance(weights, loss) * torch.where(is_trusted, 1, margin)
            is_last = decrease.abs() <= allowed
            is_last &= damping <= DAMPING
            weights = weights + direction * is_last[:, None]
            direction.masked_fill_(is_last[:, None], 0)
        new, new_loss, new_gradient, length = backtrack(
            problems, weights, direction, subgradient, loss, gradient
        )
        if period > 1:
            _bfgs_update(hessians, new - weights, new_gradient - gradient)
        weights, loss, gradient = new, new_loss, new_gradient
        damping = damping * torch.where(length > 0, _DAMPING_DOWN, _DAMPING_UP)
        damping.clamp_(_MIN_DAMPING, 1)
        # Rounding can keep the gap open at the minimum. A tiny predicted decrease shows it too,
        # once a second step has had the chance to admit more coefficients.
        stalled = (decrease <= margin * problems.tolerance(weights, loss)) & exact
        solved = problems.is_solved(weights, loss, gradient) | (stalled & was_stalled) | is_last
        yield step / _MAX_STEPS
        kept = solution.record(problems, weights, solved, 1)
        if not len(kept):
            return
        was_stalled, last_decrease = stalled, decrease.where(length == 1, 0)
        if len(kept) < len(problems):
            problems, hessians = (
                problems[kept],
                rows_at(kept, hessians)[0] if period > 1 else hessians,
            )
            weights, loss, gradient, damping, was_stalled, last_decrease = rows_at(
                kept, weights, loss, gradient, damping, stalled, last_decrease
            )


def _bfgs_update(hessians: Tensor, direction: Tensor, change: Tensor) -> None:
    """Correct each Hessian by the gradient's ``change`` along ``direction`` (BFGS)."""
    pair = torch.cat([change[:, None], product(direction[:, None], hessians)], dim=1)
    curvatures = product(pair, direction[..., None])
    factors = curvatures.reciprocal().where(curvatures.amin(1, keepdim=True) > 1e-18, 0)
    factors[:, 1].neg_()
    hessians.baddbmm_((pair * factors).mT, pair)
