"""The features that a search tries, and their bins in the rows of its sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby, product
from typing import NamedTuple, Self

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.standardising import mean_and_variance
from torchml.core.devices import slices, tile_bytes
from torchml.preprocess.generation.features import ARITHMETIC, CROSS, GeneratedFeature, finite
from torchml.preprocess.generation.residuals import SCREENING_FOLDS, Binned
from torchml.preprocess.generation.sample import MOST_KEY_BINS, NUMBER_BINS, Sample

# Only the most important columns are paired, which makes at most about 2,500 candidates.
_MOST_NUMBERS, _MOST_KEYS = 32, 24
_MOST_AVERAGED_NUMBERS, _MOST_AVERAGING_KEYS = 16, 8
_MOST_SPREAD_RATIO = 20  # beyond it, a sum or a difference is the larger of its two columns
_BYTES_PER_CELL = 16
NUMBER, KEY = "number", "key"  # the operations that take one column as it is


class CandidateFeature(NamedTuple):
    """An operation on two rows of the operands or, for a cross, of the sample's slots."""

    operation: str
    left: int
    right: int = 0


@dataclass(frozen=True)
class Operands:
    """The numbers of a sample, and after them the means of some numbers by some keys."""

    sample: Sample
    values: Tensor  # (D + means, N)
    averaged: Sequence[tuple[int, int]] = ()  # the number and the key of each mean

    @classmethod
    def paired(
        cls, sample: Sample, numbers: list[int], keys: list[int]
    ) -> tuple[Self, list[CandidateFeature]]:
        """The operands and the candidates of some ``numbers`` and ``keys``, the best first."""
        # Arithmetic on a flag is a choice between two columns, which any tree can make.
        flags = {key.index for key in sample.keys if key.levels is not None and len(key.levels) < 3}
        numbers = [index for index in numbers if index not in flags][:_MOST_NUMBERS]
        values = sample.numbers[:, : sample.screening]
        spreads = mean_and_variance(values.T, sample.weights[: sample.screening])[1].sqrt().tolist()
        zeros, has_negative = (values == 0).sum(1).tolist(), (values < 0).any(1).tolist()
        candidates = []
        for pair in combinations(sorted(numbers), 2):
            candidates.append(CandidateFeature("times", *pair))
            candidates.append(
                CandidateFeature("divided by", *sorted(pair, key=lambda i: -zeros[i]))
            )
            low, high = sorted(spreads[index] for index in pair)
            if high < _MOST_SPREAD_RATIO * low:
                candidates += [CandidateFeature("plus", *pair), CandidateFeature("minus", *pair)]
        candidates += [
            CandidateFeature(CROSS, *pair) for pair in combinations(sorted(keys[:_MOST_KEYS]), 2)
        ]
        numbers, parts = numbers[:_MOST_AVERAGED_NUMBERS], [sample.numbers]
        averaged: list[tuple[int, int]] = []
        for key in keys[:_MOST_AVERAGING_KEYS] if numbers else ():
            parts.append(_group_means(sample, numbers, key))
            averaged += product(numbers, [key])
        for row, (number, key) in enumerate(averaged, len(values)):
            if sample.keys[key].levels is None or sample.keys[key].index != number:
                operations = ["minus"] if has_negative[number] else ["minus", "divided by"]
                candidates += [CandidateFeature(operation, number, row) for operation in operations]
        return cls(sample, torch.cat(parts), averaged), candidates

    def binned(
        self, candidates: Sequence[CandidateFeature], rows: int | None = None
    ) -> Iterator[tuple[list[CandidateFeature], Binned]]:
        """Batches of like candidates, and their bins in the first ``rows``."""
        values, slots = self.values[:, :rows], self.sample.slots[:, :rows]
        device, ordered = values.device, sorted(candidates, key=self._kind)
        for (operation, size), group in groupby(ordered, self._kind):
            alike = list(group)
            for part in slices(len(alike), _BYTES_PER_CELL * values.shape[1], tile_bytes(device)):
                _, left, right = map(list, zip(*alike[part], strict=True))
                if operation == NUMBER:
                    bins = self.sample.binned(values[left])
                elif operation == KEY:
                    bins = slots[left] % size
                elif operation == CROSS:
                    widths = slots.new_tensor([[self.sample.keys[index].size] for index in right])
                    bins = (slots[left] * widths + slots[right]) % size
                else:
                    combined = ARITHMETIC[operation](values[left], values[right])
                    bins = self.sample.binned(finite(combined))
                yield alike[part], Binned(bins, size, operation not in (KEY, CROSS))

    def feature(self, candidate: CandidateFeature) -> GeneratedFeature:
        """The feature that ``candidate`` stands for, which has yet to learn its means."""
        (operation, left, right), keys = candidate, self.sample.keys
        if operation == CROSS:
            return GeneratedFeature(operation, keys=(keys[left], keys[right]))
        if right >= len(self.sample.numbers):
            key = self.averaged[right - len(self.sample.numbers)][1]
            return GeneratedFeature(operation, (left,), (keys[key],))
        if operation == "divided by" and self._is_better_inverted(left, right):
            left, right = right, left
        return GeneratedFeature(operation, (left, right))

    def _is_better_inverted(self, left: int, right: int) -> bool:
        """Whether the target is closer to a line in the inverse. Bins cannot tell the two apart."""
        pair = self.values[[left, right]].double()
        if (pair == 0).any():
            return False
        ratios = finite(pair / pair.flip(0))
        size = ratios.abs().nanquantile(0.99, dim=1, keepdim=True)
        known = ~ratios.isnan().any(0)
        columns = torch.cat([self.sample.target[None], ratios.clamp(-size, size)])[:, known]
        _, plain, inverted = torch.corrcoef(columns)[0].abs().tolist()
        return bool(inverted > plain)

    def _kind(self, candidate: CandidateFeature) -> tuple[str, int]:
        """Its operation and the number of its bins, rounded up so that batches are large."""
        operation, left, right = candidate
        if operation not in (KEY, CROSS):
            return operation, NUMBER_BINS
        keys = self.sample.keys
        groups = keys[left].size * (keys[right].size if operation == CROSS else 1)
        return operation, min(4 ** ((groups.bit_length() + 1) // 2), MOST_KEY_BINS)


def _group_means(sample: Sample, numbers: list[int], key: int) -> Tensor:
    """The mean (numbers, N) of each row's group in the other folds, or else the overall mean."""
    values = sample.numbers[numbers].T.double()
    weights = sample.weights[:, None] * ~values.isnan()
    terms = torch.cat([values.nan_to_num(0) * weights, weights], 1)
    levels, slots = torch.unique(sample.slots[key], return_inverse=True)
    sums = terms.new_zeros(len(levels), SCREENING_FOLDS + 1, terms.shape[1])
    ops.add_rows(sums.flatten(0, 1), slots * (SCREENING_FOLDS + 1) + sample.fold, terms)
    totals, counts = (sums.sum(1, keepdim=True) - sums).chunk(2, dim=2)
    means = (totals / counts).where(counts > 0, totals.sum((0, 1)) / counts.sum((0, 1)))
    return means[slots, sample.fold].T.float()
