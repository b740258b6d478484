"""Scores of predictions, with scikit-learn's names and argument order.

Each takes lists, arrays, series or tensors, and computes on the device of the predictions.
Predictions may have leading axes, which are scored as a batch. Tensors in give a tensor out.
"""

from torchml.metrics.classification import accuracy_score, log_loss, roc_auc_score
from torchml.metrics.regression import (
    mean_absolute_error,
    mean_squared_error,
    r2_score,
    root_mean_squared_error,
)

__all__ = [
    "accuracy_score",
    "log_loss",
    "mean_absolute_error",
    "mean_squared_error",
    "r2_score",
    "roc_auc_score",
    "root_mean_squared_error",
]
