"""Growing independent trees for every fold and candidate."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.core.devices import batch_bytes, slices
from torchml.core.progress import Progress
from torchml.core.random import draw
from torchml.core.tensors import fixed_point_scale, stack_padded, weighted_quantile
from torchml.ops.layout import FOLD, GRADIENT, HESSIAN, Bins, TreeJobs
from torchml.trees.binning.categories import level_cost
from torchml.trees.fixed_point import GRADIENT_BITS, fold_weights, quantise
from torchml.trees.nodes import Trees

_SAMPLING = 4  # the counter of a tree's key for its bootstrap; its root uses the lower ones
# Averaging tames noise, so forests pay less for a category's levels than boosting does.
_LEVEL_COST = 0.05


@dataclass(frozen=True)
class Sampling:
    """How the trees of a batch take their rows."""

    weights: Sequence[Tensor]  # of each fold
    draws: Sequence[int] | None  # the size of each fold's bootstrap; None for all rows once
    least_share: float  # of a tree's weight, in any leaf


@dataclass(frozen=True)
class _Statistics:
    """What each row of each fold adds to a node, before any bootstrap."""

    gradients: Tensor  # (F, N, K)
    hessians: Tensor  # (F, N)
    targets: Tensor  # (F, N) equal where the rows' targets are
    unit: Tensor  # (F,) turns a ratio of sums into the target's units
    centre: Tensor  # (F, K)


def grow_independent_trees(
    folds: Sequence[Rows],
    bins: Bins,
    limits: Tensor,
    keys: Tensor,
    classes: int,
    sampling: Sampling,
    progress: Progress,
) -> Trees:
    """One tree for each row of ``limits``. Values are means, or shares of classes.

    With two classes, the share of the second is enough.
    """
    stats = _statistics(folds, sampling.weights, classes)
    rows, outputs = stats.gradients.shape[1:]
    lengths = limits.new_tensor([len(fold) for fold in folds])
    cost = stats.unit * 0
    if bins.set_words:
        mean = stats.gradients.sum(1, keepdim=True) / stats.hessians.sum(1).double()[:, None, None]
        cost = _LEVEL_COST * level_cost(
            stats.gradients - mean * stats.hessians[..., None], stats.hessians
        )
    tree_bytes = 8 * rows * (outputs + 4)
    budget = max(batch_bytes(keys.device) // 32, 4 * torch.get_num_threads() * tree_bytes)
    parts = []
    for part in slices(len(keys), tree_bytes, min(budget, batch_bytes(keys.device))):
        fold = limits[part, FOLD]
        gradients, hessians = stats.gradients[fold], stats.hessians[fold]
        if sampling.draws is not None:
            counts = bootstrap(
                keys[part], lengths[fold], fold.new_tensor(sampling.draws)[fold], rows
            )
            # A sample of nothing but weightless rows would leave the tree empty.
            counts += (hessians * counts).sum(1, keepdim=True) == 0
            gradients *= counts[..., None]
            hessians *= counts
        total = hessians.sum(1).double()
        penalties = torch.stack([0 * total, sampling.least_share * total, cost[fold]], dim=1)
        jobs = TreeJobs(gradients, hessians, limits[part], keys[part], penalties, stats.targets)
        grown = ops.grow_trees(bins, jobs)
        tree = grown.tree_of_nodes()
        weight = grown.nodes[:, HESSIAN].double()
        value = grown.nodes[:, GRADIENT:] / weight[:, None]
        if not classes:
            value *= stats.unit[fold][tree, None]
        merit = value.square().sum(1).mul_(weight).div_(total[tree])
        if not classes:
            value += stats.centre[fold][tree]
        parts.append(Trees.of(grown, value, merit, weight))
        progress(part.stop / len(keys))
    return Trees.joined(parts)


def _statistics(folds: Sequence[Rows], row_weights: Sequence[Tensor], classes: int) -> _Statistics:
    weights, targets = fold_weights(row_weights), stack_padded([rows.target for rows in folds])
    ones = torch.ones_like(weights.values[:, None])
    hessians, hessian_scale = quantise(ones, weights.values, weights.hessian_bits[:, None], least=1)
    hessians = hessians[:, 0]
    if classes:
        counted = torch.arange(classes == 2, classes, device=targets.device)
        gradients = hessians[..., None] * (targets[..., None] == counted)
        return _Statistics(gradients, hessians, targets, 0 * weights.factor, 0 * weights.factor)
    values = targets.reshape(*hessians.shape, -1)
    centre = torch.stack(
        [
            torch.stack([weighted_quantile(column, shares, 0.5) for column in own.T])
            for own, shares in zip(values, weights.values, strict=True)
        ]
    )
    offsets, shares = values - centre[:, None], weights.values[..., None]
    # One scale for all targets, as their errors are added.
    scale = fixed_point_scale((offsets.abs() * shares).sum(1).amax(1), GRADIENT_BITS)
    gradients = offsets.mul_(scale[:, None, None]).round_().mul_(shares).round_().long()
    if targets.ndim > 2:
        targets = (
            values.flatten(0, 1).unique(dim=0, return_inverse=True)[1].view_as(hessians).double()
        )
    return _Statistics(
        gradients.contiguous(), hessians, targets, hessian_scale[:, 0] / scale, centre
    )


def bootstrap(keys: Tensor, lengths: Tensor, draws: Tensor, rows: int) -> Tensor:
    """How often (T, N) each row comes up when each tree ``draws`` from the first ``lengths``."""
    turn = torch.arange(int(draws.max()), device=keys.device)
    drawn = (draw(draw(keys, _SAMPLING)[:, None], turn) * lengths[:, None]) >> 32
    return drawn.new_zeros(len(keys), rows).scatter_add_(1, drawn, (turn < draws[:, None]).long())
