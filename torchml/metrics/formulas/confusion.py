"""Formulas of true and false positives: precision, recall and the other rates."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.core.tensors import add_at
from torchml.metrics.formulas.pointwise import masked_mean

Ratio = tuple[Tensor, Tensor]  # numerator and denominator


def class_sums(indices: Tensor, weights: Tensor, classes: int) -> Tensor:
    """The weight (..., K) of the rows in each class."""
    indices, weights = torch.broadcast_tensors(indices.long(), weights)
    sums = weights.new_zeros(*weights.shape[:-1], classes)
    if sums.is_cpu:
        return sums.scatter_add_(-1, indices, weights)
    firsts = torch.arange(0, sums.numel(), classes, device=sums.device).view(*sums.shape[:-1], 1)
    return add_at(sums.flatten(), (indices + firsts).flatten(), weights.flatten()).view(sums.shape)


@dataclass(frozen=True)
class ConfusionCounts:
    """The weighted confusion counts (..., K) of each class against the rest."""

    true_positives: Tensor
    false_positives: Tensor
    positives: Tensor
    negatives: Tensor

    @classmethod
    def of(
        cls, truth: Tensor, prediction: Tensor, weights: Tensor, classes: int
    ) -> "ConfusionCounts":
        sums = class_sums(2 * prediction + (prediction == truth), weights, 2 * classes)
        positives = class_sums(truth, weights, classes)
        negatives = positives.sum(-1, keepdim=True) - positives
        return cls(*torch.broadcast_tensors(sums[..., 1::2], sums[..., ::2], positives, negatives))

    def select(self, indices: Tensor) -> "ConfusionCounts":
        return ConfusionCounts(*(field[..., indices] for field in vars(self).values()))

    def occurs(self) -> Tensor:
        """Whether each class is in the truth or in the predictions."""
        return self.positives + self.false_positives > 0


Rate = Callable[[ConfusionCounts], Ratio]


def precision(counts: ConfusionCounts) -> Ratio:
    return counts.true_positives, counts.true_positives + counts.false_positives


def recall(counts: ConfusionCounts) -> Ratio:
    return counts.true_positives, counts.positives


def f_score(counts: ConfusionCounts, beta: float = 1) -> Ratio:
    share = 1 / (1 + beta * beta)
    return counts.true_positives, share * (counts.true_positives + counts.false_positives) + (
        1 - share
    ) * counts.positives


def specificity(counts: ConfusionCounts) -> Ratio:
    return (counts.negatives - counts.false_positives).clamp(min=0), counts.negatives


def false_positive_rate(counts: ConfusionCounts) -> Ratio:
    return counts.false_positives, counts.negatives


def averaged(
    rate: Rate, counts: ConfusionCounts, average: str | None, counted: Tensor, fill: float
) -> Tensor:
    """``rate`` over the ``counted`` classes, with ``fill`` for 0 / 0. Means leave out NaN."""
    numerator, denominator = rate(counts)
    if average == "micro":
        numerator, denominator = (numerator * counted).sum(-1), (denominator * counted).sum(-1)
    rates = (numerator / denominator).clamp(max=1).where(denominator > 0, fill)
    if average in (None, "micro"):
        return rates
    shares = (counted & ~rates.isnan()).double()
    if average == "weighted":
        sizes = shares * counts.positives
        shares = sizes.where(sizes.sum(-1, keepdim=True) > 0, shares)
    return masked_mean(rates, shares)


def rate_score(
    rate: Rate, average: str, truth: Tensor, prediction: Tensor, weights: Tensor
) -> Tensor:
    """``rate`` of class 1 if ``average`` is "binary", else over the classes that occur."""
    if average == "binary":
        counts = ConfusionCounts.of(truth, prediction, weights, 2)
        return averaged(rate, counts, None, counts.occurs(), 0)[..., 1]
    counts = _counts(truth, prediction, weights)
    return averaged(rate, counts, average, counts.occurs(), 0)


def balanced_accuracy(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    counts = _counts(truth, prediction, weights)
    return averaged(recall, counts, "macro", counts.positives > 0, 0)


def _counts(truth: Tensor, prediction: Tensor, weights: Tensor) -> ConfusionCounts:
    classes = int(torch.maximum(truth.max(), prediction.max())) + 1
    return ConfusionCounts.of(truth, prediction, weights, classes)
