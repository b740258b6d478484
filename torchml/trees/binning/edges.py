"""Finding the edges at which to cut a column into bins."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml import ops
from torchml.core.tensors import sorted_with_order
from torchml.ops.layout import BINS

_CAPPING_PASSES = 6  # each lowers the cap towards its fixed point, which need not be met exactly


@dataclass(frozen=True)
class Edges:
    """The upper edge of every bin but the missing one, by column. Each column's last is inf."""

    values: Tensor
    counts: Tensor  # (D,)

    @classmethod
    def of(cls, padded: Tensor) -> "Edges":
        """Pack edges (D, 256) that are padded with infinity, on the CPU."""
        padded = padded.cpu()
        counts = padded.isfinite().sum(1) + 1
        return cls(padded[torch.arange(BINS, device=padded.device) < counts[:, None]], counts)

    @classmethod
    def joined(cls, parts: Sequence["Edges"], columns: Tensor) -> "Edges":
        """Join ``parts``, which describe the ``columns`` (D,) in that order."""
        counts = torch.cat([part.counts for part in parts])
        order = columns.repeat_interleave(counts).argsort(stable=True)
        return cls(torch.cat([part.values for part in parts])[order], counts[columns.argsort()])

    def upper(self, column: Tensor, bin_: Tensor) -> Tensor:
        """The upper edge of each ``bin_`` of each ``column``."""
        before = (self.counts.cumsum(0) - self.counts - 1).index_select(0, column)
        most = self.counts.int().index_select(0, column)
        return self.values.index_select(0, before.add_(most.clamp_(max=bin_).clamp_(min=1)))


def find_edges(features: Tensor, weights: Tensor | None, max_bins: int) -> Tensor:
    """Edges (D, 256) midway between values: all of them if they fit, else at weighted quantiles.

    ``weights`` are whole numbers, (N,) or (D, N).
    """
    max_bins = min(max_bins, max(2, len(features)))
    if weights is None:
        values = ops.sort_columns(features)
    else:
        values, order = sorted_with_order(features.T)
    # Infinity counts as the largest value, and its value goes to NaN, which sorts last.
    values = values.nan_to_num_(nan=torch.inf)
    turn = torch.arange(1, max_bins, device=values.device).expand(len(values), -1).contiguous()
    present = torch.searchsorted(values, torch.full_like(values[:, :1], torch.inf))
    if weights is None:
        quantile = (turn * present - 1) // max_bins
    else:
        running = weights.expand_as(order).gather(1, order).cumsum(1)
        total = running.gather(1, (present - 1).clamp(min=0))
        quantile = torch.searchsorted(running, (turn * total + max_bins - 1) // max_bins)
    rank = (values != values.roll(1, 1)).cumsum(1, dtype=torch.int32)
    few = rank.gather(1, (present - 1).clamp(min=0)) <= max_bins
    last = values.shape[1] - 1
    reached = rank.gather(1, quantile.clamp(0, last))
    wasteful = (reached.diff() == 0).any(1) | (
        reached[:, -1] == rank.gather(1, (present - 1).clamp(min=0))[:, 0]
    )
    crowded = (wasteful & ~few[:, 0]).nonzero()[:, 0]
    if len(crowded):
        own = torch.ones_like(rank[crowded]).cumsum(1) if weights is None else running[crowded]
        quantile[crowded] = _capped_quantiles(values[crowded], own, max_bins)
    index = torch.where(few, torch.searchsorted(rank, turn.int()), quantile).clamp(0, last)
    low = values.gather(1, index)
    high = values.gather(1, torch.searchsorted(values, low, right=True).clamp(max=last)).double()
    middle = low.double() / 2 + high / 2
    edges = middle.where(middle < high, low.double()).where(
        (low < high) & high.isfinite(), torch.inf
    )
    edges[:, 1:].masked_fill_(edges[:, 1:] == edges[:, :-1], torch.inf)
    return torch.nn.functional.pad(edges.sort(1).values, (0, BINS - max_bins + 1), value=torch.inf)


def _capped_quantiles(values: Tensor, running: Tensor, max_bins: int) -> Tensor:
    """Indices of quantiles at which no one value, however common, counts for more than a bin."""
    is_last = (values != values.roll(-1, 1)) & values.isfinite()
    through = (running * is_last).cummax(1).values
    shares = through.diff(dim=1, prepend=through[:, :1] * 0).double() / through[:, -1:]
    capped = (shares * 2**40).round().long()
    for _ in range(_CAPPING_PASSES):
        capped = torch.minimum(capped, capped.sum(1, keepdim=True) // max_bins + 1)
    running, turn = capped.cumsum(1), torch.arange(1, max_bins, device=values.device)
    return torch.searchsorted(running, turn * running[:, -1:] // max_bins)
