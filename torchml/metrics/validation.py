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
from torchml.core.tensors import moved, to_numpy, to_tensor, unmasked
from torchml.core.vectors import as_vector, read_weights
from torchml.core.warnings import warn

_SUM_TOLERANCE = 0.02  # how far from 1 probabilities in 16-bit floats may add up


def as_float_tensor(name: str, values: Any, device: torch.device) -> Tensor:
    """``values`` as a float64 tensor on ``device``. A list of tensors is stacked."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        parts = [as_float_tensor(name, part, device) for part in values]
        if len({part.shape for part in parts}) > 1:
            raise InputError(f"The tensors in {name} differ in shape.")
        return torch.stack(parts)
    try:
        if not isinstance(values, Tensor):
            values = np.asarray(unmasked(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error
    return to_tensor(values, device, torch.float64)


def as_float_option(
    name: str, value: Any, low: float, high: float = math.inf, ends: str = "[)"
) -> float:
    """An option as a float, since ``image.max()`` is a tensor, or an integer that overflows."""
    if isinstance(value, Tensor | np.ndarray) and not value.ndim:
        value = value.item()
    check_number(name, value, low, high, ends)
    return float(value)


def as_tweedie_power(power: Any) -> float:
    """The power of a Tweedie distribution: 0 or less, or 1 or more."""
    power = as_float_option("power", power, -math.inf, ends="()")
    if 0 < power < 1:
        raise InputError(
            f"No Tweedie distribution has a power between 0 and 1, such as {power:g}. Use 0 for "
            "normal errors, 1 for counts, 2 for amounts, or 1.5 for amounts that are often zero."
        )
    return power


def truth_vector(y_true: Any) -> Any:
    """``y_true`` as a vector of one or more values, of any type."""
    truth = as_vector("y_true", y_true)
    if not len(truth):
        raise InputError("y_true is empty.")
    return truth


def with_rows_last(name: str, values: Tensor, rows: int) -> Tensor:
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
    """The true and the predicted images, whose first ``axes`` axes count separate images."""
    device = device_of(second, first)
    truth, test = (
        as_float_tensor(names[0], first, device),
        as_float_tensor(names[1], second, device),
    )
    batch_shape(names, truth, test)
    if not truth.ndim:
        raise InputError(f"{names[0]} must be an image, not one number.")
    check_integer("batch_axes", axes, 0, truth.ndim - 1)
    return truth, test


def are_distributions(values: Tensor) -> bool:
    """Whether the last axis holds probabilities that add up to 1."""
    return not ((values < 0).any() | ((values.sum(-1) - 1).abs() > _SUM_TOLERANCE).any())


def element_weights(sample_weight: Any, truth: Tensor) -> Tensor:
    """A weight for each entry of ``truth``, flattened."""
    if sample_weight is not None:
        sample_weight = as_float_tensor("sample_weight", sample_weight, truth.device)
        if sample_weight.shape != truth.shape:
            raise InputError(
                f"sample_weight must have the shape of y_true, {tuple(truth.shape)}, not "
                f"{tuple(sample_weight.shape)}."
            )
        sample_weight = sample_weight.flatten()
    return row_weights(sample_weight, truth.flatten())


def row_weights(sample_weight: Any, truth: Tensor) -> Tensor:
    """The checked weight (N,) of each row of ``truth``; ones if none are given."""
    if sample_weight is None:
        return torch.ones(len(truth), dtype=torch.float64, device=truth.device)
    if isinstance(sample_weight, Tensor):  # one that is valid need not leave its device
        weights = to_tensor(as_vector("sample_weight", sample_weight, len(truth)), truth.device)
        if (weights.isfinite() & (weights >= 0)).all() & weights.any():
            return weights.double()
    return to_tensor(read_weights(sample_weight, len(truth)), truth.device)


def warn_undefined(where: Tensor | bool, message: str) -> None:
    """Give an ``UndefinedMetricWarning`` if any of ``where`` is true."""
    if not (where.any() if isinstance(where, Tensor) else where):
        return
    from sklearn.exceptions import UndefinedMetricWarning  # slow to import

    warn(message, UndefinedMetricWarning)


def warn_of_nan(score: Tensor, name: str) -> Tensor:
    """Return ``score``, with a warning if any of it is NaN."""
    warn_undefined(score.isnan(), f"{name} is not defined: an input holds NaN or infinity.")
    return score


def zero_division_value(zero_division: Any, undefined: Tensor, reason: str) -> float:
    """The value that stands for 0 / 0, with a warning unless the user chose it."""
    if zero_division == "warn":
        warn_undefined(undefined, f"{reason}, and is set to 0. zero_division sets another value.")
        return 0.0
    if zero_division in (0, 1) or (isinstance(zero_division, Real) and math.isnan(zero_division)):
        return float(zero_division)
    raise InputError(f"zero_division must be 'warn', 0, 1 or NaN, not {zero_division!r}.")


def map_over_batch(function: Callable[[Tensor], Any], batch: Tensor) -> Any:
    """``function`` of each vector of ``batch``, in nested lists, for results that do not stack."""
    return function(batch) if batch.ndim == 1 else [map_over_batch(function, one) for one in batch]


def as_result(score: Tensor, *given: Any) -> Any:
    """``score`` as a tensor if any input was one, and else as an array or a float."""
    devices = [values.device for values in given if isinstance(values, Tensor)]
    if devices:
        return score if score.device in devices else moved(score, devices[0])
    return to_numpy(score) if score.ndim else float(score)
