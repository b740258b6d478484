"""The data term of ordered classes: one row of coefficients, and then the thresholds."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core.tensors import product
from torchml.linear.datafits.dense import SummedTerm
from torchml.linear.datafits.design import design_of
from torchml.linear.datafits.groups import Group
from torchml.losses import CumulativeLogitLoss


class ThresholdTerm(SummedTerm):
    """A row's two log odds are linear in its features and its class, with weights that are tied."""

    def __init__(
        self,
        folds: Sequence[Rows],
        ranks: Sequence[Tensor],
        classes: int,
        twin: torch.device | None,
    ) -> None:
        width, device = max(rows.width for rows in folds), ranks[0].device
        designs = [design_of(rows, True, width, ones=False) for rows in folds]
        marks = [(own == torch.arange(classes, device=device)[:, None]).double() for own in ranks]
        below = torch.stack([m @ d.shares for m, d in zip(marks, designs, strict=True)]).cumsum(1)
        self.start = torch.nn.functional.pad(below[:, None, :-1].logit(1e-15), (width, 0))
        self.offset = torch.zeros_like(below[:, 0])
        same = torch.eye(width + classes - 1, dtype=below.dtype, device=device)
        slopes, cuts, unread = -same[:, :width], same[:, width:], 0 * same[:, :1]
        self._ties = torch.cat([slopes, cuts, unread, slopes, unread, cuts], dim=1)
        columns = [torch.cat([d.columns, m]) for m, d in zip(marks, designs, strict=True)]
        self._set_up(CumulativeLogitLoss(classes), designs, columns, ranks, twin)

    def gradient(self, groups: list[Group], weights: Tensor, exact: bool) -> Tensor:
        return super().gradient(groups, weights @ self._ties, exact) @ self._ties.T

    def evaluate(self, groups: list[Group], weights: Tensor) -> tuple[Tensor, Tensor]:
        values, gradient = super().evaluate(groups, weights @ self._ties)
        return values, gradient @ self._ties.T

    def hessians(self, fold: Tensor, weights: Tensor, rough: bool, exact: bool) -> Tensor:
        untied = super().hessians(fold, weights @ self._ties, False, exact)
        return self._ties @ untied @ self._ties.T

    def to_input_units(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (F, H, D) and thresholds (F, H, classes - 1)."""
        width = self.mean.shape[1]
        coef = weights[..., :width] / self.scale[:, None]
        return coef, weights[..., width:] + product(coef, self.mean[..., None])
