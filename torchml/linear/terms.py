"""Data terms: the mean loss of a linear model on each fold, in standardised coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from torchml.base.rows import Rows
from torchml.base.standardising import mean_and_variance, scale_of
from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import stack_padded
from torchml.linear.moments import check_squarable, moments_of
from torchml.losses import Loss, SquaredLoss

Runs = list[tuple[int, slice]]
"""Each fold, and the stretch of a batch's problems that are on it."""


def runs_of(fold: Tensor) -> Runs:
    """The runs of a sorted ``fold`` (B,)."""
    ends = torch.bincount(fold).cumsum(0).tolist()
    starts = [0, *ends]
    return [(f, slice(starts[f], end)) for f, end in enumerate(ends) if end > starts[f]]


class Term(ABC):
    """Coefficients are K rows of D features, padded to the widest fold, and any intercept."""

    mean: Tensor  # (F, D)
    scale: Tensor  # (F, D)
    offset: Tensor  # (F,) what was taken off the target
    start: Tensor  # (F, K, D or D + 1) the best model that uses no feature
    floor: Tensor  # (F,) a change in the objective that is too small to matter
    is_quadratic: bool
    # Rough floating-point operations for one problem, by which the solver divides its time.
    gradient_cost: float
    hessian_cost: float

    @abstractmethod
    def gradient(self, runs: Runs, weights: Tensor) -> Tensor:
        """The gradient (B, P) at ``weights`` (B, P)."""

    @abstractmethod
    def evaluate(self, runs: Runs, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The value (B,) and the gradient."""

    @abstractmethod
    def hessians(self, fold: Tensor, weights: Tensor, rough: bool) -> tuple[Tensor, Tensor]:
        """Hessians (M, P, P), and which of them belongs to each problem (B,)."""

    @abstractmethod
    def ridge(self, fold: int, strengths: Tensor) -> Tensor:
        """For squared error, the minima (H, P) under L2 ``strengths`` (H,) in the input's units."""

    def to_input_units(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (F, H, K, D) and intercepts (F, H, K) from ``weights`` (F, H, P)."""
        width = self.mean.shape[1]
        weights = weights.unflatten(2, self.start.shape[1:])
        coef = weights[..., :width] / self.scale[:, None, None]
        intercept = weights[..., width:].sum(-1) - (coef * self.mean[:, None, None]).sum(-1)
        return coef, intercept + self.offset[:, None, None]


class GramTerm(Term):
    """Half the mean squared error, from each fold's Gram matrix. Its cost has no N in it."""

    is_quadratic = True
    hessian_cost = 0.0

    def __init__(self, folds: Sequence[Rows], fit_intercept: bool) -> None:
        means, scales, grams, crosses, squares = [], [], [], [], []
        for moments in map(moments_of, folds):
            mean, products = moments.mean, moments.scatter / moments.weight
            if not fit_intercept:
                mean, products = torch.zeros_like(mean), products + torch.outer(mean, mean)
            scale = scale_of(products.diagonal()[:-1])
            means.append(mean)
            scales.append(scale)
            grams.append(products[:-1, :-1] / scale / scale[:, None])
            crosses.append(products[-1, :-1] / scale)
            squares.append(products[-1, -1])
        self.mean, self.scale = stack_padded([m[:-1] for m in means]), stack_padded(scales, 1)
        self.offset = torch.stack([mean[-1] for mean in means])
        self.gram, self.cross = stack_padded(grams), stack_padded(crosses)
        self._null = torch.stack(squares) / 2
        self.start, self.floor = torch.zeros_like(self.mean)[:, None], 1e-15 * self._null
        self.gradient_cost = 2.0 * self.mean.shape[1] ** 2

    def gradient(self, runs: Runs, weights: Tensor) -> Tensor:
        gradient = torch.empty_like(weights)
        for fold, at in runs:
            torch.addmm(self.cross[fold], weights[at], self.gram[fold], beta=-1, out=gradient[at])
        return gradient

    def evaluate(self, runs: Runs, weights: Tensor) -> tuple[Tensor, Tensor]:
        gradient = self.gradient(runs, weights)
        values = [
            self._null[fold] + ((gradient[at] - self.cross[fold]) * weights[at]).sum(1) / 2
            for fold, at in runs
        ]
        return torch.cat(values).clamp_(min=0), gradient

    def hessians(self, fold: Tensor, weights: Tensor, rough: bool) -> tuple[Tensor, Tensor]:
        return self.gram, fold

    def ridge(self, fold: int, strengths: Tensor) -> Tensor:
        scale = self.scale[fold]
        values, vectors = torch.linalg.eigh(self.gram[fold] * scale * scale[:, None])
        along = (self.cross[fold] * scale) @ vectors / (values.clamp(min=0) + strengths[:, None])
        return (along @ vectors.T * scale).masked_fill_(self.gram[fold].diagonal() == 0, 0)


@dataclass(frozen=True)
class Design:
    """One fold's standardised features."""

    columns: Tensor  # (D or D + 1, N); a last row of ones stands for the intercept
    shares: Tensor  # (N,) weights that sum to 1
    mean: Tensor  # (D,)
    scale: Tensor  # (D,)

    @cached_property
    def gram(self) -> Tensor:
        return self.columns * self.shares @ self.columns.T


def design_of(rows: Rows, centre: bool, width: int, ones: bool) -> Design:
    """``rows`` standardised, and padded to ``width`` features."""

    def build() -> Design:
        features = rows.features()
        mean, variance = mean_and_variance(features, rows.weights)
        if not centre:
            mean, variance = torch.zeros_like(mean), variance + mean**2
        check_squarable(variance)
        scale = scale_of(variance)
        columns = mean.new_zeros(width + ones, len(rows))
        columns[: rows.width].copy_(features.T).sub_(mean[:, None]).div_(scale[:, None])
        columns[width:] = 1
        return Design(columns, rows.weights / rows.weights.sum(), mean, scale)

    return rows.remember(("design", centre, width, ones), build)


class RowTerm(Term):
    """Any loss, summed over the rows at every step."""

    def __init__(self, folds: Sequence[Rows], loss: Loss, fit_intercept: bool) -> None:
        self.is_quadratic = isinstance(loss, SquaredLoss)
        # With squared error and centred features, the intercept is the target's mean.
        ones = fit_intercept and not self.is_quadratic
        width, outputs = max(rows.width for rows in folds), loss.outputs
        self._loss = loss
        self.designs = [design_of(rows, fit_intercept, width, ones) for rows in folds]
        self.mean = stack_padded([design.mean for design in self.designs])
        self.scale = stack_padded([design.scale for design in self.designs], 1)
        baseline = torch.stack([loss.baseline(rows.target, rows.weights) for rows in folds])
        self.offset = baseline[:, 0] * (fit_intercept and not ones)
        self.targets = [rows.target - off for rows, off in zip(folds, self.offset, strict=True)]
        self.start = self.mean.new_zeros(len(folds), outputs, width + ones)
        self.start[..., width:] = baseline[..., None]
        each_fold = [(fold, slice(fold, fold + 1)) for fold in range(len(folds))]
        null = self.evaluate(each_fold, self.start.flatten(1))[0]
        # Where classes can be separated, a loss with no penalty falls for ever.
        self.floor = (1e-15 if self.is_quadratic else 1e-12) * null
        rows, size = max(map(len, folds)), width + ones
        self.gradient_cost = rows * outputs * (4.0 * size + 300)
        self.hessian_cost = rows * outputs * (outputs + 1) * size * (size + 20.0)

    def gradient(self, runs: Runs, weights: Tensor) -> Tensor:
        return self._sum(runs, weights, None)

    def evaluate(self, runs: Runs, weights: Tensor) -> tuple[Tensor, Tensor]:
        values = weights.new_zeros(len(weights))
        return values, self._sum(runs, weights, values)

    def _sum(self, runs: Runs, weights: Tensor, values: Tensor | None) -> Tensor:
        outputs, size = self.start.shape[1:]
        gradient = torch.zeros_like(weights)
        for fold, at in runs:
            design, stacked = self.designs[fold], weights[at].reshape(-1, size)
            for rows in self._tiles(fold, 16 * len(stacked)):
                columns, shares = design.columns[:, rows], design.shares[rows]
                raw, target = (
                    (stacked @ columns).unflatten(0, (-1, outputs)),
                    self.targets[fold][rows],
                )
                slopes = self._loss.gradient(raw, target).mul_(shares)
                gradient[at].view(-1, size).addmm_(slopes.flatten(0, 1), columns.T)
                if values is not None:
                    values[at] += self._loss.value(raw, target) @ shares
        return gradient

    def _tiles(self, fold: int, row_bytes: int) -> list[slice]:
        budget = max(tile_bytes(self.mean.device), 128 * row_bytes)
        return slices(len(self.targets[fold]), row_bytes, budget)

    def hessians(self, fold: Tensor, weights: Tensor, rough: bool) -> tuple[Tensor, Tensor]:
        if self.is_quadratic:
            return torch.stack([design.gram for design in self.designs]), fold
        matrices = weights.new_empty(len(weights), weights.shape[1], weights.shape[1])
        for matrix, own, number in zip(matrices, weights, fold.tolist(), strict=True):
            matrix.copy_(self._hessian(number, own.view(self.start.shape[1:]), rough))
        return matrices, torch.arange(len(fold), device=fold.device)

    def _hessian(self, fold: int, weights: Tensor, rough: bool) -> Tensor:
        """A rough Hessian gives every row the mean curvature, and so costs next to nothing."""
        design, (outputs, size) = self.designs[fold], weights.shape
        first, second = torch.triu_indices(outputs, outputs, device=weights.device)
        upper = weights.new_zeros(len(first), size, size)
        for rows in self._tiles(fold, 8 * len(first) * (4 if rough else size)):
            columns = design.columns[:, rows]
            curvature = self._loss.hessian(weights @ columns, self.targets[fold][rows])
            curvature = curvature[first, second] * design.shares[rows]
            if rough:
                upper += curvature.sum(1)[:, None, None] * design.gram
            else:
                upper.view(-1, size).addmm_((curvature[:, None] * columns).flatten(0, 1), columns.T)
        blocks = weights.new_empty(outputs, outputs, size, size)
        blocks[first, second] = blocks[second, first] = upper
        return blocks.transpose(1, 2).reshape(outputs * size, -1)

    def ridge(self, fold: int, strengths: Tensor) -> Tensor:
        design, scale = self.designs[fold], self.scale[fold]
        root = design.shares.sqrt()
        left, values, right = torch.linalg.svd(
            design.columns * scale[:, None] * root, full_matrices=False
        )
        along = right @ (self.targets[fold] * root) * values / (values**2 + strengths[:, None])
        return (along @ left.T * scale).masked_fill_(~design.columns.any(1), 0)
