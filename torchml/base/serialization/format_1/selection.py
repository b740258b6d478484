"""Searches and ensembles, from format 1 to format 2."""

from typing import Any

from torchml.base.serialization.format_1.states import Converters, public_fields, with_state
from torchml.base.serialization.objects import StoredEstimator


def _ensemble(old: StoredEstimator, state: str, **fields: Any) -> StoredEstimator:
    return with_state(old, state, column_names=old.attributes.get("feature_names_in_"), **fields)


def _search(old: StoredEstimator) -> StoredEstimator:
    best = "best_index", "best_score", "best_params", "best_estimator", "refit_time"
    return with_state(old, "SearchState", **public_fields(old, "cv_results", "n_splits", *best))


def _bagging(old: StoredEstimator) -> StoredEstimator:
    had = old.attributes
    return _ensemble(
        old,
        "BaggingState",
        bags=had["_bags"],
        oob_output=had.get("oob_prediction_", had.get("oob_decision_function_")),
        **public_fields(old, "estimator", "estimators", "estimators_features", "oob_score"),
    )


def _stacking(old: StoredEstimator) -> StoredEstimator:
    return _ensemble(
        old,
        "StackingState",
        names=old.attributes["_names"],
        classes=old.attributes["_classes"],
        **public_fields(old, "estimators", "stack_method", "final_estimator"),
    )


def _conformal(old: StoredEstimator) -> StoredEstimator:
    fields = public_fields(old, "estimator", "residuals")
    return _ensemble(old, "ConformalState", weights=old.attributes["_weights"], **fields)


CONVERTERS: Converters = {
    **dict.fromkeys(["GridSearchCV", "RandomizedSearchCV"], _search),
    **dict.fromkeys(["BaggingRegressor", "BaggingClassifier"], _bagging),
    **dict.fromkeys(["StackingRegressor", "StackingClassifier"], _stacking),
    "ConformalRegressor": _conformal,
}
