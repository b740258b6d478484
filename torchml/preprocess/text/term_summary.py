"""A few dense columns that stand for thousands of words or items."""

from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import DeviceTable
from torchml.core.devices import DeviceLike
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.records import storable
from torchml.core.sparse import Sparse, side_by_side
from torchml.preprocess.encoders.base import Lesson
from torchml.preprocess.encoders.randomized_svd import truncated_svd
from torchml.preprocess.text.vectorizers import BagOfWords, MultiHotEncoder, TextEncoder

_COMPONENTS, _PARTS, _STEPS = 16, 5, 30
_MOST_TERMS = 2**17
_PENALTIES = (0.3, 3.0, 30.0)


@storable
class TermSummary(TextEncoder):
    """For each column: its number of terms, their main SVD components, and, given a target, a
    cross-fitted ridge regression on them. Only ``TableEncoder`` builds one.
    """

    def __init__(
        self, of_items: bool = False, random_state: RandomState = 0, device: DeviceLike = "auto"
    ) -> None:
        self._keep(locals())

    of_items: bool
    random_state: RandomState

    def _learn(self, lesson: Lesson) -> Tensor:
        key = resolve_seed(self.random_state)
        self._counters, self._maps, crossed = [], [], []
        self._suffixes = lesson.outcome_names() if lesson.target else []
        for place in range(self.n_features_in_):
            counter = (
                MultiHotEncoder(min_frequency=2, max_categories=_MOST_TERMS, device=self.device)
                if self.of_items
                else BagOfWords(sublinear_tf=True, max_features=_MOST_TERMS, device=self.device)
            )
            own = Lesson(lesson.cells.select([place]), lesson.weights, None)
            counts = _with_constant(counter._encode(counter._study(own)[0]))
            columns = [truncated_svd(counts, _COMPONENTS, 3, key)[1]]
            crossed += [counts.starts.diff()[:, None] - 1, ops.multiply(counts, columns[0])]
            if lesson.target:
                coefficients, scores = _ridge(counts, columns[0], lesson, draw(key, 1))
                columns.append(coefficients)
                crossed.append(scores)
            self._counters.append(counter)
            self._maps.append(torch.cat(columns, dim=1))
        return torch.cat(crossed, dim=1)

    def _encode(self, cells: DeviceTable) -> Tensor:
        blocks = []
        for place, (counter, own) in enumerate(zip(self._counters, self._maps, strict=True)):
            counts = _with_constant(counter._encode(cells.select([place])))
            blocks += [
                counts.starts.diff()[:, None] - 1,
                ops.multiply(counts, own.to(counts.device)),
            ]
        return torch.cat(blocks, dim=1)

    def _output_names(self, names: list[str]) -> list[str]:
        result = []
        for name, own in zip(names, self._maps, strict=True):
            result += [f"{name} terms"]
            result += [f"{name}_{axis}" for axis in range(own.shape[1] - len(self._suffixes))]
            result += [f"{name} score{suffix}" for suffix in self._suffixes]
        return result

    def _is_sound(self) -> bool:
        pairs = zip(self._counters, self._maps, strict=True)
        return all(len(own) == len(counter._vocabularies[0]) + 1 for counter, own in pairs)


def _with_constant(counts: Any) -> Sparse:
    """A small last column, so that no matrix is empty."""
    constant = counts.values.new_full((len(counts), 1), 1e-3)
    both = side_by_side([counts, constant], as_sparse=True)
    assert isinstance(both, Sparse)
    return both


def _ridge(counts: Sparse, axes: Tensor, lesson: Lesson, key: int) -> tuple[Tensor, Tensor]:
    """The mean coefficients (D, K) of the parts' fits, and each row's held-out score (N, K).

    Along the ``axes`` all parts score by the mean. The next model has those components too, and
    with them could work out how a part's fit differs, which tells of that part's own targets.
    """
    outcomes, part = lesson.outcomes(), lesson.parts(key, _PARTS)
    weights = (lesson.weights / lesson.weights.mean())[:, None]
    outcomes = outcomes - (outcomes * weights).mean(0)
    turned, wanted = counts.transposed(), outcomes.repeat(1, len(_PENALTIES))
    penalty = outcomes.new_tensor(_PENALTIES).repeat_interleave(outcomes.shape[1])
    scores, mean = torch.zeros_like(wanted), wanted.new_zeros(counts.width, wanted.shape[1])
    components, along = ops.multiply(counts, axes), torch.zeros_like(wanted)
    for held in range(_PARTS):
        is_held = (part == held)[:, None]
        fitted = _conjugate_gradients(counts, turned, weights * ~is_held, wanted, penalty)
        scores += ops.multiply(counts, fitted) * is_held
        along += components @ (axes.T @ fitted) * is_held
        mean += fitted / _PARTS
    errors = ((scores - wanted).square() * weights).sum(0).view(len(_PENALTIES), -1).sum(1)
    best = int(errors.argmin())
    scores += components @ (axes.T @ mean) - along
    return mean.chunk(len(_PENALTIES), 1)[best], scores.chunk(len(_PENALTIES), 1)[best]


def _conjugate_gradients(
    counts: Sparse, turned: Sparse, weights: Tensor, wanted: Tensor, penalty: Tensor
) -> Tensor:
    residual = ops.multiply(turned, wanted * weights)
    solution, direction = torch.zeros_like(residual), residual
    size = residual.square().sum(0)
    for _ in range(_STEPS):
        image = (
            ops.multiply(turned, ops.multiply(counts, direction) * weights) + penalty * direction
        )
        length = size / (direction * image).sum(0).clamp(min=1e-300)
        solution, residual = solution + length * direction, residual - length * image
        before, size = size, residual.square().sum(0)
        direction = residual + direction * (size / before.clamp(min=1e-300))
    return solution
