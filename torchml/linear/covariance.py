"""The covariance of fitted coefficients, and their standard errors beside reference levels.

T is the number of terms of one output: the intercept, and then the features. The matrices are
small, so all of this runs on the host.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse

_SINGULAR = 1e-11  # an eigenvalue of a matrix of correlations under which it is rounding
_WELL_CONDITIONED = 1e-7  # the least squared pivot of a matrix that surely has no null space
_INVOLVED = 1e-6  # a term's share in a dependence between terms, under which it is rounding
_JITTERS = (0, 1e-14, 1e-11, 1e-8)  # added to a unit diagonal until it can be factorised


@dataclass(frozen=True)
class Covariance:
    """``dispersion * root @ root.T``, with the directions in which the data say nothing.

    The C outputs of a multinomial model share one covariance. Several targets have C = 1, and
    differ in their dispersion alone.
    """

    root: np.ndarray  # (C, T, ·)
    null: np.ndarray  # (T, ·) changes of the coefficients that change no prediction
    unit: np.ndarray  # (T,) the natural size of each coefficient, by which ``null`` is judged
    dispersion: np.ndarray  # (targets,)
    degrees_of_freedom: int | None = None  # of Student's t; None for the normal distribution
    is_penalised: bool = False
    has_prior: bool = False  # whether an L2 penalty settles the ``null`` directions

    @classmethod
    def of(
        cls, information: np.ndarray, ridge: np.ndarray, gram: Callable[[], np.ndarray]
    ) -> Self | None:
        """The inverse of ``information`` (C * T, C * T) plus the L2 strengths ``ridge`` (T,).

        ``gram`` gives the products (T, T) of the terms without the loss's curvature. A level that
        never has an event loses its curvature, and only they tell it from a redundant one.
        """
        size, outputs = len(ridge), len(information) // len(ridge)
        own = np.einsum("cicj->ij", information.reshape(outputs, size, outputs, size))
        if not np.isfinite(information).all():
            return None
        pivots = _cholesky(own * np.outer(unit := _unit(own.diagonal()), unit))
        null = np.zeros((size, 0))
        if pivots is None or pivots.diagonal().min() ** 2 < _WELL_CONDITIONED:
            unit = _unit((products := gram()).diagonal())
            values, vectors = np.linalg.eigh(products * np.outer(unit, unit))
            null = vectors[:, values <= _SINGULAR * max(1, values[-1])]
        # Giving the null directions some curvature changes nothing that the data determine.
        matrix = information * np.outer(units := np.tile(unit, outputs), units)
        level = matrix.diagonal().mean() or 1
        matrix += np.diag(np.tile(ridge * unit**2, outputs))
        if not ridge.any():
            matrix += np.kron(np.eye(outputs), level * null @ null.T)
        if outputs > 1:  # the same change in every class
            matrix += np.kron(np.ones((outputs, outputs)), level * np.eye(size))
        scale = _unit(matrix.diagonal())
        matrix *= np.outer(scale, scale)
        factors = (_cholesky(matrix + jitter * np.eye(len(matrix))) for jitter in _JITTERS)
        if (factor := next((own for own in factors if own is not None), None)) is None:
            return None
        root = scipy.linalg.lapack.dtrtri(factor, lower=1)[0].T * (scale * units)[:, None]
        parts = root.reshape(outputs, size, -1), null * unit[:, None], unit, np.ones(1)
        return cls(*parts, has_prior=bool(ridge.any()))

    def mapped(self, matrix: Any) -> Self:
        """The covariance of a sparse ``matrix`` (·, T) times the coefficients."""
        root = np.stack([matrix @ own for own in self.root])
        unit = np.sqrt(matrix.power(2) @ self.unit**2)
        return replace(self, root=root, null=matrix @ self.null, unit=unit)

    def estimates(self, values: np.ndarray, levels: Callable[[], Iterable[int]]) -> dict[str, Any]:
        """The fields of a ``LinearState`` for the coefficients ``values`` (K, T).

        Each of the terms in ``levels`` in turn is held at zero, if the others can stand in for it.
        Classes are measured from the first.
        """
        root, unit = self.root, np.where(self.unit > 0, self.unit, 1)
        if len(root) > 1:
            root, values = root[1:] - root[0], values[1:] - values[0]
        null = self.null / unit[:, None]
        null = free = null * (np.linalg.norm(null, axis=1, keepdims=True) > _INVOLVED**2)
        references = []
        for term in levels() if null.shape[1] else ():
            if (length := np.linalg.norm(free[term])) > _INVOLVED:
                free = free - np.outer(free @ free[term] / length**2, free[term])
                references.append(int(term))
        if references:  # move along the null directions until they are zero
            moves = null @ np.linalg.pinv(null[references]) * unit[:, None] / unit[references]
            values = values - values[:, references] @ moves.T
            root = root - moves @ root[:, references]
        errors = np.linalg.norm(root, axis=2) * np.sqrt(self.dispersion)[:, None]
        if not self.has_prior:
            errors[:, np.linalg.norm(free, axis=1) > _INVOLVED] = np.nan
        return {
            "standard_errors": errors,
            "contrasts": values,
            "references": tuple(sorted(references)),
            "degrees_of_freedom": self.degrees_of_freedom,
            "is_penalised": self.is_penalised,
        }


def to_input_units(mean: np.ndarray, scale: np.ndarray, constants: int, sign: int = 1) -> Any:
    """The matrix that takes weights on ``(feature - mean) / scale`` to terms in the input's units.

    The weights end with so many ``constants``, which the terms begin with. With none, the first
    term is an intercept of zero. A threshold has the opposite ``sign`` of an intercept.
    """
    width, rows = len(mean), max(1, constants)
    first = np.c_[np.tile(-sign * mean / scale, (rows, 1)), np.eye(rows, constants)]
    entries = np.r_[first.ravel(), 1 / scale]
    columns = np.r_[np.tile(np.arange(width + constants), rows), np.arange(width)]
    starts = np.r_[np.arange(rows) * (width + constants), first.size + np.arange(width + 1)]
    return scipy.sparse.csr_array((entries, columns, starts), (rows + width, width + constants))


def _unit(diagonal: np.ndarray) -> np.ndarray:
    """The factors that give a matrix with this ``diagonal`` a unit one, where it is not zero."""
    return np.where(diagonal > 0, diagonal, 1) ** -0.5


def _cholesky(matrix: np.ndarray) -> np.ndarray | None:
    factor, failed = scipy.linalg.lapack.dpotrf(matrix, lower=1)
    return None if failed else factor
