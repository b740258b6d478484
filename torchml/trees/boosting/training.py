"""Boosting many models in step: each round grows one batch of trees for all that still run."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain
from threading import Event
from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.core import processes
from torchml.core.progress import Steps
from torchml.core.tensors import stable_sum, stack_padded
from torchml.losses import Loss
from torchml.ops.layout import Bins
from torchml.ops.rounds import ActiveBoosters, RoundDraws
from torchml.trees.batch import EnsembleJob
from torchml.trees.boosting.early_stopping import EarlyStopping
from torchml.trees.boosting.grower import RoundOptions, grow_round
from torchml.trees.fixed_point import fold_weights
from torchml.trees.nodes import Trees, group_indices

# A leaf needs this share of a typical row's curvature, or its step could be huge.
_LEAST_HESSIAN = 1e-3
# A mean Hessian below this comes from the target's units, and scales the default penalty.
_TINY_CURVATURE = 0.1
# Among many classes each is unlikely, so its Hessian is tiny, and a Newton step goes much too far.
_LONGEST_VECTOR_STEP = 1.0
_ROUNDS_WITHOUT_TRIALS = 200
# Enough for the host's work at a pause to be a small part of the time, even on a small table.
_MOST_ROUNDS_TO_PAUSE = 32
TRIAL_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class TrainingSet:
    """What a booster learns from: a fold's rows, of which some may be set aside to stop early."""

    target: Tensor  # (N,)
    weights: Tensor  # (N,)
    validation: Tensor  # the indices of the rows set aside

    @cached_property
    def has_validation(self) -> bool:
        """Whether any process has validation rows."""
        return any(processes.gathered(len(self.validation)))


@dataclass(frozen=True)
class WarmStart:
    """The model that a warm start goes on from."""

    rounds: int
    baseline: Tensor  # (K,)
    raw: Tensor  # (K, N)


@dataclass(frozen=True)
class Booster(EnsembleJob):
    """One boosted model on one fold."""

    training_set: int  # its index among those of the batch
    learning_rate: float
    l2: float  # NaN for the worth of so many rows:
    l2_rows: float
    subsample: float
    stopping: EarlyStopping
    chosen: dict[str, Any]  # the values of the options that the user left open


@dataclass(frozen=True)
class Boosted:
    """The trees that A boosters grew."""

    trees: Trees
    indices: Sequence[Tensor]  # of each booster's own trees, in order
    baselines: Tensor  # (A, K)


@dataclass(frozen=True)
class Trainer:
    """Runs the boosters of a batch, and pauses every few rounds."""

    bins: Bins
    loss: Loss
    trees_per_round: int  # one, or one for each output
    seed: int
    dropped: Collection[tuple[int, int]]  # the batch's own, which may grow at every pause
    hurry: Event | None = None  # once it is set, every booster ends with its best round so far

    def boost(
        self, sets: Sequence[TrainingSet], boosters: Sequence[Booster], warm: WarmStart | None
    ) -> Steps[Boosted]:
        """Add rounds to each booster until it has enough, stalls, or is dropped."""
        loss, running = self.loss, list(boosters)
        active, baselines = _start(sets, boosters, loss, warm)
        is_vector = self.trees_per_round < loss.outputs
        options = RoundOptions(
            is_sampled=any(booster.subsample < 1 for booster in boosters),
            has_cut_cost=any(0 < booster.cut_cost < math.inf for booster in boosters),
            longest_step=loss.longest_step or (_LONGEST_VECTOR_STEP if is_vector else math.inf),
        )
        is_validated = any(own.has_validation for own in sets)
        first = warm.rounds if warm else 0
        draws = self._draws(first)
        fused = ops.fused_rounds(self.bins, active, draws, loss.kernel)
        parts, owners = [], []
        rounds, done, planned = 0, 0, sum(booster.length() for booster in boosters)
        while running:
            count = self._rounds_to_pause(running, rounds, fused)
            if len(draws) < count:
                draws = self._draws(first + rounds)
            if fused:
                grown = fused.grow(active, draws[:count], options.longest_step)
            else:
                grown = grow_round(active, self.bins, loss, draws[:count], options)
            parts.append(Trees.of_rounds(grown))
            owners.append(active.number.repeat_interleave(count * self.trees_per_round))
            draws, rounds, done = draws[count:], rounds + count, done + count * len(running)
            if is_validated:
                _record(_validation_losses(active, grown.staged, loss), running, sets)
            yield done / planned
            if is_validated and self.hurry and self.hurry.is_set():
                break
            kept = [
                index
                for index, booster in enumerate(running)
                if rounds < booster.length(self.dropped)
                and not booster.stopping.has_stalled(rounds)
            ]
            if len(kept) < len(running):
                active, running = active[kept], [running[index] for index in kept]
        indices = group_indices(torch.cat(owners), len(boosters))
        return Boosted(Trees.joined(parts), indices, baselines)

    def _draws(self, first: int) -> RoundDraws:
        rounds, device = range(first, first + _MOST_ROUNDS_TO_PAUSE), self.bins.sizes.device
        return RoundDraws.create(self.seed, rounds, self.trees_per_round, self.loss.outputs, device)

    def _rounds_to_pause(self, running: Sequence[Booster], rounds: int, fused: Any) -> int:
        """How many to grow at once. A booster that stalls among them ignores the later ones."""
        if not fused:
            return 1
        left = min(booster.length() for booster in running) - rounds
        useful = max(booster.stopping.rounds_left(rounds) for booster in running)
        return int(min(_MOST_ROUNDS_TO_PAUSE, fused.rounds_per_call(len(running)), left, useful))

    def race(
        self, races: Sequence[Sequence[Booster]], trial_sets: Sequence[Sequence[TrainingSet]]
    ) -> Steps[list[Booster]]:
        """The best of each race, with its rounds, by the mean loss on its fold's ``trial_sets``."""
        firsts = [0, *accumulate(map(len, trial_sets))]
        tried = [[replace(one, stopping=replace(one.stopping)) for one in own] for own in races]
        trials = [
            replace(booster, training_set=index)
            for booster in chain(*tried)
            for index in range(firsts[booster.fold], firsts[booster.fold + 1])
        ]
        if trials:
            yield from self.boost(list(chain(*trial_sets)), trials, None)
        return [_winner(own) for own in tried]


