"""Newton directions on a working set, under a penalty that stops coefficients at zero.

The working set is the coefficients that are not zero, or that violate the optimality conditions
at zero.
"""

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import product
from torchml.linear.datafits.dense import RowDatafit
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.solvers.problems import Problems

_MIN_WORKING_SET = 64  # of a large problem
_MAX_ADMISSIONS = 8  # rounds of new coefficients on one quadratic model; most need one or two


def model_minimum(
    problems: Problems, hessians: Tensor, weights: Tensor, gradient: Tensor, damping: Tensor
) -> tuple[Tensor, Tensor]:
    """The step (B, P) to the minimum of each penalised quadratic model, and its decrease (B,)."""
    penalty, moved, decrease = problems.penalty, weights, torch.zeros_like(damping)
    subgradient = penalty.subgradient(weights, gradient)
    for _ in range(_MAX_ADMISSIONS):
        step, bound = newton_directions(problems, hessians, None, moved, subgradient, damping)
        change = product(step[:, None], hessians)[:, 0]
        rise = ((gradient + change / 2) * step).sum(1) + penalty.change(moved, moved + step)
        moved, gradient = moved + step, gradient + change
        decrease = (decrease - rise).where(bound.isfinite(), bound)
        subgradient = penalty.subgradient(moved, gradient)
        if not ((moved == 0) & (subgradient != 0) & (penalty.l1 > 0)).any():
            break
    return moved - weights, decrease


def newton_directions(
    problems: Problems,
    hessians: Tensor,
    hessian_index: Tensor | None,
    weights: Tensor,
    subgradient: Tensor,
    damping: Tensor,
) -> tuple[Tensor, Tensor]:
    """Each problem's Newton direction (B, P), and the decrease (B,) that it predicts.

    ``hessian_index`` (B,) names each one's Hessian, unless all have their own.
    """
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
            which = at if hessian_index is None else hessian_index[at]
            rows = (which[:, None] * weights.shape[1] + columns).flatten()
            matrix = hessians.flatten(0, 1).index_select(0, rows).unflatten(0, (-1, size))
            if size < weights.shape[1] or not (used.is_cpu and used.all()):
                matrix = matrix.gather(2, columns[:, None].expand(-1, size, -1))
        else:
            assert isinstance(problems.datafit, RowDatafit)
            matrix = problems.datafit.partial_hessian(int(problems.folds[0]), weights, columns[0])[
                None
            ]
        diagonal = matrix.diagonal(dim1=1, dim2=2)
        unit = (diagonal + l2).clamp(min=1e-30).rsqrt()
        matrix.mul_((unit * used)[:, None]).mul_((unit * used)[..., None])
        diagonal.copy_(1 + damping[at, None])
        factor, failed = torch.linalg.cholesky_ex(matrix)
        # A failed factor gives no step, and so more damping next time.
        if not failed.is_cpu or failed.any():
            identity = torch.eye(size, dtype=factor.dtype, device=factor.device)
            factor = identity.where(failed[:, None, None] > 0, factor)
        scaled = (active_gradient * unit).masked_fill_(failed[:, None] > 0, 0)
        step = -_cholesky_solve(factor, scaled)
        decrease[at] = (-(scaled * step).sum(1) / 2).masked_fill_(failed > 0, torch.inf)
        if problems.penalty.positive or problems.has_l1.any():
            step, stopped = _keep_signs(factor, active / unit, step, active_sign)
            step = torch.where(stopped, -active, step * unit)
        else:
            step = step * unit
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
