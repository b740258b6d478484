"""The registry of metrics by name, as searches and the command line use them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core.errors import InputError
from torchml.metrics.formulas import confusion, pointwise, rank_based
from torchml.metrics.formulas.pointwise import Formula
from torchml.metrics.user_function import UserFunction
from torchml.metrics.validation import as_tweedie_power

_USUAL_POWER = 1.5  # halfway from counts to amounts, as XGBoost and LightGBM have it


@dataclass(frozen=True)
class Metric:
    """A named score of a batch of predictions, signed so that greater is better."""

    name: str
    scorer: str  # scikit-learn's name for it, under which greater is better
    sign: int  # 1 if greater values of the formula are better, else -1
    formula: Formula
    # What the formula reads: "value", "class", "probabilities", or the "rank" of a class.
    reads: str = "value"
    # The same score from (mean squared error, truth, weights), where that is enough.
    of_squared_error: Formula | None = None
    has_units: bool = False  # the score grows with the unit of the target
    needs_spread: bool = False  # a constant numeric target has no meaningful score
    positive: int | None = None  # which of two classes is the event, where that matters
    power: float | None = None  # of a deviance or its D²: 1 is Poisson, and 2 is gamma

    def __call__(self, truth: Tensor, output: Tensor, weights: Tensor) -> Tensor:
        """The signed score of ``output`` (..., N, K): one value, or a column for each class.

        ``truth`` and ``weights`` are (..., N). For several targets ``truth`` is (..., N, K), and
        their scores are averaged.
        """
        has_columns = output.shape[-1] > 1 or truth.ndim > weights.ndim
        if self.reads == "value" and has_columns and truth.shape[-2:] == output.shape[-2:]:
            truth, weights = torch.broadcast_tensors(truth.mT, weights[..., None, :])
            return self.sign * self.formula(truth, output.mT, weights).mean(-1)
        flips = self.positive == 0 and output.shape[-1] <= 2
        if self.reads == "value":
            output = output[..., -1]
        elif self.reads == "class":
            output = 1 - output.argmax(-1) if flips else output.argmax(-1)
        elif flips:
            output = rank_based.score_of_class(output, 0)[..., None]
        return self.sign * self.formula(1 - truth if flips else truth, output, weights)

    def with_positive(self, index: int) -> "Metric":
        """The same metric with the class ``index``, 0 or 1, as the event."""
        return self if self.positive in (None, index) else replace(self, positive=index)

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


def _error_metric(name: str, function: str, formula: Formula, **fields: Any) -> Metric:
    """A metric for which less is better, named after the public ``function``."""
    return Metric(name, f"neg_{function}", -1, formula, **fields)


def _rate_metrics(name: str, rate: confusion.Rate, sign: int = 1) -> Iterator[Metric]:
    """The binary form of ``rate``, and its three averages over classes."""
    for average in ("binary", "macro", "micro", "weighted"):
        full_name, positive = (name, 1) if average == "binary" else (f"{name}_{average}", None)
        formula = partial(confusion.rate_score, rate, average)
        yield Metric(
            full_name, "neg_" * (sign < 0) + full_name, sign, formula, "class", positive=positive
        )


def _rank_metric(name: str, of_two: Formula, of_many: Formula, **fields: Any) -> Metric:
    """A metric of the order of scores, with a formula for two classes and one for more."""

    def formula(truth: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
        if scores.shape[-1] > 2:
            return of_many(truth, scores, weights)
        return of_two(truth, scores[..., -1], weights)

    return Metric(name, name, 1, formula, "rank", **fields)


@cache
def _tweedie_metrics(power: float, suffix: str) -> tuple[Metric, Metric]:
    """The Tweedie deviance and its D², with ``suffix`` after their names."""
    deviance = partial(pointwise.tweedie_deviance, power=power)
    explained = partial(pointwise.d2_tweedie, power=power)
    name, d2 = f"tweedie_deviance{suffix}", f"d2_tweedie{suffix}"
    return (
        _error_metric(name, f"mean_{name}", deviance, has_units=power != 2, power=power),
        Metric(d2, d2, 1, explained, needs_spread=True, power=power),
    )


class _Registry(Mapping[str, Metric]):
    """Metrics by one of their names. A Tweedie metric takes a power: ``tweedie_deviance:1.3``."""

    def __init__(self, field: str) -> None:
        self._metrics = {getattr(metric, field): metric for metric in METRICS}

    def __getitem__(self, name: str) -> Metric:
        stem, colon, text = str(name).partition(":")
        usual = _tweedie_metrics(_USUAL_POWER, "")
        if not colon or self._metrics[stem] not in usual:
            return self._metrics[name]
        try:
            power = float(text)
        except ValueError:
            raise InputError(
                f"A power must follow {stem}:, as in {stem}:1.3, not {text!r}."
            ) from None
        metrics = _tweedie_metrics(as_tweedie_power(power), f":{power:.15g}")
        return metrics[usual.index(self._metrics[stem])]

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)


_AUC, _PRECISION = rank_based.roc_auc, rank_based.average_precision
_OVR, _OVO = rank_based.one_vs_rest, rank_based.one_vs_one_auc

METRICS = (
    Metric("r2", "r2", 1, pointwise.r2, of_squared_error=pointwise.r2_of_error, needs_spread=True),
    _error_metric("mae", "mean_absolute_error", pointwise.absolute_error, has_units=True),
    _error_metric(
        "mse",
        "mean_squared_error",
        pointwise.squared_error,
        of_squared_error=lambda error, truth, weights: error,
        has_units=True,
    ),
    _error_metric(
        "rmse",
        "root_mean_squared_error",
        pointwise.root_squared_error,
        of_squared_error=lambda error, truth, weights: error.sqrt(),
        has_units=True,
    ),
    Metric("accuracy", "accuracy", 1, pointwise.accuracy, "class"),
    _error_metric("log_loss", "log_loss", pointwise.log_loss, reads="probabilities"),
    _rank_metric("roc_auc", _AUC, partial(_OVR, _AUC)),
    _error_metric("mape", "mean_absolute_percentage_error", pointwise.percentage_error),
    _error_metric("pinball", "mean_pinball_loss", pointwise.pinball, has_units=True),
    _error_metric(
        "poisson_deviance",
        "mean_poisson_deviance",
        pointwise.poisson_deviance,
        has_units=True,
        power=1,
    ),
    _error_metric(
        "gamma_deviance",
        "mean_gamma_deviance",
        partial(pointwise.tweedie_deviance, power=2),
        power=2,
    ),
    *_tweedie_metrics(_USUAL_POWER, ""),
    _error_metric(
        "rae", "relative_absolute_error", pointwise.relative_absolute_error, needs_spread=True
    ),
    _error_metric(
        "rse",
        "relative_squared_error",
        pointwise.relative_squared_error,
        of_squared_error=pointwise.share_of_variance,
        needs_spread=True,
    ),
    Metric("d2_poisson", "d2_poisson", 1, pointwise.d2_poisson, needs_spread=True, power=1),
    Metric("pearson", "pearson", 1, pointwise.pearson, needs_spread=True),
    Metric("spearman", "spearman", 1, rank_based.spearman, needs_spread=True),
    Metric("balanced_accuracy", "balanced_accuracy", 1, confusion.balanced_accuracy, "class"),
    _error_metric("brier", "brier_score", pointwise.brier, reads="probabilities"),
    _rank_metric("average_precision", _PRECISION, partial(_OVR, _PRECISION), positive=1),
    _rank_metric("roc_auc_ovr", _AUC, partial(_OVR, _AUC)),
    _rank_metric("roc_auc_ovr_weighted", _AUC, partial(_OVR, _AUC, weighted=True)),
    _rank_metric("roc_auc_ovo", _AUC, _OVO),
    _rank_metric("roc_auc_ovo_weighted", _AUC, partial(_OVO, weighted=True)),
    *_rate_metrics("f1", confusion.f_score),
    *_rate_metrics("precision", confusion.precision),
    *_rate_metrics("recall", confusion.recall),
    *_rate_metrics("specificity", confusion.specificity),
    *_rate_metrics("false_positive_rate", confusion.false_positive_rate, -1),
)
BY_NAME = _Registry("name")
BY_SCORER = _Registry("scorer")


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
    user = UserFunction.of(function, classes).with_pos_label(pos_label)
    user.check_arguments()
    sign = user.declared_sign if greater_is_better is None else 1 if greater_is_better else -1
    built_in = _built_in_metric(user)
    # A scorer says for itself whether the function gets labels or probabilities.
    if built_in and (
        user.declared_sign is None or _gets_scores(built_in.reads) == _gets_scores(user.reads)
    ):
        return replace(built_in, sign=sign or built_in.sign).with_positive(user.positive_index)
    sign = sign or user.find_sign()
    return Metric(user.name, "neg_" * (sign < 0) + user.name, sign, user, user.reads)


def _gets_scores(reads: str) -> bool:
    return reads in ("probabilities", "rank")


def short_name(name: str) -> str:
    """The name of a metric, from that of its scorer or of its function. Others stay as they are."""
    stem = name.removesuffix("_correlation").replace("score_loss", "score")
    matches = (
        BY_SCORER.get(full_name) for full_name in (stem, f"neg_{stem}", stem.removesuffix("_score"))
    )
    return next((built_in.name for built_in in matches if built_in), name)


def _built_in_metric(user: UserFunction) -> Metric | None:
    """The batched form of one of our public functions, if it has one with these options."""
    if not str(getattr(user.function, "__module__", "")).startswith("torchml.metrics."):
        return None
    if set(user.options) - {"average", "power"}:
        return None
    name, average = short_name(user.name), user.options.get("average", "binary")
    if "tweedie" in name:  # the functions' own default is scikit-learn's
        return BY_NAME[f"{name}:{user.options.get('power', 0)}"]
    return BY_NAME.get(name if average == "binary" else f"{name}_{average}")
