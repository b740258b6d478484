"""A user's function ``f(y_true, y_pred)``, scoring a batch one prediction at a time."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core.errors import InputError, listing
from torchml.core.tensors import to_numpy, to_tensor
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics.formulas.rank_based import score_of_class

_HUGE_ERROR = 1e9  # an error beyond any tolerance that a function may allow


@dataclass(frozen=True, eq=False)
class UserFunction:
    """A formula that hands NumPy arrays of the real labels to ``function``."""

    function: Callable[..., Any]
    options: dict[str, Any]
    classes: np.ndarray | None
    reads: str  # as for a ``Metric``
    declared_sign: int | None

    @classmethod
    def of(cls, given: Any, classes: np.ndarray | None) -> "UserFunction":
        """Wrap a function, or what scikit-learn's ``make_scorer`` returns."""
        function, options, sign, methods = given, {}, None, None
        if hasattr(given, "_score_func"):  # scikit-learn has no public way to read a scorer
            function, options, sign = given._score_func, given._kwargs, given._sign
            methods = np.atleast_1d(given._response_method).tolist()
        if isinstance(function, partial) and not function.args:
            options, function = function.keywords | options, function.func
        if not callable(function):
            raise InputError(f"A metric is a name or a function f(y_true, y_pred), not {given!r}.")
        if methods is None:
            second = [*_parameters(function), "", ""][1].lower()
            # In older releases of scikit-learn, log_loss calls its probabilities y_pred.
            if "prob" in second or getattr(function, "__name__", "") == "log_loss":
                reads = "probabilities"
            else:
                reads = "rank" if "score" in second else "class"
        elif "decision_function" in methods:
            reads = "rank"
        else:
            reads = "probabilities" if "predict_proba" in methods else "class"
        if classes is None and (methods is None or reads == "class"):
            reads = "value"
        return cls(function, options, classes, reads, sign)

    def with_pos_label(self, label: Any) -> "UserFunction":
        """A copy that passes ``label`` as ``pos_label``, if the function takes one."""
        if label is None or "pos_label" not in _parameters(self.function):
            return self
        return replace(self, options=self.options | {"pos_label": label})

    @property
    def name(self) -> str:
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "custom"

    @property
    def positive_index(self) -> int:
        """Which of two classes the function takes as positive: its ``pos_label``, or the second."""
        default = getattr(_parameters(self.function).get("pos_label"), "default", None)
        labels = [] if self.classes is None else self.classes.tolist()
        return int(len(labels) != 2 or self.options.get("pos_label", default) != labels[0])

    @cached_property
    def _pos_label_option(self) -> dict[str, Any]:
        """The event by name, since the usual default of 1 need not be among the labels."""
        labels = [] if self.classes is None else self.classes.tolist()
        has_event = len(labels) == 2 and self.options.get("average", "binary") == "binary"
        if has_event and "pos_label" in _parameters(self.function):
            return {"pos_label": labels[self.positive_index]}
        return {}

    def check_arguments(self) -> None:
        """Refuse a function that cannot be called as ``f(y_true, y_pred)`` with the options."""
        try:
            inspect.signature(self.function).bind(None, None, **self.options)
        except ValueError:  # a compiled function may have no signature
            return
        except TypeError as error:
            raise InputError(
                f"The metric {self.name} must work as f(y_true, y_pred), but it has the "
                f"parameters {listing(_parameters(self.function))}: {error}."
            ) from error

    def find_sign(self) -> int:
        """1 if right predictions of a few made-up rows score more than wrong ones, else -1."""
        count = 4 if self.classes is None else len(self.classes)
        truth: Any = np.arange(4 * count) % count
        right, wrong = truth, (truth + 1) % count
        if self.reads == "value":
            truth, right, wrong = truth + 1.0, right + 1.0, wrong + 1.0
        elif self.reads != "class":
            right, wrong = (
                0.9 * np.eye(count)[prediction] + 0.1 / count for prediction in (right, wrong)
            )
        preference = self._preference(truth, right, wrong)
        if (
            not preference and self.reads == "value"
        ):  # it may see only a bias, a sign or a large error
            preference = sum(
                self._preference(truth, right, side * _HUGE_ERROR * wrong) for side in (1, -1)
            )
        if not preference:
            warn(
                f"Greater values of the metric {self.name} are taken to be better. To settle "
                "that, wrap it in scikit-learn's make_scorer with greater_is_better.",
                ScoreWarning,
            )
        return -1 if preference < 0 else 1

    def _preference(self, truth: np.ndarray, right: np.ndarray, wrong: np.ndarray) -> int:
        """1 if ``right`` scores more than ``wrong``, -1 if less, and 0 for a tie or a failure."""
        try:
            with warnings.catch_warnings(action="ignore"):
                better, worse = self._score(truth, right), self._score(truth, wrong)
        except Exception:  # the function may work on real rows, and will fail there if not
            return 0
        return (better > worse) - (better < worse)

    def __call__(self, truth: Tensor, output: Tensor, weights: Tensor) -> Tensor:
        shape = output.shape if self.reads in ("value", "class") else output.shape[:-1]
        truths, row_weights = (np.broadcast_to(to_numpy(v), shape) for v in (truth, weights))
        outputs, scores = to_numpy(output), np.full(shape[:-1], np.nan)
        for index in np.ndindex(scores.shape):
            kept = row_weights[index] > 0
            predicted = outputs[index][kept]
            if len(predicted) and not np.isnan(predicted).any():
                scores[index] = self._score(
                    truths[index][kept], predicted, row_weights[index][kept]
                )
        return to_tensor(scores, output.device, torch.float64)

    def _score(self, truth: np.ndarray, output: np.ndarray, weights: Any = None) -> float:
        options = self._pos_label_option | self.options
        if weights is not None and (weights != 1).any():
            parameters, are_uneven = _parameters(self.function), np.ptp(weights) > 0
            takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
            if "sample_weight" in parameters or (are_uneven and takes_any):
                options["sample_weight"] = weights
            elif are_uneven:
                raise InputError(
                    f"The rows have weights, so the metric {self.name} must take sample_weight."
                )
        if self.classes is not None:
            truth = self.classes[truth.astype(np.int64)]
            if self.reads == "class":
                output = self.classes[output]
            elif output.shape[1] <= 2:
                output = score_of_class(output, self.positive_index)
        score = self.function(truth, output, **options)
        try:
            return float(score)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The metric {self.name} must return one number, not a {type(score).__name__}."
            ) from error


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:
        return {}
