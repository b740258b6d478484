"""From the arguments of a search to a dataset, its splits and its scorers."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags, indexable
from torch import Tensor

from torchml.base.data.exposure import read_exposure
from torchml.base.data.inputs import holds_classes, read_target, row_count, targets_in_order
from torchml.base.engine import (
    Dataset,
    Scorer,
    Split,
    final_step,
    followed_groups,
    read_splits,
)
from torchml.base.estimators.model import target_names
from torchml.base.estimators.table import TableEstimator
from torchml.core.errors import InputError, check_integer, check_number
from torchml.core.tensors import to_numpy
from torchml.core.vectors import read_weights
from torchml.metrics.scoring import Metric
from torchml.selection.scorers import as_scorer, take_exposure, wants_target
from torchml.table.schema import first_step, with_inferred_kinds

_MOST_DRAWS = 2**31 - 1


def read_search(
    estimator: Any,
    X: Any,
    y: Any,
    scoring: dict[str, Any],
    cv: Any,
    groups: Any,
    sample_weight: Any,
    fit_params: dict[str, Any],
) -> tuple[Dataset, list[Split], list[Scorer]]:
    """The rows and folds on which to score ``estimator``, and the scorers of ``read_scoring``."""
    dataset, scorers = read_scored_rows(estimator, X, y, scoring, sample_weight, fit_params)
    splits = _splits(dataset, cv, groups, is_classifier(estimator), dataset.weights)
    followed = followed_groups(splits, groups, len(dataset))
    return replace(dataset, groups=followed), splits, scorers


def read_scored_rows(
    estimator: Any,
    X: Any,
    y: Any,
    scoring: dict[str, Any],
    sample_weight: Any,
    fit_params: dict[str, Any] | None = None,
    fitted: bool = False,
) -> tuple[Dataset, list[Scorer]]:
    """The dataset and its scorers. A ``fitted`` estimator may know classes that ``y`` lacks."""
    y = targets_in_order(y, target_names(final_step(estimator))) if fitted else y
    classify = _classifies(estimator, y, list(scoring.values()))
    dataset = read_rows(estimator, X, y, sample_weight, classify, fit_params)
    if dataset.target and fitted:
        known = getattr(estimator, "classes_", None)
        dataset = replace(dataset, target=dataset.target.including(known))
    elif dataset.target:
        dataset.target.check_learnable()
    scorers = [as_scorer(estimator, own, dataset) for own in scoring.values()]
    for scorer in scorers:
        if isinstance(scorer, Metric) and dataset.target:
            scorer.check_suits(dataset.target.class_count)
    return dataset, scorers


def _classifies(estimator: Any, y: Any, scoring: list[Any]) -> bool | None:
    """Whether to read ``y`` as classes; None if no scorer needs it read."""
    metrics = [own for own in scoring if isinstance(own, Metric)]
    if not metrics:
        if y is None or not any(wants_target(estimator, own) for own in scoring):
            return None
        if (values := to_numpy(y)).size > len(values):
            return None
    if is_classifier(estimator) or is_regressor(estimator):
        return is_classifier(estimator)
    # As for an AutoModel that has yet to see its target.
    if metrics:
        return any(metric.reads != "value" for metric in metrics)
    return holds_classes(pd.Series(values.ravel()))


def read_rows(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    classify: bool | None,
    fit_params: dict[str, Any] | None = None,
) -> Dataset:
    """The checked dataset. With ``classify=None``, ``y`` is left to the estimator."""
    X, y = _indexable(X), _indexable(y)
    rows, target = row_count(X), None
    if isinstance(first_step(estimator), TableEstimator):
        X = with_inferred_kinds(X)
    if classify is not None:
        several = not classify and get_tags(final_step(estimator)).target_tags.multi_output
        target = read_target(y, rows, classify, several)
    weights = None if sample_weight is None else read_weights(sample_weight, rows)
    exposure, others = take_exposure(estimator, fit_params or {})
    return Dataset(X, y, target, weights, others, exposure=read_exposure(exposure, rows))


def splits_to_predict(
    dataset: Dataset, cv: Any, groups: Any, stratify: bool
) -> tuple[Dataset, list[Split]]:
    """The dataset with its groups, and splits that hold out rows of weight zero too."""
    splits = _splits(dataset, cv, groups, stratify, None)
    if (weights := dataset.weights) is not None:
        splits = [replace(own, train=own.train[weights[own.train] > 0]) for own in splits]
        if not all(len(own.train) for own in splits):
            raise InputError("All training rows of a fold have weight zero.")
    return replace(dataset, groups=followed_groups(splits, groups, len(dataset))), splits


def read_count(name: str, value: Any, among: int, repeats: bool = False) -> int:
    """How many of ``among`` to draw, from an option that is a count or a share."""
    if isinstance(value, Integral):
        check_integer(name, value, 1, _MOST_DRAWS if repeats else among)
        return int(value)
    check_number(name, value, 0, 1, "(]")
    return max(1, int(value * among))


def _splits(dataset: Dataset, cv: Any, groups: Any, stratify: bool, weights: Any) -> list[Split]:
    y, target = dataset.y, dataset.target
    labels = target.values if target else None if y is None else to_numpy(y)
    stratify |= bool(target and target.class_count)
    return read_splits(cv, dataset.X, labels, stratify, groups, weights)


def _indexable(values: Any) -> Any:
    if isinstance(values, tuple | range):
        return list(values)
    return values if isinstance(values, Tensor) else indexable(values)[0]
