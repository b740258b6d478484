"""Stepwise selection of features, by the sweep operator on their Gram matrix.

Once the chosen columns are swept, the matrix holds what adding or dropping each column would do,
so a step scores all of them at once and reads no rows.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core.progress import Steps
from torchml.core.tensors import product, to_tensor
from torchml.linear.datafits.moments import Moments, moments_of

# Shares of a column's variance, and of the target's, that are too small to tell from rounding.
_DEPENDENT, _EXACT = 1e-10, 1e-12
_MIN_GAIN = 1e-9  # a smaller change of the criterion is a tie


@dataclass(frozen=True)
class StepwiseOptions:
    """The parameters of ``StepwiseRegression``, as the search reads them."""

    direction: str
    criterion: str
    folds: int  # 0 unless the criterion is "cv"
    max_features: int
    fit_intercept: bool


class Step(NamedTuple):
    """A change to the model, and the criterion after it."""

    action: str  # "start", "add" or "drop"
    column: int | None
    criterion: float


def select_features(rows: Rows, options: StepwiseOptions) -> Steps[tuple[Tensor, list[Step]]]:
    """Make the best change until none helps. Returns the support (D,), and the changes."""
    sweeper, direction = _Sweeper(rows, options.folds, options.fit_intercept), options.direction
    for column in range(rows.width) if direction == "backward" else ():
        if sweeper.matrix[0, column, column] > _DEPENDENT:
            sweeper.flip(column)
    history: list[Step] = []
    while True:
        (errors, has_effect), support = sweeper.errors(), sweeper.support
        size = int(support.sum())
        sizes = torch.nn.functional.pad(1 - 2 * support.double(), (0, 1)) + size
        scores = _criterion(errors * sweeper.variance, sizes, rows, options)
        may_add = direction != "backward" and size < options.max_features
        allowed = has_effect & torch.where(support, direction != "forward", may_add)
        best, index = scores[:-1].where(allowed, torch.inf).min(0)
        now, gain, column = float(scores[-1]), float(scores[-1] - best), int(index)
        history = history or [Step("start", None, now)]
        # Of equally good models the smaller is kept, which also rules out going in circles.
        min_gain = _MIN_GAIN * (now if options.folds else 1) * (-0.5 if support[column] else 1)
        if not (gain > min_gain or size > max(0, options.max_features)):
            return support, history
        history.append(Step("drop" if support[column] else "add", column, float(best)))
        sweeper.flip(column)
        yield min(1.0, len(history) / rows.width)


def _criterion(errors: Tensor, sizes: Tensor, rows: Rows, options: StepwiseOptions) -> Tensor:
    """The criterion of models with these mean squared ``errors`` and numbers of features."""
    if options.criterion == "cv":
        return errors
    deviance = len(rows) * ((2 * math.pi * errors).log() + 1)
    deviance -= rows.remember(
        "log weights", lambda: (rows.weights / rows.weights.mean()).log().sum()
    )
    cost = 2 if options.criterion == "aic" else math.log(len(rows))
    return deviance + cost * (sizes + options.fit_intercept)


def _fold_rows(rows: Rows, count: int) -> list[Tensor]:
    """The rows of up to ``count`` folds: whole groups if there are any, and else neighbours."""
    device, groups = rows.target.device, rows.inner_groups
    if groups is None or groups.count < 2:
        return list(torch.arange(len(rows), device=device).tensor_split(count))
    fold = groups.folds(0, count)
    return [to_tensor(np.flatnonzero(fold == number), device) for number in np.unique(fold)]


class _Sweeper:
    """The products (F, D + 1, D + 1) of all rows, and of any inner training folds after them."""

    def __init__(self, rows: Rows, folds: int, centre: bool) -> None:
        if folds:
            parts = [moments_of(rows.part(block)) for block in _fold_rows(rows, folds)]
            others = (parts[:f] + parts[f + 1 :] for f in range(len(parts)))
            trained = [reduce(Moments.__add__, own) for own in others]
            rows.remember("moments", lambda: trained[0] + parts[0])
        whole = moments_of(rows)
        _, unit, products = whole.standardised(rows.width + 1, centre)
        self.matrix, self.held_out = products[None], products[None][:0]
        if folds:
            origins = torch.stack([part.mean * centre for part in trained])
            fitted, self.held_out = (
                _products_about(side, origins, unit) for side in (trained, parts)
            )
            self.matrix = torch.cat([self.matrix, fitted])
        self.variance = float(unit[-1] ** 2)
        self.support = torch.zeros_like(unit, dtype=torch.bool)[:-1]
        # Each fold has its own, since a fold may find a column constant.
        self.is_swept = self.support.repeat(len(self.matrix), 1)

    def _pivots(self) -> tuple[Tensor, Tensor]:
        """The inverse pivots (F, D), zero where a change would do nothing, and where it would."""
        diagonal = self.matrix.diagonal(dim1=1, dim2=2)[:, :-1]
        has_effect = self.is_swept | (~self.support & (diagonal > _DEPENDENT))
        return diagonal.reciprocal().where(has_effect, 0), has_effect

    def flip(self, column: int) -> None:
        """Add the column to the model, or drop it."""
        inverse, has_effect = (part[:, column, None] for part in self._pivots())
        line = self.matrix[:, column].clone()
        self.matrix.addcmul_(line[..., None], (line * inverse)[:, None], value=-1)
        swept = (line * inverse.abs()).where(has_effect, line)
        swept[:, column] = (-inverse).where(has_effect, line[:, column, None])[:, 0]
        self.matrix[:, column], self.matrix[:, :, column] = swept, swept
        self.is_swept[:, column] ^= has_effect[:, 0]
        self.support[column] ^= True

    def errors(self) -> tuple[Tensor, Tensor]:
        """The mean squared error (D + 1,) after each flip and, last, as it is; and which matter."""
        (inverse, has_effect), cross = self._pivots(), self.matrix[:, -1, :-1]
        if not len(self.held_out):
            now, changes = self.matrix[:, -1, -1:], -(cross**2) * inverse
        else:
            # A flip moves the coefficients by ``length`` along its column of ``moves``.
            chosen, length = self.support.nonzero()[:, 0], (cross * inverse)[1:]
            moves = self.matrix[1:, chosen] * self.is_swept[1:, chosen, None]
            mixed, within = self.held_out[:, chosen], self.held_out[:, chosen[:, None], chosen]
            is_outside = torch.nn.functional.pad(~self.support, (0, 1), value=True)
            moved = product(within, moves)
            squares = self.held_out.diagonal(dim1=1, dim2=2) * is_outside
            squares = squares + (moves * (moved - 2 * mixed * is_outside)).sum(1)
            shared = (self.held_out[:, -1] - (mixed * moves[..., -1:]).sum(1)) * is_outside
            shared += (moves * (moved - mixed)[..., -1:]).sum(1)
            now, changes = squares[:, -1:], length * (length * squares[:, :-1] - 2 * shared[:, :-1])
        return torch.cat([now + changes, now], dim=1).mean(0).clamp(min=_EXACT), has_effect[0]


def _products_about(moments: list[Moments], origins: Tensor, unit: Tensor) -> Tensor:
    """The mean products about ``origins``, in multiples of ``unit``."""
    delta = torch.stack([part.mean for part in moments]) - origins
    products = torch.stack([part.scatter / part.weight for part in moments])
    return (products + delta[..., None] * delta[:, None]) / unit / unit[:, None]
