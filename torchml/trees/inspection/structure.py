"""The nodes of fitted trees, as scikit-learn shows them."""

from dataclasses import replace

import numpy as np
import scipy.sparse
import torch
from sklearn.utils import Bunch
from torch import Tensor

from torchml.core.sparse import Matrix
from torchml.core.tensors import to_numpy
from torchml.ops.layout import Forest
from torchml.trees.predictor import add_trees
from torchml.trees.state import TreeState

_NO_CHILD, _UNDEFINED = -1, -2


def leaves_of(features: Matrix, forest: Forest) -> Tensor:
    """The node (N, T), counted from its tree's root, that each row ends in."""
    number = torch.arange(len(forest.feature), dtype=torch.float64, device=features.device)
    leaves = number.new_zeros(len(features), len(forest))
    add_trees(features, replace(forest, value=number[:, None]), range(len(forest)), leaves)
    return leaves.long() - forest.starts[:-1]


def _parents(forest: Forest) -> np.ndarray:
    """The parent of each node among those of all trees; -1 for a root."""
    starts, inner = to_numpy(forest.starts), np.flatnonzero(to_numpy(forest.feature) >= 0)
    left = (np.repeat(starts[:-1], np.diff(starts)) + to_numpy(forest.left))[inner]
    parents = np.full(starts[-1], -1)
    parents[left] = parents[left + 1] = inner
    return parents


def paths_to(leaves: np.ndarray, forest: Forest) -> scipy.sparse.csr_matrix:
    """A 1 (N, M) for each node that a row passes on its way to its ``leaves`` (N, T)."""
    parents, row = _parents(forest), np.arange(len(leaves)).repeat(len(forest))
    node, steps = (leaves + to_numpy(forest.starts[:-1])).ravel(), [np.empty((2, 0), int)]
    while len(node):
        steps.append(np.stack([row, node]))
        goes_on = parents[node] >= 0
        row, node = row[goes_on], parents[node[goes_on]]
    at = np.concatenate(steps, 1)
    return scipy.sparse.csr_matrix((np.ones_like(at[0]), at), (len(leaves), len(parents)))


def node_arrays(state: TreeState) -> Bunch:
    """The nodes of the one tree in ``state``."""
    forest, parents = state.forest, _parents(state.forest)
    is_inner, left = to_numpy(forest.feature) >= 0, to_numpy(forest.left).astype(int)
    depth, node = 0, len(parents) - 1
    while node:
        depth, node = depth + 1, parents[node]
    value = to_numpy(state.predictions(forest.value)).copy()
    return Bunch(
        node_count=len(left),
        n_leaves=int((~is_inner).sum()),
        max_depth=depth,
        children_left=np.where(is_inner, left, _NO_CHILD),
        children_right=np.where(is_inner, left + 1, _NO_CHILD),
        feature=np.where(is_inner, to_numpy(forest.feature), _UNDEFINED),
        threshold=np.where(is_inner, to_numpy(forest.threshold), _UNDEFINED),
        missing_go_to_left=to_numpy(forest.missing_left).copy(),
        n_node_samples=to_numpy(forest.count).astype(int),
        value=value[:, None] if state.class_count else value[..., None],
    )
