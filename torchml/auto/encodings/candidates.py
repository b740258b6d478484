"""The models on which encodings are compared. Every encoding gets the same grid."""

from typing import Any

import numpy as np

from torchml.auto.search.encoders import native_places, search_behind
from torchml.base.batches import Search
from torchml.base.problem import Problem
from torchml.linear.estimators.logistic import LogisticRegression
from torchml.linear.estimators.regression import Ridge
from torchml.neighbors.models import KNeighborsClassifier, KNeighborsRegressor
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.trees.boosting import GradientBoostingClassifier, GradientBoostingRegressor

ENCODINGS = ("one-hot", "ordinal", "target", "svd", "neural", "native")
MODELS = ("linear", "boosting", "knn")
EFFORT = {"linear": 2, "boosting": 5, "knn": 1}


def search_for(name: str, encoder: TableEncoder, problem: Problem) -> Search:
    assert problem.target is not None
    classify, rows = bool(problem.target.class_count), min(len(s[0]) for s in problem.splits)
    unit = 1 if problem.weights is None else float(problem.weights.mean())
    model: Any
    grid: dict[str, list[Any]] | list[dict[str, list[Any]]]
    if name == "linear":
        strengths = unit * np.geomspace(rows, 0.1, 13)
        model = LogisticRegression(tol=1e-4) if classify else Ridge(tol=1e-4)
        grid = {"C": list(1 / strengths)} if classify else {"alpha": list(strengths)}
    elif name == "knn":
        model = KNeighborsClassifier() if classify else KNeighborsRegressor()
        counts = [count for count in (1, 3, 5, 10, 20, 35, 50, 100, 200) if count <= rows]
        grid = {"n_neighbors": counts, "weights": ["uniform", "distance"]}
    else:
        # Best leaf first, since a tree needs a long branch to pick out levels one by one.
        model = (GradientBoostingClassifier if classify else GradientBoostingRegressor)(
            max_depth=None,
            l2_regularization=10 * unit,
            early_stopping=False,
            categorical_features=native_places(encoder),
            random_state=encoder.random_state,
        )
        # Wide one-hot rows need the large, quick trees.
        rounds = [3, 6, 12, 25, 50, 75, 100, 150, 200]
        grid = [
            {"max_leaf_nodes": [leaves], "learning_rate": [rate], "n_estimators": rounds[:count]}
            for leaves, rate, count in ((4, 0.2, 9), (32, 0.15, 9), (128, 0.3, 7))
        ]
    return search_behind(encoder, model, grid)
