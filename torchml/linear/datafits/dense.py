"""Data terms: the mean loss of a linear model on each fold, in standardised coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core import processes
from torchml.core.sparse import Matrix
from torchml.core.tensors import product, stack_padded
from torchml.linear.datafits.design import Design, design_of
from torchml.linear.datafits.groups import Group, all_folds, each_fold, joined
from torchml.linear.datafits.moments import moments_of
from torchml.linear.datafits.row_sums import RowSums
from torchml.losses import Loss, SquaredLoss
from torchml.ops.layout import Squares


class Term(ABC):
    """Coefficients are K rows of D features, padded to the widest fold, and any intercept."""

    mean: Tensor  # (F, D)
    scale: Tensor  # (F, D)
    offset: Tensor  # (F,) what was taken off the target
    start: Tensor  # (F, K, D or D + 1) the best model that uses no feature
    floor: Tensor  # (F,) a change in the objective that is too small to matter
    null: Tensor  # (F,) the loss at the start
    rows: int  # of the longest fold
    is_quadratic: bool
    is_tame = True  # whether its loss is finite everywhere, and never curves by more than 1
    # Whether it has a float32 twin, for a device on which float64 is slow or absent. What comes
    # from the twin only proposes steps: float64 alone accepts them and decides when to stop.
    has_twin = False

    @abstractmethod
    def groups(self, fold: Tensor, exact: bool) -> list[Group]:
        """How to take the problems on a sorted ``fold`` (B,)."""

    @abstractmethod
    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        """The gradient (B, P) at ``weights`` (B, P)."""

    @abstractmethod
    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        """The exact value (B,) and gradient."""

    def squares(self, fold: int) -> Squares:
        """For squared error, one fold as the path kernel reads it."""
        sizes = self.scale[fold], float(self.null[fold]), float(self.floor[fold])
        return Squares(*self._columns(fold), *sizes)

    @abstractmethod
    def _columns(self, fold: int) -> tuple[Matrix, Tensor, Tensor | None, Tensor | None]:
        """The columns, target, shares and centre of ``Squares``."""

    def _measure_start(self) -> None:
        fold = torch.arange(len(self.start), device=self.start.device)
        self.null = self.evaluate(self.groups(fold, True), self.start.flatten(1))[0]
        # Where classes can be separated, a loss with no penalty falls for ever.
        self.floor = (1e-15 if self.is_quadratic else 1e-12) * self.null

    def to_input_units(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (F, H, K, D) and intercepts (F, H, K); overwrites ``weights``."""
        width = self.mean.shape[1]
        weights = weights.unflatten(2, self.start.shape[1:])
        coef = weights[..., :width].div_(self.scale[:, None, None])
        shift = product(coef.flatten(1, 2), self.mean[..., None]).view(coef.shape[:3])
        intercept = weights[..., width:].sum(-1) - shift
        return coef, intercept + self.offset[:, None, None]


class DenseTerm(Term):
    """A term whose Hessian can be formed."""

    # Rough floating-point operations for one problem, by which the solver divides its time.
    gradient_cost: float
    hessian_cost: float

    @abstractmethod
    def hessians(self, fold: Tensor, weights: Tensor, rough: bool, exact: bool) -> Tensor:
        """A Hessian (·, P, P) for each fold if the term is quadratic, else for each problem."""


class GramTerm(DenseTerm):
    """Half the mean squared error, from each fold's Gram matrix. Its cost has no N in it."""

    is_quadratic = True
    hessian_cost = 0.0

    def __init__(self, folds: Sequence[Rows], fit_intercept: bool) -> None:
        means, scales, grams, crosses, squares = [], [], [], [], []
        for moments in map(moments_of, folds):
            mean, scale, products = moments.standardised(len(moments.mean) - 1, fit_intercept)
            means.append(mean)
            scales.append(scale)
            grams.append(products[:-1, :-1])
            crosses.append(products[-1, :-1])
            squares.append(products[-1, -1])
        self.mean, self.scale = stack_padded([m[:-1] for m in means]), stack_padded(scales, 1)
        self.offset = torch.stack([mean[-1] for mean in means])
        self.gram, self.cross = stack_padded(grams), stack_padded(crosses)
        self.null = torch.stack(squares) / 2
        self.start, self.floor = torch.zeros_like(self.mean)[:, None], 1e-15 * self.null
        self.rows = max(rows.count for rows in folds)
        self.gradient_cost = 2.0 * self.mean.shape[1] ** 2

    def _columns(self, fold: int) -> tuple[Matrix, Tensor, None, None]:
        return self.gram[fold], self.cross[fold], None, None

    def groups(self, fold: Tensor, exact: bool) -> list[Group]:
        return each_fold(fold) if fold.device.type == "cpu" else all_folds(fold)

    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        if len(groups) == 1:
            return groups[0].collect(self._slopes(groups[0], weights))
        gradient = torch.empty_like(weights)
        for group in groups:
            self._slopes(group, weights, out=gradient[None, group.problems])
        return gradient

    def _slopes(self, group: Group, weights: Tensor, out: Tensor | None = None) -> Tensor:
        cross, gram = self.cross[group.folds, None], self.gram[group.folds]
        return torch.baddbmm(cross, group.spread(weights), gram, beta=-1, out=out)

    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        gradient, values = self.gradient(groups, weights, True), []
        for group in groups:
            slopes = group.spread(gradient) - self.cross[group.folds, None]
            change = slopes.mul_(group.spread(weights)).sum(2) / 2
            values.append(group.collect(self.null[group.folds, None] + change))
        return joined(values).clamp_(min=0), gradient

    def hessians(self, fold: Tensor, weights: Tensor, rough: bool, exact: bool) -> Tensor:
        return self.gram

    def ridge(self, fold: int, strengths: Tensor) -> Tensor:
        """The minima (H, P) under L2 ``strengths`` (H,) in the input's units."""
        scale = self.scale[fold]
        values, vectors = torch.linalg.eigh(self.gram[fold] * scale * scale[:, None])
        along = (self.cross[fold] * scale) @ vectors / (values.clamp(min=0) + strengths[:, None])
        return (along @ vectors.T * scale).masked_fill_(self.gram[fold].diagonal() == 0, 0)


