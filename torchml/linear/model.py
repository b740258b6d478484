"""What the linear estimators share."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from torchml import ops
from torchml.base.model import Fits, Model
from torchml.base.rows import Rows
from torchml.core.devices import slices, tile_bytes
from torchml.core.errors import check_choice, check_integer, check_number
from torchml.core.progress import Progress
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import to_tensor
from torchml.linear.moments import moments_of
from torchml.linear.solver import MOST_SQUARED, solve
from torchml.linear.terms import Term
from torchml.losses import default_loss

TOL, MAX_ITER = 1e-9, 10_000


def predict_linear(features: Tensor, coef: Tensor, intercept: Tensor, classes: int) -> Tensor:
    """Values or probabilities (H, N, ·) of ``coef`` (H, K, D) and ``intercept`` (H, K)."""
    return default_loss(classes).link(raw_scores(features, coef, intercept)).mT


def raw_scores(features: Matrix, coef: Tensor, intercept: Tensor) -> Tensor:
    if isinstance(features, Sparse):
        exact = features.with_values(features.values.double())
        products = [ops.multiply_sparse(exact, coef.flatten(0, 1).T).T]
    else:
        tiles = slices(len(features), 8 * features.shape[1], 4 * tile_bytes(features.device))
        products = [coef.flatten(0, 1) @ features[rows].double().T for rows in tiles]
    return torch.cat(products, dim=1).unflatten(0, coef.shape[:2]).add_(intercept[..., None])


@dataclass(frozen=True)
class LinearFits(Fits):
    coef: Tensor  # (F, H, K, D)
    intercept: Tensor  # (F, H, K)
    steps: Tensor  # (F, H)
    widths: Sequence[int]
    classes: int

    def predict(self, fold: int, features: Tensor) -> Tensor:
        coef = self.coef[fold, ..., : self.widths[fold]]
        return predict_linear(features, coef, self.intercept[fold], self.classes)

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        coef = self.coef[fold, candidate, :, : self.widths[fold]]
        intercept, steps = self.intercept[fold, candidate], self.steps[fold, candidate]
        if self.classes:
            return {"coef_": coef, "intercept_": intercept, "n_iter_": steps[None]}
        return {"coef_": coef[0], "intercept_": float(intercept), "n_iter_": int(steps)}

    def squared_error(self, fold: int, rows: Rows) -> Tensor | None:
        if self.classes or rows.is_sparse or not rows.parts or not has_gram(len(rows), rows.width):
            return None
        return moments_of(rows).mean_squared_error(
            self.coef[fold, :, 0], self.intercept[fold, :, 0]
        )


def has_gram(rows: int, width: int) -> bool:
    """Whether a Gram matrix is cheaper to work with than the rows."""
    return width <= min(2 * rows, MOST_SQUARED)


class LinearModel(Model):
    _takes_sparse = True

    fit_intercept: bool
    tol: float
    max_iter: int
    coef_: Any
    intercept_: Any

    @abstractmethod
    def _strengths(self, total_weight: float) -> tuple[float, float]:
        """The L1 and L2 strengths beside the mean loss."""

    def _check_options(self) -> None:
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        check_number("tol", self.tol, 0)
        check_integer("max_iter", self.max_iter, 1)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return 128 * (width + 1) * outputs

    def _solve(
        self,
        term: Term,
        folds: Sequence[Rows],
        candidates: Sequence["LinearModel"],
        classes: int,
        progress: Progress,
    ) -> LinearFits:
        totals = torch.stack([rows.weights.sum() for rows in folds]).tolist()
        strengths = [[model._strengths(total) for model in candidates] for total in totals]
        l1, l2 = term.mean.new_tensor(strengths).unbind(2)
        limits = getattr(self, "tol", TOL), getattr(self, "max_iter", MAX_ITER)
        solution = solve(term, l1, l2, *limits, progress)
        if failures := int((~solution.converged).sum()):
            which = f" in {failures} of {l1.numel()} fits" if l1.numel() > 1 else ""
            warnings.warn(
                f"{type(self).__name__} did not converge{which} after "
                f"{int(solution.steps.max())} steps. Raise max_iter or tol, or the penalty.",
                ConvergenceWarning,
                stacklevel=5,
            )
        coef, intercept = term.to_input_units(solution.weights.unflatten(0, l1.shape))
        if classes > 2:
            intercept = intercept - intercept.mean(-1, keepdim=True)
        widths = [rows.width for rows in folds]
        return LinearFits(coef, intercept, solution.steps.view(l1.shape), widths, classes)

    def _parameters(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The coefficients (1, K, D) and intercepts (1, K), beside ``features``."""
        coef, intercept = (
            to_tensor(values, features.device, torch.float64)
            for values in (self.coef_, self.intercept_)
        )
        return coef.reshape(1, -1, features.shape[1]), intercept.reshape(1, -1)

    def _predict(self, features: Tensor) -> Tensor:
        return predict_linear(features, *self._parameters(features), self._class_count())[0]
