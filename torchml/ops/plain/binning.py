"""Finding the bin of each value."""

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import sorted_with_order
from torchml.ops.layout import MISSING_BIN, Bins


def sort_columns(features: Tensor) -> Tensor:
    return sorted_with_order(features.T)[0]


def bin_values(features: Tensor, edges: Tensor) -> Tensor:
    bins = torch.empty(features.shape, dtype=torch.uint8, device=features.device)
    for rows in slices(len(features), 8 * features.shape[1], tile_bytes(features.device)):
        values = features[rows].T.double().contiguous()
        below = torch.searchsorted(edges, values)
        bins[rows] = (below + 1).masked_fill_(values.isnan(), MISSING_BIN).T
    return bins


def bins_at(bins: Bins, row: Tensor, feature: Tensor) -> Tensor:
    """The bins of ``feature`` in ``row``, which counts through all folds. They broadcast."""
    rows, width = bins.by_row.shape[1], bins.sizes.shape[1]
    key = row * width + feature
    if bins.sparse is None:
        return bins.by_row.take(key)
    zeros, keys = bins.sparse.zeros[row // rows, feature], bins.sparse.keys
    if not len(keys):
        return zeros
    index = torch.searchsorted(keys, key).clamp_(max=len(keys) - 1)
    return bins.sparse.values[index].where(keys[index] == key, zeros)
