"""The fitted state of a linear model, and of a batch of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.state import State, fitted_state
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.linear.datafits.linear_predictor import raw_scores
from torchml.linear.datafits.moments import has_gram, moments_of
from torchml.losses import Loss, SquaredLoss
from torchml.table.schema import Column


@fitted_state
class LinearState(State):
    """Coefficients and intercepts in the input's units. A regressor of one target has no K axis."""

    coef: Any  # (K, D) or (D,)
    intercept: Any  # (K,) or a float
    n_iter: Any  # (1,) for classes, else an int
    input_names: tuple[str, ...] = ()  # of a matrix's columns, where an earlier step knows them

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


# A subclass of ``LinearState`` with its own fields bound, which takes those of ``LinearState``.
StateFactory = Callable[..., LinearState]


def linear_fields(
    coef: Tensor, intercept: list[float], n_iter: int, class_count: int = 0
) -> dict[str, Any]:
    """A copy of ``coef`` (K, D), its K intercepts and its steps, in scikit-learn's shapes."""
    if not class_count and len(intercept) == 1:
        return {"coef": coef[0].clone(), "intercept": intercept[0], "n_iter": n_iter}
    steps = coef.new_full((1,), n_iter, dtype=torch.int64) if class_count else n_iter
    return {"coef": coef.clone(), "intercept": coef.new_tensor(intercept), "n_iter": steps}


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

    @classmethod
    def of_single_fits(
        cls, batch: Batch, fits: Sequence[tuple[Tensor, Tensor, int, StateFactory]]
    ) -> Self:
        """Give each candidate its fold's coefficients (K, D), intercept (K,), steps and state."""
        (coefs, intercepts, steps, factories), count = (
            zip(*fits, strict=True),
            len(batch.candidates),
        )
        parts = stack_padded(coefs), torch.stack(intercepts), coefs[0].new_tensor(steps).long()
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
        return to_numpy(self.intercept), to_numpy(self.n_iter)

    def state(self, fold: int, candidate: int) -> LinearState:
        at, rows = (fold, candidate), self.folds[fold]
        intercept, n_iter = (values[at].tolist() for values in self._on_host)
        coef = self.coef[at].narrow(1, 0, rows.width)
        fields = linear_fields(coef, intercept, n_iter, rows.class_count)
        return self.factories.get(at, LinearState)(**fields)

    def squared_error(self, fold: int, rows: Rows) -> Tensor | None:
        is_summed = rows.parts and not rows.is_sparse and has_gram(len(rows), rows.width)
        if not is_summed or not isinstance(self.loss, SquaredLoss) or rows.target.ndim > 1:
            return None
        coef, intercept = self.coef[fold, :, 0], self.intercept[fold, :, 0]
        return moments_of(rows).mean_squared_error(coef, intercept)
