"""Many problems on a tall table, started from the minima of a few of them.

The folds and strengths of a search have much the same minimum, and much the same Hessian there.
So a few guides are solved roughly. Each problem then starts at the minimum of its own penalty plus
a guide's quadratic model, which reads no rows, and ends after two or three passes over them.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from torchml.core.devices import batch_bytes, slices
from torchml.core.progress import Steps, rescaled
from torchml.core.tensors import to_numpy, to_tensor
from torchml.linear.datafits.base import Datafit
from torchml.linear.datafits.dense import RowDatafit
from torchml.linear.datafits.groups import each_fold
from torchml.linear.solvers.newton import COSTLY_GRADIENT, DAMPING, Borrowed, working_set_newton
from torchml.linear.solvers.problems import Problems, Solution
from torchml.linear.solvers.working_set import model_minimum

_MIN_PROBLEMS = 10  # that share guides; fewer do not repay their Hessians
_MIN_ROWS_PER_COEFFICIENT = 40  # with fewer, the folds' Hessians differ too much
_GUIDE_TOL = 1e-2  # which in practice ends nearer the minimum than the folds are to each other
_GUIDE_SHARE = 0.2  # of the reported progress
# Folds whose columns' means are within this many deviations, and whose deviations are within this
# ratio, are taken to have the same columns.
_ALIKE_MEANS, _ALIKE_SCALES = 0.2, 2.0


def suits_continuation(problems: Problems) -> bool:
    """Whether there are enough problems, and rows, for guides to save time."""
    datafit = problems.datafit
    if not isinstance(datafit, RowDatafit) or datafit.is_quadratic:
        return False
    is_tall = datafit.rows >= _MIN_ROWS_PER_COEFFICIENT * datafit.start[0].numel()
    if not is_tall or datafit.gradient_cost < COSTLY_GRADIENT or len(problems) < _MIN_PROBLEMS:
        return False
    return np.bincount(problems.folds).max() >= _MIN_PROBLEMS or _are_alike(datafit)


def _are_alike(datafit: Datafit) -> bool:
    """Whether all folds seem to have the same columns, so that one can guide the others."""
    mean, scale = datafit.mean, datafit.scale
    is_near = ((mean - mean[0]).abs() <= _ALIKE_MEANS * scale).all()
    return bool(is_near & ((scale / scale[0]).log().abs().max() <= math.log(_ALIKE_SCALES)))


def continuation(problems: Problems, solution: Solution, max_iter: int) -> Steps[None]:
    """Improve ``solution`` for up to ``max_iter`` steps."""
    groups = each_fold(problems.folds)
    parts = [problems] if _are_alike(problems.datafit) else [problems[g.problems] for g in groups]
    for number, part in enumerate(parts):
        steps = _follow_guides(part, groups[number].depth, solution, max_iter)
        yield from rescaled(steps, number / len(parts), 1 / len(parts))


def _follow_guides(
    problems: Problems, first_fold: int, solution: Solution, max_iter: int
) -> Steps[None]:
    """Solve some of the ``first_fold`` problems, evenly spread by strength, and then them all."""
    datafit, penalty, device = problems.datafit, problems.penalty, problems.index.device
    assert isinstance(datafit, RowDatafit)
    # A guide costs about as much as ten of the others, and each further one helps those less.
    count = min(first_fold, math.ceil(len(problems) ** 0.5 / 4))
    ranks = (2 * np.arange(count) + 1) * first_fold // (2 * count)
    chosen = to_numpy((penalty.l1 + penalty.l2)[:first_fold].sum(1)).argsort(kind="stable")[ranks]
    guides = replace(problems[chosen], tol=max(problems.tol, _GUIDE_TOL))
    yield from rescaled(working_set_newton(datafit, guides, solution, max_iter), 0, _GUIDE_SHARE)
    solution.converged[guides.numbers] = False  # they are finished with the others
    minima = solution.weights[guides.index]
    hessians = datafit.hessians(guides.folds, minima, False, True)
    # Every guide's minimum on every fold, with that fold's own gradient there.
    folds = np.arange(problems.folds[0], problems.folds[-1] + 1).repeat(count)
    fold, home = to_tensor(folds, device), guides.fold[:1]
    forward = _change_of_coordinates(datafit, home, fold[::count])
    starts = (minima @ forward.mT).flatten(0, 1)
    loss, gradient = datafit.evaluate(datafit.groups(folds, True), starts)
    for part in slices(len(problems), 48 * hessians[0].numel(), batch_bytes(device)):
        some = problems[part]
        l1, l2 = some.penalty.l1, some.penalty.l2
        best = (loss[:count] + l1 @ minima.abs().T + l2 @ minima.square().T / 2).argmin(1)
        pair = (some.fold - fold[0]) * count + best
        back = _change_of_coordinates(datafit, some.fold, home)
        weights, slopes, borrowed = starts[pair], gradient[pair], back.mT @ hessians[best] @ back
        damping = torch.full_like(weights[:, 0], DAMPING)
        step, decrease = model_minimum(some, borrowed, weights, slopes, damping)
        solution.weights[some.index] = weights + step
        steps = working_set_newton(datafit, some, solution, max_iter, Borrowed(borrowed, decrease))
        share = (1 - _GUIDE_SHARE) / len(problems)
        yield from rescaled(steps, _GUIDE_SHARE + share * part.start, share * len(some))


def _change_of_coordinates(datafit: RowDatafit, source: Tensor, target: Tensor) -> Tensor:
    """The matrices (B, P, P) that take a model's weights on the folds ``source`` to ``target``."""
    (outputs, size), width = datafit.start.shape[1:], datafit.mean.shape[1]
    mean, scale = datafit.mean, datafit.scale
    ratios = torch.nn.functional.pad(scale[target] / scale[source], (0, size - width), value=1)
    block = ratios.diag_embed()
    block[:, width:, :width] = ((mean[target] - mean[source]) / scale[source])[:, None]
    identity = torch.eye(outputs, dtype=block.dtype, device=block.device)
    return torch.kron(identity[None], block)
