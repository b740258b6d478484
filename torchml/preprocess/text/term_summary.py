"""A few dense columns that stand for thousands of words or items."""

from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import DeviceTable
from torchml.base.estimators.state import State, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.records import storable
from torchml.core.sparse import Sparse, side_by_side
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.encoders.randomized_svd import truncated_svd
from torchml.preprocess.text.base import TextEncoder
from torchml.preprocess.text.vectorizers import BagOfWords, MultiHotEncoder

_COMPONENTS, _SVD_ITERATIONS, _FOLDS = 16, 3, 5
_MAX_TERMS = 2**17  # bounds the size of the model; rarer terms add next to nothing
_PENALTIES = (
    0.3,
    3.0,
    30.0,
)  # of the ridge regression; the best on the held-out folds is taken
_CG_STEPS = 30


@fitted_state
class TermSummaryState(State):
    """For each column, the encoder that counts its terms, and what the counts are multiplied by."""

    counters: list[BagOfWords | MultiHotEncoder]
    projections: list[Tensor]  # each (terms + 1, components + K)
    suffixes: list[str]  # of the names of the K scores

    def is_sound(self) -> bool:
        pairs = zip(self.counters, self.projections, strict=True)
        return all(len(rows) == len(counter.state_.vocabularies[0]) + 1 for counter, rows in pairs)


@storable
class TermSummary(TextEncoder):
    """Summarises the words or items of each column in a few dense columns.

    They are the number of terms, their main SVD components and, given a target, a cross-fitted
    ridge regression on them. Only ``TableEncoder`` builds one.
    """

    state_: TermSummaryState

    def __init__(
        self, of_items: bool = False, random_state: RandomState = 0, device: DeviceLike = "auto"
    ) -> None:
        self._keep(locals())

    of_items: bool
    random_state: RandomState

    def _learn(self, data: TrainingData) -> Tensor:
        key = resolve_seed(self.random_state)
        counters, projections, cross_fitted = [], [], []
        suffixes = data.target_suffixes() if data.target else []
        for index in range(self.n_features_in_):
            counter: BagOfWords | MultiHotEncoder = (
                MultiHotEncoder(min_frequency=2, max_categories=_MAX_TERMS, device=self.device)
                if self.of_items
                else BagOfWords(sublinear_tf=True, max_features=_MAX_TERMS, device=self.device)
            )
            column = TrainingData(data.cells.select([index]), data.weights, data.repeats, None)
            counts = _with_constant(counter._encode(counter._fit_cells(column)[0]))
            columns = [truncated_svd(counts, _COMPONENTS, _SVD_ITERATIONS, key)[1]]
            cross_fitted += [counts.starts.diff()[:, None] - 1, ops.multiply(counts, columns[0])]
            if data.target:
                coefficients, scores = _ridge(counts, columns[0], data.as_rates(), draw(key, 1))
                columns.append(coefficients)
                cross_fitted.append(scores)
            counters.append(counter)
            projections.append(torch.cat(columns, dim=1))
        self._store(TermSummaryState(counters=counters, projections=projections, suffixes=suffixes))
        return torch.cat(cross_fitted, dim=1)

    def _encode(self, cells: DeviceTable) -> Tensor:
        blocks, pairs = [], zip(self.state_.counters, self.state_.projections, strict=True)
        for index, (counter, projection) in enumerate(pairs):
            counts = _with_constant(counter._encode(cells.select([index])))
            blocks += [
                counts.starts.diff()[:, None] - 1,
                ops.multiply(counts, projection.to(counts.device)),
            ]
        return torch.cat(blocks, dim=1)

    def _output_names(self, names: list[str]) -> list[str]:
        result, suffixes = [], self.state_.suffixes
        for name, projection in zip(names, self.state_.projections, strict=True):
            result += [f"{name} terms"]
            result += [f"{name}_{axis}" for axis in range(projection.shape[1] - len(suffixes))]
            result += [f"{name} score{suffix}" for suffix in suffixes]
        return result


def _with_constant(counts: Any) -> Sparse:
    """``counts`` with a small last column, so that no matrix is empty."""
    constant = counts.values.new_full((len(counts), 1), 1e-3)
    both = side_by_side([counts, constant], as_sparse=True)
    assert isinstance(both, Sparse)
    return both


def _ridge(counts: Sparse, axes: Tensor, data: TrainingData, key: int) -> tuple[Tensor, Tensor]:
    """The mean coefficients (D, K) of the folds' fits, and each row's held-out score (N, K).

    Along the ``axes`` all folds score by the mean. The next model has those components too, and
    with them could work out how a fold's fit differs, which tells of that fold's own targets.
    """
    targets, fold = data.target_matrix(), data.fold_ids(key, _FOLDS)
    weights = (data.weights * (float(data.repeats.sum()) / data.weights.sum()))[:, None]
    targets = targets - (targets * weights).sum(0) / weights.sum()
    transposed, repeated = counts.transposed(), targets.repeat(1, len(_PENALTIES))
    penalty = targets.new_tensor(_PENALTIES).repeat_interleave(targets.shape[1])
    scores, mean = torch.zeros_like(repeated), repeated.new_zeros(counts.width, repeated.shape[1])
    components, along = ops.multiply(counts, axes), torch.zeros_like(repeated)
    for held_out in range(_FOLDS):
        is_held_out = (fold == held_out)[:, None]
        fitted = _conjugate_gradients(counts, transposed, weights * ~is_held_out, repeated, penalty)
        scores += ops.multiply(counts, fitted) * is_held_out
        along += components @ (axes.T @ fitted) * is_held_out
        mean += fitted / _FOLDS
    errors = ((scores - repeated).square() * weights).sum(0).view(len(_PENALTIES), -1)
    if data.target_count > 1:  # each in units of its own
        errors = errors / errors.amax(0).clamp(min=1e-300)
    best = int(errors.sum(1).argmin())
    scores += components @ (axes.T @ mean) - along
    return mean.chunk(len(_PENALTIES), 1)[best], scores.chunk(len(_PENALTIES), 1)[best]


def _conjugate_gradients(
    counts: Sparse, transposed: Sparse, weights: Tensor, targets: Tensor, penalty: Tensor
) -> Tensor:
    """The weighted ridge coefficients (D, H) for ``targets`` (N, H), each with its ``penalty``."""
    residual = ops.multiply(transposed, targets * weights)
    solution, direction = torch.zeros_like(residual), residual
    size = residual.square().sum(0)
    for _ in range(_CG_STEPS):
        image = (
            ops.multiply(transposed, ops.multiply(counts, direction) * weights)
            + penalty * direction
        )
        length = size / (direction * image).sum(0).clamp(min=1e-300)
        solution, residual = solution + length * direction, residual - length * image
        before, size = size, residual.square().sum(0)
        direction = residual + direction * (size / before.clamp(min=1e-300))
    return solution
