"""From the many forms of ``scoring`` to scorers: batched metrics wherever they score the same."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from torch import Tensor

from torchml.base.data.inputs import Target
from torchml.base.engine import (
    Dataset,
    Params,
    Scorer,
    final_step,
    is_batchable,
)
from torchml.base.estimators.model import default_scoring
from torchml.core.errors import InputError, check_choice, listing
from torchml.core.tensors import to_tensor
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics.scoring import BY_NAME, BY_SCORER, Metric, metric_of, short_name

_NAMES_OF_TRUTH = ("y", "tru", "actual", "target", "label", "obs")
_PROBED_ROWS = 1000


def read_scoring(
    estimator: Any, scoring: Any, params: Any = None, candidates: Sequence[Params] = ({},)
) -> dict[str, Any]:
    """Each metric or function by the name of its results: "score", unless there are several.

    The default is the metric that ``score`` gives for all ``candidates``. If they share none, or
    with fit ``params`` other than an exposure, it is None: each one's own ``score``.
    """
    if isinstance(scoring, list | tuple | set):
        given = list(dict.fromkeys(scoring))
        scoring = {_name(value): value for value in given}
        if len(scoring) < len(given):
            raise InputError("Two functions in scoring have one name. Pass a dict of them.")
    if scoring is None and not take_exposure(estimator, params or {})[1]:
        defaults = {_default_metric(estimator, own) for own in candidates}
        if len(known := sorted(filter(None, defaults))) > 1:
            warn(
                f"The candidates' own scores are different metrics, {listing(known)}, which cannot "
                "be compared. Pass one as scoring.",
                ScoreWarning,
            )
        scoring = defaults.pop() if len(defaults) == 1 else None
    named = scoring if isinstance(scoring, dict) else {"score": scoring}
    if not named:
        raise InputError("scoring is empty.")
    return {name: _looked_up(value) for name, value in named.items()}


def _default_metric(estimator: Any, changes: Params) -> str | None:
    """The name of what ``score`` gives once these parameters are changed, if it is a known one."""
    if not is_batchable(estimator) or "steps" in changes:
        return None
    model = estimator
    if isinstance(estimator, Pipeline):
        name, prefix = estimator.steps[-1][0], f"{estimator.steps[-1][0]}__"
        model = changes.get(name, final_step(estimator))
        changes = {k.removeprefix(prefix): v for k, v in changes.items() if k.startswith(prefix)}
    return default_scoring(model, changes)


def take_exposure(estimator: Any, fit_params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The exposure among ``fit_params``, by its own name or by its step's, and the others."""
    others, prefix = dict(fit_params), ""
    while isinstance(estimator, Pipeline):
        prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator[-1]
    exposure = others.pop("exposure", None)
    return others.pop(f"{prefix}exposure", exposure), others


def _name(scoring: Any) -> str:
    function = getattr(scoring, "_score_func", scoring)
    name = getattr(getattr(function, "func", function), "__name__", str(scoring))
    return name.strip("<>")


def _looked_up(scoring: Any) -> Any:
    if scoring is None or callable(scoring):
        return scoring
    if isinstance(scoring, str) and (metric := BY_NAME.get(short_name(scoring))):
        if metric.sign < 0 and scoring != metric.scorer:
            raise InputError(f"A search maximises its score: use {metric.scorer!r}.")
        return metric
    check_choice("scoring", scoring, [*BY_SCORER, *get_scorer_names()])
    return get_scorer(scoring)


def wants_target(estimator: Any, scoring: Any) -> bool:
    """Whether ``scoring`` is a function that may become a ``Metric`` once the classes are known."""
    if scoring is None or isinstance(scoring, Metric):
        return False
    if not hasattr(scoring, "_score_func"):
        return _is_metric_function(scoring) and get_tags(estimator).estimator_type != "clusterer"
    # A batch holds probabilities, which stand in for raw scores only where order alone counts.
    methods = set(np.atleast_1d(scoring._response_method))
    by_order = len(methods) > 1 and _name(scoring) in ("roc_auc_score", "average_precision_score")
    is_known = by_order or methods in ({"predict"}, {"predict_proba"})
    is_supervised = is_classifier(estimator) or is_regressor(estimator)
    return is_known and is_supervised and is_batchable(estimator)


def _is_metric_function(function: Callable[..., Any]) -> bool:
    """Whether it is ``f(y_true, y_pred)`` and not ``f(estimator, X, y)``."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return False
    if any(own.kind is own.VAR_POSITIONAL for own in parameters):
        return False
    positional = [own for own in parameters if own.kind < own.VAR_POSITIONAL]
    if len(positional) < 3 or positional[2].default is positional[2].empty:
        return len(positional) < 3
    return positional[0].name.lower().startswith(_NAMES_OF_TRUTH) or "weight" in positional[2].name


def as_scorer(estimator: Any, scoring: Any, dataset: Dataset) -> Scorer:
    """What a run takes for one value of ``read_scoring``."""
    target = dataset.target
    classes = target.classes if target else None
    if isinstance(scoring, Metric):  # the label 1 is the event, as in scikit-learn
        return scoring.with_positive(int(classes is None or classes.tolist()[0] != 1))
    is_function = callable(scoring) and not hasattr(scoring, "_score_func")
    if not wants_target(estimator, scoring):
        return _of_clusters(scoring) if is_function and _is_metric_function(scoring) else scoring
    if target and target.values.ndim == 1 and _takes_arrays(scoring, target):
        return metric_of(scoring, classes)
    if not is_function:
        return scoring
    metric = metric_of(_given_like(scoring, dataset.y), classes)
    method = "predict" if metric.reads in ("value", "class") else "predict_proba"
    return make_scorer(scoring, greater_is_better=metric.sign > 0, response_method=method)


def _of_clusters(function: Callable[..., Any]) -> Scorer:
    """The scorer for ``function(X, labels)``, like the silhouette, or for one of the truth."""
    if next(iter(inspect.signature(function).parameters), None) != "X":
        return make_scorer(function)
    sign = -1 if _name(function) == "davies_bouldin_score" else 1
    return lambda estimator, X, y: sign * function(X, estimator.predict(X))


def _given_like(function: Callable[..., Any], y: Any) -> Callable[..., Any]:
    """``function`` of arrays, which it gets in the containers that the loop would give it."""

    @wraps(function)
    def converted(truth: np.ndarray, output: np.ndarray) -> Any:
        if isinstance(y, Tensor):
            return function(to_tensor(truth, y.device), to_tensor(output, y.device))
        return function(pd.Series(truth), output)

    return converted if isinstance(y, Tensor | pd.Series) and y.ndim == 1 else function


def _takes_arrays(function: Any, target: Target) -> bool:
    """Whether it can score a batch. A function may need ``y`` as it was given, with its index."""
    metric = metric_of(function, target.classes, greater_is_better=True)
    truth = torch.tensor(target.values[:: 1 + len(target.values) // _PROBED_ROWS])
    output, count = truth[:, None], target.class_count
    if count:
        output = 0.9 * (output == torch.arange(count)).double() + 0.1 / count
    try:
        with warnings.catch_warnings(action="ignore"):
            metric.check_suits(count)
            metric(truth, output, torch.ones_like(truth))
    except Exception:  # a real fault shows again in the loop
        return False
    return True
