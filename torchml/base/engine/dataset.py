"""The rows that a run works on, and bringing their table to the device once."""

import inspect
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from torchml.base.data.cache import TransformCache
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.exposure import exposed_weights
from torchml.base.data.groups import Groups
from torchml.base.data.inputs import Target, row_count, take, take_columns
from torchml.base.engine.jobs import Split
from torchml.base.estimators.table import TableEstimator
from torchml.core.devices import resolve_device
from torchml.core.errors import InputError
from torchml.core.memory import within_memory
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_tensor


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table with its target and weights. Runs on one dataset share what they have transformed.

    ``dataclasses.replace`` gives a dataset with an empty cache.
    """

    X: Any
    y: Any
    target: Target | None = None  # None where only the estimator can make sense of y
    weights: np.ndarray | None = None
    fit_params: dict[str, Any] = field(default_factory=dict)
    groups: Groups | None = None  # what the splits keep whole, as estimators' own splits must too
    # (N,) the time or size over which each row's target was counted. A model is scored on its
    # rate times this. Rows of none get the weight zero.
    exposure: np.ndarray | None = None
    cache: TransformCache = field(default_factory=TransformCache, init=False)

    def __post_init__(self) -> None:
        if isinstance(self.X, DeviceTable):  # so that its encoders find this cache
            object.__setattr__(self, "X", replace(self.X, cache=self.cache))
        if self.target:
            weights = exposed_weights(self.weights, self.exposure, self.target, self.y)
            object.__setattr__(self, "weights", weights)

    def __len__(self) -> int:
        return row_count(self.X)

    def take(self, rows: np.ndarray) -> "Dataset":
        """Some of the rows, with the classes of all."""
        target = self.target and replace(self.target, values=self.target.values[rows])
        X, y, weights, groups, exposure = (
            take(own, rows) for own in (self.X, self.y, self.weights, self.groups, self.exposure)
        )
        return Dataset(X, y, target, weights, self._fit_params(rows), groups, exposure)

    def table(self, estimator: Any, split: Split | None = None, is_kept: bool = False) -> Any:
        """``X`` on the estimator's device if every step can read it there, and else as given.

        An estimator that ``is_kept`` goes to the user, with attributes beside a given tensor.
        """
        steps = _steps(estimator)
        if split and split.columns is not None:
            return take_columns(self.X, split.columns)
        if not all(map(_reads_device_table, steps)) or (is_kept and isinstance(self.X, Tensor)):
            return self.X
        device, table = resolve_device(steps[0].device), steps[0]._table(self.X)
        key = device, tuple(steps[0]._as_categories(table))
        if key not in self.cache.tables:
            self.cache.tables[key] = within_memory(
                lambda: self._moved(table, *key), device, "The table"
            )
        moved = self.cache.tables[key]
        return replace(moved, cache=self.cache) if isinstance(moved, DeviceTable) else moved

    def vectors(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The target and the weights of all rows, on ``device``."""
        assert self.target is not None
        key: Hashable = "vectors", device
        if key not in self.cache.tables:
            target = to_tensor(self.target.values, device)
            given = None if self.weights is None else to_tensor(self.weights, device)
            self.cache.tables[key] = (
                target,
                target.new_ones(len(target)) if given is None else given,
            )
        return self.cache.tables[key]

    def exposure_on(self, device: torch.device) -> Tensor | None:
        """The exposure of all rows, on ``device``."""
        if self.exposure is not None and ("exposure", device) not in self.cache.tables:
            self.cache.tables["exposure", device] = to_tensor(self.exposure, device)
        return self.cache.tables.get(("exposure", device))

    def fit_arguments(self, estimator: Any, split: Split) -> dict[str, Any]:
        """What ``estimator.fit`` takes beside the table and the target, for the training rows."""
        weights = take(self.weights, split.train) if split.weights is None else split.weights
        groups, arguments = take(self.groups, split.train), {}
        for prefix, step in _named_steps(estimator):
            is_model = not prefix or not hasattr(step, "transform")
            # A model that cannot be weighted has to say so.
            if weights is not None and (is_model or has_fit_parameter(step, "sample_weight")):
                arguments[f"{prefix}sample_weight"] = weights
            if self.exposure is not None and has_fit_parameter(step, "exposure"):
                arguments[f"{prefix}exposure"] = take(self.exposure, split.train)
            elif self.exposure is not None and is_model:
                raise InputError(
                    f"{type(step).__name__} takes no exposure. Use a model with a log link, such "
                    "as PoissonRegressor, or boosting with loss='poisson'."
                )
            if groups is not None and type(step).__module__.startswith("torchml."):
                name = "time" if groups.is_time and has_fit_parameter(step, "time") else "groups"
                if has_fit_parameter(step, name):
                    arguments[prefix + name] = groups if name == "groups" else groups.codes
        return arguments | self._fit_params(split.train)

    def predict_arguments(self, estimator: Any, rows: np.ndarray | None) -> dict[str, Any]:
        """The exposure of ``rows``, and those ``fit_params`` that ``predict`` takes too."""
        exposure = {} if self.exposure is None else {"exposure": take(self.exposure, rows)}
        if not self.fit_params:
            return exposure
        *_, (prefix, model) = _named_steps(estimator)
        taken = inspect.signature(model.predict).parameters if hasattr(model, "predict") else ()
        given = self._fit_params(rows)
        return {name: given[prefix + name] for name in taken if prefix + name in given} | exposure

    def _fit_params(self, rows: np.ndarray | None) -> dict[str, Any]:
        """``fit_params``, with ``rows`` taken from those that have a value for each row."""

        def part(values: Any) -> Any:
            by_row = isinstance(values, list | tuple | Groups) or len(getattr(values, "shape", ()))
            return take(values, rows) if by_row and row_count(values) == len(self) else values

        return {name: part(values) for name, values in self.fit_params.items()}

    def _moved(self, table: Any, device: torch.device, categorical: tuple[int, ...]) -> Any:
        if isinstance(table, Sparse):
            return table.to(device)
        if isinstance(table, Tensor) and not categorical:
            return to_tensor(table, device)
        moved = DeviceTable.of(table, device, categorical)
        # It gets the cache when it is handed out: a cycle would keep its memory from being freed.
        return replace(moved, cache=TransformCache(), path=(str(device), categorical, *moved.path))


def _steps(estimator: Any) -> list[Any]:
    if type(estimator) is not Pipeline or estimator.memory is not None:
        return [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _reads_device_table(step: Any) -> bool:
    # A subclass may expect the table itself, and so does a step that is to give data frames.
    return isinstance(step, TableEstimator) and step._is_built_in() and not step._gives_frames()


def _named_steps(estimator: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The estimators within any pipelines, each with the prefix of its arguments."""
    if not isinstance(estimator, Pipeline):
        yield prefix, estimator
        return
    for name, step in estimator.steps:
        if step not in (None, "passthrough"):
            yield from _named_steps(step, f"{prefix}{name}__")
