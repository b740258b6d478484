"""The model families, and grids that suit a table's size and scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from torchml.base.batches import Search
from torchml.base.inputs import Target
from torchml.base.resident import Resident
from torchml.core.devices import DeviceLike, resolve_device
from torchml.core.errors import InputError, check_choice
from torchml.core.tensors import to_tensor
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
_MOST_ROUNDS = 1000

Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class Sketch:
    """Some of the training rows, from which the grids take their ranges."""

    X: Any
    target: Target
    weights: np.ndarray
    rows: int  # of all the training rows
    total_weight: float  # likewise
    seed: int
    device: DeviceLike

    @cached_property
    def strongest(self) -> float:
        """The least L1 strength, beside the mean loss, that keeps every encoded feature out."""
        encoded = TableEncoder(device=self.device).fit_transform(self.X, None, self.weights)
        given = encoded.values if isinstance(encoded, Resident) else encoded
        encoded = to_tensor(given, resolve_device(self.device), torch.float64)
        shares, values = self.weights / self.weights.sum(), self.target.values
        columns = [values == k for k in range(self.target.class_count)] or [values]
        centred = to_tensor([(y - shares @ y) * shares for y in columns], encoded.device)
        return float((centred @ encoded).abs().max()) or 1.0

    @cached_property
    def categories(self) -> list[int]:
        """The columns of classes, which the encoder puts last."""
        return list(range(-len(Resident.of(self.X, resolve_device(self.device)).categories), 0))

    def for_trees(self) -> TableEncoder:
        return TableEncoder("ordinal", min_frequency=1, device=self.device)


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


def plan_searches(names: Sequence[str], sketch: Sketch) -> dict[str, Search]:
    """A search for the baseline and for each family, simplest first."""
    # Searches that hold the same encoder share its work on each fold.
    one_hot, ordinal = TableEncoder(device=sketch.device), sketch.for_trees()
    searches = {}
    for name in (BASELINE, *names):
        model, grids, effort = (_linear if name in LINEAR else _trees)(name, sketch)
        encoder = one_hot if name in LINEAR else ordinal
        pipeline = Pipeline(
            [("encoder", encoder), ("model", model.set_params(device=sketch.device))]
        )
        candidates = [{f"model__{k}": v for k, v in c.items()} for c in ParameterGrid(grids)]
        searches[name] = Search(pipeline, candidates, effort)
    return searches


def _steps(first: float, last: float, count: int) -> list[float]:
    return [float(f"{value:.3g}") for value in np.geomspace(first, last, count)]


def _linear(name: str, sketch: Sketch) -> tuple[Any, Grid | list[Grid], float]:
    """Grids run from the strongest penalty down, so that a tie goes to the simpler model."""
    top, total = sketch.strongest, sketch.total_weight
    if sketch.target.class_count:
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


def _trees(name: str, sketch: Sketch) -> tuple[Any, Grid | list[Grid], float]:
    classify = bool(sketch.target.class_count)
    shared: Any = {"categorical_features": sketch.categories, "random_state": sketch.seed}
    model: Any
    if name == BASELINE:  # a tree that may not split
        model = DecisionTreeClassifier if classify else DecisionTreeRegressor
        return model(min_samples_leaf=1.0, categorical_features=sketch.categories), {}, 0.1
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
    # One fit shows roughly how many rounds the table needs. The folds choose among multiples of
    # that, of which the longest run scores all the shorter ones.
    encoded = sketch.for_trees().fit_transform(sketch.X)
    trial = clone(model).set_params(max_depth=6).fit(encoded, sketch.target.values, sketch.weights)
    needed = max(50, trial.n_iter_) * (sketch.rows / len(sketch.weights)) ** 0.5
    grids: list[Grid] = []
    for depth in (2, 4, 8) if sketch.rows < 1000 else (4, 6, 9):
        most = min(_MOST_ROUNDS, 1.6 * needed * 6 / depth)
        rounds = [round(most * share) for share in (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)]
        grids.append({"max_depth": [depth], "n_estimators": rounds})
    return model, grids, 3 + needed / 40
