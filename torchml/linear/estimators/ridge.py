"""Ridge regression."""

import math
from copy import copy
from typing import Any

import numpy as np
import torch

from torchml.base.estimators.batch import Batch
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_number
from torchml.core.progress import Steps, rescaled
from torchml.core.random import RandomState
from torchml.core.tensors import to_numpy
from torchml.linear.estimators.base import MAX_ITER, TOL
from torchml.linear.estimators.fitted import LinearFits
from torchml.linear.estimators.squared_error import SquaredErrorModel, one_target


class Ridge(SquaredErrorModel):
    """Least squares with an L2 penalty, which shrinks all coefficients.

    It minimises ``sum(residual**2) + alpha * sum(coef**2)``.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty, or one for each target. 0 gives ordinary least squares.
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
        scikit-learn's names, such as "cholesky" and "sag", all mean "auto".
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.
    warm_start : bool, default=False
        Whether a fit starts from the coefficients of the one before.
    copy_X : bool, default=True
        Ignored: ``X`` is never changed.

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
    coef_curve_ : ndarray of shape (n_steps, *coef_.shape)
        The coefficients after each of those steps, for as many as 2¹⁹ numbers can hold.
    intercept_curve_ : ndarray of shape (n_steps, *intercept_.shape)
        The intercept after each of those steps.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
    array([1.])
    """

    _exact_solvers = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
    _batched = ("alpha",)
    _ignored = ("copy_X",)
    alpha: Any

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int | None = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
        positive: bool = False,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
        warm_start: bool = False,
        copy_X: bool = True,
    ) -> None:
        self._keep(locals())

    def _alphas(self) -> list[Any]:
        return [self.alpha] if np.isscalar(self.alpha) else to_numpy(self.alpha).ravel().tolist()

    def _check_options(self) -> None:
        super()._check_options()
        for alpha in self._alphas() or [self.alpha]:
            check_number("alpha", alpha, 0)

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return 0.0, float(self._alphas()[0]) / total_weight

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        alphas = [model._alphas() for model in batch.candidates]
        count = math.prod(batch.folds[0].target.shape[1:])
        if wrong := {len(own) for own in alphas} - {1, count}:
            raise InputError(
                f"alpha has {min(wrong)} values. Give one, or as many as y has targets: {count}."
            )
        if self._descends or all(len(own) == 1 for own in alphas):
            return (yield from super()._fit_batch(batch))
        parts = []
        for target in range(count):
            models = [
                copy(model).set_params(alpha=own[target % len(own)])
                for model, own in zip(batch.candidates, alphas, strict=True)
            ]
            single = Batch([one_target(rows, target) for rows in batch.folds], models)
            fits = yield from rescaled(super()._fit_batch(single), target / count, 1 / count)
            parts.append((fits.coef, fits.intercept, fits.n_iter[..., None]))
        coef, intercept, n_iter = (torch.cat(part, dim=2) for part in zip(*parts, strict=True))
        return LinearFits(coef, intercept, n_iter.amax(2), batch.folds)
