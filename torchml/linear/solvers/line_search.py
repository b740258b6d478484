"""Backtracking line search with Armijo's condition, for many problems at once."""

import numpy as np
import torch
from torch import Tensor

from torchml.core.tensors import to_numpy, to_tensor
from torchml.linear.datafits.base import ROUNDING
from torchml.linear.solvers.problems import Problems

_MAX_HALVINGS = 30
_SLACK = 0.01  # of a change in the objective that is too small to matter
_ARMIJO = 1e-4  # the usual share of the predicted decrease that a step must achieve


def backtrack(
    problems: Problems,
    weights: Tensor,
    direction: Tensor,
    subgradient: Tensor,
    loss: Tensor,
    gradient: Tensor,
    sign: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Halve each step along ``direction`` (B, P) until it lowers the objective.

    Returns the new weights, loss and gradient, and each step's length, which is 0 where no step
    helps. A coefficient stops at zero rather than go against its ``sign``.
    """
    weights, loss, gradient = weights.clone(), loss.clone(), gradient.clone()
    length, slope = torch.zeros_like(loss), (subgradient * direction).sum(1)
    positions = np.flatnonzero(to_numpy(slope < 0))
    for halvings in range(_MAX_HALVINGS):
        if not len(positions):
            break
        pending = to_tensor(positions, weights.device)
        subset = problems if len(positions) == len(problems) else problems[positions]
        size, old = 0.5**halvings, weights[pending]
        new = old + size * direction[pending]
        if sign is not None:
            new.masked_fill_(new * sign[pending] < 0, 0)
        new_loss, new_gradient = subset.evaluate(new)
        if problems.datafit.is_quadratic:
            change = ((gradient[pending] + new_gradient) * (new - old)).sum(1) / 2
        else:
            # A deviance is a small difference of large sums, whose rounding must not refuse a step.
            slack = ROUNDING * loss[pending] + _SLACK * problems.datafit.abs_tol[subset.fold]
            change = new_loss - loss[pending] - slack
        accepted = change + subset.penalty.change(old, new) <= _ARMIJO * size * slope[pending]
        weights[pending] = new.where(accepted[:, None], old)
        gradient[pending] = new_gradient.where(accepted[:, None], gradient[pending])
        loss[pending], length[pending] = (
            new_loss.where(accepted, loss[pending]),
            accepted.double() * size,
        )
        positions = positions[~to_numpy(accepted)]
    return weights, loss, gradient, length
