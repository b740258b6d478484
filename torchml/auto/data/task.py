"""Deciding what kind of problem a target poses, and on what scale it is learned."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from torch import Tensor

from torchml.base.data.inputs import Target, holds_classes
from torchml.core.errors import InputError, check_choice
from torchml.core.vectors import place_of
from torchml.eda.non_numeric import find_unparsed_cell
from torchml.metrics.scoring import Metric

MOST_CLASSES = 100
LARGEST_LOG = 300.0


def check_task(task: str | None, log_target: bool) -> None:
    if task is not None:
        check_choice("task", task, ("regression", "classification"))
    if log_target and task == "classification":
        raise InputError("Only a regression target has a logarithm.")


def infer_task(y: pd.Series, notes: list[str]) -> str:
    """Classification for text, and for a few whole numbers that repeat; else regression."""
    name = _describe(y)
    if stray := find_unparsed_cell(y):
        row, kind = stray
        raise InputError(
            f"{name} holds {kind}, but {place_of(row, y)} holds the text {str(y.iloc[row])!r}. "
            "Fix that cell, or set the task."
        )
    if not holds_classes(y):
        return "regression"
    if y.infer_objects().dtype.kind in "iuf" and y.nunique() > 2:
        notes.append(
            f"{name} has {y.nunique()} different whole numbers, which are taken as classes. "
            "Set the task to regression if they are amounts."
        )
    return "classification"


def _describe(y: pd.Series) -> str:
    return "The target" if y.name is None else f"The target {y.name!r}"


def check_target(target: Target, y: pd.Series) -> None:
    if len(y) == 1:
        raise InputError("Too few rows: there is only one sample with a target.")
    if target.values.min() == target.values.max():
        what = "class" if target.class_count else "value"
        raise InputError(
            f"{_describe(y)} has only one {what}, {str(y.iloc[0])!r}, so there is nothing to learn."
        )
    if target.class_count > MOST_CLASSES:
        raise InputError(
            f"{_describe(y)} has {target.class_count:,} different values, and at most "
            f"{MOST_CLASSES} classes are supported. Check that it is the right column."
        )


@dataclass(frozen=True)
class LogScale:
    """Models learn ``log(y + shift)``, and are scored on ``y``."""

    shift: float

    @classmethod
    def of(cls, values: np.ndarray, y: pd.Series) -> "LogScale":
        if values.min() < 0:
            raise InputError(
                f"{_describe(y)} is {values.min():g} in {place_of(int(values.argmin()), y)}, and a "
                "negative value has no logarithm."
            )
        return cls(float(values.min() == 0))

    def forward(self, values: np.ndarray) -> np.ndarray:
        return np.log(values + self.shift)

    def back(self, logs: Tensor) -> Tensor:
        return logs.clamp(max=LARGEST_LOG).exp() - self.shift

    def wrap(self, metric: Metric) -> Metric:
        def formula(truth: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
            return metric.formula(self.back(truth), self.back(prediction), weights)

        return replace(metric, formula=formula, of_squared_error=None)
