"""The linear models, from format 1 to format 2."""

from typing import Any

import numpy as np

from torchml.base.serialization.format_1.states import Converters, public_fields, record, with_state
from torchml.base.serialization.objects import StoredEstimator


def _linear(old: StoredEstimator, name: str = "LinearState", /, **fields: Any) -> StoredEstimator:
    return with_state(old, name, **public_fields(old, "coef", "intercept", "n_iter"), **fields)


def _by_solver(old: StoredEstimator) -> StoredEstimator:
    """A model whose kind of state depends on the solver that fitted it."""
    saved = old.attributes
    if "_errors" in saved:
        errors, dof = saved["_errors"], saved["_freedom"]
        return _linear(old, "LeastSquaresState", standard_errors=errors, degrees_of_freedom=dof)
    if "_course" in saved:
        return _linear(
            old, "SGDState", **public_fields(old, "loss_curve"), **_sgd(saved["_course"])
        )
    if "loss_curve_" in saved:
        return _linear(old, "GradientDescentState", **public_fields(old, "loss_curve"))
    return _linear(old)


def _sgd(course: dict[str, Any]) -> dict[str, Any]:
    if "units" in course:  # the earliest files kept only the first chunk's means and scales
        mean, scale = course["units"]
        course = course | {"spread": np.stack([mean, scale**2, 0 * mean])}
    return {
        "seed": course["key"],
        "column_statistics": course["spread"],
        "weight_seen": course["weight"],
        "rows_seen": course["rows"],
        "worst_null_objective": course.get("worst", 0.0),
    }


def _bayesian(old: StoredEstimator) -> StoredEstimator:
    return _linear(
        old,
        "BayesianRidgeState",
        noise_precision=old.attributes["alpha_"],
        weight_precision=old.attributes["lambda_"],
        X_offset=old.attributes["X_offset_"],
        axes=old.attributes["_axes"],
        variances=old.attributes["_variances"],
    )


def _ordinal(old: StoredEstimator) -> StoredEstimator:
    return with_state(
        old, "OrdinalState", **public_fields(old, "coef", "thresholds", "order", "n_iter")
    )


def _polynomial(old: StoredEstimator) -> StoredEstimator:
    names = "origin", "unit", "basis_coef", "basis_intercept"
    basis = dict(zip(names, old.attributes["_basis"], strict=True))
    return _linear(old, "PolynomialState", **public_fields(old, "powers"), **basis)


def _stepwise(old: StoredEstimator) -> StoredEstimator:
    return _linear(old, "StepwiseState", **public_fields(old, "support", "history"))


def _cross_validated(
    old: StoredEstimator, name: str, public: str, **fields: Any
) -> StoredEstimator:
    parameter, metric = old.attributes["_labels_of_axes"]
    path = record(
        "CrossValidatedPath",
        parameter=parameter,
        strengths=old.attributes["_strengths_tried"],
        coef=old.attributes["_path"],
        metric=metric,
        scores=old.attributes["_scores"],
        best=old.attributes["_best"],
    )
    return _linear(old, name, path=path, **public_fields(old, *public.split()), **fields)


CONVERTERS: Converters = {
    **dict.fromkeys(
        ("LinearRegression", "Ridge", "Lasso", "ElasticNet", "LogisticRegression"), _by_solver
    ),
    "PoissonRegressor": _linear,
    "BayesianRidge": _bayesian,
    "OrdinalRegression": _ordinal,
    "PolynomialRegression": _polynomial,
    "StepwiseRegression": _stepwise,
    "RidgeCV": lambda old: _cross_validated(old, "RidgeCVState", "alpha best_score"),
    "LassoCV": lambda old: _cross_validated(
        old, "ElasticNetCVState", "alpha alphas mse_path", l1_ratio=1.0
    ),
    "ElasticNetCV": lambda old: _cross_validated(
        old, "ElasticNetCVState", "alpha l1_ratio alphas mse_path"
    ),
    "LogisticRegressionCV": lambda old: _cross_validated(
        old, "LogisticCVState", "C l1_ratio Cs l1_ratios scores"
    ),
}
