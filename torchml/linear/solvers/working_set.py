"""Gradient steps preconditioned by the Hessian of a working set, for what plain steps leave open.

They converge in a handful of steps however badly the features are conditioned. The working set
is the coefficients that are not zero, or that want to leave zero.
"""

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import product
from torchml.linear.datafits.dense import DenseTerm, RowTerm
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.solvers.line_search import search_line
from torchml.linear.solvers.problems import Solution, Work

_MOST_STEPS = 300
# Added to a Hessian with a unit diagonal, so that collinear columns can be factorised.
_DAMPING, _LEAST_DAMPING = 1e-10, 1e-13
# Hessians from float32 serve for so many steps, and are damped by more than their rounding.
_TWIN_STEPS, _TWIN_DAMPING = 12, 1e-6


def step_cost(term: DenseTerm) -> float:
    """Rough floating-point operations of one step on one problem, given its Hessian."""
    size = term.start[0].numel()
    return 2.0 * size**3 + 500.0 * size**2 + 3 * term.gradient_cost


def take_preconditioned_steps(term: DenseTerm, work: Work, solution: Solution, most: int) -> None:
    weights = solution.weights[work.place]
    loss, gradient = work.evaluate(weights)
    # Where Hessians are dear, they start rough, follow BFGS, and are renewed only now and then.
    ratio = term.hessian_cost / step_cost(term)
    # A problem that is too large for a whole Hessian comes alone, and gets that of its working set.
    is_large, hessians = weights.shape[1] > MAX_GRAM_SIZE, weights[:0]
    is_renewed = not term.is_quadratic and not is_large
    period = min(25, round(2 * ratio)) if is_renewed and ratio >= 3 else 1
    twin_steps = _TWIN_STEPS if term.has_twin and is_renewed else 0
    damping = torch.full_like(loss, _DAMPING)
    was_settled = torch.zeros_like(loss, dtype=torch.bool)
    for step in range(min(most, _MOST_STEPS)):
        exact = step >= twin_steps
        if step == twin_steps:
            damping = torch.full_like(loss, _DAMPING)
        if not is_large and (step in (0, twin_steps) or (step % period == 0 and is_renewed)):
            hessians = term.hessians(work.fold, weights, period > 1 and step == 0, exact)
        owner = work.fold if term.is_quadratic else torch.arange(len(work), device=loss.device)
        damping = damping if exact else damping.clamp(min=_TWIN_DAMPING)
        slope = work.penalty.slope(weights, gradient)
        move, promise = _moves(work, hessians, owner, weights, slope, damping)
        new, new_loss, new_gradient, length = search_line(
            work, weights, move, slope, loss, gradient
        )
        if period > 1:
            _update(hessians, new - weights, new_gradient - gradient)
        weights, loss, gradient = new, new_loss, new_gradient
        damping = (damping * torch.where(length > 0, 0.3, 1e3)).clamp_(_LEAST_DAMPING, 1)
        # Rounding can keep the gap open at the minimum. A step that promises nothing shows it
        # too, once a second step has had the chance to admit more coefficients.
        settled = promise <= work.allowance(weights, loss) * (1 if period == 1 else 0.01)
        settled &= exact
        solved = work.is_solved(weights, loss, gradient) | (settled & was_settled)
        solution.weights[work.place], solution.converged[work.place] = weights, solved
        solution.steps[work.place] += 1
        kept = (~solved).nonzero()[:, 0]
        if not len(kept):
            return
        if len(kept) < len(work) and period > 1:
            hessians = hessians[kept]
        work = work[kept]
        weights, loss, gradient, damping, was_settled = (
            state[kept] for state in (weights, loss, gradient, damping, settled)
        )


