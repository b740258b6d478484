"""Linear models of squared error, with scikit-learn's objectives."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch

from torchml.base.model import Regressor
from torchml.base.rows import Rows
from torchml.core.devices import DeviceLike
from torchml.core.errors import check_choice, check_number
from torchml.core.progress import Progress
from torchml.linear.least_squares import least_squares
from torchml.linear.model import MAX_ITER, TOL, LinearFits, LinearModel, has_gram
from torchml.linear.sparse import SparseTerm, dense_if_small
from torchml.linear.terms import GramTerm, RowTerm
from torchml.losses import SquaredLoss


class _SquaredErrorModel(Regressor, LinearModel):
    def _fold_bytes(self, rows: int, width: int) -> int:
        return 8 * width * (4 * width if has_gram(rows, width) else rows)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> LinearFits:
        folds = dense_if_small(folds)
        if folds[0].is_sparse:
            sparse = SparseTerm(folds, SquaredLoss(), self.fit_intercept)
            return self._solve(sparse, folds, candidates, 0, progress)
        widths = [rows.width for rows in folds]
        intercept = folds[0].weights.new_zeros(len(folds), len(candidates), 1)
        coef = intercept.new_zeros(*intercept.shape, max(widths))
        steps = torch.zeros_like(intercept[..., 0], dtype=torch.int64)
        penalised = [place for place, model in enumerate(candidates) if any(model._strengths(1))]
        if len(penalised) < len(candidates):
            for fold, rows in enumerate(folds):
                answer = least_squares(rows, self.fit_intercept)
                coef[fold, ..., : rows.width], intercept[fold], steps[fold] = answer
        if penalised:
            tall = has_gram(min(map(len, folds)), max(widths))
            term = (
                GramTerm(folds, self.fit_intercept)
                if tall
                else RowTerm(folds, SquaredLoss(), self.fit_intercept)
            )
            fits = self._solve(term, folds, [candidates[place] for place in penalised], 0, progress)
            coef[:, penalised], intercept[:, penalised] = fits.coef, fits.intercept
            steps[:, penalised] = fits.steps
        return LinearFits(coef, intercept, steps, widths, 0)


class LinearRegression(_SquaredErrorModel):
    """Least squares. Where columns depend on each other, the answer of least norm.

    On a large sparse table it is any one of the equally good answers.

    Examples
    --------
    >>> LinearRegression().fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
    array([2.])
    """

    def __init__(self, *, fit_intercept: bool = True, device: DeviceLike = "auto") -> None:
        self.fit_intercept = fit_intercept
        self.device = device

    def _check_options(self) -> None:
        check_choice("fit_intercept", self.fit_intercept, (True, False))

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return 0.0, 0.0


class _PenalisedModel(_SquaredErrorModel):
    _batched: ClassVar[tuple[str, ...]] = ("alpha",)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.device = device

    def _check_options(self) -> None:
        super()._check_options()
        check_number("alpha", self.alpha, 0)


class Ridge(_PenalisedModel):
    """Minimises ``sum(residual**2) + alpha * sum(coef**2)``.

    ``tol`` bounds how far the objective may end above its minimum, as a share of it.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
    array([1.])
    """

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return 0.0, float(self.alpha) / total_weight


class Lasso(_PenalisedModel):
    """Minimises ``mean(residual**2) / 2 + alpha * sum(abs(coef))``.

    ``tol`` bounds how far the objective may end above its minimum, as a share of it.

    Examples
    --------
    >>> Lasso(alpha=0.25).fit([[1, 0], [2, 0], [3, 0], [4, 0]], [4, 7, 10, 13]).coef_.round(6)
    array([2.8, 0. ])
    """

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return float(self.alpha), 0.0


class ElasticNet(_PenalisedModel):
    """Minimises ``mean(residual**2) / 2`` plus a mix of the two penalties.

    The penalty is ``alpha * (l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2)``.
    ``tol`` bounds how far the objective may end above its minimum, as a share of it.

    Examples
    --------
    >>> ElasticNet(alpha=0.5).fit([[1], [2], [3], [4]], [4, 7, 10, 13]).coef_.round(3)
    array([2.333])
    """

    _batched = ("alpha", "l1_ratio")

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
    ) -> None:
        super().__init__(
            alpha, fit_intercept=fit_intercept, max_iter=max_iter, tol=tol, device=device
        )
        self.l1_ratio = l1_ratio

    def _check_options(self) -> None:
        super()._check_options()
        check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return float(self.alpha * self.l1_ratio), float(self.alpha * (1 - self.l1_ratio))
