"""Metrics by name, as searches and the command line use them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from torchml.core.errors import InputError
from torchml.metrics.formulas import confusion, pointwise, rank_based
from torchml.metrics.formulas.pointwise import Formula
from torchml.metrics.user_function import UserFunction


@dataclass(frozen=True)
class Metric:
    name: str
    scorer: str  # scikit-learn's name for it, under which greater is better
    sign: int
    formula: Formula
    # What the formula reads: "value", "class", "probabilities", or the "rank" of a class.
    reads: str = "value"
    # The same score from (mean squared error, truth, weights), where that is enough.
    of_squared_error: Formula | None = None
    has_units: bool = False  # the score grows with the unit of the target
    needs_spread: bool = False  # a constant numeric target has no meaningful score
    positive: int | None = None  # which of two classes is the event, where that matters

    def __call__(self, truth: Tensor, output: Tensor, weights: Tensor) -> Tensor:
        """The signed score of ``output`` (..., N, K): one value, or a column for each class."""
        flips = self.positive == 0 and output.shape[-1] <= 2
        if self.reads == "value":
            output = output[..., -1]
        elif self.reads == "class":
            output = 1 - output.argmax(-1) if flips else output.argmax(-1)
        elif flips:
            output = rank_based.score_of_class(output, 0)[..., None]
        return self.sign * self.formula(1 - truth if flips else truth, output, weights)

    def with_positive(self, place: int) -> "Metric":
        """The same metric with the class ``place``, 0 or 1, as the event."""
        return self if self.positive in (None, place) else replace(self, positive=place)

    def check_suits(self, classes: int) -> None:
        """Refuse a target with this many classes (none, for a number) if it does not fit."""
        if (self.reads == "value") == bool(classes):
            task = "classification" if classes else "regression"
            raise InputError(f"The metric {self.name} does not suit {task}.")
        if self.reads == "class" and self.positive is not None and classes > 2:
            raise InputError(
                f"The metric {self.name} needs two classes, but there are {classes}. "
                f"Use {self.name}_macro or {self.name}_weighted."
            )


def _of_errors(name: str, function: str, formula: Formula, **fields: Any) -> Metric:
    return Metric(name, f"neg_{function}", -1, formula, **fields)


def _of_rates(name: str, rate: confusion.Rate, sign: int = 1) -> Iterator[Metric]:
    for average in ("binary", "macro", "micro", "weighted"):
        own, positive = (name, 1) if average == "binary" else (f"{name}_{average}", None)
        formula = partial(confusion.rate_score, rate, average)
        yield Metric(own, "neg_" * (sign < 0) + own, sign, formula, "class", positive=positive)


def _of_ranks(name: str, of_two: Formula, of_many: Formula, **fields: Any) -> Metric:
    def formula(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
        if scores.shape[-1] > 2:
            return of_many(truth, scores, weights)
        return of_two(truth, scores[..., -1], weights)

    return Metric(name, name, 1, formula, "rank", **fields)


_AUC, _PRECISION = rank_based.roc_auc, rank_based.average_precision
_REST, _PAIRS = rank_based.against_rest, rank_based.pairwise_auc

METRICS = (
    Metric("r2", "r2", 1, pointwise.r2, of_squared_error=pointwise.r2_of_error, needs_spread=True),
    _of_errors("mae", "mean_absolute_error", pointwise.absolute_error, has_units=True),
    _of_errors(
        "mse",
        "mean_squared_error",
        pointwise.squared_error,
        of_squared_error=lambda error, truth, weights: error,
        has_units=True,
    ),
    _of_errors(
        "rmse",
        "root_mean_squared_error",
        pointwise.root_squared_error,
        of_squared_error=lambda error, truth, weights: error.sqrt(),
        has_units=True,
    ),
    Metric("accuracy", "accuracy", 1, pointwise.accuracy, "class"),
    _of_errors("log_loss", "log_loss", pointwise.log_loss, reads="probabilities"),
    _of_ranks("roc_auc", _AUC, partial(_REST, _AUC)),
    _of_errors("mape", "mean_absolute_percentage_error", pointwise.percentage_error),
    _of_errors("pinball", "mean_pinball_loss", pointwise.pinball, has_units=True),
    _of_errors(
        "poisson_deviance", "mean_poisson_deviance", pointwise.poisson_deviance, has_units=True
    ),
    _of_errors(
        "rae", "relative_absolute_error", pointwise.relative_absolute_error, needs_spread=True
    ),
    _of_errors(
        "rse",
        "relative_squared_error",
        pointwise.relative_squared_error,
        of_squared_error=pointwise.share_of_variance,
        needs_spread=True,
    ),
    Metric("d2_poisson", "d2_poisson", 1, pointwise.poisson_explained, needs_spread=True),
    Metric("pearson", "pearson", 1, pointwise.pearson, needs_spread=True),
    Metric("spearman", "spearman", 1, rank_based.spearman, needs_spread=True),
    Metric("balanced_accuracy", "balanced_accuracy", 1, confusion.balanced_accuracy, "class"),
    _of_errors("brier", "brier_score", pointwise.brier, reads="probabilities"),
    _of_ranks("average_precision", _PRECISION, partial(_REST, _PRECISION), positive=1),
    _of_ranks("roc_auc_ovr", _AUC, partial(_REST, _AUC)),
    _of_ranks("roc_auc_ovr_weighted", _AUC, partial(_REST, _AUC, weighted=True)),
    _of_ranks("roc_auc_ovo", _AUC, _PAIRS),
    _of_ranks("roc_auc_ovo_weighted", _AUC, partial(_PAIRS, weighted=True)),
    *_of_rates("f1", confusion.f_score),
    *_of_rates("precision", confusion.precision),
    *_of_rates("recall", confusion.recall),
    *_of_rates("specificity", confusion.specificity),
    *_of_rates("false_positive_rate", confusion.false_positive_rate, -1),
)
BY_NAME = {metric.name: metric for metric in METRICS}
BY_SCORER = {metric.scorer: metric for metric in METRICS}


def metric_of(
    function: Any,
    classes: np.ndarray | None,
    *,
    greater_is_better: bool | None = None,
    pos_label: Any = None,
) -> Metric:
    """The metric for ``function(y_true, y_pred)``, or for a scorer from ``make_scorer``.

    ``classes`` are the target's sorted labels, or None for a number. Unless told which way is
    better, it tries the function on a few right and wrong predictions. ``pos_label`` goes to a
    function that takes it.
    """
    user = UserFunction.of(function, classes).with_event(pos_label)
    user.check_arguments()
    sign = user.declared_sign if greater_is_better is None else 1 if greater_is_better else -1
    row = _own_row(user)
    # A scorer says for itself whether the function gets labels or probabilities.
    if row and (user.declared_sign is None or _gets_scores(row.reads) == _gets_scores(user.reads)):
        return replace(row, sign=sign or row.sign).with_positive(user.positive_index)
    sign = sign or user.find_sign()
    return Metric(user.name, "neg_" * (sign < 0) + user.name, sign, user, user.reads)


def _gets_scores(reads: str) -> bool:
    return reads in ("probabilities", "rank")


def short_name(name: str) -> str:
    """The name of a metric, from that of its scorer or of its function. Others stay as they are."""
    stem = name.removesuffix("_correlation").replace("score_loss", "score")
    rows = (BY_SCORER.get(own) for own in (stem, f"neg_{stem}", stem.removesuffix("_score")))
    return next((row.name for row in rows if row), name)


def _own_row(user: UserFunction) -> Metric | None:
    """The batched twin of one of our public functions, if it has one with these options."""
    if not str(getattr(user.function, "__module__", "")).startswith("torchml.metrics."):
        return None
    if set(user.options) - {"average"}:
        return None
    name, average = short_name(user.name), user.options.get("average", "binary")
    return BY_NAME.get(name if average == "binary" else f"{name}_{average}")
