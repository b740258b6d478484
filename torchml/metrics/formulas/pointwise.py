"""The metrics on checked float64 tensors. ``tallies`` and ``orderings`` hold more.

Rows are the last axis (the one before the classes, for probabilities). Leading axes broadcast,
so truth (F, 1, N) scores predictions (F, H, N). A row of weight zero is padding.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Formula = Callable[[Tensor, Tensor, Tensor], Tensor]  # of truth, prediction and weights


def mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(-1) / weights.sum(-1)


def mean_of_known(values: Tensor, weights: Tensor) -> Tensor:
    """The mean of the values that have a weight, whatever the others hold."""
    return mean(values.where(weights > 0, 0), weights)


def centred(values: Tensor, weights: Tensor) -> Tensor:
    # Measured from one of its own values, a constant comes out as exactly zero.
    heaviest = weights.argmax(-1, keepdim=True).expand(*values.shape[:-1], 1)
    shifted = values - values.gather(-1, heaviest)
    return shifted - mean(shifted, weights)[..., None]


def absolute_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return mean((prediction - truth).abs_(), weights)


def squared_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return mean((prediction - truth).square_(), weights)


def root_squared_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return squared_error(truth, prediction, weights).sqrt()


def percentage_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return mean((prediction - truth).abs_() / truth.abs().clamp(min=2**-52), weights)


def pinball(truth: Tensor, prediction: Tensor, weights: Tensor, alpha: float = 0.5) -> Tensor:
    shortfall = truth - prediction
    return mean(torch.maximum(alpha * shortfall, (alpha - 1) * shortfall), weights)


def poisson_deviance(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    deviance = 2 * (torch.xlogy(truth, truth / prediction) - truth + prediction)
    return mean_of_known(deviance.where((truth >= 0) & (prediction > 0), torch.nan), weights)


def poisson_explained(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    """D², the share of the mean's deviance that the prediction removes."""
    varies = (centred(truth, weights) * weights).any(-1)
    null = poisson_deviance(truth, mean(truth, weights)[..., None], weights)
    return (1 - poisson_deviance(truth, prediction, weights) / null).where(varies, torch.nan)


def relative_absolute_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    spread = mean(centred(truth, weights).abs_(), weights)
    return _relative(absolute_error(truth, prediction, weights), spread, weights)


def relative_squared_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return share_of_variance(squared_error(truth, prediction, weights), truth, weights)


def share_of_variance(error: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    return _relative(error, mean(centred(truth, weights).square_(), weights), weights)


def _relative(error: Tensor, spread: Tensor, weights: Tensor) -> Tensor:
    share = torch.where((spread != 0) | error.isnan(), error / spread, (error != 0).double())
    return share.where((weights > 0).sum(-1) > 1, torch.nan)


def r2(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return 1 - relative_squared_error(truth, prediction, weights)


def r2_of_error(error: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    return 1 - share_of_variance(error, truth, weights)


def pearson(truth: Tensor, prediction: Tensor, weights: Tensor, flat: float = 0) -> Tensor:
    """A constant prediction scores ``flat``, and a constant truth NaN."""
    left, right = (_within_one(centred(values, weights)) for values in (truth, prediction))
    spread = mean(right.square(), weights).sqrt()
    left = left / mean(left.square(), weights).sqrt()[..., None]
    covariance = mean(left * right, weights)
    return torch.where(spread == 0, covariance + flat, covariance / spread).clamp(-1, 1)


def _within_one(values: Tensor) -> Tensor:
    """Rescaled so that squares neither overflow nor vanish."""
    largest = values.abs().amax(-1, keepdim=True)
    return values / largest.where(largest > 0, 1)


def accuracy(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return mean((prediction == truth).double(), weights)


def log_loss(truth: Tensor, probabilities: Tensor, weights: Tensor, eps: float = 2**-52) -> Tensor:
    own = truth.long().expand(probabilities.shape[:-1])[..., None]
    return mean(probabilities.gather(-1, own)[..., 0].clamp(eps, 1 - eps).log_().neg_(), weights)


def brier(
    truth: Tensor, probabilities: Tensor, weights: Tensor, half: bool | None = None
) -> Tensor:
    """By default the sum over two classes is halved, which leaves the error of either."""
    classes = torch.arange(probabilities.shape[-1], device=truth.device)
    errors = (probabilities - (truth[..., None] == classes).double()).square_().sum(-1)
    return mean(errors, weights) / (2 if half or (half is None and len(classes) == 2) else 1)
