"""How near an image is to the true one."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core.devices import slices, tile_bytes
from torchml.core.errors import InputError, check_integer
from torchml.metrics.validation import (
    as_float_option,
    as_result,
    image_pair,
    warn_of_nan,
    warn_undefined,
)

_DATA_RANGES = {"bool": 1, "uint8": 255, "int8": 255, "uint16": 65535, "int16": 65535}
_GAUSSIAN_REACH = 3.5  # in standard deviations, as in scikit-image
_DEFAULT_WINDOW = 7


def peak_signal_noise_ratio(
    image_true: Any, image_test: Any, *, data_range: float | None = None, batch_axes: int = 0
) -> Any:
    """``10 * log10(data_range ** 2 / mean squared error)``, in decibels. Higher is better.

    It has no upper limit: equal images score infinity, with a warning. Use it for the fidelity of
    single pixels after compression or denoising.

    Parameters
    ----------
    image_true : array-like
        The true image, in any shape.
    image_test : array-like
        The image to judge, shaped like ``image_true``. Further leading axes are a batch.
    data_range : float, default=None
        The span of possible values. By default, that of 8-bit or 16-bit integers, or 2 for floats
        from -1 to 1. For an image without negative values it starts at 0.
    batch_axes : int, default=0
        How many leading axes of the true image count separate images, each with its own score.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each image in the batch.

    Examples
    --------
    >>> peak_signal_noise_ratio([[0, 0], [0, 0]], [[1, 1], [1, 1]], data_range=100)
    40.0
    """
    truth, test = image_pair(("image_true", "image_test"), image_true, image_test, batch_axes)
    first_axis = batch_axes - truth.ndim
    peak: Any
    if data_range is None:
        dtype = _pixel_type(image_true, image_test)
        in_unit = "float" in dtype and not (truth.abs() > 1).any()
        span = 2 if in_unit else _data_range(dtype)
        top = span // 2 if in_unit or dtype.startswith("int") else span
        peak = top + (span - top) * (truth.flatten(first_axis).amin(-1) < 0).double()
    else:
        peak = as_float_option("data_range", data_range, 0, ends="()")
    error = (test - truth).square_().flatten(first_axis).mean(-1)
    warn_undefined(error == 0, "PSNR is infinite for equal images.")
    return as_result(warn_of_nan(10 * (peak**2 / error).log10(), "PSNR"), image_true, image_test)


def structural_similarity(
    im1: Any,
    im2: Any,
    *,
    data_range: float | None = None,
    win_size: int | None = None,
    channel_axis: int | None = None,
    gaussian_weights: bool = False,
    sigma: float = 1.5,
    use_sample_covariance: bool = True,
    K1: float = 0.01,
    K2: float = 0.03,
    batch_axes: int = 0,
) -> Any:
    """The mean over windows of ``(2 m1 m2 + C1) (2 cov + C2) / ((m1² + m2² + C1) (v1 + v2 + C2))``.

    ``m`` and ``v`` are a window's means and variances, and ``C = (K * data_range) ** 2``. It runs
    from -1 to 1 (equal images). Use it when local structure matters more than single pixels.

    Parameters
    ----------
    im1 : array-like
        The true image, in any shape.
    im2 : array-like
        The image to judge, shaped like ``im1``. Further leading axes are a batch.
    data_range : float, default=None
        The span of possible values. Only 8-bit and 16-bit integers have a default.
    win_size : int, default=None
        The odd side of a uniform window; 7 by default.
    channel_axis : int, default=None
        The axis of ``im1`` that holds colours, which are scored apart and averaged.
    gaussian_weights : bool, default=False
        Use a Gaussian window, which reaches 3.5 ``sigma`` each way.
    sigma : float, default=1.5
        The standard deviation of the Gaussian window, in pixels.
    use_sample_covariance : bool, default=True
        Divide by one less than the pixels in a window.
    K1 : float, default=0.01
        Sets ``C1``, which keeps the ratio of the means stable in dark windows.
    K2 : float, default=0.03
        Sets ``C2``, which keeps the ratio of the variances stable in flat windows.
    batch_axes : int, default=0
        How many leading axes of the true image count separate images, each with its own score.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each image in the batch.

    Examples
    --------
    >>> image = np.arange(64, dtype=np.uint8).reshape(8, 8)
    >>> structural_similarity(image, np.stack([image, image.T])).round(2)
    array([1.  , 0.32])
    """
    first, second = image_pair(("im1", "im2"), im1, im2, batch_axes)
    span = _data_range(_pixel_type(im1, im2)) if data_range is None else data_range
    span = as_float_option("data_range", span, 0, ends="()")
    stabilisers = (
        (as_float_option("K1", K1, 0) * span) ** 2,
        (as_float_option("K2", K2, 0) * span) ** 2,
    )
    window, axes = _window(win_size, gaussian_weights, sigma), first.ndim - batch_axes
    scored = second.shape[:-axes]
    if channel_axis is not None:
        check_integer("channel_axis", channel_axis, -axes, first.ndim - 1)
        from_end = channel_axis % first.ndim - first.ndim
        if from_end < -axes or axes < 2:
            raise InputError(f"channel_axis is {channel_axis}, which is no axis of an image.")
        first, second = first.movedim(from_end, -axes), second.movedim(from_end, -axes)
        axes -= 1
    sides = first.shape[-axes:]
    if min(sides) < len(window):
        raise InputError(
            f"The window of {len(window)} pixels does not fit an image of {tuple(sides)}. Set "
            "channel_axis for colours, batch_axes for a stack of images, or a smaller win_size."
        )
    pixels = len(window) ** axes
    unbias = pixels / (pixels - 1) if use_sample_covariance else 1
    first, second = first.expand_as(second).reshape(-1, *sides), second.reshape(-1, *sides)
    means = [
        _similarity(first[part], second[part], window, unbias, *stabilisers)
        for part in slices(len(first), 40 * sides.numel(), tile_bytes(first.device))
    ]
    return as_result(warn_of_nan(torch.cat(means).reshape(*scored, -1).mean(-1), "SSIM"), im1, im2)


def _pixel_type(*images: Any) -> str:
    """The type that the images share, with one name for all floats."""
    types = {str(i.dtype if isinstance(i, Tensor) else np.asarray(i).dtype) for i in images}
    names = {"floats" if "float" in name else name.removeprefix("torch.") for name in types}
    return names.pop() if len(names) == 1 else "mixed types"


def _data_range(dtype: str) -> int:
    if dtype not in _DATA_RANGES:
        raise InputError(
            f"Set data_range, such as 1 or 255: it cannot be told from these images of {dtype}."
        )
    return _DATA_RANGES[dtype]


def _window(size: int | None, gaussian: bool, sigma: float) -> list[float]:
    """The weights along one axis."""
    if gaussian:
        sigma = as_float_option("sigma", sigma, 0.15)
        reach = int(_GAUSSIAN_REACH * sigma + 0.5)
        if size not in (None, 2 * reach + 1):
            raise InputError(f"sigma makes the window {2 * reach + 1} wide. Leave out win_size.")
        bell = [math.exp(-((step / sigma) ** 2) / 2) for step in range(-reach, reach + 1)]
        return [height / sum(bell) for height in bell]
    size = _DEFAULT_WINDOW if size is None else size
    check_integer("win_size", size, 3)
    if size % 2 == 0:
        raise InputError(f"win_size must be odd, not {size}.")
    return [1 / size] * size


def _similarity(
    first: Tensor, second: Tensor, window: list[float], unbias: float, c1: float, c2: float
) -> Tensor:
    """The mean SSIM of each pair of images (B, ...), over the windows that lie within them."""
    local = torch.stack([first, second, first * second, first.square() + second.square()])
    for axis in range(2, local.ndim):
        length = local.shape[axis] - len(window) + 1
        total = local.narrow(axis, 0, length) * window[0]
        for step in range(1, len(window)):
            total.add_(local.narrow(axis, step, length), alpha=window[step])
        local = total
    product, squares = local[0] * local[1], local[0].square() + local[1].square()
    above = (2 * product + c1) * (2 * unbias * (local[2] - product) + c2)
    below = (squares + c1) * (unbias * (local[3] - squares) + c2)
    return (above / below).flatten(1).mean(1)
