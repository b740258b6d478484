"""Choosing features one at a time, by sweeping their Gram matrix.

Once the chosen columns are swept, the matrix holds what adding or dropping each column would do,
so a step scores all of them at once and reads no rows.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Regressor
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer
from torchml.core.progress import Progress
from torchml.core.tensors import product
from torchml.linear.datafits.moments import Moments, moments_of
from torchml.linear.datafits.transformed_rows import Derived
from torchml.linear.estimators.base import LinearModel
from torchml.linear.estimators.fitted import LinearFits
from torchml.linear.solvers.least_squares import least_squares

_MOST_FEATURES = 2000
# Shares of a column's variance, and of the target's, that are too small to tell from rounding.
_DEPENDENT, _EXACT = 1e-10, 1e-12


class _Sweeper:
    """The products (F, D + 1, D + 1) of all rows, and of any inner training folds after them."""

    def __init__(self, rows: Rows, folds: int, centre: bool) -> None:
        if folds:
            places = torch.arange(len(rows), device=rows.target.device).tensor_split(folds)
            parts = [moments_of(rows.part(own)) for own in places]
            trained = [reduce(Moments.__add__, parts[:f] + parts[f + 1 :]) for f in range(folds)]
            rows.remember("moments", lambda: trained[0] + parts[0])
        whole = moments_of(rows)
        _, unit, products = whole.standardised(rows.width + 1, centre)
        self.matrix, self.held_out = products[None], products[None][:0]
        if folds:
            origins = torch.stack([own.mean * centre for own in trained])
            fitted, self.held_out = (_about(own, origins, unit) for own in (trained, parts))
            self.matrix = torch.cat([self.matrix, fitted])
        self.variance = float(unit[-1] ** 2)
        self.is_in = torch.zeros_like(unit, dtype=torch.bool)[:-1]
        self.is_swept = self.is_in.repeat(len(self.matrix), 1)  # a fold may find a column constant

    def _pivots(self) -> tuple[Tensor, Tensor]:
        """The inverse pivots (F, D), zero where a change would do nothing, and where it would."""
        diagonal = self.matrix.diagonal(dim1=1, dim2=2)[:, :-1]
        acts = self.is_swept | (~self.is_in & (diagonal > _DEPENDENT))
        return diagonal.reciprocal().where(acts, 0), acts

    def flip(self, column: int) -> None:
        """Take the column in, or out."""
        inverse, acts = (own[:, column, None] for own in self._pivots())
        line = self.matrix[:, column].clone()
        self.matrix.addcmul_(line[..., None], (line * inverse)[:, None], value=-1)
        swept = (line * inverse.abs()).where(acts, line)
        swept[:, column] = (-inverse).where(acts, line[:, column, None])[:, 0]
        self.matrix[:, column], self.matrix[:, :, column] = swept, swept
        self.is_swept[:, column] ^= acts[:, 0]
        self.is_in[column] ^= True

    def errors(self) -> tuple[Tensor, Tensor]:
        """The mean squared error (D + 1,) after each flip and, last, as it is; and which act."""
        (inverse, acts), cross = self._pivots(), self.matrix[:, -1, :-1]
        if not len(self.held_out):
            now, changes = self.matrix[:, -1, -1:], -(cross**2) * inverse
        else:
            # A flip moves the coefficients by ``length`` along its column of ``moves``.
            chosen, length = self.is_in.nonzero()[:, 0], (cross * inverse)[1:]
            moves = self.matrix[1:, chosen] * self.is_swept[1:, chosen, None]
            mixed, within = self.held_out[:, chosen], self.held_out[:, chosen[:, None], chosen]
            own = torch.nn.functional.pad(~self.is_in, (0, 1), value=True)
            moved = product(within, moves)
            squares = self.held_out.diagonal(dim1=1, dim2=2) * own
            squares = squares + (moves * (moved - 2 * mixed * own)).sum(1)
            shared = (self.held_out[:, -1] - (mixed * moves[..., -1:]).sum(1)) * own
            shared += (moves * (moved - mixed)[..., -1:]).sum(1)
            now, changes = squares[:, -1:], length * (length * squares[:, :-1] - 2 * shared[:, :-1])
        return torch.cat([now + changes, now], dim=1).mean(0).clamp(min=_EXACT), acts[0]


def _about(moments: list[Moments], origins: Tensor, unit: Tensor) -> Tensor:
    apart = torch.stack([own.mean for own in moments]) - origins
    products = torch.stack([own.scatter / own.weight for own in moments])
    return (products + apart[..., None] * apart[:, None]) / unit / unit[:, None]


class StepwiseRegression(Regressor, LinearModel):
    """Least squares on the features that a stepwise search keeps.

    Each step makes the one change that most lowers the criterion, until none does.

    Parameters
    ----------
    direction : "forward", "backward" or "both"
        "forward" adds to an empty model, "both" may also drop from it, and "backward" drops from
        the full one.
    criterion : "aic", "bic" or "cv"
        "cv" is the mean squared error on ``cv`` blocks of neighbouring rows.
    max_features : int, optional

    Attributes
    ----------
    support_ : array of bool
        The features kept. ``coef_`` is zero for the rest.
    history_ : DataFrame
        The start and each step: ``action``, ``feature`` and the ``criterion`` after it.

    Examples
    --------
    >>> X = [[1, 5], [2, 3], [3, 8], [4, 1], [5, 6], [6, 2]]
    >>> StepwiseRegression().fit(X, [2, 4, 6, 8, 10, 12]).support_
    array([ True, False])
    """

    _takes_sparse = False
    direction: str
    criterion: str
    cv: int
    max_features: int | None

    def __init__(
        self,
        direction: str = "both",
        *,
        criterion: str = "aic",
        cv: int = 5,
        max_features: int | None = None,
        fit_intercept: bool = True,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("direction", self.direction, ("forward", "backward", "both"))
        check_choice("criterion", self.criterion, ("aic", "bic", "cv"))
        check_integer("cv", self.cv, 2)
        if self.max_features is not None:
            check_integer("max_features", self.max_features, 1)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> LinearFits:
        found = []
        for rows in folds:
            found.append(self._refit(rows, *self._search(rows)))
            progress(len(found) / len(folds))
        return LinearFits.of_single_fits(found, len(candidates))

    def _search(self, rows: Rows) -> tuple[Tensor, list[tuple[str, int | None, float]]]:
        count, width, folds = len(rows), rows.width, self.cv * (self.criterion == "cv")
        room = count - self.fit_intercept - 1  # an exact fit would win by any criterion
        if width > _MOST_FEATURES:
            raise InputError(
                f"X has {width:,} features, and the limit is {_MOST_FEATURES:,}. Use Lasso."
            )
        if folds > count:
            raise InputError(f"cv is {folds}, but there are only n_samples={count} rows.")
        if self.direction == "backward" and width > room:
            raise InputError(
                f"A backward search needs more rows than features, but n_samples={count} and there "
                f"are {width}. Use direction='forward'."
            )
        sweeper = _Sweeper(rows, folds, self.fit_intercept)
        most = min(room, self.max_features or room)
        for column in range(width) if self.direction == "backward" else ():
            if sweeper.matrix[0, column, column] > _DEPENDENT:
                sweeper.flip(column)
        history: list[tuple[str, int | None, float]] = []
        while True:
            (errors, acts), is_in = sweeper.errors(), sweeper.is_in
            size = int(is_in.sum())
            sizes = torch.nn.functional.pad(1 - 2 * is_in.double(), (0, 1)) + size
            scores = self._criterion(errors * sweeper.variance, sizes, rows)
            may_add = self.direction != "backward" and size < most
            allowed = acts & torch.where(is_in, self.direction != "forward", may_add)
            best, place = scores[:-1].where(allowed, torch.inf).min(0)
            now, gain, column = float(scores[-1]), float(scores[-1] - best), int(place)
            history = history or [("start", None, now)]
            # Of equally good models the smaller is kept, which also rules out going in circles.
            least = 1e-9 * (now if folds else 1) * (-0.5 if is_in[column] else 1)
            if not (gain > least or size > max(0, most)):
                return is_in, history
            history.append(("drop" if is_in[column] else "add", column, float(best)))
            sweeper.flip(column)

    def _criterion(self, errors: Tensor, sizes: Tensor, rows: Rows) -> Tensor:
        if self.criterion == "cv":
            return errors
        deviance = len(rows) * ((2 * math.pi * errors).log() + 1)
        deviance -= rows.remember(
            "log weights", lambda: (rows.weights / rows.weights.mean()).log().sum()
        )
        cost = 2 if self.criterion == "aic" else math.log(len(rows))
        return deviance + cost * (sizes + self.fit_intercept)

    def _refit(
        self, rows: Rows, is_in: Tensor, history: list[tuple[str, int | None, float]]
    ) -> tuple[Tensor, Tensor, int, dict[str, Any]]:
        """Sweeps gather rounding, so the coefficients come from the rows."""
        places = torch.nn.functional.pad(is_in, (0, 1), value=True).nonzero()[:, 0]
        chosen, moments = places[:-1], moments_of(rows)
        coef = moments.mean.new_zeros(1, rows.width)
        intercept = moments.mean[-1:] * self.fit_intercept
        if len(chosen):
            own = Derived.of(rows, partial(torch.index_select, dim=1, index=chosen), len(chosen))
            own.remember("moments", partial(moments.among, places))
            found = least_squares(own, self.fit_intercept)
            coef[:, chosen], intercept = found.coef, found.intercept
        names = [column.name for column in rows.columns] or [f"x{p}" for p in range(rows.width)]
        steps = [(action, "" if at is None else names[at], score) for action, at, score in history]
        frame = pd.DataFrame(steps, columns=["action", "feature", "criterion"])
        return coef, intercept, len(history) - 1, {"support_": is_in, "history_": frame}