def _winner(tried: Sequence[Booster]) -> Booster:
    """The booster whose trials reached the least loss, or else the first, ready for all rows."""
    best, rounds = min(tried, key=lambda own: own.stopping.least_loss), _ROUNDS_WITHOUT_TRIALS
    if best.stopping.best_rounds:
        most = best.length()
        # All the rows bear more rounds than the share that a trial had.
        rounds = min(most, round(1 / (1 - TRIAL_VALIDATION_SHARE) * best.stopping.best_round(most)))
    lengths = dict.fromkeys(best.lengths, rounds)
    return replace(best, lengths=lengths, stopping=replace(best.stopping))


def _start(
    sets: Sequence[TrainingSet], boosters: Sequence[Booster], loss: Loss, warm: WarmStart | None
) -> tuple[ActiveBoosters, Tensor]:
    """The boosters before their first round, and their baselines (A, K)."""
    scaled = fold_weights([own.weights for own in sets])
    weights = scaled.values.clone() if any(len(own.validation) for own in sets) else scaled.values
    target = stack_padded([own.target for own in sets], least=1)
    validation_weights, baselines, typical_rows = [], [], []
    for shares, padded, own in zip(weights, target, sets, strict=True):
        rows, held = len(own.target), shares[own.validation]
        validation_weights.append(held / stable_sum(held).clamp(min=1e-200))
        if len(own.validation):
            shares[own.validation] = 0
        if rows < len(padded):
            padded[rows:] = padded[0]  # a value for which any loss is defined
        baselines.append(warm.baseline if warm else loss.baseline(own.target, shares[:rows]))
        typical_rows.append(_typical_row(loss, baselines[-1], own.target, shares[:rows]))
    if ((weights == 0) | (weights == 1)).all():
        weights = weights.byte()
    firsts = [processes.span(len(own.target))[0] for own in sets]
    set_of = torch.tensor([booster.training_set for booster in boosters], device=target.device)
    settings = [(b.learning_rate, b.l2, b.l2_rows, b.subsample, b.cut_cost) for b in boosters]
    learning_rate, l2, l2_rows, subsample, cut_cost = target.new_tensor(settings).split(1, dim=1)
    baseline, is_alone = torch.stack(baselines)[set_of], len(boosters) == 1
    weight, curvature = torch.stack(typical_rows)[set_of].split(1, dim=1)
    factor = scaled.factor[set_of, None]
    active = ActiveBoosters(
        number=torch.arange(len(boosters), device=target.device),
        first_row=set_of.new_tensor(firsts)[set_of, None],
        raw=warm.raw[None] if warm else baseline[..., None].repeat(1, 1, target.shape[1]),
        target=target if is_alone else target[set_of],
        weights=weights if is_alone else weights[set_of],
        validation=stack_padded([own.validation for own in sets])[set_of],
        validation_weights=stack_padded(validation_weights)[set_of],
        limits=set_of.new_tensor([booster.limits for booster in boosters]),
        hessian_bits=scaled.hessian_bits[set_of, None],
        learning_rate=learning_rate,
        l2=(l2 * factor).where(~l2.isnan(), torch.minimum(weight, factor) * curvature * l2_rows),
        subsample=subsample,
        least_hessian=_LEAST_HESSIAN * weight * curvature,
        cut_cost=cut_cost,
    )
    return active, baseline


def _typical_row(loss: Loss, baseline: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """A row's mean weight, and its Hessian where the target's units make that tiny, else 1."""
    total = stable_sum(weights)
    curvature = torch.ones_like(total)
    if loss.has_units:
        hessian = loss.derivatives(baseline[:, None].expand(-1, len(target)), target)[1][0]
        mean = stable_sum(weights * hessian.abs().clamp(max=1)) / total
        curvature = mean.where((mean > 0) & (mean < _TINY_CURVATURE), 1)
    return torch.stack([total / processes.total(weights.count_nonzero()), curvature])


def _validation_losses(active: ActiveBoosters, staged: Tensor, loss: Loss) -> list[list[float]]:
    """Each booster's loss after each round, from the raw scores ``staged`` (R, A, K, V)."""
    target = active.target.gather(1, active.validation).repeat(len(staged), 1)
    values = loss.value(staged.flatten(0, 1), target).view(len(staged), *active.validation.shape)
    return stable_sum(values * active.validation_weights).T.tolist()


def _record(
    losses: Sequence[list[float]], running: Sequence[Booster], sets: Sequence[TrainingSet]
) -> None:
    """Give each rule for stopping the losses of its boosters, round by round."""
    curves: dict[EarlyStopping, dict[int, list[float]]] = {}
    for booster, curve in zip(running, losses, strict=True):
        if sets[booster.training_set].has_validation:
            curves.setdefault(booster.stopping, {})[booster.training_set] = curve
    for stopping, own in curves.items():
        for values in zip(*own.values(), strict=True):
            stopping.record(dict(zip(own, values, strict=True)))
