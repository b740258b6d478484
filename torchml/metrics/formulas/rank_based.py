"""Formulas that read only the order of the scores. Shapes are as in ``formulas``."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.core.tensors import sorted_with_order
from torchml.metrics.formulas.confusion import class_sums
from torchml.metrics.formulas.pointwise import Formula, mean, mean_of_known, pearson


class Ordering:
    """Scores from least to greatest, with the run of ties that each is in."""

    def __init__(self, scores: Tensor) -> None:
        ranked, self.order = sorted_with_order(scores)
        self._unknown = ranked[..., -1].isnan()
        run = pad(ranked[..., 1:] != ranked[..., :-1], (1, 0)).cumsum(-1)
        sizes = torch.zeros_like(run).scatter_add_(-1, run, run.new_ones(()).expand_as(run))
        self.end = sizes.cumsum(-1).gather(-1, run)
        self.start = self.end - sizes.gather(-1, run)

    def arranged(self, values: Tensor) -> Tensor:
        return values.expand_as(self.order).gather(-1, self.order)

    def before(self, arranged: Tensor) -> Tensor:
        """The sum of ``arranged`` to the start of each run."""
        return pad(arranged.cumsum(-1), (1, 0)).gather(-1, self.start)

    def through(self, arranged: Tensor) -> Tensor:
        """The sum of ``arranged`` to the end of each run."""
        return pad(arranged.cumsum(-1), (1, 0)).gather(-1, self.end)

    def midway(self, arranged: Tensor) -> Tensor:
        """The sum of ``arranged`` before each run, and half of that within it."""
        before = pad(arranged.cumsum(-1), (1, 0))
        return (before.gather(-1, self.start) + before.gather(-1, self.end)) / 2

    def unless_nan(self, score: Tensor) -> Tensor:
        return score.masked_fill(self._unknown, torch.nan)


def roc_auc(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """The chance that a row of class 1 outscores one of class 0, with ties as a half."""
    rising = Ordering(scores)
    positive, negative = rising.arranged(truth * weights), rising.arranged((1 - truth) * weights)
    area = mean(rising.midway(negative), positive) / negative.sum(-1)
    return rising.unless_nan(area.clamp(max=1))


def even_auc(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """``roc_auc`` for one long truth (N,) and equal weights.

    Each class is sorted on its own, which needs no order: values alone sort many times faster.
    """
    events = truth.bool()
    count = int(events.count_nonzero())
    pairs = count * (len(events) - count)
    areas = scores.new_full(scores.shape[:-1], torch.nan)
    for place in np.ndindex(areas.shape) if pairs else ():
        negative, positive = (_sorted_part(scores[place], rows) for rows in (~events, events))
        values, counts = positive.unique_consecutive(return_counts=True)
        below = torch.searchsorted(negative, values)
        tied = (negative[below.clamp(max=len(negative) - 1)] == values).nonzero()[:, 0]
        ties = torch.searchsorted(negative, values[tied], right=True) - below[tied]
        halves = 2 * (below * counts).sum() + (ties * counts[tied]).sum()
        unknown = negative[-1].isnan() | positive[-1].isnan()
        areas[place] = (halves.double() / (2 * pairs)).masked_fill(unknown, torch.nan)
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
    falling = Ordering(-scores)
    positive, negative = (falling.arranged(own * weights) for own in (truth, 1 - truth))
    positive, negative = (own / own.sum(-1, keepdim=True) for own in (positive, negative))
    left, low = falling.before(negative), falling.before(positive)
    # A run of ties is one straight piece of the curve, of which this share is within the limit.
    share = ((limit - left) / (falling.through(negative) - left)).nan_to_num().clamp(0, 1)
    area = (negative * share * (low + share * (falling.through(positive) - low) / 2)).sum(-1)
    chance = limit**2 / 2
    return falling.unless_nan((1 + (area - chance) / (limit - chance)) / 2)


def average_precision(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """The mean, over rows of class 1, of the precision among rows that score as much or more."""
    falling = Ordering(-scores)
    positive = falling.arranged(truth * weights)
    precision = falling.through(positive) / falling.through(falling.arranged(weights))
    return falling.unless_nan(mean_of_known(precision, positive))


def score_of_class(scores: Any, place: int) -> Any:
    """Of two classes, from a column for each, or from one column that favours the second."""
    return -scores[..., 0] if place == 0 and scores.shape[-1] == 1 else scores[..., -place]


def each_against_rest(formula: Formula, truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """``formula`` (..., K) of each class, from ``scores`` (..., N, K)."""
    columns = enumerate(scores.unbind(-1))
    return torch.stack([formula((truth == k).double(), own, weights) for k, own in columns], -1)


def against_rest(
    formula: Formula, truth: Tensor, scores: Tensor, weights: Tensor, weighted: bool = False
) -> Tensor:
    """The mean of ``formula`` over the classes that have rows."""
    sizes = class_sums(truth, weights, scores.shape[-1])
    each = each_against_rest(formula, truth, scores, weights)
    return mean_of_known(each, sizes if weighted else (sizes > 0).double())


def pairwise_auc(truth: Tensor, scores: Tensor, weights: Tensor, weighted: bool = False) -> Tensor:
    """The mean, over pairs of classes that have rows, of the AUC of each against the other."""
    classes = scores.shape[-1]
    sizes = class_sums(truth, weights, classes)
    areas = []
    for own, column in enumerate(scores.unbind(-1)):
        rising = Ordering(column)
        places, arranged = rising.arranged(truth), rising.arranged(weights)
        positive = arranged * (places == own)
        above = positive.sum(-1, keepdim=True) - rising.midway(positive)
        areas.append(
            rising.unless_nan(class_sums(places, arranged * above, classes).movedim(-1, 0))
        )
    left, right = sizes[..., :, None], sizes[..., None, :]
    area = torch.stack(areas).movedim((0, 1), (-2, -1)) / (left * right)
    shares = (left * right > 0) * (1 - torch.eye(classes, dtype=area.dtype, device=area.device))
    shares = shares * (left + right) if weighted else shares
    return mean_of_known(area.flatten(-2), shares.flatten(-2))


def ranks(values: Tensor, weights: Tensor) -> Tensor:
    """The weight below each value, and half of that tied with it."""
    rising = Ordering(values)
    midway = rising.midway(rising.arranged(weights))
    placed = torch.empty_like(midway).scatter_(-1, rising.order, midway)
    return placed.masked_fill(values.isnan(), torch.nan)


def spearman(truth: Tensor, prediction: Tensor, weights: Tensor, flat: float = 0) -> Tensor:
    return pearson(ranks(truth, weights), ranks(prediction, weights), weights, flat)
