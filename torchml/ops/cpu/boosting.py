"""Sharing boosters among threads. A thread, or a team of them, takes one through many rounds."""

import ctypes
import sys
from typing import Any

import numpy as np
import torch

from torchml.ops import rounds
from torchml.ops.cpu import booster as losses
from torchml.ops.cpu.booster import BOUND, SQUARE_SCALE, TILE, Booster, Memory, Tiles
from torchml.ops.cpu.compiler import array
from torchml.ops.cpu.exponential import exponentiate_each
from torchml.ops.cpu.quantiles import find_deltas, refit_leaves
from torchml.ops.cpu.records import room
from torchml.ops.cpu.round import boost, sum_leaves
from torchml.ops.cpu.team import assisted, side_by_side
from torchml.ops.cpu.tree import options_for
from torchml.ops.cpu.workspace import Plan, is_packable
from torchml.ops.layout import GRADIENT, HESSIAN, Bins
from torchml.ops.rounds import QUANTILE, ActiveBoosters, GrownRounds, RoundDraws, RoundLoss

# The bins that a thread visits between two pauses, which takes some 100 ms, and what a row's other
# work counts for, per output. More rounds than this would often be grown for nothing.
_WORK_PER_CALL, _WORK_PER_OUTPUT, _MOST_ROUNDS = 2**26, 8, 32
_LARGE_BYTES = 2**24  # of bins, beside whose rounds a few milliseconds are nothing
_SETTINGS = (
    "hessian_bits",
    "learning_rate",
    "l2",
    "subsample",
    "least_hessian",
    "cut_cost",
    "min_gain",
)
_KERNELS = {
    rounds.SQUARED: (),
    rounds.LOGISTIC: (losses.logistic_derivatives, exponentiate_each),
    rounds.SOFTMAX: (losses.softmax_derivatives, exponentiate_each),
    rounds.TWEEDIE: (losses.tweedie_derivatives, exponentiate_each),
    rounds.QUANTILE: (losses.quantile_derivatives, refit_leaves),
    rounds.HUBER: (losses.huber_derivatives, find_deltas),
    rounds.HUBER_AT_QUANTILE: (losses.huber_derivatives, find_deltas),
}


