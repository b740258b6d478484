"""L-BFGS, for sparse tables and other problems that are too large for a Hessian.

With an L1 penalty it is OWL-QN: a coefficient that would cross zero stops there.
"""

import torch
from torch import Tensor

from torchml.core.progress import Steps
from torchml.linear.datafits.base import Datafit
from torchml.linear.solvers.line_search import backtrack
from torchml.linear.solvers.problems import Problems, Solution, rows_at

_HISTORY = 8  # pairs (s, y) of a step and its change of the gradient
# The predicted decrease counts only the curvature that the history has seen, so it must be far
# under the tolerance, several times running, before that counts as the minimum.
_MARGIN, _STALLED_STEPS = 1e-3, 3


def lbfgs_bytes(datafit: Datafit) -> int:
    """About how much memory one problem takes: its history, and vectors by weight and by row."""
    outputs, size = datafit.start.shape[1], datafit.start[0].numel()
    return 8 * (size * (4 * _HISTORY + 12) + 5 * datafit.rows * outputs)


def lbfgs(problems: Problems, solution: Solution, max_iter: int) -> Steps[None]:
    """Improve ``solution`` for up to ``max_iter`` steps."""
    weights = solution.weights[problems.index]
    loss, gradient = problems.evaluate(weights)
    history: list[tuple[Tensor, Tensor]] = []
    stalls, is_quadratic = torch.zeros_like(problems.index), problems.datafit.is_quadratic
    is_smooth = not (problems.penalty.positive or problems.has_l1.any())
    for step in range(1, max_iter + 1):
        penalty = problems.penalty
        # A standardised coefficient has the loss's mean curvature. That of log loss is under half
        # of its value, and at most a quarter.
        diagonal = penalty.l2 + (1 if is_quadratic else (loss[:, None] / 2).clamp(1e-12, 0.25))
        if is_smooth:
            subgradient, sign = torch.addcmul(gradient, penalty.l2, weights), None
            direction = _two_loop(subgradient, diagonal, history)
        else:
            subgradient = penalty.subgradient(weights, gradient)
            sign = penalty.orthant(weights, subgradient)
            free = (weights != 0) | (subgradient != 0)
            direction = _two_loop(subgradient, diagonal, [(s * free, y * free) for s, y in history])
        predicted_decrease = -_dot(subgradient, direction)[:, 0] / 2
        new, loss, new_gradient, length = backtrack(
            problems, weights, direction, subgradient, loss, gradient, sign
        )
        s = new - weights
        history = [*history[1 - _HISTORY :], (s, (new_gradient - gradient).addcmul_(penalty.l2, s))]
        weights, gradient = new, new_gradient
        is_small = predicted_decrease <= _MARGIN * problems.tolerance(weights, loss)
        stalls = (stalls + 1) * (is_small | (length == 0))
        if step % _STALLED_STEPS and step < max_iter:
            continue
        solved = (stalls >= _STALLED_STEPS) | problems.is_solved(weights, loss, gradient)
        yield step / max_iter
        kept = solution.record(problems, weights, solved, (step - 1) % _STALLED_STEPS + 1)
        if not len(kept):
            return
        if len(kept) < len(problems):
            problems, pairs = problems[kept], (rows_at(kept, *pair) for pair in history)
            history = [(s, y) for s, y in pairs]
            weights, loss, gradient, stalls = rows_at(kept, weights, loss, gradient, stalls)


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return torch.linalg.vecdot(one, other)[:, None]


def _two_loop(gradient: Tensor, diagonal: Tensor, history: list[tuple[Tensor, Tensor]]) -> Tensor:
    """``-gradient`` (B, P) times the inverse Hessian that ``history`` implies."""
    direction, terms = -gradient, []
    for s, y in reversed(history):
        curvature = _dot(s, y)
        rho = curvature.reciprocal().where(curvature > 1e-200, 0)
        terms.append((s, y, rho, alpha := rho * _dot(s, direction)))
        direction.addcmul_(y, -alpha)
    direction /= diagonal
    if terms:
        _, y, rho, _ = terms[0]
        scale = rho * _dot(y, y / diagonal)
        direction /= scale.where(scale > 0, 1)
    for s, y, rho, alpha in reversed(terms):
        direction.addcmul_(s, alpha - rho * _dot(y, direction))
    return direction
