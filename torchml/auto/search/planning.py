"""From the names of families to a search for each of those that suit the table."""

from collections.abc import Sequence

import numpy as np

from torchml.auto.data.table import column_with_infinity
from torchml.auto.posing import Posed
from torchml.auto.search.families import (
    FAMILIES,
    SPLITTABLE,
    TREES,
    USUAL,
    plan_searches,
    polynomial_degrees,
)
from torchml.auto.search.profile import Extent, Sketch, sketch_of
from torchml.base.batches import Search
from torchml.base.problem import Problem
from torchml.core.errors import InputError, read_choices
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.estimators.polynomial import term_count
from torchml.preprocess.compose.table_encoder import TableEncoder

_MOST_COLUMNS = {"stepwise": 500, "bayesian": 2000, "ordinal": 1000, "mlp": 3000}
_MOST_NEIGHBOURS, _LEAST_FOR_A_NETWORK = 200_000, 50


def read_models(given: Sequence[str] | None) -> list[str]:
    """The families that the ``models`` option names."""
    names = read_choices("model", USUAL if given is None else given, (*FAMILIES, "all"))
    return list(FAMILIES) if "all" in names else names


def plan_families(
    names: list[str], posed: Posed, placed: Problem, train: np.ndarray, test: Problem | None,
    encoder: TableEncoder, notes: list[str], time_limit: float, extent: Extent | None = None,
) -> dict[str, Search]:  # fmt: skip
    """A search for the baseline and for each family that suits. ``test`` is a given test set."""
    tables = [problem.X for problem in (posed.problem, test) if problem]
    infinite = next(filter(None, map(column_with_infinity, tables)), extent and extent.infinite)
    sketch = sketch_of(placed, train, encoder, time_limit, extent)
    left_out: dict[str, list[str]] = {}
    for name in names:
        if extent and name not in SPLITTABLE:
            reason = (
                "only linear models and boosting can be split by rows, across processes or chunks"
            )
        elif infinite is not None and name not in TREES:
            reason = f"column {infinite!r} holds infinity, which only tree models can take"
        elif not (reason := _against_target(name, posed, sketch) or _against_size(name, sketch)):
            continue
        left_out.setdefault(reason, []).append(name)
    reasons = [
        f"Left out {', '.join(own)}. {why[0].upper()}{why[1:]}." for why, own in left_out.items()
    ]
    suited = [name for name in names if not any(name in own for own in left_out.values())]
    if not suited:
        raise InputError(f"None of the models asked for can run. {' '.join(reasons)}")
    notes += reasons
    return plan_searches(suited, sketch)


def _against_target(name: str, posed: Posed, sketch: Sketch) -> str:
    classes, least = posed.target.class_count, posed.target.values.min()
    if classes and name in ("poisson", "polynomial", "stepwise", "bayesian"):
        advice = "; set the task to regression if they are amounts" * (
            sketch.order is not None and classes > 2
        )
        return f"the target is classes, not a number{advice}"
    if name == "poisson" and least < 0:
        return f"counts cannot be negative, and the target goes down to {least:g}"
    if name == "poisson" and posed.scale:
        return "it takes a logarithm of its own, so it does not go with a log target"
    if name == "ordinal" and classes < 3:
        given = (
            "only two" if classes else "a number; set the task to classification if it is a grade"
        )
        return f"it needs three or more ordered classes, and the target is {given}"
    if name == "ordinal" and sketch.order is None:
        return "the classes have no known order; write them as numbers"
    return ""


def _against_size(name: str, sketch: Sketch) -> str:
    if (
        sketch.extent
        and name not in TREES
        and sketch.width >= min(sketch.least_rows, MAX_GRAM_SIZE)
    ):
        return f"the {sketch.width:,} encoded columns are too many to sum over shares of the rows"
    if name in _MOST_COLUMNS and sketch.width > _MOST_COLUMNS[name]:
        return f"the {sketch.width:,} encoded columns are past the limit of {_MOST_COLUMNS[name]:,}"
    if name == "polynomial" and not polynomial_degrees(sketch):
        terms = term_count(sketch.width, 2)
        return f"degree 2 makes {terms:,} terms of the encoded columns, too many for this table"
    if name == "knn" and sketch.rows > _MOST_NEIGHBOURS:
        return f"there are {sketch.rows:,} training rows, and the limit is {_MOST_NEIGHBOURS:,}"
    if name == "mlp" and sketch.rows < _LEAST_FOR_A_NETWORK:
        return f"a network needs {_LEAST_FOR_A_NETWORK} training rows, and there are {sketch.rows}"
    return ""
