"""Growing all trees of a batch: each by one block, or all in shared launches."""

import math
from functools import partial

import torch

from torchml.core import processes
from torchml.ops.cuda.driver import Launcher
from torchml.ops.cuda.growth import Plan, plan_growth, start_growth, take_steps
from torchml.ops.cuda.source import source
from torchml.ops.layout import COUNT, GRADIENT, Bins, Grown, TreeJobs


def grow_trees(bins: Bins, jobs: TreeJobs, is_small: bool | None = None) -> Grown:
    trees, rows, outputs = jobs.gradients.shape
    plan = plan_growth(bins, jobs.limits, 1, outputs, is_small)
    growth = start_growth("Growth", bins, plan)
    growth.set(**vars(jobs))
    growth["table"][:, 0].zero_()
    if plan.team_trees:
        growth.launch("grow_whole_trees", trees)
    else:
        _grow_by_level(growth, plan)

    growth.set(pool=None, order=None, marks=None)
    sizes = growth["sizes"]
    ends = sizes.cumsum(0)
    nodes = int(ends[-1])
    growth.set(roots=ends - sizes)
    growth.allocate(
        final_table=(nodes, GRADIENT + outputs),
        final_sets=(nodes, plan.set_words),
        leaves=(trees, rows if jobs.targets is None else 0),
    )
    growth.launch("write_trees", trees)
    if jobs.targets is None:
        growth.launch("find_leaves", threads=trees * rows)
    return Grown(growth["final_table"], growth["final_sets"], sizes, growth["leaves"])


def _grow_by_level(growth: Launcher, plan: Plan) -> None:
    growth.launch("plant_trees", plan.trees * math.ceil(plan.rows / source()["MOVE_TILE"]))
    roots, sum_rows = growth["table"][:, 0], None
    if processes.count() > 1:
        growth.set(share=roots[:, COUNT].clone(), slots=plan.listed)
        roots.copy_(processes.total(roots))
        growth["positions"].fill_(-1)  # for a node that does not exist
        sum_rows = partial(_sum_shared_rows, growth)
    growth.launch("open_trees", threads=plan.trees)
    take_steps(growth, plan, False, sum_rows)


def _sum_shared_rows(growth: Launcher) -> None:
    """Lengthen the pool by the new histograms, and sum those across the processes."""
    known, before, positions, notes = (
        source(),
        len(growth["pool"]),
        growth["positions"],
        growth["notes"],
    )
    slots = int(growth["counters"][0, known["SLOTS_USED"]])
    if slots == before:
        return
    pool = torch.nn.functional.pad(growth["pool"], (0, 0, 0, 0, 0, slots - before))
    growth.set(pool=pool)
    growth.launch("sum_rows")
    # Slots and nodes are numbered by chance, so their order is that of their trees and positions.
    tree, node = ((positions >= 0) & (notes[..., known["SLOT"]] >= before)).nonzero().T
    order = positions[tree, node].argsort(stable=True)
    fresh = notes[tree[order], node[order]]
    own, sibling = fresh[:, known["SLOT"]], fresh[:, known["SIBLING_SLOT"]]
    pool[own] = sums = processes.total(pool[own])
    if before:  # they are not roots
        pool[sibling] -= sums
