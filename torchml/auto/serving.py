"""From raw rows to the members' outputs, doing once what several members would each do.

A few rows go as ``Records``, whose cells are cleaned and read without pandas.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.engine import predict_rows
from torchml.base.estimators.model import Model, predict_encoded
from torchml.base.estimators.state import Estimator
from torchml.core.settings import full_precision
from torchml.core.sparse import Matrix
from torchml.core.tensors import to_tensor
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.compose.table_encoder import TableEncoder, encoded_by_each
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.table.records import FEW_ROWS, NotPlainError, Records, as_frame, few_records

# The positions of the members, grouped by how they read a table and then by how they encode it.
Sharing = list[list[list[int]]]


def prepared(steps: Sequence[Any], X: Any) -> Any:
    """``X`` after the fitted ``steps`` that clean it and build its features."""
    X = few_records(X)
    for step in steps:
        X = _transformed(step, X)
    return X


def _transformed(step: Any, X: Any) -> Any:
    if isinstance(X, Records) and type(step) is TableCleaner:
        with suppress(NotPlainError):
            return step.state_.apply_to_records(X)
    is_selection = type(step) is FeatureBuilder and not (step.state_.added or step.state_.pools)
    return X if is_selection and isinstance(X, Records) else step.transform(as_frame(X))


def steps_of(member: Any) -> list[Any]:
    """The estimators that rows go through in ``member``."""
    return [step for _, step in member.steps] if isinstance(member, Pipeline) else [member]


def find_sharing(members: Sequence[Sequence[Any]]) -> Sharing:
    """What those of ``members``, each a list of steps, share that are an encoder and a model."""
    encoders = {
        position: steps[0]
        for position, steps in enumerate(members)
        if len(steps) == 2 and type(steps[0]) is TableEncoder and isinstance(steps[1], Model)
    }
    return [
        _grouped(alike, encoders.__getitem__)
        for alike in _grouped(list(encoders), lambda position: encoders[position].state_.schema)
    ]


def final_outputs(steps: Sequence[Any], X: Any, classes: np.ndarray | None) -> Tensor:
    """What ``member_outputs`` gives for one member."""
    return member_outputs([steps], find_sharing([steps]), X, classes)[0]


@full_precision()
def member_outputs(
    members: Sequence[Sequence[Any]], sharing: Sharing, X: Any, classes: np.ndarray | None
) -> list[Tensor]:
    """Each member's values or probabilities (N, K). Those of a ``DeviceTable`` stay beside it."""
    X, outputs = few_records(X), dict[int, Tensor]()
    for groups in sharing:
        encoded = encoded_by_each([members[first][0] for first, *_ in groups], X)
        for positions, features in zip(groups, encoded, strict=True):
            outputs |= {n: _outputs(members[n][1], features, classes) for n in positions}
    for position, (*head, model) in enumerate(members):
        if position not in outputs:
            rows = as_frame(X)
            for step in head:
                rows = step.transform(rows)
            # Given a tensor, a model leaves its predictions on the device.
            rows = rows.values if isinstance(rows, DeviceTable) and rows.schema is None else rows
            outputs[position] = predict_rows(model, rows, classes)
    in_order = [outputs[position] for position in range(len(members))]
    if isinstance(X, DeviceTable):
        return [to_tensor(own, X.values.device) for own in in_order]
    return in_order


def _outputs(model: Model, features: Matrix, classes: np.ndarray | None) -> Tensor:
    has_all_classes = classes is None or len(classes) == model.state_.class_count
    outputs = None
    if has_all_classes and isinstance(features, Tensor) and features.shape[0] <= FEW_ROWS:
        outputs = predict_encoded(model, features)
    return predict_rows(model, features, classes) if outputs is None else outputs.double()


def _grouped(positions: list[int], value_of: Callable[[int], Any]) -> list[list[int]]:
    groups: list[list[int]] = []
    for position in positions:
        equal = (own for own in groups if _are_equal(value_of(own[0]), value_of(position)))
        if (group := next(equal, None)) is None:
            groups.append(group := [])
        group.append(position)
    return groups


def _are_equal(one: Any, other: Any) -> bool:
    """Whether two fitted estimators, or two parts of their states, are known to be the same."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, Estimator):
        return _are_equal(vars(one), vars(other))
    if is_dataclass(one):
        names = [field.name for field in fields(one)]
        return all(_are_equal(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_are_equal(one[k], other[k]) for k in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    if isinstance(one, Tensor):
        return one.device == other.device and torch.equal(one, other)
    if isinstance(one, np.ndarray):
        return np.array_equal(one, other)
    return isinstance(one, str | int | float | torch.device) and one == other
