"""Growing independent trees for every fold and candidate, a chunk of trees at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.core.devices import batch_bytes, slices
from torchml.core.progress import Steps
from torchml.core.random import draw
from torchml.core.tensors import fixed_point_scale, stack_padded, weighted_quantile
from torchml.ops.layout import FOLD, GRADIENT, HESSIAN, Bins, TreeJobs
from torchml.ops.rounds import GRADIENT_BITS
from torchml.trees.batch import EnsembleJob
from torchml.trees.binning.categories import chance_gain
from torchml.trees.fixed_point import fold_weights, to_fixed_point
from torchml.trees.forest.bootstrap import RowWeights, bootstrap, running_chances
from torchml.trees.nodes import Trees, group_indices

# Averaging tames noise, so forests pay less for a category's levels than boosting does.
_LEVEL_COST = 0.05
# A chunk takes a small part of a batch's memory, so that it stays in the caches, but has enough
# trees for the threads to share them evenly.
_CHUNKS_PER_BATCH, _TREES_PER_THREAD = 32, 4


@dataclass(frozen=True)
class Sampling:
    """How the trees of a batch take their rows."""

    weights: Sequence[RowWeights]  # of each fold
    sizes: Sequence[int] | None  # of each fold's bootstrap; None for every row once
    min_leaf_share: float  # of a tree's weight


@dataclass(frozen=True)
class _Statistics:
    """What each row of each fold adds to a node, before any bootstrap."""

    gradients: Tensor  # (F, N, K)
    hessians: Tensor  # (F, N)
    targets: Tensor  # (F, N) equal where the rows' targets are
    unit: Tensor  # (F,) turns a ratio of sums into the target's units
    centre: Tensor  # (F, K)


class ForestGrower:
    """Grows trees whose values are means, or shares of classes (of two, the second's alone)."""

    def __init__(self, batch: Batch, bins: Bins, sampling: Sampling) -> None:
        self._batch, self._bins, self._sampling = batch, bins, sampling
        weights = [fold.values for fold in sampling.weights]
        self._stats = stats = _statistics(batch.folds, weights, batch.class_count)
        self._running = running_chances(sampling.weights)
        self._lengths = bins.sizes.new_tensor([len(fold) for fold in batch.folds])
        self._level_cost = stats.unit * 0
        if bins.set_words:
            total = stats.hessians.sum(1).double()[:, None, None]
            mean = stats.gradients.sum(1, keepdim=True) / total
            centred = stats.gradients - mean * stats.hessians[..., None]
            self._level_cost = _LEVEL_COST * chance_gain(centred, stats.hessians)

    def grow(
        self, jobs: Sequence[EnsembleJob], seed: int, first: int
    ) -> Steps[tuple[Trees, Sequence[Tensor]]]:
        """All trees, and the indices of each job's own. Those are numbered from ``first`` on."""
        limits = self._lengths.new_tensor([job.limits for job in jobs])
        cut_costs = self._level_cost.new_tensor([job.cut_cost for job in jobs])
        # Read lazily, so that the trees of candidates that are dropped meanwhile are skipped.
        waiting = (
            (owner, first + tree)
            for owner, job in enumerate(jobs)
            for tree in range(job.length())
            if tree < job.length(self._batch.dropped)
        )
        parts, owners, planned = [], [], sum(job.length() for job in jobs)
        for part in self._chunks(planned):
            if chunk := list(islice(waiting, part.stop - part.start)):
                owner, number = limits.new_tensor(chunk).T
                parts.append(self._grow_chunk(limits[owner], cut_costs[owner], draw(seed, number)))
                owners.append(owner)
                yield part.stop / planned
        return Trees.joined(parts), group_indices(torch.cat(owners), len(jobs))

    def _chunks(self, trees: int) -> list[slice]:
        rows, outputs = self._stats.gradients.shape[1:]
        tree_bytes, most = 8 * rows * (outputs + 4), batch_bytes(self._lengths.device)
        least = _TREES_PER_THREAD * torch.get_num_threads() * tree_bytes
        return slices(trees, tree_bytes, min(max(most // _CHUNKS_PER_BATCH, least), most))

    def _grow_chunk(self, limits: Tensor, cut_costs: Tensor, keys: Tensor) -> Trees:
        stats, sampling, fold = self._stats, self._sampling, limits[:, FOLD]
        gradients, hessians = stats.gradients[fold], stats.hessians[fold]
        if sampling.sizes is not None:
            sizes = fold.new_tensor(sampling.sizes)[fold]
            running = None if self._running is None else self._running[fold]
            counts = bootstrap(keys, self._lengths[fold], sizes, hessians.shape[1], running)
            gradients *= counts[..., None]
            hessians *= counts
        total = hessians.sum(1).double()
        penalties = [0 * total, sampling.min_leaf_share * total, self._level_cost[fold], cut_costs]
        jobs = TreeJobs(gradients, hessians, limits, keys, torch.stack(penalties, 1), stats.targets)
        grown = ops.grow_trees(self._bins, jobs)
        tree, is_regression = grown.tree_of_nodes(), not self._batch.class_count
        weight = grown.nodes[:, HESSIAN].double()
        value = grown.nodes[:, GRADIENT:] / weight[:, None]
        if is_regression:
            value *= stats.unit[fold][tree, None]
        loss_reduction = value.square().sum(1).mul_(weight).div_(total[tree])
        if is_regression:
            value += stats.centre[fold][tree]
        return Trees.of(grown, value, loss_reduction, weight)


def _statistics(folds: Sequence[Rows], row_weights: Sequence[Tensor], classes: int) -> _Statistics:
    """The weighted class indicators, or the weighted targets less their median, as integers."""
    weights, targets = fold_weights(row_weights), stack_padded([rows.target for rows in folds])
    ones = torch.ones_like(weights.values[:, None])
    hessians, hessian_scale = to_fixed_point(
        ones, weights.values, weights.hessian_bits[:, None], least=1
    )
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
