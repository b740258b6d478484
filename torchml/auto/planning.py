"""From the names of families to a search for each of those that suit the table."""

import math
from collections.abc import Sequence

import numpy as np

from torchml.auto.encoders import settled
from torchml.auto.families import FAMILIES, LINEAR, Sketch, plan_searches
from torchml.auto.posing import Posed
from torchml.auto.sample import column_with_infinity
from torchml.base.batches import Search
from torchml.base.inputs import take
from torchml.base.problem import Problem
from torchml.base.resident import Resident
from torchml.core.devices import resolve_device
from torchml.core.errors import InputError, read_choices
from torchml.core.random import resolve_seed
from torchml.preprocess.encoder import TableEncoder

_MOST_SKETCHED_ROWS = 20_000


def read_models(given: Sequence[str] | None) -> list[str]:
    """The families that the ``models`` option names."""
    return read_choices("model", given, FAMILIES)


def plan_families(
    names: list[str], posed: Posed, placed: Problem, train: np.ndarray, test: Problem | None,
    encoder: TableEncoder, notes: list[str],
) -> dict[str, Search]:  # fmt: skip
    """A search for the baseline and for each family that can run. ``test`` is a given test set."""
    names = _that_can_run(names, [posed.problem, test], notes)
    return searches_for(names, placed, train, encoder)


def searches_for(
    names: list[str], problem: Problem, train: np.ndarray, encoder: TableEncoder
) -> dict[str, Search]:
    assert problem.target is not None
    weights = np.ones(len(train)) if problem.weights is None else problem.weights[train]
    some = np.arange(0, len(train), math.ceil(len(train) / _MOST_SKETCHED_ROWS))
    if problem.target.classes is not None:  # however rare, each class is in the sketch
        some = np.union1d(some, np.unique(problem.target.values[train], return_index=True)[1])
    X, target = take(problem.X, train[some]), problem.target.among(train[some])
    X, seed = Resident.of(X, resolve_device(encoder.device)), resolve_seed(encoder.random_state)
    encoders = (settled(encoder, own, problem, train) for own in ("one-hot", "ordinal"))
    sketch = Sketch(X, target, weights[some], len(train), float(weights.sum()), seed, *encoders)
    return plan_searches(names, sketch)


def _that_can_run(names: list[str], problems: list[Problem | None], notes: list[str]) -> list[str]:
    columns = [column_with_infinity(problem.X) for problem in problems if problem]
    column, others = next(filter(None, columns), None), [n for n in names if n not in LINEAR]
    if column is None or others == names:
        return names
    cause = f"Column {column!r} holds infinity, which linear models cannot take"
    if not others:
        raise InputError(f"{cause}. Replace it, or use a tree model.")
    notes.append(f"{cause}, so they were left out.")
    return others
