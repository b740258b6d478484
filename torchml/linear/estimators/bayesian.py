"""Ridge whose strength, and the noise, are those that make the data likeliest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Regressor
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike
from torchml.core.errors import check_number
from torchml.core.progress import Progress
from torchml.core.tensors import like_input, stack_padded, to_tensor
from torchml.linear.estimators.base import LinearModel
from torchml.linear.estimators.fitted import LinearFits
from torchml.linear.solvers.ridge_svd import Spectrum

_PRIORS = ("alpha_1", "alpha_2", "lambda_1", "lambda_2")
_STEPS_PER_CHECK = 5
_STRONGEST_START = 1e3  # the first penalty, over the most that the data curve


class BayesianRidge(Regressor, LinearModel):
    """Linear regression with a normal prior on the coefficients, and error bars on predictions.

    The precisions of the noise, ``alpha_``, and of the coefficients, ``lambda_``, follow MacKay's
    updates under gamma priors with shapes ``alpha_1`` and ``lambda_1`` and rates ``alpha_2`` and
    ``lambda_2``. They end at ``max_iter``, or when their ratio changes by under the share ``tol``.

    Examples
    --------
    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [0.1, 0.9, 2.1, 2.9])
    >>> [part.round(2) for part in model.predict([[9]], return_std=True)]
    [array([8.68]), array([0.36])]
    """

    _takes_sparse = False
    _batched = _PRIORS
    alpha_: float
    lambda_: float
    X_offset_: Any
    _axes: Any  # (R, D) the directions of which the data say something
    _variances: Any  # (R,) of the coefficients along them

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
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predicted value of each row, and with ``return_std`` its standard deviation too."""
        mean = super().predict(X)
        return (mean, as_output(self._apply(self._deviation, X), X)) if return_std else mean

    @property
    def sigma_(self) -> Any:
        """The covariance (D, D) of the coefficients."""
        self._check_fitted()
        axes, variances = (torch.as_tensor(own) for own in (self._axes, self._variances))
        unseen = torch.eye(axes.shape[1], dtype=axes.dtype, device=axes.device) - axes.T @ axes
        unseen *= len(axes) < axes.shape[1]
        return like_input((axes.T * variances) @ axes + unseen / self.lambda_, self._axes)

    def _deviation(self, features: Tensor) -> Tensor:
        mean, axes, variances = (
            to_tensor(own, features.device, torch.float64)
            for own in (self.X_offset_, self._axes, self._variances)
        )
        centred = features - mean
        along = centred @ axes.T
        variance = along.square() @ variances + 1 / self.alpha_
        if len(axes) < axes.shape[1]:
            variance += (centred - along @ axes).square().sum(1) / self.lambda_
        return variance.sqrt()

    def _check_options(self) -> None:
        super()._check_options()
        for name in _PRIORS:
            check_number(name, getattr(self, name), 0)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> LinearFits:
        spectra = [Spectrum.of(rows, self.fit_intercept) for rows in folds]
        totals = torch.stack([rows.weights.sum() for rows in folds])[:, None]
        priors = totals.new_tensor([[getattr(m, name) for m in candidates] for name in _PRIORS])
        noise, prior, steps = _precisions(spectra, totals, priors, *self._limits())
        found = [own.ridge(ratio) for own, ratio in zip(spectra, prior / noise, strict=True)]
        extras = {}
        precisions = torch.stack([noise, prior], 2).tolist()
        for fold, place in np.ndindex(*noise.shape):
            own, (alpha, lambda_) = spectra[fold], precisions[fold][place]
            extras[fold, place] = {
                "alpha_": alpha,
                "lambda_": lambda_,
                "X_offset_": own.mean,
                "_axes": own.right,
                "_variances": 1 / (alpha * own.values**2 + lambda_),
            }
        coef, intercept = map(stack_padded, zip(*found, strict=True))
        return LinearFits(coef, intercept, steps, [rows.width for rows in folds], extras=extras)


def _precisions(
    spectra: list[Spectrum], totals: Tensor, priors: Tensor, tol: float, most: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the noise and of the coefficients (F, H), and the steps taken."""
    values = stack_padded([own.values**2 for own in spectra])[:, None]
    along = stack_padded([own.along[0] ** 2 for own in spectra])[:, None]
    rest = torch.stack([own.rest for own in spectra])
    alpha_1, alpha_2, lambda_1, lambda_2 = 2 * priors
    noise = (1 / ((rest + along.sum(2)) / totals + 2**-52)).expand(-1, len(alpha_1))
    # On a very large target a prior of 1 would drown the data, and the updates would stay there.
    largest = torch.nn.functional.pad(values, (0, 1)).amax(2)
    prior = (_STRONGEST_START * largest * noise).clamp(max=1).where(largest > 0, 1)
    steps = torch.zeros_like(noise).long()
    going = steps == 0
    for step in range(1, most + 1):
        ratio = (prior / noise)[..., None]
        kept, given_up = values / (values + ratio), ratio / (values + ratio)
        used, size = kept.sum(2), (along * kept / (values + ratio)).sum(2)
        error = rest + (along * given_up**2).sum(2)
        prior = _bounded((used + lambda_1) / (size + lambda_2)).where(going, prior)
        freedom = (totals - used).clamp_(min=0)
        noise = _bounded((freedom + alpha_1) / (error + alpha_2)).where(going, noise)
        steps += going
        going &= (prior / noise - ratio[..., 0]).abs() > tol * ratio[..., 0]
        if step % _STEPS_PER_CHECK == 0 and not going.any():
            break
    return noise, prior, steps


def _bounded(precision: Tensor) -> Tensor:
    """With flat priors, an exact fit or a useless one would drive a precision to infinity."""
    return precision.nan_to_num(1).clamp(1e-100, 1e100)
