"""Checking a metric's arguments, and returning its result in their kind."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core.errors import InputError
from torchml.core.tensors import moved, to_numpy, to_tensor
from torchml.core.vectors import as_vector, read_weights


def numbers(name: str, values: Any, device: torch.device) -> Tensor:
    try:
        if not isinstance(values, Tensor):
            values = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error
    return to_tensor(values, device, torch.float64)


def truth_vector(y_true: Any) -> Any:
    truth = as_vector("y_true", y_true)
    if not len(truth):
        raise InputError("y_true is empty.")
    return truth


def along_rows(name: str, values: Tensor, rows: int) -> Tensor:
    """``values`` as (..., N). A single column counts as a vector."""
    if rows > 1 and values.shape == (rows, 1):
        return values[:, 0]
    if values.shape[-1:] != (rows,):
        raise InputError(
            f"y_true has {rows} rows, so {name} must have shape ({rows},), or (..., {rows}) for "
            f"a batch, not {tuple(values.shape)}."
        )
    return values


def weights_for(sample_weight: Any, truth: Tensor) -> Tensor:
    if sample_weight is None:
        return torch.ones(len(truth), dtype=torch.float64, device=truth.device)
    if isinstance(sample_weight, Tensor):  # one that is sound need not leave its device
        weights = to_tensor(as_vector("sample_weight", sample_weight, len(truth)), truth.device)
        if (weights.isfinite() & (weights >= 0)).all() & weights.any():
            return weights.double()
    return to_tensor(read_weights(sample_weight, len(truth)), truth.device)


def result(score: Tensor, *given: Any) -> Any:
    places = [values.device for values in given if isinstance(values, Tensor)]
    if places:
        return score if score.device in places else moved(score, places[0])
    return to_numpy(score) if score.ndim else float(score)
