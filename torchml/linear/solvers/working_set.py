"""Damped Newton steps on a working set, for the problems that proximal gradient leaves open.

They converge in a handful of steps however badly the features are conditioned. The working set
is the coefficients that are not zero, or that violate the optimality conditions at zero.
"""

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.progress import Steps
from torchml.core.tensors import product
from torchml.linear.datafits.base import DenseDatafit
from torchml.linear.datafits.dense import RowDatafit
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.solvers.line_search import backtrack
from torchml.linear.solvers.problems import Problems, Solution

ELEMENTWISE_COST = 500  # of all that a step does to one entry, in matrix-product operations
_MAX_STEPS = 300  # a problem that needs more is stuck, and each step is expensive
_MIN_WORKING_SET = 64  # of a large problem
_MAX_HESSIAN_AGE = 25  # steps, after which BFGS updates have drifted
# Added to a Hessian with a unit diagonal, so that collinear columns can be factorised.
_DAMPING, _MIN_DAMPING = 1e-10, 1e-13
_DAMPING_DOWN, _DAMPING_UP = 0.3, 1e3  # its factors after a step that helped, and one that failed
# Hessians from float32 serve for so many steps, and are damped by more than their rounding.
_FLOAT32_STEPS, _FLOAT32_DAMPING = 12, 1e-6


def newton_cost(datafit: DenseDatafit) -> float:
    """Rough floating-point operations of one step on one problem, given its Hessian."""
    size = datafit.start[0].numel()
    return 2.0 * size**3 + ELEMENTWISE_COST * size**2 + 3 * datafit.gradient_cost


def working_set_newton(
    datafit: DenseDatafit, problems: Problems, solution: Solution, max_iter: int
) -> Steps[None]:
    """Improve ``solution`` for up to ``max_iter`` steps."""
    weights = solution.weights[problems.index]
    loss, gradient = problems.evaluate(weights)
    # Expensive Hessians start approximate, follow BFGS, and are recomputed only now and then.
    ratio = datafit.hessian_cost / newton_cost(datafit)
    # A problem that is too large for a whole Hessian comes alone, and gets that of its working set.
    is_large, hessians = weights.shape[1] > MAX_GRAM_SIZE, weights[:0]
    is_recomputed = not datafit.is_quadratic and not is_large
    period = min(_MAX_HESSIAN_AGE, round(2 * ratio)) if is_recomputed and ratio >= 3 else 1
    float32_steps = _FLOAT32_STEPS if datafit.has_float32 and is_recomputed else 0
    damping = torch.full_like(loss, _DAMPING)
    was_stalled = torch.zeros_like(loss, dtype=torch.bool)
    for step in range(min(max_iter, _MAX_STEPS)):
        exact = step >= float32_steps
        if step == float32_steps:
            damping = torch.full_like(loss, _DAMPING)
        if not is_large and (step in (0, float32_steps) or (step % period == 0 and is_recomputed)):
            hessians = datafit.hessians(problems.fold, weights, period > 1 and step == 0, exact)
        hessian_index = (
            problems.fold
            if datafit.is_quadratic
            else torch.arange(len(problems), device=loss.device)
        )
        damping = damping if exact else damping.clamp(min=_FLOAT32_DAMPING)
        subgradient = problems.penalty.subgradient(weights, gradient)
        direction, decrease = _directions(
            problems, hessians, hessian_index, weights, subgradient, damping
        )
        new, new_loss, new_gradient, length = backtrack(
            problems, weights, direction, subgradient, loss, gradient
        )
        if period > 1:
            _bfgs_update(hessians, new - weights, new_gradient - gradient)
        weights, loss, gradient = new, new_loss, new_gradient
        damping = damping * torch.where(length > 0, _DAMPING_DOWN, _DAMPING_UP)
        damping.clamp_(_MIN_DAMPING, 1)
        # Rounding can keep the gap open at the minimum. A tiny predicted decrease shows it too,
        # once a second step has had the chance to admit more coefficients. BFGS predicts less well.
        stalled = decrease <= problems.tolerance(weights, loss) * (1 if period == 1 else 0.01)
        stalled &= exact
        solved = problems.is_solved(weights, loss, gradient) | (stalled & was_stalled)
        yield step / _MAX_STEPS
        kept = solution.record(problems, weights, solved, 1)
        if not len(kept):
            return
        if len(kept) < len(problems) and period > 1:
            hessians = hessians[kept]
        problems = problems[kept]
        weights, loss, gradient, damping, was_stalled = (
            state[kept] for state in (weights, loss, gradient, damping, stalled)
        )


