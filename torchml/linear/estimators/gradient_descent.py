"""The ``solver`` option: exact by default, or gradient descent as a course teaches it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.inputs import Target, as_table, read_target
from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Classifier, Fits
from torchml.base.estimators.table import weighed_rows
from torchml.core.errors import InputError, check_choice, check_integer, check_number, listing
from torchml.core.progress import Progress, portion
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.linear.datafits.sparse import dense_if_small
from torchml.linear.estimators.base import LinearModel, strengths_of
from torchml.linear.estimators.fitted import LinearFits
from torchml.linear.solvers.gradient_descent import BLOWN_UP, Descended, Stepping, descend
from torchml.linear.solvers.sgd import MiniBatches, pooled, spread_of, units_of

# How far above its start a descent may end without having diverged. Mini-batches end a little
# above the minimum, which may be the start itself.
_MOST_RISE = {"gd": 1 + 1e-9, "sgd": 1.5}
_DIVERGED = (
    "diverged{}: its loss rose, so the coefficients mean nothing. Lower learning_rate, or leave it "
    "out, or put a StandardScaler before the model."
)


def is_stochastic(model: "SteppedModel") -> bool:
    if model.solver != "sgd":
        raise AttributeError("partial_fit needs solver='sgd'.")
    return True


class SteppedModel(LinearModel):
    solver: str
    learning_rate: float | None
    batch_size: int | None
    random_state: RandomState
    classes_: Any
    loss_curve_: list[float]
    # What ``partial_fit`` goes on from: the seed's key, and the spread, weight and count of rows.
    _course: dict[str, Any]

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("solver", self.solver, ("auto", "gd", "sgd"))
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, 0, ends="()")
            if self.solver == "auto":
                raise InputError("learning_rate needs solver='gd' or solver='sgd'.")
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 1)

    def _stepping(self) -> Stepping:
        positive = bool(getattr(self, "positive", False))
        return Stepping(self.learning_rate, bool(self.fit_intercept), positive, *self._limits())

    def _adopt(self, fits: Fits, rows: Rows, X: Any) -> None:
        for name in ("loss_curve_", "_course", "_errors", "_freedom"):
            self.__dict__.pop(name, None)
        super()._adopt(fits, rows, X)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> LinearFits:
        if self.solver == "auto":
            return super()._fit_batch(folds, candidates, classes, progress)
        if folds[0].target.ndim > 1:
            raise InputError(f"solver={self.solver!r} takes one target. Use solver='auto'.")
        loss, strengths = self._loss(classes), strengths_of(folds, candidates)
        extras: dict[tuple[int, int], dict[str, Any]] = {}
        if self.solver == "gd":
            found = descend(self._term(folds, loss), strengths, self._stepping(), progress)
            courses: list[dict[str, Any]] = [{} for _ in folds]
        else:
            folds = dense_if_small(folds)
            started = [self._new_course(rows) for rows in folds]
            found = self._descend_stochastically(folds, started, strengths, classes, progress)
            courses = [{"_course": course} for course in started]
        diverged = found.ends_above(_MOST_RISE[self.solver])
        self._warn(diverged, _DIVERGED)
        advice = "Raise max_iter or tol, or put a StandardScaler before the model."
        self._warn(~found.converged & ~diverged, f"did not converge{{}}. {advice}")
        pairs = zip(found.curve.tolist(), found.steps.tolist(), strict=True)
        for place, (curve, steps) in enumerate(pairs):
            fold, candidate = divmod(place, len(candidates))
            extras[fold, candidate] = {"loss_curve_": curve[1 : steps + 1]} | courses[fold]
        coef, intercept, counts = (
            p.unflatten(0, strengths.shape[:2]) for p in (found.coef, found.intercept, found.steps)
        )
        return LinearFits(coef, intercept, counts, [r.width for r in folds], loss, classes, extras)

    def _new_course(self, rows: Rows) -> dict[str, Any]:
        seen = {"weight": float(rows.weights.sum()), "rows": len(rows)}
        return {"spread": to_numpy(spread_of(rows)), "key": resolve_seed(self.random_state)} | seen

    def _longer_course(self, rows: Rows) -> dict[str, Any]:
        """The first chunk alone may say little of the columns' scales, so every chunk counts."""
        course, weight = dict(self._course), float(rows.weights.sum())
        course["weight"] += weight
        course["rows"] += len(rows)
        if "units" in course:  # a saved model that kept only its first chunk's means and scales
            mean, scale = course.pop("units")
            course["spread"] = np.stack([mean, scale**2, 0 * mean])
        before = to_tensor(course["spread"], rows.weights.device)
        course["spread"] = to_numpy(pooled(before, spread_of(rows), weight / course["weight"]))
        return course

    def _mini_batches(
        self, rows: Rows, course: dict[str, Any], strengths: Tensor, classes: int
    ) -> MiniBatches:
        spread = to_tensor(course["spread"], strengths.device)
        mean, scale = units_of(spread, rows.is_sparse, self._stepping())
        options = self._stepping(), self.batch_size, course["key"]
        return MiniBatches(rows, self._loss(classes), strengths, *options, mean, scale)

    def _descend_stochastically(
        self, folds: Sequence[Rows], courses: list[dict[str, Any]], strengths: Tensor,
        classes: int, progress: Progress,
    ) -> Descended:  # fmt: skip
        found = []
        for fold, rows in enumerate(folds):
            batches = self._mini_batches(rows, courses[fold], strengths[fold], classes)
            found.append(vars(batches.fit(portion(progress, fold / len(folds), 1 / len(folds)))))
        return Descended(
            *(stack_padded([f[name] for f in found]).flatten(0, 1) for name in found[0])
        )

    def _take_chunk(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> None:
        """One pass through more rows."""
        self._check_options()
        table, goes_on = as_table(X), hasattr(self, "_course")
        if hasattr(self, "coef_") and not goes_on:
            raise InputError(
                "partial_fit cannot go on from a fit by another solver. Start from a new model, "
                "or fit this one with solver='sgd' first."
            )
        target = read_target(y, len(table), isinstance(self, Classifier))
        if target.classes is not None:
            target = _among(target, self.classes_ if goes_on else classes, classes)
        table, kept, weights = weighed_rows(table, sample_weight)
        if not goes_on:
            self._learn_columns(table)
        rows = self._rows_of(table, Target(target.values[kept], target.classes), weights)
        (rows,) = dense_if_small([self._weighted(rows)])
        course = self._longer_course(rows) if goes_on else self._new_course(rows)
        strengths = rows.weights.new_tensor([self._strengths(course["weight"])])
        batches = self._mini_batches(rows, course, strengths, target.class_count)
        start = self._parameters(rows.source) if goes_on else batches.start()
        curve = self.loss_curve_ if goes_on else []
        # Chosen steps shrink as the rows add up, so that their noise dies down.
        earlier = 0 if self.learning_rate else course["rows"] - len(rows)
        share = (1 + earlier / 10 / rows.width) ** -0.5
        coef, intercept = batches.take_pass(*start, len(curve), strengths.new_full((1,), share))
        after, unfitted = batches.objective(coef, intercept), batches.objective(*batches.start())
        course["worst"] = max(course.get("worst", 0), float(unfitted))
        if self.learning_rate:
            self._warn(~(after <= BLOWN_UP * course["worst"]), _DIVERGED)
        extras = {(0, 0): {"loss_curve_": [*curve, float(after)], "_course": course}}
        steps = torch.full_like(after, len(curve) + 1).long()[None]
        found = coef[None], intercept[None], steps, [rows.width], batches.loss, target.class_count
        self._adopt(LinearFits(*found, extras), rows, X)

    def _weighted(self, rows: Rows) -> Rows:
        return rows


def _among(target: Target, known: Any, given: Any) -> Target:
    """``target`` numbered among the ``known`` classes, which ``given`` may repeat."""
    if known is None:
        raise InputError("The first call of partial_fit needs all the classes, as classes=.")
    known = np.unique(to_numpy(known))
    Target(target.values, known).check_learnable()
    assert target.classes is not None
    named = [*target.classes.tolist(), *([] if given is None else to_numpy(given).tolist())]
    if new := [label for label in dict.fromkeys(named) if label not in known.tolist()]:
        raise InputError(f"{listing(new)} is not among the first classes, {listing(known)}.")
    return Target(np.searchsorted(known, target.classes)[target.values.astype(int)] * 1.0, known)
