"""From the user's rows and options to a problem that a search can run on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from torchml.auto.data.metrics import choose_metric
from torchml.auto.data.splits import Rule, choose_rule
from torchml.auto.data.table import Sample
from torchml.auto.data.task import LogScale, check_target, infer_task
from torchml.base.data.inputs import Target, read_target
from torchml.base.problem import Problem
from torchml.core.errors import InputError, listing
from torchml.metrics.scoring import Metric


@dataclass(frozen=True)
class Posed:
    sample: Sample
    task: str
    target: Target  # on its own scale
    metric: Metric
    scale: LogScale | None

    @property
    def problem(self) -> Problem:
        return self._problem(self.sample, self.target)

    @property
    def scorer(self) -> Metric:
        """The metric, for what the models predict."""
        return self.scale.wrap(self.metric) if self.scale else self.metric

    def rule(self, seed: int) -> Rule:
        values, sample = self.target.values, self.sample
        classes = values if self.target.class_count else None
        return choose_rule(classes, len(values), sample.groups, sample.time, seed)

    def test_problem(self, given: Sample) -> Problem:
        target, known = _read_target(given, self.task), self.target.classes
        if target.classes is not None and known is not None:
            new = [label for label in target.classes.tolist() if label not in known.tolist()]
            if new:
                raise InputError(
                    f"The test rows hold the classes {listing(new)}, but the training rows hold "
                    f"{listing(known)}."
                )
        if self.scale and target.values.min() + self.scale.shift <= 0:
            raise InputError(f"A test row's target, {target.values.min():g}, has no logarithm.")
        return self._problem(given, target.including(known))

    def values_of(self, given: Sample) -> np.ndarray:
        """What the models learn of further rows' targets."""
        target = _read_target(given, self.task).including(self.target.classes)
        return self.scale.forward(target.values) if self.scale else target.values

    def _problem(self, sample: Sample, target: Target) -> Problem:
        if target.classes is not None:
            labels = target.classes[target.values.astype(np.int64)]
            if target.order is not None:
                labels = pd.Categorical(labels, target.order, ordered=True)
            return Problem(sample.X, labels, target, sample.weights, [])
        values = self.scale.forward(target.values) if self.scale else target.values
        return Problem(sample.X, values, Target(values), sample.weights, [])


def pose(
    sample: Sample, task: str | None, metric: str | None, log_target: bool, notes: list[str]
) -> Posed:
    task = task or ("regression" if log_target else infer_task(sample.y, notes))
    target = _read_target(sample, task)
    check_target(target, sample.y)
    scale = LogScale.of(target.values, sample.y) if log_target else None
    return Posed(sample, task, target, choose_metric(metric, target.class_count), scale)


def _read_target(sample: Sample, task: str) -> Target:
    target = read_target(sample.y, len(sample.y), task == "classification")
    if target.classes is not None and sample.labels.dtype.kind == "U":
        return replace(target, classes=target.classes.astype(sample.labels.dtype))
    return target