class FusedRounds:
    """The memory for the rounds of some boosters, which is kept from one call to the next."""

    def __init__(
        self, bins: Bins, active: ActiveBoosters, draws: RoundDraws, loss: RoundLoss
    ) -> None:
        _, self._outputs, self._rows = active.raw.shape
        if bins.by_row.nbytes >= _LARGE_BYTES:
            _return_freed_memory()
        self._loss, self._trees, self._sketch = loss, draws.keys.shape[1], draws.width
        self._width = self._outputs // self._trees
        # Rounding adds less than its weight to each value, and no weight is above 1024.
        most = 2 ** int(active.hessian_bits.max()) + 1024 * self._rows * self._width
        packed = is_packable(self._rows, most)
        self._plan = Plan(bins, array(active.limits), self._rows, self._sketch, packed)
        self._memories: list[Memory] = []
        by_leaf = [sum_leaves] * (self._width > 1)
        for needed in (boost, *_KERNELS[loss.kind], *by_leaf, *options_for(self._plan)):
            needed.load()

    def rounds_per_call(self, boosters: int, useful: float) -> int:
        """How many rounds of so many ``boosters`` to grow before a pause, up to the ``useful``."""
        row = self._trees * self._plan.values_per_row + _WORK_PER_OUTPUT * self._outputs
        most = _WORK_PER_CALL * torch.get_num_threads() // (row * self._rows * boosters)
        return int(max(1, min(most, useful, _MOST_ROUNDS)))

    def grow(self, active: ActiveBoosters, draws: RoundDraws) -> GrownRounds:
        """Grow the rounds of ``draws``, and add them to ``active.raw``."""
        boosters, threads = len(active.raw), torch.get_num_threads()
        team_size = self._plan.team_size(threads, boosters)
        workers = min(boosters, threads // team_size)
        self._memories = [own for own in self._memories if own.space.threads == team_size]
        self._memories += [self._memory(team_size) for _ in range(len(self._memories), workers)]
        raw, target, weights, validation, limits = map(
            array, (active.raw, active.target, active.weights, active.validation, active.limits)
        )
        settings = torch.cat([getattr(active, name) for name in _SETTINGS], dim=1).tolist()
        sizes = np.empty((boosters, len(draws) * self._trees), np.int64)
        staged = np.empty((len(draws), boosters, self._outputs, validation.shape[1]))
        has_weights, loss = weights.dtype != np.uint8, self._loss
        shared = {
            "rows": self._rows, "outputs": self._outputs, "trees": self._trees,
            "width": self._width, "targets": target.shape[1], "kind": loss.kind,
            "parameters": np.array(loss.parameters, float), "longest_step": loss.longest_step,
            "has_weights": has_weights, "validation_count": validation.shape[1],
            "rounds": len(draws), "keys": array(draws.keys), "sums": array(draws.sums),
            "signs": array(draws.signs), "staged_step": staged[0].size,
        }  # fmt: skip
        parts: list[Any] = [None] * boosters
        waiting = list(range(boosters))

        def work(worker: int) -> None:
            memory, trees = self._memories[worker], self._room_for(sizes.shape[1])
            with assisted(memory.space.team, team_size):
                while (own := _next(waiting)) is not None:
                    rows = {
                        "raw": raw[own], "target": target[own], "validation": validation[own],
                        "weights": weights[own] if has_weights else None,
                        "has_weight": np.uint8(weights[own] > 0) if has_weights else weights[own],
                        "limits": limits[own], "sizes": sizes[own], "staged": staged[0, own],
                    }  # fmt: skip
                    options = dict(zip(_SETTINGS, settings[own], strict=True))
                    made = boost(Booster(memory=memory, **shared, **rows, **options, **trees))
                    parts[own] = [part[:made].copy() for part in trees.values()]

        side_by_side(work, workers)
        joined = map(np.concatenate, zip(*parts, strict=True))
        return GrownRounds(*map(torch.from_numpy, (*joined, sizes.reshape(-1), staged)))

    def _room_for(self, trees: int) -> dict[str, np.ndarray]:
        nodes = trees * self._plan.capacity
        return {
            "nodes": np.empty((nodes, HESSIAN), np.int32),
            "sets": np.empty((nodes, self._plan.bins.set_words), np.int64),
            "value": np.empty((nodes, self._width)),
            "loss_reduction": np.empty(nodes),
        }

    def _memory(self, threads: int) -> Memory:
        plan, outputs, rows = self._plan, self._outputs, self._rows
        derivatives = room(2 * outputs * -(-rows // TILE) * TILE, float)
        stats = derivatives.view(np.int64) if outputs == 1 and plan.size == 2 else None
        selected = rows * (self._loss.kind >= QUANTILE)
        tiles = [
            Tiles(
                weights=room(TILE, float),
                sketch=room((1 + self._sketch) * TILE, float),
                magnitudes=room(2 * outputs, float),
                squares=room(1, float),
                total=room(1),
                leaf_sums=room(2 * plan.capacity * self._width * (self._width > 1), float),
            )
            for _ in range(threads)
        ]
        return Memory(
            space=plan.workspace(threads, sorts_leaves=self._loss.kind == QUANTILE, stats=stats),
            tiles=tiles,
            step=room(BOUND + 1),
            scales=room(SQUARE_SCALE + 1, float),
            derivatives=derivatives,
            is_drawn=room(rows, np.uint8),
            deltas=room(outputs, float),
            residuals=room(selected, float),
            units=room(selected),
            grown=room(plan.capacity * (GRADIENT + self._sketch)),
        )


def _return_freed_memory() -> None:
    """glibc keeps what binning has freed, in pieces that are too small for the rounds to use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _next(waiting: list[int]) -> int | None:
    """Take one of those that several threads share."""
    try:
        return waiting.pop()
    except IndexError:
        return None
