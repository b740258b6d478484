"""What the linear estimators share: choosing a datafit, calling the solver, and predicting."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.model import Classifier, Model, Regressor
from torchml.base.estimators.modules import Layers, linear_layer
from torchml.base.estimators.state import Learned, State, state_of
from torchml.base.estimators.table import as_output
from torchml.core import processes
from torchml.core.devices import CPU, device_name, float32_device, streamed_if_large
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import Steps
from torchml.core.tensors import to_tensor
from torchml.core.warnings import warn
from torchml.linear.covariance import Covariance
from torchml.linear.datafits.base import Datafit
from torchml.linear.datafits.dense import RowDatafit
from torchml.linear.datafits.gram import GramDatafit
from torchml.linear.datafits.information import covariance_of
from torchml.linear.datafits.linear_predictor import raw_scores
from torchml.linear.datafits.moments import has_gram
from torchml.linear.datafits.sparse import SparseDatafit, dense_if_small
from torchml.linear.estimators.fitted import LinearFits, LinearState
from torchml.linear.estimators.pipelines import steps_before
from torchml.linear.estimators.summary import coefficient_table
from torchml.linear.solvers.dispatch import BYTES_PER_COEFFICIENT, solve
from torchml.linear.solvers.problems import SolverOptions
from torchml.linear.transfers import total_weights
from torchml.losses import Loss, SquaredLoss, default_loss

TOL, MAX_ITER = 1e-9, 10_000
_MOST_SUMMARISED = 4  # candidates; more make a path, of which only the coefficients are read
_USUAL_PASSES = 30  # over the rows by an iterative solver; a Gram matrix counts one for each column


class LinearModel(Model):
    """A model of ``X @ coef + intercept``. A subclass gives ``_loss`` and ``_strengths``."""

    _takes_sparse = True
    _has_dispersion = True  # whether the variance of the target has a factor to estimate
    fit_intercept: bool
    state_: LinearState
    coef_ = Learned[Any]()
    n_iter_ = Learned[Any]()

    def to_module(self) -> nn.Module:
        """A trainable copy that gives what ``predict`` does or, for classes, logits."""
        coef, intercept = state_of(self).parameters(CPU)
        is_vector = coef.shape[1] == 1 and not (self._keeps_column and self.state_.target_names)
        return Layers(linear_layer(coef[0], intercept[0]), is_vector=is_vector)

    def _adopt(self, state: State, rows: Rows, X: Any) -> None:
        super()._adopt(state, rows, X)
        if self.state_.schema is None and (head := steps_before(self)) is not None:
            self._name_inputs(head)

    def _name_inputs(self, head: Any) -> None:
        if self.state_.schema is None:
            # Another library's step may have no names to give.
            with suppress(AttributeError, TypeError, ValueError):
                names = list(map(str, head.get_feature_names_out()))
                if len(names) == self.state_.n_features_in:
                    self.state_ = self.state_.named(names)

    def _loss(self, class_count: int) -> Loss:
        return default_loss(class_count)

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        """The L1 and L2 strengths beside the mean loss."""
        return 0.0, 0.0

    def _solver_options(self) -> SolverOptions:
        """The solver's options, with defaults for those that are no parameter of this model."""
        tol, max_iter = getattr(self, "tol", TOL), getattr(self, "max_iter", MAX_ITER)
        max_iter = MAX_ITER if max_iter is None else max_iter
        return SolverOptions(tol, max_iter, getattr(self, "positive", False))

    def _check_options(self) -> None:
        options = self._solver_options()
        check_choice("fit_intercept", getattr(self, "fit_intercept", True), (True, False))
        check_choice("warm_start", getattr(self, "warm_start", False), (True, False))
        check_choice("positive", options.positive, (True, False))
        check_number("tol", options.tol, 0)
        check_integer("max_iter", options.max_iter, 1)

    def _placement(self, X: Any) -> AbstractContextManager[None]:
        return streamed_if_large(self.device, lambda: self._least_bytes(X))

    def _passes(self, rows: int, width: int) -> float:
        return max(width, _USUAL_PASSES)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return BYTES_PER_COEFFICIENT * (width + 1) * outputs

    def _fold_bytes(self, rows: int, width: int) -> int:
        if isinstance(self._loss(2 if isinstance(self, Classifier) else 0), SquaredLoss):
            return 8 * width * (4 * width if has_gram(rows, width) else rows)
        # Away from the CPU, all folds are copied into one tensor, and perhaps into float32.
        return (8 if device_name(self.device) == "cpu" else 20) * rows * (width + 1)

    def _datafit(self, folds: Sequence[Rows], loss: Loss) -> Datafit:
        """The datafit that computes ``loss`` fastest on tables of this form."""
        folds = dense_if_small(folds)
        if folds[0].is_sparse:
            return SparseDatafit(folds, loss, self.fit_intercept)
        if not isinstance(loss, SquaredLoss):
            is_in_memory = processes.count() == 1 and not folds[0].is_chunked
            device = float32_device(self.device) if is_in_memory else None
            return RowDatafit(folds, loss, self.fit_intercept, device)
        if has_gram(min(rows.count for rows in folds), max(rows.width for rows in folds)):
            return GramDatafit(folds, self.fit_intercept)
        return RowDatafit(folds, loss, self.fit_intercept)

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        loss = self._loss(batch.class_count)
        coef, intercept, n_iter = yield from self._solve(self._datafit(batch.folds, loss), batch)
        if batch.class_count > 2:
            intercept = intercept - intercept.mean(-1, keepdim=True)
        return self._with_covariances(LinearFits(coef, intercept, n_iter, batch.folds, loss), batch)

    def _with_covariances(self, fits: LinearFits, batch: Batch) -> LinearFits:
        """``fits``, able to find their covariances, unless they are a path or share rows."""

        def find(fold: int, candidate: int) -> Covariance | None:
            coef, intercept = (part[candidate] for part in fits.parameters(fold))
            return batch.candidates[candidate]._covariance(fits.folds[fold], coef, intercept)

        if processes.count() > 1 or len(batch.candidates) > _MOST_SUMMARISED:
            return fits
        pairs = np.ndindex(len(batch.folds), len(batch.candidates))
        return replace(fits, covariances={(f, h): partial(find, f, h) for f, h in pairs})

    def _covariance(self, rows: Rows, coef: Tensor, intercept: Tensor) -> Covariance | None:
        """The covariance of ``coef`` (K, D) and ``intercept`` (K,), as fitted to ``rows``."""
        if self._solver_options().positive:
            return None
        (rows,), loss = dense_if_small([rows]), self._loss(rows.class_count)
        strengths = self._strengths(total_weights([rows])[0])
        return covariance_of(
            rows, coef, intercept, loss, bool(self.fit_intercept), strengths, self._has_dispersion
        )

    def _solve(self, datafit: Datafit, batch: Batch) -> Steps[tuple[Tensor, Tensor, Tensor]]:
        """The coefficients, intercepts and steps (F, H, ...) that minimise the objectives."""
        strengths = strengths_of(batch)
        earlier = self._earlier_parameters(datafit.start.shape[1], batch)
        start = datafit.from_input_units(*earlier) if earlier else None
        options = self._solver_options()
        solution = yield from solve(datafit, strengths, options, batch.dropped, start)
        advice = "Raise max_iter or tol, or the penalty."
        steps, shape = int(solution.n_iter.max()), strengths.shape[:2]
        self._warn(~solution.converged, f"did not converge{{}} after {steps} steps. {advice}")
        coef, intercept = datafit.to_input_units(solution.weights.unflatten(0, shape))
        return coef, intercept, to_tensor(solution.n_iter.reshape(shape), coef.device)

    def _earlier_parameters(self, outputs: int, batch: Batch) -> tuple[Tensor, Tensor] | None:
        """For a warm start, the last fit's coefficients (1, K, D) and intercepts (1, K)."""
        state, rows = vars(self).get("state_"), batch.folds[0]
        if not (getattr(self, "warm_start", False) and isinstance(state, LinearState)):
            return None
        if len(state.target_names) > 1:  # which are fitted apart, and exactly
            return None
        if state.coef.shape[-1] != rows.width or math.prod(state.coef.shape[:-1]) != outputs:
            raise InputError(
                "warm_start=True needs as many columns, classes and targets as the last fit had."
            )
        coef, intercept = state.parameters(rows.target.device)
        return coef, intercept * self.fit_intercept

    def _warn(self, failed: Tensor | np.ndarray, message: str) -> None:
        """Warn if any fit of a batch ``failed``. The ``{}`` in ``message`` says how many."""
        if failures := int(failed.sum()):
            which = f" in {failures} of {len(failed)} fits" if len(failed) > 1 else ""
            warn(f"{type(self).__name__} {message.format(which)}", ConvergenceWarning)

    def _raw_scores(self, features: Tensor) -> Tensor:
        """The scores (K, N) before the link."""
        return raw_scores(features, *self.state_.parameters(features.device))[0]

    def _predict(self, features: Tensor) -> Tensor:
        return self._loss(self.state_.class_count).link(self._raw_scores(features)).T


