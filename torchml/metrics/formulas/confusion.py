"""Formulas that count the right and the wrong classes. Shapes are as in ``formulas``."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from torchml.metrics.formulas.pointwise import mean_of_known

Fraction = tuple[Tensor, Tensor]


def class_sums(places: Tensor, weights: Tensor, classes: int) -> Tensor:
    """The weight (..., K) of the rows in each class."""
    places, weights = torch.broadcast_tensors(places.long(), weights)
    return weights.new_zeros(*weights.shape[:-1], classes).scatter_add_(-1, places, weights)


@dataclass(frozen=True)
class Tally:
    """Weights of rows (..., K), for each class against the rest."""

    hits: Tensor
    false_alarms: Tensor
    members: Tensor
    others: Tensor

    @classmethod
    def of(cls, truth: Tensor, prediction: Tensor, weights: Tensor, classes: int) -> "Tally":
        sums = class_sums(2 * prediction + (prediction == truth), weights, 2 * classes)
        members = class_sums(truth, weights, classes)
        others = members.sum(-1, keepdim=True) - members
        return cls(*torch.broadcast_tensors(sums[..., 1::2], sums[..., ::2], members, others))

    def only(self, places: Tensor) -> "Tally":
        return Tally(*(counts[..., places] for counts in vars(self).values()))

    def occurs(self) -> Tensor:
        """Whether each class is in the truth or in the predictions."""
        return self.members + self.false_alarms > 0


Rate = Callable[[Tally], Fraction]


def precision(tally: Tally) -> Fraction:
    return tally.hits, tally.hits + tally.false_alarms


def recall(tally: Tally) -> Fraction:
    return tally.hits, tally.members


def f_score(tally: Tally, beta: float = 1) -> Fraction:
    share = 1 / (1 + beta * beta)
    return tally.hits, share * (tally.hits + tally.false_alarms) + (1 - share) * tally.members


def specificity(tally: Tally) -> Fraction:
    return (tally.others - tally.false_alarms).clamp(min=0), tally.others


def false_positive_rate(tally: Tally) -> Fraction:
    return tally.false_alarms, tally.others


def averaged(rate: Rate, tally: Tally, average: str | None, counted: Tensor, fill: float) -> Tensor:
    """``rate`` over the ``counted`` classes, with ``fill`` for 0 / 0. Means leave out NaN."""
    above, below = rate(tally)
    if average == "micro":
        above, below = (above * counted).sum(-1), (below * counted).sum(-1)
    rates = (above / below).clamp(max=1).where(below > 0, fill)
    if average in (None, "micro"):
        return rates
    shares = (counted & ~rates.isnan()).double()
    if average == "weighted":
        sizes = shares * tally.members
        shares = sizes.where(sizes.sum(-1, keepdim=True) > 0, shares)
    return mean_of_known(rates, shares)


def rate_score(
    rate: Rate, average: str, truth: Tensor, prediction: Tensor, weights: Tensor
) -> Tensor:
    """``rate`` of class 1 if ``average`` is "binary", else over the classes that occur."""
    if average == "binary":
        tally = Tally.of(truth, prediction, weights, 2)
        return averaged(rate, tally, None, tally.occurs(), 0)[..., 1]
    tally = _tally(truth, prediction, weights)
    return averaged(rate, tally, average, tally.occurs(), 0)


def balanced_accuracy(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    tally = _tally(truth, prediction, weights)
    return averaged(recall, tally, "macro", tally.members > 0, 0)


def _tally(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tally:
    classes = int(torch.maximum(truth.max(), prediction.max())) + 1
    return Tally.of(truth, prediction, weights, classes)
