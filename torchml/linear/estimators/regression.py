"""Linear models of squared error, with scikit-learn's objectives."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import pandas as pd
import torch
from sklearn.utils.metaestimators import available_if

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Regressor
from torchml.core.devices import DeviceLike, batch_bytes, resolve_device, slices
from torchml.core.errors import InputError, check_number
from torchml.core.progress import Progress
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy
from torchml.linear.datafits.moments import has_gram, moments_of
from torchml.linear.datafits.sparse import dense_if_small
from torchml.linear.estimators.base import MAX_ITER, TOL
from torchml.linear.estimators.fitted import LinearFits
from torchml.linear.estimators.gradient_descent import SteppedModel, is_stochastic
from torchml.linear.estimators.summary import coefficient_table
from torchml.linear.solvers.least_squares import LeastSquares, least_squares


class _SquaredErrorModel(Regressor, SteppedModel):
    _takes_targets = True
    positive: bool

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """With ``solver="sgd"``, go on learning from one pass through more rows."""
        self._fitting(lambda: self._take_chunk(X, y, sample_weight), X)
        return self

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        is_followed = self.solver == "auto" and self._strengths(1)[0] > 0
        if is_followed and ops.has_paths(resolve_device(self.device)):
            return 16 * width  # only its answer
        return super()._fit_bytes(rows, width, outputs)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> LinearFits:
        if self.solver != "auto":
            return super()._fit_batch(folds, candidates, 0, progress)
        folds = dense_if_small(folds)
        is_direct = not self.positive and not folds[0].is_sparse
        iterated = [
            h for h, model in enumerate(candidates) if not is_direct or any(model._strengths(1))
        ]
        if len(iterated) == len(candidates):
            return self._fit_targets(folds, candidates, progress)
        answers = [
            (found.coef, found.intercept, found.steps, self._kept_for_summary(found))
            for found in (least_squares(rows, self.fit_intercept) for rows in folds)
        ]
        fits = LinearFits.of_single_fits(answers, len(candidates))
        if iterated:
            own = self._fit_targets(folds, [candidates[place] for place in iterated], progress)
            fits.coef[:, iterated], fits.intercept[:, iterated] = own.coef, own.intercept
            fits.steps[:, iterated] = own.steps
        return fits

    def _kept_for_summary(self, found: LeastSquares) -> dict[str, Any]:
        return {}

    def _fit_targets(
        self, folds: Sequence[Rows], candidates: Sequence[Any], progress: Progress
    ) -> LinearFits:
        """Several targets are solved together, as if each were a fold."""
        if folds[0].target.ndim == 1:
            return super()._fit_batch(folds, candidates, 0, progress)
        each = [(rows, place) for rows in folds for place in range(rows.target.shape[1])]
        size = self._fold_bytes(len(folds[0]), folds[0].stored_width)
        parts = []
        for some in slices(len(each), size, batch_bytes(folds[0].target.device)):
            single = [_one_target(rows, place) for rows, place in each[some]]
            parts.append(super()._fit_batch(single, candidates, 0, progress))
        coef, intercept, steps = (
            torch.cat([getattr(part, name) for part in parts]).unflatten(0, (len(folds), -1))
            for name in ("coef", "intercept", "steps")
        )
        coef, intercept = coef[..., 0, :].transpose(1, 2), intercept[..., 0].mT
        return LinearFits(coef, intercept, steps.amax(1), [rows.width for rows in folds])


def _one_target(rows: Rows, place: int) -> Rows:
    """Rows that share with those of the other targets what the features alone decide."""
    if rows.is_sparse or not has_gram(len(rows), rows.width):
        return rows.changed(target=rows.target[:, place], _memo=rows._memo)
    own = rows.changed(target=rows.target[:, place])
    places = rows.target.new_tensor([*range(rows.width), rows.width + place]).long()
    own.remember("moments", partial(moments_of(rows).among, places))
    return own


class LinearRegression(_SquaredErrorModel):
    """Least squares. Where columns depend on each other, the answer of least norm.

    On a large sparse table it is any one of the equally good answers.

    Parameters
    ----------
    positive : bool
        Keep every coefficient at zero or above.
    solver : "auto", "gd" or "sgd"
        "auto" is exact. "gd" is gradient descent on all rows, and "sgd" on mini-batches of
        ``batch_size``. Both record ``loss_curve_``, and stop by ``max_iter`` and ``tol``.
    learning_rate : float, optional
        Their step, on the columns as they are. By default steps are chosen for any scale.

    Examples
    --------
    >>> LinearRegression().fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
    array([2.])
    """

    _errors: Any
    _freedom: int

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        device: DeviceLike = "auto",
        positive: bool = False,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's ``coef``, ``std_err``, ``t``, ``p_value``, ``ci_low`` and ``ci_high``.

        These are the classical ones, for independent errors of one variance. Weights are taken as
        inverse variances. A term that other columns could stand in for gets NaN.

        Examples
        --------
        >>> LinearRegression().fit([[1], [2], [3], [4]], [3, 4, 8, 9]).summary().round(3)
                   coef  std_err      t  p_value  ci_low  ci_high
        intercept   0.5    1.162  0.430    0.709  -4.499    5.499
        x0          2.2    0.424  5.185    0.035   0.375    4.025
        """
        self._check_fitted()
        if not hasattr(self, "_errors"):
            raise InputError(
                "summary() needs a fit on a dense table, with the default solver and without "
                "positive=True."
            )
        names = [column.name for column in self._columns()]
        intercept, coef, errors = map(to_numpy, (self.intercept_, self.coef_, self._errors))
        return coefficient_table(
            names, intercept, coef, errors, self._freedom, self.fit_intercept, level
        )

    def _kept_for_summary(self, found: LeastSquares) -> dict[str, Any]:
        return {"_errors": found.errors, "_freedom": found.freedom}


class _PenalisedModel(_SquaredErrorModel):
    _batched: ClassVar[tuple[str, ...]] = ("alpha",)
    alpha: float

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
        positive: bool = False,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())

    def _check_options(self) -> None:
        super()._check_options()
        check_number("alpha", self.alpha, 0)


class Ridge(_PenalisedModel):
    """Minimises ``sum(residual**2) + alpha * sum(coef**2)``.

    ``tol`` bounds how far the objective may end above its minimum, as a share of it. The other
    parameters are ``LinearRegression``'s.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
    array([1.])
    """

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return 0.0, float(self.alpha) / total_weight


class Lasso(_PenalisedModel):
    """Minimises ``mean(residual**2) / 2 + alpha * sum(abs(coef))``.

    ``tol`` bounds how far the objective may end above its minimum, as a share of it. The other
    parameters are ``LinearRegression``'s.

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
    ``tol`` bounds how far the objective may end above its minimum, as a share of it. The other
    parameters are ``LinearRegression``'s.

    Examples
    --------
    >>> ElasticNet(alpha=0.5).fit([[1], [2], [3], [4]], [4, 7, 10, 13]).coef_.round(3)
    array([2.333])
    """

    _batched = ("alpha", "l1_ratio")
    l1_ratio: float

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
        positive: bool = False,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())

    def _check_options(self) -> None:
        super()._check_options()
        check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return float(self.alpha * self.l1_ratio), float(self.alpha * (1 - self.l1_ratio))
