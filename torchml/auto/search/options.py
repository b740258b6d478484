"""The user's options for the model of a built-in family."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from torchml.auto.search.family import Family, SearchSpace
from torchml.auto.search.profile import TableProfile
from torchml.base.estimators.model import check_options
from torchml.core.errors import InputError, suggestion
from torchml.table.column_names import column_indices

_TAKE_LISTS = "monotonic_cst", "hidden_layer_sizes", "order"


def check_parameters(name: str, estimator: Any, wanted: Iterable[str]) -> None:
    """Refuse any of ``wanted`` that the estimator of the family ``name`` does not have."""
    known = estimator.get_params()
    for key in (key for key in wanted if key not in known):
        raise InputError(f"The model {name!r} has no parameter {key!r}. {suggestion(key, known)}")


def portfolio_with_options(family: Family, profile: TableProfile) -> list[SearchSpace]:
    """The family's portfolio, with its options fixed in every search space."""
    spaces = family.portfolio(profile)
    if not family.options:
        return spaces
    options, models = dict(family.options), dict[int, Any]()
    check_parameters(family.name, spaces[0].model, options)
    if taken := {"categorical_features", "device"} & options.keys():
        raise InputError(
            f"{taken.pop()} is not an option of {family.name!r}: AutoModel sets it, from its "
            "own categorical and device."
        )
    for key, value in options.items():
        if isinstance(value, list) and key not in _TAKE_LISTS:
            raise InputError(
                f"The option {key} of {family.name!r} takes one value. To try several, give models "
                "a name of your own with (estimator, grid)."
            )
    if options.get("monotonic_cst") is not None:
        options |= _on_encoded_columns(options["monotonic_cst"], profile)
        # Embeddings and generated features read those columns too, in any direction.
        spaces = [space for space in spaces if space.head is None]
    found: dict[str, SearchSpace] = {}
    for space in spaces:
        if id(space.model) not in models:  # so that those of one model are still one batch
            models[id(space.model)] = clone(space.model).set_params(**options)
            check_options(models[id(space.model)])
        parts = ParameterGrid(space.grid).param_grid
        grid = [{k: v for k, v in part.items() if k not in options} for part in parts]
        is_fixed = bool({"n_estimators", "early_stopping"} & options.keys())
        if space.stops_early and is_fixed:
            grid = [{k: v for k, v in part.items() if k != "n_estimators"} for part in grid]
        space = replace(
            space,
            model=models[id(space.model)],
            grid=grid,
            path=None if space.path and space.path.parameter in options else space.path,
            stops_early=space.stops_early and not is_fixed,
        )
        found.setdefault(repr((grid, space.labels)), space)
    return list(found.values())


def _on_encoded_columns(constraints: Any, profile: TableProfile) -> dict[str, Any]:
    """The options that hold ``constraints`` on the table's columns, behind the trees' encoder."""
    table, names = profile.dataset.X, profile.ordinal_names
    if not isinstance(constraints, Mapping):
        if np.shape(constraints) != (profile.column_count,):
            raise InputError(
                "monotonic_cst needs a dict by the names of columns, or a direction for each of "
                f"the {profile.column_count} that are left after cleaning."
            )
        constraints = dict(enumerate(constraints))
    directions, codes = {}, profile.native_columns
    indices = column_indices("monotonic_cst", list(constraints), table)
    for index, direction in zip(indices, constraints.values(), strict=True):
        column = profile.columns[index]
        if direction and not (column.name in names and (column.kind == "number" or column.ordered)):
            raise InputError(
                f"monotonic_cst names {column.name!r}, which is no number or ordered category."
            )
        if direction:  # which is that of the positive class's probability
            directions[names.index(column.name)] = (
                direction if profile.task.link.positive else -direction
            )
    unordered = [code for code in codes if code + len(names) not in directions]
    return {"monotonic_cst": directions, "categorical_features": unordered}
