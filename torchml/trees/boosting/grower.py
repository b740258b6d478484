"""Growing one round of trees, for all the boosters that still run.

This takes any loss on any device, and is the reference of the fused rounds in ``ops``.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchml import ops
from torchml.core import processes
from torchml.core.random import draw
from torchml.core.tensors import group_quantiles
from torchml.losses import Loss, target_for
from torchml.losses.custom import line_search, weighted_total
from torchml.ops.layout import GRADIENT, HESSIAN, ROW_SAMPLE, Bins, Grown, TreeJobs
from torchml.ops.rounds import GRADIENT_BITS, LEVEL_SHARE, ActiveBoosters, GrownRounds, RoundDraws
from torchml.trees.binning.categories import chance_gain
from torchml.trees.fixed_point import to_fixed_point
from torchml.trees.sampling import map_row_numbers


@dataclass(frozen=True)
class RoundOptions:
    """What the host knows of the boosters, so that a round need not ask the device."""

    is_sampled: bool  # whether any leaves out rows
    has_cut_cost: bool  # whether any has one that is finite, and not zero
    longest_step: float  # of a leaf, before the learning rate


def grow_round(
    active: ActiveBoosters, bins: Bins, draws: RoundDraws, loss: Loss, options: RoundOptions
) -> GrownRounds:
    """Grow each booster's trees for the one round of ``draws``, and add them to ``active.raw``."""
    keys, is_vector = draws.keys[0], draws.sums.shape[1] > 1
    weights = _subsampled(active, keys[0]) if options.is_sampled else active.weights
    target = target_for(loss, active.target)
    slopes, curves = loss.for_round(active.raw, target, weights).derivatives(active.raw, target)
    is_newton: list[bool] = []
    if loss.needs_line_search:
        curved = ((curves > 0) | (weights[:, None] == 0)).flatten(1).all(1)
        curves, is_newton = curves.where(curved[:, None, None], 1), curved.tolist()
    slopes, slope_scale = to_fixed_point(slopes, weights, GRADIENT_BITS, alike=is_vector)
    curves, curve_scale = to_fixed_point(curves, weights, active.hessian_bits, 1, is_vector)
    if is_vector:
        gradients, hessians = _sketch(slopes, draws), curves.sum(1)
    else:
        gradients, hessians = slopes.flatten(0, 1)[..., None], curves.flatten(0, 1)
    l2, least = ((bound * curve_scale).flatten() for bound in (active.l2, active.least_hessian))
    chance = chance_gain(gradients, hessians) if bins.set_words or options.has_cut_cost else 0 * l2
    cut_cost = active.cut_cost.expand_as(curve_scale).flatten()
    cut_cost = cut_cost.where(cut_cost == torch.inf, cut_cost * chance)
    min_gain = (active.min_gain * slope_scale / curve_scale * slope_scale).flatten()
    penalties = torch.stack([l2, least, LEVEL_SHARE * chance, cut_cost, min_gain], dim=1)
    limits = active.limits.repeat_interleave(len(keys), dim=0)
    grown = ops.grow_trees(
        bins, TreeJobs(gradients, hessians, limits, keys.repeat(len(weights)), penalties)
    )
    del gradients, hessians

    tree = grown.tree_of_nodes()
    units = torch.stack([slope_scale.flatten(), curve_scale.flatten(), least, l2])[:, tree, None]
    gradient = grown.nodes[:, GRADIENT:] / units[0]
    value = -gradient / _curvature(grown.nodes[:, HESSIAN, None], units)
    loss_reduction = sum((parts := -gradient * value).T[1:], parts[:, 0])
    if loss.leaf_quantiles:
        value = _leaf_quantiles(active, curves, grown, tree, loss.leaf_quantiles)
    elif is_vector:
        gradient = _sum_leaves(slopes, grown) / units[0]
        value = -gradient / _curvature(_sum_leaves(curves, grown), units)
    if options.longest_step < torch.inf:
        value = value.clamp(-options.longest_step, options.longest_step)
    rate = active.learning_rate[:, 0]
    if is_newton:
        steps = _at_rows(value, grown, active)
        rate = rate * _step_lengths(active, weights, steps, loss, is_newton)
    value = value * rate[tree // len(keys), None]
    active.raw.add_(_at_rows(value, grown, active))
    staged = active.raw.gather(2, active.validation[:, None].expand(-1, loss.outputs, -1))
    nodes = grown.nodes[:, :HESSIAN].int()
    return GrownRounds(nodes, grown.sets.clone(), value, loss_reduction, grown.sizes, staged[None])


def _sketch(slopes: Tensor, draws: RoundDraws) -> Tensor:
    """The few signed sums (A, N, S) of ``slopes`` (A, K, N) that a tree splits on."""
    sums = slopes.new_zeros(len(slopes), draws.width, slopes.shape[2])
    return sums.index_add_(1, draws.sums[0], slopes * draws.signs[0, :, None]).mT.contiguous()


def _curvature(hessian: Tensor, units: Tensor) -> Tensor:
    """What a leaf's gradient is divided by, from its ``hessian`` sum in fixed point."""
    _, scale, least, l2 = units
    return torch.maximum(hessian, least).add_(l2).div_(scale)


def _sum_leaves(values: Tensor, grown: Grown) -> Tensor:
    """The sum (M, K) of whole ``values`` (A, K, N) over the rows that end in each node."""
    sums = values.new_zeros(values.shape[1], len(grown.nodes))
    leaves = grown.leaves.flatten().long().expand(len(sums), -1)
    return processes.total(sums.scatter_add_(1, leaves, values.transpose(0, 1).flatten(1))).T


def _at_rows(value: Tensor, grown: Grown, active: ActiveBoosters) -> Tensor:
    """The ``value`` of the leaf that each row ends in, shaped like ``active.raw``."""
    if value.shape[1] == 1:
        return value[:, 0].index_select(0, grown.leaves.flatten()).view_as(active.raw)
    return value.index_select(0, grown.leaves.flatten()).view(*grown.leaves.shape, -1).mT


def _subsampled(active: ActiveBoosters, key: Tensor) -> Tensor:
    """The weights of a random share of the rows; of all, if that share would be empty."""
    key, bound = draw(key, ROW_SAMPLE), (active.subsample * 2**32).long()
    # In a lone process, all boosters share their draws.
    first = active.first_row if processes.count() > 1 else 0
    weights = active.weights * map_row_numbers(
        lambda row: draw(key, first + row) < bound, active.weights.shape[1], key.device
    )
    has_rows = processes.greatest(weights.amax(1, keepdim=True).double()) > 0
    return weights.where(has_rows, active.weights)


def _leaf_quantiles(
    active: ActiveBoosters, curves: Tensor, grown: Grown, tree: Tensor, levels: tuple[float, ...]
) -> Tensor:
    """The quantile of each output's residuals in each leaf, weighted by ``curves`` (A, K, N)."""
    residuals, firsts = active.target - active.raw, grown.sizes.cumsum(0) - grown.sizes
    leaves = (grown.leaves - firsts[:, None].int()).view(len(curves), -1, curves.shape[2])
    most, trees = int(grown.sizes.max()), leaves.shape[1]
    found = [
        group_quantiles(residuals[:, k], curves[:, k].double(), leaves[:, k % trees], most, level)
        for k, level in enumerate(levels)
    ]
    by_tree = torch.stack(found, 1).view(len(firsts), -1, most)
    return by_tree[tree, :, torch.arange(len(tree), device=tree.device) - firsts[tree]]


def _step_lengths(
    active: ActiveBoosters, weights: Tensor, steps: Tensor, loss: Loss, is_newton: list[bool]
) -> Tensor:
    """How far to follow each step: all the way if it is Newton's and helps, else as is best."""
    lengths = []
    for index, trusted in enumerate(is_newton):

        def objective(length: float, at: int = index) -> float:
            target = target_for(loss, active.target[at])
            values = loss.value(active.raw[at] + length * steps[at], target)
            return weighted_total(values, weights[at])

        lengths.append(1.0 if trusted and objective(1) <= objective(0) else line_search(objective))
    return steps.new_tensor(lengths)
