"""Growing one round of trees, for all the boosters that still run."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchml import ops
from torchml.core import processes
from torchml.core.random import draw
from torchml.core.tensors import group_quantiles
from torchml.losses import Loss
from torchml.losses.custom import line_search, weighted_total
from torchml.ops.layout import COUNT, GRADIENT, HESSIAN, Bins, Grown, TreeJobs
from torchml.trees.binning.categories import level_cost
from torchml.trees.fixed_point import GRADIENT_BITS, to_fixed_point
from torchml.trees.nodes import Trees
from torchml.trees.sampling import ROW_SAMPLE_COUNTER, map_row_numbers

# The share of the gain that a category's levels bring by chance which counts against its split.
_LEVEL_COST = 0.5


@dataclass(frozen=True)
class ActiveBoosters:
    """The A boosters that still run."""

    number: Tensor  # (A,) its index among all boosters
    first_row: Tensor  # (A, 1) the number of this process's first row
    raw: Tensor  # (A, K, N)
    target: Tensor  # (A, N)
    weights: Tensor  # (A, N) zero for validation rows and padding; bytes, if the rest are 1
    validation: Tensor  # (A, V) the validation rows
    validation_weights: Tensor  # (A, V) summing to 1
    limits: Tensor  # (A, 8)
    hessian_bits: Tensor  # (A, 1)
    learning_rate: Tensor  # (A, 1)
    l2: Tensor  # (A, 1)
    subsample: Tensor  # (A, 1)
    least_hessian: Tensor  # (A, 1)

    def __getitem__(self, kept: list[int]) -> "ActiveBoosters":
        at = self.number.new_tensor(kept)
        return ActiveBoosters(**{name: values[at] for name, values in vars(self).items()})


def grow_round(
    active: ActiveBoosters, bins: Bins, loss: Loss, keys: Tensor, is_sampled: bool
) -> Trees:
    """Grow a tree for each booster and output, from ``keys`` (K,), and add it to ``active.raw``."""
    weights = _subsampled(active, keys[0]) if is_sampled else active.weights
    round_loss = loss.for_round(active.raw, active.target, weights)
    gradients, hessians = round_loss.derivatives(active.raw, active.target)
    is_newton: list[bool] = []
    if loss.needs_line_search:
        curved = ((hessians > 0) | (weights[:, None] == 0)).flatten(1).all(1)
        hessians, is_newton = hessians.where(curved[:, None, None], 1), curved.tolist()
    gradients, gradient_scale = to_fixed_point(gradients, weights, GRADIENT_BITS)
    hessians, hessian_scale = to_fixed_point(hessians, weights, active.hessian_bits, least=1)
    gradients, hessians = gradients.flatten(0, 1)[..., None], hessians.flatten(0, 1)
    l2, least = ((bound * hessian_scale).flatten() for bound in (active.l2, active.least_hessian))
    cost = _LEVEL_COST * level_cost(gradients, hessians) if bins.set_words else 0 * l2
    limits = active.limits.repeat_interleave(loss.outputs, dim=0)
    penalties = torch.stack([l2, least, cost], dim=1)
    grown = ops.grow_trees(
        bins, TreeJobs(gradients, hessians, limits, keys.repeat(len(weights)), penalties)
    )
    del gradients, hessians

    tree = grown.tree_of_nodes()
    gradient = grown.nodes[:, GRADIENT] / gradient_scale.flatten()[tree]
    hessian = torch.maximum(grown.nodes[:, HESSIAN], least[tree]) + l2[tree]
    hessian /= hessian_scale.flatten()[tree]
    value = -gradient / hessian
    loss_reduction = -gradient * value
    if loss.leaf_quantile is not None:
        value = _leaf_quantiles(active, weights, grown, tree, loss.leaf_quantile)
    if loss.longest_step is not None:
        value = value.clamp(-loss.longest_step, loss.longest_step)
    rate = active.learning_rate[:, 0]
    if is_newton:
        steps = _at_rows(value, grown, active)
        rate = rate * _step_lengths(active, weights, steps, loss, is_newton)
    value = value * rate[tree // loss.outputs]
    active.raw.add_(_at_rows(value, grown, active))
    return Trees.of(grown, value[:, None], loss_reduction, grown.nodes[:, COUNT].double())


def _at_rows(value: Tensor, grown: Grown, active: ActiveBoosters) -> Tensor:
    """The ``value`` of the leaf that each row ends in, shaped like ``active.raw``."""
    return value.index_select(0, grown.leaves.flatten()).view_as(active.raw)


def _subsampled(active: ActiveBoosters, key: Tensor) -> Tensor:
    """The weights of a random share of the rows; of all, if that share would be empty."""
    key, bound = draw(key, ROW_SAMPLE_COUNTER), (active.subsample * 2**32).long()
    # In a lone process, all boosters share their draws.
    first = active.first_row if processes.count() > 1 else 0
    weights = active.weights * map_row_numbers(
        lambda row: draw(key, first + row) < bound, active.weights.shape[1], key.device
    )
    has_rows = processes.greatest(weights.amax(1, keepdim=True).double()) > 0
    return weights.where(has_rows, active.weights)


def _leaf_quantiles(
    active: ActiveBoosters, weights: Tensor, grown: Grown, tree: Tensor, level: float
) -> Tensor:
    """The quantile (M,) of the residuals in each leaf."""
    residuals, firsts = active.target - active.raw[:, 0], grown.sizes.cumsum(0) - grown.sizes
    leaves, most = grown.leaves - firsts[:, None].int(), int(grown.sizes.max())
    index = torch.arange(len(tree), device=tree.device) - firsts[tree]
    return group_quantiles(residuals, weights, leaves, most, level)[tree, index]


def _step_lengths(
    active: ActiveBoosters, weights: Tensor, steps: Tensor, loss: Loss, is_newton: list[bool]
) -> Tensor:
    """How far to follow each step: all the way if it is Newton's and helps, else as is best."""
    lengths = []
    for index, trusted in enumerate(is_newton):

        def objective(length: float, at: int = index) -> float:
            values = loss.value(active.raw[at] + length * steps[at], active.target[at])
            return weighted_total(values, weights[at])

        lengths.append(1.0 if trusted and objective(1) <= objective(0) else line_search(objective))
    return steps.new_tensor(lengths)
