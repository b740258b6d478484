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


def default_families(level: int, needs_positive: bool = False) -> list[Family]:
    """The families of an effort. Poisson joins for a metric that ``needs_positive`` predictions."""
    return [
        own
        for own in FAMILIES.values()
        if (own.default_from is not None and own.default_from <= level)
        or (needs_positive and own.joins_if_positive)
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
    """Predicts the mean or the shares of the classes, by a tree that may not split."""

    name, splits_columns = "baseline", True

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return SearchSpace(model_for("DecisionTree", profile, min_samples_leaf=1.0), cost=0.1)

    def encoder(self, profile: TableProfile, takes_sparse: bool) -> TableEncoder:
        return profile.cheapest


BASELINE = _Baseline()  # is in every search, and so is not registered
