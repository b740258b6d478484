"""Bootstrap samples, and scoring a forest on the rows that they leave out."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core.random import draw
from torchml.core.sparse import Matrix
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics.formulas import pointwise
from torchml.trees.predictor import add_trees
from torchml.trees.sampling import ROW_SAMPLE_COUNTER
from torchml.trees.state import ForestState, average


def bootstrap(keys: Tensor, lengths: Tensor, sizes: Tensor, rows: int) -> Tensor:
    """How often (T, N) each row comes up when each tree draws ``sizes`` of its ``lengths`` rows."""
    turn = torch.arange(int(sizes.max()), device=keys.device)
    drawn = (draw(draw(keys, ROW_SAMPLE_COUNTER)[:, None], turn) * lengths[:, None]) >> 32
    return drawn.new_zeros(len(keys), rows).scatter_add_(1, drawn, (turn < sizes[:, None]).long())


def sample_counts(state: ForestState, rows: Rows, size: int) -> Iterator[Tensor]:
    """Draw each tree's sample of ``size`` rows again, and count (N,) how often each came up."""
    lengths, sizes = rows.target.new_tensor([[len(rows)], [size]]).long()
    for tree in range(len(state.forest)):
        yield bootstrap(sizes.new_tensor([draw(state.seed, tree)]), lengths, sizes, len(rows))[0]


def score_out_of_bag(
    state: ForestState, rows: Rows, features: Matrix, samples: Iterable[Tensor]
) -> tuple[float, Tensor]:
    """The R² or the accuracy, and each row's prediction, by the trees that did not draw it."""
    totals = rows.weights.new_zeros(len(rows), len(state.baseline))
    votes = torch.zeros_like(totals[:, :1])
    for tree, counts in enumerate(samples):
        unseen = (counts == 0).nonzero()[:, 0]
        if len(unseen):
            values = torch.zeros_like(totals[unseen])
            add_trees(features[unseen], state.forest, range(tree, tree + 1), values)
            totals[unseen] += values
            votes[unseen] += 1
    output, known = average(totals, votes, rows.class_count), votes[:, 0] > 0
    if not known.all():
        warn(
            f"{int((~known).sum())} rows were in every tree's sample, so their out-of-bag "
            "prediction is NaN. Use more trees.",
            ScoreWarning,
        )
    truth, weights = rows.target[known], rows.weights[known]
    if not len(truth):
        score = torch.nan
    elif rows.class_count:
        score = float(pointwise.accuracy(truth, output[known].argmax(1), weights))
    else:
        truth = truth.reshape(len(truth), -1).T
        score = float(pointwise.r2(truth, output[known].T, weights.expand_as(truth)).mean())
    return score, output.squeeze(1)
