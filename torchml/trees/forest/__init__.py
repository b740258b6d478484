"""Decision trees and random forests: independent trees, whose predictions are averaged."""

from torchml.trees.forest.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from torchml.trees.forest.random_forest import RandomForestClassifier, RandomForestRegressor

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
