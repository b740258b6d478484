"""Linear models as ``torch.nn.Module``s."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from torchml.base.estimators.modules import Exp, Layers, copied, linear_layer
from torchml.core.tensors import to_numpy
from torchml.linear.estimators.base import LinearModel
from torchml.linear.estimators.ordinal import OrdinalRegression
from torchml.linear.estimators.poisson import PoissonRegressor
from torchml.linear.estimators.polynomial import Basis, PolynomialRegression


def module_of(model: LinearModel) -> nn.Module:
    model._check_fitted()
    if isinstance(model, OrdinalRegression):
        chances = CumulativeLogits(copied(model.thresholds_), copied(np.argsort(model.order_)))
        return Layers(linear_layer(model.coef_[None]), chances, is_vector=len(model.classes_) == 2)
    if isinstance(model, PolynomialRegression):
        origin, unit, coef, intercept = map(copied, model._basis)
        terms = Products(Basis(origin, unit, int(model.powers_.max())))
        return Layers(terms, linear_layer(coef, intercept), is_vector=len(coef) == 1)
    weight = np.atleast_2d(to_numpy(model.coef_))
    link = [Exp()] if isinstance(model, PoissonRegressor) else []
    return Layers(linear_layer(weight, model.intercept_), *link, is_vector=len(weight) == 1)


class Products(nn.Module):
    """The terms of a polynomial."""

    origin: Tensor
    unit: Tensor
    factors: Tensor

    def __init__(self, basis: Basis) -> None:
        super().__init__()
        self.register_buffer("origin", basis.origin)
        self.register_buffer("unit", basis.unit)
        # Terms of a lower degree are filled up with a column of ones, which comes last.
        ones = (len(basis.unit),) * basis.degree
        factors = torch.tensor([(term + ones)[: basis.degree] for term in basis.terms])
        self.register_buffer("factors", factors)

    def forward(self, features: Tensor) -> Tensor:
        scaled = pad((features - self.origin) / self.unit, (0, 1), value=1)
        return scaled[..., self.factors].prod(-1)


class CumulativeLogits(nn.Module):
    """From a score to each class's log probability or, for two classes, to their log odds.

    The thresholds are kept as the first and the logarithms of the gaps, so they stay in order.
    """

    ranks: Tensor

    def __init__(self, thresholds: Tensor, ranks: Tensor) -> None:
        super().__init__()
        self.first = nn.Parameter(thresholds[:1].clone())
        self.log_gaps = nn.Parameter(thresholds.diff().log())
        self.register_buffer("ranks", ranks)

    def forward(self, score: Tensor) -> Tensor:
        gaps = self.log_gaps.exp()
        margins = self.first + pad(gaps.cumsum(0), (1, 0)) - score
        logs = pad(logsigmoid(margins), (0, 1)) + pad(logsigmoid(-margins), (1, 0))
        logs = (logs + pad((-(-gaps).expm1()).log(), (1, 1)))[..., self.ranks]
        return logs.diff(dim=-1) if len(self.ranks) == 2 else logs
