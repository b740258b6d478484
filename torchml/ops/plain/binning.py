"""From values to bins."""

import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.ops.layout import MISSING_BIN


def sort_columns(features: Tensor) -> Tensor:
    return features.T.contiguous().sort(dim=1).values


def bin_values(features: Tensor, edges: Tensor) -> Tensor:
    bins = torch.empty(features.shape, dtype=torch.uint8, device=features.device)
    for rows in slices(len(features), 8 * features.shape[1], tile_bytes(features.device)):
        values = features[rows].T.double().contiguous()
        below = torch.searchsorted(edges, values)
        bins[rows] = (below + 1).masked_fill_(values.isnan(), MISSING_BIN).T
    return bins
