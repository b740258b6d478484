"""Steps preconditioned by the last few changes of the gradient (L-BFGS), for sparse tables.

With an L1 penalty a step keeps to its orthant: a coefficient that would cross zero stops there.
"""

import torch
from torch import Tensor

from torchml.linear.solvers.line_search import search_line
from torchml.linear.solvers.problems import Solution, Work

PAIRS = 8
# A step promises only what the remembered curvature can see, so it must be far under the
# allowance, several times running, before that counts as the minimum.
_MARGIN, _SETTLED_STEPS = 1e-3, 3


def take_remembering_steps(work: Work, solution: Solution, most: int) -> None:
    weights = solution.weights[work.place]
    loss, gradient = work.evaluate(weights)
    pairs: list[tuple[Tensor, Tensor]] = []
    settled = torch.zeros_like(work.place)
    has_corners = work.penalty.positive or bool(work.penalty.l1.any())
    for step in range(1, most + 1):
        l2 = work.penalty.l2
        # Standardised, a coefficient curves as the loss does on average; log loss, by under half
        # of its own value.
        diagonal = l2 + (1 if work.term.is_quadratic else (loss[:, None] / 2).clamp(1e-12, 0.25))
        if has_corners:
            slope = work.penalty.slope(weights, gradient)
            sign = work.penalty.orthant(weights, slope)
            is_free = (weights != 0) | (slope != 0)
            move = _move(slope, diagonal, [(m * is_free, t * is_free) for m, t in pairs])
        else:
            slope, sign = torch.addcmul(gradient, l2, weights), None
            move = _move(slope, diagonal, pairs)
        promise = -_dot(slope, move)[:, 0] / 2
        new, loss, new_gradient, length = search_line(
            work, weights, move, slope, loss, gradient, sign
        )
        move = new - weights
        pairs = [*pairs[1 - PAIRS :], (move, (new_gradient - gradient).addcmul_(l2, move))]
        weights, gradient = new, new_gradient
        is_settled = (promise <= _MARGIN * work.allowance(weights, loss)) | (length == 0)
        settled = (settled + 1) * is_settled
        if step % _SETTLED_STEPS and step < most:
            continue
        solved = (settled >= _SETTLED_STEPS) | work.is_solved(weights, loss, gradient)
        solution.weights[work.place], solution.converged[work.place] = weights, solved
        solution.steps[work.place] += (step - 1) % _SETTLED_STEPS + 1
        kept = (~solved).nonzero()[:, 0]
        if not len(kept):
            return
        if len(kept) < len(work):
            work, pairs = work[kept], [(move[kept], turn[kept]) for move, turn in pairs]
            weights, loss, gradient, settled = (
                state[kept] for state in (weights, loss, gradient, settled)
            )


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return torch.linalg.vecdot(one, other)[:, None]


def _move(slope: Tensor, diagonal: Tensor, pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
    """``-slope`` (B, P) times the inverse Hessian that the (move, turn) ``pairs`` imply."""
    result, terms = -slope, []
    for move, turn in reversed(pairs):
        curvature = _dot(move, turn)
        inverse = curvature.reciprocal().where(curvature > 1e-200, 0)
        terms.append((move, turn, inverse, share := inverse * _dot(move, result)))
        result.addcmul_(turn, -share)
    result /= diagonal
    if terms:
        _, turn, inverse, _ = terms[0]
        seen = inverse * _dot(turn, turn / diagonal)
        result /= seen.where(seen > 0, 1)
    for move, turn, inverse, share in reversed(terms):
        result.addcmul_(move, share - inverse * _dot(turn, result))
    return result
