"""Ridge whose strength, and the noise, are those that make the data likeliest."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.estimators.batch import Batch
from torchml.base.estimators.state import Learned, fitted_state
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike
from torchml.core.errors import check_number
from torchml.core.progress import Steps, rescaled
from torchml.core.tensors import like_input, stack_padded, to_tensor
from torchml.linear.estimators.base import LinearRegressor
from torchml.linear.estimators.fitted import LinearFits, LinearState, StateFactory
from torchml.linear.solvers.evidence import maximise_evidence
from torchml.linear.solvers.ridge_svd import RidgeSVD

_PRIORS = ("alpha_1", "alpha_2", "lambda_1", "lambda_2")


@fitted_state
class BayesianRidgeState(LinearState):
    """The posterior of the coefficients. R is the rank of the features."""

    noise_precision: float
    weight_precision: float
    X_offset: Any  # (D,)
    axes: Any  # (R, D) the directions of which the data say something
    variances: Any  # (R,) of the coefficients along them
    scores: Any = None  # (steps + 1,)

    @property
    def sigma(self) -> Any:
        """The covariance (D, D) of the coefficients."""
        axes, variances = torch.as_tensor(self.axes), torch.as_tensor(self.variances)
        unseen = torch.eye(axes.shape[1], dtype=axes.dtype, device=axes.device) - axes.T @ axes
        unseen *= len(axes) < axes.shape[1]
        return like_input((axes.T * variances) @ axes + unseen / self.weight_precision, self.axes)

    def predictive_std(self, features: Tensor) -> Tensor:
        """The standard deviation (N,) of each row's prediction, with that of the noise."""
        mean, axes, variances = (
            to_tensor(values, features.device, torch.float64)
            for values in (self.X_offset, self.axes, self.variances)
        )
        centred = features - mean
        projections = centred @ axes.T
        variance = projections.square() @ variances + 1 / self.noise_precision
        if len(axes) < axes.shape[1]:
            variance += (centred - projections @ axes).square().sum(1) / self.weight_precision
        return variance.sqrt()


class BayesianRidge(LinearRegressor):
    """Linear regression with a normal prior on the coefficients, and error bars on predictions.

    The precisions of the noise and of the coefficients maximise the evidence, by MacKay's updates
    under gamma priors.

    Parameters
    ----------
    max_iter : int, default=300
        The most updates. Reaching it ends the fit without a warning.
    tol : float, default=1e-6
        The updates end when the ratio of the precisions changes by under this share.
    alpha_1 : float, default=1e-6
        The shape of the gamma prior on the noise's precision.
    alpha_2 : float, default=1e-6
        The rate of the gamma prior on the noise's precision.
    lambda_1 : float, default=1e-6
        The shape of the gamma prior on the coefficients' precision.
    lambda_2 : float, default=1e-6
        The rate of the gamma prior on the coefficients' precision.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    alpha_init : float, default=None
        The first precision of the noise. None is one over the target's variance.
    lambda_init : float, default=None
        The first precision of the coefficients. None is 1, or less for a very large target.
    compute_score : bool, default=False
        Whether to keep ``scores_``.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    copy_X : bool, default=True
        Ignored: ``X`` is never changed.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean of the coefficients.
    intercept_ : float
        The constant term, which is 0 without ``fit_intercept``.
    alpha_ : float
        The precision of the noise.
    lambda_ : float
        The precision of the coefficients' prior.
    sigma_ : ndarray of shape (n_features, n_features)
        The posterior covariance of the coefficients.
    X_offset_ : ndarray of shape (n_features,)
        The mean of each feature, or zeros without ``fit_intercept``.
    scores_ : ndarray of shape (n_iter_ + 1,)
        With ``compute_score``, the log of the evidence at the start and after each update.
    n_iter_ : int
        The updates that were made.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [0.1, 0.9, 2.1, 2.9])
    >>> [part.round(2) for part in model.predict([[9]], return_std=True)]
    [array([8.68]), array([0.36])]
    """

    _takes_sparse = False
    _batched = _PRIORS
    _ignored = ("copy_X",)
    alpha_init: float | None
    lambda_init: float | None
    compute_score: bool
    state_: BayesianRidgeState
    alpha_ = Learned[float]("noise_precision")
    lambda_ = Learned[float]("weight_precision")
    scores_ = Learned[Any]()
    sigma_ = Learned[Any]()
    X_offset_ = Learned[Any]()

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float = 1e-6,
        alpha_1: float = 1e-6,
        alpha_2: float = 1e-6,
        lambda_1: float = 1e-6,
        lambda_2: float = 1e-6,
        fit_intercept: bool = True,
        device: DeviceLike = "auto",
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        verbose: int = 0,
        copy_X: bool = True,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predicted value of each row.

        Parameters
        ----------
        return_std : bool, default=False
            Whether to return each prediction's standard deviation too, as a second array.
        """
        mean = super().predict(X)
        if not return_std:
            return mean
        return mean, as_output(self._apply(self.state_.predictive_std, X), X)

    def _check_options(self) -> None:
        super()._check_options()
        for name in _PRIORS:
            check_number(name, getattr(self, name), 0)
        for name in ("alpha_init", "lambda_init"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, ends="()")

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        svds = []
        for rows in batch.folds:
            svds.append(RidgeSVD.of(rows, self.fit_intercept))
            yield len(svds) / len(batch.folds)
        totals = torch.stack([rows.weights.sum() for rows in batch.folds])[:, None]
        priors = totals.new_tensor(
            [[getattr(m, name) for m in batch.candidates] for name in _PRIORS]
        )
        first = self.alpha_init, self.lambda_init
        updates = maximise_evidence(
            svds, totals, priors, self._solver_options(), first, self.compute_score
        )
        # They are quick beside the SVDs.
        noise, prior, n_iter, scores = yield from rescaled(updates, 1, 0)
        factories: dict[tuple[int, int], StateFactory] = {}
        precisions = torch.stack([noise, prior], 2).tolist()
        for fold, candidate in np.ndindex(*noise.shape):
            svd, (alpha, lambda_) = svds[fold], precisions[fold][candidate]
            curve = None
            if scores is not None:
                curve = scores[: int(n_iter[fold, candidate]) + 1, fold, candidate].clone()
            factories[fold, candidate] = partial(
                BayesianRidgeState,
                noise_precision=alpha,
                weight_precision=lambda_,
                X_offset=svd.mean,
                scores=curve,
                axes=svd.right,
                variances=1 / (alpha * svd.values**2 + lambda_),
            )
        ridges = [svd.ridge(ratio) for svd, ratio in zip(svds, prior / noise, strict=True)]
        coef, intercept = map(stack_padded, zip(*ridges, strict=True))
        return LinearFits(coef, intercept, n_iter, batch.folds, factories=factories)
