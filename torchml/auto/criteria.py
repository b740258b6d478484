"""From the options ``metric`` and ``positive`` to the metrics that judge the families."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from torchml.auto.task import choose_metric, positive_class
from torchml.core.errors import InputError
from torchml.metrics.functions import UserFunction
from torchml.metrics.scoring import Metric, metric_of

Metrics = str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None


def read_metrics(
    given: Metrics, positive: Any, classes: np.ndarray | None
) -> tuple[list[Metric], int]:
    """The metrics, each under a name of its own, and the place of the positive class."""
    items: Any = given.split(",") if isinstance(given, str) else given
    items = items if isinstance(items, list | tuple) else [items]
    if not items:
        raise InputError("metric is empty. Name at least one.")
    labels, event = [] if classes is None else classes.tolist(), positive_class(positive, classes)
    place = 1 if event is None else labels.index(event)
    if positive is None and callable(items[0]):
        place = UserFunction.of(items[0], classes).event
    metrics: dict[str, Metric] = {}
    for item in items:
        if isinstance(item, str) or item is None:
            metric = choose_metric(item and item.strip().lower(), len(labels)).with_positive(place)
        else:
            metric = metric_of(item, classes, pos_label=None if positive is None else event)
            metric.check_suits(len(labels))
        if metrics.setdefault(metric.name, metric) != metric:
            name = f"{metric.name}_{len(metrics) + 1}"
            metrics[name] = replace(metric, name=name)
    return list(metrics.values()), place
