"""Histogram gradient boosting."""

from torchml.trees.boosting.estimators import GradientBoostingClassifier, GradientBoostingRegressor

__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
