"""Metrics by name, as searches and the command line use them."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from torchml.core.errors import InputError
from torchml.metrics import formulas

Formula = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Metric:
    name: str
    scorer: str  # scikit-learn's name for it, under which greater is better
    sign: int
    formula: Formula
    # What the formula reads: "value", "class", "probabilities", or the "rank" of class 1.
    reads: str = "value"
    # The same score from (mean squared error, truth, weights), where that is enough.
    of_squared_error: Formula | None = None

    def __call__(self, truth: Tensor, output: Tensor, weights: Tensor) -> Tensor:
        """The signed score of ``output`` (..., N, K): one value, or a column for each class."""
        if self.reads == "class":
            output = output.argmax(-1)
        elif self.reads != "probabilities":
            output = output[..., -1]
        return self.sign * self.formula(truth, output, weights)

    def check_suits(self, classes: int) -> None:
        """Refuse a target with this many classes (none, for a number) if it does not fit."""
        if (self.reads == "value") == bool(classes):
            task = "classification" if classes else "regression"
            raise InputError(f"The metric {self.name} does not suit {task}.")
        if self.reads == "rank" and classes != 2:
            raise InputError(f"The metric {self.name} needs two classes, but there are {classes}.")


METRICS = (
    Metric("r2", "r2", 1, formulas.r2, of_squared_error=formulas.r2_of_error),
    Metric("mae", "neg_mean_absolute_error", -1, formulas.absolute_error),
    Metric(
        "mse",
        "neg_mean_squared_error",
        -1,
        formulas.squared_error,
        of_squared_error=lambda error, truth, weights: error,
    ),
    Metric(
        "rmse",
        "neg_root_mean_squared_error",
        -1,
        formulas.root_squared_error,
        of_squared_error=lambda error, truth, weights: error.sqrt(),
    ),
    Metric("accuracy", "accuracy", 1, formulas.accuracy, "class"),
    Metric("log_loss", "neg_log_loss", -1, formulas.log_loss, "probabilities"),
    Metric("roc_auc", "roc_auc", 1, formulas.roc_auc, "rank"),
)
BY_NAME = {metric.name: metric for metric in METRICS}
BY_SCORER = {metric.scorer: metric for metric in METRICS}
