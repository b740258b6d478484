"""Boosting many models in step: each round grows one batch of trees for all that still run."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, chain
from threading import Event
from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.base.estimators.running import threads
from torchml.core import processes
from torchml.core.devices import CPU
from torchml.core.progress import Steps
from torchml.core.tensors import stable_sum, stack_padded, to_tensor
from torchml.losses import Loss, StackedLoss, target_for
from torchml.ops.layout import Bins, on_device
from torchml.ops.rounds import ActiveBoosters, RoundDraws, RoundLoss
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
# Enough for the host's work at a pause to be a small part of the time, even on a GPU.
MOST_ROUNDS_TO_PAUSE = 128
# A loss that takes longer than a tree would be a high price for ``train_score_``.
_MOST_SCORED_ROWS = 2000
# For fewer, torch's threads are not woken: they would spin on while the next rounds need the cores.
_FEW_SCORES = 2**20
TRIAL_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class TrainingSet:
    """What a booster learns from: a fold's rows, of which some may be set aside to stop early."""

    target: Tensor  # (Y, N)
    weights: Tensor  # (N,)
    validation: Tensor  # the indices of the rows set aside
    units: Tensor | None = None  # (K,) what several targets were divided by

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
    min_weight: float  # of a leaf, as a share of all
    stopping: EarlyStopping
    chosen: dict[str, Any]  # the values of the options that the user left open


@dataclass(frozen=True)
class Boosted:
    """The trees that A boosters grew."""

    trees: Trees
    indices: Sequence[Tensor]  # of each booster's own trees, in order
    baselines: Tensor  # (A, K)
    train_losses: list[float]  # after each round, if they were asked for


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
        self,
        sets: Sequence[TrainingSet],
        boosters: Sequence[Booster],
        warm: WarmStart | None = None,
        scores_training: bool = False,
    ) -> Steps[Boosted]:
        """Add rounds to each booster until it has enough, stalls, or is dropped.

        A lone booster that ``scores_training`` also notes its loss on some training rows.
        """
        loss, running = self.loss, list(enumerate(boosters))
        active, baselines = _start(sets, boosters, loss, warm)
        held, shares = active.validation.shape[1], None
        if scores_training:
            active, shares = _with_scored_rows(active)
        options = self._options(boosters)
        is_validated = any(own.has_validation for own in sets)
        first = warm.rounds if warm else 0
        draws, fused = self._draws(first), None
        if loss.kernel is not None:
            known = RoundLoss(loss.kernel, loss.parameters, options.longest_step)
            for_any = replace(options, is_sampled=True, has_cut_cost=True)
            reference = partial(grow_round, loss=loss, options=for_any)
            fused = ops.fused_rounds(self.bins, active, draws, known, reference)
        parts, owners, train_losses = [], [], []
        rounds, done, planned = 0, 0, sum(booster.length() for booster in boosters)
        while running:
            count = _rounds_to_pause([booster for _, booster in running], rounds, fused)
            if len(draws) < count:
                draws = self._draws(first + rounds)
            if fused:
                grown = fused.grow(active, draws[:count])
            else:
                grown = grow_round(active, self.bins, draws[:count], loss, options)
            parts.append(Trees.of_rounds(grown))
            owners += [number for number, _ in running for _ in range(count * self.trees_per_round)]
            draws, rounds, done = draws[count:], rounds + count, done + count * len(running)
            with threads(1 if fused and grown.staged.numel() < _FEW_SCORES else None):
                if is_validated or scores_training:
                    losses = _row_losses(active, grown.staged, loss)
                if shares is not None:
                    train_losses.append(stable_sum(losses[:, 0, held:] * shares))
                if is_validated:
                    means = stable_sum(losses[..., :held] * active.validation_weights[:, :held])
                    _record(means.T.tolist(), [booster for _, booster in running], sets)
            yield done / planned
            if is_validated and self.hurry and self.hurry.is_set():
                break
            kept = [
                index
                for index, (_, booster) in enumerate(running)
                if rounds < booster.length(self.dropped)
                and not booster.stopping.has_stalled(rounds)
            ]
            running = [running[index] for index in kept]
            if 0 < len(kept) < len(active.raw):
                active = active[kept]
        # The trees are small, and the many steps that sort them out would each wait for a GPU.
        trees, owner = on_device(Trees.joined(parts), CPU), torch.tensor(owners, device=CPU)
        if sets[0].units is not None:
            units = torch.stack([sets[own.training_set].units for own in boosters])  # type: ignore[misc]
            baselines = baselines + units.log() if loss.has_log_link else baselines * units
            trees = trees if loss.has_log_link else _in_units(trees, units.cpu()[owner])
        scores = torch.cat(train_losses).tolist() if train_losses else []
        return Boosted(trees, group_indices(owner, len(boosters)), baselines, scores)

    def _options(self, boosters: Sequence[Booster]) -> RoundOptions:
        loss = self.loss
        has_classes = self.trees_per_round < loss.outputs and not isinstance(loss, StackedLoss)
        return RoundOptions(
            is_sampled=any(booster.subsample < 1 for booster in boosters),
            has_cut_cost=any(0 < booster.cut_cost < math.inf for booster in boosters),
            longest_step=loss.longest_step or (_LONGEST_VECTOR_STEP if has_classes else math.inf),
        )

    def _draws(self, first: int) -> RoundDraws:
        rounds, device = range(first, first + MOST_ROUNDS_TO_PAUSE), self.bins.sizes.device
        return RoundDraws.create(self.seed, rounds, self.trees_per_round, self.loss.outputs, device)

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
            yield from self.boost(list(chain(*trial_sets)), trials)
        return [_winner(own) for own in tried]


