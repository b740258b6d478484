"""Backtracking along the moves that a solver proposes, for all its problems at once."""

import torch
from torch import Tensor

from torchml.linear.solvers.problems import Work

_MOST_HALVINGS = 30


def search_line(
    work: Work, weights: Tensor, move: Tensor, slope: Tensor, loss: Tensor, gradient: Tensor,
    sign: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """Halve each move until it lowers the objective. The length is 0 where none does.

    A coefficient stops at zero rather than go against its ``sign``.
    """
    weights, loss, gradient = weights.clone(), loss.clone(), gradient.clone()
    length, descent = torch.zeros_like(loss), (slope * move).sum(1)
    trying = (descent < 0).nonzero()[:, 0]
    for halvings in range(_MOST_HALVINGS):
        if not len(trying):
            break
        some, share, old = work[trying], 0.5**halvings, weights[trying]
        new = old + share * move[trying]
        if sign is not None:
            new.masked_fill_(new * sign[trying] < 0, 0)
        new_loss, new_gradient = some.evaluate(new)
        if work.term.is_quadratic:
            change = ((gradient[trying] + new_gradient) * (new - old)).sum(1) / 2
        else:
            change = new_loss - loss[trying] * (1 + 1e-15)
        better = change + some.penalty.change(old, new) <= 1e-4 * share * descent[trying]
        at, trying = trying[better], trying[~better]
        weights[at], loss[at], gradient[at] = new[better], new_loss[better], new_gradient[better]
        length[at] = share
    return weights, loss, gradient, length
