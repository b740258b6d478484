"""The coefficients of a batch of linear models, and their predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Fits
from torchml.core.devices import slices, tile_bytes
from torchml.core.sparse import Matrix, Sparse
from torchml.core.tensors import stack_padded
from torchml.linear.datafits.moments import has_gram, moments_of
from torchml.losses import Loss, SquaredLoss


def raw_scores(features: Matrix, coef: Tensor, intercept: Tensor) -> Tensor:
    """(H, K, N), of ``coef`` (H, K, D) and ``intercept`` (H, K)."""
    if isinstance(features, Sparse):
        exact = features.double()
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
    loss: Loss = field(default_factory=SquaredLoss)
    classes: int = 0
    # Further attributes, by fold and candidate.
    extras: dict[tuple[int, int], dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of_single_fits(
        cls, folds: Sequence[tuple[Tensor, Tensor, int, dict[str, Any]]], candidates: int
    ) -> "LinearFits":
        """From each fold's coefficients (K, D), intercepts (K,), steps and further attributes."""
        coefs, intercepts, steps, extras = zip(*folds, strict=True)
        parts = stack_padded(coefs), torch.stack(intercepts), coefs[0].new_tensor(steps).long()
        coef, intercept, counts = (part[:, None].repeat_interleave(candidates, 1) for part in parts)
        by_fit = {(f, h): own for f, own in enumerate(extras) for h in range(candidates)}
        return cls(coef, intercept, counts, [own.shape[1] for own in coefs], extras=by_fit)

    def predict(self, fold: int, features: Tensor) -> Tensor:
        coef = self.coef[fold, ..., : self.widths[fold]]
        return self.loss.link(raw_scores(features, coef, self.intercept[fold])).mT

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        coef = self.coef[fold, candidate, :, : self.widths[fold]]
        intercept, steps = self.intercept[fold, candidate], self.steps[fold, candidate]
        found: dict[str, Any] = {"coef_": coef, "intercept_": intercept}
        found["n_iter_"] = steps[None] if self.classes else int(steps)
        if not self.classes and len(coef) == 1:
            found |= {"coef_": coef[0], "intercept_": float(intercept)}
        return found | self.extras.get((fold, candidate), {})

    def squared_error(self, fold: int, rows: Rows) -> Tensor | None:
        is_summed = rows.parts and not rows.is_sparse and has_gram(len(rows), rows.width)
        if not is_summed or not isinstance(self.loss, SquaredLoss):
            return None
        return moments_of(rows).mean_squared_error(
            self.coef[fold, :, 0], self.intercept[fold, :, 0]
        )
