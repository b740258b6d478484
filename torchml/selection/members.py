"""Fitting copies of one estimator, each on rows of its own, as one batch. A bag is like a fold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline
from torch import Tensor

from torchml.base.batches import final_step
from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Fits, Model
from torchml.base.folds import weight_arguments
from torchml.base.problem import Problem
from torchml.core.devices import batch_bytes
from torchml.core.progress import silent


@dataclass(frozen=True)
class _Ready:
    """A member whose last step alone is still to be fitted."""

    model: Model
    rows: Rows
    X: Any

    @property
    def classes(self) -> int:
        return self.rows.class_count

    @property
    def size(self) -> int:
        model, rows, count = self.model, self.rows, len(self.rows)
        fitting = model._fit_bytes(count, rows.width, self.classes if self.classes > 2 else 1)
        return 2 * rows.source.nbytes + model._fold_bytes(count, rows.stored_width) + fitting


@dataclass(frozen=True)
class _OneFold(Fits):
    fits: Fits
    fold: int

    def predict(self, fold: int, features: Tensor) -> Tensor:
        return self.fits.predict(self.fold, features)

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        return self.fits.attributes(self.fold, candidate)


def fit_together(members: Iterable[tuple[Any, Problem]]) -> None:
    """Fit each member on all rows of its problem. Their last steps have the same parameters."""
    waiting: list[_Ready] = []
    for member, problem in members:
        waiting.append(ready := _prepare(member, problem))
        if (len(waiting) + 1) * ready.size > batch_bytes(ready.rows.source.device):
            _fit_batches(waiting)
            waiting = []
    _fit_batches(waiting)


def _prepare(member: Any, problem: Problem) -> _Ready:
    X, model = problem.X, final_step(member)
    if isinstance(member, Pipeline) and len(member.steps) > 1:
        head = Pipeline(member.steps[:-1])  # of the member's own steps, which it fits in place
        X = head.fit_transform(X, problem.y, **weight_arguments(head, problem.weights))
    return _Ready(model, model._training_rows(X, problem.y, problem.weights), X)


def _fit_batches(members: Sequence[_Ready]) -> None:
    alike: dict[tuple[int, bool], list[_Ready]] = {}
    for member in members:
        alike.setdefault((member.classes, member.rows.is_sparse), []).append(member)
    for (classes, _), group in alike.items():
        model = group[0].model
        fits = model._fit_batch([member.rows for member in group], [model], classes, silent)
        for fold, member in enumerate(group):
            _finish(member, _OneFold(fits, fold))


def _finish(member: _Ready, fits: Fits) -> None:
    """Go through the model's usual fit, which sets all its attributes, with the work done."""
    model, usual = member.model, member.model._fit_batch

    def done(folds: Sequence[Rows], candidates: Sequence[Any], *rest: Any, **options: Any) -> Fits:
        is_this_fit = list(folds) == [member.rows] and list(candidates) == [model]
        return fits if is_this_fit else usual(folds, candidates, *rest, **options)

    model.__dict__["_fit_batch"] = done
    try:
        model._fit_rows(member.rows, member.X)
    finally:
        del model.__dict__["_fit_batch"]
