"""Exact TreeSHAP values, where an absent feature follows the training rows down a split.

Take a leaf, and for each feature j on its path let z be the share of training rows that the
splits on j let through, and o whether they let this row through. Feature i then gets
``value * (o_i - z_i) * integral(prod over j != i of (z_j + (o_j - z_j) t), t = 0..1)``.
The integrand is a polynomial, so Gauss-Legendre points give it exactly, and the products are
shared along the paths: one pass down the trees and one pass up (after Yu et al., 2022).
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.sparse import Matrix, dense_tiles
from torchml.core.tensors import add_at, to_tensor
from torchml.ops.layout import Forest

_NODES_AT_ONCE = 2**14  # few enough for the products of a tile of rows to stay in the caches


@dataclass(frozen=True)
class _Depth:
    """The S nodes at one depth of some trees, in pairs of siblings."""

    node: Tensor  # (S,) in the forest
    parent: Tensor  # (S,) in the forest
    above: Tensor  # (S / 2,) the parents, at the depth above
    feature: Tensor  # (S,) that the parent splits on
    earlier: Tensor  # (S,) the nearest ancestor reached by that feature, among all depths; or 0
    share: Tensor  # (S,) z, with this split
    share_before: Tensor  # (S,) z, without it


def expected_total(forest: Forest, outputs: int) -> Tensor:
    """The mean over the training rows of the sum of all trees (K,)."""
    tree = torch.repeat_interleave(forest.starts.diff())
    share = forest.cover / forest.cover[forest.starts[tree]] * (forest.feature < 0)
    values = share[:, None] * forest.value
    if values.shape[1] == outputs:
        return values.sum(0)
    return torch.stack([values[tree % outputs == k].sum() for k in range(outputs)])


def tree_shap_values(features: Matrix, forest: Forest, outputs: int) -> Tensor:
    """Each feature's part (N, D, K) in the sum of all trees."""
    width = forest.value.shape[1]
    result = forest.value.new_zeros(outputs, features.shape[1], len(features))
    for first in range(0, outputs, width):
        roots = forest.starts[first : -1 : outputs // width]
        for some in slices(len(roots), len(forest.feature) // len(forest), _NODES_AT_ONCE):
            depths = _depths(forest, roots[some])
            if not depths:
                continue
            points = (min(len(depths), features.shape[1]) + 1) // 2
            row_bytes = 8 * points * width * max(len(depth.node) for depth in depths)
            budget = max(tile_bytes(result.device) // 2, 8 * row_bytes)
            for rows, dense in dense_tiles(features):
                into = result[first : first + width, :, rows]
                for tile in slices(len(dense), row_bytes, budget):
                    into[..., tile] += _explain(dense[tile].T.contiguous(), forest, depths, points)
    return result.permute(2, 1, 0)


def _depths(forest: Forest, roots: Tensor) -> list[_Depth]:
    """The nodes below ``roots``, depth by depth."""
    depths: list[_Depth] = []
    node, root = roots, roots
    # For each node, the feature and the number of each step on its path. Number 0 is no step.
    path, steps = roots.new_full((len(roots), 1), -1), roots.new_zeros(len(roots), 1)
    shares = forest.value.new_ones(1)
    while len(above := (forest.feature[node] >= 0).nonzero()[:, 0]):
        twice = above.repeat_interleave(2)
        parent, root, path, steps = node[twice], root[twice], path[twice], steps[twice]
        turn = torch.arange(len(twice), device=roots.device)
        node, feature = root + forest.left[parent] + turn % 2, forest.feature[parent].long()
        earlier = (steps * (path == feature[:, None])).amax(1)
        share = shares[earlier] * forest.cover[node] / forest.cover[parent]
        depths.append(_Depth(node, parent, above, feature, earlier, share, shares[earlier]))
        path = torch.cat([path, feature[:, None]], dim=1)
        steps = torch.cat([steps, len(shares) + turn[:, None]], dim=1)
        shares = torch.cat([shares, share])
    return depths


def _explain(columns: Tensor, forest: Forest, depths: list[_Depth], points: int) -> Tensor:
    """The values (K, D, n) of the rows in ``columns`` (D, n)."""
    roots, shares = np.polynomial.legendre.leggauss(points)
    t, weights = (to_tensor(v, columns.device)[:, None] for v in ((roots + 1) / 2, shares / 2))
    count = 1 + sum(len(depth.node) for depth in depths)
    passes = torch.ones(count, columns.shape[1], dtype=torch.bool, device=columns.device)
    products: list[Tensor] = []
    parts, start = [], 1
    for depth in depths:
        right = forest.goes_right(depth.parent[::2, None], columns[depth.feature[::2]])
        before = passes[depth.earlier]
        now = before & torch.stack([~right, right], dim=1).flatten(0, 1)
        passes[start : (start := start + len(now))] = now
        # A step has three cases: the row left the path earlier, leaves it here, or stays on it.
        z, z0 = depth.share[:, None, None], depth.share_before[:, None, None]
        o, o0 = t.new_tensor([0, 0, 1]), t.new_tensor([0, 1, 1])
        factor, factor0 = z + (o - z) * t, z0 + (o0 - z0) * t  # (S, points, 3)
        case = (before.long() + now)[:, None].expand(-1, points, -1)
        product = (factor / factor0).gather(2, case)
        if products:
            product.unflatten(0, (-1, 2)).mul_(products[-1][depth.above, None])
        products.append(product)
        parts.append((weights * ((o - z) / factor - (o0 - z0) / factor0), case))
    result = t.new_zeros(len(columns), forest.value.shape[1], columns.shape[1])
    below = None
    for depth, product, (part, case) in zip(depths[::-1], products[::-1], parts[::-1], strict=True):
        total = product[:, None] * forest.value[depth.node][..., None, None]  # (S, K, points, n)
        if below is not None:
            total[below[0]] = below[1]
        add_at(result, depth.feature, (total * part.gather(2, case)[:, None]).sum(2))
        below = depth.above, total[0::2] + total[1::2]
    return result.transpose(0, 1)
