"""Growing independent trees for every fold and candidate."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml import ops
from torchml.base.rows import Rows
from torchml.core.devices import batch_bytes, slices
from torchml.core.progress import Progress
from torchml.core.random import draw
from torchml.core.tensors import stack_padded
from torchml.ops.layout import FOLD, GRADIENT, HESSIAN, Bins, TreeJobs
from torchml.trees.assembly import Trees
from torchml.trees.quantising import GRADIENT_BITS, fold_weights, quantise

_SAMPLING = 4  # the counter of a tree's key for its bootstrap; its root uses the lower ones


@dataclass(frozen=True)
class _Statistics:
    """What each row of each fold adds to a node, before any bootstrap."""

    gradients: Tensor  # (F, N, K)
    hessians: Tensor  # (F, N)
    targets: Tensor  # (F, N)
    unit: Tensor  # (F,) turns a ratio of sums into the target's units
    centre: Tensor  # (F,)


def grow_independent_trees(
    folds: Sequence[Rows],
    bins: Bins,
    limits: Tensor,
    keys: Tensor,
    classes: int,
    bootstrap: bool,
    progress: Progress,
) -> Trees:
    """One tree for each row of ``limits``. Values are means, or shares of classes.

    With two classes, the share of the second is enough.
    """
    stats = _statistics(folds, classes)
    rows, outputs = stats.gradients.shape[1:]
    lengths = limits.new_tensor([len(fold) for fold in folds])
    tree_bytes = 8 * rows * (outputs + 4)
    budget = max(batch_bytes(keys.device) // 32, 4 * torch.get_num_threads() * tree_bytes)
    parts = []
    for part in slices(len(keys), tree_bytes, min(budget, batch_bytes(keys.device))):
        fold = limits[part, FOLD]
        gradients, hessians = stats.gradients[fold], stats.hessians[fold]
        if bootstrap:
            counts = _bootstrap(draw(keys[part], _SAMPLING), lengths[fold], rows)
            gradients *= counts[..., None]
            hessians *= counts
        none = stats.unit.new_zeros(len(fold))
        jobs = TreeJobs(gradients, hessians, limits[part], keys[part], none, none, stats.targets)
        grown = ops.grow_trees(bins, jobs)
        owner = fold.repeat_interleave(grown.sizes)
        weight = grown.nodes[:, HESSIAN].double()
        value = grown.nodes[:, GRADIENT:] / weight[:, None]
        if not classes:
            value = value * stats.unit[owner, None] + stats.centre[owner, None]
        parts.append(Trees.of(grown, value, weight))
        progress(part.stop / len(keys))
    return Trees.joined(parts)


def _statistics(folds: Sequence[Rows], classes: int) -> _Statistics:
    weights, targets = fold_weights(folds), stack_padded([rows.target for rows in folds])
    ones = torch.ones_like(targets[:, None])
    hessians, hessian_scale = quantise(ones, weights.values, weights.hessian_bits[:, None])
    hessians = torch.maximum(hessians[:, 0], weights.values > 0)
    unit = centre = torch.zeros_like(weights.factor)
    if classes:
        counted = torch.arange(classes == 2, classes, device=targets.device)
        gradients = hessians[..., None] * (targets[..., None] == counted)
    else:
        centre = torch.stack(
            [_weighted_median(rows, h) for rows, h in zip(folds, hessians, strict=True)]
        )
        offsets = (targets - centre[:, None])[:, None]
        gradients, scale = quantise(offsets, weights.values, GRADIENT_BITS)
        gradients, unit = gradients.mT, (hessian_scale / scale)[:, 0]
    return _Statistics(gradients.contiguous(), hessians, targets, unit, centre)


def _weighted_median(rows: Rows, weights: Tensor) -> Tensor:
    values, order = rows.target.sort()
    running = weights[order].cumsum(0)
    return values[torch.searchsorted(running, (running[-1] + 1) // 2)]


def _bootstrap(keys: Tensor, lengths: Tensor, rows: int) -> Tensor:
    """How often (T, N) each row comes up when each tree draws as many rows as its fold has."""
    turn = torch.arange(rows, device=keys.device)
    drawn = (draw(keys[:, None], turn) * lengths[:, None]) >> 32
    return torch.zeros_like(drawn).scatter_add_(1, drawn, (turn < lengths[:, None]).long())
