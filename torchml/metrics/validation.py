"""Checking a metric's arguments, and returning its result in their kind."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError, check_integer, check_number
from torchml.core.tensors import moved, to_numpy, to_tensor
from torchml.core.vectors import as_vector, read_weights
from torchml.core.warnings import warn


def numbers(name: str, values: Any, device: torch.device) -> Tensor:
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        parts = [numbers(name, own, device) for own in values]
        if len({part.shape for part in parts}) > 1:
            raise InputError(f"The tensors in {name} differ in shape.")
        return torch.stack(parts)
    try:
        if not isinstance(values, Tensor):
            values = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error
    return to_tensor(values, device, torch.float64)


def number(name: str, value: Any, low: float, high: float = math.inf, ends: str = "[)") -> float:
    """An option as a float, since ``image.max()`` is a tensor, or an integer that overflows."""
    if isinstance(value, Tensor | np.ndarray) and not value.ndim:
        value = value.item()
    check_number(name, value, low, high, ends)
    return float(value)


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


def batch_shape(names: tuple[str, str], truth: Tensor, prediction: Tensor) -> torch.Size:
    """The leading axes of ``prediction``, whose other axes must be those of ``truth``."""
    extra = prediction.ndim - truth.ndim
    if extra < 0 or prediction.shape[extra:] != truth.shape:
        raise InputError(
            f"{names[0]} has shape {tuple(truth.shape)}, so {names[1]} must have that shape, or "
            f"end with it for a batch, not {tuple(prediction.shape)}."
        )
    if not truth.numel():
        raise InputError(f"{names[0]} is empty.")
    return prediction.shape[:extra]


def image_pair(names: tuple[str, str], first: Any, second: Any, axes: int) -> tuple[Tensor, Tensor]:
    device = device_of(second, first)
    truth, test = numbers(names[0], first, device), numbers(names[1], second, device)
    batch_shape(names, truth, test)
    if not truth.ndim:
        raise InputError(f"{names[0]} must be an image, not one number.")
    check_integer("batch_axes", axes, 0, truth.ndim - 1)
    return truth, test


def are_distributions(values: Tensor) -> bool:
    """Whether the last axis holds probabilities, to the precision of 16-bit numbers."""
    return not ((values < 0).any() | ((values.sum(-1) - 1).abs() > 0.02).any())


def weights_like(sample_weight: Any, truth: Tensor) -> Tensor:
    """A weight for each entry of ``truth``, flattened."""
    if sample_weight is not None:
        sample_weight = numbers("sample_weight", sample_weight, truth.device)
        if sample_weight.shape != truth.shape:
            raise InputError(
                f"sample_weight must have the shape of y_true, {tuple(truth.shape)}, not "
                f"{tuple(sample_weight.shape)}."
            )
        sample_weight = sample_weight.flatten()
    return weights_for(sample_weight, truth.flatten())


def weights_for(sample_weight: Any, truth: Tensor) -> Tensor:
    if sample_weight is None:
        return torch.ones(len(truth), dtype=torch.float64, device=truth.device)
    if isinstance(sample_weight, Tensor):  # one that is sound need not leave its device
        weights = to_tensor(as_vector("sample_weight", sample_weight, len(truth)), truth.device)
        if (weights.isfinite() & (weights >= 0)).all() & weights.any():
            return weights.double()
    return to_tensor(read_weights(sample_weight, len(truth)), truth.device)


def warn_undefined(where: Tensor | bool, message: str) -> None:
    """Warn if any of ``where`` is true."""
    if not (where.any() if isinstance(where, Tensor) else where):
        return
    from sklearn.exceptions import UndefinedMetricWarning  # slow to import

    warn(message, UndefinedMetricWarning)


def warn_of_nan(score: Tensor, name: str) -> Tensor:
    warn_undefined(score.isnan(), f"{name} is not defined: an input holds NaN or infinity.")
    return score


def fill_for(zero_division: Any, undefined: Tensor, reason: str) -> float:
    """The value that stands for 0 / 0, with a warning unless the user chose it."""
    if zero_division == "warn":
        warn_undefined(undefined, f"{reason}, and is set to 0. zero_division sets another value.")
        return 0.0
    if zero_division in (0, 1) or (isinstance(zero_division, Real) and math.isnan(zero_division)):
        return float(zero_division)
    raise InputError(f"zero_division must be 'warn', 0, 1 or NaN, not {zero_division!r}.")


def one_by_one(function: Callable[[Tensor], Any], batch: Tensor) -> Any:
    """``function`` of each vector of ``batch``, in nested lists, for results that do not stack."""
    return function(batch) if batch.ndim == 1 else [one_by_one(function, one) for one in batch]


def result(score: Tensor, *given: Any) -> Any:
    places = [values.device for values in given if isinstance(values, Tensor)]
    if places:
        return score if score.device in places else moved(score, places[0])
    return to_numpy(score) if score.ndim else float(score)
