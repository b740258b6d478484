"""What the linear estimators share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Classifier, Model
from torchml.core import processes
from torchml.core.devices import device_name, float32_device, streamed_if_large
from torchml.core.errors import check_choice, check_integer, check_number
from torchml.core.progress import Progress
from torchml.core.tensors import to_tensor
from torchml.core.warnings import warn
from torchml.linear.datafits.dense import GramTerm, RowTerm, Term
from torchml.linear.datafits.moments import has_gram
from torchml.linear.datafits.sparse import SparseTerm, dense_if_small
from torchml.linear.estimators.fitted import LinearFits, raw_scores
from torchml.linear.solvers.dispatch import Solution, solve
from torchml.losses import Loss, SquaredLoss, default_loss

TOL, MAX_ITER = 1e-9, 10_000


class LinearModel(Model):
    _takes_sparse = True
    # The share of the loss at the start by which a fit may also end above its minimum.
    _slack = 0.0

    fit_intercept: bool
    coef_: Any
    intercept_: Any

    def to_module(self) -> torch.nn.Module:
        """A trainable copy that gives what ``predict`` does or, for classes, logits."""
        from torchml.linear.estimators.modules import module_of  # which imports the subclasses

        return module_of(self)

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        """The L1 and L2 strengths beside the mean loss."""
        return 0.0, 0.0

    def _loss(self, classes: int) -> Loss:
        return default_loss(classes)

    def _limits(self) -> tuple[float, int]:
        return getattr(self, "tol", TOL), getattr(self, "max_iter", MAX_ITER)

    def _check_options(self) -> None:
        for name in ("fit_intercept", "positive"):
            check_choice(name, getattr(self, name, True), (True, False))
        check_number("tol", self._limits()[0], 0)
        check_integer("max_iter", self._limits()[1], 1)

    def _placement(self, X: Any) -> AbstractContextManager[None]:
        return streamed_if_large(self.device, lambda: self._least_bytes(X))

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return 128 * (width + 1) * outputs

    def _fold_bytes(self, rows: int, width: int) -> int:
        if isinstance(self._loss(2 if isinstance(self, Classifier) else 0), SquaredLoss):
            return 8 * width * (4 * width if has_gram(rows, width) else rows)
        # Away from the CPU, all folds are copied into one tensor, and perhaps into float32.
        return (8 if device_name(self.device) == "cpu" else 20) * rows * (width + 1)

    def _term(self, folds: Sequence[Rows], loss: Loss) -> Term:
        folds = dense_if_small(folds)
        if folds[0].is_sparse:
            return SparseTerm(folds, loss, self.fit_intercept)
        if not isinstance(loss, SquaredLoss):
            is_held = processes.count() == 1 and not folds[0].is_chunked
            twin = float32_device(self.device) if is_held else None
            return RowTerm(folds, loss, self.fit_intercept, twin)
        if has_gram(min(rows.count for rows in folds), max(rows.width for rows in folds)):
            return GramTerm(folds, self.fit_intercept)
        return RowTerm(folds, loss, self.fit_intercept)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> Any:
        loss = self._loss(classes)
        term = self._term(folds, loss)
        solution = self._solve(term, strengths_of(folds, candidates), progress)
        coef, intercept = term.to_input_units(solution.weights.unflatten(0, (len(folds), -1)))
        if classes > 2:
            intercept = intercept - intercept.mean(-1, keepdim=True)
        widths, steps = [rows.width for rows in folds], solution.steps.view(len(folds), -1)
        return LinearFits(coef, intercept, steps, widths, loss, classes)

    def _solve(self, term: Term, strengths: Tensor, progress: Progress) -> Solution:
        term.floor = term.floor + self._slack * term.null
        positive = getattr(self, "positive", False)
        solution = solve(
            term, strengths[..., 0], strengths[..., 1], *self._limits(), progress, positive
        )
        steps = f"did not converge{{}} after {int(solution.steps.max())} steps"
        self._warn(~solution.converged, f"{steps}. Raise max_iter or tol, or the penalty.")
        return solution

    def _warn(self, failed: Tensor, message: str) -> None:
        """``message`` has a place for how many fits of a batch ``failed``."""
        if failures := int(failed.sum()):
            which = f" in {failures} of {failed.numel()} fits" if failed.numel() > 1 else ""
            warn(f"{type(self).__name__} {message.format(which)}", ConvergenceWarning)

    def _parameters(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The coefficients (1, K, D) and intercepts (1, K), beside ``features``."""
        coef, intercept = (
            to_tensor(values, features.device, torch.float64)
            for values in (self.coef_, self.intercept_)
        )
        return coef.reshape(1, -1, features.shape[1]), intercept.reshape(1, -1)

    def _raw(self, features: Tensor) -> Tensor:
        return raw_scores(features, *self._parameters(features))[0]

    def _predict(self, features: Tensor) -> Tensor:
        return self._loss(self._class_count()).link(self._raw(features)).T


def strengths_of(folds: Sequence[Rows], candidates: Sequence[LinearModel]) -> Tensor:
    """The L1 and L2 strengths (F, H, 2)."""
    totals = torch.stack([rows.total_weight for rows in folds])
    return totals.new_tensor([[m._strengths(own) for m in candidates] for own in totals.tolist()])
