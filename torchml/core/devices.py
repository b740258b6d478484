"""Choosing a device, and how much of its memory a batch may take."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from torchml.core import processes
from torchml.core.errors import InputError
from torchml.core.warnings import DeviceWarning, warn

DeviceLike = str | torch.device

# torch's types for NVIDIA's and Apple's GPUs. The tests put a simulated device in their place.
GPU, APPLE = "cuda", "mps"
CPU = torch.device("cpu")

_CPU_BATCH_BYTES = 512 * 2**20
_CPU_TILE_BYTES = 4 * 2**20
_GPU_TILE_BYTES = 256 * 2**20
# The data-centre chips. All others compute float64 at 1/32 or 1/64 of their float32 rate.
FAST_FLOAT64 = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}

# What a job needs to gain from a GPU. These are estimates: `check_gpu.py sweep` measures them.
# A pass over fewer values takes a CPU no longer than the launches for it take the host.
LEAST_VALUES = 500_000
# Values times passes: about what a CPU does while CUDA starts and the table is copied.
LEAST_WORK = 10**9

# By how much to divide the usual sizes on a GPU, after its memory has run out.
shrinkage = ContextVar("shrinkage", default=1)
_chosen = ContextVar["DeviceChoice | None"]("chosen", default=None)
_given_up: set[str] = set()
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


@dataclass(frozen=True)
class DeviceChoice:
    """Where a job runs, as a user would spell it, and a sentence that says why."""

    name: str
    reason: str


def choose_device(device: DeviceLike, X: Any = None, passes: float = math.inf) -> DeviceChoice:
    """The device for a job that goes through the table ``X`` about so many times.

    Infinite ``passes`` stand for work that is large whatever the table, as a language model's is.
    """
    if device != "auto":
        return DeviceChoice(device_name(device), "It was asked for.")
    if (outer := _chosen.get()) and outer.name not in _given_up:
        return outer
    if isinstance(held := getattr(X, "__dict__", {}).get("values"), torch.Tensor):
        X = held  # of a sparse matrix, or of a table that a search has read
    if isinstance(X, torch.Tensor) and is_gpu(X.device):
        return DeviceChoice(f"cuda:{X.device.index}", "The data are already there.")
    if not gpus().is_available():
        return DeviceChoice("cpu", "torch finds no GPU.")
    # Processes that share the rows must choose alike, whatever their shares.
    if passes < math.inf and processes.launched() < 2:
        values = _count_values(X)
        if values < LEAST_VALUES or values * passes < LEAST_WORK:
            reason = f"This job, on {values:,} values, is too small to gain from the GPU."
            return DeviceChoice("cpu", reason)
    return _working_gpu()


@contextmanager
def choosing(device: DeviceLike, X: Any, passes: float) -> Iterator[DeviceChoice]:
    """Have ``"auto"`` mean one device throughout a job. A job within another follows that one."""
    choice = choose_device(device, X, passes)
    token = _chosen.set(choice if device == "auto" else _chosen.get())
    try:
        yield choice
    finally:
        _chosen.reset(token)


def _count_values(X: Any) -> int:
    """The values that a table holds: of a sparse one, those that are stored."""
    if hasattr(type(X), "nnz"):
        return X.nnz
    if hasattr(X, "shape"):
        return math.prod(X.shape)
    is_nested = isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple)
    return len(X) * len(X[0]) if is_nested else len(X) if isinstance(X, list | tuple) else 0


def _working_gpu() -> DeviceChoice:
    """The current GPU if it works, else another, else the CPU with one warning."""
    indices = range(gpus().device_count())
    first = gpus().current_device() if gpus().is_initialized() else 0
    for index in (first, *indices):
        if not card_fault(index):
            return DeviceChoice(f"cuda:{index}", "The job is large enough to gain from the GPU.")
    give_up(f"cuda:{first}", card_fault(first))
    return DeviceChoice("cpu", f"The GPU cannot be used: {card_fault(first)}")


def has_broken_down(device: torch.device) -> bool:
    """After an error, whether the GPU can no longer compute. A fault in a kernel lasts for good."""
    card_fault.cache_clear()
    return bool(card_fault(device.index))


def give_up(name: str, cause: str) -> None:
    """Have ``"auto"`` leave a GPU that does not work, also in the present job, with one warning."""
    if name not in _given_up:
        _given_up.add(name)
        warn(
            f"The GPU {name} cannot be used, so the work goes on without it: {cause}", DeviceWarning
        )


@cache
def card_fault(index: int) -> str:
    """Why torch cannot compute on a GPU that it lists, and what to do; empty if it can."""
    try:
        ones = torch.ones(2, 2, device=torch.device(GPU, index))
        (ones @ ones).sum().item()
    except Exception as error:  # a failed start of CUDA comes as several kinds
        cause = (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
        if "no kernel image" in cause:
            advice = "This build of torch has no code for the card: install one that has."
        elif any(words in cause for words in ("out of memory", "ALLOC_FAILED", "busy")):
            advice = "Another program fills or holds the card: end it, and start Python again."
        else:
            advice = "Check the driver with nvidia-smi, and start Python again."
        return f"{cause}. {advice}"
    return ""


def resolve_device(device: DeviceLike) -> torch.device:
    """Where the data go. Of several GPUs that is the first, or the one this thread was given."""
    devices = resolve_devices(device)
    return next((own for own in devices if own == _assigned.get()), devices[0])


def resolve_devices(device: DeviceLike) -> list[torch.device]:
    """The devices that ``device`` names: for ``"auto"``, the one chosen for the present job."""
    if device == "auto":
        device = choose_device(device).name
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
    number = int(index) if index else gpus().current_device() if gpus().is_initialized() else 0
    if fault := card_fault(number):
        raise InputError(f"Device {name!r} cannot be used: {fault} Or use the device 'cpu'.")
    return torch.device(GPU, number)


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
    return own if is_gpu(own) and capability(own) not in FAST_FLOAT64 else None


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
