"""Formulas that are weighted means over rows: errors, correlations and probability losses."""

from collections.abc import Callable

import torch
from torch import Tensor

Formula = Callable[[Tensor, Tensor, Tensor], Tensor]  # of truth, prediction and weights

EPSILON = torch.finfo(torch.float64).eps


def mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean over the last axis."""
    return (values * weights).sum(-1) / weights.sum(-1)


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean of the values that have a weight, whatever the others hold."""
    return mean(values.where(weights > 0, 0), weights)


def centred(values: Tensor, weights: Tensor) -> Tensor:
    """``values`` less their weighted mean."""
    # Measured from one of its own values, a constant comes out as exactly zero.
    heaviest = weights.argmax(-1, keepdim=True).expand(*values.shape[:-1], 1)
    shifted = values - values.gather(-1, heaviest)
    return shifted - mean(shifted, weights)[..., None]


def variance(values: Tensor, weights: Tensor) -> Tensor:
    return mean(centred(values, weights).square_(), weights)


def absolute_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return mean((prediction - truth).abs_(), weights)


def squared_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return mean((prediction - truth).square_(), weights)


def root_squared_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return squared_error(truth, prediction, weights).sqrt()


def percentage_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return mean((prediction - truth).abs_() / truth.abs().clamp(min=EPSILON), weights)


def pinball(truth: Tensor, prediction: Tensor, weights: Tensor, alpha: float = 0.5) -> Tensor:
    shortfall = truth - prediction
    return mean(torch.maximum(alpha * shortfall, (alpha - 1) * shortfall), weights)


def tweedie_domain(truth: Tensor, prediction: Tensor, power: float) -> tuple[Tensor, Tensor]:
    """Where the truth, and where the prediction, lies outside the domain of the deviance."""
    return (
        truth <= 0 if power >= 2 else (truth < 0) & (power >= 1),
        (prediction <= 0) & (power != 0),
    )


def tweedie_deviance(truth: Tensor, prediction: Tensor, weights: Tensor, power: float) -> Tensor:
    """The mean deviance when the variance grows as ``mean ** power``. NaN outside its domain."""
    if power == 0:
        return squared_error(truth, prediction, weights)
    if power == 1:
        half = torch.xlogy(truth, truth / prediction) - truth + prediction
    elif power == 2:
        half = (prediction / truth).log_() + truth / prediction - 1
    else:
        saturated = truth.clamp(min=0) ** (2 - power) / ((1 - power) * (2 - power))
        lowered = prediction.log().mul_(1 - power).exp_()  # several times as fast as a power
        half = torch.add(truth / (power - 1), prediction, alpha=1 / (2 - power))
        half = half.mul_(lowered).add_(saturated)
    outside = torch.logical_or(*tweedie_domain(truth, prediction, power))
    return 2 * masked_mean(half.masked_fill_(outside, torch.nan), weights)


def d2_tweedie(truth: Tensor, prediction: Tensor, weights: Tensor, power: float) -> Tensor:
    """D², the share of the mean's deviance that the prediction removes."""
    varies = (centred(truth, weights) * weights).any(-1)
    null = tweedie_deviance(truth, mean(truth, weights)[..., None], weights, power)
    return (1 - tweedie_deviance(truth, prediction, weights, power) / null).where(varies, torch.nan)


def poisson_deviance(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return tweedie_deviance(truth, prediction, weights, 1)


def d2_poisson(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return d2_tweedie(truth, prediction, weights, 1)


def relative_absolute_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    spread = mean(centred(truth, weights).abs_(), weights)
    return _relative(absolute_error(truth, prediction, weights), spread, weights)


def relative_squared_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return share_of_variance(squared_error(truth, prediction, weights), truth, weights)


def share_of_variance(error: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """A mean squared ``error`` divided by the variance of the truth."""
    return _relative(error, variance(truth, weights), weights)


def _relative(error: Tensor, spread: Tensor, weights: Tensor) -> Tensor:
    """``error / spread``. Without spread it is 0 if exact and else 1; for one row, NaN."""
    share = torch.where((spread != 0) | error.isnan(), error / spread, (error != 0).double())
    return share.where((weights > 0).sum(-1) > 1, torch.nan)


def r2(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return 1 - relative_squared_error(truth, prediction, weights)


def r2_of_error(error: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """R² from the mean squared ``error``."""
    return 1 - share_of_variance(error, truth, weights)


def pearson(truth: Tensor, prediction: Tensor, weights: Tensor, if_constant: float = 0) -> Tensor:
    """The correlation: ``if_constant`` for a constant prediction, and NaN for a constant truth."""
    left, right = (_rescaled(centred(values, weights)) for values in (truth, prediction))
    spread = mean(right.square(), weights).sqrt()
    left = left / mean(left.square(), weights).sqrt()[..., None]
    covariance = mean(left * right, weights)
    return torch.where(spread == 0, covariance + if_constant, covariance / spread).clamp(-1, 1)


def _rescaled(values: Tensor) -> Tensor:
    """Rescaled so that squares neither overflow nor vanish."""
    largest = values.abs().amax(-1, keepdim=True)
    return values / largest.where(largest > 0, 1)


def accuracy(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return mean((prediction == truth).double(), weights)


def log_loss(truth: Tensor, probabilities: Tensor, weights: Tensor, eps: float = EPSILON) -> Tensor:
    true_class = truth.long().expand(probabilities.shape[:-1])[..., None]
    return mean(
        probabilities.gather(-1, true_class)[..., 0].clamp(eps, 1 - eps).log_().neg_(), weights
    )


def brier(
    truth: Tensor, probabilities: Tensor, weights: Tensor, half: bool | None = None
) -> Tensor:
    """The Brier score, which by default is halved for two classes."""
    classes = torch.arange(probabilities.shape[-1], device=truth.device)
    errors = (probabilities - (truth[..., None] == classes).double()).square_().sum(-1)
    return mean(errors, weights) / (2 if half or (half is None and len(classes) == 2) else 1)
