"""Minimising a data term plus a penalty, for all folds and candidates at once."""

import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import batch_bytes, slices, tile_bytes
from torchml.core.progress import Progress, finish, portion, silent
from torchml.linear.datafits.dense import DenseTerm, GramTerm, RowTerm, Term
from torchml.linear.datafits.groups import each_fold
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.solvers.lbfgs import PAIRS, take_remembering_steps
from torchml.linear.solvers.problems import Solution, Work
from torchml.linear.solvers.proximal_gradient import take_proximal_steps
from torchml.linear.solvers.working_set import step_cost, take_preconditioned_steps

_FIRST_ROUND = 40


def solve(
    term: Term, l1: Tensor, l2: Tensor, tol: float, max_iter: int, progress: Progress,
    positive: bool = False,
) -> Solution:  # fmt: skip
    """``l1`` and ``l2`` (F, H) are strengths on coefficients in the input's units."""
    place = torch.arange(l1.numel(), device=l1.device)
    paths = _paths(l1, l2) if term.is_quadratic and ops.has_paths(l1.device) else []
    if paths:
        folds = [term.squares(fold) for fold in range(len(l1))]
        found = finish(ops.follow_paths(folds, l1, l2, paths, positive, tol, max_iter // 2))
        solution = Solution(*(part.flatten(0, 1) for part in found))
        place = place[~solution.converged]
    else:
        start = term.start.flatten(1)[place // l1.shape[1]]
        solution = Solution(start, torch.zeros_like(place), torch.zeros_like(place).bool())
    # A batch was sized for paths alone, so what they leave open goes a part at a time.
    own_bytes = 128 * solution.weights.shape[1] if paths else 0
    for part in slices(len(place), own_bytes, batch_bytes(l1.device)) if len(place) else ():
        work = Work.of(term, place[part], l1, l2, positive, tol)
        if isinstance(term, GramTerm | RowTerm) and term.is_quadratic and not positive:
            _start_ridges(term, work[l1.flatten()[work.place] == 0], l2.flatten(), solution.weights)
        left = max_iter - int(solution.steps[work.place].max())
        _solve_together(work, solution, left, silent if paths else progress)
    return solution


def _paths(l1: Tensor, l2: Tensor) -> list[list[int]]:
    """The candidates that have an L1 penalty, by their mix of penalties, strongest first."""
    paths: dict[str, list[int]] = {}
    mixes = (l2[0] / l1[0]).tolist()
    for place in l1[0].argsort(descending=True, stable=True)[: l1[0].count_nonzero()].tolist():
        paths.setdefault(f"{mixes[place]:.6g}", []).append(place)
    return list(paths.values())


def _solve_together(work: Work, solution: Solution, max_iter: int, progress: Progress) -> None:
    term, device = work.term, work.place.device
    size = solution.weights.shape[1]
    if not isinstance(term, DenseTerm) or (size > MAX_GRAM_SIZE and not term.is_tame):
        own_bytes = 8 * (size * (4 * PAIRS + 12) + 5 * term.rows * term.start.shape[1])
        budget = 16 * tile_bytes(device) if device.type == "cpu" else batch_bytes(device)
        for part in slices(len(work), own_bytes, budget):
            take_remembering_steps(work[part], solution, max_iter)
            progress(part.stop / len(work))
        return
    if size > MAX_GRAM_SIZE:
        _solve_large(work, solution, max_iter, progress)
        return
    # Plain steps get the time that a few preconditioned ones would take.
    dear = step_cost(term) + min(term.hessian_cost, 3 * step_cost(term))
    plain = min(max_iter, max(20, min(500, round(2 * dear / (term.gradient_cost + 500 * size)))))
    # On many rows, a preconditioned step costs little more than its gradient.
    plain *= term.is_tame and (
        term.is_quadratic or term.gradient_cost < max(2e6, step_cost(term) / 6)
    )
    # Steps on a Gram matrix are bound by memory, so they go a cache-sized part at a time.
    is_cached = term.is_quadratic and device.type == "cpu"
    budget = tile_bytes(device) // 4 if is_cached else batch_bytes(device)
    for part in slices(len(work), 8 * size, budget):
        shares = (0.4 * count / len(work) for count in (part.start, part.stop - part.start))
        take_proximal_steps(work[part], solution, plain, portion(progress, *shares))
    work = work[~solution.converged[work.place]]
    own_bytes = 8 * size * (1 if term.is_quadratic else size)
    for part in slices(len(work), 4 * own_bytes, batch_bytes(device)) if len(work) else ():
        take_preconditioned_steps(term, work[part], solution, max_iter - plain)
        progress(0.4 + 0.6 * part.stop / len(work))


def _solve_large(work: Work, solution: Solution, max_iter: int, progress: Progress) -> None:
    """Plain steps, until so few coefficients are in play that their own Hessian pays."""
    term, done = work.term, 0
    assert isinstance(term, RowTerm)
    while len(work) and done < max_iter:
        plain = max(_FIRST_ROUND, done // 2) if work.penalty.l1.any() else max_iter
        take_proximal_steps(work, solution, plain := min(plain, max_iter - done), progress)
        work, done = work[~solution.converged[work.place]], done + plain
        counts = solution.weights[work.place].count_nonzero(1).tolist()
        for place, count in enumerate(counts if done < max_iter else ()):
            cost = 0.7 * count**2 * (term.rows + 2 * count)
            if count <= MAX_GRAM_SIZE // 2 and cost <= done * term.gradient_cost:
                take_preconditioned_steps(term, work[place : place + 1], solution, max_iter - done)
        work = work[~solution.converged[work.place]]


def _start_ridges(term: GramTerm | RowTerm, work: Work, l2: Tensor, start: Tensor) -> None:
    """One decomposition of a fold gives all its L2 minima, unless its scales are far apart."""
    if not len(work):
        return
    guess = torch.cat(
        [term.ridge(g.folds.start, l2[work.place[g.problems]]) for g in each_fold(work.fold)]
    )
    objectives = [
        work.evaluate(weights)[0] + work.penalty.value(weights)
        for weights in (guess, start[work.place])
    ]
    start[work.place] = guess.where((objectives[0] < objectives[1])[:, None], 0)
