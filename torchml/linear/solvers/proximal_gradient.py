"""Accelerated proximal gradient steps (FISTA with restart), stopped by the duality gap."""

import torch

from torchml.core.progress import Steps
from torchml.linear.solvers.problems import Problems, Solution, rows_at

STEPS_PER_CHECK = 10  # since a check costs about a step, and waits for the device
_STEPS_PER_GPU_CHECK = 30  # where the wait costs far more than the steps that it may save
_FLOAT32_STEPS = 500  # after which its rounding may be what keeps a gap open
# The estimate of the curvature stays this far above what was last seen, and falls by at most this
# factor in a step.
_CURVATURE_MARGIN, _CURVATURE_DECAY = 1.1, 0.9


def proximal_gradient(problems: Problems, solution: Solution, max_iter: int) -> Steps[None]:
    """Improve ``solution`` for up to ``max_iter`` steps."""
    weights = lookahead = previous = solution.weights[problems.index]
    previous_gradient = torch.zeros_like(weights)
    # No loss here has a curvature above 1, and a standardised Gram matrix has a trace up to P.
    bound = float(weights.shape[1])
    curvature, age = torch.full_like(weights[:, :1], bound), torch.zeros_like(weights[:, :1])
    # A ridge starts from its decomposition, and is usually solved already.
    first_check = 1 if problems.datafit.is_quadratic and not problems.has_l1.all() else 0
    counted, period = 0, STEPS_PER_CHECK if weights.is_cpu else _STEPS_PER_GPU_CHECK
    for step in range(1, max_iter + 1):
        gradient = problems.gradient(lookahead, exact=step > _FLOAT32_STEPS)
        if step > 1:
            # The step length follows the curvature seen along the path, which for log loss and
            # for sparse solutions is far below the worst case.
            change = previous_gradient.sub_(gradient)
            seen = change.norm(dim=1, keepdim=True) ** 2
            seen /= change.mul_(previous - lookahead).sum(1, True)
            seen = seen.where(seen > 0, curvature)
            decayed = curvature * (_CURVATURE_DECAY if step > 2 else 0)
            curvature = torch.maximum(_CURVATURE_MARGIN * seen, decayed)
            curvature = curvature.clamp_(1e-12, bound)
        new = problems.penalty.prox(lookahead, gradient, curvature)
        move = new - weights
        overshot = (lookahead - new).mul_(move).sum(1, True) > 0
        age = (age + 1).masked_fill_(overshot, 1)
        previous, previous_gradient = lookahead, gradient
        weights, lookahead = new, torch.addcmul(new, (age - 1) / (age + 2), move)
        if step % period and step not in (first_check, max_iter):
            continue
        solved = problems.is_solved(weights, *problems.evaluate(weights))
        yield step / max_iter
        kept, counted = solution.record(problems, weights, solved, step - counted), step
        if len(kept) < len(problems):
            problems = problems[kept]
            weights, lookahead, previous, previous_gradient, curvature, age = rows_at(
                kept, weights, lookahead, previous, previous_gradient, curvature, age
            )
        if not len(problems):
            return
