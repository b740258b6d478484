"""Choosing a device, and how much of its memory a batch may take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

from torchml.core import processes
from torchml.core.errors import InputError

DeviceLike = str | torch.device

# torch's types for NVIDIA's and Apple's GPUs. The tests put a simulated device in their place.
GPU, APPLE = "cuda", "mps"
CPU = torch.device("cpu")

_CPU_BATCH_BYTES = 512 * 2**20
_CPU_TILE_BYTES = 4 * 2**20
_GPU_TILE_BYTES = 256 * 2**20
# The data-centre chips. All others compute float64 at 1/32 or 1/64 of their float32 rate.
_FAST_FLOAT64 = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}

# By how much to divide the usual sizes on a GPU, after its memory has run out.
shrinkage = ContextVar("shrinkage", default=1)
_assigned = ContextVar[torch.device | None]("assigned", default=None)
_streaming = ContextVar[torch.device | None]("streaming", default=None)

# glibc returns freed memory to the system until it has seen a block this large freed. Without
# this, every tile-sized temporary is paged in afresh, which can double the time of a fit.
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def gpus() -> Any:
    """``torch.cuda``."""
    return getattr(torch, GPU)


def is_gpu(device: torch.device) -> bool:
    return device.type == GPU


def holds_float64(device: torch.device) -> bool:
    return device.type != APPLE


def device_of(*values: Any) -> torch.device:
    """Where to compute on ``values``: beside the first that is a tensor, if float64 is there."""
    devices = (value.device for value in values if isinstance(value, torch.Tensor))
    return next(filter(holds_float64, devices), CPU)


def resolve_device(device: DeviceLike) -> torch.device:
    """Where the data go. Of several GPUs that is the first, or the one this thread was given."""
    devices = resolve_devices(device)
    return next((own for own in devices if own == _assigned.get()), devices[0])


def resolve_devices(device: DeviceLike) -> list[torch.device]:
    """The devices that ``device`` names: ``"auto"`` is CUDA when available, else the CPU."""
    if device == "auto":
        device = "cuda" if gpus().is_available() else "cpu"
    names = [name.strip().lower() for name in str(device).split(",")]
    devices = list(dict.fromkeys(map(_resolve, names)))
    if len(names) > 1 and not all(map(is_gpu, devices)):
        raise InputError(f"Only CUDA devices can be listed together, not {str(device)!r}.")
    return [CPU] if _streaming.get() else devices


def _resolve(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda", "mps", GPU) or (index and not index.isdecimal()):
        raise InputError(
            f"Unknown device {name!r}. Use 'auto', 'cpu', 'cuda', 'cuda:N', 'cuda:0,cuda:1' or "
            "'mps'."
        )
    if kind == "mps" and not getattr(torch, APPLE).is_available():
        raise InputError("Device 'mps' is not available: torch finds no Apple GPU. Use 'auto'.")
    if kind in ("cpu", "mps"):  # MPS has no float64, so the data stay on the CPU
        return CPU
    if not gpus().is_available():
        cause = "torch finds no GPU" if torch.version.cuda else "this build of torch has no CUDA"
        raise InputError(
            f"Device {name!r} is not available: {cause}. Use 'auto' or 'cpu', or run "
            "'torchml doctor'."
        )
    count = gpus().device_count()
    if index and int(index) >= count:
        raise InputError(
            f"Device {name!r} is not available: the last GPU here is 'cuda:{count - 1}'."
        )
    return torch.device(GPU, int(index) if index else gpus().current_device())


def device_name(device: DeviceLike) -> str:
    """``device`` as a user would spell it, with ``"auto"`` settled."""
    names = (f"cuda:{own.index}" if is_gpu(own) else "cpu" for own in resolve_devices(device))
    return "mps" if _is_apple(device) else ",".join(names)


def _is_apple(device: DeviceLike) -> bool:
    return str(device).strip().lower().startswith("mps")


def float32_device(device: DeviceLike) -> torch.device | None:
    """Where to do in float32 what need not be exact; None where float64 is about as fast."""
    own = resolve_device(device)
    if _is_apple(device):
        return torch.device(APPLE, 0)
    return own if is_gpu(own) and capability(own) not in _FAST_FLOAT64 else None


@contextmanager
def assigned(device: torch.device) -> Iterator[None]:
    """Have this thread use ``device`` wherever an estimator names it among several."""
    token = _assigned.set(device)
    try:
        yield
    finally:
        _assigned.reset(token)


@contextmanager
def streamed_if_large(device: DeviceLike, size: Callable[[], int]) -> Iterator[None]:
    """Keep the data on the CPU if their ``size`` would crowd a GPU, which then gets only tiles."""
    own = resolve_device(device)
    token = _streaming.set(
        own if is_gpu(own) and 2 * size() > free_bytes(own) else _streaming.get()
    )
    try:
        yield
    finally:
        _streaming.reset(token)


def tile_device(data: torch.device) -> torch.device:
    """Where to compute on a tile of what is kept on ``data``."""
    return _streaming.get() or data


@cache
def properties(device: torch.device) -> Any:
    return gpus().get_device_properties(device)


def capability(device: torch.device) -> tuple[int, int]:
    return properties(device).major, properties(device).minor


def free_bytes(device: torch.device) -> int:
    """What torch could still allocate on a GPU."""
    free, _ = gpus().mem_get_info(device)
    return free + gpus().memory_reserved(device) - gpus().memory_allocated(device)


def batch_bytes(device: torch.device) -> int:
    """The memory that one chunk of a batch aims to stay within."""
    # Larger chunks are no faster on a CPU, and processes that work together must cut alike.
    if not is_gpu(device) or processes.count() > 1:
        return _CPU_BATCH_BYTES
    return free_bytes(device) // 4 // shrinkage.get()


def tile_bytes(device: torch.device) -> int:
    """The best size for a short-lived tensor: within the cache of a CPU, large on a GPU."""
    if is_gpu(device):
        room = free_bytes(device) // 16 if _streaming.get() else _GPU_TILE_BYTES
        return min(_GPU_TILE_BYTES, properties(device).total_memory // 64, room) // shrinkage.get()
    return _CPU_TILE_BYTES if device.type == "cpu" else _GPU_TILE_BYTES // 4


def slices(count: int, item_bytes: int, budget: int) -> list[slice]:
    """Cut ``count`` items into even runs of at most ``budget`` bytes, and at least one item."""
    most = max(1, budget // max(1, item_bytes))
    runs = -(-count // most)
    return [slice(count * i // runs, count * (i + 1) // runs) for i in range(runs)]
