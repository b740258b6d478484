"""The memory and the launches of growing trees. ``kernels/growth.cuh`` describes the state.

A step splits a whole level of every tree, or the best node of each tree whose leaves are limited.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import CPU, batch_bytes
from torchml.ops.cuda.driver import Launcher, busy_blocks
from torchml.ops.cuda.source import source
from torchml.ops.layout import (
    BINS,
    CATEGORICAL,
    DRAWN,
    GRADIENT,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_LEAF,
    SET_WORDS,
    WIDTH,
    Bins,
)

# Where trees may end long before their limits, the host asks this often whether any still grows.
STEPS_PER_CHECK = 8
# Trees mostly fill so many levels, or so many leaves, and an idle step costs less than a wait.
_SURE_LEVELS, _SURE_LEAVES = 16, 256
# Below so many rows, or so many for each bin of a feature, summing a node afresh is quicker than
# keeping its histogram.
_LEAST_STORED, _LEAST_STORED_PER_BIN = 64, 2
# A tree may keep so many histograms, or more if they take at most so many bytes for each row.
_FREE_SLOTS, _POOL_BYTES_PER_ROW = 64, 32
# A block grows a tree alone if it has at most so many bins to read, or the second number where
# there are enough such blocks to keep a card busy.
_SMALL_TABLE, _SMALL_AMONG_MANY, _MANY_TEAMS = 2**20, 2**23, 32
_SEARCHES_PER_WARP = 4  # so that the warps end at about the same time


@dataclass(frozen=True)
class Plan:
    """How much room and how many steps a batch of trees can need."""

    trees: int
    rows: int
    outputs: int
    leaves: int  # the most that any tree can have
    cells: int
    set_words: int = 0
    mask_words: int = 0
    team_trees: int = 0  # how many a block grows alone; 0 if all blocks share all
    slots: int = 0  # of each team
    steps: int = 0
    sure_steps: int = 0  # before the host first asks whether any tree still grows
    is_best_first: bool = False
    is_monotonic: bool = False
    most_drawn: int = 0
    least_stored: int = 0

    @property
    def capacity(self) -> int:
        return 2 * self.leaves - 1

    @property
    def listed(self) -> int:
        """The most leaves that a team can have."""
        return (self.team_trees or self.trees) * self.leaves

    @property
    def tiles(self) -> int:
        """The most tiles that those can be cut into."""
        whole = math.ceil(self.rows / source()["MOVE_TILE"])
        return self.listed + (self.team_trees or self.trees) * whole

    def shapes(self, busy_warps: int = 0) -> dict[str, tuple[int, ...]]:
        """Of the state's arrays."""
        known, nodes = source(), self.trees * self.capacity
        teams = self.trees // (self.team_trees or self.trees)
        return {
            "table": (self.trees, self.capacity, GRADIENT + self.outputs),
            "sets": (nodes, self.set_words),
            "masks": (nodes, self.mask_words),
            "positions": (self.trees, self.capacity),
            "ranking": (nodes,),
            "notes": (self.trees, self.capacity, known["NOTES"]),
            "marks": (nodes, known["MARKS"]),
            "sizes": (self.trees,),
            "order": (self.trees, 2, self.rows),
            "pool": (teams * self.slots, 2 + self.outputs, self.cells),
            "counters": (teams, known["COUNTERS"]),
            **dict.fromkeys(("open", "chosen"), (teams, self.listed)),
            **dict.fromkeys(("sums", "moves"), (teams, self.tiles, 2)),
            **dict.fromkeys(("scores", "codes"), (teams, max(self.listed, busy_warps))),
        }

    @property
    def nbytes(self) -> int:
        dtypes = source().structs["Growth"]
        return sum(
            math.prod(s) * (dtypes[n] or torch.int64).itemsize for n, s in self.shapes().items()
        )


