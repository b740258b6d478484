"""Minimising a data term plus a penalty, for all folds and candidates at once."""

import torch
from torch import Tensor

from torchml.core.devices import batch_bytes, slices, tile_bytes
from torchml.core.progress import Progress, portion
from torchml.linear.groups import each_fold
from torchml.linear.limited_memory import PAIRS, take_remembering_steps
from torchml.linear.penalties import ElasticNetPenalty
from torchml.linear.preconditioned import step_cost, take_preconditioned_steps
from torchml.linear.proximal import take_proximal_steps
from torchml.linear.sparse import SparseTerm
from torchml.linear.terms import DenseTerm, Term
from torchml.linear.work import Solution, Work

# No P x P matrix is formed for more coefficients than this.
MOST_SQUARED = 4096


def solve(
    term: Term, l1: Tensor, l2: Tensor, tol: float, max_iter: int, progress: Progress
) -> Solution:
    """``l1`` and ``l2`` (F, H) are strengths on coefficients in the input's units."""
    folds, candidates = l1.shape
    place = torch.arange(folds * candidates, device=l1.device)
    fold = place // candidates
    per_unit = torch.zeros_like(term.start)
    per_unit[..., : term.scale.shape[1]] = 1 / term.scale[:, None]
    per_unit = per_unit.flatten(1)[fold]
    l2_each = (l2.reshape(-1, 1) * per_unit * per_unit).clamp_(max=1e250)
    work = Work(term, place, fold, ElasticNetPenalty(l1.reshape(-1, 1) * per_unit, l2_each), tol)
    start = term.start.flatten(1)[fold]
    solution = Solution(start, torch.zeros_like(place), torch.zeros_like(place, dtype=torch.bool))
    size = start.shape[1]
    if isinstance(term, SparseTerm):
        own_bytes = 8 * (size * (4 * PAIRS + 12) + 5 * term.rows * term.start.shape[1])
        budget = 16 * tile_bytes(l1.device) if l1.device.type == "cpu" else batch_bytes(l1.device)
        for part in slices(len(work), own_bytes, budget):
            take_remembering_steps(work[part], solution, max_iter)
            progress(part.stop / len(work))
        return solution
    assert isinstance(term, DenseTerm)
    if term.is_quadratic:
        _start_ridges(term, work[(l1 == 0).flatten()], l2.flatten(), start)
    if size > MOST_SQUARED:
        take_proximal_steps(work, solution, max_iter, progress)
        return solution
    # Plain steps get the time that a few preconditioned ones would take.
    dear = step_cost(term) + min(term.hessian_cost, 3 * step_cost(term))
    plain = min(max_iter, max(20, min(500, round(2 * dear / (term.gradient_cost + 500 * size)))))
    # Steps on a Gram matrix are bound by memory, so they go a cache-sized part at a time.
    is_cached = term.is_quadratic and l1.device.type == "cpu"
    budget = tile_bytes(l1.device) // 4 if is_cached else batch_bytes(l1.device)
    for part in slices(len(work), 8 * size, budget):
        shares = (0.4 * count / len(work) for count in (part.start, part.stop - part.start))
        take_proximal_steps(work[part], solution, plain, portion(progress, *shares))
    work = work[~solution.converged]
    own_bytes = 8 * size * (1 if term.is_quadratic else size)
    for part in slices(len(work), 4 * own_bytes, batch_bytes(l1.device)) if len(work) else ():
        take_preconditioned_steps(term, work[part], solution, max_iter - plain)
        progress(0.4 + 0.6 * part.stop / len(work))
    return solution


def _start_ridges(term: DenseTerm, work: Work, l2: Tensor, start: Tensor) -> None:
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
