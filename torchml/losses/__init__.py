"""Losses as functions of the raw prediction. They know nothing of the features.

``raw`` is (..., K, N), and ``target`` is (..., N) or (N,). They keep to ``exp``, ``log`` and plain
arithmetic, whose bits do not depend on a value's place in a batch; ``torch.sigmoid``'s do.
"""

from torchml.losses.base import Loss
from torchml.losses.classification import LogisticLoss, SoftmaxLoss
from torchml.losses.custom import CustomLoss
from torchml.losses.ordinal import CumulativeLogitLoss
from torchml.losses.regression import HuberLoss, PoissonLoss, QuantileLoss, SquaredLoss, TweedieLoss

__all__ = [
    "CumulativeLogitLoss",
    "CustomLoss",
    "HuberLoss",
    "LogisticLoss",
    "Loss",
    "PoissonLoss",
    "QuantileLoss",
    "SoftmaxLoss",
    "SquaredLoss",
    "TweedieLoss",
    "default_loss",
]


def default_loss(classes: int) -> Loss:
    """Log loss for two or more classes, and squared error for none."""
    if not classes:
        return SquaredLoss()
    return LogisticLoss() if classes == 2 else SoftmaxLoss(classes)
