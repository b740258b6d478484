"""Choosing rows at random, by their number among the rows of all processes."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchml.base.data.groups import Groups
from torchml.base.data.rows import Rows
from torchml.base.data.validation import held_out_groups
from torchml.core import processes
from torchml.core.devices import slices, tile_bytes
from torchml.core.random import draw
from torchml.core.tensors import concatenated, to_numpy, to_tensor

_MOST_STRATIFIED_ROWS = 2**20


def map_row_numbers(
    function: Callable[[Tensor], Tensor], count: int, device: torch.device
) -> Tensor:
    """Apply ``function`` to the numbers below ``count``, in tiles that keep temporaries small."""
    empty = function(torch.arange(0, device=device))
    result = empty.new_empty(*empty.shape[:-1], count)
    for tile in slices(count, 64, tile_bytes(device)):
        result[..., tile] = function(torch.arange(tile.start, tile.stop, device=device))
    return result


def local_indices(numbers: Tensor, first: int, count: int) -> Tensor:
    """The indices of those ``numbers`` that are among the ``count`` rows from ``first`` on."""
    if processes.count() == 1:
        return numbers
    return numbers[(numbers >= first) & (numbers < first + count)] - first


def joined_groups(groups: Groups | None, device: torch.device) -> Groups | None:
    """The groups of the rows of all processes; None unless there are two to tell apart."""
    if groups is not None and processes.count() > 1:
        groups = Groups(to_numpy(concatenated(to_tensor(groups.codes, device))), groups.is_time)
    return groups if groups is not None and groups.count > 1 else None


def held_out(rows: Rows, key: int, share: float, count: int) -> list[Tensor]:
    """Draw up to ``count`` disjoint validation sets, each a ``share`` of every class.

    One row of each class is never held out, so that the trees see every class. The rows'
    groups stay whole, if any can be spared.
    """
    first, size = processes.span(len(rows))
    group = torch.zeros_like(rows.weights).long() if rows.classes is None else rows.target.long()
    if (groups := joined_groups(rows.inner_groups, group.device)) and (
        found := held_out_groups(groups, to_numpy(concatenated(group)), key, share, count)
    ):
        return [local_indices(to_tensor(own, group.device), first, len(rows)) for own in found]
    if size > _MOST_STRATIFIED_ROWS:  # chance alone comes close to the share, with no sorting
        device, classes = group.device, max(1, rows.class_count)
        sets = map_row_numbers(
            lambda row: draw(key, first + row) // int(share * 2**32 + 1), len(rows), device
        )
        number = torch.arange(first, first + len(rows), device=device)
        earliest = group.new_full((classes,), size).scatter_reduce_(0, group, number, "amin")
        sets[local_indices(-processes.greatest(-earliest), first, len(rows))] = count
        return [(sets == which).nonzero()[:, 0] for which in range(count)]
    turn = torch.arange(size, device=group.device)
    keys, order = ((concatenated(group) << 32) + draw(key, turn)).sort(stable=True)
    may_leave = (keys >> 32).diff() == 0
    picks = (((turn + shift).double() * share).floor().diff() > 0 for shift in range(count))
    chosen = (order[1:][picked & may_leave].sort().values for picked in picks)
    return [local_indices(numbers, first, len(rows)) for numbers in chosen]
