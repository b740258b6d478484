"""What a search is run on, and bringing its table to the device once."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline
from torch import Tensor

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import Target
from torchml.base.estimators.table import TableEstimator
from torchml.core.devices import resolve_device
from torchml.core.memory import within_memory
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_tensor

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Problem:
    """No training split holds a row of weight zero."""

    X: Any
    y: Any
    target: Target | None  # None where only the estimator can make sense of y
    weights: np.ndarray | None
    splits: list[Split]
    fit_params: dict[str, Any] = field(default_factory=dict)
    _placed: dict[Hashable, "Problem"] = field(default_factory=dict, init=False)
    _vectors: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, init=False)

    def placed(self, estimator: Any, lasting: bool = False) -> "Problem":
        """The problem with its table on the estimator's device, if every step can read it there.

        A ``lasting`` estimator goes to the user, with attributes on a given tensor's device.
        """
        steps = _steps(estimator)
        if not all(map(_reads_resident, steps)) or (lasting and isinstance(self.X, Tensor)):
            return self
        device, table = resolve_device(steps[0].device), steps[0]._table(self.X)
        categorical = tuple(steps[0]._as_categories(table))
        if (device, categorical) not in self._placed:
            X = within_memory(lambda: _placed(table, device, categorical), device, "The table")
            self._placed[device, categorical] = replace(self, X=X)
        return self._placed[device, categorical]

    def vectors(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The target and the weights of all rows."""
        assert self.target is not None
        if device not in self._vectors:
            target = to_tensor(self.target.values, device)
            given = None if self.weights is None else to_tensor(self.weights, device)
            self._vectors[device] = target, target.new_ones(len(target)) if given is None else given
        return self._vectors[device]


def _placed(table: Any, device: torch.device, categorical: tuple[int, ...]) -> Any:
    if isinstance(table, Sparse):
        return table.to(device)
    if isinstance(table, Tensor) and not categorical:
        return to_tensor(table, device)
    return DeviceTable.of(table, device, categorical)


def _steps(estimator: Any) -> list[Any]:
    if type(estimator) is not Pipeline or estimator.memory is not None:
        return [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _reads_resident(step: Any) -> bool:
    # A subclass may expect the table itself, and so does a step that is to give data frames.
    return isinstance(step, TableEstimator) and step._is_built_in() and not step._gives_frames()
