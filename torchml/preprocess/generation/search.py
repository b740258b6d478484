"""Screening candidate features on some rows, and keeping those that gain on the others."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from statistics import NormalDist
from typing import Self

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.inputs import Target
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.core.random import draw
from torchml.core.tensors import to_numpy
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.encoders.target import USUAL_FOLDS
from torchml.preprocess.generation.candidates import KEY, NUMBER, CandidateFeature, Operands
from torchml.preprocess.generation.features import (
    CROSS,
    GeneratedFeature,
    main_directions,
)
from torchml.preprocess.generation.residuals import Binned, Residuals
from torchml.preprocess.generation.sample import Sample

_MOST_COLUMNS = 64  # that the booster gets; of a wider table, those that explain most alone
_MOST_TARGETS = 3  # each costs a search of its own
_SHORTLIST = 64  # and more where more features are wanted
_SHORTLISTED_CROSSES = 8  # by their gain on a sum of single columns
# A feature that takes this share off the loss of such a sum is worth a column even if a booster
# can build it from steps: it spares the booster those steps, and other models cannot build it.
_STRONG_SHARE = 0.05
_FALSE_ALARMS = 0.05  # the most that features are kept where none has any gain
_FALSE_SHARE = 0.25  # of the kept features, the expected share that has none


def generate_features(
    numbers: Tensor, data: TrainingData, most: int, seed: int
) -> tuple[list[GeneratedFeature], Tensor]:
    """Up to ``most`` features of the table's ``numbers`` (N, D) and categories, the best first.

    Also returns their cross-fitted values (N, features).
    """
    by_target = []
    for single in _single_targets(data):
        sample = Sample.of(numbers, single, seed)
        by_target.append([(own, single) for own in (_search(sample, most, seed) if sample else [])])
    found: dict[Hashable, tuple[GeneratedFeature, TrainingData]] = {}
    for feature, single in filter(None, chain(*zip_longest(*by_target))):  # the targets take turns
        keys = tuple((key.index, key.levels is None) for key in feature.keys)
        found.setdefault((feature.operation, feature.numbers, keys), (feature, single))
    if not found:
        return [], numbers[:, :0]
    fold, kept = data.fold_ids(draw(seed, 3), USUAL_FOLDS), list(found.values())[:most]
    features, values = zip(
        *(own.learned(numbers, single, fold) for own, single in kept), strict=True
    )
    return list(features), torch.stack(values, 1)


def _single_targets(data: TrainingData) -> list[TrainingData]:
    """``data`` with each target alone. Many targets give way to their main components."""
    if data.target_count == 1:
        return [data]
    targets = data.target_matrix()
    if data.target_count > _MOST_TARGETS:
        mean, variance = mean_and_variance(targets, data.weights)
        targets = (targets - mean) / scale_of(variance)
        directions = main_directions(targets * data.weights.sqrt()[:, None], _MOST_TARGETS)
        targets = targets @ directions.flip(1)
    return [replace(data, target=Target(own)) for own in to_numpy(targets.T.contiguous())]


def _search(sample: Sample, most: int, seed: int) -> list[GeneratedFeature]:
    plain = Operands(sample, sample.numbers)
    columns = [CandidateFeature(NUMBER, index) for index in range(len(sample.numbers))]
    columns += [CandidateFeature(KEY, i) for i, key in enumerate(sample.keys) if key.levels is None]
    if len(columns) < 2:
        return []
    if len(columns) > _MOST_COLUMNS:
        columns = _ranked(plain, columns, sample.residuals_of_constant())[:_MOST_COLUMNS]
    columns.sort(key=lambda column: column.operation == KEY)
    boosted, importance = sample.residuals_of_booster(
        _indices(columns, NUMBER), _indices(columns, KEY), seed
    )
    columns = [
        columns[index] for index in importance.argsort(descending=True, stable=True).tolist()
    ]
    as_key = {key.index: i for i, key in enumerate(sample.keys) if key.levels is not None}
    keys = [i if kind == KEY else as_key[i] for kind, i, _ in columns if kind == KEY or i in as_key]
    operands, candidates = Operands.paired(sample, _indices(columns, NUMBER), keys)
    if not candidates:
        return []
    singles = list(dict.fromkeys([*columns, *(CandidateFeature(KEY, key) for key in keys)]))
    singles_binned = [next(plain.binned([column]))[1] for column in singles]
    boosted = _without_main_effects(boosted, singles_binned)
    additive = _without_main_effects(sample.residuals_of_constant(), singles_binned)
    shortlist = _ranked(operands, candidates, boosted)[: _SHORTLIST + 2 * most]
    crosses = [candidate for candidate in candidates if candidate.operation == CROSS]
    shortlist += _ranked(operands, crosses, additive)[:_SHORTLISTED_CROSSES]
    pool = _Pool.of(operands, list(dict.fromkeys([*singles, *shortlist])))
    kept = []
    for residuals, least_gain in ((additive, _STRONG_SHARE * additive.loss()), (boosted, 0)):
        chosen, gains = pool.select_forward(residuals, most, least_gain)
        if chosen:
            kept += [chosen[i] for i in _confirmed(gains, sample.units[sample.screening :])]
    return list(map(operands.feature, list(dict.fromkeys(kept))[:most]))


def _without_main_effects(residuals: Residuals, columns: Sequence[Binned]) -> Residuals:
    """What one column explains must not be credited to every pair that holds it."""
    for column in columns:
        residuals = residuals.corrected(column, residuals.corrections(column), 0)[0]
    return residuals


def _indices(columns: Sequence[CandidateFeature], operation: str) -> list[int]:
    return [column.left for column in columns if column.operation == operation]


def _ranked(
    operands: Operands, candidates: Sequence[CandidateFeature], residuals: Residuals
) -> list[CandidateFeature]:
    """``candidates`` in the order of their gains in the screening rows."""
    listed, gains = [], [residuals.curvature[:0]]
    for batch, binned in operands.binned(candidates, residuals.screening):
        listed += batch
        gains.append(residuals.corrections(binned).gains)
    return [listed[i] for i in torch.cat(gains).argsort(descending=True, stable=True).tolist()]


@dataclass(frozen=True)
class _Pool:
    """A few candidates, with their bins in all rows of the sample."""

    candidates: list[CandidateFeature]
    batches: list[Binned]  # of the candidates in their order

    @classmethod
    def of(cls, operands: Operands, candidates: Sequence[CandidateFeature]) -> Self:
        alike: dict[tuple[int, bool], tuple[list[CandidateFeature], list[Tensor]]] = {}
        for some, binned in operands.binned(candidates):
            listed, parts = alike.setdefault((binned.size, binned.is_ordered), ([], []))
            listed += some
            parts.append(binned.bins)
        return cls(
            [candidate for listed, _ in alike.values() for candidate in listed],
            [Binned(torch.cat(parts), *kind) for kind, (_, parts) in alike.items()],
        )

    def select_forward(
        self, residuals: Residuals, most: int, least_gain: float
    ) -> tuple[list[CandidateFeature], list[Tensor]]:
        """Choose, one at a time, the candidate that gains most on what the earlier ones leave.

        Also returns each one's gain in every row of the last fold, which has no say in the choice.
        A single column may take a turn, but is not returned.
        """
        places = [(i, row) for i, own in enumerate(self.batches) for row in range(len(own.bins))]
        taken, chosen, confirming = list[int](), list[CandidateFeature](), []
        while len(chosen) < most:
            found = list(map(residuals.corrections, self.batches))
            gains = torch.cat([own.gains for own in found])
            gains[taken] = 0
            if not gains[best := int(gains.argmax())] > least_gain:
                break
            batch, row = places[best]
            residuals, by_row = residuals.corrected(self.batches[batch], found[batch], row)
            taken.append(best)
            if self.candidates[best].operation not in (NUMBER, KEY):
                chosen.append(self.candidates[best])
                confirming.append(by_row[residuals.screening :])
        return chosen, confirming


def _confirmed(gains: Sequence[Tensor], units: Tensor) -> list[int]:
    """Which features to keep, given their ``gains`` in rows that had no part in choosing them.

    The first 1, 2, 4 and so on are tested together, at a level that allows for so many tests. If
    any of these sets gains beyond chance, each feature is kept or not by its own gain. The rows of
    one of ``units`` count as one observation.
    """
    distinct, unit = torch.unique(units, return_inverse=True)
    by_unit = gains[0].new_zeros(len(distinct), len(gains))
    ops.add_rows(by_unit, unit, torch.stack(list(gains), 1))
    ends = sorted({min(2**power, len(gains)) - 1 for power in range(len(gains).bit_length() + 1)})
    together = by_unit.cumsum(1)[:, ends]
    threshold = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(ends))
    if not (together.sum(0) > threshold * together.norm(dim=0)).any():
        return []
    # Benjamini and Hochberg's rule
    scores = (by_unit.sum(0) / by_unit.norm(dim=0)).nan_to_num_(0).tolist()
    chances = [NormalDist().cdf(-score) for score in scores]
    ranked = enumerate(sorted(chances), 1)
    passing = [chance for rank, chance in ranked if chance <= _FALSE_SHARE * rank / len(chances)]
    limit = max(passing, default=min(chances))
    return [index for index, chance in enumerate(chances) if chance <= limit]
