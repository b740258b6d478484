"""The registry of families, and what their definitions share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import torchml
from torchml.auto.search.family import Family, SearchSpace
from torchml.core.errors import read_choices

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile
    from torchml.preprocess.compose.table_encoder import TableEncoder

FAMILIES: dict[str, Family] = {}  # simplest first, since a tie goes to the earlier

_MOST_COLUMNS_FOR_PRECISION = 70

F = TypeVar("F", bound=type[Family])


def register(kind: F) -> F:
    """Offer a family under its name, in Python and on the command line."""
    FAMILIES[kind.name] = kind()
    return kind


def named_families(names: Iterable[str]) -> dict[str, Family]:
    """The families of ``names``, which may hold "all"."""
    chosen = read_choices("model", names, (*FAMILIES, "all"))
    return {name: FAMILIES[name] for name in (FAMILIES if "all" in chosen else chosen)}


def default_families(level: int, power: float | None = None) -> list[Family]:
    """The families of an effort or, for a deviance of this ``power``, those with a log link."""
    if power is not None:
        return [own for own in FAMILIES.values() if own.has_log_link(power)]
    return [
        own
        for own in FAMILIES.values()
        if own.default_from is not None and own.default_from <= level
    ]


def in_even_ratios(first: float, last: float, count: int) -> list[float]:
    """Values in even ratios, to three digits."""
    return [float(f"{value:.3g}") for value in np.geomspace(first, last, count)]


def model_for(stem: str, profile: TableProfile, **params: Any) -> Any:
    """The classifier or the regressor whose name starts with ``stem``."""
    return getattr(torchml, stem + ("Classifier" if profile.class_count else "Regressor"))(**params)


def rewards_precision(profile: TableProfile) -> bool:
    """Whether networks and generated features earn their time, as they did in the arena.

    They gained little on wide tables, and on two classes, whose labels are mostly noise.
    """
    return profile.class_count != 2 and profile.column_count <= _MOST_COLUMNS_FOR_PRECISION


class _Baseline(Family):
    """Predicts the mean, the mean rate or the shares of the classes; or repeats the last season."""

    name, splits_columns, takes_several_targets = "baseline", True, True

    def search_space(self, profile: TableProfile) -> SearchSpace:
        if profile.has_exposure:  # by trees that may not split
            model = model_for("GradientBoosting", profile, loss="poisson", n_estimators=1)
            model.set_params(min_samples_leaf=len(profile.dataset), early_stopping=False)
        elif profile.last_season:
            model = profile.seasonal_naive()
        else:
            model = model_for("DecisionTree", profile, min_samples_leaf=1.0)
        return SearchSpace(model, cost=0.1)

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        return [self.search_space(profile)]

    def encoder(self, profile: TableProfile, takes_sparse: bool) -> TableEncoder:
        return profile.cheapest


BASELINE = _Baseline()  # is in every search, and so is not registered
