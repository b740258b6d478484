"""Student's t for the coefficients of least squares."""

import numpy as np
import pandas as pd
from scipy import special

from torchml.core.errors import InputError, check_number


def coefficient_table(
    names: list[str], intercept: np.ndarray, coef: np.ndarray, errors: np.ndarray, freedom: int,
    has_intercept: bool, level: float,
) -> pd.DataFrame:  # fmt: skip
    """A row for each term, or for each target and term. ``errors`` are (K, 1 + D)."""
    check_number("level", level, 0, 1, "()")
    if freedom < 1:
        raise InputError("summary() needs more rows than the model has coefficients.")
    first = 0 if has_intercept else 1
    estimates = np.column_stack([intercept.reshape(-1), coef.reshape(len(errors), -1)])
    index = pd.Index(["intercept", *names][first:])
    if len(errors) > 1:
        index = pd.MultiIndex.from_product([range(len(errors)), index], names=["target", "term"])
    table = pd.DataFrame(
        {"coef": estimates[:, first:].ravel(), "std_err": errors[:, first:].ravel()}, index
    )
    t = table.coef / table.std_err
    margin = table.std_err * special.stdtrit(freedom, (1 + level) / 2)
    p_value = 2 * special.stdtr(freedom, -t.abs())
    return table.assign(
        t=t, p_value=p_value, ci_low=table.coef - margin, ci_high=table.coef + margin
    )
