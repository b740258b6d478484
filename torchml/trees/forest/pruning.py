"""Cost-complexity pruning (Breiman et al., 1984): a split stays if it is worth its leaves."""

import numpy as np
import torch
from torch import Tensor

from torchml.core.tensors import to_numpy
from torchml.ops.layout import COUNT, FEATURE, LEFT, Forest
from torchml.trees.nodes import Trees

_ROUNDING = 1e-9  # so that a strength from the path prunes the branch that gave it


def pruned(trees: Trees, alphas: Tensor) -> Trees:
    """Each tree's smallest subtree of least impurity plus ``alphas`` (T,) for each leaf."""
    tree = torch.repeat_interleave(trees.sizes, output_size=len(trees.nodes))
    root, is_inner = (trees.sizes.cumsum(0) - trees.sizes)[tree], trees.nodes[:, FEATURE] >= 0
    left, own = root + trees.nodes[:, LEFT], trees.loss_reduction
    right = left + is_inner
    net = (own[left] + own[right] - own - alphas[tree] * (1 + _ROUNDING)).where(
        is_inner, -torch.inf
    )
    worth, before = torch.zeros_like(net), net
    while not torch.equal(worth, before):  # each pass settles one more level from below
        worth, before = (net + worth[left] + worth[right]).clamp_(min=0), worth
    splits = (worth > 0) | (is_inner & (alphas[tree] == 0))
    is_kept = torch.zeros_like(splits)
    level = trees.sizes.cumsum(0) - trees.sizes
    while len(level):
        is_kept[level] = True
        level = level[splits[level]]
        level = torch.cat([left[level], right[level]])
    number, nodes = is_kept.cumsum(0), trees.nodes.clone()
    nodes[:, LEFT] = number[left] - number[root]
    nodes[~splits, :COUNT] = nodes.new_tensor([-1, 0, 0, 0])
    parts = nodes, trees.sets * splits[:, None], trees.value, own, trees.cover
    sizes = tree[is_kept].bincount(minlength=len(alphas))
    return Trees(*(part[is_kept] for part in parts), sizes)  # type: ignore[call-arg]


def pruning_path(tree: Forest) -> tuple[np.ndarray, np.ndarray]:
    """The strengths at which one ``tree`` loses a branch, and the gain that it has left at each."""
    left, is_inner = to_numpy(tree.left), to_numpy(tree.feature) >= 0
    gains, splits, parent = (
        to_numpy(tree.gain).copy(),
        is_inner.astype(float),
        np.full(len(left), -1),
    )
    for node in np.flatnonzero(is_inner)[::-1]:
        children = slice(left[node], left[node] + 2)
        gains[node] += gains[children].sum()
        splits[node] += splits[children].sum()
        parent[children] = node
    strength = np.divide(gains, splits, out=np.full(len(left), np.inf), where=is_inner)
    alphas, remaining = [0.0], [gains[0]]
    while strength[0] < np.inf:
        node = int(strength.argmin())
        alphas.append(max(strength[node], alphas[-1]))
        below = [node]
        while below:
            if strength[lower := below.pop()] < np.inf:
                strength[lower] = np.inf
                below += [left[lower], left[lower] + 1]
        above = parent[node]
        while above >= 0:
            gains[above] -= gains[node]
            splits[above] -= splits[node]
            strength[above], above = gains[above] / splits[above], parent[above]
        remaining.append(gains[0] if node else 0.0)
    return np.array(alphas), np.array(remaining)
