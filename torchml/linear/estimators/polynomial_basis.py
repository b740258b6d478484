"""The terms of a polynomial, on centred and scaled features."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import power_of_two_above, to_numpy, to_tensor
from torchml.linear.datafits.linear_predictor import raw_scores


@dataclass(frozen=True)
class Basis:
    """Products of ``(feature - origin) / unit``, which are far less collinear than raw powers."""

    origin: Tensor  # (D,)
    unit: Tensor  # (D,)
    degree: int

    @classmethod
    def of(cls, rows: Rows, degree: int, centre: bool) -> "Basis":
        """A basis near the means and spreads, at round binary numbers, which add no rounding."""
        mean, variance = mean_and_variance(rows.features(), rows.weights)
        unit = power_of_two_above(scale_of(variance if centre else variance + mean**2) * 0.5**0.5)
        origin = ((8 * mean / unit + 1e-3).round() * unit / 8).where(variance > 0, mean)
        return cls(origin * centre, unit, degree)

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """The features that each term multiplies, lowest degree first."""
        features, degrees = range(len(self.origin)), range(1, self.degree + 1)
        return [term for n in degrees for term in combinations_with_replacement(features, n)]

    @cached_property
    def factors(self) -> list[Tensor]:
        """For each degree above 1, where its terms' two factors (2, ·) are among the terms."""
        index = {term: at for at, term in enumerate(self.terms)}
        return [
            to_tensor(
                [(index[t[:-1]], t[-1]) for t in self.terms if len(t) == degree], self.unit.device
            ).T
            for degree in range(2, self.degree + 1)
        ]

    def expand(self, features: Tensor) -> Tensor:
        """The terms (N, ·) of ``features`` (N, D)."""
        terms, done = self.unit.new_empty(len(self.terms), len(features)), len(self.unit)
        terms[:done] = ((features - self.origin) / self.unit).T
        for lower, last in self.factors:
            pair = terms.index_select(0, lower), terms.index_select(0, last)
            torch.mul(*pair, out=terms[done : (done := done + len(last))])
        return terms.T

    def predict(self, features: Tensor, coef: Tensor, intercept: Tensor) -> Tensor:
        """The values (H, N, K) of polynomials with ``coef`` (H, K, ·) on these terms."""
        tiles = slices(len(features), 8 * len(self.terms), tile_bytes(features.device))
        scores = [raw_scores(self.expand(features[rows]), coef, intercept) for rows in tiles]
        return torch.cat(scores, dim=2).mT

    @cached_property
    def to_raw_powers(self) -> Any:
        """The sparse matrix that takes a constant and coefficients to those of the raw features."""
        origin, unit = to_numpy(self.origin), to_numpy(self.unit)
        index, entries = {term: at for at, term in enumerate([(), *self.terms])}, []
        for term, column in index.items():
            binomials = [
                [
                    ((f,) * k, math.comb(n, k) * (-origin[f]) ** (n - k) / unit[f] ** n)
                    for k in range(n + 1)
                ]
                for f, n in Counter(term).items()
            ]
            for chosen in product(*binomials):
                raw = sum((features for features, _ in chosen), ())
                entries.append((math.prod(factor for _, factor in chosen), index[raw], column))
        factors, rows, columns = zip(*entries, strict=True)
        return scipy.sparse.csr_array((factors, (rows, columns)), dtype=np.float64)

    def in_raw_powers(self, coef: Tensor, intercept: Tensor) -> Tensor:
        """The same polynomials (K, 1 + ·) on products of the raw features, the constant first."""
        values = to_numpy(torch.cat([intercept[:, None], coef], dim=1)).astype(np.longdouble)
        raw = self.to_raw_powers.astype(np.longdouble) @ values.T  # whose terms cancel
        return to_tensor(raw.T.astype(np.float64), coef.device)

    def terms_of(self, features: np.ndarray) -> list[int]:
        """The terms that have any of ``features`` as a factor, highest degree first."""
        wanted = set(features.tolist())
        found = [at for at, term in enumerate(self.terms) if wanted.intersection(term)]
        return sorted(found, key=lambda at: -len(self.terms[at]))
