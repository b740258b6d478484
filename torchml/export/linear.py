"""Linear models as parts of a graph."""

import numpy as np
import torch

from torchml.core.tensors import to_numpy
from torchml.export.graph import side_by_side
from torchml.export.outputs import Output, linked, through_layers
from torchml.export.table import Table
from torchml.linear.estimators.base import LinearModel
from torchml.linear.estimators.ordinal import OrdinalRegression
from torchml.linear.estimators.poisson import PoissonRegressor
from torchml.linear.estimators.polynomial import Basis, PolynomialRegression


def linear_output(model: LinearModel, table: Table) -> Output:
    if isinstance(model, OrdinalRegression):
        return _ordinal(model, table)
    if isinstance(model, PolynomialRegression):
        return _polynomial(model, table)
    coef = to_numpy(model.coef_).reshape(-1, len(table))
    raw = through_layers(table, [coef.T], [model.intercept_], "identity")
    return linked(raw, len(coef), model.state_.classes, isinstance(model, PoissonRegressor))


def _ordinal(model: OrdinalRegression, table: Table) -> Output:
    score, cuts = table.times(to_numpy(model.coef_)[:, None]), to_numpy(model.thresholds_)
    ranks = np.argsort(model.order_)
    upper, lower = np.r_[cuts, np.inf][ranks], np.r_[-np.inf, cuts][ranks]
    chances = (upper - score).sigmoid() * (score - lower).sigmoid() * -np.expm1(lower - upper)
    return Output(chances, len(ranks), model.classes_)


def _polynomial(model: PolynomialRegression, table: Table) -> Output:
    origin, unit, coef, intercept = map(to_numpy, model._basis)
    terms = (table.numbers() - origin) / unit
    basis = Basis(torch.tensor(origin), torch.tensor(unit), int(model.powers_.max()))
    for lower, last in map(to_numpy, basis._factors):
        terms = side_by_side([terms, terms.columns(lower) * terms.columns(last)])
    return Output(terms.times(coef.T) + intercept, len(coef))
