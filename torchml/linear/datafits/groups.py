"""Sorting problems into the groups that share one matrix product.

On a GPU all folds are one group, so that launches do not multiply with folds. On a CPU each fold
is a group by itself, which needs no padding and stays in the cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Group:
    """G neighbouring folds, and the problems on them, padded to the same ``depth`` on each."""

    folds: slice
    problems: slice
    depth: int
    slots: Tensor | None = None  # each problem's index among G * depth; None if all are taken

    def scatter(self, values: Tensor) -> Tensor:
        """(G, depth, P) from the ``values`` (B, P) of all problems."""
        chosen, count = values[self.problems], self.folds.stop - self.folds.start
        if self.slots is not None:
            chosen = chosen.new_zeros(count * self.depth, chosen.shape[1]).index_copy_(
                0, self.slots, chosen
            )
        return chosen.reshape(count, self.depth, -1)

    def gather(self, values: Tensor) -> Tensor:
        """The rows of the group's problems, from ``values`` (G, depth, ...)."""
        chosen = values.flatten(0, 1)
        return (
            chosen if self.slots is None else chosen.index_select(0, self.slots.to(chosen.device))
        )


def each_fold(fold: Tensor) -> list[Group]:
    """A group for each fold that a sorted ``fold`` (B,) names."""
    ends = torch.bincount(fold.cpu()).cumsum(0).tolist()
    spans = enumerate(zip([0, *ends], ends, strict=False))
    return [Group(slice(f, f + 1), slice(a, b), b - a) for f, (a, b) in spans if b > a]


def each_problem(fold: Tensor) -> list[Group]:
    """A group for each problem, given its ``fold`` (B,)."""
    return [Group(slice(f, f + 1), slice(p, p + 1), 1) for p, f in enumerate(fold.tolist())]


def all_folds(fold: Tensor) -> list[Group]:
    """One padded group of all the problems, given their sorted ``fold`` (B,)."""
    groups = each_fold(fold)
    first, depth = groups[0].folds.start, max(group.depth for group in groups)
    position = torch.arange(len(fold), device=fold.device) - torch.searchsorted(fold, fold)
    folds, slots = slice(first, groups[-1].folds.stop), (fold - first) * depth + position
    return [Group(folds, slice(0, len(fold)), depth, slots)]


def concatenated(parts: Sequence[Tensor]) -> Tensor:
    """``torch.cat``, without a copy of a single part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))
