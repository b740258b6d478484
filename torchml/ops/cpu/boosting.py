"""Sharing boosters among threads, each of which takes one through many rounds in one call."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from torchml.ops.cpu.compiler import array, torch_threads
from torchml.ops.cpu.grower import Plan, is_packable
from torchml.ops.cpu.round import boost
from torchml.ops.cpu.workspace import ROWS_TO_SHARE
from torchml.ops.layout import CUT_COST, HESSIAN, Bins, TreeJobs
from torchml.ops.rounds import ActiveBoosters, GrownRounds, RoundDraws, RoundLoss

# The bins that a thread visits between two pauses, which takes some 50 ms, and what a row's other
# work counts for, per output.
_WORK_PER_CALL, _WORK_PER_OUTPUT = 2**24, 8


class FusedRounds:
    """The memory for the rounds of some boosters, which is kept from one call to the next."""

    def __init__(
        self, bins: Bins, active: ActiveBoosters, draws: RoundDraws, loss: RoundLoss
    ) -> None:
        self._bins, self._loss, self._limits = bins, loss, active.limits
        _, self._outputs, self._rows = active.raw.shape
        self._trees, self._width = draws.keys.shape[1], draws.width
        # Rounding adds less than its weight to each value, and no weight is above 1024.
        most = 2 ** int(active.hessian_bits.max()) + 1024 * self._rows * draws.sums.shape[1]
        packed = is_packable(self._rows, most)
        self._plan = Plan(bins, array(active.limits), self._rows, self._width, packed)
        self._memories: list[tuple[Any, ...]] = []

    @staticmethod
    def suits(boosters: int, trees: int, rows: int) -> bool:
        """Whether a thread for each booster is as quick as all threads on each round."""
        return 2 * boosters > torch.get_num_threads() or trees * rows < 8 * ROWS_TO_SHARE

    def rounds_per_call(self, boosters: int, useful: float) -> int:
        """How many rounds of so many ``boosters`` to grow before a pause."""
        entries = len(self._plan.tables.columns) // len(self._bins.sizes)
        cells = self._trees * (entries or self._rows * self._bins.sizes.shape[1])
        work = cells + _WORK_PER_OUTPUT * self._outputs * self._rows
        most = _WORK_PER_CALL // (work * -(-boosters // torch.get_num_threads()))
        return int(max(1, min(most, useful, 32)))

    def grow(self, active: ActiveBoosters, draws: RoundDraws) -> GrownRounds:
        """Grow the rounds of ``draws``, and add them to ``active.raw``."""
        boosters, room = len(active.raw), len(draws) * self._trees * self._plan.capacity
        raw, target, weights, validation, limits = map(
            array, (active.raw, active.target, active.weights, active.validation, active.limits)
        )
        columns = active.learning_rate, active.l2, active.subsample, active.least_hessian
        settings = array(torch.cat([*columns, active.cut_cost, active.hessian_bits], dim=1))
        drawn = tuple(map(array, (draws.keys, draws.sums, draws.signs)))
        sizes = np.empty((boosters, len(draws) * self._trees), np.int64)
        staged = np.empty((len(draws), boosters, self._outputs, validation.shape[1]))
        parts: list[Any] = [None] * boosters
        waiting = list(range(boosters))

        def work(memory: tuple[Any, ...]) -> None:
            trees = (
                np.empty((room, HESSIAN), np.int32),
                np.empty((room, self._bins.set_words), np.int64),
                np.empty((room, self._outputs // self._trees)),
                np.empty(room),
            )
            while (own := _next(waiting)) is not None:
                rows = raw[own], target[own, 0], np.asarray(weights[own], float), validation[own]
                options = (
                    self._loss.kind,
                    limits[own],
                    (*settings[own].tolist(), self._loss.longest_step),
                )
                made = boost(*memory, *options, rows, drawn, trees, sizes[own], staged, own)
                parts[own] = [part[:made].copy() for part in trees]

        with torch_threads() as threads:
            workers = min(threads, boosters)
            self._memories += [self._memory() for _ in range(len(self._memories), workers)]
        if workers == 1:
            work(self._memories[0])
        else:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(work, self._memories[:workers]))
        joined = map(np.concatenate, zip(*parts, strict=True))
        return GrownRounds(*map(torch.from_numpy, (*joined, sizes.reshape(-1), staged)))

    def _memory(self) -> tuple[Any, ...]:
        """What one thread works in: the grower, its arguments, and room for the rest of a round."""
        plan, trees, rows, like = self._plan, self._trees, self._rows, self._limits
        jobs = TreeJobs(
            gradients=like.new_empty(trees, rows, self._width),
            hessians=like.new_empty(trees, rows),
            limits=like.new_empty(trees, like.shape[1]),
            keys=like.new_empty(trees),
            penalties=like.new_empty(trees, CUT_COST + 1, dtype=torch.float64),
        )
        arguments, space = plan.arguments(jobs), plan.workspaces(1)
        growth = tuple(plan.tables), tuple(arguments), tuple(space), np.zeros(1, np.int64)
        scratch = (
            *np.empty((2, self._outputs, rows)),  # first and second derivatives
            *np.empty((2, rows)),  # the weights of a sample, and a spare row
            np.empty((trees, 2)),  # the scales of those derivatives
            np.empty(2 * plan.capacity, np.int64),  # one output's sums in each leaf
            np.empty(plan.capacity),  # and its steps
        )
        return plan.grower(arguments, space), growth, scratch


def _next(waiting: list[int]) -> int | None:
    """Take one of those that several threads share."""
    try:
        return waiting.pop()
    except IndexError:
        return None
