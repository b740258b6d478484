"""Correlations of numeric targets with their predictions."""

from typing import Any

import torch
from torch import Tensor

from torchml.metrics.formulas import pointwise, rank_based
from torchml.metrics.targets import Targets
from torchml.metrics.validation import warn_undefined


def pearson_correlation(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """``cov(y_true, y_pred) / (std(y_true) * std(y_pred))``, from -1 to 1 (best).

    Use it when predictions need only follow the target along a straight line, whatever their
    offset and scale. If either is constant, it is NaN with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,) or (N, K)
        The true values of one target, or of several.
    y_pred : array-like of shape (..., N) or (..., N, K)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    multioutput : {"uniform_average", "raw_values", "variance_weighted"} or array-like of shape (K,)
        The mean over the targets (the default), each target's score, or a weighted mean.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(pearson_correlation([1, 2, 3], [10, 30, 20]), 4)
    0.5
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    return targets.result(
        _warned_if_undefined(targets.score(pointwise.pearson, if_constant=torch.nan)), multioutput
    )


def spearman_correlation(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The Pearson correlation of the ranks, from -1 to 1 (best). Ties share their mean rank.

    Use it when only the order matters. Weights act as repeated rows. If either input is
    constant, it is NaN with a warning.

    Parameters
    ----------
    y_true : array-like of shape (N,) or (N, K)
        The true values of one target, or of several.
    y_pred : array-like of shape (..., N) or (..., N, K)
        The predictions. Leading axes are scored as a batch.
    sample_weight : array-like of shape (N,), default=None
        The weight of each row.
    multioutput : {"uniform_average", "raw_values", "variance_weighted"} or array-like of shape (K,)
        The mean over the targets (the default), each target's score, or a weighted mean.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(spearman_correlation([1, 2, 3], [1, 10, 1000]), 4)
    1.0
    """
    targets = Targets.read(y_true, y_pred, sample_weight)
    return targets.result(
        _warned_if_undefined(targets.score(rank_based.spearman, if_constant=torch.nan)), multioutput
    )


def _warned_if_undefined(score: Tensor) -> Tensor:
    warn_undefined(
        score.isnan(), "The correlation is not defined: an input is constant, or holds NaN."
    )
    return score