class SummedTerm(DenseTerm):
    """A loss that is summed over the rows at every step."""

    def _set_up(
        self, loss: Loss, designs: list[Design], columns: Sequence[Tensor],
        targets: Sequence[Tensor], twin_device: torch.device | None,
    ) -> None:  # fmt: skip
        self.is_quadratic, self.is_tame = isinstance(loss, SquaredLoss), loss.has_bounded_curvature
        self.designs, self.targets = designs, targets
        self.mean = stack_padded([design.mean for design in designs])
        self.scale = stack_padded([design.scale for design in designs], 1)
        data = [columns, [design.shares for design in designs], targets]
        self._exact = self._twin = RowSums(loss, *data)
        if twin_device is not None:
            singles = ([tensor.float().to(twin_device) for tensor in own] for own in data)
            self._twin, self.has_twin = RowSums(loss, *singles), True
        self._measure_start()
        self.rows = processes.span(max(map(len, targets)))[1]
        size, outputs = len(columns[0]), loss.outputs
        self.gradient_cost = self.rows * outputs * (4.0 * size + 300)
        self.hessian_cost = self.rows * outputs * (outputs + 1) * size * (size + 20.0)

    def _columns(self, fold: int) -> tuple[Matrix, Tensor, Tensor, None]:
        return self.designs[fold].columns, self.targets[fold], self.designs[fold].shares, None

    def _sums(self, exact: bool) -> RowSums:
        return self._exact if exact else self._twin

    def groups(self, fold: Tensor, exact: bool) -> list[Group]:
        return self._sums(exact).groups(fold)

    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        return self._sums(exact).sums(groups, weights, valued=False)[1]

    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        return self._exact.sums(groups, weights, valued=True)

    def hessians(self, fold: Tensor, weights: Tensor, rough: bool, exact: bool) -> Tensor:
        if self.is_quadratic:
            return self._exact.grams
        return self._sums(exact).hessians(fold, weights, rough)


class RowTerm(SummedTerm):
    """Any loss of K free outputs."""

    def __init__(
        self,
        folds: Sequence[Rows],
        loss: Loss,
        fit_intercept: bool,
        twin_device: torch.device | None = None,
    ) -> None:
        # With squared error and centred features, the intercept is the target's mean.
        ones = fit_intercept and not isinstance(loss, SquaredLoss)
        width = max(rows.width for rows in folds)
        designs = [design_of(rows, fit_intercept, width, ones) for rows in folds]
        baseline = torch.stack([loss.baseline(rows.target, rows.weights) for rows in folds])
        self.offset = baseline[:, 0] * (fit_intercept and not ones)
        targets = [rows.target - off for rows, off in zip(folds, self.offset, strict=True)]
        self.start = baseline.new_zeros(len(folds), loss.outputs, width + ones)
        self.start[..., width:] = baseline[..., None]
        self._set_up(loss, designs, [design.columns for design in designs], targets, twin_device)

    def hessian_among(self, fold: int, weights: Tensor, places: Tensor) -> Tensor:
        return self._exact.hessian_among(fold, weights, places)

    def ridge(self, fold: int, strengths: Tensor) -> Tensor:
        design, scale = self.designs[fold], self.scale[fold]
        root = design.shares.sqrt()
        left, values, right = torch.linalg.svd(
            design.columns * scale[:, None] * root, full_matrices=False
        )
        along = right @ (self.targets[fold] * root) * values / (values**2 + strengths[:, None])
        return (along @ left.T * scale).masked_fill_(~design.columns.any(1), 0)
