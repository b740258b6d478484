"""Whole rounds of boosting, with no wait among them. ``kernels/round.cuh`` describes the state."""

import math

import torch
from torch import Tensor

from torchml.core.devices import CPU, batch_bytes
from torchml.core.tensors import to_tensor
from torchml.ops.cuda.growth import plan_growth, start_growth, take_steps
from torchml.ops.cuda.source import source
from torchml.ops.layout import HESSIAN, MAX_LEAVES, PENALTIES, Bins
from torchml.ops.rounds import (
    HUBER,
    HUBER_AT_QUANTILE,
    QUANTILE,
    ActiveBoosters,
    GrownRounds,
    RoundDraws,
    RoundLoss,
)

# A call ends in up to three waits, which cost more than rounds that turn out not to be needed.
_LEAST_ROUNDS_PER_CALL = 64
# A launch must end within the two seconds after which Windows resets a card that shows a desktop.
# A block's time goes by how many features it searches, in all nodes together.
_ROUNDS_PER_LAUNCH, _SEARCHES_PER_LAUNCH = 8, 2**20
# What a call's trees and staged scores may take: their share of a batch, and at most so much.
_CALLS_PER_BATCH, MOST_CALL_BYTES = 16, 2**28
SCORE_BYTES = 48  # of a staged score, with the temporaries of its loss
_MOST_PADDED_BYTES = 2**22  # that are quicker to download than to ask first how many are in use
_SETTINGS = ("hessian_bits", "learning_rate", "l2", "subsample", "least_hessian", "cut_cost")