def _rounds_to_pause(running: Sequence[Booster], rounds: int, fused: Any) -> int:
    """How many to grow at once. A booster that stalls among them ignores the later ones."""
    if not fused:
        return 1
    left = min(booster.length() for booster in running) - rounds
    useful = max(booster.stopping.rounds_left(rounds) for booster in running)
    return int(min(MOST_ROUNDS_TO_PAUSE, fused.rounds_per_call(len(running), useful), left))


def _in_units(trees: Trees, units: Tensor) -> Trees:
    """``trees`` with their values in the targets' own ``units`` (T, K)."""
    if trees.value.shape[1] == 1:  # the trees take turns among the targets
        turn = torch.arange(len(units), device=CPU)
        units = units[turn, turn % units.shape[1], None]
    return replace(trees, value=trees.value * units.repeat_interleave(trees.sizes, 0))


def _without_units(raw: Tensor, units: Tensor | None, loss: Loss) -> Tensor:
    """The raw scores (K, N) of targets that are divided by their ``units``."""
    if units is None:
        return raw
    return raw - units.log()[:, None] if loss.has_log_link else raw / units[:, None]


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
    target, device = stack_padded([own.target.T for own in sets], least=1).mT, weights.device
    validation_weights, baselines, typical_rows = [], [], []
    for shares, padded, own in zip(weights, target, sets, strict=True):
        rows, held, y = len(own.weights), shares[own.validation], target_for(loss, own.target)
        validation_weights.append(held / stable_sum(held).clamp(min=1e-200))
        if len(own.validation):
            shares.index_fill_(0, own.validation, 0)
        if rows < len(shares):
            padded[:, rows:] = padded[:, :1]  # a value for which any loss is defined
        baselines.append(loss.baseline(y, shares[:rows]))
        typical_rows.append(_typical_row(loss, baselines[-1], y, shares[:rows]))
    if ((weights == 0) | (weights == 1)).all():
        weights = weights.byte()
    firsts = [processes.span(len(own.weights))[0] for own in sets]
    set_of = to_tensor([booster.training_set for booster in boosters], device)
    settings = [
        (b.learning_rate, b.l2, b.l2_rows, b.subsample, b.cut_cost, b.min_gain, b.min_weight)
        for b in boosters
    ]
    learning_rate, l2, l2_rows, subsample, cut_cost, min_gain, min_weight = to_tensor(
        settings, device, torch.float64
    ).split(1, dim=1)
    baseline, is_alone = torch.stack(baselines)[set_of], len(boosters) == 1
    weight, curvature, total = torch.stack(typical_rows)[set_of].split(1, dim=1)
    factor, sampled = scaled.factor[set_of, None], total * subsample
    if warm:
        raw = _without_units(warm.raw, sets[0].units, loss).clone()[None].contiguous()
    else:
        raw = baseline[..., None].repeat(1, 1, target.shape[2])
    active = ActiveBoosters(
        number=torch.arange(len(boosters), device=device),
        first_row=to_tensor(firsts, device)[set_of, None],
        raw=raw,
        target=(target if is_alone else target[set_of]).contiguous(),
        weights=weights if is_alone else weights[set_of],
        validation=stack_padded([own.validation for own in sets])[set_of],
        validation_weights=stack_padded(validation_weights)[set_of],
        limits=to_tensor([booster.limits for booster in boosters], device),
        hessian_bits=scaled.hessian_bits[set_of, None],
        learning_rate=learning_rate,
        l2=(l2 * factor).where(~l2.isnan(), torch.minimum(weight, factor) * curvature * l2_rows),
        subsample=subsample,
        least_hessian=torch.maximum(_LEAST_HESSIAN * weight * curvature, min_weight * sampled),
        cut_cost=cut_cost,
        min_gain=min_gain * sampled,
    )
    return active, baseline


def _typical_row(loss: Loss, baseline: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """A row's mean weight; its Hessian if the target's units make that tiny, else 1; all weight."""
    total = stable_sum(weights)
    curvature = torch.ones_like(total)
    if loss.has_units:
        hessian = loss.derivatives(baseline[:, None].expand(-1, len(weights)), target)[1][0]
        mean = stable_sum(weights * hessian.abs().clamp(max=1)) / total
        curvature = mean.where((mean > 0) & (mean < _TINY_CURVATURE), 1)
    return torch.stack([total / processes.total(weights.count_nonzero()), curvature, total])


def _with_scored_rows(active: ActiveBoosters) -> tuple[ActiveBoosters, Tensor]:
    """A lone booster that also keeps the scores of evenly spaced rows, and those rows' shares."""
    rows = active.weights.shape[1]
    count = min(rows, _MOST_SCORED_ROWS)
    chosen = torch.arange(count, device=active.raw.device) * rows // count
    weights = active.weights[0, chosen].double()
    return replace(
        active,
        validation=torch.cat([active.validation, chosen[None]], 1),
        validation_weights=torch.nn.functional.pad(active.validation_weights, (0, count)),
    ), weights / stable_sum(weights)


def _row_losses(active: ActiveBoosters, staged: Tensor, loss: Loss) -> Tensor:
    """The losses (R, A, V) of the raw scores ``staged`` (R, A, K, V)."""
    at = active.validation[:, None].expand(-1, active.target.shape[1], -1)
    target = target_for(loss, active.target.gather(2, at).repeat(len(staged), 1, 1))
    return loss.value(staged.flatten(0, 1), target).view(len(staged), *active.validation.shape)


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
