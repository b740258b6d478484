"""Linear models as parts of a graph."""

import numpy as np

from torchml.core.devices import CPU
from torchml.core.tensors import to_numpy
from torchml.export.graph import side_by_side
from torchml.export.outputs import Output, linked, through_layers
from torchml.export.table import Table
from torchml.linear.estimators.base import LinearModel
from torchml.linear.estimators.glm import has_log_link
from torchml.linear.estimators.ordinal import OrdinalState
from torchml.linear.estimators.polynomial import PolynomialState


def linear_output(model: LinearModel, table: Table) -> Output:
    """The predictions of a fitted linear ``model`` on the features in ``table``."""
    state = model.state_
    if isinstance(state, OrdinalState):
        return _ordinal(state, table)
    if isinstance(state, PolynomialState):
        return _polynomial(state, table)
    coef = to_numpy(state.coef).reshape(-1, len(table))
    raw = through_layers(table, [coef.T], [state.intercept], "identity")
    return linked(raw, len(coef), state.classes, has_log_link(model))


def _ordinal(state: OrdinalState, table: Table) -> Output:
    score, thresholds = table.times(to_numpy(state.coef)[:, None]), to_numpy(state.thresholds)
    upper, lower = np.r_[thresholds, np.inf][state.ranks], np.r_[-np.inf, thresholds][state.ranks]
    between = (upper - score).sigmoid() * (score - lower).sigmoid() * -np.expm1(lower - upper)
    return Output(between, state.class_count, state.classes)


def _polynomial(state: PolynomialState, table: Table) -> Output:
    terms = (table.numbers() - to_numpy(state.origin)) / to_numpy(state.unit)
    for lower, last in map(to_numpy, state.basis(CPU).factors):
        terms = side_by_side([terms, terms.columns(lower) * terms.columns(last)])
    coef, intercept = to_numpy(state.basis_coef), to_numpy(state.basis_intercept)
    return Output(terms.times(coef.T) + intercept, len(coef))
