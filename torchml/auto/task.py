"""Deciding what kind of problem a target poses, and how to score it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchml.base.inputs import Target, holds_classes
from torchml.core.errors import InputError, check_choice, listing
from torchml.core.vectors import place_of
from torchml.eda.strays import stray_text
from torchml.metrics.scoring import BY_NAME, Metric, short_name

TASKS = ("regression", "classification")
MOST_CLASSES = 100
LARGEST_LOG = 300.0


def infer_task(y: pd.Series, notes: list[str]) -> str:
    """Classification for text, and for a few whole numbers that repeat; else regression."""
    name = describe(y)
    if stray := stray_text(y):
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


def describe(y: pd.Series) -> str:
    return "The target" if y.name is None else f"The target {y.name!r}"


def check_target(target: Target, y: pd.Series) -> None:
    if len(y) == 1:
        raise InputError("Too few rows: there is only one sample with a target.")
    if target.values.min() == target.values.max():
        what = "class" if target.class_count else "value"
        raise InputError(
            f"{describe(y)} has only one {what}, {str(y.iloc[0])!r}, so there is nothing to learn."
        )
    if target.class_count > MOST_CLASSES:
        raise InputError(
            f"{describe(y)} has {target.class_count:,} different values, and at most "
            f"{MOST_CLASSES} classes are supported. Check that it is the right column."
        )


def choose_metric(name: str | None, classes: int) -> Metric:
    if name is None:
        name = "r2" if not classes else "roc_auc" if classes == 2 else "log_loss"
    check_choice("metric", name := short_name(str(name)), BY_NAME)
    BY_NAME[name].check_suits(classes)
    return BY_NAME[name]


def positive_class(positive: Any, classes: np.ndarray | None) -> Any:
    """The class that ``positive`` names; by default the second of two."""
    if classes is None or len(classes) != 2:
        if positive is not None:
            raise InputError("A positive class can be named only when there are two classes.")
        return None
    labels = classes.tolist()
    if positive is None:
        return labels[1]
    for spell in (str, lambda label: str(label).casefold().removesuffix(".0")):
        for label in labels:
            if spell(label) == spell(positive):
                return label
    raise InputError(f"The positive class {positive!r} is not one of {listing(labels)}.")


@dataclass(frozen=True)
class LogScale:
    """Models learn ``log(y + shift)``, and are scored on ``y``."""

    shift: float

    @classmethod
    def of(cls, values: np.ndarray, y: pd.Series) -> "LogScale":
        if values.min() < 0:
            raise InputError(
                f"{describe(y)} is {values.min():g} in {place_of(int(values.argmin()), y)}, and a "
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
