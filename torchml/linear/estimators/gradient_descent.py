"""The estimators' ``solver="gd"`` and ``solver="sgd"``, and ``partial_fit``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.inputs import Target, as_table, read_target
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.model import Classifier
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.base.estimators.table import weighed_rows
from torchml.base.estimators.unused import refuse_unused
from torchml.core.errors import InputError, check_choice, check_integer, check_number, listing
from torchml.core.progress import Steps, rescaled
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.linear.datafits.sparse import dense_if_small
from torchml.linear.estimators.base import LinearModel, strengths_of
from torchml.linear.estimators.fitted import LinearFits, LinearState, StateFactory, linear_fields
from torchml.linear.solvers.gradient_descent import (
    DIVERGENCE_FACTOR,
    MAX_CURVE_SIZE,
    DescentOptions,
    DescentResult,
    WarmStart,
    gradient_descent,
    kept_steps,
)
from torchml.linear.solvers.sgd import SGD, column_statistics, pooled_statistics, standardisation

# How far above its start a descent may end without having diverged. Mini-batches end a little
# above the minimum, which may be the start itself.
_MAX_RISE = {"gd": 1 + 1e-9, "sgd": 1.5}
# ``partial_fit`` shortens its steps once it has seen about this many rows for each feature.
_DECAY_ROWS = 10
_DIVERGED = (
    "diverged{}: its loss rose, so the coefficients mean nothing. Lower learning_rate, or leave it "
    "out, or put a StandardScaler before the model."
)


@fitted_state
class GradientDescentState(LinearState):
    """A fit by gradient descent."""

    loss_curve: list[float]
    visited: Any = None  # (S, K, 1 + D) the intercepts and coefficients after the first S steps
    rate: float | None = None  # the last that "gd" chose, with which a warm start goes on

    @property
    def coef_curve(self) -> Any:
        visited = self.visited
        return None if visited is None else visited[..., 1:].reshape(-1, *self.coef.shape)

    @property
    def intercept_curve(self) -> Any:
        visited, shape = self.visited, getattr(self.intercept, "shape", ())
        return None if visited is None else visited[..., 0].reshape(-1, *shape)


@fitted_state
class SGDState(GradientDescentState):
    """A fit by stochastic gradient descent, with what ``partial_fit`` needs to go on."""

    seed: int
    column_statistics: (
        Any  # (3, D) of all rows so far, since one chunk may say little of the scales
    )
    weight_seen: float
    rows_seen: int
    # The greatest objective of an unfitted model on any chunk, against which divergence is judged.
    worst_null_objective: float = 0.0


def is_stochastic(model: "GradientDescentModel") -> bool:
    """The condition under which a model has ``partial_fit``."""
    if model.solver != "sgd":
        raise AttributeError("partial_fit needs solver='sgd'.")
    return True


class GradientDescentModel(LinearModel):
    """A linear model whose ``solver`` may be gradient descent in place of the exact methods."""

    _exact_solvers: ClassVar[tuple[str, ...]] = ("auto",)
    solver: str
    learning_rate: float | None
    batch_size: int | None
    random_state: RandomState
    loss_curve_ = Learned[list[float]]()
    coef_curve_ = Learned[Any]()
    intercept_curve_ = Learned[Any]()

    def plot_descent(self, ax: Any = None) -> Any:
        """Draw each coefficient against the steps of "gd" or "sgd", and return the axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        """
        from torchml.report.linear_plots import descent_paths

        state = state_of(self)
        if getattr(state, "visited", None) is None:
            raise InputError("plot_descent() needs a fit with solver='gd' or solver='sgd'.")
        visited, names = to_numpy(state.visited), state.coef_names
        curves = visited[..., 1:].reshape(len(visited), -1)
        if self.fit_intercept and visited.shape[1] == 1:
            curves, names = visited[:, 0], ["intercept", *names]
        step = "epoch" if isinstance(state, SGDState) else "step"
        return descent_paths(curves, names, state.loss_curve, step, ax)

    @property
    def _descends(self) -> bool:
        return self.solver in ("gd", "sgd")

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        visited = min(MAX_CURVE_SIZE, self._solver_options().max_iter * (width + 1) * outputs)
        return super()._fit_bytes(rows, width, outputs) + 32 * visited * self._descends

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("solver", self.solver, (*self._exact_solvers, "gd", "sgd"))
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, 0, ends="()")
            if not self._descends:
                raise InputError("learning_rate needs solver='gd' or solver='sgd'.")
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 1)
            if self.solver != "sgd":
                refuse_unused(self, "batch_size", needs="solver='sgd'")

    def _solver_options(self) -> DescentOptions:
        shared = vars(super()._solver_options())
        return DescentOptions(
            **shared, learning_rate=self.learning_rate, fit_intercept=self.fit_intercept
        )

    def _weighted(self, rows: Rows) -> Rows:
        """``rows`` with the weights that the loss gives them."""
        return rows

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        batch = replace(batch, folds=list(map(self._weighted, batch.folds)))
        if not self._descends:
            return (yield from super()._fit_batch(batch))
        if batch.folds[0].target.ndim > 1:
            raise InputError(f"solver={self.solver!r} takes one target. Use solver='auto'.")
        loss = self._loss(batch.class_count)
        strengths = to_tensor(strengths_of(batch), batch.folds[0].target.device)
        before, warm = self._warm_start(loss.outputs, batch)
        if self.solver == "gd":
            datafit = self._datafit(batch.folds, loss)
            result = yield from gradient_descent(datafit, strengths, self._solver_options(), warm)
            by_fold: list[StateFactory] = [GradientDescentState] * len(batch.folds)
        else:
            result, by_fold = yield from self._fit_sgd(dense_if_small(batch.folds), strengths, warm)
        diverged = result.ends_above(_MAX_RISE[self.solver])
        self._warn(diverged, _DIVERGED)
        advice = "Raise max_iter or tol, or put a StandardScaler before the model."
        self._warn(~result.converged & ~diverged, f"did not converge{{}}. {advice}")
        shape, factories = strengths.shape[:2], dict[tuple[int, int], StateFactory]()
        lists = result.curve.tolist(), result.n_iter.tolist(), result.rate.tolist()
        for (f, h), visited, curve, steps, rate in zip(
            np.ndindex(*shape), result.visited, *lists, strict=True
        ):
            visited = visited[:steps, :, : 1 + batch.folds[f].width]
            is_chosen = self.solver == "gd" and self.learning_rate is None
            curves = _continued(before, curve[1 : steps + 1], visited)
            factories[f, h] = partial(by_fold[f], **curves, rate=rate if is_chosen else None)
        coef, intercept, n_iter = (
            part.unflatten(0, shape) for part in (result.coef, result.intercept, result.n_iter)
        )
        yield 1.0
        return LinearFits(coef, intercept, n_iter, batch.folds, loss, factories)

    def _warm_start(
        self, outputs: int, batch: Batch
    ) -> tuple[GradientDescentState | None, WarmStart | None]:
        """With ``warm_start``, the descent that this one continues, and where to start."""
        if (parameters := self._earlier_parameters(outputs, batch)) is None:
            return None, None
        if not isinstance(before := self.state_, GradientDescentState):
            return None, WarmStart(*parameters, None, 0)
        return before, WarmStart(*parameters, before.rate, len(before.loss_curve))

    def _fit_sgd(
        self, folds: Sequence[Rows], strengths: Tensor, warm: WarmStart | None
    ) -> Steps[tuple[DescentResult, list[StateFactory]]]:
        """The descents of all folds, one fold after another, and each fold's kind of state."""
        results, factories = [], list[StateFactory]()
        for fold, rows in enumerate(folds):
            seen = self._seen(rows, None)
            steps = self._sgd(rows, seen, strengths[fold]).fit(warm)
            results.append(vars((yield from rescaled(steps, fold / len(folds), 1 / len(folds)))))
            factories.append(partial(SGDState, **seen))
        stacked = (stack_padded([result[name] for result in results]) for name in results[0])
        return DescentResult(*(part.flatten(0, 1) for part in stacked)), factories

    def _seen(self, rows: Rows, before: SGDState | None) -> dict[str, Any]:
        """The fields of ``SGDState`` that sum up ``rows``, and any rows that came ``before``."""
        statistics, weight, count = column_statistics(rows), float(rows.weights.sum()), len(rows)
        if before:
            earlier = to_tensor(before.column_statistics, statistics.device)
            statistics = pooled_statistics(
                earlier, statistics, weight / (before.weight_seen + weight)
            )
            weight, count = before.weight_seen + weight, before.rows_seen + count
        seed = before.seed if before else resolve_seed(self.random_state)
        return {
            "seed": seed,
            "column_statistics": statistics,
            "weight_seen": weight,
            "rows_seen": count,
        }

    def _sgd(self, rows: Rows, seen: dict[str, Any], strengths: Tensor) -> SGD:
        options, loss = self._solver_options(), self._loss(rows.class_count)
        mean, scale = standardisation(seen["column_statistics"], rows.is_sparse, options)
        return SGD(rows, loss, strengths, options, self.batch_size, seen["seed"], mean, scale)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> None:
        """Run one epoch on more rows."""
        self._check_options()
        before = vars(self).get("state_")
        if before is not None and not isinstance(before, SGDState):
            raise InputError(
                "partial_fit cannot go on from a fit by another solver. Start from a new model, "
                "or fit this one with solver='sgd' first."
            )
        rows = self._chunk(X, y, sample_weight, classes, before)
        seen = self._seen(rows, before)
        strengths = rows.weights.new_tensor([self._strengths(seen["weight_seen"])])
        sgd, curve = self._sgd(rows, seen, strengths), before.loss_curve if before else []
        start = before.parameters(strengths.device) if before else sgd.start()
        # Chosen steps shrink as the rows add up, so that their noise dies down.
        earlier = before.rows_seen if before and not self.learning_rate else 0
        decay = strengths.new_full((1,), (1 + earlier / _DECAY_ROWS / rows.width) ** -0.5)
        coef, intercept = sgd.epoch(*start, len(curve), decay)
        objective, null = sgd.objective(coef, intercept), float(sgd.objective(*sgd.start()))
        worst = max(before.worst_null_objective if before else 0.0, null)
        if self.learning_rate:
            self._warn(~(objective <= DIVERGENCE_FACTOR * worst), _DIVERGED)
        state = SGDState(
            **linear_fields(coef[0], intercept[0].tolist(), len(curve) + 1, rows.class_count),
            **seen,
            **_continued(before, [float(objective)], torch.cat([intercept[..., None], coef], 2)),
            worst_null_objective=worst,
        )
        self._adopt(state, rows, X)

    def _chunk(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, before: SGDState | None
    ) -> Rows:
        """The rows of a call of ``partial_fit``. The first call learns their columns."""
        table = as_table(X)
        target = read_target(y, len(table), isinstance(self, Classifier))
        if target.classes is not None:
            target = _among(target, before.classes if before else classes, classes)
        table, kept, weights = weighed_rows(table, sample_weight)
        if not before:
            self._learn_columns(table)
        rows = self._rows_of(table, Target(target.values[kept], target.classes), weights)
        return dense_if_small([self._weighted(rows)])[0]


def _continued(
    before: GradientDescentState | None, losses: list[float], visited: Tensor
) -> dict[str, Any]:
    """The curves of a state, with more ``losses`` and ``visited`` points after any ``before``."""
    if before is None:
        return {"loss_curve": losses, "visited": visited.clone()}
    earlier = None if before.visited is None else to_tensor(before.visited, visited.device)
    if earlier is not None and len(earlier) == len(before.loss_curve):
        earlier = torch.cat([earlier, visited])[: kept_steps(visited[..., 1:])]
    return {"loss_curve": [*before.loss_curve, *losses], "visited": earlier}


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
