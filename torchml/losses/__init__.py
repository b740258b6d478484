"""Losses as functions of the raw prediction. They know nothing of the features.

``raw`` is (..., K, N), and ``target`` is (..., N) or (N,). They keep to ``exp``, ``log`` and plain
arithmetic, whose bits do not depend on a value's position in a batch; ``torch.sigmoid``'s do.
"""

from torchml.losses.base import Loss
from torchml.losses.classification import LogisticLoss, SoftmaxLoss
from torchml.losses.custom import CustomLoss
from torchml.losses.ordinal import CumulativeLogitLoss
from torchml.losses.regression import (
    REGRESSION_LOSSES,
    HuberLoss,
    LossOptions,
    QuantileLoss,
    SquaredLoss,
    TweedieLoss,
    regression_loss,
)
from torchml.losses.stacked import StackedLoss, target_for

__all__ = [
    "REGRESSION_LOSSES",
    "CumulativeLogitLoss",
    "CustomLoss",
    "HuberLoss",
    "LogisticLoss",
    "Loss",
    "LossOptions",
    "QuantileLoss",
    "SoftmaxLoss",
    "SquaredLoss",
    "StackedLoss",
    "TweedieLoss",
    "default_loss",
    "regression_loss",
    "target_for",
]


def default_loss(classes: int, portable: bool = False) -> Loss:
    """Log loss for two or more classes, and squared error for none."""
    if not classes:
        return SquaredLoss()
    return LogisticLoss(portable) if classes == 2 else SoftmaxLoss(classes, portable)
