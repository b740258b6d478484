"""Accelerated proximal gradient steps (FISTA with restart), stopped by the duality gap."""

import torch

from torchml.core.progress import Progress
from torchml.linear.solvers.problems import Solution, Work

STEPS_PER_CHECK = 10
_TWIN_STEPS = 500


def take_proximal_steps(work: Work, solution: Solution, most: int, progress: Progress) -> None:
    """Improve ``solution`` for up to ``most`` steps."""
    weights = ahead = before = solution.weights[work.place]
    gradient_before = torch.zeros_like(weights)
    # No loss here curves more than 1, and the trace of a standardised Gram matrix is at most P.
    bound = float(weights.shape[1])
    curvature, age = torch.full_like(weights[:, :1], bound), torch.zeros_like(weights[:, :1])
    # A ridge starts from its decomposition, and is usually solved already.
    first_check = 1 if work.term.is_quadratic and not work.penalty.l1.all() else 0
    counted = 0
    for step in range(1, most + 1):
        gradient = work.gradient(ahead, exact=step > _TWIN_STEPS)
        if step > 1:
            # The step length follows the curvature seen along the path, which for log loss and
            # for sparse solutions is far below the worst case.
            turn = gradient_before.sub_(gradient)
            seen = turn.norm(dim=1, keepdim=True) ** 2 / turn.mul_(before - ahead).sum(1, True)
            seen = seen.where(seen > 0, curvature)
            curvature = torch.maximum(1.1 * seen, curvature * (0.9 if step > 2 else 0))
            curvature = curvature.clamp_(1e-12, bound)
        new = work.penalty.prox(ahead, gradient, curvature)
        move = new - weights
        overshot = (ahead - new).mul_(move).sum(1, True) > 0
        age = (age + 1).masked_fill_(overshot, 1)
        before, gradient_before = ahead, gradient
        weights, ahead = new, torch.addcmul(new, (age - 1) / (age + 2), move)
        if step % STEPS_PER_CHECK and step not in (first_check, most):
            continue
        solved = work.is_solved(weights, *work.evaluate(weights))
        solution.weights[work.place], solution.converged[work.place] = weights, solved
        solution.steps[work.place] += step - counted
        counted = step
        progress(step / most)
        kept = (~solved).nonzero()[:, 0]
        if len(kept) < len(work):
            work = work[kept]
            weights, ahead, before, gradient_before, curvature, age = (
                state[kept] for state in (weights, ahead, before, gradient_before, curvature, age)
            )
        if not len(work):
            return
