"""Growing independent trees for every fold and candidate, a chunk of trees at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.core.devices import CPU, batch_bytes, is_gpu, slices
from torchml.core.progress import Steps
from torchml.core.random import draw
from torchml.core.tensors import fixed_point_scale, stack_padded, to_tensor, weighted_quantile
from torchml.ops.layout import ENTROPY, FOLD, GRADIENT, HESSIAN, POISSON, VARIANCE, Bins, TreeJobs
from torchml.ops.rounds import GRADIENT_BITS
from torchml.trees.batch import EnsembleJob
from torchml.trees.binning.categories import chance_gain
from torchml.trees.fixed_point import fold_weights, to_fixed_point
from torchml.trees.forest.bootstrap import RowWeights, running_chances
from torchml.trees.forest.pruning import pruned
from torchml.trees.nodes import Trees, group_indices

# Averaging tames noise, so forests pay less for a category's levels than boosting does.
_LEVEL_COST = 0.05
# A chunk takes a small part of a batch's memory, so that it stays in the caches, but has enough
# trees for the threads to share them evenly.
_CHUNKS_PER_BATCH, _TREES_PER_THREAD = 32, 4


@dataclass(frozen=True)
class ForestJob(EnsembleJob):
    """The trees of one forest on one fold."""

    ccp_alpha: float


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

    def __init__(self, batch: Batch, bins: Bins, sampling: Sampling, criterion: int) -> None:
        self._batch, self._bins, self._sampling, self._criterion = batch, bins, sampling, criterion
        self._stats = stats = _statistics(batch.folds, sampling, batch.class_count, criterion)
        self._running = running_chances(sampling.weights)
        self._lengths = to_tensor([len(fold) for fold in batch.folds], bins.sizes.device)
        self._level_cost = _LEVEL_COST * self._chance_gain() if bins.set_words else stats.unit * 0
        # What turns a gain into a fall of scikit-learn's impurity.
        self._factor = 1 / math.log(2) if criterion == ENTROPY else 1 + (batch.class_count == 2)
        self._factor /= 1 if batch.class_count else stats.gradients.shape[2]

    def _chance_gain(self) -> Tensor:
        """The gain (F,) that one more level brings by chance."""
        gradients, hessians = self._stats.gradients, self._stats.hessians
        if self._criterion == ENTROPY:  # half a nat for each free share of a class
            return (self._batch.class_count - 1) / 2 * chance_gain(hessians[..., None], hessians)
        mean = gradients.sum(1, keepdim=True) / hessians.sum(1).double()[:, None, None]
        centred = gradients - mean * hessians[..., None]
        if self._criterion == POISSON:
            centred /= (2 * mean).sqrt()
        return chance_gain(centred, hessians)

    def grow(
        self, jobs: Sequence[ForestJob], seed: int, first: int
    ) -> Steps[tuple[Trees, Sequence[Tensor]]]:
        """All trees, and the indices of each job's own. Those are numbered from ``first`` on."""
        device, is_pruned = self._lengths.device, any(job.ccp_alpha for job in jobs)
        limits = to_tensor([job.limits for job in jobs], device)
        costs = [(job.cut_cost, job.min_gain, job.ccp_alpha) for job in jobs]
        cut_costs, min_gains, alphas = to_tensor(costs, device, torch.float64).T
        # Read lazily, so that the trees of candidates that are dropped meanwhile are skipped.
        waiting = (
            (owner, draw(seed, first + tree))
            for owner, job in enumerate(jobs)
            for tree in range(job.length())
            if tree < job.length(self._batch.dropped)
        )
        parts, owners, planned = [], [], sum(job.length() for job in jobs)
        for part in self._chunks(jobs, planned):
            if chunk := list(islice(waiting, part.stop - part.start)):
                owner, keys = to_tensor(chunk, device).T.contiguous()
                trees = self._grow_chunk(limits[owner], cut_costs[owner], min_gains[owner], keys)
                parts.append(pruned(trees, alphas[owner]) if is_pruned else trees)
                owners += [own for own, _ in chunk]
                yield part.stop / planned
        indices = group_indices(torch.tensor(owners, device=CPU), len(jobs))
        return Trees.joined(parts), [to_tensor(own, device) for own in indices]

    def _chunks(self, jobs: Sequence[ForestJob], trees: int) -> list[slice]:
        rows, outputs = self._stats.gradients.shape[1:]
        tree_bytes, most = 8 * rows * (outputs + 4), batch_bytes(self._lengths.device)
        if is_gpu(self._lengths.device):  # which needs hundreds of trees to be busy
            needs = (gpu_tree_bytes(job.limits, rows, outputs, self._bins.cells) for job in jobs)
            return slices(trees, max(needs), most)
        least = _TREES_PER_THREAD * torch.get_num_threads() * tree_bytes
        return slices(trees, tree_bytes, min(max(most // _CHUNKS_PER_BATCH, least), most))

    def _grow_chunk(
        self, limits: Tensor, cut_costs: Tensor, min_gains: Tensor, keys: Tensor
    ) -> Trees:
        stats, sampling, fold = self._stats, self._sampling, limits[:, FOLD]
        gradients, hessians, unit = stats.gradients[fold], stats.hessians[fold], stats.unit[fold]
        if sampling.sizes is not None:
            sizes = to_tensor(sampling.sizes, fold.device)[fold]
            running = None if self._running is None else self._running[fold]
            counts = ops.bootstrap(keys, self._lengths[fold], sizes, hessians.shape[1], running)
            gradients *= counts[..., None]
            hessians *= counts
        total = hessians.sum(1).double()
        min_gains = min_gains * total / self._factor / unit
        penalties = [0 * total, sampling.min_leaf_share * total, self._level_cost[fold], cut_costs]
        penalties.append(min_gains / unit if self._criterion == VARIANCE else min_gains)
        jobs = TreeJobs(
            gradients, hessians, limits, keys, torch.stack(penalties, 1), stats.targets,
            self._criterion,
        )  # fmt: skip
        grown = ops.grow_trees(self._bins, jobs)
        tree, is_regression = grown.tree_of_nodes(), not self._batch.class_count
        weight = grown.nodes[:, HESSIAN].double()
        value = grown.nodes[:, GRADIENT:] / weight[:, None]
        if is_regression:
            value *= unit[tree, None]
        loss_reduction = self._purity(value).mul_(weight).mul_((self._factor / total)[tree])
        if is_regression:
            value += stats.centre[fold][tree]
        return Trees.of(grown, value, loss_reduction, weight)

    def _purity(self, value: Tensor) -> Tensor:
        """Minus the impurity (M,) of nodes with these values (M, K), up to a sum over the rows."""
        if self._criterion == VARIANCE:
            return value.square().sum(1)
        if self._batch.class_count == 2:
            value = torch.cat([value, 1 - value], 1)
        return value.xlogy(value).sum(1)


def gpu_tree_bytes(limits: Sequence[int], rows: int, outputs: int, cells: int | None = None) -> int:
    """What a tree takes on a GPU while it grows: its rows' sums and draws, and its own state."""
    return 8 * rows * (outputs + 2) + ops.tree_bytes(limits, rows, outputs, cells)


def _statistics(
    folds: Sequence[Rows], sampling: Sampling, classes: int, criterion: int
) -> _Statistics:
    """The weighted class indicators, or the weighted targets less their median, as integers."""
    weights = fold_weights([fold.values for fold in sampling.weights])
    targets, ones = stack_padded([rows.target for rows in folds]), weights.values[:, None] * 0 + 1
    hessians, hessian_scale = to_fixed_point(
        ones, weights.values, weights.hessian_bits[:, None], least=1
    )
    hessians = hessians[:, 0]
    if classes:
        counted = torch.arange(classes == 2, classes, device=targets.device)
        gradients = hessians[..., None] * (targets[..., None] == counted)
        return _Statistics(gradients, hessians, targets, 0 * weights.factor + 1, 0 * weights.factor)
    values = targets.reshape(*hessians.shape, -1)
    centre = torch.stack(
        [
            torch.stack([weighted_quantile(column, shares, 0.5) for column in own.T])
            for own, shares in zip(values, weights.values, strict=True)
        ]
    )
    centre *= criterion == VARIANCE  # the Poisson deviance needs the targets themselves
    offsets, shares = values - centre[:, None], weights.values[..., None]
    # One scale for all targets, as their errors are added.
    drawn = stack_padded([fold.usual_draws() for fold in sampling.weights])[..., None]
    scale = fixed_point_scale((offsets.abs() * shares * drawn).sum(1).amax(1), GRADIENT_BITS)
    gradients = offsets.mul_(scale[:, None, None]).round_().mul_(shares).round_().long()
    if targets.ndim > 2:
        targets = (
            values.flatten(0, 1).unique(dim=0, return_inverse=True)[1].view_as(hessians).double()
        )
    return _Statistics(
        gradients.contiguous(), hessians, targets, hessian_scale[:, 0] / scale, centre
    )
