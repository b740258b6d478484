"""The fitted state of a linear model, and of a batch of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.state import State, fitted_state
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.linear.covariance import Covariance
from torchml.linear.datafits.information import indicator_columns
from torchml.linear.datafits.linear_predictor import raw_scores
from torchml.linear.datafits.moments import has_gram, moments_of
from torchml.linear.transfers import fetched
from torchml.losses import Loss, SquaredLoss
from torchml.table.schema import Column


@fitted_state
class LinearState(State):
    """Coefficients and intercepts in the input's units. A regressor of one target has no K axis."""

    coef: Any  # (K, D) or (D,)
    intercept: Any  # (K,) or a float
    n_iter: Any  # (1,) for classes, else an int
    input_names: tuple[str, ...] = ()  # of a matrix's columns, where an earlier step knows them
    # What ``summary`` shows, for each of T terms: the intercept, and then the features.
    standard_errors: Any = None  # (K, T) NaN where the data settle no value
    contrasts: Any = None  # (K, T) the coefficients, from the references; None if as they are
    references: tuple[int, ...] = ()  # the terms that are held at zero
    degrees_of_freedom: int | None = None  # of Student's t; None for the normal distribution
    is_penalised: bool = False

    @property
    def terms(self) -> list[str]:
        return ["intercept", *(column.name for column in self.columns)]

    @property
    def coef_names(self) -> list[str]:
        """The name of each coefficient: its column's and, among several, its class or target."""
        names = [column.name for column in self.columns]
        if self.coef.ndim == 1 or len(self.coef) == 1:
            return names
        return [f"{name} ({output})" for output in self.outputs for name in names]

    @property
    def outputs(self) -> list[Any]:
        """The classes, or else the targets: by name if they had any, and else by number."""
        if self.classes is not None:
            return self.classes.tolist()
        numbers = list(range(math.prod(self.coef.shape[:-1])))
        is_named = self.target_names not in ((), tuple(f"y{number}" for number in numbers))
        return list(self.target_names) if is_named else numbers

    @property
    def columns(self) -> tuple[Column, ...]:
        if self.schema or not self.input_names:
            return super().columns
        return tuple(Column(name, "number") for name in self.input_names)

    def named(self, names: Sequence[str]) -> Self:
        """This state with ``names`` for its columns."""
        return replace(self, input_names=tuple(names))

    def parameters(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The coefficients (1, K, D) and intercepts (1, K), as a batch of one."""
        coef, intercept = (to_tensor(v, device, torch.float64) for v in (self.coef, self.intercept))
        return coef.reshape(1, -1, self.n_features_in), intercept.reshape(1, -1)


@fitted_state
class LeastSquaresState(LinearState):
    """A fit by ordinary least squares."""


# A subclass of ``LinearState`` with its own fields bound, which takes those of ``LinearState``.
StateFactory = Callable[..., LinearState]


def linear_fields(
    coef: Tensor, intercept: list[float], n_iter: int, class_count: int = 0
) -> dict[str, Any]:
    """A copy of ``coef`` (K, D), its K intercepts and its steps, in scikit-learn's shapes."""
    if not class_count and len(intercept) == 1:
        return {"coef": coef[0].clone(), "intercept": intercept[0], "n_iter": n_iter}
    steps = coef.new_full((1,), n_iter, dtype=torch.int64) if class_count else n_iter
    return {
        "coef": coef.clone(),
        "intercept": to_tensor(intercept, coef.device, coef.dtype),
        "n_iter": steps,
    }


def summary_fields(
    covariance: Covariance | None, coef: Tensor, intercept: Tensor, levels: Callable[[], Any]
) -> dict[str, Any]:
    """What ``summary`` needs. ``levels`` gives the features that may be references, in order."""
    if covariance is None:
        return {}
    values = to_numpy(torch.cat([intercept.reshape(len(coef), -1), coef], dim=1))
    first = values.shape[1] - coef.shape[1]
    return covariance.estimates(values, lambda: first + np.asarray(levels(), int))


@dataclass(frozen=True)
class LinearFits(FittedBatch):
    """The linear models of F folds by H candidates, padded to the widest fold."""

    coef: Tensor  # (F, H, K, D)
    intercept: Tensor  # (F, H, K)
    n_iter: Tensor  # (F, H)
    folds: Sequence[Rows]
    loss: Loss = field(default_factory=SquaredLoss)
    # By fold and candidate, for the fits that learned more than a ``LinearState`` holds.
    factories: dict[tuple[int, int], StateFactory] = field(default_factory=dict)
    # Likewise, for the fits that have a summary. It costs a pass over the rows, so it is deferred.
    covariances: dict[tuple[int, int], Callable[[], Covariance | None]] = field(
        default_factory=dict
    )

    @classmethod
    def of_single_fits(
        cls, batch: Batch, fits: Sequence[tuple[Tensor, Tensor, int, StateFactory]]
    ) -> Self:
        """Give each candidate its fold's coefficients (K, D), intercept (K,), steps and state."""
        (coefs, intercepts, steps, factories), count = (
            zip(*fits, strict=True),
            len(batch.candidates),
        )
        parts = (
            stack_padded(coefs),
            torch.stack(intercepts),
            to_tensor(steps, coefs[0].device, torch.int64),
        )
        coef, intercept, n_iter = (part[:, None].repeat_interleave(count, 1) for part in parts)
        by_fit = {(f, h): factory for f, factory in enumerate(factories) for h in range(count)}
        return cls(coef, intercept, n_iter, batch.folds, factories=by_fit)

    def parameters(self, fold: int) -> tuple[Tensor, Tensor]:
        """One fold's coefficients (H, K, D), without padding, and intercepts (H, K)."""
        return self.coef[fold, ..., : self.folds[fold].width], self.intercept[fold]

    def predict(self, fold: int, features: Tensor) -> Tensor:
        return self.loss.link(raw_scores(features, *self.parameters(fold))).mT

    @cached_property
    def _on_host(self) -> tuple[np.ndarray, np.ndarray]:
        """The intercepts and the steps, fetched from the device once for all states."""
        intercept, n_iter = fetched(self.intercept, self.n_iter)
        return to_numpy(intercept), to_numpy(n_iter)

    def state(self, fold: int, candidate: int) -> LinearState:
        at, rows = (fold, candidate), self.folds[fold]
        intercept, n_iter = (values[at].tolist() for values in self._on_host)
        coef = self.coef[at].narrow(1, 0, rows.width)
        fields = linear_fields(coef, intercept, n_iter, rows.class_count)
        levels = partial(indicator_columns, rows)
        fields |= summary_fields(self.covariance(*at), coef, self.intercept[at], levels)
        return self.factories.get(at, LinearState)(**fields)

    def covariance(self, fold: int, candidate: int) -> Covariance | None:
        find = self.covariances.get((fold, candidate))
        return find() if find else None

    def squared_error(self, fold: int, rows: Rows) -> Tensor | None:
        is_summed = rows.parts and not rows.is_sparse and has_gram(len(rows), rows.width)
        if not is_summed or not isinstance(self.loss, SquaredLoss) or rows.target.ndim > 1:
            return None
        coef, intercept = self.coef[fold, :, 0], self.intercept[fold, :, 0]
        return moments_of(rows).mean_squared_error(coef, intercept)
