"""What is kept of a family once it is tuned."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Tuned:
    """A family's best candidate. Its predictions are on the CPU, on the scale that it learned."""

    place: int  # among the family's candidates
    merit: float  # the score by which it was picked
    folds: Tensor  # (F, N, K) for each fold's held-out rows, padded with zeros
    train: Tensor  # (N, K) from a fit on all the training rows
    test: Tensor  # (N, K) likewise; N may be 0
    seconds: float
    fit_seconds: float  # of that one fit
    notes: list[str]
    merits: list[tuple[int, float]] = field(default_factory=list)  # of each place that was tried
    fitted: Any = None  # that fit, unless the family comes from a checkpoint
