"""What goes into a run, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from torch import Tensor

from torchml.metrics.scoring import Metric

Params = dict[str, Any]
# One of our metrics, a function of (estimator, X, y), or None for the estimator's own score.
Scorer = Metric | Callable[..., float] | None


@dataclass(frozen=True, eq=False)
class Split:
    """The rows to fit on, and those to score. Jobs that share a split share its preparation."""

    train: Any = None  # the numbers of rows that have weight, or None for all rows
    test: np.ndarray = field(default_factory=lambda: np.arange(0))
    name: str = ""  # such as "Fold 3", for errors
    columns: np.ndarray | None = None  # the only ones to use
    weights: np.ndarray | None = None  # of the training rows, in place of the dataset's


@dataclass(frozen=True, eq=False)
class Candidate:
    """An estimator with some parameters changed. The estimator itself is never fitted.

    Candidates are batched if they end in the same model object, and share prepared folds if they
    begin with the same step objects.
    """

    estimator: Any
    params: Params = field(default_factory=dict)
    cost: float = 1.0  # the expected time of one fit beside the run's others, for its progress
    # Whether the test rows of all its splits together say when to stop, if the model can ask them.
    stops_early: bool = False

    def build(self) -> Any:
        """A new, unfitted estimator with these parameters."""
        copies = {name: clone(value, safe=False) for name, value in self.params.items()}
        built = clone(self.estimator)
        return built.set_params(**copies) if copies else built


class Job(NamedTuple):
    """One fit. A run looks up thousands of them, and a tuple is quick to hash."""

    split: Split
    candidate: Candidate
    keep_estimator: bool = False


@dataclass(frozen=True)
class Outputs:
    """What a run computes for each job that has test rows."""

    scorers: Sequence[Scorer] = ()
    train_scores: bool = False
    predictions: bool = False


@dataclass(slots=True)
class Result:
    """How a job ended. A batch's time is shared evenly among its jobs."""

    test_scores: np.ndarray | None = None  # (S,) greater is better
    train_scores: np.ndarray | None = None  # (S,)
    # (test rows, K) float64: values, or a probability for every class of the dataset. A batch
    # gives them on the CPU, unless the table is a tensor.
    predictions: Tensor | None = None
    estimator: Any = None  # an ordinary fitted one, if the job asked for it
    found: Params | None = None  # the model's parameters that stopping early has settled
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    warnings: tuple[Warning, ...] = ()
    error: Exception | None = None  # one that the run was told to tolerate
