"""MacKay's updates, which choose a Bayesian ridge's precisions by maximising the evidence."""

import math

import torch
from torch import Tensor

from torchml.core.progress import Steps
from torchml.core.tensors import stack_padded
from torchml.linear.solvers.problems import SolverOptions
from torchml.linear.solvers.ridge_svd import RidgeSVD

_STEPS_PER_CHECK = 5  # since a check waits for the device
_STRONGEST_START = 1e3  # the first penalty, over the greatest curvature of the data


def maximise_evidence(
    svds: list[RidgeSVD], totals: Tensor, priors: Tensor, options: SolverOptions,
    first: tuple[float | None, float | None], keeps_scores: bool,
) -> Steps[tuple[Tensor, Tensor, Tensor, Tensor | None]]:  # fmt: skip
    """The precisions (F, H) of the noise and of the coefficients, and the steps taken.

    If it ``keeps_scores``, the log evidence (·, F, H) before and after each step comes last.
    ``first`` holds any precisions to start from.
    ``totals`` (F, 1) are the folds' weights, and ``priors`` (4, H) the gamma priors' parameters.
    """
    values = stack_padded([svd.values**2 for svd in svds])[:, None]
    projections = stack_padded([svd.projections[0] ** 2 for svd in svds])[:, None]
    unexplained = torch.stack([svd.residual_squares for svd in svds])
    alpha_1, alpha_2, lambda_1, lambda_2 = 2 * priors
    noise = (1 / ((unexplained + projections.sum(2)) / totals + 2**-52)).expand(-1, len(alpha_1))
    # On a very large target a prior of 1 would drown the data, and the updates would stay there.
    largest = torch.nn.functional.pad(values, (0, 1)).amax(2)
    prior = (_STRONGEST_START * largest * noise).clamp(max=1).where(largest > 0, 1)
    noise, prior = (
        usual if given is None else torch.full_like(usual, given)
        for usual, given in zip((noise, prior), first, strict=True)
    )

    def log_evidence() -> Tensor:
        growth = 1 + values * (noise / prior)[..., None]
        misfit = noise * (unexplained + (projections / growth).sum(2))
        score = totals * (noise / math.tau).log() - misfit - growth.log().sum(2)
        score += lambda_1 * prior.log() - lambda_2 * prior + alpha_1 * noise.log() - alpha_2 * noise
        return score / 2

    scores = [log_evidence()] if keeps_scores else []
    steps = torch.zeros_like(noise).long()
    running = steps == 0
    for step in range(1, options.max_iter + 1):
        ratio = (prior / noise)[..., None]
        kept, shrinkage = values / (values + ratio), ratio / (values + ratio)
        gamma, squared_norm = kept.sum(2), (projections * kept / (values + ratio)).sum(2)
        error = unexplained + (projections * shrinkage**2).sum(2)
        prior = _bounded((gamma + lambda_1) / (squared_norm + lambda_2)).where(running, prior)
        dof = (totals - gamma).clamp_(min=0)
        noise = _bounded((dof + alpha_1) / (error + alpha_2)).where(running, noise)
        steps += running
        scores += [log_evidence()] if keeps_scores else []
        running &= (prior / noise - ratio[..., 0]).abs() > options.tol * ratio[..., 0]
        if step % _STEPS_PER_CHECK == 0:
            yield step / options.max_iter
            if not running.any():
                break
    return noise, prior, steps, torch.stack(scores) if scores else None


def _bounded(precision: Tensor) -> Tensor:
    """Keep a precision finite, which with flat priors an exact fit or a useless one would not."""
    return precision.nan_to_num(1).clamp(1e-100, 1e100)
