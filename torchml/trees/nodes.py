"""Turning grown nodes, which split on bins, into a forest that splits on values."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import CPU
from torchml.ops.layout import (
    BIN,
    COUNT,
    FEATURE,
    HESSIAN,
    LEFT,
    MISSING_LEFT,
    SET_WORDS,
    Forest,
    Grown,
    on_device,
)
from torchml.ops.rounds import GrownRounds
from torchml.trees.binning.edges import Edges


@dataclass(frozen=True)
class Trees:
    """Grown trees with their values, one after another."""

    nodes: Tensor  # (M, 5) int32: the columns of ``Grown.nodes`` up to the count
    sets: Tensor  # (M, 4 or 0)
    value: Tensor  # (M, K) float64
    loss_reduction: Tensor  # (M,) float64: how much a leaf here would lower the loss
    cover: Tensor  # (M,) float64, as in ``Forest``
    sizes: Tensor  # (T,)

    @classmethod
    def of(cls, grown: Grown, value: Tensor, loss_reduction: Tensor, cover: Tensor) -> "Trees":
        nodes = grown.nodes[:, :HESSIAN].int()
        return cls(nodes, grown.sets.clone(), value, loss_reduction, cover, grown.sizes)

    @classmethod
    def of_rounds(cls, grown: GrownRounds) -> "Trees":
        cover = grown.nodes[:, COUNT].double()
        return cls(grown.nodes, grown.sets, grown.value, grown.loss_reduction, cover, grown.sizes)

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        return cls(*(torch.cat([getattr(p, field.name) for p in parts]) for field in fields(cls)))

    def forest(self, indices: Tensor, edges: Edges, explained: bool = True) -> Forest:
        """The trees at ``indices``, with gains and covers if it is ``explained``."""
        sizes = self.sizes[indices]
        starts = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
        tree = torch.repeat_interleave(sizes)
        source: Any = slice(len(tree))
        if not indices.is_cpu or not torch.equal(
            indices, torch.arange(len(self.sizes), device=CPU)
        ):
            shift = (self.sizes.cumsum(0) - self.sizes)[indices] - starts[:-1]
            source = shift[tree] + torch.arange(len(tree), device=tree.device)
        nodes = _taken(self.nodes, source)
        feature, left = nodes[:, FEATURE].contiguous(), nodes[:, LEFT].contiguous()
        inner, (set_number, sets) = feature >= 0, self._sets(source)
        gain = cover = self.loss_reduction[:0]
        if explained:
            own, cover, first = (
                self.loss_reduction[source],
                self.cover[source],
                starts.take(tree) + left,
            )
            gain = (own.take(first) + own.take(first + inner) - own).clamp_(min=0).where(inner, 0)
        threshold = on_device(edges, nodes.device).upper(feature.clamp(min=0), nodes[:, BIN])
        return Forest(
            feature=feature,
            threshold=threshold.masked_fill_(~inner, 0),
            set_number=set_number,
            sets=sets,
            missing_left=nodes[:, MISSING_LEFT] > 0,
            left=left,
            value=_taken(self.value, source),
            count=nodes[:, COUNT].contiguous(),
            cover=cover,
            gain=gain,
            starts=starts,
        )

    def _sets(self, source: Tensor | slice) -> tuple[Tensor, Tensor]:
        """``Forest.set_number`` and ``Forest.sets`` for the nodes at ``source``."""
        if self.sets.shape[1]:
            sets = _taken(self.sets, source)
            if (is_set := sets.any(1)).any():
                return (is_set.cumsum(0) - 1).where(is_set, -1).int(), sets[is_set]
        return self.nodes.new_empty(0), self.sets.new_empty(0, SET_WORDS)


def _taken(values: Tensor, source: Tensor | slice) -> Tensor:
    return values if isinstance(source, slice) else values.index_select(0, source)


def group_indices(owners: Tensor, count: int) -> Sequence[Tensor]:
    """For each of ``count`` ensembles, the indices of the trees whose entry in ``owners`` it is."""
    return owners.argsort(stable=True).split(owners.bincount(minlength=count).tolist())


def tree_at(forest: Forest, index: int) -> Forest:
    """One of the trees, as a forest that shares its memory."""
    first, stop = forest.starts[index : index + 2].tolist()
    names = {field.name for field in fields(forest)} - {"sets", "starts"}
    parts = {name: getattr(forest, name)[first:stop] for name in names}
    return Forest(**parts, sets=forest.sets, starts=forest.starts[index : index + 2] - first)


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
