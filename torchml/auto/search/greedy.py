"""Greedy ensemble selection (Caruana and others, 2004) from out-of-fold predictions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchml.auto.data.experiment import Experiment
from torchml.auto.data.sampling import with_rare_classes
from torchml.auto.effort import BEST
from torchml.auto.search.thresholds import candidate_metric
from torchml.core.devices import CPU
from torchml.core.random import draw
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.metrics.user_function import UserFunction

_STEPS = 12  # more gave no lower error in the arena
_STEPS_FOR_USER_FUNCTION = 8  # which is called for each step, candidate and fold
# A few weights need no more outputs than this to be chosen well.
_MOST_ROWS, _MOST_OUTPUTS = 20_000, 200_000
_LEAST_WEIGHT = 0.1  # a member with less is not worth its size and time
_LEAST_TO_BAG, _BAGS, _BAG_SHARE = 12, 6, 0.6


class GreedySelector:
    """Builds a blend by adding, again and again, the candidate that helps its score most."""

    def __init__(self, experiment: Experiment, most_members: int) -> None:
        self._metric, self._most_members = candidate_metric(experiment), most_members
        is_users = isinstance(experiment.metrics[0].formula, UserFunction)
        self._steps = _STEPS_FOR_USER_FUNCTION if is_users else _STEPS
        self._is_bagged = experiment.level >= BEST
        self._is_stepped = experiment.metrics[0].reads == "class"
        most = min(_MOST_ROWS, _MOST_OUTPUTS // experiment.output_count)
        truth, weights = experiment.dataset.vectors(CPU)
        self._rows, self._truth, self._weights = list[Tensor](), list[Tensor](), list[Tensor]()
        for fold in experiment.folds:
            held_out = to_tensor(fold.test, CPU)
            kept, factors = _sample(truth[held_out], most // len(experiment.folds), experiment)
            self._rows.append(kept)
            self._truth.append(truth[held_out[kept]])
            self._weights.append(weights[held_out[kept]] * factors)

    def weights(
        self, outputs: Sequence[Sequence[Tensor]], folds: Sequence[int], fold_sets: np.ndarray
    ) -> np.ndarray:
        """The weights (C, M) of M candidates that score best on each of ``fold_sets`` (C, F).

        ``outputs`` has each candidate's predictions for each of the F ``folds``. A set with no
        fold gives all an even weight.
        """
        rows, truth, weights = (
            [part[fold] for fold in folds] for part in (self._rows, self._truth, self._weights)
        )
        members = torch.stack(
            [stack_padded([o[r] for o, r in zip(own, rows, strict=True)]) for own in outputs]
        )
        given = stack_padded(truth), stack_padded(weights), fold_sets
        found = np.sum([self._select(bag, members, *given) for bag in self._bags(len(members))], 0)
        np.put_along_axis(found, np.argsort(-found, kind="stable")[:, self._most_members :], 0, 1)
        found[~fold_sets.any(1)] = to_numpy(members.isfinite().flatten(1).all(1))
        # Rounded running totals give hundredths that add up to 1.
        totals = found.cumsum(1) / found.sum(1, keepdims=True).clip(min=1e-9)
        return np.diff((100 * totals).round(), prepend=0) / 100

    def _bags(self, count: int) -> list[np.ndarray]:
        """The sets of candidates to select from in turn. Among many, one choice fits the noise."""
        if not self._is_bagged or count < _LEAST_TO_BAG:
            return [np.arange(count)]
        random, size = np.random.default_rng(0), round(_BAG_SHARE * count)
        return [np.sort(random.permutation(count)[:size]) for _ in range(_BAGS)]

    def _select(
        self, bag: np.ndarray, members: Tensor, truth: Tensor, weights: Tensor,
        fold_sets: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """The weights (C, M) of ``members`` (M, F, N, K) at the best step on each set of folds.

        The first pick is the best of all, so that no ``bag`` is without a clear leader.
        """
        counts = np.zeros((len(fold_sets), len(members)), np.int64)
        best_counts, best_scores = counts.copy(), np.full(len(fold_sets), -np.inf)
        for step in range(self._steps if len(members) > 1 else 1):
            by_blend = {own.tobytes(): own.copy() for own in counts}  # sets often agree
            tried = {
                k: self._with_one_more(own, bag, members, truth, weights)
                for k, own in by_blend.items()
            }
            for index, (own, counted) in enumerate(zip(counts, fold_sets, strict=True)):
                with np.errstate(invalid="ignore"):
                    scores = tried[own.tobytes()][:, counted].sum(1)
                own[pick := np.where(np.isnan(scores), -np.inf, scores).argmax()] += 1
                if not step or scores[pick] > best_scores[index]:
                    best_counts[index], best_scores[index] = own, scores[pick]
        shares = best_counts / best_counts.sum(1, keepdims=True)
        return np.where(shares < np.minimum(_LEAST_WEIGHT, shares.max(1, keepdims=True)), 0, shares)

    def _with_one_more(
        self, counts: np.ndarray, bag: np.ndarray, members: Tensor, truth: Tensor, weights: Tensor
    ) -> np.ndarray:
        """The scores (M, F) of the blend ``counts`` with each member added, or NaN if barred."""
        used = np.flatnonzero(counts)
        allowed = np.union1d(used, bag) if len(used) else np.arange(len(counts))
        allowed = used if len(used) >= self._most_members else allowed
        total = sum(int(counts[index]) * members[index] for index in used)
        blends = members[to_tensor(allowed, CPU)].add_(total).div_(int(counts.sum()) + 1)
        found = self._metric(truth[None], blends, weights[None])
        if self._is_stepped:  # many blends then tie, and the surer one is the better
            right = blends.gather(3, truth.long()[None, ..., None].expand(len(blends), -1, -1, 1))
            error = blends.square().sum(3) - 2 * right[..., 0]
            found = found - 1e-6 * (error * weights).sum(2) / weights.sum(1)
        scores = np.full((len(counts), len(truth)), np.nan)
        scores[allowed] = to_numpy(found)
        return scores


def _sample(truth: Tensor, most: int, experiment: Experiment) -> tuple[Tensor, Tensor]:
    """The indices of up to ``most`` rows, and how many each stands for. Rare classes stay whole."""
    # A user's function may take no weights.
    if len(truth) <= most or isinstance(experiment.metrics[0].formula, UserFunction):
        return torch.arange(len(truth)), torch.ones(1).double()
    order = draw(experiment.options.seed, np.arange(len(truth))).argsort(kind="stable")
    if not experiment.class_count:
        return to_tensor(order[:most], CPU), torch.ones(1).double()
    kept, factors = with_rare_classes(order, to_numpy(truth), most)
    return to_tensor(kept, CPU), to_tensor(factors, CPU)