class FusedRounds:
    """The memory for the rounds of some boosters, which is kept from one call to the next."""

    def __init__(
        self, bins: Bins, active: ActiveBoosters, draws: RoundDraws, loss: RoundLoss,
        is_small: bool | None = None,
    ) -> None:  # fmt: skip
        (boosters, outputs, rows), device, known = active.raw.shape, active.raw.device, source()
        self._trees, self._values = draws.keys.shape[1], draws.sums.shape[1]
        self._plan = plan = plan_growth(bins, active.limits, self._trees, draws.width, is_small)
        self._finds_delta = loss.kind == HUBER_AT_QUANTILE or (
            loss.kind == HUBER and not all(loss.parameters)
        )
        self._refits = known["PASSES"] if loss.kind == QUANTILE else int(self._values > 1)
        self._words = known["RECORD_SET"] + plan.set_words + self._values
        has_quantiles = self._finds_delta or loss.kind == QUANTILE
        cells = known["DIGITS"] if has_quantiles else 2 * self._refits
        tallies = boosters * outputs * math.ceil(rows / known["SUM_TILE"])
        parameters = [*(loss.parameters or [0] * outputs), loss.longest_step]
        self._state = state = start_growth("Round", bins, plan)
        state.allocate(
            slopes=(boosters, outputs, rows),
            curves=(boosters, outputs, rows),
            limits=(plan.trees, MAX_LEAVES + 1),
            keys=(plan.trees,),
            penalties=(plan.trees, PENALTIES),
            bounds=(boosters,),
            totals=(plan.trees, known["TOTALS"]),
            squares=(plan.trees,),
            searches=(plan.trees * plan.capacity * has_quantiles, self._values, 2),
            tallies=(tallies, cells),
            arrivals=(tallies,),
        )
        state["tallies"].zero_()
        state["arrivals"].zero_()
        if self._values > 1:
            state.allocate(gradients=(boosters, rows, draws.width), hessians=(boosters, rows))
        else:
            state.set(gradients=state["slopes"], hessians=state["curves"])
        state.set(
            parameters=to_tensor(parameters, device, torch.float64),
            loss=loss.kind,
            round_trees=self._trees,
            leaf_values=self._values,
            target_rows=active.target.shape[1],
            validation_rows=active.validation.shape[1],
            record_words=self._words,
            tally_cells=cells,
            finds_delta=self._finds_delta,
            keeps_rows=self._refits > 0,
        )
        records = self._trees * plan.capacity * self._words
        room = min(batch_bytes(device) // _CALLS_PER_BATCH, MOST_CALL_BYTES)
        scores = outputs * active.validation.shape[1]
        self._booster_rounds = room // (8 * records + SCORE_BYTES * scores)

    def rounds_per_call(self, boosters: int, useful: float) -> int:
        """How many rounds of so many ``boosters`` to grow before a pause."""
        most = max(1, self._booster_rounds // boosters)
        return int(min(most, max(useful, _LEAST_ROUNDS_PER_CALL)))

    def grow(self, active: ActiveBoosters, draws: RoundDraws) -> GrownRounds:
        """Grow the rounds of ``draws``, and add them to ``active.raw``. Trees come to the CPU."""
        state, (boosters, outputs, _), rounds = self._state, active.raw.shape, len(draws)
        trees = boosters * rounds * self._trees
        header = 1 + 2 * trees
        written = active.limits.new_empty(header + trees * self._plan.capacity * self._words)
        staged = active.raw.new_empty(rounds, boosters, outputs, active.validation.shape[1])
        has_bytes = active.weights.dtype == torch.uint8
        state.set(
            **{name: getattr(active, name) for name in (*_SETTINGS, "min_gain")},
            raw=active.raw,
            target=active.target,
            weights=None if has_bytes else active.weights,
            weight_bytes=active.weights if has_bytes else None,
            validation=active.validation,
            booster_limits=active.limits,
            round_keys=draws.keys,
            sketch_sums=draws.sums,
            signs=draws.signs,
            staged=staged,
            recorded=written[:1].zero_(),
            tree_spans=written[1:header],
            records=written[header:],
            boosters=boosters,
            trees=boosters * self._trees,
            rounds=rounds,
        )
        if self._plan.team_trees:
            each = self._rounds_per_launch()
            for first in range(0, rounds, each):
                state.set(round=first, stop_round=min(rounds, first + each))
                state.launch("grow_whole_rounds", boosters)
        else:
            for number in range(rounds + 1):
                state.set(round=number)
                state.launch("turn_round")
                if number < rounds:
                    self._grow_round()
        if not active.raw.is_contiguous():
            active.raw.copy_(state["raw"])
        state.set(staged=None, recorded=None, tree_spans=None, records=None)
        if written.nbytes > _MOST_PADDED_BYTES:
            written = written[: header + int(written[0]) * self._words]
        return self._unpacked(written.cpu(), header, staged)

    def _rounds_per_launch(self) -> int:
        """For a block that takes a booster through them alone."""
        searches = self._plan.listed * self._plan.most_drawn * self._plan.outputs
        return min(_ROUNDS_PER_LAUNCH, max(1, _SEARCHES_PER_LAUNCH // searches))

    def _grow_round(self) -> None:
        state, plan, known = self._state, self._plan, source()
        tiles = plan.trees * math.ceil(plan.rows / known["MOVE_TILE"])
        if self._finds_delta:
            state.launch("weigh_samples", tiles)
            self._take_passes("find_deltas", known["PASSES"])
        for name in ("find_derivatives", "quantise_derivatives", "plant_round"):
            state.launch(name, tiles)
        state.launch("open_round", threads=plan.trees)
        take_steps(state, plan, self._refits > 0)
        state.launch("record_round", plan.trees)
        self._take_passes("refit_round", self._refits)
        state.launch("add_round")

    def _take_passes(self, kernel: str, passes: int) -> None:
        for number in range(passes):
            self._state.set(**{"pass": number})
            self._state.launch(kernel)

    def _unpacked(self, written: Tensor, header: int, staged: Tensor) -> GrownRounds:
        """The trees in their order. Blocks have written them in the order in which they ended."""
        firsts, sizes = written[1:header].view(-1, 2).T.clone()
        shifts = (firsts - (sizes.cumsum(0) - sizes)).repeat_interleave(sizes)
        index = shifts + torch.arange(len(shifts), device=CPU)
        records = written[header:].view(-1, self._words)[index]
        nodes, reduction, sets, value = records.split(
            [HESSIAN, 1, self._plan.set_words, self._values], dim=1
        )
        value, reduction = (
            own.contiguous().view(torch.float64) for own in (value, reduction[:, 0])
        )
        return GrownRounds(nodes.int(), sets.contiguous(), value, reduction, sizes, staged)
