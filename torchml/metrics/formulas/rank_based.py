"""Formulas that read only the order of the scores: areas under curves, and rank correlation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.core.tensors import running_sum, sorted_with_order
from torchml.metrics.formulas.confusion import class_sums
from torchml.metrics.formulas.pointwise import Formula, masked_mean, mean, pearson


class SortedScores:
    """Scores from least to greatest, with the run of ties that each is in."""

    def __init__(self, scores: Tensor) -> None:
        ranked, self.order = sorted_with_order(scores)
        self._has_nan = ranked[..., -1].isnan()
        run = pad(ranked[..., 1:] != ranked[..., :-1], (1, 0)).cumsum(-1)
        sizes = torch.zeros_like(run).scatter_add_(-1, run, run.new_ones(()).expand_as(run))
        self.end = sizes.cumsum(-1).gather(-1, run)
        self.start = self.end - sizes.gather(-1, run)

    def in_order(self, values: Tensor) -> Tensor:
        """``values`` (..., N) in the order of the scores."""
        return values.expand_as(self.order).gather(-1, self.order)

    def before(self, values: Tensor) -> Tensor:
        """The sum of sorted ``values`` to the start of each run."""
        return pad(running_sum(values), (1, 0)).gather(-1, self.start)

    def through(self, values: Tensor) -> Tensor:
        """The sum of sorted ``values`` to the end of each run."""
        return pad(running_sum(values), (1, 0)).gather(-1, self.end)

    def midway(self, values: Tensor) -> Tensor:
        """The sum of sorted ``values`` before each run, and half of that within it."""
        before = pad(running_sum(values), (1, 0))
        return (before.gather(-1, self.start) + before.gather(-1, self.end)) / 2

    def propagate_nan(self, score: Tensor) -> Tensor:
        """``score``, or NaN where one of the sorted scores is."""
        return score.masked_fill(self._has_nan, torch.nan)


def roc_auc(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """The chance that a row of class 1 outscores one of class 0, with ties as a half."""
    ascending = SortedScores(scores)
    positive, negative = (
        ascending.in_order(truth * weights),
        ascending.in_order((1 - truth) * weights),
    )
    area = mean(ascending.midway(negative), positive) / negative.sum(-1)
    return ascending.propagate_nan(area.clamp(max=1))


def unweighted_auc(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """``roc_auc`` for one long truth (N,) and equal weights.

    Each class is sorted on its own, which needs no order: values alone sort many times faster.
    """
    events = truth.bool()
    count = int(events.count_nonzero())
    pairs = count * (len(events) - count)
    areas = scores.new_full(scores.shape[:-1], torch.nan)
    for index in np.ndindex(areas.shape) if pairs else ():
        negative, positive = (_sorted_part(scores[index], rows) for rows in (~events, events))
        values, counts = positive.unique_consecutive(return_counts=True)
        below = torch.searchsorted(negative, values)
        tied = (negative[below.clamp(max=len(negative) - 1)] == values).nonzero()[:, 0]
        ties = torch.searchsorted(negative, values[tied], right=True) - below[tied]
        halves = 2 * (below * counts).sum() + (ties * counts[tied]).sum()
        unknown = negative[-1].isnan() | positive[-1].isnan()
        areas[index] = (halves.double() / (2 * pairs)).masked_fill(unknown, torch.nan)
    return areas


def _sorted_part(values: Tensor, chosen: Tensor) -> Tensor:
    if values.device.type != "cpu":
        return sorted_with_order(values[chosen])[0]
    # Not through ``ops``, whose CPU kernels take longer to import than millions take to sort.
    part = values.numpy().compress(chosen.numpy())
    part.sort()
    return torch.from_numpy(part)


def partial_auc(truth: Tensor, scores: Tensor, weights: Tensor, limit: float) -> Tensor:
    """The area up to a false positive rate of ``limit``, rescaled to run from 0.5 to 1."""
    descending = SortedScores(-scores)
    positive, negative = (descending.in_order(side * weights) for side in (truth, 1 - truth))
    positive, negative = (side / side.sum(-1, keepdim=True) for side in (positive, negative))
    left, low = descending.before(negative), descending.before(positive)
    # A run of ties is one straight piece of the curve, of which this share is within the limit.
    share = ((limit - left) / (descending.through(negative) - left)).nan_to_num().clamp(0, 1)
    area = (negative * share * (low + share * (descending.through(positive) - low) / 2)).sum(-1)
    chance = limit**2 / 2
    return descending.propagate_nan((1 + (area - chance) / (limit - chance)) / 2)


def average_precision(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """The mean, over rows of class 1, of the precision among rows that score as much or more."""
    descending = SortedScores(-scores)
    positive = descending.in_order(truth * weights)
    precision = descending.through(positive) / descending.through(descending.in_order(weights))
    return descending.propagate_nan(masked_mean(precision, positive))


def score_of_class(scores: Any, index: int) -> Any:
    """The score of one of two classes, from a column each or one that favours the second."""
    return -scores[..., 0] if index == 0 and scores.shape[-1] == 1 else scores[..., -index]


def score_each_class(formula: Formula, truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """``formula`` (..., K) of each class, from ``scores`` (..., N, K)."""
    columns = enumerate(scores.unbind(-1))
    return torch.stack(
        [formula((truth == k).double(), column, weights) for k, column in columns], -1
    )


def one_vs_rest(
    formula: Formula, truth: Tensor, scores: Tensor, weights: Tensor, weighted: bool = False
) -> Tensor:
    """The mean of ``formula`` over the classes that have rows."""
    sizes = class_sums(truth, weights, scores.shape[-1])
    each = score_each_class(formula, truth, scores, weights)
    return masked_mean(each, sizes if weighted else (sizes > 0).double())


def one_vs_one_auc(
    truth: Tensor, scores: Tensor, weights: Tensor, weighted: bool = False
) -> Tensor:
    """The mean, over pairs of classes that have rows, of the AUC of each against the other."""
    classes = scores.shape[-1]
    sizes = class_sums(truth, weights, classes)
    areas = []
    for k, column in enumerate(scores.unbind(-1)):
        ascending = SortedScores(column)
        indices, in_order = ascending.in_order(truth), ascending.in_order(weights)
        positive = in_order * (indices == k)
        above = positive.sum(-1, keepdim=True) - ascending.midway(positive)
        areas.append(
            ascending.propagate_nan(class_sums(indices, in_order * above, classes).movedim(-1, 0))
        )
    left, right = sizes[..., :, None], sizes[..., None, :]
    area = torch.stack(areas).movedim((0, 1), (-2, -1)) / (left * right)
    shares = (left * right > 0) * (1 - torch.eye(classes, dtype=area.dtype, device=area.device))
    shares = shares * (left + right) if weighted else shares
    return masked_mean(area.flatten(-2), shares.flatten(-2))


def ranks(values: Tensor, weights: Tensor) -> Tensor:
    """The weight below each value, and half of that tied with it."""
    ascending = SortedScores(values)
    midway = ascending.midway(ascending.in_order(weights))
    unsorted = torch.empty_like(midway).scatter_(-1, ascending.order, midway)
    return unsorted.masked_fill(values.isnan(), torch.nan)


def spearman(truth: Tensor, prediction: Tensor, weights: Tensor, if_constant: float = 0) -> Tensor:
    return pearson(ranks(truth, weights), ranks(prediction, weights), weights, if_constant)
