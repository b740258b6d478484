"""Sending rows down fitted trees."""

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.ops.layout import Forest


def add_leaves(features: Tensor, forest: Forest, trees: range, totals: Tensor) -> None:
    width, outputs = forest.value.shape[1], totals.shape[1]
    for part in slices(len(trees), 8 * len(features), tile_bytes(features.device)):
        some = trees[part]
        leaves = _leaves(features, forest, forest.starts[some.start : some.stop])
        # One tree at a time, because the order of a float sum decides its last bits.
        for tree, leaf in zip(some, leaves.T, strict=True):
            first = tree * width % outputs
            totals[:, first : first + width] += forest.value[leaf]


def _leaves(features: Tensor, forest: Forest, roots: Tensor) -> Tensor:
    node = roots.expand(len(features), -1)  # (N, T)
    while True:
        feature = forest.feature[node].long()
        inner = feature >= 0
        if not inner.any():
            return node
        right = forest.goes_right(node, features.gather(1, feature.clamp(min=0)))
        node = torch.where(inner, roots + forest.left[node] + right, node)
