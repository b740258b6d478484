"""From grown nodes, which read bins, to a forest that reads values."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from torchml.ops.layout import BIN, COUNT, FEATURE, HESSIAN, LEFT, MISSING_LEFT, Forest, Grown


@dataclass(frozen=True)
class Trees:
    """Grown trees with their values, one after another."""

    nodes: Tensor  # (M, 5) int32: the columns of ``Grown.nodes`` up to the count
    value: Tensor  # (M, K) float64
    weight: Tensor  # (M,) float64: the Hessian sum
    sizes: Tensor  # (T,)

    @classmethod
    def of(cls, grown: Grown, value: Tensor, weight: Tensor) -> "Trees":
        return cls(grown.nodes[:, :HESSIAN].int(), value, weight, grown.sizes)

    @classmethod
    def joined(cls, parts: list["Trees"]) -> "Trees":
        return cls(*(torch.cat([getattr(p, field.name) for p in parts]) for field in fields(cls)))

    def forest(self, chosen: Tensor, edges: Tensor) -> Forest:
        """The trees ``chosen``, whose bins have ``edges`` (D, 256)."""
        sizes = self.sizes[chosen]
        starts = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
        tree = torch.repeat_interleave(sizes)
        shift = (self.sizes.cumsum(0) - self.sizes)[chosen] - starts[:-1]
        source = shift[tree] + torch.arange(len(tree), device=tree.device)
        nodes, value, weight = (
            part.index_select(0, source) for part in (self.nodes, self.value, self.weight)
        )
        feature, left = nodes[:, FEATURE].contiguous(), nodes[:, LEFT].contiguous()
        inner = feature >= 0
        edge = (feature.long() * edges.shape[1] + nodes[:, BIN] - 1).clamp_(min=0)
        first = starts[tree] + left
        second = first + inner
        apart = (value.index_select(0, first) - value.index_select(0, second)).square_().sum(1)
        gain = apart * weight[first] * weight[second] / weight
        return Forest(
            feature=feature,
            threshold=edges.flatten()[edge].masked_fill_(~inner, 0),
            missing_left=nodes[:, MISSING_LEFT] > 0,
            left=left,
            value=value,
            count=nodes[:, COUNT].contiguous(),
            gain=(gain / gain.max().clamp(min=1e-300)).float(),
            starts=starts,
        )


def importances(forest: Forest, width: int) -> Tensor:
    """Each feature's share of the gain of all splits."""
    # Whole numbers add up alike on every device.
    units = (forest.gain.double() * 2**32).long()
    totals = units.new_zeros(width).index_add_(0, forest.feature.clamp(min=0), units)
    return totals.double() / totals.sum().clamp(min=1)


def on_device(forest: Forest, device: torch.device) -> Forest:
    parts: dict[str, Any] = {f.name: getattr(forest, f.name).to(device) for f in fields(forest)}
    return Forest(**parts)
