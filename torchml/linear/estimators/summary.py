"""The table of a linear model's coefficients, with their standard errors and intervals."""

import html
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from torchml.core.devices import CPU
from torchml.core.errors import InputError, check_number
from torchml.core.tensors import to_numpy
from torchml.linear.datafits.information import MAX_COVARIANCE_SIZE
from torchml.linear.estimators.fitted import LinearState

_NOTE_WIDTH, _MOST_LISTED = 96, 12  # characters in a line, and references in a note
_PENALISED = (
    "The penalty shrinks these coefficients towards zero, so the intervals and p-values are only "
    "a rough guide. To test a term, fit with no penalty."
)
_UNDETERMINED = (
    "NaN marks columns that follow from each other, such as a total and its parts. Leave one of "
    "each such set out."
)


class CoefficientTable(pd.DataFrame):
    """A data frame that shows the sentences in ``attrs["notes"]`` under its rows."""

    @property
    def _constructor(self) -> Any:
        return CoefficientTable

    def __repr__(self) -> str:
        notes = (textwrap.fill(note, _NOTE_WIDTH) for note in self.attrs.get("notes", ()))
        return "\n".join([super().__repr__(), *notes])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()  # type: ignore[misc]
        notes = (f"<p>{html.escape(note)}</p>" for note in self.attrs.get("notes", ()))
        return table and "".join([table, *notes])


def coefficient_table(state: LinearState, has_intercept: bool, level: float) -> pd.DataFrame:
    """A row for each term, or for each class or target and term, with intervals at ``level``."""
    check_number("level", level, 0, 1, "()")
    dof = state.degrees_of_freedom
    if state.standard_errors is None or (dof is not None and dof < 1):
        raise InputError(
            "This fit has no standard errors. summary() needs the default solver without "
            "positive=True, one alpha for all targets, more rows than coefficients, at most "
            f"{MAX_COVARIANCE_SIZE:,} of those, and one process. A model saved without them must "
            "be fitted again."
        )
    errors, estimates, terms = to_numpy(state.standard_errors), state.contrasts, state.terms
    if estimates is None:
        coef, intercept = (to_numpy(part[0]) for part in state.parameters(CPU))
        estimates = np.column_stack([intercept, coef])
    shown = np.setdiff1d(np.arange(0 if has_intercept else 1, len(terms)), state.references)
    index = pd.Index([terms[term] for term in shown])
    if len(errors) > 1:
        names = ["class" if state.class_count else "target", "term"]
        index = pd.MultiIndex.from_product([state.outputs[-len(errors) :], index], names=names)
    columns = {"coef": estimates[:, shown].ravel(), "std_err": errors[:, shown].ravel()}
    table = CoefficientTable(columns, index)
    statistic, upper = table["coef"] / table["std_err"], (1 + level) / 2
    if dof is None:
        name, quantile, tail = "z", special.ndtri(upper), special.ndtr(-statistic.abs())
    else:
        name, quantile, tail = (
            "t",
            special.stdtrit(dof, upper),
            special.stdtr(dof, -statistic.abs()),
        )
    margin = quantile * table["std_err"]
    table[name], table["p_value"] = statistic, 2 * tail
    table["ci_low"], table["ci_high"] = table["coef"] - margin, table["coef"] + margin
    references = [terms[term] for term in state.references]
    listed, more = ", ".join(references[:_MOST_LISTED]), len(references) - _MOST_LISTED
    listed += f" and {more:,} more in attrs['references']" if more > 0 else ""
    notes = [f"Reference levels, held at zero: {listed}."] if references else []
    if state.class_count and len(errors) > 1:
        notes.append(f"Each class is compared with the first, {state.outputs[0]!r}.")
    notes += [_UNDETERMINED] * table["std_err"].hasnans + [_PENALISED] * state.is_penalised
    table.attrs = {"references": references, "notes": notes}
    return table
