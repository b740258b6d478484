"""Choosing each fold's bins from its own training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from torchml import ops
from torchml.base.rows import Rows
from torchml.core.devices import slices, tile_bytes
from torchml.core.random import draw
from torchml.core.tensors import fixed_point_scale, stack_padded
from torchml.ops.layout import BINS, Bins

_MOST_SORTED_ROWS = 200_000


@dataclass(frozen=True)
class Binned:
    bins: Bins
    edges: Tensor  # (F, D, 256): the upper edge of bin b is at b - 1, and the last is infinite


def bin_folds(folds: Sequence[Rows], max_bins: int) -> Binned:
    pairs = [rows.remember(("bins", max_bins), partial(_bin, rows, max_bins)) for rows in folds]
    edges = stack_padded([edges for edges, _ in pairs], torch.inf)
    sizes = edges.isfinite().sum(2) + 2
    return Binned(Bins(stack_padded([bins for _, bins in pairs]), sizes), edges)


def _bin(rows: Rows, max_bins: int) -> tuple[Tensor, Tensor]:
    sample = features = rows.features()
    weights = rows.weights
    if len(rows) > _MOST_SORTED_ROWS:
        chance = draw(0, torch.arange(len(rows), device=features.device))
        chosen = (chance < 2**32 * _MOST_SORTED_ROWS // len(rows)).nonzero()[:, 0]
        sample, weights = features.index_select(0, chosen), weights[chosen]
    units = (weights * fixed_point_scale(weights.sum(), 52)).round().long()
    tiles = slices(rows.width, 8 * len(sample), 2 * tile_bytes(features.device))
    edges = [find_edges(sample[:, t], units if rows.is_weighted else None, max_bins) for t in tiles]
    return torch.cat(edges), ops.bin_values(features, torch.cat(edges))


def find_edges(features: Tensor, weights: Tensor | None, max_bins: int) -> Tensor:
    """Edges (D, 256) midway between values: all of them if they fit, else at weighted quantiles."""
    if weights is None:
        values = ops.sort_columns(features)
    else:
        values, order = features.T.contiguous().sort(dim=1)
    # Infinity counts as the largest value, and its place goes to NaN, which sorts last.
    values = values.nan_to_num_(nan=torch.inf)
    turn = torch.arange(1, max_bins, device=values.device).expand(len(values), -1).contiguous()
    present = torch.searchsorted(values, torch.full_like(values[:, :1], torch.inf))
    if weights is None:
        quantile = (turn * present - 1) // max_bins
    else:
        running = weights[order].cumsum(1)
        total = running.gather(1, (present - 1).clamp(min=0))
        quantile = torch.searchsorted(running, (turn * total + max_bins - 1) // max_bins)
    rank = (values != values.roll(1, 1)).cumsum(1, dtype=torch.int32)
    few = rank.gather(1, (present - 1).clamp(min=0)) <= max_bins
    last = values.shape[1] - 1
    place = torch.where(few, torch.searchsorted(rank, turn.int()), quantile).clamp(0, last)
    low = values.gather(1, place)
    high = values.gather(1, torch.searchsorted(values, low, right=True).clamp(max=last)).double()
    middle = low.double() / 2 + high / 2
    edges = middle.where(middle < high, low.double()).where(
        (low < high) & high.isfinite(), torch.inf
    )
    edges[:, 1:].masked_fill_(edges[:, 1:] == edges[:, :-1], torch.inf)
    return torch.nn.functional.pad(edges.sort(1).values, (0, BINS - max_bins + 1), value=torch.inf)
