"""The model families, and grids that suit a table's size and scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from torchml import ops
from torchml.auto.encoders import native_places, plain_encoder, search_behind
from torchml.base.batches import Search
from torchml.base.inputs import Target
from torchml.base.resident import Resident
from torchml.core.devices import DeviceLike
from torchml.core.sparse import Matrix, Sparse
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
    one_hot: TableEncoder  # for linear models
    ordinal: TableEncoder  # for trees

    @property
    def device(self) -> DeviceLike:
        return self.one_hot.device

    def _encoded(self, encoder: TableEncoder) -> Matrix:
        rows = clone(encoder).fit_transform(self.X, self.target.values, self.weights)
        return rows.values if isinstance(rows, Resident) else rows

    @cached_property
    def for_trees(self) -> Matrix:
        return self._encoded(self.ordinal)

    @cached_property
    def strongest(self) -> float:
        """The least L1 strength, beside the mean loss, that keeps every encoded feature out."""
        encoded = self._encoded(self.one_hot)
        encoded = encoded.transposed() if isinstance(encoded, Sparse) else encoded.double().T
        shares, values = self.weights / self.weights.sum(), self.target.values
        columns = [values == k for k in range(self.target.class_count)] or [values]
        centred = to_tensor([(y - shares @ y) * shares for y in columns], encoded.device)
        return float(ops.multiply(encoded, centred.T).abs().max()) or 1.0


def plan_searches(names: Sequence[str], sketch: Sketch) -> dict[str, Search]:
    """A search for the baseline and for each family, simplest first."""
    # Searches that hold the same encoder share its work on each fold.
    searches = {}
    for name in (BASELINE, *names):
        model, grids, effort = (_linear if name in LINEAR else _trees)(name, sketch)
        encoder = sketch.one_hot if name in LINEAR else sketch.ordinal
        if name == BASELINE:
            encoder = plain_encoder(encoder)
        searches[name] = search_behind(encoder, model, grids, effort)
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
    shared: Any = {
        "categorical_features": native_places(sketch.ordinal),
        "random_state": sketch.seed,
    }
    model: Any
    if name == BASELINE:  # a tree that may not split
        model = DecisionTreeClassifier if classify else DecisionTreeRegressor
        return model(min_samples_leaf=1.0), {}, 0.1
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
    trial = clone(model).set_params(max_depth=6)
    trial.fit(sketch.for_trees, sketch.target.values, sketch.weights)
    needed = max(50, trial.n_iter_) * (sketch.rows / len(sketch.weights)) ** 0.5
    grids: list[Grid] = []
    for depth in (2, 4, 8) if sketch.rows < 1000 else (4, 6, 9):
        most = min(_MOST_ROUNDS, 1.6 * needed * 6 / depth)
        rounds = [round(most * share) for share in (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)]
        grids.append({"max_depth": [depth], "n_estimators": rounds})
    return model, grids, 3 + needed / 40
