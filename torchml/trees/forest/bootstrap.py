"""Bootstrap samples, and scoring a forest on the rows that they leave out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.core.random import draw
from torchml.core.sparse import Matrix
from torchml.core.tensors import stack_padded, to_numpy, to_tensor, whole_weights
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics.formulas import pointwise
from torchml.trees.predictor import add_trees
from torchml.trees.state import ForestState, average


@dataclass(frozen=True)
class RowWeights:
    """A fold's weights, as the chance to be drawn and as what a row counts for once it is.

    Uneven weights go into the draw: a deep tree gives each row a leaf of its own, where no weight
    can change the value.
    """

    values: Tensor  # (N,)
    chances: Tensor | None = None  # (N,) int64; None if they are equal

    @classmethod
    def for_bootstrap(cls, weights: Tensor, rows: Rows) -> Self:
        is_even = (weights is rows.weights and not rows.is_weighted) or (
            weights == weights[0]
        ).all()
        return cls(weights) if is_even else cls(torch.ones_like(weights), whole_weights(weights))

    def usual_draws(self) -> Tensor:
        """How often (N,) a sample of N rows can be expected to hold each, and at least once."""
        if self.chances is None:
            return torch.ones_like(self.values)
        return (self.chances / self.chances.double().mean()).clamp_(min=1)


def running_chances(folds: Sequence[RowWeights]) -> Tensor | None:
    """The running sums (F, N) of each fold's chances; None if they are equal within every fold."""
    if all(fold.chances is None for fold in folds):
        return None
    chances = [torch.ones_like(f.values).long() if f.chances is None else f.chances for f in folds]
    return stack_padded(chances).cumsum(1)


class Sample(NamedTuple):
    """One tree's bootstrap sample."""

    weights: Tensor  # (N,) what each row counts for in the tree
    is_unseen: Tensor  # (N,) whether the tree drew neither the row nor any of its group


def redraw_samples(
    state: ForestState, rows: Rows, weights: RowWeights, size: int
) -> Iterator[Sample]:
    """Draw each tree's sample of ``size`` rows again."""
    lengths, sizes = rows.target.new_tensor([[len(rows)], [size]]).long()
    running, groups, group = running_chances([weights]), rows.inner_groups, None
    if groups is not None and not groups.is_time:
        group = to_tensor(groups.codes, sizes.device).unique(return_inverse=True)[1]
    for tree in range(len(state.forest)):
        key = sizes.new_tensor([draw(state.seed, tree)])
        seen = counts = ops.bootstrap(key, lengths, sizes, len(rows), running)[0]
        if group is not None:
            seen = torch.zeros_like(counts).index_add_(0, group, counts)[group]
        yield Sample(counts * weights.values, seen == 0)


def score_out_of_bag(
    state: ForestState, rows: Rows, features: Matrix, samples: Iterable[Sample], metric: Any
) -> tuple[float, Tensor]:
    """The score, and each row's prediction, by the trees that did not draw it.

    The score is the R² or the accuracy, unless ``metric`` is a function of truth and prediction.
    """
    totals = rows.weights.new_zeros(len(rows), len(state.baseline))
    votes = torch.zeros_like(totals[:, :1])
    for tree, sample in enumerate(samples):
        unseen = sample.is_unseen.nonzero()[:, 0]
        if len(unseen):
            values = torch.zeros_like(totals[unseen])
            add_trees(features[unseen], state.forest, range(tree, tree + 1), values)
            totals[unseen] += values
            votes[unseen] += 1
    output, known = average(totals, votes, rows.class_count), votes[:, 0] > 0
    if not known.all():
        warn(
            f"{int((~known).sum())} rows were in every tree's sample, so their out-of-bag "
            "prediction is NaN, and the score leaves them out. Use more trees or, for heavy rows "
            "and large groups, a smaller max_samples or cross-validation.",
            ScoreWarning,
        )
    truth, weights = rows.target[known], rows.weights[known]
    if not len(truth):
        score = torch.nan
    elif callable(metric) and rows.class_count:
        labels = (rows.classes[to_numpy(own)] for own in (truth.long(), output[known].argmax(1)))
        score = float(metric(*labels))
    elif callable(metric):
        score = float(metric(to_numpy(truth), to_numpy(output[known].squeeze(1))))
    elif rows.class_count:
        score = float(pointwise.accuracy(truth, output[known].argmax(1), weights))
    else:
        truth = truth.reshape(len(truth), -1).T
        score = float(pointwise.r2(truth, output[known].T, weights.expand_as(truth)).mean())
    return score, output.squeeze(1)
