"""Formulas that read only the order of the scores. Shapes are as in ``formulas``."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.core.tensors import sorted_with_order
from torchml.metrics.formulas import Formula, mean, mean_of_known, pearson
from torchml.metrics.tallies import class_sums


class Ordering:
    """Scores from least to greatest, with the run of ties that each is in."""

    def __init__(self, scores: Tensor) -> None:
        ranked, self.order = sorted_with_order(scores)
        self._unknown = ranked[..., -1].isnan()
        self.start = torch.searchsorted(ranked, ranked)
        self.end = torch.searchsorted(ranked, ranked, right=True)

    def arranged(self, values: Tensor) -> Tensor:
        return values.expand_as(self.order).gather(-1, self.order)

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
