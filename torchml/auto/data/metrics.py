"""From the options ``metric`` and ``positive`` to the metrics that score the families."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from torchml.auto.data.task import Task
from torchml.base.data.inputs import Target
from torchml.core.errors import InputError, check_choice, listing
from torchml.metrics.scoring import BY_NAME, Metric, metric_of, short_name
from torchml.metrics.user_function import UserFunction

Metrics = str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None


def read_metrics(
    given: Metrics, positive: Any, classes: np.ndarray | None
) -> tuple[list[Metric], int]:
    """The metrics, each under a name of its own, and the index of the positive class."""
    items: Any = given.split(",") if isinstance(given, str) else given
    items = items if isinstance(items, list | tuple) else [items]
    if not items:
        raise InputError("metric is empty. Name at least one.")
    labels, event = [] if classes is None else classes.tolist(), _positive_class(positive, classes)
    index = 1 if event is None else labels.index(event)
    if positive is None and callable(items[0]):
        index = UserFunction.of(items[0], classes).positive_index
    metrics: dict[str, Metric] = {}
    for item in items:
        if isinstance(item, str) or item is None:
            metric = choose_metric(item and item.strip().lower(), len(labels)).with_positive(index)
        else:
            metric = metric_of(item, classes, pos_label=None if positive is None else event)
            metric.check_suits(len(labels))
        if metrics.setdefault(metric.name, metric) != metric:
            name = f"{metric.name}_{len(metrics) + 1}"
            metrics[name] = replace(metric, name=name)
    return list(metrics.values()), index


def with_usual_metrics(asked: list[Metric], classes: int) -> list[Metric]:
    """Join a lone metric by the usual ones, so that a model's robustness can be judged."""
    usual = ("roc_auc", "log_loss", "accuracy") if classes else ("r2", "rmse", "mae")
    others = [BY_NAME[name] for name in usual if name != asked[0].name]
    return asked if len(asked) > 1 else asked + others


def needs_positive(metric: Metric) -> bool:
    """Whether ``metric`` is a deviance, which can score only predictions above zero."""
    return bool(metric.power)


def names_deviance(given: Metrics) -> bool:
    """Whether the first of the metrics ``given`` is one of our deviances."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    name = first.split(",")[0] if isinstance(first, str) else getattr(first, "__name__", "")
    metric = BY_NAME.get(short_name(name.strip().lower()))
    return metric is not None and needs_positive(metric)


def usual_deviance(target: Target) -> Metric:
    """Poisson's for counts, and for amounts Tweedie's, which allows for zeros."""
    return BY_NAME["tweedie_deviance" if (target.values % 1).any() else "poisson_deviance"]


def log_link_power(task: Task, metric: Metric) -> float | None:
    """The power of the deviance to fit, if ``metric`` or an exposure calls for a log link."""
    if task.link.log_shift is not None:
        return None
    if needs_positive(metric):
        return metric.power
    return None if task.link.exposure is None else usual_deviance(task.target).power


def check_scorable(metric: Metric, target: Target) -> None:
    """Refuse a target that ``metric`` cannot score, whatever is predicted."""
    least, power = target.values.min(), metric.power or 0
    if (power >= 1 and least < 0) or (power >= 2 and least == 0):
        advice = "Choose tweedie_deviance, which takes zeros" if least == 0 else "Choose another"
        raise InputError(
            f"The metric {metric.name} is undefined for this target, which goes down to "
            f"{least:g}. {advice}."
        )


def choose_metric(name: str | None, classes: int) -> Metric:
    """The metric called ``name``, or the default one for this many classes."""
    if name is None:
        name = "r2" if not classes else "roc_auc" if classes == 2 else "log_loss"
    if (name := short_name(str(name))) not in BY_NAME:
        check_choice("metric", name, BY_NAME)
    BY_NAME[name].check_suits(classes)
    return BY_NAME[name]


def _positive_class(positive: Any, classes: np.ndarray | None) -> Any:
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
