"""Loading kernels into torch's context, and launching them on its current stream."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p
from functools import cache

import torch
from torch import Tensor

from torchml.core import devices
from torchml.ops.cuda import nvrtc
from torchml.ops.cuda.nvrtc import KernelError
from torchml.ops.cuda.source import source

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OUT_OF_MEMORY = 2
# The most threads and blocks that a multiprocessor holds at once, on any card.
_RESIDENT_THREADS, _RESIDENT_BLOCKS = 2048, 32


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise KernelError(f"The CUDA driver cannot be loaded: {error}") from None


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        text = c_char_p()
        _library().cuGetErrorString(status, byref(text))
        kind = torch.OutOfMemoryError if status == _OUT_OF_MEMORY else KernelError
        raise kind(f"{name}: {(text.value or b'unknown error').decode()} ({status})")


@cache
def _context(index: int) -> c_void_p:
    """A device's primary context, which is the one that torch works in."""
    handle, context = c_int(), c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGet", byref(handle), index)
    _call("cuDevicePrimaryCtxRetain", byref(context), handle)
    return context


@contextmanager
def _current(device: torch.device) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _context(device.index))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


@cache
def _module(device: torch.device, file: str) -> c_void_p:
    module, image = c_void_p(), nvrtc.image(source(), file, devices.capability(device))
    with _current(device):
        _call("cuModuleLoadData", byref(module), image)
    return module


@cache
def _function(device: torch.device, name: str) -> c_void_p:
    function, module = c_void_p(), _module(device, source().kernels[name].file)
    with _current(device):
        _call("cuModuleGetFunction", byref(function), module, name.encode())
    return function


def busy_blocks(device: torch.device, threads: int) -> int:
    """How many blocks it takes to fill the device."""
    each = min(_RESIDENT_BLOCKS, _RESIDENT_THREADS // threads)
    return devices.properties(device).multi_processor_count * each


class Launcher:
    """One struct of arguments, and the kernels that take it. Fields that are not set are zero.

    torch hands freed memory out again only in the order of the stream, so a tensor may be let go
    of while a kernel that reads it is still queued.
    """

    def __init__(self, struct: str, device: torch.device, **values: Tensor | int | None) -> None:
        self._device, self._fields = device, source().structs[struct]
        self._indices = {name: index for index, name in enumerate(self._fields)}
        self._words = (c_int64 * len(self._fields))()
        self._pointer = (c_void_p * 1)(ctypes.addressof(self._words))
        self._stream = c_void_p(devices.gpus().current_stream(device).cuda_stream)
        self._held: dict[str, Tensor] = {}
        self.set(**values)

    def set(self, **values: Tensor | int | None) -> None:
        """A tensor that a kernel writes to must be contiguous. An empty one is a null pointer."""
        for name, value in values.items():
            self._held.pop(name, None)
            if isinstance(value, Tensor):
                if (value.dtype, value.device) != (self._fields[name], self._device):
                    raise KernelError(f"{name} cannot be {value.dtype} on {value.device}")
                self._held[name] = value.contiguous()
                value = self._held[name].data_ptr() if value.numel() else 0
            self._words[self._indices[name]] = value or 0

    def allocate(self, **shapes: tuple[int, ...]) -> None:
        """Give each of these fields memory of its own type, with no values yet."""
        for name, shape in shapes.items():
            self.set(**{name: torch.empty(shape, dtype=self._fields[name], device=self._device)})

    def __getitem__(self, name: str) -> Tensor:
        return self._held[name]

    def launch(self, name: str, blocks: int | None = None, *, threads: int | None = None) -> None:
        """Queue a kernel that has work for at most so many ``blocks``, or so many ``threads``."""
        kernel = source().kernels[name]
        assert source().structs[kernel.struct].keys() <= self._fields.keys()
        grid = busy_blocks(self._device, kernel.threads)
        wanted = blocks if threads is None else -(-threads // kernel.threads)
        grid = grid if wanted is None else max(1, min(grid, wanted))
        function, shape = _function(self._device, name), (grid, 1, 1, kernel.threads, 1, 1)
        with _current(self._device):
            _call("cuLaunchKernel", function, *shape, 0, self._stream, self._pointer, None)


def floats(features: Tensor) -> dict[str, Tensor]:
    """``features`` as the field that suits their precision."""
    return {"singles" if features.dtype == torch.float32 else "doubles": features}
