"""The layers that polynomial and ordinal models need as a ``torch.nn.Module``."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from torchml.base.estimators.modules import copied
from torchml.linear.estimators.polynomial_basis import Basis


class Products(nn.Module):
    """The terms of a polynomial."""

    origin: Tensor
    unit: Tensor
    factors: Tensor

    def __init__(self, basis: Basis) -> None:
        super().__init__()
        self.register_buffer("origin", copied(basis.origin))
        self.register_buffer("unit", copied(basis.unit))
        # Terms of a lower degree are filled up with a column of ones, which comes last.
        ones = (len(basis.unit),) * basis.degree
        factors = torch.tensor([(term + ones)[: basis.degree] for term in basis.terms])
        self.register_buffer("factors", factors)

    def forward(self, features: Tensor) -> Tensor:
        scaled = pad((features - self.origin) / self.unit, (0, 1), value=1)
        return scaled[..., self.factors].prod(-1)


class CumulativeLogits(nn.Module):
    """From a score to each class's log probability or, for two classes, to their log odds.

    The thresholds are kept as the first and the logarithms of their spacings, to stay in order.
    """

    ranks: Tensor

    def __init__(self, thresholds: Tensor, ranks: Tensor) -> None:
        super().__init__()
        self.first = nn.Parameter(thresholds[:1].clone())
        self.log_gaps = nn.Parameter(thresholds.diff().log())
        self.register_buffer("ranks", ranks)

    def forward(self, score: Tensor) -> Tensor:
        spacings = self.log_gaps.exp()
        margins = self.first + pad(spacings.cumsum(0), (1, 0)) - score
        logs = pad(logsigmoid(margins), (0, 1)) + pad(logsigmoid(-margins), (1, 0))
        logs = (logs + pad((-(-spacings).expm1()).log(), (1, 1)))[..., self.ranks]
        return logs.diff(dim=-1) if len(self.ranks) == 2 else logs
