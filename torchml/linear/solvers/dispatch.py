"""Minimising a datafit plus a penalty: which solver takes which problems, and for how long."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import batch_bytes, slices, tile_bytes
from torchml.core.progress import Steps, rescaled
from torchml.core.tensors import to_numpy, to_tensor
from torchml.linear.datafits.base import Datafit, DenseDatafit
from torchml.linear.datafits.dense import RowDatafit
from torchml.linear.datafits.gram import GramDatafit
from torchml.linear.datafits.groups import each_fold
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.solvers.continuation import continuation, suits_continuation
from torchml.linear.solvers.lbfgs import lbfgs, lbfgs_bytes
from torchml.linear.solvers.newton import ELEMENTWISE_COST, newton_cost, working_set_newton
from torchml.linear.solvers.problems import Problems, Solution, SolverOptions
from torchml.linear.solvers.proximal_gradient import proximal_gradient
from torchml.linear.transfers import fetched

BYTES_PER_COEFFICIENT = 128  # of one problem in the batched solvers: sixteen float64 vectors
# Proximal steps before Newton's take over: enough to find most zeros, and not so many as to crawl.
_MIN_PROXIMAL_STEPS, _MAX_PROXIMAL_STEPS = 20, 500
_PROXIMAL_SHARE = 0.4  # of the reported progress
_CHEAP_GRADIENT = 2e6  # floating-point operations, which are lost in the overhead of a step
_FIRST_ROUND = 40  # proximal steps on a large problem, before its nonzero coefficients are counted


def solve(
    datafit: Datafit,
    strengths: np.ndarray,
    options: SolverOptions,
    dropped: Collection[tuple[int, int]],
    warm_start: Tensor | None = None,
) -> Steps[Solution]:
    """Solve all folds and candidates, given L1 and L2 ``strengths`` (F, H, 2) in input units.

    ``warm_start`` (F, P) holds weights to start from, where they are better than the usual.
    """
    device, (count, candidates) = datafit.start.device, strengths.shape[:2]
    l1, l2 = to_tensor(np.moveaxis(strengths, 2, 0).copy(), device)
    gram_width = datafit.mean.shape[1] if isinstance(datafit, GramDatafit) else None
    has_paths = (
        datafit.is_quadratic and strengths[0, :, 0].any() and ops.has_paths(device, gram_width)
    )
    paths = _paths(strengths[0]) if has_paths else []
    if paths:
        folds = [datafit.squares(fold) for fold in range(count)]
        weights, *counts = yield from ops.follow_paths(
            folds, l1, l2, paths, options.positive, options.tol, options.max_iter // 2
        )
        weights, (n_iter, converged) = weights.flatten(0, 1), map(to_numpy, fetched(*counts))
    else:
        weights = datafit.start.flatten(1)[:, None].repeat(1, candidates, 1).flatten(0, 1)
        n_iter, converged = np.zeros(len(weights), np.int64), np.zeros(len(weights), bool)
    solution = Solution(weights, n_iter.flatten(), converged.flatten(), candidates, dropped)
    numbers = np.flatnonzero(~solution.converged)
    # A batch was sized for paths alone, so what they leave open goes a part at a time.
    problem_bytes = BYTES_PER_COEFFICIENT * weights.shape[1] if paths else 0
    for part in slices(len(numbers), problem_bytes, batch_bytes(device)) if len(numbers) else ():
        problems = Problems.of(datafit, numbers[part], strengths, options)
        if warm_start is not None:
            solution.start_from(problems, warm_start[problems.fold])
        is_closed_form = datafit.is_quadratic and not options.positive
        if is_closed_form and isinstance(datafit, GramDatafit | RowDatafit):
            ridges = problems[~problems.has_l1]
            guesses = [
                datafit.ridge(group.folds.start, l2.flatten()[ridges.index[group.problems]])
                for group in each_fold(ridges.folds)
            ]
            if guesses:  # which far-apart scales can spoil
                solution.start_from(ridges, torch.cat(guesses))
        steps_left = options.max_iter - int(solution.n_iter[problems.numbers].max())
        steps = _solve_batched(problems, solution, steps_left)
        yield from rescaled(steps, 1, 0) if paths else steps
    yield 1.0
    return solution


def _paths(strengths: np.ndarray) -> list[list[int]]:
    """The candidates (H, 2) that have an L1 penalty, by their mix of penalties, strongest first."""
    paths: dict[str, list[int]] = {}
    for index in np.argsort(-strengths[:, 0], kind="stable").tolist():
        l1, l2 = strengths[index].tolist()
        if l1:
            paths.setdefault(f"{l2 / l1:.6g}", []).append(index)
    return list(paths.values())


def _solve_batched(problems: Problems, solution: Solution, max_iter: int) -> Steps[None]:
    datafit, device, count = problems.datafit, problems.index.device, len(problems)
    size, on_cpu = solution.weights.shape[1], device.type == "cpu"
    is_large = size > MAX_GRAM_SIZE
    if not isinstance(datafit, DenseDatafit) or (is_large and not datafit.has_bounded_curvature):
        budget = 16 * tile_bytes(device) if on_cpu else batch_bytes(device)
        for part in slices(count, lbfgs_bytes(datafit), budget):
            yield from _as_part(lbfgs(problems[part], solution, max_iter), part, count)
        return
    if is_large:
        yield from _solve_large(problems, solution, max_iter)
        return
    if suits_continuation(problems):
        yield from continuation(problems, solution, max_iter)
        return
    proximal_steps = min(max_iter, _proximal_steps(datafit))
    # Steps on a Gram matrix are bound by memory, so they go a cache-sized part at a time.
    budget = tile_bytes(device) // 4 if datafit.is_quadratic and on_cpu else batch_bytes(device)
    for part in slices(count, 8 * size, budget):
        steps = _as_part(proximal_gradient(problems[part], solution, proximal_steps), part, count)
        yield from rescaled(steps, 0, _PROXIMAL_SHARE)
    problems = solution.open_among(problems)
    count, problem_bytes = len(problems), 32 * size * (1 if datafit.is_quadratic else size)
    for part in slices(count, problem_bytes, batch_bytes(device)) if count else ():
        steps = working_set_newton(datafit, problems[part], solution, max_iter - proximal_steps)
        yield from rescaled(_as_part(steps, part, count), _PROXIMAL_SHARE, 1 - _PROXIMAL_SHARE)


def _as_part(steps: Steps[None], part: slice, count: int) -> Steps[None]:
    """``steps`` on a ``part`` of ``count`` problems, with their progress as a share of all."""
    return rescaled(steps, part.start / count, (part.stop - part.start) / count)


def _proximal_steps(datafit: DenseDatafit) -> int:
    """As many proximal steps as would take the time of two Newton steps."""
    newton, size = newton_cost(datafit), datafit.start[0].numel()
    # On many rows, a Newton step costs little more than its gradient, and so is always better.
    is_cheaper = datafit.is_quadratic or datafit.gradient_cost < max(_CHEAP_GRADIENT, newton / 6)
    if not (datafit.has_bounded_curvature and is_cheaper):
        return 0
    with_hessian = newton + min(datafit.hessian_cost, 3 * newton)  # a costlier one is reused
    steps = round(2 * with_hessian / (datafit.gradient_cost + ELEMENTWISE_COST * size))
    return max(_MIN_PROXIMAL_STEPS, min(_MAX_PROXIMAL_STEPS, steps))


def _solve_large(problems: Problems, solution: Solution, max_iter: int) -> Steps[None]:
    """Proximal steps, until so few coefficients are nonzero that their own Hessian pays."""
    datafit, done = problems.datafit, 0
    assert isinstance(datafit, RowDatafit)
    while len(problems) and done < max_iter:
        steps = max(_FIRST_ROUND, done // 2) if problems.has_l1.any() else max_iter
        steps = min(steps, max_iter - done)
        proximal = proximal_gradient(problems, solution, steps)
        yield from rescaled(proximal, done / max_iter, steps / max_iter)
        problems, done = solution.open_among(problems), done + steps
        counts = solution.weights[problems.index].count_nonzero(1).tolist()
        for at, count in enumerate(counts if done < max_iter else ()):
            cost = 0.7 * count**2 * (datafit.rows + 2 * count)  # of forming and factorising it
            if count <= MAX_GRAM_SIZE // 2 and cost <= done * datafit.gradient_cost:
                newton = working_set_newton(
                    datafit, problems[at : at + 1], solution, max_iter - done
                )
                yield from rescaled(newton, done / max_iter, 0)
        problems = solution.open_among(problems)
