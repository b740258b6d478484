"""Sharing a batch of trees among threads: a tree each, or a team for each large tree."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchml.core import processes
from torchml.ops.cpu.compiler import array
from torchml.ops.cpu.linking import address_of, kernel
from torchml.ops.cpu.records import Floats, Indices, Record, Words, clear, copy
from torchml.ops.cpu.routing import find_leaves, first_row, write_tree
from torchml.ops.cpu.team import add_atomically, assisted, new_team, share_out, side_by_side
from torchml.ops.cpu.tree import grow_tree, options_for, start_tree
from torchml.ops.cpu.workspace import LEAVES, MADE, Plan, Workspace, is_packable
from torchml.ops.layout import COUNT, GRADIENT, MAX_LEAVES, PENALTIES, Bins, Grown, TreeJobs


class _Batch(Record):
    """What one team reads of each tree, as in ``TreeJobs``, and where it writes the trees."""

    spaces: list[Workspace]  # its own; across processes, one for each tree
    trees: int
    ticket: Words  # the next tree, for all teams
    current: Words  # its own
    gradients: Words
    hessians: Words
    limits: Words
    keys: Words
    penalties: Floats
    written: Words  # nodes, of trees in the order in which they were done
    nodes: Words
    sets: Words
    firsts: Words  # (T,) where each is among them
    sizes: Words  # (T,) zero until the tree is done
    leaves: Indices  # (T, N or 0) counted from each tree's root


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    (trees, rows, outputs), own = jobs.gradients.shape, jobs.hessians.sum(1)
    all_rows, *hessians = processes.total(torch.cat([own.new_tensor([rows]), own])).tolist()
    plan = Plan(bins, array(jobs.limits), all_rows, outputs, is_packable(all_rows, max(hessians)))
    for needed in (_work, *options_for(plan, jobs.criterion)):
        needed.load()
    threads = torch.get_num_threads()
    # Across processes a tree keeps its workspace through pauses, so there is one team or none.
    team_size = plan.team_size(threads, 1 if plan.is_shared and trees < threads else trees)
    workers = 1 if plan.is_shared and team_size > 1 else min(trees, threads // team_size)
    spaces = _spaces(plan, jobs, trees if plan.is_shared else workers, team_size)
    ticket, sizes = np.zeros(1, np.int64), np.zeros(trees, np.int64)
    nodes = np.empty((trees * plan.capacity, GRADIENT + outputs), np.int64)
    sets = np.empty((trees * plan.capacity, bins.set_words), np.int64)
    written, firsts = np.zeros(1, np.int64), np.empty(trees, np.int64)
    leaves = np.empty((trees, rows if jobs.targets is None else 0), np.int32)
    names = "gradients", "hessians", "limits", "keys", "penalties"
    shared = {name: array(getattr(jobs, name)) for name in names}
    shared |= {"nodes": nodes, "sets": sets, "sizes": sizes, "leaves": leaves, "ticket": ticket}
    shared |= {"written": written, "firsts": firsts}

    def work(worker: int) -> None:
        own, current = spaces if plan.is_shared else [spaces[worker]], np.zeros(1, np.int64)
        with assisted(own[0].team, team_size):
            _work(_Batch(spaces=own, trees=trees, current=current, **shared))

    side_by_side(work, workers)
    if plan.is_shared:
        _sum_across([space.nodes[COUNT : space.columns] for space in spaces])
    while not sizes.all():
        ticket[0] = 0
        side_by_side(work, workers)
        _sum_across([kept for space in spaces for kept in _fresh_histograms(space)])
    leaves += (sizes.cumsum() - sizes).astype(np.int32)[:, None]
    return Grown(
        _joined(nodes, firsts, sizes),
        _joined(sets, firsts, sizes),
        *map(torch.from_numpy, (sizes, leaves)),
    )


def _spaces(plan: Plan, jobs: TreeJobs, count: int, team_size: int) -> list[Workspace]:
    """Workspaces, which a forest keeps from one chunk of trees to the next."""
    key, memo = (plan.shape, count, team_size, jobs.criterion, id(jobs.targets)), plan.bins.memo
    if jobs.targets is not None and not plan.is_shared and memo.get("spaces", [None])[0] == key:
        return memo["spaces"][1]
    targets = None if jobs.targets is None else array(jobs.targets)
    team = new_team() if plan.is_shared and team_size > 1 else None
    spaces = [plan.workspace(team_size, jobs.criterion, targets, team=team) for _ in range(count)]
    if jobs.targets is not None:
        memo["spaces"] = key, spaces, jobs.targets
    return spaces


def _joined(written: np.ndarray, firsts: np.ndarray, sizes: np.ndarray) -> Tensor:
    parts = [written[first : first + size] for first, size in zip(firsts, sizes, strict=True)]
    return torch.from_numpy(np.concatenate(parts))


def _fresh_histograms(space: Workspace) -> list[np.ndarray]:
    """Those that have been filled since this was last asked."""
    starts = np.flatnonzero(space.fresh[:]) * space.slot_words
    space.fresh[:] = 0
    return [space.kept[start : start + space.slot_words] for start in starts]


def _sum_across(parts: Sequence[np.ndarray]) -> None:
    """Make each of ``parts``, which have one length, its sum over all processes."""
    if parts:
        totals = processes.total(torch.from_numpy(np.stack(parts))).numpy()
        for part, total in zip(parts, totals, strict=True):
            part[:] = total


@kernel
def _pack_part(batch: _Batch, part: int) -> None:
    """Write the statistics of a share of the rows, and sum them."""
    tree = batch.current[0]
    space = batch.spaces[tree if batch.spaces[0].is_shared else 0]
    size, outputs, sums = space.size, space.outputs, space.scratch[part].sums
    first, stop, origin = (
        first_row(space, part),
        first_row(space, part + 1),
        tree * space.tables[0].rows,
    )
    clear(sums, size + 1)
    if size > 2:
        clear(space.stats + first * size, (stop - first) * size)
    hessians, count, total = batch.hessians + origin, 0, 0
    for row in range(first, stop):
        stats, is_used = space.stats + row * size, hessians[row] > 0
        stats[0], count, total = (
            hessians[row] << space.hessian_shift,
            count + is_used,
            total + hessians[row],
        )
        stats[space.count_word] += is_used
    sums[0], sums[size] = total, count
    for k in range(outputs):
        gradients, total = batch.gradients + (origin * outputs + k), 0
        for row in range(first, stop):
            gradient = space.stats[row * size + 1 + k] = gradients[row * outputs] * (
                hessians[row] > 0
            )
            total += gradient
        sums[1 + k] = total


@kernel
def _work(batch: _Batch) -> None:
    """Grow whichever tree is next, until there is none; with shared rows, only to its next pause.

    The first such pause is for the sums of the root.
    """
    for _ in range(batch.trees):
        tree = add_atomically(batch.ticket, 1)
        if tree >= batch.trees:
            break
        space = batch.spaces[tree if batch.spaces[0].is_shared else 0]
        if not space.is_shared or space.counts[MADE] == 0:
            copy(batch.limits + tree * (MAX_LEAVES + 1), space.limits, MAX_LEAVES + 1)
            copy(batch.penalties + tree * PENALTIES, space.penalties, PENALTIES)
            batch.current[0] = tree
            share_out(space.team, address_of(_pack_part), address_of(batch), space.threads)
            start_tree(space, batch.keys[tree])
            if space.is_shared:
                continue
        if not batch.sizes[tree] and grow_tree(space):
            first = batch.firsts[tree] = add_atomically(batch.written, 2 * space.counts[LEAVES] - 1)
            rows = space.tables[0].rows
            nodes, sets = batch.nodes + first * space.columns, batch.sets + first * space.set_words
            batch.sizes[tree] = write_tree(space, nodes, sets)
            if not space.has_targets:
                find_leaves(space)
                copy(space.spare, batch.leaves + tree * rows, rows)
