"""Sorting problems into the groups that share one matrix product.

On a GPU all folds are one group, so that launches do not multiply with folds. On a CPU each fold
is a group by itself, which needs no padding and stays in the cache. Which fold each problem is on
is known on the host, so that sorting them never waits for a GPU.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from torchml.core.tensors import to_tensor


@dataclass(frozen=True)
class Group:
    """G neighbouring folds, and the problems on them, padded to the same ``depth`` on each."""

    folds: slice
    problems: slice
    depth: int
    slots: np.ndarray | None = None  # each problem's index among G * depth; None if all are taken
    _uploaded: dict[torch.device, Tensor] = field(default_factory=dict, init=False)

    def scatter(self, values: Tensor) -> Tensor:
        """(G, depth, P) from the ``values`` (B, P) of all problems."""
        chosen, count = values[self.problems], self.folds.stop - self.folds.start
        if self.slots is not None and len(chosen) < count * self.depth:
            chosen = chosen.new_zeros(count * self.depth, chosen.shape[1]).index_copy_(
                0, self._slots_on(chosen.device), chosen
            )
        return chosen.reshape(count, self.depth, -1)

    def gather(self, values: Tensor) -> Tensor:
        """The rows of the group's problems, from ``values`` (G, depth, ...)."""
        chosen = values.flatten(0, 1)
        if self.slots is None or len(self.slots) == len(chosen):
            return chosen
        return chosen.index_select(0, self._slots_on(chosen.device))

    def _slots_on(self, device: torch.device) -> Tensor:
        if device not in self._uploaded:
            self._uploaded[device] = to_tensor(self.slots, device)
        return self._uploaded[device]


def each_fold(fold: np.ndarray) -> list[Group]:
    """A group for each fold that a sorted ``fold`` (B,) names."""
    ends = np.bincount(fold).cumsum().tolist()
    spans = enumerate(zip([0, *ends], ends, strict=False))
    return [Group(slice(f, f + 1), slice(a, b), b - a) for f, (a, b) in spans if b > a]


def each_problem(fold: np.ndarray) -> list[Group]:
    """A group for each problem, given its ``fold`` (B,)."""
    return [Group(slice(f, f + 1), slice(p, p + 1), 1) for p, f in enumerate(fold.tolist())]


def all_folds(fold: np.ndarray) -> list[Group]:
    """One padded group of all the problems, given their sorted ``fold`` (B,)."""
    groups = each_fold(fold)
    first, depth = groups[0].folds.start, max(group.depth for group in groups)
    position = np.arange(len(fold)) - np.searchsorted(fold, fold)
    folds, slots = slice(first, groups[-1].folds.stop), (fold - first) * depth + position
    return [Group(folds, slice(0, len(fold)), depth, slots)]


def concatenated(parts: Sequence[Tensor]) -> Tensor:
    """``torch.cat``, without a copy of a single part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))