def _directions(
    problems: Problems,
    hessians: Tensor,
    hessian_index: Tensor,
    weights: Tensor,
    subgradient: Tensor,
    damping: Tensor,
) -> tuple[Tensor, Tensor]:
    """Each problem's Newton direction (B, P), and the decrease (B,) that it predicts."""
    working = (weights != 0) | (subgradient != 0)
    if not len(hessians):  # a large problem, whose working set may about double
        violation = subgradient.abs().masked_fill_(weights != 0, torch.inf)
        limit = _MIN_WORKING_SET + 2 * int(weights.count_nonzero())
        limit = min(limit, MAX_GRAM_SIZE, weights.shape[1])
        working &= torch.zeros_like(working).scatter_(1, violation.topk(limit).indices, True)
    sign = problems.penalty.orthant(weights, subgradient)
    sizes, order = working.sum(1).sort()
    direction, decrease = torch.zeros_like(weights), torch.zeros_like(damping)
    counts = sizes.clamp(min=1).tolist()
    tile = 8 * counts[-1] * weights.shape[1]
    for part in slices(len(problems), tile, 4 * tile_bytes(weights.device)):
        at, size = order[part], counts[part][-1]
        columns = working[at].byte().argsort(dim=1, descending=True, stable=True)[:, :size]
        used, active, active_gradient, active_sign, l2 = (
            values[at].gather(1, columns)
            for values in (working, weights, subgradient, sign, problems.penalty.l2)
        )
        if len(hessians):
            rows = (hessian_index[at, None] * weights.shape[1] + columns).flatten()
            matrix = hessians.flatten(0, 1).index_select(0, rows).unflatten(0, (-1, size))
            if size < weights.shape[1] or not used.all():
                matrix = matrix.gather(2, columns[:, None].expand(-1, size, -1))
        else:
            assert isinstance(problems.datafit, RowDatafit)
            matrix = problems.datafit.partial_hessian(int(problems.fold), weights, columns[0])[None]
        diagonal = matrix.diagonal(dim1=1, dim2=2)
        unit = (diagonal + l2).clamp(min=1e-30).rsqrt()
        matrix.mul_((unit * used)[:, None]).mul_((unit * used)[..., None])
        diagonal.copy_(1 + damping[at, None])
        factor, failed = torch.linalg.cholesky_ex(matrix)
        # A failed factor gives no step, and so more damping next time.
        factor[failed > 0] = torch.eye(size, dtype=factor.dtype, device=factor.device)
        scaled = (active_gradient * unit).masked_fill_(failed[:, None] > 0, 0)
        step = -_cholesky_solve(factor, scaled)
        decrease[at] = (-(scaled * step).sum(1) / 2).masked_fill_(failed > 0, torch.inf)
        step, stopped = _keep_signs(factor, active / unit, step, active_sign)
        step = torch.where(stopped, -active, step * unit)
        direction[at] = torch.zeros_like(weights[at]).scatter_(1, columns, step)
    return direction, decrease


def _cholesky_solve(factor: Tensor, vector: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, vector[..., None], upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]


def _keep_signs(factor: Tensor, start: Tensor, step: Tensor, sign: Tensor) -> tuple[Tensor, Tensor]:
    """Follow ``step``; where a coefficient reaches zero, fix it there and solve again.

    Fixing one more changes the inverse Hessian by rank one. Returns the whole step, and which
    coefficients it leaves at zero.
    """
    total, stopped = torch.zeros_like(step), torch.zeros_like(step, dtype=torch.bool)
    live = torch.arange(len(step), device=step.device)
    moved, fixed = total.clone(), stopped.clone()
    history = step.new_zeros(len(step), 0, step.shape[1])
    while True:
        to_zero = (-(start + moved) / step).where(step * sign < 0, torch.inf)
        length, first = to_zero.min(1, keepdim=True)
        total[live], stopped[live] = moved + step, fixed
        crossing = (length[:, 0] < 1).nonzero()[:, 0]
        if not len(crossing):
            return total, stopped
        if 2 * len(crossing) <= len(live):
            live, factor, start, step, sign, moved, fixed, history, length, first = (
                state[crossing]
                for state in (live, factor, start, step, sign, moved, fixed, history, length, first)
            )
        hit = length < 1
        length = length.clamp(min=0).where(hit, 0)
        moved, step = moved + length * step, step * (1 - length)
        pick = torch.zeros_like(step).scatter_(1, first, hit.to(step.dtype))
        correction = product((history @ pick[..., None]).mT, history)[:, 0]
        column = _cholesky_solve(factor, pick) - correction
        pivot = column.gather(1, first).clamp(min=0.5)
        fixed = fixed | (pick > 0)
        step = (step - column * (step.gather(1, first) / pivot)).masked_fill_(fixed, 0)
        history = torch.cat([history, (column * pivot.rsqrt())[:, None]], dim=1)


def _bfgs_update(hessians: Tensor, direction: Tensor, change: Tensor) -> None:
    """Correct each Hessian by the gradient's ``change`` along ``direction`` (BFGS)."""
    pair = torch.cat([change[:, None], product(direction[:, None], hessians)], dim=1)
    curvatures = product(pair, direction[..., None])
    factors = curvatures.reciprocal().where(curvatures.amin(1, keepdim=True) > 1e-18, 0)
    factors[:, 1].neg_()
    hessians.baddbmm_((pair * factors).mT, pair)
