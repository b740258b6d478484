"""Trees, neighbours, perceptrons and k-means, from format 1 to format 2."""

from typing import Any

from torchml.base.serialization.format_1.states import Converters, public_fields, record, with_state
from torchml.base.serialization.objects import StoredEstimator, StoredRecord


def _trees(old: StoredEstimator, name: str = "TreeState", **more: Any) -> StoredEstimator:
    fields = {field: old.attributes[f"_{field}"] for field in ("forest", "baseline", "levels")}
    monotonic = () if old.params.get("monotonic_cst") is None else None
    return with_state(old, name, monotonic=monotonic, **fields, **more)


def _random_forest(old: StoredEstimator) -> StoredEstimator:
    known = old.attributes
    output = known.get("oob_prediction_", known.get("oob_decision_function_"))
    score = known.get("oob_score_")
    return _trees(old, "ForestState", seed=known["_key"], oob_score=score, oob_output=output)


def _quantile_forest(old: StoredEstimator) -> StoredEstimator:
    return _trees(
        old,
        "QuantileForestState",
        seed=old.attributes["_key"],
        targets=old.attributes["_targets"],
        leaf_ranks=old.attributes["_kept"],
        calibration=old.attributes["_calibration"],
    )


def _boosting(old: StoredEstimator) -> StoredEstimator:
    return _trees(old, "BoostingState", log_link=old.attributes.get("_log_link", False))


def _neighbor_index(old: StoredRecord) -> StoredRecord:
    fields = dict(old.fields)
    return record("NeighborIndex", class_count=fields.pop("classes"), **fields)


def _neighbors(old: StoredEstimator) -> StoredEstimator:
    return with_state(old, "NeighborsState", index=old.attributes["_rows"])


def _perceptron(old: StoredEstimator) -> StoredEstimator:
    names = "coefs", "intercepts", "loss_curve", "validation_scores", "best_validation_score"
    activation = old.attributes["_activation"]
    return with_state(old, "PerceptronState", activation=activation, **public_fields(old, *names))


def _k_means(old: StoredEstimator) -> StoredEstimator:
    fields = public_fields(old, "cluster_centers", "labels", "inertia", "n_iter")
    return with_state(old, "KMeansState", **fields)


_PAIRS: Converters = {
    "DecisionTree": _trees,
    "RandomForest": _random_forest,
    "GradientBoosting": _boosting,
    "KNeighbors": _neighbors,
    "MLP": _perceptron,
}
CONVERTERS: Converters = {
    **{stem + kind: own for stem, own in _PAIRS.items() for kind in ("Regressor", "Classifier")},
    "QuantileForestRegressor": _quantile_forest,
    "Remembered": _neighbor_index,
    "KMeans": _k_means,
}
