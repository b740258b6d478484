"""Growing all trees of a batch in shared launches. ``kernels/growth.cuh`` describes the state.

A step splits a whole level of every tree, or the best node of each tree whose leaves are limited.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import CPU, batch_bytes
from torchml.ops.cuda.driver import Launcher, busy_blocks
from torchml.ops.cuda.source import source
from torchml.ops.layout import (
    COUNT,
    DRAWN,
    GRADIENT,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_LEAF,
    Bins,
    Grown,
    TreeJobs,
)

# The host asks only this often whether any tree still grows. An idle step costs less than waiting.
STEPS_PER_CHECK = 8
# Below so many rows, summing a node afresh is quicker than keeping its histogram.
_LEAST_STORED, _LEAST_STORED_SPARSE = 512, 64
_UNMADE = torch.iinfo(torch.int64).max  # the position of a node that does not exist


@dataclass(frozen=True)
class _Plan:
    """How much room and how many steps the trees of a batch can need."""

    leaves: int  # the most that any tree can have
    steps: int
    most_drawn: int
    least_stored: int
    slots: int


def _plan(bins: Bins, jobs: TreeJobs) -> _Plan:
    (_, rows, outputs), width = jobs.gradients.shape, bins.sizes.shape[1]
    limits, rows = jobs.limits.cpu(), int(processes.total(torch.tensor(rows, device=CPU)))
    depth, limited = limits[:, MAX_DEPTH], limits[:, MAX_LEAVES]
    leaves = torch.minimum(2 ** depth.clamp(max=40), rows // limits[:, MIN_LEAF]).clamp(min=1)
    leaves = torch.minimum(leaves, limited.where(limited > 0, leaves))
    steps = (leaves - 1).where(limited > 0, torch.minimum(leaves - 1, depth))
    drawn = int(limits[:, DRAWN].max())
    if processes.count() > 1:  # every node is stored, in a pool that grows as it has to
        return _Plan(int(leaves.max()), int(steps.max()), drawn, 0, int(leaves.sum()))
    # A stored histogram has every feature, while a node may try only a few.
    least = _LEAST_STORED_SPARSE if bins.sparse else _LEAST_STORED * max(1, width // (2 * drawn))
    room = batch_bytes(bins.sizes.device) // 2 // (8 * (2 + outputs) * bins.cells)
    stored = leaves.where(limited > 0, (leaves + 1) // 2).clamp(max=rows // least)
    slots = min(max(room, len(limits)), int(stored.sum()))
    return _Plan(int(leaves.max()), int(steps.max()), drawn, least, slots)


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    (trees, rows, outputs), device = jobs.gradients.shape, bins.sizes.device
    plan, known = _plan(bins, jobs), source()
    capacity, listed = 2 * plan.leaves - 1, trees * plan.leaves
    busy = 4 * busy_blocks(device, known["WARP"])

    def empty(*shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=device)

    def tiles(size: str) -> int:
        return listed + trees * math.ceil(rows / known[size])

    table, sizes = empty(trees, capacity, GRADIENT + outputs), empty(trees)
    table[:, 0] = 0
    positions = empty(trees, capacity).fill_(_UNMADE)
    counters, entries = empty(known["COUNTERS"]).zero_(), bins.sparse
    notes, is_shared = empty(trees, capacity, known["NOTES"]), processes.count() > 1
    pool = empty(0 if is_shared else plan.slots, 2 + outputs, bins.cells).zero_()
    growth = Launcher(
        "Growth",
        device,
        **vars(jobs),
        bins=bins.by_row,
        entry_starts=entries.starts if entries else None,
        entry_columns=entries.columns if entries else None,
        entry_bins=entries.values if entries else None,
        zeros=entries.zeros if entries else None,
        kinds=bins.kinds,
        offsets=bins.offsets,
        table=table,
        sets=empty(trees, capacity, bins.set_words),
        positions=positions,
        notes=notes,
        marks=empty(trees, capacity, known["MARKS"], dtype=torch.float64),
        sizes=sizes,
        order=empty(2, trees, rows, dtype=torch.int32),
        pool=pool,
        counters=counters,
        open=empty(listed),
        chosen=empty(listed),
        sums=empty(tiles("SUM_TILE"), 2),
        moves=empty(tiles("MOVE_TILE"), 2),
        scores=empty(max(listed, busy), dtype=torch.float64),
        codes=empty(max(listed, busy)),
        trees=trees,
        rows=rows,
        width=bins.sizes.shape[1],
        outputs=outputs,
        capacity=capacity,
        cells=bins.cells,
        slots=plan.slots,
        least_stored=plan.least_stored,
        most_drawn=plan.most_drawn,
        busy_blocks=busy,
        is_monotonic=bins.is_monotonic,
    )
    growth.launch("plant", trees * math.ceil(rows / known["MOVE_TILE"]))
    if is_shared:
        growth.set(share=table[:, 0, COUNT].clone())
        table[:, 0] = processes.total(table[:, 0])
    growth.launch("open_roots", threads=trees)
    for step in range(1, plan.steps + 1):
        if is_shared:
            pool = _add_shared_rows(
                growth, pool, int(counters[known["SLOTS_USED"]]), positions, notes
            )
        else:
            growth.launch("add_entries" if entries else "add_rows")
        growth.launch("search")
        growth.launch("choose", listed)
        growth.launch("pick", trees)
        growth.launch("make_children", listed)
        growth.launch("move_rows", tiles("MOVE_TILE"))
        if step % STEPS_PER_CHECK == 0 and not counters[known["CHOSEN"]]:
            break

    del pool, notes
    growth.set(pool=None, order=None, notes=None, marks=None)
    ranked, ranking = positions.sort(dim=1)
    ends = sizes.cumsum(0)
    nodes = empty(int(ends[-1]), GRADIENT + outputs)
    sets = empty(len(nodes), bins.set_words).zero_()
    leaves = empty(trees, rows if jobs.targets is None else 0, dtype=torch.int32)
    growth.set(ranked=ranked, ranking=ranking, roots=ends - sizes)
    growth.set(final_table=nodes, final_sets=sets, leaves=leaves)
    growth.launch("write_trees", threads=trees * capacity)
    if jobs.targets is None:
        growth.launch("find_leaves", threads=trees * rows)
    return Grown(nodes, sets, sizes, leaves)


def _add_shared_rows(
    growth: Launcher, pool: Tensor, slots: int, positions: Tensor, notes: Tensor
) -> Tensor:
    """The ``pool`` lengthened to ``slots``, with the new histograms summed across processes."""
    known, before = source(), len(pool)
    if slots == before:
        return pool
    pool = torch.nn.functional.pad(pool, (0, 0, 0, 0, 0, slots - before))
    growth.set(pool=pool)
    growth.launch("add_rows")
    # Slots and nodes are numbered by chance, so their order is that of their trees and positions.
    tree, node = ((positions != _UNMADE) & (notes[..., known["SLOT"]] >= before)).nonzero().T
    order = positions[tree, node].argsort(stable=True)
    fresh = notes[tree[order], node[order]]
    own, sibling = fresh[:, known["SLOT"]], fresh[:, known["SIBLING_SLOT"]]
    pool[own] = sums = processes.total(pool[own])
    if before:  # they are not roots
        pool[sibling] -= sums
    return pool
