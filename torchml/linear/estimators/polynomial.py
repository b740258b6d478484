"""Least squares on the powers and products of the features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.modules import Layers, linear_layer
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.core.devices import CPU, DeviceLike
from torchml.core.errors import InputError, check_integer, check_number
from torchml.core.progress import Steps
from torchml.core.tensors import to_tensor
from torchml.linear.datafits.information import indicator_columns
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.datafits.transformed_rows import TransformedRows
from torchml.linear.estimators.base import LinearRegressor, SummarisedModel
from torchml.linear.estimators.fitted import LinearFits, LinearState, linear_fields, summary_fields
from torchml.linear.estimators.modules import Products
from torchml.linear.estimators.polynomial_basis import Basis
from torchml.linear.estimators.ridge import Ridge

_MAX_DEGREE = 30  # beyond which float64 cannot tell the powers apart


def term_count(width: int, degree: int) -> int:
    """How many products of 1 to ``degree`` of ``width`` features there are."""
    return math.comb(width + degree, degree) - 1


@fitted_state
class PolynomialState(LinearState):
    """A polynomial on the raw features, and the same one in the basis that predictions use."""

    powers: np.ndarray  # (terms, D)
    origin: Any  # (D,)
    unit: Any  # (D,)
    basis_coef: Any  # (K, terms)
    basis_intercept: Any  # (K,)

    @property
    def terms(self) -> list[str]:
        names = [column.name for column in self.columns]
        products = (
            " * ".join(names[d] + f"^{row[d]}" * int(row[d] > 1) for d in np.flatnonzero(row))
            for row in self.powers
        )
        return ["intercept", *products]

    def basis(self, device: torch.device) -> Basis:
        """The terms that ``basis_coef`` multiplies."""
        origin, unit = to_tensor(self.origin, device), to_tensor(self.unit, device)
        return Basis(origin, unit, int(self.powers.max()))

    def is_sound(self) -> bool:
        return term_count(len(self.origin), int(self.powers.max())) == self.basis_coef.shape[1]


@dataclass(frozen=True)
class PolynomialFits(FittedBatch):
    """Each fold's basis, and the linear models on its terms."""

    bases: list[Basis]
    linear: LinearFits
    folds: Sequence[Rows]  # with the raw features

    def predict(self, fold: int, features: Tensor) -> Tensor:
        return self.bases[fold].predict(features, *self.linear.parameters(fold))

    def state(self, fold: int, candidate: int) -> PolynomialState:
        basis = self.bases[fold]
        coef, intercept = (part[candidate].clone() for part in self.linear.parameters(fold))
        raw, covariance = (
            basis.in_raw_powers(coef, intercept),
            self.linear.covariance(fold, candidate),
        )
        summary = summary_fields(
            covariance and covariance.mapped(basis.to_raw_powers),
            raw[:, 1:],
            raw[:, 0],
            lambda: basis.terms_of(indicator_columns(self.folds[fold])),
        )
        return PolynomialState(
            **linear_fields(
                raw[:, 1:], raw[:, 0].tolist(), int(self.linear.n_iter[fold, candidate])
            ),
            **summary,
            powers=np.array([np.bincount(term, minlength=len(basis.unit)) for term in basis.terms]),
            origin=basis.origin,
            unit=basis.unit,
            basis_coef=coef,
            basis_intercept=intercept,
        )


class PolynomialRegression(LinearRegressor, SummarisedModel):
    """Least squares on every product of the features, up to ``degree`` of them at a time.

    The fit and the predictions use features that are centred and scaled to about unit spread.

    Parameters
    ----------
    degree : int, default=2
        The highest degree of a term, from 1 to 30. There may be up to 4,096 terms.
    alpha : float, default=0.0
        The strength of ``Ridge``'s penalty on the terms of the scaled features.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_targets, n_terms)
        The coefficients on the terms of the raw features: for one feature, on x, x², and so on.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    powers_ : ndarray of shape (n_terms, n_features)
        The exponent of each feature in each term.
    n_iter_ : int
        The steps that the solver took.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> model = PolynomialRegression(2).fit([[0], [1], [2], [3]], [1, 6, 17, 34])
    >>> round(model.intercept_, 9), model.coef_.round(9)
    (1.0, array([2., 3.]))
    """

    _takes_sparse = False
    _takes_targets = _batches_targets = True
    _batched = ("alpha",)
    degree: int
    alpha: float
    state_: PolynomialState
    powers_ = Learned[np.ndarray]()

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def to_module(self) -> nn.Module:
        """A trainable copy that gives what ``predict`` does."""
        state = state_of(self)
        layer = linear_layer(state.basis_coef, state.basis_intercept)
        return Layers(Products(state.basis(CPU)), layer, is_vector=layer.out_features == 1)

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("degree", self.degree, 1, _MAX_DEGREE)
        check_number("alpha", self.alpha, 0)

    def _term_count(self, width: int) -> int:
        """The number of terms, which is refused if it is too great."""
        self._check_options()
        if (count := term_count(width, self.degree)) > MAX_GRAM_SIZE:
            raise InputError(
                f"degree={self.degree} on {width:,} features makes {count:,} terms, and the limit "
                f"is {MAX_GRAM_SIZE:,}. Lower the degree, or pass fewer features."
            )
        return count

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return super()._fit_bytes(rows, self._term_count(width), outputs)

    def _fold_bytes(self, rows: int, width: int) -> int:
        return super()._fold_bytes(rows, self._term_count(width))

    def _fit_batch(self, batch: Batch) -> Steps[PolynomialFits]:  # type: ignore[override]
        self._term_count(max(rows.width for rows in batch.folds))
        bases = [Basis.of(rows, int(self.degree), self.fit_intercept) for rows in batch.folds]
        pairs = zip(batch.folds, bases, strict=True)
        expanded = [
            TransformedRows.of(rows, basis.expand, len(basis.terms)) for rows, basis in pairs
        ]
        ridges = [
            Ridge(model.alpha, fit_intercept=self.fit_intercept, device=self.device)
            for model in batch.candidates
        ]
        linear = yield from ridges[0]._fit_batch(Batch(expanded, ridges, batch.dropped))
        return PolynomialFits(bases, linear, batch.folds)

    def _predict(self, features: Tensor) -> Tensor:
        state, device = self.state_, features.device
        coef, intercept = (to_tensor(v, device) for v in (state.basis_coef, state.basis_intercept))
        return state.basis(device).predict(features, coef[None], intercept[None])[0]
