"""From grown nodes, which read bins, to a forest that reads values."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from torchml.ops.layout import BIN, COUNT, FEATURE, HESSIAN, LEFT, MISSING_LEFT, Forest, Grown
from torchml.trees.binning.edges import Edges

Record = TypeVar("Record")


@dataclass(frozen=True)
class Trees:
    """Grown trees with their values, one after another."""

    nodes: Tensor  # (M, 5) int32: the columns of ``Grown.nodes`` up to the count
    sets: Tensor  # (M, 4 or 0)
    value: Tensor  # (M, K) float64
    merit: Tensor  # (M,) float64: how much a leaf here would lower the loss
    cover: Tensor  # (M,) float64, as in ``Forest``
    sizes: Tensor  # (T,)

    @classmethod
    def of(cls, grown: Grown, value: Tensor, merit: Tensor, cover: Tensor) -> "Trees":
        return cls(
            grown.nodes[:, :HESSIAN].int(), grown.sets.clone(), value, merit, cover, grown.sizes
        )

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        return cls(*(torch.cat([getattr(p, field.name) for p in parts]) for field in fields(cls)))

    def forest(self, chosen: Tensor, edges: Edges, explained: bool = True) -> Forest:
        """The trees ``chosen``. Predictions alone do not need them ``explained``."""
        sizes = self.sizes[chosen]
        starts = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
        tree = torch.repeat_interleave(sizes)
        shift = (self.sizes.cumsum(0) - self.sizes)[chosen] - starts[:-1]
        source = shift[tree] + torch.arange(len(tree), device=tree.device)
        nodes, sets = self.nodes.index_select(0, source), self.sets.index_select(0, source)
        feature, left = nodes[:, FEATURE].contiguous(), nodes[:, LEFT].contiguous()
        inner, is_set = feature >= 0, (sets != 0).any(1)
        gain = cover = self.merit[:0]
        if explained:
            merit, cover, first = self.merit[source], self.cover[source], starts[tree] + left
            gain = (merit[first] + merit[first + inner] - merit).clamp_(min=0).where(inner, 0)
        set_number = (is_set.cumsum(0) - 1).where(is_set, -1).int()
        return Forest(
            feature=feature,
            threshold=edges.upper(feature.clamp(min=0), nodes[:, BIN]).masked_fill_(~inner, 0),
            set_number=set_number if is_set.any() else set_number[:0],
            sets=sets[is_set].reshape(-1, 4),
            missing_left=nodes[:, MISSING_LEFT] > 0,
            left=left,
            value=self.value.index_select(0, source),
            count=nodes[:, COUNT].contiguous(),
            cover=cover,
            gain=gain,
            starts=starts,
        )


def extended(forest: Forest, more: Forest) -> Forest:
    """``forest`` followed by the trees of ``more``."""
    both = {
        f.name: torch.cat([getattr(forest, f.name), getattr(more, f.name)]) for f in fields(forest)
    }
    both["starts"] = torch.cat([forest.starts[:-1], more.starts + forest.starts[-1]])
    if len(both["sets"]):
        own, new = (
            part.set_number if len(part.sets) else torch.full_like(part.feature, -1)
            for part in (forest, more)
        )
        both["set_number"] = torch.cat([own, new.where(new < 0, new + len(forest.sets))])
    return Forest(**both)


def on_device(record: Record, device: torch.device) -> Record:
    """A dataclass with its tensors on ``device``."""
    tensors: dict[str, Any] = {k: v for k, v in vars(record).items() if isinstance(v, Tensor)}
    if all(tensor.device == device for tensor in tensors.values()):
        return record
    return replace(record, **{name: v.to(device) for name, v in tensors.items()})  # type: ignore[type-var]
