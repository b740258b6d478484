"""Exposure: the time or size over which each row's target was counted."""

from typing import Any

import numpy as np

from torchml.base.data.inputs import Target
from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy
from torchml.core.vectors import read_weights, row_label


def read_exposure(exposure: Any, rows: int) -> np.ndarray | None:
    """The ``exposure`` argument as float64 (N,). Unlike weights, it may be zero throughout."""
    if exposure is None:
        return None
    given = to_numpy(exposure)
    if given.shape in ((), (rows,)) and np.all(given == 0):
        return np.zeros(rows)
    try:
        return read_weights(exposure, rows, "exposure")
    except InputError as error:
        raise InputError(str(error).replace("Weights must", "Exposures must")) from None


def exposed_weights(weights: Any, exposure: np.ndarray | None, target: Target, y: Any) -> Any:
    """``weights``, with zero for the rows of no exposure. Those must have counted nothing."""
    if exposure is None:
        return weights
    if target.classes is not None or target.values.ndim > 1:
        raise InputError("exposure needs one numeric target, such as a count or an amount.")
    if exposure.all():
        return weights
    weights = read_weights(weights, len(exposure))
    if (wrong := (target.values != 0) & (exposure == 0) & (weights > 0)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"The count in {row_label(row, y)}, {target.values[row]:g}, has no exposure."
        )
    if not (weights := weights * (exposure > 0)).any():
        raise InputError("No row has any exposure.")
    return weights
