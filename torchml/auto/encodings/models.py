"""The models on which encodings are compared, and their grids at each effort.

The command line's help lists them, so models are named as ``torchml.Ridge``, which loads on use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import torchml
from torchml.auto.search.families.registry import model_for
from torchml.core.errors import InputError, read_choices
from torchml.core.warnings import SearchWarning, warn

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile

_TOL = 1e-4  # finer than any difference between encodings that the folds can tell
_NEIGHBOURS = 1, 3, 5, 10, 20, 35, 50, 100, 200
NET_VECTOR_SIZE = 8  # of the network's own embeddings, unless a size is named
_LEAST_NET_ROWS = 50
_LONG_TABLE = 20_000  # rows, past which the work is cut back


@dataclass(frozen=True)
class Effort:
    """What one value of the option ``effort`` means for a comparison."""

    most_knn_rows: int  # past which it runs only if named: every held-out row meets every other
    penalties: int
    boosters: Sequence[tuple[int, float, int]]  # each one's leaves, rate and most rounds
    patience: int  # in rounds
    hidden: tuple[int, ...]
    members: int  # on a long table one serves as well
    rows_seen: int  # by a member at most, over all its epochs
    neural: Mapping[str, Any]  # changes to the encoding of that name
    added: Sequence[str] = ()  # to the usual encodings
    has_net_on_all: bool = False  # by default, and not only on one-hot and its own embeddings
    is_quick: bool = False  # so that it takes fewer folds of a long table, and repeats none

    def folds_for(self, rows: int) -> int:
        return 3 if self.is_quick and rows > _LONG_TABLE else 5


# Wide one-hot rows need the large, quick trees.
EFFORTS = {
    "quick": Effort(
        most_knn_rows=_LONG_TABLE,
        penalties=7,
        boosters=[(8, 0.3, 100), (64, 0.4, 100)],
        patience=5,
        hidden=(32, 32),
        members=1,
        rows_seen=800_000,
        neural={"epochs": 5, "cv": 3},
        is_quick=True,
    ),
    "standard": Effort(
        most_knn_rows=200_000,
        penalties=13,
        boosters=[(4, 0.2, 200), (32, 0.15, 200), (128, 0.3, 100)],
        patience=10,
        hidden=(32, 32),
        members=2,
        rows_seen=1_200_000,
        neural={},
    ),
    "best": Effort(
        most_knn_rows=200_000,
        penalties=13,
        boosters=[(4, 0.1, 1000), (32, 0.05, 1000), (128, 0.1, 500)],
        patience=30,
        hidden=(64, 64),
        members=4,
        rows_seen=3_000_000,
        neural={},
        added=("svd:4", "svd:64", "neural:4", "neural:64", "native:2", "native:32"),
        has_net_on_all=True,
    ),
}


@dataclass(frozen=True)
class Grid:
    """A model, and the settings to try on every encoding."""

    model: Any
    settings: list[dict[str, Any]]
    length: str | None = None  # the parameter for the most rounds or epochs, if the folds stop it


@dataclass(frozen=True)
class ComparedModel:
    """How a model takes part."""

    grid: Callable[[TableProfile, Effort], Grid]
    cost: float  # of one encoding, for the progress
    style: str = "one-hot"  # the ``encoding`` of its ``TableEncoder``; "ordinal" takes native codes


def _linear(profile: TableProfile, effort: Effort) -> Grid:
    strengths = profile.mean_weight * np.geomspace(profile.least_rows, 0.1, effort.penalties)
    if profile.class_count:
        return Grid(torchml.LogisticRegression(tol=_TOL), [{"C": 1 / own} for own in strengths])
    if profile.needs_positive:
        alphas = profile.mean_target * strengths / profile.total_weight
        return Grid(torchml.PoissonRegressor(tol=_TOL), [{"alpha": own} for own in alphas])
    return Grid(torchml.Ridge(tol=_TOL), [{"alpha": own} for own in strengths])


def _boosting(profile: TableProfile, effort: Effort) -> Grid:
    # Best leaf first, since a tree needs a long branch to pick out levels one by one.
    model = model_for(
        "GradientBoosting",
        profile,
        max_depth=None,
        l2_regularization=10 * profile.mean_weight,
        n_iter_no_change=effort.patience,
        random_state=profile.encoder.random_state,
        **profile.boosting_loss,
    )
    names = "max_leaf_nodes", "learning_rate", "n_estimators"
    settings = [dict(zip(names, own, strict=True)) for own in effort.boosters]
    return Grid(model, settings, "n_estimators")


def _neighbours(profile: TableProfile, effort: Effort) -> Grid:
    settings = [
        {"n_neighbors": count, "weights": weights}
        for count in _NEIGHBOURS
        if count <= profile.least_rows
        for weights in ("uniform", "distance")
    ]
    return Grid(model_for("KNeighbors", profile), settings)


def _net(profile: TableProfile, effort: Effort) -> Grid:
    epochs = int(np.clip(effort.rows_seen // profile.least_rows, 5, 100))
    model = model_for(
        "TabularNet",
        profile,
        hidden_layer_sizes=effort.hidden,
        n_members=1 if profile.rows > _LONG_TABLE else effort.members,
        max_iter=epochs,
        n_iter_no_change=max(2, epochs // 10),
        random_state=profile.encoder.random_state,
    )
    return Grid(model, [{}], "max_iter")


MODELS = {  # in the order of the results
    "linear": ComparedModel(_linear, cost=2),
    "boosting": ComparedModel(_boosting, cost=4, style="ordinal"),
    "knn": ComparedModel(_neighbours, cost=2),
    "net": ComparedModel(_net, cost=4, style="ordinal"),
}


def read_models(names: Any) -> list[str]:
    """The models that the option ``models`` names."""
    if isinstance(names, Mapping) or not isinstance(names, Iterable | None):
        raise InputError(f"models takes a list of names, not a {type(names).__name__}.")
    return read_choices("model", names, list(MODELS))


def suitable_models(names: list[str], profile: TableProfile, effort: Effort) -> list[str]:
    """Those of ``names`` that run by default on this table. The others get a warning."""
    reasons = {}
    if profile.rows > effort.most_knn_rows:
        reasons["knn"] = f"being slow past {effort.most_knn_rows:,} rows"
    if profile.rows < _LEAST_NET_ROWS:
        reasons["net"] = f"since a network needs {_LEAST_NET_ROWS} rows"
    elif profile.needs_positive:
        reasons["net"] = f"since {profile.metric.name} needs predictions above zero"
    for name, reason in reasons.items():
        warn(f"{name} was left out, {reason}.", SearchWarning)
    return [name for name in names if name not in reasons]
