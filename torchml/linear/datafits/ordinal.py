"""The datafit of ordered classes: one row of coefficients, and then the thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core.tensors import product, running_sum, to_numpy
from torchml.linear.covariance import Covariance, to_input_units
from torchml.linear.datafits.dense import SummedDatafit
from torchml.linear.datafits.design import design_of
from torchml.linear.datafits.groups import Group
from torchml.linear.datafits.information import MAX_COVARIANCE_SIZE
from torchml.losses import CumulativeLogitLoss


class OrdinalDatafit(SummedDatafit):
    """The cumulative logit loss.

    A row's two log odds are linear in its features and its one-hot class, with tied weights.
    """

    def __init__(
        self,
        folds: Sequence[Rows],
        ranks: Sequence[Tensor],
        classes: int,
        float32_device: torch.device | None,
    ) -> None:
        width, device = max(rows.width for rows in folds), ranks[0].device
        designs = [design_of(rows, True, width, ones=False) for rows in folds]
        one_hot = [
            (rank == torch.arange(classes, device=device)[:, None]).double() for rank in ranks
        ]
        shares = [m @ d.row_weights for m, d in zip(one_hot, designs, strict=True)]
        cumulative = running_sum(torch.stack(shares))
        self.start = torch.nn.functional.pad(cumulative[:, None, :-1].logit(1e-15), (width, 0))
        self.offset = torch.zeros_like(cumulative[:, 0])
        identity = torch.eye(width + classes - 1, dtype=cumulative.dtype, device=device)
        slopes, thresholds, unused = -identity[:, :width], identity[:, width:], 0 * identity[:, :1]
        self._ties = torch.cat([slopes, thresholds, unused, slopes, unused, thresholds], dim=1)
        columns = [torch.cat([d.columns, m]) for m, d in zip(one_hot, designs, strict=True)]
        self._set_up(CumulativeLogitLoss(classes), designs, columns, ranks, float32_device)

    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        return super().gradient(groups, weights @ self._ties, exact) @ self._ties.T

    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        values, gradient = super().evaluate(groups, weights @ self._ties)
        return values, gradient @ self._ties.T

    def hessians(self, fold: np.ndarray, weights: Tensor, approximate: bool, exact: bool) -> Tensor:
        untied = super().hessians(fold, weights @ self._ties, False, exact)
        return self._ties @ untied @ self._ties.T

    def to_input_units(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (F, H, D) and thresholds (F, H, classes - 1)."""
        width = self.mean.shape[1]
        coef = weights[..., :width] / self.scale[:, None]
        return coef, weights[..., width:] + product(coef, self.mean[..., None])


def ordinal_covariance(
    rows: Rows, ranks: Tensor, coef: Tensor, thresholds: Tensor, l2: float
) -> Covariance | None:
    """The covariance of the ``thresholds`` and then ``coef`` (D,), given each class's rank."""
    if len(coef) + len(thresholds) > min(MAX_COVARIANCE_SIZE, len(rows) - 1):
        return None
    datafit = OrdinalDatafit([rows], [ranks[rows.target.long()].double()], len(ranks), None)

    def hessian(weights: Tensor) -> np.ndarray:
        return to_numpy(datafit.hessians(np.zeros(1, int), weights, False, True)[0])

    weights = torch.cat([coef * datafit.scale[0], thresholds - coef @ datafit.mean[0]])
    mean, scale = to_numpy(datafit.mean[0]), to_numpy(datafit.scale[0])
    ridge = np.r_[l2 / scale**2, np.zeros(len(thresholds))]
    found = Covariance.of(hessian(weights[None]), ridge, lambda: hessian(datafit.start[0]))
    return found and replace(
        found.mapped(to_input_units(mean, scale, len(thresholds), sign=-1)),
        dispersion=1 / to_numpy(rows.weights.sum()[None]),
        is_penalised=l2 > 0,
    )
