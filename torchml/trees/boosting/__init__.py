"""Histogram gradient boosting."""

from torchml.trees.boosting.classifier import GradientBoostingClassifier
from torchml.trees.boosting.regressor import GradientBoostingRegressor

__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