def _moves(
    work: Work, hessians: Tensor, owner: Tensor, weights: Tensor, slope: Tensor, damping: Tensor
) -> tuple[Tensor, Tensor]:
    """Each problem's move (B, P), and the most that a move in its working set could gain (B,)."""
    working = (weights != 0) | (slope != 0)
    if not len(hessians):  # about as many may enter as are in
        keenness = slope.abs().masked_fill_(weights != 0, torch.inf)
        most = min(MAX_GRAM_SIZE, 64 + 2 * int(weights.count_nonzero()), weights.shape[1])
        working &= torch.zeros_like(working).scatter_(1, keenness.topk(most).indices, True)
    sign = work.penalty.orthant(weights, slope)
    sizes, order = working.sum(1).sort()
    move, promise = torch.zeros_like(weights), torch.zeros_like(damping)
    counts = sizes.clamp(min=1).tolist()
    tile = 8 * counts[-1] * weights.shape[1]
    for part in slices(len(work), tile, 4 * tile_bytes(weights.device)):
        at, size = order[part], counts[part][-1]
        columns = working[at].byte().argsort(dim=1, descending=True, stable=True)[:, :size]
        used, own, own_slope, own_sign, l2 = (
            values[at].gather(1, columns)
            for values in (working, weights, slope, sign, work.penalty.l2)
        )
        if len(hessians):
            rows = (owner[at, None] * weights.shape[1] + columns).flatten()
            matrix = hessians.flatten(0, 1).index_select(0, rows).unflatten(0, (-1, size))
            if size < weights.shape[1] or not used.all():
                matrix = matrix.gather(2, columns[:, None].expand(-1, size, -1))
        else:
            assert isinstance(work.term, RowTerm)
            matrix = work.term.hessian_among(int(work.fold), weights, columns[0])[None]
        diagonal = matrix.diagonal(dim1=1, dim2=2)
        unit = (diagonal + l2).clamp(min=1e-30).rsqrt()
        matrix.mul_((unit * used)[:, None]).mul_((unit * used)[..., None])
        diagonal.copy_(1 + damping[at, None])
        factor, failed = torch.linalg.cholesky_ex(matrix)
        # A failed factor gives no move and no promise, and so more damping next time.
        factor[failed > 0] = torch.eye(size, dtype=factor.dtype, device=factor.device)
        scaled = (own_slope * unit).masked_fill_(failed[:, None] > 0, 0)
        step = -_solve(factor, scaled)
        promise[at] = (-(scaled * step).sum(1) / 2).masked_fill_(failed > 0, torch.inf)
        step, stopped = _keep_signs(factor, own / unit, step, own_sign)
        step = torch.where(stopped, -own, step * unit)
        move[at] = torch.zeros_like(weights[at]).scatter_(1, columns, step)
    return move, promise


def _solve(factor: Tensor, vector: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, vector[..., None], upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]


def _keep_signs(factor: Tensor, start: Tensor, step: Tensor, sign: Tensor) -> tuple[Tensor, Tensor]:
    """Follow ``step``; where a coefficient reaches zero, hold it there and aim afresh.

    Holding one more changes the inverse Hessian by rank one. Returns the whole move, and which
    coefficients it leaves at zero.
    """
    total, stopped = torch.zeros_like(step), torch.zeros_like(step, dtype=torch.bool)
    live = torch.arange(len(step), device=step.device)
    moved, held = total.clone(), stopped.clone()
    history = step.new_zeros(len(step), 0, step.shape[1])
    while True:
        reach = (-(start + moved) / step).where(step * sign < 0, torch.inf)
        length, first = reach.min(1, keepdim=True)
        total[live], stopped[live] = moved + step, held
        going = (length[:, 0] < 1).nonzero()[:, 0]
        if not len(going):
            return total, stopped
        if 2 * len(going) <= len(live):
            live, factor, start, step, sign, moved, held, history, length, first = (
                state[going]
                for state in (live, factor, start, step, sign, moved, held, history, length, first)
            )
        hit = length < 1
        length = length.clamp(min=0).where(hit, 0)
        moved, step = moved + length * step, step * (1 - length)
        pick = torch.zeros_like(step).scatter_(1, first, hit.to(step.dtype))
        column = _solve(factor, pick) - product((history @ pick[..., None]).mT, history)[:, 0]
        pivot = column.gather(1, first).clamp(min=0.5)
        held = held | (pick > 0)
        step = (step - column * (step.gather(1, first) / pivot)).masked_fill_(held, 0)
        history = torch.cat([history, (column * pivot.rsqrt())[:, None]], dim=1)


def _update(hessians: Tensor, move: Tensor, turn: Tensor) -> None:
    """Correct each Hessian by the ``turn`` of the gradient along ``move`` (BFGS)."""
    pair = torch.cat([turn[:, None], product(move[:, None], hessians)], dim=1)
    curvatures = product(pair, move[..., None])
    factors = curvatures.reciprocal().where(curvatures.amin(1, keepdim=True) > 1e-18, 0)
    factors[:, 1].neg_()
    hessians.baddbmm_((pair * factors).mT, pair)
