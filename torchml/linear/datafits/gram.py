"""The datafit of squared error on a tall table, which needs only its Gram matrix."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core.sparse import Matrix
from torchml.core.tensors import stack_padded
from torchml.linear.datafits.base import ROUNDING, DenseDatafit
from torchml.linear.datafits.groups import Group, all_folds, concatenated, each_fold
from torchml.linear.datafits.moments import moments_of_all


class GramDatafit(DenseDatafit):
    """Half the mean squared error, from each fold's Gram matrix. Its cost has no N in it."""

    is_quadratic = True
    hessian_cost = 0.0

    def __init__(self, folds: Sequence[Rows], fit_intercept: bool) -> None:
        means, scales, grams, crosses, squares = [], [], [], [], []
        for moments in moments_of_all(folds):
            mean, scale, products = moments.standardised(len(moments.mean) - 1, fit_intercept)
            means.append(mean)
            scales.append(scale)
            grams.append(products[:-1, :-1])
            crosses.append(products[-1, :-1])
            squares.append(products[-1, -1])
        self.mean, self.scale = stack_padded([m[:-1] for m in means]), stack_padded(scales, 1)
        self.offset = torch.stack([mean[-1] for mean in means])
        self.gram, self.cross = stack_padded(grams), stack_padded(crosses)
        self.null_loss = torch.stack(squares) / 2
        self.start, self.abs_tol = torch.zeros_like(self.mean)[:, None], ROUNDING * self.null_loss
        self.rows = max(rows.count for rows in folds)
        self.gradient_cost = 2.0 * self.mean.shape[1] ** 2

    def _columns(self, fold: int) -> tuple[Matrix, Tensor, None, None]:
        return self.gram[fold], self.cross[fold], None, None

    def groups(self, fold: np.ndarray, exact: bool) -> list[Group]:
        return each_fold(fold) if self.gram.is_cpu else all_folds(fold)

    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        if len(groups) == 1:
            return groups[0].gather(self._slopes(groups[0], weights))
        gradient = torch.empty_like(weights)
        for group in groups:
            self._slopes(group, weights, out=gradient[None, group.problems])
        return gradient

    def _slopes(self, group: Group, weights: Tensor, out: Tensor | None = None) -> Tensor:
        cross, gram = self.cross[group.folds, None], self.gram[group.folds]
        return torch.baddbmm(cross, group.scatter(weights), gram, beta=-1, out=out)

    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        gradient, values = self.gradient(groups, weights, True), []
        for group in groups:
            slopes = group.scatter(gradient) - self.cross[group.folds, None]
            change = slopes.mul_(group.scatter(weights)).sum(2) / 2
            values.append(group.gather(self.null_loss[group.folds, None] + change))
        return concatenated(values).clamp_(min=0), gradient

    def hessians(self, fold: np.ndarray, weights: Tensor, approximate: bool, exact: bool) -> Tensor:
        return self.gram

    def ridge(self, fold: int, strengths: Tensor) -> Tensor:
        """The minima (H, P) under L2 ``strengths`` (H,) in the input's units."""
        scale = self.scale[fold]
        if self.gram.is_cpu:
            values, vectors = torch.linalg.eigh(self.gram[fold] * scale * scale[:, None])
        else:
            values, vectors = (part[fold] for part in self._decompositions)
        rotated = (self.cross[fold] * scale) @ vectors / (values.clamp(min=0) + strengths[:, None])
        return (rotated @ vectors.T * scale).masked_fill_(self.gram[fold].diagonal() == 0, 0)

    @cached_property
    def _decompositions(self) -> tuple[Tensor, Tensor]:
        """Those of all folds in the input's units, by one call, since each waits for a GPU."""
        return torch.linalg.eigh(self.gram * self.scale[:, None] * self.scale[..., None])
