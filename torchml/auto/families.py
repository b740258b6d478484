"""The model families, and grids that suit a table's size and scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from torchml.base.batches import Search
from torchml.base.inputs import Target
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice
from torchml.linear.logistic import LogisticRegression
from torchml.linear.regression import ElasticNet, Lasso, LinearRegression, Ridge
from torchml.preprocess.encoder import TableEncoder
from torchml.trees.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from torchml.trees.forest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

LINEAR = ("linear", "lasso", "ridge", "elastic-net")
FAMILIES = (*LINEAR, "forest", "boosting")
BASELINE = "baseline"

# Far finer than any difference that cross-validation can tell.
_TOL = 1e-6

Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class Outline:
    """What the grids depend on, taken from the training rows alone."""

    rows: int
    total_weight: float
    classes: int
    # The least L1 strength, beside the mean loss, that keeps every standardised feature out.
    strongest: float
    categories: int = 0  # columns of classes, which the encoder puts last

    @classmethod
    def of(cls, encoded: np.ndarray | None, target: Target, weights: np.ndarray) -> "Outline":
        shares, strongest = weights / weights.sum(), 0.0
        for k in range(max(1, target.class_count)) if encoded is not None else ():
            values = target.values == k if target.class_count else target.values
            strongest = max(strongest, np.abs((values - shares @ values) * shares @ encoded).max())
        return cls(len(weights), weights.sum(), target.class_count, strongest or 1.0)


def read_families(models: str | Sequence[str] | None) -> list[str]:
    if models is None:
        return list(FAMILIES)
    given = models.split(",") if isinstance(models, str) else models
    names = [str(name).strip().lower() for name in given]
    if not names:
        raise InputError("models is empty. Name at least one.")
    for name in names:
        check_choice("model", name, FAMILIES)
    return [name for name in FAMILIES if name in names]


def plan_searches(
    names: Sequence[str], outline: Outline, seed: int, device: DeviceLike
) -> dict[str, Search]:
    """A search for the baseline and for each family, simplest first."""
    # Searches that hold the same encoder share its work on each fold.
    one_hot, ordinal = (
        TableEncoder(device=device),
        TableEncoder("ordinal", min_frequency=1, device=device),
    )
    searches = {}
    for name in (BASELINE, *names):
        model, grid, effort = (
            _linear(name, outline) if name in LINEAR else _trees(name, outline, seed)
        )
        if name not in (*LINEAR, BASELINE):
            model.set_params(categorical_features=list(range(-outline.categories, 0)))
        encoder = one_hot if name in LINEAR else ordinal
        pipeline = Pipeline([("encoder", encoder), ("model", model.set_params(device=device))])
        candidates = ParameterGrid({f"model__{key}": values for key, values in grid.items()})
        searches[name] = Search(pipeline, list(candidates), effort)
    return searches


def _steps(first: float, last: float, count: int) -> list[float]:
    return [float(f"{value:.3g}") for value in np.geomspace(first, last, count)]


def _linear(name: str, outline: Outline) -> tuple[Any, Grid, float]:
    """Grids run from the strongest penalty down, so that a tie goes to the simpler model."""
    top, total = outline.strongest, outline.total_weight
    if outline.classes:
        model, sparse = (
            LogisticRegression(tol=_TOL),
            _steps(1.5 / top / total, 1e3 / top / total, 8),
        )
        grids: dict[str, Grid] = {
            "linear": {"C": [np.inf]},
            "lasso": {"C": sparse, "l1_ratio": [1.0]},
            "ridge": {"C": _steps(1 / total, 3e4 / total, 8)},
            "elastic-net": {"C": sparse, "l1_ratio": [0.5]},
        }
        return model, grids[name], 1 if name == "linear" else 2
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


def _trees(name: str, outline: Outline, seed: int) -> tuple[Any, Grid, float]:
    rows, classify = outline.rows, bool(outline.classes)
    model: Any
    if name == BASELINE:  # a tree that may not split
        model = DecisionTreeClassifier if classify else DecisionTreeRegressor
        return model(min_samples_leaf=1.0), {}, 0.1
    if name == "forest":
        model = RandomForestClassifier if classify else RandomForestRegressor
        leaf = max(1, rows // 10_000)
        grid: Grid = {"max_features": ["sqrt", 0.5], "min_samples_leaf": [5 * leaf, leaf]}
        return model(n_estimators=100, random_state=seed), grid, 8
    model = GradientBoostingClassifier if classify else GradientBoostingRegressor
    model = model(
        learning_rate=0.05 if rows < 10_000 and outline.classes < 3 else 0.1,
        min_samples_leaf=min(20, max(2, rows // 200)),
        l2_regularization=outline.total_weight / rows,
        max_features=0.3,
        early_stopping=False,
        random_state=seed,
    )
    # The folds choose the number of rounds: the longest run scores all shorter ones.
    rounds = [25, 50, 75, 100, 150, 200, 300, 400, 500][: 9 if outline.classes < 3 else 6]
    depths = [2, 4, 6] if rows < 10_000 else [4, 6, 8]
    return model, {"max_depth": depths, "n_estimators": rounds}, 6
