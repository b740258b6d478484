"""Predictions as CSV."""

from typing import Any

import numpy as np
import pandas as pd

from torchml.table.numbers import is_number

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def predictions_csv(
    prediction: np.ndarray, classes: Any, probabilities: Any, header: bool, ends: Any = None
) -> str:
    columns = prediction.T if prediction.ndim > 1 else None
    named = {} if columns is None else {f"prediction_{k}": c for k, c in enumerate(columns)}
    table = pd.DataFrame(named or {"prediction": prediction})
    if ends is not None:
        table["lower"], table["upper"] = ends.T
    if classes is not None:
        table["prediction"] = table["prediction"].map({c: _as_cell(c) for c in classes.tolist()})
        names = [f"probability_{label}" for label in classes.tolist()]
        table = table.join(pd.DataFrame(probabilities, columns=names))
    return table.to_csv(index=False, header=header, lineterminator="\n")


def _as_cell(label: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    risky = isinstance(label, str) and len(label) > 1 and label.startswith(_FORMULA_STARTS)
    return f"'{label}" if risky and not is_number(label) else label
