"""A batch of fits, folds by candidates: what goes into a model's solver, and what comes out."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.state import State


@dataclass(frozen=True, eq=False)
class Batch:
    """H candidates, which differ only in batched parameters, to be fitted on each of F folds.

    Every fold holds the same number of classes, and no row of weight zero. Widths may differ.
    """

    folds: Sequence[Rows]
    candidates: Sequence[Any]
    # The (fold, candidate) pairs that nobody waits for any more. More may join at every pause. A
    # solver may stop work on them, and whatever it returns for them is ignored.
    dropped: set[tuple[int, int]] = field(default_factory=set)
    # For each fold, rows that it does not train on. If there are any, each candidate trains until
    # they stop improving, on all folds together, and its own length is only the most.
    held_out: Sequence[Rows] = ()
    # Once this is set, a solver that watches ``held_out`` ends with the best length so far.
    hurry: Event = field(default_factory=Event)

    @property
    def class_count(self) -> int:
        return self.folds[0].class_count

    def as_rates(self) -> "Batch":
        """The same batch, with ``Rows.as_rates`` of its folds and of its held-out rows."""
        folds = [rows.as_rates() for rows in self.folds]
        return replace(self, folds=folds, held_out=[rows.as_rates() for rows in self.held_out])


class FittedBatch(ABC):
    """The fitted models of a batch."""

    @abstractmethod
    def predict(self, fold: int, features: Tensor) -> Tensor:
        """Values (H, N, targets), per unit of any exposure, or probabilities (H, N, classes)."""

    @abstractmethod
    def state(self, fold: int, candidate: int) -> State:
        """One fitted model, without its columns and classes. It holds no memory of the others."""

    def found(self, candidate: int) -> dict[str, Any]:
        """The parameters that give this candidate the length which the held-out rows chose."""
        return {}

    def squared_error(self, fold: int, rows: Rows) -> Tensor | None:
        """Each candidate's mean squared error (H,), if it is known without predicting."""
        return None


def prefix_groups(candidates: Sequence[Any]) -> list[list[int]]:
    """Groups of candidates that differ only in their model's ``_prefix``, the longest last."""
    prefix = candidates[0]._prefix
    if prefix is None:
        return [[index] for index in range(len(candidates))]
    groups: dict[Hashable, list[int]] = {}
    for index in sorted(range(len(candidates)), key=lambda i: getattr(candidates[i], prefix) or 0):
        model = candidates[index]
        others = {name: getattr(model, name) for name in model._batched if name != prefix}
        others[prefix] = getattr(model, prefix) is None  # a length yet to be found shares nothing
        groups.setdefault(params_key(others), []).append(index)
    return list(groups.values())


def params_key(params: dict[str, Any]) -> tuple[Any, ...]:
    """A key that is equal for equal parameters. 1 and 1.0 differ, as for ``max_features``."""
    return tuple(
        (name, type(value), value if isinstance(value, int | float | str) else id(value))
        for name, value in sorted(params.items())
    )
