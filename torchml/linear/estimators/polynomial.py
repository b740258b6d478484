"""Least squares on the powers and products of the features."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.base.estimators.model import Fits, Regressor
from torchml.core.devices import DeviceLike, slices, tile_bytes
from torchml.core.errors import InputError, check_integer, check_number
from torchml.core.progress import Progress
from torchml.core.tensors import power_of_two_above, to_numpy, to_tensor
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.linear.datafits.transformed_rows import Derived
from torchml.linear.estimators.base import LinearModel
from torchml.linear.estimators.fitted import LinearFits, raw_scores
from torchml.linear.estimators.regression import Ridge

_HIGHEST_DEGREE = 30


def term_count(width: int, degree: int) -> int:
    return math.comb(width + degree, degree) - 1


@dataclass(frozen=True)
class Basis:
    """Products of ``(feature - origin) / unit``, which are far less collinear than raw powers."""

    origin: Tensor  # (D,)
    unit: Tensor  # (D,)
    degree: int

    @classmethod
    def of(cls, rows: Rows, degree: int, centre: bool) -> "Basis":
        """Near the mean and the spread, but at round binary numbers, which add no rounding."""
        mean, variance = mean_and_variance(rows.features(), rows.weights)
        unit = power_of_two_above(scale_of(variance if centre else variance + mean**2) * 0.5**0.5)
        origin = ((8 * mean / unit + 1e-3).round() * unit / 8).where(variance > 0, mean)
        return cls(origin * centre, unit, degree)

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """The features that each term multiplies, lowest degree first."""
        features, degrees = range(len(self.origin)), range(1, self.degree + 1)
        return [term for own in degrees for term in combinations_with_replacement(features, own)]

    @cached_property
    def _factors(self) -> list[Tensor]:
        """For each degree above 1, where its terms' two factors (2, ·) are among the terms."""
        place = {term: at for at, term in enumerate(self.terms)}
        return [
            to_tensor(
                [(place[t[:-1]], t[-1]) for t in self.terms if len(t) == own], self.unit.device
            ).T
            for own in range(2, self.degree + 1)
        ]

    def expand(self, features: Tensor) -> Tensor:
        terms, done = self.unit.new_empty(len(self.terms), len(features)), len(self.unit)
        terms[:done] = ((features - self.origin) / self.unit).T
        for lower, last in self._factors:
            pair = terms.index_select(0, lower), terms.index_select(0, last)
            torch.mul(*pair, out=terms[done : (done := done + len(last))])
        return terms.T

    def predict(self, features: Tensor, coef: Tensor, intercept: Tensor) -> Tensor:
        tiles = slices(len(features), 8 * len(self.terms), tile_bytes(features.device))
        scores = [raw_scores(self.expand(features[rows]), coef, intercept) for rows in tiles]
        return torch.cat(scores, dim=2).mT

    def in_raw_powers(self, coef: list[float], intercept: float) -> list[float]:
        """The same polynomial's constant, and its coefficients on products of the raw features."""
        origin, unit = to_numpy(self.origin), to_numpy(self.unit)
        parts: dict[tuple[int, ...], list[float]] = {(): [intercept]} | {t: [] for t in self.terms}
        for term, value in zip(self.terms, coef, strict=True):
            binomials = [
                [
                    ((f,) * k, math.comb(n, k) * (-origin[f]) ** (n - k) / unit[f] ** n)
                    for k in range(n + 1)
                ]
                for f, n in Counter(term).items()
            ]
            for chosen in product(*binomials):
                features, factors = zip(*chosen, strict=True)
                parts[sum(features, ())].append(value * math.prod(factors))
        return [float(np.sum(own, dtype=np.longdouble)) for own in parts.values()]


@dataclass(frozen=True)
class PolynomialFits(Fits):
    bases: list[Basis]
    linear: LinearFits

    def _parameters(self, fold: int) -> tuple[Tensor, Tensor]:
        return self.linear.coef[fold, ..., : self.linear.widths[fold]], self.linear.intercept[fold]

    def predict(self, fold: int, features: Tensor) -> Tensor:
        return self.bases[fold].predict(features, *self._parameters(fold))

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        basis, steps = self.bases[fold], self.linear.steps[fold, candidate].reshape(1, 1)
        coef, intercept = (own[candidate] for own in self._parameters(fold))
        pairs = zip(coef.tolist(), intercept.tolist(), strict=True)
        raw = coef.new_tensor([basis.in_raw_powers(*pair) for pair in pairs])
        found = LinearFits(raw[None, None, :, 1:], raw[None, None, :, 0], steps, [len(basis.terms)])
        return found.attributes(0, 0) | {
            "powers_": np.array([np.bincount(t, minlength=len(basis.unit)) for t in basis.terms]),
            "_basis": [*map(to_numpy, (basis.origin, basis.unit, coef, intercept))],
        }


class PolynomialRegression(Regressor, LinearModel):
    """Least squares on every product of the features, up to ``degree`` of them at a time.

    ``coef_`` is on the raw features: for one of them, on x, x², and so on. ``powers_`` gives each
    term's exponents. The fit and the predictions use features that are centred and scaled to about
    unit spread, and ``alpha`` is a Ridge penalty on the terms made of those.

    Examples
    --------
    >>> model = PolynomialRegression(2).fit([[0], [1], [2], [3]], [1, 6, 17, 34])
    >>> round(model.intercept_, 9), model.coef_.round(9)
    (1.0, array([2., 3.]))
    """

    _takes_sparse = False
    _takes_targets = True
    _batched = ("alpha",)
    degree: int
    alpha: float
    powers_: np.ndarray
    _basis: list[np.ndarray]  # its origin and unit, and the coefficients and intercepts in it

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("degree", self.degree, 1, _HIGHEST_DEGREE)
        check_number("alpha", self.alpha, 0)

    def _terms(self, width: int) -> int:
        self._check_options()
        if (count := term_count(width, self.degree)) > MAX_GRAM_SIZE:
            raise InputError(
                f"degree={self.degree} on {width:,} features makes {count:,} terms, and the limit "
                f"is {MAX_GRAM_SIZE:,}. Lower the degree, or pass fewer features."
            )
        return count

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return super()._fit_bytes(rows, self._terms(width), outputs)

    def _fold_bytes(self, rows: int, width: int) -> int:
        return super()._fold_bytes(rows, self._terms(width))

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> PolynomialFits:
        self._terms(max(rows.width for rows in folds))
        bases = [Basis.of(rows, int(self.degree), self.fit_intercept) for rows in folds]
        pairs = zip(folds, bases, strict=True)
        expanded = [Derived.of(rows, basis.expand, len(basis.terms)) for rows, basis in pairs]
        ridges = [
            Ridge(m.alpha, fit_intercept=self.fit_intercept, device=self.device) for m in candidates
        ]
        return PolynomialFits(bases, ridges[0]._fit_batch(expanded, ridges, 0, progress))

    def _predict(self, features: Tensor) -> Tensor:
        origin, unit, coef, intercept = (to_tensor(own, features.device) for own in self._basis)
        basis = Basis(origin, unit, int(self.powers_.max()))
        return basis.predict(features, coef[None], intercept[None])[0]

    def _is_sound(self) -> bool:
        return term_count(len(self._basis[0]), int(self.powers_.max())) == self._basis[2].shape[1]
