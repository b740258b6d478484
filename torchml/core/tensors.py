"""Moving values between NumPy and torch, and arithmetic that gives the same bits anywhere.

Sums and means run along the rows, and so take in those of all processes that work together.
"""

import threading
import warnings
from collections.abc import Sequence
from copy import copy
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import CPU, device_of, holds_float64, is_gpu, tile_bytes

_filters = threading.Lock()  # all threads share the warning filters
# torch never gives page-locked memory back, and beside a larger copy one wait is nothing.
_MOST_PINNED_BYTES = 2**20
# A GPU gives each sum one thread, so a sum of more terms than this is cut into pieces.
_TERMS_PER_PIECE = 256
# Likewise for a product, where a block takes a piece.
_PRODUCT_PIECE, _LEAST_PIECES = 4096, 8


def to_tensor(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """``values`` on ``device``. The result may share the caller's memory: never write to it.

    Unlike ``torch.tensor`` and ``new_tensor``, it sends a few values to a GPU without waiting.
    """
    if not isinstance(values, Tensor):
        array = to_numpy(values)
        if not array.dtype.isnative or any(s < 0 or s % array.itemsize for s in array.strides):
            array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
        values = torch.from_numpy(array) if array.flags.writeable else _read_only(array)
    else:
        values = values.detach()
    return moved(values, device, dtype)


def to_float64(values: Any) -> Tensor:
    """``values`` on their own device, or on the CPU if theirs has no float64."""
    return to_tensor(values, device_of(values), torch.float64)


def _read_only(array: np.ndarray) -> Tensor:
    with _filters, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def moved(values: Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """``values.to(device, dtype)``, with float32 for float64 on a device that has none."""
    if values.is_cpu and device == CPU:
        return values if dtype is None else values.to(dtype)
    if not holds_float64(device) and (dtype or values.dtype) == torch.float64:
        return values.float().to(device)
    if not holds_float64(values.device):
        values = values.to(device)
    if is_gpu(device) and values.is_cpu and values.nbytes <= _MOST_PINNED_BYTES:
        # A copy from ordinary memory would first wait for all that is queued on the GPU.
        return values.to(dtype=dtype).contiguous().pin_memory().to(device, non_blocking=True)
    return values.to(device=device, dtype=dtype)


def on_cpu(value: Any) -> Any:
    """``value`` with the tensors in its containers and records on the CPU, as a pickle needs."""
    if isinstance(value, Tensor):
        return value.cpu()
    if type(value) in (list, tuple):
        return type(value)(map(on_cpu, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(on_cpu, value))
    if type(value) is dict:
        return {key: on_cpu(item) for key, item in value.items()}
    if hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__"):
        value = copy(value)
        vars(value).update(on_cpu(vars(value)))
    return value


def to_numpy(values: Any) -> np.ndarray:
    """``values`` as a NumPy array, from any device."""
    if isinstance(values, Tensor):
        values = values.float() if values.dtype == torch.bfloat16 else values
        return values.detach().cpu().numpy()
    return np.asarray(unmasked(values))


def unmasked(values: Any) -> Any:
    """A masked array as a plain one with its masked cells missing; anything else as it is."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    if values.dtype.kind in "mM":
        return np.where(values.mask, np.array("NaT", values.dtype), values.data)
    kind = (
        values.dtype
        if values.dtype.kind in "fc"
        else float
        if values.dtype.kind in "biu"
        else object
    )
    return np.where(values.mask, np.nan, values.data.astype(kind))


def like_input(result: Tensor, given: Any) -> Any:
    """``result`` as a tensor on the device of ``given`` if that is a tensor, else in NumPy."""
    return moved(result, given.device) if isinstance(given, Tensor) else to_numpy(result)


def stack_padded(tensors: Sequence[Tensor], fill: float = 0, least: int = 0) -> Tensor:
    """Stack tensors of one rank, padding each axis with ``fill``; the first to at ``least``."""
    if len(tensors) == 1 and len(tensors[0]) >= least:
        return tensors[0][None]
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
    stacked = tensors[0].new_full((len(tensors), max(least, shape[0]), *shape[1:]), fill)
    for slot, tensor in zip(stacked, tensors, strict=True):
        slot[tuple(slice(size) for size in tensor.shape)] = tensor
    return stacked


def concatenated(values: Tensor, axis: int = 0) -> Tensor:
    """The ``values`` of all processes, one after another."""
    if processes.count() == 1:
        return values
    own = values.cpu().clone()  # a view would be sent with all of its storage
    return torch.cat(processes.gathered(own), axis).to(values.device)


def product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right``. On CUDA, torch needs a C compiler for a batch of outer products.

    A GPU shares a batch's work by the cells of the result, so a few long sums are cut into pieces.
    """
    if left.shape[-1] == 1:
        return left * right
    pieces = left.shape[-1] // _PRODUCT_PIECE
    is_batch = not left.is_cpu and min(left.ndim, right.ndim) > 2
    if not is_batch or pieces < _LEAST_PIECES or left.shape[-2] * right.shape[-1] > _PRODUCT_PIECE:
        return left @ right
    cut, shape = pieces * _PRODUCT_PIECE, (pieces, _PRODUCT_PIECE)
    lefts = left[..., :cut].unflatten(-1, shape).transpose(-2, -3)
    whole = (lefts @ right[..., :cut, :].unflatten(-2, shape)).sum(-3)
    return whole if cut == left.shape[-1] else whole + product(left[..., cut:], right[..., cut:, :])


def sorted_with_order(values: Tensor) -> tuple[Tensor, Tensor]:
    """Along the last axis, with NaN last. CUDA would put first a NaN that has its sign bit set."""
    values = values.contiguous()
    if values.is_floating_point():
        values = values.masked_fill(values.isnan(), torch.nan)
    return values.sort(-1)


def add_at(table: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """``table.index_add_(0, index, rows)``, with the same bits on every run, also on a GPU."""
    if table.is_cpu or not table.is_floating_point():
        return table.index_add_(0, index, rows)
    pieces = len(index) // (_TERMS_PER_PIECE * max(1, len(table)))
    if pieces < 2:
        return table.index_put_((index.long(),), rows, accumulate=True)
    piece = torch.arange(len(index), device=index.device) % pieces
    parts = table.new_zeros(pieces, *table.shape)
    return table.add_(parts.index_put_((piece, index.long()), rows, accumulate=True).sum(0))


def column_medians(values: Tensor) -> Tensor:
    """The lower median of each column. CUDA's own refuses to run with deterministic algorithms."""
    if values.is_cpu:
        return values.median(0).values
    return values.sort(0).values[(len(values) - 1) // 2]


def running_sum(values: Tensor) -> Tensor:
    """``cumsum(-1)`` of floats that are not negative. CUDA's own can step back by a rounding."""
    if values.is_cpu:
        return values.cumsum(-1)
    scale = fixed_point_scale(values.sum(-1, keepdim=True, dtype=torch.float64), 62)
    return ((values * scale).round_().long().cumsum(-1) / scale).to(values.dtype)


def power_of_two_above(values: Tensor) -> Tensor:
    """The least power of two greater than each positive value; about 1e-200 for zero."""
    values = values.clamp(min=1e-200)
    return values / torch.frexp(values).mantissa


def fixed_point_scale(total: Tensor, bits: Tensor | int) -> Tensor:
    """The power of two that brings ``total``, a sum of magnitudes, under ``2**bits``."""
    # The last bits of a float sum depend on its order. The irrational factor moves the point at
    # which the result flips away from the round totals that real data produces.
    return 2**bits / power_of_two_above(total * 2**0.5)


def stable_sum(values: Tensor) -> Tensor:
    """Sum the last axis in fixed point, so that order, threads and zero padding change nothing."""
    length = tile_bytes(values.device) // 8 // max(1, values.shape[:-1].numel())
    tiles = values.double().split(max(1, length), -1)
    scale = fixed_point_scale(_total([tile.abs().sum(-1) for tile in tiles]), 62)
    return _total([(tile * scale[..., None]).round_().long().sum(-1) for tile in tiles]) / scale


def _total(parts: Sequence[Tensor]) -> Tensor:
    return processes.total(reduce(torch.add, parts))


def whole_weights(weights: Tensor) -> Tensor:
    """``weights`` (..., N) as integers in the same proportions, whose sums are exact."""
    scale = fixed_point_scale(processes.total(weights.double().sum(-1, keepdim=True)), 52)
    return (weights * scale).round_().long()


def group_quantiles(
    values: Tensor, weights: Tensor, group: Tensor, groups: int, level: float
) -> Tensor:
    """In each group, the least value with ``level`` of the weight at or below it; 0 if empty.

    The arguments are (..., N), and the result is (..., groups). It is for one process alone.
    """
    order = values.argsort(dim=-1, stable=True)
    if groups > 1:
        order = order.gather(-1, group.gather(-1, order).argsort(dim=-1, stable=True))
    units = whole_weights(weights)
    totals = units.new_zeros(*units.shape[:-1], groups).scatter_add_(-1, group.long(), units)
    wanted = totals.cumsum(-1) - totals + (totals.double() * level).ceil().long().clamp(min=1)
    index = torch.searchsorted(units.gather(-1, order).cumsum(-1), wanted)
    at = order.gather(-1, index.clamp(max=values.shape[-1] - 1))
    return values.gather(-1, at).where(totals > 0, 0)


def weighted_quantile(values: Tensor, weights: Tensor, level: float) -> Tensor:
    """Along the last axis, as is the mean."""
    group = torch.zeros_like(values, dtype=torch.int64)
    return group_quantiles(values, weights, group, 1, level)[..., 0]


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    # Measured from one of the values, a constant comes back exactly.
    heaviest, origin = _heaviest(weights, values)
    if processes.count() > 1:
        origin = _heaviest(concatenated(heaviest, -1), concatenated(origin, -1))[1]
    return origin[..., 0] + stable_sum((values - origin).mul_(weights)) / stable_sum(weights)


def _heaviest(weights: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The first of the greatest weights, and its value; nothing if there are no rows."""
    if not weights.shape[-1]:
        return weights, values
    heaviest, index = weights.max(-1, keepdim=True)
    return heaviest, values.gather(-1, index)
