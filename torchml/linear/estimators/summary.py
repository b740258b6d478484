"""The standard errors of least squares, and the table of Student's t that follows from them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from torchml.base.estimators.state import fitted_state
from torchml.core.devices import CPU
from torchml.core.errors import InputError, check_number
from torchml.core.tensors import to_numpy
from torchml.linear.estimators.fitted import LinearState


@fitted_state
class LeastSquaresState(LinearState):
    """A fit by ordinary least squares, which knows its standard errors."""

    standard_errors: Any  # (K, 1 + D) the intercept's first; NaN where the data settle no value
    degrees_of_freedom: int

    def summary(self, has_intercept: bool, level: float) -> pd.DataFrame:
        """A row for each term, or for each target and term, with intervals at ``level``."""
        check_number("level", level, 0, 1, "()")
        if (dof := self.degrees_of_freedom) < 1:
            raise InputError("summary() needs more rows than the model has coefficients.")
        first, errors = 0 if has_intercept else 1, to_numpy(self.standard_errors)
        coef, intercept = (to_numpy(part[0]) for part in self.parameters(CPU))
        estimates = np.column_stack([intercept, coef])
        index = pd.Index(["intercept", *(column.name for column in self.columns)][first:])
        if len(errors) > 1:
            index = pd.MultiIndex.from_product(
                [range(len(errors)), index], names=["target", "term"]
            )
        table = pd.DataFrame(
            {"coef": estimates[:, first:].ravel(), "std_err": errors[:, first:].ravel()}, index
        )
        t = table.coef / table.std_err
        margin = table.std_err * special.stdtrit(dof, (1 + level) / 2)
        p_value = 2 * special.stdtr(dof, -t.abs())
        return table.assign(
            t=t, p_value=p_value, ci_low=table.coef - margin, ci_high=table.coef + margin
        )
