"""The model families, and grids that suit a table's size and scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from torchml.auto.search.encoders import native_places, plain_encoder, search_behind
from torchml.auto.search.profile import Sketch
from torchml.base.batches import Search
from torchml.linear.estimators.bayesian import BayesianRidge
from torchml.linear.estimators.logistic import LogisticRegression
from torchml.linear.estimators.ordinal import OrdinalRegression
from torchml.linear.estimators.poisson import PoissonRegressor
from torchml.linear.estimators.polynomial import PolynomialRegression, term_count
from torchml.linear.estimators.regression import ElasticNet, Lasso, LinearRegression, Ridge
from torchml.linear.estimators.stepwise import StepwiseRegression
from torchml.neighbors.models import KNeighborsClassifier, KNeighborsRegressor
from torchml.neural.mlp import MLPClassifier, MLPRegressor
from torchml.trees.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from torchml.trees.forest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

LINEAR = ("linear", "lasso", "ridge", "elastic-net")
TREES = ("tree", "forest", "boosting")
USUAL = (*LINEAR, "forest", "boosting")
SPLITTABLE = (*LINEAR, "poisson", "boosting")
FAMILIES = (
    *LINEAR,
    "bayesian",
    "stepwise",
    "poisson",
    "ordinal",
    "polynomial",
    "knn",
    *TREES,
    "mlp",
)
BASELINE = "baseline"

# Far finer than any difference that cross-validation can tell.
_TOL = 1e-6
_MOST_ROUNDS = 1000
# A shared table with this many training rows gets one run, of about so many rows times rounds.
_LONG_TABLE, _ROW_ROUNDS = 250_000, 4e8
_MOST_TERMS, _MOST_PRODUCTS = 1500, 5e10

Grid = dict[str, list[Any]]


def plan_searches(names: Sequence[str], sketch: Sketch) -> dict[str, Search]:
    """A search for the baseline and for each family, simplest first."""
    # Searches that hold the same encoder share its work on each fold.
    searches = {}
    for name in (BASELINE, *names):
        is_tree = name in (BASELINE, *TREES)
        plan = _trees if is_tree else _linear if name in LINEAR else _others
        model, grids, effort = plan(name, sketch)
        encoder = (
            sketch.ordinal if is_tree else sketch.one_hot if model._takes_sparse else sketch.dense
        )
        if name == BASELINE:
            encoder = plain_encoder(encoder)
        searches[name] = search_behind(encoder, model, grids, effort)
    return searches


def polynomial_degrees(sketch: Sketch) -> list[int]:
    """Those with fewer terms than rows, and few enough to multiply out on every fold."""
    most = min(sketch.rows, _MOST_TERMS, (_MOST_PRODUCTS / sketch.rows) ** 0.5)
    return [degree for degree in (2, 3, 4) if term_count(sketch.width, degree) <= most]


def _steps(first: float, last: float, count: int) -> list[float]:
    return [float(f"{value:.3g}") for value in np.geomspace(first, last, count)]


def _linear(name: str, sketch: Sketch) -> tuple[Any, Grid | list[Grid], float]:
    """Grids run from the strongest penalty down, so that a tie goes to the simpler model."""
    top, total = sketch.strongest, sketch.total_weight
    if sketch.target.class_count:
        sparse = _steps(1.5 / top / total, 1e3 / top / total, 8)
        grids: dict[str, Grid] = {
            "linear": {"C": [np.inf]},
            "lasso": {"C": sparse, "l1_ratio": [1.0]},
            "ridge": {"C": _steps(1 / total, 3e4 / total, 8)},
            "elastic-net": {"C": sparse, "l1_ratio": [0.5]},
        }
        return LogisticRegression(tol=_TOL), grids[name], 1 if name == "linear" else 2
    if name == "linear":
        return LinearRegression(), {}, 0.5
    if name == "ridge":
        return Ridge(tol=_TOL), {"alpha": _steps(30 * total, 1e-6 * total, 24)}, 0.3
    if name == "lasso":
        return Lasso(tol=_TOL), {"alpha": _steps(top, top / 3e3, 24)}, 0.7
    # The L1 strength is in the target's units and the L2 strength is not, so the ratios that
    # balance them depend on the target's scale.
    ratios = [top / (top + l2) for l2 in (10, 1)]
    grid = {"alpha": _steps(top + 1, (top + 1) / 3e3, 16), "l1_ratio": ratios}
    return ElasticNet(tol=_TOL), grid, 0.7


def _others(name: str, sketch: Sketch) -> tuple[Any, Grid, float]:
    classify, total = bool(sketch.target.class_count), sketch.total_weight
    if name == "bayesian":
        return BayesianRidge(), {}, 0.3
    if name == "stepwise":
        return StepwiseRegression(), {"criterion": ["bic", "aic"]}, 1 + sketch.width / 100
    if name == "poisson":  # whose loss curves as much as the target is large
        mean = float(np.average(sketch.target.values, weights=sketch.weights)) or 1
        return PoissonRegressor(tol=_TOL), {"alpha": _steps(3 * mean, 1e-5 * mean, 8)}, 2
    if name == "ordinal":
        return OrdinalRegression(sketch.order, tol=_TOL), {"alpha": _steps(1, 1e-5, 6)}, 2.5
    if name == "polynomial":
        alphas = _steps(10 * total, 1e-6 * total, 12)
        return PolynomialRegression(), {"degree": polynomial_degrees(sketch), "alpha": alphas}, 3
    if name == "knn":
        counts = [k for k in (100, 50, 30, 20, 15, 10, 7, 5, 3) if k <= sketch.least_rows]
        grid: Grid = {"n_neighbors": [*counts, 1], "weights": ["uniform", "distance"]}
        model = KNeighborsClassifier() if classify else KNeighborsRegressor()
        return model, grid, 2.5 + sketch.rows / 20_000
    network = (MLPClassifier if classify else MLPRegressor)(random_state=sketch.seed)
    usual = min(1, 200 / sketch.rows)
    return network, {"alpha": _steps(10 * usual, usual / 10, 3)}, 8


def _trees(name: str, sketch: Sketch) -> tuple[Any, Grid | list[Grid], float]:
    classify = bool(sketch.target.class_count)
    shared: Any = {
        "categorical_features": native_places(sketch.ordinal),
        "random_state": sketch.seed,
    }
    model: Any
    if name == BASELINE:  # a tree that may not split
        model = DecisionTreeClassifier if classify else DecisionTreeRegressor
        return model(min_samples_leaf=1.0), {}, 0.1
    if name == "tree":
        model = DecisionTreeClassifier if classify else DecisionTreeRegressor
        leaves = sorted({max(1, round(sketch.rows**power)) for power in (0, 0.25, 0.4, 0.55)})
        return model(**shared), {"max_depth": [2, 4, 7, None], "min_samples_leaf": leaves[::-1]}, 2
    if name == "forest":
        model = RandomForestClassifier if classify else RandomForestRegressor
        leaf = max(1, sketch.rows // 10_000)
        grid: Grid = {"max_features": ["sqrt", 0.5], "min_samples_leaf": [5 * leaf, leaf]}
        return model(n_estimators=100, **shared), grid, 6
    model = (GradientBoostingClassifier if classify else GradientBoostingRegressor)(
        learning_rate=0.05 if sketch.rows < 50_000 and sketch.target.class_count < 3 else 0.1,
        l2_regularization=sketch.total_weight / sketch.rows,
        subsample=0.8,
        device=sketch.device,
        **shared,
    )
    if sketch.extent and sketch.extent.train >= _LONG_TABLE:
        longest = min(400, max(100, _ROW_ROUNDS / sketch.extent.train))
        model.set_params(learning_rate=0.2)
        return model, _rounds_up_to(longest, depth=7), 3 + longest / 100
    # One fit shows roughly how many rounds the table needs. The folds choose among multiples of
    # that, of which the longest run scores all the shorter ones.
    trial = clone(model).set_params(max_depth=6)
    trial.fit(sketch.for_trees, sketch.target.values, sketch.weights)
    needed = max(50, trial.n_iter_) * (sketch.rows / len(sketch.weights)) ** 0.5
    depths = (2, 4, 8) if sketch.rows < 1000 else (4, 6, 9)
    grids = [_rounds_up_to(min(_MOST_ROUNDS, 1.6 * needed * 6 / depth), depth) for depth in depths]
    return model, grids, 3 + needed / 40


def _rounds_up_to(most: float, depth: int) -> Grid:
    rounds = [round(most * share) for share in (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)]
    return {"max_depth": [depth], "n_estimators": rounds}
