"""Linear models of squared error, with scikit-learn's objectives."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, ClassVar, Self

import pandas as pd
import torch
from sklearn.utils.metaestimators import available_if

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.state import state_of
from torchml.core.devices import DeviceLike, batch_bytes, resolve_device, slices
from torchml.core.errors import InputError, check_number
from torchml.core.progress import Steps, rescaled
from torchml.core.random import RandomState
from torchml.linear.datafits.moments import has_gram, moments_of
from torchml.linear.datafits.sparse import dense_if_small
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearRegressor
from torchml.linear.estimators.fitted import LinearFits
from torchml.linear.estimators.gradient_descent import GradientDescentModel, is_stochastic
from torchml.linear.estimators.summary import LeastSquaresState
from torchml.linear.solvers.least_squares import least_squares


class _SquaredErrorModel(LinearRegressor, GradientDescentModel):
    _takes_targets = _batches_targets = True
    positive: bool

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """With ``solver="sgd"``, go on learning from one epoch on more rows."""
        self._fitting(lambda: self._partial_fit(X, y, sample_weight), X)
        return self

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        is_on_path = self.solver == "auto" and self._strengths(1)[0] > 0
        if is_on_path and ops.has_paths(resolve_device(self.device)):
            return 16 * width * outputs  # only its answer
        return super()._fit_bytes(rows, width, outputs)

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        if self.solver != "auto":
            return (yield from super()._fit_batch(batch))
        batch = replace(batch, folds=dense_if_small(batch.folds))
        is_direct = not self.positive and not batch.folds[0].is_sparse
        iterated = [
            h
            for h, model in enumerate(batch.candidates)
            if not is_direct or any(model._strengths(1))
        ]
        if len(iterated) == len(batch.candidates):
            return (yield from self._fit_iteratively(batch))
        share = 1 / (len(iterated) + 1)
        fits = yield from rescaled(self._fit_least_squares(batch), 0, share)
        if iterated:
            others = Batch(batch.folds, [batch.candidates[h] for h in iterated])
            found = yield from rescaled(self._fit_iteratively(others), share, 1 - share)
            fits.coef[:, iterated], fits.intercept[:, iterated] = found.coef, found.intercept
            fits.n_iter[:, iterated] = found.n_iter
            for at in product(range(len(batch.folds)), iterated):
                del fits.factories[at]
        return fits

    def _fit_least_squares(self, batch: Batch) -> Steps[LinearFits]:
        fits = []
        for rows in batch.folds:
            fit = least_squares(rows, self.fit_intercept)
            state = partial(
                LeastSquaresState,
                standard_errors=fit.standard_errors,
                degrees_of_freedom=fit.degrees_of_freedom,
            )
            fits.append((fit.coef, fit.intercept, fit.n_iter, state))
            yield len(fits) / len(batch.folds)
        return LinearFits.of_single_fits(batch, fits)

    def _fit_iteratively(self, batch: Batch) -> Steps[LinearFits]:
        """Fit by the batched solver. Several targets go together, as if each were a fold."""
        folds, parts = batch.folds, []
        if folds[0].target.ndim == 1:
            return (yield from super()._fit_batch(batch))
        pairs = list(product(folds, range(folds[0].target.shape[1])))
        size = self._fold_bytes(len(folds[0]), folds[0].stored_width)
        for some in slices(len(pairs), size, batch_bytes(folds[0].target.device)):
            single = Batch([_one_target(*pair) for pair in pairs[some]], batch.candidates)
            span = some.start / len(pairs), len(single.folds) / len(pairs)
            fits = yield from rescaled(super()._fit_batch(single), *span)
            parts.append((fits.coef[:, :, 0], fits.intercept[..., 0], fits.n_iter))
        coef, intercept, n_iter = (
            torch.cat(part).unflatten(0, (len(folds), -1)) for part in zip(*parts, strict=True)
        )
        return LinearFits(coef.transpose(1, 2), intercept.mT, n_iter.amax(1), folds)


def _one_target(rows: Rows, target: int) -> Rows:
    """Rows that share with those of the other targets what the features alone decide."""
    if rows.is_sparse or not has_gram(len(rows), rows.width):
        return rows.with_target(rows.target[:, target])
    single = rows.changed(target=rows.target[:, target])
    indices = rows.target.new_tensor([*range(rows.width), rows.width + target]).long()
    single.remember("moments", partial(moments_of(rows).select, indices))
    return single


class LinearRegression(_SquaredErrorModel):
    """Ordinary least squares.

    Where columns depend on each other, it gives the solution of minimum norm. On a large sparse
    table it gives any one of the equally good solutions.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" chooses an exact method. "gd" is gradient descent on all rows. "sgd" steps on mini-
        batches, counts epochs in ``max_iter``, and allows ``partial_fit``.
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    loss_curve_ : list of float
        The objective after each step of "gd" or each epoch of "sgd". Only those solvers give it.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> LinearRegression().fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
    array([2.])
    """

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

        Parameters
        ----------
        level : float, default=0.95
            The confidence of the interval from ``ci_low`` to ``ci_high``.

        Examples
        --------
        >>> LinearRegression().fit([[1], [2], [3], [4]], [3, 4, 8, 9]).summary().round(3)
                   coef  std_err      t  p_value  ci_low  ci_high
        intercept   0.5    1.162  0.430    0.709  -4.499    5.499
        x0          2.2    0.424  5.185    0.035   0.375    4.025
        """
        if not isinstance(state := state_of(self), LeastSquaresState):
            raise InputError(
                "summary() needs a fit on a dense table, with the default solver and without "
                "positive=True."
            )
        return state.summary(self.fit_intercept, level)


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
    """Least squares with an L2 penalty, which shrinks all coefficients.

    It minimises ``sum(residual**2) + alpha * sum(coef**2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 gives ordinary least squares.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" chooses an exact method. "gd" is gradient descent on all rows. "sgd" steps on mini-
        batches, counts epochs in ``max_iter``, and allows ``partial_fit``.
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    loss_curve_ : list of float
        The objective after each step of "gd" or each epoch of "sgd". Only those solvers give it.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
    array([1.])
    """

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return 0.0, float(self.alpha) / total_weight


class Lasso(_PenalisedModel):
    """Least squares with an L1 penalty, which sets some coefficients to zero.

    It minimises ``mean(residual**2) / 2 + alpha * sum(abs(coef))``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. A greater one keeps fewer features.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" chooses an exact method. "gd" is gradient descent on all rows. "sgd" steps on mini-
        batches, counts epochs in ``max_iter``, and allows ``partial_fit``.
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    loss_curve_ : list of float
        The objective after each step of "gd" or each epoch of "sgd". Only those solvers give it.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> Lasso(alpha=0.25).fit([[1, 0], [2, 0], [3, 0], [4, 0]], [4, 7, 10, 13]).coef_.round(6)
    array([2.8, 0. ])
    """

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return float(self.alpha), 0.0


class ElasticNet(_PenalisedModel):
    """Least squares with a mix of the L1 and L2 penalties.

    It minimises ``mean(residual**2) / 2`` plus
    ``alpha * (l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the two penalties together.
    l1_ratio : float, default=0.5
        The share of the L1 penalty, from 0 to 1. 1 gives the lasso.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" chooses an exact method. "gd" is gradient descent on all rows. "sgd" steps on mini-
        batches, counts epochs in ``max_iter``, and allows ``partial_fit``.
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    loss_curve_ : list of float
        The objective after each step of "gd" or each epoch of "sgd". Only those solvers give it.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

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