class SummarisedModel(LinearModel):
    """A linear model that knows the standard errors of its coefficients."""

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's ``coef``, ``std_err``, ``t`` or ``z``, ``p_value`` and interval.

        The first level of a one-hot encoded category is its reference: it has no row, and the
        other levels are measured from it. So are three or more classes from the first class. Any
        other term that columns could stand in for gets NaN. An L2 penalty counts as a normal
        prior, and an L1 penalty is left out of the errors; with either, they are a rough guide.
        The table shows such remarks under its rows, and keeps them in ``attrs``.

        Parameters
        ----------
        level : float, default=0.95
            The confidence of the interval from ``ci_low`` to ``ci_high``.

        Examples
        --------
        >>> from torchml import LinearRegression
        >>> LinearRegression().fit([[1], [2], [3], [4]], [3, 4, 8, 9]).summary().round(3)
                   coef  std_err      t  p_value  ci_low  ci_high
        intercept   0.5    1.162  0.430    0.709  -4.499    5.499
        x0          2.2    0.424  5.185    0.035   0.375    4.025
        """
        return coefficient_table(state_of(self), getattr(self, "fit_intercept", True), level)


class LinearRegressor(Regressor, LinearModel):
    """A linear model of numbers."""

    intercept_ = Learned[Any]()


class LinearClassifier(Classifier, SummarisedModel):
    """A linear model of the log odds of classes."""

    _has_dispersion = False
    intercept_ = Learned[Any]()

    def decision_function(self, X: Any) -> Any:
        """The log odds of the second class (N,), or a score for each of many (N, classes)."""
        scores = self._apply(lambda features: self._raw_scores(features).T, X)
        return as_output(scores.squeeze(1).contiguous(), X)


def strengths_of(batch: Batch) -> np.ndarray:
    """The L1 and L2 strengths (F, H, 2) of the batch's candidates on its folds."""
    totals = total_weights(batch.folds)
    return np.array([[model._strengths(total) for model in batch.candidates] for total in totals])
