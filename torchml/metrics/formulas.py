"""The metrics on checked float64 tensors.

Rows are the last axis (the one before the classes, for probabilities). Leading axes broadcast,
so truth (F, 1, N) scores predictions (F, H, N). A row of weight zero is padding.
"""

import torch
from torch import Tensor


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(-1) / weights.sum(-1)


def absolute_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return _mean((prediction - truth).abs_(), weights)


def squared_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return _mean((prediction - truth).square_(), weights)


def root_squared_error(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return squared_error(truth, prediction, weights).sqrt()


def r2(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return r2_of_error(squared_error(truth, prediction, weights), truth, weights)


def r2_of_error(error: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    # Measured from one of its own values, a constant target has a variance of exactly zero.
    shifted = truth - truth.gather(-1, weights.argmax(-1, keepdim=True))
    variance = squared_error(shifted, _mean(shifted, weights)[..., None], weights)
    score = torch.where((variance > 0) | error.isnan(), 1 - error / variance, (error == 0).double())
    return score.where((weights > 0).sum(-1) > 1, torch.nan)


def accuracy(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    return _mean((prediction == truth).double(), weights)


def log_loss(truth: Tensor, probabilities: Tensor, weights: Tensor, eps: float = 2**-52) -> Tensor:
    own = truth.long().expand(probabilities.shape[:-1])[..., None]
    return _mean(probabilities.gather(-1, own)[..., 0].clamp(eps, 1 - eps).log_().neg_(), weights)


def roc_auc(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
    """The chance that a row of class 1 outscores one of class 0, with ties as a half."""
    ranked, order = scores.contiguous().sort(-1)
    positive = (truth * weights).expand_as(scores).gather(-1, order)
    negative = ((1 - truth) * weights).expand_as(scores).gather(-1, order)
    before = torch.nn.functional.pad(negative.cumsum(-1), (1, 0))
    below = before.gather(-1, torch.searchsorted(ranked, ranked))
    through = before.gather(-1, torch.searchsorted(ranked, ranked, right=True))
    area = _mean((below + through) / 2, positive) / before[..., -1]
    return area.masked_fill(scores.isnan().any(-1), torch.nan)