def _slots_per_tree(rows: int, outputs: int, cells: int, stored: int, least: int) -> int:
    """How many histograms to make room for, where up to ``stored`` nodes could use one."""
    afforded = max(_FREE_SLOTS, _POOL_BYTES_PER_ROW * rows // (8 * (2 + outputs) * cells))
    return min(stored, rows // least, afforded)


def _least_stored(width: int, drawn: int, cells: int) -> int:
    """A stored histogram has every feature, while a node may try only a few."""
    least = max(_LEAST_STORED, _LEAST_STORED_PER_BIN * cells // width)
    return least * max(1, width // (2 * drawn))


def tree_bytes(limits: Sequence[int], rows: int, outputs: int, cells: int | None = None) -> int:
    """About what a GPU needs to grow one tree with these ``limits``, beside its job and result.

    A histogram has so many ``cells``; with None, all that its features could have.
    """
    leaves = max(1, min(2 ** min(limits[MAX_DEPTH], 40), rows // limits[MIN_LEAF]))
    leaves, cells = min(leaves, limits[MAX_LEAVES] or leaves), cells or limits[WIDTH] * BINS
    stored = leaves if limits[MAX_LEAVES] else (leaves + 1) // 2
    least = _least_stored(limits[WIDTH], limits[DRAWN], cells)
    slots = _slots_per_tree(rows, outputs, cells, stored, least)
    return Plan(1, rows, outputs, leaves, cells, slots=slots).nbytes


def plan_growth(
    bins: Bins, limits: Tensor, team_trees: int, outputs: int, is_small: bool | None
) -> Plan:
    """For ``team_trees`` trees with each row of ``limits``. ``is_small`` overrules the sizes."""
    facts = [bins.offsets[-1], (bins.kinds == CATEGORICAL).any(), (bins.kinds.abs() == 1).any()]
    known = torch.cat([torch.stack(facts), limits.flatten()]).cpu()  # one wait for all
    (cells, has_sets, is_monotonic), limits = known[:3].tolist(), known[3:].view(limits.shape)
    (folds, own_rows, _), width, teams = bins.by_row.shape, bins.sizes.shape[1], len(limits)
    rows = int(processes.total(torch.tensor(own_rows, device=CPU)))
    depth, limited = limits[:, MAX_DEPTH], limits[:, MAX_LEAVES]
    leaves = torch.minimum(2 ** depth.clamp(max=40), rows // limits[:, MIN_LEAF]).clamp(min=1)
    leaves = torch.minimum(leaves, limited.where(limited > 0, leaves))
    steps = (leaves - 1).where(limited > 0, torch.minimum(leaves - 1, depth))
    is_sure = steps <= torch.where(limited > 0, _SURE_LEAVES, _SURE_LEVELS)
    drawn = int(limits[:, DRAWN].max())
    if processes.count() > 1:  # every node is stored, in a pool that grows as it has to
        is_small, least, slots = False, 0, 0
    else:
        if is_small is None:
            values = len(bins.sparse.values) // folds + rows if bins.sparse else rows * width
            most = _SMALL_AMONG_MANY if teams >= _MANY_TEAMS else _SMALL_TABLE
            is_small = values * team_trees <= most
        least = _LEAST_STORED if bins.sparse else _least_stored(width, drawn, cells)
        stored = int(leaves.where(limited > 0, (leaves + 1) // 2).max())
        room = batch_bytes(bins.sizes.device) // 2 // (8 * (2 + outputs) * cells)
        each = _slots_per_tree(rows, outputs, cells, stored, least)
        each = min(each, max(1, room // (teams * team_trees)))
        slots = each * team_trees * (1 if is_small else teams)
    return Plan(
        trees=teams * team_trees,
        rows=own_rows,
        outputs=outputs,
        leaves=int(leaves.max()),
        cells=cells,
        set_words=SET_WORDS * has_sets,
        mask_words=0 if bins.interactions is None else bins.interactions.shape[2],
        team_trees=team_trees * is_small,
        slots=slots,
        steps=int(steps.max()),
        sure_steps=int((steps * is_sure).max()),
        is_best_first=bool(limited.any()),
        is_monotonic=bool(is_monotonic),
        most_drawn=drawn,
        least_stored=least,
    )


def start_growth(struct: str, bins: Bins, plan: Plan) -> Launcher:
    """The state of ``plan``'s trees, but for their jobs, in a ``struct`` that is or extends it."""
    known, device, entries = source(), bins.sizes.device, bins.sparse
    warps = known["BLOCK"] // known["WARP"]
    busy = _SEARCHES_PER_WARP * (warps if plan.team_trees else busy_blocks(device, known["WARP"]))
    numbers = {name: value for name, value in vars(plan).items() if name in known.structs[struct]}
    growth = Launcher(
        struct,
        device,
        **numbers,
        bins=bins.by_row,
        entry_starts=entries.starts if entries else None,
        entry_columns=entries.columns if entries else None,
        entry_bins=entries.values if entries else None,
        zeros=entries.zeros if entries else None,
        kinds=bins.kinds,
        offsets=bins.offsets,
        interactions=bins.interactions,
        width=bins.sizes.shape[1],
        capacity=plan.capacity,
        listed=plan.listed,
        tiles=plan.tiles,
        busy_warps=busy,
    )
    growth.allocate(**plan.shapes(busy))
    growth["pool"].zero_()
    growth["counters"].zero_()
    return growth


def take_steps(
    growth: Launcher, plan: Plan, keeps_rows: bool, sum_rows: Callable[[], None] | None = None
) -> None:
    """Grow open roots to their limits, with all blocks sharing each phase."""
    for step in range(1, plan.steps + 1):
        if sum_rows:
            sum_rows()
        else:
            growth.launch("sum_rows" if growth["bins"].numel() else "sum_entries")
        growth.launch("search_cuts")
        growth.launch("choose_cuts", plan.listed)
        if plan.is_best_first:
            growth.launch("pick_nodes", plan.trees)
        growth.launch("split_nodes", plan.listed)
        if step < plan.steps or keeps_rows:
            growth.launch("part_rows", plan.tiles)
        is_due = plan.sure_steps <= step < plan.steps and step % STEPS_PER_CHECK == 0
        if is_due and not growth["counters"][0, source()["CHOSEN"]]:
            return
